import numpy as np
import pandas as pd
import pytest

from jaxsolvers import InputError, formats
from jaxsolvers.formats._text import read_rows

from .samples import GEO_EAS, QUAKES, STATIONS, TABLE, numbers


def test_columns_are_found_by_name_with_their_units(read):
    picks = read(TABLE)
    assert (picks.axes, picks.length_unit, picks.time_unit) == (("x", "z"), "m", "ms")
    assert picks.sources[["name", "x", "z"]].to_numpy().tolist() == [["Süd", 0.5, 1.5], ["Nord", 2000.5, 0.5]]
    expected = [[0, 0, 4.5, 0.25, 2], [0, 1, 812.25, 0.5, 3], [1, 0, 1100.5, 0.75, 4]]
    assert picks.table[["source", "receiver", "time", "error", "line"]].to_numpy().tolist() == expected


@pytest.mark.parametrize(("name", "sign"), [("y", 1), ("z", 1), ("elevation", 1), ("depth", -1)])
def test_height_or_depth(read, name, sign):
    assert read(f"sx s{name} rx r{name} t\n0 1.5 4 2 0.01\n").sources["z"][0] == sign * 1.5


def test_arrivals_count_from_the_origin(read):
    picks = read(QUAKES)
    assert picks.table["time"].tolist() == [4.25, 8.5, 4.25]
    np.testing.assert_allclose(picks.receivers["depth"], [-0.2505, 0.1645])


@pytest.mark.parametrize(
    "spelling", ["%d/%m/%Y %H:%M:%S.%f", "%m/%d/%y %H:%M:%S.%f", "%d.%m.%Y %H:%M:%S.%f", "%d %b %Y %I:%M:%S.%f %p"]
)
def test_other_spellings_of_dates(read, spelling):
    cells = [line.split(",") for line in QUAKES.splitlines()]
    for row in cells[1:]:
        row[1], row[-1] = (pd.Timestamp(date).strftime(spelling) for date in (row[1], row[-1]))
    found = read("\n".join(map("\t".join, cells)))
    assert found.sources["origin_time"].tolist() == read(QUAKES).sources["origin_time"].tolist()
    assert found.table["time"].tolist() == [4.25, 8.5, 4.25]


def test_a_date_that_could_be_two_needs_an_option(read):
    text = "event,station,time\n1,AAA,01/02/2024 10:00:00.5\n"
    with pytest.raises(InputError, match=r"line 2: .*--day-first"):
        read(text, STATIONS)
    assert [read(text, STATIONS, day_first=x).sources["origin_time"][0].month for x in (True, False)] == [2, 1]


def test_thousands_are_not_taken_for_decimals(read):
    for text in (
        TABLE.replace("1234.5", '"1,234.5"'),
        TABLE.replace(",", ";").replace(".", ",").replace("1234,5", "1.234,5"),
    ):
        assert read(text).receivers["x"][1] == 1234.5
    with pytest.raises(InputError, match=r"line 2: '1,234' could be"):
        read("sx\trx\tt\n0\t1,234\t2\n")


def test_rows_of_units_and_totals_and_positions_given_once(read):
    text = "shot,sx,sz,rx,rz,time\n,km,km,km,km,ms\nA,0.5,1,4,1,800\na,,,5,1,900\nTotal,0.5,1,9,2,1700\n"
    picks = read(text)
    assert (len(picks), picks.length_unit, picks.time_unit) == (2, "km", "ms")
    assert picks.sources[["name", "x"]].to_numpy().tolist() == [["A", 0.5]]


def test_a_row_of_units_may_repeat_the_headers(read):
    assert read("sx (m),rx (m),t (ms)\nm,m,ms\n0,4,8\n").time_unit == "ms"


def test_lists_of_stations_and_events(read):
    events = "id;time;lat;lon;depth (m)\ne1;2020-01-01 00:00:10;37.2;-121.5;6500\n"
    stations = "net,sta,lon,lat,elev\nNC,AAA,-121.6,37.3,120.5\n"
    picks = read(
        "event,station,time\ne1,aaa,2020-01-01 00:00:12.5\ne1,ZZZ,2020-01-01 00:00:13\n", stations, events=events
    )
    assert picks.table["time"].tolist() == [2.5, 3]
    np.testing.assert_allclose(numbers(picks)[0], [(6.5, 37.2, -121.5)])
    np.testing.assert_allclose(numbers(picks)[1], [(-0.1205, 37.3, -121.6), (np.nan,) * 3])


def test_the_first_row_is_not_taken_for_a_header(read):
    picks = read("E1,AAA,P,3.5,\nE2,BBB,S,4.5,0.2\nE2,AAA,S,5.5,0.2\n", STATIONS, columns="event,station,phase,t,err")
    assert picks.table["time"].tolist() == [3.5, 4.5, 5.5]


