"""From an inversion's parameters to predicted times."""

import dataclasses
import functools
import operator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .. import eikonal, indexing
from .._status import Status
from ..grid import Grid, SphericalGrid
from ._hypocentres import Hypocentres
from ._model import Model
from ._options import Options
from ._processes import everywhere
from ._survey import Survey, unique_rows

Parameters = dict[str, Any]

_MOST_NODES_KEPT = 2**27


class Wave(eqx.Module):
    """The solves for one wave. By reciprocity they start from whichever end has fewer positions."""

    starts: Array  # Numbers of sources, or of receivers.
    pairs: Array  # Per arrival: its solve, and the number of its other end.
    from_receivers: bool = eqx.field(static=True)


def plan_waves(survey: Survey, moving_sources: bool, from_receivers: bool | None = None) -> tuple[Wave, ...]:
    plans = []
    for wave in range(len(survey.waves)):
        _, source, receiver = survey.arrivals[survey.arrivals[:, 0] == wave].T
        # Events that may move apart cannot share a solve.
        by_source = unique_rows(source[:, None] if moving_sources else survey.sources[source])[1]
        by_receiver = unique_rows(survey.receivers[receiver])[1]
        swap = bool(by_receiver.max() < by_source.max()) if from_receivers is None else from_receivers
        solve, start, end = (by_receiver, receiver, source) if swap else (by_source, source, receiver)
        starts = start[np.unique(solve, return_index=True)[1]]
        pairs = np.column_stack([solve, end])
        plans.append(Wave(jax.device_put(starts.astype(np.int32)), jax.device_put(pairs.astype(np.int32)), swap))
    return tuple(plans)


