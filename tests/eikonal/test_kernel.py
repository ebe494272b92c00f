"""The Pallas kernel against plain JAX: compiled on a GPU, and interpreted elsewhere."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import Grid, InputError, SphericalGrid, eikonal

pytestmark = pytest.mark.brief

ON_GPU = jax.default_backend() == "gpu"
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="too slow in Pallas's interpreter")

BOX = Grid((37, 53, 19) if ON_GPU else (7, 10, 11), (1, 0.8, 1.1))
SHELL = SphericalGrid(BOX.shape, (0, 40), (50, 51), (179.5, -179.5))
PLANE = Grid((67, 45) if ON_GPU else (19, 21))


def outputs(grid, dtype, backend, order=1, anisotropic=False, given=False):
    """A function of the slowness that gives times, a gradient and a tangent; and a slowness with air in it."""
    rng = np.random.default_rng(0)
    slowness = rng.uniform(0.5, 1, grid.shape).astype(dtype)
    slowness[:2, : grid.shape[1] // 2] = np.inf
    sources = np.array(grid.origin) + rng.uniform(0.3, 1, (3, grid.ndim)) * (np.array(grid.shape) - 1) * grid.spacing
    anisotropy = eikonal.Anisotropy(*rng.uniform(-0.1, 0.1, (3, *grid.shape))) if anisotropic else None
    options = {"order": order, "anisotropy": anisotropy, "backend": backend, "throw": False}
    floor = np.full((1, *grid.shape), np.inf)
    floor[0, -1] = rng.uniform(0, 1, grid.shape[1:])

    def times(s):
        solution = (
            eikonal.solve_from(grid, s, floor, **options) if given else eikonal.solve(grid, s, sources, **options)
        )
        return jnp.where(solution.times < jnp.inf, solution.times, -1)

    def everything(s):
        value, push = jax.linearize(times, s)
        return value, jax.linear_transpose(push, s)(jnp.ones_like(value))[0], push(jnp.ones_like(s))

    return everything, slowness


@pytest.mark.parametrize(
    ("grid", "dtype", "options"),
    [
        (BOX, np.float64, {}),
        (PLANE, np.float32, {"given": True}),
        pytest.param(BOX, np.float32, {"order": 2}, marks=needs_gpu),
        pytest.param(PLANE, np.float64, {"order": 2}, marks=needs_gpu),
        pytest.param(Grid((521, 515)), np.float32, {}, marks=needs_gpu),
        pytest.param(SHELL, np.float32, {}, marks=needs_gpu),
        pytest.param(SHELL, np.float64, {"anisotropic": True}, marks=needs_gpu),
        pytest.param(BOX, np.float32, {"anisotropic": True}, marks=needs_gpu),
    ],
)
def test_kernel_equals_plain_jax(grid, dtype, options):
    (kernel, slowness), (plain, _) = (outputs(grid, dtype, backend, **options) for backend in ("pallas", "xla"))
    kernel = jax.jit(kernel)
    found, expected = kernel(slowness), jax.jit(plain)(slowness)
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-4 if dtype == np.float32 else 1e-11)
    for ours, theirs in zip(found[1:], expected[1:]):
        # In float32 a few nodes on ridges may lean the other way.
        assert np.abs(ours - theirs).mean() < (2e-3 if dtype == np.float32 else 1e-9) * np.abs(theirs).mean()
    np.testing.assert_array_equal(kernel(slowness)[0], found[0])


@needs_gpu
def test_kernel_reports_faults_with_and_without_jit():
    def times(source):
        return eikonal.travel_times(PLANE, np.ones(PLANE.shape), [source], [(4.0, 5.0)], order=1)[0, 0]

    assert times((1.0, 1.0)) == pytest.approx(5) == jax.jit(lambda: times((1.0, 1.0)))()
    with pytest.raises(InputError, match="outside"):
        times((-1.0, 1.0))


@pytest.mark.parametrize(
    ("grid", "dtype", "options"),
    [(BOX, np.float32, {}), (SHELL, np.float64, {"anisotropic": True}), (PLANE, np.float32, {"given": True})],
)
def test_kernels_lower_for_cuda(lower_for_cuda, grid, dtype, options):
    assert lower_for_cuda(*outputs(grid, dtype, "pallas", **options)).count("mosaic_gpu") >= 3
