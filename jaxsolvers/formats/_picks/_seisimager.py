"""SeisImager's .vs: two lines of heading, then for each shot a line that counts its picks, and those picks."""

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._text import Rows
from ._catalogue import INVALID, assemble
from ._picks import MOST_PICKS, Picks


def _from_heading(rows: Rows) -> Rows:
    rows = rows.data()
    return rows[np.maximum.accumulate((rows.words(0) == "1996") & (rows.words(1) == "0") & (rows.width == 3))]


def is_vs(rows: Rows) -> bool:
    rows = _from_heading(rows.data()[:8])
    return len(rows) > 2 and rows.fields(1)[0] == "0" and rows.width[1] == 3


def read_vs(everything: Rows) -> Picks:
    rows, reading, path = _from_heading(everything), everything.reading, everything.path
    if len(rows) < 3:
        raise InputError(f"{path} does not start as SeisImager's picks do, with '1996 0 3.0' and the number of shots.")
    shots = rows[1].whole(1, "number of shots", 1, MOST_PICKS)[0]
    counts = rows.glimpse(1)
    row = 2
    heads: list[int] = []
    while len(heads) < shots:
        if row >= len(rows) or rows.width[row] != 3:
            raise rows.error(
                1, f"it declares {shots} shots, but {len(heads)} follow. Is a shot's count of picks wrong?"
            )
        if not 0 <= counts[row] < len(rows) - row or counts[row] % 1:
            problem = f"expected a shot's position and its number of picks, but found '{' '.join(rows.fields(row))}'."
            raise rows.error(row, f"{problem} Is this count wrong, or that of the shot above?")
        heads.append(row)
        row += int(counts[row]) + 1
    first, rest = rows[np.array(heads)], rows[row:]
    if len(rest) and rest.width[0] == 3:
        raise rest.error(0, f"the file's counts end above this line, after {shots} shots, but more follows.")
    body = rows[np.setdiff1d(np.arange(2, row), heads)]
    body.refuse(body.width != 3, "a pick has 3 values: a position, a time in ms and a flag. This has {}.", body.width)
    if np.any([rest.glimpse(k) > 0 for k in range(3)]) or (first.glimpse(2) != 0).any():
        reading.notes.append(f"Only positions along the line are read from {path}, so the ground is taken as flat.")

    positions = np.append(first.numbers(0, "shot's position"), body.numbers(0, "geophone's position"))
    x, number = np.unique(positions, return_inverse=True)
    places = pd.DataFrame({"name": np.arange(1, len(x) + 1).astype(str), "x": x, "z": 0.0})
    table = {
        "source": number[np.searchsorted(first.line, body.line) - 1],
        "receiver": number[len(first) :],
        "time": body.readings(1, "time"),
        "fault": np.where(body.readings(2, "flag") == 0, INVALID, "").astype(object),
        "line": body.line,
    }
    reading.explain_fields(path, "a shot's column", ["source x, in m", "number of picks"])
    reading.explain_fields(path, "column", ["receiver x, in m", "time, in ms", "valid"])
    return assemble(reading, path, places, places, pd.DataFrame(table), ("x", "z"), ("m", "ms"))
