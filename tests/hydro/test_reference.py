"""Decks against the output of CloverLeaf's Fortran."""

import json

import numpy as np
import pytest

from jaxsolvers import formats, hydro

CASES = {
    "corner_blast": 1e-10,
    "moving_disc": 1e-10,
    "point_syntax": 1e-10,
    "collision": 1e-6,  # It amplifies rounding.
}
FIELDS = {"density": "density", "energy": "energy", "xvel": "x_velocity", "yvel": "y_velocity"}


@pytest.mark.filterwarnings("ignore:.*some_unknown_word")
@pytest.mark.parametrize(("name", "tolerance"), CASES.items())
def test_deck_reproduces_cloverleaf(data, quick_jit, name, tolerance):
    path = data / "cloverleaf/cases" / name
    deck, expected = formats.read_deck(path.with_suffix(".in")), json.loads(path.with_suffix(".json").read_text())
    start, options = deck.initial_state(), {"steps": min(deck.end_step, 100), "end_time": deck.end_time}
    result = quick_jit(lambda state: hydro.run(state, deck.scheme, observe=hydro.summarize, **options))(start)

    assert result.state.step == expected["steps"]
    history = {key: np.asarray(values) for key, values in result.history._asdict().items()}
    np.testing.assert_allclose(np.diff(history["time"])[: expected["steps"]], expected["dt"], rtol=tolerance)
    for summary in expected["summaries"]:
        assert {key: history[key][summary["step"]] for key in summary} == pytest.approx(summary, rel=tolerance)
    with np.load(path.with_suffix(".npz")) as fields:
        for theirs, ours in FIELDS.items():
            np.testing.assert_array_equal(getattr(start, ours), fields[f"initial_{theirs}"])
            np.testing.assert_allclose(getattr(result.state, ours), fields[f"final_{theirs}"], 0, tolerance)
