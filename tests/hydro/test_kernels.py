"""The Pallas kernels against the plain JAX that specifies them."""

import jax
import numpy as np
import pytest

from jaxsolvers import Grid, _backend, hydro
from jaxsolvers.boundaries import Periodic, Wall
from jaxsolvers.hydro._scheme import with_dtype
from jaxsolvers.hydro._step import take_step

pytestmark = pytest.mark.brief

needs_gpu = pytest.mark.skipif(not _backend.has_recent_gpu(), reason="needs a GPU")


def stirred(shape, dtype):
    rng, nodes = np.random.default_rng(0), (shape[0] + 1, shape[1] + 1)
    fields = *rng.uniform(0.5, 2, (2, *shape)), *rng.uniform(-0.5, 0.5, (2, *nodes))
    return hydro.initial_state(Grid(shape, (0.1, 0.15)), *(field.astype(dtype) for field in fields))


def assert_close(ours, plain, tolerance):
    for x, y in zip(jax.tree.leaves(ours), jax.tree.leaves(plain), strict=True):
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("walls", "first_axis"),
    [pytest.param(("cloverleaf", "periodic"), 0, marks=needs_gpu), (("mirror", "cloverleaf"), 1)],
)
def test_a_step_equals_plain_jax_and_a_failed_one_changes_nothing(quick_jit, monkeypatch, walls, first_axis):
    monkeypatch.setattr("jaxsolvers.hydro._step.walls_of", lambda _: walls)  # Two kinds in one compilation.

    @quick_jit
    def both(state, dt):
        scheme = with_dtype(
            hydro.Scheme(min_dt=dt, cloverleaf_viscosity=first_axis == 0, conserve_energy=first_axis == 1),
            float,
        )
        engines = _backend.choose_engine("pallas"), "xla"
        return [take_step(state, scheme, np.float64(9), np.True_, first_axis, engine) for engine in engines]

    start = stirred((19, 37), np.float64)  # Several tiles, and the last one only partly used.
    ours, plain = both(start, 0.0)
    assert ours[0].step == 1
    assert_close(ours, plain, 1e-12)
    (state, fault), _ = both(start, 1.0)
    assert fault.happened
    assert_close(state, start, 0)


@pytest.mark.parametrize("cloverleaf", [False, True])
def test_a_run_lowers_for_cuda(lower_for_cuda, cloverleaf):
    scheme = hydro.Scheme(faces=[Wall(), Periodic()], conserve_energy=not cloverleaf, cloverleaf_viscosity=cloverleaf)
    text = lower_for_cuda(lambda state: hydro.run(state, scheme, steps=3, throw=False), stirred((37, 300), np.float32))
    assert text.count("mosaic_gpu") >= 16


@needs_gpu
@pytest.mark.parametrize(("shape", "dtype", "tolerance"), [((37, 301), np.float32, 1e-3), ((50, 1), np.float64, 1e-10)])
def test_a_run_on_the_gpu_equals_plain_jax(shape, dtype, tolerance):
    start, scheme = stirred(shape, dtype), hydro.Scheme(faces=[Periodic(), Wall()])
    assert_close(*(hydro.run(start, scheme, steps=3, backend=name).state for name in ("pallas", "xla")), tolerance)


@needs_gpu
def test_the_gpu_reports_the_same_failure():
    start, scheme = stirred((37, 301), np.float64), hydro.Scheme(fixed_dt=0.04)
    ours, plain = (hydro.run(start, scheme, steps=50, backend=name, throw=False) for name in ("pallas", "xla"))
    assert not ours.status.ok
    assert_close((ours.state, ours.status), (plain.state, plain.status), 1e-8)


@needs_gpu
def test_a_batch_of_derivatives_on_the_gpu_equals_finite_differences():
    start = stirred((37, 53), np.float64)

    def kinetic_energy(gamma):
        scheme = hydro.Scheme(eos=hydro.IdealGas(gamma))
        return hydro.summarize(hydro.run(start, scheme, end_time=0.02, backend="pallas").state).kinetic_energy

    values, slopes = jax.jit(jax.vmap(lambda x: jax.jvp(kinetic_energy, (x,), (1.0,))))(1.4 + np.array([-1e-8, 1e-8]))
    np.testing.assert_allclose(slopes, np.diff(values)[0] / 2e-8, rtol=1e-4)
