"""The whole inversion: tune and fit on most of the picks, judge on the rest, and finish with all."""

import dataclasses
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .._exceptions import InputError
from ..formats import Picks
from ._appraisal._recovery import checkerboard_test, recovery_test, rock_to_recover, trade_off
from ._appraisal._summary import Outcome, build_result, describe
from ._fit._checkpoint import Checkpoint
from ._fit._compilation import compiled_ahead
from ._fit._rounds import Fitter
from ._fit._stages import Progress, Stages
from ._options import Options, refuse, takes_options
from ._result import Result
from ._setup import Setup

_EVENTS_FOR_LAYERS = 300
_FOR_THE_MODEL = (
    *("smoothing", "widths", "inversion_grid", "layered", "depth_taper", "anisotropy"),
    *("radial_anisotropy", "rock", "maps", "layers", "interface", "surface", "seafloor", "reference"),
    *("joint", "optimizer", "spread", "checkerboard", "recover", "trade_off"),
)


@takes_options
def invert(
    picks: Picks,
    *,
    progress: Callable[[Progress], None] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Invert picks for a velocity model.

    Args:
        picks: From `formats.read_picks`.
        progress: Called with each message and after each step.
        checkpoint: A folder in which to keep finished rounds. The same call resumes from them.
        **options: Those of `Options`. What is not set is chosen from the picks.

    Returns:
        The model, in the picks' units, with its residuals and any relocated events.

    Raises:
        InputError: If no pick can be used, the picks' units cannot be right, an option does not suit them, or the
            checkpoint is another run's.
        ConvergenceError: If the times in the starting model do not settle.

    Warns:
        UserWarning: Of each doubt about the fit. `summary["warnings"]` has them too.

    Example:
        >>> import numpy as np
        >>> from jaxsolvers import formats, tomography
        >>> x, (shot, geophone) = np.arange(0.0, 48, 4), np.triu_indices(12, 1)
        >>> times = np.arcsinh((x[geophone] - x[shot]) / 20) / 25  # 500 m/s, and 50 more with each metre of depth.
        >>> times += np.random.default_rng(0).normal(0, 3e-4, len(times))
        >>> table = {"source": shot, "receiver": geophone, "time": times}
        >>> picks = formats.Picks({"x": x, "z": 0.0}, {"x": x, "z": 0.0}, table, ("x", "z"))
        >>> model = tomography.invert(picks, order=1).to_xarray()
        >>> round(float(model["velocity"].interp(x=22, z=-6)), -2)
        800.0
    """
    begin, setup = time.perf_counter(), Setup.of(picks, Options(**options), hold_back=True)
    kept = None if checkpoint is None else Checkpoint(checkpoint, setup.survey, setup.domain, setup.options)
    stages, to_recover = stages_for(setup, kept, progress), None
    if setup.options.recover is not None:
        to_recover = rock_to_recover(setup)  # A fault in it should not wait for the end of the fit.
    with compiled_ahead(stages):
        outcome = fit(setup, stages)
    maps: dict[str, np.ndarray] = {}
    if setup.options.checkerboard:
        maps |= checkerboard_test(setup, stages, outcome.final)
    if to_recover is not None:
        maps |= recovery_test(setup, stages, outcome.final, to_recover)
    curve = {"trade_off": trade_off(setup, stages, outcome.judged)} if setup.options.trade_off else {}
    return build_result(setup, stages, outcome, begin, maps, curve)


def fit(setup: Setup, stages: Stages) -> Outcome:
    fitted, (tuning, fitting) = ~setup.held_back, (6, 3) if stages.is_large else (8, 6)
    start = stages.start(fitted)
    tuned = stages.tune(stages.locate(start, fitted, 4), fitted, tuning)
    judged = stages.fit("fit", tuned, fitted, fitting // 2) if setup.held_back.any() else tuned
    return Outcome(start, judged, stages.fit("all picks", judged, True, fitting))


@takes_options
def relocate(picks: Picks, *, progress: Callable[[Progress], None] | None = None, **options: Any) -> Result:
    """Find hypocentres and origin times in a fixed `model`, from all picks.

    With no `model`, a layered one is first fitted to the best-recorded events.

    Args:
        picks: From `formats.read_picks`, with any differential times.
        progress: Called with each message and after each step.
        **options: Those of `Options`, but for the ones that shape or test a model.

    Returns:
        A result whose `catalogue` has the events and their errors.

    Raises:
        InputError: As `invert` does, and if the sources are shots.
    """
    begin, chosen = time.perf_counter(), Options(**{**options, "relocate": True})
    if options.get("relocate") is False:
        raise InputError("relocate=False would leave relocate nothing to do. Leave it out.")
    refuse(chosen, _FOR_THE_MODEL, "on relocate, which keeps the model fixed")
    setup = Setup.of(picks, chosen, hold_back=False, fixed_rock=True)
    if chosen.model is None and (setup.survey.second < 0).any():
        setup = _in_fitted_layers(setup, progress)
    stages = stages_for(setup, None, progress)
    with compiled_ahead(stages):
        start = stages.start(~setup.held_back)
        rounds = 15 if chosen.steps is None else chosen.steps
        final = stages.locate(stages.locate(start, True, rounds, tune=True), True, rounds)
    return build_result(setup, stages, Outcome(start, final, final), begin, {}, {})


def _in_fitted_layers(setup: Setup, progress: Callable[[Progress], None] | None) -> Setup:
    """A profile that is fitted with the hypocentres held would keep their bias, and hand it back to them."""
    picks, used = setup.survey.picks, setup.survey.table
    busiest = used["source"][setup.survey.second < 0].value_counts().index[:_EVENTS_FOR_LAYERS]
    used = used[used["source"].isin(busiest) & used["other_source"].isin([-1, *busiest])]
    options = dataclasses.replace(setup.options, layered=True, steps=4, errors=None, reference_station=None)
    few = Setup.of(dataclasses.replace(picks, table=picks.table.loc[used.index]), options, hold_back=False)
    stages = stages_for(few, None, None)
    stages.report = progress or stages.report
    state = stages.tune(stages.locate(stages.start(~few.held_back), True, 4), True, 6, "layers")
    found = stages.fitter.objective.earth(state.parameters).slowness
    depths, nodes = np.unique(few.domain.depth, return_index=True)
    layers = {wave: np.interp(setup.domain.depth, depths, 1 / np.ravel(x)[nodes]) for wave, x in found.items()}
    domain = dataclasses.replace(setup.domain, velocities=setup.domain.velocities | layers)
    return dataclasses.replace(setup, domain=domain)


def stages_for(setup: Setup, checkpoint: Checkpoint | None, progress: Callable[[Progress], None] | None) -> Stages:
    options = setup.options
    for line in describe(setup) if progress else ():
        progress(Progress(line))  # type: ignore[misc]
    fitter = Fitter(setup.objective(), setup.classes, options.seed, options.joint == "alternating")
    return Stages(fitter, options, setup.work, checkpoint, progress)
