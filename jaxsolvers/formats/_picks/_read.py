"""Telling the formats of picks apart by what they hold, since their file names follow no rule."""

import functools
import os
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._dsurftomo_control import is_control
from .._text import (
    NOT_TEXT,
    FilePath,
    Header,
    Reading,
    entries,
    find_header,
    read_rows,
    read_table,
    split_lines,
)
from . import _dsurftomo, _fmst, _nonlinloc, _obspy, _places, _rayinvr, _seisimager, _src_rec, _table, _velest
from ._combine import combined
from ._geo_eas import geo_eas
from ._hypodd import are_headings, read_hypodd
from ._period_columns import find_period_header
from ._pickers import note_associator, read_as_table, refuse_sample_numbers
from ._picks import Picks
from ._sgt import is_sgt, read_sgt
from ._surface_waves import PerFile, for_each_file, refuse_contradicted

Files = FilePath | Sequence[FilePath]
Columns = str | Sequence[str]

# What each format takes beside its own file.
_TAKES = {
    "table": {"stations", "events", "columns"},
    "geo-eas": {"stations", "events", "columns"},
    "sgt": {"columns"},
    "seisimager": set(),
    "rayinvr": {"phase-codes"},
    "src_rec": {"columns"},
    "hypodd": {"stations", "events", "differential"},
    "velest": {"stations"},
    "nonlinloc": {"stations", "events"},
    "dsurftomo": set(),
    "fmst": {"stations", "events"},
    "quakeml": {"stations"},
    "obspy": {"stations"},
}
_LINES_SEARCHED = 1000
_TITLE_LINES = 6  # That may be mostly numbers.


def read_picks(
    path: Files,
    stations: FilePath | None = None,
    *,
    events: FilePath | None = None,
    differential: Files = (),
    format: str | None = None,
    columns: Columns = (),
    station_columns: Columns = (),
    event_columns: Columns = (),
    day_first: bool | None = None,
    phase_codes: Columns = (),
    wave: Columns = (),
    kind: Columns = (),
    period: float | str | Sequence[float] = (),
) -> Picks:
    """Read travel-time picks, with their sources and receivers, from any of the formats below.

    Args:
        path: A file of picks, or several that make one survey.
        stations: Positions for picks that only name their stations: a table, hypoDD's or VELEST's list, NonLinLoc's
            `GTSRCE` lines, or an inventory that ObsPy reads.
        events: Hypocentres and origin times: a table, hypoDD's or GrowClust's list, NonLinLoc's .hyp, or a catalogue
            that ObsPy reads. They replace a phase file's own, and the times of arrival are kept.
        differential: hypoDD's dt.ct and dt.cc files.
        format: "table", "geo-eas", "sgt", "seisimager", "rayinvr", "src_rec", "hypodd", "velest", "nonlinloc",
            "dsurftomo", "fmst", "quakeml" or "obspy". By default, the content tells.
        columns: What the columns hold: all their names in order, as in `"source_x,source_z,-,time/ms"`, or for some
            of them `"time/ms=Pick"`. `-` skips a column.
        station_columns: The same for `stations`, as in `"elevation/ft=Height above datum"`.
        event_columns: The same for `events`.
        day_first: Whether 01/02/2024 is in February. It is needed only if no date in the file shows that.
        phase_codes: What the numbers in rayinvr's tx.in mean, as in `"1=Pg,3=PmP,5=Pn"`.
        wave: "Rayleigh" or "Love", for surface waves whose file does not say: one for all files, or one for each.
        kind: "phase" or "group", in the same way as `wave`.
        period: In s, for files of one period, in the same way as `wave`.

    Returns:
        A row for every time in the files, with a `fault` on those that must not be used. On a map, lengths are in km
        and times in s; otherwise they keep the first file's units.

    Raises:
        InputError: If a file is unreadable or in no known format, has a bad value, or could mean two things. The
            message names the line, and any option that settles it. `check` lists all such problems at once.

    Examples:
        >>> from pathlib import Path
        >>> from jaxsolvers import formats
        >>> _ = Path("line.csv").write_text("shot x,geophone x,time (ms)\\n0,5,9.5\\n0,10,18.5\\n")
        >>> picks = formats.read_picks("line.csv")
        >>> picks.table["time"].tolist(), picks.time_unit
        ([9.5, 18.5], 'ms')
    """
    reading = new_reading(columns, station_columns, event_columns, day_first, phase_codes)
    surface = {"wave": wave, "kind": kind, "period": period}
    return read_with(reading, path, stations, events=events, differential=differential, format=format, **surface)


