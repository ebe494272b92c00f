"""hypoDD's and tomoDD's files: phases, the differential times of dt.ct and dt.cc, and lists of events."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._names import plain
from .._text import Rows, from_fields, from_parts
from ._catalogue import UNLISTED, assemble, events_in, origin_times
from ._join import by_id, by_id_or_origin, with_listed
from ._picks import Picks
from ._sensors import find_sensors

_NO_CORRECTION = -999  # In dt.cc: the origin times behind this pair's lags are not those of the catalogue.
_PLACE = "latitude, in degrees", "longitude, in degrees", "depth, in km"
_CLOCK = "year", "month", "day", "hour", "minute", "second"


def are_headings(rows: Rows) -> np.ndarray:
    """The lines that start blocks of picks. They begin with `#`, but are no comments."""
    found = (rows.width == 0) & (rows.remark > 0)
    heads = rows[found].remarks()
    numbers = [heads.are_numbers(k) | (heads.width <= k) for k in range(3)]
    # An event's line with one bad value, or with another separator, must not pass for a comment: its picks would go
    # to the event before.
    is_heading = np.all(numbers, 0)
    others = heads[~is_heading]
    unsplit = others.each(0, lambda word: re.fullmatch(r"[,;]?\d+([,;][-\d.]+)+[,;]*", word) is not None)
    is_heading[~is_heading] = unsplit | (np.sum([others.are_numbers(k) for k in range(14)], 0) >= 8)
    found[found] = is_heading
    return found


def heads_event_list(labels: Sequence[str]) -> bool:
    """Whether this is the header that hypoDD's manual gives to event.dat, whose date and time are bare digits."""
    names = [plain(label)[:3] for label in labels]
    return names[:7] == ["dat", "tim", "lat", "lon", "dep", "mag", "eh"] and len(names) >= 10


