"""Picks in a plain table, a row for each: CSV, TSV, aligned text, a workbook or GEO-EAS."""

import dataclasses
import re

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._names import SECONDS, meaning, plain, words_in
from .._text import BLANKS, Reading, Rows, Table, is_number, named, per_distinct, relabelled, some
from ._catalogue import INVALID, NO_EVENT, REJECTED, assemble, distinct, origin_times, since_origins
from ._columns import PARTS, PICK_COLUMNS
from ._ends import common_axes, is_given, numbered, with_owners
from ._join import Arrivals, as_id, by_id, by_id_or_picks, by_time_alone, with_listed
from ._picks import GEOGRAPHIC, Picks, with_kind
from ._sensors import find_sensors
from ._values import ENDS, dates_in, errors_in, event_details, flags_in, length_unit, places_in, sensor_codes

_NO_EVENT = "-1"  # As GaMMA writes it.
_ASSOCIATORS = {"eventindex": "GaMMA", "eventidx": "PyOcto"}
_PHASE = re.compile(r"[PS]([gbn]|m[PS])?", re.IGNORECASE)


def is_complete(names: set[str]) -> bool:
    """Whether columns of these names give a time and both ends of its path, or are a picker's."""
    ends = [any(n == end or n.removeprefix(f"{end}_") in set(PARTS) - {n} for n in names) for end in ENDS[:2]]
    a_pickers = bool(names & {"receiver", "name"}) and bool(names & {"phase", "type"})
    return "time" in names and (all(ends) or (any(ends) and bool(names & {"x", "latitude"})) or a_pickers)


def note_associator(reading: Reading, labels: list[str]) -> None:
    """Its station and event tables have conventions of their own."""
    reading.associator = next((_ASSOCIATORS[plain(x)] for x in labels if plain(x) in _ASSOCIATORS), reading.associator)


def geo_eas(rows: Rows) -> tuple[list[str], Rows] | None:
    """After a title come the number of columns, their names on a line each, and then the rows."""
    rows = rows.data()
    for row in range(min(len(rows), 20)):
        first, *rest = rows.fields(row)
        if first.isdecimal() and first.isascii() and len(first) < 4 and all(map(is_number, rest)):
            names, body = rows[row + 1 : row + 1 + int(first)], rows[row + 1 + int(first) :]
            if int(first) < 3 or not len(body) or names.are_numbers(0).any() or not body[:1].are_numbers(0).all():
                return None
            return [" ".join(names.fields(k)) for k in range(len(names))], body
    return None


def read_pick_table(rows: Rows, labels: list[str], stations: pd.DataFrame | None, events: pd.DataFrame | None) -> Picks:
    table = _named(rows, labels, events is not None)
    arrivals = dates_in(table, "time")
    frames = {end: places_in(table, end) for end in ENDS}
    frames["source"] = frames["source"].assign(
        **event_details(table, exact=arrivals is not None and "fault" not in table)
    )
    has_no_events = not {"name", "x", "latitude"} & set(frames["source"])
    if has_no_events and (events is None or stations is None or arrivals is None):
        advice = "Associate them first, as GaMMA or PyOcto do; or give times of arrival, --events and --stations."
        raise InputError(f"{rows.path} does not say which event each pick is of. {advice}")
    # An event that has only a number, and that number -1, is how programs that cluster picks say that they found none.
    marks_none = rows.reading.associator or (arrivals is not None and not set(PARTS) & set(frames["source"]))
    if has_no_events:
        frames["source"]["name"] = _NO_EVENT
    elif rows.reading.associator and "name" in frames["source"]:
        frames["source"]["name"] = per_distinct(frames["source"]["name"].to_numpy(object), _associated)

    given = {end: is_given(frame) for end, frame in frames.items()}
    # A row with one end and no time only lists that end.
    is_pick = (given["source"] & given["receiver"]) | (table.words("time") != "")
    for end, listed, flag in zip(ENDS, (events, stations), ("--events", "--stations")):
        rows.refuse(is_pick & ~given[end], f"the {end} is empty.")
        given[end] |= is_pick
        given_as = [set(frames[name]) & {"name", *PARTS} for name in (end, f"other_{end}")]
        if listed is not None and (given_as[0] != {"name"} or given_as[1] - {"name"}):
            raise InputError(f"With {flag}, {rows.path} must name each {end} and not give its position.")
    ends, numbers = _ends(table, frames, given, arrivals, stations, events)
    if events is not None:
        dated = None if arrivals is None else Arrivals(arrivals, _phases(table), ends["receiver"], numbers["receiver"])
        ends["source"], numbers["source"] = _joined(ends["source"], numbers["source"], events, dated, has_no_events)
    if marks_none and "name" in ends["source"]:
        sources = ends["source"].reindex(columns=list(dict.fromkeys([*ends["source"], "fault"])))
        ends["source"] = sources.assign(
            fault=sources["fault"].astype(object).mask(sources["name"] == _NO_EVENT, NO_EVENT)
        )
    units = [length_unit(table) if x is None else x.attrs.get("length_unit", "km") for x in (events, stations)]
    axes, unit = common_axes(table, ends, units)

    table, picks = dataclasses.replace(table, rows=rows[is_pick]), pd.DataFrame(numbers)[is_pick]
    ends["source"], time, time_unit = _times(
        table, ends["source"], picks["source"].to_numpy(), axes, None if arrivals is None else arrivals[is_pick]
    )
    picks = picks.assign(time=time, error=errors_in(table, time, time_unit), line=table.rows.line, **_details(table))
    if not any("name" in frame for frame in ends.values()) and axes != GEOGRAPHIC:
        # As in .sgt, a place that is used both ways has one number.
        places, number = distinct(pd.concat(ends.values()), axes)
        for end, first in zip(ENDS, (0, len(ends["source"]))):
            for name in (end, f"other_{end}"):
                picks[name] = np.where(picks[name] < 0, -1, number[first + picks[name]])
        ends = dict.fromkeys(ENDS[:2], places)
    sources, receivers = (
        frame if "name" in frame else frame.assign(name=(frame.index + 1).astype(str)) for frame in ends.values()
    )
    table.explain()
    found = assemble(rows.reading, rows.path, sources, receivers, picks, axes, (unit, time_unit))
    return with_kind(found, _kind_of_sources(table))


