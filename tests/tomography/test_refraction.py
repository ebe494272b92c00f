"""Surveys over v = 500 + 50 × depth, whose times are known exactly. They share a grid, and so a compilation."""

import dataclasses

import jax
import numpy as np
import optax
import pandas as pd
import pytest

from jaxsolvers import Grid, InputError, formats, tomography
from jaxsolvers.tomography._setup import Setup
from jaxsolvers.tomography._stages import Stages
from jaxsolvers.tomography._survey import HELD_BACK, Survey

GRID = Grid((53, 23), origin=(-1, -21))
QUICK = {"grid": GRID, "steps": 12}


def line(noise=2e-4, offset=(0, 0)):
    positions = pd.DataFrame({"x": np.arange(0.0, 51, 2) + offset[0], "z": offset[1]})
    source, receiver = (x.ravel() for x in np.meshgrid(np.arange(0, 26, 5), np.arange(26), indexing="ij"))
    time = 2 / 50 * np.arcsinh(50 * 2 * np.abs(source - receiver) / (2 * 500))
    time += np.random.default_rng(0).normal(0, noise, len(time))
    return formats.Picks(
        positions, positions, pd.DataFrame({"source": source, "receiver": receiver, "time": time}), ("x", "z")
    )


def with_times(picks, time):
    return dataclasses.replace(picks, table=picks.table.assign(time=time))


def difference(result, velocity):
    seen = result.to_xarray()["coverage"].to_numpy() > 0
    return np.abs(np.log(result.velocity / velocity))[seen].mean()


@pytest.fixture(scope="module")
def result():
    return tomography.invert(line(), **QUICK)


def test_recovers_the_gradient_from_a_wrong_start():
    found = tomography.invert(line(), model=[(0, 700), (20, 1300)], grid=GRID)
    assert difference(found, 500 - 50 * np.minimum(GRID.axes[1], 0)) < 0.03
    assert found.summary["final"]["rms"] < 2.5e-4 < found.summary["start"]["rms"] / 5


def test_every_pick_is_accounted_for(result):
    assert (result.summary["picks_read"], result.summary["picks_used"]) == (156, 150)
    assert result.summary["left_out"] == {"zero offset": 6}
    assert result.residuals["predicted"].isna().tolist() == (result.residuals["left_out"] != "").tolist()
    assert result.summary["error"] == pytest.approx(2e-4, rel=0.5)
    assert float(result.to_xarray()["coverage"].sum()) == pytest.approx(
        1.15 * result.residuals["distance"].sum(), rel=0.1
    )


@pytest.mark.filterwarnings("ignore:Outliers")
def test_held_back_picks_have_no_say_in_any_choice(result):
    picks, held = line(), result.residuals["share"] == "held back"
    shifted = tomography.invert(with_times(picks, picks.table["time"] + 0.01 * held), **QUICK)
    for choice in ("smoothing", "error", "trials", "choices", "deviation"):
        assert shifted.summary[choice] == result.summary[choice]
    assert shifted.summary["held_back"]["median_abs"] == pytest.approx(0.01, abs=3e-4)


def test_reciprocal_and_repeated_picks_stay_together():
    picks = line()
    table = pd.concat(
        [picks.table, picks.table, picks.table.rename(columns={"source": "receiver", "receiver": "source"})]
    )
    for seed in range(5):
        shares = Survey.of(dataclasses.replace(picks, table=table)).split(seed).reshape(3, -1)
        assert (shares == shares[0]).all()
        assert np.mean(shares == HELD_BACK) == pytest.approx(0.1, abs=0.025)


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
    survey = Survey.of(line())
    setup = Setup.of(survey, tomography.Options(**QUICK), np.ones(len(survey.first), bool))
    astray = dataclasses.replace(setup.forward, receivers=setup.forward.receivers.at[3, 0].set(99))
    with pytest.raises(InputError, match="outside the grid"):
        Stages(setup, None, None).fit("start", setup.zeros(), setup.target(True, 1, 1, None), forward=astray)


