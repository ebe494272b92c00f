"""pyGIMLi's .sgt: a counted list of positions, then a counted list of picks that index it from 1."""

import dataclasses
import itertools

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._names import KILOMETRES, SECONDS, meaning, vocabulary
from .._text import Column, Rows, Table, is_number, labels_between_spaces
from ._catalogue import INVALID, assemble
from ._picks import MOST_PICKS, Picks
from ._tags import settings_in, with_tags
from ._values import errors_in

_LONG_LIST = 400  # Positions, past which the lines searched may not reach the next count.
_HIGHEST = 11  # km. No ground is as far from sea level.
_POSITIONS = vocabulary({"x": "x", "y": "y", "z": "z h height elevation elev", "depth": "depth d"})
_PICKS = vocabulary(
    {
        "source": "s shot source",
        "receiver": "g geophone receiver",
        "time": "t time traveltime",
        "error": "err error",
        "valid": "valid",
        "weight": "weight",
    }
)


def is_sgt(rows: Rows, numeric: np.ndarray, header_line: int | None) -> bool:
    """Whether a file's first lines are a count and positions, with their header or with the next count in its place.

    `numeric` are the first rows of data that are mostly numbers; `header_line` is that of a table's header.
    """
    data = rows.data()
    for count, after in itertools.pairwise(numeric):
        heads_a_table = header_line is not None and data.line[count] < header_line < data.line[after]
        if is_count(data, count) and data.width[after] <= 4 and not heads_a_table:
            between = rows[(rows.line > data.line[count]) & (rows.line < data.line[after])]
            names = {meaning(word, _POSITIONS)[0] for word in (*between.words(0), *between.remarks().words(0))}
            rest = data[after:]
            listed = int(min(data[count].glimpse(0)[0], len(rest)))
            are_positions = len(set(rest.width[:listed])) == 1 and rest.width[0] > 1
            ends_well = is_count(rest, listed) if listed < len(rest) else len(data) > _LONG_LIST
            return "x" in names or (are_positions and ends_well)
    return False


def read_sgt(everything: Rows) -> Picks:
    reading, path = everything.reading, everything.path
    if any(
        not meaning(label, _POSITIONS | _PICKS)[0] and label != "-" for label in reading.columns.get("--columns", ())
    ):
        raise InputError("For .sgt, --columns names either the positions (x, y, z, depth) or the picks (s, g, t, err).")
    first = next((row for row in range(len(everything)) if is_count(everything, row)), len(everything))
    listed, rest = _section(everything[first:], "positions", _POSITIONS, "x")
    settings = settings_in(everything[:first])
    positions = _positions(listed, is_volume=settings.get("axes") == "xyz")
    positions = with_tags(positions.assign(shot=""), listed.rows.line, everything, ["name", "shot"])
    shot_names = positions.pop("shot")
    axes = tuple(positions.columns[1:-1])
    length_unit = listed.unit("x", "m") if "x" in listed else "m"
    if length_unit == "m":
        length_unit = settings.get("length_unit", "m")
        positions[list(axes)] = rescaled(positions[list(axes)], KILOMETRES["m"] / KILOMETRES.get(length_unit, 1e-3))
    shots = positions.assign(name=shot_names.where(shot_names != "", positions["name"]))

    listed, rest = _section(rest, "picks", _PICKS, "time")
    if not listed.columns and listed.rows.width[0] == 3:
        listed = dataclasses.replace(listed, columns=dict(zip(("source", "receiver", "time"), map(Column, range(3)))))
        reading.notes.append("The picks have no header, so their columns are read as shot, geophone and time.")
    if missing := [name for name in ("source", "receiver", "time") if name not in listed]:
        raise listed.rows.error(0, f"no column is named as the {missing[0]}. Name them above, as in '# s g t'.")
    table = _table(listed, len(positions))
    table = with_tags(table, listed.rows.line, everything, ["phase", "fault", "time", "error"])
    if (time_unit := listed.unit("time", "s")) == "s":
        time_unit = settings.get("time_unit", "s")
        table[["time", "error"]] = rescaled(table[["time", "error"]], 1 / SECONDS.get(time_unit, 1))
    listed.explain("a pick's ")

    if len(rest := rest.data()):
        if not is_count(rest, 0) and is_number(rest.fields(0)[0]):
            raise rest.error(0, f"the file declares {len(table)} picks, but more follow.")
        if rest.fields(0) != ["0"]:
            reading.notes.append(
                f"What follows the picks, from line {rest.line[0]}, is not read. The sensors give the topography."
            )
    return assemble(reading, path, shots, positions, table, axes, (length_unit, time_unit))


