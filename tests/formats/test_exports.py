"""Catalogues and models for other programs, read back by ObsPy, PyTomoATT and nllgrid."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from jaxsolvers import InputError, formats
from jaxsolvers.cli import _files, main
from jaxsolvers.formats._spreadsheet import write_csv

from ..plot import made_up
from .network import EVENTS, LIST, PICKS, PLACE, STATIONS, phases

CATALOGUE = made_up.catalogue(count=3).assign(
    name=["1", "2", "3"],
    **EVENTS[PLACE] + [1.0, 0.01, -0.02],
    origin_time=EVENTS["time"] + pd.Timedelta("250ms"),
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_files, "configure_jax", lambda: None)  # Other tests share this process's JAX.
    Path("phases").write_text(phases())
    Path("stations").write_text(LIST)
    write_csv(CATALOGUE, "catalogue.csv")


@pytest.fixture
def convert(capsys):
    """Runs the command, and returns what it printed."""

    def convert(words, status=0):
        with pytest.raises(SystemExit) as stop:
            main(["convert", *words.split()])
        printed = "".join(capsys.readouterr())
        assert stop.value.code == status, printed
        return printed

    return convert


@pytest.fixture
def obspy():
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("obspy")


def valid_quakeml(obspy, path):
    from obspy.io.quakeml.core import _validate

    assert _validate(path, verbose=True)
    return obspy.read_events(path, "QUAKEML")


def assert_relocated_with_their_arrivals(events):
    for event, row in zip(events, CATALOGUE.itertuples(), strict=True):
        origin = event.preferred_origin()
        assert_allclose(
            [origin.depth / 1000, origin.latitude, origin.longitude], [row.depth, row.latitude, row.longitude]
        )
        assert origin.time.datetime == row.origin_time and event.preferred_magnitude().mag == 2.5
    picks = [(pick.waveform_id.station_code, pick.time.datetime) for event in events for pick in event.picks]
    assert picks == list(zip(PICKS["name"], PICKS["arrival"]))


def test_quakeml_of_a_catalogue_has_its_errors(convert, obspy):
    # In QuakeML's frame of (north, east, down), the columns of this are the major, minor and middle axes.
    turned = Rotation.from_euler("ZYX", [40, -25, 70], degrees=True).as_matrix()
    events = CATALOGUE.copy()
    for axis, (north, east, down) in zip(("major", "minor", "middle"), turned.T):
        events.loc[1, [f"{axis}_azimuth", f"{axis}_plunge"]] = np.degrees([np.arctan2(east, north), np.arcsin(down)])
    write_csv(events, "catalogue.csv")
    convert("catalogue.csv a.xml")
    first, second, last = (event.preferred_origin() for event in valid_quakeml(obspy, "a.xml"))
    errors = [first[f"{name}_errors"].uncertainty for name in ("time", "depth", "latitude", "longitude")]
    assert_allclose(errors, [0.05, 300, 0.1 / 111.2, 0.4 / 111.2 / np.cos(np.radians(46.03))], rtol=2e-3)
    assert (first.quality.standard_error, first.quality.azimuthal_gap, first.quality.used_phase_count) == (0.07, 95, 5)
    level = first.origin_uncertainty
    ellipse = (
        level.max_horizontal_uncertainty,
        level.min_horizontal_uncertainty,
        level.azimuth_max_horizontal_uncertainty,
    )
    assert_allclose(ellipse, [0.8072 * np.hypot(900 * np.cos(np.pi / 6), 250), 0.8072 * 200, 90], rtol=1e-3)
    assert_allclose(list(second.origin_uncertainty.confidence_ellipsoid.values()), [900, 200, 500, 25, 40, 70])
    assert level.confidence_level == 68 and last.origin_uncertainty is None


def test_picks_take_a_catalogue_and_keep_their_arrivals(convert, obspy):
    convert("phases a.xml --stations stations --catalogue catalogue.csv")
    assert_relocated_with_their_arrivals(valid_quakeml(obspy, "a.xml"))
    assert "Wrote a.pha and a.station.dat" in convert("a.xml a.pha --stations stations --catalogue catalogue.csv")
    events = obspy.read_events("a.pha", "HYPODDPHA")
    assert_relocated_with_their_arrivals(events)
    assert (events[0].origins[0].depth_errors.uncertainty, events[0].origins[0].quality.standard_error) == (300, 0.07)
    back = formats.read_picks("a.pha", "a.station.dat")
    assert_allclose(back.receivers[PLACE], STATIONS.assign(depth=-STATIONS["elevation"] / 1000)[PLACE])


def test_what_a_format_cannot_hold_is_changed_aloud(obspy):
    picks = formats.read_picks("phases", "stations")
    picks.sources["name"] = ["<a & b>\x01", "x", "x"]
    picks.receivers["name"] = ["IV.LONGNAME", "XO.LONGNAME", "S 3", "IV.ST4.00", "ST5"]
    picks.table.loc[:3, ["weight", "error"]] = 0.25, 0.02
    picks.table.loc[1, "fault"], picks.table.loc[2, "phase"] = "rejected", "PmP"
    picks.table.loc[4, ["other_source", "other_receiver"]] = 1, 4
    with pytest.warns(UserWarning) as cautions:
        formats.write_picks(picks, "a.xml")
        formats.write_picks(picks, "a.pha")
    said = " ".join(str(caution.message) for caution in cautions)
    assert all(
        x in said for x in ("x as x_2", "1 of the 15 picks", "3 of the 15 picks", "S 3 as S_3", "in order from 1")
    )
    event = valid_quakeml(obspy, "a.xml")[0]
    assert event.event_descriptions[0].text == "<a & b>_" and event.picks[3].waveform_id.id == "IV.ST4.00."
    assert [(pick.evaluation_status, pick.time_errors.uncertainty) for pick in event.picks[:2]] == [
        (None, 0.02),
        ("rejected", 0.02),
    ]
    assert [arrival.time_weight for arrival in obspy.read_events("a.pha")[0].origins[0].arrivals] == [0.5, 0.5]
    back = formats.read_picks("a.pha", "a.station.dat")
    assert back.receivers["name"].str.len().max() == 7 and back.receivers["name"].is_unique
    assert_allclose(back.receivers["latitude"][back.table["receiver"][-5:]], STATIONS["latitude"])


def test_reloc_has_the_columns_of_the_manual(convert):
    """Its events lie on both sides of the date line, 10 km apart, and a hair before whole minutes."""
    write_csv(
        made_up.catalogue(count=3, meridian=180.05).assign(relative_error_north=[0.02, np.nan, np.nan]), "catalogue.csv"
    )
    assert "1 of the 3 events were not relocated" in convert("catalogue.csv a.reloc")
    rows = np.loadtxt("a.reloc")
    assert_allclose(rows[:, :4], [[101, 60, 179.870136, 3], [102, 60, -179.95, 8]])
    assert_allclose(rows[0, 4:10], [-5000, 0, -2500, 400, 20, 300], rtol=1e-3)
    assert rows[1, 8] == 100
    assert rows[0, 10:].tolist() == [2024, 3, 5, 10, 1, 0, 2.5, 0, 0, 3, 2, -9, 0.07, 1]
    convert("a.reloc again.csv")
    assert formats.read_catalogue("again.csv")["depth"].tolist() == [3, 8]


def test_a_catalogue_is_read_after_a_spreadsheet_has_saved_it(convert):
    events = CATALOGUE.drop(columns="origin_time")
    events.to_csv("saved.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    pd.testing.assert_frame_equal(formats.read_catalogue("saved.csv")[list(events)], events, check_dtype=False)
    convert("phases a.csv --catalogue saved.csv")
    assert_allclose(formats.read_picks("a.csv").table["time"], PICKS["time"] - 0.25 * (PICKS["event"] < 2))
    Path("saved.csv").write_text(Path("saved.csv").read_text("utf-8-sig").replace("0,07", "fine", 1))
    assert "saved.csv, line 2: the rms is 'fine'" in convert("saved.csv a.xml", 2)


def test_tomoatt_gets_even_nodes_or_its_own(convert):
    att = pytest.importorskip("pytomoatt.model")
    model = made_up.model(meridian=10.0)
    formats.write_model(model.assign(xi=0.01 * model["vp_vs"]).where(model["depth"] > -0.5), "model.nc")
    Path("a.yaml").write_text(convert("model.nc a.h5").split("\n", 1)[1])
    theirs = att.ATTModel.read("a.h5", "a.yaml").to_xarray()
    wanted = model.interp(depth=theirs["dep"], latitude=theirs["lat"], longitude=theirs["lon"]).where(theirs["dep"] > 0)
    assert (
        np.abs(theirs["vel"] - wanted["velocity"]).max() < 1e-9
        and np.abs(theirs["xi"] - wanted["vp_vs"] / 100).max() < 1e-9
    )
    assert theirs["vel"].min() > 4.9  # The air has the speed of the ground.

    Path("b.yaml").write_text(
        "domain: {min_max_dep: [0, 30], min_max_lat: [59.9, 60.1], min_max_lon: [9, 11], n_rtp: [4, 3, 5]}"
    )
    assert formats.read_model("a.h5")["velocity"].shape == theirs["vel"].shape  # Though two YAMLs lie beside it.
    Path("layers").write_text("depth (m),vp (m/s)\n0,4000\n20000,7000\n")
    assert "ignore_velocity_discontinuity" in convert("layers b.h5 --domain b.yaml")
    assert_allclose(att.ATTModel.read("b.h5", "b.yaml").vel[:, 1, 2], [7, 7, 5.5, 4])


@pytest.mark.parametrize(("latitude", "longitude"), [(46, 8), (-33, 180), (0, -70)])
def test_nonlinloc_gets_the_slowness_in_the_middle_of_each_cell(latitude, longitude):
    nllgrid = pytest.importorskip("nllgrid")
    axes = xr.Dataset(
        coords={"depth": [-1.0, 3, 30], "latitude": latitude + np.r_[-2, 2], "longitude": longitude + np.r_[-2, 2]}
    )
    speed = 5 + 0.05 * axes["depth"] + 0.3 * (axes["latitude"] - latitude) + 0.1 * (axes["longitude"] - longitude)
    formats.write_nonlinloc(xr.Dataset({"velocity": speed}, attrs={"wave": "S"}), "a", spacing=10)
    grid = nllgrid.NLLGrid("a.S.mod.hdr")
    assert (grid.type, grid.dx, grid.dy, grid.dz) == ("SLOW_LEN", 10, 10, 10)
    for cell in ((4, 5, 1), (grid.nx - 6, grid.ny - 5, 2)):
        x, y, z = np.add(grid.get_xyz(*cell), 5)
        east, north = np.subtract(grid.iproject(x, y), (longitude, latitude))
        assert 10 / grid.array[cell] == pytest.approx(
            5 + 0.05 * z + 0.3 * north + 0.1 * ((east + 180) % 360 - 180), rel=1e-6
        )


@pytest.mark.brief
def test_nonlinloc_gets_times_from_each_station(convert):
    nllgrid = pytest.importorskip("nllgrid")
    axes = xr.Dataset(coords={"depth": [-1.0, 12], "latitude": [45.8, 46.2], "longitude": [7.8, 8.2]})
    speed = 5 + 0.1 * axes["depth"] + 0 * axes["latitude"] + 0 * axes["longitude"]
    formats.write_model(xr.Dataset({"velocity": speed, "velocity_s": speed / 2}), "model.nc")
    Path("stations").write_text(LIST.replace("ST5", "../5") + "FAR 50 8 0\n")
    printed = convert("model.nc grids/a.hdr --stations stations --spacing 1.5")
    assert "have no times: FAR" in printed and "Wrote 12 grids" in printed and len(list(Path("grids").iterdir())) == 25
    statements = Path("grids/a.grids.in").read_text()
    for name, station, factor in (("P.ST3", STATIONS.iloc[2], 1), ("S..._5", STATIONS.iloc[4], 2)):
        grid = nllgrid.NLLGrid(f"grids/a.{name}.time.hdr")
        place = *grid.project(station.longitude, station.latitude), -station.elevation / 1000
        assert_allclose([grid.sta_x, grid.sta_y, grid.sta_z], place, atol=2e-6)
        assert grid.type == "TIME" and f"GTSRCE {name[2:]} XYZ {grid.sta_x:f} " in statements
        x, y, z = grid.get_xyz(*np.indices(grid.array.shape)[..., 2:7])
        squared = (x - place[0]) ** 2 + (y - place[1]) ** 2 + (z - place[2]) ** 2
        exact = np.arccosh(1 + 0.01 * squared / (2 * (5 + 0.1 * z) * (5 + 0.1 * place[2]))) / 0.1
        assert_allclose(grid.array[..., 2:7], factor * exact, atol=0.02 * factor)
    assert statements.startswith("TRANS LAMBERT WGS-84 46.000000 8.000000 45.867000 46.133000 0.0\nLOCGRID")
    assert "exists already" in convert("model.nc grids/a.hdr", 2)
    assert "from an earlier run" in convert("model.nc grids/a.hdr --spacing 3 --overwrite")


def test_a_mine_in_metres_is_written_in_kilometres():
    nllgrid = pytest.importorskip("nllgrid")
    axes = xr.Dataset(coords={"x": [1000.0, 1400], "y": [0.0, 200], "z": [-300.0, 100]})
    formats.write_nonlinloc(
        xr.Dataset({"velocity": 4000 - axes["z"] + 0 * axes["x"] + 0 * axes["y"]}), "a", spacing=100
    )
    grid = nllgrid.NLLGrid("a.P.mod.hdr")
    assert (grid.proj_name, grid.array.shape, grid.get_xyz(0, 0, 0)) == ("NONE", (5, 3, 5), (1, 0, -0.1))
    assert_allclose(0.1 / grid.array[0, 0, :4], [3.95, 4.05, 4.15, 4.25], rtol=1e-6)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("phases a.pha --stations a.station.dat --overwrite", "which is an input"),
        ("phases a.pha --stations stations", "a.station.dat exists already"),
        ("model.nc a.hdr --stations a.grids.in --overwrite", "which is an input"),
        ("phases catalogue.csv --catalogue catalogue.csv --overwrite", "which is an input"),
        ("phases b.xml --catalogue mine.csv", "no column 'depth'"),
        ("phases b.xml --catalogue others.csv", "none of the picks' events"),
        ("mine.csv b.xml", "QuakeML holds events by latitude"),
        ("catalogue.csv b.pha", "End it in .xml"),
        ("catalogue.csv b.xml --stations stations", "A catalogue is one file"),
        ("model.nc b.h5 --stations stations", "A model is one file"),
        ("model.nc b.hdr --stations stations", "stations has no station inside the model"),
        ("model.nc b.hdr --spacing 0", "spacing must be positive"),
        ("model.nc b.hdr --spacing 1e-5", "would need about"),
        ("layers b.hdr", "need a volume"),
        ("layers b.h5", "one in depth alone, and --domain"),
    ],
)
def test_a_refusal_changes_no_file(convert, words, message):
    for name, text in {"a.station.dat": LIST, "a.grids.in": LIST, "layers": "0 5\n10 6\n"}.items():
        Path(name).write_text(text)
    write_csv(made_up.catalogue(("x", "y", "z"), 3), "mine.csv")
    write_csv(made_up.catalogue(count=3), "others.csv")
    if "model.nc" in words:
        formats.write_model(made_up.model(shape=(3, 3, 3))[["velocity"]], "model.nc")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in convert(words, 2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_model_in_the_wrong_unit_is_refused():
    with pytest.raises(InputError, match="km/s, which no rock has"):
        formats.write_model((1000 * made_up.model()).drop_attrs(), "a.h5")
