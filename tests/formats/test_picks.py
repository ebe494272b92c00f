import json
import os
import re

import numpy as np
import pandas as pd
import pytest

from jaxsolvers import InputError, formats
from jaxsolvers.formats._usable import faults

from .samples import GTSRCE, OBSERVATIONS, PHASES, SAVED_AS, SGT, SRC_REC, STATIONS, SURVEYS, damaged, numbers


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
    picks = read(
        PHASES, STATIONS, differential=["# 101 102\nAAA 1.75 1.95 1.0 P\n", "# 101 102 0.01\nBBB -0.18 0.9 S\n"]
    )
    np.testing.assert_allclose(picks.table["time"], [1.75, 3.5, 1.95, -0.2, -0.19])
    assert picks.table["weight"].tolist() == [1, 0.5**2, 1, 1, 0.9**2]
    assert picks.table["other_source"].tolist() == [-1, -1, -1, 1, 1]
    assert faults(picks).tolist() == ["", "position not known", "", "", ""]


def test_an_empty_differential_file_is_refused(read):
    with pytest.raises(InputError, match="lags0 holds no differential times"):
        read(PHASES, STATIONS, differential=[""])


def test_tomodd_takes_its_events_from_a_list(read):
    picks = read(
        "# 101\nAAA 1.75 1.0 P\n", STATIONS, events="19991231 23595950 37.25 -121.5 6.5 2.0 0.1 0.2 0.05 101\n"
    )
    assert picks.sources["origin_time"][0] == pd.Timestamp("1999-12-31 23:59:59.5")


def test_nonlinloc_has_no_hypocentres(read):
    picks = read(OBSERVATIONS, GTSRCE)
    arrivals = picks.sources["origin_time"].to_numpy()[picks.table["source"]] + pd.to_timedelta(
        picks.table["time"], "s"
    )
    assert arrivals.tolist() == list(
        map(pd.Timestamp, ["2018-11-30 17:29:58.5", "2018-11-30 17:30:01.25", "2018-12-01 00:05:02.5"])
    )
    assert picks.table["weight"].tolist() == [1, 0.5, 1]
    np.testing.assert_allclose(picks.receivers[list(picks.axes)], [(-0.028, 61.25, -149.5), (-0.2, 61.5, -150.25)])
    assert set(faults(picks)) == {"event not located"}
    with pytest.raises(InputError, match=r"line 3: .*blank line between events"):
        read(OBSERVATIONS.replace("\n\n", "\n"), GTSRCE)


def test_a_distance_that_the_map_does_not_confirm_needs_an_option(read):
    text = "1 1980 1 1 0 5 1.2 0.0 10.0 6.0 1.8 2 ev\n1 1 A 0.0 11.0 7.0 P 125.0 18.5\n1 2 B 0.0 10.5 7.0 P 66.0 9.5\n"
    with pytest.raises(InputError, match=r"line 2: .*--columns distance,time"):
        read(text)
    assert read(text, columns="distance,time").table["time"].tolist() == [18.5, 9.5]
    assert read(text, columns="time,weight").table["time"].tolist() == [125, 66]


def test_a_damaged_event_line_is_not_taken_for_a_comment(read):
    with pytest.raises(InputError, match="line 4: the year is '2OOO'"):
        read(PHASES.replace("2000", "2OOO"), STATIONS)


