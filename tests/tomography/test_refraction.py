"""Refraction lines. Most have the sensors of the small known Earths, and so share one grid and one compilation."""

import dataclasses
import inspect

import jax
import numpy as np
import optax
import pandas as pd
import pytest

from benchmarks import known_earths
from jaxsolvers import Grid, InputError, formats, tomography
from jaxsolvers.tomography._data._survey import Survey
from jaxsolvers.tomography._fit._rounds import Fitter
from jaxsolvers.tomography._setup import Setup

pytestmark = pytest.mark.filterwarnings("ignore:Outliers")

SMOOTH = known_earths.smooth(small=True)
GRID = Setup.of(formats.Picks(*SMOOTH.picks), tomography.Options(), hold_back=True).domain.grid
QUICK = {"grid": GRID, "steps": 2}


def line(noise=2e-4, offset=(0, 0), slope=50):
    """Over v = 500 + slope × depth, whose times are known exactly. Its last pick has no offset."""
    shots, geophones, table, axes = SMOOTH.picks
    geophones = pd.concat([geophones, shots[:1]], ignore_index=True)
    table = pd.concat([table, pd.DataFrame({"source": [0], "receiver": len(geophones) - 1})], ignore_index=True)
    distance = np.abs(shots["x"].to_numpy()[table["source"]] - geophones["x"].to_numpy()[table["receiver"]])
    time = 2 / slope * np.arcsinh(slope * distance / 1000) + np.random.default_rng(0).normal(0, noise, len(table))
    return formats.Picks(shots + np.array(offset), geophones + np.array(offset), table.assign(time=time), axes)


def on_line(survey):
    """A known Earth's picks, with `line`'s shapes."""
    return with_times(line(), np.append(survey.picks[2]["time"], 0))


def with_times(picks, time):
    return dataclasses.replace(picks, table=picks.table.assign(time=time))


def difference(result, velocity):
    seen = result.to_xarray()["coverage"].to_numpy() > 0
    return np.abs(np.log(result.velocity / velocity))[seen].mean()


@pytest.fixture(scope="module")
def result():
    return tomography.invert(line(), **QUICK)


def test_a_smooth_earth_is_recovered_and_rounding_does_not_choose_the_model():
    picks = on_line(SMOOTH)
    found = tomography.invert(picks, steps=12)
    error, bias = SMOOTH.errors(SMOOTH.sampled(found.to_xarray()))
    assert found.grid == GRID and error < 0.05 and abs(bias) < 0.02
    assert found.summary["classes"]["P"]["error"] == pytest.approx(3e-4, rel=0.3)
    rounded = picks.table["time"] * (1 + 1e-5 * np.random.default_rng(0).normal(size=len(picks)))
    assert difference(tomography.invert(with_times(picks, rounded), steps=12), found.velocity) < 0.01


def test_a_layered_earth_is_recovered():
    survey = known_earths.layered(small=True)
    error, bias = survey.errors(survey.sampled(tomography.invert(on_line(survey), grid=GRID, steps=12).to_xarray()))
    assert error < 0.3 and abs(bias) < 0.1


def test_recovers_the_gradient_from_a_wrong_start():
    found = tomography.invert(line(), model=[(0, 700), (40, 2000)], grid=GRID, steps=6)
    assert difference(found, 500 - 50 * np.minimum(GRID.axes[1], 0)) < 0.03
    assert found.summary["final"]["rms"] < 2.5e-4 < found.summary["start"]["rms"] / 5


@pytest.mark.parametrize("slope", [50, 300])
def test_the_default_grid_adds_no_bias(slope):
    picks = line(noise=0, slope=slope)
    setup = Setup.of(picks, tomography.Options(grid=GRID, model=[(0, 500), (90, 500 + 90 * slope)]), hold_back=False)
    objective, far = setup.objective(), setup.survey.distance[setup.survey.first] > 10
    np.testing.assert_allclose(objective.predicted(objective.start())[far], setup.survey.observed[far], rtol=0.02)


