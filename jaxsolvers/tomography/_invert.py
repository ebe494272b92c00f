"""The whole inversion: tune on one share of the picks, judge on another, and finish with all."""

import dataclasses
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .._exceptions import InputError
from ..formats import Picks
from ._account import Outcome, build_result, describe
from ._ahead import compiling_ahead
from ._checkpoint import Checkpoint
from ._locate import locate
from ._options import Options, refuse
from ._resolution import checkerboard_test, posterior_spread
from ._result import Result
from ._setup import Setup
from ._stages import Progress, Stages
from ._survey import FITTED, HELD_BACK, TUNING, Survey, robust_deviation
from ._tuning import Tuner

_FOR_THE_MODEL = (
    *("smoothing", "widths", "inversion_grid", "layered", "depth_taper", "anisotropy", "station_delays"),
    *("joint", "spread", "checkerboard"),
)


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

    tuner = Tuner(stages, share)
    with compiling_ahead(setup, tuner.target(1.0)):
        start = stages.fit("start", setup.zeros(), tuner.target(1.0), effort=0)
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
    if options.get("relocate") is False:
        raise InputError("relocate=False would leave relocate nothing to do. Leave it out.")
    refuse(chosen, _FOR_THE_MODEL, "on relocate, which keeps the model fixed")
    survey = Survey.of(locate(picks, model=chosen.model))
    everything = np.ones(len(survey.first), bool)
    setup = Setup.of(survey, chosen, everything, from_receivers=True)
    stages = Stages(setup, None, progress)
    for line in describe(setup):
        stages.say(line)
    zeros, error = setup.zeros(), setup.error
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
