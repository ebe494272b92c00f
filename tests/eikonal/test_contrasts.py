"""Exact answers where slow rock or air makes the time many times the slowness times the distance."""

import jax
import numpy as np
import pytest

from jaxsolvers import Grid, eikonal

SECTION = Grid((81, 41))
X, DEPTH = np.meshgrid(*SECTION.axes, indexing="ij")
BLOCK = Grid((45, 27, 24))
CONTRASTS = [2, 4, 15, 100]


def first_arrival(distance, thickness, contrast):
    """Through soil of unit slowness, or along the rock beneath it."""
    return min(distance, distance / contrast + 2 * thickness * np.sqrt(1 - contrast**-2))


def soil_over_rock(grid, thickness, contrast):
    return np.broadcast_to(np.where(grid.axes[-1] < thickness, 1, 1 / contrast), grid.shape).astype(np.float32)


@pytest.mark.parametrize(
    ("grid", "shot", "geophone", "order"),
    [
        (SECTION, (10, 0), (70, 0), 2),
        (SECTION, (3.4, 0), (77.7, 0), 2),
        (SECTION, (3.4, 0), (77.7, 0), 1),
        (BLOCK, (1.3, 2.5, 0), (43.2, 25, 0), 2),
    ],
)
def test_head_waves(grid, shot, geophone, order):
    for thickness in (2.5, 4.5, 10.5, 19.5):
        for contrast in CONTRASTS:
            solution = eikonal.solve(grid, soil_over_rock(grid, thickness, contrast), [shot], order=order)
            exact = first_arrival(np.linalg.norm(np.subtract(shot, geophone)), thickness, contrast)
            assert solution.at([geophone])[0, 0] == pytest.approx(exact, rel=0.03)


def test_a_head_waves_ray_runs_along_the_top_of_the_rock():
    solution = eikonal.solve(SECTION, soil_over_rock(SECTION, 4.5, 15) / 300, [(10, 0)])
    assert solution.at([(70, 0)])[0, 0] == pytest.approx(43.3e-3, rel=0.01)
    ray = np.asarray(solution.rays([(70, 0)])[0, 0])
    np.testing.assert_allclose(ray[(ray[:, 0] > 15) & (ray[:, 0] < 65), 1], 5, atol=1)


def test_a_head_wave_with_anisotropy():
    """Stretching the axes makes the medium isotropic."""
    anisotropy, shot = eikonal.Anisotropy(xi=0.1), (10.2, 0)
    for contrast in CONTRASTS:
        slowness = soil_over_rock(SECTION, 4.5, contrast)
        time = eikonal.travel_times(SECTION, slowness, [shot], [(70, 0)], anisotropy=anisotropy)[0, 0]
        assert time == pytest.approx(first_arrival(59.8 / np.sqrt(1.2), 4.5 / np.sqrt(0.8), contrast), rel=0.03)


def round_a_trench(source, left, right):
    """To (50, 0), under air that reaches down to 29.5."""
    return np.hypot(left - source, 29.5) + right - left + np.hypot(50 - right, 29.5)


@pytest.mark.parametrize(("source", "width"), [(38, 3), (30, 1), (39, 1), (39.4, 1), (39.9, 1)])
def test_air_is_not_jumped_however_thin_and_near(source, width):
    slowness = np.where((X >= 40) & (40 + width > X) & (DEPTH < 30), np.inf, 1).astype(np.float32)
    solution = eikonal.solve(SECTION, slowness, [(source, 0)])
    assert solution.at([(50, 0)])[0, 0] == pytest.approx(round_a_trench(source, 39.5, 39.5 + width), rel=0.05)
    assert solution.at([(39.1 + width, 0)])[0, 0] > 59
    assert solution.rays([(50, 0)])[0, 0, :, 1].max() > 29


def test_head_waves_and_paths_round_air_converge():
    errors = []
    for grid in (SECTION, Grid((241, 121), 1 / 3)):
        x, depth = np.meshgrid(*grid.axes, indexing="ij")
        trench = np.where((x > 39.5) & (x < 42.5) & (depth < 29.5), np.inf, 1).astype(np.float32)
        head = eikonal.solve(grid, soil_over_rock(grid, 2.5, 4), [(10, 0)]).at([(70, 0)])[0, 0]
        detour = eikonal.solve(grid, trench, [(38, 0)]).at([(50, 0)])[0, 0]
        errors.append([head - first_arrival(60, 2.5, 4), detour - round_a_trench(38, 39.5, 42.5)])
    assert np.all(np.abs(errors[1]) < np.abs(errors[0]) / 2)


def test_anisotropic_slopes_wherever_the_source_lies():
    grid, receivers = Grid((12, 12, 12)), np.array([(10.2, 9.1, 10.7), (9.5, 2.2, 10.1)])
    slowness = np.broadcast_to(1 / (5 + 0.1 * grid.axes[2]), grid.shape)

    @jax.jit
    @jax.value_and_grad
    def total(unknowns):
        anisotropy = eikonal.Anisotropy(0, unknowns[3])
        return eikonal.travel_times(grid, slowness, unknowns[None, :3], receivers, order=1, anisotropy=anisotropy).sum()

    np.testing.assert_allclose(
        total(np.array([2.9998, 3.4999, 2.9998, 0.01]))[1][:3], (-0.223, -0.055, -0.279), atol=5e-3
    )
    # From the middle of a cell to its face, the corners behind fade from the straight ray to the equation.
    for y in 3.5 + np.geomspace(1e-4, 0.4999, 12):
        unknowns = np.array([2.9998, y, 2.9998, 0.01])
        central = [(total(unknowns + h)[0] - total(unknowns - h)[0]) / 2e-7 for h in 1e-7 * np.eye(4)]
        np.testing.assert_allclose(total(unknowns)[1], central, atol=1e-5)
