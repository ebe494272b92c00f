"""The grids here are tiny, so nearly all of the time goes on compiling."""

import jax
import pytest


@pytest.fixture(scope="session")
def quick_jit():
    """`jax.jit` without the optimisations that only pay on large arrays."""
    options = {"xla_backend_optimization_level": 0}
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    return lambda function: jax.jit(function, compiler_options=options if jax.default_backend() == "cpu" else None)
