"""Made-up models and surveys, for testing what an inversion can recover."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from .. import eikonal
from .._exceptions import InputError
from ..formats import Picks
from ..grid import Grid, SphericalGrid, axis_names
from ._domain._given import given_velocities
from ._options import Model


def checkerboard(grid: Grid | SphericalGrid, size: ArrayLike, *, amplitude: float = 0.05) -> np.ndarray:
    """A smooth pattern for a test model.

    Args:
        grid: Where it lies.
        size: A square's side in the grid's coordinates: a number, or one per axis.
        amplitude: Its greatest value.

    Returns:
        An array of the grid's shape, between -`amplitude` and `amplitude`.

    Raises:
        InputError: If `size` is not positive, or does not fit the grid's axes.
    """
    sides = np.asarray(size, float)
    if sides.shape not in ((), (grid.ndim,)) or not np.all(sides > 0):
        raise InputError(f"size must be a positive number or {grid.ndim} of them, not {size}.")
    waves = [np.sin(np.pi * (x - x[0]) / side) for x, side in zip(grid.axes, np.broadcast_to(sides, grid.ndim))]
    return amplitude * np.prod(np.broadcast_arrays(*np.ix_(*waves)), axis=0)


def layered_model(grid: Grid | SphericalGrid, table: Model) -> np.ndarray:
    """A velocity that changes with depth alone.

    Args:
        grid: Where it lies. On a Cartesian one the last axis is height, and depth is its negative.
        table: Rows of (depth, velocity), or a table from `formats.read_model`.

    Returns:
        An array of the grid's shape, in the table's unit.

    Raises:
        InputError: If the table is neither, or a velocity is not positive.
    """
    depth = grid.axes[0][:, None, None] if isinstance(grid, SphericalGrid) else -grid.axes[-1]
    return given_velocities(table, axis_names(grid), grid.axes, np.broadcast_to(depth, grid.shape))["P"]


def demo_survey(seed: int = 0) -> tuple[Picks, xr.DataArray]:
    """A refraction line over a hill, with a buried channel and a fast block; and the true velocity."""

    def surface(x: np.ndarray) -> np.ndarray:
        return 3 * np.exp(-(((x - 65) / 20) ** 2)) - 0.01 * x

    # Finer than the inversion's grid, so that the picks do not share its errors.
    grid = Grid((209, 111), 0.5, origin=(-4, -50))
    x, z = np.meshgrid(*grid.axes, indexing="ij")
    depth = surface(x) - z
    channel, block = np.hypot((x - 28) / 9, (depth - 5) / 4), np.hypot((x - 66) / 9, (depth - 7) / 3.5)
    velocity = (600 + 70 * np.maximum(depth, 0)) * (1 - 0.35 * np.exp(-(channel**4)) + 0.6 * np.exp(-(block**4)))
    velocity[depth < -0.5] = np.nan

    geophones, shots = np.arange(0.0, 97, 2), np.arange(1.0, 97, 5.875).round(1)
    receivers, sources = (pd.DataFrame({"x": x, "z": surface(x)}) for x in (geophones, shots))
    slowness = np.nan_to_num(1 / velocity, nan=np.inf)
    times = np.asarray(eikonal.travel_times(grid, slowness, sources.to_numpy(), receivers.to_numpy()), float)
    source, receiver = np.nonzero(np.abs(shots[:, None] - geophones) > 0.9)
    noisy = times[source, receiver] + np.random.default_rng(seed).normal(0, 3e-4, len(source))
    table = pd.DataFrame({"source": source, "receiver": receiver, "time": noisy, "error": 3e-4})
    truth = xr.DataArray(velocity, dict(zip("xz", grid.axes)), ("x", "z"), "velocity", {"units": "m/s"})
    return Picks(sources, receivers, table, ("x", "z")), truth
