import json

import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose

from jaxsolvers import Grid, darcy
from jaxsolvers.boundaries import Dirichlet, Periodic, Wall


def log_normal(shape):
    field = scipy.ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 2)
    return np.exp(2 * field / field.std())


@pytest.mark.parametrize("strong", ["", "x", "y", "z", "xy", "yz"])
def test_converges_quickly_whichever_axes_are_strongly_coupled(strong):
    k = log_normal((37, 34, 33))
    permeability = tuple(k * (1000 if axis in strong else 1) for axis in "xyz")
    flow = darcy.steady(Grid(k.shape), permeability, [Wall(), (Dirichlet(1.0), Dirichlet(0.0)), Wall()])
    assert flow.iterations <= 15
    assert flow.residual <= 1e-8


def test_an_odd_periodic_box_matches_a_sparse_direct_solve():
    k, jump = log_normal((21, 17, 5)), 2.0
    flow = darcy.steady(Grid(k.shape), k, [Periodic(jump), Periodic(), Periodic()], rtol=1e-10)
    cell, links = np.arange(k.size).reshape(k.shape), [2 / (1 / k + 1 / np.roll(k, -1, axis)) for axis in range(3)]
    forward = sum(
        scipy.sparse.csc_array((link.ravel(), (cell.ravel(), np.roll(cell, -1, axis).ravel())))
        for axis, link in enumerate(links)
    )
    inflow = np.zeros(k.shape)
    inflow[-1], inflow[0] = jump * links[0][-1], -jump * links[0][-1]
    matrix = scipy.sparse.csgraph.laplacian(forward + forward.T).tocsc()
    exact = np.append(0, scipy.sparse.linalg.spsolve(matrix[1:, 1:], inflow.ravel()[1:])).reshape(k.shape)
    assert_allclose(flow.pressure, exact - exact.mean(), atol=1e-7)
    assert flow.iterations <= 20


@pytest.mark.parametrize("layer", [0, 84])
def test_effective_permeability_of_spe10_layers(data, layer):
    model = np.load(data / "spe10" / "spe10_model2_perm.npz")
    references = json.loads((data / "spe10" / "references.json").read_text())[f"layer_index_{layer}"]
    kx = model["kx"][..., [layer]].astype(float)
    grid, permeability = Grid(kx.shape, model["cell_size_m"]), (kx, kx, kx * model["kz_over_kx"][..., [layer]])
    for axis, name in enumerate("xyz"):
        assert_allclose(darcy.effective_permeability(grid, permeability, axis), references[name]["k_eff"], rtol=1e-7)


@pytest.mark.parametrize(("share", "most"), [(0.2, 20), (0.5, 70)])
def test_converges_among_impermeable_cells_and_sealed_pockets(share, most):
    k = log_normal((37, 34, 33))
    k *= np.random.default_rng(1).random(k.shape) > share
    flow = darcy.steady(Grid(k.shape), (k, k, k), [Wall(), (Dirichlet(1.0), Dirichlet(0.0)), Wall()])
    assert flow.iterations <= most
    assert abs(flow.imbalance) < 1e-5 * flow.boundary_rates[1, 1]
