"""Time the Darcy solver on SPE10 and on log-normal cubes, in float64 to a relative residual of 1e-8.

    python benchmarks/darcy_speed.py layer whole gradient pyamg --data spe10_model2_perm.npz
    python benchmarks/darcy_speed.py cubes anisotropy large

Every time includes assembly and set-up. On a CPU it is the process's CPU time, so pin the process to one core.
"""

import argparse
import resource
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy.ndimage
import scipy.sparse

from jaxsolvers import Grid, darcy
from jaxsolvers.boundaries import Dirichlet, Wall

jax.config.update("jax_enable_x64", True)
ON_CPU = jax.default_backend() == "cpu"
clock = time.process_time if ON_CPU else time.perf_counter


def timed(function: Callable[..., Any], *args: Any, repeats: int = 1) -> tuple[Any, float]:
    """The result, and the median time."""
    seconds = []
    for _ in range(repeats):
        begin = clock()
        result = jax.block_until_ready(function(*args))
        seconds.append(clock() - begin)
    return result, float(np.median(seconds))


def compiled(name: str, function: Callable[..., Any], *args: Any) -> Any:
    program, seconds = timed(lambda: jax.jit(function).lower(*args).compile())
    memory = program.memory_analysis()
    size = memory.temp_size_in_bytes + memory.argument_size_in_bytes + memory.output_size_in_bytes
    print(f"{name}: traced and compiled in {seconds:.1f} s; buffers take {size / 1e9:.2f} GB", flush=True)
    return program


def solver(grid: Grid, axis: int = 1, rtol: float = 1e-8) -> Callable[..., darcy.Flow]:
    faces = [(Dirichlet(1.0), Dirichlet(0.0)) if a == axis else Wall() for a in range(grid.ndim)]
    return lambda permeability: darcy.steady(grid, permeability, faces, rtol=rtol)


def report(name: str, program: Any, permeability: Any) -> float:
    flow, seconds = timed(program, jax.device_put(permeability), repeats=options.repeats)
    balance = abs(flow.imbalance) / abs(flow.boundary_rates).max()
    print(
        f"{name}: {flow.iterations} iterations, residual {flow.residual:.1e}, imbalance {balance:.0e}, {seconds:.4f} s",
        flush=True,
    )
    return seconds


def spe10() -> tuple[Grid, tuple[np.ndarray, ...]]:
    data = np.load(options.data)
    kx = data["kx"].astype(float)
    return Grid(kx.shape, data["cell_size_m"]), (kx, kx, kx * data["kz_over_kx"])


def log_normal(n: int, smoothing: float = 2.0) -> np.ndarray:
    field = scipy.ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(n, n, n)), smoothing)
    return np.exp(2 * field / field.std())


def layer() -> None:
    grid, k = spe10()
    program = compiled("one layer", solver(Grid(grid.shape[:2], grid.spacing[:2])), k[0][..., 84])
    report("layer 84 along y", program, k[0][..., 84])


def whole() -> None:
    grid, k = spe10()
    for axis in options.axes:
        program = compiled("SPE10", solver(grid, axis), k)
        report(f"SPE10 along {'xyz'[axis]}", program, k)


def effective() -> None:
    grid, k = spe10()
    print("effective permeability in mD:", *(f"{darcy.effective_permeability(grid, k, a):.10g}" for a in range(3)))


def gradient() -> None:
    grid, k = spe10()
    k = jax.device_put(k)

    def loss(k: Any) -> jax.Array:
        return (solver(grid)(k).pressure ** 2).mean()

    programs = compiled("loss", loss, k), compiled("loss and gradient", jax.value_and_grad(loss), k)
    # Taking turns exposes both to the same load on the machine.
    value, both = np.median([[timed(p, k)[1] for p in programs] for _ in range(options.repeats)], 0)
    print(f"loss {value:.4f} s, with its gradient {both:.4f} s: {both / value:.2f} solves", flush=True)


