"""The commands, run as users run them: in a process of their own, in float32."""

import json
import subprocess
import sys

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
    residuals = pd.read_csv(out / "residuals.csv")["residual"]
    assert np.sqrt(np.mean(residuals**2)) == pytest.approx(summary["final"]["rms"], rel=1e-6)

    before = (out / "report.html").read_text()
    again = command("demo", "--out", out)
    assert again.returncode == 2 and "--overwrite" in again.stderr
    assert (out / "report.html").read_text() == before and "http" not in before.split("<img")[0]


def test_koenigsee(data, tmp_path):
    picks = tmp_path / "<b>line.sgt"
    picks.write_bytes((data / "field/koenigsee_sgt/koenigsee.sgt").read_bytes())
    done = command("invert", picks, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["picks_used"] == 714
    assert summary["final"]["rms"] <= 0.60e-3 and summary["held_back"]["rms"] <= 0.75e-3
    assert "<b>" not in (tmp_path / "out/report.html").read_text()


def test_a_refusal_is_one_message_and_leaves_nothing(tmp_path):
    picks = tmp_path / "line.sgt"
    picks.write_text("2\n#x z\n0 0\n5 0\n1\n#s g t\n1 2 soon\n")
    done = command("invert", picks, "--out", tmp_path / "out")
    assert (done.returncode, done.stderr) == (
        2,
        f"jaxsolvers: {picks}, line 7: the time is 'soon', which is not a number.\n",
    )
    assert list(tmp_path.iterdir()) == [picks]
