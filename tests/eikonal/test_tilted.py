"""Tilted anisotropy. With a uniform tensor, a change of coordinates makes the medium isotropic."""

import jax
import numpy as np
import pytest
from scipy.linalg import sqrtm

from jaxsolvers import Grid, InputError, eikonal
from jaxsolvers.eikonal import TiltedAnisotropy

pytestmark = pytest.mark.brief

TENSOR = np.array([[1.3, 0.4, -0.5], [0.4, 0.9, 0.25], [-0.5, 0.25, 1.6]])
SOURCE = np.array([[0.42, 0.55, 0.37]])
CUBE = Grid((17,) * 3, 1 / 16)


def in_a_gradient(grid):
    """The slowness and the exact times."""
    straighten = np.linalg.inv(sqrtm(TENSOR))
    nodes, source = np.stack(np.meshgrid(*grid.axes, indexing="ij"), -1) @ straighten, SOURCE[0] @ straighten
    speed = 2 + 0.8 * nodes[..., 2]
    squared = ((nodes - source) ** 2).sum(-1)
    return 1 / speed, np.arccosh(1 + 0.8**2 * squared / (2 * speed * (2 + 0.8 * source[2]))) / 0.8


def solved(slowness, tensor, grid=CUBE, **options):
    anisotropy = TiltedAnisotropy(tensor + np.zeros((*grid.shape, 1, 1)))
    return eikonal.solve(grid, slowness + np.zeros(grid.shape), SOURCE, anisotropy=anisotropy, **options).times[0]


def test_second_order_in_a_gradient():
    errors = []
    for grid in (CUBE, Grid((33,) * 3, 1 / 32)):
        slowness, exact = in_a_gradient(grid)
        errors.append(np.abs(solved(slowness, TENSOR, grid) - exact).mean())
    assert errors[1] < 1e-5 and np.log2(errors[0] / errors[1]) > 1.7


def test_an_axis_of_symmetry():
    axis = np.array([1, -2, 2]) / 3
    offsets = np.stack(np.meshgrid(*CUBE.axes, indexing="ij"), -1) - SOURCE[0]
    along = offsets @ axis
    exact = np.sqrt((offsets**2).sum(-1) - along**2 + (along / 0.4) ** 2) / 3
    np.testing.assert_allclose(solved(1 / 3, TiltedAnisotropy.about(6 * axis, 0.4).tensor), exact, atol=1e-6)


def test_a_contrast_may_lie_in_the_tensor_or_in_the_slowness():
    speed = np.where(CUBE.axes[2] < 0.5, 300.0, 6000.0)
    np.testing.assert_allclose(solved(1.0, speed[:, None, None] ** 2 * TENSOR), solved(1 / speed, TENSOR), rtol=1e-9)


def test_the_gradient_matches_differences():
    random = np.random.default_rng(0)
    slowness, change = random.uniform(0.5, 1, CUBE.shape), random.normal(size=(*CUBE.shape, 3, 3))
    change += change.swapaxes(-1, -2)
    total = jax.jit(jax.value_and_grad(lambda h: solved(slowness, TENSOR + (0.01 + h) * change, order=1).sum()))
    assert total(0.0)[1] == pytest.approx(float(total(1e-7)[0] - total(-1e-7)[0]) / 2e-7, rel=1e-4)


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        ([[1, 2], [2, 1]], r"\(0, 0\) is not positive definite"),
        ([[-1, 0], [0, -1]], "not positive definite"),
        ([[1, 0.3], [0, 1]], "not symmetric"),
        (np.eye(3), "must have shape"),
    ],
)
def test_refusals(tensor, cause):
    anisotropy = TiltedAnisotropy(np.array(tensor, float))
    with pytest.raises(InputError, match=cause):
        eikonal.solve(Grid((5, 4)), np.ones((5, 4)), [(1, 1)], order=1, anisotropy=anisotropy)
