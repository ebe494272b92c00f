"""Inversions of real and reference data, and the speed of a large gradient.

    python benchmarks/tomography.py CASE [DATA]

CASE is koenigsee, topo, scp, california, amatrice or arrenaes, which time the whole command from a cold compilation
cache, as california-even does on the grid of 0.1.0; or alaska, calaveras, origins, rounding, checkerboard or million.
DATA is the folder that holds field/ and tomoatt/.
"""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import xarray as xr

from jaxsolvers import SphericalGrid, eikonal, formats, tomography

AXES = ["depth", "latitude", "longitude"]
COMMANDS = {
    "koenigsee": "{}/koenigsee_sgt/koenigsee.sgt",
    "topo": "{}/gimli_refraction_sgt/example_topo.sgt",
    "scp": "{}/../files/scp_l12.txt --columns sx,rx,time",
    "california": "{}/california_src_rec/src_rec_file_eg",
    "california-even": "{}/california_src_rec/src_rec_file_eg --spacing 5.5 --vertical-spacing 1.2 --depth 36.5",
    "amatrice": "{}/amatrice_hypodd/phase.P4PS6.20161018 --stations {}/amatrice_hypodd/station.dat",
    "arrenaes": "{}/arrenaes_crosshole/AM13_data.eas --columns sx,sdepth,rx,rdepth,time/ns,error",
}


