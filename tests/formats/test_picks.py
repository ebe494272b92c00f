import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from jaxsolvers import InputError, formats
from jaxsolvers.tomography._survey import faults

SGT = """5 # positions
#x z
0 1.5
0 1.5
2 1.25
2 1.25
4 1.5
3 # picks
#s g t
1 5 0.004
3 5 0.0021
5 1 0.0042
"""
SRC_REC = """0 2020 1 2 3 4 5.5 35.1 -120.2 8.5 2.1 3 first 2.0
0 0 AAA 35.3 -120.1 250.0 P 4.25
0 1 BBB 35.0 -120.5 -164.0 S 8.5 0.5
0 0 AAA 35.3 -120.1 250.0 1 second 35.2 -120.3 6.0 P,cr 0.75
1 2020 1 3 3 4 5.5 35.2 -120.3 6.0 2.1 1 second
1 0 AAA 35.3 -120.1 250.0 1 BBB 35.0 -120.5 -164.0 P,cs -1.5 0.25
"""
PHASES = """# 1999 12 31 23 59 59.5 37.25 -121.5 6.5 2.0 0.1 0.2 0.05 101
AAA 1.75 -1.0 P
ZZZ 3.5 0.5 S
# 2000 1 1 0 0 0.5 37.26 -121.51 7.5 2.0 0.1 0.2 0.05 102 E
AAA 1.95 1.0 P EH
"""
STATIONS = "AAA 37.3 -121.6 120.5\nBBB 37.1 -121.4\n"

SAVED_AS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs and blank lines": lambda text: text.replace(" ", "\t").replace("\n", "\n\n"),
    "title": lambda text: "Survey of the café's field\n" + text.rstrip(),
    "commas": lambda text: text.replace(" ", ",").replace("\n", ",,\n"),
    "decimal commas": lambda text: text.replace(" ", ";").replace(".", ","),
    "upper case": str.upper,
}


@pytest.fixture
def read(tmp_path):
    def read(text, stations=None, **more):
        def saved(name, content):
            (tmp_path / name).write_bytes(content.encode())
            return tmp_path / name

        files = {name: saved(name, content) for name, content in more.items()}
        differential = [files.pop(name) for name in ("ct", "cc") if name in files]
        return formats.read_picks(
            saved("picks", text), stations and saved("stations", stations), differential=differential, **files
        )

    return read


def numbers(picks):
    frames = picks.sources[list(picks.axes)], picks.receivers[list(picks.axes)], picks.table.select_dtypes("number")
    return [frame.drop(columns="line", errors="ignore").to_numpy(float) for frame in frames]


def test_sgt_indices_do_not_shift_over_repeated_positions(read):
    picks = read(SGT)
    first = picks.table.iloc[0]
    assert picks.receivers["x"][first["receiver"]] - picks.sources["x"][first["source"]] == 4
    assert (first["time"], first["line"]) == (0.004, 10)


@pytest.mark.parametrize(("name", "sign"), [("y", 1), ("z", 1), ("depth", -1)])
def test_height_or_depth(read, name, sign):
    assert read(SGT.replace("#x z", f"#x {name}")).sources["z"][0] == sign * 1.5


def test_sgt_columns_are_found_by_name(read):
    picks = read("2\n# x y z\n0 5 1\n3 5 2\n2\n# valid g t/ms err/s s\n1 2 4.5 0.001 1\n0 1 4.5 0 2\n0\n")
    assert (picks.axes, picks.time_unit) == (("x", "z"), "ms")
    assert picks.table.loc[0, ["source", "receiver", "time", "error"]].tolist() == [0, 1, 4.5, 1]
    assert picks.table["fault"].tolist() == ["", "marked invalid"]
    assert read("3\n#x y z\n0 0 1\n3 5 2\n0 9 0\n1\n#s g t\n1 2 0.1").axes == ("x", "y", "z")


def test_src_rec_with_differential_rows(read):
    picks = read(SRC_REC)
    np.testing.assert_allclose(picks.receivers["depth"], [-0.25, 0.164])
    assert picks.sources["origin_time"][0] == pd.Timestamp("2020-01-02 03:04:05.5")
    expected = [[0, 0, 4.25, 2, -1, -1], [0, 1, 8.5, 1, -1, -1], [0, 0, 0.75, 2, 1, 0], [1, 0, -1.5, 0.25, 1, 1]]
    assert (
        picks.table[["source", "receiver", "time", "weight", "other_source", "other_receiver"]].to_numpy().tolist()
        == expected
    )


def test_older_src_rec_has_a_distance_before_the_time(read):
    picks = read("1 1980 1 1 0 5 1.2 0.0 10.0 6.0 1.8 1 ev\n1 1 CI PTD 0.0 11.0 7.0 P 111.2 18.5\n")
    assert (picks.table["time"][0], picks.receivers["name"][0]) == (18.5, "CI_PTD")


