"""Files as pickers, associators and other programs write them."""

import json

import numpy as np
import pandas as pd
import pytest

from jaxsolvers import InputError, formats

from .network import EVENTS, LIST, PICKS, STATIONS, assert_true_paths, paths, phases
from .samples import CNV, VS

IDS = "XX." + STATIONS["name"] + "..HH"
SENSORS = STATIONS.assign(station_id=IDS, network="XX").rename(columns={"name": "station", "elevation": "elevation_m"})
PHASENET = pd.DataFrame(
    {
        "station_id": IDS[PICKS["station"]].to_numpy(),
        "begin_time": "2024-03-05T10:00:00.000",
        "phase_index": 7,
        "phase_time": PICKS["arrival"].dt.strftime("%Y-%m-%dT%H:%M:%S.%f"),
        "phase_score": 0.9,
        "phase_type": "P",
    }
)
NOISE = PHASENET[:2].assign(phase_time="2024-03-05T10:01:20.000")
CATALOGUE = EVENTS.assign(depth=1000 * EVENTS["depth"], event_index=[4, 0, 2]).rename(columns={"depth": "depth(m)"})
ASSOCIATED = PHASENET.assign(event_index=CATALOGUE["event_index"][PICKS["event"]].to_numpy())


def unix(times):
    return (times - pd.Timestamp(0)).dt.total_seconds()


def csv(*tables):
    return pd.concat(tables).to_csv(index=False)


@pytest.mark.parametrize("none", [-1, np.nan])
@pytest.mark.parametrize("stations", [csv(SENSORS), LIST], ids=["gamma", "plain"])
def test_gamma(read, stations, none):
    files = csv(ASSOCIATED, NOISE.assign(event_index=none)), stations
    picks = read(*files, events=csv(CATALOGUE))
    assert_true_paths(picks)
    report = formats.check(picks)
    assert (report.sources, report.left_out, report.problems) == (3, {"not associated with an event": 2}, ())


def test_stations_in_json(save):
    stations = save(
        "stations.json", SENSORS.assign(component=[["E", "Z"]] * 5).set_index("station_id").to_json(orient="index")
    )
    assert_true_paths(formats.read_picks(save("a", phases()), stations))
    with pytest.raises(InputError, match="not JSON with an object for each"):
        formats.read_picks(save("a", phases()), save("b.json", "[1]"))


def test_phasenets_older_files(save, read):
    names = {"station_id": "id", "phase_time": "timestamp", "phase_type": "type"}
    picks = save("picks.json", PHASENET[list(names)].rename(columns=names).assign(type="p").to_json(orient="records"))
    stations = SENSORS.rename(columns={"longitude": "lng"}).set_index("station_id").to_dict("index")
    stations = save("stations.json", json.dumps({"XX.NEW..HH": {"latitude": 46, "lng": 8}} | stations))
    found = formats.read_picks(picks, stations, events=save("events", csv(EVENTS.assign(magnitude=999))))
    assert_true_paths(found)
    assert found.sources["magnitude"].isna().all()
    with pytest.raises(InputError, match="counts samples"):
        read("fname,itp,tp_prob,its,ts_prob\nXX.ST1..HH.mseed_0,[2072],[0.36],[],[]\n")


def test_phasenet_names_a_station_by_its_file(read):
    picks = PHASENET.assign(station_id=PHASENET["station_id"] + ".0361339.npz")
    assert_true_paths(read(csv(picks), csv(SENSORS), events=csv(EVENTS)))


def test_p_and_s_in_one_row(read):
    picks = read("shot x,geophone x,P time (ms),S time (ms)\n0,5,4,9\n0,10,,17\n0,15,,\n")
    assert picks.table[["phase", "time", "line"]].fillna(0).values.tolist() == [
        ["P", 4, 2],
        ["S", 9, 2],
        ["S", 17, 3],
        ["P", 0, 4],
    ]
    eqtransformer = SENSORS.iloc[PICKS["station"]].reset_index(drop=True).drop(columns="station_id")
    eqtransformer = eqtransformer.assign(p_arrival_time=PICKS["arrival"], p_probability=0.9, s_arrival_time="")
    assert_true_paths(read(csv(eqtransformer), events=csv(EVENTS)))


