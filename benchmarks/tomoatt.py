"""Compare `jaxsolvers tomoatt` with TomoATT's reference runs.

    python benchmarks/tomoatt.py DATA [forward sweeps exact teleseismic inversion relocation]

DATA holds the folders forward, inversion, relocation and teleseismic.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml
from scipy.ndimage import zoom

from jaxsolvers import SphericalGrid, eikonal, formats
from jaxsolvers._earth import epicentral_distance, in_space
from jaxsolvers.formats._tomoatt_yaml import read_settings
from jaxsolvers.tomoatt.internal import run_settings

AXES = ["depth", "latitude", "longitude"]


def run_edited(original: Path, scratch: Path, refine: int = 1, **changes: Any) -> Path:
    """Run a project with some sections changed, or with its model interpolated to a finer grid."""
    out, keys = Path(tempfile.mkdtemp(dir=scratch)), yaml.safe_load(original.read_text())
    for section, name in (("source", "src_rec_file"), ("model", "init_model_path")):
        keys[section][name] = str(original.parent.absolute() / keys[section][name])
    keys["output_setting"]["output_source_field"] = False
    if refine > 1:
        coarse = np.array(keys["domain"]["n_rtp"])
        keys["domain"]["n_rtp"] = ((coarse - 1) * refine + 1).tolist()
        with h5py.File(keys["model"]["init_model_path"]) as given, h5py.File(out / "fine.h5", "w") as fine:
            for name in ("vel", "xi", "eta"):
                fine[name] = zoom(given[name][...], keys["domain"]["n_rtp"] / coarse, order=1, mode="nearest")
        keys["model"]["init_model_path"] = str(out / "fine.h5")
    for key, value in changes.items():
        keys[key] = keys[key] | value if isinstance(value, dict) else value
    (out / "input.yaml").write_text(yaml.safe_dump(keys))
    run_settings(read_settings(out / "input.yaml"), out, warn=lambda _: None, report=lambda _: None, devices=None)
    return out


def times(path: Path, differential_only: bool = False) -> np.ndarray:
    table = formats.read_picks(path).table
    return table["time"][(table["other_source"] >= 0) | (not differential_only)].to_numpy()


def rms(values: np.ndarray) -> str:
    return f"{np.sqrt(np.mean(values**2)):.4f} s rms"


def compare(project: Path, reference: Path, scratch: Path, refine: bool, differential_only: bool = False) -> None:
    theirs = times(reference, differential_only)
    ours = times(run_edited(project, scratch) / "src_rec_file_forward.dat", differential_only)
    print(f"{project.name}: {rms(ours - theirs)} from TomoATT", flush=True)
    if refine:
        fine = times(run_edited(project, scratch, 4) / "src_rec_file_forward.dat", differential_only)
        print(f"  from our answer on a grid four times as fine: ours {rms(ours - fine)}, TomoATT {rms(theirs - fine)}")


def forward(data: Path, scratch: Path) -> None:
    for name in ("upwind", "upwind_swap"):
        compare(data / f"forward/{name}.yaml", data / f"forward/times_{name}.dat", scratch, name == "upwind")


def sweeps(data: Path, scratch: Path) -> None:
    for name in ("lf1", "lf3"):
        compare(data / f"forward/{name}.yaml", data / f"forward/times_{name}.dat", scratch, False)


def teleseismic(data: Path, scratch: Path) -> None:
    compare(data / "teleseismic/teleseismic.yaml", data / "teleseismic/times_upwind.dat", scratch, True, True)


def exact(data: Path, scratch: Path) -> None:
    """Velocity grows linearly along one direction in space, so the times have a closed form."""
    source, gradient, up = np.array([30.3, 30.02, 99.97]), 0.03, in_space(np.array([0.0, 30, 100])) / 6371
    for n in (64, 128):
        grid = SphericalGrid((n, n, n), (0, 100), (29.5, 30.5), (99.5, 100.5))
        nodes, start = in_space(np.stack(np.meshgrid(*grid.axes, indexing="ij"), -1)), in_space(source)
        speed, at_source = (5 + gradient * (6371 - x @ up) for x in (nodes, start))
        truth = np.arccosh(1 + gradient**2 * ((nodes - start) ** 2).sum(-1) / (2 * speed * at_source)) / gradient
        solution = eikonal.solve(grid, (1 / speed).astype(np.float32), source[None], order=1)
        error = np.abs(np.asarray(solution.times[0]) - truth)
        print(f"exact case, {n}³: error at most {error.max():.2e} s, mean {error.mean():.2e} s", flush=True)


def inversion(data: Path, scratch: Path) -> None:
    """The command itself, first with an empty compilation cache."""
    folder, out = data / "inversion", scratch / "inversion"
    command = [sys.executable, "-m", "jaxsolvers", "tomoatt", folder / "inversion.yaml", "--out", out, "--overwrite"]
    for cache in ("empty", "filled"):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, check=True, capture_output=True, env=os.environ | {"XDG_CACHE_HOME": str(scratch)})
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"inversion, cache {cache}: {seconds:.1f} CPU s", flush=True)
    print(correlations(folder, out))


def correlations(folder: Path, out: Path) -> str:
    with h5py.File(out / "final_model.h5") as ours, h5py.File(folder / "model_true.h5") as true:
        with h5py.File(folder / "model_start.h5") as start:
            scales = {"vel": start["vel"][...], "xi": 1, "eta": 1}
        both = {name: [(model[name][...] / scale).ravel() for model in (ours, true)] for name, scale in scales.items()}
    return "  correlation of " + ", ".join(f"{name}: {np.corrcoef(*pair)[0, 1]:.3f}" for name, pair in both.items())


def own_inversion(data: Path, scratch: Path) -> None:
    """The same inversion of times that our solver made in the true model, with noise of the same size."""
    folder = data / "inversion"
    project, true = folder / "inversion.yaml", {"init_model_path": str((folder / "model_true.h5").absolute())}
    exact = times(run_edited(project, scratch, run_mode=0, model=true) / "src_rec_file_forward.dat")
    late = times(folder / "src_rec_obs.dat") - exact
    print(f"TomoATT's noisy times less ours: mean {late.mean():.4f} s, deviation {late.std():.4f} s")
    rows = [line.split() for line in (folder / "src_rec_obs.dat").read_text().splitlines()]
    for seed in range(4):
        observed = iter((exact + np.random.default_rng(seed).normal(0, 0.02, len(exact))).astype(str))
        own = [row if len(row) > 9 else [*row[:7], next(observed), *row[8:]] for row in rows]
        (scratch / "own.dat").write_text("".join(" ".join(row) + "\n" for row in own))
        print(correlations(folder, run_edited(project, scratch, source={"src_rec_file": str(scratch / "own.dat")})))


def relocation(data: Path, scratch: Path) -> None:
    folder = data / "relocation"
    project, truth = folder / "relocation.yaml", np.loadtxt(folder / "true_events.txt")

    def report(label: str, out: Path) -> None:
        found = formats.read_picks(out / "src_rec_file_reloc_0200.dat").sources[AXES].to_numpy()
        level, down = epicentral_distance(found, truth[:, [2, 0, 1]]), np.abs(found[:, 0] - truth[:, 2])
        print(f"relocation, {label}: mean error {level.mean():.4f} km horizontally, {down.mean():.4f} km in depth")

    def rewrite(name: str, change: Any) -> dict[str, str]:
        (scratch / name).write_text("".join(" ".join(change(row)) + "\n" for row in rows))
        return {"src_rec_file": str(scratch / name)}

    report("TomoATT's times", run_edited(project, scratch))
    rows = [line.split() for line in (folder / "src_rec_obs.dat").read_text().splitlines()]
    places = iter(truth[:, :3].astype(str))
    true_events = rewrite("true.dat", lambda row: [*row[:7], *next(places), *row[10:]] if len(row) > 9 else row)
    predicted = times(run_edited(project, scratch, run_mode=0, source=true_events) / "src_rec_file_forward.dat")
    early = truth[:, 3] - [float(row[6]) for row in rows if len(row) > 9]
    observed = iter((predicted + early[formats.read_picks(folder / "src_rec_obs.dat").table["source"]]).astype(str))
    own = rewrite("own.dat", lambda row: row if len(row) > 9 else [*row[:7], next(observed), *row[8:]])
    report("our own times", run_edited(project, scratch, source=own))


def main() -> None:
    cases = {
        case.__name__: case for case in (forward, sweeps, exact, teleseismic, inversion, own_inversion, relocation)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(cases))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.cases:
            cases[name](arguments.data, Path(scratch))


if __name__ == "__main__":
    main()
