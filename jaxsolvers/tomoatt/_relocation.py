"""Moving each event down its own gradient, in the stations' fields."""

import dataclasses

import numpy as np

from .._earth import km_per_unit
from ..formats.internal import COMMON_RECEIVER
from ._misfit import Misfit
from ._project import State, box_of
from ._results import Results
from ._times import Solved, Solver


class Relocation:
    """An event's unknowns are its changes in depth, north and east, in km, and in origin time."""

    def __init__(self, solver: Solver, misfit: Misfit, results: Results) -> None:
        self.solver, self.misfit, self.results = solver, misfit, results
        self.project, self.settings = solver.project, solver.project.settings
        count = len(self.project.distant)
        self.scale = np.array(self.settings["relocation.rescaling_dep_lat_lon_ortime"])
        self.limit = np.array(self.settings["relocation.max_change_dep_lat_lon_ortime"])
        self.cap = np.full(count, self.settings["relocation.step_length"])
        self.decay = self.settings["relocation.step_length_decay"]
        self.tolerance = self.settings["relocation.tol_gradient"]
        self.movable = self._per_event(np.ones(len(misfit.used))) >= max(self.settings["relocation.min_Ndata"], 1)
        if held := int((~self.movable & ~self.project.distant).sum()):
            self.project.warn(f"{held:,} events have fewer rows than relocation.min_Ndata, and stay where they are.")
        self.km = np.column_stack([km_per_unit(self.project.start.hypocentres), np.ones(count)])
        self.previous = np.full(count, np.inf)
        self.done = 0

    def _per_event(self, values: np.ndarray) -> np.ndarray:
        """Sum over the rows in use. One that pairs two events counts for both."""
        values = values * self.misfit.used
        per_arrival = self.misfit.to_arrivals(values, values * (self.misfit.kind == COMMON_RECEIVER))
        return np.bincount(self.project.survey.arrivals[:, 1], per_arrival, len(self.project.distant))

    def advance(self, state: State, solved: Solved, steps: int) -> State:
        moving, event = self.movable.copy(), self.project.survey.arrivals[:, 1]
        start = np.column_stack([self.project.start.hypocentres, self.project.start.origin_shifts])
        for _ in range(steps):
            times, slopes = self.solver.reread(solved, state)
            residuals = self.misfit.residuals(times, state)
            self.results.objective(self.done, "relocation", self.misfit, residuals, None)
            self.done += 1
            adjoint_sources = self.misfit.adjoint_sources(residuals, state)
            gradient = np.column_stack([np.bincount(event, adjoint_sources * x, len(moving)) for x in (*slopes.T, 1.0)])
            gradient *= self.scale / self.km
            change = (np.column_stack([state.hypocentres, state.origin_shifts]) - start) * self.km
            # An unknown at its limit may still come back from it.
            gradient[(np.abs(change) >= self.limit - 1e-9) & (gradient * change <= 0) & (change != 0)] = 0
            gradient[:, self.limit == 0] = 0
            size = np.linalg.norm(gradient, axis=1)
            objective = self._per_event(self.misfit.weight * residuals**2)
            moving &= (size >= self.tolerance) & (size > 0)
            self.cap[objective > self.previous] *= self.decay
            self.previous = objective
            step = gradient[moving] * (objective[moving] / (2 * size[moving] ** 2))[:, None]
            step *= np.minimum(1, self.cap[moving] / np.maximum(np.abs(step).max(1), 1e-300))[:, None]
            change[moving] = np.clip(change[moving] - self.scale * step, -self.limit, self.limit)
            moved = start + change / self.km
            moved[moving, :3] = self._inside(moved[moving, :3])
            state = dataclasses.replace(state, hypocentres=moved[:, :3], origin_shifts=moved[:, 3])
        return state

    def _inside(self, points: np.ndarray) -> np.ndarray:
        low, high = box_of(self.project.grid)
        half = np.array(self.project.grid.spacing) / 2
        points[:, 0] = np.abs(points[:, 0])
        return np.where(points < low, low + half, np.where(points > high, high - half, points))
