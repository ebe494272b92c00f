"""How often a known Earth lies within the stated errors.

    python -m benchmarks.calibration [SURVEY ...] [--seeds 0 1 2 3 4] [--spread 16] [--keep FOLDER]

A SURVEY may also be random_layers.
Gaussian errors would put 68 % within one deviation or an ellipsoid, and 95 % within two deviations.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.known_earths import GEOGRAPHIC, SURVEYS, Survey
from benchmarks.recovery import made
from jaxsolvers import formats, tomography


def inside_ellipsoids(catalogue: pd.DataFrame, true: np.ndarray) -> np.ndarray:
    found = catalogue[list(GEOGRAPHIC)].to_numpy()
    error = (found - true) * np.column_stack(
        [np.ones(len(true)), *(111.2 * np.cos(np.radians(true[:, 1]) * [[0], [1]]))]
    )
    total = np.zeros(len(true))
    for name in ("major", "middle", "minor"):
        azimuth, plunge = (np.radians(catalogue[f"{name}_{angle}"].to_numpy()) for angle in ("azimuth", "plunge"))
        axis = np.column_stack([np.sin(plunge), np.cos(plunge) * np.cos(azimuth), np.cos(plunge) * np.sin(azimuth)])
        total += ((error * axis).sum(1) / catalogue[f"{name}_axis"].to_numpy()) ** 2
    return total <= 1


def shares(survey: Survey, result: tomography.Result) -> dict[str, float]:
    """In per cent."""
    model, found, truth = result.to_xarray(), {}, dict(survey.truth)
    if "velocity_s" in truth:
        truth["vp_vs"] = truth["velocity"] / truth["velocity_s"]
    for name, spread in (("velocity", "spread"), ("velocity_s", "spread_s"), ("vp_vs", "spread_vp_vs")):
        if name in truth:
            error = np.abs(np.log(survey.sampled(model, name) / truth[name]))
            found[f"{name} error"] = np.sqrt(np.mean(error**2))
            if spread in model:
                found |= {f"{name} in {k}": np.mean(error < k * survey.sampled(model, spread)) for k in (1, 2)}
    if survey.hypocentres is not None:
        found["in ellipsoids"] = inside_ellipsoids(result.catalogue, survey.hypocentres).mean()
    return {name: 100 * float(share) for name, share in found.items()}


def measured(survey: Survey, spread: int) -> dict[str, float]:
    begins: dict[str, float] = {}

    def note(progress: tomography.Progress) -> None:
        begins.setdefault(progress.stage, time.process_time())

    result = tomography.invert(formats.Picks(*survey.picks), spread=spread, progress=note)
    fit, samples = begins["error bars"] - begins["tuning"], begins["rays"] - begins["error bars"]
    settled = not any("converge" in warning for warning in result.summary["warnings"])
    return shares(survey, result) | {"fit, CPU s": fit, "samples over fit": samples / fit, "converged": settled}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surveys", nargs="*", default=list(SURVEYS))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--spread", type=int, default=16)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the surveys from one run to the next")
    given = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in given.surveys:
        surveys = (made(name, seed, given.keep) for seed in given.seeds)
        table = pd.DataFrame([measured(survey, given.spread) for survey in surveys], given.seeds).astype(float)
        print(name, pd.concat([table, table.mean().to_frame("mean").T]).round(1).to_string(), sep="\n", flush=True)
