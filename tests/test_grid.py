import jax
import numpy as np
import pytest

from jaxsolvers import Grid, InputError, SphericalGrid


def test_points_and_edges():
    grid = Grid((3, 2), spacing=(0.5, 2), origin=-1)
    np.testing.assert_allclose(grid.axes[0], [-1, -0.5, 0])
    np.testing.assert_allclose(grid.edges[1], [-2, 0, 2])
    assert Grid.from_edges(*grid.edges) == grid
    assert jax.jit(lambda g: g.size)(grid) == 6


def test_uneven_edges():
    grid = Grid.from_edges([0, 1, 3, 7])
    np.testing.assert_allclose(grid.axes[0], [0.5, 2, 5])
    np.testing.assert_allclose(grid.edges[0], [0, 1, 3, 7])
    with pytest.raises(InputError, match="uneven"):
        _ = grid.spacing


def test_a_box_may_cross_the_date_line():
    grid = SphericalGrid((2, 2, 3), depth=(0, 10), latitude=(0, 1), longitude=(179, -179))
    np.testing.assert_allclose(grid.axes[2], [179, 180, 181])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Grid((2.5, 3)), "shape"),
        (lambda: Grid((2, 3), spacing=0), "spacing"),
        (lambda: Grid((2, 3), origin=(1, 2, 3)), "origin"),
        (lambda: Grid.from_edges([0, 2, 1]), "rising"),
        (lambda: SphericalGrid((2, 2, 2), (10, 0), (0, 1), (0, 1)), "depth"),
        (lambda: SphericalGrid((2, 2, 2), (0, 10), (0, 90), (0, 1)), "latitude"),
    ],
)
def test_refusals_name_the_argument(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_words_in_place_of_numbers_are_named():
    with pytest.raises(InputError, match="spacing must hold real numbers"):
        Grid(3, spacing="fine")
