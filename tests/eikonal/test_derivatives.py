import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import Grid, SphericalGrid, eikonal
from jaxsolvers.eikonal._solver import _plan

pytestmark = pytest.mark.brief

HILLS = Grid((30, 22), (1.0, 0.7), origin=(-3, 0))
X, DEPTH = np.meshgrid(*HILLS.axes, indexing="ij")
AIR = 1.5 + 1.5 * np.sin(X / 4) > DEPTH
SLOWNESS = np.where(AIR, np.inf, (1 + 0.3 * np.sin(X / 2) * np.sin(DEPTH / 2.5)) / (1 + DEPTH / 20))
SOURCES = np.array([[8.3, 9.6], [-1.2, 1.3], [20.1, 3.3]])
RECEIVERS = np.array([[24.4, 1.7], [20.2, 14.3], [9.1, 10.2], [1.5, 2.6]])


def assert_matches_central_differences(f, arguments, *, forward):
    """Returns the jitted gradient, so that it can be used again."""
    rng = np.random.default_rng(0)
    both = jax.jit(jax.value_and_grad(f))
    gradient = both(arguments)[1]
    assert all(np.isfinite(part).all() for part in gradient)
    along = jax.jit(lambda tangents: jax.jvp(f, (arguments,), (tangents,))[1])
    for i, argument in enumerate(arguments):
        step = tuple(rng.normal(size=a.shape) * (a is argument) for a in arguments)
        ahead, behind = (both(tuple(a + h * d for a, d in zip(arguments, step)))[0] for h in (1e-7, -1e-7))
        central = float(ahead - behind) / 2e-7
        assert np.sum(gradient[i] * step[i]) == pytest.approx(central, rel=1e-4)
        assert not forward or along(step) == pytest.approx(central, rel=1e-4)
    return both


@pytest.mark.parametrize("order", [1, 2])
def test_slowness_source_and_receiver_under_topography(order):
    def total(arguments):
        return (eikonal.travel_times(HILLS, *arguments, order=order) * np.array([1, -2, 3, 4])).sum()

    both = assert_matches_central_differences(total, (SLOWNESS, SOURCES, RECEIVERS), forward=True)
    value, (by_slowness, _, _) = both((SLOWNESS, SOURCES, RECEIVERS))
    assert np.all(by_slowness[AIR] == 0)
    assert np.sum(by_slowness[~AIR] * SLOWNESS[~AIR]) == pytest.approx(float(value), rel=1e-9)
    # A uniform medium, sources on a corner and on nodes, and a receiver on a source.
    awkward = np.array([[-3, 0], [5, 7], [26, 14.7], [0, 0]], float)
    assert all(np.isfinite(part).all() for part in both((np.ones(HILLS.shape), awkward[:3], awkward))[1])


def test_anisotropy_on_a_sphere():
    grid, rng = SphericalGrid((7, 9, 8), (-2, 28), (40, 40.5), (10, 10.5)), np.random.default_rng(1)
    fields = [rng.uniform(0.15, 0.2, grid.shape), *rng.uniform(-0.1, 0.1, (3, *grid.shape))]
    ends = rng.uniform((0, 40, 10), (28, 40.5, 10.5), (5, 3))

    def total(arguments):
        slowness, *anisotropy, sources, receivers = arguments
        anisotropy = eikonal.Anisotropy(*anisotropy)
        return eikonal.travel_times(grid, slowness, sources, receivers, order=1, anisotropy=anisotropy).sum()

    assert_matches_central_differences(total, (*fields, ends[:2], ends[2:]), forward=False)


def test_given_times():
    def total(arguments):
        slowness, floor = arguments
        given = jnp.full((1, *HILLS.shape), jnp.inf).at[0, :, -1].set(floor)
        return eikonal.solve_from(HILLS, slowness, given, order=1).at(RECEIVERS).sum()

    assert_matches_central_differences(total, (SLOWNESS, 0.2 * HILLS.axes[0]), forward=False)


def test_batches_pairs_and_vmap_change_nothing(monkeypatch):
    pairs, scales = np.array([[2, 0], [0, 3], [2, 0], [1, 1]]), np.array([1.0, 3.0])
    models = jnp.stack([SLOWNESS * (1 + DEPTH / 30) ** power for power in scales])
    table = jax.jit(
        jax.value_and_grad(lambda s: eikonal.solve(HILLS, s, SOURCES, order=1).at(RECEIVERS)[*pairs.T].sum())
    )
    monkeypatch.setattr(_plan, "_NODES_FOR_PICKS", {"other": 2 * HILLS.size})
    listed = jax.value_and_grad(
        lambda s: eikonal.travel_times(HILLS, s, SOURCES, RECEIVERS, pairs=pairs, order=1).sum()
    )
    for model, value, gradient in zip(models, *jax.jit(jax.vmap(listed))(models)):
        assert value == pytest.approx(float(table(model)[0]), rel=1e-11)
        np.testing.assert_allclose(gradient, table(model)[1], atol=1e-9)


def test_sensitivity_lies_along_the_ray_and_sums_to_its_length():
    grid = Grid((41, 21), 0.5)
    kernel = eikonal.sensitivity(grid, np.full(grid.shape, 2e-9, np.float32), (2, 5), (18, 5), order=1)
    assert kernel.sum() == pytest.approx(16, rel=1e-4)
    assert kernel[4:37, 10].sum() == pytest.approx(16, rel=1e-3)


def test_times_and_gradients_are_the_same_on_any_number_of_devices():
    def on(devices):
        def total(slowness):
            times = eikonal.travel_times(HILLS, slowness, SOURCES, RECEIVERS, order=1, devices=devices)
            return (times * np.array([1, -2, 3, 4])).sum(), times

        return jax.jit(jax.grad(total, has_aux=True))(SLOWNESS)

    expected = on(jax.devices("cpu")[:1])
    for count in (2, 3, 8):
        for found, wanted in zip(on(jax.devices("cpu")[:count]), expected):
            np.testing.assert_allclose(found, wanted, atol=1e-10)


def test_second_derivatives_match_differences_of_the_gradient():
    step = np.where(AIR, 0, np.sin(X / 3))

    @jax.jit
    def along(slowness):
        gradient = jax.grad(lambda s: eikonal.travel_times(HILLS, s, SOURCES, RECEIVERS, order=1).sum())
        return jax.jvp(gradient, (slowness,), (step,))

    central = (along(SLOWNESS + 1e-7 * step)[0] - along(SLOWNESS - 1e-7 * step)[0]) / 2e-7
    np.testing.assert_allclose(along(SLOWNESS)[1], central, atol=1e-4 * np.abs(central).max())
