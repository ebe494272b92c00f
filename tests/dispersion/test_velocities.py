"""Curves against disba, exact solutions and identities. Models have four rows and seven periods, to share programs."""

import os

import disba
import jax
import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import brentq

from jaxsolvers import InputError, dispersion, plot

pytestmark = pytest.mark.brief

CASES = int(os.environ.get("JAXSOLVERS_CASES", 1))
WAVES = ["rayleigh", "love"]


def model(*rows):
    thickness, *rock = np.array(rows, float).T
    return [thickness[:-1], *rock]


CRUST = model((2, 4, 2.2, 2.3), (13, 6, 3.5, 2.7), (20, 6.7, 3.8, 2.9), (0, 8.1, 4.5, 3.3))
SOIL = model((0.003, 0.36, 0.18, 1.8), (0.005, 0.3, 0.12, 1.7), (0.01, 1.5, 0.3, 1.9), (0, 2, 0.6, 2.1))
PERIODS, SHORT = np.array([1.0, 2, 5, 10, 20, 40, 80]), np.array([0.005, 0.02, 0.04, 0.06, 0.1, 0.15, 0.25])
NAN = np.nan

# Phase speeds of the first two modes from disba 0.7.0, and converged group speeds of the first.
TABLE = [
    (
        "rayleigh", CRUST, PERIODS,
        [2.05313, 2.38033, 2.99678, 3.19252, 3.56609, 3.92578, 4.03007],
        [3.11023, 3.49984, 3.92159, 4.41747, NAN, NAN, NAN],
        [1.96213, 1.60445, 2.78468, 2.85709, 2.96969, 3.68218, 3.93898],
    ),
    (
        "love", CRUST, PERIODS,
        [2.27501, 2.48372, 3.21922, 3.53679, 3.85209, 4.23713, 4.42822],
        [3.12945, 3.57220, 3.90241, 4.44357, NAN, NAN, NAN],
        [2.13875, 2.04392, 2.68048, 3.18904, 3.36603, 3.83275, 4.29169],
    ),
    (
        "rayleigh", SOIL, SHORT[[1, 1, 2, 3, 4, 5, 6]],
        [0.12436, 0.12436, 0.14158, 0.14029, 0.13825, 0.19934, 0.44750],
        [0.14019, 0.14019, 0.15886, 0.24377, 0.29993, 0.38915, 0.56021],
        [0.11511, 0.11511, 0.11912, 0.15482, 0.12261, 0.04724, 0.22746],
    ),
    (
        "love", SOIL, SHORT[[1, 1, 2, 3, 4, 5, 6]],
        [0.12322, 0.12322, 0.13254, 0.14625, 0.16549, 0.18331, 0.25316],
        [0.13440, 0.13440, 0.17562, 0.20843, 0.35690, 0.54179, NAN],
        [0.11722, 0.11722, 0.11189, 0.11419, 0.13666, 0.13765, 0.11664],
    ),
]  # fmt: skip


def phases(periods, layers, modes, **options):
    return np.array([dispersion.velocities(periods, *layers, mode=n, **options).phase for n in range(modes)])


def harsh(seed):
    """Any order of speeds, with contrasts up to 30, and layers from far thinner than a wavelength to far thicker."""
    rng = np.random.default_rng(seed)
    vs = np.append(np.exp(rng.uniform(np.log(0.1), np.log(3.5), 3)), 3)
    return [np.exp(rng.uniform(-6, 0, 3)), vs * rng.uniform(1.45, 5, 4), vs, rng.uniform(1.5, 3, 4)]


@pytest.mark.parametrize(("wave", "layers", "periods", "first", "second", "group"), TABLE)
def test_the_reference_table(wave, layers, periods, first, second, group):
    np.testing.assert_allclose(phases(periods, layers, 2, wave=wave), [first, second], rtol=0, atol=1e-5)
    np.testing.assert_allclose(dispersion.velocities(periods, *layers, wave=wave).group, group, rtol=0, atol=1e-5)


def test_crowded_modes_are_neither_skipped_nor_repeated():
    np.testing.assert_allclose(phases(SHORT, SOIL, 2)[:, 0], [0.12023, 0.12091], rtol=0, atol=1e-5)
    love = [2.4837, 3.5722, 3.7764, 3.8731, 4.0311, 4.2474, NAN]
    np.testing.assert_allclose(phases(PERIODS, CRUST, 7, wave="love")[:, 1], love, rtol=0, atol=1e-4)


def test_a_uniform_solid_has_rayleighs_speed_and_no_love_wave():
    layers = [np.array([1.0, 0, 30]), np.full(4, 3**0.5), np.ones(4), np.ones(4)]
    curve, exact = dispersion.velocities(PERIODS, *layers), (2 - 2 / 3**0.5) ** 0.5
    np.testing.assert_allclose([curve.phase, curve.group], exact, rtol=1e-12)
    assert np.isnan(phases(PERIODS, layers, 2)[1]).all() and np.isnan(phases(PERIODS, layers, 1, wave="love")).all()


