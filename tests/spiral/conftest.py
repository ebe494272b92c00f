"""The grids here are small, so nearly all of the time goes on compiling."""

import jax
import numpy as np
import pytest

from jaxsolvers import Grid, spiral


def compiled(function, optimisation):
    options = {"xla_backend_optimization_level": optimisation}
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    return jax.jit(function, compiler_options=options if jax.default_backend() == "cpu" else None)


@pytest.fixture(scope="session")
def quick_jit():
    """`jax.jit` without the optimisations that only pay in long runs."""
    return lambda function: compiled(function, 0)


@pytest.fixture(scope="session")
def long_jit():
    """`jax.jit` with only the cheap optimisations."""
    return lambda function: compiled(function, 1)


@pytest.fixture(scope="session")
def medium():
    """FitzHugh-Nagumo's spiral, on a coarse oblong grid whose middle is not at the origin."""
    return spiral.Medium(Grid((61, 67), spacing=(0.45, 0.4), origin=(-3.0, 2.0)), spiral.FitzHughNagumo())


@pytest.fixture(scope="session")
def run_in_laboratory(medium, long_jit):
    """About seven turns, for a given eps and start."""

    @long_jit
    def run(eps, start):
        changed = spiral.Medium(medium.grid, spiral.FitzHughNagumo(eps=eps))
        options = {"every": 10, "method": "rk3", "snapshots": True, "tips": 2, "throw": False}
        return spiral.run(changed, start, dt=0.04, steps=2000, **options)

    return lambda eps, start: jax.device_get(run(eps, np.asarray(start)))


@pytest.fixture(scope="session")
def laboratory(medium, run_in_laboratory):
    """From a wave that is broken where the core will drift to the middle."""
    result = run_in_laboratory(0.3, spiral.broken_wave(medium, at=(11.5, 20.5)))
    result.status.raise_if_failed()
    return result
