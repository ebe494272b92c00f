"""Times in a 1-D Earth, solved on a section of depth and distance.

The map z = R ln(R / r), x = R Δ is conformal, so it turns the section into a flat one of slowness s r / R, exactly.
"""

import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.ndimage import map_coordinates

from ... import eikonal
from ..._earth import EARTH_RADIUS, KM_PER_DEGREE, epicentral_distance, flattened, unflattened
from ..._exceptions import InputError
from ..._status import Status
from ...grid import Grid
from .._earth_models import EARTH_MODELS, earth_model
from ._project import Project, box_of

_GLOBAL_DEPTHS = (-100.5, 3000.5)  # km
_GLOBAL_SPACING = (2.0, 0.18 * KM_PER_DEGREE)
_FARTHEST = 120.0  # Degrees. Beyond it the first arrival is not the one that is picked.


def _section(depths: tuple[float, ...], reach: float, spacing: tuple[float, float]) -> tuple[Grid, np.ndarray]:
    """A flat grid with a column of nodes at distance zero, and the true depths of its rows."""
    top, bottom = flattened(depths)
    rows, margin = math.ceil((bottom - top) / spacing[0]) + 1, 4
    shape = rows, math.ceil(reach / spacing[1]) + 2 * margin
    grid = Grid(shape, ((bottom - top) / (rows - 1), spacing[1]), (top, -margin * spacing[1]))
    return grid, unflattened(grid.axes[0])


def incoming_times(project: Project, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the nodes on the box's sides and floor, and each teleseismic event's times at them."""
    name = project.settings["model.model_1d_name"]
    if name.lower() not in EARTH_MODELS:
        project.warn(f"model.model_1d_name is {name}, which is neither ak135 nor iasp91, so PREM is used.")
        name = "prem"
    if not _GLOBAL_DEPTHS[0] <= project.grid.depth[0] < project.grid.depth[1] <= _GLOBAL_DEPTHS[1]:
        raise project.settings.error("domain.min_max_dep", f"must lie in {_GLOBAL_DEPTHS} for teleseismic events.")
    outer = np.ones(project.grid.shape, bool)
    outer[:-1, 1:-1, 1:-1] = False
    nodes = np.column_stack([axis[index] for axis, index in zip(project.grid.axes, np.nonzero(outer))])
    hypocentres = project.survey.sources[events]
    distance = np.stack([epicentral_distance(hypocentre, nodes) for hypocentre in hypocentres])
    if distance.max() > _FARTHEST * KM_PER_DEGREE:
        event = project.picks.sources["name"][events[distance.max(1).argmax()]]
        raise InputError(f"Event {event} is over {_FARTHEST:g}° from part of the domain, which is the limit.")

    section, depth = _section(_GLOBAL_DEPTHS, distance.max(), _GLOBAL_SPACING)
    earth = earth_model(name)
    slowness = (1 - depth / EARTH_RADIUS) / np.interp(depth, earth["depth"], earth["velocity"])
    slowness = np.broadcast_to(slowness[:, None], section.shape)
    row = (flattened(nodes[:, 0]) - section.origin[0]) / section.spacing[0]
    times = np.empty_like(distance)
    for source_depth in np.unique(hypocentres[:, 0]):
        solution = eikonal.solve(section, slowness, np.array([[flattened(source_depth), 0]]), order=1, throw=False)
        solution.status.raise_if_failed()
        for event in np.flatnonzero(hypocentres[:, 0] == source_depth):
            column = (distance[event] - section.origin[1]) / section.spacing[1]
            times[event] = map_coordinates(np.asarray(solution.times)[0], [row, column], order=1, mode="nearest")
    return np.flatnonzero(outer), times


class LayeredPaths(eqx.Module):
    """The times of a survey's arrivals in a model that is a single column. One solve serves each distinct depth."""

    section: Grid = eqx.field(static=True)
    devices: Any = eqx.field(static=True)
    to_rows: Array  # The matrix from the column's slowness to the section's.
    starts: Array
    ends: Array
    pairs: Array

    @staticmethod
    def of(project: Project, devices: Any) -> "LayeredPaths":
        grid, (low, high) = project.grid, box_of(project.grid)
        start, end = (np.clip(points, low, high) for points in project.survey.ends)
        if project.settings["source.swap_src_rec"]:
            start, end = end, start
        distance = epicentral_distance(start, end)
        section, depth = _section(
            grid.depth, distance.max(), (grid.spacing[0] / 2, grid.spacing[1] * KM_PER_DEGREE / 2)
        )
        shares = np.column_stack([np.interp(depth, grid.axes[0], node) for node in np.eye(grid.shape[0])])
        depths, solve = np.unique(start[:, 0], return_inverse=True)
        arrays = (
            (shares * (1 - depth / EARTH_RADIUS)[:, None]).astype(np.float32),
            np.column_stack([flattened(depths), np.zeros_like(depths)]),
            np.column_stack([flattened(end[:, 0]), distance]),
            np.column_stack([solve, np.arange(len(solve))]),
        )
        return LayeredPaths(section, devices, *map(jnp.asarray, arrays))

    def __call__(self, medium: Array, hypocentres: Array) -> tuple[Array, tuple[Status, tuple[Any, Any]]]:
        rows = (self.to_rows * medium[0].ravel().astype(self.to_rows.dtype)).sum(1, keepdims=True)
        slowness, ends = jnp.broadcast_to(rows, self.section.shape), (self.starts, self.ends)
        times, status = eikonal.travel_times(
            self.section, slowness, *ends, pairs=self.pairs, order=1, devices=self.devices, throw=False
        )
        return times.astype(float), (status, (None, None))
