"""Error bars and tests of resolution, against dense algebra and on a line whose Earth is known."""

import jax
import numpy as np
import pandas as pd
import pytest

from benchmarks import calibration, known_earths
from jaxsolvers import formats, tomography
from jaxsolvers.cli._report import report
from jaxsolvers.tomography._appraisal._posterior import Posterior
from jaxsolvers.tomography._invert import fit, stages_for
from jaxsolvers.tomography._setup import Setup

pytestmark = pytest.mark.filterwarnings("ignore:Outliers")

HILL = known_earths.hilly(small=True)
PICKS, OPTIONS = formats.Picks(*HILL.picks), {"order": 1, "steps": 10}


@pytest.fixture(scope="module")
def result():
    tests = {"spread": 16, "checkerboard": (40, 12), "recover": [(0, 700), (25, 2600)], "trade_off": True}
    return tomography.invert(PICKS, **OPTIONS, **tests)


def test_the_truth_lies_within_the_spread_about_as_often_as_it_should(result):
    """One seed's errors are a few blobs, so its shares scatter more than the benchmark's mean over five."""
    shares = calibration.shares(HILL, result)
    assert shares["velocity error"] < 5 and 55 < shares["velocity in 1"] < 90 < shares["velocity in 2"]


def test_samples_are_those_of_the_dense_posterior():
    setup = Setup.of(PICKS, tomography.Options(**OPTIONS), hold_back=False)
    stages = stages_for(setup, None, None)
    posterior = Posterior.of(stages, fit(setup, stages).final, 16)
    problem, fields = posterior.problem, ~posterior.problem.is_term
    jacobian = np.array([problem.point.gradient(row) for row in np.diag(problem.root_precision)]) * problem.scale
    gain = jacobian.T @ np.linalg.inv(jacobian @ jacobian.T + np.eye(problem.picks))
    assert posterior.converged
    for number, found in enumerate(posterior.found):
        truth, noise = stages.fitter.simulated(problem.loss, number)
        exact = (gain @ (jacobian @ truth + noise))[fields]
        assert np.linalg.norm((found / problem.scale)[fields] - exact) < 0.05 * np.linalg.norm(exact)


def test_samples_that_do_not_converge_are_doubted(monkeypatch):
    monkeypatch.setattr("jaxsolvers.tomography._appraisal._posterior._TOLERANCE", 1e-30)
    with pytest.warns(UserWarning, match="samples did not converge"):
        tomography.invert(PICKS, **OPTIONS | {"steps": 1}, spread=2)


def test_resolution_is_high_where_rays_are_dense_with_or_without_samples(result):
    for model in (result.to_xarray(), tomography.invert(PICKS, **OPTIONS).to_xarray()):
        resolution = model["resolution"]
        assert resolution.min() >= 0 and resolution.max() <= 1
        assert np.median(HILL.sampled(model, "resolution")) > 0.3 > 0.1 > resolution.isel(z=0).median()


def test_a_checkerboard_has_its_size_and_comes_back(result):
    model = result.to_xarray()
    true, found = (HILL.sampled(model, f"checkerboard_{name}") for name in ("true", "recovered"))
    assert np.corrcoef(true, found)[0, 1] > 0.4
    row = model["checkerboard_true"].sel(z=-8, method="nearest")
    crossings = row["x"].to_numpy()[1:][np.diff(row > 1e-6)]
    assert np.diff(crossings) == pytest.approx(40, abs=2)


def test_a_users_model_comes_back(result):
    true, found = (HILL.sampled(result.to_xarray(), f"recovery_{name}") for name in ("true", "recovered"))
    assert np.linalg.norm(found - true) < 0.4 * np.linalg.norm(true)


def test_smoothing_trades_fit_for_size(result):
    curve = pd.DataFrame(result.summary["trade_off"]).set_index("smoothing").loc[[1 / 16, 1, 64]]
    assert curve["chi_squared"].is_monotonic_increasing and curve["model_rms"].is_monotonic_decreasing
    assert "Trade-off" in report(result, "hill")


def test_the_tuned_log_density_peaks_at_its_start():
    problem = tomography.problem(PICKS, tune=True, **OPTIONS)
    density = jax.jit(problem.log_density)
    for factor in (0, 0.8, 1.2):
        assert density(problem.start) > density(jax.tree.map(lambda x, factor=factor: factor * x, problem.start))


def test_an_earth_with_no_lateral_change_is_resolved_among_its_rays():
    """Its picks call for no small features, so those alone would leave the whole picture grey."""
    x, (shot, geophone) = np.arange(0.0, 95, 2), np.nonzero(1 - np.eye(48)[::4])
    times = np.arcsinh(0.06 * np.abs(x[4 * shot] - x[geophone])) / 30  # In v = 500 + 60 × depth.
    times += np.random.default_rng(0).normal(0, 3e-4, len(times))
    table = {"source": 4 * shot, "receiver": geophone, "time": times}
    model = tomography.invert(formats.Picks(*[{"x": x, "z": 0.0}] * 2, table, ("x", "z")), steps=10).to_xarray()
    assert model["resolution"].interp(x=46, z=-10) > 0.3 > 0.05 > model["resolution"].isel(z=0).max()
