"""Solved times, and reading them at points."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._arguments import refuse_batch
from .._backend import Engine
from .._status import Status, enforce, nan_if_failed
from ..grid import _axis_names
from ..indexing._interpolation import around, average, corners
from ._factoring import CAP
from ._geometry import Geometry, Vector, geometry_of, node_indices
from ._inputs import AnyGrid, Points, as_pairs, check_reached, coordinates, paired
from ._medium import Medium, Source, squared_distance
from ._rays import trace
from ._seeding import freedom_at
from ._upwind import REACHED_BELOW, Guarded
from ._volumes import per_volume


class Factored(NamedTuple):
    """Times in the solver's form: `epoch` + `unit` × tau × distance from the source, if that is a point."""

    tau: Array
    medium: Medium
    source: Source | None
    unit: Array  # NaN if the solve failed.
    epoch: Array | float = 0.0

    def everywhere(self, geometry: Geometry) -> Array:
        source = per_volume(self.source, len(geometry.shape))
        index = node_indices(geometry.shape, self.tau.dtype)
        epoch = jnp.reshape(self.epoch, (-1, *[1] * len(index)))
        reached = self.tau < REACHED_BELOW
        time = jnp.where(reached, self.tau, 0) * _distance(geometry, index, source)
        return self._in_users_units(epoch, time, reached)

    def at(self, geometry: Geometry, member: Array, position: Array) -> Array:
        """The times of sources `member` at positions of shape `(..., axes)`: inf where no wave arrives."""
        nodes, weights = corners(geometry.shape, position)
        tau = around(self.tau, member, nodes)
        present = tau < REACHED_BELOW
        tau = jnp.where(present, tau, 0)
        source = jax.tree.map(lambda x: x[member][..., None], self.source)
        distance = _distance(geometry, list(jnp.moveaxis(position, -1, 0)[..., None]), source)
        # Unlike the time, tau is smooth at the source. But as in the solve, its excess over the cap counts as a time.
        times = tau * distance
        if source is not None:
            index = [i.astype(tau.dtype) for i in jnp.unravel_index(nodes, geometry.shape)]
            slowness, _ = average(around(self.medium.slowness, 0, nodes), weights, present)
            cap = CAP * jnp.minimum(slowness[..., None], source.slowness)
            # That would leave the source itself with a time, so it fades out towards the seeded corners.
            seeded, _ = average(1 - freedom_at(index, self.medium, source), weights, present)
            excess = jnp.maximum(tau - cap, 0) * jnp.maximum(1 - 2 * seeded, 0)[..., None]
            times += excess * (_distance(geometry, index, source) - distance)
        time, reached = average(times, weights, present)
        epoch = jnp.broadcast_to(self.epoch, len(self.tau))[member]
        return self._in_users_units(epoch, time, reached)

    def _in_users_units(self, epoch: Array, time: Array, reached: Array) -> Array:
        return jnp.where(reached | jnp.isnan(self.unit), epoch + self.unit * time, jnp.inf)


def _distance(geometry: Geometry, index: Vector, source: Source | None) -> Any:
    return 1 if source is None else Guarded().sqrt(squared_distance(geometry, index, source))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Solution:
    """First-arrival times from each source.

    Attributes:
        grid: Where they lie.
        times: Shape `(sources, *grid.shape)`; inf in the air and wherever else no wave arrives.
        status: Whether the solve succeeded. It matters only with `throw=False`.
    """

    grid: AnyGrid = dataclasses.field(metadata={"static": True})
    times: Array
    status: Status = dataclasses.field(repr=False)
    _factored: Factored = dataclasses.field(repr=False)
    _engine: Engine = dataclasses.field(repr=False, metadata={"static": True})

    def at(self, points: ArrayLike, *, pairs: ArrayLike | None = None, throw: bool = True) -> Any:
        """The times at points of shape `(count, axes)`, with shape `(sources, count)`.

        `pairs` lists rows of (source, point) to return instead. A point outside the grid, or one that no wave
        reaches, is an error. With `throw=False`, returns `(times, status)`, and a failure makes all times NaN.
        """
        ends = Points.of(self.grid, points, "points"), as_pairs(pairs)
        times, status, _, _ = _read(self.grid, self._factored, self.status, *ends)
        return enforce(status, times) if throw else (times, status)

    def rays(self, points: ArrayLike, *, pairs: ArrayLike | None = None, throw: bool = True) -> Any:
        """The ray from each point back to each source, with shape `(sources, count, vertices, axes)`.

        Vertices are half a cell apart, and the last one repeats to fill the array. `pairs` lists rows of
        (source, point) to trace instead, and gives the shape `(len(pairs), vertices, axes)`. Rays have no derivative.
        With `throw=False`, returns `(rays, status)`. A ray that got lost is NaN, and after any other failure all are.
        """
        ends = Points.of(self.grid, points, "points"), as_pairs(pairs)
        rays, status = _trace(self._engine, self.grid, self._factored, self.status, *ends)
        return enforce(status, rays) if throw else (rays, status)

    def to_xarray(self) -> Any:
        """A dataset with `times` and the grid's coordinates."""
        return times_dataset(self.grid, self.times)


def times_dataset(grid: AnyGrid, times: Array) -> Any:
    import xarray as xr

    refuse_batch("to_xarray", times.ndim != grid.ndim + 1)
    names = _axis_names(grid)
    return xr.Dataset({"times": (("source", *names), np.asarray(times))}, dict(zip(names, grid.axes)))


@jax.jit
def _read(
    grid: AnyGrid, factored: Factored, solved: Status, points: Points, pairs: Array | None
) -> tuple[Array, Status, Array, Array]:
    """The times, and for each its source's number and its position."""
    position, inside = points.locate(grid, factored.tau.dtype)
    member, point, listed = paired(pairs, len(factored.tau), len(position))
    times = factored.at(geometry_of(grid), member, position[point])
    reached = check_reached(times < jnp.inf, member, point, coordinates(grid, position), points.name)
    status = solved & inside & listed & reached
    return nan_if_failed(status, times), status, member, position[point]


@functools.partial(jax.jit, static_argnums=0)
def _trace(
    engine: Engine, grid: AnyGrid, factored: Factored, solved: Status, points: Points, pairs: Any
) -> tuple[Array, Status]:
    factored, points = jax.lax.stop_gradient((factored, points))
    times, status, member, start = _read(grid, factored, solved, points, pairs)
    member, start = jnp.broadcast_to(member, times.shape), jnp.broadcast_to(start, (*times.shape, grid.ndim))
    path, arrived = trace(engine, geometry_of(grid), factored.tau, factored.medium, factored.source, member, start)
    return nan_if_failed(status, coordinates(grid, path)), status & arrived
