"""pyGIMLi's .sgt: a counted list of positions, then a counted list of picks that index it from 1."""

from pathlib import Path

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._names import Column, labels_between_spaces, meaning, vocabulary
from .._text import FilePath, Rows, Table, is_number
from ._catalogue import assemble, distinct
from ._picks import GEOGRAPHIC, MOST_PICKS, Picks
from ._tags import tag_lines, with_tags
from ._values import errors_in

_POSITIONS = vocabulary({"x": "x", "y": "y", "z": "z h height elevation", "depth": "depth d"})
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


def read_sgt(everything: Rows) -> Picks:
    reading, path = everything.reading, everything.path
    if any(not meaning(label, _POSITIONS | _PICKS)[0] and label != "-" for label in reading.columns):
        raise InputError("For .sgt, --columns names either the positions (x, y, z, depth) or the picks (s, g, t, err).")
    first = next((row for row in range(len(everything)) if is_count(everything, row)), len(everything))
    listed, rest = _section(everything[first:], "positions", _POSITIONS, "x")
    positions = with_tags(_positions(listed).assign(shot=""), listed.rows.line, everything, ["name", "shot"])
    shot_names = positions.pop("shot")
    shots = positions.assign(name=shot_names.where(shot_names != "", positions["name"]))
    length_unit = listed.unit("x", "m") if "x" in listed else "m"

    listed, rest = _section(rest, "picks", _PICKS, "time")
    if not listed.columns and listed.rows.width[0] == 3:
        listed = Table(listed.rows, {name: Column(i, "") for i, name in enumerate(("source", "receiver", "time"))})
        reading.notes.append("The picks have no header, so their columns are read as shot, geophone and time.")
    if missing := [name for name in ("source", "receiver", "time") if name not in listed]:
        raise listed.rows.error(0, f"no column is named as the {missing[0]}. Name them above, as in '# s g t'.")
    table = with_tags(_table(listed, len(positions)), listed.rows.line, everything, ["phase", "fault"])

    if len(rest := rest.data()):
        if not is_count(rest, 0) and is_number(rest.fields(0)[0]):
            raise rest.error(0, f"the file declares {len(table)} picks, but more follow.")
        if rest.fields(0) != ["0"]:
            reading.notes.append(
                f"What follows the picks, from line {rest.line[0]}, is not read. The sensors give the topography."
            )
    axes = tuple(positions.columns[1:-1])
    return assemble(reading, path, shots, positions, table, axes, (length_unit, listed.unit("time", "s")))


def is_count(rows: Rows, row: int) -> bool:
    return bool(rows.width[row] == 1) and rows.fields(row)[0].isdecimal() and is_number(rows.fields(row)[0])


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
    lines = (" ".join(above.fields(row) or above_remarks.fields(row)) for row in range(first))
    headers = [labels for labels in map(labels_between_spaces, lines) if mark in _columns(labels, words)]
    # Of a header and a remark that both mention a column, the header is the shorter.
    labels = min(headers, key=len, default=[])
    labels = list(rows.reading.columns) if mark in _columns(list(rows.reading.columns), words) else labels

    listed = rows[first:].data()[: int(count)]
    width = len(labels) or listed.width[:1].sum()
    for row in np.flatnonzero(listed.width != width)[:1]:
        problem = f"expected {width} values, but found {{}}. Line {counted.line[0]} declares {count:.0f} {what}."
        if listed.width[row] == 1 or what == "positions":
            raise listed.error(row, problem.format(listed.width[row]))
        listed.refuse(listed.width != width, problem, listed.width)
    if len(listed) < count:
        raise counted.error(0, f"it declares {count:.0f} {what}, but the file ends after {len(listed)}.")
    return Table(listed, _columns(labels, words)), rows[rows.line > listed.line[-1]]


def _columns(labels: list[str], words: dict[str, str]) -> dict[str, Column]:
    meanings = (meaning(label, words) for label in labels)
    return {name: Column(index, unit) for index, (name, unit) in enumerate(meanings) if name}