def accuracy() -> None:
    """The gradient by every cell's log-permeability, along a random direction, against a central difference."""
    grid, k = spe10()
    direction = np.random.default_rng(0).normal(size=grid.shape)

    def loss(step: float, k: Any, rtol: float) -> jax.Array:
        return (solver(grid, rtol=rtol)(tuple(x * jax.numpy.exp(step * direction) for x in k)).pressure ** 2).mean()

    # The difference is a millionth of the loss, so its two solves must be far tighter than the one on trial.
    slope, tight = jax.jit(jax.grad(loss), static_argnums=2)(0.0, k, 1e-8), jax.jit(loss, static_argnums=2)
    difference = (tight(1e-3, k, 1e-13) - tight(-1e-3, k, 1e-13)) / 2e-3
    print(f"derivative {slope:.9g}, central difference {difference:.9g}: off by {abs(slope / difference - 1):.0e}")


def pyamg() -> None:
    """Its fastest setting on this model, on a matrix assembled here. The assembly is not timed."""
    from pyamg import ruge_stuben_solver

    grid, k = spe10()
    cell = np.arange(grid.size).reshape(grid.shape)
    halves = [np.moveaxis(2 * k[a] * np.prod(grid.spacing) / grid.spacing[a] ** 2, a, 0) for a in range(3)]
    cells = [np.moveaxis(cell, a, 0) for a in range(3)]
    upper = sum(
        scipy.sparse.csr_matrix(
            ((1 / (1 / t[:-1] + 1 / t[1:])).ravel(), (c[:-1].ravel(), c[1:].ravel())), (grid.size,) * 2
        )
        for t, c in zip(halves, cells)
    )

    def solve(matrix: Any, b: np.ndarray) -> int:
        residuals: list[float] = []
        ruge_stuben_solver(matrix, CF=("RS", {"second_pass": True})).solve(b, tol=1e-8, accel="cg", residuals=residuals)
        return len(residuals) - 1

    for axis in options.axes:
        b, outlet = np.zeros((2, grid.size))
        b[cells[axis][0]], outlet[cells[axis][-1]] = halves[axis][0], halves[axis][-1]
        matrix = (scipy.sparse.diags(b + outlet + (upper + upper.T) @ np.ones(grid.size)) - upper - upper.T).tocsr()
        iterations, seconds = timed(solve, matrix, b, repeats=options.repeats)
        print(f"PyAMG along {'xyz'[axis]}: {iterations} iterations, {seconds:.2f} s", flush=True)


def cubes() -> None:
    for n in (32, 64, 128):
        k = log_normal(n)
        program = compiled(f"{n}^3", solver(Grid(k.shape)), k)
        report(f"{n}^3, smoothed", program, k)
        report(f"{n}^3, uncorrelated", program, log_normal(n, 0.0))


def anisotropy() -> None:
    """One compiled program meets every case: the solver finds the strong axes as it runs."""
    k = log_normal(64)
    program = compiled("64^3", solver(Grid(k.shape)), (k, k, k))
    for strong in ("x", "y", "z", "xy", "xz", "yz"):
        report(f"1000 times stronger along {strong}", program, tuple(k * (1000 if a in strong else 1) for a in "xyz"))


def large() -> None:
    k = log_normal(256)
    report("256^3", compiled("256^3", solver(Grid(k.shape)), k), k)
    peak = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        if ON_CPU
        else jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    )
    print(f"peak memory {peak / 1e9:.1f} GB")


if __name__ == "__main__":
    cases = {f.__name__: f for f in (layer, whole, effective, gradient, accuracy, pyamg, cubes, anisotropy, large)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--data", default="../shared/data/spe10/spe10_model2_perm.npz")
    parser.add_argument("--axes", type=int, nargs="+", default=[1], help="of the flow through SPE10")
    parser.add_argument("--repeats", type=int, default=1 if ON_CPU else 7)
    options = parser.parse_args()
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    for case in options.cases:
        cases[case]()
