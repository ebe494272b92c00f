"""Speed and accuracy of `jaxsolvers.dispersion`.

    python benchmarks/dispersion.py speed | columns | modes | profiles

All but `columns` need disba. Limit the cores with `taskset`.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxsolvers import dispersion

PERIODS = np.linspace(5, 40, 36)
# Rows of thickness, vp, vs and density, in km, km/s and g/cm³; and the band of periods.
EARTHS = {
    "crust": ([(2, 4, 2.2, 2.3), (13, 6, 3.5, 2.7), (20, 6.7, 3.8, 2.9), (1, 8.1, 4.5, 3.3)], (2, 60)),
    "basin": ([(0.2, 1.7, 0.4, 1.8), (0.6, 2.4, 1, 2.05), (1.2, 3.6, 2, 2.3), (1, 5.4, 3.1, 2.6)], (0.4, 8)),
    "soil with a slow layer": (
        [(0.003, 0.36, 0.18, 1.8), (0.005, 0.3, 0.12, 1.7), (0.01, 1.5, 0.3, 1.9), (1, 2, 0.6, 2.1)],
        (0.02, 0.25),
    ),
    "smooth sediment": (
        [(0.002, 0.33 * (1 + z) ** 0.4, 0.15 * (1 + z) ** 0.4, 1.8 + 0.003 * z) for z in np.arange(1.0, 150, 2)],
        (0.02, 0.3),
    ),
}


def crusts(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The thicknesses of 29 layers, and the Vs of so many columns."""
    wobble = 1 + 0.03 * np.random.default_rng(0).normal(size=(count, 30))
    return np.full(29, 2.0), np.linspace(2.6, 4.6, 30) * wobble


def seconds(function: Callable[[], Any], repeats: int = 5) -> float:
    """The least, after a first call that compiles. On a CPU they are the process's own."""
    clock, spans = time.process_time if jax.default_backend() == "cpu" else time.perf_counter, []
    for _ in range(repeats + 1):
        begin = clock()
        jax.block_until_ready(function())
        spans.append(clock() - begin)
    return min(spans[1:])


def speed(count: int = 100) -> None:
    """ms for a curve of 30 layers and 36 periods, in float64 as disba works."""
    import disba

    jax.config.update("jax_enable_x64", True)
    thickness, columns = crusts(count)
    models = [(np.append(thickness, 1), 1.75 * vs, vs, 1 + vs / 2) for vs in columns]

    def ours(rock: jax.Array, wave: Any, kind: str) -> jax.Array:
        return getattr(dispersion.velocities(PERIODS, thickness, *rock, wave=wave, throw=False), kind)

    def report(name: str, function: Callable[..., Any], theirs: float) -> None:
        batch, rocks = jax.jit(jax.vmap(function)), np.array([model[1:] for model in models])
        each = seconds(lambda: batch(rocks)) / count
        print(f"{name}: {1e3 * each:.3f} ms, disba {1e3 * theirs:.2f} ms, {theirs / each:.1f} times", flush=True)

    for wave in ("rayleigh", "love"):
        for kind, peer in (("phase", disba.PhaseDispersion), ("group", disba.GroupDispersion)):
            theirs = seconds(lambda p=peer, w=wave: [p(*model)(PERIODS, wave=w) for model in models] and None) / count
            report(f"{wave}, {kind}", lambda rock, w=wave, k=kind: ours(rock, w, k), theirs)
    by_vs = disba.PhaseSensitivity(*models[0])
    theirs = seconds(lambda: [by_vs(period) for period in PERIODS] and None, 2)
    report("kernels of vp, vs and density; disba's of vs", jax.jacrev(lambda x: ours(x, "rayleigh", "phase")), theirs)


