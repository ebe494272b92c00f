"""Profiles against known Earths, whose curves come from disba."""

import disba
import numpy as np
import pytest

from jaxsolvers import ConvergenceError, InputError, dispersion, plot

pytestmark = pytest.mark.brief

CRUST = np.array([(2, 4, 2.2, 2.3), (13, 6, 3.5, 2.7), (20, 6.7, 3.8, 2.9), (1, 8.1, 4.5, 3.3)]).T
PERIODS = np.geomspace(2, 60, 24)


def measured(wave, seed):
    exact = disba.PhaseDispersion(*CRUST)(PERIODS, wave=wave).velocity
    return exact * (1 + 0.005 * np.random.default_rng(seed).normal(size=len(PERIODS)))


def test_a_crust_is_recovered_within_its_spread_despite_a_wild_point():
    speeds = np.append(measured("rayleigh", 0), measured("love", 1))
    speeds[7] *= 1.2
    profile = dispersion.invert(np.tile(PERIODS, 2), speeds, wave=["rayleigh"] * 24 + ["love"] * 24)
    middles = profile.depth[:-1] + profile.thickness / 2
    errors = np.abs(np.log(profile.vs[:-1] / CRUST[2, np.searchsorted(np.cumsum(CRUST[0, :-1]), middles)]))
    assert np.median(errors) < 0.035 and np.median(profile.spread) < 0.07
    assert np.mean(errors < profile.spread[:-1]) > 0.55 and np.mean(errors < 2 * profile.spread[:-1]) > 0.85
    assert 0.003 < profile.errors[0] / speeds[0] < 0.009
    theirs = disba.PhaseDispersion(np.append(profile.thickness, 1), profile.vp, profile.vs, profile.density)
    np.testing.assert_allclose(profile.predicted[:24], theirs(PERIODS).velocity, rtol=1e-5)
    assert profile.to_xarray()["spread"].dims == ("depth",) and len(plot.show(profile).axes) == 2


def test_the_units_do_not_matter():
    speeds = measured("love", 2)
    in_km, in_m = (dispersion.invert(PERIODS, k * speeds, k * 0.02, wave="love") for k in (1, 1000))
    np.testing.assert_allclose([in_m.vs, in_m.depth], [1000 * in_km.vs, 1000 * in_km.depth], rtol=0.01)


def test_brochers_regressions():
    np.testing.assert_allclose(dispersion.brocher([1.0, 3.5]), [[2.458, 5.957], [2.080, 2.707]], atol=1e-3)
    assert np.diff(dispersion.brocher(np.linspace(0.1, 7, 50))[0]).min() > 0


def test_a_curve_that_no_earth_gives_is_a_failure():
    with pytest.raises(ConvergenceError, match="frequencies"):
        dispersion.invert(1 / PERIODS, np.geomspace(0.2, 4, 24), wave="love")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"speeds": [3, np.nan, 4]}, "speeds .* is nan at index 1"),
        ({"speeds": [3, 4]}, "speeds must have shape"),
        ({"errors": 0}, "errors must be positive"),
        ({"kind": ["phase", "group"]}, "kind must be one value or one for each"),
        ({"wave": "P"}, "wave must be one of"),
        ({"speeds": [3000, 3300, 3500], "rock": dispersion.brocher}, "unit"),
        ({"speeds": [3000, 3300, 3500], "radius": 6371}, "radius"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(InputError, match=cause):
        dispersion.invert(**{"periods": [5, 10, 20], "speeds": [3, 3.3, 3.5]} | options)
