"""Derivatives of whole runs, against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import ConvergenceError, Grid, hydro
from jaxsolvers.boundaries import Periodic, Wall

GRID = Grid((10, 8), spacing=(0.1, 0.12))
HOT = np.zeros(GRID.shape, bool)
HOT[:3, :2] = True
# The hot corner's energy and density, the gas's gamma, the end time, a weight that `observe` closes over, the density
# and the speed of the gas that enters, and the Courant number.
PARAMETERS = np.array([3.0, 1.5, 1.4, 0.17, 0.8, 0.6, 0.3, 0.6])


def outcome(parameters):
    """Most of the gas starts at rest, and some of it cold, where a careless derivative is NaN."""
    energy, density, gamma, end_time, weight, new_density, speed, courant = parameters
    background = jnp.ones(GRID.shape, parameters.dtype).at[-1].set(0)
    start = hydro.initial_state(GRID, jnp.where(HOT, density, 0.5), jnp.where(HOT, energy, background))
    faces = [hydro.Outflow(), (Wall(), hydro.Inflow(new_density, 1.0, y_velocity=-speed))]
    scheme = hydro.Scheme(eos=hydro.IdealGas(gamma), faces=faces, courant=courant)
    result = hydro.run(start, scheme, steps=16, end_time=end_time, observe=lambda state: weight * state.density[3, 1])
    return hydro.summarize(result.state).kinetic_energy + 0.01 * result.history.sum()


@pytest.fixture(scope="module")
def slopes(quick_jit):
    """Each derivative by a batch of `jvp` and by central differences."""
    forward = quick_jit(jax.vmap(lambda at, direction: jax.jvp(outcome, (at,), (direction,))))
    directions = np.eye(len(PARAMETERS))
    below, at, above = (forward(PARAMETERS + h * directions, directions) for h in (-1e-6, 0, 1e-6))
    return np.array(at[1]), np.array(above[0] - below[0]) / 2e-6


def test_jvp_matches_finite_differences(slopes):
    assert np.abs(slopes[1]).min() > 1e-3
    np.testing.assert_allclose(*slopes, rtol=1e-6)


def test_the_gradient_is_finite_and_right_in_float32(quick_jit, slopes):
    gradient = quick_jit(jax.grad(outcome))(PARAMETERS.astype(np.float32))
    assert gradient.dtype == np.float32
    np.testing.assert_allclose(gradient, slopes[1], rtol=1e-3)


BOX = Grid((48, 24), spacing=1 / 24, origin=1 / 48)


@jax.jit
def long_run(energy, charge, u, v, end_time):
    """The kinetic energy, its slope as `charge` is added to the internal energy, and the status."""

    @jax.jit  # The run is traced before it is differentiated, so both must give results of one structure.
    def kinetic_energy(energy):
        start, scheme = hydro.initial_state(BOX, 1.0, energy, u, v), hydro.Scheme(faces=[Periodic(), Wall()])
        result = hydro.run(start, scheme, end_time=end_time, throw=False)
        return hydro.summarize(result.state).kinetic_energy, result.status

    return jax.jvp(kinetic_energy, (energy,), (charge,), has_aux=True)


def test_the_slope_of_a_long_blast_matches_differences_large_and_small():
    x, y = np.meshgrid(*BOX.axes, indexing="ij")
    charge, still = 1.0 * (np.hypot(x - 0.6, y - 0.4) < 0.1), np.zeros((49, 25))

    def blast(energy):
        return long_run(1 + energy * charge, charge, still, still, 4.0)  # About 450 steps.

    value, slope, status = blast(50)
    assert status.ok
    for change in (1e-6, 1e-3, 0.1):
        assert (blast(50 + change)[0] - value) / change == pytest.approx(float(slope), rel=0.1)


def test_a_derivative_that_an_instability_swamps_is_a_failure():
    x, y = np.meshgrid(*BOX.edges, indexing="ij")
    jets = 0.7 * np.sin(4 * np.pi * y), 0.01 * np.sin(np.pi * x) * np.sin(np.pi * y)
    energy = np.full(BOX.shape, 4.0)
    assert long_run(energy, energy, *jets, 2.0)[2].ok  # The eddies have only begun to roll up.
    _, slope, status = long_run(energy, energy, *jets, 35.0)
    assert np.isnan(slope)
    with pytest.raises(ConvergenceError, match="An instability swamps the derivative"):
        status.raise_if_failed()
