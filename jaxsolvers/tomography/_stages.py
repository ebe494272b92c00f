"""The stages of a fit. Each starts afresh from parameters alone, so a run can resume exactly between any two."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np

from .. import inverse
from ._checkpoint import Checkpoint
from ._forward import Forward, Parameters
from ._loss import CORNER, Target, loss, prediction, residuals
from ._setup import Setup
from ._survey import robust_deviation

_STALLED = 1e-3
_WILD = 10  # Robust standard deviations.
_INNER_STEPS = 10
_STEPS_PER_TURN = 3  # Model and events trade off against each other, so many short turns beat a few long ones.


@dataclasses.dataclass(frozen=True)
class Progress:
    """What `invert` tells its `progress` function: a `message` to show, or else the state of a stage."""

    message: str = ""
    stage: str = ""
    step: int = 0
    steps: int = 0
    loss: float = 0.0


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    name: str
    parameters: Parameters
    predicted: np.ndarray
    losses: np.ndarray


class Stages:
    """Runs stages, or recalls them from a checkpoint, and keeps them in order."""

    def __init__(
        self, setup: Setup, checkpoint: Checkpoint | None, progress: Callable[[Progress], None] | None
    ) -> None:
        self.setup, self.checkpoint = setup, checkpoint
        self.report = progress or (lambda _: None)
        self.history: list[tuple[str, np.ndarray]] = []
        self.work = setup.domain.grid.size * sum(len(wave.starts) for wave in setup.forward.waves)
        self.is_large = self.work >= 1e6  # Then each gradient takes a laptop about a second, or more.
        self.steps = (20 if self.is_large else 40) if setup.options.steps is None else setup.options.steps

    def say(self, message: str) -> None:
        self.report(Progress(message))

    def fit(self, name: str, start: Parameters, target: Target, *, effort: float = 1, forward: Any = None) -> Stage:
        """Minimise for `effort` times the usual number of steps."""
        steps, forward = round(effort * self.steps), forward or self.setup.forward
        stored = self.checkpoint and self.checkpoint.recall(len(self.history))
        if stored:
            predicted, losses, *leaves = stored
            stage = Stage(
                name, self.setup.placed(jax.tree.unflatten(jax.tree.structure(start), leaves)), predicted, losses
            )
        else:
            self.report(Progress(stage=name, steps=steps))
            stage = self._run(name, start, forward, target, steps)
            if self.checkpoint:
                self.checkpoint.store(
                    len(self.history), [stage.predicted, stage.losses, *jax.tree.leaves(stage.parameters)]
                )
        self.history.append((name, stage.losses))
        return stage

    def _run(self, name: str, start: Parameters, forward: Forward, target: Target, steps: int) -> Stage:
        moves_events = forward.hypocentres is not None and bool(target.free["hypocentres"])
        if moves_events and not target.free["model"]:
            return self._relocate(name, start, forward, target, steps)
        if not moves_events or self.setup.options.joint == "simultaneous" or steps == 0:
            return self._minimize(name, start, forward, target, steps)
        losses = []
        for _ in range(-(-steps // _STEPS_PER_TURN)):
            located = self._relocate(name, start, forward, self._fixing(target, "model"), steps // 2)
            stage = self._minimize(
                name, located.parameters, forward, self._fixing(target, "hypocentres"), _STEPS_PER_TURN
            )
            start = stage.parameters
            losses += [located.losses, stage.losses]
        return dataclasses.replace(stage, losses=np.concatenate(losses))

    def _fixing(self, target: Target, part: str) -> Target:
        return eqx.tree_at(lambda t: t.free[part], target, self.setup.placed(np.array(False)))

    def with_fields(self, forward: Forward, parameters: Parameters) -> Forward:
        """The quickest way to predict times while only events move."""
        # On a GPU, solving a small job again at each step takes less time than compiling the shortcut.
        return forward if jax.default_backend() != "cpu" and self.work < 2**24 else forward.with_fields(parameters)

    def _relocate(self, name: str, start: Parameters, forward: Forward, target: Target, steps: int) -> Stage:
        return self._minimize(name, start, self.with_fields(forward, start), target, steps, rtol=_STALLED / 100)

    def _minimize(
        self, name: str, start: Parameters, forward: Forward, target: Target, steps: int, rtol: float = _STALLED
    ) -> Stage:
        def watch(fit: inverse.Fit, scale: int = 1) -> None:
            if fit.aux is not None and not np.isfinite(fit.losses[0]):
                prediction(start, forward)[1].raise_if_failed()
            self.report(Progress("", name, scale * (len(fit.losses) - 1), steps, float(fit.losses[-1])))

        def floor(fit: inverse.Fit) -> float:
            # Progress is judged against the loss that can be lowered. One wild pick may be worth ten times that.
            return _wild_loss(np.asarray(fit.aux, float), target) if steps else 0.0

        args, losses = (forward, target), None
        if self.setup.options.optimizer == "gauss-newton" and steps:
            newton = inverse.gauss_newton(
                residuals,
                start,
                args=args,
                steps=-(-steps // _INNER_STEPS),
                inner_steps=_INNER_STEPS,
                callback=lambda fit: watch(fit, _INNER_STEPS),
            )
            start, losses, steps = newton.parameters, newton.losses, 0
        fit = inverse.minimize(
            loss, start, args=args, steps=steps, rtol=rtol, floor=floor, has_aux=True, callback=watch
        )
        return Stage(name, fit.parameters, np.asarray(fit.aux, float), fit.losses if losses is None else losses)


def _wild_loss(predicted: np.ndarray, target: Target) -> float:
    """The part of the misfit that lies far beyond that of the other picks."""
    observed, error, weight = (np.asarray(x, float) for x in (target.observed, target.error, target.weight))
    sizes = np.abs(predicted - observed) / error
    return CORNER * float(weight @ np.maximum(sizes - _WILD * max(robust_deviation(sizes[weight > 0]), 1), 0))