def test_gauss_newton_spread_and_checkerboard(result):
    found = tomography.invert(line(), optimizer="gauss-newton", spread=12, checkerboard=True, smoothing=1, **QUICK)
    model = found.to_xarray()
    assert difference(found, result.velocity) < 0.03
    top, unseen = model.sel(z=slice(-4, 0), x=slice(5, 45)), model.sel(z=slice(-21, -17), x=slice(-1, 5))
    assert float(unseen["spread"].mean()) == pytest.approx(found.summary["deviation"], rel=0.35)
    assert top["spread"].mean() < 0.9 * unseen["spread"].mean()
    assert np.corrcoef(top["checkerboard_true"].data.ravel(), top["checkerboard_recovered"].data.ravel())[0, 1] > 0.3


def test_any_optax_optimiser_drives_the_loss_in_map_coordinates():
    with jax.enable_x64(False):
        problem = tomography.problem(line(offset=(6_123_456.7, 1234.5)), model=[(0, 600), (20, 1400)], spacing=1)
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


@pytest.mark.filterwarnings("ignore:Outliers")
def test_rays_on_a_shallow_floor_are_warned_of():
    with pytest.warns(UserWarning, match="touch the floor"):
        tomography.invert(line(), grid=Grid(GRID.shape, (1, 0.5), (-1, -10)), steps=2, smoothing=1)


def test_the_surface_follows_geophones_but_not_boreholes():
    x = np.arange(0.0, 40, 2)
    hill = pd.DataFrame({"x": [*x, *[21] * 5], "z": [*(0.5 * np.minimum(x, 40 - x)), *range(-6, -1)]})
    table = pd.DataFrame({"source": 0, "receiver": range(1, 25), "time": np.hypot(hill["x"], hill["z"])[1:] / 900})
    problem = tomography.problem(formats.Picks(hill, hill, table, ("x", "z")))
    nodes_x, nodes_z = np.meshgrid(*problem.grid.axes, indexing="ij")
    above = (nodes_z - 0.5 * np.minimum(nodes_x, 40 - nodes_x)) / problem.grid.spacing[1]
    air = np.isnan(problem.velocity(problem.start))
    assert not air[above < 0.9].any() and air[(above > 2) & (nodes_x > 0) & (nodes_x < 38)].all()

    holes = pd.DataFrame({"x": np.repeat([0.0, 5], 12), "z": -np.r_[1.0:13, 4:16]})
    table = pd.DataFrame({"source": range(12), "receiver": range(12, 24), "time": 4e-8})
    problem = tomography.problem(formats.Picks(holes, holes, table, ("x", "z")))
    np.testing.assert_allclose(problem.velocity(problem.start), np.hypot(5, 3) / 4e-8, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"spacing": -1}, "spacing must be"),
        ({"spacing": "fine"}, "spacing must hold real numbers"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"devices": 2}, "devices must be a list"),
        ({"model": 100, "bounds": np.array([300, 3000])}, "outside the bounds"),
        ({"spacing": 1e-4}, "GB"),
        ({"bounds": (3000, 300)}, "bounds must be"),
        ({"model": [(0, 500), (5, -1)]}, "must be positive"),
        ({"model": np.ones((4, 5))}, r"shape \(4, 5\)"),
        ({"relocate": True}, "earthquakes"),
        ({"joint": "alternating"}, "joint has no effect"),
        ({"layered": True, "widths": [3]}, "widths has no effect"),
        ({"grid": Grid((20, 20), origin=(0, -19))}, "source 11 at .* outside the grid"),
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
        (tomography.relocate, "station_delays", True),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(function, option, value):
    with pytest.raises(InputError, match=f"{option} has no effect"):
        function(line(), **{option: value})


def test_arrenaes_crosshole_radar(data):
    picks = formats.read_picks(
        data / "field/arrenaes_crosshole/AM13_data.eas", columns="sx,sdepth,rx,rdepth,time/ns,error"
    )
    result = tomography.invert(picks, spacing=0.25, steps=15)
    assert result.summary["final"]["rms"] <= 0.55 and 0.09 < result.velocity.min() < result.velocity.max() < 0.2
