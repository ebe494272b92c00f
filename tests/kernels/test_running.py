"""Kernels where a user's program may put them."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

from jaxsolvers import Grid, eikonal

GRID = Grid((19, 23))
SLOWNESS = np.random.default_rng(0).uniform(1, 2, GRID.shape)
SOURCES, RECEIVERS = np.array([[2, 3], [10, 11.5]]), np.array([[15.0, 20], [1, 19]])


def times(slowness, sources=SOURCES):
    return eikonal.travel_times(GRID, slowness, sources, RECEIVERS, order=1, throw=False)[0]


def total_and_gradient(function, slowness=SLOWNESS):
    total, gradient = jax.value_and_grad(lambda s: function(s).sum())(slowness)
    return np.append(total, gradient)


@pytest.mark.brief
@pytest.mark.skipif(jax.device_count() < 2, reason="needs two devices")
def test_inside_a_users_own_shard_map():
    mesh = jax.sharding.Mesh(jax.devices()[:2], "shots")
    spread = jax.shard_map(
        times, mesh=mesh, in_specs=(jax.P(), jax.P("shots")), out_specs=jax.P("shots"), check_vma=False
    )
    found = total_and_gradient(jax.jit(lambda s: spread(s, SOURCES)))
    np.testing.assert_allclose(found, total_and_gradient(times), atol=1e-10)


@pytest.mark.brief
def test_without_jit():
    with jax.disable_jit():
        found = times(SLOWNESS)
    np.testing.assert_allclose(found, times(SLOWNESS), rtol=1e-11)


@pytest.mark.brief
def test_from_several_threads_that_also_compile_at_once():
    models, together = [(k + 1) * SLOWNESS.astype(np.float32) for k in range(4)], threading.Barrier(4)

    def repeatedly(slowness):
        together.wait()
        return [total_and_gradient(times, slowness) for _ in range(10)]

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(repeatedly, models))
    for results, slowness in zip(found, models):
        np.testing.assert_allclose(results, [total_and_gradient(times, slowness)] * 10, rtol=1e-5, atol=1e-6)


ON_SOME_CORES = """
import os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
import jax, numpy as np
from jaxsolvers import Grid, eikonal

rng = np.random.default_rng(0)
grid = Grid((61, 53, 47))  # Large enough for cores to share one source.
slowness, (sources, receivers) = rng.uniform(1, 2, grid.shape).astype("float32"), rng.uniform(0, 46, (2, 5, 3))
times, pull = jax.vjp(jax.jit(lambda s: eikonal.travel_times(grid, s, sources, receivers)), slowness)
np.save(sys.argv[2], np.append(times, pull(times)))
"""


@pytest.mark.skipif(len(getattr(os, "sched_getaffinity", str)(0)) < 2, reason="needs two cores, and Linux")
def test_the_digits_do_not_depend_on_the_cores(tmp_path):
    for cores in "12":
        call = [sys.executable, "-c", ON_SOME_CORES, cores, tmp_path / cores]
        subprocess.run(call, env=os.environ | {"JAX_PLATFORMS": "cpu"}, check=True)
    one, two = (np.load(tmp_path / f"{cores}.npy") for cores in "12")
    assert np.isfinite(one).all() and np.count_nonzero(one) > 1000
    np.testing.assert_array_equal(one, two)


# Each of the two long solves would take hours.
INTERRUPTED = """
import signal, sys, threading, time
import jax, numpy as np
from jaxsolvers import Grid, eikonal

def times(slowness, sources, throw=True):
    return eikonal.travel_times(Grid(slowness.shape), slowness, sources, [(4, 5)], order=1, throw=throw)

def interrupt_the_wait():
    while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "awaited":
        time.sleep(0.01)
    signal.raise_signal(signal.SIGINT)

slowness, sources = np.ones((1001, 1001), "float32"), np.ones((10**6, 2))
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt_the_wait).start()
try:
    times(slowness, sources)
except KeyboardInterrupt:
    print(round(float(times(slowness, sources[:1])[0, 0]), 3))
# JAX may run a program that can raise on the calling thread, which then hears nothing.
running = jax.jit(times, static_argnums=2)(slowness, sources, False)
signal.raise_signal(signal.SIGINT)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs native kernels")
def test_ctrl_c_stops_a_solve_and_the_next_one_works():
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED], env=environment, capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stdout) == (-signal.SIGINT, "5.0\n"), done.stderr
    assert "KeyboardInterrupt" in done.stderr
