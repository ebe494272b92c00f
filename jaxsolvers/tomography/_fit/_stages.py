"""The stages of a fit. Each is some rounds, and every round is kept, so that a run can resume exactly."""

import copy
import dataclasses
import functools
import itertools
from collections.abc import Callable

import numpy as np

from .._options import Options
from ._checkpoint import Checkpoint
from ._rounds import Fitter, State

_LARGE = 1e6  # Nodes times solves. Then each gradient takes a core a tenth of a second, or more.
_STEPS = 20
_CONVERGED = 1e-4  # Of the loss, per round.


@dataclasses.dataclass(frozen=True)
class Progress:
    """What `invert` tells its `progress` function: a `message` to show, or else the state of a stage.

    Attributes:
        message: A choice that has been made, in words.
        stage: Its name, such as "tuning".
        step: How many of its steps are done.
        steps: The most that it will take.
        loss: After its last round.
    """

    message: str = ""
    stage: str = ""
    step: int = 0
    steps: int = 0
    loss: float = 0.0


class Stages:
    """Runs stages, or recalls them from a checkpoint, and keeps their losses."""

    def __init__(
        self,
        fitter: Fitter,
        options: Options,
        work: float,
        checkpoint: Checkpoint | None,
        progress: Callable[[Progress], None] | None,
    ) -> None:
        self.fitter, self.options, self.checkpoint = fitter, options, checkpoint
        self.report = progress or (lambda _: None)
        self.is_large = work >= _LARGE
        self.steps = _STEPS if options.steps is None else options.steps
        self.history: list[tuple[str, np.ndarray]] = []
        self._kept = itertools.count()

    def aside(self, fitter: Fitter) -> "Stages":
        """For a test, whose rounds and losses are not kept."""
        other = copy.copy(self)
        other.fitter, other.checkpoint, other.history = fitter, None, []
        return other

    def start(self, fitted: np.ndarray) -> State:
        self.report(Progress(stage="start"))
        return self._recalled(lambda: self.fitter.start(fitted))

    def locate(self, state: State, chosen: np.ndarray | bool, rounds: int, *, tune: bool = False) -> State:
        """Fit the terms alone."""
        if not self.fitter.objective.is_term.any():
            return state
        return self._run(
            "location", state, rounds, 0, not tune, lambda x, watch: self.fitter.round(x, chosen, 0, tune, watch)
        )

    def tune(self, state: State, chosen: np.ndarray | bool, rounds: int, name: str = "tuning") -> State:
        """Estimate the priors' sizes and the errors, while fitting."""

        def one_round(state: State, watch: Callable[[], None]) -> State:
            state = self._gauss_newton(state, chosen, True, watch)
            return self.fitter.quasi_newton(state, chosen, self.steps, watch) if self._polishes else state

        return self._run(name, state, rounds, self.steps * (1 + self._polishes), False, one_round)

    def fit(self, name: str, state: State, chosen: np.ndarray | bool, rounds: int) -> State:
        """Minimise the loss as it stands, until it stops falling."""

        def one_round(state: State, watch: Callable[[], None]) -> State:
            if self._polishes:
                return self.fitter.quasi_newton(state, chosen, 3 * self.steps, watch)
            return self._gauss_newton(state, chosen, False, watch)

        return self._run(name, state, rounds, self.steps * (3 if self._polishes else 1), True, one_round)

    @property
    def _polishes(self) -> bool:
        return self.options.optimizer == "lbfgs" and self.steps > 0

    def _gauss_newton(self, state: State, chosen: np.ndarray | bool, tune: bool, watch: Callable[[], None]) -> State:
        moved = self.fitter.round(state, chosen, self.steps, tune, watch)
        if not self.fitter.alternating:
            return moved
        located = self.fitter.round(moved, chosen, 0, False, watch)
        return located._replace(losses=np.array([moved.losses[0], located.losses[1]]))

    def _run(
        self, name: str, state: State, rounds: int, steps: int, may_stop: bool, one_round: Callable[..., State]
    ) -> State:
        losses: list[float] = []
        each, done = max(steps, 1), 0

        def watch() -> None:
            nonlocal done
            self.report(Progress("", name, min(done, rounds * each), rounds * each, losses[-1] if losses else 0.0))
            done += 1

        for number in range(rounds):
            done = number * each
            watch()
            state = self._recalled(functools.partial(one_round, state, watch))
            before, after = state.losses
            losses.extend([after] if losses else [before, after])
            if may_stop and before - after <= _CONVERGED * after:
                break
        self.history.append((name, np.array(losses)))
        return state

    def _recalled(self, compute: Callable[[], State]) -> State:
        number = next(self._kept)
        if stored := self.checkpoint and self.checkpoint.recall(number):
            return State(*stored)
        state = compute()
        if self.checkpoint:
            self.checkpoint.store(number, state)
        return state
