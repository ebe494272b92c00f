"""One round of a fit: a Gauss-Newton step, and perhaps better priors and errors."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._data._classes import Classes
from ._evidence import better_deviations, better_laws
from ._linear import LinearProblem
from ._loss import Loss
from ._objective import Linearised, Objective

_TRIALS = 4
_MOST_DAMPING = 15
_EASING = 0.5  # Of the damping, in each round of tuning. Far from the best model, any step may overshoot.


class State(NamedTuple):
    """All that one round hands to the next, so that a fit can resume between any two."""

    parameters: np.ndarray
    predicted: np.ndarray
    deviations: np.ndarray  # Per block.
    laws: np.ndarray  # See `Classes`.
    twin: np.ndarray  # The twin survey's parameters, in units of the deviations.
    losses: np.ndarray  # Before the round and after it.
    damping: np.ndarray  # A number, for the next round that does not tune; see `Fitter.round`.


@dataclasses.dataclass(eq=False)
class Fitter:
    objective: Objective
    classes: Classes
    seed: int
    alternating: bool = False  # Whether terms stay where they are while the fields move.
    _last: Linearised | None = dataclasses.field(default=None, init=False)

    def at(self, parameters: np.ndarray, correction: np.ndarray | float) -> Linearised:
        """The rough predictions, with this added."""
        if self._last is None or not np.array_equal(self._last.parameters, parameters):
            self._last = None  # It may hold most of a device's memory.
            self._last = self.objective.linearised(parameters)
        return dataclasses.replace(self._last, predicted=self._last.predicted + correction)

    def correction(self, state: State) -> np.ndarray:
        """What the rough predictions lack. It changes little with the model, so a round holds it fixed."""
        return state.predicted - self.at(state.parameters, 0).predicted

    def predicted(self, parameters: np.ndarray) -> np.ndarray:
        is_rough = self.objective.rough is not self.objective.forward
        return self.objective.predicted(parameters) if is_rough else self.at(parameters, 0).predicted

    def start(self, fitted: np.ndarray) -> State:
        parameters = self.objective.start()
        predicted = self.predicted(parameters)
        if not np.isfinite(predicted).all():
            self.objective.predicted(parameters)  # Only this program finds the reason, and raises it.
        deviations = np.array([block.deviation for block in self.objective.blocks])
        laws = self.classes.first_laws(self.objective.survey.observed - predicted, fitted)
        return State(parameters, predicted, deviations, laws, 0 * parameters, np.zeros(0), np.ones(()))

    def loss(self, state: State, chosen: np.ndarray | bool) -> Loss:
        spread, is_free = self.objective.spread, [block.is_free for block in self.objective.blocks]
        error, weight = self.classes.errors(state.laws), self.classes.weight * chosen
        return Loss(error, weight, spread(state.deviations), spread(is_free))

    def round(
        self, state: State, chosen: np.ndarray | bool, steps: int, tune: bool, watch: Callable[[], None]
    ) -> State:
        """Fit the `chosen` picks. With no `steps`, only terms move.

        Where rays bend sharply, steps overshoot in what the picks hardly determine, and would magnify rounding from
        round to round. So a step that had to be shortened damps later ones, as in Levenberg and Marquardt's method.
        Tuning is not damped, since it must follow its priors as they change.
        """
        loss, objective = self.loss(state, chosen), self.objective
        damping = 1 if tune else float(state.damping)
        problem = self.problem(state, loss, hold_terms=self.alternating and steps > 0, damping=damping)
        sides, picks = [problem.for_step()], problem.picks
        if tune:
            truth, noise = self.simulated(loss, 0)
            to_scale = loss.deviation / problem.scale
            data = problem.data_of((truth - state.twin) * to_scale, not objective.is_term.all()) + noise
            sides.append(np.concatenate([data, -state.twin / to_scale]))
        left = problem.solve(sides, steps, watch)
        step, *twin_step = ((side - rest)[picks:] * problem.scale for side, rest in zip(sides, left))
        slope = (left[0] @ left[0]) - (sides[0] @ sides[0])
        del problem
        parameters, losses, length = self._searched(state, loss, step, slope)
        moved = state._replace(parameters=parameters, predicted=self.predicted(parameters), losses=losses)
        if steps:
            called_for = state.damping * (_EASING if tune else 1) / length**2
            moved = moved._replace(damping=np.clip(called_for, 1, _MOST_DAMPING))
        if not tune:
            return moved
        twin = np.where(loss.is_free, 0, state.twin + twin_step[0] / loss.deviation)
        squares = (np.bincount(objective.block_of, x**2) for x in ((state.parameters + step) / loss.deviation, twin))
        deviations = better_deviations(objective.blocks, state.deviations, *squares)
        residual = (objective.survey.observed - moved.predicted) / loss.error
        laws = better_laws(self.classes, state.laws, loss.weight, residual, left[1][:picks], noise)
        return moved._replace(deviations=deviations, laws=laws, twin=twin)

    def quasi_newton(self, state: State, chosen: np.ndarray | bool, steps: int, watch: Callable[[], None]) -> State:
        """So many gradients of L-BFGS, on all parameters at once."""
        loss, start, correction = self.loss(state, chosen), state.parameters, self.correction(state)
        problem = LinearProblem(self.at(start, correction), loss)
        scale, best = problem.scale.copy(), (loss(start, problem.point.residual), start)
        scale[problem.is_term] /= np.sqrt(1 + (problem.terms**2).sum(0) / 100)  # As stiff as a typical field.
        before = best[0]

        def value_and_gradient(step: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal best
            point = self.at(np.clip(start + scale * step, *self.objective.limits), correction)
            value = loss(point.parameters, point.residual)
            watch()
            if not np.isfinite(value):
                return 2 * before, 0 * step
            best = min(best, (value, point.parameters), key=lambda trial: trial[0])
            descent = point.gradient(loss.precision(point.residual) * point.residual)
            return value, scale * (loss.pull(point.parameters) - descent)

        minimize(value_and_gradient, 0 * start, jac=True, method="L-BFGS-B", options={"maxfun": steps, "maxcor": 30})
        losses = np.array([before, best[0]])
        return state._replace(parameters=best[1], predicted=self.predicted(best[1]), losses=losses)

    def problem(self, state: State, loss: Loss, *, hold_terms: bool = False, damping: float = 1) -> LinearProblem:
        """Terms that the picks push against their limits are held there."""
        parameters, point = state.parameters, self.at(state.parameters, self.correction(state))
        (low, high), is_term = self.objective.limits, self.objective.is_term
        push = -loss.pull(parameters)
        push[is_term] += point.of_terms.T @ (loss.precision(point.residual) * point.residual)
        held = ((parameters <= low) & (push < 0)) | ((parameters >= high) & (push > 0))
        movable = self.objective.spread(
            [block.owner is not None and not block.is_delay for block in self.objective.blocks]
        )
        return LinearProblem(point, loss, held | (movable & hold_terms), damping)

    def simulated(self, loss: Loss, number: int) -> tuple[np.ndarray, np.ndarray]:
        """A draw from the priors, and one of the picks' noise, each in units of its deviation."""
        survey = self.objective.survey
        truth, noise = (np.random.default_rng([self.seed, number, k]) for k in (0, 1))
        # A pick's noise does not depend on which others are left out.
        per_row = noise.normal(size=len(survey.fault))
        return truth.normal(size=len(loss.deviation)) * ~loss.is_free, per_row[survey.fault == ""]

    def _searched(
        self, state: State, loss: Loss, step: np.ndarray, slope: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """A point along the step, the loss before it and there, and its share of the step, continuous in the picks."""
        objective, correction = self.objective, self.correction(state)
        stride = objective.spread([block.stride for block in objective.blocks])
        step = step / np.hypot(1, step / stride)
        before, length = loss(state.parameters, objective.survey.observed - state.predicted), 1.0
        for trial in range(_TRIALS):
            point = self.at(np.clip(state.parameters + length * step, *objective.limits), correction)
            after = loss(point.parameters, point.residual)
            if trial and after < before:
                return point.parameters, np.array([before, after]), length
            bend = after - before - slope * length
            shorter = max(-slope * length / (2 * bend), 0.15) if bend > 0 else 1.0 if np.isfinite(after) else 0.15
            if shorter >= 1:
                return point.parameters, np.array([before, after]), length
            length *= shorter
            del point
        return state.parameters, np.array([before, before]), length
