"""No command loses a file of the user's, mixes two runs or leaves litter."""

import itertools
import os
import subprocess
import sys
import time
import types
from pathlib import Path

import numpy as np
import pytest

from jaxsolvers import InputError, tomography
from jaxsolvers.cli import _cache, _inversion, _invert, main
from jaxsolvers.cli._output import Output
from jaxsolvers.formats._whole_file import whole_file

LINE = "sx,sz,rx,rz,time (s)\n" + "".join(f"{s},0,{r},0,{abs(r - s) / 800}\n" for s in (0, 44) for r in range(2, 44, 2))
QUAKES = "event,station,time,lat,lon\n" + "".join(f"E,S{k},{2 + k / 9},{k / 20},0.1\n" for k in range(6))


def write(folder, text, names, *, inputs=()):
    """A run, with --overwrite, of a command whose results are named a to e."""
    unwritten = [name for name in "abcde" if name not in names]
    with Output(folder, "test", "abcde", inputs, True, unwritten).staged() as drafts:
        for name in names:
            (drafts / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != ".jaxsolvers.test.json"}


def python(program, *arguments, **options):
    return subprocess.run([sys.executable, "-c", program, *map(str, arguments)], capture_output=True, **options)


def test_only_an_earlier_runs_unchanged_files_are_removed(tmp_path, capsys):
    write(tmp_path, "old", "abcd")
    for name in ("c", "e", "notes"):
        (tmp_path / name).write_text("mine")
    write(tmp_path, "new", "a", inputs=[tmp_path / "d"])
    assert contents(tmp_path) == {"a": "new", "c": "mine", "d": "old", "e": "mine", "notes": "mine"}
    assert "holds c and 1 more" in capsys.readouterr().err
    write(tmp_path, "newer", "a")
    assert (tmp_path / "d").exists()  # Once it has been an input, it is the user's.


@pytest.mark.parametrize("record", ["", "[1]", '{"files": 3}', '{"files": {"../b": "", "notes": ""}}'])
def test_a_damaged_record_claims_nothing(tmp_path, record):
    out = tmp_path / "out"
    write(out, "old", "ab")
    for path in (tmp_path / "b", out / "notes"):
        path.symlink_to(out / "b")
    (out / ".jaxsolvers.test.json").write_text(record)
    write(out, "new", "a")
    assert contents(out) == {"a": "new", "b": "old", "notes": "old"} and (tmp_path / "b").exists()


def test_a_folder_with_a_results_name_is_not_replaced(tmp_path):
    (tmp_path / "a/mine").mkdir(parents=True)
    with pytest.raises(InputError, match="is a folder"):
        write(tmp_path, "new", "a")
    assert (tmp_path / "a/mine").is_dir()


def test_a_link_to_nowhere_is_refused_before_the_work(tmp_path):
    (tmp_path / "out").symlink_to("nowhere")
    with pytest.raises(InputError, match="is not a folder"), Output(tmp_path / "out", "test", "a", [], True).staged():
        pytest.fail("The work began.")


def test_a_run_does_not_add_to_the_results_of_another(tmp_path):
    first = Output(tmp_path, "test", ["?"], [], overwrite=False)
    with first.staged() as drafts:
        (drafts / "a").write_text("first")
    write(tmp_path, "second", "a")
    with pytest.raises(InputError, match="Another run"), first.staged() as drafts:
        (drafts / "b").write_text("first")
    assert contents(tmp_path) == {"a": "second"}


MOVES = range(8)  # Three files and a record leave, the drafts are marked as ready, and two files and a record arrive.


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
@pytest.mark.parametrize("move", MOVES)
def test_a_result_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch, failure, move):
    write(tmp_path, "old", "abc")
    calls, replace = itertools.count(), Path.replace

    def fail_once(path, target):
        if next(calls) == move:
            raise failure
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", fail_once)
    with pytest.raises(type(failure)):
        write(tmp_path, "new", "ab")
    assert contents(tmp_path) == dict.fromkeys("abc", "old")


KILLED = """
import itertools, os, pathlib, sys
from jaxsolvers.cli._output import Output
import jaxsolvers.formats

replace = pathlib.Path.replace
for move, folder in enumerate(sys.argv[1:]):
    if os.fork() == 0:
        calls = itertools.count()
        pathlib.Path.replace = lambda old, new: os._exit(9) if next(calls) == move else replace(old, new)
        with Output(pathlib.Path(folder), "test", ["?"], [], True).staged() as drafts:
            for name in "ab":
                (drafts / name).write_text("new")
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 9
"""


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_the_next_writer_clears_up_after_a_run_killed_at_any_move(tmp_path):
    folders = [tmp_path / f"out{move}" for move in MOVES]
    for folder in folders:
        write(folder, "old", "abc")
    python(KILLED, *folders, check=True)
    for move, folder in enumerate(folders):
        assert any(folder.glob(".jaxsolvers-*"))
        Output(folder, "test", ["?"], [], overwrite=False).recover()
        assert contents(folder) == (dict.fromkeys("abc", "old") if move <= 4 else dict.fromkeys("ab", "new"))


