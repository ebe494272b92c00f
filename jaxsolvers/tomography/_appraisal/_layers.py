"""A model that changes with depth alone, as a table of layers."""

import numpy as np
import pandas as pd
import xarray as xr

from .._domain._domain import Domain


def layers(model: xr.Dataset, domain: Domain) -> pd.DataFrame:
    """One between each two rows of nodes, with the speed that keeps the vertical time, and its standard error."""
    vertical, (first, *others) = domain.frame.vertical, domain.velocities

    def columns(values: np.ndarray) -> np.ndarray:
        return np.moveaxis(values, vertical, -1).reshape(-1, values.shape[vertical])[:, :: domain.frame.down]

    tallest = columns(domain.depth)[:, -1].argmax()
    ground = columns(domain.ground)[tallest]

    def profile(values: np.ndarray) -> np.ndarray:
        return columns(np.asarray(values))[tallest][ground]

    depth = profile(domain.depth)
    table = {"top": depth[:-1]}
    for wave, ending in zip([first, *others], ("", "_s")):
        slowness, spread = 1 / profile(model[f"velocity{ending}"].data), profile(model[f"spread{ending}"].data)
        speed = 2 / (slowness[1:] + slowness[:-1])
        table |= {f"v{wave.lower()}": speed, f"error_{wave.lower()}": speed * (spread[1:] + spread[:-1]) / 2}
    return pd.DataFrame(table)
