"""Derivatives of whole runs, against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import Grid, hydro

GRID = Grid((10, 8), spacing=(0.1, 0.12))
HOT = np.zeros(GRID.shape, bool)
HOT[:3, :2] = True
# The hot corner's energy and density, the gas's gamma, the end time and a weight that `observe` closes over.
PARAMETERS = np.array([3.0, 1.5, 1.4, 0.17, 0.8])


def outcome(parameters):
    """Most of the gas starts at rest, and some of it cold, where a careless derivative is NaN."""
    energy, density, gamma, end_time, weight = parameters
    background = jnp.ones(GRID.shape, parameters.dtype).at[-1].set(0)
    start = hydro.initial_state(GRID, jnp.where(HOT, density, 0.5), jnp.where(HOT, energy, background))
    scheme = hydro.Scheme(eos=hydro.IdealGas(gamma))
    result = hydro.run(start, scheme, steps=12, end_time=end_time, observe=lambda state: weight * state.density[3, 1])
    return hydro.summarize(result.state).kinetic_energy + 0.01 * result.history.sum()


@pytest.fixture(scope="module")
def slopes(quick_jit):
    """Each derivative by `jvp` and by central differences."""
    forward = quick_jit(lambda at, direction: jax.jvp(outcome, (at,), (direction,)))
    nudges = 1e-6 * np.eye(len(PARAMETERS))
    differences = [(forward(PARAMETERS + h, h)[0] - forward(PARAMETERS - h, h)[0]) / 2e-6 for h in nudges]
    return np.array([forward(PARAMETERS, h)[1] / 1e-6 for h in nudges]), np.array(differences)


def test_jvp_matches_finite_differences(slopes):
    assert np.abs(slopes[1]).min() > 1e-3
    np.testing.assert_allclose(*slopes, rtol=1e-6)


def test_the_gradient_is_finite_and_right_in_float32(quick_jit, slopes):
    gradient = quick_jit(jax.grad(outcome))(PARAMETERS.astype(np.float32))
    assert gradient.dtype == np.float32
    np.testing.assert_allclose(gradient, slopes[1], rtol=1e-3)
