"""Small made-up networks. Most lie over a uniform Earth, whose straight-ray times need no solver."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from benchmarks import calibration, known_earths
from jaxsolvers import InputError, SphericalGrid, formats, plot, tomography
from jaxsolvers._earth import epicentral_distance, km_per_unit
from jaxsolvers.tomography._data._survey import HELD_BACK, Survey
from jaxsolvers.tomography._frame import Geographic
from jaxsolvers.tomography._setup import Setup

pytestmark = pytest.mark.filterwarnings("ignore:Outliers")

AXES = ("depth", "latitude", "longitude")
GRID = SphericalGrid((9, 13, 13), (-2, 22), (-0.3, 0.3), (179.7, -179.7))
in_space = Geographic().in_space


def network(events=40, stations=12, phases=("P",), displace=0.0, noise=0.0):
    """Picks at 6 km/s and Vp/Vs 1.8, with displaced hypocentres; and the true ones."""
    rng = np.random.default_rng(0)
    true = rng.uniform((4, -0.15, 179.85), (14, 0.15, 180.15), (events, 3))
    sites = rng.uniform((-1, -0.27, 179.73), (0, 0.27, 180.27), (stations, 3))
    source, receiver, wave = np.indices((events, stations, len(phases))).reshape(3, -1)
    time = np.linalg.norm(in_space(true[source]) - in_space(sites[receiver]), axis=1) / 6 * np.where(wave, 1.8, 1)
    time += rng.normal(0, noise, len(time)) + displace * rng.normal(0, 0.1, events)[source]
    given = true + displace * rng.normal(size=true.shape) / km_per_unit(true)
    given[:, 2] = (given[:, 2] + 180) % 360 - 180
    table = pd.DataFrame({"source": source, "receiver": receiver, "time": time, "phase": np.array(phases)[wave]})
    frames = (pd.DataFrame(points, columns=AXES) for points in (given, sites))
    return formats.Picks(*frames, table, AXES, "km"), true


def mislocation(result, true):
    return np.linalg.norm(in_space(result.catalogue[list(AXES)].to_numpy()) - in_space(true), axis=1)


def test_relocation_finds_the_hypocentres_and_their_ellipsoids_are_honest():
    exact, true = network(displace=1.0)
    assert mislocation(tomography.relocate(exact, model=6.0, grid=GRID), true).mean() < 0.01

    noisy, _ = network(displace=1.0, noise=0.02)
    result = tomography.relocate(noisy, model=6.0, grid=GRID)
    assert result.summary["error"] == pytest.approx(0.02, rel=0.25)
    depth_errors = (result.catalogue["depth"] - true[:, 0]) / result.catalogue["error_down"]
    assert 0.7 < depth_errors.std() < 1.4
    # An ellipsoid of 68 % reaches 1.87 standard errors in each direction.
    events = result.catalogue
    drops = [events[f"{x}_axis"] * np.sin(np.radians(events[f"{x}_plunge"])) for x in ("major", "middle", "minor")]
    np.testing.assert_allclose(np.linalg.norm(drops, axis=0), 1.875 * events["error_down"], rtol=0.01)
    assert result.catalogue["longitude"].abs().between(179, 180.1).all()


def test_lags_get_their_own_error_and_sharpen_a_cluster():
    (noisy, true), exact = network(displace=1.0, noise=0.05), network(displace=1.0)[0]
    lags = tomography.add_differences(exact, event_separation=20).table[len(exact) :]
    lags = lags.assign(time=lags["time"] + np.random.default_rng(1).normal(0, 0.002, len(lags)), file="dt.cc")
    picks = tomography.add_differences(noisy, event_separation=20)
    picks = dataclasses.replace(picks, table=pd.concat([picks.table, lags]))
    result = tomography.relocate(picks, model=6.0, grid=GRID)
    errors = {name: row["error"] for name, row in result.summary["classes"].items()}
    assert errors == pytest.approx({"P": 0.05, "P differences": 0.07, "P lags": 0.002}, rel=0.25)
    assert np.median(mislocation(result, true)) < 0.05
    told = tomography.relocate(picks, model=6.0, grid=GRID, errors={"P lags": 0.5})
    assert told.summary["classes"]["P lags"]["error"] == 0.5 and np.median(mislocation(told, true)) > 0.15


@pytest.fixture
def compiled():
    """The names of the programs that any thread compiles."""
    names = []

    def note(event, duration, fun_name=None, **_):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(note)
    yield names
    jax.monitoring.unregister_event_duration_listener(note)


def test_a_network_recovers_its_earth_whatever_the_origin_times(compiled):
    survey, options = known_earths.network(small=True), {"spacing": (5.5, 2.5), "depth": 16, "steps": 4}
    picks = formats.Picks(*survey.picks)
    result = tomography.invert(picks, **options)
    model, start = result.to_xarray(), survey.sampled(result.to_xarray(), "start_velocity")
    for name in survey.truth:
        error, bias = survey.errors(survey.sampled(model, name), name)
        assert error < 0.035 and abs(bias) < 0.02
    anomalies = (survey.points.assign(v=np.log(v)) for v in (survey.truth["velocity"], survey.sampled(model)))
    true, found = (x["v"] - x.groupby(x["depth"].round())["v"].transform("mean") for x in anomalies)
    assert true.corr(found) > 0.7 and survey.errors(start)[0] > survey.errors(survey.sampled(model))[0]
    assert np.median(mislocation(result, survey.hypocentres)) < 0.5
    errors = {name: row["error"] for name, row in result.summary["classes"].items()}
    assert errors == pytest.approx({"P": 0.03, "S": 0.06}, rel=0.3)
    assert 0.5 < calibration.inside_ellipsoids(result.catalogue, survey.hypocentres).mean() < 0.9
    assert len(plot.show(result, field="vp_vs").axes) >= 5
    assert len(set(compiled)) == len(compiled) <= 10, compiled  # Eager arithmetic would add dozens.

    delays = np.random.default_rng(0).normal(0.47, 1, len(picks.sources))[picks.table["source"]]
    late = dataclasses.replace(picks, table=picks.table.assign(time=picks.table["time"] - delays))
    again = tomography.invert(late, **options).to_xarray()
    for name in ("start_velocity", "velocity", "vp_vs"):
        assert np.abs(again[name] / model[name] - 1).where(model["coverage"] > 0).max() < 0.005

    by_turns = tomography.invert(picks, joint="alternating", **options | {"steps": 1})
    catalogue = dataclasses.replace(result, catalogue=picks.sources)
    assert mislocation(by_turns, survey.hypocentres).mean() < 0.8 * mislocation(catalogue, survey.hypocentres).mean()


def without_hypocentres(picks):
    first = picks.table.groupby("source")["time"].transform("min")
    sources = picks.sources.assign(**dict.fromkeys(AXES, np.nan), origin_time=pd.Timestamp("2020-01-01"))
    return dataclasses.replace(picks, sources=sources, table=picks.table.assign(time=picks.table["time"] - first + 1))


def test_events_with_no_hypocentre_are_located_without_the_held_back_picks():
    picks, true = network(events=12, phases=("P", "S"))
    picks = without_hypocentres(dataclasses.replace(picks, table=picks.table.drop(range(3, 24))))
    located = tomography.locate(picks, model=[(0, 6, 6 / 1.8)], hold_back=True)
    assert set(located.table["fault"][:3]) == {"too few picks to locate"}
    assert np.linalg.norm(in_space(located.sources[list(AXES)].to_numpy()) - in_space(true), axis=1)[1:].max() < 0.3

    held = located.table["share"] == HELD_BACK
    late = dataclasses.replace(picks, table=picks.table.assign(time=picks.table["time"] + held))
    again = tomography.locate(late, model=[(0, 6, 6 / 1.8)], hold_back=True)
    assert again.sources.equals(located.sources)
    assert held.sum() > 20 and np.array_equal(Survey.of(located).split(0), held[3:])
    with pytest.raises(InputError, match="locate first"):
        tomography.select(picks, depths=(0, 10))


def test_the_alaska_main_shock_is_near_nonlinlocs(data):
    folder = data / "field/alaska_nonlinloc"
    picks = formats.read_picks(next(folder.glob("*.obs")), folder / "station_coordinates.txt")
    event = tomography.locate(picks, model=formats.read_model(folder / "model_1d.txt")).sources.iloc[0]
    assert epicentral_distance(event[list(AXES)].to_numpy(float), np.array([44.9, 61.3359, -149.9489])) < 5
    assert abs(event["origin_time"] - pd.Timestamp("2018-11-30 17:29:29.07")) < pd.Timedelta("1s")


def test_layers_staggered_grids_and_the_taper_shape_the_change():
    def change(**options):
        problem = tomography.problem(network()[0], grid=GRID, model=6.0, **options)
        rng = np.random.default_rng(0)
        return np.asarray(problem.velocity(jax.tree.map(lambda x: rng.normal(size=x.shape), problem.start))) - 6

    layered, tapered = change(layered=True), change(inversion_grid=(30, 12), depth_taper=(2, 8))
    assert np.ptp(layered, axis=(1, 2)).max() < 1e-3 * np.ptp(layered)
    assert np.abs(tapered[:2]).max() < 1e-9 and np.ptp(tapered[5]) > 0.01
    coarse, fine = (np.abs(np.diff(x[5], 2)).mean() / x[5].std() for x in (tapered, change(inversion_grid=(10, 12))))
    assert coarse < fine / 2


def test_a_model_is_converted_if_it_states_its_units_and_refused_if_they_are_wrong():
    picks, metres = network()[0], xr.Dataset({"velocity": ("depth", [6000.0, 7000])}, {"depth": [-2000.0, 22_000]})
    with pytest.raises(InputError, match="Give the model's unit"):
        tomography.problem(picks, grid=GRID, model=metres)
    metres["velocity"].attrs["units"], metres["depth"].attrs["units"] = "m/s", "m"
    problem = tomography.problem(picks, grid=GRID, model=metres)
    np.testing.assert_allclose(problem.velocity(problem.start)[:, 0, 0], np.linspace(6, 7, 9))


def test_elevation_counts_and_a_table_continues_above_sea_level():
    event = pd.DataFrame([(5.0, 10.0, 20.0)], columns=AXES)
    stations = pd.DataFrame([(-1.0, 10.0, 20.0), (0.164, 10.0, 20.0)], columns=AXES)
    picks = formats.Picks(event, stations, pd.DataFrame({"source": 0, "receiver": [0, 1], "time": 1.0}), AXES, "km")
    problem = tomography.problem(picks, model=6.0, spacing=(2, 1))
    np.testing.assert_allclose(problem.predicted(problem.start), [1.0, 0.806], atol=1e-4)

    grid = SphericalGrid((3, 2, 2), (-3, 33), (0, 1), (0, 1))
    np.testing.assert_allclose(
        tomography.layered_model(grid, tomography.earth_model("ak135"))[:, 0, 0], [5.8, 5.8, 6.5]
    )


def test_solves_start_from_the_stations_when_they_are_fewer():
    assert Setup.of(network(events=400, stations=52)[0], tomography.Options(), hold_back=False).solves == 52


def test_selection_keeps_every_row_and_gives_reasons():
    picks, true = network(phases=("P", "S"))
    chosen = tomography.select(picks, depths=(0, 9), phases=["p"], longitudes=(179.8, -179.8), distances=(0, 30))
    kept = chosen.table[chosen.table["fault"] == ""]
    assert len(chosen) == len(picks)
    assert 0 < len(kept) < len(picks) / 4
    assert (true[kept["source"], 0] <= 9).all() and set(kept["phase"]) == {"P"}
    assert picks.receivers["longitude"][kept["receiver"]].between(179.8, 180.2).all()
    counted = tomography.select(chosen, min_picks=6).table.query("fault == ''")
    assert counted["source"].value_counts().min() >= 6 > kept["source"].value_counts().min()


def test_azimuthal_gap():
    event = pd.DataFrame([(5.0, 0.0, 0.0)], columns=AXES)
    stations = pd.DataFrame([(0, 0.1, 0), (0, 0, 0.1), (0, -0.1, 0)], columns=AXES)
    picks = formats.Picks(event, stations, pd.DataFrame({"source": 0, "receiver": [0, 1, 2], "time": 2.0}), AXES, "km")
    assert (tomography.select(picks, max_gap=181).table["fault"] == "").all()
    assert (tomography.select(picks, max_gap=179).table["fault"] == "azimuthal gap too wide").all()


def test_differences_and_weights():
    picks, _ = network()
    paired = tomography.add_differences(picks, event_separation=8, station_separation=20)
    times, added = picks.table.set_index(["source", "receiver"])["time"], paired.table[len(picks) :]
    ends = [list(zip(added[f"{other}source"], added[f"{other}receiver"])) for other in ("", "other_")]
    np.testing.assert_allclose(added["time"], times[ends[0]].to_numpy() - times[ends[1]].to_numpy())

    table = tomography.weigh(paired, balance=True, type_weights=(1, 2, 3)).table
    kind = np.select([table["other_source"] < 0, table["other_source"] == table["source"]], [0, 1], 2)
    np.testing.assert_allclose(table.groupby(kind)["weight"].sum() / len(table), [1, 2, 3])
    near = tomography.weigh(picks, distance_ramp=(10, 20, 1, 0)).table
    assert near["weight"][near["time"] > 25 / 6].max() == 0 and near["weight"].max() == 1

    crowded = picks.sources.copy()
    crowded.loc[:3, list(AXES)] = (20.0, 0.28, 180.0)
    weights = tomography.weigh(dataclasses.replace(picks, sources=crowded), cluster_size=0.01).table["weight"]
    np.testing.assert_allclose(weights, np.where(picks.table["source"] < 4, 0.25, 1))


def test_a_station_outside_the_given_grid_is_named():
    with pytest.raises(InputError, match=r"receiver \d+ at .* lies outside the grid"):
        tomography.problem(network()[0], grid=SphericalGrid((9, 9, 9), (-2, 22), (-0.2, 0.2), (179.7, 180.3)))
