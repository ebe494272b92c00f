"""Accuracy and speed of `jaxsolvers.spiral`.

python -m benchmarks.spiral barkley fitzhugh-nagumo   # frequencies in both frames, against reference values
python -m benchmarks.spiral flower --out DIR          # a meandering tip's path, rebuilt from the frozen run
python -m benchmarks.spiral slope                     # the frequency's gradient, against finite differences
python -m benchmarks.spiral integrals step            # speed
"""

import argparse
import dataclasses
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsolvers import Grid, spiral

jax.config.update("jax_enable_x64", True)


@dataclasses.dataclass(frozen=True)
class Case:
    reaction: Any
    side: float
    nodes: int
    laboratory_dt: float
    frozen_dt: float
    span: float  # Of the settling, and then of each of the two runs.
    radius: float
    reference: float | None = None  # The frequency from an independent program.

    @property
    def medium(self) -> spiral.Medium:
        return spiral.Medium(Grid((self.nodes,) * 2, self.side / (self.nodes - 1), -self.side / 2), self.reaction)

    def schedule(self, dt: float) -> dict[str, Any]:
        every = round(self.span / dt / OUTPUTS)
        return {"dt": dt, "steps": every * OUTPUTS, "every": every, "method": "rk3"}


OUTPUTS = 200
CASES = {
    "barkley-coarse": Case(spiral.Barkley(), 20, 101, 0.008, 0.004, 40, 4, -1.84079),
    "barkley": Case(spiral.Barkley(), 20, 201, 0.002, 0.00125, 30, 4, -1.84814),
    "fitzhugh-nagumo": Case(spiral.FitzHughNagumo(), 40, 161, 0.02, 0.0125, 80, 8, -0.58090),
    "flower": Case(spiral.Barkley(a=0.72), 24, 241, 0.002, 0.001, 30, 4),
}


def machine() -> str:
    return f"{jax.devices()[0].device_kind}, JAX {jax.__version__}"


