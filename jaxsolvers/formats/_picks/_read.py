"""Telling the formats of picks apart by what they hold, since their file names follow no rule."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._exceptions import InputError
from .._names import PICK_COLUMNS
from .._text import FilePath, Reading, find_header, read_rows, read_table, read_text, split_lines
from . import _nonlinloc, _obspy
from ._hypodd import are_headings, read_hypodd
from ._picks import Picks
from ._places import read_events, read_stations
from ._sgt import is_count, read_sgt
from ._src_rec import read_src_rec
from ._table import geo_eas, is_complete, read_pick_table

# What each format takes beside its own file.
_TAKES = {
    "sgt": {"columns"},
    "src_rec": {"columns"},
    "hypodd": {"stations", "events", "differential"},
    "table": {"stations", "events", "columns"},
    "geo-eas": {"stations", "events", "columns"},
    "nonlinloc": {"stations", "events"},
    "quakeml": {"stations"},
}
_LINES_SEARCHED = 1000
_TITLE_LINES = 6  # That may be mostly numbers.


def read_picks(
    path: FilePath,
    stations: FilePath | None = None,
    *,
    events: FilePath | None = None,
    differential: FilePath | Sequence[FilePath] = (),
    format: str | None = None,
    columns: str | Sequence[str] = (),
    day_first: bool | None = None,
) -> Picks:
    """Read a file of picks. A bad value, or a layout that could mean two things, raises an `InputError`.

    Args:
        path: The picks.
        stations: Positions for picks that only name their stations: hypoDD's list, a table, NonLinLoc's `GTSRCE`
            lines, or StationXML.
        events: Likewise for sources: hypoDD's event.dat or .reloc, NonLinLoc's .hyp, or a table.
        differential: hypoDD's dt.ct and dt.cc files.
        format: "sgt", "src_rec", "hypodd", "table", "geo-eas", "nonlinloc" or "quakeml". By default, the content tells.
        columns: What the columns hold: all their names in order, as in `"source_x,source_z,-,time/ms"`, or for some
            of them `"time/ms=Pick"`. `-` skips a column.
        day_first: Whether 01/02/2024 is in February. It is needed only if no date in the file shows that.
    """
    reading = Reading(columns, day_first)
    return read_with(reading, path, stations, events=events, differential=differential, format=format)


def read_with(
    reading: Reading,
    path: FilePath,
    stations: FilePath | None = None,
    *,
    events: FilePath | None = None,
    differential: FilePath | Sequence[FilePath] = (),
    format: str | None = None,
) -> Picks:
    if isinstance(reading.columns, str):
        reading.columns = [name.strip() for name in reading.columns.split(",")] if reading.columns else []
    lags: list[Any] = list(differential) if isinstance(differential, list | tuple) else [differential]
    text = read_text(path)
    lines = [] if _obspy.is_xml(text) else split_lines(path, text)
    kind = (format or (_kind(path, lines) if lines else "quakeml")).lower()
    if kind not in _TAKES:
        raise InputError(f"format must be one of {', '.join(_TAKES)}, not {format!r}.")
    given = {"stations": stations, "events": events, "differential": lags, "columns": reading.columns}
    if extra := [name for name, value in given.items() if value and name not in _TAKES[kind]]:
        raise InputError(f"{path} is in the {kind} format, which takes no --{extra[0]}.")

    if kind == "quakeml" or (kind == "nonlinloc" and _nonlinloc.are_locations(lines)):
        if events:
            raise InputError(f"{path} gives its own hypocentres, so it takes no --events.")
        return _obspy.read_events(reading, path, text, read_stations(reading, stations))
    del text
    if kind in ("table", "geo-eas"):
        if kind == "table" and (header := find_header(lines, PICK_COLUMNS)):
            labels, rows = header.labels, read_table(reading, path, lines, header)
        elif kind == "geo-eas" and (found := geo_eas(read_rows(path, reading, lines))):
            labels, rows = found
            rows.refuse(rows.width != len(labels), f"expected {len(labels)} values, but found {{}}.", rows.width)
        else:
            raise InputError(f"{path} holds no {kind} with rows of numbers.")
        listed = None if stations is None else read_stations(reading, stations)
        return read_pick_table(rows, labels, listed, read_events(reading, events))
    rows = read_rows(path, reading, lines)
    if kind == "hypodd":
        files = [rows, *(read_rows(file, reading) for file in lags)]
        return read_hypodd(files, read_stations(reading, stations), read_events(reading, events))
    if kind == "nonlinloc":
        return _nonlinloc.read_observations(rows, lines, read_stations(reading, stations), read_events(reading, events))
    return read_sgt(rows) if kind == "sgt" else read_src_rec(rows)


def _kind(path: FilePath, lines: Sequence[str]) -> str:
    start = next((k for k, line in enumerate(lines) if line.strip() and not re.match(r"#\D*$", line)), 0)
    rows = read_rows(path, lines=lines[start : start + _LINES_SEARCHED])
    data, header = rows.data(), find_header(lines, PICK_COLUMNS)
    numbers = np.sum([data.are_numbers(k) for k in range(14)], 0)
    if _nonlinloc.are_locations(lines) or _nonlinloc.are_observations(data).any():
        return "nonlinloc"
    if geo_eas(rows):
        return "geo-eas"
    has_header = header is not None and is_complete(header.names(PICK_COLUMNS))
    numeric = np.flatnonzero(2 * numbers > np.minimum(data.width, 14))[:_TITLE_LINES]
    for count, after in itertools.pairwise(numeric):
        headed = header is not None and has_header and data.line[count] < header.line - start < data.line[after]
        if is_count(data, count) and data.width[after] <= 4 and not headed:
            return "sgt"
    if header is not None and has_header and not header.commented:
        return "table"
    heads = rows[are_headings(rows)]
    picks = (data.width >= 4) & (data.width <= 12) & (numbers >= 2) & (numbers < data.width)
    if len(heads) and picks[data.line > heads.line[0]][:1].any() and (heads.remark[0] > 3 or not has_header):
        return "hypodd"
    events = numeric[(data.width[numeric] >= 11) & (numbers[numeric] >= 10)]
    # A differential row has as many numbers as an event's line, and a teleseismic file may hold no other kind.
    paired = data.each(11, lambda word: word.lower().endswith((",cs", ",cr")))
    if len(events) and ((numbers < 10) | paired)[events[0] :].any():
        return "src_rec"
    if header is not None:
        return "table"
    raise InputError(f"{path} holds no picks in a format that can be read: {', '.join(_TAKES)}.")
