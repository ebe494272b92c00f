"""The derivatives that a fit takes on a CPU, against those of whole volumes and against differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import Grid, SphericalGrid, eikonal
from jaxsolvers.eikonal.internal import picked_times

pytestmark = [pytest.mark.brief, pytest.mark.skipif(jax.default_backend() != "cpu", reason="The kernels are a CPU's.")]

SECTION = Grid.from_axes(np.linspace(0, 30, 27), np.geomspace(1, 20, 19))
SPHERE = SphericalGrid.from_axes(np.linspace(0, 20, 9), np.linspace(40, 40.4, 11), np.linspace(10, 10.5, 10))


def survey(grid, seed, is_anisotropic):
    """Rock that varies by a factor of 20 from node to node, round some air. Pairs repeat, and source 3 has none."""
    random = np.random.default_rng(seed)
    slowness = np.exp(random.uniform(-1.5, 1.5, grid.shape))
    slowness[(3,) * grid.ndim] = np.inf
    low, high = np.array([(x[0], x[-1]) for x in grid.axes]).T
    sources, receivers = (random.uniform(low, high, (count, grid.ndim)) for count in (6, 9))
    pairs = np.column_stack([random.choice([0, 1, 2, 4, 5], 40), random.integers(0, 9, 40)])
    anisotropy = eikonal.Anisotropy(*random.uniform(-0.1, 0.1, (3, *grid.shape))) if is_anisotropic else None
    return jax.tree.map(jnp.asarray, (slowness, anisotropy, sources, receivers)), pairs


def products(times, model, step, pulls):
    found, jacobian = jax.linearize(times, model)
    return found, jacobian(step), jax.linear_transpose(jacobian, model)(pulls)[0]


@pytest.mark.parametrize(("grid", "is_anisotropic"), [(SECTION, False), (SPHERE, True)])
def test_products_with_the_jacobian_are_those_of_whole_volumes(grid, is_anisotropic):
    def of_picks(model, pairs):
        return picked_times(grid, *model, pairs)[0]

    def of_volumes(model, pairs):
        slowness, anisotropy, *ends = model
        return eikonal.travel_times(grid, slowness, *ends, pairs=pairs, anisotropy=anisotropy, order=1, throw=False)[0]

    ours, theirs = (
        jax.jit(lambda model, pairs, *rest, f=f: products(lambda x: f(x, pairs), model, *rest))
        for f in (of_picks, of_volumes)
    )
    for seed in range(5):
        (model, pairs), random = survey(grid, seed, is_anisotropic), np.random.default_rng(seed)
        step, pulls = jax.tree.map(lambda x, random=random: random.normal(size=x.shape), model), random.normal(size=40)
        found = ours(model, pairs, step, pulls)
        for one, other in zip(*map(jax.tree.leaves, (found, theirs(model, pairs, step, pulls))), strict=True):
            np.testing.assert_allclose(one, other, atol=1e-8 * np.abs(other).max(), equal_nan=False)

        moved = (jax.tree.map(lambda x, dx, h=h: x + h * dx, model, step) for h in (1e-8, -1e-8))
        later, earlier = (ours(x, pairs, step, pulls)[0] for x in moved)
        np.testing.assert_allclose(found[1], (later - earlier) / 2e-8, atol=1e-3 * np.abs(found[1]).max())


def test_a_failure_is_reported_and_reads_nothing_outside_the_arrays():
    (slowness, _, *ends), pairs = survey(SECTION, 0, False)

    def total(slowness, pairs):
        times, status = picked_times(SECTION, slowness, None, *ends, pairs)
        return times.sum(), status

    slope = jax.jit(jax.grad(total, has_aux=True))
    assert slope(slowness, pairs)[1].ok
    assert not slope(slowness.at[5, 5].set(np.nan), pairs)[1].ok
    assert not slope(slowness, pairs * [10**6, 1])[1].ok
