"""Transients that choose their own steps. Controls are `Partial`s of a few functions, which share compilations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.special
from jax.tree_util import Partial
from numpy.testing import assert_allclose

from jaxsolvers import ConvergenceError, Grid, InputError, darcy
from jaxsolvers.boundaries import Dirichlet, Wall
from jaxsolvers.darcy._model._model import Model
from jaxsolvers.darcy._stepping._controls import Controls

GRID = Grid(20, 0.05, 0.025)
(DEPTH,) = GRID.axes
CLOSED = [Wall()]
FIRST_CELL = (np.arange(20) == 0) / 0.05  # A source that adds a unit volume.


def test_a_pumping_test_removes_its_water_and_follows_theis_whatever_the_times():
    jax.config.update("jax_disable_most_optimizations", False)
    grid, distance = Grid((51, 51), 10.0), np.arange(50, 101, 10)
    well = darcy.Well((250.0, 250.0), 0.1, rate=lambda time: jnp.where(time < 3600, -1e-4, 0.0))

    def theis(time):
        return 1e-4 * 1e-3 / (4 * np.pi * 1e-12) * scipy.special.exp1(distance**2 / (4 * time)) if time > 0 else 0

    recoveries = []
    for times in ([1800, 3599, 7200, 36000], [7200, 7300, 8000, 14400]):
        options = {"storage": 1e-9, "viscosity": 1e-3, "wells": [well]}
        pressure = darcy.transient(grid, np.float32(1e-12), [Wall()] * 2, 0.0, times, **options).pressure
        assert_allclose(-100 * 1e-9 * pressure.sum((1, 2)), 1e-4 * np.minimum(times, 3600), rtol=1e-5)
        for time, field in zip(times[:3], pressure):
            assert_allclose(-field[30:36, 25], theis(time) - theis(time - 3600), rtol=0.01)
        recoveries.append(pressure[times.index(7200)])
    assert_allclose(*recoveries, atol=1e-4 * np.abs(recoveries[0]).max())


def pulses(shape, middle, width, time):
    """Sources that each add a unit volume to the first cell."""
    x = (time - middle) / width
    box, bell = jnp.abs(x) < 0.5, jnp.exp(-(x**2)) / np.sqrt(np.pi)
    table = jnp.interp(time, middle + width * jnp.array([-1, 0, 1]), jnp.array([0.0, 1.0, 0.0]))
    decay = jnp.where(x > 0, jnp.exp(-jnp.abs(x)), 0)
    return jnp.stack([box, bell, table, decay])[shape] / width * FIRST_CELL


def pulsed(shape, middle, width, times, **options):
    source = Partial(pulses, shape, middle, width)
    return darcy.transient(GRID, 1.0, CLOSED, 0.0, np.array(times), storage=1.0, source=source, **options)


@pytest.mark.parametrize("width", [1e-2, 1e-7])
@pytest.mark.parametrize("shape", range(4), ids=["box", "bell", "table", "decay"])
def test_a_pulse_between_two_times_is_found(shape, width):
    pressure = pulsed(shape, 0.31, width, [0.1, 0.5]).pressure
    assert_allclose(pressure.mean(1), [0, 1], atol=5e-4)
    if width < 1e-6:
        matrix = -400 * scipy.sparse.csgraph.laplacian(np.eye(20, k=1) + np.eye(20, k=-1))
        assert_allclose(pressure[1], scipy.linalg.expm(0.19 * matrix) @ FIRST_CELL, atol=1e-3)


@pytest.mark.parametrize(
    ("function", "event"),
    [
        (lambda t: (t > 7) & (t < 7.001), 7),
        (lambda t: (t - 1) % 20 > 19.99, 0.99),
        (lambda t: jnp.sin(t) > 0.9999, np.arcsin(0.9999)),
        (lambda t: (t - 7) * (7.001 - t) > 0, 7),
        (lambda t: jnp.arange(3.0)[jnp.searchsorted(jnp.array([7, 7.001]), t)], 7),
        (lambda t: jnp.array([0.0, 1.0, 0.0])[(t / 7).astype(int) % 3], 7),
        (lambda t: jax.nn.relu(1 - 1e3 * jnp.abs(t - 7)), 6.999),
        (lambda t: jnp.clip(t - 7, 0, 1e-3) - jnp.clip(t - 7.001, 0, 1e-3), 7),
        (lambda t: jnp.piecewise(t, [t > 7, t > 7.001], [1.0, 0.0, 0.0]), 7),
        (lambda t: jax.lax.cond(t > 0, lambda: 1.0 * (jnp.abs(t - 7) < 1e-3), lambda: 0 * t), 6.999),
        (lambda t: jax.checkpoint(lambda t: jnp.heaviside(t - 7, 0.5))(t), 7),
        (lambda t: darcy.above(GRID, 0.99 - 0.01 * t), 4),
        (lambda t: jnp.tanh(t - 40) - jnp.tanh(t - 45), 40),
        (lambda t: jax.nn.sigmoid(t - 40) - jax.nn.sigmoid(t - 45), 40),
        (lambda t: jnp.exp(-((t - 7 - np.arange(GRID.size)) ** 2)).sum(), 7),
        (lambda t: jnp.exp(-t), 100),
    ],
)
def test_the_first_event_is_found_however_the_function_is_written(function, event):
    controls = Controls(Model(GRID, 1.0, CLOSED, source=function))
    assert_allclose(controls.first_event(jnp.array(0.5), jnp.array(100.0)), event, rtol=1e-12)


def test_a_function_that_cannot_be_traced_into_is_sampled():
    def source(time):
        shape = jax.ShapeDtypeStruct((), time.dtype)
        return jax.pure_callback(lambda t: np.interp(t, [0.60, 0.61, 0.62], [0, 100, 0]), shape, time)

    flow = darcy.transient(Grid(1), 1.0, CLOSED, 0.0, [1.0], storage=1.0, source=source)
    assert_allclose(flow.pressure, 1, rtol=2e-3)


def test_a_mask_that_cannot_be_traced_into_is_sampled_but_a_table_is_not():
    def is_on(time):
        return jax.pure_callback(lambda t: np.asarray(0.60 < t < 0.61), jax.ShapeDtypeStruct((), bool), time)

    def table(time):
        return jnp.interp(time, np.arange(3.0), np.arange(3.0))

    for function, is_sampled in ((is_on, True), (table, False)):
        assert Controls(Model(GRID, 1.0, CLOSED, source=function)).are_opaque(jnp.array(0.0)) == is_sampled


@pytest.mark.parametrize(("theta", "error"), [(None, 2e-4), (1.0, 1e-3)])
def test_a_load_that_starts_from_rest_and_then_a_wall_that_drains(theta, error):
    def load(time):
        return jnp.sin(20 * time)

    def fixed(time):
        return darcy.above(GRID, jnp.where(time < 0.3, 2.0, 0.52))

    options = {"storage": 1.0, "fixed": fixed, "theta": theta}
    flow = darcy.transient(GRID, 1.0, [(Dirichlet(load), Wall())], 0.0, [0.2, 0.35], **options)
    # The load's sine and cosine join the cells as two more unknowns.
    matrix = scipy.linalg.block_diag(-400 * scipy.sparse.csgraph.laplacian(np.eye(20, k=1) + np.eye(20, k=-1)), 0, 0)
    matrix[0, 0], matrix[0, 20], matrix[20, 21], matrix[21, 20] = -1200, 800, 20, -20
    early, late = (scipy.linalg.expm(time * matrix)[:, 21] for time in (0.2, 0.3))
    late[10:20], matrix[10:20] = 0, 0
    assert_allclose(flow.pressure, [early[:20], (scipy.linalg.expm(0.05 * matrix) @ late)[:20]], atol=error)
    assert_allclose(flow.imbalance, 0, atol=1e-7)


def test_derivatives_by_the_rock_the_times_and_the_moments_of_switching():
    grid, weights = Grid(4), np.array([1.0, -2.0, 3.0, 0.5])

    def loss(x):
        faces = [(Dirichlet(lambda t: jnp.where(t < x["lowered"], 1.0, 0.0)), Wall())]
        options = {
            "source": lambda t: jnp.where(t % x["period"] < x["shut"], x["rate"], 0.0) * np.arange(4),
            "active": lambda t: ~darcy.above(grid, x["wall"] - t),
        }
        flow = darcy.transient(
            grid,
            x["k"],
            faces,
            0.0,
            x["times"],
            storage=x["storage"],
            step_tolerance=1e-4,
            max_steps=1000,
            throw=False,
            **options,
        )
        return jnp.sum(weights * flow.pressure**2), flow

    # The face is lowered at the very moment that the source is shut, yet each has its own slope.
    inputs = {"lowered": 0.4, "shut": 0.4, "period": 0.9, "rate": 0.5, "wall": 4.6, "times": [0.7, 1.5]}
    inputs = {name: np.array(value) for name, value in (inputs | {"k": [1, 2, 0.5, 1], "storage": 0.8}).items()}
    evaluate, random = jax.jit(jax.value_and_grad(loss, has_aux=True)), np.random.default_rng(0)
    gradient = evaluate(inputs)[1]
    for name, value in inputs.items():
        direction = random.uniform(0.5, 1, value.shape)
        up, down = (evaluate(inputs | {name: np.asarray(value + h * direction)})[0][0] for h in (3e-3, -3e-3))
        assert_allclose(np.vdot(gradient[name], direction), (up - down) / 6e-3, rtol=5e-3, err_msg=name)

    # Too many switches for the bound on the steps are a failure, which passes neither for an answer nor for a slope.
    (_, flow), gradient = evaluate(inputs | {"period": np.array(1e-4), "shut": np.array(5e-5)})
    assert all(np.isnan(x).all() for x in (flow.pressure, flow.storage_rate, flow.fluxes, gradient["k"]))
    with pytest.raises(ConvergenceError, match="max_steps=1000 reached only the time"):
        flow.status.raise_if_failed()


def test_a_batch_of_forward_derivatives_in_which_each_member_takes_its_own_steps():
    mode, rate = np.sin(np.pi / 2 * DEPTH), (40 * np.sin(np.pi / 80)) ** 2

    def amplitude(k):
        flow = darcy.transient(GRID, k, [(Dirichlet(0.0), Wall())], mode, [1.0], storage=1.0)
        return flow.pressure[0, -1] / mode[-1], flow.steps[0]

    k = np.array([0.01, 0.3, 1.0])
    value, slope, steps = jax.jit(jax.vmap(lambda k: jax.jvp(amplitude, (k,), (1.0,), has_aux=True)))(k)
    assert_allclose([value, slope], [np.exp(-rate * k), -rate * np.exp(-rate * k)], atol=5e-4)
    assert steps[0] < steps[1] < steps[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"substeps": 3, "max_steps": 10}, "substeps fixes the steps"),
        ({"step_tolerance": 0.0}, "step_tolerance must lie between"),
        ({"storage": lambda t: 1 + t}, "storage must be a number or an array, and cannot be a function"),
        ({"start_time": 1.7e9, "times": [1.7e9 + 3600]}, "float32 rounds the times too coarsely"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        darcy.transient(GRID, np.float32(1), CLOSED, 0.0, **{"times": [1.0], "storage": 1.0} | options)
