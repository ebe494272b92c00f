"""Files that released versions wrote. Never write them again: add one beside them for each new version."""

from pathlib import Path

import numpy as np

from jaxsolvers import formats

STORED = Path(__file__).parent / "stored"


def test_a_model_of_version_1():
    model = formats.read_model(STORED / "model-1.nc")
    np.testing.assert_array_equal(model["velocity"], [[600, np.nan], [610, 510]])
    assert (model["velocity"].units, model["z"].to_numpy().tolist()) == ("m/s", [-1, 0])


def test_a_hydrodynamic_checkpoint_of_version_1():
    state, notes = formats.read_checkpoint(STORED / "hydro-1.npz")
    np.testing.assert_array_equal(state.density, [[1, 2], [3, 4]])
    assert (state.grid.spacing, state.x_velocity.shape, notes) == ((0.5, 0.5), (3, 3), {"run": 7})
