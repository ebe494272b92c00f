"""Flows along a periodic tube, against exact solutions. They share one compiled run."""

import numpy as np
import pytest
from scipy.optimize import brentq

from jaxsolvers import Grid, hydro
from jaxsolvers.boundaries import Periodic, Wall

CELLS = 1600
GRID = Grid((CELLS, 1), spacing=2 / CELLS, origin=-1 + 1 / CELLS)
X, NODES = GRID.axes[0][:, None], np.linspace(-1, 1, CELLS + 1)[:, None]
SCHEME = hydro.Scheme(faces=[Periodic(), Wall()], conserve_energy=True)


def flow(density, pressure, velocity, time):
    start = hydro.initial_state(GRID, density, pressure / (0.4 * density), velocity)
    end = hydro.run(start, SCHEME, end_time=time).state
    assert end.time == time
    np.testing.assert_allclose(hydro.summarize(end).total_energy, hydro.summarize(start).total_energy, rtol=1e-13)
    return end


def sod_density(speed):
    """The exact solution along x / t = `speed`, for (ρ, p) = (1, 1) on the left and (0.125, 0.1) on the right."""
    sound = np.sqrt(1.4)

    def behind_fan(p):
        return 5 * sound * (1 - p ** (1 / 7))

    p = brentq(lambda p: behind_fan(p) - (p - 0.1) / np.sqrt(0.125 * 1.2 * (p + 0.1 / 6)), 0.1, 1)
    u, shocked = behind_fan(p), 0.125 * (p + 0.1 / 6) / (p / 6 + 0.1)
    fan = ((5 - np.clip(speed, -sound, 1.2 * u - sound) / sound) / 6) ** 5
    return np.select([speed < u, speed < u * shocked / (shocked - 0.125)], [fan, shocked], 0.125)


def test_sods_tube_converges_to_the_riemann_solution():
    # The solution is self-similar, so running twice as long is the same as halving the cells.
    errors = []
    for time in (0.025, 0.05, 0.1, 0.2):
        state = flow(np.where(X < 0, 1, 0.125), np.where(X < 0, 1, 0.1), 0.0, time)
        errors.append(np.abs(state.density - sod_density(X / time))[np.abs(X) < 2.5 * time].mean())
    orders = -np.diff(np.log2(errors))
    assert errors[-1] < 1e-3
    assert orders.mean() == pytest.approx(0.9, abs=0.15)  # A contact holds any such scheme just below first order.


def test_a_sound_wave_converges_at_second_order():
    errors = []
    for waves in (50, 25):
        # It crosses its own length once, through gas that stands still.
        ripple = 1e-6 * np.sin(np.pi * waves * X)
        state = flow(1 + ripple, 1 / 1.4 + ripple, 1e-6 * np.sin(np.pi * waves * NODES), 2 / waves)
        errors.append(np.abs(state.density - 1 - ripple).mean())
    assert np.log2(errors[0] / errors[1]) == pytest.approx(2, abs=0.1)


def test_a_density_wave_goes_round_at_second_order_or_better():
    errors = []
    for waves in (40, 20):
        density = 1 + 0.2 * np.sin(np.pi * waves * X)
        state = flow(density, 1.0, 1.0, 2 / waves)
        errors.append(np.abs(state.density - density).mean())
        assert state.density.sum() == pytest.approx(density.sum(), rel=1e-14)
    assert np.log2(errors[0] / errors[1]) > 1.9


def test_a_near_vacuum_stays_positive_and_symmetric():
    state = flow(1.0, 0.4, 2 * np.sign(np.round(NODES, 9)) * (np.abs(NODES) < 1), 0.15)
    middle = slice(CELLS // 4, -CELLS // 4)
    density, energy, u = (np.asarray(a)[middle] for a in (state.density, state.energy, state.x_velocity))
    assert 0 < density.min() < 0.022  # The exact value between the two fans is 0.02185.
    assert energy.min() > 0
    np.testing.assert_allclose(density, density[::-1], rtol=1e-10)
    np.testing.assert_allclose(energy, energy[::-1], rtol=1e-10)
    np.testing.assert_allclose(u, -u[::-1], atol=1e-10)
