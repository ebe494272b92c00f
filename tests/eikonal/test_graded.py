"""Unevenly spaced nodes, against exact times and central differences."""

import jax
import numpy as np
import pytest

from jaxsolvers import Grid, InputError, SphericalGrid, eikonal, plot
from tests.eikonal.harsh import blocky_medium
from tests.eikonal.test_contrasts import CONTRASTS, first_arrival
from tests.eikonal.test_derivatives import assert_matches_central_differences
from tests.eikonal.test_times import gradient_medium_time, nodes, on_sphere


def ragged(rng, count, length, ratio=3):
    """Steps that differ at random, by up to this ratio."""
    x = np.append(0, np.cumsum(ratio ** rng.uniform(0, 1, count - 1)))
    return x * length / x[-1]


RAGGED = Grid.from_axes(*(ragged(np.random.default_rng(n), n, n, ratio=8) for n in (41, 30)))
BOX = Grid.from_axes(
    np.sinh(np.linspace(-2, 2, 27)) * 5, ragged(np.random.default_rng(0), 22, 25), 1.12 ** np.arange(19)
)
SHELL = SphericalGrid.from_axes(30 * (BOX.axes[2] - 1), 50 + BOX.axes[0] / 20, (359.5 + BOX.axes[1] / 20) % 360 - 180)


def anywhere(rng, grid, count):
    return rng.uniform(*np.array([x[[0, -1]] for x in grid.axes]).T, (count, grid.ndim))


@pytest.mark.parametrize(("grid", "order"), [(RAGGED, 2), (SHELL, 1)])
def test_a_uniform_medium_is_exact_and_its_rays_are_straight(grid, order):
    rng, place = np.random.default_rng(0), on_sphere if grid is SHELL else np.asarray
    sources, points = (
        np.vstack([anywhere(rng, grid, 7), nodes(grid).reshape(-1, grid.ndim)[[0]]]),
        anywhere(rng, grid, 9),
    )
    solution = eikonal.solve(grid, np.full(grid.shape, 0.5), sources, order=order)
    for found, ends in (
        (solution.times.reshape(8, -1), nodes(grid).reshape(-1, grid.ndim)),
        (solution.at(points), points),
    ):
        exact = np.linalg.norm(place(ends) - place(sources)[:, None], axis=-1) / 2
        np.testing.assert_allclose(found, exact, atol=1e-9 * exact.max())
    lengths = np.linalg.norm(np.diff(place(np.asarray(solution.rays(points))), axis=2), axis=-1).sum(-1)
    np.testing.assert_allclose(lengths, 2 * exact, rtol=0.01)
    plot.show(solution, rays=points)


@pytest.mark.parametrize("spacing", ["smooth", "abrupt", "random"])
def test_orders_of_convergence(spacing):
    def axis(count):
        even = np.linspace(0, 1, count)
        graded = {"smooth": np.expm1(3 * even) / np.expm1(3), "abrupt": np.interp(even, [0, 0.5, 1], [0, 0.2, 1])}
        return graded.get(spacing, ragged(np.random.default_rng(count), count, 1))

    def errors(count):
        grid, source = Grid.from_axes(axis(count), axis(count)), np.array([0.31, 0.22])
        speed = np.broadcast_to(1 + grid.axes[1], grid.shape)
        exact = gradient_medium_time(np.linalg.norm(nodes(grid) - source, axis=-1), 1, 1.22, speed)
        times = [eikonal.solve(grid, 1 / speed, [source], order=order).times[0] for order in (1, 2)]
        return np.abs(np.array(times) - exact)[..., grid.axes[1] < 0.7].mean((1, 2))  # Deeper rays leave the grid.

    coarse, fine = errors(41), errors(161)
    first, second = np.log(coarse / fine) / np.log(4)
    assert first > 0.9 and fine[1] < fine[0] / 60
    assert second > (1 if spacing == "random" else 1.9)  # Two corrections leave a hundredth of a ragged error.


def test_head_waves_under_cells_that_grow_with_depth():
    grid = Grid.from_axes(ragged(np.random.default_rng(0), 81, 80), 5 * (1.08 ** np.arange(30) - 1))
    for row in (5, 12, 19):
        thickness = grid.axes[1][row : row + 2].mean()
        for contrast in CONTRASTS:
            slowness = np.broadcast_to(np.where(grid.axes[1] < thickness, 1, 1 / contrast), grid.shape)
            found = eikonal.travel_times(grid, slowness.astype(np.float32), [(3.4, 0)], [(77.7, 0)])[0, 0]
            assert found == pytest.approx(first_arrival(74.3, thickness, contrast), rel=0.05)


