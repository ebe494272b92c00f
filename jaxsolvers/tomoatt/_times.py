"""Travel times of a project's arrivals, and their derivatives. One compiled solve and its transpose serve a run."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .. import eikonal
from .._status import Status
from ..grid import SphericalGrid
from ..tomography.internal import Earth, FirstArrivals, Wave, plan_waves
from ._project import JOINT, LAYERED, RELOCATION, TOMOGRAPHY, Devices, Fields, Project, State, box_of
from ._sections import LayeredPaths, incoming_times


class Teleseisms(eqx.Module):
    events: Array
    nodes: Array  # Flat indices of the sides and the floor.
    times: Array  # Per event, at those nodes.
    pairs: Array  # Per arrival: its solve and its station.


class Paths(eqx.Module):
    """The solves that give every arrival's time: local ones from points, and teleseismic ones from the faces."""

    grid: SphericalGrid = eqx.field(static=True)
    sweeps: tuple[tuple[str, Any], ...] = eqx.field(static=True)  # Options for Lax-Friedrichs; empty for upwind.
    anisotropic: bool = eqx.field(static=True)
    keep_fields: bool = eqx.field(static=True)
    devices: Devices = eqx.field(static=True)
    stations: Array
    local: Wave | None
    distant: Teleseisms | None
    order: Array  # From the local arrivals followed by the distant ones, to the survey's order.

    @staticmethod
    def of(project: Project, devices: Devices) -> "Paths":
        settings, survey = project.settings, project.survey
        far = project.distant[survey.arrivals[:, 1]]
        local = distant = None
        sweeps: tuple[tuple[str, Any], ...] = ()
        if not far.all():
            near = dataclasses.replace(survey, arrivals=survey.arrivals[~far])
            (local,) = plan_waves(near, False, settings["source.swap_src_rec"]).values()
            sweeps = _sweeps(project)
        if far.any():
            events, solve = np.unique(survey.arrivals[far, 1], return_inverse=True)
            pairs = np.column_stack([solve, survey.arrivals[far, 2]])
            distant = Teleseisms(*map(jnp.asarray, (events, *incoming_times(project, events), pairs)))
        anisotropic = project.start.model[1:].any() or (
            project.mode in (TOMOGRAPHY, JOINT) and settings["model_update.update_azi_ani"]
        )
        keep_fields = settings["output_setting.output_source_field"] or project.mode in (RELOCATION, JOINT)
        stations = jnp.asarray(np.clip(survey.receivers, *box_of(project.grid)))
        order = jnp.asarray(np.argsort(np.argsort(far, kind="stable")))
        return Paths(project.grid, sweeps, bool(anisotropic), keep_fields, devices, stations, local, distant, order)

    def __call__(self, medium: Array, hypocentres: Array) -> tuple[Array, tuple[Status, Fields]]:
        """`medium` stacks slowness, ξ, η and ζ. Also returns the local and the distant fields, if they are kept."""
        # Lax-Friedrichs stops on a tolerance in seconds, which float32 could fail to reach.
        slowness, *strengths = medium.astype(jnp.float64 if self.sweeps else jnp.float32)
        anisotropy = eikonal.Anisotropy(*strengths) if self.anisotropic else None
        upwind: dict[str, Any] = {"order": 1, "anisotropy": anisotropy, "devices": self.devices, "throw": False}
        readings = []
        near: eikonal.Solution | eikonal.SweepSolution | None = None
        far_times = None
        if self.local is not None:
            starts, ends = self.local.ends(hypocentres, self.stations)
            model, pairs = (self.grid, slowness, starts), self.local.pairs
            if self.sweeps:
                near = eikonal.sweep(*model, anisotropy=anisotropy, throw=False, **dict(self.sweeps))
            elif self.keep_fields:
                near = eikonal.solve(*model, **upwind)
            else:
                arrivals = FirstArrivals(self.grid, (("order", 1), ("devices", self.devices)), {"P": self.local})
                readings.append(arrivals.travel_times(Earth({"P": slowness}, anisotropy, hypocentres, self.stations)))
            if near is not None:
                readings.append(near.at(ends, pairs=pairs, throw=False))
        if self.distant is not None:
            # Counting from each wave's entry keeps float32's digits for the differences.
            entry = self.distant.times.min(1, keepdims=True)
            given = jnp.full((len(entry), self.grid.size), jnp.inf, slowness.dtype)
            given = given.at[:, self.distant.nodes].set((self.distant.times - entry).astype(slowness.dtype))
            far = eikonal.solve_from(self.grid, slowness, given.reshape(-1, *self.grid.shape), **upwind)
            times, status = far.at(self.stations, pairs=self.distant.pairs, throw=False)
            readings.append((times + entry[self.distant.pairs[:, 0], 0], status))
            far_times = far.times + entry[..., None, None] if self.keep_fields else None
        status = readings[0][1] if len(readings) == 1 else readings[0][1] & readings[1][1]
        times = jnp.concatenate([times.astype(float) for times, _ in readings])[self.order]
        return times, (status, (near if self.keep_fields else None, far_times))


