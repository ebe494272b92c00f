"""What we write is loaded in the program that it is for."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from jaxsolvers import formats

from .network import LIST, PICKS, phases

SECTION = xr.Dataset(
    {"velocity": (("x", "z"), [[900.0, 500, 300], [910, 510, np.nan]], {"units": "m/s"})},
    {"x": ("x", [0.0, 10], {"units": "m"}), "z": ("z", [-4.0, -2, 0], {"units": "m", "positive": "up"})},
)


@pytest.fixture
def in_pygimli(read, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))  # Importing it writes a file of settings.
    monkeypatch.chdir(tmp_path)  # Loading writes the invalid picks to a file.
    traveltime = pytest.importorskip("pygimli.physics.traveltime")

    def load(text):
        formats.write_picks(read(text), tmp_path / "a.sgt")
        return traveltime.load(str(tmp_path / "a.sgt"))

    return load


def test_pygimli_gets_metres_seconds_and_heights_under_y(in_pygimli):
    data = in_pygimli("sx (km),sz,rx,rz,time (ms),error\n0,1,5,1.5,9.5,0.5\n0,1,10,2,18.5,\n")
    sensors = np.array(data.sensors())
    np.testing.assert_allclose(sensors[data["s"]], [(0, 1000, 0)] * 2)
    np.testing.assert_allclose(sensors[data["g"]], [(5000, 1500, 0), (10_000, 2000, 0)])
    np.testing.assert_allclose([data["t"], data["err"]], [[0.0095, 0.0185], [0.0005, 0.0005]])


def test_pygimli_gets_only_valid_first_arrivals_of_one_wave(in_pygimli):
    rows = "0,0,0,5,1,0,1,1,P\n0,0,0,6,2,0,2,0,P\n0,0,0,7,3,0,3,1,PmP\n0,0,0,8,4,0,4,1,S\n"
    with pytest.warns(UserWarning, match="1 S picks"):
        data = in_pygimli("sx,sy,sz,rx,ry,rz,time,valid,phase\n" + rows)
    assert (list(data["t"]), list(data["valid"]), list(data.sensors()[data["g"][0]])) == ([1], [1], [5, 1, 0])


def test_pytomoatt(read, tmp_path):
    src_rec = pytest.importorskip("pytomoatt.src_rec")
    text = (
        phases([1, 2, 2])
        .replace(" P\n", " PmP\n", 1)
        .replace("ST5", "NA")
        .replace(f"ST2 {PICKS['time'][1]}", "ST2 nan", 1)
    )
    picks = read(text, LIST.replace("ST5", "NA"), differential=["# 1 2 0\nST1 0.5 0.5 P\n"])
    picks.receivers.loc[3, "name"] = "ST3"
    formats.write_picks(picks, tmp_path / "a.dat")
    loaded = src_rec.SrcRec.read(str(tmp_path / "a.dat"))
    events, rows = loaded.src_points, loaded.rec_points
    np.testing.assert_array_equal(events[["evdp", "evla", "evlo"]], picks.sources[list(picks.axes)])
    assert events["origin_time"].tolist() == picks.sources["origin_time"].tolist()
    assert rows["stel"][:5].tolist() == [200, 350, 1250, 0, 40] and rows["staname"].nunique() == 5
    assert (rows["weight"].tolist(), rows["tt"][2:].tolist()) == ([0, 0] + [1] * 13, PICKS["time"][2:].tolist())
    assert loaded.rec_points_cr[["tt", "weight", "evdp2"]].values.tolist() == [[0.5, 0.25, 9]]
    back = formats.read_picks(tmp_path / "a.dat")
    pd.testing.assert_frame_equal(back.sources[["name", "depth"]], picks.sources[["name", "depth"]], check_dtype=False)


def in_vtk(model, path):
    """The reader, and the velocity at each point."""
    formats.write_model(model, path)
    if path.suffix == ".nc":
        reader = pytest.importorskip("vtkmodules.vtkIONetCDF").vtkNetCDFCFReader()
        reader.SphericalCoordinatesOff()
    else:
        reader = pytest.importorskip("vtkmodules.vtkIOLegacy").vtkDataSetReader()
    reader.SetFileName(str(path))
    reader.Update()
    grid = reader.GetOutput()
    values = grid.GetPointData().GetArray("velocity")
    return reader, {grid.GetPoint(k): values.GetValue(k) for k in range(grid.GetNumberOfPoints())}


@pytest.mark.parametrize("suffix", [".nc", ".vtk"])
@pytest.mark.parametrize("order", ["xz", "zx"])
def test_a_section_is_upright_in_vtk(tmp_path, suffix, order):
    reader, velocity = in_vtk(SECTION.transpose(*order), tmp_path / f"a{suffix}")
    assert (velocity[0, 0, 0], velocity[10, -4, 0], np.isnan(velocity[10, 0, 0])) == (300, 910, True)
    if suffix == ".vtk":
        assert "x in m, z in m, velocity in m/s" in reader.GetHeader()
    else:
        assert reader.QueryArrayUnits("velocity") == "m/s"
        assert formats.read_model(tmp_path / "a.nc")["velocity"].dims == tuple(order)


def test_a_map_has_its_axes_in_vtk(tmp_path):
    axes = {"depth": [0.0, 10], "latitude": [0.0, 30], "longitude": [0.0, 90]}
    model = xr.Dataset({"velocity": (list(axes), np.arange(8.0).reshape(2, 2, 2))}, axes)
    reader, velocity = in_vtk(model, tmp_path / "a.nc")
    assert (velocity[90, 0, 0], velocity[0, 30, 0], velocity[0, 0, -10]) == (1, 2, 4)
    reader.SphericalCoordinatesOn()
    reader.Update()
    assert reader.GetOutput().IsA("vtkStructuredGrid")  # Only if it has recognised the degrees.
    velocity = {tuple(np.round(point)): v for point, v in in_vtk(model, tmp_path / "a.vtk")[1].items()}
    assert (velocity[6371, 0, 0], velocity[0, 6361, 0]) == (0, 5)
