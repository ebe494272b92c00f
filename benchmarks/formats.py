"""Time and memory to read generated files of picks: python benchmarks/formats.py [PICKS ...]"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from jaxsolvers import formats

MOST_FOR_OBSPY = 20_000
READ = """
import resource, sys, time
from jaxsolvers import formats
before, begin = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize(), time.process_time()
picks = formats.read_picks(*sys.argv[1:])
seconds, peak = time.process_time() - begin, next(x for x in open("/proc/self/status") if "VmHWM" in x).split()[1]
print(f"{len(picks):>11,} picks {seconds:6.2f} s {(1024 * int(peak) - before) / 1e6:6.0f} MB", end="")
begin = time.process_time()
formats.check(picks)
print(f", and {time.process_time() - begin:.2f} s to check")
"""


def write_surface_waves(table: pd.DataFrame, stations: pd.DataFrame, folder: Path) -> dict[str, list[str]]:
    places = (stations["latitude"].astype(str) + " " + stations["longitude"].astype(str)).to_numpy()
    periods = " ".join(map(str, range(5, 25)))
    rows = (
        f"# {places[s % 500]} {s % 20 + 1} 2 0\n" * (k % 20 == 0) + f"{places[r]} {3 + t / 100:.4f}\n"
        for k, s, r, t in table.itertuples()
    )
    (folder / "noise.dat").write_text("".join(rows))
    (folder / "para.in").write_text(f"ccc\nnoise.dat\n9 9 9\n32 100\n0.3 0.3\n20 c: kmaxRc\n{periods}\n")
    times = table["time"].to_numpy().reshape(-1, 20)
    rows = (f"{places[k % 500]} {places[k // 500 % 500]} {' '.join(map(str, x))}\n" for k, x in enumerate(times))
    (folder / "wide.dat").write_text(f"# Periods: {periods}\n# lat1 lon1 lat2 lon2 time\n" + "".join(rows))
    return {"DSurfTomo": ["noise.dat"], "periods": ["wide.dat"]}


def write_files(count: int, folder: Path) -> dict[str, list[Path]]:
    rng, events = np.random.default_rng(0), count // 20
    axes = ("depth", "latitude", "longitude")
    sources = pd.DataFrame(rng.uniform((1, 30, 100), (30, 32, 102), (events, 3)).round(4), columns=axes)
    sources["origin_time"] = np.datetime64("2020-01-01") + rng.integers(10**10, size=events).astype("timedelta64[ms]")
    stations = pd.DataFrame(rng.uniform((-2, 30, 100), (0, 32, 102), (500, 3)).round(3), columns=axes)
    table = pd.DataFrame({"source": np.arange(count) // 20, "receiver": rng.integers(500, size=count)})
    table["time"] = rng.uniform(5, 40, count).round(4)
    quakes = formats.Picks(sources, stations, table, axes, "km")
    line = pd.DataFrame({"x": np.arange(500.0), "z": 0.0})
    formats.write_picks(
        formats.Picks(line, line, table.assign(source=table["source"] % 500), ("x", "z")), folder / "a.sgt"
    )
    formats.write_picks(quakes, folder / "a.dat")
    formats.write_picks(quakes, folder / "a.csv")
    (folder / "station.dat").write_text(
        "".join(f"S{k} {y} {x} {-1000 * z:.0f}\n" for k, z, y, x in stations.itertuples())
    )
    heads = [f"# {at:%Y %m %d %H %M %S.%f} {y} {x} {z} 1 0 0 0 {k}\n" for k, z, y, x, at in sources.itertuples()]
    rows = (heads[k // 20] * (k % 20 == 0) + f"S{s} {t} 1.0 P\n" for k, _, s, t in table.itertuples())
    (folder / "a.pha").write_text("".join(rows))
    arrivals = sources["origin_time"].to_numpy()[table["source"]] + pd.to_timedelta(table["time"], "s")
    gamma = {"station_id": "XX.S" + table["receiver"].astype(str) + "..HH", "phase_time": arrivals, "phase_type": "P"}
    pd.DataFrame(gamma | {"phase_score": 0.9, "event_index": table["source"]}).to_csv(folder / "gamma.csv", index=False)
    picks = zip(table["receiver"], arrivals.dt.strftime("%Y%m%d %H%M %S.%f"))
    rows = ("\n" * (k % 20 == 0) + f"S{s} ? ? ? P ? {at} GAU 0.05 -1 -1 -1\n" for k, (s, at) in enumerate(picks))
    (folder / "a.obs").write_text("".join(rows))
    heads = [f"\n\n{at:%y%m%d %H%M %S}.00 {y:7.4f}N {x:8.4f}E {z:7.2f}" for _, z, y, x, at in sources.itertuples()]
    rows = (
        heads[k // 20] * (k % 20 == 0) + "\n" * (k % 5 == 0) + f"S{s:<3}P0{t:6.2f}" for k, _, s, t in table.itertuples()
    )
    (folder / "a.cnv").write_text("".join(rows))
    files = {".sgt": ["a.sgt"], "src_rec": ["a.dat"], "CSV": ["a.csv"]}
    named = {"hypoDD": "a.pha", "NLLoc": "a.obs", "VELEST": "a.cnv", "GaMMA": "gamma.csv"}
    if count <= MOST_FOR_OBSPY:
        formats.write_picks(quakes, folder / "a.xml")
        named["QuakeML"] = "a.xml"
    files |= {name: [file, "station.dat"] for name, file in named.items()}
    files |= write_surface_waves(table, stations, folder)
    return {name: [folder / file for file in names] for name, names in files.items()}


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (MOST_FOR_OBSPY, 100_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as scratch:
            for name, files in write_files(count, Path(scratch)).items():
                print(f"{name:10}", end="", flush=True)
                subprocess.run([sys.executable, "-c", READ, *files], check=True)