def test_loves_equation_for_a_mode_among_hundreds():
    layers = model((100, 2, 1, 2), (0, 2, 1, 2), (0, 2, 1, 2), (0, 4, 2, 3))

    def excess_phase(speed, mode):
        inside, below = np.sqrt(speed**2 - 1), np.sqrt(1 - speed**2 / 4)
        return 200 * np.pi / speed * inside - np.arctan2(12 * below, 2 * inside) - mode * np.pi

    for mode in (0, 1, 150):
        found = dispersion.velocities(PERIODS, *layers, wave="love", mode=mode).phase[0]
        assert found == pytest.approx(brentq(excess_phase, 1, 2, (mode,), xtol=1e-14), rel=1e-12)


def free_surface_determinant(speed, period, layers):
    """By the exponential of the equations of motion. It keeps its digits only if the layers are thin."""
    k, omega = 2 * np.pi / (period * speed), 2 * np.pi / period

    def system(vp, vs, rho):
        mu, modulus = rho * vs**2, rho * vp**2
        ratio, inertia = 1 - 2 * mu / modulus, rho * omega**2
        stiffness = 4 * k**2 * mu * (1 - mu / modulus) - inertia
        return np.array(
            [[0, k, 1 / mu, 0], [-k * ratio, 0, 0, 1 / modulus], [stiffness, 0, 0, k * ratio], [0, -inertia, -k, 0]]
        )

    thickness, *rock = layers
    rates, vectors = np.linalg.eig(system(*(x[-1] for x in rock)))
    decaying = vectors[:, rates.real < 0].real
    decaying = decaying @ np.linalg.inv(decaying[:2])
    for h, *layer in reversed(list(zip(thickness, *rock))):
        decaying = expm(-h * system(*layer)) @ decaying
    return np.linalg.det(decaying[2:])


def test_modes_whose_group_speed_is_negative_are_counted_in_their_place():
    layers, periods = model((1, 3, 1, 1), *[(0, 60, 30, 3)] * 3), np.linspace(1.38, 1.46, 7)
    ours, speeds = phases(periods, layers, 5), np.geomspace(0.8, 29.99, 400)
    for period, found in zip(periods, ours.T):
        signs = np.sign([free_surface_determinant(speed, period, layers) for speed in speeds])
        np.testing.assert_allclose(found[np.isfinite(found)], speeds[1:][np.diff(signs) != 0], rtol=0.01)
    assert np.nanmin(dispersion.velocities(periods, *layers, mode=2).group) < 0


@pytest.mark.parametrize("wave", WAVES)
def test_each_of_disbas_modes_is_found_in_harsh_layers(wave):
    periods, agree = PERIODS / 10, []
    for seed in range(12 * CASES):
        layers = harsh(seed)
        ours = phases(periods, layers, 12, wave=wave)
        assert not (np.diff(ours, axis=0) <= 0).any()
        peer = disba.PhaseDispersion(np.append(layers[0], 1), *layers[1:], dc=2e-4)
        for (at, period), mode in zip(enumerate(periods), [0, 1, 2, 0, 1, 0, 0]):
            try:
                theirs = peer(period[None], mode, wave).velocity
            except disba.DispersionError:
                continue
            # It may skip or repeat a mode, and goes on above the half-space's speed.
            for speed in theirs[theirs < 2.999]:
                same = np.isclose(ours[:, at], speed, rtol=1e-5)
                assert same.any() or speed > ours[-1, at]
                agree.append(same[mode])
    assert len(agree) > 30 and np.mean(agree) > 0.9


@pytest.mark.parametrize("wave", WAVES)
def test_float32_and_the_other_backends_agree_in_harsh_layers(wave):
    pavement = model((3e-4, 2.6, 1.5, 2.4), (0.005, 0.25, 0.1, 1.8), (0.02, 1.5, 0.3, 1.9), (0, 5, 2.8, 2.6))
    for layers in [pavement, *map(harsh, range(20 * CASES))]:
        exact = phases(PERIODS / 50, layers, 2, wave=wave)
        np.testing.assert_allclose(phases(PERIODS / 50, layers, 2, wave=wave, backend="xla"), exact, rtol=1e-10)
        single = phases(PERIODS / 50, [x.astype(np.float32) for x in layers], 2, wave=wave, backend="pallas")
        assert single.dtype == np.float32
        np.testing.assert_allclose(single, exact, rtol=1e-3)