@pytest.mark.parametrize("change", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("files", SURVEYS.values(), ids=SURVEYS)
def test_files_as_people_save_them(read, files, change):
    for found, expected in zip(numbers(read(*map(change, files))), numbers(read(*files))):
        np.testing.assert_array_equal(found, expected)


def test_names_in_another_encoding_are_refused_but_comments_are_not(read):
    assert len(read(f"# café\n{SRC_REC}".encode("cp1252"))) == 4
    with pytest.raises(InputError, match=r"line 3: .*UTF-8"):
        read(SRC_REC.replace("BBB", "BÖB").encode("cp1252"))
    with pytest.raises(InputError, match="UTF-16"):
        read(SRC_REC.encode("utf-16"))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (SGT.replace("0.0021", "0.0O21"), 11, "'0.0O21', which is not a number"),
        (SGT.replace("3 5 0", "3 6 0"), 11, "geophone is 6"),
        (SGT.replace("3 5 0", "0 5 0"), 11, "shot is 0"),
        (SGT.replace("3 5 0", "3  0").replace(" ", ";"), 11, "empty"),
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


@pytest.mark.parametrize("files", SURVEYS.values(), ids=SURVEYS)
def test_damaged_files_are_read_or_refused(read, files):
    rng, refused = np.random.default_rng(0), 0
    for trial in range(int(os.environ.get("TRIALS", 30))):
        texts = damaged(rng, files)
        texts[0] = texts[0][: rng.integers(len(texts[0]))] if trial % 10 == 0 else texts[0]
        try:
            report = read(*texts, using=formats.check)
            json.dumps(report.to_dict(), allow_nan=False)
            assert len(read(*texts)) == report.picks > 0
        except InputError:
            refused += 1
    assert 0 < refused < trial


@pytest.mark.parametrize(
    ("file", "stations", "counts"),
    [
        ("koenigsee_sgt/koenigsee.sgt", None, (15, 48, 714, 714)),
        ("gimli_refraction_sgt/example_topo.sgt", None, (27, 55, 641, 641)),
        ("gimli_refraction_sgt/example.sgt", None, (61, 80, 4880, 4587)),
        ("california_src_rec/src_rec_file_eg", None, (2501, 152, 19_885, 19_885)),
        ("california_src_rec/test_srcrec_a.dat", None, (5, 15, 41, 41)),
        ("california_src_rec/test_srcrec_b.dat", None, (5, 45, 67, 67)),
        ("calaveras_hypodd/Calaveras.pha", "station.dat", (308, 397, 13_769, 13_739)),
        ("amatrice_hypodd/phase.P4PS6.20161018", "station.dat", (2635, 76, 82_478, 57_643)),
        ("alaska_nonlinloc/2018-11-30-mww70-southern-alaska.obs", "station_coordinates.txt", (7, 69, 274, 265)),
        ("quakeml_sample/nlloc.qml", None, (1, 5, 5, 0)),
    ],
)
def test_real_files(data, file, stations, counts):
    path = data / "field" / file
    found = formats.check(path, stations and path.with_name(stations))
    assert (found.sources, found.receivers, found.picks, found.usable) == counts


def test_a_real_file_whose_names_are_wrong(data):
    path = data / "field/arrenaes_crosshole/AM13_data.eas"
    with pytest.raises(InputError, match="Sx, Sy, Sz, Rx, Ry, Rz do not give"):
        formats.check(path)
    found = formats.check(path, columns="sx,sdepth,rx,rdepth,time/ns,error")
    assert (found.sources, found.receivers, found.picks, found.usable) == (45, 45, 702, 702)


def test_listed_hypocentres_replace_others_and_keep_the_arrivals(data):
    folder = data / "field/calaveras_hypodd"
    files = folder / "Calaveras.pha", folder / "station.dat"
    old, new = formats.read_picks(*files), formats.read_picks(*files, events=folder / "hypoDD.reloc")
    reference = np.loadtxt(folder / "hypoDD.reloc", usecols=(0, 3))
    np.testing.assert_array_equal(
        new.sources.set_index("name")["depth"][reference[:, 0].astype(int).astype(str)], reference[:, 1]
    )
    later = (new.sources["origin_time"] - old.sources["origin_time"]).dt.total_seconds().to_numpy()
    np.testing.assert_allclose(new.table["time"] + later[new.table["source"]], old.table["time"], atol=1e-9)

    folder = data / "field/alaska_nonlinloc"
    picks = formats.read_picks(next(folder.glob("*.obs")), events=folder / "alaska.sum.grid0.loc.hyp")
    assert (picks.sources["latitude"][0], picks.table["time"][1]) == (61.335856, pytest.approx(37.04 - 29.073014))


def test_files_past_the_limits_are_refused_with_their_size(tmp_path, monkeypatch, read):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(5 * 10**9)
    with pytest.raises(InputError, match=r"5\.0 GB and would need about 40 GB"):
        formats.read_picks(tmp_path / "huge")
    monkeypatch.setattr("jaxsolvers.formats._text._files.MOST_LINES", 10)
    with pytest.raises(InputError, match="has 12 lines"):
        read(SGT)


def test_src_rec_of_differences_alone_is_recognised(tmp_path):
    rows = ["0 2020 1 1 0 0 0 32 103 20 6 1 far", "0 0 A 30 100 0 1 B 30.2 100.1 0 P,cs 1.25 1"]
    (tmp_path / "a.dat").write_text("\n".join(rows))
    assert formats.read_picks(tmp_path / "a.dat").table[["other_receiver", "time"]].values.tolist() == [[1, 1.25]]
