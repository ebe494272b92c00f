import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxsolvers import Grid, InputError, darcy
from jaxsolvers.boundaries import Dirichlet, Periodic, Wall

GRID = Grid(100, 0.01, 0.005)
(DEPTH,) = GRID.axes


def column(pressure, times, *, load=0.0, source=0.0, storage=0.5):
    """A unit layer with a diffusivity of 1, drained at depth 0. The arguments all share one compilation."""
    top = Dirichlet(jax.tree_util.Partial(oscillating, load))
    options = {"storage": storage, "viscosity": 4.0, "source": source, "substeps": 200}
    return darcy.transient(GRID, 2.0, [(top, Wall())], np.zeros(100) + pressure, np.array(times), **options)


def oscillating(amplitude, time):
    return amplitude * jnp.sin(20 * time)


def test_terzaghi():
    times, m = np.array([0.05, 0.1967, 0.8481]), (2 * np.arange(50) + 1) * np.pi / 2
    flow = column(1.0, times)
    assert_allclose(flow.pressure, (2 / m * np.exp(-np.outer(times, m**2))) @ np.sin(np.outer(m, DEPTH)), atol=1e-4)
    assert_allclose(1 - flow.pressure.mean(1)[1:], [0.5, 0.9], atol=1e-4)
    assert_allclose(flow.boundary_rates[:, 0, 0], -flow.storage_rate, rtol=1e-8)


def test_sinusoidal_top_pressure():
    times, wavenumber = np.array([2.0, 4.0, 4.3]), (1 + 1j) * np.sqrt(20 / 2)
    shape = np.cosh(wavenumber * (1 - DEPTH)) / np.cosh(wavenumber)
    assert_allclose(column(0.0, times, load=3.0).pressure[-1], 3 * np.imag(np.exp(20j * 4.3) * shape), atol=5e-3)


def test_bdf2_is_second_order():
    # The slowest mode decays at a known rate on the grid, so the steps make the only error.
    wavenumber, errors = np.pi / 2, []
    rate = (2 / 0.01 * np.sin(wavenumber * 0.01 / 2)) ** 2
    for times in ([1.0, 2.0, 3.0], [0.5, 1.0, 1.5]):
        pressure = column(np.sin(wavenumber * DEPTH), times).pressure[times.index(1.0)]
        errors.append(np.abs(pressure - np.exp(-rate) * np.sin(wavenumber * DEPTH)).max())
    assert np.log2(errors[0] / errors[1]) == pytest.approx(2, abs=0.05)


def test_a_constant_source_drains_to_a_parabola():
    assert_allclose(column(0.0, [1.0, 5.0, 20.0], source=3.0).pressure[-1], 6 * (DEPTH - DEPTH**2 / 2), atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"times": [1.0, 1.0, 2.0]}, r"times must rise from start_time, but times\[1\] is 1"),
        ({"times": 1.0}, "times must list"),
        ({"storage": -1.0}, "storage must be finite and not negative"),
        ({"pressure": np.nan}, "pressure must be finite"),
        ({"storage": np.ones(3)}, r"storage must .* shape \(100,\)"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        column(**{"pressure": 1.0, "times": [1.0, 2.0, 3.0]} | arguments)


def test_a_theta_step_damps_a_periodic_mode_exactly():
    grid, theta, dt = Grid(12, 0.25), 0.6, 0.01
    mode, rate = np.cos(2 * np.pi * 2 * grid.axes[0] / 3), 4 * 3 / 0.25**2 * np.sin(np.pi * 2 / 12) ** 2
    flow = darcy.transient(grid, 3.0, [Periodic()], mode, dt * np.arange(1, 4), storage=1.0, substeps=1, theta=theta)
    factor = (1 - (1 - theta) * rate * dt) / (1 + theta * rate * dt)
    assert_allclose(flow.pressure, np.outer(factor ** np.arange(1, 4), mode), atol=1e-12)


def test_a_moving_wall_drains_or_seals():
    grid, times = Grid(10, 0.1, 0.05), np.array([1.0, 2.0])

    def height(time):
        return 0.95 - 0.2 * time

    def run(sealed, storage):
        def fixed(time):
            return darcy.above(grid, height(time)) & ~sealed

        def active(time):
            return ~(darcy.above(grid, height(time)) & sealed)

        faces = [(Wall(), Dirichlet(0.0))]
        options = {"fixed": fixed, "fixed_pressure": lambda time: 3 * time, "active": active, "source": 2.0}
        return darcy.transient(grid, 1.0, faces, 0.0, times, storage=storage, substeps=1, theta=1.0, **options).pressure

    drained, sealed = jax.jit(jax.vmap(run))(np.array([False, True]), np.array([0.0, 4.0]))
    z, wall = grid.axes[0], height(times)[:, None]
    assert_allclose(drained, 3 * times[:, None] + np.maximum(wall**2 - z**2, 0), atol=1e-12)
    assert_allclose(sealed, np.cumsum(0.5 * (z < wall - 0.01), 0), atol=1e-12)


def test_gradient_matches_central_differences():
    grid, random = Grid(4), np.random.default_rng(0)
    inputs = {name: random.uniform(0.5, 2, 4) for name in ("k", "storage", "pressure")} | {"load": np.array(1.0)}

    @jax.jit
    @jax.value_and_grad
    def loss(x, times):
        faces = [(Dirichlet(lambda time: x["load"] * jnp.sin(time)), Wall())]
        flow = darcy.transient(grid, x["k"], faces, x["pressure"], times, storage=x["storage"], substeps=5, throw=False)
        return jnp.sum(flow.pressure[-1] ** 2)

    times = np.linspace(0, 1, 9)[1:] ** 1.2
    gradient = loss(inputs, times)[1]
    for name, value in inputs.items():
        direction = random.normal(size=value.shape)
        up, down = (loss(inputs | {name: np.asarray(value + h * direction)}, times)[0] for h in (1e-6, -1e-6))
        assert_allclose(np.vdot(gradient[name], direction), (up - down) / 2e-6, rtol=1e-5, err_msg=name)
    # With throw=False, bad input raises nothing, but cannot pass for a gradient.
    assert np.isnan(loss(inputs | {"k": -inputs["k"]}, times)[1]["k"]).all()