def test_water_and_a_sphere():
    sea = [np.append(top, values) for top, values in zip((3, 1.5, 0, 1.03), CRUST)]
    np.testing.assert_allclose(phases(PERIODS, sea, 1)[0, 1:5], [1.47205, 1.71837, 2.90762, 3.47005], atol=1e-5)
    overtones = disba.PhaseDispersion(np.append(sea[0], 1), *sea[1:], dc=2e-4)(PERIODS[:3], 1).velocity
    np.testing.assert_allclose(phases(PERIODS, sea, 2)[1, :3], overtones, rtol=1e-5)
    round_earth = {"rayleigh": [3.19695, 3.57448, 3.94191, 4.04980], "love": [3.54077, 3.85860, 4.25122, 4.44993]}
    for wave, speeds in round_earth.items():
        np.testing.assert_allclose(phases(PERIODS, CRUST, 1, wave=wave, radius=6370)[0, 3:], speeds, atol=2e-5)


@pytest.mark.parametrize("wave", WAVES)
def test_kernels_obey_their_identities_and_a_missing_mode_spoils_none(wave):
    @jax.jit
    @jax.jacrev
    def kernels(layers, periods):
        return dispersion.velocities(periods, *layers, wave=wave, mode=1).phase

    sea = model((0.3, 1.5, 0, 1), (0.2, 1.7, 0.4, 1.8), (1, 3.6, 2, 2.3), (0, 5.4, 3.1, 2.6))
    for layers, periods in [(SOIL, SHORT), (sea, PERIODS / 5), *((harsh(n), PERIODS / 50) for n in range(9 * CASES))]:
        curve = dispersion.velocities(periods, *layers, wave=wave, mode=1)
        thickness, vp, vs, density = (slopes @ values for slopes, values in zip(kernels(layers, periods), layers))
        phase, ratio = np.nan_to_num([curve.phase, curve.phase**2 / curve.group])
        np.testing.assert_allclose([vp + vs, thickness, density], [ratio, phase - ratio, 0 * phase], 1e-6, 1e-7)
    step = [1e-6 * np.cos(np.arange(len(x)) + k) * x for k, x in enumerate(CRUST)]
    ends = [phases(PERIODS, [x + sign * dx for x, dx in zip(CRUST, step)], 2, wave=wave)[1] for sign in (1, -1)]
    change = sum(slopes @ dx for slopes, dx in zip(kernels(CRUST, PERIODS), step))
    np.testing.assert_allclose(change, np.nan_to_num(ends[0] - ends[1]) / 2, rtol=1e-5)


@pytest.mark.parametrize("wave", WAVES)
def test_a_batch_of_group_speeds_derivatives_matches_differences(wave):
    def group(t):
        layers = [x * (1 + t * np.cos(np.arange(len(x)) + k)) for k, x in enumerate(SOIL)]
        return dispersion.velocities(SHORT * (1 + t), *layers, wave=wave).group

    speeds, slopes = jax.jit(jax.vmap(lambda t: jax.jvp(group, (t,), (1.0,))))(np.array([-1e-6, 1e-6]))
    np.testing.assert_allclose(slopes.mean(0), (speeds[1] - speeds[0]) / 2e-6, rtol=1e-5)


def test_columns_broadcast_and_are_shown():
    scales = np.array([[1.0], [1.1]])[..., None]
    curve = dispersion.velocities(PERIODS, CRUST[0] * scales, CRUST[1] * scales, CRUST[2] * scales, 2.7, wave="love")
    assert curve.to_xarray()["group"].shape == (2, 1, 7)
    np.testing.assert_allclose(curve.group[1], 1.1 * curve.group[0], rtol=1e-10)
    assert len(plot.show(curve).axes[0].lines) == 4


def changed(number, index, value):
    layers = [x.copy() for x in CRUST]
    layers[number][index] = value
    return layers


@pytest.mark.parametrize(
    ("layers", "options", "cause"),
    [
        ([np.ones(4), *CRUST[1:]], {}, "thickness needs 3, since the half-space has none"),
        ([CRUST[0], np.ones((2, 4)), np.ones((3, 4)), 1], {}, "must broadcast"),
        ([CRUST[0], CRUST[2], CRUST[1], CRUST[3]], {}, "vp must be .* but is 2.2"),
        (changed(0, 1, -1), {}, "thickness .* is -1 at index 1"),
        (changed(2, 1, 0), {}, "vs must be .* is 0 at index 1"),
        (changed(3, 2, NAN), {}, "density .* is nan at index 2"),
        (CRUST, {"periods": PERIODS - 1}, "periods must be positive"),
        (CRUST, {"wave": "sh"}, "wave"),
        (CRUST, {"mode": -1}, "mode"),
        (CRUST, {"radius": 6}, "radius is 6, but the layers reach a depth of 35"),
    ],
)
def test_refusals(layers, options, cause):
    with pytest.raises(InputError, match=cause):
        dispersion.velocities(
            **dict(zip(["thickness", "vp", "vs", "density"], layers)), **{"periods": PERIODS} | options
        )


def test_a_failure_is_nan_if_it_is_not_thrown():
    curve = dispersion.velocities(PERIODS, *changed(2, 1, -3), throw=False)
    assert not curve.status.ok and np.isnan([curve.phase, curve.group]).all()
