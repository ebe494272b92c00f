"""Surface-wave tomography, against disba, eikonalfm, exact solutions and finite differences."""

import dataclasses
import json
import subprocess
import sys

import disba
import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from jax.flatten_util import ravel_pytree

from benchmarks.surface_earths import EARTHS, smooth_crust
from jaxsolvers import InputError, formats, plot, tomography
from jaxsolvers.cli._report import report
from jaxsolvers.tomography._data._survey import Survey
from jaxsolvers.tomography._fit._checkpoint import Checkpoint
from jaxsolvers.tomography._setup import Setup

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SMALL = {"stations": 16, "columns": 9, "nodes": 61, "periods": (6, 9, 14, 20, 30), "centre": (-40, 179.5)}
LAYERS = np.array([[0, 200], [5, 200], [5, 400], [99, 400.0]])  # m and m/s


@pytest.fixture(autouse=True)
def in_float32():
    with jax.enable_x64(False):
        yield


def array(periods=(0.05, 0.1), speed=lambda azimuth, period: 250 + 500 * period, slope=0.0, count=14, **columns):
    """Stations on a plane that rises to the east, with straight paths at this speed."""
    x, y = np.random.default_rng(0).uniform(0, 100, (2, count))
    stations = pd.DataFrame({"x": x, "y": y, "z": slope * x})
    one, other = (np.tile(end, len(periods)) for end in np.triu_indices(count, 1))
    period, offset = np.repeat(periods, len(one) // len(periods)), stations.to_numpy()[one] - stations.to_numpy()[other]
    time = np.linalg.norm(offset, axis=1) / speed(np.arctan2(offset[:, 0], offset[:, 1]), period)
    table = {"source": one, "receiver": other, "time": time, "period": period, "phase": "Rayleigh"} | columns
    return formats.Picks(stations, stations, table, ("x", "y", "z"))


def speeds_in(thickness, vs, periods, wave, vp_vs=2.0, mode=0):
    """By disba, in m/s."""
    vs = np.array(vs) / 1000
    curve = disba.PhaseDispersion(np.append(thickness, 1) / 1000, vp_vs * vs, vs, vs**0.25, dc=2e-4)
    return 1000 * curve(np.array(periods), mode, wave).velocity


def gardner(vs):
    return 2 * vs, vs**0.25


def predicted(picks, **options):
    problem = tomography.problem(picks, **options)
    return np.asarray(problem.predicted(problem.start))


@pytest.fixture(scope="module")
def radial():
    """Rayleigh and Love waves across the date line, over a crust with 6 % of radial anisotropy."""
    earth = dataclasses.replace(EARTHS["radial"], **SMALL, noise=0.003)
    with jax.enable_x64(False):
        return earth, tomography.invert(formats.Picks(*earth.survey()), spacing=50, spread=8, checkerboard=(200, 40))


def test_a_known_earth_is_recovered_within_its_error_bars(radial):
    earth, result = radial
    model = result.to_xarray()
    errors, spread = earth.errors(model), earth.sampled(model, "spread_s")
    at_start = np.log(earth.sampled(model, "start_velocity_s") / earth.vs(*earth.points()))
    assert np.sqrt(np.mean(errors**2)) < min(0.015, 0.6 * np.sqrt(np.mean(at_start**2)))
    assert 0.5 < np.mean(np.abs(errors) < spread) < 0.95 and np.mean(np.abs(errors) < 2 * spread) > 0.88
    assert result.summary["held_back"]["rms"] < 0.4 * result.summary["held_back_at_start"]["rms"]
    assert list(result.summary["classes"]) == ["Love", "Rayleigh"]


def test_radial_anisotropy_is_found_unasked(radial):
    earth, result = radial
    model, true = result.to_xarray(), earth.radial(*earth.points())
    assert np.sqrt(np.mean((earth.sampled(model, "radial_anisotropy") - true) ** 2)) < 0.4 * np.sqrt(np.mean(true**2))
    np.testing.assert_allclose(2 * model["velocity_sv"] ** 2 + model["velocity_sh"] ** 2, 3 * result.velocity**2, 1e-4)


def test_a_checkerboard_comes_back_where_it_is_resolved(radial):
    model = radial[1].to_xarray()
    seen = model.where(model["resolution"] > 0.4)
    assert xr.corr(seen["checkerboard_true"], seen["checkerboard_recovered"]) > 0.7


def test_the_report_and_the_figures_show_maps_sections_and_curves(radial):
    result = radial[1]
    page = report(result, "A survey")
    assert all(f"<h2>{title}</h2>" in page for title in ("Model", "Overview", "Maps by period", "Dispersion curves"))
    assert plot.map_view(result, 10).images[0].get_array().mean() == pytest.approx(smooth_crust(0, 0, 10), rel=0.05)
    love = plot.period_map(result, 19, field="velocity_love_phase")
    assert love.get_title() == "Love phase, 20 s"
    expected = radial[0].speeds(0, 0, "Love", "phase")[3]
    assert np.median(love.images[0].get_array().data) == pytest.approx(expected, rel=0.02)
    with pytest.raises(InputError, match="period must be"):
        plot.period_map(result, -1)


@pytest.mark.brief
def test_phase_and_group_times_on_a_sphere_are_those_of_disba_and_eikonalfm():
    branches = ("Rayleigh", "group"), ("Love", "phase")
    earth = dataclasses.replace(EARTHS["smooth"], **SMALL | {"stations": 6, "columns": 13}, noise=0, branches=branches)
    across, depth = np.linspace(-1.5, 1.5, 31), np.r_[0:150:1.0]
    places = earth.coordinates(across, across, 0.0)
    axes = {"longitude": places["longitude"] % 360, "latitude": places["latitude"], "depth": depth}
    model = xr.Dataset({"velocity_s": (list(axes), earth.vs(*np.ix_(across, across, depth)))}, axes)
    picks = formats.Picks(*earth.survey())
    order = picks.table["time"].to_numpy()
    assert np.abs(predicted(picks, model=model, depth=150) / order - 1).max() < 0.004


@pytest.mark.brief
def test_higher_modes_and_the_users_rock_on_many_devices():
    periods = 0.02, 0.03
    speeds = {mode: speeds_in([5], [200, 400], periods, "rayleigh", 1.6, mode) for mode in (0, 1)}
    tables = [array(periods, lambda _, t, c=c: np.interp(t, periods, c), mode=k).table for k, c in speeds.items()]
    picks = dataclasses.replace(array(), table=pd.concat(tables))
    options = {"model": LAYERS, "spacing": (20, 0.02), "depth": 7, "devices": jax.devices()[:3]}
    times = predicted(picks, rock=lambda vs: (1.6 * vs, vs**0.25), **options)
    np.testing.assert_allclose(times, picks.table["time"], rtol=0.01)


@pytest.mark.brief
def test_waves_run_along_sloping_ground_and_the_layers_hang_from_it():
    periods = 0.05, 0.1
    speeds = speeds_in([5], [200, 400], periods, "love")
    picks = array(periods, lambda _, t: np.interp(t, periods, speeds), slope=0.4, count=40, phase="Love")
    errors = predicted(picks, model=LAYERS, rock=gardner, spacing=(4, 0.25)) / picks.table["time"] - 1
    # On a level map, paths up the slope would be 7 % too short.
    assert np.quantile(np.abs(errors), 0.9) < 0.015


@pytest.mark.brief
def test_azimuthal_anisotropy_at_depth_is_that_of_the_speed_in_each_direction():
    """Vsv is 2 % faster to the north-east than its mean, at all depths."""
    periods, thickness, vs = (0.03, 0.06), np.full(40, 0.5), np.linspace(200, 400, 41)

    def speed(azimuth, period):
        by_factor = [speeds_in(thickness, f * vs, periods, "rayleigh", 2 / f) for f in (0.98, 1.02)]
        low, high = (np.interp(period, periods, speeds) for speeds in by_factor)
        return (high + low) / 2 + (high - low) / 2 * np.sin(2 * azimuth)

    picks, model = array(periods, speed), np.column_stack([np.r_[0.25:20.5:0.5], vs])
    options = tomography.Options(model=model, rock=gardner, anisotropy=True, spacing=25, depth=21)
    objective = Setup.of(picks, options, hold_back=False).objective()
    earth = objective.earth(objective.start())
    earth = earth._replace(anisotropy=earth.anisotropy._replace(eta=earth.anisotropy.eta + 0.02))
    times, _ = jax.jit(type(objective.forward.data[0]).travel_times)(objective.forward.data[0], earth)
    np.testing.assert_allclose(objective.survey.combine(np.array(times)), picks.table["time"], rtol=0.003)


@pytest.mark.brief
def test_the_gradient_is_that_of_finite_differences():
    picks = array(phase="Love", kind=np.repeat(["phase", "group"], 91))
    problem, random = tomography.problem(picks, spacing=10), np.random.default_rng(0)
    start, unflatten = ravel_pytree(problem.start)
    here, step = 0.7 * random.normal(size=start.shape), 0.005 * random.normal(size=start.shape)
    here, step = here.astype(start.dtype), step.astype(start.dtype)
    expected = (problem.predicted(unflatten(here + step)) - problem.predicted(unflatten(here - step))) / 2
    target = problem._target
    _, change = jax.jit(
        lambda x, dx: jax.jvp(lambda z: target.forward.times(target.values(unflatten(z)))[0], [x], [dx])
    )(here, step)
    assert np.linalg.norm(change[target.first] - expected) < 0.02 * np.linalg.norm(expected)


def test_refractions_and_love_waves_give_one_earth():
    """Vp = 400 + 50 z and Vs = 180 + 20 z, along a line."""
    x, periods, depth = np.arange(0.0, 61, 5), np.geomspace(0.03, 0.15, 6), np.r_[0.25:60:0.5]
    one, other = np.triu_indices(len(x), 1)
    offset, speeds = x[other] - x[one], speeds_in(np.full(len(depth) - 1, 0.5), 180 + 20 * depth, periods, "love")
    tables = [pd.DataFrame({"time": np.arcsinh(offset / 16) / 25, "phase": "P"})]
    tables += [pd.DataFrame({"time": offset / c, "phase": "Love", "period": t}) for t, c in zip(periods, speeds)]
    table = pd.concat([table.assign(source=one, receiver=other) for table in tables])
    table["time"] += np.random.default_rng(0).normal(0, 2e-4, len(table))
    ends = {"x": x, "z": 0.0}
    result = tomography.invert(formats.Picks(ends, ends, table, ("x", "z")), spacing=(3, 0.5), order=1, steps=8)
    found = result.to_xarray().interp(x=[20, 30, 40], z=[-2, -5, -8])
    assert np.abs(found["velocity"] / (400 - 50 * found["z"]) - 1).max() < 0.06
    assert np.abs(found["velocity_s"] / (180 - 20 * found["z"]) - 1).max() < 0.04
    assert list(result.summary["classes"]) == ["Love", "P"] and "delay_p" in result.station_delays
    assert "Maps by period" in report(result, "A line")


def test_the_command_gives_anisotropic_maps_with_their_spread(tmp_path):
    picks = array(speed=lambda azimuth, period: (250 + 500 * period) * (1 + 0.03 * np.cos(2 * azimuth)))
    picks.table["time"] += np.random.default_rng(0).normal(0, 5e-4, len(picks))
    formats.write_picks(picks, tmp_path / "times.csv")
    flags = ["--maps", "--anisotropy", "--spread", "4", "--spacing", "20", "--out", str(tmp_path / "out")]
    done = subprocess.run([sys.executable, "-m", "jaxsolvers", "invert", tmp_path / "times.csv", *flags], text=True)
    assert done.returncode == 0
    middle = xr.load_dataset(tmp_path / "out/model.nc").interp(x=50, y=50)
    np.testing.assert_allclose(middle["velocity"], 250 + 500 * middle["period"], rtol=0.01)
    np.testing.assert_allclose([middle["xi"], middle["eta"]], [[-0.03] * 2, [0] * 2], atol=0.006)
    assert ((middle["spread"] > 0) & (middle["spread"] < 0.02)).all()
    assert json.loads((tmp_path / "out/summary.json").read_text())["grid"]["axes"] == ["x", "y"]
    assert "Their spread" in (tmp_path / "out/report.html").read_text()


def test_all_the_times_of_a_pair_stay_on_one_side_of_the_split():
    one_way = array().table
    back = one_way.assign(source=one_way["receiver"], receiver=one_way["source"], phase="Love", kind="group")
    table = pd.concat([one_way, back], ignore_index=True)
    held = pd.Series(Survey.of(dataclasses.replace(array(), table=table)).split(0))
    by_pair = held.groupby([table[["source", "receiver"]].min(axis=1), table[["source", "receiver"]].max(axis=1)])
    assert (by_pair.nunique() == 1).all() and held.mean() == pytest.approx(0.1, abs=0.02)


def test_a_checkpoint_knows_the_periods_and_the_rock(tmp_path):
    def checkpoint(picks, vp_vs):
        options = tomography.Options(rock=lambda vs: (vp_vs * vs, 2.0))
        setup = Setup.of(array(), tomography.Options(maps=True), hold_back=False)
        return Checkpoint(tmp_path, Survey.of(picks), setup.domain, options)

    checkpoint(array(), 2).store(0, [np.arange(3)])
    assert len(checkpoint(array(), 2).recall(0)) == 1
    for picks, vp_vs in (array(), 3), (array(period=np.repeat([0.05, 0.2], 91)), 2):
        with pytest.raises(InputError, match="other picks or options"):
            checkpoint(picks, vp_vs)


def test_selection_keeps_surface_waves_and_counts_the_rest():
    picks = tomography.select(array(), periods=(0.08, 1), distances=(0, 1000))
    assert picks.table["fault"].value_counts().to_dict() == {"": 91, "period not selected": 91}


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"rock": "granite"}, "rock must be"),
        ({}, {"rock": 1.1}, "rock must be"),
        ({}, {"radial_anisotropy": True}, "needs both Rayleigh and Love"),
        ({"phase": "Love"}, {"anisotropy": True}, "needs Rayleigh waves"),
        ({}, {"maps": True, "depth": 10}, "depth has no effect on maps"),
        ({"period": 0.1}, {"rock": 2}, "one period gives a map"),
        ({}, {"order": 2}, "order has no effect on surface waves alone"),
        ({"phase": "P", "period": np.nan}, {"maps": True}, "maps has no effect without surface waves"),
        ({"phase": np.repeat(["P", "Love"], 91)}, {"maps": True}, "maps is for surface waves alone"),
        ({"time": 1e-6}, {}, "typical speed"),
    ],
)
def test_refusals(columns, options, message):
    with pytest.raises(InputError, match=message):
        tomography.invert(array(**columns), **options)