def test_every_pick_is_accounted_for(result):
    assert (result.summary["picks_read"], result.summary["picks_used"]) == (len(line()), len(line()) - 1)
    assert result.summary["left_out"] == {"zero offset": 1}
    assert [warning[:11] for warning in result.summary["warnings"]] == ["Zero offset"]
    assert result.residuals["predicted"].isna().tolist() == (result.residuals["left_out"] != "").tolist()
    assert result.station_delays["delay_p"].isna().tolist() == [False] * 25 + [True]
    assert result.summary["error"] == pytest.approx(2e-4, rel=0.3)
    # Each ray is an arc about the level where the speed would be zero, 10 m up.
    half = result.residuals["distance"] / 2
    arcs = 2 * np.hypot(half, 10) * np.arctan(half / 10)
    assert float(result.to_xarray()["coverage"].sum()) == pytest.approx(arcs.sum(), rel=0.05)


def test_held_back_picks_have_no_say_in_any_choice(result):
    picks, held = line(), result.residuals["share"] == "held back"
    shifted = tomography.invert(with_times(picks, picks.table["time"] + 0.01 * held), **QUICK)
    for choice in ("smoothing", "error", "priors", "choices"):
        assert shifted.summary[choice] == result.summary[choice]
    assert shifted.summary["held_back"]["median_abs"] == pytest.approx(0.01, abs=3e-4)


def test_reciprocal_and_repeated_picks_stay_together():
    places, (source, receiver) = line().receivers[:25], np.triu_indices(25, 1)
    table = {"source": np.r_[source, source, receiver], "receiver": np.r_[receiver, receiver, source], "time": 0.01}
    for seed in range(5):
        held = Survey.of(formats.Picks(places, places, table, ("x", "z"))).split(seed).reshape(3, -1)
        assert (held == held[0]).all() and held.mean() == pytest.approx(0.1, abs=0.01)


def test_one_wild_pick_is_reported_and_changes_little(result):
    picks, row = line(), int(np.flatnonzero(result.residuals["share"] == "fitted")[40])
    with pytest.warns(UserWarning, match="Outliers"):
        wild = tomography.invert(
            with_times(picks, picks.table["time"] * np.where(picks.table.index == row, 100, 1)), **QUICK
        )
    assert np.flatnonzero(wild.residuals["outlier"]).tolist() == [row]
    assert difference(wild, result.velocity) < 0.01


def test_a_run_stopped_anywhere_resumes_to_the_same_model(result, tmp_path):
    for stop_after in (3, 25):
        events = iter(range(stop_after))
        with pytest.raises(StopIteration):
            tomography.invert(line(), checkpoint=tmp_path, progress=lambda p, e=events: p.message or next(e), **QUICK)
    assert len(list(tmp_path.iterdir())) > 1
    resumed = tomography.invert(line(), checkpoint=tmp_path, **QUICK)
    np.testing.assert_array_equal(resumed.velocity, result.velocity)
    with pytest.raises(InputError, match="other picks or options"):
        tomography.invert(line(noise=1e-4), checkpoint=tmp_path, **QUICK)


def test_a_start_that_cannot_be_solved_gives_the_solvers_reason():
    setup = Setup.of(line(), tomography.Options(**QUICK), hold_back=False)
    objective = setup.objective()
    astray = objective.forward.start._replace(receivers=objective.forward.start.receivers.at[3, 0].set(999))
    objective = dataclasses.replace(objective, forward=dataclasses.replace(objective.forward, start=astray))
    with pytest.raises(InputError, match="outside the grid"):
        Fitter(objective, setup.classes, 0).start(~setup.held_back)


def test_lbfgs_spread_and_checkerboard(result):
    found = tomography.invert(
        line(), optimizer="lbfgs", spread=8, checkerboard=(16, 8), smoothing=1, grid=GRID, steps=6
    )
    model = found.to_xarray()
    assert difference(found, result.velocity) < 0.03
    top, unseen = model.sel(z=slice(-4, 0), x=slice(5, 90)), model.sel(z=slice(None, -30), x=slice(None, 5))
    assert float(unseen["spread"].mean()) == pytest.approx(found.summary["deviation"], rel=0.35)
    assert top["spread"].mean() < 0.9 * unseen["spread"].mean()
    true, recovered = (top[f"checkerboard_{name}"].data.ravel() for name in ("true", "recovered"))
    assert np.corrcoef(true, recovered)[0, 1] > 0.65 and 0.6 < true @ recovered / (true @ true) < 1.1


def test_a_slow_layer_under_a_fast_one_is_doubted():
    picks = line(noise=0)
    distance = 20 * np.sinh(25 * picks.table["time"])
    with pytest.warns(UserWarning, match="hardly improved"):
        tomography.invert(with_times(picks, np.maximum(distance / 2000, (distance - 20) / 400)), **QUICK)


