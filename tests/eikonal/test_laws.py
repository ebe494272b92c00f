"""Laws that hold in any medium, tried on harsh ones. JAXSOLVERS_CASES multiplies the number of cases."""

import os

import jax
import numpy as np
import pytest
from scipy import ndimage

from jaxsolvers import Grid, eikonal
from tests.eikonal.harsh import awkward_points, blocky_medium, earliest_possible

CASES = 30 * int(os.environ.get("JAXSOLVERS_CASES", 1))
ONCE_WRONG = [491, 767, 1863]  # Too early beside a source; acausal; a loop that swallowed half of the gradient.


@pytest.mark.parametrize(
    ("grid", "dtype", "order", "anisotropic"),
    [
        (Grid((24, 21)), np.float32, 2, False),
        (Grid((9, 41), (10, 1)), np.float32, 1, False),
        (Grid((10, 11, 9)), np.float32, 1, False),
        (Grid((24, 21)), np.float64, 1, True),
    ],
    ids=["second order", "wide cells", "3-D", "anisotropic"],
)
def test_laws_of_first_arrivals(grid, dtype, order, anisotropic):
    spacing, nodes = np.array(grid.spacing), np.moveaxis(np.indices(grid.shape), 0, -1)
    neighbours = np.abs(np.indices((3,) * grid.ndim) - 1).sum(0) == 1
    most_anisotropy = 0.15 * anisotropic
    # The speed in any direction is within this factor of the isotropic one.
    stretch = (1 - 2 * np.sqrt(2) * most_anisotropy) ** -0.5

    def time(slowness, source, receiver, strengths):
        anisotropy = eikonal.Anisotropy(*strengths) if anisotropic else None
        solution = eikonal.solve(grid, slowness, source[None], order=order, anisotropy=anisotropy, throw=False)
        _, status = solution.rays(receiver[None], throw=False)
        return solution.at(receiver[None], throw=False)[0][0, 0], (solution.times[0], status.ok)

    with_slopes = jax.jit(jax.value_and_grad(time, (0, 1, 2), has_aux=True))
    relative_slopes = []
    for seed in [*range(CASES), *ONCE_WRONG]:
        rng = np.random.default_rng(seed)
        slowness = blocky_medium(rng, grid).astype(dtype)
        source, receiver = awkward_points(rng, slowness, 2)
        strengths = rng.uniform(-1, 1, (2, 3, 3)).repeat(8, 1).repeat(7, 2) * most_anisotropy
        ends, ground = (source * spacing, receiver * spacing), np.isfinite(slowness)
        (pick, (times, rays_arrive)), slopes = jax.device_get(with_slopes(slowness, *ends, strengths))
        assert rays_arrive and np.array_equal(np.isfinite(times), ground), seed

        solved = ground & (np.abs(nodes - source) >= 1).any(-1)
        earliest_neighbour = ndimage.minimum_filter(times, footprint=neighbours, mode="constant", cval=np.inf)
        assert (times > earliest_neighbour)[solved].all(), seed
        assert (times > 0.95 / stretch * earliest_possible(grid, slowness, source))[solved].all(), seed

        assert np.sum(slopes[0][ground] * slowness[ground]) == pytest.approx(pick, rel=1e-3, abs=1e-9), seed
        for point, slope in zip((source, receiver), slopes[1:]):
            nearby = slowness[ground & (np.abs(nodes - point) <= 1.001).all(-1)].max()
            relative_slopes.append(np.linalg.norm(slope) / (stretch * nearby))
            # In a cell that holds a contrast, half a step can change the rock along half of its longest side.
            assert relative_slopes[-1] < 3 + 2 * spacing.max(), seed

        # An interface between two nodes is placed only to within a cell, and each way round places it differently.
        back = with_slopes(slowness, *ends[::-1], strengths)[0][0]
        assert abs(pick - back) < 2.5 * stretch * spacing.max() * slowness[ground].max(), seed

        if dtype == np.float64:
            # Equal blocks make fronts tie, and there the derivative is one-sided.
            untied, change = slowness * rng.uniform(1, 1.001, grid.shape), np.where(ground, slowness, 0)
            change *= rng.normal(size=grid.shape)
            ahead, behind = (with_slopes(untied + h * change, *ends, strengths)[0][0] for h in (1e-8, -1e-8))
            slope = np.sum(with_slopes(untied, *ends, strengths)[1][0] * change)
            assert slope == pytest.approx(float(ahead - behind) / 2e-8, abs=1e-4 * pick + 1e-9), seed
    assert np.quantile(relative_slopes, 0.85) < 1.1
