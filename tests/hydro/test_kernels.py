"""The kernels against the plain JAX that specifies them."""

import dataclasses

import jax
import numpy as np
import pytest

from jaxsolvers import ConvergenceError, Grid, hydro
from jaxsolvers.boundaries import Periodic, Wall
from jaxsolvers.hydro._scheme import with_arrays
from jaxsolvers.hydro._step import impose_faces, take_step

pytestmark = pytest.mark.brief

NATIVE = "native" if jax.default_backend() == "cpu" else "pallas"


def stirred(shape, dtype):
    rng, nodes = np.random.default_rng(0), (shape[0] + 1, shape[1] + 1)
    fields = *rng.uniform(0.5, 2, (2, *shape)), *rng.uniform(-0.5, 0.5, (2, *nodes))
    return hydro.initial_state(Grid(shape, (0.1, 0.15)), *(field.astype(dtype) for field in fields))


def assert_close(ours, plain, tolerance):
    for x, y in zip(jax.tree.leaves(ours), jax.tree.leaves(plain), strict=True):
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance)


def inflow(cells):
    """Gas enters through some of the face, and leaves through the rest."""
    rng = np.random.default_rng(cells)
    return hydro.Inflow(*rng.uniform(0.5, 2, (2, cells)), *rng.uniform(-0.5, 0.5, (2, cells + 1)))


CLOVERLEAF = {"cloverleaf_walls": True, "cloverleaf_viscosity": True, "conserve_energy": False}


@pytest.mark.parametrize(
    ("options", "first_axis"),
    [
        ({"faces": [Wall(), Periodic()], **CLOVERLEAF}, 0),
        ({"faces": [(Wall(), inflow(37)), (inflow(19), hydro.Outflow())]}, 1),
    ],
    ids=["cloverleaf", "open"],
)
def test_a_step_equals_plain_jax_and_a_failed_one_changes_nothing(quick_jit, monkeypatch, options, first_axis):
    monkeypatch.setattr("jaxsolvers.hydro._kernels._CELLS_FOR_A_FAST_PATH", 0)

    @quick_jit
    def each(state, dt):
        scheme = with_arrays(hydro.Scheme(min_dt=dt, **options), state.grid, float)
        engines = dict.fromkeys(["xla", "pallas", NATIVE])
        return [take_step(state, scheme, np.float64(9), np.True_, first_axis, engine) for engine in engines]

    start = stirred((19, 37), np.float64)  # Several tiles, and the last one only partly used.
    start = impose_faces(start, with_arrays(hydro.Scheme(**options), start.grid, float))
    plain, *kernels = each(start, 0.0)
    for ours in kernels:
        assert ours[0].step == 1
        assert_close(ours, plain, 1e-12)
    for state, fault in each(start, 1.0)[1:]:
        assert fault.happened
        assert_close(state, start, 0)
    broken = dataclasses.replace(start, density=start.density.at[11, 33].set(-1))
    (report,) = {int(fault.report) for _, fault in each(broken, 0.0)}
    assert report > 0


@pytest.mark.parametrize(
    ("shape", "faces", "dtype", "tolerance"),
    [
        ((37, 301), [(inflow(301), Wall()), (hydro.Outflow(), Wall())], np.float32, 1e-3),
        ((50, 1), [Periodic(), Wall()], np.float64, 1e-10),
    ],
    ids=["box", "tube"],
)
def test_a_run_equals_plain_jax_and_fails_in_the_same_cell(shape, faces, dtype, tolerance):
    def runs(dt):
        scheme = hydro.Scheme(faces=faces, fixed_dt=dt)
        return [
            hydro.run(stirred(shape, dtype), scheme, steps=3, backend=name, throw=False) for name in ("auto", "xla")
        ]

    ours, plain = runs(0.01)
    assert ours.status.ok
    assert_close(ours.state, plain.state, tolerance)
    messages = []
    for result in runs(0.5):
        with pytest.raises(ConvergenceError, match="volume in cell") as failure:
            result.status.raise_if_failed()
        messages.append(str(failure.value))
    assert messages[0] == messages[1]