def test_hypodd_with_differential_files(read):
    picks = read(PHASES, STATIONS, ct="# 101 102\nAAA 1.75 1.95 1.0 P\n", cc="# 101 102 0.01\nBBB -0.18 0.9 S\n")
    np.testing.assert_allclose(picks.table["time"], [1.75, 3.5, 1.95, -0.2, -0.19])
    assert picks.table["weight"].tolist() == [1, 0.5, 1, 1, 0.9]
    assert picks.table["other_source"].tolist() == [-1, -1, -1, 1, 1]
    assert faults(picks).tolist() == ["", "position not known", "", "", ""]


def test_tomodd_takes_its_events_from_a_list(read):
    picks = read(
        "# 101\nAAA 1.75 1.0 P\n", STATIONS, events="19991231 23595950 37.25 -121.5 6.5 2.0 0.1 0.2 0.05 101\n"
    )
    assert picks.sources["origin_time"][0] == pd.Timestamp("1999-12-31 23:59:59.5")


@pytest.mark.parametrize("change", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("files", [(SGT,), (SRC_REC,), (PHASES, STATIONS)], ids=["sgt", "src_rec", "hypodd"])
def test_files_as_people_save_them(read, files, change):
    for found, expected in zip(numbers(read(*map(change, files))), numbers(read(*files))):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (SGT.replace("0.0021", "0.0O21"), 11, "'0.0O21', which is not a number"),
        (SGT.replace("3 5 0", "3 6 0"), 11, "geophone is 6"),
        (SGT.replace("3 5 0", "0 5 0"), 11, "shot is 0"),
        (SGT.replace("3 5 0", "3;;0"), 11, "empty"),
        (SGT.replace("3 #", "4 #"), 8, "ends after 3"),
        (SGT.replace("3 #", "2 #"), 12, "more follow"),
        (SGT.replace("5 #", "6 #"), 8, "expected 2 values"),
        (SGT.replace("5 #", "5000000000 #"), 1, "number of positions"),
        (SGT + "x" * 20_000, 13, "limited to 10,000"),
        (SRC_REC.replace("2.1 3", "2.1 4"), 1, "declares 4 rows"),
        (SRC_REC.replace("2.1 3", "2.1 1"), 3, "too few rows"),
        (SRC_REC.replace("35.1 -120.2", "-120.2 35.1"), 1, "latitude"),
        (SRC_REC.replace("2020 1 3", "2020 2 30"), 5, "no date"),
    ],
    ids=range(13),
)
def test_a_broken_line_is_named(read, text, line, cause):
    with pytest.raises(InputError, match=f"picks, line {line}: .*{re.escape(cause)}"):
        read(text)


@pytest.mark.parametrize("files", [(SGT,), (SRC_REC,), (PHASES, STATIONS)], ids=["sgt", "src_rec", "hypodd"])
def test_damaged_files_are_read_or_refused(read, files):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(200):
        damaged = [re.split(r"([ \n])", text) for text in files]
        for _ in range(rng.integers(1, 4)):
            words = damaged[rng.integers(len(files))]
            words[rng.integers(len(words))] = rng.choice(
                ["", "\n", "#", "-1", "nan", "1e999", "x", "1e30", ";", "²", "0"]
            )
        try:
            assert len(read(*map("".join, damaged))) > 0
        except InputError:
            refused += 1
    assert 50 < refused < 200


def test_model_tables(tmp_path):
    (tmp_path / "layers").write_text("# top vp vp/vs\n0 5.0 2.0\n4 6.0 1.5\n")
    layers = formats.read_model(tmp_path / "layers")
    np.testing.assert_allclose(np.interp([1, 3.9, 4.1], layers["depth"], layers["velocity_s"]), [2.5, 2.5, 4])
    (tmp_path / "ramp").write_text("Depth;Velocity\n0;500,5\n10;1500\n5;2000\n")
    with pytest.raises(InputError, match="line 4: depths must not decrease"):
        formats.read_model(tmp_path / "ramp")


def test_models_carry_a_version(tmp_path):
    model = xr.Dataset({"velocity": ("x", [1.0, np.nan])}, {"x": [0.0, 1.0]})
    formats.write_model(model, tmp_path / "a.nc")
    xr.testing.assert_identical(formats.read_model(tmp_path / "a.nc"), model.assign_attrs(format_version=1))
    model.assign_attrs(format_version=2).to_netcdf(tmp_path / "b.nc")
    with pytest.raises(InputError, match="format version 2"):
        formats.read_model(tmp_path / "b.nc")


@pytest.mark.parametrize(
    ("file", "stations", "read_count", "usable"),
    [
        ("koenigsee_sgt/koenigsee.sgt", None, 714, 714),
        ("gimli_refraction_sgt/example.sgt", None, 4880, 4587),
        ("california_src_rec/src_rec_file_eg", None, 19_885, 19_885),
        ("calaveras_hypodd/Calaveras.pha", "calaveras_hypodd/station.dat", 13_769, 13_739),
    ],
)
def test_real_files(data, file, stations, read_count, usable):
    picks = formats.read_picks(data / "field" / file, stations and data / "field" / stations)
    assert (len(picks), np.count_nonzero(faults(picks) == "")) == (read_count, usable)
