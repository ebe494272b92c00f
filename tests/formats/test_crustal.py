"""rayinvr's picks, teleseismic residuals and terrain."""

import re

import numpy as np
import pytest
import xarray as xr

from jaxsolvers import InputError, formats

from .samples import SAVED_AS
from .test_damage import assert_read_or_refused

TX = """    50.000    -1.000     0.000         0
    20.500     5.250     0.025         1
    10.000    11.500     0.100         3
    50.000     1.000     0.000         0
   190.000    24.000     0.050         5
    90.000     9.000     0.050         4
     0.000     0.000     0.000        -1
"""
CODES = "1=Pg, 3=PmP,5=Pn"


@pytest.mark.parametrize("saved", [str, *SAVED_AS.values()], ids=["clean", *SAVED_AS])
def test_rayinvrs_picks(read, saved):
    picks = read(saved(TX if saved is str else re.sub(r"(?m)^ +| +(?= )", "", TX)), phase_codes=CODES)
    assert (picks.axes, picks.length_unit, picks.table["phase"].tolist()) == (
        ("x", "z"),
        "km",
        ["Pg", "PmP", "Pn", "code 4"],
    )
    assert picks.sources["x"][picks.table["source"]].tolist() == [50] * 4
    assert picks.receivers["x"][picks.table["receiver"]].tolist() == [20.5, 10, 190, 90]
    assert picks.table[["time", "error"]].to_numpy()[1].tolist() == [11.5, 0.1]


def test_rayinvrs_codes_are_never_guessed(read, data):
    with pytest.raises(InputError, match=r"codes 1, 3, 4.*--phase-codes"):
        read(TX)
    with pytest.raises(InputError, match="line 8: a code of -1 ends"):
        read(TX + TX, phase_codes=CODES)
    report = formats.check(data / "surveys/crust_rayinvr/tx7.in", phase_codes="1=Pg,2=P1P,3=PmP,5=Pn")
    assert (report.sources, report.picks, report.usable) == (8, 1786, 1684)
    assert not [problem for problem in report.problems if "speed" in problem.kind]


def test_a_residual_stands_in_for_a_time_only_where_there_is_none(read):
    header, far, near = "evla,evlo,evdp,stla,stlo,phase,", "-20,170,600,46,8,PKIKP,", "46.5,8,10,46,8,P,"
    table = read(f"{header}residual/ms,error\n{far}-250,50\n").table
    assert table[["time", "error", "is_residual"]].to_numpy().tolist() == [[-0.25, 0.05, True]]
    table = read(f"{header}time,residual\n{far},0\n{near}9.5,0.3\n").table
    assert table[["time", "is_residual"]].to_numpy().tolist() == [[0, True], [9.5, False]]


def test_terrain_from_tables(save):
    line = formats.read_terrain(save("a.txt", "Line 3\n\nX [km]\tDepth\n0\t1,5\n2\t2,5\n"))
    assert (line.to_numpy().tolist(), line["x"].to_numpy().tolist(), line.units) == ([-1.5, -2.5], [0, 2], "km")
    points = formats.read_terrain(save("a.xyz", "8 46 1200\n8.5 46 900\n"), columns="lon,lat,z")
    assert (points.to_numpy().tolist(), points["longitude"].to_numpy().tolist(), points.units) == (
        [1200, 900],
        [8, 8.5],
        "m",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 0 5\n1 0 6\n", "no header.*--surface-columns"),
        ("x,z\n0,1\n0,2\n", "line 3: this place has another z"),
        ("lat,lon,depth\n40,10,3500\n41,10,3000\n", "3500 km, which is impossible"),
        ("x,z,depth\n0,1,2\n", "one height or depth"),
    ],
)
def test_terrain_that_is_refused(save, text, message):
    with pytest.raises(InputError, match=message):
        formats.read_terrain(save("a.csv", text))


@pytest.mark.parametrize(
    ("axes", "name", "attrs", "sign"),
    [(("lat", "lon"), "elevation", {"units": "m"}, 1), (("y", "x"), "z", {"positive": "down", "units": "meters"}, -1)],
)
def test_terrain_from_grids(tmp_path, axes, name, attrs, sign):
    north, east = (axes[0], [41.0, 40], {"units": "degrees_north"}), (axes[1], [9.0, 10, 11], {"units": "degrees_east"})
    stored = xr.Dataset({name: (axes, np.arange(6).reshape(2, 3), attrs)}, {axes[0]: north, axes[1]: east})
    stored.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    terrain = formats.read_terrain(tmp_path / "a.nc")
    assert terrain.sel(latitude=40, longitude=10) == 4 * sign and terrain.units == "m"


def test_damaged_copies(read, save):
    assert_read_or_refused(lambda text: read(text, phase_codes=CODES), TX)
    assert_read_or_refused(lambda text: formats.read_terrain(save("a.csv", text)), "x,y,z\n0,0,1\n1,0,2\n0,1,3\n")