def test_a_borehole_sensors_depth_below_sea_level(read):
    stations = "station,lat,lon,elevation_m,depth_km\nST1,46,8,670,-0.57\nST2,46,9,667,-0.667\n"
    np.testing.assert_allclose(read(phases(), stations).receivers["depth"][:2], [-0.57, -0.667])


def test_gammas_older_names_and_own_frame(read):
    names = {"station_id": "id", "phase_time": "timestamp", "phase_type": "type", "event_index": "event_idx"}
    picks = ASSOCIATED[list(names)].rename(columns=names).assign(type="p")
    frame = {"x(km)": 1.5, "y(km)": 2.5}
    stations = STATIONS.assign(name=IDS, **frame, **{"z(km)": -STATIONS["elevation"] / 1000})
    stations = stations.rename(columns={"name": "id", "elevation": "elevation(m)"})
    events = CATALOGUE.drop(columns="depth(m)").assign(**frame, **{"z(km)": EVENTS["depth"]})
    assert_true_paths(read(csv(picks), csv(stations), events=csv(events)))

    found = read(csv(ASSOCIATED), csv(stations), events=csv(events.drop(columns=["latitude", "longitude"])))
    assert (found.axes[-1], found.length_unit, found.sources["z"].tolist()) == ("z", "km", [-6, -9, -4])
    np.testing.assert_allclose(found.receivers["z"], STATIONS["elevation"] / 1000)


def test_gammas_frame_takes_a_stations_elevation_before_its_z(read):
    """SeisBench's tutorial fills in z(km) with the elevation, although GaMMA's z points down."""
    stations = STATIONS.assign(name=IDS, x_km=1.5, y_km=2.5, z_km=STATIONS["elevation"] / 1000)
    stations = stations.rename(columns={"name": "id", "elevation": "elevation(m)"})
    events = CATALOGUE[["time", "event_index"]].assign(x_km=1, y_km=4, z_km=EVENTS["depth"], depth_km=EVENTS["depth"])
    found = read(csv(ASSOCIATED), csv(stations), events=csv(events))
    assert found.sources["z"].tolist() == [-6, -9, -4]
    np.testing.assert_allclose(found.receivers["z"], STATIONS["elevation"] / 1000)


def test_pyocto(read):
    ids = "XX." + STATIONS["name"] + "."
    picks = {"event_idx": PICKS["event"], "pick_idx": 3, "residual": 0.1, "station": ids[PICKS["station"]].to_numpy()}
    picks = pd.DataFrame(picks | {"phase": "P", "time": unix(PICKS["arrival"])})
    events = EVENTS.assign(idx=[0, 1, 2], time=unix(EVENTS["time"]), x=1.0, y=[1.0, 2, 3], z=EVENTS["depth"], picks=5)
    stations = STATIONS.drop(columns="name").assign(id=ids, x=3.0, y=4.0, z=-STATIONS["elevation"] / 1000)
    assert_true_paths(read(picks.to_csv(), stations.to_csv(), events=events.to_csv()))
    merged = events.merge(picks, left_on="idx", right_on="event_idx", suffixes=("", "_pick"))
    assert_true_paths(read(csv(merged), csv(stations)))
    assert_true_paths(read(csv(events.merge(picks, left_on="idx", right_on="event_idx")), csv(stations)))

    found = read(csv(picks), csv(stations), events=csv(events.drop(columns=["latitude", "longitude", "depth"])))
    assert (found.length_unit, found.sources["z"].tolist(), found.receivers["z"][0]) == ("km", [-6, -9, -4], 0.2)


def test_picks_of_no_event_find_theirs_by_time(read):
    names = {"station_id": "station", "phase_time": "time", "begin_time": "start_time", "phase_type": "phase"}
    seisbench = pd.concat([PHASENET, NOISE]).rename(columns=names).reset_index()
    for text in (csv(PHASENET, NOISE), seisbench.assign(station=seisbench["station"].str[:-3]).to_csv()):
        picks = read(text, csv(SENSORS), events=csv(EVENTS))
        assert_true_paths(picks)
        assert formats.check(picks).left_out == {"not associated with an event": 2}
    with pytest.raises(InputError, match="which event each pick is of"):
        read(text, csv(SENSORS))
    twins = pd.concat([EVENTS, EVENTS[:1].assign(depth=6.5)])
    assert read(csv(PHASENET), LIST, events=csv(twins), using=formats.check).usable == 10


