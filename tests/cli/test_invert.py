"""The commands, run as users run them: in a process of their own, in float32."""

import json
import re
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr


def command(*words):
    return subprocess.run([sys.executable, "-m", "jaxsolvers", *map(str, words)], capture_output=True, text=True)


def test_demo_recovers_its_model_and_is_not_overwritten(tmp_path):
    out = tmp_path / "résultat"
    done = command("demo", "--out", out)
    assert done.returncode == 0, done.stderr
    assert [path.name for path in tmp_path.iterdir()] == [out.name]
    model, summary = xr.load_dataset(out / "model.nc"), json.loads((out / "summary.json").read_text())
    assert (model["velocity"].units, model["x"].units, model.format_version) == ("m/s", "m", 1)
    true, seen = np.log(model["true_velocity"] / model["start_velocity"]), model["coverage"] > 0
    assert xr.corr(true.where(seen), np.log(model["velocity"] / model["start_velocity"])) > 0.9
    assert summary["held_back"]["rms"] < 4.5e-4
    device = jax.devices()[0]
    backend = "native" if device.platform == "cpu" else "pallas"
    assert (summary["device"], summary["backend"]) == (device.device_kind, backend)
    assert re.search(f"^Device: .*{device.device_kind}.* Backend: {backend}.$", done.stdout, re.MULTILINE)
    residuals = pd.read_csv(out / "residuals.csv")["residual"]
    assert np.sqrt(np.mean(residuals**2)) == pytest.approx(summary["final"]["rms"], rel=1e-6)

    before = (out / "report.html").read_text()
    again = command("demo", "--out", out)
    assert again.returncode == 2 and "--overwrite" in again.stderr
    assert (out / "report.html").read_text() == before and "http" not in before.split("<img")[0]


def test_koenigsee_with_and_without_a_wild_pick(data, tmp_path):
    lines = (data / "field/koenigsee_sgt/koenigsee.sgt").read_text().splitlines()
    shot, geophone, time = lines[399].split()
    models, summaries = [], []
    for name, row in (("clean", lines[399]), ("wild", f"{shot} {geophone} {100 * float(time)}")):
        picks = tmp_path / "<b>line.sgt"
        picks.write_text("\n".join([*lines[:399], row, *lines[400:]]))
        done = command("invert", picks, "--out", tmp_path / name)
        assert done.returncode == 0, done.stderr
        models.append(xr.load_dataset(tmp_path / name / "model.nc"))
        summaries.append(json.loads((tmp_path / name / "summary.json").read_text()))
    assert summaries[0]["picks_used"] == 714
    assert summaries[0]["final"]["rms"] <= 0.60e-3 and summaries[0]["held_back"]["rms"] <= 0.75e-3
    assert "<b>" not in (tmp_path / "clean/report.html").read_text()

    assert summaries[1]["outliers"]["worst"][0]["line"] == 400 and "speed: <b>line.sgt, line 400" in done.stdout
    change = np.abs(np.log(models[1]["velocity"].interp_like(models[0]) / models[0]["velocity"]))
    assert change.where(models[0]["coverage"] > 0).median() < 0.03


def test_earthquakes_from_a_table_with_fast_axes(tmp_path):
    """Waves are 3 % faster along the north-east diagonal, and 3 % slower across it."""
    rng = np.random.default_rng(0)
    events, stations = (
        rng.uniform((4, -0.2, -0.2), (12, 0.2, 0.2), (30, 3)),
        rng.uniform(-0.25, 0.25, (10, 3)) * (0, 1, 1),
    )
    event, station = np.indices((30, 10)).reshape(2, -1)
    down, north, east = ((events[event] - stations[station]) * (1, 111.15, 111.15)).T
    time = np.sqrt((east + north) ** 2 / 2 / 1.06 + (east - north) ** 2 / 2 / 0.94 + down**2) / 6
    columns = {"event": [f"=E{k}" for k in event], "station": station, "time": time}
    columns |= dict(zip(("depth", "event lat", "event lon"), events[event].T))
    pd.DataFrame(columns).to_csv(tmp_path / "picks.csv", sep=";", decimal=",", index=False)
    pd.DataFrame(stations[:, 1:], columns=["lat", "lon"]).to_csv(tmp_path / "stations.csv", index_label="station")

    flags = "--anisotropy --no-relocate --spacing 7 --vertical-spacing 4 --steps 4 --class-error P=0.01 --depths 0 11"
    flags += " --event-separation 10 --cluster-size 2 --balance --inversion-grid 40 20"
    files = tmp_path / "picks.csv", "--stations", tmp_path / "stations.csv", "--out", tmp_path / "out"
    done = command("invert", *files, *flags.split())
    assert done.returncode == 0, done.stderr
    model, summary = xr.load_dataset(tmp_path / "out/model.nc"), json.loads((tmp_path / "out/summary.json").read_text())
    mean = model.weighted(model["coverage"]).mean()
    assert float(mean["eta"]) == pytest.approx(0.03, abs=0.005) and abs(mean["xi"]) < 0.005
    assert summary["left_out"] == {"depth not selected": 10 * (events[:, 0] > 11).sum()}
    assert summary["picks_used"] + summary["left_out"]["depth not selected"] == summary["picks_read"] > 300
    assert pd.read_csv(tmp_path / "out/residuals.csv")["source"][0] == "'=E0"


def test_a_refusal_is_one_message_and_leaves_nothing(tmp_path):
    picks = tmp_path / "line.sgt"
    picks.write_text("2\n#x z\n0 0\n5 0\n1\n#s g t\n1 2 soon\n")
    done = command("invert", picks, "--out", tmp_path / "out")
    assert (done.returncode, done.stderr) == (
        2,
        f"jaxsolvers: {picks}, line 7: the time is 'soon', which is not a number.\n",
    )
    assert list(tmp_path.iterdir()) == [picks]
