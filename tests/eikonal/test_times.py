"""Travel times against exact answers. Tests share grids where they can, since compiling is most of their cost."""

import jax
import numpy as np
import pytest

from jaxsolvers import Grid, InputError, SphericalGrid, eikonal

SQUARE = Grid((11, 11))


def nodes(grid):
    return np.stack(np.meshgrid(*grid.axes, indexing="ij"), -1)


def gradient_medium_time(distance, gradient, speed_here, speed_there):
    return np.arccosh(1 + (gradient * distance) ** 2 / (2 * speed_here * speed_there)) / gradient


def on_sphere(points):
    radius, latitude, longitude = 6371 - points[..., 0], np.radians(points[..., 1]), np.radians(points[..., 2])
    ring = radius * np.cos(latitude)
    return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), radius * np.sin(latitude)], -1)


@pytest.mark.parametrize("order", [1, 2])
def test_uniform_medium_is_exact_from_anywhere(order):
    rng = np.random.default_rng(0)
    for source in [(3.3, 4.7), (0, 0), (10, 4.5), (5, 5), (10, 10), *rng.uniform(0, 10, (20, 2))]:
        solution = eikonal.solve(SQUARE, np.full((11, 11), 0.5), np.array([source], float), order=order)
        np.testing.assert_allclose(solution.times[0], np.linalg.norm(nodes(SQUARE) - source, axis=-1) / 2, atol=1e-9)
    solution = eikonal.solve(SQUARE, np.full((11, 11), 0.5), [(3.3, 4.7)], order=order)
    assert solution.at([(9.3, 9.2)]) == pytest.approx(3.75)


@pytest.mark.parametrize("order", [1, 2])
def test_time_is_continuous_as_the_source_slides_over_a_node(order):
    slowness = np.random.default_rng(1).uniform(0.5, 1, (11, 11))
    slide = np.linspace(2.4, 4.6, 221)
    times = [eikonal.solve(SQUARE, slowness, [(x, 5.0)], order=order).times[0] for x in slide]
    assert np.abs(np.diff(times, axis=0)).max() < 2 * 0.01 * slowness.max()
    beside = [eikonal.solve(SQUARE, slowness, [(3 + dx, 5 + dx)], order=order).times for dx in (-1e-9, 1e-9)]
    np.testing.assert_allclose(*beside, atol=1e-8)


@pytest.mark.parametrize("unit", [1e-9, 1e3])
def test_units_do_not_change_the_digits(unit):
    slowness = np.random.default_rng(2).uniform(0.2, 1, (11, 11))
    times = eikonal.solve(SQUARE, slowness, [(3.3, 4.7)]).times
    np.testing.assert_allclose(eikonal.solve(SQUARE, slowness * unit, [(3.3, 4.7)]).times, times * unit, rtol=1e-11)


def test_orders_of_convergence():
    errors = {1: [], 2: []}
    for n in (41, 161):
        grid, source = Grid((n, n), 1 / (n - 1)), np.array([0.437, 0.213])
        speed = 1 + 2 * nodes(grid)[..., 1]
        exact = gradient_medium_time(np.linalg.norm(nodes(grid) - source, axis=-1), 2, 1 + 2 * source[1], speed)
        for order in errors:
            errors[order].append(np.abs(eikonal.solve(grid, 1 / speed, [source], order=order).times - exact).mean())
    assert np.log2(errors[1][0] / errors[1][1]) / 2 == pytest.approx(1, abs=0.1)
    assert np.log2(errors[2][0] / errors[2][1]) / 2 > 1.9
    assert errors[2][1] < 1e-6


def test_high_contrast_stays_between_the_extreme_speeds():
    grid = Grid((161, 161), 1 / 160)
    distance = np.linalg.norm(nodes(grid) - 0.4, axis=-1)
    for seed, order in [(0, 1), (1, 2), (2, 2)]:
        speed = np.random.default_rng(seed).uniform(0.01, 1, grid.shape)
        times = eikonal.solve(grid, 1 / speed, [(0.4, 0.4)], order=order).times[0]
        assert np.all((times >= distance / speed.max() - 1e-12) & (times <= distance / speed.min() + 1e-12))


