import json
import os
from pathlib import Path

import jax.numpy as jnp
import pytest

from jaxsolvers import InputError, formats
from jaxsolvers.cli import main

from ..formats.samples import PHASES, SGT


def status(*words):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, words)))
    return stop.value.code


def test_check_exits_with_zero_whenever_it_can_count(tmp_path, capsys):
    (tmp_path / "a").write_text(PHASES.replace("3.5", "late"))
    assert status("check", tmp_path / "a", "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["sources"], found["receivers"], found["picks"]) == (2, 2, 3)
    assert [(p["kind"], p["lines"]) for p in found["problems"]] == [("bad value", [3]), ("missing station", [2, 5])]
    assert status("check", tmp_path / "a") == 0 and "line 3: the time is 'late'" in capsys.readouterr().out
    assert status("check", tmp_path / "absent") == 2


def test_an_allocation_that_fails_is_one_line(monkeypatch, capsys):
    monkeypatch.setattr(formats, "check", lambda *_, **__: jnp.ones((2**28, 2**28)).block_until_ready())
    assert status("check", "picks.csv") == 2
    assert capsys.readouterr().err.startswith("jaxsolvers: Out of memory.")


def test_convert_keeps_an_earlier_file(tmp_path):
    (tmp_path / "a.sgt").write_text(SGT)
    words = "convert", tmp_path / "a.sgt", tmp_path / "a.csv"
    assert [status(*words), status(*words), status(*words, "--overwrite")] == [0, 2, 0]
    assert formats.read_picks(tmp_path / "a.csv").table["time"].tolist() == [0.004, 0.0021, 0.0042]


def test_the_flags_that_name_columns_reach_their_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = {"a": PHASES, "b": PHASES.replace(" 10", " 20"), "s": "37.3 -121.6 AAA\n", "m": "Tiefe,vp\n0,5\n"}
    for name, text in texts.items():
        Path(name).write_text(text)
    assert status("convert", "a", "b", "ab.csv", "--stations", "s", "--station-columns", "lat,lon,name") == 0
    picks = formats.read_picks("ab.csv")
    assert (len(picks), len(picks.sources), picks.receivers["latitude"][0]) == (6, 4, 37.3)
    assert status("convert", "m", "m.csv", "--is-model") == 2
    assert status("convert", "m", "m.csv", "--model-columns", "depth/km=Tiefe") == 0
    assert Path("m.csv").read_text() == "depth (km),velocity\n0.0,5.0\n"


@pytest.mark.parametrize("out", ["a.csv", "folder/../a.csv", "soft.csv", "hard.csv", "stations.csv"])
def test_convert_never_replaces_an_input(tmp_path, monkeypatch, capsys, out):
    monkeypatch.chdir(tmp_path)
    Path("folder").mkdir()
    texts = {"a.csv": "sx,sz,rx,rz,time\n0,0,5,0,0.01\n", "stations.csv": "station,lat,lon\nA,1,2\n"}
    for name, text in texts.items():
        Path(name).write_text(text)
    Path("soft.csv").symlink_to("a.csv")
    Path("hard.csv").hardlink_to("a.csv")
    assert status("convert", "a.csv", out, "--stations", "stations.csv", "--overwrite") == 2
    assert "which is an input" in capsys.readouterr().err
    assert {name: Path(name).read_text() for name in texts} == texts


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
@pytest.mark.parametrize("suffix", [".nc", ".vtk", ".csv"])
def test_a_full_disk_leaves_the_earlier_model(tmp_path, suffix):
    import resource

    (tmp_path / "table").write_text("".join(f"{k} {k + 1}\n" for k in range(20_000)))
    model, path = formats.read_model(tmp_path / "table"), tmp_path / f"model{suffix}"
    path.write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(InputError, match="Cannot write"):
            formats.write_model(model, path, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2
