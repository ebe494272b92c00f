"""First P and S arrivals, by the eikonal equation."""

import dataclasses
import functools
import operator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ... import eikonal
from ..._status import Status
from ...eikonal.internal import picked_times, suits_picked_times
from .._domain._domain import Domain
from .._earth import Earth
from .._frame import AnyGrid
from .._processes import everywhere
from ._data_set import DataSet, Rays
from ._rays import RayCounter, rays_to
from ._survey import Survey, unique_rows

Solver = tuple[tuple[str, Any], ...]  # Keywords of `eikonal.solve`.

_MOST_NODES_KEPT = 2**27
_NODES_AT_ONCE = 2**25
_RAYS_AT_ONCE = 2048


class Wave(eqx.Module):
    """The solves for one wave. By reciprocity they start from whichever end has fewer positions."""

    starts: Array  # Numbers of sources, or of receivers.
    pairs: Array  # Per arrival: its solve, and the number of its other end.
    from_receivers: bool = eqx.field(static=True)

    def ends(self, sources: Any, receivers: Any) -> tuple[Any, Any]:
        """Where the solves start, and the points at which they are read."""
        starts, ends = (receivers, sources) if self.from_receivers else (sources, receivers)
        return starts[self.starts], ends


def plan_waves(survey: Survey, moving_sources: bool, from_receivers: bool | None = None) -> dict[str, Wave]:
    plans = {}
    for wave, name in enumerate(survey.waves):
        _, source, receiver = survey.arrivals[survey.arrivals[:, 0] == wave].T
        if not len(source):
            continue
        # Events that may move apart cannot share a solve.
        by_source = unique_rows(source[:, None] if moving_sources else survey.sources[source])[1]
        by_receiver = unique_rows(survey.receivers[receiver])[1]
        swap = bool(by_receiver.max() < by_source.max()) if from_receivers is None else from_receivers
        solve, start, end = (by_receiver, receiver, source) if swap else (by_source, source, receiver)
        starts, pairs = start[np.unique(solve, return_index=True)[1]], np.column_stack([solve, end])
        plans[name] = Wave(jax.device_put(starts.astype(np.int32)), jax.device_put(pairs.astype(np.int32)), swap)
    return plans


