"""Teleseisms, against TauP and a known mantle."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from obspy.taup import TauPyModel

from jaxsolvers import InputError, formats, tomography
from jaxsolvers.tomography._setup import Setup
from jaxsolvers.tomography._teleseisms._incidence import incidence

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.brief]

AXES = "depth", "latitude", "longitude"
KM = 111.19


@pytest.mark.parametrize(
    ("phase", "depth", "degrees"),
    [("P", 0, (30, 90)), ("P", 550, (60, 104)), ("S", 100, (35, 85)), ("pP", 200, (40, 46)), ("PKIKP", 10, (150, 155))],
)
def test_times_and_slownesses_are_taups(phase, depth, degrees):
    longitudes = np.linspace(*degrees, 12)
    stations = np.column_stack([0 * longitudes, 0 * longitudes, longitudes])
    time, slowness = incidence("iasp91", np.full(12, phase), np.tile([depth, 0.0, 0], (12, 1)), stations)
    names = [phase, "Pdiff"] if phase == "P" else [phase]
    for k in 1, 5, 10:
        first = TauPyModel("iasp91").get_travel_times(depth, longitudes[k], names)[0]
        assert time[k] == pytest.approx(first.time, abs=0.06) and slowness[k] == pytest.approx(
            first.ray_param, rel=0.004
        )


def blob(depth, north, east):
    """The change of ln(speed), with lengths in km."""
    return -0.04 * np.exp(-((depth - 90) ** 2 + (north - 20) ** 2 + (east + 15) ** 2) / 40**2)


def array(events=16):
    """49 stations up to 2 km high, across the date line. Residuals are summed along straight rays."""
    random, (north, east) = np.random.default_rng(0), 40.0 * (np.indices((7, 7)).reshape(2, -1) - 3)
    height = random.uniform(0, 2, len(north))
    stations = pd.DataFrame({"depth": -height, "latitude": north / KM, "longitude": (east / KM) % 360 - 180})
    azimuth, distance = np.linspace(0, 2 * np.pi, events, endpoint=False), np.radians(np.resize([40, 60, 85], events))
    latitude = np.degrees(np.arcsin(np.sin(distance) * np.cos(azimuth)))
    longitude = np.degrees(np.arctan2(np.sin(azimuth) * np.sin(distance), np.cos(distance))) + 180
    depth, residuals = np.arange(1.0, 220, 2)[:, None], []
    for way, p in zip(azimuth, np.resize([8.3, 6.9, 5.0], events) / KM):
        reach = depth * np.tan(np.arcsin(7.8 * p))
        change = blob(depth, north + reach * np.cos(way), east + reach * np.sin(way))
        delay = -2 * change.sum(0) / 8.05 / np.sqrt(1 - (8.05 * p) ** 2) + height * np.sqrt(5.8**-2 - p**2)
        residuals.append(delay + random.normal(0, 3) + random.normal(0, 0.02, len(delay)))
    source, receiver = np.indices((events, len(north))).reshape(2, -1)
    table = {"source": source, "receiver": receiver, "residual": np.ravel(residuals)}
    return formats.Picks({"depth": 10.0, "latitude": latitude, "longitude": longitude}, stations, table, AXES)


def test_a_slow_body_is_found_whatever_the_heights_and_the_events_constants():
    result = tomography.invert(array(), spacing=25, steps=12)
    model = result.to_xarray()
    north, east = KM * model["latitude"], KM * (model["longitude"] % 360 - 180)
    found, true = np.log(model["velocity"] / model["start_velocity"]), blob(model["depth"], north, east)
    seen = (model["coverage"] > 0).to_numpy()
    assert np.corrcoef(found.to_numpy()[seen], true.transpose(*AXES).to_numpy()[seen])[0, 1] > 0.85
    assert -0.05 < found.min() < -0.025 and result.summary["classes"]["teleseismic P"]["held_back"]["rms"] < 0.03
    assert np.abs(found.mean(["latitude", "longitude"])).max() < 0.01
    # A height of 2 km delays by 0.3 s.
    assert result.station_delays["delay_p"].std() < 0.02 and result.catalogue is None


def test_a_levels_mean_has_no_say_in_the_times():
    problem = tomography.problem(array(4), spacing=40, depth_taper=(30, 60))
    varied = problem.start | {
        "velocity: medium": np.random.default_rng(0).normal(size=problem.start["velocity: medium"].shape)
    }
    slower = varied | {"velocity: thick layers": varied["velocity: thick layers"] + 5}
    assert np.abs(problem.velocity(slower) / problem.velocity(varied) - 1).max() > 0.05
    assert np.abs(problem.predicted(varied) - problem.predicted(problem.start)).max() > 0.05
    np.testing.assert_allclose(problem.predicted(slower), problem.predicted(varied), atol=0.01)


def test_absolute_times_are_the_references_with_the_stations_heights():
    stations = {"depth": [0, -2, 0], "latitude": [0, 0, 0.5], "longitude": [60, 61, 60.5]}
    table = {"source": 0, "receiver": [0, 1, 2] * 3, "phase": np.repeat(["P", "ScP", "PKiKPx"], 3), "time": 1.0}
    picks = formats.Picks({"depth": [33.0], "latitude": 0.0, "longitude": 10.0}, stations, table, AXES)
    problem = tomography.problem(picks)
    times = np.reshape(problem.predicted(problem.start), (2, 3))
    for phase, (low, high, _) in zip(["P", "ScP"], times):
        near, far = (TauPyModel("ak135").get_travel_times(33, degrees, [phase])[0] for degrees in (50, 51))
        climb = 2 * np.sqrt(5.8**-2 - (far.ray_param / 6371) ** 2)
        assert high - low == pytest.approx(far.time + climb - near.time, abs=0.01)


def test_residuals_survive_a_file_and_are_not_doubted(tmp_path):
    picks = array(2)
    formats.write_picks(picks, tmp_path / "a.csv")
    again = formats.read_picks(tmp_path / "a.csv")
    assert again.table["is_residual"].all() and np.allclose(again.table["time"], picks.table["time"])
    assert formats.check(tmp_path / "a.csv").problems == () and formats.check(again).usable == 98
    with pytest.raises(InputError, match="residuals, which src_rec cannot hold"):
        formats.write_picks(picks, tmp_path / "a.dat")


def test_a_near_events_residual_is_no_travel_time():
    picks = array(2)
    picks = dataclasses.replace(picks, sources=picks.sources.assign(latitude=[1.0, 60], longitude=179.0))
    assert formats.check(picks).left_out == {"a residual, but no teleseism": 49}


def test_a_root_under_the_moho_delays_teleseisms_by_its_vertical_slownesses():
    """Local shots give the Moho. Flat layers of 6.2 and 8 km/s make a steep P 0.04 s later for each km of root."""
    far, shots = array(3), pd.DataFrame({"depth": 0.0, "latitude": [-1.0, 1], "longitude": 180.0, "kind": "shot"})
    stations = far.receivers.assign(depth=0.0)
    shot, station = np.indices((2, len(stations))).reshape(2, -1)
    north, east = stations["latitude"].to_numpy()[station], stations["longitude"].to_numpy()[station] % 360 - 180
    offset = KM * np.hypot(north - shots["latitude"].to_numpy()[shot], east)
    times = np.minimum(offset / 6.2, offset / 8 + 2 * 30 * np.sqrt(6.2**-2 - 8**-2))
    local = pd.DataFrame({"source": 3 + shot, "receiver": station, "time": times})
    table = pd.concat([local, far.table[["source", "receiver"]].assign(residual=0.0)], ignore_index=True)
    sources = pd.concat([far.sources[list(AXES)].assign(kind="event"), shots], ignore_index=True)
    model = [[0, 6.2], [30, 6.2], [30, 8], [300, 8]]
    setup = Setup.of(
        formats.Picks(sources, stations, table, AXES),
        tomography.Options(interface=30, model=model, spacing=(20, 3), depth=90),
        hold_back=False,
    )
    objective = setup.objective()
    earth, teleseisms = objective.earth(objective.start()), objective.forward.data[-1]
    under_east = (setup.domain.grid.axes[2] % 360 > 180) * np.ones_like(earth.strata.depths[0])

    def with_root(kilometres):
        strata = dataclasses.replace(earth.strata, depths=(earth.strata.depths[0] + kilometres * under_east,))
        return teleseisms.travel_times(earth._replace(slowness={"P": strata.whole("P")}))[0]

    delays = np.reshape(with_root(6) - with_root(0), (3, 7, 7))
    p = np.array([8.3, 6.9, 5.0]) / KM
    expected = 6 * (np.sqrt(6.2**-2 - p**2) - np.sqrt(8**-2 - p**2))
    np.testing.assert_allclose(delays[:, :, -2:].mean((1, 2)) - delays[:, :, :2].mean((1, 2)), expected, rtol=0.1)