def columns(count: int = 10_000) -> None:
    thickness, vs = (jax.numpy.asarray(x, "float32") for x in crusts(count))

    def total(vs: jax.Array) -> jax.Array:
        return jax.numpy.nansum(dispersion.velocities(PERIODS, thickness, 1.75 * vs, vs, 1 + vs / 2).phase)

    both = jax.jit(jax.value_and_grad(total))
    print(f"{count:,} columns with a gradient: {seconds(lambda: both(vs)):.3f} s")


def modes(count: int = 300) -> None:
    """Beside disba with a fine step, in random layers with any reversals."""
    import disba

    jax.config.update("jax_enable_x64", True)
    rng, tally = np.random.default_rng(0), {"agree": 0, "disba's is another of ours": 0, "differ": 0}
    for _ in range(count):
        vs = np.append(np.exp(rng.uniform(np.log(0.2), np.log(3), 5)), 3.2)
        model = np.exp(rng.uniform(-3, 0, 6)), vs * rng.uniform(1.5, 4, 6), vs, rng.uniform(1.6, 3, 6)
        period = np.exp(rng.uniform(-1.5, 2, 1))
        for wave in ("rayleigh", "love"):
            curves = [dispersion.velocities(period, model[0][:-1], *model[1:], wave=wave, mode=n) for n in range(9)]
            ours = np.concatenate([curve.phase for curve in curves])
            for mode in range(3):
                theirs = disba.PhaseDispersion(*model, dc=1e-4)(period, mode, wave).velocity
                same = np.isclose(ours, theirs[0] if len(theirs) else np.nan, rtol=1e-5, equal_nan=True)
                tally["agree" if same[mode] else "disba's is another of ours" if same.any() else "differ"] += 1
    print(tally)


def random_earth(seed: int) -> tuple[np.ndarray, tuple[float, float]]:
    """Five layers whose speeds mostly rise with depth, and a band that spans them."""
    rng = np.random.default_rng(seed)
    vs = 0.3 * np.exp(np.cumsum(rng.normal(0.25, 0.25, 5)))
    vs[-1], thickness = max(vs[-1], 1.15 * vs[:-1].max()), 0.01 * np.cumprod(rng.uniform(0.8, 2.5, 5))
    rows = np.column_stack([thickness, vs * rng.uniform(1.6, 2.6, 5), vs, np.sort(rng.uniform(1.7, 2.4, 5))])
    return rows, (thickness[0] / vs[0], 4 * thickness[:-1].sum() / vs[-1])


def profiles(seeds: int = 3) -> None:
    """Known Earths, whose curves come from disba with 1 % of noise. Depths go down to half the longest wavelength."""
    import disba

    groups = {name: [earth] * seeds for name, earth in EARTHS.items()}
    for name, earths in (groups | {"random layers": list(map(random_earth, range(4 * seeds)))}).items():
        for kind, peer in (("phase", disba.PhaseDispersion), ("group", disba.GroupDispersion)):
            errors, spreads = [], []
            for seed, (rows, band) in enumerate(earths):
                model, periods = np.array(rows).T, np.geomspace(*band, 30)
                noise = 0.01 * np.random.default_rng(seed).normal(size=len(periods))
                speeds = peer(*model, dc=2e-4)(periods).velocity * (1 + noise)
                profile = dispersion.invert(periods, speeds, kind=kind)
                middles = profile.depth[:-1] + profile.thickness / 2
                true = model[2, np.searchsorted(np.cumsum(model[0, :-1]), middles)]
                covered = middles < (periods * speeds).max() / 2
                errors += [*np.abs(np.log(profile.vs[:-1] / true))[covered]]
                spreads += [*profile.spread[:-1][covered]]
            within = [np.mean(np.array(errors) < k * np.array(spreads)) for k in (1, 2)]
            print(
                f"{name}, {kind}: median error {np.median(errors):.1%}, spread {np.median(spreads):.1%}; "
                f"{within[0]:.0%} within one spread, {within[1]:.0%} within two",
                flush=True,
            )


if __name__ == "__main__":
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    {f.__name__: f for f in (speed, columns, modes, profiles)}[sys.argv[1]]()