class Forward(eqx.Module):
    grid: Grid | SphericalGrid = eqx.field(static=True)
    solver: tuple[tuple[str, Any], ...] = eqx.field(static=True)
    model: Model
    hypocentres: Hypocentres | None
    station_deviation: Array | None
    sources: Array
    receivers: Array
    waves: tuple[Wave, ...]
    arrivals: Array
    first: Array
    second: Array
    solved: tuple[eikonal.Solution, ...] | None = None

    @staticmethod
    def solver_of(options: Options) -> tuple[tuple[str, Any], ...]:
        return ("order", options.order), ("backend", options.backend), ("devices", options.devices), ("throw", False)

    def zeros(self) -> Parameters:
        parameters: Parameters = {"model": self.model.zeros()}
        if self.station_deviation is not None:
            parameters["model"]["stations"] = jnp.zeros((len(self.waves), len(self.receivers)), self.receivers.dtype)
        if self.hypocentres is not None:
            parameters["hypocentres"] = self.hypocentres.zeros()
        return parameters

    def shifts(self, parameters: Parameters) -> Array | None:
        return None if self.hypocentres is None else self.hypocentres.shifts(parameters["hypocentres"])

    def ends(self, wave: Wave, shifts: Array | None) -> tuple[Array, Array]:
        """Where a wave's solves start, and the points at which they are read."""
        sources = self.sources if shifts is None or self.hypocentres is None else self.hypocentres.positions(shifts)
        starts, ends = (self.receivers, sources) if wave.from_receivers else (sources, self.receivers)
        return indexing.gather(starts, wave.starts, check=False), ends

    def arrival_times(self, model: dict[str, Any], shifts: Array | None) -> tuple[Array, Status]:
        parts, status = self._solve_waves(model, shifts) if self.solved is None else self._read_waves(shifts)
        times, (waves, sources, receivers) = jnp.concatenate(parts), self.arrivals.T
        if shifts is not None:
            times += indexing.gather(shifts[:, 3], sources, check=False)
        if self.station_deviation is not None:
            terms = self.station_deviation * model["stations"].ravel()
            times += indexing.gather(terms, waves * len(self.receivers) + receivers, check=False)
        return times, status

    def _solve_waves(self, model: dict[str, Any], shifts: Array | None) -> tuple[list[Array], Status]:
        options = {"anisotropy": self.model.anisotropy(model), **dict(self.solver)}

        def times_of(job: tuple[Wave, Array]) -> tuple[Array, Status]:
            wave, slowness = job
            return eikonal.travel_times(self.grid, slowness, *self.ends(wave, shifts), pairs=wave.pairs, **options)

        jobs, counts = list(zip(self.waves, self.model.slownesses(model))), [len(wave.starts) for wave in self.waves]
        if len(jobs) == 1 or len({wave.from_receivers for wave in self.waves}) > 1 or min(counts) < 0.7 * max(counts):
            return _together([times_of(job) for job in jobs])

        # In a loop, P and S share one compilation. The wave with less to do repeats its last solve and its last pair.
        def stacked(*parts: Array) -> Array:
            rows = max(map(len, parts))
            return jnp.stack([jnp.pad(x, [(0, rows - len(x))] + [(0, 0)] * (x.ndim - 1), "edge") for x in parts])

        times, status = lax.map(times_of, jax.tree.map(stacked, *jobs))
        return [row[: len(wave.pairs)] for row, wave in zip(times, self.waves)], status

    def _read_waves(self, shifts: Array | None) -> tuple[list[Array], Status]:
        both = zip(self.waves, self.solved or ())
        return _together([field.at(self.ends(wave, shifts)[1], pairs=wave.pairs, throw=False) for wave, field in both])

    @property
    def devices(self) -> Any:
        return dict(self.solver)["devices"]

    def predict(self, parameters: Parameters) -> tuple[Array, Status]:
        times, status = self.arrival_times(parameters["model"], self.shifts(parameters))
        return indexing.gather(times, self.first, check=False) - indexing.gather(
            times, self.second, check=False
        ), status

    def solve(self, parameters: Parameters, wave: int, starts: Any) -> eikonal.Solution:
        return solver_for(self.devices)(*self.solve_arguments(parameters, wave, starts))

    def solve_arguments(self, parameters: Parameters, wave: int, starts: Any) -> tuple[Any, ...]:
        slownesses, anisotropy = fields(self.model, parameters["model"])
        return self.grid, self.solver, slownesses[wave], anisotropy, starts

    @property
    def can_keep_fields(self) -> bool:
        work = self.grid.size * sum(len(wave.starts) for wave in self.waves)
        return work <= _MOST_NODES_KEPT and all(wave.from_receivers for wave in self.waves)

    @property
    def most_solves(self) -> int:
        """Of any one wave."""
        return max(len(wave.starts) for wave in self.waves)

    def with_fields(self, parameters: Parameters) -> "Forward":
        """With the stations' times solved once and for all, if that is possible. Then only hypocentres can change."""
        if self.solved is not None or not self.can_keep_fields:
            return self
        shape = self.most_solves, self.grid.ndim  # One compilation serves both waves.
        starts = [np.resize(stations, shape) for stations, _ in jax.device_get(all_ends(self, parameters))]
        return dataclasses.replace(self, solved=tuple(self.solve(parameters, k, x) for k, x in enumerate(starts)))


@functools.cache
def solver_for(devices: Any) -> Any:
    """`eikonal.solve` as one program, whose volumes every device holds whole."""

    def solve(grid: Any, solver: Any, slowness: Array, anisotropy: Any, starts: Array) -> eikonal.Solution:
        solution = eikonal.solve(grid, slowness, starts, anisotropy=anisotropy, **dict(solver))
        # Only `at` and `rays` are used, which need neither of these. What is not returned is not compiled.
        return dataclasses.replace(solution, times=solution.times[:0], status=Status())

    return jax.jit(solve, static_argnums=(0, 1), out_shardings=devices and everywhere(devices))


def _together(found: list[tuple[Array, Status]]) -> tuple[list[Array], Status]:
    return [times for times, _ in found], functools.reduce(operator.and_, [status for _, status in found])


@jax.jit
def all_ends(forward: Forward, parameters: Parameters) -> list[tuple[Array, Array]]:
    return [forward.ends(wave, forward.shifts(parameters)) for wave in forward.waves]


@jax.jit
def fields(model: Model, parameters: Parameters) -> tuple[list[Array], eikonal.Anisotropy | None]:
    return model.slownesses(parameters), model.anisotropy(parameters)
