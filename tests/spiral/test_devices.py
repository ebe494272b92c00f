import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import Grid, boundaries, spiral

pytestmark = pytest.mark.brief

DEVICES = jax.devices("cpu")


def case(nx):
    """A start with a tip, and a parameter that varies over the grid."""
    grid = Grid((nx, 13), spacing=0.5)
    x, y = np.meshgrid(*grid.axes, indexing="ij")
    return grid, 0.5 + 0.4 * np.tanh([y - 3.1, 0.25 * nx - 0.2 - x]), 0.8 + 0.01 * np.cos(x + y)


def collectives(program):
    """The name and the number of values of each operation that moves data between devices."""
    lines = re.findall(
        r"= (\S.*?) (all-gather|all-to-all|all-reduce|collective-permute)(?:-start)?\(", program.as_text()
    )
    shapes = [(name, shape) for result, name in lines for shape in re.findall(r"\[([\d,]*)\]", result)]
    return [(name, int(np.prod([int(n) for n in shape.split(",") if n]))) for name, shape in shapes]


@pytest.fixture(scope="module")
def value_and_gradient(quick_jit):
    grid, start, a = case(32)  # On three devices, the last slab is short.

    def loss(a, start, devices):
        medium = spiral.Medium(
            grid, spiral.Barkley(a=a), faces=[(boundaries.Wall(), boundaries.Dirichlet(0.1)), boundaries.Wall()]
        )
        end = spiral.run(medium, start, dt=0.01, steps=4, method="euler", devices=devices, throw=False).state
        return jnp.sum(end**3), end

    def compute(devices):
        program = quick_jit(jax.value_and_grad(lambda *args: loss(*args, devices), (0, 1), has_aux=True))
        program = program.lower(a, start).compile()
        return program, jax.tree.leaves(jax.device_get(program(a, start)))

    return compute


@pytest.fixture(scope="module")
def whole(value_and_gradient):
    return value_and_gradient(None)[1]


@pytest.mark.parametrize("count", [3, 8])
def test_results_and_gradients_agree(count, value_and_gradient, whole):
    program, split = value_and_gradient(DEVICES[:count])
    for found, expected in zip(split, whole):
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)
    if count == 8:
        assert max(size for _, size in collectives(program)) == 13


def test_a_periodic_axis_joins_the_last_device_to_the_first(quick_jit):
    grid, start, a = case(32)
    medium = spiral.Medium(grid, spiral.Barkley(a=a), faces=[boundaries.Periodic()] * 2, laplacian="fourth-order")

    def end(start, devices):
        return spiral.run(medium, start, dt=0.01, steps=2, method="euler", devices=devices, throw=False).state

    split, whole = quick_jit(lambda start: [end(start, devices) for devices in (DEVICES[:3], None)])(start)
    np.testing.assert_allclose(split, whole, atol=1e-13, equal_nan=False)


def test_every_record_agrees_and_only_halos_are_exchanged(quick_jit):
    grid, start, a = case(24)
    tissue = np.ones(grid.shape, bool)
    tissue[2:4, 5:9] = False
    medium = spiral.Medium(grid, spiral.Barkley(), across=0.3, fibre_angle=a, tissue=tissue, tip_levels=(0.5, None))
    stimuli = [spiral.Pulse(a > 0.8, strength=1, duration=0.02), spiral.Block(a > 0.809, time=0.04)]
    records = {"snapshots": True, "tips": 2, "electrodes": [(4.3, 2.2)], "apd_level": 0.5, "observe": jnp.sum}

    def run(start, devices):
        result = spiral.run(
            medium, start, dt=0.01, steps=4, method="euler", stimuli=stimuli, devices=devices, throw=False, **records
        )
        return result.snapshots, result.tips, result.traces, result.history, result.apd

    expected = quick_jit(lambda start: run(start, None))(start)
    program = quick_jit(lambda start: run(start, DEVICES)).lower(start).compile()
    assert expected[1].count.min() > 0
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-12), program(start), expected)
    moved = collectives(program)
    assert ("collective-permute", 13) in moved
    assert max(size for _, size in moved) <= 16
    assert program(start)[0].addressable_shards[0].data.shape == (2, 2, 3, 13)
