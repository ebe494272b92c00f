"""Files that released versions wrote. Never write them again: add one beside them for each new version."""

from pathlib import Path

import numpy as np
import pytest

from jaxsolvers import formats

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("suffix", ["csv", "sgt", "dat"])
def test_picks_of_version_1(suffix):
    picks = formats.read_picks(STORED / f"picks-1.{suffix}")
    np.testing.assert_array_equal(picks.table[["time", "error"]], [[9.5, 0.25], [9.75, np.nan]])
    assert picks.table[["phase", "fault"]].to_numpy().tolist() == [["P", ""], ["S", "outside the box"]]
    assert (picks.sources["name"][0], picks.time_unit) == ("007", "s" if suffix == "dat" else "ms")


@pytest.mark.parametrize("suffix", ["nc", "csv"])
def test_a_model_of_version_1(suffix):
    model = formats.read_model(STORED / f"model-1.{suffix}")
    np.testing.assert_array_equal(model["velocity"], [[600, np.nan], [610, 510]])
    assert (model["velocity"].units, model["z"].to_numpy().tolist()) == ("m/s", [-1, 0])


def test_a_hydrodynamic_checkpoint_of_version_1():
    state, notes = formats.read_checkpoint(STORED / "hydro-1.npz")
    np.testing.assert_array_equal(state.density, [[1, 2], [3, 4]])
    assert (state.grid.spacing, state.x_velocity.shape, notes) == ((0.5, 0.5), (3, 3), {"run": 7})
