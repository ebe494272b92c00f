"""pyGIMLi's .sgt: a counted list of positions, then a counted list of picks that index it from 1."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from .._exceptions import InputError
from ._picks import MOST_PICKS, Picks
from ._rows import Row, is_number, read_rows
from ._text import FilePath

_SPELLINGS = {
    "z": ("h", "height", "elevation"),
    "depth": ("d",),
    "s": ("shot", "source"),
    "g": ("geophone", "receiver"),
    "t": ("time", "traveltime"),
    "err": ("error",),
}
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}

Columns = dict[str, tuple[int, str]]  # By name: the column's number and unit.


def read_sgt(path: FilePath) -> Picks:
    rows = itertools.dropwhile(lambda row: not _is_count(row), read_rows(path))  # Any title comes first.
    columns, listed = _section(path, rows, "positions", {"x"})
    positions, notes = _positions(columns, listed)
    length_unit = columns["x"][1] or "m" if columns else "m"

    columns, listed = _section(path, rows, "picks", {"t"})
    if not columns and len(listed[0].fields) == 3:
        columns = {"s": (0, ""), "g": (1, ""), "t": (2, "")}
        notes.append("The picks have no header, so their columns are read as shot, geophone and time.")
    if missing := [name for name in "sgt" if name not in columns]:
        raise listed[0].error(f"no column is named {missing[0]!r}. Name the columns above, as in '# s g t'.")
    time_unit = columns["t"][1] or "s"
    table = _table(columns, listed, len(positions), time_unit)

    extra = next((row for row in rows if row.fields), None)
    if extra is not None and not _is_count(extra) and is_number(extra.fields[0]):
        raise extra.error(f"the file declares {len(listed)} picks, but more follow.")
    if extra is not None and extra.fields != ["0"]:
        notes.append(f"What follows the picks, from line {extra.line}, is not read. The sensors give the topography.")
    axes = tuple(positions.columns[1:])
    return Picks(positions, positions, table.assign(file=str(path)), axes, length_unit, time_unit, tuple(notes))


def _is_count(row: Row) -> bool:
    return len(row.fields) == 1 and row.fields[0].isdecimal()


def _section(path: FilePath, rows: Iterator[Row], what: str, marks: set[str]) -> tuple[Columns, list[Row]]:
    """A count, a header if a line names one of the columns `marks`, and that many rows."""
    counted = next((row for row in rows if row.fields), None)
    if counted is None:
        raise InputError(f"{path} ends before the line that counts its {what}.")
    if not _is_count(counted):
        raise counted.error(f"expected the number of {what}. Is the count of positions above too small?")
    count = counted.whole(0, f"number of {what}", 1, MOST_PICKS)
    columns: Columns = {}
    listed: list[Row] = []
    for row in rows:
        if not listed and not any(map(is_number, row.fields)):
            named = _columns(row.fields or row.comment or [])
            # Of a header and a remark that both mention a column, the header is the shorter.
            columns = named if marks & set(named) and not 0 < len(columns) < len(named) else columns
        elif row.fields:
            width = len(columns) or len((listed or [row])[0].fields)
            if len(row.fields) != width:
                raise row.error(
                    f"expected {width} values for number {len(listed) + 1} of the {count} {what} "
                    f"that line {counted.line} declares, but found {len(row.fields)}."
                )
            listed.append(row)
            if len(listed) == count:
                return columns, listed
    raise counted.error(f"it declares {count} {what}, but the file ends after {len(listed)}.")


def _columns(words: list[str]) -> Columns:
    labels = re.findall(r"([^\s/(\[]+)(?:\s*[/(\[]([^\s)\]]*)[)\]]?)?", " ".join(words).lower())
    names = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
    return {names.get(name, name): (number, unit) for number, (name, unit) in enumerate(labels)}


def _positions(columns: Columns, listed: list[Row]) -> tuple[pd.DataFrame, list[str]]:
    names = {name: number for name, (number, _) in columns.items() if name in ("x", "y", "z", "depth")}
    if not columns and len(listed[0].fields) in (2, 3):
        names = {name: number for number, name in enumerate("xyz"[: len(listed[0].fields)])}
    if not names or len(names) < min(len(columns), 2) or {"z", "depth"} <= set(names):
        raise listed[0].error("name the positions' columns above, as '# x z', '# x y z' or '# x depth'.")
    values = {name: np.array([row.number(number, name) for row in listed]) for name, number in names.items()}
    x, y, notes = values["x"], values.get("y"), []
    z = 0.0 - values["depth"] if "depth" in values else values.get("z")
    if z is None:
        y, z = None, np.zeros_like(x) if y is None else y
    elif y is not None and np.ptp(y) == 0:
        y = None
    elif y is not None and not z.any():
        # pyGIMLi saves a line with its heights under y and zeros under z, which a flat 3-D survey also has.
        order = np.argsort(x)
        if np.all(np.abs(np.diff(y[order])) <= 1.5 * np.diff(x[order])):
            y, z = None, y
            notes.append(
                "z is 0 throughout and y follows one profile, so y is read as height. For 3-D, make z nonzero."
            )
        else:
            notes.append("z is 0 throughout, so this is read as a flat 3-D survey. For 2-D, remove the z column.")
    coordinates = {"x": x, "z": z} if y is None else {"x": x, "y": y, "z": z}
    return pd.DataFrame({"name": np.arange(1, len(x) + 1).astype(str), **coordinates}), notes


def _table(columns: Columns, listed: list[Row], positions: int, time_unit: str) -> pd.DataFrame:
    shot, geophone, time = (columns[name][0] for name in "sgt")
    table = pd.DataFrame(
        {
            "source": [row.whole(shot, "shot", 1, positions) - 1 for row in listed],
            "receiver": [row.whole(geophone, "geophone", 1, positions) - 1 for row in listed],
            "time": [row.reading(time, "time") for row in listed],
            "line": [row.line for row in listed],
        }
    )
    if "err" in columns:
        number, unit = columns["err"]
        errors = np.array([row.number(number, "error", 0) for row in listed])
        if unit == "%":
            errors *= table["time"].abs().to_numpy() / 100
        elif unit and unit != time_unit:
            if not {unit, time_unit} <= set(_SECONDS):
                raise listed[0].error(
                    f"the errors are in {unit} and the times in {time_unit}, which cannot be compared."
                )
            errors *= _SECONDS[unit] / _SECONDS[time_unit]
        table["error"] = np.where(errors > 0, errors, np.nan)
    if "valid" in columns:
        table["fault"] = ["" if row.number(columns["valid"][0], "valid flag") else "marked invalid" for row in listed]
    return table
