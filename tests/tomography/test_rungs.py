import numpy as np
import pytest

from jaxsolvers.tomography._rungs import Rungs

LADDER = 4.0 ** np.arange(1, -5, -1)


def descend(scores):
    rungs, hope = Rungs(tolerance=0.1), 1.0
    for smoothing, score in zip(LADDER, scores):
        if hope > 0:
            rungs.add(smoothing, score, hope)
            hope = rungs.hope
    return rungs


def test_a_clear_winner_is_chosen_and_ends_the_search():
    rungs = descend([3, 2, 1, 2, 3, 4])
    assert rungs.smoothing == pytest.approx(0.25, rel=0.01) and len(rungs.smoothings) == 4


def test_stiffer_models_are_tried_only_if_no_freer_one_is_clearly_better():
    assert descend([1, 0.99, 0.98, 1, 1, 1]).hope_of_stiffer == 1
    assert descend([1, 0.89, 0.89, 0.89, 0.89, 0.89]).hope_of_stiffer == 0


def test_the_choice_is_continuous_even_where_the_search_ends_sooner():
    rng, lengths = np.random.default_rng(0), set()
    for _ in range(10):
        first, last = np.exp(np.cumsum(rng.normal(-0.05, 0.08, (2, 6)), axis=1))
        path = [descend(scores) for scores in np.linspace(first, last, 400)]
        lengths.add(len({len(rungs.smoothings) for rungs in path}))
        assert np.abs(np.diff(np.log([rungs.smoothing for rungs in path]))).max() < 0.1
    assert max(lengths) > 1
