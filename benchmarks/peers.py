"""Error against time, beside the peers that PyPI has, on one core.

    taskset -c 0 python -m benchmarks.peers [--out DIR] [--redraw]

Times are CPU seconds. They leave out compilation, except in tomography, where both are shown. A peer that is not
installed is named and passed over.
"""

import argparse
import importlib.util
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.sparse
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from jaxsolvers import Grid, darcy, eikonal, formats, tomography
from jaxsolvers.boundaries import Dirichlet, Wall
from jaxsolvers.tomography._synthetic import demo_survey

from .eikonal import case, fast_marching, source_nodes, speed

Point = tuple[str, float, float]  # A method, its time and its error.

# On an H100, at 128³ with 32 sources: seconds per source, and mean error.
MEASURED_APART = {"eiko 0.9.0, GPU, measured apart": (3.6e-4, 5.9e-3)}
PANELS = {
    "travel times": ("Travel times, 33³ to 125³ nodes", "mean error, in a unit cube with v = 1 + 2z"),
    "darcy": ("Darcy flow, 96³ cells of log-normal rock", "largest error in pressure"),
    "tomography": ("Refraction line of the demo", "RMS error in ln(velocity), top 12 m"),
}


def timed(function: Callable[..., Any], *arguments: Any, repeats: int = 1) -> tuple[Any, float]:
    spans = []
    for _ in range(repeats):
        begin = time.process_time()
        result = jax.block_until_ready(function(*arguments))
        spans.append(time.process_time() - begin)
    return result, min(spans)


def installed(name: str) -> bool:
    if (found := importlib.util.find_spec(name)) is None:
        print(f"{name} is not installed.")
    return found is not None


def scikit_fmm(velocity: np.ndarray, source: np.ndarray) -> np.ndarray:
    import skfmm

    front = np.ones(velocity.shape)
    front[tuple(source)] = 0
    return skfmm.travel_time(front, velocity, 1 / (len(velocity) - 1), order=2)


def pykonal(velocity: np.ndarray, source: np.ndarray) -> np.ndarray:
    from pykonal.solver import PointSourceSolver

    solver, step = PointSourceSolver(coord_sys="cartesian"), 1 / (len(velocity) - 1)
    solver.velocity.min_coords, solver.velocity.node_intervals = (0, 0, 0), (step,) * 3
    solver.velocity.npts, solver.velocity.values = velocity.shape, velocity
    solver.src_loc = source * step
    solver.solve()
    return solver.traveltime.values


def travel_times() -> Iterator[Point]:
    peers: dict[str, Any] = {}
    if installed("eikonalfm"):
        peers |= {f"eikonalfm, order {k}": lambda v, x, k=k: fast_marching(v, x, k) for k in (1, 2)}
    peers |= {
        label: f
        for label, name, f in [("scikit-fmm", "skfmm", scikit_fmm), ("pykonal", "pykonal", pykonal)]
        if installed(name)
    }
    # At a power of two, fast marching is slowed by clashes in the processor's cache.
    for n in (33, 65, 125):
        source, velocity = source_nodes(n, 3, 1)[0], speed(n, 3, False)
        squared = sum((i - at) ** 2 for i, at in zip(np.indices(velocity.shape), source)) / (n - 1) ** 2
        exact = np.arccosh(1 + 2 * squared / (velocity[tuple(source)] * velocity)) / 2
        for order in (1, 2):
            times, seconds = timed(
                lambda *a, k=order: eikonal.solve(*a, order=k).times[0], *case(n, 3, 1, False), repeats=3
            )
            yield f"jaxsolvers, order {order}", seconds, float(np.abs(times - exact).mean())
        for label, peer in peers.items():
            times, seconds = timed(peer, velocity, source, repeats=1 if n > 100 else 2)
            yield label, seconds, float(np.abs(times - exact).mean())


def two_point_system(k: np.ndarray) -> tuple[Any, np.ndarray]:
    """Unit cells, with a pressure of 1 on the first face of x and 0 on the last."""
    number, links = np.arange(k.size).reshape(k.shape), []
    for axis in range(3):
        (a, b), (i, j) = ((np.delete(x, -1, axis).ravel(), np.delete(x, 0, axis).ravel()) for x in (k, number))
        links.append(scipy.sparse.csr_matrix((2 * a * b / (a + b), (i, j)), (k.size,) * 2))
    between, ends, inflow = sum(links) + sum(links).T, np.zeros(k.shape), np.zeros(k.shape)
    ends[[0, -1]], inflow[0] = 2 * k[[0, -1]], 2 * k[0]
    return (scipy.sparse.diags(np.ravel(between.sum(1)) + ends.ravel()) - between).tocsr(), inflow.ravel()


