"""Bent rays on the maps of speed, from many small eikonal solves, and integrals along them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import PartitionSpec

from ... import eikonal
from ..._backend import Backend
from ..._devices import SOURCES, source_mesh
from ..._status import Status
from ...grid import Grid
from .._data._survey import unique_rows
from .._processes import Devices
from ._columns import Maps
from ._descent import descend, in_cell

_WORK = 8e6  # Nodes times solves, up to which the solver's cells are made smaller than the model's,
_FINEST = 2.0  # by at most this factor.
_MOST_CELLS = 400  # Along a side of the solver's grid.
_NODES_AT_ONCE = {"cpu": 2**21, "other": 2**25}
_SEGMENTS = 16, 64  # The limits to a ray's.
_TABLE = 4  # Entries to a cell of the solver, in the tables of the model's columns.


class _Jobs(NamedTuple):
    """Batches of equal size, so that one program serves all periods. Each is some solves on one map, and their rays."""

    wave: Array
    starts: Array  # Per solve.
    solve: Array  # These two are per ray.
    ends: Array


class Paths(eqx.Module):
    """Points are (east, north) on a conformal map, in cells of the solver's grid."""

    jobs: _Jobs
    place: Array  # Per arrival, its number among all the jobs' rays,
    wave: Array  # and its map.
    columns: tuple[Array, Array]  # Per axis, the model's fractional column at `_TABLE` points to a cell.
    cell: Array  # Its true length, at each of the model's columns to the north.
    grid: Grid = eqx.field(static=True)
    segments: int = eqx.field(static=True)
    solves: int = eqx.field(static=True)
    backend: Backend = eqx.field(static=True)
    devices: Devices = eqx.field(static=True)

    @staticmethod
    def of(
        axes: Sequence[np.ndarray],
        scale: np.ndarray,
        wave: np.ndarray,
        ends: np.ndarray,
        backend: Backend,
        devices: Devices,
    ) -> "Paths":
        """The model's columns are at `axes` on a map, where a unit has the true length `scale` at each north.

        `ends` has the shape `(2, arrivals, 2)`.
        """
        places, pairs = unique_rows(ends.reshape(-1, 2))
        start, end = _oriented(wave, *pairs.reshape(2, -1))
        solves = len(unique_rows(np.column_stack([wave, start]))[0])
        width, spans = float(np.median(np.diff(axes[0]))), np.array([np.ptp(x) for x in axes])
        finer = np.clip(math.sqrt(_WORK / solves / np.prod(spans / width + 1)), 1, _FINEST)
        cell = max(width / finer, spans.max() / _MOST_CELLS)
        shape = np.maximum(np.ceil(spans / cell - 1e-6).astype(int) + 1, 5)
        origin = np.array([x[0] for x in axes]) - ((shape - 1) * cell - spans) / 2
        east, north = (
            np.interp(first + cell * np.arange(_TABLE * (n - 1) + 1) / _TABLE, x, np.arange(len(x)))
            for first, n, x in zip(origin, shape, axes)
        )
        points = (places - origin) / cell
        jobs, place = _packed(wave, start, end, points, int(shape.prod()), len(devices or [None]))
        lengths = np.linalg.norm(points[start] - points[end], axis=1) * cell / width
        segments = int(np.clip(8 * math.ceil(1.2 * np.quantile(lengths, 0.9) / 8), *_SEGMENTS))
        arrays = jobs, place.astype(np.int32), wave.astype(np.int32), (east, north), cell * scale
        return Paths(*arrays, Grid(shape), segments, solves, backend, devices)  # type: ignore[arg-type]

    @property
    def points(self) -> int:
        """On all the rays."""
        return len(self.wave) * self.segments

    def traced(self, maps: Maps) -> tuple[Array, Status]:
        """The rays' vertices, with shape `(arrivals, segments + 1, 2)`. They have no derivative."""

        def all_jobs(maps: Maps, jobs: _Jobs) -> tuple[Array, Status]:
            batch = jax.vmap(lambda job: self._rays(maps, job))
            return lax.map(batch, jobs)

        def shared_out(maps: Maps, jobs: _Jobs) -> tuple[Array, Status]:
            return lax.all_gather(all_jobs(maps, jobs), SOURCES, tiled=True)

        run: Any = all_jobs
        if self.devices is not None:
            specs: dict[str, Any] = {
                "in_specs": (PartitionSpec(), PartitionSpec(SOURCES)),
                "out_specs": PartitionSpec(),
            }
            run = jax.shard_map(shared_out, mesh=source_mesh(self.devices), check_vma=False, **specs)
        rays, status = run(lax.stop_gradient(maps), self.jobs)
        return rays.reshape(-1, self.segments + 1, 2)[self.place], status

    def times(self, maps: Maps, rays: Array) -> Array:
        """Along these rays. By Fermat's principle, a ray's own shift changes neither them nor their derivatives."""
        east, north = jnp.moveaxis(jnp.diff(rays, axis=1), -1, 0)
        middles, slowness = (rays[:, 1:] + rays[:, :-1]) / 2, maps.slowness * self.cell
        if maps.xi is None or maps.eta is None:
            return (self._at(slowness, middles) * jnp.hypot(east, north)).sum(1)
        squared = slowness**2 / (1 - 4 * (maps.xi**2 + maps.eta**2))
        metric = squared * (1 - 2 * maps.xi), squared * (1 + 2 * maps.xi), squared * (-4 * maps.eta)
        squares = sum(self._at(part, middles) * x for part, x in zip(metric, (east**2, north**2, east * north)))
        return jnp.sqrt(squares + 1e-30).sum(1)

    def in_columns(self, points: Any) -> list[Array]:
        """Per axis, the points' fractional columns."""
        return [_interpolated(table, _TABLE * points[..., axis]) for axis, table in enumerate(self.columns)]

    def _at(self, values: Array, points: Array) -> Array:
        """Each arrival's map at its points. One row of a table holds a cell's four corners, so it takes one gather."""
        values = jnp.broadcast_to(values, (*values.shape[:2], len(self.cell)))
        _, wide, tall = values.shape
        corners = jnp.stack([values[:, i : wide - 1 + i, j : tall - 1 + j] for i in (0, 1) for j in (0, 1)], -1)
        (i, east), (j, north) = map(in_cell, self.in_columns(points), (wide, tall))
        shares = jnp.stack([x * y for x in (1 - east, east) for y in (1 - north, north)], -1)
        cell = (self.wave[:, None] * (wide - 1) + i) * (tall - 1) + j
        return (corners.reshape(-1, 4).at[cell].get(mode="promise_in_bounds") * shares).sum(-1)

    def _rays(self, maps: Maps, job: _Jobs) -> tuple[Array, Status]:
        def on_solver_grid(values: Array) -> Array:
            values = jnp.broadcast_to(values[job.wave], (values.shape[1], len(self.cell)))
            east, north = (table[::_TABLE] for table in self.columns)
            return _interpolated(_interpolated(values, east).T, north).T

        anisotropy = None
        if maps.xi is not None and maps.eta is not None:
            anisotropy = eikonal.Anisotropy(on_solver_grid(maps.xi), on_solver_grid(maps.eta))
        slowness = on_solver_grid(maps.slowness * self.cell)
        solution = eikonal.solve(
            self.grid, slowness, job.starts, order=1, anisotropy=anisotropy, backend=self.backend, throw=False
        )
        rays = descend(solution.times, slowness, anisotropy, job.starts, job.solve, job.ends, self.segments)
        return rays, solution.status


