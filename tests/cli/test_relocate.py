"""A layered model and then a relocation in it, over a crust whose times are known exactly."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks import relocation
from jaxsolvers import InputError, formats, plot, tomography
from jaxsolvers.formats._spreadsheet import write_csv

from .test_invert import command

pytestmark = pytest.mark.filterwarnings("ignore:Outliers")


def test_layers_and_delays_and_then_hypocentres(tmp_path):
    picks, true = relocation.catalogue(120, 14)
    times = picks.table[picks.table["other_source"] < 0]
    late = 0.15 * (times["receiver"] == times["receiver"].value_counts().index[1])
    delayed = formats.Picks(picks.sources, picks.receivers, times.assign(time=times["time"] + late), picks.axes)
    result = tomography.invert(delayed, layered=True, spacing=(7000, 1500), depth=15_000, steps=3, spread=8)

    layers = result.layers.assign(true=5000 + 0.08 * (result.layers["top"] + 750)).query("1000 < top < 9000")
    assert (np.abs(layers["vp"] - layers["true"]) < 3 * layers["error_p"]).all() and layers["error_p"].max() < 250
    assert (layers["vp"] / layers["vs"]).mean() == pytest.approx(1.75, abs=0.03)
    assert [patch.get_label() for patch in plot.profile(result).patches[1::2]] == ["Vp", "Vs"]
    with pytest.raises(InputError, match="layered=True"):
        plot.profile(picks)
    delays = result.station_delays.set_index("name")
    assert delays.loc[result.summary["reference_station"], ["delay_p", "error_p"]].tolist() == [0, 0]
    assert delays["delay_p"].max() == pytest.approx(0.15, abs=0.05)

    write_csv(result.layers, tmp_path / "layers.csv")
    formats.write_picks(picks, tmp_path / "picks.csv")
    out = tmp_path / "out"
    done = command(
        "relocate", tmp_path / "picks.csv", "--model", tmp_path / "layers.csv", "--spacing", 2000, "--out", out
    )
    assert done.returncode == 0, done.stderr
    events = pd.read_csv(out / "catalogue.csv").set_index("name").sort_index()
    error = events[list("xyz")].to_numpy() - true
    assert events["relocated"].all() and np.median(np.linalg.norm(error, axis=1)) < 150
    assert (events["arrivals_p"] >= 10).all() and (events["differences"] >= 100).all()
    assert events["rms"].median() == pytest.approx(0.063, rel=0.2) and events["gap"].between(30, 300).all()
    assert events["relative_error_down"].median() < 0.75 * events["error_down"].median()
    assert json.loads((out / "summary.json").read_text())["classes"]["P lags"]["error"] < 0.008
    assert "<h2>Hypocentres</h2>" in (out / "report.html").read_text()
