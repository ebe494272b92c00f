"""Lists of stations and of events, which come in files of their own."""

import re

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._names import plain
from .._text import (
    FilePath,
    Header,
    Reading,
    Rows,
    Table,
    find_header,
    from_words,
    named,
    read_bytes,
    read_rows,
    read_table,
    separator_of,
    some,
    split_lines,
)
from . import _hypodd, _nonlinloc, _obspy, _velest
from ._catalogue import DELETED, distinct, stations_in, without_hypocentres
from ._columns import EVENT_COLUMNS, STATION_COLUMNS
from ._pickers import read_as_table
from ._picks import GEOGRAPHIC
from ._values import event_details, flags_in, length_unit, places_in, sensor_codes

_KINDS = {
    "station": ("receiver", STATION_COLUMNS, "station,latitude,longitude,elevation/m"),
    "event": ("source", EVENT_COLUMNS, "event,time,latitude,longitude,depth/km"),
}
_TITLE_SAYS_MORE = re.compile(r"(?<![a-z])(ft|feet|km|lon\w*\W+(and )?lat\w*)\b", re.IGNORECASE)
_FORMATS = {
    "station": "a table with a header, hypoDD's or VELEST's list, NonLinLoc's GTSRCE lines, or an inventory for ObsPy",
    "event": "a table with a header, hypoDD's or GrowClust's list, NonLinLoc's .hyp, or a catalogue for ObsPy",
}


def read_stations(reading: Reading, path: FilePath | None, *, projected: bool = False) -> pd.DataFrame:
    """With `projected`, a table that has both x and y and degrees is read by its x and y."""
    if path is None:
        return pd.DataFrame({"name": np.array([], object), **dict.fromkeys(GEOGRAPHIC, np.array([]))})
    if _obspy.is_theirs(content := read_as_table(path)):
        return _obspy.read_inventory(reading, path, content, _unknown(path, "station"))
    lines = split_lines(path, content)
    rows = read_rows(path, reading, lines)
    if _nonlinloc.are_sources(rows).any():
        stations = _nonlinloc.read_sources(rows[_nonlinloc.are_sources(rows)])
    elif _velest.are_stations(lines):
        stations = _velest.read_stations(reading, path, lines)
    elif header := _header(reading, lines, "station"):
        stations = _stations_of_table(_table(reading, path, lines, header, "station"), projected)
    elif _is_plain_list(rows):
        stations = _stations_of_list(rows.data(), lines)
    else:
        return _obspy.read_inventory(reading, path, content, _unknown(path, "station"))
    return _each_once(reading, path, stations, "station")


def read_events(reading: Reading, path: FilePath | None) -> pd.DataFrame | None:
    """An event that has no id has an empty name."""
    if path is None:
        return None
    if _obspy.is_theirs(content := read_bytes(path)):
        return _each_once(reading, path, _obspy.read_origins(reading, path, content, _unknown(path, "event")), "event")
    lines = split_lines(path, content)
    rows = read_rows(path, reading, lines)
    if _nonlinloc.are_locations(lines):
        events = _nonlinloc.read_locations(rows, lines)
    elif (header := _header(reading, lines, "event")) and not _hypodd.heads_event_list(header.labels):
        events = _events_of_table(_table(reading, path, lines, header, "event"))
    elif (events := _hypodd.events_of_list(rows.data())) is None:
        events = _obspy.read_origins(reading, path, content, _unknown(path, "event"))
    return _each_once(reading, path, events, "event")


def _unknown(path: FilePath, what: str) -> str:
    advice = f"If it is a table, name its columns, as in --{what}-columns {_KINDS[what][2]}."
    return f"{path} lists no {what}s in a format that can be read: {_FORMATS[what]}. {advice}"


def _suffices(names: set[str], end: str) -> bool:
    """An event that has no id can still be found by its time."""
    return bool(names & {end, "origin_time", "second"}) and bool(names & {f"{end}_x", f"{end}_latitude"})


def _header(reading: Reading, lines: list[str], what: str) -> Header | None:
    """None if neither the file nor the user names the columns."""
    end, words, _ = _KINDS[what]
    header = find_header(lines, words, lambda names: _suffices(names, end))
    return header if header and (any(header.labels) or reading.columns.get(f"--{what}-columns")) else None