def _kind_of_sources(table: Table) -> str | None:
    """As the labels of their columns call them."""
    labels = [plain(table.labels[column.index]) for name, column in table.columns.items() if name.startswith("source")]
    if any("shot" in label for label in labels):
        return "shot"
    return "event" if any(re.search("event|hypocent|^ev|^eq", label) for label in labels) else None


def _associated(name: str) -> str:
    """pandas writes whole numbers as 3.0 if any is missing."""
    return _NO_EVENT if name.lower() in (*BLANKS, "-1.0") else as_id(name) if name.endswith(".0") else name


def _named(rows: Rows, labels: list[str], has_events: bool) -> Table:
    if {"time", "time_pick"} <= set(labels):  # PyOcto's events, merged with their picks as its manual does.
        labels = ["origin time" if label == "time" else label for label in labels]
    new = relabelled(rows.reading, rows.path, labels, PICK_COLUMNS, "--columns")
    names = {meaning(label, PICK_COLUMNS)[0] for label in new}
    if not is_complete(names):
        cause = f"the names {some(labels, 20)} do not give" if any(labels) else "there is no header to give"
        advice = "Name all the columns in order, as in --columns sx,sz,rx,rz,-,time/ms, or some, as in time/ms=Pick."
        raise InputError(f"{rows.path}: {cause} a source, a receiver and a time. {advice}")
    # In a file of our own, a unit may be any label that `Picks` was given.
    table = with_owners(named(rows, labels, PICK_COLUMNS, "--columns", any_unit="fault" in names), has_events)
    if not any(name.startswith("receiver") for name in table.columns):
        table = table.renamed({"name": "receiver"})
    if "phase" not in table and "type" in table:
        table = table.renamed({"type": "phase" if _are_phases(rows, table.columns["type"].index) else ""})
    if not any(name.startswith("receiver") for name in table.columns):
        raise InputError(f"{rows.path}: none of {some(labels, 20)} gives the receiver. Name it with --columns.")
    if "phase" not in table:
        for index in table.unknown():  # Or S picks would pass for P.
            if "phase" in words_in(labels[index]) or _are_phases(rows, index):
                table.doubt(index, "phase")
        if "period" not in table and "receiver_x" not in table:
            table.doubt_unread(r"period|^per\b|freq", "period", "s")
    return table


def _are_phases(rows: Rows, index: int) -> bool:
    """Whether most of a column's values are the names of crustal phases."""
    return bool(rows.each(index, lambda word: _PHASE.fullmatch(word) is not None).mean() > 0.5)


