"""Direct calls on a CPU, run in stages that are compiled apart.

As one program, a call takes seconds to compile, and any other origin, spacing or number of points is another program.
Here points go through in chunks of a fixed size, and only the stage that launches the kernels knows how many sources
there are. Each function returns None if anything is amiss, and the one program then finds out what.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from ..._interrupt import awaited
from ...grid import Grid
from ...indexing.internal import corners
from .._inputs import AnyAnisotropy, AnyGrid, HostOrDevice, Points, scaled_medium, sources_at
from .._metrics._geometry import as_host_numbers, geometry_of
from .._stencil._medium import Medium, Source
from ._factored import Factored, interpolate
from ._plan import Plan

_SOURCES_AT_ONCE = 256
_PICKS_AT_ONCE = 4096


def solve(
    plan: Plan, slowness: Array, anisotropy: AnyAnisotropy | None, sources: Points
) -> tuple[Array, Factored] | None:
    """The times at all nodes."""
    posed = _posed(plan.grid, slowness, anisotropy, sources)
    if posed is None:
        return None
    medium, source, unit = posed
    times, tau, converged = _relax(_in_own_units(plan), medium, source, unit, everywhere=True)
    return (times, Factored(tau, medium, source, unit)) if np.asarray(awaited(converged)).all() else None


def travel_times(
    plan: Plan,
    slowness: Array,
    anisotropy: AnyAnisotropy | None,
    sources: Points,
    receivers: Points,
    pairs: HostOrDevice | None,
) -> Array | None:
    posed = _posed(plan.grid, slowness, anisotropy, sources)
    if posed is None:
        return None
    medium, source, unit = posed
    count = len(source.slowness)
    picks = _picks(plan.grid, count, receivers, pairs, unit.dtype)
    if picks is None:
        return None
    member, position = picks
    batches = -(-count // max(plan.nodes_for_picks // plan.grid.size, 1))
    size = -(-count // batches)
    times = np.empty(member.shape, unit.dtype)
    for first in range(0, count, size):
        mine = (member >= first) & (member < first + size)
        batch = _rows(source, np.minimum(np.arange(first, first + size), count - 1))
        _, tau, converged = _relax(_in_own_units(plan), medium, batch, unit, everywhere=False)
        if not np.asarray(awaited(converged)).all():
            return None
        if mine.any():
            times[mine] = _read(plan.grid, Factored(tau, medium, batch, unit), member[mine] - first, position[mine])
    return jax.device_put(times) if (times < np.inf).all() else None


def times_at(grid: AnyGrid, factored: Factored, points: Points, pairs: HostOrDevice | None) -> Array | None:
    if factored.tau.ndim != grid.ndim + 1:  # A batch from `vmap`.
        return None
    picks = _picks(grid, len(factored.tau), points, pairs, factored.tau.dtype)
    if picks is None:
        return None
    member, position = picks
    times = _read(grid, factored, member.ravel(), position.reshape(-1, grid.ndim)).reshape(member.shape)
    return jax.device_put(times) if (times < np.inf).all() else None


def _posed(
    grid: AnyGrid, slowness: Array, anisotropy: AnyAnisotropy | None, sources: Points
) -> tuple[Medium, Source, np.ndarray] | None:
    """The medium, the sources, and the unit of time."""
    medium, scale, is_sound = _scaled(slowness, anisotropy)
    position = sources.locate_on_host(grid, scale.dtype)
    if position is None or not is_sound:
        return None
    geometry = geometry_of(grid)
    place = functools.partial(_sources_at, geometry.grading, medium)
    source, grounded = _in_chunks(place, _SOURCES_AT_ONCE, position)
    return (medium, source, np.asarray(scale) * scale.dtype.type(geometry.unit)) if grounded.all() else None


def _picks(
    grid: AnyGrid, sources: int, points: Points, pairs: HostOrDevice | None, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray] | None:
    """For each time that is asked for, its source's number and its position."""
    position = points.locate_on_host(grid, dtype)
    if position is None or len(position) == 0:
        return None
    member, point = np.indices((sources, len(position))) if pairs is None else np.asarray(pairs).T
    are_listed = (member >= 0) & (member < sources) & (point >= 0) & (point < len(position))
    return (member, position[point]) if member.size and are_listed.all() else None


def _read(grid: AnyGrid, factored: Factored, member: np.ndarray, position: np.ndarray) -> np.ndarray:
    tau, dtype = np.asarray(factored.tau).reshape(len(factored.tau), -1), factored.tau.dtype
    geometry, medium = as_host_numbers(geometry_of(grid), dtype), factored.medium

    def chunk(member: np.ndarray, position: np.ndarray) -> Array:
        at_corners = tau[member[:, None], np.asarray(_corners(grid.shape, position)[0])]
        return _interpolate(geometry, medium, _rows(factored.source, member), at_corners, position)

    return np.asarray(factored.unit) * _in_chunks(chunk, _PICKS_AT_ONCE, member, position)


def _in_chunks(function: Callable[..., Any], size: int, *columns: np.ndarray) -> Any:
    """`function(*columns)`, row by row. The last chunk is filled up by repeats."""
    count = len(columns[0])
    chunks = [np.minimum(np.arange(first, first + size), count - 1) for first in range(0, count, size)]
    results = [function(*_rows(columns, rows)) for rows in chunks]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def _rows(tree: Any, rows: np.ndarray) -> Any:
    return jax.tree.map(lambda column: np.asarray(column)[rows], tree)


@functools.lru_cache(16)
def _in_own_units(plan: Plan) -> Plan:
    """An even Cartesian solve depends neither on the origin nor on the unit of length."""
    if not isinstance(plan.grid, Grid) or not plan.grid.is_uniform:
        return plan
    return dataclasses.replace(plan, grid=Grid(plan.grid.shape, geometry_of(plan.grid).spacing))


@jax.jit
def _scaled(slowness: Array, anisotropy: AnyAnisotropy | None) -> tuple[Medium, Array, Array]:
    medium, scale, status = scaled_medium(slowness, anisotropy)
    return medium, scale, status.ok


@functools.partial(jax.jit, static_argnames=("plan", "everywhere"))
def _relax(
    plan: Plan, medium: Medium, source: Source, unit: Array, *, everywhere: bool
) -> tuple[Array | None, Array, Array]:
    tau, converged = plan.solve_all(medium, source)
    times = Factored(tau, medium, source, unit).everywhere(geometry_of(plan.grid)) if everywhere else None
    return times, tau, converged


_sources_at = jax.jit(sources_at)
_corners = jax.jit(corners, static_argnums=0)
_interpolate = jax.jit(interpolate)
