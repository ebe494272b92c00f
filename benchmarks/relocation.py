"""The time and memory of `jaxsolvers relocate` on a made-up catalogue, with a hundred lags for each event.

    python benchmarks/relocation.py [EVENTS]

Events lie on twelve faults in a crust whose speed rises linearly with depth, where times are known exactly.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from jaxsolvers import formats

_NEIGHBOURS, _NEAREST_STATIONS = 5, 10


def exact_times(events: np.ndarray, stations: np.ndarray, shear: np.ndarray) -> np.ndarray:
    """In metres and seconds."""
    gradient, (one, other) = 0.08, (5000 - 0.08 * x[:, 2] for x in (events, stations))
    squared = ((events - stations) ** 2).sum(1)
    return np.arccosh(1 + gradient**2 * squared / (2 * one * other)) / gradient * np.where(shear, 1.75, 1)


def catalogue(count: int, station_count: int = 40) -> tuple[formats.Picks, np.ndarray]:
    """And the true hypocentres."""
    random = np.random.default_rng(0)
    stations = random.uniform((-35e3, -35e3, 0), (35e3, 35e3, 800), (station_count, 3))
    centres, strikes = random.uniform((-2e4, -2e4, -1e4), (2e4, 2e4, -6e3), (12, 3)), random.uniform(0, np.pi, 12)
    fault, (along, down) = random.integers(12, size=count), random.uniform(-1, 1, (2, count))
    true = (
        centres[fault] + np.c_[6e3 * along * np.cos(strikes[fault]), 6e3 * along * np.sin(strikes[fault]), 4e3 * down]
    )
    true += random.normal(0, 20, true.shape)
    delays = random.normal(0, 0.1, count)
    receiver = np.repeat(KDTree(stations).query(true, _NEAREST_STATIONS)[1].ravel(), 2)
    source, shear = np.repeat(np.arange(count), 2 * _NEAREST_STATIONS), np.arange(len(receiver)) % 2

    def times(events: np.ndarray) -> np.ndarray:
        return exact_times(true[events], stations[receiver], shear) - delays[events]

    table = pd.DataFrame({"source": source, "receiver": receiver, "phase": np.where(shear, "S", "P")})
    parts = [
        table.assign(time=times(source) + random.normal(0, 0.04 * (1 + shear)), other_source=-1, other_receiver=-1)
    ]
    for other in KDTree(true).query(true, _NEIGHBOURS + 1)[1].T[1:, source]:
        skipped = 0.1 * (random.random(len(source)) < 0.02)
        lags = times(source) - times(other) + random.normal(0, 0.004, len(source)) + skipped
        parts.append(table.assign(time=lags, other_source=other, other_receiver=receiver))
    ends = (pd.DataFrame(x, columns=list("xyz")) for x in (true + random.normal(0, 600, true.shape), stations))
    return formats.Picks(next(ends).assign(kind="event"), next(ends), pd.concat(parts), tuple("xyz")), true


if __name__ == "__main__":
    picks, true = catalogue(int(sys.argv[1]) if sys.argv[1:] else 10_000)
    with tempfile.TemporaryDirectory() as scratch:
        file, out = Path(scratch, "picks.csv"), Path(scratch, "out")
        formats.write_picks(picks, file)
        begin = time.perf_counter()
        subprocess.run([sys.executable, "-m", "jaxsolvers", "relocate", file, "--out", out], check=True)
        seconds, usage = time.perf_counter() - begin, resource.getrusage(resource.RUSAGE_CHILDREN)
        found = pd.read_csv(out / "catalogue.csv")
    print(f"{seconds:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, {usage.ru_maxrss / 2**20:.1f} GB")
    errors = (
        found[list("xyz")].to_numpy() - true[pd.Index(picks.sources["name"].astype(int)).get_indexer(found["name"])]
    )
    print(f"The median hypocentre is {np.median(np.linalg.norm(errors, axis=1)):.0f} m from the truth.")