def _table(reading: Reading, path: FilePath, lines: list[str], header: Header, what: str) -> Table:
    (end, words, example), flag = _KINDS[what], f"--{what}-columns"
    table = named(read_table(reading, path, lines, header), header.labels, words, flag)
    if not _suffices(set(table.columns), end):
        cause = f"the names {some(header.labels, 20)} do not give each {what} and its position"
        hint = " If that line is a title, start it with '#'." * (len(table.columns) < 2)
        raise InputError(f"{path}, line {header.line}: {cause}. Name the columns, as in {flag} {example}.{hint}")
    if not {f"{end}_z", f"{end}_depth"} & set(table.columns):
        # Without this, stations would be at sea level and events would have no depth.
        vertical = ("elevation", "m") if what == "station" else ("depth", "km")
        if len(numeric := [index for index in table.unknown() if table.rows.are_numbers(index).all()]) == 1:
            table.doubt(numeric[0], *vertical)
        else:
            table.doubt_unread(r"\b(k?m|ft|feet|met(er|re)s|masl)$", *vertical)
    elif what == "station" and "receiver_depth" not in table:
        table.doubt_unread(r"^(?!water).*(depth|buri)", "depth", "m")
    return table


def _stations_of_table(table: Table, projected: bool) -> pd.DataFrame:
    if projected and "receiver_x" in table:
        table = table.renamed({"receiver_latitude": "", "receiver_longitude": ""})
    if {"sensordescription", "instrument"} & set(map(plain, table.labels)) and "since" in table:
        table = table.renamed({"receiver_depth": ""})  # In FDSN's list of channels, the elevation is the sensor's.
    stations = places_in(table, "receiver")
    stations["code"] = sensor_codes(table, stations["name"].to_numpy(object))
    for name in ("since", "until"):
        if name in table and stations["name"].duplicated().any():
            stations[name] = from_words(table.rows, table.words(name), "date", exact=False)
    stations.attrs["length_unit"] = length_unit(table)
    table.explain()
    return stations


def _events_of_table(table: Table) -> pd.DataFrame:
    events = places_in(table, "source").assign(**event_details(table))
    events = events if "name" in events else events.assign(name="")
    invalid, rejected, deleted = flags_in(table)
    events = without_hypocentres(table.rows.reading, table.rows.path, events, invalid | rejected)
    events["fault"] = np.where(deleted, DELETED, "")
    if "origin_time" not in events and "latitude" in events:
        table.doubt_unread("time|origin|yy|hh ?mm", "time")
    events.attrs["length_unit"] = length_unit(table)
    table.explain()
    return events


def _is_plain_list(rows: Rows) -> bool:
    rows = rows[np.maximum.accumulate(rows.are_numbers(1)) & (rows.width > 0)]
    return len(rows) > 0 and np.mean(rows.are_numbers(1) & rows.are_numbers(2)) >= 0.5


def _stations_of_list(rows: Rows, lines: list[str]) -> pd.DataFrame:
    rows = rows.after_title(rows.are_numbers(1))
    layout = "a station has a name, a latitude and a longitude in degrees, and may have an elevation in m."
    if said := _TITLE_SAYS_MORE.search(" ".join(lines[: rows.line[0] - 1])):
        advice = f"Name the columns, as in --station-columns {_KINDS['station'][2]}."
        rows.reading.doubt(rows.path, [], f"its title speaks of '{said[0]}', but with no header {layout} {advice}")
    # Whole degrees in a wide row: minutes follow them, or a decimal comma has been taken for a separator.
    are_whole = np.any([np.modf(rows.glimpse(k))[0] == 0 for k in (1, 2)], 0)
    are_wide = (rows.are_numbers(4) & rows.are_numbers(5)) | (rows.width > rows.width.min()) & (
        separator_of(lines) == ","
    )
    rows.refuse((rows.width < 3) | (are_whole & are_wide), layout)
    meanings = "station", "latitude, in degrees", "longitude, in degrees", "elevation, in m"
    rows.reading.explain_fields(rows.path, "column", meanings)
    return stations_in(rows[rows.width >= 3], 0, blank=0.0)


def _each_once(reading: Reading, path: FilePath, listed: pd.DataFrame, what: str) -> pd.DataFrame:
    if listed.empty:
        raise InputError(f"{path} lists no {what}s.")
    once = distinct(listed, [name for name in listed if name != "line"])[0]
    repeated = once.duplicated(once.columns.intersection(["name", "code", "since"])) & (once["name"] != "")
    if len(again := once[repeated]):
        problem = f"{what} {again['name'].iloc[0]} is listed above with another position. Keep one."
        reading.complain(path, again["line"], problem, f"repeated {what}")
    return once[~repeated].reset_index(drop=True).assign(file=str(path))
