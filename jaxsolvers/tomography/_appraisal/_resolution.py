"""How much of the model the picks determine."""

import dataclasses

import numpy as np

from ...grid import Grid
from .._fit._rounds import Fitter, State
from .._fit._stages import Progress, Stages
from .._setup import Setup
from .._synthetic import checkerboard
from .._unknowns._velocity import bounds_for

_CELLS_PER_SQUARE = 6
_SAMPLES_AT_ONCE = 4
_NUDGE = 0.02  # Of a sample, for the slope of the model along it.


def checkerboard_test(setup: Setup, stages: Stages, final: State) -> dict[str, np.ndarray]:
    """Add a checkerboard to the final model, make noisy picks in it on the survey's own paths, and invert those."""
    domain, objective = setup.domain, stages.fitter.objective
    size = [max(_CELLS_PER_SQUARE, n / 10) for n in domain.grid.shape]
    pattern = checkerboard(Grid(domain.grid.shape), size, amplitude=min(domain.heterogeneity / 2, 0.15))
    found = {wave: np.asarray(x, float) for wave, x in objective.earth(final.parameters).slowness.items()}
    low, high = bounds_for(domain, setup.options)
    options = dataclasses.replace(setup.options, bounds=(low / 1.2, high * 1.2))

    def fitter_over(factor: np.ndarray | float, observed: np.ndarray) -> Fitter:
        speeds = {wave: factor / np.where(domain.ground, x, 1 / domain.velocities[wave]) for wave, x in found.items()}
        table = setup.survey.picks.table.copy()
        table.loc[setup.survey.table.index, "time"] = observed
        survey = dataclasses.replace(setup.survey, picks=dataclasses.replace(setup.survey.picks, table=table))
        changed = {"options": options, "survey": survey, "domain": dataclasses.replace(domain, velocities=speeds)}
        return dataclasses.replace(stages.fitter, objective=dataclasses.replace(setup, **changed).objective())  # type: ignore[arg-type]

    start = np.where(objective.is_term, final.parameters, 0)
    noise = np.random.default_rng(options.seed).normal(0, setup.classes.errors(final.laws))
    synthetic = fitter_over(1 + pattern, setup.survey.observed).predicted(start) + noise
    fitter = fitter_over(1.0, synthetic)
    test = stages.using(fitter)
    state = test.tune(final._replace(parameters=start, predicted=fitter.predicted(start)), True, 4, "checkerboard")
    before, after = (_first_slowness(setup, fitter, x) for x in (start, state.parameters))
    return {"checkerboard_true": pattern, "checkerboard_recovered": before / after - 1}


def posterior_spread(setup: Setup, stages: Stages, final: State) -> dict[str, np.ndarray]:
    """The standard deviation of ln(velocity): that of the errors in fitting twin surveys, with all unknowns free."""
    fitter, count = stages.fitter, setup.options.spread
    loss = fitter.loss(final, True)
    problem = fitter.problem(final, loss)
    best, squares = _first_slowness(setup, fitter, final.parameters), np.zeros(setup.domain.grid.shape)
    for first in range(0, count, _SAMPLES_AT_ONCE):
        stages.report(Progress(stage="posterior spread", step=first, steps=count))
        draws = [fitter.simulated(loss, 1 + k) for k in range(first, min(first + _SAMPLES_AT_ONCE, count))]
        sides = [np.concatenate([problem.data_of(truth, True) + noise, 0 * truth]) for truth, noise in draws]
        for (truth, _), left in zip(draws, problem.solve(sides, 2 * stages.steps, lambda: None)):
            error = (truth + left[problem.picks :]) * problem.scale
            squares += (np.log(_first_slowness(setup, fitter, final.parameters + _NUDGE * error) / best) / _NUDGE) ** 2
    return {"spread": np.sqrt(squares / count)}


def _first_slowness(setup: Setup, fitter: Fitter, parameters: np.ndarray) -> np.ndarray:
    slowness = fitter.objective.earth(parameters).slowness[setup.survey.waves[0]]
    return np.where(setup.domain.ground, np.asarray(slowness, float), 1)
