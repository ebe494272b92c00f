"""Reading CloverLeaf's decks."""

import random
import warnings

import numpy as np
import pytest

from jaxsolvers import InputError, formats

DECK = """*clover
state 1 density=0.5 energy=1.0
state 2 density=2.0 energy=3.0 xvel=0.25 geometry=rectangle xmin=0.0 xmax=2.0 ymin=1.0 ymax=3.0
x_cells=4
y_cells=3
xmax=4.0
ymax=3.0
*endclover
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "clover.in").write_bytes(text.encode())
        return formats.read_deck(tmp_path / "clover.in", **options)

    return read


def test_a_state_paints_the_cells_it_overlaps_and_their_corners(read):
    state = read(DECK).initial_state()
    np.testing.assert_array_equal(state.density, [[0.5, 2, 2]] * 2 + [[0.5] * 3] * 2)
    np.testing.assert_array_equal(state.x_velocity, [[0, 0.25, 0.25, 0.25]] * 3 + [[0] * 4] * 2)
    np.testing.assert_array_equal(state.grid.edges[0], range(5))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + DECK.replace("\n", "\r\n"),
        DECK.upper().replace(" ", "\t"),
        DECK.replace("\n", " ! café\n\n").replace("=", " = "),
        DECK.replace("=", " ").replace(" geometry", ", \\\n geometry"),
        DECK.replace("0.5", "5d-1").replace("0.25", ".25").replace("4.0", "\n+4."),
        "x_cells=99\n" + DECK.replace("x_cells=4\n", "x_cells=7 x_cells=4 profiler_on tiles_per_chunk 2 ") + "ymax=1",
    ],
)
def test_other_spellings_give_the_same_deck(read, text):
    assert repr(read(text)) == repr(read(DECK))


def test_an_unknown_word_is_a_warning(read):
    with pytest.warns(UserWarning, match="line 4: ignored the unknown word 'x_cell'"):
        assert read(DECK.replace("x_cells", "x_cell")).x_cells == 10


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("state 1 density=0.5 energy=1.0", "", "line 3: there is no background state"),
        ("density=2.0", "density=-2", "line 3: state 2 needs a positive density, but has -2"),
        ("density=0.5", "", "line 2: state 1 needs a positive density"),
        ("energy=1.0", "energy=-1", "line 2: state 1 has a negative energy"),
        ("state 2", "state 1", "line 3: state 1 is already given on line 2"),
        ("rectangle", "square", "line 3: .* but has 'square'"),
        ("rectangle", "circle", "line 3: state 2 is a circle, so it needs radius"),
        ("energy=3.0", "energy=3,5", "line 3: '5' belongs to no keyword"),
        ("x_cells=4", "x_cells=0", "line 4: x_cells must be a whole number from 1"),
        ("x_cells=4", "x_cells=4.5", "line 4: x_cells must be a whole number"),
        ("y_cells=3", "y_cells=999999999", "line 5: 4 by 999999999 cells is too many"),
        ("xmax=4.0", "xmax=-1", r"line 6: xmax \(-1\) must be above xmin"),
        ("xmax=4.0", "xmax=1e999", "line 6: xmax must be a number"),
        ("xmax=4.0", "max_timestep=0", "line 6: max_timestep must be positive"),
        ("*endclover", "", "line 1: .* cut short"),
        ("*clover", "", "not a CloverLeaf deck"),
    ],
)
def test_an_impossible_deck_is_refused_by_its_line(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(DECK.replace(old, new))


def test_a_damaged_deck_is_read_or_refused(read):
    rng, refused = random.Random(0), 0
    for _ in range(400):
        start = rng.randrange(len(DECK))
        damage = rng.choice(["", "-", "\n", "\\", "nan", "1e400", "9" * 50, "\0", "state ", "=", "٣", "."])
        try:
            with warnings.catch_warnings(action="ignore"):
                deck = read(DECK[:start] + damage + DECK[start + rng.randrange(6) :])
        except InputError as error:
            assert "clover.in" in str(error)
            refused += 1
        else:
            assert min(state.density for state in deck.states) > 0
            assert deck.xmax > deck.xmin
    assert 100 < refused < 400
