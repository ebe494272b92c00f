"""Solved times, and reading them at points."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Literal, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._arguments import refuse_batch
from .._backend import Engine
from .._status import Status, enforce, is_traced, nan_if_failed
from ..grid import axis_names
from ._inputs import AnyGrid, Points, as_pairs, check_reached, coordinates, paired
from ._metrics._geometry import geometry_of
from ._rays import trace
from ._solver import _staged
from ._solver._factored import Factored

if TYPE_CHECKING:
    import xarray as xr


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

    @overload
    def at(self, points: ArrayLike, *, pairs: ArrayLike | None = ..., throw: Literal[True] = ...) -> Array: ...
    @overload
    def at(
        self, points: ArrayLike, *, pairs: ArrayLike | None = ..., throw: Literal[False]
    ) -> tuple[Array, Status]: ...
    @overload
    def at(self, points: ArrayLike, *, pairs: ArrayLike | None = ..., throw: bool) -> Array | tuple[Array, Status]: ...
    def at(
        self, points: ArrayLike, *, pairs: ArrayLike | None = None, throw: bool = True
    ) -> Array | tuple[Array, Status]:
        """The times at points, interpolated with the curvature of the front.

        Args:
            points: Shape `(count, axes)`, in the grid's coordinates.
            pairs: Rows of (source, point) indices, to return those alone.
            throw: Whether a failure raises. If not, it makes all times NaN.

        Returns:
            Shape `(sources, count)`, or with `pairs`, `(len(pairs),)`. With `throw=False`, the pair of that and a
            `Status`.

        Raises:
            InputError: If a point is outside the grid, or no wave reaches it.
        """
        ends = Points.of(self.grid, points, "points"), as_pairs(pairs)
        if throw and self._engine == "native" and self._factored.source is not None and not is_traced((self, ends)):
            times = _staged.times_at(self.grid, self._factored, *ends)
            if times is not None:
                return times
        times, status, _, _ = _read(self.grid, self._factored, self.status, *ends)
        return enforce(status, times) if throw else (times, status)

    @overload
    def rays(self, points: ArrayLike, *, pairs: ArrayLike | None = ..., throw: Literal[True] = ...) -> Array: ...
    @overload
    def rays(
        self, points: ArrayLike, *, pairs: ArrayLike | None = ..., throw: Literal[False]
    ) -> tuple[Array, Status]: ...
    @overload
    def rays(
        self, points: ArrayLike, *, pairs: ArrayLike | None = ..., throw: bool
    ) -> Array | tuple[Array, Status]: ...
    def rays(
        self, points: ArrayLike, *, pairs: ArrayLike | None = None, throw: bool = True
    ) -> Array | tuple[Array, Status]:
        """The ray from each point back to each source. Rays have no derivative.

        Args:
            points: Shape `(count, axes)`, in the grid's coordinates.
            pairs: Rows of (source, point) indices, to return those alone.
            throw: Whether a failure raises. If not, a ray that got lost is NaN, and after any other failure all are.

        Returns:
            Coordinates of shape `(sources, count, vertices, axes)`, or with `pairs`, `(len(pairs), vertices, axes)`.
            Vertices are half a cell apart, and the last one repeats to fill the array. With `throw=False`, the pair
            of those and a `Status`.

        Raises:
            InputError: If a point is outside the grid, or no wave reaches it.
            ConvergenceError: If a ray does not arrive at its source.
        """
        ends = Points.of(self.grid, points, "points"), as_pairs(pairs)
        rays, status = _trace(self._engine, self.grid, self._factored, self.status, *ends)
        return enforce(status, rays) if throw else (rays, status)

    def to_xarray(self) -> "xr.Dataset":
        """A dataset with `times`, on the dimension `source` and the grid's coordinates."""
        return times_dataset(self.grid, self.times)


def times_dataset(grid: AnyGrid, times: Array) -> "xr.Dataset":
    import xarray as xr

    refuse_batch("to_xarray", times.ndim != grid.ndim + 1)
    names = axis_names(grid)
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
    engine: Engine, grid: AnyGrid, factored: Factored, solved: Status, points: Points, pairs: Array | None
) -> tuple[Array, Status]:
    factored, points = jax.lax.stop_gradient((factored, points))
    times, status, member, start = _read(grid, factored, solved, points, pairs)
    member, start = jnp.broadcast_to(member, times.shape), jnp.broadcast_to(start, (*times.shape, grid.ndim))
    path, arrived = trace(engine, geometry_of(grid), factored.tau, factored.medium, factored.source, member, start)
    return nan_if_failed(status, coordinates(grid, path)), status & arrived
