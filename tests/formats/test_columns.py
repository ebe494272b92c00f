"""A column is what its header or the user says it is, and never what its place suggests."""

import gzip

import numpy as np
import pytest

from jaxsolvers import InputError, formats

from .network import EVENTS, LIST, PICKS, STATIONS, assert_true_paths, observations, paths, phases
from .samples import SGT, TABLE, numbers

IN_FEET = STATIONS.assign(elevation=STATIONS["elevation"] / 0.3048)


def listed(*labels, table=STATIONS):
    return table.to_csv(header=list(labels), index=False)


@pytest.mark.parametrize(
    "label", ["Elevation (ft)", "elev_feet", "ElevationFt", "Altitude in ft", "Height [ft a.s.l.]"]
)
def test_feet_are_not_metres(read, label):
    assert_true_paths(read(phases(), listed("Site", "Latitude (°N)", "Longitude", label, table=IN_FEET)))


@pytest.mark.parametrize(
    ("labels", "named", "said"),
    [
        (("sta", "lat", "lon", "elev (fathoms)"), "'fathoms' in the column", "elev/ft=elev (fathoms)"),
        (("sta", "lat", "lon", "GroundElevation"), "'GroundElevation' is not understood", "z/ft=4"),
        (("sta", "lat", "lon", "Höhe"), "'Höhe' is not understood", "elev/ft=höhe"),
        (("Ort", "Breite", "Länge", "Höhe"), "Ort, Breite, Länge, Höhe do not give", "name,lat,lon,elev/ft"),
    ],
)
def test_a_half_understood_list_is_refused_with_the_way_out(read, labels, named, said):
    text = listed(*labels, table=IN_FEET)
    with pytest.raises(InputError, match=f"{named}.*--station-columns"):
        read(phases(), text)
    assert_true_paths(read(phases(), text, station_columns=said))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("sta,lat,lon,Höhe,owner\nST1,46,8,200,XX\n", "'elevation/m=Höhe'"),
        ("sta,lat,lon,Ground elevation (ft)\nST1,46,8,200\n", "'elevation/ft=Ground"),
        ("sta,lat,lon,elev,borehole depth\nST1,46,8,200,90\n", "'depth/m=borehole depth'"),
        ("# Stazione Longitudine Latitudine Quota\nST1 8 46 200\n", "Longitudine, Latitudine, Quota do not give"),
        ("# Codes with longitudes and latitudes\nST1 8 46\n", "its title speaks of 'longitudes and latitudes'"),
        ("# Heights in feet\nsta,lat,lon,elev\nST1,46,8,200\n", "line 1: this speaks of feet"),
        ("sta,lat,lon,depth\nST1,46,8,200\n", "depth in km is 200"),
        ("ST1 46,15x 8.0 20.5\nST2 46.1 8.1 0\nST3 46 8.2 0\n", "line 1: this line is laid out unlike"),
        ("ST1 46 9.0 8 0.5 200\n", "line 1: a station has"),
        ("ST1,46.15,8.0\nST2,46.075,8,173\n", "line 2: a station has"),
    ],
)
def test_a_station_is_not_placed_by_a_guess(read, text, named):
    with pytest.raises(InputError, match=named):
        read(phases(), text)


def test_an_events_z_could_point_either_way(read):
    events = EVENTS.rename(columns={"depth": "z"}).to_csv(index=False)
    with pytest.raises(InputError, match="'z' could be a depth or a height"):
        read(phases(), LIST, events=events)
    assert_true_paths(read(phases(), LIST, events=events, event_columns="depth=z"))


@pytest.mark.parametrize("places", ["evla,evlo,stla,stlo", "lat,lon,stla,stlo", "evla,evlo,lat,lon"])
def test_a_bare_depth_is_the_events_and_a_bare_elevation_the_stations(read, places):
    picks = read(f"{places},depth,elevation,time\n46,8,46.2,8.1,9.5,900,4\n")
    np.testing.assert_allclose(paths(picks), [[9.5, 46, 8, -0.9, 46.2, 8.1, 4]])


