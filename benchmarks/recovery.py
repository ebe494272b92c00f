"""How near to a known Earth an inversion comes, with no options.

    python -m benchmarks.recovery [SURVEY ...] [--pygimli] [--seed N] [--keep FOLDER]

It uses only what 0.1.0 had, so `PYTHONPATH=RELEASE:. python benchmarks/recovery.py` measures that release. pyGIMLi
takes the 2-D surveys. It is told the true noise, and the truth chooses among its three smoothings.
"""

import argparse
import pickle
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.interpolate import NearestNDInterpolator

from benchmarks import known_earths
from benchmarks.known_earths import GEOGRAPHIC, SURVEYS, Survey

_NOISE = {"smooth": 3e-4, "layered": 3e-4, "hilly": 5e-4, "crosshole": 5e-5}


def ours(survey: Survey) -> str:
    from jaxsolvers import formats, tomography

    result = tomography.invert(formats.Picks(*survey.picks))
    model = result.to_xarray()
    words = [described(name, *survey.errors(survey.sampled(model, name), name)) for name in survey.truth]
    if survey.hypocentres is not None:
        events = survey.picks[0] if result.catalogue is None else result.catalogue
        apart = (events[list(GEOGRAPHIC)].to_numpy() - survey.hypocentres) * (1, 111.1, 81.5)
        words.append(f"hypocentres {np.median(np.linalg.norm(apart, axis=1)):.2f} km")
    return "; ".join(words)


def pygimli(survey: Survey, name: str) -> str:
    import pygimli as pg
    from pygimli.physics import traveltime

    shots, sensors, table, _ = survey.picks
    places, number = np.unique(np.vstack([shots, sensors]), axis=0, return_inverse=True)
    data = traveltime.DataContainerTT()
    for place in places:
        data.createSensor(place)
    data.resize(len(table))
    data["s"], data["g"] = number[table["source"]], number[len(shots) + table["receiver"]]
    data["t"], data["err"], data["valid"] = (
        table["time"].to_numpy(),
        np.full(len(table), _NOISE[name]),
        np.ones(len(table)),
    )
    settings = {"secNodes": 3, "paraMaxCellSize": 5, "zWeight": 0.2, "vTop": 500, "vBottom": 3000}
    if name == "crosshole":
        mesh = pg.createGrid(np.arange(0.0, 21), np.arange(-40.0, 1))
        settings = {"secNodes": 3, "mesh": mesh, "zWeight": 0.5, "useGradient": False}
    found = {}
    for smoothing in (10, 50, 250):
        manager = traveltime.TravelTimeManager(data)
        velocity = np.array(manager.invert(**settings, lam=smoothing, robustData=True, verbose=False))
        nearest = NearestNDInterpolator(np.array(manager.paraDomain.cellCenters())[:, :2], velocity)
        found[smoothing] = survey.errors(nearest(survey.points.to_numpy()))
    best = min(found, key=found.__getitem__)
    return f"{described('velocity', *found[best])}, at lam={best}"


def described(name: str, error: float, bias: float) -> str:
    return f"{name} error {error:.1%}, bias {bias:+.1%}"


def made(name: str, seed: int, folder: Path | None) -> Survey:
    path = folder and folder / f"{name}-{seed}.pickle"
    if path and path.exists():
        return pickle.loads(path.read_bytes())
    survey = getattr(known_earths, name)(seed=seed)
    if path:
        path.write_bytes(pickle.dumps(survey))
    return survey


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surveys", nargs="*", default=list(SURVEYS))
    parser.add_argument("--pygimli", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the surveys from one run to the next")
    given = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in given.surveys:
        if name in _NOISE or not given.pygimli:
            survey, begin = made(name, given.seed, given.keep), time.process_time()
            found = pygimli(survey, name) if given.pygimli else ours(survey)
            print(f"{name:10} {found} ({time.process_time() - begin:.0f} s of CPU)", flush=True)
