"""Events in Cartesian coordinates, and shots on a map."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from benchmarks import known_earths
from jaxsolvers import formats, tomography
from jaxsolvers.cli import main
from jaxsolvers.tomography._setup import Setup

XYZ = ["x", "y", "z"]


@pytest.mark.brief
def test_events_in_a_mine_are_located_and_relocated(tmp_path):
    random = np.random.default_rng(0)
    sensors, true = (
        random.uniform((0, 0, -900), (400, 400, -600), (12, 3)),
        random.uniform((100, 100, -820), (300, 300, -680), (15, 3)),
    )
    event, sensor = np.indices((15, 12)).reshape(2, -1)
    time = np.linalg.norm(true[event] - sensors[sensor], axis=1) / 5200 + random.uniform(0.1, 1, 15)[event]
    table = {"source": event, "receiver": sensor, "time": time + random.normal(0, 1e-4, len(time))}
    ends = pd.DataFrame(np.nan * true, columns=XYZ), pd.DataFrame(sensors, columns=XYZ)
    picks = formats.Picks(*ends, table, tuple(XYZ))
    located = tomography.locate(picks)
    assert np.median(np.linalg.norm(located.sources[XYZ] - true, axis=1)) < 20

    formats.write_picks(located, tmp_path / "mine.csv")
    again = formats.read_picks(tmp_path / "mine.csv")
    assert again.has_events
    result = tomography.relocate(again, model=5200.0, spacing=50, order=1)
    assert np.median(np.linalg.norm(result.catalogue[XYZ] - true, axis=1)) < 1.5
    np.testing.assert_allclose(result.catalogue["shift_down"], again.sources["z"] - result.catalogue["z"], atol=1e-6)


def test_shots_on_a_map_keep_their_places_and_times_and_have_air(tmp_path):
    east, north = (x.ravel() for x in np.meshgrid(np.linspace(0, 0.4, 5), np.linspace(0, 0.4, 5)))
    points = np.c_[east, north, 0.1 * east]
    shot, geophone = np.nonzero(1 - np.eye(25)[::6])
    (depth, latitude, longitude), shot = known_earths.on_map(points).T, 6 * shot
    columns = {"shot": shot, "shot lat": latitude[shot], "shot lon": longitude[shot], "shot depth": depth[shot]}
    columns |= {"station": geophone, "station lat": latitude[geophone], "station lon": longitude[geophone]}
    columns |= {"station elevation": -1e3 * depth[geophone]}
    columns["time"] = np.linalg.norm(points[shot] - points[geophone], axis=1) / 2
    pd.DataFrame(columns).to_csv(tmp_path / "shots.csv", index=False)
    picks = formats.read_picks(tmp_path / "shots.csv")
    setup = Setup.of(picks, tomography.Options(station_delays=False), hold_back=False)
    assert not picks.has_events and not setup.objective().is_term.any() and not setup.domain.ground.all()
    assert setup.domain.profile.speeds[0] == pytest.approx(2, rel=0.03)
    assert dataclasses.replace(picks, sources=picks.sources.drop(columns="kind")).has_events


def test_a_northing_is_not_taken_for_a_height(tmp_path):
    places = [f"{512_000 + 3.5 * k} {5_403_000 + 2 * k} 0" for k in range(4)]
    (tmp_path / "utm.sgt").write_text("\n".join(["4", "# x y z", *places, "1", "# s g t", "1 4 0.02"]))
    picks = formats.read_picks(tmp_path / "utm.sgt")
    assert picks.axes == ("x", "y", "z") and not picks.receivers["z"].any()


def test_convert_resamples_a_graded_model(tmp_path):
    x, z = np.array([0.0, 1, 2, 4, 8]), np.array([-6.0, -3, -1, 0])
    fields = {
        "velocity": (("x", "z"), 500 + 10 * x[:, None] - 50 * z, {"units": "m/s"}),
        "coverage": (("x", "z"), np.ones((5, 4))),
    }
    formats.write_model(xr.Dataset(fields, {"x": ("x", x, {"units": "m"}), "z": z}), tmp_path / "graded.nc")
    with pytest.raises(SystemExit, match="0"):
        main(["convert", str(tmp_path / "graded.nc"), str(tmp_path / "even.nc"), "--even"])
    even = formats.read_model(tmp_path / "even.nc")
    assert dict(even.sizes) == {"x": 9, "z": 7} and (even["x"].units, even["velocity"].units) == ("m", "m/s")
    np.testing.assert_allclose(even["velocity"], 500 + 10 * even["x"] - 50 * even["z"])
    assert float(even["coverage"].sum()) == pytest.approx(20)