def new_reading(
    columns: Columns = (),
    station_columns: Columns = (),
    event_columns: Columns = (),
    day_first: bool | None = None,
    phase_codes: Columns = (),
) -> Reading:
    given = {"--columns": columns, "--station-columns": station_columns, "--event-columns": event_columns}
    by_flag = {flag: entries(names) for flag, names in given.items() if names}
    return Reading(day_first, columns=by_flag, phase_codes=_rayinvr.phases_by_code(entries(phase_codes)))


class _Lists:
    """The stations and the events, which are read once for all the files, and only when the first needs them."""

    def __init__(self, reading: Reading, stations: FilePath | None, events: FilePath | None) -> None:
        for what, path in (("station", stations), ("event", events)):
            if path is None and f"--{what}-columns" in reading.columns:
                raise InputError(f"--{what}-columns needs --{what}s.")
        self.reading, self.stations_file, self.events_file = reading, stations, events

    @functools.cached_property
    def events(self) -> pd.DataFrame | None:
        return _places.read_events(self.reading, self.events_file)

    @functools.cached_property
    def stations(self) -> pd.DataFrame:
        projected = self.events is not None and "x" in self.events
        return _places.read_stations(self.reading, self.stations_file, projected=projected)

    def on_a_map(self, path: FilePath) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        for file, listed in ((self.events_file, self.events), (self.stations_file, self.stations)):
            if listed is not None and "latitude" not in listed:
                raise InputError(f"{file} gives x and y, but {path} needs latitudes and longitudes.")
        return self.stations, self.events


def read_with(
    reading: Reading,
    path: Files,
    stations: FilePath | None = None,
    *,
    events: FilePath | None = None,
    differential: Files = (),
    format: str | None = None,
    **surface: PerFile,
) -> Picks:
    """`surface` has the `wave`, `kind` and `period` of `read_picks`."""
    paths = _each_once(path)
    lags = _each_once(differential)
    lists = _Lists(reading, stations, events)
    if not paths:
        raise InputError("path names no file of picks.")
    if format is not None and format.lower() not in _TAKES:
        raise InputError(f"format must be one of {', '.join(_TAKES)}, not {format!r}.")
    parts, phases, kinds = {}, [], {}
    said = for_each_file(len(paths), **surface)
    for file, reading.surface in zip(paths, said):
        content = read_as_table(file)
        kind = format.lower() if format else "obspy" if _obspy.is_theirs(content) else ""
        if not kind and b"\0" in content[:200]:
            raise InputError(f"{_unknown(file)} {NOT_TEXT}")
        lines = [] if kind in ("quakeml", "obspy") else split_lines(file, content)
        kinds[file] = kind = kind or _kind(file, lines, "--columns" in reading.columns)
        if kind in ("quakeml", "obspy"):
            parts[file] = _obspy.read_picks(reading, file, content, lists.on_a_map(file)[0], _unknown(file))
        del content
        if len(kinds) == len(paths):
            described = {"columns": reading.columns.get("--columns"), "phase-codes": reading.phase_codes}
            _refuse_unused(kinds, stations=stations, events=events, differential=lags, **described)
        if kind == "hypodd":
            phases.append(read_rows(file, reading, lines))
        elif file not in parts:
            parts[file] = _read(reading, file, lines, kind, lists)
    if phases:  # A pair of events may be from two files.
        differences = [read_rows(file, reading) for file in lags]
        parts[phases[0].path] = read_hypodd(phases, differences, *lists.on_a_map(phases[0].path))
    _each_once([part.table["file"].iloc[0] for part in parts.values()])  # A control file stands for its data.
    picks = parts[paths[0]] if len(paths) == 1 else combined(reading, list(parts), list(parts.values()))
    refuse_contradicted(picks, said)
    return picks


def _each_once(files: Files) -> list[FilePath]:
    paths = [files] if isinstance(files, str | os.PathLike) else list(files)
    real = pd.Series([os.path.realpath(path) for path in paths], dtype=object)
    if real.duplicated().any():
        raise InputError(f"{paths[real.duplicated().argmax()]} is given twice, so its picks would count twice.")
    return paths


def _refuse_unused(kinds: dict[FilePath, str], **given: object) -> None:
    takes = set().union(*(_TAKES[kind] for kind in kinds.values()))
    if extra := [name for name, value in given.items() if value and name not in takes]:
        path, kind = next(iter(kinds.items()))
        raise InputError(f"{path} is in the {kind} format, which takes no --{extra[0]}.")


