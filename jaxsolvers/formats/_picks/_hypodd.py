"""hypoDD's and tomoDD's files: phases, and the differential times of dt.ct and dt.cc."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._text import Rows, from_fields, from_parts
from ._catalogue import assemble, events_in, look_up
from ._picks import Picks

_NO_CORRECTION = -999  # In dt.cc: the origin times behind this pair's lags are not those of the catalogue.


def are_headings(rows: Rows) -> np.ndarray:
    """The lines that start blocks of picks. They begin with `#`, but are no comments."""
    found = (rows.width == 0) & (rows.remark > 0)
    heads = rows[found].remarks()
    numbers = [heads.are_numbers(k) | (heads.width <= k) for k in range(3)]
    # An event's line with one bad value must not pass for a comment, or its picks would go to the event before.
    mostly_numbers = np.sum([heads.are_numbers(k) for k in range(14)], 0) >= 8
    found[found] = np.all(numbers, 0) | mostly_numbers
    return found


def events_of_list(rows: Rows) -> pd.DataFrame:
    """Of event.dat, or of the relocations that hypoDD writes."""
    if len(rows) and rows.width[0] >= 18:
        return events_in(rows, 0, 1, origin_time=from_fields(rows, 10), magnitude=rows.readings(16, "magnitude"))
    rows.refuse(rows.width < 10, "an event has 10 values, from the date to the id, but this has {}.", rows.width)
    rows = rows[rows.width >= 10]
    date, clock = rows.whole(0, "date as yyyymmdd", 0, 99_981_231), rows.whole(1, "time as hhmmsscc", 0, 10**8)
    when = from_parts(rows, date, clock // 10**4, clock % 10**4 / 100)
    return events_in(rows, 9, 2, origin_time=when, magnitude=rows.readings(5, "magnitude"))


def read_hypodd(files: Sequence[Rows], stations: pd.DataFrame, listed: pd.DataFrame | None) -> Picks:
    """`files` are the phases, then any differential times. `listed` events replace those of the same name."""
    headings = [are_headings(rows) for rows in files]
    heads = [rows[is_heading].remarks() for rows, is_heading in zip(files, headings)]
    own = [_events(rows) for rows in heads]
    events, firsts = pd.concat(own, ignore_index=True), np.cumsum([0, *map(len, own)])
    delays = np.zeros(len(events))
    if listed is not None:
        events, delays = _replaced(events, listed)
    tables, known = [], len(events)
    for rows, is_heading, head, first in zip(files, headings, heads, firsts):
        ends = np.full((len(head), 2), -1)
        ends[head.width >= 14, 0] = first + np.arange(np.count_nonzero(head.width >= 14))
        for k, named in enumerate([head.width < 14, (head.width == 2) | (head.width == 3)]):
            events, ends[named, k] = look_up(events, head[named].words(k))
            problem = "event {} is in no phase file, and in no list given with --events."
            head.refuse((ends[:, k] >= known) & (head.width <= 3), problem, head.words(k))
        tables.append(_picks(rows, is_heading, ends))
        if rows is not files[0] and tables[-1].empty:
            raise InputError(f"{rows.path} holds no differential times.")
    table, delays = pd.concat(tables, ignore_index=True), np.pad(delays, (0, len(events) + 1 - len(delays)))
    table["time"] -= delays[table["source"]] - delays[table["other_source"]]
    dates = events["origin_time"].to_numpy()[table["source"]]
    stations, receiver = look_up(stations, table.pop("station").to_numpy(object), dates)
    table = table.assign(receiver=receiver, other_receiver=np.where(table["other_source"] >= 0, receiver, -1))
    return assemble(files[0].reading, files[0].path, events, stations, table)


def _events(heads: Rows) -> pd.DataFrame:
    problem = "an event line has 14 values after '#', from the year to the id, but this has {}."
    heads.refuse((heads.width > 3) & (heads.width < 14), problem, heads.width)
    heads = heads[heads.width >= 14]
    details = {"origin_time": from_fields(heads, 0), "magnitude": heads.readings(9, "magnitude")}
    return events_in(heads, 13, 6, **details, file=str(heads.path))


def _replaced(events: pd.DataFrame, listed: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The events as the list has them, then the list's others; and how much later each origin has become."""
    new = listed.set_index("name").reindex(events["name"]).reset_index().combine_first(events)[events.columns]
    delays = ((new["origin_time"] - events["origin_time"]) / np.timedelta64(1, "s")).to_numpy(float)
    return pd.concat([new, listed[~listed["name"].isin(events["name"])]], ignore_index=True), delays


def _picks(rows: Rows, is_heading: np.ndarray, ends: np.ndarray) -> pd.DataFrame:
    block, heads = np.cumsum(is_heading) - 1, rows[is_heading].remarks()
    early = rows[(block < 0) & (rows.width >= 4)]
    problem = "this pick comes before any line that starts with '#' and gives its event."
    early.refuse(early.are_numbers(1) & early.are_numbers(2), problem)
    body, block = rows[(block >= 0) & (rows.width > 0)], block[(block >= 0) & (rows.width > 0)]
    correction = np.zeros(len(heads))
    correction[heads.width == 3] = heads[heads.width == 3].numbers(2, "origin time correction")
    correction = correction[block]

    # dt.ct gives both travel times of a pair, and dt.cc only their difference.
    both = (ends[block, 1] >= 0) & (body.width >= 5) & body.are_numbers(3)
    body.refuse(
        (body.width < 4 + both) | body.are_numbers(3 + both), "expected a station, a time, a weight and a phase."
    )
    time = body.readings(1, "time")
    time[both] -= body[both].readings(2, "second time")
    uncorrected = correction == _NO_CORRECTION
    return pd.DataFrame(
        {
            "source": ends[block, 0],
            "station": body.names(0),
            "time": time - np.where(uncorrected, 0, correction),
            "phase": body.words(3 + both),
            # A negative weight only tells hypoDD's pairing step to keep the pick.
            "weight": np.abs(body.numbers(2 + both, "weight")),
            "other_source": ends[block, 1],
            "fault": np.where(uncorrected, "no origin time correction", "").astype(object),
            "file": str(rows.path),
            "line": body.line,
        }
    )