def _positions(listed: Table) -> pd.DataFrame:
    rows, width = listed.rows, listed.rows.width[0]
    if not listed.columns and width in (2, 3):
        listed = Table(rows, {name: Column(index, "") for index, name in enumerate("xyz"[:width])})
    if len(listed.columns) < min(width, 2) or ("z" in listed and "depth" in listed):
        raise rows.error(0, "name the positions' columns above, as '# x z', '# x y z' or '# x depth'.")
    if len({listed.unit(name, listed.unit("x", "m")) for name in listed.columns}) > 1:
        raise rows.error(0, "the columns of the positions must share one unit.")
    values = {name: listed.numbers(name) for name in listed.columns}
    x, y = values["x"], values.get("y")
    z = 0.0 - values["depth"] if "depth" in values else values.get("z")
    if z is None:
        y, z = None, np.zeros_like(x) if y is None else y
    elif y is not None and np.ptp(y) == 0:
        y = None
    elif y is not None and not z.any() and "depth" not in values:
        # pyGIMLi saves a line with its heights under y and zeros under z, which a flat 3-D survey also has.
        order = np.argsort(x)
        if np.all(np.abs(np.diff(y[order])) <= 1.5 * np.diff(x[order])):
            y, z = None, y
            decision = "y follows one profile, so y is read as height. For 3-D, pass --columns x,y,depth."
        else:
            decision = "y follows no profile, so this is read as a flat 3-D survey. For 2-D, pass --columns x,z,-."
        rows.reading.notes.append(f"z is 0 throughout and {decision}")
    coordinates = {"x": x, "z": z} if y is None else {"x": x, "y": y, "z": z}
    return pd.DataFrame({"name": np.arange(1, len(x) + 1).astype(str), **coordinates, "line": rows.line})


def _table(listed: Table, positions: int) -> pd.DataFrame:
    rows, columns = listed.rows, listed.columns
    time = rows.readings(columns["time"].index, "time")
    valid = listed.numbers("valid") != 0 if "valid" in listed else np.ones(len(rows), bool)
    return pd.DataFrame(
        {
            "source": rows.whole(columns["source"].index, "shot", 1, positions) - 1,
            "receiver": rows.whole(columns["receiver"].index, "geophone", 1, positions) - 1,
            "time": time,
            "line": rows.line,
            "error": errors_in(listed, time, listed.unit("time", "s")),
            "weight": listed.numbers("weight", 0) if "weight" in listed else 1.0,
            "phase": "P",
            "fault": np.where(valid, "", "marked invalid").astype(object),
        }
    )


def write_sgt(picks: Picks, path: FilePath) -> None:
    if picks.axes == GEOGRAPHIC or (picks.table["other_source"] >= 0).any():
        raise InputError(".sgt holds neither earthquakes nor differential times. Write src_rec or CSV.")
    table, ends = picks.table, [frame[["name", *picks.axes]] for frame in (picks.receivers, picks.sources)]
    # pyGIMLi drops a position that is listed twice, so a shot shares the line of a geophone in the same place.
    both = pd.concat([frame.assign(twin=frame.groupby(list(picks.axes), dropna=False).cumcount()) for frame in ends])
    positions, number = distinct(both, [*picks.axes, "twin"])
    # It also draws the surface through them in their order.
    positions = positions.sort_values(list(picks.axes), kind="stable")
    positions, number = positions.reset_index(drop=True), np.argsort(positions.index)[number]
    geophone, shot = np.split(number, [len(picks.receivers)])
    positions["shot"] = ""
    renamed = positions["name"].to_numpy()[shot] != picks.sources["name"].to_numpy()
    positions.loc[shot[renamed], "shot"] = picks.sources["name"].to_numpy()[renamed]
    # Under the name z, zeros would be read as pyGIMLi's way to save a line.
    flat = len(picks.axes) == 3 and not positions["z"].any()
    labels = ["x", "y", "depth"] if flat else list(picks.axes)
    labels = [label if picks.length_unit == "m" else f"{label}/{picks.length_unit}" for label in labels]
    numbered = pd.DataFrame({"name": np.arange(1, len(positions) + 1).astype(str), "shot": ""})

    valid = (table["fault"] == "").to_numpy()
    columns = {
        "s": shot[table["source"]] + 1,
        "g": geophone[table["receiver"]] + 1,
        "t" if picks.time_unit == "s" else f"t/{picks.time_unit}": table["time"],
    }
    optional = {"err": (table["error"].fillna(0), 0), "weight": (table["weight"], 1), "valid": (valid.astype(int), 1)}
    columns |= {name: values for name, (values, usual) in optional.items() if (values != usual).any()}
    plain = pd.DataFrame({"phase": "P", "fault": np.where(valid, "", "marked invalid")})

    lines = [f"{len(positions)} # positions\n# {' '.join(labels)}\n"]
    lines += list(tag_lines(positions, numbered) + _rows(positions[list(picks.axes)]))
    lines += [f"{len(table)} # picks\n# {' '.join(columns)}\n"]
    lines += list(tag_lines(table, plain) + _rows(pd.DataFrame(columns)))
    Path(path).write_text("".join(lines), encoding="utf-8")


def _rows(frame: pd.DataFrame) -> np.ndarray:
    return np.array(frame.to_csv(sep=" ", header=False, index=False, na_rep="nan").splitlines(), object) + "\n"
