"""What an inversion gives back."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..formats import Picks
from ..grid import Grid, SphericalGrid


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result:
    """An inversion's model, and how well it fits.

    Attributes:
        grid: Where the model lies.
        velocity: On the grid, and NaN in the air. With P and S picks, it is that of P, and with surface waves alone
            that of S. Of `maps`, it is the first branch's at each of its periods.
        summary: Counts, misfits, the choices made and any warnings, fit for JSON.
        residuals: A row for each pick that was read, with its prediction or the reason that it was left out.
        catalogue: The relocated events with their error ellipsoids, or None.
        station_delays: Each receiver's delay for each wave and its error, NaN where it has no used pick; or None.
        layers: Of a `layered` model, each one's `top`, its speeds and their standard errors; or None.
        rays: A sample of them, each an array of points.
        losses: Per stage of the fit, its name and the loss after each round.
        picks: What was inverted.
        maps: Each surface wave's speed and coverage, along `period` and the horizontal axes; or None.
    """

    grid: Grid | SphericalGrid
    velocity: np.ndarray
    summary: dict[str, Any]
    residuals: pd.DataFrame
    catalogue: pd.DataFrame | None
    station_delays: pd.DataFrame | None
    rays: list[np.ndarray]
    losses: list[tuple[str, np.ndarray]]
    picks: Picks
    _model: xr.Dataset
    layers: pd.DataFrame | None = None
    maps: xr.Dataset | None = None

    def to_xarray(self) -> xr.Dataset:
        """The velocity, the start, ray coverage and all other fields, with coordinates and units."""
        return self._model.copy(deep=True)

    def __repr__(self) -> str:
        fit = " to ".join(f"{self.summary[name]['rms']:.3g}" for name in ("start", "final"))
        return f"<Result: {self.summary['picks_used']:,} picks, RMS {fit} {self.picks.time_unit}, on {self.grid}>"
