"""Gather and scatter beside XLA's own operations, and what splitting a grid costs on one device.

python benchmarks/indexing.py copies    # 2**24 float32 values with int32 indices; ms per call
python benchmarks/indexing.py split     # hydrodynamics and Darcy flow with and without devices=, in float64
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsolvers import Grid, darcy, hydro, indexing
from jaxsolvers.boundaries import Dirichlet, Wall

XLA = {
    "gather": lambda target, indices, values: target[indices],
    "set": lambda target, indices, values: target.at[indices].set(values),
    "add": lambda target, indices, values: target.at[indices].add(values),
}
OURS: dict[str, Callable[..., jax.Array]] = {
    "gather": lambda target, indices, values, **options: indexing.gather(target, indices, **options),
    "set": indexing.scatter_set,
    "add": indexing.scatter_add,
}


def milliseconds(calls: dict[str, Callable[[], Any]], rounds: int = 9, repeats: int = 20) -> dict[str, float]:
    """The median time of each call. They take turns, so that a change in the machine's speed affects them all."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds + 1):
        for name, call in calls.items():
            start = time.perf_counter()
            jax.block_until_ready([call() for _ in range(repeats)])
            times[name].append(1e3 * (time.perf_counter() - start) / repeats)
    return {name: float(np.median(all_rounds[1:])) for name, all_rounds in times.items()}


def copies(count: int) -> None:
    rng = np.random.default_rng(0)
    cases = {"a permutation": (count, rng.permutation(count))}
    for size in (count // 8, 2**15, 1024):
        random = rng.integers(0, size, count)
        cases |= {f"random into {size}": (size, random), f"sorted into {size}": (size, np.sort(random))}
    cases["cyclic into 1024"] = 1024, np.arange(count) % 1024
    options = {"auto": {"check": False}, "pallas": {"check": False, "backend": "pallas"}, "checked": {}}
    programs = {
        operation: {"XLA": jax.jit(XLA[operation])}
        | {name: jax.jit(functools.partial(OURS[operation], **given)) for name, given in options.items()}
        for operation in XLA
    }
    planned = jax.jit(indexing.scatter_add)
    # Whole numbers make every order of addition exact, so that the results can be compared.
    values = jnp.asarray(rng.integers(0, 100, count), jnp.float32)
    for case, (size, given) in cases.items():
        target, indices = jnp.arange(size, dtype=jnp.float32) % 7, jnp.asarray(given, jnp.int32)
        for operation, variants in programs.items():
            calls = {name: functools.partial(program, target, indices, values) for name, program in variants.items()}
            if operation == "add":
                calls["plan"] = functools.partial(planned, target, indexing.ScatterPlan(given, size), values)
            expected = np.asarray(calls["auto" if operation == "set" else "XLA"]())
            wrong = [name for name in list(calls)[1:] if not np.array_equal(calls[name](), expected)]
            figures = "  ".join(f"{name} {ms:.3f}" for name, ms in milliseconds(calls).items())
            print(f"{case:20} {operation:6} {figures}", *(f"{name} is WRONG" for name in wrong), flush=True)


def split(cells: int, side: int) -> None:
    jax.config.update("jax_enable_x64", True)
    rng, choices = np.random.default_rng(0), {"whole": None, "split": jax.devices()}
    energy = 1 + (np.arange(cells) < cells // 2)[:, None] * (np.arange(cells) < cells // 5) * 1.5
    start, steps = hydro.initial_state(Grid((cells, cells), 10 / cells), 1.0, energy), 40
    calls = {name: functools.partial(hydro.run, start, steps=steps, devices=given) for name, given in choices.items()}
    for name, ms in milliseconds(calls, 3, 1).items():
        print(f"hydro, {cells}², {name}: {ms / steps:.2f} ms a step; {hydro.summarize(calls[name]().state).pressure}")
    k, faces = jnp.asarray(np.exp(rng.normal(size=(side,) * 3))), [(Dirichlet(1.0), Dirichlet(0.0)), Wall(), Wall()]
    solve = functools.partial(darcy.steady, Grid(k.shape), k, faces)
    calls = {name: functools.partial(solve, devices=given) for name, given in choices.items()}
    for name, ms in milliseconds(calls, 3, 1).items():
        flow = calls[name]()
        print(f"darcy, {side}³, {name}: {ms:.0f} ms, {flow.iterations} iterations; {flow.boundary_rates[0, 1]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["copies", "split"])
    parser.add_argument("--count", type=int, default=2**24, help="the number of indices")
    parser.add_argument("--cells", type=int, default=3840, help="along each side, for hydrodynamics")
    parser.add_argument("--side", type=int, default=256, help="cells along each side, for Darcy flow")
    arguments = parser.parse_args()
    print(f"{jax.device_count()} x {jax.devices()[0].device_kind}, JAX {jax.__version__}")
    if arguments.what == "copies":
        copies(arguments.count)
    else:
        split(arguments.cells, arguments.side)
