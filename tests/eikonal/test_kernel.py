"""The kernels against plain JAX. Without a GPU, those that are laid out for one run as native code too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import ConvergenceError, Grid, InputError, SphericalGrid, eikonal
from jaxsolvers.eikonal._solver import _fixed_point, _plan

pytestmark = pytest.mark.brief

ON_GPU = jax.default_backend() == "gpu"
KERNELS = ["pallas"] if ON_GPU else ["pallas", "native"]

# Large enough that some tiles take the shortcut.
BOX = Grid((37, 53, 19) if ON_GPU else (17, 22, 19), (1, 0.8, 1.1))
SHELL = SphericalGrid(BOX.shape, (0, 80), (50, 51), (179.5, -179.5))
PLANE = Grid((67, 45) if ON_GPU else (19, 21))
GRADED = Grid.from_axes(*(np.cumsum(np.random.default_rng(n).uniform(0.5, 1.5, n)) for n in BOX.shape))


def outputs(grid, dtype, backend, order=1, anisotropic=False, given=False, tilted=False):
    """A function of the slowness that gives times, a gradient and a tangent; and a slowness with air in it."""
    rng = np.random.default_rng(0)
    slowness = rng.uniform(0.5, 1, grid.shape).astype(dtype)
    slowness[:2, : grid.shape[1] // 2] = np.inf
    sources = np.array(grid.origin) + rng.uniform(0.3, 1, (3, grid.ndim)) * [np.ptp(x) for x in grid.axes]
    anisotropy = eikonal.Anisotropy(*rng.uniform(-0.1, 0.1, (3, *grid.shape))) if anisotropic else None
    if tilted:
        anisotropy = eikonal.TiltedAnisotropy.about(rng.normal(size=(*grid.shape, grid.ndim)), 0.7)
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
        (GRADED, np.float64, {}),
        (PLANE, np.float32, {"given": True}),
        (PLANE, np.float64, {"order": 2}),
        (SHELL, np.float32, {"anisotropic": True}),
        # Plain JAX is slow to compile these for a CPU, where other tests hold the kernels to exact answers.
        *[
            (BOX, np.float32, {"order": 2}),
            (GRADED, np.float32, {"order": 2}),
            (Grid((521, 515)), np.float32, {}),
            (SHELL, np.float32, {}),
            (SHELL, np.float64, {"anisotropic": True}),
            (GRADED, np.float32, {"tilted": True}),
        ]
        * ON_GPU,
    ],
)
def test_kernel_equals_plain_jax(grid, dtype, options):
    plain, slowness = outputs(grid, dtype, "xla", **options)
    expected = jax.jit(plain)(slowness)
    for backend in KERNELS:
        kernel = jax.jit(outputs(grid, dtype, backend, **options)[0])
        found = kernel(slowness)
        np.testing.assert_allclose(found[0], expected[0], rtol=1e-4 if dtype == np.float32 else 1e-11)
        for ours, theirs in zip(found[1:], expected[1:]):
            # In float32 a few nodes on ridges may lean the other way.
            assert np.abs(ours - theirs).mean() < (2e-3 if dtype == np.float32 else 1e-9) * np.abs(theirs).mean()
        np.testing.assert_array_equal(kernel(slowness)[0], found[0])


@pytest.mark.parametrize("backend", KERNELS)
def test_the_shortcut_changes_nothing_where_tau_crosses_its_cap(monkeypatch, backend):
    """Behind slow blocks, tiles that start under the cap end over it."""
    rng = np.random.default_rng(3)
    sources = rng.uniform(0, 1, (3, 3)) * (np.array(BOX.shape) - 1) * BOX.spacing
    blocks = np.ix_(*(np.arange(n) // 5 for n in BOX.shape))
    media = [(contrast ** rng.uniform(0, 1, BOX.shape) ** 4)[blocks] for contrast in (2, 5, 30, 1e3)]

    def solved():
        jax.clear_caches()
        total = jax.value_and_grad(lambda *x: eikonal.solve(BOX, *x, order=1, backend=backend).times.sum(), (0, 1))
        return jax.tree.leaves([*map(jax.jit(total), media, [sources] * len(media))])

    with_shortcut = solved()
    monkeypatch.setattr(_fixed_point.Scheme, "takes_shortcut", lambda *_: False)
    for ours, without in zip(with_shortcut, solved()):
        np.testing.assert_allclose(ours, without, atol=1e-9 * np.abs(without).max())
    jax.clear_caches()


@pytest.mark.parametrize("backend", KERNELS)
def test_a_source_whose_levels_run_out_is_named(monkeypatch, backend):
    grid = Grid((9, 120))
    slowness = np.ones(grid.shape)
    slowness[:, 5] = np.inf
    monkeypatch.setattr(_fixed_point.Scheme, "most_levels", 6)
    with pytest.raises(ConvergenceError, match="source 1 did not settle"):
        eikonal.solve(grid, slowness, [(1.0, 1.0), (1.0, 110.0), (7.0, 2.0)], order=1, backend=backend)


@pytest.mark.skipif(ON_GPU, reason="only a CPU runs direct calls in stages")
def test_direct_calls_equal_compiled_ones_and_other_points_compile_nothing(monkeypatch):
    rng, compiled = np.random.default_rng(4), []
    slowness = rng.uniform(0.5, 1, PLANE.shape)
    monkeypatch.setattr(_plan, "_NODES_FOR_PICKS", {"other": 3 * PLANE.size})

    def calls(grid, count):
        sources, points = (grid.origin + rng.uniform(0, 18, (n, 2)) * grid.spacing for n in (5, count))
        pairs = np.column_stack([rng.integers(0, 3, count), rng.permutation(count)])
        return lambda: (
            eikonal.travel_times(grid, slowness, sources, points, order=1),
            eikonal.travel_times(grid, slowness, sources, points, pairs=pairs, order=1),
            eikonal.solve(grid, slowness, sources, order=1).at(points),
        )

    def note(event, *_, **__):
        compiled.append(event)

    calls(PLANE, 7)()
    other = calls(Grid(PLANE.shape, 2.5, (1e3, -4)), 1000)
    jax.monitoring.register_event_duration_secs_listener(note)
    direct = other()
    jax.monitoring.unregister_event_duration_listener(note)
    assert not [event for event in compiled if "backend_compile" in event]
    for ours, theirs in zip(direct, jax.jit(other)()):
        np.testing.assert_allclose(ours, theirs, rtol=1e-11)


def test_kernel_reports_faults_with_and_without_jit():
    def times(source):
        return eikonal.travel_times(PLANE, np.ones(PLANE.shape), [source], [(4.0, 5.0)], order=1)[0, 0]

    assert times((1.0, 1.0)) == pytest.approx(5) == jax.jit(lambda: times((1.0, 1.0)))()
    with pytest.raises(InputError, match="outside"):
        times((-1.0, 1.0))


@pytest.mark.parametrize(
    ("grid", "dtype", "options"),
    [
        (GRADED, np.float32, {"tilted": True}),
        (SHELL, np.float64, {"anisotropic": True}),
        (PLANE, np.float32, {"given": True}),
    ],
)
def test_kernels_lower_for_cuda(lower_for_cuda, grid, dtype, options):
    assert lower_for_cuda(*outputs(grid, dtype, "pallas", **options)).count("mosaic_gpu") >= 3
