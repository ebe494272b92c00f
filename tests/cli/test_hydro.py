"""`jaxsolvers hydro`, on CloverLeaf's first test problem."""

import json
import shutil
import signal

import jax
import pytest
from matplotlib.figure import Figure

from jaxsolvers import formats, hydro, plot
from jaxsolvers.cli import main

SOD = """*clover
state 1 density=0.2 energy=1.0
state 2 density=1.0 energy=2.5 geometry=rectangle xmin=0.0 xmax=5.0 ymin=0.0 ymax=2.0
x_cells=10 y_cells=2 xmax=10 ymax=2
initial_timestep=0.04 max_timestep=0.04 end_time=3 test_problem=1
{}
*endclover
"""


@pytest.fixture
def command(tmp_path, capsys):
    def run(*options, extra="", out="out"):
        (tmp_path / "clover.in").write_text(SOD.format(extra))
        with pytest.raises(SystemExit) as exit:
            main(["hydro", str(tmp_path / "clover.in"), "--out", str(tmp_path / out), *options])
        summary = tmp_path / out / "summary.json"
        printed = capsys.readouterr()
        return exit.value.code, printed.out + printed.err, json.loads(summary.read_text()) if summary.exists() else None

    return run


@pytest.fixture
def blank_pictures(monkeypatch):
    """Drawing takes longer than these runs do."""
    monkeypatch.setattr(plot, "show", lambda result: Figure(figsize=(1, 1)))


def test_the_first_test_problem_passes(command, tmp_path):
    code, printed, summary = command(extra="visit_frequency=50 colour=3")
    assert code == 0
    assert "Test problem 1 PASSED" in printed
    assert "line 6: ignored the unknown word 'colour'" in printed
    assert summary["steps"] == 75
    assert summary["backend"] in ("native", "pallas") and f"Backend: {summary['backend']}." in printed
    assert summary["device"] == jax.devices()[0].device_kind
    assert summary["final"]["kinetic_energy"] == pytest.approx(1.82280367310258, rel=1e-12)
    assert [row["step"] for row in summary["summaries"]] == [*range(0, 80, 10), 75]
    names = [f"clover.00000.00001.{step:05d}.vtk" for step in (0, 50, 75)]
    assert (tmp_path / "out/clover.visit").read_text().splitlines() == ["!NBLOCKS 1", *names]
    assert all((tmp_path / "out" / name).stat().st_size > 1000 for name in [*names, "fields.png"])

    code, printed, unchanged = command(extra="end_step=1")
    assert (code, unchanged) == (2, summary)
    assert "--overwrite" in printed


def test_an_interrupted_run_resumes_to_the_same_digits(command, tmp_path, monkeypatch, blank_pictures):
    whole, run = command(extra="summary_frequency=7", out="whole")[2], hydro.run

    def interrupted(state, *args, **options):
        if state.step == 14:
            signal.raise_signal(signal.SIGINT)
        return run(state, *args, **options)

    monkeypatch.setattr(hydro, "run", interrupted)
    code, _, part = command("--save-every=0", extra="summary_frequency=7")
    assert (code, part["steps"], part["finished"]) == (130, 21, False)
    stored = (tmp_path / "out/checkpoint.npz").read_bytes()
    code, printed, _ = command("--resume", extra="xmax=11")
    assert code == 2 and (tmp_path / "out/checkpoint.npz").read_bytes() == stored
    assert "other xmax" in printed
    code, _, resumed = command("--resume", extra="summary_frequency=7")
    assert code == 0
    assert resumed["summaries"] == whole["summaries"]


def test_one_step_is_always_taken_and_a_failed_check_is_status_1(command, blank_pictures):
    code, printed, summary = command(extra="end_time=0 end_step=0")
    assert (code, summary["steps"]) == (1, 1)
    assert "Test problem 1 FAILED" in printed


def series(folder):
    return sorted(int(path.stem[-5:]) for path in folder.glob("clover.*.vtk"))


def test_a_shorter_run_replaces_the_whole_series(command, tmp_path, blank_pictures):
    assert command("--save-every=0", extra="visit_frequency=25")[0] == 0
    assert series(tmp_path / "out") == [0, 25, 50, 75]
    command("--overwrite", extra="visit_frequency=25 end_step=30")
    assert series(tmp_path / "out") == [0, 25, 30]


def test_a_folder_with_no_record_resumes_and_loses_nothing(command, tmp_path, blank_pictures):
    command(extra="visit_frequency=25 end_step=30")
    (tmp_path / "out/.jaxsolvers.hydro.json").unlink()
    shutil.copytree(tmp_path / "out", tmp_path / "copy")
    assert command("--resume", extra="visit_frequency=25")[0] == 0
    assert series(tmp_path / "out") == [0, 25, 30, 50, 75]
    printed = command("--overwrite", extra="visit_frequency=25 end_step=1", out="copy")[1]
    assert series(tmp_path / "copy") == [0, 1, 25, 30] and "00025.vtk and 1 more, which this run did not" in printed


def test_a_failed_run_keeps_its_last_good_state(command, tmp_path, blank_pictures):
    code, printed, summary = command(extra="timestep_rise=0.1")
    state, _ = formats.read_checkpoint(tmp_path / "out/checkpoint.npz")
    assert (state.step, state.density.sum()) == (5, pytest.approx(12))
    assert (code, summary["steps"], summary["finished"]) == (2, 5, False)
    assert "Step 6: small timestep" in printed


def test_a_grid_too_large_for_memory_is_refused(command):
    code, printed, summary = command(extra="x_cells=100000 y_cells=100000")
    assert (code, summary) == (2, None)
    assert "line 6: 100000 by 100000 cells is too many" in printed
