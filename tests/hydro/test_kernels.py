"""The kernels against the plain JAX that specifies them."""

import jax
import numpy as np
import pytest

from jaxsolvers import Grid, hydro
from jaxsolvers.boundaries import Periodic, Wall
from jaxsolvers.hydro._scheme import with_dtype
from jaxsolvers.hydro._step import take_step

pytestmark = pytest.mark.brief

NATIVE = "native" if jax.default_backend() == "cpu" else "pallas"


def stirred(shape, dtype):
    rng, nodes = np.random.default_rng(0), (shape[0] + 1, shape[1] + 1)
    fields = *rng.uniform(0.5, 2, (2, *shape)), *rng.uniform(-0.5, 0.5, (2, *nodes))
    return hydro.initial_state(Grid(shape, (0.1, 0.15)), *(field.astype(dtype) for field in fields))


def assert_close(ours, plain, tolerance):
    for x, y in zip(jax.tree.leaves(ours), jax.tree.leaves(plain), strict=True):
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("walls", "first_axis"), [(("cloverleaf", "periodic"), 0), (("mirror", "cloverleaf"), 1)])
def test_a_step_equals_plain_jax_and_a_failed_one_changes_nothing(quick_jit, monkeypatch, walls, first_axis):
    monkeypatch.setattr("jaxsolvers.hydro._step.walls_of", lambda _: walls)  # Two kinds in one compilation.
    monkeypatch.setattr("jaxsolvers.hydro._kernels._CELLS_FOR_A_FAST_PATH", 0)

    @quick_jit
    def each(state, dt):
        scheme = with_dtype(
            hydro.Scheme(min_dt=dt, cloverleaf_viscosity=first_axis == 0, conserve_energy=first_axis == 1),
            float,
        )
        engines = dict.fromkeys(["xla", "pallas", NATIVE])
        return [take_step(state, scheme, np.float64(9), np.True_, first_axis, engine) for engine in engines]

    start = stirred((19, 37), np.float64)  # Several tiles, and the last one only partly used.
    plain, *kernels = each(start, 0.0)
    for ours in kernels:
        assert ours[0].step == 1
        assert_close(ours, plain, 1e-12)
    for state, fault in each(start, 1.0)[1:]:
        assert fault.happened
        assert_close(state, start, 0)


@pytest.mark.parametrize(("shape", "dtype", "tolerance"), [((37, 301), np.float32, 1e-3), ((50, 1), np.float64, 1e-10)])
def test_a_run_equals_plain_jax(shape, dtype, tolerance):
    start, scheme = stirred(shape, dtype), hydro.Scheme(faces=[Periodic(), Wall()])
    assert_close(*(hydro.run(start, scheme, steps=3, backend=name).state for name in ("auto", "xla")), tolerance)


def test_the_kernels_report_the_same_failure():
    start, scheme = stirred((37, 301), np.float64), hydro.Scheme(fixed_dt=0.04)
    ours, plain = (hydro.run(start, scheme, steps=50, backend=name, throw=False) for name in ("pallas", "xla"))
    assert not ours.status.ok
    assert_close((ours.state, ours.status), (plain.state, plain.status), 1e-8)


def test_a_batch_of_derivatives_equals_finite_differences():
    start = stirred((37, 53), np.float64)

    def kinetic_energy(gamma):
        scheme = hydro.Scheme(eos=hydro.IdealGas(gamma))
        return hydro.summarize(hydro.run(start, scheme, end_time=0.02).state).kinetic_energy

    values, slopes = jax.jit(jax.vmap(lambda x: jax.jvp(kinetic_energy, (x,), (1.0,))))(1.4 + np.array([-1e-8, 1e-8]))
    np.testing.assert_allclose(slopes, np.diff(values)[0] / 2e-8, rtol=1e-4)
