import json
import os
from pathlib import Path

import pytest

from jaxsolvers import InputError, formats
from jaxsolvers.cli import main
from jaxsolvers.cli._output import staged_folder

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


def test_convert_keeps_an_earlier_file(tmp_path):
    (tmp_path / "a.sgt").write_text(SGT)
    words = "convert", tmp_path / "a.sgt", tmp_path / "a.csv"
    assert [status(*words), status(*words), status(*words, "--overwrite")] == [0, 2, 0]
    assert formats.read_picks(tmp_path / "a.csv").table["time"].tolist() == [0.004, 0.0021, 0.0042]


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
@pytest.mark.parametrize("moves", range(6))
def test_a_result_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch, failure, moves):
    for name in "abc":
        (tmp_path / name).write_text("old")
    calls, replace = iter(range(99)), Path.replace

    def fail_once(path, target):
        if next(calls) == moves:
            raise failure
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", fail_once)
    with pytest.raises(type(failure)), staged_folder(tmp_path, "abc", overwrite=True, replace_all=True) as folder:
        for name in "ab":
            (folder / name).write_text("new")
        if moves == 5:
            raise failure
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys("abc", "old")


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
