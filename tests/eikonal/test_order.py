"""The order in which tiles are taken changes the work of a solve, and nothing else."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import Grid
from jaxsolvers.eikonal import _inputs
from jaxsolvers.eikonal._metrics._geometry import geometry_of
from jaxsolvers.eikonal._solver import _fixed_point
from jaxsolvers.eikonal._solver._plan import Plan

pytestmark = pytest.mark.brief


def problem(grid, slowness, sources, backend="xla"):
    medium = _inputs.scaled_medium(jnp.asarray(slowness), None)[0]
    source = _inputs.point_sources(grid, medium, _inputs.Points.of(grid, sources, "sources"))[0]
    engine = Plan.of(grid, 1, backend, None)._tile_engine(len(sources), is_tilted=False)
    return _fixed_point.Scheme(geometry_of(grid), engine, 1e-13, True), medium, source


@pytest.mark.parametrize("backend", ["xla", "pallas", "auto"])
def test_any_priorities_give_the_same_times(backend):
    rng, grid = np.random.default_rng(0), Grid((35, 27))
    slowness = rng.uniform(0.3, 1, grid.shape)
    slowness[8:26, 8:18] = np.inf
    scheme, medium, source = problem(grid, slowness, [(1.5, 2.0), (30.0, 20.3)], backend)
    solve = jax.jit(lambda priority: _fixed_point.fixed_point(scheme, medium, source, priority))
    unordered = np.zeros((2, *scheme.engine.tiling.counts))
    expected = solve(unordered).values
    assert ((expected < 1.01) == np.isfinite(slowness)).all()
    for choices in ([0.0, 1.0], [0.0, 1.0, np.nan, np.inf], rng.normal(size=99), rng.normal(size=999)):
        solved = solve(rng.choice(choices, unordered.shape))
        assert solved.converged.all()
        np.testing.assert_allclose(solved.values, expected, rtol=1e-11)


def test_guessed_priorities_follow_turning_rays():
    """With v = 1 + z / 20, far tiles at the surface are reached from below, which no straight ray would tell."""
    grid = Grid((400, 120))
    scheme, medium, source = problem(
        grid, np.broadcast_to(1 / (1 + grid.axes[1] / 20), grid.shape), [(0.0, 0.0)], "auto"
    )
    tiling = scheme.engine.tiling
    priority = jax.jit(lambda: _fixed_point._guessed_priorities(scheme, medium, source))()[0]
    x, z = ((place + 0.5) * side - 0.5 for place, side in zip(np.indices(tiling.counts), tiling.tile))
    exact = np.arccosh(1 + (x**2 + z**2) / (2 * 20 * (20 + z)))
    for axis in (0, 1):
        assert np.mean(np.sign(np.diff(priority, axis=axis)) == np.sign(np.diff(exact, axis=axis))) > 0.95