def test_what_may_be_in_use_or_the_users_is_no_litter(tmp_path):
    elsewhere, abandoned = (tmp_path / f".jaxsolvers-0123456789ab-7-{tail}/result" for tail in ("aaaaaaaa", "bbbbbbbb"))
    users = tmp_path / ".jaxsolvers-projects/notes"
    for folder in (elsewhere, abandoned, users):
        folder.mkdir(parents=True)
    for folder in (abandoned, abandoned.parent, users, users.parent):
        os.utime(folder, (0, 0))
    with whole_file(tmp_path / "slow", overwrite=False) as slow:
        slow.write_text("slow")
        with whole_file(tmp_path / "quick", overwrite=False) as quick:
            quick.write_text("quick")
    assert set(tmp_path.iterdir()) == {elsewhere.parent, users.parent, tmp_path / "slow", tmp_path / "quick"}


@pytest.fixture
def invert(tmp_path, monkeypatch, capsys):
    """The command, run in `tmp_path`, with a stand-in for the fit."""
    result = types.SimpleNamespace(summary={name: {"picks": 0} for name in ("start", "final", "held_back")})
    result.summary["warnings"] = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_invert, "configure_jax", lambda backend: None)
    monkeypatch.setattr(tomography, "invert", lambda *picks, **options: result)
    monkeypatch.setattr(_inversion, "_write", lambda result, folder, *rest: (folder / "model.nc").write_text("new"))
    Path("line.csv").write_text(LINE)
    Path("quakes.csv").write_text(QUAKES)
    Path("catalogue.csv").write_text("event,event lat,event lon,depth\nE,0,0,5\n")

    def run(words):
        with pytest.raises(SystemExit) as stop:
            main(["invert", *words.split(), "--out", ".", "--overwrite"])
        return stop.value.code, capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("line.csv", 0),
        ("quakes.csv --events catalogue.csv --no-relocate", 0),
        ("quakes.csv --events catalogue.csv --relocate", 2),
        ("quakes.csv --events catalogue.csv", 2),
    ],
)
def test_invert_keeps_the_users_catalogue(invert, words, code):
    before = Path("catalogue.csv").read_text()
    status, complaint = invert(words)
    assert (status, "which is an input" in complaint, Path("model.nc").exists()) == (code, code == 2, code == 0)
    assert Path("catalogue.csv").read_text() == before


LIMITED = """
import resource, sys
import psutil
from jaxsolvers import cli, tomography
import jax

jax.numpy.zeros(1)  # Its threads take addresses in proportion to the number of cores.
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 3 * 10**9,) * 2)
for command in sys.argv[1:]:
    try:
        cli.main(command.split())
    except SystemExit as stop:
        assert stop.code == 2
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on addresses")
def test_input_too_large_for_a_limited_process_gets_one_line(tmp_path):
    (tmp_path / "line.csv").write_text(LINE)
    (tmp_path / "clover.in").write_text("*clover\nstate 1 density=1 energy=1\nx_cells=6000 y_cells=6000\n*endclover\n")
    for name, side in (("huge.npy", 2**15 + 1), ("large.npy", 2**14)):
        with (tmp_path / name).open("wb") as file:  # The header alone must decide.
            np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (side, side)})
    refusals = {
        "convert huge.npy a.nc --spacing 1": "Models are limited to",
        "convert large.npy a.nc --spacing 1": "would need about 4.3 GB",
        "invert line.csv --depth 1e9 --out out": "a smaller depth",
        "hydro clover.in --out out": "6000 by 6000 cells is too many",
    }
    done = python(LIMITED, *refusals, cwd=tmp_path, text=True, env=os.environ | {"JAX_PLATFORMS": "cpu"})
    assert done.returncode == 0, done.stderr
    for line, words in zip(done.stderr.splitlines(), refusals.values(), strict=True):
        assert words in line


def test_the_cache_keeps_the_entries_that_were_used_last(tmp_path):
    for age, name in enumerate(["new-cache", "recent-cache", "old-cache", "notes"]):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (time.time() - 1000 * age, 0))
    _cache.trim(tmp_path, 250)
    assert {path.name for path in tmp_path.iterdir()} == {"new-cache", "recent-cache", "notes"}


DAMAGED = """
import pathlib, sys
from jaxsolvers.cli._runtime import configure_jax

configure_jax()
import jax

def double(x):
    return 2 * x

assert jax.jit(double)(2) == 4
(entry,) = pathlib.Path(sys.argv[1]).glob("jaxsolvers/jit_double-*")
entry.write_bytes(entry.read_bytes()[:20])
jax.clear_caches()
assert jax.jit(double)(2) == 4
assert entry.stat().st_size > 20
"""


def test_a_damaged_entry_of_the_cache_is_replaced_in_silence(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    done = python(DAMAGED, tmp_path, text=True, env=environment | {"XDG_CACHE_HOME": str(tmp_path)})
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
