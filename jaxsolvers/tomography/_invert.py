"""The whole inversion: tune on one share of the picks, judge on another, and finish with all."""

import dataclasses
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..formats import Picks
from ._checkpoint import Checkpoint
from ._coverage import compiling_rays
from ._forward import Forward, Target
from ._locate import locate
from ._options import Options
from ._problem import Setup
from ._resolution import checkerboard_test, posterior_spread
from ._result import Outcome, Result, build_result, describe
from ._stages import Progress, Stage, Stages
from ._survey import FITTED, HELD_BACK, TUNING, Survey, robust_deviation

_SMOOTHINGS = [4.0**k for k in range(1, -5, -1)]
_STIFFER = [16.0, 64.0, 256.0, 1024.0]
_DAMPINGS = [256.0, 16.0, 1.0]
_WORTHWHILE = 0.01  # The least share by which the tuning picks' misfit must fall to justify a freer model.


def invert(
    picks: Picks,
    *,
    progress: Callable[[Progress], None] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Invert picks for a velocity model. What is not set by the keywords of `Options` is chosen from the picks.

    Args:
        picks: From `formats.read_picks`.
        progress: Called with each message and after each step.
        checkpoint: A folder in which to keep finished stages. The same call resumes from them.
    """
    begin, chosen = time.perf_counter(), Options(**options)
    survey = Survey.of(locate(picks, model=chosen.model, hold_back=True, seed=chosen.seed))
    if "share" in survey.table and chosen.relocate is None:
        chosen = dataclasses.replace(chosen, relocate=True)  # First locations are rough, and from some picks only.
    share = survey.split(chosen.seed)
    setup = Setup.of(survey, chosen, share == FITTED)
    stages = Stages(setup, None if checkpoint is None else Checkpoint(checkpoint, setup), progress)
    for line in describe(setup):
        stages.say(line)

    tuner = _Tuner(stages, share)
    with compiling_rays(setup):
        start = stages.fit("start", setup.placed(setup.forward.zeros()), tuner.target(1.0), effort=0)
        tuned, smoothing = tuner.tune(start)

    # The tuning picks also show the real size of the errors. Scaling the prior with them keeps the balance.
    error, unknown = setup.error, (share == TUNING) & (setup.errors(0.0) == 0)
    if chosen.error is None and unknown.any():
        error = max(robust_deviation((tuned.predicted - survey.observed)[unknown]), error / 20)
        if chosen.smoothing is None:
            smoothing *= float(np.median(setup.errors(setup.error) / setup.errors(error))) ** 2
    errors = f" Pick error: {error:.3g} {picks.time_unit}." if (setup.errors(0.0) == 0).any() else ""
    stages.say(f"Smoothing: {smoothing:.3g}.{errors}")

    target = setup.target(True, smoothing, error, tuner.damping)
    final = stages.fit("all picks", tuned.parameters, target, effort=1.5)
    outcome = Outcome(
        share,
        start,
        tuned if (share == HELD_BACK).any() else None,
        final,
        smoothing,
        error,
        tuner.damping,
        tuner.trials,
    )
    extras: dict[str, np.ndarray] = {}
    if chosen.checkerboard:
        extras |= checkerboard_test(stages, final, target)
    if chosen.spread:
        extras |= posterior_spread(stages, final, target)
    return build_result(stages, outcome, extras, begin)


def relocate(picks: Picks, *, progress: Callable[[Progress], None] | None = None, **options: Any) -> Result:
    """Find hypocentres and origin times in a fixed `model`, from all picks. See the result's `catalogue`."""
    begin, chosen = time.perf_counter(), Options(**{**options, "relocate": True})
    survey = Survey.of(locate(picks, model=chosen.model))
    everything = np.ones(len(survey.first), bool)
    setup = Setup.of(survey, chosen, everything, from_receivers=True)
    stages = Stages(setup, None, progress)
    for line in describe(setup):
        stages.say(line)
    zeros, error = setup.placed(setup.forward.zeros()), setup.error
    forward = stages.with_fields(setup.forward, zeros)
    final = start = stages.fit("start", zeros, setup.target(True, 1, error, 1, model=False), effort=0, forward=forward)
    # Each round shows the errors to be smaller, which weakens the pull towards the old hypocentres.
    for _ in range(3):
        target = setup.target(True, 1, error, 1, model=False)
        final = stages.fit("relocation", final.parameters, target, effort=2, forward=forward)
        unknowns = min(4 * len(survey.places[0]) / len(everything), 0.75)
        found = robust_deviation(final.predicted - survey.observed) / np.sqrt(1 - unknowns)
        error = chosen.error or max(found, error / 20)
    outcome = Outcome(np.full(len(everything), FITTED), start, None, final, None, error, 1.0, [])
    return build_result(stages, outcome, {}, begin)


class _Tuner:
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
        """Fit with ever less smoothing, each time from the fit before, for as long as that helps."""
        best = last = self._try(start, ladder[0])
        if len(ladder) == 1:
            return self._try(best, ladder[0]), ladder[0]
        # Few tuning picks are a noisy judge, so then look further.
        smoothing, misses, patience = ladder[0], 0, 2 if np.count_nonzero(self.share == TUNING) < 1000 else 1
        for weight in ladder[1:]:
            last = self._try(last, weight)
            best, smoothing, misses = (last, weight, 0) if self._gains(last, best) else (best, smoothing, misses + 1)
            if misses == patience:
                break
        for weight in _STIFFER if smoothing == _SMOOTHINGS[0] else []:
            stiffer = self._try(best, weight)
            if self._gains(best, stiffer):
                break
            best, smoothing = stiffer, weight
        return best, smoothing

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
        mean = float(shares @ sizes)
        return mean, float(np.linalg.norm(shares * (sizes - mean)))
