import numpy as np
import pandas as pd
import pytest

from jaxsolvers import InputError, formats

from .samples import PHASES, STATIONS, SURVEYS

NAMES = ["A", "é ü", "=1+1", "007", "1E5", "a,b;c", "#x", "'q", "MAR1", '"', "NA", "-2"]


def random_picks(rng, axes, surface_waves=False):
    earthquakes, count = "latitude" in axes, 30

    def places():
        values = rng.uniform((0, -60, -170), (9, 60, 170), (6, 3))[:, : len(axes)]
        return pd.DataFrame(values, columns=list(axes)).assign(name=rng.permutation(NAMES)[:6])

    sources, ends = places(), rng.integers(5, size=(4, count))
    table = {"source": ends[0], "receiver": ends[1], "time": rng.uniform(0, 30, count)}
    table["error"] = np.where(rng.random(count) < 0.5, np.nan, rng.random(count))
    table |= {"weight": rng.random(count), "phase": rng.choice(["P", "S", "Pn", "PmP"], count)}
    table["fault"] = rng.choice(["", "", "marked invalid", "outside the box"], count)
    if earthquakes:
        dates = np.datetime64("2020-01-01") + rng.integers(10**14, size=6).astype("timedelta64[us]")
        sources = sources.assign(origin_time=dates, magnitude=[1.5, np.nan, 2, 3, 4, 5])
        kind = rng.integers(3, size=count)
        table["other_source"] = np.choose(kind, [-1, ends[0], (ends[0] + 1) % 5])
        table["other_receiver"] = np.choose(kind, [-1, ends[3], ends[1]])
    if surface_waves:
        chosen = (rng.random(count) < 0.3) & (table.get("other_source", -1) < 0)
        table["phase"] = np.where(chosen, rng.choice(["Rayleigh", "Love"], count), table["phase"])
        table["period"] = np.where(chosen, rng.uniform(1, 50, count), np.nan)
        table |= {"kind": rng.choice(["phase", "group"], count), "mode": chosen * rng.integers(3, size=count)}
    table["time"][0] = np.nan
    units = ("km", "s") if earthquakes else (rng.choice(["m", "km", "ft"]), rng.choice(["s", "ms", "ns"]))
    units = (units[0], "s") if surface_waves else units
    return formats.Picks(sources, places(), table, axes, *map(str, units))


def spelt_out(picks):
    """A row for each pick, with its ends in place of their numbers."""
    table = picks.table.reindex(columns=["time", "error", "weight", "phase", "fault", "period", "kind", "mode"])
    for end in ("source", "receiver", "other_source", "other_receiver"):
        frame = getattr(picks, f"{end.removeprefix('other_')}s")
        frame = frame.reindex(columns=["name", *picks.axes, *["origin_time", "magnitude"] * (end == "source")])
        table = table.join(frame.reindex(picks.table[end]).reset_index(drop=True).add_prefix(end))
    return table.sort_values("time", ignore_index=True, kind="stable")


@pytest.mark.filterwarnings("ignore:.*fits (one wave|all rows)")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("suffix", "axes"),
    [(suffix, axes) for suffix in (".sgt", ".csv") for axes in [("x", "z"), ("x", "y", "z")]]
    + [(suffix, ("depth", "latitude", "longitude")) for suffix in (".dat", ".csv")],
)
def test_random_picks_come_back_whole(tmp_path, suffix, axes, seed):
    picks = random_picks(np.random.default_rng(seed), axes, surface_waves=suffix == ".csv" and seed > 0)
    formats.write_picks(picks, tmp_path / f"picks{suffix}")
    back = formats.read_picks(tmp_path / f"picks{suffix}")
    assert (back.axes, back.length_unit, back.time_unit) == (picks.axes, picks.length_unit, picks.time_unit)
    pd.testing.assert_frame_equal(spelt_out(back), spelt_out(picks), check_dtype=False, rtol=1e-13)
    assert set(back.sources["name"]) >= set(picks.sources["name"])


@pytest.mark.parametrize("files", SURVEYS.values(), ids=SURVEYS)
def test_csv_holds_every_format(read, tmp_path, files):
    formats.write_picks(read(*files), tmp_path / "a.csv")
    pd.testing.assert_frame_equal(
        spelt_out(formats.read_picks(tmp_path / "a.csv")), spelt_out(read(*files)), check_dtype=False
    )


def test_origins_at_midnight_come_back(read, tmp_path):
    picks = read(PHASES.replace("23 59 59.5", "0 0 0").replace("0 0 0.5", "0 0 0"), STATIONS)
    formats.write_picks(picks, tmp_path / "a.csv")
    text = (tmp_path / "a.csv").read_text()
    for written in (text, text.replace(" 00:00:00.000000", "")):  # The second is as 0.1.0 wrote it.
        assert read(written).sources["origin_time"].tolist() == picks.sources["origin_time"].tolist()


def test_sgt_keeps_short_decimals_through_a_change_of_unit(read, tmp_path):
    formats.write_picks(read("sx (ft),rx,t (ms)\n0.1,7.3,9.7\n"), tmp_path / "a.sgt")
    picks = formats.read_picks(tmp_path / "a.sgt")
    assert (picks.receivers["x"].tolist(), picks.table["time"].tolist()) == ([0.1, 7.3], [9.7])


def test_sgt_lists_a_place_once_for_a_shot_and_a_geophone(tmp_path):
    ends = {"name": ["S"], "x": 2.0, "z": 0.0}, {"name": ["A", "B"], "x": [0.0, 2.0], "z": 0.0}
    picks = formats.Picks(*ends, {"source": 0, "receiver": [0, 1], "time": [0.5, 0.0]}, ("x", "z"))
    formats.write_picks(picks, tmp_path / "a.sgt")
    assert (tmp_path / "a.sgt").read_text().startswith("2 ")
    pd.testing.assert_frame_equal(
        spelt_out(formats.read_picks(tmp_path / "a.sgt")), spelt_out(picks), check_dtype=False
    )


def test_nothing_is_dropped_or_replaced_unasked(read, tmp_path):
    picks, path = read(PHASES, STATIONS), tmp_path / "a.dat"
    with pytest.raises(InputError, match=r"1 of the 3 picks .* --drop-unplaced"):
        formats.write_picks(picks, path)
    with pytest.warns(UserWarning, match="1 of the 3"):
        formats.write_picks(picks, path, drop_unplaced=True)
    with pytest.raises(InputError, match="exists already"):
        formats.write_picks(picks, path, format="table")
    with pytest.raises(InputError, match="neither earthquakes"):
        formats.write_picks(formats.read_picks(path), path, format="sgt", overwrite=True)
    assert len(formats.read_picks(path)) == 2


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    receivers = {"name": ["=1+1", "@A", "007", "1E5", "SEP1", "C=D", "12"], "x": -1.5, "z": 0.0}
    table = {"source": 0, "receiver": range(7), "time": 1.0}
    formats.write_picks(formats.Picks({"x": [0.0], "z": [0.0]}, receivers, table, ("x", "z")), tmp_path / "a.csv")
    cells = pd.read_csv(tmp_path / "a.csv", dtype=str)
    assert cells["receiver"].tolist() == ["'=1+1", "'@A", "'007", "'1E5", "'SEP1", "C=D", "12"]
    assert set(cells["receiver_x/m"]) == {"-1.5"}
