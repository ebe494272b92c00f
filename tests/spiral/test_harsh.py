"""Blocky media with scars and holes, cells ten times as wide as tall, and stimuli at awkward times, in float32.

JAXSOLVERS_CASES multiplies the number of cases. Those of one test share one compilation.
"""

import itertools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from jaxsolvers import Grid, spiral
from jaxsolvers.spiral._equation._right_side import Equation
from jaxsolvers.spiral._equation._sheet import Sheet

pytestmark = pytest.mark.brief

SEEDS = range(12 * int(os.environ.get("JAXSOLVERS_CASES", "1")))
GRID = Grid((9, 12), spacing=(1.0, 0.1))
AREAS = np.outer(*(np.r_[0.5, np.ones(n - 2), 0.5] for n in GRID.shape))
STEPS = 200


@pytest.fixture(autouse=True)
def without_float64():
    with jax.enable_x64(False):
        yield


def inert(u, v):
    return 0, 0


def blocky(random):
    return random.random(np.add(GRID.shape, 1))[np.ix_(*(np.cumsum(random.random(n) < 0.4) for n in GRID.shape))]


def random_sheet(seed):
    """A diffusivity of two values 1e4 apart, or of all between, or with scars of zero; and a mask."""
    random = np.random.default_rng(seed)
    grades = blocky(random)
    diffusivity = [1e4 ** -np.round(grades), 1e4**-grades, 1.0 * (grades > 0.3)][seed % 3]
    return random, diffusivity, random.random(GRID.shape) > 0.2 * (seed % 2)


@jax.jit
def spread(diffusivity, tissue, angle, fields):
    """Two fields after diffusing at the longest stable step, in an isotropic medium and along fibres."""
    media = [
        spiral.Medium(GRID, inert, diffusivity=diffusivity, tissue=tissue, v_diffusion=1.0, **fibres)
        for fibres in ({}, {"across": diffusivity / 10, "fibre_angle": angle})
    ]
    return [spiral.run(medium, fields, dt=0.0049, steps=STEPS, method="euler", throw=False) for medium in media]


@pytest.mark.parametrize("seed", SEEDS)
def test_diffusion_conserves_is_reciprocal_and_makes_no_new_extremes(seed):
    random, diffusivity, tissue = random_sheet(seed)
    start = (random.random((2, *GRID.shape)) > 0.5) * tissue * 1.0
    isotropic, fibrous = spread(diffusivity, tissue, 6 * blocky(random), start)
    for result in (isotropic, fibrous):
        result.status.raise_if_failed()
        end = np.asarray(result.state)
        assert_allclose(np.sum(AREAS * end, (1, 2)), np.sum(AREAS * start, (1, 2)), rtol=1e-5)
        assert_allclose(np.sum(AREAS * end[0] * start[1]), np.sum(AREAS * end[1] * start[0]), rtol=1e-5)
        assert np.sum(AREAS * end**2) <= np.sum(AREAS * start**2) * (1 + 1e-6)
    assert_allclose(isotropic.state, 0.5, atol=0.5 + 1e-6)


def test_a_thin_scar_insulates_and_a_thin_strand_conducts():
    everywhere, (row, column) = np.ones(GRID.shape, bool), np.indices(GRID.shape)
    start = np.array([column < 5, np.cos(np.pi * column / 11)])
    for result in spread(1.0 * (column != 5), everywhere, np.full(GRID.shape, 0.7), start):
        assert_allclose(result.state[0], start[0], atol=1e-6)
    strand = spread(0.1 * (row == 4), everywhere, np.zeros(GRID.shape), start)[0].state[1, 4]
    decay = 0.1 * (20 * np.sin(np.pi / 22)) ** 2
    assert_allclose(strand, (1 - 0.0049 * decay) ** STEPS * start[1, 4], atol=1e-5)


@jax.jit
def paced(times, start_time, dt):
    """The end of u' = -u + I, v' = u, and its derivatives by a pulse's start, duration and period and two blocks."""

    def end(times):
        everywhere = np.ones((3, 3), bool)
        stimuli = [
            spiral.Pulse(everywhere, strength=1.0, start=times[0], duration=times[1], period=times[2]),
            spiral.Block(everywhere, time=times[3], value=0.3),
            spiral.Block(0.5 * everywhere, time=times[4]),
        ]
        medium = spiral.Medium(Grid((3, 3)), lambda u, v: (-u, u), diffusivity=0)
        options = {"start_time": start_time, "stimuli": stimuli, "throw": False}
        return spiral.run(medium, jnp.zeros((2, 3, 3)), dt=dt, steps=STEPS, **options).state[:, 0, 0]

    return end(times), jax.jacrev(end)(times)


