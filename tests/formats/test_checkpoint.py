"""Saved hydrodynamic states."""

import random

import equinox as eqx
import numpy as np
import pytest

from jaxsolvers import Grid, InputError, formats, hydro


@pytest.fixture
def saved(tmp_path):
    density = np.random.default_rng(0).uniform(1, 2, (3, 2)).astype(np.float32)
    state = hydro.initial_state(Grid((3, 2), (0.1, 0.3), (-1, 2)), density, 1.0, 0.5, time=0.25)
    formats.write_checkpoint(state, tmp_path / "state.npz", notes={"by": "Zoë"})
    return tmp_path / "state.npz", state


def test_a_checkpoint_gives_back_what_was_saved_and_is_not_overwritten(saved):
    path, state = saved
    with pytest.raises(InputError, match="exists already"):
        formats.write_checkpoint(state, path)
    assert eqx.tree_equal(formats.read_checkpoint(path), (state, {"by": "Zoë"}))


def test_a_later_format_is_refused(tmp_path):
    np.savez(tmp_path / "state.npz", format_version=2)
    with pytest.raises(InputError, match="format version 2"):
        formats.read_checkpoint(tmp_path / "state.npz")


def test_a_damaged_checkpoint_is_refused(saved):
    path, rng = saved[0], random.Random(0)
    whole = path.read_bytes()
    for _ in range(30):
        path.write_bytes(whole[: rng.randrange(len(whole))])
        with pytest.raises(InputError, match=r"state\.npz"):
            formats.read_checkpoint(path)
