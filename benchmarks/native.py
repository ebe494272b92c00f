"""Native kernels beside plain JAX on a CPU, for every solver that has both but `eikonal.solve`.

taskset -c 0 python -m benchmarks.native hydro euler integrals sweep-16 gather add set   # CPU time on one core
python -m benchmarks.native hydro --gradient --dtype float64                          # wall time on all cores
"""

import argparse
import functools
import itertools
import time
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsolvers import Grid, SphericalGrid, eikonal, hydro, indexing, spiral
from jaxsolvers._backend import cpu_cores

jax.config.update("jax_enable_x64", True)

Job = tuple[Callable[..., Array], list[Any]]  # A function of a backend and of these arguments, and the arguments.


def blast(cells: int, dtype: str) -> Job:
    """20 steps."""
    grid = Grid((cells, cells), 1 / cells)
    x, y = np.meshgrid(*grid.axes, indexing="ij")
    energy = (1 + 5 * np.exp(-50 * ((x - 0.6) ** 2 + (y - 0.4) ** 2))).astype(dtype)

    def job(backend: Any, energy: Array, start: hydro.State) -> Array:
        start = eqx.tree_at(lambda state: state.energy, start, energy)
        return hydro.run(start, steps=20, backend=backend, throw=False).state.density

    return job, [energy, hydro.initial_state(grid, density=np.ones_like(energy), energy=energy)]


def euler(nodes: int, dtype: str) -> Job:
    """100 steps."""
    medium = spiral.Medium(Grid((nodes, nodes), 0.2), spiral.Barkley())

    def job(backend: Any, state: Array) -> Array:
        return spiral.run(medium, state, dt=0.004, steps=100, method="euler", backend=backend, throw=False).state

    return job, [spiral.broken_wave(medium).astype(dtype)]


def integrals(nodes: int, dtype: str) -> Job:
    grid = Grid((nodes, nodes), 2 / (nodes - 1), -1)

    def job(backend: Any, *fields: Array) -> Array:
        return jnp.column_stack(spiral.moment_integrals(grid, *fields, centre=(0, 0), radius=0.9, backend=backend))

    return job, list(np.random.default_rng(0).random((3, 2, nodes, nodes)).astype(dtype))


def sweep(count: int, nodes: int, dtype: str) -> Job:
    grid = SphericalGrid((nodes,) * 3, (0, 100), (29.5, 30.5), (99.5, 100.5))
    slowness = np.broadcast_to(1 / (5 + 0.03 * grid.axes[0])[:, None, None], grid.shape).astype(dtype)
    sources = np.random.default_rng(0).uniform((12, 29.62, 99.62), (88, 30.38, 100.38), (count, 3))

    def job(backend: Any, slowness: Array) -> Array:
        return eikonal.sweep(grid, slowness, sources, tolerance=1e-4, backend=backend, throw=False).times

    return job, [slowness]


def copy(operation: Callable[..., Array], count: int, dtype: str) -> Job:
    """At random, with eight indices for each entry."""
    rng = np.random.default_rng(0)
    target, values = rng.random(count // 8).astype(dtype), rng.random(count).astype(dtype)

    def job(backend: Any, target: Array, indices: Array, values: Array) -> Array:
        arguments = (target, indices) if operation is indexing.gather else (target, indices, values)
        return operation(*arguments, check=False, backend=backend)

    return job, [target, rng.integers(0, count // 8, count, np.int32), values]


CASES: dict[str, tuple[Callable[[int, str], Job], tuple[int, ...]]] = {
    "hydro": (blast, (60, 960)),
    "euler": (euler, (101, 1001)),
    "integrals": (integrals, (101, 1001)),
    "sweep-1": (functools.partial(sweep, 1), (17, 41)),
    "sweep-16": (functools.partial(sweep, 16), (17, 41)),
    "gather": (functools.partial(copy, indexing.gather), (10**4, 10**7)),
    "add": (functools.partial(copy, indexing.scatter_add), (10**4, 10**7)),
    "set": (functools.partial(copy, indexing.scatter_set), (10**4, 10**7)),
}


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    clock = time.process_time if cpu_cores() == 1 else time.perf_counter
    start = clock()
    result = jax.block_until_ready(function())
    return clock() - start, result


def compare(name: str, size: int, dtype: str, gradient: bool) -> None:
    job, arguments = CASES[name][0](size, dtype)
    arguments, figures, results = jax.device_put(arguments), [], []
    for backend in ("xla", "native"):
        function = functools.partial(job, backend)
        if gradient:
            function = jax.grad(lambda *given, backend=backend: (job(backend, *given) ** 2).sum())
        compiling, program = timed(lambda function=function: jax.jit(function).lower(*arguments).compile())
        once, result = timed(functools.partial(program, *arguments))
        again = [timed(functools.partial(program, *arguments))[0] for _ in range(min(int(1 / once), 100))]
        figures.append(f"{backend} {1e3 * min([once, *again]):9.3f} ms, compiled in {compiling:4.1f} s")
        results.append(np.asarray(result))
    difference = np.abs(results[0] - results[1]).max() / np.abs(results[0]).max()
    print(f"{name:9} {size:8} {dtype}  {';  '.join(figures)};  {difference:.0e} apart", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=list(CASES))
    parser.add_argument("--dtype", nargs="+", default=["float32", "float64"])
    parser.add_argument("--size", nargs="+", type=int, help="in place of each case's small and large ones")
    parser.add_argument("--gradient", action="store_true")
    options = parser.parse_args()
    print(f"{cpu_cores()} of the CPU's cores, JAX {jax.__version__}")
    for name in options.cases:
        for size, dtype in itertools.product(options.size or CASES[name][1], options.dtype):
            compare(name, size, dtype, options.gradient)
