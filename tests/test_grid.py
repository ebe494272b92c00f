import jax
import numpy as np
import pytest

from jaxsolvers import Grid, InputError, SphericalGrid, darcy
from jaxsolvers.boundaries import Dirichlet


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


def test_from_axes_keeps_graded_nodes_and_knows_even_ones():
    x, z = [0, 1, 3, 7], np.linspace(0.1, 0.9, 9)
    graded = Grid.from_axes(x, z)
    np.testing.assert_array_equal(graded.axes[0], x)
    np.testing.assert_allclose(graded.edges[0], [-0.5, 0.5, 2, 5, 9])
    assert not graded.is_uniform and graded == Grid.from_axes(x, z) != Grid.from_axes([0, 2, 3, 7], z)
    assert Grid.from_axes(z.astype(np.float32), [4, 6]).spacing == pytest.approx((0.1, 2))
    assert SphericalGrid.from_axes([0, 5], [1, 2, 3], [179, -179]) == SphericalGrid(
        (2, 3, 2), (0, 5), (1, 3), (179, 181)
    )
    np.testing.assert_array_equal(SphericalGrid.from_axes(x, z, [178, 179, -170]).axes[2], [178, 179, 190])
    for bad in ([0, 2, 1], [0, 0, 1], [0], [0, np.nan], [[0, 1]]):
        with pytest.raises(InputError, match="axis 1 must be two or more"):
            Grid.from_axes(x, bad)
        with pytest.raises(InputError, match="longitude must be two or more"):
            SphericalGrid.from_axes(x, z, bad)
    with pytest.raises(InputError, match="from_edges"):
        darcy.steady(graded, np.ones(graded.shape), [(Dirichlet(0), Dirichlet(1))] * 2)
