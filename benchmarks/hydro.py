"""Speed, memory and accuracy of `jaxsolvers.hydro` on CloverLeaf's test problems, in float64.

python benchmarks/hydro.py problem 4 --backend xla   # time per step, peak memory, error in the kinetic energy
python benchmarks/hydro.py gradient                  # a gradient of 1,000 steps at 960², against a plain run

Peak memory is that of the process, so each measurement is a command of its own.
"""

import argparse
import dataclasses
import time
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax

from jaxsolvers import Status, hydro
from jaxsolvers.formats._cloverleaf import KNOWN_KINETIC_ENERGY, Deck, Region

jax.config.update("jax_enable_x64", True)

STATES = Region(0.2, 1.0), Region(1.0, 2.5, geometry="rectangle", xmin=0.0, xmax=5.0, ymin=0.0, ymax=2.0)
BOX = Deck(STATES, xmax=10.0, ymax=10.0, initial_timestep=0.04, max_timestep=0.04, end_time=100.0)
PROBLEMS = {
    1: dataclasses.replace(BOX, x_cells=10, y_cells=2, ymax=2.0, end_time=3.0),
    2: dataclasses.replace(BOX, x_cells=960, y_cells=960, end_step=87),
    3: dataclasses.replace(BOX, x_cells=960, y_cells=960, end_step=2955),
    4: dataclasses.replace(BOX, x_cells=3840, y_cells=3840, end_step=87),
    5: dataclasses.replace(BOX, x_cells=3840, y_cells=3840, end_step=2955),
}


def timed(function: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median seconds that a call takes, and its result. On a CPU they are the process's own seconds."""
    clock = time.process_time if jax.default_backend() == "cpu" else time.perf_counter
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = jax.block_until_ready(function())
        seconds.append(clock() - start)
    return sorted(seconds)[repeats // 2], result


def machine() -> str:
    device = jax.devices()[0]
    peak = (device.memory_stats() or {}).get("peak_bytes_in_use")
    return f"{device.device_kind}, JAX {jax.__version__}" + (f", peak {peak / 1e9:.2f} GB" if peak else "")


def problem(number: int, backend: str, repeats: int, default_scheme: bool) -> None:
    deck = PROBLEMS[number]
    start = deck.initial_state()
    scheme = hydro.Scheme(max_dt=deck.max_timestep, stop_early=True) if default_scheme else deck.scheme

    def run(steps: int) -> hydro.Summary:
        return hydro.summarize(hydro.run(start, scheme, steps=steps, end_time=deck.end_time, backend=backend).state)

    compiling, _ = timed(lambda: run(2))
    seconds, summary = timed(lambda: run(deck.end_step), repeats)
    per_step = seconds / int(summary.step)
    error = abs(summary.kinetic_energy / KNOWN_KINETIC_ENERGY[number] - 1)
    print(
        f"problem {number}, {backend}: {summary.step} steps, {per_step * 1e3:.3f} ms per step, "
        f"{per_step / start.grid.size * 1e9:.3g} ns per cell per step, kinetic energy off by {error:.1e}, "
        f"compiled in {compiling:.0f} s ({machine()})"
    )


def gradient(cells: int, steps: int, backend: str, repeats: int) -> None:
    deck = dataclasses.replace(BOX, x_cells=cells, y_cells=cells)
    start = deck.initial_state()

    def kinetic_energy(energy: jax.Array, start: hydro.State) -> tuple[jax.Array, Status]:
        result = hydro.run(eqx.tree_at(lambda s: s.energy, start, energy), steps=steps, backend=backend, throw=False)
        return hydro.summarize(result.state).kinetic_energy, result.status

    differentiate = jax.jit(jax.grad(kinetic_energy, has_aux=True))
    compiling, slope = timed(lambda: differentiate.lower(start.energy, start).compile())
    hydro.run(start, steps=2, backend="xla")
    plain, _ = timed(lambda: hydro.run(start, steps=steps, backend="xla"), repeats)
    seconds, (slopes, status) = timed(lambda: slope(start.energy, start), repeats)
    print(
        f"gradient of {steps} steps at {cells}², {backend}: {seconds:.2f} s, or {seconds / plain:.1f} plain runs of "
        f"{plain:.2f} s; sum {slopes.sum():.9g}, ok: {status.ok}, "
        f"compiled in {compiling:.0f} s ({machine()})"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["problem", "gradient"])
    parser.add_argument("numbers", type=int, nargs="*", help="which test problems, from 1 to 5")
    parser.add_argument("--backend", default="auto", choices=["auto", "xla", "pallas", "native"])
    parser.add_argument("--default-scheme", action="store_true", help="run a problem by it, and not by CloverLeaf's")
    parser.add_argument("--cells", type=int, default=960, help="along each side, for the gradient")
    parser.add_argument("--steps", type=int, default=1000, help="for the gradient")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.what == "gradient":
        gradient(options.cells, options.steps, options.backend, options.repeats)
    for number in options.numbers:
        problem(number, options.backend, options.repeats, options.default_scheme)
