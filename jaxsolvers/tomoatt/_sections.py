"""TomoATT's uses of a 1-D Earth: the teleseisms that enter its box, and its inversion for layers."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from .. import eikonal
from .._earth import EARTH_RADIUS, KM_PER_DEGREE, epicentral_distance
from .._exceptions import InputError
from .._status import Status
from ..grid import Grid
from ..tomography import earth_model
from ..tomography.internal import EARTH_MODELS, LayeredTimes, Section
from ._project import Devices, Fields, Project, box_of

_GLOBAL_DEPTHS = (-100.5, 3000.5)  # km
_GLOBAL_SPACING = (2.0, 0.18 * KM_PER_DEGREE)
_FARTHEST = 120.0  # Degrees. Beyond it the first arrival is not the one that is picked.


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

    section = Section.of(_GLOBAL_DEPTHS, distance.max(), _GLOBAL_SPACING, EARTH_RADIUS)
    earth = earth_model(name)
    velocity = np.interp(section.depths, earth["depth"], earth["velocity"])
    times = np.empty_like(distance)
    for level in np.unique(hypocentres[:, 0]):
        layered = LayeredTimes.of(section, [velocity], np.array([level]))
        mine = hypocentres[:, 0] == level
        times[mine] = layered.between(level, nodes[:, 0], distance[mine])
    return np.flatnonzero(outer), times


class LayeredPaths(eqx.Module):
    """The times of a survey's arrivals in a model that is a single column. One solve serves each distinct depth."""

    section: Grid = eqx.field(static=True)
    devices: Devices = eqx.field(static=True)
    to_rows: Array  # The matrix from the column's slowness to the section's.
    starts: Array
    ends: Array
    pairs: Array

    @staticmethod
    def of(project: Project, devices: Devices) -> "LayeredPaths":
        grid = project.grid
        low, high = box_of(project.grid)
        start, end = (np.clip(points, low, high) for points in project.survey.ends)
        if project.settings["source.swap_src_rec"]:
            start, end = end, start
        distance = epicentral_distance(start, end)
        spacing = grid.spacing[0] / 2, grid.spacing[1] * KM_PER_DEGREE / 2
        section = Section.of(grid.depth, distance.max(), spacing, EARTH_RADIUS)
        shares = np.column_stack([np.interp(section.depths, grid.axes[0], node) for node in np.eye(grid.shape[0])])
        depths, solve = np.unique(start[:, 0], return_inverse=True)
        arrays = (
            (shares * section.stretch[:, None]).astype(np.float32),
            section.points(depths),
            section.points(end[:, 0], distance),
            np.column_stack([solve, np.arange(len(solve))]),
        )
        return LayeredPaths(section.grid, devices, *map(jnp.asarray, arrays))

    def __call__(self, medium: Array, hypocentres: Array) -> tuple[Array, tuple[Status, Fields]]:
        rows = (self.to_rows * medium[0].ravel().astype(self.to_rows.dtype)).sum(1, keepdims=True)
        slowness, ends = jnp.broadcast_to(rows, self.section.shape), (self.starts, self.ends)
        times, status = eikonal.travel_times(
            self.section, slowness, *ends, pairs=self.pairs, order=1, devices=self.devices, throw=False
        )
        return times.astype(float), (status, (None, None))