def _sweeps(project: Project) -> tuple[tuple[str, Any], ...]:
    settings = project.settings
    order = settings["calculation.stencil_order"]
    if settings["calculation.stencil_type"] == 1:
        if order == 1:
            return ()
        project.warn(f"calculation.stencil_order {order} has no upwind scheme, so Lax-Friedrichs WENO3 is used.")
    if order == 999:
        project.warn("calculation.stencil_order 999 runs as 3: WENO3, without a first-order pass before it.")
    return (
        ("stencil", "first" if order == 1 else "weno3"),
        ("tolerance", settings["calculation.convergence_tolerance"]),
        ("max_iterations", settings["calculation.max_iterations"]),
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Solved:
    """The travel times of one state."""

    times: np.ndarray  # Per arrival.
    near: eikonal.Solution | eikonal.SweepSolution | None
    far: Array | None
    _pullback: Any

    def gradient(self, adjoint_sources: np.ndarray) -> np.ndarray:
        """The derivative of Σ adjoint source × time by slowness, ξ, η and ζ at each node."""
        return np.asarray(_pull_back(self._pullback, adjoint_sources))


class Solver:
    def __init__(self, project: Project, devices: Devices) -> None:
        self.project = project
        self.paths: Any = (LayeredPaths if project.mode == LAYERED else Paths).of(project, devices)

    def points(self, state: State) -> np.ndarray:
        """The hypocentres, with those outside the box, which are never read, put on it."""
        return np.clip(state.hypocentres, *box_of(self.project.grid))

    def solve(self, state: State) -> Solved:
        medium = np.concatenate([state.model, np.zeros_like(state.model[:1])])
        if self.project.mode in (TOMOGRAPHY, JOINT, LAYERED):
            times, pullback, (status, fields) = _linearise(self.paths, medium, self.points(state))
        else:
            times, (status, fields) = _evaluate(self.paths, medium, self.points(state))
            pullback = None
        status.raise_if_failed()
        return Solved(np.asarray(times), fields[0], fields[1], pullback)

    def reread(self, solved: Solved, state: State) -> tuple[np.ndarray, np.ndarray]:
        """Per arrival, the time at the state's hypocentres in the stations' fields, and its slope on each axis."""
        near = ~self.project.distant[self.project.survey.arrivals[:, 1]]
        times, slopes = solved.times.copy(), np.zeros((len(near), 3))
        slopes[near], (times[near], status) = _with_slopes(solved.near, self.points(state), self.paths.local.pairs)
        status.raise_if_failed()
        return times, slopes


@jax.jit
def _evaluate(paths: Paths, medium: Array, hypocentres: Array) -> tuple[Array, tuple[Status, Fields]]:
    return paths(medium, hypocentres)


@jax.jit
def _linearise(paths: Paths, medium: Array, hypocentres: Array) -> Any:
    return jax.vjp(lambda medium: paths(medium, hypocentres), medium, has_aux=True)


@jax.jit
def _pull_back(pullback: Any, adjoint_sources: Array) -> Array:
    return pullback(adjoint_sources)[0]


@jax.jit
def _with_slopes(
    fields: eikonal.Solution | eikonal.SweepSolution, hypocentres: Array, pairs: Array
) -> tuple[Array, tuple[Array, Status]]:
    # Each time depends on one event, so moving all events together gives every slope.
    def moved(offset: Array) -> tuple[Array, tuple[Array, Status]]:
        times, status = fields.at(hypocentres + offset, pairs=pairs, throw=False)
        return times, (times, status)

    return jax.jacfwd(moved, has_aux=True)(jnp.zeros(3))