class FirstArrivals(DataSet):
    grid: AnyGrid = eqx.field(static=True)
    solver: Solver = eqx.field(static=True)
    waves: dict[str, Wave]
    fields: dict[str, eikonal.Solution] | None = None  # The stations' times, if they are kept.
    is_for_steps: bool = eqx.field(static=True, default=False)

    def travel_times(self, earth: Earth) -> tuple[Array, Status]:
        names, points = sorted(self.waves), (earth.sources, earth.receivers)
        options = {"anisotropy": earth.anisotropy, "throw": False, **dict(self.solver)}

        def times_of(job: tuple[Wave, Array]) -> tuple[Array, Status]:
            wave, slowness = job
            return eikonal.travel_times(self.grid, slowness, *wave.ends(*points), pairs=wave.pairs, **options)

        jobs = [(self.waves[name], earth.slowness[name]) for name in names]
        counts, directions = [len(wave.starts) for wave, _ in jobs], {wave.from_receivers for wave, _ in jobs}
        if self.fields is not None:
            return _together([self.fields[k].at(earth.sources, pairs=self.waves[k].pairs, throw=False) for k in names])
        if self.is_for_steps and suits_picked_times(self.grid, max(counts), **dict(self.solver)):
            return _together(
                [picked_times(self.grid, x, earth.anisotropy, *wave.ends(*points), wave.pairs) for wave, x in jobs]
            )
        if len(jobs) == 1 or len(directions) > 1 or min(counts) < 0.7 * max(counts):
            return _together([times_of(job) for job in jobs])

        # In a loop, P and S share one compilation. The wave with less to do repeats its last solve and its last pair.
        def stacked(*parts: Array) -> Array:
            rows = max(map(len, parts))
            return jnp.stack([jnp.pad(x, [(0, rows - len(x))] + [(0, 0)] * (x.ndim - 1), "edge") for x in parts])

        times, status = lax.map(times_of, jax.tree.map(stacked, *jobs))
        return jnp.concatenate([row[: len(wave.pairs)] for row, (wave, _) in zip(times, jobs)]), status

    def roughly(self) -> "FirstArrivals":
        if self.fields is not None or dict(self.solver)["order"] == 1:
            return self
        return dataclasses.replace(self, solver=tuple((dict(self.solver) | {"order": 1}).items()))

    def for_steps(self) -> "FirstArrivals":
        return dataclasses.replace(self, is_for_steps=True)

    def in_fixed_rock(self, earth: Earth) -> "FirstArrivals":
        work = self.grid.size * self._most_solves * len(self.waves)
        if work > _MOST_NODES_KEPT or not all(wave.from_receivers for wave in self.waves.values()):
            return self
        fields = {name: self._solve(earth, name, self._ends(earth, name)[0], self._most_solves) for name in self.waves}
        # Kept fields have no status. If a solve failed, the fit makes it again, and finds out why.
        failed = any(np.isnan(field._factored.unit).any() for field in fields.values())
        return self if failed else dataclasses.replace(self, fields=fields)

    def rays(self, earth: Earth, domain: Domain, seed: int) -> Rays:
        counter = RayCounter(domain, sum(len(wave.pairs) for wave in self.waves.values()), seed)
        group, width = self._batches
        for name, wave in self.waves.items():
            (starts, ends), pairs = self._ends(earth, name), counter.sample(np.asarray(wave.pairs))
            for first in range(0, len(starts), group):
                solution = self._solve(earth, name, starts[first : first + group], group)
                mine = pairs[(pairs[:, 0] >= first) & (pairs[:, 0] < first + group)] - np.array([first, 0], np.int32)
                # A batch lasts as long as its longest ray, so those of like lengths go together.
                mine = mine[np.linalg.norm(starts[first + mine[:, 0]] - ends[mine[:, 1]], axis=1).argsort()]
                for chunk in np.split(mine, range(width, len(mine), width)) if len(mine) else []:
                    traced = rays_to(solution, ends, np.resize(chunk, (width, 2)))
                    counter.add(*(np.asarray(x)[: len(chunk)] for x in traced))
        return counter.result()

    def compile_rays(self, earth: Earth) -> None:
        name, (group, width) = next(iter(self.waves)), self._batches
        starts, ends = self._ends(earth, name)
        solve, arguments = _solver_for(dict(self.solver)["devices"]), self._arguments(earth, name, starts, group)
        # Nothing runs here: two threads' programs on the same devices could wait for each other.
        solve.lower(*arguments).compile()
        rays_to.lower(solve.eval_shape(*arguments), ends, np.zeros((width, 2), np.int32)).compile()

    @property
    def _most_solves(self) -> int:
        return max(len(wave.starts) for wave in self.waves.values())

    @property
    def _batches(self) -> tuple[int, int]:
        """How many solves are made at a time for rays, and how many rays traced."""
        group = min(max(_NODES_AT_ONCE // self.grid.size, 1), self._most_solves)
        return group, min(_RAYS_AT_ONCE, max(len(wave.pairs) for wave in self.waves.values()))

    def _ends(self, earth: Earth, name: str) -> tuple[np.ndarray, np.ndarray]:
        return jax.device_get(self.waves[name]).ends(np.asarray(earth.sources), np.asarray(earth.receivers))

    def _solve(self, earth: Earth, name: str, starts: np.ndarray, count: int) -> eikonal.Solution:
        return _solver_for(dict(self.solver)["devices"])(*self._arguments(earth, name, starts, count))

    def _arguments(self, earth: Earth, name: str, starts: np.ndarray, count: int) -> tuple[Any, ...]:
        """The starts are repeated to make up the count, so that one compilation serves every batch."""
        starts = np.resize(starts, (count, self.grid.ndim))
        return self.grid, self.solver, earth.slowness[name], earth.anisotropy, starts


@functools.cache
def _solver_for(devices: Any) -> Any:
    """`eikonal.solve` as one program, whose volumes every device holds whole."""

    def solve(grid: AnyGrid, solver: Solver, slowness: Array, anisotropy: Any, starts: Array) -> eikonal.Solution:
        solution = eikonal.solve(grid, slowness, starts, anisotropy=anisotropy, throw=False, **dict(solver))
        # Only `at` and `rays` are used, which need neither of these. What is not returned is not compiled.
        return dataclasses.replace(solution, times=solution.times[:0], status=Status())

    return jax.jit(solve, static_argnums=(0, 1), out_shardings=devices and everywhere(devices))


def _together(found: list[tuple[Array, Status]]) -> tuple[Array, Status]:
    times, statuses = zip(*found)
    return jnp.concatenate(times), functools.reduce(operator.and_, statuses)
