"""Later arrivals against images, Fermat's principle on fine points, and TauP. Tests share shapes, to compile less."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from obspy.taup import TauPyModel

from jaxsolvers import Grid, InputError, SphericalGrid, eikonal
from jaxsolvers.eikonal import Leg

pytestmark = pytest.mark.brief

SECTION = Grid((81, 41))
X, Z = SECTION.axes
SHOTS, GEOPHONES = np.array([(20.3, 0), (60, 1.2)]), np.column_stack([[3, 25, 40, 55.4, 79], np.zeros(5)])
FINE = np.linspace(0, 80, 8001)


def by_image(sources, receivers, point, normal):
    normal = np.array(normal) / np.linalg.norm(normal)
    images = sources + 2 * ((point - sources) @ normal)[:, None] * normal
    return np.linalg.norm(images[:, None] - receivers, axis=-1)


def by_fermat(curves, slownesses):
    """The least time along straight legs, through a point on each curve in turn."""
    times, points = np.where(np.eye(len(SHOTS)), 0, np.inf), SHOTS
    stops = [np.column_stack([FINE, curve(FINE)])[:: 1 if len(curves) == 1 else 8] for curve in curves]
    for following, slowness in zip([*stops, GEOPHONES], slownesses):
        times = (times[..., None] + slowness * np.linalg.norm(points[:, None] - following, axis=-1)).min(1)
        points = following
    return times


def reflected(slowness, interface, sources=SHOTS, receivers=GEOPHONES):
    slowness = jnp.broadcast_to(slowness, SECTION.shape)
    return eikonal.reflection_times(SECTION, slowness, interface + 0 * X, sources, receivers)


@pytest.mark.parametrize("slope", [0, 0.2, -0.45])
def test_a_dipping_plane_whatever_lies_behind_it(slope):
    interface = 20.3 + slope * (X - 40)
    exact = 0.5 * by_image(SHOTS, GEOPHONES, (40, 20.3), (-slope, 1))
    for behind in (0.5, 0.05, np.inf):
        np.testing.assert_allclose(
            reflected(np.where(interface[:, None] > Z, 0.5, behind), interface), exact, rtol=2e-3
        )
    # With heights in place of depths, the sources lie on the other side.
    upside_down = reflected(0.5, 40 - interface, *(points * (1, -1) + (0, 40) for points in (SHOTS, GEOPHONES)))
    np.testing.assert_allclose(upside_down, exact, rtol=2e-3)


def test_the_earliest_branch_of_a_syncline():
    def syncline(x):
        return 24 + 10 * np.exp(-(((x - 40) / 12) ** 2))

    np.testing.assert_allclose(reflected(1.0, syncline(X)), by_fermat([syncline], [1, 1]), rtol=2e-3)


def test_reflections_converge_at_second_order():
    """In a gradient, each leg is an arc whose time is known."""

    def arc(one, other):
        squared, speeds = ((one - other) ** 2).sum(-1), (2 + 0.02 * one[..., 1]) * (2 + 0.02 * other[..., 1])
        return np.arccosh(1 + 0.02**2 * squared / (2 * speeds)) / 0.02

    points = np.column_stack([FINE, 30 + 0.15 * (FINE - 40)])
    exact, errors = (arc(SHOTS[:, None, None], points) + arc(GEOPHONES[:, None], points)).min(-1), []
    for grid in (Grid((21, 11), 4), SECTION):
        slowness, interface = np.broadcast_to(1 / (2 + 0.02 * grid.axes[1]), grid.shape), 24 + 0.15 * grid.axes[0]
        found = eikonal.reflection_times(grid, jnp.asarray(slowness), interface, SHOTS, GEOPHONES)
        errors.append(np.abs(found / exact - 1).mean())
    assert errors[1] < 2e-4 and np.log(errors[0] / errors[1]) / np.log(4) > 1.8


def test_times_are_continuous_as_a_reflector_passes_a_node():
    slowness = np.where(Z < 20.5, 1.0, 0.6)
    for depth in (20, 21, 22):
        np.testing.assert_allclose(reflected(slowness, depth - 1e-6), reflected(slowness, depth + 1e-6), rtol=1e-5)


def bedrock(x):
    return 5 + 0.04 * x + 0.5 * np.sin(x / 14)


def refracted(interface=None, down=1.0, rock=0.4, up=1.0, sources=SHOTS, receivers=GEOPHONES, **options):
    boundaries = jnp.stack([0 * X, bedrock(X) if interface is None else interface, 40 + 0 * X])
    legs = [Leg(layer, jnp.broadcast_to(s, SECTION.shape)) for layer, s in ((0, down), (1, rock), (0, up))]
    function = eikonal.phase_rays if options.pop("rays", False) else eikonal.phase_times
    return function(SECTION, boundaries, legs, sources, receivers, **options)


@pytest.mark.parametrize(("rock", "up"), [(0.4, 1.0), (0.02, 1.0), (0.4, 1.8)])
def test_refractions_and_their_conversions(rock, up):
    def plane(x):
        return 4 + 0.1 * x

    exact = by_fermat([plane, plane], [1, rock, up])
    np.testing.assert_allclose(refracted(plane(X), rock=rock, up=up), exact, rtol=2e-3)


def test_a_wave_turns_in_a_gradient_and_a_head_wave_does_not():
    rock, shot, geophone = np.broadcast_to(1 / (2 + 0.06 * (Z - 5)), SECTION.shape), SHOTS[0], GEOPHONES[-1]
    p = np.linspace(0.26, 0.4999, 100_000)
    above, below = np.sqrt(1 - p**2), np.sqrt(1 - (2 * p) ** 2)
    offsets, times = 10 * p / above + 2 * below / (0.06 * p), 10 / above + 2 * np.arctanh(below) / 0.06
    offset = geophone[0] - shot[0]
    turning = refracted(5 + 0 * X, rock=rock)[0, -1]
    assert turning == pytest.approx(np.interp(offset, offsets[::-1], times[::-1]), rel=2e-3)
    legs = [Leg(0, 1.0), Leg(1, rock, head_wave=True), Leg(0, 1.0)]
    head = eikonal.phase_times(SECTION, [0, 5, 40], legs, [shot], [geophone], rows=9)
    assert head[0, 0] == pytest.approx(offset / 2 + 10 * np.sqrt(0.75), rel=2e-3)


def test_a_layer_may_pinch_out_even_under_a_source():
    def wedge(x):
        return np.maximum(0.15 * (x - 35), 0)

    errors = np.abs(refracted(wedge(X)) - by_fermat([wedge] * 2, [1, 0.4, 1]))
    assert errors[1].max() < 0.1
    assert errors[0].max() < 0.5  # This source's wave enters the rock only at the next node.


@pytest.mark.parametrize("seed", range(3))
def test_rough_layers_settle_between_their_bounds(seed):
    random = np.random.default_rng(seed)
    interface = np.clip(random.uniform(0, 12) + np.cumsum(random.normal(0, 0.7, len(X))), 0, 38)
    shots, rock = SHOTS * (1, 0), 10 ** -random.uniform(0.1, 2)
    times, offsets = refracted(interface, rock=rock, sources=shots), np.abs(shots[:, :1] - GEOPHONES[:, 0])
    # No sooner than all the way in rock, and no later than straight down, along the interface and straight up.
    along = np.append(0, np.cumsum(np.hypot(1, np.diff(interface))))
    (down, start), (up, end) = ([np.interp(x[:, 0], X, y) for y in (interface, along)] for x in (shots, GEOPHONES))
    assert (times > rock * offsets).all()
    assert (times < down[:, None] + up + rock * np.abs(start[:, None] - end) + 1).all()


def test_derivatives_match_differences():
    random = np.random.default_rng(0)
    given = bedrock(X), 1 / (1 + 0.02 * Z + 0 * X[:, None]), 1 / (2.5 + 0.03 * Z + 0.002 * X[:, None]), SHOTS + 0.3
    weights = random.uniform(size=(2, 5))

    @jax.jit
    def total(interface, soil, rock, sources):
        return (weights * refracted(interface, soil, rock, soil, sources, GEOPHONES + 0.2)).sum()

    changes = np.cos(X / 9), 0.1 * np.cos(X / 7)[:, None] + 0 * Z, 0.1 * np.cos(Z / 5) + 0 * X[:, None], weights[:, :2]
    for number, gradient in enumerate(jax.jit(jax.grad(total, range(4)))(*given)):
        moved = ([x + h * changes[k] * (k == number) for k, x in enumerate(given)] for h in (1e-5, -1e-5))
        higher, lower = (total(*arguments) for arguments in moved)
        assert (gradient * changes[number]).sum() == pytest.approx(float(higher - lower) / 2e-5, rel=1e-4)


def test_rays_take_the_times_and_either_end_may_be_solved_from():
    times = refracted(down=1.8)
    rays = np.asarray(refracted(up=1.8, sources=GEOPHONES, receivers=SHOTS, rays=True)).swapaxes(0, 1)
    np.testing.assert_allclose(rays[:, :, 0], np.broadcast_to(SHOTS[:, None], (2, 5, 2)), atol=1e-6)
    np.testing.assert_allclose(rays[:, :, -1], np.broadcast_to(GEOPHONES, (2, 5, 2)), atol=1e-6)
    slowness = np.repeat([1.8, 0.4, 1], rays.shape[2] // 3)[1:]
    np.testing.assert_allclose((np.linalg.norm(np.diff(rays, axis=2), axis=-1) * slowness).sum(-1), times, rtol=0.01)


def test_the_moho_on_a_sphere_in_float32():
    grid, model = SphericalGrid((15, 61, 13), (0, 42), (58, 60), (179.6, -179.6)), TauPyModel("iasp91")
    event, stations = np.array([[0, 58.05, 179.8]]), np.array([(0, 58.3, 179.7), (0, 59, -179.7), (0, 59.9, 179.9)])
    (north, east), (norths, easts) = np.radians(event[0, 1:]), np.radians(stations[:, 1:].T)
    cosines = np.sin(north) * np.sin(norths) + np.cos(north) * np.cos(norths) * np.cos(easts - east)
    exact = [model.get_travel_times(0, angle, ["PvmP"])[0].time for angle in np.degrees(np.arccos(cosines))]
    legs = [Leg(layer, np.float32(1 / (5.8, 6.5)[layer])) for layer in (0, 1, 1, 0)]
    found = eikonal.phase_times(grid, [0, 20, 35], legs, event, stations)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found[0], exact, rtol=2e-3)


def test_faults_are_named():
    with pytest.raises(InputError, match=r"boundaries at index \(1, 0\) is 45, outside"):
        refracted(45 + 0 * X)
    with pytest.raises(InputError, match=r"sources\[1\] at \(60, 20\) lies outside layer 0"):
        refracted(sources=np.array([(20.0, 0), (60, 20)]))
    with pytest.raises(InputError, match=r"legs\[1\].slowness at index \(0, 0\) is -1"):
        refracted(rock=-1.0)
    with pytest.raises(InputError, match=r"receivers\[0\] .* beyond the interface"):
        reflected(1.0, 20, receivers=GEOPHONES + np.array([0, 30]))
    times, status = refracted(45 + 0 * X, throw=False)
    assert np.isnan(times).all() and not status.ok
    for legs, cause in (([Leg(0, 1), Leg(2, 1)], "does not touch"), ([Leg(0, 1, head_wave=True)], "same boundary")):
        with pytest.raises(InputError, match=cause):
            eikonal.phase_times(SECTION, [0, 1, 2, 3], legs, SHOTS, GEOPHONES)
    with pytest.raises(InputError, match="boundaries cross"):
        eikonal.phase_times(SECTION, [0, 9, 8, 40], [Leg(0, 1.0)], SHOTS, GEOPHONES, rows=3, order=1)
