"""Records are joined by id, else by time, and never by order; and their flags are honoured."""

import numpy as np
import pandas as pd
import pytest

from jaxsolvers import InputError, formats

from .network import EVENTS, LIST, PICKS, STATIONS, assert_true_paths, location, observations, paths, phases

OBSERVED = "\n".join(map(observations, range(3)))


def depths(picks):
    """Of each event's first pick."""
    return paths(picks)[::5, 0]


@pytest.mark.parametrize("stations", [LIST, None], ids=["placed", "unplaced"])
def test_a_missing_location_is_not_filled_by_the_next(read, stations):
    np.testing.assert_equal(depths(read(OBSERVED, stations, events=location(2) + location(0))), [6, np.nan, 4])


def test_an_origin_that_the_distances_rule_out_is_not_taken(read):
    np.testing.assert_equal(depths(read(observations(1), LIST, events=location(0))), [np.nan])


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_a_catalogue_does_not_matter(read, seed):
    order = np.random.default_rng(seed).permutation(3)
    assert_true_paths(read(OBSERVED, LIST, events="".join(map(location, order))))
    # These ids are in the wrong order, and the picks have none.
    assert_true_paths(read(OBSERVED, LIST, events=EVENTS.iloc[order].assign(id=[1, 2, 3]).to_csv(index=False)))
    assert_true_paths(read(phases().replace(" 9.0 ", " 20 "), LIST, events="".join(map(location, order))))


def test_ids_come_before_times(read):
    text = "".join(f"PUBLIC_ID ev{k}\nQUALITY Pmax -1\nPHASE ID Ins\n{observations(k)}" for k in range(2))
    picks = read(text, LIST, events=location(0, more="PUBLIC_ID ev1\n") + location(1, more="PUBLIC_ID ev0\n"))
    assert (depths(picks).tolist(), picks.sources["name"].tolist()) == ([9, 6], ["ev0", "ev1"])


def test_hypodd_reads_ids_as_numbers_and_skips_pairs_outside_its_catalogue(read):
    lags = "# 1 02\nST1 3 2 1 P\n# 1 99 0\nST1 0.1 1 P\nST2 0.1 1 P\n"
    report = read(phases(["000001", "2", "3"]), LIST, differential=[lags], using=formats.check)
    assert (report.sources, report.usable, report.left_out) == (3, 16, {"event not in the catalogue": 2})
    assert [(p.kind, p.lines) for p in report.problems] == [("missing source", (4, 5))]


def test_rejected_locations_and_deleted_events(read):
    picks = read(OBSERVED, LIST, events=location(0) + location(1, "REJECTED") + location(2, "ABORTED"))
    np.testing.assert_equal(depths(picks), [6, np.nan, np.nan])
    assert "marks 2 of its locations as rejected" in picks.notes[0]
    events = EVENTS.assign(id=[1, 2, 3], status=["reviewed", "deleted", "automatic"]).to_csv(index=False)
    assert read(phases(), LIST, events=events, using=formats.check).left_out == {"event was deleted": 5}


def test_picks_that_a_table_flags(read):
    picks = read("sx,rx,t,valid,status\n0,1,1,TRUE,\n0,2,2,false,\n0,3,3,1,Rejected\n")
    assert picks.table["fault"].tolist() == ["", "marked invalid", "rejected"]
    assert read("sx,rx,t,keep\n0,1,1,T\n0,2,2,F\n").table["fault"].tolist() == ["", "marked invalid"]
    assert read("sx,rx,t,deleted\n0,1,1,\n0,2,2,yes\n").table["fault"].tolist() == ["", "rejected"]


def test_events_that_a_table_flags(read):
    events = EVENTS.assign(id=[1, 2, 3], deleted=["", "yes", ""], valid=[1, 1, 0])
    picks = read("\n".join(map(observations, range(3))), LIST, events=events.to_csv(index=False))
    assert picks.table["fault"][::5].tolist() == ["", "event was deleted", ""]
    assert np.isnan(paths(picks)[::5, 0]).tolist() == [False, False, True]


def test_an_event_of_minus_one_is_none(read):
    table = PICKS.assign(event=PICKS["event"] - 1)[["event", "name", "arrival"]]
    picks = read(table.to_csv(header=["cluster id", "station", "time"], index=False), LIST, columns="event=1")
    assert picks.table["fault"][::5].tolist() == ["not associated with an event", "", ""]


def test_nonlinloc_files_of_every_kind(read):
    assert_true_paths(
        read("".join(location(k, more=f"PHASE ID\n{observations(k)}END_PHASE\n") for k in range(3)), LIST)
    )
    assert read(observations(0) + "!END_EVENT\n" + observations(1)).table["source"].tolist() == [0] * 5 + [1] * 5
    graded = read(observations(0, "QUAL 1").replace("QUAL 1", "QUAL 4", 1)).table
    assert (graded["weight"].tolist(), graded["error"].count()) == ([0] + [0.25] * 4, 0)
    with pytest.raises(InputError, match="line 3: with TRANSFORM NONE"):
        read(OBSERVED, LIST, events=location(0, more="TRANSFORM NONE\n"))