def seconds(function: Callable[[], Any], repeats: int) -> float:
    """The median time of a call, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def in_laboratory(case: Case, state: Array) -> spiral.Result:
    return spiral.run(case.medium, state, **case.schedule(case.laboratory_dt), tips=1)


def settled(case: Case) -> Array:
    """A spiral with its core in the middle. A trial shows how far from the break the core comes to rest."""
    trial = in_laboratory(case, spiral.broken_wave(case.medium))
    core = trial.tips.position[OUTPUTS // 2 :, 0].mean(0)
    return in_laboratory(case, spiral.broken_wave(case.medium, at=-core)).state


def both_frames(name: str, out: Path | None) -> None:
    case, state = CASES[name], settled(CASES[name])
    laboratory = in_laboratory(case, state)
    frozen = spiral.freeze(case.medium, state, **case.schedule(case.frozen_dt), radius=case.radius, snapshots=bool(out))
    path, late = laboratory.tips.position[:, 0], slice(OUTPUTS // 2, None)
    print(
        f"{name} ({machine()}): the rebuilt path is within {np.hypot(*(frozen.path - path).T).max():.2g} of the "
        f"laboratory's, which is {np.ptp(path, axis=0).max():.3g} wide; condition at most {frozen.condition.max():.3g}"
    )
    if case.reference is not None:
        circle = spiral.fit_rotation(laboratory.times[late], path[late])
        print(
            f"  frequency {circle.frequency:.5f} in the laboratory and {frozen.frequency:.5f} frozen: "
            f"{abs(frozen.frequency / circle.frequency - 1):.1e} apart, and off the reference by "
            f"{abs(circle.frequency / case.reference - 1):.1e} and {abs(frozen.frequency / case.reference - 1):.1e}"
        )
        rate = (spiral.run(case.medium, state, dt=1e-6, steps=1, method="euler").state - state) / 1e-6
        x, y = np.meshgrid(*case.medium.grid.axes, indexing="ij")
        largest = np.abs(np.asarray(rate)[:, np.hypot(x - frozen.centre[0], y - frozen.centre[1]) < case.radius]).max()
        print(
            f"  core radius {circle.radius:.4f}; the time derivative in the disc falls from {largest:.2g} "
            f"to {frozen.residual[-1]:.2g}, by {largest / frozen.residual[-1]:,.0f} times"
        )
    if out:
        from jaxsolvers import plot

        out.mkdir(parents=True, exist_ok=True)
        plot.show(frozen).savefig(out / f"{name}.png")


def slope() -> None:
    case = CASES["barkley-coarse"]
    state, parameters = settled(case), np.array([0.8, 0.05, 0.02])

    @jax.jit
    def frequency(parameters: Array) -> Array:
        medium = spiral.Medium(case.medium.grid, spiral.Barkley(*parameters))
        return spiral.freeze(medium, state, dt=case.frozen_dt, steps=10_000, radius=case.radius).frequency

    gradient = jax.jit(jax.grad(frequency)).lower(parameters).compile()
    differences = [(frequency(parameters + d) - frequency(parameters - d)) / 2e-6 for d in 1e-6 * np.eye(3)]
    slopes, memory = gradient(parameters), gradient.memory_analysis().temp_size_in_bytes
    error = np.abs(slopes / np.array(differences) - 1).max()
    print(
        f"slope ({machine()}): d frequency / d(a, b, eps) = {slopes} through 10,000 steps, in the memory of "
        f"{memory / state.nbytes:.0f} states; off finite differences by {error:.1e}"
    )


def integrals(nodes: int = 512, chain: int = 200) -> None:
    grid, radius = Grid((nodes, nodes), 1.0, -(nodes - 1) / 2), 160.0
    template, state, tendency = jnp.asarray(np.random.default_rng(0).standard_normal((3, 2, nodes, nodes)))

    # The separate reductions get their factors for nothing: each only multiplies, sums and returns.
    x, y = np.meshgrid(*grid.axes, indexing="ij")
    motions = [[fx, fy, x * fy - y * fx] for fx, fy in (jnp.gradient(f, axis=(1, 2)) for f in (template, state))]
    tests, trials = [(np.hypot(x, y) < radius) * motion for motion in motions[0]], [*motions[1], tendency]
    reduce = jax.jit(lambda p, q: (p * q).sum())
    apart = seconds(lambda: [float(reduce(p, q)) for p in tests for q in trials], 200)
    print(f"integrals at {nodes}², float64 ({machine()}): twelve reductions to the host take {apart * 1e6:.0f} µs")

    for backend in ("auto", "xla"):
        fused = functools.partial(spiral.moment_integrals, grid, centre=(0.0, 0.0), radius=radius, backend=backend)

        @jax.jit
        def repeated(*fields: Array, fused: Any = fused) -> Array:
            def again(carry: Any, _: None) -> tuple[Any, None]:
                # The barrier ties each call to the one before, so that none is hoisted out of the loop.
                fields, _ = lax.optimization_barrier(carry)
                return (fields, fused(*fields)), None

            return lax.scan(again, (fields, (jnp.zeros((3, 3)), jnp.zeros(3))), length=chain)[0]

        call = functools.partial(fused, template, state, tendency)
        times = {
            "in a compiled loop": seconds(functools.partial(repeated, template, state, tendency), 9) / chain,
            "called from Python": seconds(call, 200),
            "and fetched": seconds(lambda call=call: jax.device_get(call()), 200),
        }
        print(f"  {backend}: " + "; ".join(f"{how} {t * 1e6:.1f} µs ({apart / t:.1f} ×)" for how, t in times.items()))


def step(nodes: int, steps: int = 1000) -> None:
    medium = spiral.Medium(Grid((nodes, nodes), 0.1), spiral.Barkley())
    state = spiral.broken_wave(medium).astype(np.float32)

    @jax.jit
    def copies(fields: Array) -> Array:
        # Negation is the cheapest pass that reads and writes every value, and that XLA cannot skip.
        return lax.fori_loop(0, steps, lambda _, fields: lax.optimization_barrier(-fields), fields, unroll=2)

    copy = seconds(lambda: copies(state), 3) / steps
    print(f"step at {nodes}², float32 ({machine()}): copying both fields takes {copy * 1e6:.1f} µs")
    for method, backend in (("euler", "auto"), ("euler", "xla"), ("rk4", "xla")):
        run = functools.partial(spiral.run, medium, state, dt=0.002, steps=steps, method=method, backend=backend)
        each = seconds(run, 3) / steps
        print(f"  {method}, {backend}: {each * 1e6:.1f} µs, or {each / copy:.2f} copies")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", nargs="+", choices=[*CASES, "slope", "integrals", "step"])
    parser.add_argument("--nodes", type=int, default=4096, help="along each side, for the step")
    parser.add_argument("--out", type=Path, help="a folder for pictures")
    options = parser.parse_args()
    others = {"slope": slope, "integrals": integrals, "step": lambda: step(options.nodes)}
    for what in options.what:
        others[what]() if what in others else both_frames(what, options.out)
