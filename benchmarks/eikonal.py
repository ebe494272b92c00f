"""Speed, accuracy and memory of travel times, through the public functions.

    python benchmarks/eikonal.py gpu | memory | marching | cores | sphere | small | further | accuracy | marmousi FILE

`marching` and `accuracy` need eikonalfm. Limit the cores with `taskset`.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsolvers import Grid, SphericalGrid, eikonal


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


def tilted(grid: Grid, slowness: jax.Array, sources: jax.Array) -> jax.Array:
    return eikonal.solve(grid, slowness, sources, order=1, anisotropy=TILTED).times


TILTED = eikonal.TiltedAnisotropy.about(np.float32([1, 2, 3]), 0.85)
with_gradient = jax.jit(jax.value_and_grad(lambda *arguments: first_order(*arguments).sum(), argnums=1))

GPU_CASES = [
    (first_order, 128, 3, 32),
    (first_order, 128, 3, 1),
    (first_order, 256, 3, 8),
    (first_order, 2048, 2, 32),
    (with_gradient, 128, 3, 32),
    (second_order, 128, 3, 32),
    (anisotropic, 128, 3, 32),
    (tilted, 128, 3, 32),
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


def marching() -> None:
    """One source, beside eikonalfm's bare call. At a power of two eikonalfm is slower, so these sizes are none."""
    import eikonalfm

    for n, order in ((125, 1), (125, 2), (65, 2), (33, 2)):
        ours = seconds((first_order, second_order)[order - 1], *case(n, 3, 1, False))
        arguments = speed(n, 3, False), tuple(source_nodes(n, 3, 1)[0]), (1 / (n - 1),) * 3, order
        theirs = seconds(eikonalfm.factored_fast_marching, *arguments, repeats=3 if n > 100 else 25)
        print(f"{n}^3, order {order}: {1e3 * ours:.1f} ms, eikonalfm {1e3 * theirs:.1f} ms, {theirs / ours:.1f} times")


def cores() -> None:
    """A plain call, on the cores that `taskset` allows."""
    for count in (1, 8):
        span = seconds(first_order, *case(125, 3, count, False), repeats=5)
        print(f"125^3 x {count}, first order: {1e3 * span / count:.1f} ms per source")


def sphere(stations: int = 16) -> None:
    """The gradient of a local network's times, as a step of an inversion takes it."""
    grid = SphericalGrid(depth=(-2, 34), latitude=(42, 43), longitude=(12.5, 13.5), shape=(37, 47, 34))
    rng = np.random.default_rng(0)
    slowness = np.broadcast_to(1 / (5 + 0.06 * grid.axes[0][:, None, None]), grid.shape).astype(np.float32)
    sources = rng.uniform((-1, 42.1, 12.6), (0, 42.9, 13.4), (stations, 3))
    events = rng.uniform((2, 42.2, 12.7), (20, 42.8, 13.3), (500, 3))
    gradient = jax.jit(jax.grad(lambda s: eikonal.travel_times(grid, s, sources, events, order=1).sum()))
    print(f"{1e9 * seconds(gradient, slowness, repeats=7) / stations / slowness.size:.0f} ns per node and source")


def small() -> None:
    """Many solves on a small map, as surface waves need."""
    grid, slowness, sources = case(64, 2, 4096, True)
    times = jax.jit(lambda s: eikonal.travel_times(grid, s, sources, sources[:64], order=1).sum())
    spans = [1e3 * seconds(f, slowness, repeats=5) for f in (times, jax.jit(jax.grad(times)))]
    print("64^2 x 4096: {:.1f} ms, with the gradient {:.1f} ms".format(*spans))


def further() -> None:
    """What one pays in a notebook for changing something."""
    slowness, rng = 1 / speed(41, 3, True), np.random.default_rng(0)
    choices: dict[str, Any] = {"origin": 0, "spacing": 1, "sources": 4, "receivers": 10}
    for change in ({}, {"origin": -3}, {"spacing": 2}, {"spacing": (2, 3, 1)}, {"receivers": 17}, {"sources": 7}):
        choices |= change
        grid = Grid(slowness.shape, choices["spacing"], choices["origin"])
        points = (rng.uniform(0, 30, (choices[name], 3)) for name in ("sources", "receivers"))
        begin = time.perf_counter()
        eikonal.travel_times(grid, slowness, *points).block_until_ready()
        print(f"{change or 'first call'}: {time.perf_counter() - begin:.2f} s")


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
    cases = gpu, memory, marching, cores, sphere, small, further, accuracy, marmousi
    {f.__name__: f for f in cases}[sys.argv[1]](*sys.argv[2:])