@pytest.mark.filterwarnings("ignore:The fit is poor")
def test_rays_on_a_shallow_floor_are_warned_of():
    with pytest.warns(UserWarning, match="touch the floor"):
        tomography.invert(
            line(), model=[(0, 500), (0.9 * -GRID.origin[1], 600), (-GRID.origin[1], 5000)], grid=GRID, steps=0
        )


def test_any_optax_optimiser_drives_the_loss_in_map_coordinates():
    with jax.enable_x64(False):
        problem = tomography.problem(
            line(offset=(6_123_456.7, 1234.5)), model=[(0, 600), (20, 1400)], spacing=2, order=1
        )
        both, optimiser = jax.jit(jax.value_and_grad(problem.loss)), optax.adam(0.05)
        parameters, state, losses = problem.start, optimiser.init(problem.start), []
        for _ in range(40):
            loss, gradient = both(parameters)
            updates, state = jax.jit(optimiser.update)(gradient, state)
            parameters = optax.apply_updates(parameters, updates)
            losses.append(loss)
        assert losses[-1] < losses[0] / 2
        wild = problem.velocity(jax.tree.map(lambda x: x + 1e3, parameters))
    assert 0 < np.nanmin(wild) <= np.nanmax(wild) < 1e4


def test_the_surface_follows_geophones_but_not_boreholes():
    x = np.arange(0.0, 40, 2)
    hill = pd.DataFrame({"x": [*x, *[21] * 5], "z": [*(0.5 * np.minimum(x, 40 - x)), *range(-6, -1)]})
    table = pd.DataFrame({"source": 0, "receiver": range(1, 25), "time": np.hypot(hill["x"], hill["z"])[1:] / 900})
    problem = tomography.problem(formats.Picks(hill, hill, table, ("x", "z")))
    nodes_x, nodes_z = np.meshgrid(*problem.grid.axes, indexing="ij")
    above = (nodes_z - 0.5 * np.minimum(nodes_x, 40 - nodes_x)) / np.diff(problem.grid.axes[1]).min()
    air = np.isnan(problem.velocity(problem.start))
    assert not air[above < 0.9].any() and air[(above > 2) & (nodes_x > 0) & (nodes_x < 38)].all()

    holes = pd.DataFrame({"x": np.repeat([0.0, 5], 12), "z": -np.r_[1.0:13, 4:16]})
    table = pd.DataFrame({"source": range(12), "receiver": range(12, 24), "time": 4e-8})
    problem = tomography.problem(formats.Picks(holes, holes, table, ("x", "z")))
    np.testing.assert_allclose(problem.velocity(problem.start), np.hypot(5, 3) / 4e-8, rtol=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"spacing": -1}, "spacing must be"),
        ({"spacing": "fine"}, "spacing must hold real numbers"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"devices": 2}, "devices must be a list"),
        ({"model": 100, "bounds": np.array([300, 3000])}, "outside the bounds"),
        ({"spacing": 1e-4}, "GB"),
        ({"errors": {"S": 0.1}}, "classes are P"),
        ({"errors": {"P": -1}}, "errors must map"),
        ({"fix_origin_times": True}, "has no effect"),
        ({"bounds": (3000, 300)}, "bounds must be"),
        ({"model": [(0, 500), (5, -1)]}, "must be positive"),
        ({"model": np.ones((4, 5))}, r"shape \(4, 5\)"),
        ({"relocate": True}, "earthquakes"),
        ({"joint": "alternating"}, "joint has no effect"),
        ({"layered": True, "widths": [3]}, "widths has no effect"),
        ({"grid": Grid((20, 20), origin=(0, -19))}, "source . at .* outside the grid"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        tomography.invert(line(), **options)


@pytest.mark.parametrize(
    ("function", "option", "value"),
    [
        (tomography.problem, "spread", 8),
        (tomography.problem, "steps", 5),
        (tomography.relocate, "checkerboard", True),
        (tomography.relocate, "smoothing", 2),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(function, option, value):
    with pytest.raises(InputError, match=f"{option} has no effect"):
        function(line(), **{option: value})


@pytest.mark.parametrize("function", [tomography.invert, tomography.relocate, tomography.problem])
def test_the_options_are_in_the_signature(function):
    assert set(inspect.signature(tomography.Options).parameters) < set(inspect.signature(function).parameters)