def test_lists_of_events_are_named_in_the_same_way(read):
    events = EVENTS.assign(depth=1000 * EVENTS["depth"]).set_axis(["Zeit", "lat", "lon", "Tiefe"], axis=1)
    picks = PICKS[["event", "name", "time"]].to_csv(header=["event", "station", "time"], index=False)
    with pytest.raises(InputError, match="--event-columns"):
        read(picks, LIST, events=events.to_csv(index_label="Nr"))
    assert_true_paths(
        read(picks, LIST, events=events.to_csv(index_label="Nr"), event_columns="id,time,lat,lon,depth/m")
    )


@pytest.mark.parametrize(
    "text",
    [
        "sx,rx,time (ticks)\n0,5,9\n",
        "sx,rx,time,Phase picked\n0,5,9,S\n",
        "sx,rx,time,Welle\n0,5,9,S\n",
        "evla,evlo,stla,stlo,freq,time\n46,8,46.3,8.4,0.2,15\n",
        "evla,evlo,evel,evdp,stla,stlo,time\n46,8,900,20,46.3,8.4,15\n",
        "sx,rx,time,Ground level elevation\n0,5,9,2\n",
        SGT.replace("#s g t", "#g s pick"),
        SGT.replace("#x z", "#east depth"),
    ],
)
def test_half_understood_picks_are_refused(read, text):
    with pytest.raises(InputError, match="--columns"):
        read(text)


def test_a_file_has_one_separator_and_one_decimal_mark(read):
    tabs = LIST.replace(" ", "\t")
    assert_true_paths(read(phases(), tabs.replace("8.17\t", "8,17\t")))
    assert_true_paths(read(phases(), STATIONS.to_csv(sep=";", index=False).replace("1250.0", "1,250.0")))
    for slip in (tabs.replace("8.173", "8,173"), LIST.replace(" ", ";").replace(".", ",").replace("8,173", "8.173")):
        with pytest.raises(InputError, match=r"line 2: '8.173' could be near one or a thousand"):
            read(phases(), slip)
    with pytest.raises(InputError, match="line 7: an event line has 14 values"):
        read("\n".join(x.replace(" ", ",") if k == 6 else x for k, x in enumerate(phases().split("\n"))), LIST)


def test_a_first_row_with_another_separator_is_no_title(read):
    def spoilt(text):
        first, rest = text.split("\n", 1)
        return f"{first.replace(' ', ';')}\n{rest}"

    events = "".join(f"20240305 10000050 46.02 8.03 6.0 2.0 0 0 0 {k}\n" for k in (1, 2, 3))
    for picks, options in (spoilt(observations(0)), {}), (phases(), {"events": spoilt(events)}):
        with pytest.raises(InputError, match="line 1: this line is laid out unlike"):
            read(picks, LIST, **options)
    with pytest.raises(InputError, match="line 1: "):
        read(spoilt("0 2.5 0.01\n0 5 0.02\n0 7.5 0.03\n"), columns="sx,rx,time")


def test_spaces_after_commas_and_a_remark_in_a_header(read):
    picks = read("sx, sz, rx, rz, time (ms), error (ms)\n0, 0, 5, 0, 9, 1\n0, 0, 10, 0, 18, 1\n")
    assert (picks.table[["time", "error"]].values.tolist(), picks.time_unit) == ([[9, 1], [18, 1]], "ms")
    assert read("2\n#x y # tag\n0 4 1\n5 3 2\n1\n# s g t\n1 2 0.01\n").receivers["z"].tolist() == [4, 3]


@pytest.mark.parametrize(
    "text", ["sx rx t\n-------\n0 5 9\n", "sx,rx,t\n-,-,-\n0,5,9\n", "|sx|rx|t|\n|--|--|-:|\n|0|5|9|\n"]
)
def test_an_underlined_header(read, text):
    assert read(text).table[["time", "line"]].values.tolist() == [[9, 3]]


def test_lines_keep_their_numbers_past_a_cell_with_a_line_break(read):
    picks = read('sx,rx,t,note\n0,5,1,"wet\n\n""clay"""\n\n# "a\n0,6,2,5" pipe\n')
    assert picks.table[["time", "line"]].values.tolist() == [[1, 2], [2, 7]]