def test_a_maze_of_air_is_followed_to_its_end():
    slowness = np.ones((41, 41))
    slowness[1::4, :-1] = slowness[3::4, 1:] = np.inf
    times = eikonal.solve(Grid((41, 41), 1 / 40), slowness, [(0.0, 0.0)], order=1).times[0]
    # Twenty-one corridors of length 1, and the turns between them.
    assert 21 < times[40, 40] < 23
    assert np.array_equal(np.isinf(times), np.isinf(slowness))


def test_waves_and_rays_go_round_a_valley():
    grid = Grid((201, 61), 0.5, origin=(0, -10))
    x, height = np.moveaxis(nodes(grid), -1, 0)
    solution = eikonal.solve(grid, np.where(height > 0.4 * abs(x - 50), np.inf, 1e-3), [(0, 20)])
    assert solution.at([(100, 20)]) == pytest.approx(0.1077, rel=0.015)
    ray = np.asarray(solution.rays([(100, 20)])[0, 0])
    assert np.all(ray[:, 1] < 0.4 * abs(ray[:, 0] - 50) + 0.5)
    np.testing.assert_allclose(ray[-1], (0, 20), atol=1e-9)


def test_a_ray_turns_at_the_exact_depth():
    grid = Grid((121, 51), 0.5, origin=(-5, 0))
    solution = eikonal.solve(grid, 1 / (500 + 50 * nodes(grid)[..., 1]), [(0, 0)])
    assert solution.at([(50, 0)]) == pytest.approx(0.06589, abs=2e-5)
    assert solution.rays([(50, 0)], pairs=[(0, 0)])[0, :, 1].max() == pytest.approx(16.9, abs=0.3)


def test_unequal_spacing_in_float32():
    grid = Grid((26, 61, 11), (0.2, 0.1, 0.2))
    solution = eikonal.solve(grid, np.ones(grid.shape, np.float32), [(1, 1, 1)], order=1)
    assert solution.times.dtype == np.float32
    assert solution.at([(4, 5, 1)]) == pytest.approx(5, rel=1e-5)
    ray = solution.rays([(4, 5, 1)])[0, 0]
    assert np.linalg.norm(np.diff(ray, axis=0), axis=1).sum() == pytest.approx(5, rel=1e-4)
    np.testing.assert_allclose(ray[-1], 1, atol=1e-6)


def test_map_coordinates_keep_their_digits_without_float64():
    corner = np.array([612_345.678, 5_123_456.789])
    with jax.enable_x64(False):
        ends = corner + np.array([[0.33, 0.47], [0.93, 0.92]])
        time = eikonal.travel_times(Grid((11, 11), 0.1, corner), np.ones((11, 11)), ends[:1], ends[1:], order=1)
    assert time == pytest.approx(0.75, rel=1e-5)


def test_sphere_against_a_linear_gradient():
    grid, source = SphericalGrid((33, 33, 33), (0, 100), (29.5, 30.5), (247, 248)), np.array([30.3, 30.02, 247.47])
    up = on_sphere(np.array([6370, 30, 247.5]))

    def speed(points):
        return 5 + 0.03 * (6371 - on_sphere(points) @ up)

    distance = np.linalg.norm(on_sphere(nodes(grid)) - on_sphere(source), axis=-1)
    exact = gradient_medium_time(distance, 0.03, speed(source), speed(nodes(grid)))
    times = eikonal.solve(grid, 1 / speed(nodes(grid)), [source, source - (0, 0, 360)]).times
    assert np.abs(times[0] - exact).mean() < 1e-4
    np.testing.assert_allclose(times[0], times[1], atol=1e-9)


def test_across_the_date_line():
    grid = SphericalGrid((5, 5, 21), (-2, 10), (-0.2, 0.2), (179, -179))
    time = eikonal.travel_times(grid, np.full(grid.shape, 1 / 6), [(0, 0, 179.5)], [(0, 0, -179.5)], order=1)
    assert time == pytest.approx(18.53, abs=0.005)


