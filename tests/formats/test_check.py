import re

import numpy as np
import pytest

from jaxsolvers import formats

from .network import LIST, PICKS, phases
from .samples import PHASES, SGT, SRC_REC, STATIONS


def line_survey(change=lambda shot, geophone, time: time, header="s g t"):
    """Five sensors 10 m apart at 1,000 m/s, each shot at the others. Picks start on line 10."""
    pairs = [(s, g) for s in range(1, 6) for g in range(1, 6) if s != g]
    picks = "".join(f"{s} {g} {change(s, g, abs(s - g) / 100)}\n" for s, g in pairs)
    return "5\n#x z\n" + "".join(f"{10 * k} 0\n" for k in range(5)) + f"20\n#{header}\n{picks}"


def earthquake(depth=8.0, east=-120.0, height=1.0, scale=1.0):
    rows = [f"0 {k} S{k} {35 + k / 10} {east if k == 3 else -120} {height * (300.5 + k)} P" for k in range(1, 5)]
    rows = [f"{row} {scale * np.hypot(11.1 * k, 8) / 6:.3f}\n" for k, row in enumerate(rows, 1)]
    return f"0 2020 1 2 3 4 5.5 35 -120 {depth} 2.1 4 ev\n" + "".join(rows)


@pytest.fixture
def problems(read):
    def problems(*files, **options):
        return {problem.kind: problem for problem in read(*files, using=formats.check, **options).problems}

    return problems


def test_clean_files_have_no_problems(problems, read):
    assert problems(line_survey()) == problems(earthquake()) == {}
    assert problems(line_survey(lambda s, g, t: 1000 * t, "s g t/ms")) == {}
    report = read(SRC_REC, using=formats.check)
    assert (report.sources, report.receivers, report.picks, report.differential) == (2, 2, 4, 2)
    assert report.extent["time"] == (4.25, 8.5)


@pytest.mark.parametrize(
    ("time", "kind", "lines"),
    [
        (0, "zero time", (11,)),
        (-0.02, "negative time", (11,)),
        ("nan", "missing time", (11,)),
        (2.0, "impossible speed", (11,)),
        (0.2, "unlikely speed", (11,)),
        (0.03, "reciprocal times", (11, 18)),
        ("0.O2", "bad value", (11,)),
    ],
)
def test_a_bad_time_is_found_on_its_line(problems, time, kind, lines):
    assert problems(line_survey(lambda s, g, t: time if (s, g) == (1, 3) else t))[kind].lines == lines


@pytest.mark.parametrize(
    ("times", "placeholders"),
    [
        ([0, 0.4, 3, 5], 0),  # The origin time is late, and the nearest arrival falls on it.
        ([-0.3, 0, 3, 5], 0),
        ([0, 3.9, 5.7, 7.5], 1),
        ([0.2, 0.4, 3, 0], 1),
        ([0, 0, 0, 0], 4),
    ],
)
def test_an_events_time_of_zero_is_kept_only_among_its_earliest_arrivals(read, times, placeholders):
    header, *rows = earthquake().splitlines()
    text = "\n".join([header, *(f"{row.rpartition(' ')[0]} {time}" for row, time in zip(rows, times))])
    report = read(text, using=formats.check)
    assert report.left_out.get("time is zero", 0) == placeholders
    assert ("zero time" in {problem.kind for problem in report.problems}) == bool(placeholders)


def test_every_bad_line_is_listed_and_counted(read):
    report = read(SGT.replace("0.004\n", "x\n").replace("0.0042", "y").replace("3 5 ", "3 9 "), using=formats.check)
    assert sorted(problem.lines for problem in report.problems) == [(10, 12), (11,)]
    assert (report.picks, report.usable) == (3, 0)


def test_a_p_and_an_s_are_not_repeats(problems):
    head = PHASES.splitlines()[0]
    assert "repeated picks" not in problems(f"{head}\nAAA 5.0 1 P\nAAA 5.2 1 S\n", STATIONS)
    assert problems(f"{head}\nAAA 5.0 1 P\nBBB 5.1 1 P\naaa 5.2 1 Pg\n", STATIONS)["repeated picks"].lines == (2, 4)
    assert problems(f"{head}\nAAA 5.0 1 P\nAAA 4.2 1 S\n", STATIONS)["S before P"].lines == (3,)