def test_columns_given_by_an_option(read):
    body = "0,2.5,5,1.25,39.5\n0,2.5,5,1.75,38.25\n"
    for text in (body, "a,b,c,d,e\n" + body, GEO_EAS.replace("time (ns)", "rz")):
        with pytest.raises(InputError, match="--columns"):
            read(text)
        picks = read(text, columns="sx,sdepth,rx,rdepth,time/ns")
        for found, expected in zip(numbers(picks), numbers(read(GEO_EAS))):
            np.testing.assert_array_equal(found, expected)
        assert picks.time_unit == "ns"
    assert read("sx,rx,t,Corrected\n0,5,1,2\n", columns="time/ms=corrected").table["time"][0] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("G2,1234.5,", "G2,"), "line 3: expected 8 values, but found 7"),
        (TABLE.replace("812.25", "8I2.25"), "line 3: the time is '8I2.25'"),
        (TABLE.replace("Nord", '"Nord'), "line 4: its quote marks"),
        ("sx,rx,t\n#REF!,1,2\n0,2,3\n", "line 2: the source x is '#REF!'"),
        (TABLE.replace("Error", "Pick"), "could both be the time"),
        (QUAKES.replace("T03:04:14", "T03:04"), "line 3: .* has no seconds"),
        (QUAKES.replace("02-04T", "02-30T"), "line 4: .* no date"),
    ],
    ids=range(7),
)
def test_a_broken_row_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_quakeml_with_a_station_that_moved(save, tmp_path):
    obspy = pytest.importorskip("obspy")
    event, inventory = obspy.core.event, obspy.core.inventory
    when, quakes = obspy.UTCDateTime(2020, 1, 1), []
    for days in (0, 400):
        stream = event.WaveformStreamID("NC", "AAA")
        pick = event.Pick(
            time=when + 86400 * days + 2.5, waveform_id=stream, phase_hint="P", time_errors={"uncertainty": 0.1}
        )
        origin = event.Origin(time=when + 86400 * days, latitude=37.2, longitude=-121.5, depth=6500)
        quakes.append(event.Event(picks=[pick], origins=[origin]))
    event.Catalog(quakes).write(tmp_path / "events.xml", "QUAKEML")
    epochs = [
        inventory.Station("AAA", north, -121.6, 120, start_date=when + 86400 * days)
        for north, days in [(37.4, 300), (37.3, -9)]
    ]
    inventory.Inventory([inventory.Network("NC", epochs)]).write(tmp_path / "stations.xml", "STATIONXML")

    picks = formats.read_picks(tmp_path / "events.xml", tmp_path / "stations.xml")
    assert picks.table[["time", "error"]].to_numpy().tolist() == [[2.5, 0.1]] * 2
    assert picks.receivers["latitude"][picks.table["receiver"]].tolist() == [37.3, 37.4]
    assert picks.sources["depth"].tolist() == [6.5, 6.5]
    text = (tmp_path / "events.xml").read_text()
    assert "<pick " in text.splitlines()[picks.table["line"][1] - 1]
    with pytest.raises(InputError, match="as QuakeML"):
        formats.read_picks(save("cut.xml", text[:-200]))


def test_a_relocated_catalogue_keeps_its_errors_under_a_title(save):
    text = "Second run\n\nName,Depth (km),Latitude,Longitude,Shift Down,Error Down\na,5.5,30.25,100.5,0.125,0.25\n"
    assert formats.read_catalogue(save("a.csv", text))["error_down"].tolist() == [0.25]


@pytest.mark.parametrize("others", ["", "AAA,BBB,10,3.5\n"])
def test_a_velocity_with_no_source_is_named(read, others):
    with pytest.raises(InputError, match="line 2: the source is empty"):
        read(f"station1,station2,period,velocity\n,BBB,8,3.25\n{others}", STATIONS)


def test_quoted_cells_may_be_padded_and_two_lines_make_no_number(read):
    assert read('shot,sx,rx,t\n"A"  ,0,5,"9" \n').table["time"].tolist() == [9]
    with pytest.raises(InputError, match="line 2: the time is '1 2'"):
        read('sx,rx,t\n0,5,"1\n2"\n')


def test_a_long_row_among_many_short_ones_is_split(save):
    """Old versions of pandas overflow on some of these."""
    for width in range(20, 40):
        rows = read_rows(save("ragged", "1\n" * 12 + "1 " * width + "\n" + "1\n" * 7))
        assert rows.width.tolist() == [1] * 12 + [width] + [1] * 7