def exactly_paced(times, start, stop):
    onsets = times[0] + times[2] * np.arange(20)
    edges = np.unique(np.clip([start, stop, *onsets, *(onsets + times[1]), *times[3:]], start, stop))
    u = v = 0.0
    for begin, end in itertools.pairwise(edges):
        u = 0.3 if begin == times[3] else u / 2 if begin == times[4] else u
        current = np.any((onsets <= (begin + end) / 2) & ((begin + end) / 2 < onsets + times[1]))
        relaxed = (current - u) * -np.expm1(begin - end)
        u, v = u + relaxed, v + current * (end - begin) - relaxed
    return np.array([u, v])


@pytest.mark.parametrize("seed", SEEDS)
def test_stimuli_and_the_slopes_by_their_times(seed):
    random, dt, start = np.random.default_rng(seed), 0.01, [0.0, 100.0][seed % 2]
    # Each is a whole number of steps, or not; a pulse never meets a block or the end, where the slope has two values.
    steps = np.array([random.integers(1, 10), random.integers(5, 25), 70, *random.choice([40, 45, 110, 190], 2, False)])
    times = np.float32(dt * (steps + random.random(5) * (seed % 4 > 1)) + start * np.array([1, 0, 0, 1, 1]))
    end, slopes = paced(times, start, dt)
    times, stop = times.astype(float), start + STEPS * dt
    assert_allclose(end, exactly_paced(times, start, stop), atol=1e-4)
    differences = [
        exactly_paced(times + h, start, stop) - exactly_paced(times - h, start, stop) for h in 1e-6 * np.eye(5)
    ]
    # A pulse's edge acts as if in the middle of its step, which costs each of the six up to dt / 2.
    assert_allclose(slopes[:, :3], np.transpose(differences)[:, :3] / 2e-6, atol=3 * dt)
    assert_allclose(slopes[:, 3:], np.transpose(differences)[:, 3:] / 2e-6, atol=1e-4)


@jax.jit
def excited(diffusivity, tissue, start, dt, blocked, pulsed):
    medium = spiral.Medium(GRID, spiral.Barkley(), diffusivity=diffusivity, tissue=tissue, laplacian="five-point")
    stimuli = [
        spiral.Block(blocked, time=jnp.where(blocked.any(), 27.5 * dt, -1.0), value=1.0),
        spiral.Pulse(pulsed, strength=1 / dt, start=27 * dt, duration=dt),
    ]
    return spiral.run(medium, start, dt=dt, steps=STEPS, stimuli=stimuli, throw=False)


@jax.jit
def conductances(diffusivity, tissue):
    medium = spiral.Medium(GRID, inert, diffusivity=diffusivity, tissue=tissue, laplacian="five-point")
    equation = Equation(medium, Sheet.of(GRID, None))
    return jax.jacfwd(lambda u: equation.tendency((u * tissue, u))[0] * tissue)(jnp.zeros(GRID.shape)).reshape(
        GRID.size, -1
    )


# With whole steps, the first four put a node on the wrong side of its threshold, and the last goes unstable later on.
@pytest.mark.parametrize("seed", sorted({182, 375, 731, 978, 4577, *SEEDS}))
@pytest.mark.parametrize("jump", ["start", "block", "pulse"])
def test_a_wave_from_a_jump_is_right_whatever_the_step(jump, seed):
    random, diffusivity, tissue = random_sheet(seed)
    region, recovery = np.array([blocky(random) > 0.5, 0.2 * blocky(random)]) * tissue
    # The diffusion alone is stable up to 0.0069, and together with the reaction to about 0.006.
    dt = 0.004 if seed % 4 == 0 else random.uniform(0.0058, 0.0068)
    matrix, reaction = np.asarray(conductances(diffusivity, tissue), float), spiral.Barkley()

    def exactly(state, steps, current=0.0):
        def slope(_, state):
            u, v = state.reshape(2, -1)
            f, g = reaction(u, v)
            return np.concatenate([f + matrix @ u + np.ravel(current), g])

        return solve_ivp(slope, (0, steps * dt), state.ravel(), rtol=1e-6, atol=1e-9).y[:, -1].reshape(state.shape)

    at_start, blocked, pulsed = (region * (jump == kind) for kind in ("start", "block", "pulse"))
    start = np.array([at_start, recovery])
    if jump == "block":
        expected = exactly(exactly(start, 27.5) + np.array([region, 0 * region]), STEPS - 27.5)
    else:
        expected = exactly(exactly(exactly(start, 27), 1, pulsed / dt), STEPS - 28)
    result = excited(diffusivity, tissue, start, dt, blocked, pulsed)
    result.status.raise_if_failed()
    assert_allclose(result.state, expected, atol=0.02)
