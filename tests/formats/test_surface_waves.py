import itertools

import numpy as np
import pandas as pd
import pytest

from jaxsolvers import InputError, formats

from .samples import CONTROL, DISPERSION, SAVED_AS, SRC_REC, numbers

DEGREE = np.radians(6371.0)
CLASS = ["phase", "kind", "mode", "period"]


def classes(picks):
    return [tuple(row) for row in picks.table[CLASS].to_numpy()]


def test_dsurftomo_is_read_from_either_file(save):
    files = save("DSurfTomo.in", CONTROL), save("crust.dat", DISPERSION)
    for picks in map(formats.read_picks, files):
        assert classes(picks) == [("Rayleigh", "phase", 0, 10)] * 2 + [("Love", "group", 0, 25)]
        np.testing.assert_allclose(picks.table["time"], DEGREE * np.array([1 / 3.0, 2 / 3.2, 1 / 3.5]))
        assert (picks.table["line"].tolist(), picks.has_events) == ([2, 3, 5], False)
        place = ["name", "depth", "latitude", "longitude"]
        assert (
            picks.sources[place].iloc[1].tolist() == picks.receivers[place].iloc[0].tolist() == ["31N_100E", 0, 31, 100]
        )
    with pytest.raises(InputError, match="twice"):
        formats.read_picks(files)


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
def test_files_as_people_save_them(save, saved):
    save("DSurfTomo.in", CONTROL)
    for text in (DISPERSION, "# Periods: 2.5 5.0\n# lat1 lon1 lat2 lon2 time\n30.5 100.5 31.5 100.5 44.5 40.25\n"):
        clean, found = (formats.read_picks(save("crust.dat", content)) for content in (text, saved(text)))
        for wanted, values in zip(numbers(clean), numbers(found)):
            np.testing.assert_array_equal(values, wanted)


def test_dsurftomo_needs_one_list_of_periods(save):
    data = save("crust.dat", DISPERSION)
    with pytest.raises(InputError, match="no control file"):
        formats.read_picks(data)
    with pytest.raises(InputError, match="which is not there"):
        formats.read_picks(save("a.in", CONTROL.replace("crust", "a" * 300)))
    save("a.in", CONTROL), save("b.in", CONTROL.replace("5 10", "5 12"))
    with pytest.raises(InputError, match=r"a\.in, b\.in beside it list different"):
        formats.read_picks(data)
    save("b.in", CONTROL.replace("5 10", "5 12").replace("crust", "other"))
    assert formats.read_picks(data).table["period"][0] == 10
    save("crust.dat", DISPERSION.replace("100.0 1 1 1", "100.0 2 1 1"))
    with pytest.raises(InputError, match=r"line 4: this is period number 2, but .* lists 1 for Love group"):
        formats.read_picks(data)
    save("crust.dat", DISPERSION.replace("# 31.0", "# 3l.0"))
    assert formats.check(data).left_out == {"line cannot be read": 1}


def test_dsurftomos_model_has_a_rim_and_runs_southwards(save, tmp_path):
    rows = [" ".join(f"{1 + k + j / 10 + i / 100:g}" for i in range(3)) for k in range(2) for j in range(4)]
    path = save("MOD", "\n".join(["0 7.5", *rows]))
    with pytest.raises(InputError, match="--domain"):
        formats.read_model(path)
    save("DSurfTomo.in", CONTROL)
    model = formats.read_model(path)
    assert model["velocity_s"].sel(depth=7.5, latitude=32, longitude=100.5) == 2.31
    assert (model["latitude"].values.tolist(), model["longitude"][0]) == ([31, 32, 33], 99)
    for name in ("vs.nc", "vs.csv"):
        formats.write_model(model, tmp_path / name)
        np.testing.assert_array_equal(formats.read_model(tmp_path / name)["velocity_s"], model["velocity_s"])
    assert formats.read_model(save("vs", "depth,vs\n0,2\n9,3\n"))["velocity_s"].values.tolist() == [2, 3]