def test_a_wide_line_among_many_narrow_ones(read):
    picks = read(phases() + "# " + "word " * 900 + "\n" + "ST1 3 1 S\n" * 300, LIST)
    assert picks.table[["time", "line"]].iloc[-1].tolist() == [3, 319]


@pytest.mark.parametrize(
    "text",
    [
        "1 2 3.5\n" * 3,
        "Dear all,\nthe 3 lines are done.\n",
        "9\n1\n-41.2 146 0\n1\n2\n",
        "<html></html>",
        b"U:\1\0\0",
        "",
    ],
)
def test_an_unknown_file_gets_one_line_and_no_counts(read, text):
    with pytest.raises(InputError, match=r"^[^\n]* is in no format .* sgt, seisimager, [^\n]*$"):
        read(text, using=formats.check)


def test_check_says_how_each_column_was_read(read):
    stations = listed("Site", "Lat", "Lon", "Alt (ft)").replace("\n", ",x1\n")
    report = read(phases(), stations, using=formats.check)
    of_picks, of_stations = (next(v for k, v in report.columns.items() if k.endswith(x)) for x in ("picks", "stations"))
    assert (of_picks["column 2"], of_picks["# column 9"]) == ("time, in s", "depth, in km")
    assert (of_stations["Alt (ft)"], of_stations["x1"]) == ("receiver height, in ft", "not read")
    assert "Alt (ft)  receiver height, in ft" in str(report)


def test_gzip(read, save, monkeypatch):
    files = save("a.pha.gz", gzip.compress(phases().encode())), save("b.GZ", gzip.compress(LIST.encode()))
    assert_true_paths(formats.read_picks(*files))
    with pytest.raises(InputError, match=r"Cannot read .*cut\.gz"):
        formats.read_picks(save("cut.gz", files[0].read_bytes()[:-20]))
    monkeypatch.setattr("jaxsolvers.formats._text._files.MOST_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to over"):
        formats.read_picks(*files)


def test_workbooks(read, save, tmp_path, monkeypatch):
    book, path = pytest.importorskip("openpyxl").Workbook(), tmp_path / "a.xlsx"
    book.active.append(["Survey", 2024])
    sheet = book.create_sheet("Line 1")
    for row in [["A title"], [], *(line.split(",") for line in TABLE.splitlines())]:
        sheet.append([float(x) if x[0].isdigit() else x for x in row])
    book.save(path)
    picks = formats.read_picks(path)
    np.testing.assert_equal(numbers(picks), numbers(read(TABLE)))
    assert picks.table["line"].tolist() == [4, 5, 6]

    tables = {"Picks": PICKS[["event", "name", "arrival"]].rename(columns={"name": "station"}), "Stations": STATIONS}
    for title, table in (tables | {"Events": EVENTS.reset_index(names="id")}).items():
        sheet = book.create_sheet(title)
        for row in [table.columns, *table.itertuples(index=False)]:
            sheet.append(list(row))
    book.save(path)
    with pytest.raises(InputError, match=r"Line 1, Picks, Stations, Events\. Name one"):
        formats.read_picks(path)
    assert_true_paths(formats.read_picks(f"{path}#picks", f"{path}#Stations", events=f"{path}#Events"))
    with pytest.raises(InputError, match="as a workbook"):
        formats.read_picks(save("cut.xlsx", path.read_bytes()[:500]))
    monkeypatch.setattr("jaxsolvers.formats._text._workbook.MOST_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to"):
        formats.read_picks(path)


def test_a_depth_that_repeats_the_elevation_is_not_added_to_it(read):
    table = STATIONS.assign(depth_km=-STATIONS["elevation"] / 1000)
    assert_true_paths(read(phases(), table.to_csv(index=False)))
    table.loc[0, "depth_km"] = 0.3
    assert paths(read(phases(), table.to_csv(index=False)))[:2, 3] == pytest.approx([0.3, -0.35])
    assert paths(read(phases(), STATIONS.assign(depth=50).to_csv(index=False)))[0, 3] == pytest.approx(-0.15)
