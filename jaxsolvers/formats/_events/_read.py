"""Reading a catalogue of events."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._names import plain
from .._picks._columns import EVENT_COLUMNS
from .._picks._places import read_events
from .._picks._read import new_reading
from .._picks._values import event_details, places_in
from .._text import FilePath, Reading, find_header, named, read_bytes, read_lines, read_table
from . import _ellipsoids

# The columns of numbers that relocation adds to the events.
APPRAISAL = (
    *(f"{kind}_{way}" for kind in ("shift", "error") for way in ("down", "north", "east", "time")),
    *(f"relative_error_{way}" for way in ("down", "north", "east")),
    *_ellipsoids.COLUMNS,
    *("rms", "gap", "arrivals", "arrivals_p", "arrivals_s", "differences"),
)
_WORDS = EVENT_COLUMNS | {plain(name): name for name in (*APPRAISAL, "relocated")}


def read_catalogue(path: FilePath, *, columns: str | Sequence[str] = (), day_first: bool | None = None) -> pd.DataFrame:
    """Read a list of events, without those that it marks as deleted.

    Args:
        path: An inversion's `catalogue.csv`, whose shifts, errors and counts are read too; or any file that
            `read_picks` takes as `events`.
        columns: What a table's columns hold, as `event_columns` of `read_picks`.
        day_first: Whether 01/02/2024 is in February. It is needed only if no date in the file shows that.

    Returns:
        A row for each event: its `name`; `depth` in km with `latitude` and `longitude` in degrees, or `x`, `y` and `z`
        (up) in the file's unit; and, if the file has them, `origin_time` in UTC and `magnitude`.

    Raises:
        InputError: If the file is unreadable, lists no events, has a bad value, or does not say which column is which.
    """
    reading = new_reading(event_columns=columns, day_first=day_first)
    events = _read_relocated(reading, path) if is_relocated_catalogue(path) else read_events(reading, path)
    assert events is not None
    if "fault" in events:
        events = events[events["fault"] == ""]
    return events.drop(columns=["fault", "file", "line"], errors="ignore").reset_index(drop=True)


def is_relocated_catalogue(path: FilePath) -> bool:
    """Whether a file has the header of an inversion's `catalogue.csv`."""
    return re.search(rb"(?i)\bshift[ _]?down\b", read_bytes(path)[:10_000]) is not None


def _read_relocated(reading: Reading, path: FilePath) -> pd.DataFrame:
    lines = read_lines(path)
    header = find_header(lines, _WORDS, lambda names: "shift_down" in names)
    if header is None:
        raise InputError(f"{path} lists no events.")
    table = named(read_table(reading, path, lines, header), header.labels, _WORDS, "--event-columns")
    events = places_in(table, "source").assign(**event_details(table))
    if "name" not in events or not {"latitude", "x"} & set(events):
        raise InputError(f"{path}, line {header.line}: these columns do not give each event's name and position.")
    events = events.assign(**{name: table.numbers(name, blank=np.nan) for name in APPRAISAL if name in table})
    if "relocated" in table:
        events["relocated"] = table.rows.each(table.index("relocated"), lambda word: word.lower() in ("true", "1"))
    return events