def test_uniform_anisotropy_is_exact():
    grid, source = Grid((9, 10, 7), (1, 0.7, 1.3)), np.array([3.3, 2.2, 4.1])
    for xi, eta, zeta in [(0.1, -0.15, 0.2), (0.0, 0.3, 0.0), (0.0, 0.0, 0.0)]:
        metric = np.array([[1 + 2 * xi, 2 * eta, 0], [2 * eta, 1 - 2 * xi, 0], [0, 0, 1 + 2 * zeta]])
        offset = nodes(grid) - source
        exact = 0.5 * np.sqrt(np.einsum("...i,ij,...j", offset, np.linalg.inv(metric), offset))
        anisotropy = eikonal.Anisotropy(xi, eta, zeta)
        times = eikonal.solve(grid, np.full(grid.shape, 0.5), [source], order=1, anisotropy=anisotropy).times
        np.testing.assert_allclose(times[0], exact, atol=1e-8)


def test_anisotropy_over_a_gradient_is_a_sheared_isotropic_medium():
    grid, source, xi, eta = Grid((81, 81), 1 / 80), np.array([0.45, 0.3]), 0.1, -0.15
    metric = np.array([[1 + 2 * xi, 2 * eta], [2 * eta, 1 - 2 * xi]])
    offset, speed = nodes(grid) - source, 1 + nodes(grid)[..., 1]
    distance = np.sqrt(np.einsum("...i,ij,...j", offset, np.linalg.inv(metric), offset))
    exact = gradient_medium_time(distance, np.sqrt(metric[1, 1]), 1 + source[1], speed)
    times = eikonal.solve(grid, 1 / speed, [source], anisotropy=eikonal.Anisotropy(xi, eta)).times
    assert np.abs(times - exact).mean() < 3e-6


def test_given_times_carry_a_plane_wave_and_a_reflection():
    grid = Grid((41, 41), 1 / 40)
    x, depth = np.moveaxis(nodes(grid), -1, 0)
    plane = 600 + 0.6 * x - 0.8 * depth
    down = np.hypot(x - 0.3, depth)
    given = [np.where((x == 0) | (depth == 1), plane, np.inf), np.where(depth == 1, down, np.inf)]
    solution = eikonal.solve_from(grid, np.ones(grid.shape), given)
    np.testing.assert_allclose(solution.times[0], plane, atol=1e-9)
    np.testing.assert_allclose(solution.times[1], np.hypot(x - 0.3, 2 - depth), atol=2e-4)
    np.testing.assert_allclose(solution.rays([(0.9, 0.0)])[1, 0, -1], (0.6, 1), atol=0.02)


def test_marmousi_converges(data):
    speed = np.load(data / "field/marmousi/marmousi.npy")[:149, 300:449].astype(float)
    times = []
    for refine in (1, 2, 4):
        # The same piecewise-linear medium on each grid.
        grid = Grid([(n - 1) * refine + 1 for n in speed.shape], 10 / refine)
        index = np.indices(grid.shape) / refine
        slowness = jax.scipy.ndimage.map_coordinates(1 / speed, list(index), order=1, mode="nearest")
        times.append(eikonal.solve(grid, slowness, [(0.0, 300.0)]).times[0, ::refine, ::refine])
    coarse, fine = np.abs(times[0] - times[1]).mean(), np.abs(times[1] - times[2]).mean()
    assert fine < coarse / 2
    assert fine < 1e-3


def test_a_number_or_a_profile_stands_for_every_node():
    grid, ends = Grid((21, 11)), ([(0.0, 0.0)], [(20.0, 0.0)])
    assert eikonal.travel_times(grid, 2.0, *ends)[0, 0] == pytest.approx(40)
    # With a speed of 1 + z / 10, the time is 20 asinh(x / 20).
    assert eikonal.travel_times(grid, 1 / (1 + grid.axes[1] / 10), *ends)[0, 0] == pytest.approx(17.627, rel=2e-3)
    with pytest.raises(InputError, match="a profile of 11 values"):
        eikonal.solve(grid, np.ones(21), ends[0])
