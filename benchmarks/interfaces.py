"""Inversions with interfaces, terrain or teleseisms, of known Earths and of real surveys. Times include compilation.

    python -m benchmarks.interfaces CASE [DATA]

CASE is soil, marine or hill; or rayinvr, tasmania or alps, for which DATA is the folder that holds surveys/.
"""

import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import layered_earths as known
from jaxsolvers import formats, tomography

AXES = "depth", "latitude", "longitude"


def inverted(picks: formats.Picks, **options: Any) -> tomography.Result:
    begin, used = time.perf_counter(), time.process_time()
    result = tomography.invert(picks, progress=lambda event: event.message and print(event.message), **options)
    summary = result.summary
    print(f"{time.perf_counter() - begin:.0f} s, {time.process_time() - used:.0f} s of CPU")
    print("RMS, ms:", *(f"{name} {1e3 * summary[name]['rms']:.3g};" for name in ("start", "final", "held_back")))
    for name, fit in summary["classes"].items():
        unseen = fit["held_back"]["rms"] or 0
        print(f"{name}: {fit['picks']:,} picks, {1e3 * fit['rms']:.3g} ms, held back {1e3 * unseen:.3g}")
    return result


def judge_interface(result: tomography.Result, x: np.ndarray, depth: np.ndarray) -> None:
    found = result.to_xarray()[["interface", "spread_interface"]].interp(x=x)
    errors, spread = np.abs(found["interface"].to_numpy() + depth), found["spread_interface"].to_numpy()
    print(
        f"The interface is {np.sqrt(np.mean(errors**2)):.2f} RMS from the truth, and at most {errors.max():.2f}. "
        f"Within one deviation and two: {np.mean(errors < spread):.0%}, {np.mean(errors < 2 * spread):.0%}."
    )


def soil(_: Path) -> None:
    x = np.linspace(6, 88, 83)
    for seed in range(3):
        judge_interface(inverted(formats.Picks(*known.soil_line(seed)), layers=2, spread=16), x, known.bedrock(x))


def marine(_: Path) -> None:
    x = np.linspace(0, 400, 2001)
    result = inverted(formats.Picks(*known.marine_line()), seafloor=np.column_stack([x, -known.seafloor(x)]), spread=16)
    judge_interface(result, x[200:-100], known.moho(x[200:-100]))  # Where the waves meet it.


def hill(_: Path) -> None:
    survey, terrain = known.hill_survey()
    model = inverted(formats.Picks(*survey), surface=terrain).to_xarray()
    x, y, z = np.ix_(*(model[name].to_numpy() for name in "xyz"))
    errors = np.log(model["velocity"] / known.hill_speed(x, y, z)).to_numpy()
    errors = errors[(model["coverage"].to_numpy() > 0) & (z <= known.hill(x, y))]
    print(f"Where covered, the speed is off by {np.sqrt(np.mean(errors**2)):.1%} RMS, {errors.mean():+.1%} on average.")


def rayinvr(surveys: Path) -> None:
    """The heights are those of the top of the model that comes with the picks."""
    folder = surveys / "crust_rayinvr"
    picks = formats.read_picks(folder / "tx7.in", phase_codes="1=Pg,2=P1P,3=PmP,5=Pn")
    lines = [line.split()[1:] for line in (folder / "v7_0.in").read_text().splitlines()[:9]]
    x, depth = (np.concatenate(lines[k::3]).astype(float) for k in (0, 1))
    residuals = inverted(picks, surface=np.column_stack([x, -depth])).residuals
    later = residuals["residual"][(residuals["phase"] == "Pn") & (residuals["distance"] < 180)]
    print(
        f"The {len(later)} Pn picks short of 180 km, where it is not first: {1e3 * np.sqrt(np.mean(later**2)):.0f} ms"
    )


def tasmanian_picks(folder: Path) -> formats.Picks:
    """FMTOMO's wide-angle sources are the stations on land, and its receivers the air guns."""
    parts, columns = [], ["latitude", "longitude", "depth"]

    def add(source: np.ndarray, receiver: np.ndarray, kind: str, **values: Any) -> None:
        ends = np.hstack(np.broadcast_arrays(source, receiver))
        labels = [f"{end} {name}" for end in ("source", "receiver") for name in columns]
        parts.append(pd.DataFrame(ends, columns=labels).assign(kind=kind, **values))

    words = iter((folder / "sourceswa.in").read_text().split())
    for _ in range(int(next(words))):
        station = np.array([[float(next(words)) for _ in columns]])
        for _ in range(int(next(words))):
            code, _, name = (next(words) for _ in range(3))
            rows = np.loadtxt(folder / "picks" / name, skiprows=1, ndmin=2)
            add(
                rows[:, :3],
                station,
                "shot",
                phase=["PmP", "Pn", "Pg"][int(code) - 1],
                time=rows[:, 3],
                error=rows[:, 4],
            )
    for name in (folder / "sourcestele.in").read_text().split()[3::3]:
        lines = (folder / "picks" / name).read_text().splitlines()
        event, rows = np.array([lines[1].split()], float), np.loadtxt(lines[3:], ndmin=2)
        add(event, rows[:, :3], "event", phase=lines[2].strip(), residual=rows[:, 3], error=rows[:, 4])
    table, ends = pd.concat(parts, ignore_index=True), []
    for end, more in ("source", ["kind"]), ("receiver", []):
        keys = [f"{end} {name}" for name in columns] + more
        table[end] = table.groupby(keys, sort=False).ngroup()
        ends.append(table[keys].drop_duplicates().set_axis(columns + more, axis=1))
    return formats.Picks(*ends, table[["source", "receiver", "phase", "time", "residual", "error"]], AXES)


def tasmania(surveys: Path) -> None:
    inverted(tasmanian_picks(surveys / "tasmania_fmtomo"))


def alps(surveys: Path) -> None:
    folder = surveys / "alps_teleseismic"
    stations = {"stations": folder / "stationlist.dat", "station_columns": "name,latitude,longitude,elevation/m"}
    inverted(formats.read_picks(sorted(folder.glob("*.xml")), **stations))


if __name__ == "__main__":
    case, data = sys.argv[1], Path(sys.argv[2] if len(sys.argv) > 2 else "../shared/data")
    with warnings.catch_warnings(action="ignore"):
        {f.__name__: f for f in (soil, marine, hill, rayinvr, tasmania, alps)}[case](data / "surveys")
