"""Compiling small programs quickly, and reading what they keep on a device and move between devices."""

import math
import re

import jax
import pytest

needs_eight_devices = pytest.mark.skipif(jax.device_count() < 8, reason="needs eight devices")

_SHAPE = re.compile(r"\b(?:[fsu]\d+|pred)\[([\d,]*)\]")
_COLLECTIVE = re.compile(r" = (.*?) (all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)(?:-start)?\(")


def quick_jit(function):
    """`jax.jit` without the optimisations that only pay on large arrays."""
    options = {"xla_backend_optimization_level": 0}
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    return jax.jit(function, compiler_options=options if jax.devices()[0].platform == "cpu" else None)


def shapes(text):
    return [tuple(int(n) for n in dims.split(",") if n) for dims in _SHAPE.findall(text)]


def messages(compiled):
    """The kind of each collective operation, and the size of the largest array that it gives a device."""
    return [(kind, max(map(math.prod, shapes(result)))) for result, kind in _COLLECTIVE.findall(compiled.as_text())]
