"""Every kind of kernel, lowered for machines that need not be at hand."""

import re

import jax
import numpy as np
import pytest

from jaxsolvers import Grid, SphericalGrid, dispersion, eikonal, hydro, indexing, spiral
from jaxsolvers._kernels import _native
from jaxsolvers._kernels._native import Processor
from jaxsolvers.boundaries import Periodic, Wall
from jaxsolvers.eikonal.internal import picked_times

AVX2 = Processor("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma")
NEON = Processor("aarch64-unknown-linux-gnu", "generic", "+neon")
FROM_THE_C_LIBRARY = r"calloc|free|sched_yield|mem(set|cpy|move)|(sin|cos|sincos|exp|log|atan2|fmod)f?"

SHELL = SphericalGrid((9, 10, 11), (0, 40), (50, 51), (10, 11))
PLANE = Grid((37, 75))


def ones(grid, dtype, *leading):
    return np.ones((*leading, *grid.shape), dtype)


def tiles(dtype, backend):
    def total(slowness):
        return eikonal.solve(SHELL, slowness, [(9, 50.5, 10.5)], backend=backend, throw=False).times.sum()

    def with_picks(slowness):
        ends, pairs = np.array([(9, 50.5, 10.5)], dtype), np.zeros((1, 2), np.int32)
        picks, jacobian = jax.linearize(lambda s: picked_times(SHELL, s, None, ends, ends, pairs)[0], slowness)
        return jax.value_and_grad(total)(slowness), jax.linear_transpose(jacobian, slowness)(picks), jacobian(slowness)

    return with_picks if backend == "native" else jax.value_and_grad(total), ones(SHELL, dtype)


def sweeps(dtype, backend):
    def total(slowness):
        return eikonal.sweep(PLANE, slowness, np.ones((9, 2)), backend=backend, throw=False).times.sum()

    return jax.value_and_grad(total), ones(PLANE, dtype)


def gas(dtype, backend):
    cloverleaf = dtype == np.float64
    faces = [Wall(), Periodic()] if cloverleaf else [(hydro.Inflow(1.0, 1.0, 0.5), hydro.Outflow()), Wall()]
    scheme = hydro.Scheme(faces=faces, conserve_energy=not cloverleaf, cloverleaf_viscosity=cloverleaf)
    start = hydro.initial_state(PLANE, ones(PLANE, dtype), ones(PLANE, dtype))
    return lambda state: hydro.run(state, scheme, steps=3, backend=backend, throw=False), start


def spirals(dtype, backend):
    def both(state):
        medium = spiral.Medium(PLANE, spiral.Barkley(), faces=[Wall(), Periodic()])
        options = {"backend": backend, "throw": False}
        later = spiral.run(medium, state, dt=0.01, steps=3, method="euler", **options).state
        return spiral.moment_integrals(PLANE, state, later, later - state, centre=(18, 30), radius=9, **options)

    return both, ones(PLANE, dtype, 2)


def copies(dtype, backend):
    def all_three(arguments):
        indices, target, values = arguments
        options = {"check": False, "backend": backend}
        scattered = [
            scatter(target, indices, values, **options) for scatter in (indexing.scatter_add, indexing.scatter_set)
        ]
        return indexing.gather(target, indices, **options), scattered

    components = (3,) * (dtype == np.float64)
    return all_three, (
        np.zeros(2**17, np.int32),
        np.ones((8, *components), dtype),
        np.ones((2**17, *components), dtype),
    )


def modes(dtype, backend):
    def both(vs):
        options = {"backend": backend, "throw": False}
        return [
            dispersion.velocities([1, 2], [3], 2 * vs, vs, 1, wave=w, **options).phase for w in ("rayleigh", "love")
        ]

    return both, np.ones((3, 2), dtype)


# With the fewest different kernels that each must launch.
JOBS = {tiles: 3, sweeps: 3, gas: 8, spirals: 2, copies: 3, modes: 2}
FLOATS = [np.float32, np.float64]


@pytest.fixture
def forgetting():
    """What is traced here for another machine must not be run on this one."""
    jax.clear_caches()
    yield
    jax.clear_caches()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("job", JOBS)
def test_kernels_lower_for_cuda(lower_for_cuda, job, dtype):
    text = lower_for_cuda(*job(dtype, "pallas"))
    assert text.count("@mosaic_gpu") >= JOBS[job]
    assert "callback" not in text


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the kernels would be laid out for the GPU")
@pytest.mark.parametrize(("processor", "dtype"), [(AVX2, np.float64), (NEON, np.float32)], ids=["avx2", "neon"])
@pytest.mark.parametrize("job", JOBS)
def test_code_uses_the_vectors_of_its_processor_and_nothing_more(forgetting, monkeypatch, job, processor, dtype):
    kernels = {}
    monkeypatch.setattr(Processor, "host", lambda: processor)
    monkeypatch.setattr(_native, "_registered", lambda kernel: kernels.setdefault(kernel.name, kernel).name)
    function, argument = job(dtype, "native")
    jax.jit(function).lower(argument)
    assert len(kernels) >= JOBS[job]

    modules = [_native.optimised(_native.module_text(kernel, processor), processor) for kernel in kernels.values()]
    code = "".join(processor.machine().emit_assembly(module) for module in modules)
    if processor == AVX2:
        assert re.search(r"v(add|mov[au])pd\s.*%ymm", code)
        assert not re.search(r"%zmm|%k[0-7]|%[xy]mm(1[6-9]|[23]\d)", code)  # These registers come with AVX-512.
        called = re.findall(r"movabsq\s+\$([a-z_]\w*),", code)
    else:
        assert re.search(r"fadd\s+v\d+\.4s", code)
        assert not re.search(r"\bz\d+\.|\s(ldadd|cas)\w*\s", code)  # Nor does every AArch64 have SVE, or LSE's atomics.
        called = re.findall(r"(?:\sbl\s+|:abs_g3:)([a-z_][\w.]*)", code)
    missing = set(called) - set(re.findall(r"^([\w.]+):", code, re.MULTILINE))
    assert "calloc" in missing
    assert [name for name in missing if not re.fullmatch(FROM_THE_C_LIBRARY, name)] == []
