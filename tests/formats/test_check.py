import numpy as np
import pytest

from jaxsolvers import formats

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
    for text, count in (("0 2 5 1 39.9 0.8\n0 2 5 2 39.1 0.8\n", 2), ("1 2 3.5\n" * 3, 3)):
        report = read(text, using=formats.check)
        assert (report.picks, report.problems[0].kind) == (count, "ambiguous layout")