def test_no_time_in_a_harsh_medium_outruns_the_fastest_rock():
    rng = np.random.default_rng(1)
    for _ in range(40):
        slowness, sources = blocky_medium(rng, RAGGED), anywhere(rng, RAGGED, 8)
        slowness = np.where(np.isfinite(slowness), slowness, slowness[np.isfinite(slowness)].max()).astype(float)
        times = np.asarray(eikonal.solve(RAGGED, slowness, sources).times)
        distance = np.linalg.norm(nodes(RAGGED) - sources[:, None, None], axis=-1)
        assert (times >= 0.95 * slowness.min() * distance).all() and (times <= 1.5 * slowness.max() * distance).all()


def test_a_plane_wave_is_exact():
    exact = nodes(RAGGED) @ [0.6, 0.8]
    given = np.where((nodes(RAGGED) == 0).any(-1), exact, np.inf)
    np.testing.assert_allclose(
        eikonal.solve_from(RAGGED, np.ones(RAGGED.shape), given[None]).times[0], exact, atol=1e-9
    )


@pytest.mark.brief
@pytest.mark.parametrize(("grid", "order", "anisotropic"), [(RAGGED, 2, False), (RAGGED, 1, True), (SHELL, 1, False)])
def test_derivatives(grid, order, anisotropic):
    rng = np.random.default_rng(2)
    slowness = rng.uniform(0.8, 1, grid.shape) * np.where(np.indices(grid.shape)[0] == 5, 20, 1)

    def total(arguments):
        anisotropy = eikonal.Anisotropy(*arguments[3:]) if anisotropic else None
        return eikonal.travel_times(grid, *arguments[:3], order=order, anisotropy=anisotropy).sum()

    arguments = (
        slowness,
        anywhere(rng, grid, 2),
        anywhere(rng, grid, 5),
        *rng.uniform(-0.1, 0.1, (2 * anisotropic, *grid.shape)),
    )
    assert_matches_central_differences(total, arguments, forward=False)


def test_the_slope_by_a_point_on_a_node_is_the_slowness():
    """On either side of it the cells differ, and rounding may put it in either."""
    grid = Grid.from_axes(RAGGED.axes[0], [0, 1, 3])
    points = np.column_stack([grid.axes[0][1:], np.ones(40)]).astype(np.float32)
    points = np.vstack([points, np.nextafter(points, -1)])
    slowness = np.full(grid.shape, 2, np.float32)
    slopes = jax.grad(lambda x: eikonal.travel_times(grid, slowness, [(0, 1)], x, order=1).sum())(points)
    np.testing.assert_allclose(slopes[:, 0], 2, rtol=1e-3)


def test_refusals():
    with pytest.raises(InputError, match=r"sources\[0\] .* outside the grid"):
        eikonal.solve(RAGGED, np.ones(RAGGED.shape), [(41.01, 3)])
    with pytest.raises(InputError, match="evenly spaced"):
        eikonal.sweep(RAGGED, np.ones(RAGGED.shape), [(1, 1)])
    with pytest.raises(InputError, match=r"Axis 1 .* finest step"):
        eikonal.solve(Grid.from_axes([0, 1], [0, 1e-9, 1]), np.ones((2, 3)), [(0, 0)])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_source_midway_across_a_wide_flat_cell_on_a_sphere_is_causal(dtype):
    """As for a far station of a local survey. The nodes on either side of it lie over faster rock."""
    depth = np.cumsum(1.1 ** np.arange(12)) - 1
    grid = SphericalGrid.from_axes(depth, 37.6 + 0.07 * np.arange(9), [0, 0.3, 0.75, 1.3, 1.95, 2.8, 3.7])
    slowness = np.broadcast_to(1 / (4.3 + 0.4 * np.minimum(depth, 4))[:, None, None], grid.shape).astype(dtype)
    source = np.array([0, 37.88, 1.626])
    times = np.asarray(eikonal.solve(grid, slowness, [source], order=1).times[0])
    assert (times[:, :, 3:5] > 28 / 5.9).all() and times[:, 4, 3:5].min() < 29 / 4.3
