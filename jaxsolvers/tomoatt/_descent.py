"""Steps of the model down the smoothed gradient, with or without backtracking, and of the station corrections."""

import dataclasses

import numpy as np

from .._earth import EARTH_RADIUS
from .._exceptions import InputError
from ..formats.internal import COMMON_SOURCE
from ._misfit import Misfit
from ._project import LAYERED, Project, State
from ._results import Results
from ._smoothing import smoother_of
from ._times import Solved, Solver

_SHORTEST_STEP, _LONGEST_STEP = 1e-4, 0.02
_BACKTRACK, _MOST_CHANGE = 0.7, 0.8


class Descent:
    """The length of the step, and the last direction, carry over from one call to the next."""

    def __init__(self, solver: Solver, misfit: Misfit, results: Results, total: int) -> None:
        self.solver, self.misfit, self.results, self.total = solver, misfit, results, total
        self.project, self.settings = solver.project, solver.project.settings
        self.smoother, families = smoother_of(self.project)
        results.inversion_grids(families)
        self.stage = "1d inversion" if self.project.mode == LAYERED else "model update"
        self.live = _live_nodes(self.project)
        self.done = 0
        self._previous: tuple[np.ndarray, float, float] | None = None  # Direction, objective and length.

    def advance(self, state: State, solved: Solved | None, steps: int) -> State:
        """Take steps from a state, whose times may be known already."""
        backtracking = self.project.mode != LAYERED and self.settings["model_update.optim_method"] == 1
        for _ in range(steps):
            solved = solved or self.solver.solve(state)
            residuals = self.misfit.residuals(solved.times, state)
            objective = self.misfit.objective(residuals)
            direction = self.direction(state, solved, residuals, self._exponent())
            if self._previous is None:
                length = self.settings["model_update.step_length"]
            else:
                length = self._previous[2] if backtracking else self._adjusted(direction, objective, *self._previous)
            self.results.before_step(self.done, self.total, state, solved)
            self.results.objective(self.done, self.stage, self.misfit, residuals, length)
            if backtracking:
                state, solved, length = self._backtrack(state, solved, direction, objective, length)
            else:
                state, solved = _stepped(state, direction, length), None
            state = self._correct_stations(state, residuals)
            self._previous, self.done = (direction, objective, length), self.done + 1
            self.results.after_step(self.done, self.total, state)
        return state

    def _exponent(self) -> float:
        if self.project.mode != LAYERED and self.settings["model_update.smoothing.smooth_method"] == 1:
            return 0.0
        key = "model_update.optim_method_0.Kdensity_coe"
        exponent = min(max(self.settings[key], 0.0), 0.95)
        if exponent != self.settings[key] and self.done == 0:
            self.project.warn(f"{key} is limited to 0 to 0.95, so {exponent:g} is used.")
        return exponent

    def gradient(self, state: State, solved: Solved, residuals: np.ndarray) -> np.ndarray:
        """By ln(slowness), ξ and η at each node: the kernels times the volume of a cell."""
        slowness, xi, eta, _ = solved.gradient(self.misfit.adjoint_sources(residuals, state))
        return np.stack([slowness * state.model[0], xi, eta])

    def direction(self, state: State, solved: Solved, residuals: np.ndarray, exponent: float) -> np.ndarray:
        """The smooth gradient, scaled so that its largest value inside the box is one."""
        gradient = self.gradient(state, solved, residuals)
        recording = self.results.wants_kernels(self.done, self.total)
        gradient = gradient * self.live
        density = self._density(state, solved) * self.live if exponent or recording else gradient
        smooth = np.asarray(self.smoother(gradient, density, exponent))
        inside = smooth[:, 1:-1] if self.project.mode == LAYERED else smooth[:, 1:-1, 1:-1, 1:-1]
        if not np.isfinite(smooth).all():
            raise InputError(f"The gradient at step {self.done} is not finite. Check the weights and the times.")
        direction = smooth / (np.abs(inside).max() or 1)
        if recording:
            grid = self.project.grid
            cell = (EARTH_RADIUS - grid.axes[0][:, None, None]) ** 2 * np.cos(np.radians(grid.axes[1]))[:, None]
            cell = cell * grid.spacing[0] * np.radians(grid.spacing[1:]).prod()
            spread = np.asarray(self.smoother(density, density, 0.0))
            kernels = {"": gradient / cell, "_density": density / cell, "_update": direction, "_density_update": spread}
            self.results.kernels(self.done, kernels)
        return direction

    def _density(self, state: State, solved: Solved) -> np.ndarray:
        """The adjoint field P of a unit source at each end of every row, and for ξ and η its horizontal share."""
        ones, slowness = self.misfit.used.astype(float), state.model[0]
        by_slowness, _, _, by_zeta = solved.gradient(self.misfit.to_arrivals(ones, ones))
        # These derivatives are P s and -P T_r², and the horizontal slope squared is s² - T_r².
        whole = np.maximum(by_slowness / slowness, 0)
        level = np.sqrt(whole * np.maximum(whole + by_zeta / slowness**2, 0))
        return np.stack([whole, level, level])

    def _adjusted(
        self, direction: np.ndarray, objective: float, last: np.ndarray, before: float, length: float
    ) -> float:
        section = "model_update.optim_method_0"
        if self.settings[f"{section}.step_method"] == 0:
            shorten = objective >= before
            down, up = self.settings[f"{section}.step_length_decay"], 1.0
        else:
            a, b = (x[0] if self.smoother.free[0] else x for x in (direction, last))
            limit = np.cos(np.radians(self.settings[f"{section}.step_length_gradient_angle"]))
            shorten = np.vdot(a, b) < limit * np.linalg.norm(a) * np.linalg.norm(b)
            down, up = self.settings[f"{section}.step_length_change"]
        return max(_SHORTEST_STEP, down * length) if shorten else min(_LONGEST_STEP, up * length)

    def _backtrack(
        self, state: State, solved: Solved, direction: np.ndarray, objective: float, length: float
    ) -> tuple[State, Solved, float]:
        key = "model_update.optim_method_1_2.max_sub_iterations"
        for _ in range(self.settings[key] + 1):
            trial = _stepped(state, direction, length)
            times = self.solver.solve(trial)
            residuals = self.misfit.residuals(times.times, trial)
            self.results.objective(self.done, "sub iter", self.misfit, residuals, length)
            if (1 - _MOST_CHANGE) * objective <= self.misfit.objective(residuals) <= objective:
                return trial, times, length
            length *= _BACKTRACK
        self.project.warn(f"Step {self.done} leaves the model as it was: no trial within {key} was accepted.")
        return state, solved, length

    def _correct_stations(self, state: State, residuals: np.ndarray) -> State:
        if not self.settings["model_update.use_sta_correction"]:
            return state
        misfit = self.misfit
        pull = misfit.weight * residuals * (misfit.used & misfit.distant & (misfit.kind == COMMON_SOURCE))
        stations = self.project.survey.arrivals[:, 2]
        gradient = np.bincount(stations, misfit.to_arrivals(pull, -pull), len(state.corrections))
        if not gradient.any() and self.done == 0:
            self.project.warn("model_update.use_sta_correction changes nothing: it needs teleseismic cs rows in use.")
        length = self.settings["model_update.step_length_sta_correction"] / (np.abs(gradient).max() or 1)
        return dataclasses.replace(state, corrections=state.corrections - length * gradient)


def _live_nodes(project: Project) -> np.ndarray:
    """Where kernels count: as in TomoATT, not on the faces, nor within a cell of a station that starts a solve.

    Every ray of a solve meets there, so those few nodes would set the scale of the whole step. Events are left alone:
    the gradient is summed over the solves, and other events' rays cross their cells.
    """
    grid, survey = project.grid, project.survey
    if project.mode == LAYERED:
        return np.ones((1, 1, 1), bool)
    live = np.pad(np.ones(np.subtract(grid.shape, 2), bool), 1)
    stations = np.unique(survey.arrivals[~project.distant[survey.arrivals[:, 1]], 2])
    if len(stations) and project.settings["source.swap_src_rec"]:
        for place in (survey.receivers[stations] - grid.origin) / grid.spacing:
            live[np.ix_(*(np.abs(np.arange(n) - at) < 1 - 1e-9 for n, at in zip(grid.shape, place)))] = False
    return live


def _stepped(state: State, direction: np.ndarray, length: float) -> State:
    change = length * direction
    change[0] *= state.model[0]
    return dataclasses.replace(state, model=state.model - change)
