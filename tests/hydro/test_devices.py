"""The mesh split between devices, against the same mesh whole."""

import functools

import jax
import numpy as np
import pytest

from jaxsolvers import ConvergenceError, Grid, InputError, _backend, hydro
from jaxsolvers.boundaries import Periodic, Wall
from jaxsolvers.hydro import _split
from jaxsolvers.hydro._scheme import with_arrays
from jaxsolvers.hydro._step import take_step
from tests.indexing.compiled import messages, needs_eight_devices, quick_jit

pytestmark = pytest.mark.brief


def stirred(shape):
    rng, nodes = np.random.default_rng(0), (shape[0] + 1, shape[1] + 1)
    fields = *rng.uniform(0.5, 2, (2, *shape)), *rng.uniform(-0.5, 0.5, (2, *nodes))
    return hydro.initial_state(Grid(shape, (0.1, 0.15)), *fields)


def assert_close(split, whole):
    for x, y in zip(jax.tree.leaves(split), jax.tree.leaves(whole), strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-11, atol=1e-11)


# With 58 rows of nodes, the last of three slabs is short, and two of eight devices have none.
START = stirred((57, 3))
INFLOW = hydro.Inflow(np.linspace(1, 2, 57), 1.0, np.linspace(0, 0.2, 58), np.linspace(-0.1, 0.4, 58))
FACES = [(Wall(), hydro.Outflow()), (INFLOW, Wall())]
SCHEME = with_arrays(hydro.Scheme(faces=FACES, cloverleaf_walls=True), START.grid, float)


def one_step(state, count, engine="xla"):
    arguments = SCHEME, np.float64(9), np.True_, 0, engine
    if count is None:
        return take_step(state, *arguments)[0]
    slabs = _split.slabs_for(jax.devices()[:count], state.grid, SCHEME)
    return _split.join(slabs, _split.take_split_step(slabs, _split.split(slabs, state), *arguments)[0], SCHEME)


@functools.cache
def step_and_gradient(count):
    def loss(state):
        after = one_step(state, count)
        return (after.density * after.energy**2).sum() + (after.x_velocity * after.y_velocity).sum(), after

    gradient, after = quick_jit(jax.grad(loss, has_aux=True, allow_int=True))(START)
    return after, gradient.density, gradient.energy, gradient.x_velocity, gradient.y_velocity


@needs_eight_devices
def test_a_step_and_its_gradient_are_those_of_one_device():
    assert_close(step_and_gradient(8), step_and_gradient(None))


def test_the_kernels_step_a_slab():
    step = functools.partial(one_step, count=3, engine=_backend.choose_engine("auto", on_cpu="native"))
    assert_close(quick_jit(step)(START), step_and_gradient(None)[0])


@needs_eight_devices
def test_a_periodic_run_exchanges_only_halos_and_fails_in_the_same_cell():
    start, dt = stirred((88, 3)), np.float64(0.01)
    inflow = hydro.Inflow(np.linspace(1, 2, 88), 1.0, y_velocity=np.linspace(0.1, 0.4, 89))

    def run(state, dt, devices):
        # Conserving energy, with CloverLeaf's viscosity, gives a step its longest reach.
        scheme = hydro.Scheme(
            faces=[Periodic(), (inflow, hydro.Outflow())],
            fixed_dt=dt,
            cloverleaf_viscosity=True,
            eos=lambda rho, e: (0.4 + dt) * rho * e,
        )
        result = hydro.run(state, scheme, steps=5, observe=hydro.summarize, devices=devices, throw=False)
        return result.state.density, result.history, result.status

    split, whole = (
        quick_jit(functools.partial(run, devices=devices)).lower(start, dt).compile()
        for devices in (jax.devices(), None)
    )
    assert_close(split(start, dt)[:2], whole(start, dt)[:2])
    assert split(start, dt)[2].ok
    assert {kind for kind, _ in messages(split)} == {"collective-permute", "all-reduce"}
    assert max(size for _, size in messages(split)) <= 12 * 4  # One slab's nodes, as they are first dealt out.
    failures = []
    for program in (split, whole):
        with pytest.raises(ConvergenceError, match="in cell") as failure:
            program(start, 20 * dt)[2].raise_if_failed()
        failures.append(str(failure.value))
    assert failures[0] == failures[1]


def test_refusals():
    with pytest.raises(InputError, match="devices must"):
        hydro.step(START, devices=[])
    with pytest.raises(InputError, match="at least 7 cells"):
        hydro.step(stirred((3, 57)), devices=jax.devices())
