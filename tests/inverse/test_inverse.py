import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import Grid, InputError, eikonal, inverse
from jaxsolvers._status import check, enforce


def rosenbrock(p, scale):
    return scale * (100 * (p["y"] - p["x"] ** 2) ** 2 + (1 - p["x"]) ** 2)


@pytest.mark.parametrize("scale", [1.0, 1e-13, 1e9])
def test_finds_the_minimum_at_any_scale(scale):
    fit = inverse.minimize(rosenbrock, {"x": -1.2, "y": 1.0}, args=(jnp.asarray(scale),))
    np.testing.assert_allclose([fit.parameters["x"], fit.parameters["y"]], 1, atol=1e-6)
    assert np.all(np.diff(fit.losses) < 0)


def test_steps_back_from_where_the_loss_is_undefined():
    fit = inverse.minimize(lambda x: 20 * x - jnp.log(x), 0.5)
    assert fit.converged
    assert fit.parameters == pytest.approx(0.05, rel=1e-4)
    with pytest.raises(InputError, match="finite"):
        inverse.minimize(jnp.log, -1.0)


@pytest.mark.brief
def test_steps_back_from_where_a_solver_fails(capfd):
    def residuals(slowness):
        return (
            eikonal.travel_times(Grid((5, 5)), jnp.full((5, 5), slowness), [(0, 0)], [(3, 4)], order=1) - 1e-3
        ) * 1e3

    def loss(slowness):
        return jnp.sum(residuals(slowness) ** 2)

    fit = inverse.minimize(loss, 1e-3)
    assert fit.converged and fit.parameters == pytest.approx(2e-4)
    assert capfd.readouterr().err == ""
    with pytest.raises(Exception, match="must be positive"):
        inverse.minimize(loss, -1e-3)


def test_gauss_newton_steps_back_from_a_failure():
    def residuals(x):
        return enforce(check(x <= 0, "x must be positive"), jnp.log(jnp.abs(x)))

    assert inverse.gauss_newton(residuals, 20.0, steps=20).parameters == pytest.approx(1)


def test_being_stuck_is_not_convergence():
    assert not inverse.gauss_newton(lambda x: jnp.sqrt(x) - 2, 0.0).converged
    assert not inverse.gauss_newton(lambda x: jnp.where(x < 1, x - 3, jnp.nan), 0.0, steps=50).converged
    assert not inverse.minimize(lambda x: jnp.where(x < 1, (x - 3) ** 2, jnp.nan), 0.0).converged
    assert inverse.gauss_newton(lambda x: jnp.array([x - 1, x - 3]), 2.0).converged
    assert inverse.gauss_newton(lambda x: x, 0.0).converged


def test_a_first_step_that_rounding_swallows_is_lengthened():
    with jax.enable_x64(False):
        assert inverse.minimize(lambda x: (x / 1e9 - 3) ** 2, 1e9).parameters == pytest.approx(3e9, rel=1e-3)


def test_a_callback_can_stop_it():
    fit = inverse.minimize(lambda x: (jnp.cosh(x), 2 * x), 5.0, has_aux=True, callback=lambda f: len(f.losses) == 3)
    assert len(fit.losses) == 3
    assert fit.aux == 2 * fit.parameters


def test_prior_has_its_stated_deviation_and_correlation():
    prior = inverse.GaussianPrior(Grid((41, 5), spacing=0.5), [(2.0, 0.1)], deviation=0.3)
    factor = jax.jacobian(prior.field)(prior.zeros())[0].reshape(41, 5, -1)
    np.testing.assert_allclose(np.linalg.norm(factor, axis=-1), 0.3)
    # Filtering by a Gaussian of width w gives the correlation exp(-d² / 4w²).
    assert factor[16, 2] @ factor[24, 2] / 0.09 == pytest.approx(np.exp(-1), rel=0.01)


def test_bounded_is_the_identity_near_the_start():
    value, slope = jax.value_and_grad(lambda change: inverse.bounded(2.0, change, 1.0, 7.0))(0.0)
    assert (value, slope) == pytest.approx((2, 1))
    np.testing.assert_allclose(inverse.bounded(2.0, jnp.array([-1e3, 1e3]), 1.0, 7.0), [1, 7])


@pytest.mark.parametrize(("misfit", "far_pull"), [(inverse.pseudo_huber, 2), (inverse.cauchy, 0)])
def test_robust_misfits(misfit, far_pull):
    assert misfit(1e-3, corner=2) == pytest.approx(5e-7, rel=1e-5)
    assert jax.grad(lambda r: misfit(r, corner=2))(1e6) == pytest.approx(far_pull, abs=1e-5)


def test_gauss_newton_solves_rosenbrock():
    fit = inverse.gauss_newton(lambda p: (10 * (p[1] - p[0] ** 2), 1 - p[0]), [-1.2, 1.0], steps=30)
    np.testing.assert_allclose(fit.parameters, 1, atol=1e-8)
    assert fit.converged


def test_posterior_samples_have_the_exact_covariance():
    matrix = np.random.default_rng(0).normal(size=(2, 3))
    samples = inverse.posterior_samples(lambda x: matrix @ x, jnp.zeros(3), prior_weight=2.0, count=3000, inner_steps=4)
    np.testing.assert_allclose(np.cov(np.array(samples).T), np.linalg.inv(matrix.T @ matrix + 2 * np.eye(3)), atol=0.03)


def test_staggered_grids_hide_their_cells():
    prior = inverse.StaggeredPrior(Grid(41), 10.0, deviation=0.3)
    factor = np.hstack(jax.jacobian(prior.field)(prior.zeros()))
    np.testing.assert_allclose(np.linalg.norm(factor, axis=1), 0.3, rtol=0.02)
    assert factor[0] @ factor[21] == 0


@pytest.mark.parametrize("floor", [1e6, lambda fit: fit.aux])
def test_progress_is_judged_above_the_floor(floor):
    def raised(p):
        return 1e6 + rosenbrock(p, 1.0), 1e6

    start, options = {"x": -1.2, "y": 1.0}, {"rtol": 1e-3, "has_aux": True}
    assert inverse.minimize(raised, start, **options).parameters["x"] < 0.5
    assert inverse.minimize(raised, start, floor=floor, **options).parameters["x"] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: inverse.minimize(jnp.cosh, 1.0, steps=2.5),
        lambda: inverse.gauss_newton(jnp.sinh, 1.0, inner_steps=0),
        lambda: inverse.posterior_samples(jnp.sinh, 1.0, count=0),
        lambda: inverse.StaggeredPrior(Grid(9), 2.0, count=0),
    ],
)
def test_counts_are_whole_numbers(call):
    with pytest.raises(InputError, match=r"(steps|count) must be a whole number"):
        call()
