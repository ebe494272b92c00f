"""A small made-up project. Every test shares its grid and geometry, and so its compilations."""

import dataclasses
import fnmatch
import itertools
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

from jaxsolvers import formats
from jaxsolvers.tomoatt import run
from jaxsolvers.tomoatt._results import RESULT_PATTERNS

_RANDOM = np.random.default_rng(0)


@dataclasses.dataclass
class Bench:
    folder: Path
    warnings: list = dataclasses.field(default_factory=list)
    shape = (9, 11, 11)
    stations = np.array([(0, *place) for place in itertools.product((30.07, 30.26, 30.43), (100.08, 100.24, 100.42))])
    events = _RANDOM.uniform((6, 30.1, 100.1), (22, 30.4, 100.4), (10, 3)).round(4)

    def write_model(self, velocity=6.0):
        """`velocity` is in the file's order, deepest level first."""
        with h5py.File(self.folder / "model.h5", "w") as file:
            file["vel"] = np.broadcast_to(velocity, self.shape)
            file["xi"] = file["eta"] = np.zeros(self.shape)

    def write_picks(self, times, events=None):
        """`times` has a row per event. Each event also gets a common-source and a common-receiver row."""
        events, lines = self.events if events is None else events, []
        places = [f"{k + 50} S{k} {north} {east} 0" for k, (_, north, east) in enumerate(self.stations)]
        for k, (depth, north, east) in enumerate(events):
            other = (k + 1) % len(events)
            lines.append(f"{k + 7} 2020 1 1 0 59 59.9 {north} {east} {depth} 2 {len(places) + 2} E{k} 2")
            lines += [f"{k + 7} {place} P {time} 0.5" for place, time in zip(places, times[k])]
            lines.append(f"{k + 7} {places[0]} {places[8]} P,cs {times[k, 0] - times[k, 8]}")
            partner = f"{other + 7} E{other} {events[other, 1]} {events[other, 2]} {events[other, 0]}"
            lines.append(f"{k + 7} {places[4]} {partner} P,cr {times[k, 4] - times[other, 4]}")
        (self.folder / "src_rec.dat").write_text("\n".join(lines))

    def write_yaml(self, changes):
        keys = {
            "domain": {"min_max_dep": [-4, 28], "min_max_lat": [30, 30.5], "min_max_lon": [100, 100.5]},
            "source": {"src_rec_file": "src_rec.dat", "swap_src_rec": True},
            "model": {"init_model_path": "model.h5"},
            "output_setting": {"output_source_field": True},
        }
        if changes.get("run_mode") in (1, 3, 4):
            nodes = {"dep_inv": [0, 12, 24], "lat_inv": [30, 30.25, 30.5], "lon_inv": [100, 100.25, 100.5]}
            keys["model_update"] = {**nodes, "n_inversion_grid": 3, "abs_time": {"use_abs_time": True}}
        for key, value in {"domain.n_rtp": list(self.shape), **changes}.items():
            *sections, name = key.split(".")
            level = keys
            for section in sections:
                level = level.setdefault(section, {})
            level[name] = value
        (self.folder / "input.yaml").write_text(yaml.safe_dump(keys))
        return self.folder / "input.yaml"

    def run(self, changes):
        out = self.folder / f"out{len(list(self.folder.iterdir()))}"
        run(self.write_yaml(changes), out, warn=self.warnings.append)
        written = {path.name for path in out.iterdir()}
        announced = [pattern for pattern, modes in RESULT_PATTERNS.items() if changes.get("run_mode", 0) in modes]
        assert written == {name for pattern in announced for name in fnmatch.filter(written, pattern)}
        return out

    def observe(self, velocity, events=None):
        """The absolute times in a model, with a row per event."""
        self.write_model(velocity)
        self.write_picks(np.zeros((10, 9)), events)
        table = formats.read_picks(self.run({}) / "src_rec_file_forward.dat").table
        return table["time"][table["other_source"] < 0].to_numpy().reshape(10, 9)


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    bench.write_model()
    bench.write_picks(np.ones((10, 9)))
    return bench
