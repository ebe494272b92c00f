"""Lists of stations and of events, which come in files of their own."""

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._names import PICK_COLUMNS
from .._text import FilePath, Reading, find_header, named, read_lines, read_rows, read_table, read_text, split_lines
from . import _nonlinloc, _obspy
from ._catalogue import distinct, stations_in
from ._hypodd import events_of_list
from ._picks import GEOGRAPHIC
from ._values import PARTS, TEXTS, event_details, length_unit, places_in


def read_stations(reading: Reading, path: FilePath | None) -> pd.DataFrame:
    """From StationXML, NonLinLoc's statements, a table with a header, or hypoDD's list."""
    if path is None:
        return pd.DataFrame({"name": np.array([], object), **dict.fromkeys(GEOGRAPHIC, np.array([]))})
    if _obspy.is_xml(text := read_text(path)):
        return _obspy.read_inventory(path, text)
    lines = split_lines(path, text)
    rows = read_rows(path, reading, lines)
    if _nonlinloc.are_sources(rows).any():
        stations = _nonlinloc.read_sources(rows[_nonlinloc.are_sources(rows)])
    elif (stations := _from_table(reading, path, lines, "receiver")) is None:
        rows = rows.after_title(1)
        problem = "a station needs a name, a latitude and a longitude, and may have an elevation in m."
        rows.refuse(rows.width < 3, problem)
        stations = stations_in(rows[rows.width >= 3], 0, blank=0.0)
    return _each_once(reading, path, stations, "station")


def read_events(reading: Reading, path: FilePath | None) -> pd.DataFrame | None:
    """From NonLinLoc's .hyp, a table with a header, or hypoDD's .reloc or event.dat."""
    if path is None:
        return None
    lines = read_lines(path)
    if _nonlinloc.are_locations(lines):
        events = _nonlinloc.read_locations(read_rows(path, reading, lines))
    elif (events := _from_table(reading, path, lines, "source")) is None:
        events = events_of_list(read_rows(path, reading, lines).after_title(0))
    return _each_once(reading, path, events, "event")


def _from_table(reading: Reading, path: FilePath, lines: list[str], end: str) -> pd.DataFrame | None:
    own = {**{part: f"{end}_{part}" for part in PARTS}, "name": end, "time": "origin_time"}
    words = {word: own.get(name, name) for word, name in PICK_COLUMNS.items()}
    header = find_header(lines, words)
    names = set() if header is None else header.names(words)
    if header is None or end not in names or not names & {f"{end}_x", f"{end}_latitude"}:
        return None
    if "date" in names and not any(":" in line for line in lines[header.line : header.line + 100]):
        return None  # hypoDD's own list, under a header.
    table = named(read_table(reading, path, lines, header), header.labels, words, TEXTS)
    frame = places_in(table, end).assign(**(event_details(table) if end == "source" else {}))
    frame.attrs["length_unit"] = length_unit(table)
    return frame


def _each_once(reading: Reading, path: FilePath, listed: pd.DataFrame, what: str) -> pd.DataFrame:
    if listed.empty:
        raise InputError(f"{path} lists no {what}s.")
    once = distinct(listed, [name for name in listed if name != "line"])[0]
    if len(again := once[once["name"].duplicated()]):
        problem = f"{what} {again['name'].iloc[0]} is listed above with another position. Keep one."
        reading.complain(path, again["line"], problem, f"repeated {what}")
    return once.drop_duplicates("name", ignore_index=True).assign(file=str(path))
