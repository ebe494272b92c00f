import re

import jax
import numpy as np
import pytest

from jaxsolvers import Grid, InputError, eikonal

pytestmark = pytest.mark.brief

GRID, ONES = Grid((11, 11)), np.ones((11, 11))


def times(slowness=ONES, source=(1.0, 1.0), receiver=(9.0, 9.0), **options):
    return eikonal.travel_times(GRID, slowness, [source], [(2.0, 1.0), receiver], order=1, **options)


def with_value(index, value):
    slowness = ONES.copy()
    slowness[index] = value
    return slowness


def test_a_point_on_a_face_is_inside_and_one_beyond_is_named():
    assert times(receiver=(10.0, 1.0))[0, 1] == pytest.approx(9)
    with pytest.raises(InputError, match=r"receivers\[1\] at \(10.5, 1\) lies outside .* 0 to 10, 0 to 10"):
        times(receiver=(10.5, 1.0))
    with pytest.raises(InputError, match=r"sources\[0\] at \(nan, 1\)"):
        times(source=(np.nan, 1.0))


@pytest.mark.parametrize("value", [-1, 0, np.nan, -np.inf, 1e-20])
def test_an_impossible_slowness_is_located(value):
    with pytest.raises(InputError, match=r"slowness at index \(3, 7\)"):
        times(with_value((3, 7), value))
    found, status = times(with_value((3, 7), value), throw=False)
    assert not status.ok and np.isnan(found).all()


def test_a_failure_is_nan_in_all_that_follows_from_it():
    assert np.isnan(times(receiver=(10.5, 1.0), throw=False)[0]).all()
    bad, points = with_value((3, 7), np.nan), [(2.0, 1.0)]
    given = np.where(with_value(0, 0) == 0, 0, np.inf)[None]
    solutions = [
        eikonal.solve(GRID, bad, [(1.0, 1.0)], order=1, throw=False),
        eikonal.solve_from(GRID, bad, given, order=1, throw=False),
        eikonal.sweep(GRID, bad, [(1.0, 1.0)], stencil="first", throw=False),
    ]
    for solution in solutions:
        found, status = solution.at(points, throw=False)
        assert np.isnan(solution.times).all() and np.isnan(found).all() and not status.ok
        with pytest.raises(InputError, match=r"slowness at index \(3, 7\)"):
            solution.at(points)
    assert np.isnan(solutions[0].rays(points, throw=False)[0]).all()


def test_faults_raise_under_jit():
    with pytest.raises(Exception, match=r"slowness at index \(3, 7\) is -1"):
        jax.jit(times)(with_value((3, 7), -1)).block_until_ready()


def test_points_that_no_wave_reaches():
    with pytest.raises(InputError, match=r"No wave from source 0 reaches receivers\[1\] at \(9, 9\)"):
        times(with_value(5, np.inf))
    with pytest.raises(InputError, match=r"sources\[0\] at \(1, 1\) lies in the air"):
        times(with_value((1, 1), np.inf))


@pytest.mark.parametrize("shape", [(10, 10, 80), (81, 11, 11)])
def test_a_wrong_shape_states_both(shape):
    with pytest.raises(InputError, match=re.escape(f"{shape}, but the grid has shape (11, 11, 81)")):
        eikonal.solve(Grid((11, 11, 81)), np.ones(shape), [(1, 1, 1)])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: eikonal.solve(GRID, ONES, (1, 1)), r"sources must have shape \(count, 2\)"),
        (lambda: eikonal.solve(GRID, ONES, [(1, 1)], order=3), "order"),
        (lambda: eikonal.solve(GRID, ONES, [(1, 1)], backend="cuda"), "backend"),
        (lambda: eikonal.solve_from(GRID, ONES, ONES), "times has shape"),
        (lambda: eikonal.solve(Grid((1000, 1000)), np.ones((1000, 1000)), np.ones((10**6, 2))), "16,000 GB"),
        (lambda: times(pairs=[(0.0, 1.0)]), "pairs must be integers"),
        (lambda: times(pairs=[(0, 1), (0, 2)]), r"pairs\[1\] is \(0, 2\)"),
        (lambda: times(anisotropy=eikonal.Anisotropy(xi=with_value((4, 2), 6) / 10)), r"index \(4, 2\) is 0.6"),
        (lambda: times(anisotropy=eikonal.Anisotropy(zeta=0.3)), "zeta .* acts along a third axis"),
    ],
)
def test_other_bad_arguments(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
