"""Flows along a periodic tube, against exact solutions. They share one compiled run."""

import numpy as np
import pytest

from jaxsolvers import Grid, hydro
from jaxsolvers.boundaries import Periodic, Wall
from tests.hydro.exact import riemann_density

CELLS = 1600
GRID = Grid((CELLS, 1), spacing=2 / CELLS, origin=-1 + 1 / CELLS)
X, NODES = GRID.axes[0][:, None], np.linspace(-1, 1, CELLS + 1)[:, None]
SCHEME = hydro.Scheme(faces=[Periodic(), Wall()])
# Toro's five tests: (ρ, u, p) on the left and on the right, and when to look at a tube of length 1.
TORO = {
    1: ((1, 0, 1), (0.125, 0, 0.1), 0.25),
    2: ((1, -2, 0.4), (1, 2, 0.4), 0.15),
    3: ((1, 0, 1000), (1, 0, 0.01), 0.012),
    4: ((1, 0, 0.01), (1, 0, 100), 0.035),
    5: ((5.99924, 19.5975, 460.894), (5.99242, -6.19633, 46.095), 0.035),
}


def flow(density, pressure, velocity, time):
    start = hydro.initial_state(GRID, density, pressure / (0.4 * density), velocity)
    end = hydro.run(start, SCHEME, end_time=time).state
    assert end.time == time
    np.testing.assert_allclose(hydro.summarize(end).total_energy, hydro.summarize(start).total_energy, rtol=1e-13)
    return end


def toros_tube(number, share=1.0):
    """The state after this share of the test's time."""
    left, right, time = TORO[number]
    density, _, pressure = (np.where(X < 0, float(a), b) for a, b in zip(left, right))
    # The nodes between the two gases, in the middle and where the ends join, carry half a cell of each.
    between = (left[0] * left[1] + right[0] * right[1]) / (left[0] + right[0])
    velocity = np.where(NODES < 0, left[1], right[1]).astype(float)
    velocity[[0, CELLS // 2, CELLS]] = between
    return flow(density, pressure, velocity, share * time)


@pytest.mark.parametrize("number", [2, 3, 4, 5])
def test_toros_tubes_converge_to_their_riemann_solutions(number):
    left, right, time = TORO[number]
    errors = []
    for share in (0.15, 0.6):  # Later, the waves from where the ends join would arrive.
        exact, tube = riemann_density(left, right, X / (share * time)), np.abs(X) < 0.45 * share
        errors.append(np.abs(toros_tube(number, share).density - exact)[tube].mean() / exact[tube].mean())
    assert errors[1] < 0.03
    assert np.log2(errors[0] / errors[1]) / 2 > 0.7


def test_a_strong_shock_compresses_the_gas_as_it_should():
    behind_shock = (X > 0.255) & (X < 0.272)  # The contact is at 0.235, and the shock at 0.282.
    assert toros_tube(3).density[behind_shock].mean() == pytest.approx(5.99924, rel=2e-3)


def test_sods_tube_converges_to_the_riemann_solution():
    # The solution is self-similar, so running twice as long is the same as halving the cells.
    errors = []
    for time in (0.025, 0.05, 0.1, 0.2):
        state = flow(np.where(X < 0, 1, 0.125), np.where(X < 0, 1, 0.1), 0.0, time)
        errors.append(np.abs(state.density - riemann_density(*TORO[1][:2], X / time))[np.abs(X) < 2.5 * time].mean())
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