def test_a_locations_weights_do_not_repeat_its_errors(read):
    phase_lines = [
        f"{line} > 2.5 0.1 {weight}\n" for line, weight in zip(observations(0).splitlines(), (2.05, 0.41, 0))
    ]
    table = read(location(0, more="".join(phase_lines)), LIST).table
    assert table[["error", "weight"]].values.tolist() == [[0.05, 1]] * 3
    assert table["fault"].tolist() == ["", "", "not used in its location"]


def test_a_catalogue_whose_times_are_not_understood_is_refused(read):
    with pytest.raises(InputError, match="'YYY/MM/DD' is not understood"):
        read(
            observations(0), LIST, events="#YYY/MM/DD HH:mm:SS.ss LAT LON DEPTH EVID\n2024/03/05 10:00:00.5 46 8 6 1\n"
        )


def test_growclusts_lists_of_events(read):
    events = list(EVENTS.itertuples())
    starts = [f"{e.time:%Y %m %d %H %M %S.%f}" for e in events]
    places = [f"{e.latitude} {e.longitude} {e.depth} 2.0" for e in events]
    moved = phases().replace(" 9.0 ", " 20 ")
    assert_true_paths(read(moved, LIST, events="".join(f"{starts[k]} {places[k]} 0 0 0 {k + 1}\n" for k in (1, 0))))
    assert_true_paths(read(moved, LIST, events=f"{starts[1]} 2 {places[1]}{' 1' * 14}\n"))


def test_epochs_and_channels_of_fdsn_text(read):
    head = "#Network | Station | Latitude | Longitude | Elevation | SiteName | StartTime | EndTime\n"
    rows = [
        f"XX|{s.name}|{s.latitude}|{s.longitude}|{s.elevation}|A Hill, 2|2020-01-01T00:00:00|\n"
        for s in STATIONS.itertuples()
    ]
    assert_true_paths(
        read(phases(), head + "XX|ST1|40|8|0|Old|2001-01-01T00:00:00|2019-12-31T23:59:59\n" + "".join(rows))
    )
    head = "#Network|Station|Location|Channel|Latitude|Longitude|Elevation|Depth|SensorDescription|StartTime|EndTime\n"
    rows = ["XX|ST1|00|HHZ|46|8|-1300|1500|A|2020-01-01|\n", "XX|ST1|10|HNZ|46|8|200|0|B|2020-01-01|\n"]
    picks = read("event,station,time\n1,XX.ST1.10.HN,2\n1,XX.ST1.00,2\n1,YY.ST1,2\n", head + "".join(rows))
    np.testing.assert_equal(paths(picks)[:, 3], [-0.2, 1.3, np.nan])


def test_several_files_of_earthquakes(save):
    stations = save("stations", LIST)
    files = [save("a", phases([1, None, None])), save("b", phases([None, 2, 3]))]
    picks = formats.read_picks(files, stations, differential=save("lags", "# 1 3 0\nST1 0.5 1 P\n"))
    assert_true_paths(picks)
    assert picks.table[["source", "other_source"]].iloc[-1].tolist() == [0, 2]

    picks = formats.read_picks([save(f"{k}.obs", observations(k)) for k in range(3)], stations)
    assert (picks.sources["name"].tolist(), len(picks.receivers)) == (["1", "2", "3"], 5)

    table = PICKS[["event", "name", "arrival"]].rename(columns={"name": "station"})
    picks = formats.read_picks([save(str(k), table[k::2].to_csv(index=False)) for k in (0, 1)], stations)
    arrivals = picks.sources["origin_time"].to_numpy()[picks.table["source"]] + pd.to_timedelta(
        picks.table["time"], "s"
    )
    assert len(picks.sources) == 3 and sorted(arrivals.dt.round("ms")) == sorted(PICKS["arrival"])
    with pytest.raises(InputError, match="given twice"):
        formats.read_picks([files[0], files[0]], stations)


def test_several_files_of_shots_in_other_units(save):
    first = save("a.csv", "sx,rx,time (ms),error\n0,5,10,1\n0,10,20,1\n")
    picks = formats.read_picks([first, save("b.sgt", "2\n# x/km z/km\n0.005 0\n0.02 0\n1\n# s g t\n2 1 0.03\n")])
    assert picks.receivers["x"].tolist() == [0, 5, 10, 20] and picks.receivers["name"].is_unique
    assert picks.table[["source", "receiver", "time"]].values.tolist() == [[0, 1, 10], [0, 2, 20], [3, 1, 30]]
    with pytest.raises(InputError, match="is in x, z"):
        formats.read_picks([first, save("c.pha", phases())])


def test_hayward(data):
    folder = data / "files/hayward"
    report = formats.check(folder / "El16.pha", folder / "station.dat", differential=folder / "dt.cc")
    ids = {line.split()[-1] for line in (folder / "El16.pha").read_text().splitlines() if line[0] == "#"}
    blocks = [block.splitlines() for block in (folder / "dt.cc").read_text().split("#")[1:]]
    outside = sum(len(block) - 1 for block in blocks if not set(block[0].split()[:2]) <= ids)
    assert (report.sources, report.left_out["event not in the catalogue"]) == (16, outside)