@pytest.mark.parametrize(
    "text",
    [
        "tt,staname,stla,stlo,evtname,evla,evlo,period,weight,dist,vel\n"
        "{a},B,31,100,A,30,100,5,1,111,9\n{b},B,31,100,A,30,100,10,1,111,9\n",
        "lat1 lon1 lat2 lon2 period velocity\n30 100 31 100 5 2.5\n30 100 31 100 10 4\n",
        "lat1,lon1,lat2,lon2,Freq (Hz),Phase velocity (m/s)\n30,100,31,100,0.2,2500\n30,100,31,100,0.1,4000\n",
        "evla,evlo,stla,stlo,period,type,time,velocity\n30,100,31,100,5,phase,{a},\n30,100,31,100,10,phase,,4\n",
        "# Periods: 2.5 5 10\n# lat1 lon1 lat2 lon2 ttime ttime ...\n30 100 31 100 nan {a} {b}\n",
        "lat1,lon1,lat2,lon2,c10,c5,c2.5\n30,100,31,100,4,2.5,\n",
        "lat1\tlon1\tlat2\tlon2\tc2.5\tc5\tc10\n30\t100\t31\t100\t\t2.5\t4\n",
        "Velocities\nlat1;lon1;lat2;lon2;2,5 s;5 s;10 s\n30;100;31;100;;2,5;4\n",
        "x1/km,y1/km,x2/km,y2/km,period,v\n0,0,0,{km},5,2.5\n0,0,0,{km},10,4\n",
    ],
)
def test_every_layout_gives_times(read, text):
    picks = read(text.format(a=DEGREE / 2.5, b=DEGREE / 4, km=DEGREE))
    assert classes(picks) == [("Rayleigh", "phase", 0, 5), ("Rayleigh", "phase", 0, 10)]
    np.testing.assert_allclose(picks.table["time"], [DEGREE / 2.5, DEGREE / 4])
    assert (set(picks.sources["kind"]), len(picks.axes), picks.time_unit) == ({"shot"}, 3, "s")
    assert picks.sources[list(picks.axes)].notna().all(axis=None)


def test_bare_periods_hold_what_their_values_show(read):
    text = "lat1,lon1,lat2,lon2,5,10\n30,100,31,100,{},{}\n30,100,33,100,{},{}\n"
    np.testing.assert_allclose(read(text.format(40, 35, 118, 104)).table["time"], [40, 35, 118, 104])
    np.testing.assert_allclose(read(text.format(2.9, 3, 3, 3.1)).table["time"][1], DEGREE / 3)
    with pytest.raises(InputError, match="times or velocities"):
        read(text.format(3, 3, 5, 5))
    with pytest.raises(InputError, match="--columns"):
        read("sx,rx,t1,t2\n0,5,9,10\n0,10,18,19\n")


def test_a_velocity_brings_its_distance_and_its_error(read):
    text = "station1,station2,period,mode,wave,dist,c,u,std\nA,B,8,1,L,{},4,2,0.1\n"
    stations = "station,lat,lon,elevation\nB,31,100,500\nA,30,100,250\n"
    picks = read(text.format(110), stations)
    assert classes(picks) == [("Love", "phase", 1, 8), ("Love", "group", 1, 8)]
    np.testing.assert_allclose(picks.table[["time", "error"]], [[27.5, 27.5 / 40], [55, 55 / 20]])
    assert picks.sources[["name", "depth", "kind"]].iloc[0].tolist() == ["A", -0.25, "shot"]
    with pytest.raises(InputError, match="line 2: the velocity is 1e-320"):
        read(text.format(110).replace(",4,", ",1e-320,"), stations)
    with pytest.raises(InputError, match="'dist' is not the paths' length in km"):
        read(text.format(1.0), stations)


def test_no_row_or_column_of_surface_waves_is_passed_over(read):
    text = "lat1,lon1,lat2,lon2,period,{},velocity\n30,100,31,100,10,{},3\n30,100,31,100,10,{},3.4\n"
    for values in (("ZZ", "TT"), ("phase", "group")):
        with pytest.raises(InputError, match="'Art' is not understood"):
            read(text.format("Art", *values))
    report = read(text.format("wave", "R0", "R2"), using=formats.check)
    assert (report.picks, report.usable) == (2, 1)
    table = read("lat1,lon1,lat2,lon2,period,tt,group_velocity,vel_err\n30,100,31,100,10,37,3,0.1\n").table
    assert (table["kind"][0], table["time"][0], table["error"].count()) == ("group", 37, 0)


def test_a_station_has_one_height_at_both_ends(read):
    picks = read("evla,evlo,stla,stlo,stel,period,tt\n30,100,31,100,500,5,40\n31,100,32,100,70,5,40\n")
    assert picks.sources["depth"].tolist() == [0, -0.5]


def test_the_wave_is_told_by_title_flag_or_name(save):
    text = "lat1,lon1,lat2,lon2,time\n30,100,31,100,40\n"
    files = [save("a.csv", "# Love wave group times\n" + text), save("b.csv", text), save("love_gr.csv", text)]
    assert [row[:2] for row in classes(formats.read_picks(files, period=5))] == [
        ("Love", "group"),
        ("Rayleigh", "phase"),
        ("Love", "group"),
    ]
    picks = formats.read_picks(files[1:], wave="love", kind="group,phase", period=[5, 9])
    assert (classes(picks), len(picks.receivers)) == ([("Love", "group", 0, 5), ("Love", "phase", 0, 9)], 1)
    with pytest.raises(InputError, match="say otherwise"):
        formats.read_picks(files[0], wave="Rayleigh", period=5)
    with pytest.raises(InputError, match="--period"):
        formats.read_picks(files[1])