def command(case: str, data: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(os.environ.get("KEEP", scratch)) / case
        words = [word.format(data / "field") for word in COMMANDS[case].split()]
        begin = time.perf_counter()
        call = [sys.executable, "-m", "jaxsolvers", "invert", *words, "--out", out]
        subprocess.run(call, check=True, env=os.environ | {"XDG_CACHE_HOME": scratch})
        print(f"{case}: {time.perf_counter() - begin:.0f} s")
        summary = json.loads((out / "summary.json").read_text())
        model = xr.load_dataset(out / "model.nc")
        print(summary["classes"], f"fastest covered: {float(model['velocity'].where(model['coverage'] > 0).max()):.4g}")


def in_km(points: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return (points - centre) * (1, 111.19, 111.19 * np.cos(np.radians(centre[1])))


def alaska(data: Path) -> None:
    folder = data / "field/alaska_nonlinloc"
    files = next(folder.glob("*.obs")), folder / "station_coordinates.txt"
    model, picks = formats.read_model(folder / "model_1d.txt"), formats.read_picks(*files)
    reference = formats.read_picks(*files, events=folder / "alaska.sum.grid0.loc.hyp").sources[AXES].to_numpy()[0]
    stages = {"located": tomography.locate(picks, model=model).sources}
    stages["after the inversion"] = tomography.invert(picks, model=model).catalogue
    for label, events in stages.items():
        down, *level = in_km(events[AXES].to_numpy()[0], reference)
        print(f"main shock, {label}: {np.hypot(*level):.1f} km from NonLinLoc's epicentre, and {down:.1f} km deeper")


def calaveras(data: Path) -> None:
    """With the correlation lags and no options, against hypoDD. Less the mean shift, which lags do not determine."""
    folder = data / "field/calaveras_hypodd"
    picks = formats.read_picks(folder / "Calaveras.pha", folder / "station.dat", differential=[folder / "dt.cc"])
    reference = np.loadtxt(folder / "hypoDD.reloc", usecols=(0, 3, 1, 2))
    theirs = in_km(reference[:, 1:], reference[0, 1:])

    def judge(label: str, points: np.ndarray) -> None:
        points = points - points.mean(0)
        apart = np.linalg.norm(points - theirs + theirs.mean(0), axis=1)
        off_plane = np.abs(points @ np.linalg.svd(points, full_matrices=False)[2][-1])
        from_theirs, from_plane = 1e3 * np.median([apart, off_plane], axis=1)
        print(f"{label}: median {from_theirs:.1f} m from hypoDD, and {from_plane:.1f} m from a plane")

    judge("hypoDD", theirs)
    for function in (None, tomography.relocate, tomography.invert):
        events = (picks.sources if function is None else function(picks).catalogue).set_index("name")
        ours = events.loc[reference[:, 0].astype(int).astype(str), AXES].to_numpy()
        judge("catalogue" if function is None else function.__name__, in_km(ours, reference[0, 1:]))


def compare(picks: formats.Picks, times: np.ndarray, seed: int = 0) -> None:
    """The models from the picks' own times and from these."""
    other = dataclasses.replace(picks, table=picks.table.assign(time=times))
    one, two = (tomography.invert(each, seed=seed).to_xarray() for each in (picks, other))
    change = np.abs(np.log(two["velocity"] / one["velocity"])).where(one["coverage"] > 0)
    rms, most = float(np.sqrt((change**2).mean())), float(change.max())
    print(f"The covered model moves by {rms:.2%} RMS, and at most {most:.2%}.")


def origins(data: Path) -> None:
    """Amatrice, with every origin time 0.47 s later."""
    folder = data / "field/amatrice_hypodd"
    picks = formats.read_picks(folder / "phase.P4PS6.20161018", folder / "station.dat")
    compare(picks, picks.table["time"].to_numpy() - 0.47)


def rounding(data: Path) -> None:
    """Koenigsee, with times that differ in their fifth digit. Much depends on which picks are held back."""
    picks = formats.read_picks(data / "field/koenigsee_sgt/koenigsee.sgt")
    for seed in range(4):
        compare(picks, picks.table["time"].to_numpy() * np.random.default_rng(0).normal(1, 1e-5, len(picks)), seed)


def checkerboard(data: Path) -> None:
    """TomoATT's reference inversion, judged on its own grid."""
    folder = data / "tomoatt/inversion"
    start, true = (formats.read_model(folder / f"model_{name}.h5") for name in ("start", "true"))
    its_grid = SphericalGrid(start["velocity"].shape, *(start[axis].to_numpy()[[0, -1]] for axis in AXES))
    picks = formats.read_picks(folder / "src_rec_obs.dat")
    for label, options in [("its grid", {"grid": its_grid}), ("our grid", {})]:
        result = tomography.invert(picks, model=start, anisotropy=True, **options)
        found = result.to_xarray()
        found["velocity"] = found["velocity"] / found["start_velocity"] - 1
        found, truth = found.interp_like(true).fillna(0), true.assign(velocity=true["velocity"] / start["velocity"] - 1)
        print(label, [f"{float(xr.corr(found[name], truth[name])):.3f}" for name in ("velocity", "xi", "eta")])
        print({name: result.summary[name] for name in ("relocated", "priors", "error", "seconds")})


def million(_: Path | None = None) -> None:
    grid, rng = SphericalGrid((200,) * 3, (-3, 100), (30, 34), (100, 104)), np.random.default_rng(0)
    speed = (5.5 + 0.025 * grid.axes[0][:, None, None]) * (1 + tomography.checkerboard(grid, (20, 0.5, 0.5)))
    slowness = jax.numpy.asarray(1 / speed, "float32")
    stations, events = (
        rng.uniform((-2, 30, 100), (0, 34, 104), (500, 3)),
        rng.uniform((2, 30, 100), (60, 34, 104), (20_000, 3)),
    )
    pairs = jax.numpy.asarray(rng.integers((500, 20_000), size=(10**6, 2)))
    observed = jax.numpy.asarray(rng.uniform(5, 50, len(pairs)), "float32")

    def misfit(slowness: jax.Array) -> jax.Array:
        return ((eikonal.travel_times(grid, slowness, stations, events, pairs=pairs, order=1) - observed) ** 2).sum()

    gradient = jax.jit(jax.value_and_grad(misfit)).lower(slowness).compile()
    for run in ("first", "second"):
        begin = time.perf_counter()
        jax.block_until_ready(gradient(slowness))
        print(f"200^3 nodes, 500 stations, a million picks, {run} gradient: {time.perf_counter() - begin:.2f} s")


if __name__ == "__main__":
    case, data = sys.argv[1], Path(sys.argv[2] if len(sys.argv) > 2 else "../shared/data")
    if case in COMMANDS:
        command(case, data)
    else:
        {f.__name__: f for f in (alaska, calaveras, origins, rounding, checkerboard, million)}[case](data)
