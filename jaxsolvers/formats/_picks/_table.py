"""Picks in a plain table, a row for each: CSV, TSV, aligned text, a workbook or GEO-EAS."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._names import SECONDS, meaning, plain, words_in
from .._text import BLANKS, Rows, Table, named, per_distinct, relabelled, some
from ._catalogue import INVALID, NO_EVENT, REJECTED, assemble, distinct, origin_times, since_origins
from ._columns import MEASURES, PARTS, SURFACE_COLUMNS
from ._ends import common_axes, is_given, numbered, with_owners
from ._join import Arrivals, as_id, by_id, by_id_or_picks, by_time_alone, with_listed
from ._period_columns import Measure, period_columns
from ._pickers import WAVE_TIMES, row_for_each_wave, with_origin_apart
from ._picks import GEOGRAPHIC, Picks, with_kind, with_names
from ._sensors import find_sensors
from ._surface_table import with_classes_named, with_surface_waves, words_for
from ._surface_waves import as_a_map, with_stations_as_shots
from ._values import ENDS, dates_in, errors_in, event_details, flags_in, length_unit, places_in, sensor_codes

ANY_COLUMNS = SURFACE_COLUMNS | WAVE_TIMES | {"timex": "origin_time", "timey": "time"}  # For finding the header.
_NO_EVENT = "-1"  # As GaMMA writes it.
_PHASE = re.compile(r"[PS]([gbn]|m[PS])?", re.IGNORECASE)


def is_complete(names: set[str]) -> bool:
    """Whether columns of these names give a time and both ends of its path, or are a picker's."""
    ends = [any(n == end or n.removeprefix(f"{end}_") in set(PARTS) - {n} for n in names) for end in ENDS[:2]]
    ends[1] |= "other_receiver" in names  # As station2 is, beside station1.
    a_pickers = bool(names & {"receiver", "name"}) and bool(names & {"phase", "type", "p_time"})
    return bool(names & {"time", "p_time", "residual", *MEASURES}) and (
        all(ends) or (any(ends) and bool(names & {"x", "latitude"})) or a_pickers
    )


def read_pick_table(
    rows: Rows, labels: list[str], title: str, stations: pd.DataFrame | None, events: pd.DataFrame | None
) -> Picks:
    labels = with_origin_apart(labels)
    said = rows.reading.columns.get("--columns")
    if "p_time" in _names(labels) and not _names(labels) & {"time", "phase"} and not said:
        rows, labels = row_for_each_wave(rows, labels)
    periods = period_columns(labels)
    words = words_for(rows.reading, labels, bool(periods))
    table = _named(rows, labels, words, periods, events is not None)
    arrivals = dates_in(table, "time") if "time" in table else None
    frames = {end: places_in(table, end) for end in ENDS}
    is_dispersive = words is SURFACE_COLUMNS
    if is_dispersive and ("phase" not in table or not _are_phases(rows, table.columns["phase"].index, share=0)):
        frames, stations, events = as_a_map(frames, stations, events)
    details = event_details(table, exact=arrivals is not None and "fault" not in table)
    frames["source"] = frames["source"].assign(**details)
    has_no_events = not {"name", "x", "latitude"} & set(frames["source"])
    # An event that has only a number, and that number -1, is how programs that cluster picks say that they found none.
    marks_none = rows.reading.associator or (arrivals is not None and not set(PARTS) & set(frames["source"]))
    if has_no_events:
        if events is None or arrivals is None or (stations is None and "latitude" not in frames["receiver"]):
            advice = "Associate them first, as GaMMA or PyOcto do; or give times of arrival, --events and --stations."
            raise InputError(f"{rows.path} does not say which event each pick is of. {advice}")
        frames["source"]["name"] = _NO_EVENT
    elif rows.reading.associator and "name" in frames["source"]:
        frames["source"]["name"] = per_distinct(frames["source"]["name"].to_numpy(object), _associated)

    given = {end: is_given(frame) for end, frame in frames.items()}
    is_pick = (given["source"] & given["receiver"]) | _have_values(table, periods)  # Others only list their one end.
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
        fault = ends["source"].reindex(columns=["fault"])["fault"].astype(object)
        ends["source"] = ends["source"].assign(fault=fault.mask(ends["source"]["name"] == _NO_EVENT, NO_EVENT))
    units = [length_unit(table) if x is None else x.attrs.get("length_unit", "km") for x in (events, stations)]
    axes, unit = common_axes(table, ends, units)

    table = dataclasses.replace(table, rows=rows[is_pick])
    picks = pd.DataFrame(numbers)[is_pick].assign(time=np.nan, error=np.nan, line=table.rows.line, **_details(table))
    time_unit = "s"
    if "time" in table:
        arrivals = None if arrivals is None else arrivals[is_pick]
        ends["source"], time, time_unit = _times(table, ends["source"], picks["source"].to_numpy(), axes, arrivals)
        picks = picks.assign(time=time, error=errors_in(table, time, time_unit))
    if "residual" in table and not is_dispersive and arrivals is None and picks["time"].isna().any():
        picks = _with_residuals(table, picks, axes)
    if is_dispersive:
        picks, time_unit = with_surface_waves(table, title, periods, picks, ends, axes, (unit, time_unit))
    if not any("name" in frame for frame in ends.values()) and axes != GEOGRAPHIC:
        # As in .sgt, a place that is used both ways has one number.
        places, number = distinct(pd.concat(ends.values()), axes)
        for end, first in zip(ENDS, (0, len(ends["source"]))):
            for name in (end, f"other_{end}"):
                picks[name] = np.where(picks[name] < 0, -1, number[first + picks[name]])
        ends = dict.fromkeys(ENDS[:2], places)
    sources, receivers = map(with_names, ends.values())
    table.explain()
    found = assemble(rows.reading, rows.path, sources, receivers, picks, axes, (unit, time_unit))
    return with_stations_as_shots(with_kind(found, _kind_of_sources(table)))


