"""Lax-Friedrichs sweeps, against exact times, TomoATT's, central differences, and plain JAX for the kernel."""

import h5py
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import ConvergenceError, Grid, InputError, SphericalGrid, eikonal, formats
from jaxsolvers.eikonal._sweeps import _sweep
from jaxsolvers.eikonal._sweeps._fixed_point import Scheme, _solve_linear
from jaxsolvers.eikonal._sweeps._iteration import Limits
from jaxsolvers.eikonal._sweeps._planes import Planes
from jaxsolvers.eikonal._sweeps._stencil import CENTRE

ON_GPU = jax.default_backend() == "gpu"

SHELL = SphericalGrid((8, 9, 10), (0, 40), (50, 50.4), (179.7, -179.7))
PLANE = Grid((17, 21), (1, 0.8))


@pytest.fixture(autouse=True)
def quick_compilation(request):
    """On a CPU, the small grids take far longer to compile than to run."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", not ON_GPU and "data" not in request.fixturenames)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


def model(grid, dtype=np.float64):
    """A smooth slowness, an anisotropy, and three sources."""
    x = np.meshgrid(*[np.linspace(0, 1, n) for n in grid.shape], indexing="ij")
    slowness = 1 / (5 + x[0] + 0.3 * np.sin(3 * x[1] + 2 * x[-1]))
    anisotropy = eikonal.Anisotropy(0.05 * np.cos(2 * x[1]), 0.04 * x[0] - 0.06, 0.03 * x[-1] * (grid.ndim == 3))
    shares = np.random.default_rng(0).uniform(0.3, 0.7, (3, grid.ndim))
    return slowness.astype(dtype), anisotropy, grid.origin + shares * (np.array(grid.shape) - 1) * grid.spacing


@pytest.mark.parametrize(
    ("stencil", "run", "dtype", "iterations"),
    [("first", "lf1", np.float64, (10, 14)), ("weno3", "lf3", np.float32, (13, 18))],
)
def test_times_and_iterations_are_tomoatts(data, stencil, run, dtype, iterations):
    folder = data / "tomoatt" / "forward"
    with h5py.File(folder / "model.h5") as file:
        velocity, xi, eta = (file[name][:][::-1].astype(dtype) for name in ("vel", "xi", "eta"))
    picks = formats.read_picks(folder / f"times_{run}.dat")
    events, stations = (table[list(picks.axes)].to_numpy() for table in (picks.sources, picks.receivers))
    rows = picks.table.query("other_source < 0 and other_receiver < 0")
    grid = SphericalGrid(velocity.shape, (-5, 55), (30, 31.6), (100, 101.6))
    options = {"stencil": stencil, "anisotropy": eikonal.Anisotropy(xi, eta), "tolerance": 1e-4}
    solution = eikonal.sweep(grid, 1 / velocity, events, **options)
    assert solution.times.dtype == dtype
    assert (solution.iterations.min(), solution.iterations.max()) == iterations
    # The file rounds to 1e-4 s.
    np.testing.assert_allclose(solution.at(stations, pairs=rows[["source", "receiver"]]), rows.time, atol=1e-4, rtol=0)
    if stencil == "weno3":
        np.testing.assert_allclose(solution.times[0], np.load(folder / "field_EV000.npz")[run][::-1], atol=1e-4, rtol=0)


def swept(slowness, anisotropy, sources, grid=PLANE, **options):
    """Tests that call this with arrays of the same shapes share one compiled program."""
    anisotropy = eikonal.Anisotropy(*(jnp.zeros(grid.shape) + part for part in anisotropy))
    return eikonal.sweep(grid, slowness, sources, anisotropy=anisotropy, **{"tolerance": 1e-13} | options)


def test_a_uniform_elliptical_medium_is_exact():
    sources = np.array([[2.3, 5.1], [0, 0], [16, 8]])
    solution = swept(np.full(PLANE.shape, 0.25), (0.1, -0.15, 0.0), sources)
    offset = np.stack(np.meshgrid(*PLANE.axes, indexing="ij"), -1) - sources[:, None, None]
    exact = 0.25 * np.sqrt(np.einsum("...a,ab,...b", offset, np.linalg.inv([[1.2, -0.3], [-0.3, 0.8]]), offset))
    np.testing.assert_allclose(solution.times, exact, atol=1e-12)
    np.testing.assert_allclose(solution.at([[1.5, 4]])[:, 0], exact[:, 1:3, 5].mean(1), atol=1e-12)


def test_the_error_is_of_second_order_whatever_the_units_and_batches(monkeypatch):
    sources = np.array([[8.0, 8], [6, 8], [9, 7.2]])

    def error(grid, length, time, dtype, **options):
        x, z = np.meshgrid(*[axis / length for axis in grid.axes], indexing="ij")
        x0, z0 = sources.T[..., None, None]
        exact = 16 * np.arccosh(1 + ((x - x0) ** 2 + (z - z0) ** 2) / (2 * (16 + z0) * (16 + z)))
        times = swept(dtype(time / length * 16 / (16 + z)), (0, 0, 0), length * sources, grid, **options).times
        return np.abs(times / time - exact)[:, (np.abs(x - 8) <= 4) & (np.abs(z - 8) <= 4)].mean(1)

    coarse = error(PLANE, 1, 1, np.float64)
    monkeypatch.setattr(_sweep, "_NODES_AT_ONCE", 2 * 33 * 41)
    fine = error(Grid((33, 41), (500, 400)), 1000, 1e-9, np.float32, tolerance=None)
    # Holding the nodes up to 1.6 above and below the source is most of the error: 1.6² × |grad slowness| / 2.
    assert (coarse < 0.04).all()
    assert (fine < coarse / 3.5).all()


@pytest.mark.parametrize(("grid", "stencil"), [(PLANE, "weno3"), (SHELL, "first")])
def test_derivatives_match_central_differences(grid, stencil):
    inputs = jax.tree.map(jnp.asarray, model(grid))
    rng = np.random.default_rng(1)
    direction = jax.tree.map(lambda x: 0.01 * rng.normal(size=x.shape) * x.any(), inputs)  # A plane has no zeta.
    weights = rng.normal(size=(3, *grid.shape))

    def times(slowness, anisotropy, sources):
        return swept(slowness, anisotropy, sources, grid, stencil=stencil).times

    @jax.jit
    def derivatives(inputs):
        _, push = jax.linearize(times, *inputs)
        return push(*direction), jax.linear_transpose(push, *inputs)(weights)

    tangent, gradient = derivatives(inputs)
    # WENO's weights turn within changes of 1e-6 in tau, so the step must be far smaller than that.
    ahead, back = (times(*jax.tree.map(lambda x, d, h=h: x + h * d, inputs, direction)) for h in (1e-6, -1e-6))
    np.testing.assert_allclose(tangent, (ahead - back) / 2e-6, atol=1e-5 * np.abs(tangent).max())
    along = sum(np.vdot(g, d) for g, d in zip(jax.tree.leaves(gradient), jax.tree.leaves(direction)))
    np.testing.assert_allclose(along, np.vdot(weights, tangent), rtol=1e-9)


def test_gradients_under_vmap_obey_the_scaling_of_time_with_slowness():
    slowness, _, sources = model(PLANE, np.float32)
    stack = np.stack([slowness, 2 * slowness[::-1]])
    pick = jax.value_and_grad(lambda s: eikonal.sweep(PLANE, s, sources, stencil="first").at([[1.5, 9.1]])[0, 0])
    times, gradients = jax.jit(jax.vmap(pick))(stack)
    np.testing.assert_allclose((gradients * stack).sum((1, 2)), times, rtol=1e-4)


def outputs(grid, dtype, stencil, backend):
    """A function of the slowness that gives times, a tangent and a gradient; and a slowness."""
    slowness, anisotropy, sources = model(grid, dtype)
    options = {"stencil": stencil, "anisotropy": anisotropy, "backend": backend, "throw": False}

    def everything(s):
        times, push = jax.linearize(lambda s: eikonal.sweep(grid, s, sources, **options).times, s)
        return times, push(jnp.ones_like(s)), jax.linear_transpose(push, s)(jnp.ones_like(times))[0]

    return everything, slowness


@pytest.mark.parametrize("backend", ["auto", "pallas"])
def test_kernel_equals_plain_jax(backend):
    kernel, plain = (swept(*model(PLANE), backend=name, tolerance=1e-4) for name in (backend, "xla"))
    np.testing.assert_allclose(kernel.times, plain.times, rtol=1e-11)
    np.testing.assert_array_equal(kernel.iterations, plain.iterations)


@pytest.mark.parametrize(
    ("grid", "dtype", "stencil"),
    [(SHELL, np.float64, "weno3"), (Grid((37, 53, 19) if ON_GPU else (7, 23, 19), (1, 0.8, 1.1)), np.float32, "first")],
)
def test_kernel_derivatives_equal_plain_jax(grid, dtype, stencil):
    (kernel, slowness), (plain, _) = (outputs(grid, dtype, stencil, backend) for backend in ("auto", "xla"))
    for ours, theirs in zip(jax.jit(kernel)(slowness), jax.jit(plain)(slowness)):
        assert np.abs(ours - theirs).mean() < (1e-4 if dtype == np.float32 else 1e-9) * np.abs(theirs).mean()


@pytest.mark.parametrize("count", [1, 11])
def test_a_source_is_swept_alike_among_any_others(count):
    slowness, anisotropy, sources = model(PLANE)
    chosen = np.arange(count) % 3
    few, many = (swept(slowness, anisotropy, given, tolerance=1e-4) for given in (sources, sources[chosen]))
    np.testing.assert_allclose(many.times, few.times[chosen], rtol=1e-11)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"slowness": np.where(np.eye(*PLANE.shape, 2), np.inf, 1)}, r"index \(0, 2\) is inf.*air"),
        ({"slowness": -np.ones(PLANE.shape)}, "must be positive"),
        ({"sources": np.full((3, 2), 99.0)}, r"sources\[0\].*outside"),
        ({"tolerance": 0.0}, "tolerance must be positive"),
        ({"tolerance": np.ones(2)}, "tolerance must be a number"),
        ({"stencil": "upwind"}, "stencil must be"),
        ({"max_iterations": 0}, "max_iterations must be"),
        ({"grid": Grid((3, 5)), "slowness": np.ones((3, 5)), "anisotropy": ()}, "at least 4 nodes"),
    ],
)
def test_bad_input_is_refused(change, message):
    arguments = dict(zip(("slowness", "anisotropy", "sources"), model(PLANE)))
    with pytest.raises(InputError, match=message):
        swept(**arguments | change)


def test_times_that_do_not_settle_raise():
    with pytest.raises(ConvergenceError, match="source 0 did not settle: iteration 2"):
        swept(*model(PLANE), max_iterations=2)


def test_times_earlier_than_any_path_raise():
    _, anisotropy, sources = model(PLANE)
    # The nodes that are held round a source reach through this wall.
    slowness, sources[:] = np.ones(PLANE.shape), (4, 8)
    slowness[5:8] = 30
    with pytest.raises(ConvergenceError, match="earlier than any path allows"):
        swept(slowness, anisotropy, sources)


def test_a_derivative_that_does_not_settle_raises():
    # x = 1 + 2x runs away. A whole solve that does so takes several times as long to compile.
    scheme, push = Scheme(None, Planes(PLANE.shape, 0, "xla"), throw=True), np.ones((PLANE.size, 1))
    solve = jax.jit(lambda push: _solve_linear(scheme, {CENTRE: 2 * push}, push, Limits(1e-6, 3), transposed=False))
    with pytest.raises(Exception, match="derivative of the swept times did not settle: iteration 3"):
        solve(push).block_until_ready()
