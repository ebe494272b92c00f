"""Speed, accuracy and memory of travel times, through the public functions.

    python benchmarks/eikonal.py gpu | memory | cores | accuracy | marmousi FILE

`accuracy` needs eikonalfm. Limit the cores with `taskset`.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsolvers import Grid, eikonal


def speed(n: int, axes: int, rough: bool) -> np.ndarray:
    """v = 1 + 2z on the unit square or cube, with or without a 30 % chequer of four waves a side."""
    x = np.meshgrid(*[np.linspace(0, 1, n)] * axes, indexing="ij", sparse=True)
    chequer = np.prod(np.broadcast_arrays(*[np.sin(8 * np.pi * c) for c in x]), axis=0)
    return (1 + 2 * x[-1]) * (1 + 0.3 * rough * chequer)


def source_nodes(n: int, axes: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(n // 8, n - n // 8, (count, axes))


def case(n: int, axes: int, count: int, rough: bool) -> tuple[Grid, jax.Array, jax.Array]:
    slowness, sources = 1 / speed(n, axes, rough), source_nodes(n, axes, count) / (n - 1)
    return Grid((n,) * axes, 1 / (n - 1)), jnp.asarray(slowness, jnp.float32), jnp.asarray(sources, jnp.float32)


def seconds(f: Callable[..., Any], *arguments: Any, repeats: int = 25) -> float:
    """The median, after compiling and a second's warm-up, in which an idle GPU raises its clocks."""
    jax.block_until_ready(f(*arguments))
    warm = time.perf_counter() + 1
    while time.perf_counter() < warm:
        jax.block_until_ready(f(*arguments))
    spans = []
    for _ in range(repeats):
        begin = time.perf_counter()
        jax.block_until_ready(f(*arguments))
        spans.append(time.perf_counter() - begin)
    return statistics.median(spans)


def first_order(grid: Grid, slowness: jax.Array, sources: jax.Array) -> jax.Array:
    return eikonal.solve(grid, slowness, sources, order=1).times


def second_order(grid: Grid, slowness: jax.Array, sources: jax.Array) -> jax.Array:
    return eikonal.solve(grid, slowness, sources, order=2).times


def anisotropic(grid: Grid, slowness: jax.Array, sources: jax.Array) -> jax.Array:
    anisotropy = eikonal.Anisotropy(xi=0.05 * slowness, eta=-0.04 * slowness, zeta=0.02)
    return eikonal.solve(grid, slowness, sources, order=1, anisotropy=anisotropy).times


with_gradient = jax.jit(jax.value_and_grad(lambda *arguments: first_order(*arguments).sum(), argnums=1))

GPU_CASES = [
    (first_order, 128, 3, 32),
    (first_order, 128, 3, 1),
    (first_order, 256, 3, 8),
    (first_order, 2048, 2, 32),
    (with_gradient, 128, 3, 32),
    (second_order, 128, 3, 32),
    (anisotropic, 128, 3, 32),
]


def gpu() -> None:
    print("ms per source, smooth / rough")
    for f, n, axes, count in GPU_CASES:
        smooth, rough = (1e3 * seconds(f, *case(n, axes, count, rough)) / count for rough in (False, True))
        name = "with_gradient" if f is with_gradient else f.__name__
        print(f"{n}^{axes} x {count:2} {name:13} {smooth:.3f} / {rough:.3f}", flush=True)


def memory() -> None:
    grid, slowness, sources = case(256, 3, 1000, True)
    receivers = np.random.default_rng(1).uniform(0, 1, (100, 3))
    both = jax.jit(jax.value_and_grad(lambda s: eikonal.travel_times(grid, s, sources, receivers).sum()))
    both = both.lower(slowness).compile()
    begin = time.perf_counter()
    total, gradient = jax.block_until_ready(both(slowness))
    span, peak = time.perf_counter() - begin, jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    print(f"256^3 x 1000, second order, with gradient: {span:.1f} s, peak {peak / 1e9:.1f} GB")
    print(f"sum(s dT/ds) / T = {(slowness * gradient).sum() / total:.6f}")


def fast_marching(velocity: np.ndarray, source: np.ndarray, order: int) -> np.ndarray:
    import eikonalfm

    steps, node = (1 / (len(velocity) - 1),) * velocity.ndim, tuple(source)
    distance = eikonalfm.distance(velocity.shape, steps, node, indexing="ij")
    return eikonalfm.factored_fast_marching(velocity, node, steps, order) * distance


def cores() -> None:
    """A batch on the cores that `taskset` allows: by default, and with JAX_NUM_CPU_DEVICES set, on those devices."""
    devices = jax.devices() if jax.device_count() > 1 else None
    span = seconds(lambda *a: eikonal.solve(*a, order=1, devices=devices).times, *case(128, 3, 8, False), repeats=3)
    print(f"128^3 x 8, first order, {jax.device_count()} devices: {span / 8:.2f} s per source")


def accuracy() -> None:
    def errors(n: int, rough: bool, reference: np.ndarray) -> str:
        found = [np.abs(f(*case(n, 3, 1, rough))[0] - reference).mean() for f in (first_order, second_order)]
        return f"{n}^3 {'rough' if rough else 'smooth'}: first order {found[0]:.2e}, second {found[1]:.2e}"

    for n in (32, 64, 128):
        source, velocity = source_nodes(n, 3, 1)[0], speed(n, 3, False)
        squared = sum((i - at) ** 2 for i, at in zip(np.indices(velocity.shape), source)) / (n - 1) ** 2
        print(errors(n, False, np.arccosh(1 + 2 * squared / (velocity[tuple(source)] * velocity)) / 2), flush=True)
    print(errors(128, True, fast_marching(speed(255, 3, True), 2 * source, 2)[::2, ::2, ::2]))


def marmousi(file: str) -> None:
    """Refine the grid under one piecewise-linear slowness, of 10 m cells, and compare with the finest."""
    coarse, times = 1 / np.load(file), {}
    for refine in (8, 4, 2, 1):
        grid = Grid([(n - 1) * refine + 1 for n in coarse.shape], 10 / refine)
        slowness = jax.scipy.ndimage.map_coordinates(coarse, list(np.indices(grid.shape) / refine), 1, "nearest")
        for order in (2,) if refine == 8 else (1, 2):
            times[refine, order] = eikonal.solve(grid, slowness, [(0, 3000)], order=order).times[0, ::refine, ::refine]
            difference = 1e3 * np.abs(times[refine, order] - times[8, 2]).mean()
            print(f"{10 / refine:5} m, order {order}: {difference:.3f} ms from the finest", flush=True)


if __name__ == "__main__":
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    {f.__name__: f for f in (gpu, memory, cores, accuracy, marmousi)}[sys.argv[1]](*sys.argv[2:])