def rescaled(values: pd.DataFrame, factor: float) -> pd.DataFrame:
    """In another unit. They are rounded to 15 digits, so that 9.5 ms is still 9.5 after a change to s and back."""
    if factor == 1:
        return values
    values = values * factor
    with np.errstate(all="ignore"):
        scale = 10 ** np.clip(14 - np.floor(np.log10(np.abs(values))), 0, 290)
        return (np.rint(values * scale) / scale).where(np.isfinite(values), values)


def is_count(rows: Rows, row: int) -> bool:
    return bool(rows.width[row] == 1) and rows.fields(row)[0].isdecimal() and rows.fields(row)[0].isascii()


def _section(rows: Rows, what: str, words: dict[str, str], mark: str) -> tuple[Table, Rows]:
    """A count, a header if a line names the column `mark`, and that many rows. Also returns the rest."""
    if not rows.width.any():
        raise InputError(f"{rows.path} ends before the line that counts its {what}.")
    counted, rows = rows[(rows.width > 0).argmax()], rows[(rows.width > 0).argmax() + 1 :]
    if not is_count(counted, 0):
        raise counted.error(0, f"expected the number of {what}. Is the count of positions above too small?")
    count = float(counted.fields(0)[0])
    if not 1 <= count <= MOST_PICKS:
        raise counted.error(0, f"the number of {what} is {count:,.0f}, but must be 1 to {MOST_PICKS:,}.")
    first = next((row for row in range(len(rows)) if any(map(is_number, rows.fields(row)))), len(rows))
    above, above_remarks = rows[:first], rows[:first].remarks()
    lines = [" ".join(above.fields(row) or above_remarks.fields(row)) for row in range(max(first - 50, 0), first)]
    listed = rows[first:].data()[: int(count)]
    width = listed.width[:1].sum()
    labels = _header(lines, words, mark, width)
    if mark in _columns(given := rows.reading.columns.get("--columns", []), words):
        labels = given
    width = len(labels) or width
    for row in np.flatnonzero(listed.width != width)[:1]:
        problem = f"expected {width} values, but found {{}}. Line {counted.line[0]} declares {count:.0f} {what}."
        if listed.width[row] == 1 or what == "positions":
            raise listed.error(row, problem.format(listed.width[row]))
        listed.refuse(listed.width != width, problem, listed.width)
    if len(listed) < count:
        raise counted.error(0, f"it declares {count:.0f} {what}, but the file ends after {len(listed)}.")
    if labels and not _columns(labels, words).get(mark):
        example = "x,z" if mark == "x" else "s,g,t"
        raise listed.error(0, f"none of {', '.join(labels)} above is the {mark}. Name them, as in --columns {example}.")
    return Table(listed, _columns(labels, words), labels or [""] * width), rows[rows.line > listed.line[-1]]


def _header(lines: list[str], words: dict[str, str], mark: str, width: int) -> list[str]:
    """The labels, if one of the lines has any. After a second `#` comes a remark, which may head unread columns."""
    headers = []
    for line in (line for line in lines if not line.startswith(": ")):
        labels = labels_between_spaces(line.partition("#")[0])
        names = _columns(labels, words)
        if mark in names or (names and len(labels) == width):
            headers.append(labels + ["-"] * (width - len(labels)) * ("#" in line))
    # Of a header and a remark that both mention a column, the header is the shorter.
    return min(headers, key=lambda labels: (mark not in _columns(labels, words), len(labels)), default=[])


def _columns(labels: list[str], words: dict[str, str]) -> dict[str, Column]:
    meanings = (meaning(label, words) for label in labels)
    return {name: Column(index, unit) for index, (name, unit) in enumerate(meanings) if name}