def darcy_flow() -> Iterator[Point]:
    field = gaussian_filter(np.random.default_rng(0).normal(size=(96,) * 3), 2)
    k, faces = np.exp(2 * field / field.std()), [(Dirichlet(1.0), Dirichlet(0.0)), Wall(), Wall()]
    with jax.enable_x64(True):
        exact = np.asarray(darcy.steady(Grid(k.shape), k, faces, rtol=1e-13).pressure)
        for rtol in (1e-4, 1e-6, 1e-8):
            pressure, seconds = timed(lambda r=rtol: darcy.steady(Grid(k.shape), k, faces, rtol=r).pressure, repeats=2)
            yield "jaxsolvers", seconds, float(np.abs(pressure - exact).max())
    if installed("pyamg"):
        import pyamg

        matrix, inflow = two_point_system(k)
        levels, set_up = timed(lambda: pyamg.ruge_stuben_solver(matrix, CF=("RS", {"second_pass": True})))
        for rtol in (1e-4, 1e-6, 1e-8):
            pressure, seconds = timed(lambda r=rtol: levels.solve(inflow, tol=r, accel="cg"))
            yield "PyAMG", set_up + seconds, float(np.abs(pressure - exact.ravel()).max())


def refraction(folder: Path) -> Iterator[Point]:
    picks, truth = demo_survey()
    x, below = np.meshgrid(np.arange(5.0, 92), np.arange(0.5, 12), indexing="ij")
    points = {
        "x": ("p", x.ravel()),
        "z": ("p", (np.interp(x, picks.receivers["x"], picks.receivers["z"]) - below).ravel()),
    }

    def error(velocity: Any) -> float:
        return float(np.sqrt(np.mean(np.log(np.asarray(velocity) / truth.interp(points).to_numpy()) ** 2)))

    for label in ("jaxsolvers, with compilation", "jaxsolvers"):
        result, seconds = timed(tomography.invert, picks)
        yield label, seconds, error(result.to_xarray()["velocity"].interp(points))
    if installed("pygimli"):
        from pygimli.physics import traveltime
        from scipy.interpolate import NearestNDInterpolator

        formats.write_picks(picks, folder / "demo.sgt", overwrite=True)
        for smoothing in (100, 20):
            manager = traveltime.TravelTimeManager(traveltime.load(str(folder / "demo.sgt")))
            settings = {"secNodes": 3, "paraMaxCellSize": 5, "zWeight": 0.2, "vTop": 500, "vBottom": 3000}
            velocity, seconds = timed(lambda m=manager, s=settings | {"lam": smoothing}: np.array(m.invert(**s)))
            nearest = NearestNDInterpolator(np.array(manager.paraDomain.cellCenters())[:, :2], velocity)
            yield "pyGIMLi", seconds, error(nearest(points["x"][1], points["z"][1]))


def draw(results: dict[str, list[Point]], path: Path) -> None:
    figure = Figure((13, 5.2), layout="constrained")
    for axes, (name, (title, error)) in zip(figure.subplots(1, 3), PANELS.items()):
        for method in dict.fromkeys(point[0] for point in results[name]):
            ours, points = method.startswith("jaxsolvers"), [point[1:] for point in results[name] if point[0] == method]
            axes.loglog(
                *zip(*points), "o-" if ours else "s--", lw=2.5 if ours else 1, ms=7 if ours else 4, label=method
            )
        for method, point in MEASURED_APART.items() if name == "travel times" else ():
            axes.loglog(*point, "kx", label=method)
        axes.set(title=title, xlabel="seconds on one core", ylabel=error)
        axes.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False)
        if name != "travel times":
            axes.set_xscale("linear")
            axes.set_xlim(left=0)
    figure.axes[-1].set(yscale="linear", ylim=(0, None))
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--redraw", action="store_true", help="measure only what the folder does not hold yet")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    stored = options.out / "peers.json"
    results = json.loads(stored.read_text()) if options.redraw and stored.exists() else {}
    for name, points in zip(PANELS, (travel_times(), darcy_flow(), refraction(options.out))):
        if name not in results:
            results[name] = list(points)
            stored.write_text(json.dumps(results, indent=1))
        for method, seconds, error in results[name]:
            print(f"{name:13} {method:29} {seconds:9.3f} s  error {error:.2e}", flush=True)
    draw(results, options.out / "peers.png")


if __name__ == "__main__":
    main()