def events_of_list(rows: Rows) -> pd.DataFrame | None:
    """Of hypoDD's event.dat or .reloc, or of GrowClust's list or catalogue. None for any other file."""
    rows = rows.after_title(rows.are_numbers(0) & (rows.width >= 10))
    if not len(rows):
        return None
    words, reading = rows.fields(0), rows.reading
    if all(word.isdigit() for word in words[:5]) and len(words[0]) == 4 and len(words) >= 14:
        name, latitude = (6, 7) if len(words) >= 24 else (13, 6)
        meanings = dict(enumerate(_CLOCK)) | dict(enumerate([*_PLACE, "magnitude"], latitude)) | {name: "event"}
        when, magnitude = from_fields(rows, range(6)), latitude + 3
    elif len(words) >= 18 and words[0].isdigit() and words[10].isdigit():
        name, latitude, magnitude, when = 0, 1, 16, from_fields(rows, range(10, 16))
        meanings = dict(enumerate(["event", *_PLACE])) | dict(enumerate([*_CLOCK, "magnitude"], 10))
    elif words[0].isdigit() and words[1].isdigit() and len(words[0]) >= 6:
        rows.refuse(rows.width < 10, "an event has 10 values, from the date to the id, but this has {}.", rows.width)
        rows = rows[rows.width >= 10]
        date, clock = rows.whole(0, "date as yyyymmdd", 0, 99_981_231), rows.whole(1, "time as hhmmsscc", 0, 10**8)
        name, latitude, magnitude, when = 9, 2, 5, from_parts(rows, date, clock // 10**4, clock % 10**4 / 100)
        meanings = dict(enumerate(["date", "time, as hhmmsscc", *_PLACE, "magnitude"])) | {name: "event"}
    else:
        return None
    reading.explain_fields(rows.path, "column", [meanings.get(k, "") for k in range(len(words))])
    return events_in(rows, name, latitude, origin_time=when, magnitude=rows.readings(magnitude, "magnitude"))


def read_hypodd(
    phases: Sequence[Rows], lags: Sequence[Rows], stations: pd.DataFrame, listed: pd.DataFrame | None
) -> Picks:
    """`listed` events replace those of the phase files, whose times of arrival are kept."""
    files = [*phases, *lags]
    headings = [are_headings(rows) for rows in files]
    heads = [rows[is_heading].remarks() for rows, is_heading in zip(files, headings)]
    own = [_events(rows) for rows in heads]
    events = pd.concat(own, ignore_index=True)
    firsts = np.cumsum([0, *map(len, own)])
    before = origin_times(events)
    if listed is not None:
        events = with_listed(events, by_id_or_origin(listed, events), listed)
    delays = (origin_times(events)[: len(before)] - before) / np.timedelta64(1, "s")
    tables = []
    for k, (rows, is_heading, head, first) in enumerate(zip(files, headings, heads, firsts)):
        ends = np.full((len(head), 2), -1)
        ends[head.width >= 14, 0] = first + np.arange(np.count_nonzero(head.width >= 14))
        for column, named in enumerate([head.width < 14, (head.width == 2) | (head.width == 3)]):
            events, ends[named, column] = _named(events, head[named], column, listed is not None)
        tables.append(_picks(rows, is_heading, ends))
        if k >= len(phases) and tables[-1].empty:
            raise InputError(f"{rows.path} holds no differential times.")
    table = pd.concat(tables, ignore_index=True)
    delays = np.pad(delays, (0, len(events) + 1 - len(delays)))
    table["time"] -= delays[table["source"]] - delays[table["other_source"]]
    names = table.pop("station").to_numpy(object)
    dates = origin_times(events)[table["source"]]
    stations, receiver = find_sensors(files[0].reading, stations, names, dates)
    table = table.assign(receiver=receiver, other_receiver=np.where(table["other_source"] >= 0, receiver, -1))
    return assemble(files[0].reading, files[0].path, events, stations, table)


def _events(heads: Rows) -> pd.DataFrame:
    problem = "an event line has 14 values after '#', from the year to the id, but this has {}."
    heads.refuse(((heads.width > 3) | ~heads.are_numbers(0)) & (heads.width < 14), problem, heads.width)
    if len(heads := heads[heads.width >= 14]):
        heads.reading.explain_fields(heads.path, "# column", [*_CLOCK, *_PLACE, "magnitude", "", "", "", "event"])
    details = {"origin_time": from_fields(heads, range(6)), "magnitude": heads.readings(9, "magnitude")}
    return events_in(heads, 13, 6, **details, file=str(heads.path))


def _named(events: pd.DataFrame, heads: Rows, column: int, has_list: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """The events, with any unknown ones that these headings name; and each heading's row of them.

    hypoDD skips the pairs that are outside its catalogue, so they are left out and counted.
    """
    if not len(heads):
        return events, np.zeros(0, int)
    names = heads.words(column)
    row = by_id(events, names)
    if not has_list:
        problem = "event {} is in no phase file, and in no list given with --events."
        heads.refuse((row < 0) & heads.are_numbers(0) & ((heads.width == 1) | events.empty), problem, names)
    extra, unknown = pd.factorize(names[row < 0])
    row[row < 0] = len(events) + extra
    if len(unknown):
        events = pd.concat([events, pd.DataFrame({"name": unknown, "fault": UNLISTED})], ignore_index=True)
    return events, row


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
    paired = ends[block, 1] >= 0
    both = paired & (body.width >= 5) & body.are_numbers(3)
    times = ["first event's time, in s", "second event's time, in s"] if both.any() else ["time, in s"]
    times = ["first event's time less the second's, in s"] if paired.any() and not both.any() else times
    rows.reading.explain_fields(rows.path, "column", ["station", *times, "weight of the residual", "phase"])
    body.refuse(
        (body.width < 4 + both) | body.are_numbers(3 + both), "expected a station, a time, a weight and a phase."
    )
    time = body.readings(1, "time")
    time[both] -= body[both].readings(2, "second time")
    uncorrected = correction == _NO_CORRECTION
    return pd.DataFrame(
        {
            "source": ends[block, 0],
            "station": pd.Series(body.names(0), dtype=object),
            "time": time - np.where(uncorrected, 0, correction),
            "phase": body.words(3 + both),
            # hypoDD's weight multiplies the residual, and ours its square. The sign only tells ph2dt to keep the pick.
            "weight": body.numbers(2 + both, "weight", -1e150, 1e150) ** 2,
            "other_source": ends[block, 1],
            "fault": np.array(["", "no origin time correction"], object)[uncorrected.astype(int)],
            "file": str(rows.path),
            "line": body.line,
        }
    )
