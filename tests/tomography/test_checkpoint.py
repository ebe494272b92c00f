import numpy as np
import pytest

from jaxsolvers import InputError, formats, tomography
from jaxsolvers.tomography._fit import _checkpoint
from jaxsolvers.tomography._fit._checkpoint import Checkpoint, discard
from jaxsolvers.tomography._setup import Setup

ENDS = {"x": [0.0, 10, 20], "z": 0.0}
TABLE = {"source": 0, "receiver": [1, 2, 1, 2], "time": [0.01, 0.02, 0.02, 0.04], "phase": list("PPSS")}


def checkpoint(folder, **options):
    chosen = tomography.Options(**{"spacing": (4, 2), "model": [(0, 1000, 500)], **options})
    setup = Setup.of(formats.Picks(ENDS, ENDS, TABLE, ("x", "z")), chosen, hold_back=False)
    return Checkpoint(folder, setup.survey, setup.domain, setup.options)


def test_a_checkpoint_knows_its_run_however_the_options_are_spelt(tmp_path):
    checkpoint(tmp_path).store(0, [np.arange(k) for k in range(12)])
    assert [len(array) for array in checkpoint(tmp_path, spacing=np.array([4.0, 2.0])).recall(0)] == list(range(12))
    for change in ({"seed": 1}, {"errors": {"S": 0.1}}, {"model": [(0, 1000, 600)]}):
        with pytest.raises(InputError, match="other picks or options"):
            checkpoint(tmp_path, **change)


def test_only_the_stages_of_a_finished_run_are_discarded(tmp_path):
    checkpoint(tmp_path).store(0, [np.arange(3)])
    (tmp_path / "stage-notes.txt").write_text("mine")
    discard(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["stage-notes.txt"]


def test_a_checkpoint_from_another_method_is_refused_and_left_as_it_is(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_checkpoint, "_METHOD", "another")
        checkpoint(tmp_path).store(0, [np.arange(3)])
    stored = (tmp_path / "stage-00.npz").read_bytes()
    with pytest.raises(InputError, match="a release that fits them differently"):
        checkpoint(tmp_path)
    assert (tmp_path / "stage-00.npz").read_bytes() == stored


def test_a_later_or_damaged_checkpoint_is_refused(tmp_path):
    np.savez(tmp_path / "stage-00.npz", format_version=2)
    with pytest.raises(InputError, match="format version 2"):
        checkpoint(tmp_path)
    (tmp_path / "stage-00.npz").write_bytes(b"PK")
    with pytest.raises(InputError, match="damaged"):
        checkpoint(tmp_path)
