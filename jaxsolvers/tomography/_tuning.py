"""The choices that the tuning picks make."""

from typing import Any

import jax
import numpy as np

from ._forward import Forward
from ._loss import Target
from ._rungs import Rungs
from ._stages import Stage, Stages
from ._survey import FITTED, TUNING

_SMOOTHINGS = [4.0**k for k in range(1, -5, -1)]
_STIFFER = [16.0, 64.0, 256.0, 1024.0]
_DAMPINGS = [256.0, 16.0, 1.0]
_WORTHWHILE = 0.01  # The least share by which the tuning picks' misfit must fall to justify a freer model.


class Tuner:
    """Chooses the smoothing, and whether to relocate, by how well a fit predicts the tuning picks."""

    def __init__(self, stages: Stages, share: np.ndarray) -> None:
        self.stages, self.setup, self.share = stages, stages.setup, share
        self.damping = 1.0 if self.setup.options.relocate else None
        self.trials: list[dict[str, Any]] = []

    def target(self, smoothing: float) -> Target:
        return self.setup.target(self.share == FITTED, smoothing, self.setup.error, self.damping)

    def tune(self, start: Stage) -> tuple[Stage, float]:
        options, can_tune = self.setup.options, bool((self.share == TUNING).any())
        ladder = _SMOOTHINGS[:: 2 if self.stages.is_large else 1]
        ladder = ladder if options.smoothing is None and can_tune else [options.smoothing or 1.0]
        best, smoothing = self._descend(start, ladder)
        # This is judged last, since in a rough first model events would move to make up for its errors.
        if self.setup.forward.hypocentres is not None and options.relocate is None and can_tune:
            _, needed = self._try_relocating(best, smoothing)
            self.stages.say(f"Relocating {'helps' if needed else 'does not help'} to predict the tuning picks.")
            if needed:
                # That model has bent to fit the misplaced events, and a fit would not undo it. So start again.
                moved, damping = self._try_relocating(start, ladder[0])
                self.damping = min(needed, damping or needed)
                best, smoothing = self._descend(moved, ladder)
        return best, smoothing

    def _descend(self, start: Stage, ladder: list[float]) -> tuple[Stage, float]:
        """Fit with ever less smoothing, each time from the fit before, and settle among the rungs that predict best."""
        first = self._try(start, ladder[0])
        if len(ladder) == 1:
            return self._try(first, ladder[0]), ladder[0]
        score, uncertainty = self._score(first)
        rungs = Rungs(max(uncertainty / score, _WORTHWHILE))
        rungs.add(ladder[0], score)
        stages = [first]
        for smoothings in (ladder[1:], _STIFFER):
            stage, hope = first, rungs.hope_of_stiffer
            for smoothing in smoothings:
                if hope == 0:
                    break
                stage = self._try(stage, smoothing)
                stages.append(stage)
                rungs.add(smoothing, self._score(stage)[0], hope)
                hope = rungs.hope
        target = self.target(rungs.smoothing)
        if not self.stages.is_large:
            # Each rung magnifies the rounding of the one before, so the fit that counts begins afresh.
            return self.stages.fit("chosen smoothing", start.parameters, target, effort=2), rungs.smoothing

        def blend(*leaves: np.ndarray) -> np.ndarray:
            return np.average(leaves, axis=0, weights=rungs.weights).astype(leaves[0].dtype)

        blended = jax.tree.map(blend, *jax.device_get([stage.parameters for stage in stages]))
        return self.stages.fit("chosen smoothing", self.setup.placed(blended), target, effort=0), rungs.smoothing

    def _try_relocating(self, fixed: Stage, smoothing: float) -> tuple[Stage, float | None]:
        """Loosen the hypocentres step by step, for as long as that helps. The damping is None if it never does."""
        best, moved, chosen = fixed, fixed, None
        forward = self.stages.with_fields(self.setup.forward, fixed.parameters)
        for damping in _DAMPINGS:
            target = self.setup.target(self.share == FITTED, smoothing, self.setup.error, damping, model=False)
            moved = self._scored(f"relocation {damping:g}", moved, target, forward)
            if self._gains(moved, best):
                best, chosen = moved, damping
            elif self._gains(best, moved):
                break
        return best, chosen

    def _try(self, before: Stage, smoothing: float) -> Stage:
        return self._scored(f"smoothing {smoothing:.3g}", before, self.target(smoothing))

    def _scored(self, name: str, before: Stage, target: Target, forward: Forward | None = None) -> Stage:
        stage = self.stages.fit(name, before.parameters, target, forward=forward)
        if (self.share == TUNING).any():
            self.trials.append({"stage": name, "tuning_misfit": self._score(stage)[0]})
        return stage

    def _gains(self, stage: Stage, rival: Stage) -> bool:
        """Whether it is better by more than the standard error of the score, which a freer model must be."""
        (score, uncertainty), (rival_score, _) = self._score(stage), self._score(rival)
        return score < rival_score - max(uncertainty, _WORTHWHILE * rival_score)

    def _score(self, stage: Stage) -> tuple[float, float]:
        """The mean size of the tuning picks' residuals in standard errors, and its own standard error."""
        tuning, setup = self.share == TUNING, self.setup
        sizes = (np.abs(stage.predicted - setup.survey.observed) / setup.errors(setup.error))[tuning]
        sizes = np.minimum(sizes, 5 * max(1.0, float(np.median(sizes))))  # A wild pick counts as a merely bad one.
        shares = (setup.weights[tuning] + 1e-12) / (setup.weights[tuning] + 1e-12).sum()
        mean = max(float(shares @ sizes), 1e-12)
        return mean, float(np.linalg.norm(shares * (sizes - mean)))