def test_unix_times_in_ms(read):
    picks = PICKS[["event"]].assign(station=PICKS["name"], time=(1000 * unix(PICKS["arrival"])).round())
    assert_true_paths(read(csv(picks), LIST, events=EVENTS.to_csv(index_label="id")))


def test_velest(read):
    stations = "(a4,f7.4,a1,1x,f8.4,a1,1x,i4,1x,i1)\n8X0142.7750S  17.3627W   77 1\nAP1  3.5000N 120.0000E -150 1\n"
    picks = read(CNV, stations)
    expected = [[8.5, -42.5, -17.25, -0.077, -42.775, -17.3627, 4.5], [8.5, -42.5, -17.25, 0.15, 3.5, 120, 124.75]]
    np.testing.assert_allclose(paths(picks)[:2], expected)
    assert picks.sources["origin_time"].tolist() == [pd.Timestamp("1999-01-02 03:04:05.5"), pd.Timestamp("2022-11-12")]
    assert picks.table[["phase", "weight", "fault", "line"]].values.tolist()[1:] == [
        ["S", 1 / 16, "", 2],
        ["P", 0, "marked invalid", 2],
        ["P", 1, "", 5],
    ]
    spaced = read("90 1 1  1349 0.36 36.6N 121.3W 6.08 2.10\nABCDP0 1.51\n\n90 1 2 310 7.67 36.6N 121.3W 4.32 3.20\n")
    assert spaced.sources["origin_time"].dt.strftime("%H:%M").tolist() == ["13:49", "03:10"]
    with pytest.raises(InputError, match="line 4: expected an event"):
        read(CNV.replace("221112", "22x112"))


def test_seisimager(read):
    picks = read(VS)
    x = picks.receivers["x"].to_numpy()
    assert (x[picks.table["source"]].tolist(), x[picks.table["receiver"]].tolist()) == ([-2, -2, 6], [0, 4, 0])
    assert (picks.table["time"].tolist(), picks.time_unit) == ([5.5, 12.25, 12.5], "ms")
    assert picks.table["fault"].tolist() == ["", "marked invalid", ""]
    for wrong, line in ((VS.replace("-2.0 2", "-2.0 1"), 5), (VS.replace("0 2 4.0", "0 1 4.0"), 6)):
        with pytest.raises(InputError, match=f"line {line}: "):
            read(wrong)


def test_real_files_of_these_programs(data):
    folder = data / "files"
    files = [folder / "gamma" / name for name in ("gamma_picks.csv", "stations.csv", "gamma_catalog.csv")]
    report = formats.check(*files[:2], events=files[2])
    assert (report.sources, report.picks, report.left_out) == (4, 283, {"not associated with an event": 185})
    report = formats.check(folder / "pick_comp.vs")
    assert (report.sources, report.receivers, report.picks, report.problems) == (5, 24, 120, ())

    names = "inputVelest.cnv", "example_data.pha"
    cnv, pha = (formats.read_picks(folder / "velest" / name, folder / "velest/example_station.txt") for name in names)
    assert len(cnv) == 174 and set(map(tuple, paths(cnv))) <= set(map(tuple, paths(pha)))


def test_pygimlis_crosshole_is_a_section(read):
    def survey(top):
        places = "".join(f"{x} {top - k} 0\n" for x in (0, 10) for k in range(1, 5))
        return f"8\n# x y z\n{places}1\n# g s t valid\n5 1 0.005 1\n"

    assert read(survey(0)).receivers[["x", "z"]].iloc[-1].tolist() == [10, -4]
    with pytest.raises(InputError, match="boreholes or along lines"):
        read(survey(100))
    assert read(survey(100), columns="x,z,-").axes == ("x", "z")


def test_a_differential_row_of_src_rec_needs_no_suffix(read):
    picks = read("0 2020 1 1 0 0 0 32 103 20 6 1 far\n0 0 A 30 100 0 1 B 30.2 100.1 0 P 1.25\n")
    assert picks.table[["other_receiver", "time"]].values.tolist() == [[1, 1.25]]


def test_a_list_in_x_and_y_is_not_taken_for_a_map(read):
    with pytest.raises(InputError, match="needs latitudes and longitudes"):
        read(phases(), "station,x,y,z\nST1,1,2,3\n")
