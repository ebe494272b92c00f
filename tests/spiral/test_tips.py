import dataclasses

import jax
import numpy as np
import pytest

from jaxsolvers import Grid, InputError, spiral

GRID = Grid((41, 25), spacing=(0.125, 0.25), origin=(-2.5, -3.0))
X, Y = np.meshgrid(*GRID.axes, indexing="ij")


@pytest.fixture(scope="module")
def find(quick_jit):
    return quick_jit(lambda first, second: spiral.find_tips(GRID, first, second, tips=3))


def test_the_tip_of_bilinear_fields_is_exact_and_counted_once(find):
    rng = np.random.default_rng(0)
    on_nodes_and_sides = [(0.0, 0.0), (0.25, 0.1), (0.3, -0.5)] * 20
    for number, (x, y) in enumerate([*on_nodes_and_sides, *rng.uniform(-2, 2, (60, 2))]):
        angle = rng.integers(8) * np.pi / 4 if number % 2 else rng.uniform(0, 2 * np.pi)
        cos, sin = np.round([np.cos(angle), np.sin(angle)], 12)
        hand, twist = rng.choice([-1, 1]), rng.uniform(-0.05, 0.05, 2) * (number % 4 > 1)
        first = cos * (X - x) + sin * (Y - y) + twist[0] * (X - x) * (Y - y)
        second = hand * (sin * (X - x) - cos * (Y - y)) + twist[1] * (X - x) * (Y - y)
        tips = jax.device_get(find(1e-9 * first, 1e4 * second))
        assert tips.count == 1
        assert tips.chirality.tolist() == [hand, 0, 0]
        np.testing.assert_allclose(tips.position, [(x, y), (np.nan,) * 2, (np.nan,) * 2], atol=1e-12)
        assert np.cos(tips.orientation[0] - angle) == pytest.approx(1)


def test_several_tips_come_nearest_first(find):
    roots = [0.31 + 0.2j, -1.13 - 0.4j, 0.52 + 1.9j, 2.01 - 2.2j]
    z = X + 1j * Y
    field = (z - roots[0]) * np.conj(z - roots[1]) * (z - roots[2]) * (z - roots[3])
    tips = find(field.real, field.imag)
    assert tips.count == 4
    assert tips.chirality.tolist() == [-1, 1, -1]
    np.testing.assert_allclose(np.asarray(tips.position) @ [1, 1j], roots[:3], atol=0.02)
    assert find(X, X + 1).count == 0


def test_a_tip_has_a_gradient_beside_empty_slots(quick_jit):
    slope = quick_jit(jax.grad(lambda level: spiral.find_tips(GRID, 2 * X - level, Y - 0.1, tips=2).position[0, 0]))
    assert slope(0.3) == pytest.approx(0.5)


def test_a_broken_wave_turns_clockwise_at_the_known_frequency(laboratory, quick_jit):
    fit = quick_jit(lambda times, path: spiral.fit_rotation(times, path, throw=False))
    times, path = laboratory.times[100:], laboratory.tips.position[100:, 0]
    rotation = fit(times, path)
    # From an independent program on a grid nearly twice as fine.
    assert rotation.frequency == pytest.approx(-0.58090, rel=0.015)
    assert rotation.radius == pytest.approx(0.9838, rel=0.03)
    assert (laboratory.tips.chirality[100:] == [-1, 0]).all()
    assert laboratory.tip_paths()[0].shape == (201, 3)

    arc = fit(times, np.array([3, 4]) + 2 * np.column_stack([np.cos(0.05 * times), np.sin(0.05 * times)]))
    np.testing.assert_allclose([*arc.centre, arc.radius, arc.frequency], [3, 4, 2, 0.05])
    for bad, message in [
        (laboratory.tips.position[100:, 1], "no tip at index 0"),
        (np.outer(times, [1, 2]), "straight"),
    ]:
        assert np.isnan(fit(times, bad).frequency)
        with pytest.raises(InputError, match=message):
            fit(times, bad).status.raise_if_failed()


def test_paths_keep_to_their_tips_through_births_and_changes_of_slot(laboratory):
    none = (np.nan, np.nan)
    position = np.array([[(0, 0), none], [(0.1, 0), (0.5, 0)], [(0.2, 0), (0.6, 0)], [(9, 9), (0.7, 0)]])
    tips = spiral.Tips(position, np.array([[1, 0], [-1, 1], [-1, 1], [-1, 1]]), None, None)
    paths = dataclasses.replace(laboratory, times=np.arange(4.0), tips=tips).tip_paths()
    assert [path[:, 1].tolist() for path in paths] == [[0, 0.5, 0.6, 0.7], [0.1, 0.2], [9]]


def test_the_contour_of_a_circle(quick_jit):
    def length(radius, where):
        circle = spiral.contour(GRID, np.hypot(X, Y), radius, where=where)
        return circle.length, circle.points

    measure = quick_jit(jax.value_and_grad(length, has_aux=True))
    (whole, points), slope = measure(1.9, X < 9)
    assert whole == pytest.approx(2 * np.pi * 1.9, rel=2e-3)
    assert slope == pytest.approx(2 * np.pi, rel=2e-2)
    assert np.nanmax(np.abs(np.hypot(*np.asarray(points).T) - 1.9)) < 5e-3
    assert measure(1.9, X >= 0)[0][0] == pytest.approx(whole / 2)