def _read(reading: Reading, path: FilePath, lines: list[str], kind: str, lists: _Lists) -> Picks:
    if kind in ("table", "geo-eas"):
        if kind == "table" and (header := _header_of(lines)):
            labels, rows = header.labels, read_table(reading, path, lines, header)
        elif kind == "geo-eas" and (found := geo_eas(read_rows(path, reading, lines))):
            labels, rows = found
            rows.refuse(rows.width != len(labels), f"expected {len(labels)} values, but found {{}}.", rows.width)
        else:
            raise InputError(f"{path} holds no {kind} with rows of numbers.")
        title = " ".join(lines[: header.line - 1][-20:] if kind == "table" and header else lines[:1])
        lines.clear()  # They take more memory than all that follows.
        note_associator(reading, labels)
        return _table.read_pick_table(
            rows, labels, title, lists.stations if lists.stations_file else None, lists.events
        )
    if kind == "velest":
        return _velest.read_cnv(reading, path, lines, lists.on_a_map(path)[0])
    if kind == "dsurftomo":
        return _dsurftomo.read_dsurftomo(reading, path, lines)
    if kind == "src_rec":
        return _src_rec.read_src_rec(_src_rec.rows_of(path, reading, lines))
    rows = read_rows(path, reading, lines)
    if kind == "rayinvr":
        return _rayinvr.read_tx(rows)
    if kind == "fmst":
        return _fmst.read_fmst(rows, lists.stations_file, lists.events_file)
    if kind == "nonlinloc":
        if lists.events_file and _nonlinloc.are_locations(lines):
            raise InputError(f"{path} gives its own hypocentres, so it takes no --events.")
        return _nonlinloc.read_observations(rows, lines, *lists.on_a_map(path))
    return read_sgt(rows) if kind == "sgt" else _seisimager.read_vs(rows)


def _header_of(lines: list[str]) -> Header | None:
    return find_period_header(lines) or find_header(lines, _table.ANY_COLUMNS, _table.is_complete)


def _unknown(path: FilePath) -> str:
    formats = ", ".join(kind for kind in _TAKES if kind != "obspy")
    advice = "If it is a table, name its columns in order, as in --columns sx,sz,rx,rz,-,time/ms."
    return f"{path} is in no format of picks that can be read: {formats}, or another of ObsPy's. {advice}"


def _kind(path: FilePath, lines: list[str], has_columns: bool) -> str:
    refuse_sample_numbers(path, lines)
    start = next((k for k, line in enumerate(lines) if line.strip() and not re.match(r"#\D*$", line)), 0)
    rows = _src_rec.rows_of(path, Reading(), lines[start : start + _LINES_SEARCHED])
    data = rows.data()
    if _nonlinloc.are_locations(lines) or _nonlinloc.are_observations(data).any():
        return "nonlinloc"
    if _velest.is_cnv(lines[start : start + _LINES_SEARCHED]):
        return "velest"
    if _seisimager.is_vs(rows):
        return "seisimager"
    if geo_eas(rows):
        return "geo-eas"
    if is_control(lines) or _dsurftomo.is_data(rows):
        return "dsurftomo"
    if find_period_header(lines):
        return "table"
    header = _header_of(lines)
    names = header.names(_table.ANY_COLUMNS) if header else set()
    header_line = header.line - start if header and _table.is_complete(names) else None
    numbers = np.sum([data.are_numbers(k) for k in range(14)], 0)
    numeric = np.flatnonzero(2 * numbers > np.minimum(data.width, 14))
    if _rayinvr.is_tx(data) and header_line is None and not has_columns:
        return "rayinvr"
    if is_sgt(rows, numeric[:_TITLE_LINES], header_line):
        return "sgt"
    if header and header_line is not None and not header.commented:
        return "table"
    heads = rows[are_headings(rows)]
    picks = (data.width >= 4) & (data.width <= 12) & (numbers >= 2) & (numbers < data.width) & data.are_numbers(1)
    if len(heads) and picks[data.line > heads.line[0]][:1].any() and (heads.remark[0] > 3 or header_line is None):
        return "hypodd"
    if _src_rec.is_src_rec(data, numbers):
        return "src_rec"
    if not has_columns and not names and _fmst.is_fmst(data):
        return "fmst"
    if header and (has_columns or (len(names) > 1 and len(header.labels) > 2)):
        return "table"
    return "obspy"  # It knows formats that have no sign by which to tell them.
