"""What the writers need of a solver's result, whose classes belong to a later layer."""

from typing import Protocol

import pandas as pd
import xarray as xr


class HasModel(Protocol):
    """A result that gives its fields with their coordinates."""

    def to_xarray(self) -> xr.Dataset: ...


class HasCatalogue(Protocol):
    """The result of `tomography.invert` or `tomography.relocate`."""

    @property
    def catalogue(self) -> pd.DataFrame | None: ...
