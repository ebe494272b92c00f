"""Speed, memory and accuracy of Lax-Friedrichs sweeps in float32.

    python benchmarks/sweeps.py NODES SOURCES [weno3] [first] [gradient] [xla]

The case is a spherical box of NODES³ nodes, in which the speed rises linearly along the vertical at its middle.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsolvers import SphericalGrid, eikonal

RISE = 0.03  # Of the speed with depth, per second.
JOBS = {"weno3": {}, "first": {"stencil": "first"}, "gradient": {}, "xla": {"backend": "xla"}}


def cartesian(depth: Any, latitude: Any, longitude: Any) -> np.ndarray:
    north, east = np.radians(latitude), np.radians(longitude)
    direction = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    return np.stack([(6371 - depth) * part for part in direction], -1)


def speed(place: np.ndarray) -> np.ndarray:
    return 5 + RISE * (6371 - place @ cartesian(6370, 30, 100))


def measure(f: Callable[[jax.Array], Any], slowness: jax.Array) -> tuple[Any, float, int]:
    """The result, the seconds that a second run takes, and the bytes that the program needs."""
    program = jax.jit(f).lower(slowness).compile()
    jax.block_until_ready(program(slowness))
    begin = time.perf_counter()
    result = jax.block_until_ready(program(slowness))
    seconds, memory = time.perf_counter() - begin, program.memory_analysis()
    return result, seconds, memory.argument_size_in_bytes + memory.temp_size_in_bytes + memory.output_size_in_bytes


def main(nodes: int, count: int, jobs: list[str]) -> None:
    grid = SphericalGrid((nodes,) * 3, (0, 100), (29.5, 30.5), (99.5, 100.5))
    places = cartesian(*np.meshgrid(*grid.axes, indexing="ij"))
    slowness = jnp.asarray(1 / speed(places), jnp.float32)
    sources = np.random.default_rng(0).uniform((12, 29.62, 99.62), (88, 30.38, 100.38), (count, 3))
    sources[0] = 30.3, 30.02, 99.97
    origin = cartesian(*sources[0])
    exact = np.arccosh(1 + RISE**2 * ((places - origin) ** 2).sum(-1) / (2 * speed(origin) * speed(places))) / RISE
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}, {nodes}³ nodes, {count} sources")

    for job in jobs:

        def solve(s: jax.Array, job: str = job) -> eikonal.SweepSolution:
            return eikonal.sweep(grid, s, sources, tolerance=1e-4, throw=False, **JOBS[job])

        if job == "gradient":
            gradient, seconds, memory = measure(jax.grad(lambda s: solve(s).at([[2.0, 29.7, 100.3]]).sum()), slowness)
            remark = f"finite: {bool(jnp.isfinite(gradient).all())}"
        else:
            solution, seconds, memory = measure(solve, slowness)
            solution.status.raise_if_failed()
            iterations, error = solution.iterations, np.abs(solution.times[0] - exact)
            remark = (
                f"{iterations.min()} to {iterations.max()} iterations; the first source takes {iterations[0]}, "
                f"with error {error.mean():.2e} s mean, {error.max():.2e} s max"
            )
        print(f"{job}: {1e3 * seconds / count:.1f} ms and {memory / count / 1e9:.3f} GB a source; {remark}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= set(JOBS):
        sys.exit(__doc__)
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:] or list(JOBS))
