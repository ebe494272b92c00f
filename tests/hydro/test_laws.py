"""Laws that need no reference, on harsh gas. `JAXSOLVERS_CASES=100` tries a hundred times as many cases."""

import dataclasses
import os

import jax
import numpy as np
import pytest

from jaxsolvers import Grid, hydro
from jaxsolvers.boundaries import Periodic, Wall

pytestmark = pytest.mark.brief

SEEDS = range(12 * int(os.environ.get("JAXSOLVERS_CASES", "1")))
SHAPE, NODES, STEPS = (16, 12), (17, 13), 40
SCHEME = hydro.Scheme(faces=[Periodic(), Wall()])
MESHES = {"square cells in float32": ((1.0, 1.0), np.float32), "flat cells in float64": ((10.0, 1.0), np.float64)}


def blocky(rng, shape, draw):
    values = np.full(shape, draw())
    for _ in range(rng.integers(1, 6)):
        values[tuple(slice(*np.sort(rng.choice(count + 1, 2, replace=False))) for count in shape)] = draw()
    return values


def harsh(seed, spacing, dtype):
    """Blocks whose densities and energies differ by up to 1e4, at up to Mach 1,000. A third hold a near vacuum."""
    rng = np.random.default_rng(seed)
    density, energy = (blocky(rng, SHAPE, lambda: 10 ** rng.uniform(-4, 0)) for _ in range(2))
    if seed % 3 == 0:
        density[density == density.min()] *= 1e-4
    speed = 10 ** rng.uniform(-2, 0.5)
    u, v = (blocky(rng, NODES, lambda: speed * rng.normal()) for _ in range(2))
    u[-1], v[-1], v[:, [0, -1]] = u[0], v[0], 0
    return hydro.initial_state(Grid(SHAPE, spacing), *(field.astype(dtype) for field in (density, energy, u, v)))


def fields(state):
    return [np.asarray(x, float) for x in (state.density, state.energy, state.x_velocity, state.y_velocity)]


def with_fields(state, *values):
    names = "density", "energy", "x_velocity", "y_velocity"
    return dataclasses.replace(state, **{k: jax.device_put(x.astype(state.time.dtype)) for k, x in zip(names, values)})


def totals(state):
    """Mass, momentum along the periodic axis, and energy."""
    density, energy, u, v = fields(state)

    def in_cells(x):
        return (x[1:, 1:] + x[1:, :-1] + x[:-1, 1:] + x[:-1, :-1]) / 4

    return density.sum(), (density * in_cells(u)).sum(), (density * (energy + in_cells(u**2 + v**2) / 2)).sum()


def advance(state):
    return hydro.run(state, SCHEME, steps=STEPS).state


def distance(a, b):
    return np.abs(np.asarray(a, float) - b).sum() / np.sum(b)


@pytest.fixture(scope="module", params=MESHES)
def runs(request):
    starts = {seed: harsh(seed, *MESHES[request.param]) for seed in SEEDS}
    return [(seed, start, advance(start), np.finfo(start.time.dtype).eps) for seed, start in starts.items()]


def test_mass_momentum_and_energy_are_kept_and_the_gas_stays_positive(runs):
    for seed, start, end, eps in runs:
        (mass, momentum, energy), after = totals(start), totals(end)
        scales = mass, np.sqrt(2 * mass * energy), energy
        assert (np.abs(np.subtract(after, (mass, momentum, energy))) < 100 * eps * np.array(scales)).all(), seed
        assert end.density.min() > 0 and end.energy.min() > 0, seed


def test_a_mirrored_and_shifted_gas_has_that_flow(runs):
    def image(state):
        density, energy, u, v = (x[::-1, ::-1] for x in fields(state))
        cells, nodes = np.arange(5, 5 + SHAPE[0]) % SHAPE[0], np.arange(5, 5 + NODES[0]) % SHAPE[0]
        return with_fields(state, density[cells], energy[cells], -u[nodes], -v[nodes])

    for seed, start, end, eps in runs:
        assert distance(advance(image(start)).density, image(end).density) < 1000 * eps, seed


def test_the_flow_scales_with_the_units(runs):
    for seed, start, end, eps in runs:
        mass, speed = 10 ** np.random.default_rng(seed).uniform(-6, 6, 2)
        scales = mass, speed**2, speed, speed
        scaled = advance(with_fields(start, *(x * scale for x, scale in zip(fields(start), scales))))
        assert distance(scaled.density / mass, end.density) < 1000 * eps, seed
        assert distance(scaled.time * speed, end.time) < 1000 * eps, seed


def test_a_small_change_has_a_small_effect(runs):
    for seed, start, end, eps in runs:
        rng, size = np.random.default_rng(seed), np.sqrt(eps)
        nudged = with_fields(start, *(x * (1 + size * rng.uniform(-1, 1, x.shape)) for x in fields(start)))
        assert distance(advance(nudged).density, end.density) < 30 * size, seed