def _positions(listed: Table, *, is_volume: bool) -> pd.DataFrame:
    rows, width = listed.rows, listed.rows.width[0]
    if not listed.columns and width in (2, 3):
        listed = dataclasses.replace(listed, columns=dict(zip("xyz", map(Column, range(width)))))
    unread = [label for label in listed.labels if label != "-" and not meaning(label, _POSITIONS)[0]]
    verticals = ("z" in listed) + ("depth" in listed)
    if "x" not in listed or (unread and not verticals) or verticals > 1:
        raise rows.error(0, "name the positions' columns above, as '# x z', '# x y z' or '# x depth'.")
    if len({listed.unit(name, listed.unit("x", "m")) for name in listed.columns}) > 1:
        raise rows.error(0, "the columns of the positions must share one unit.")
    unit = listed.unit("x", "m")
    values = {name: listed.numbers(name, unit=unit) for name in listed.columns}
    x, y = values["x"], values.get("y")
    z = 0.0 - values["depth"] if "depth" in values else values.get("z")
    if z is None:
        y, z = None, np.zeros_like(x) if y is None else y
    elif y is not None and np.ptp(y) == 0 and not is_volume:
        y = None
    elif y is not None and not z.any() and "depth" not in values and not is_volume:
        # pyGIMLi saves a line with its heights under y and zeros under z, which a flat 3-D survey also has.
        if np.abs(y).min() * KILOMETRES.get(unit, 0) > _HIGHEST:
            decision = "y is too large for a height, so it is read as the northing of a flat 3-D survey."
        elif shape := _as_a_section(rows, x, y):
            y, z = None, y
            decision = f"y follows {shape}, so y is read as height. For 3-D, pass --columns x,y,depth."
        else:
            decision = "y follows no profile, so this is read as a flat 3-D survey. For 2-D, pass --columns x,z,-."
        rows.reading.notes.append(f"z is 0 throughout and {decision}")
    if y is None and "y" in listed:
        is_height = z is values["y"]
        listed.read_as[listed.index("y")] = f"height, in {unit}" if is_height else "the same throughout"
        if is_height and "z" in listed:
            listed.read_as[listed.index("z")] = "0 throughout"
    listed.explain("a position's ")
    coordinates = {"x": x, "z": z} if y is None else {"x": x, "y": y, "z": z}
    return pd.DataFrame({"name": np.arange(1, len(x) + 1).astype(str), **coordinates, "line": rows.line})


def _as_a_section(rows: Rows, x: np.ndarray, y: np.ndarray) -> str:
    """What the sensors follow if y is their height, or "" if they are spread out as on a map."""
    order = np.argsort(x)
    if np.all(np.abs(np.diff(y[order])) <= 1.5 * np.diff(x[order])):
        return "one profile"
    strips = pd.Series(y).groupby(np.floor(12 * (x - x.min()) / (np.ptp(x) or 1)))
    holes = np.count_nonzero((strips.size() >= 3) & (strips.max() - strips.min() > np.ptp(y) / 4))
    if 0 < holes <= 5 and np.mean(y < 0) > 0.5 and y.max() <= -y.min() / 4:
        return "boreholes"
    if 0 < holes <= 2:
        problem = "z is 0 throughout, and y could run down boreholes or along lines on flat ground."
        rows.reading.doubt(rows.path, rows.line[:1], f"{problem} Pass --columns x,z,- for 2-D, or x,y,depth for 3-D.")
    return ""


def _table(listed: Table, positions: int) -> pd.DataFrame:
    rows = listed.rows
    time = rows.readings(listed.index("time", listed.unit("time", "s")), "time")
    valid = listed.numbers("valid") != 0 if "valid" in listed else np.ones(len(rows), bool)
    return pd.DataFrame(
        {
            "source": rows.whole(listed.index("source"), "shot", 1, positions) - 1,
            "receiver": rows.whole(listed.index("receiver"), "geophone", 1, positions) - 1,
            "time": time,
            "line": rows.line,
            "error": errors_in(listed, time, listed.unit("time", "s")),
            "weight": listed.numbers("weight", 0) if "weight" in listed else 1.0,
            "phase": "P",
            "fault": np.array([INVALID, ""], object)[valid.astype(int)],
        }
    )