def test_missing_stations_are_named(problems):
    assert "ZZZ" in str(problems(PHASES, STATIONS)["missing station"])
    assert problems(PHASES)["missing station"].lines == (2, 3, 5)


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        (line_survey(lambda s, g, t: 1000 * t), "likely unit", "times in ms"),
        (line_survey(lambda s, g, t: -t), "likely sign", "negative"),
        (earthquake(scale=1000), "likely unit", "times in ms"),
        (earthquake(depth=-8), "likely sign", "positive downwards"),
        (earthquake(depth=800), "likely unit", "depths in m"),
        (earthquake(east=120), "likely sign", "S3 would make sense if the sign of their longitudes"),
        (earthquake(height=-1), "likely sign", "positive upwards"),
        (earthquake(height=1e-3), "likely unit", "elevations in km"),
    ],
    ids=range(8),
)
def test_mistakes_of_unit_or_sign(read, text, kind, words):
    assert any(p.kind == kind and words in p.message and p.lines for p in read(text, using=formats.check).problems)


def test_an_ambiguous_layout_is_a_problem_not_a_refusal(read):
    report = read("event,station,time\n1,AAA,01/02/2024 10:00:00.5\n", STATIONS, using=formats.check)
    assert (report.picks, report.problems[0].kind) == (1, "ambiguous layout")


def test_a_trigger_delay(problems):
    assert "50 ms late" in problems(line_survey(lambda s, g, t: t + 0.05))["likely clock"].message
    at_the_shots = "sx,rx,time (ms)\n" + "".join(
        f"{s},{g},{abs(s - g) + 8 * (s == 0)}\n" for s in (0, 30) for g in (0, 10, 20, 30)
    )
    found = problems(at_the_shots)["likely clock"]
    assert "1 of the 2 shots start 8 ms late" in found.message and found.lines == (2, 3, 4, 5)
    # Head waves under a few metres of soil are late too.
    assert problems(line_survey(lambda s, g, t: t / 3 + 0.012)) == {}


@pytest.mark.parametrize(
    ("shift", "words"), [(-86_400, "a day short"), (86_400, "a day too long"), (1.7e9, "Unix times")]
)
def test_a_wrong_clock(problems, shift, words):
    found = problems(phases(change=lambda pick: pick.time + shift * (pick.event > 0)), LIST)
    assert words in found["likely clock"].message and len(found["likely clock"].lines) == 10
    assert not {"likely unit", "likely sign"} & set(found)


@pytest.mark.parametrize("with_picks", [True, False])
def test_lags_of_the_wrong_sign(problems, with_picks):
    times = PICKS.set_index(["event", "name"])["time"]
    text = phases() if with_picks else re.sub(r"ST[2-5] .*\n", "", phases())
    for sign in (1, -1):
        pairs = [(a, b, sign * (times[a] - times[b])) for a, b in ((0, 1), (1, 2))]
        lags = "".join(
            f"# {a + 1} {b + 1} 0\n" + "".join(f"{k} {x} 1 P\n" for k, x in lag.items()) for a, b, lag in pairs
        )
        assert list(problems(text, LIST, differential=[lags])) == ["likely sign"] * (sign < 0)


@pytest.mark.parametrize(("late", "hint"), [(36_000.5, "count from midnight"), (-7200, "time zones")])
def test_clocks_that_are_hours_out(problems, late, hint):
    found = problems(phases((1, None, None), lambda pick: pick.time + late), LIST)
    assert hint in found["likely clock"].message and "likely unit" not in found


def test_infinite_times_are_missing_and_no_repeats(problems):
    assert list(problems("sx,rx,time\n0,5,inf\n0,5,inf\n0,10,0.01\n")) == ["missing time"]
    assert problems("lat1,lon1,lat2,lon2,period,velocity,std\n30,100,31,100,8,4,1e308\n") == {}