def test_body_waves_and_surface_waves_make_one_survey(save, read, tmp_path):
    save("DSurfTomo.in", CONTROL)
    picks = formats.read_picks([save("crust.dat", DISPERSION), save("quakes.dat", SRC_REC)])
    assert picks.sources["kind"].tolist() == ["shot", "shot", "event", "event"]
    assert picks.table["period"].isna().tolist() == [False] * 3 + [True] * 4
    assert formats.check(picks).usable == 7
    formats.write_picks(picks, tmp_path / "all.csv")
    back = formats.read_picks(tmp_path / "all.csv")
    pd.testing.assert_frame_equal(back.table[[*CLASS, "time"]], picks.table[[*CLASS, "time"]], check_dtype=False)
    assert back.sources["kind"].tolist() == picks.sources["kind"].tolist()
    with pytest.warns(UserWarning, match="3 of the 7 picks are surface waves|one velocity"):
        formats.write_picks(picks, tmp_path / "body.dat")
    with pytest.raises(InputError, match="Write CSV"):
        formats.write_picks(formats.read_picks(tmp_path / "crust.dat"), tmp_path / "none.dat")
    # An amplitude's period does not make a P a surface wave.
    assert "period" not in read("sx,rx,phase,period,mode,time\n0,5,P,0.3,manual,9\n").table


def test_fmst_has_a_row_for_every_pair(read):
    times, stations = "0 100 0.1\n1 35.5 0.4\n0 100 0.1\n0 100 0.1\n", "2\n30 100\n31 100\n"
    picks = read(times, stations, period=10)
    assert picks.table[["source", "receiver", "time", "error", "line"]].values.tolist() == [[0, 1, 35.5, 0.4, 2]]
    with pytest.raises(InputError, match="has 4 rows, but 3 sources and 3 receivers need 9"):
        read(times, stations + "32 100\n", period=10)


def array(change):
    """Forty stations over smooth ground, with times at five periods between those that are far enough apart."""
    rng = np.random.default_rng(0)
    places = pd.DataFrame(rng.uniform(0, 400, (40, 2)), columns=["x", "y"]).assign(z=0.0)
    pairs = itertools.combinations(range(40), 2)
    table = pd.DataFrame(
        [(*pair, x) for pair in pairs for x in (6, 8, 10, 13, 16)], columns=["source", "receiver", "period"]
    )
    start, end = (places.to_numpy()[table[end]] for end in ("source", "receiver"))
    length = np.linalg.norm(start - end, axis=1)
    speed = 2.4 + 0.3 * np.log(table["period"]) + (start + end)[:, 0] / 5000
    table = table.assign(time=length / speed + rng.normal(0, 0.2, len(table)), file="f")[length > 150]
    table = table.reset_index(drop=True).assign(line=lambda table: table.index + 1)
    change(table)
    report = formats.check(formats.Picks(places, places, table, ("x", "y", "z"), "km"))
    return {problem.kind: problem.lines for problem in report.problems}


def test_check_finds_the_faults_of_surface_waves():
    def spoil(table):
        table.loc[[102, 500, 501, 502], "time"] += table["period"]  # One period, and the end of a curve.
        table.loc[700, "time"] /= 2
        table.loc[804, "period"] = 100

    def in_ms(table):
        table["time"] *= 1000

    assert array(lambda table: None) == {}
    assert array(spoil) == {"impossible speed": (701,), "short path": (805,), "cycle skip": (103, 501, 502, 503)}
    assert list(array(in_ms)) == ["likely unit"]


def test_real_surveys(data):
    taipei = formats.read_picks(data / "surveys/taipei_dsurftomo/surfdataTB.dat")
    theirs = np.loadtxt(data / "surveys/taipei_dsurftomo/peer_2016/residualFirst.dat")[:, 2]
    np.testing.assert_allclose(taipei.table["time"], theirs, atol=3e-3)  # DSurfTomo works in single precision.
    yunnan = formats.read_picks(data / "surveys/yunnan_dazimsurftomo/para.in")
    assert (len(yunnan), yunnan.table["period"].nunique()) == (20_877, 36)
    alps = formats.read_picks(sorted((data / "surveys/alps_noise").glob("*.dat")))
    assert alps.table["phase"].value_counts().to_dict() == {"Love": 233_656, "Rayleigh": 146_161}
    folder = data / "surveys/britain_love_vip"
    assert len(formats.read_picks(folder / "otimes.dat", folder / "sources.txt", period=10)) == 401


def test_columns_of_periods_may_have_a_row_of_units(read):
    picks = read("x1,y1,x2,y2,time 0.1 s,time 0.2 s\nm,m,m,m,ms,ms\n0,0,30,40,250,200\n")
    assert picks.table[["period", "time", "line"]].values.tolist() == [[0.1, 0.25, 3], [0.2, 0.2, 3]]