def _names(labels: Sequence[str]) -> set[str]:
    return {meaning(label, ANY_COLUMNS)[0] for label in labels}


def _have_values(table: Table, periods: Sequence[Measure]) -> np.ndarray:
    """Which rows have a time or a velocity."""
    indices = [column.index for name, column in table.columns.items() if name in ("time", *MEASURES)]
    return np.any([table.rows.words(index) != "" for index in indices + [x.index for x in periods]], 0)


def _kind_of_sources(table: Table) -> str | None:
    """As the labels of their columns call them."""
    labels = [plain(table.labels[column.index]) for name, column in table.columns.items() if name.startswith("source")]
    if any("shot" in label for label in labels):
        return "shot"
    return "event" if any(re.search("event|hypocent|^ev|^eq", label) for label in labels) else None


def _associated(name: str) -> str:
    """pandas writes whole numbers as 3.0 if any is missing."""
    return _NO_EVENT if name.lower() in (*BLANKS, "-1.0") else as_id(name) if name.endswith(".0") else name


def _named(rows: Rows, labels: list[str], words: dict[str, str], periods: Sequence[Measure], has_events: bool) -> Table:
    if words is SURFACE_COLUMNS and "station1" in map(plain, labels):
        words = words | {"station2": "receiver"}
    of_periods = {measure.index for measure in periods}
    others = ["-" if index in of_periods else label for index, label in enumerate(labels)]
    new = relabelled(rows.reading, rows.path, others, words, "--columns")
    names = {meaning(label, words)[0] for label in new} | ({"time"} if periods else set())
    if not is_complete(names) and is_complete(_names(new) - {"p_time"}):
        advice = "If these are surface waves, add a column of periods, or pass --period; else name it with --columns."
        raise InputError(f"{rows.path}: the names {some(labels, 20)} give no period, or no source. {advice}")
    if not is_complete(names):
        cause = f"the names {some(labels, 20)} do not give" if any(labels) else "there is no header to give"
        advice = "Name all the columns in order, as in --columns sx,sz,rx,rz,-,time/ms, or some, as in time/ms=Pick."
        raise InputError(f"{rows.path}: {cause} a source, a receiver and a time. {advice}")
    # In a file of our own, a unit may be any label that `Picks` was given.
    table = with_owners(named(rows, others, words, "--columns", any_unit="fault" in names), has_events)
    table = dataclasses.replace(table, labels=labels, settled={*table.settled, *of_periods})
    table = with_classes_named(table) if "mode" in words else table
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
        if "mode" not in words and "receiver_x" not in table:
            table.doubt_unread("period", "period", "s")
            table.doubt_unread("freq", "frequency", "Hz")
    return table


def _are_phases(rows: Rows, index: int, share: float = 0.5) -> bool:
    """Whether over this share of a column's values are the names of crustal phases."""
    return bool(rows.each(index, lambda word: _PHASE.fullmatch(word) is not None).mean() > share)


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
            origins = np.append(origin_times(sources), np.datetime64("NaT"))
            dates = origins[numbers["source"]] if arrivals is None else arrivals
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


def _with_residuals(table: Table, picks: pd.DataFrame, axes: tuple[str, ...]) -> pd.DataFrame:
    """A teleseism's may stand in place of its time."""
    if axes != GEOGRAPHIC:
        if "time" in table:
            return picks
        raise table.rows.error(0, "a residual in place of a time is for teleseisms, in latitude and longitude.")
    residual = table.numbers("residual", blank=np.nan, unit="s") * table.factor("residual", "s", SECONDS)
    if "time" not in table:
        table = table.renamed({"residual": "time"})  # An error with no unit shares its.
        picks = picks.assign(error=errors_in(table, residual, "s"))
    return picks.assign(residual=residual)


def _phases(table: Table) -> np.ndarray:
    if "phase" in table:
        return table.rows.names(
            table.index("phase"), lambda word: {"p": "P", "s": "S"}.get(word, word.removeprefix("'"))
        )
    return np.full(len(table.rows), "P", object)


def _details(table: Table) -> dict[str, np.ndarray]:
    """Each pick's phase, weight and reason to be left out."""
    rows, details = table.rows, {"phase": _phases(table)}
    if "weight" in table:
        details["weight"] = table.numbers("weight", 0, blank=1.0)
    fault = table.names("fault") if "fault" in table else np.full(len(rows), "", object)
    invalid, rejected, deleted = flags_in(table)
    fault[invalid & (fault == "")] = INVALID
    fault[(rejected | deleted) & (fault == "")] = REJECTED
    return details | {"fault": fault}
