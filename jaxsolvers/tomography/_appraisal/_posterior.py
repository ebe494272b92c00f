"""Samples of the linearised posterior of all unknowns together.

A twin survey is drawn from the priors and the picks' errors, and fitted on the real survey's paths. What that fit
misses of the twin's truth is distributed exactly as the error of the real fit is.
"""

import dataclasses

import numpy as np

from .._fit._linear import LinearProblem
from .._fit._rounds import State
from .._fit._stages import Progress, Stages

_SAMPLES_AT_ONCE = 16  # They share one subspace, so together they need far fewer steps each.
_MOST_STEPS = 5  # Times those of a round.
_TOLERANCE = 0.02


@dataclasses.dataclass(frozen=True, eq=False)
class Posterior:
    """The arrays have a row for each sample, in the parameters' own units."""

    problem: LinearProblem
    found: np.ndarray  # The twins' fitted fields.
    errors: np.ndarray  # What those miss; and for terms, the shift which that alone brings about.
    converged: bool

    @staticmethod
    def of(stages: Stages, final: State, count: int) -> "Posterior":
        """The first sample is the twin that the tuning has already fitted. With no `count`, it is only touched up."""
        fitter = stages.fitter
        loss = fitter.loss(final, True)
        problem = LinearProblem(fitter.at(final.parameters, fitter.correction(final)), loss)
        total = 0 if problem.is_term.all() else max(count, 1)
        found, errors = np.zeros((2, total, len(final.parameters)), np.float32)
        converged, done = True, 0
        most = _MOST_STEPS * stages.steps * -(-total // _SAMPLES_AT_ONCE) if count else stages.steps

        def watch() -> None:
            nonlocal done
            done += 1
            stages.report(Progress(stage="error bars", step=done, steps=most))

        for first in range(0, total, _SAMPLES_AT_ONCE):
            numbers, truths, sides = range(first, min(first + _SAMPLES_AT_ONCE, total)), [], []
            for number in numbers:
                (truth, noise), guess = fitter.simulated(loss, number), final.twin * (number == 0)
                truth *= loss.deviation / problem.scale
                sides.append(np.concatenate([problem.data_of(truth - guess, True) + noise, -guess]))
                truths.append(truth)
            if count:
                left, settled = problem.solve_closely(sides, _TOLERANCE, _MOST_STEPS * stages.steps, watch)
                converged &= settled
            else:
                left = problem.solve(sides, stages.steps, watch)
            for number, truth, rest in zip(numbers, truths, left):
                fitted = np.where(problem.is_term, 0, -rest[problem.picks :])
                missed = np.where(problem.is_term, 0, truth - fitted)
                missed[problem.is_term] = -problem.terms_for(problem.terms.T @ problem.data_of(missed, True))
                found[number], errors[number] = fitted * problem.scale, missed * problem.scale
        return Posterior(problem, found, errors, converged)