def _interpolated(values: Array, position: Array) -> Array:
    """Along the first axis, at fractional indices."""
    below, share = in_cell(position, len(values))
    low, high = (values.at[below + k].get(mode="promise_in_bounds") for k in (0, 1))
    return low + share.reshape(share.shape + (1,) * (values.ndim - 1)) * (high - low)


def _oriented(wave: np.ndarray, one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places at which rays start and end. By reciprocity they start at the busier, so that few need a solve."""
    keys = unique_rows(np.column_stack([np.tile(wave, 2), np.append(one, other)]))[1].reshape(2, -1)
    busy = np.bincount(keys.ravel())[keys]
    swap = (busy[1] > busy[0]) | ((busy[1] == busy[0]) & (other < one))
    return np.where(swap, other, one), np.where(swap, one, other)


def _packed(
    wave: np.ndarray, start: np.ndarray, end: np.ndarray, points: np.ndarray, nodes: int, devices: int
) -> tuple[_Jobs, np.ndarray]:
    """The jobs, with the axes (turn, job in that turn, ...), and each arrival's number among their rays."""
    solves, solve = unique_rows(np.column_stack([wave, start]))
    rays, counts = np.bincount(solve), np.bincount(solves[:, 0])
    room = max(_NODES_AT_ONCE.get(jax.default_backend(), _NODES_AT_ONCE["other"]) // nodes, 1)
    jobs_of = -(-counts // min(room, counts.max()))
    # Each map's solves are dealt out in order of their rays, so that its jobs get about as many.
    order = np.lexsort((-rays, solves[:, 0]))
    rank = np.argsort(order) - (np.cumsum(counts) - counts)[solves[:, 0]]
    slot, job = np.divmod(rank, jobs_of[solves[:, 0]])
    job += (np.cumsum(jobs_of) - jobs_of)[solves[:, 0]]

    each_device = -(-jobs_of.sum() // devices)
    turns = -(-each_device // max(room // (slot.max() + 1), 1))
    shape = devices * turns, -(-each_device // turns)
    total, in_job = math.prod(shape), np.bincount(job[solve])
    number = np.argsort(np.argsort(job[solve], kind="stable")) - (np.cumsum(in_job) - in_job)[job[solve]]

    # What only fills the arrays is a solve from the first place, and a ray of no length.
    maps, starts = np.zeros(total, np.int32), np.zeros((total, slot.max() + 1), int)
    maps[job], starts[job, slot] = solves.T
    slots, ends = np.zeros((total, in_job.max()), np.int32), np.repeat(starts[:, :1], in_job.max(), 1)
    slots[job[solve], number], ends[job[solve], number] = slot[solve], end
    jobs: Any = (x.reshape(*shape, *x.shape[1:]) for x in (maps, points[starts], slots, points[ends]))
    return _Jobs(*jobs), job[solve] * in_job.max() + number