def _ends(
    table: Table,
    frames: dict[str, pd.DataFrame],
    given: dict[str, np.ndarray],
    arrivals: np.ndarray | None,
    stations: pd.DataFrame | None,
    events: pd.DataFrame | None,
) -> tuple[dict[str, pd.DataFrame], dict[str, np.ndarray]]:
    """The sources and the receivers, and each row's number for each of its ends, or -1."""
    ends: dict[str, pd.DataFrame] = {}
    numbers = {name: np.full(len(table.rows), -1) for name in ENDS}
    for end in ENDS[:2]:
        own, other = (frames[name][given[name]] for name in (end, f"other_{end}"))
        if end == "receiver" and stations is not None:
            sources = ends["source"] if events is None else events.reindex(by_id(events, ends["source"]["name"]))
            dates = origin_times(sources)[numbers["source"]] if arrivals is None else arrivals
            names, others = (frame.get("name", frame.index).to_numpy(object) for frame in (frames[end], other))
            codes = np.append(sensor_codes(table, names)[given[end]], others)
            dates = np.append(dates[given[end]], dates[given[f"other_{end}"]])
            names = np.append(names[given[end]], others)
            ends[end], number = find_sensors(table.rows.reading, stations, names, dates, codes)
        else:
            ends[end], number = numbered(table, end, own, other)
        numbers[end][given[end]], numbers[f"other_{end}"][given[f"other_{end}"]] = np.split(number, [len(own)])
    paired = (numbers["other_source"] >= 0) | (numbers["other_receiver"] >= 0)
    for end in ENDS[:2]:
        numbers[f"other_{end}"] = np.where(paired & ~given[f"other_{end}"], numbers[end], numbers[f"other_{end}"])
    return ends, numbers


def _joined(
    sources: pd.DataFrame, source: np.ndarray, events: pd.DataFrame, picks: Arrivals | None, has_no_events: bool
) -> tuple[pd.DataFrame, np.ndarray]:
    """The sources as the catalogue has them, and each row's number among those."""
    if picks is None:
        return with_listed(sources, by_id(events, sources["name"]), events), source
    if has_no_events:
        row = by_time_alone(events, picks)
        return pd.concat([events, sources[["name"]]], ignore_index=True), np.where(row < 0, len(events), row)
    judged = (source >= 0) & (picks.receiver >= 0) & (sources["name"].to_numpy()[source] != _NO_EVENT)
    picks = picks._replace(time=picks.time[judged], phase=picks.phase[judged], receiver=picks.receiver[judged])
    return with_listed(sources, by_id_or_picks(events, sources, source[judged], picks), events), source


def _times(
    table: Table, sources: pd.DataFrame, source: np.ndarray, axes: tuple[str, ...], arrivals: np.ndarray | None
) -> tuple[pd.DataFrame, np.ndarray, str]:
    """The sources with their origin times, the travel times, and their unit."""
    if arrivals is not None:
        undated = np.isnat(origin_times(sources)) & sources[list(axes)].notna().all(axis=1).to_numpy()
        problem = "this is a date or a Unix time, but its source has a position and no origin time."
        table.rows.refuse(undated[source], problem)
        return *since_origins(sources, source, arrivals), "s"
    time = table.rows.readings(table.index("time", table.unit("time", "s")), "time")
    if axes == GEOGRAPHIC:
        return sources, time * table.factor("time", "s", SECONDS), "s"
    return sources, time, table.unit("time", "s")


def _phases(table: Table) -> np.ndarray:
    if "phase" in table:
        return table.rows.names(
            table.index("phase"), lambda word: {"p": "P", "s": "S"}.get(word, word.removeprefix("'"))
        )
    return np.full(len(table.rows), "P", object)


def _details(table: Table) -> dict[str, np.ndarray]:
    """Each pick's phase, weight, period and reason to be left out."""
    rows, details = table.rows, {"phase": _phases(table)}
    if "weight" in table:
        details["weight"] = table.numbers("weight", 0, blank=1.0)
    if "period" in table:
        details["period"] = table.numbers("period", blank=np.nan, unit="s") * table.factor("period", "s", SECONDS)
        if "phase" not in table:
            details["phase"][details["period"] > 0] = "Rayleigh"
            rows.reading.notes.append("The picks have a period and no phase, so they are read as Rayleigh waves.")
    fault = table.names("fault") if "fault" in table else np.full(len(rows), "", object)
    invalid, rejected, deleted = flags_in(table)
    fault[invalid & (fault == "")] = INVALID
    fault[(rejected | deleted) & (fault == "")] = REJECTED
    return details | {"fault": fault}
