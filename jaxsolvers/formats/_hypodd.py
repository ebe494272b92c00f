"""hypoDD's and tomoDD's files: phases, stations, events, and the differential times of dt.ct and dt.cc."""

import itertools
import math
from collections.abc import Iterator, Sequence

from .._exceptions import InputError
from ._catalogue import Catalogue, origin_time
from ._picks import Picks
from ._rows import Row, is_number, read_rows
from ._text import FilePath

_NO_CORRECTION = -999  # In dt.cc: the origin times behind this pair's lags are not those of the catalogue.


def heading(row: Row) -> Row | None:
    """The fields of a line that starts a block of picks. It begins with `#`, but is no comment."""
    fields = row.comment or []
    if row.fields or not fields or not all(map(is_number, fields[:3])):
        return None
    return row._replace(fields=fields)


def read_hypodd(
    path: FilePath, stations: FilePath | None, events: FilePath | None, differential: Sequence[FilePath]
) -> Picks:
    if stations is None:
        raise InputError(f"{path} is in hypoDD's format, which has no station positions. Give them with --stations.")
    catalogue = Catalogue()
    numbers = _read_stations(stations, catalogue)
    if events is not None:
        _read_events(events, catalogue)
    for file in (path, *differential):
        _read_blocks(file, catalogue, numbers)
    return catalogue.finish(path)


def _data_rows(path: FilePath, numeric: int) -> Iterator[Row]:
    """The rows after any title or header, whose field `numeric` is not a number."""
    rows = (row for row in read_rows(path) if row.fields)
    return itertools.dropwhile(lambda row: not any(map(is_number, row.fields[numeric : numeric + 1])), rows)


def _read_stations(path: FilePath, catalogue: Catalogue) -> dict[str, int]:
    numbers: dict[str, int] = {}
    for row in _data_rows(path, 1):
        if len(row.fields) < 3:
            raise row.error("a station needs a name, a latitude and a longitude, and may have an elevation in m.")
        depth = 0.0 - row.number(3, "elevation in m", -20_000, 10_000) / 1000 if len(row.fields) > 3 else 0.0
        number = catalogue.station(row.fields[0], depth, *row.place(1))
        if numbers.setdefault(row.fields[0].upper(), number) != number:
            raise row.error(f"station {row.fields[0]} is listed above with another position. Keep one.")
    if not numbers:
        raise InputError(f"{path} lists no stations.")
    return numbers


def _read_events(path: FilePath, catalogue: Catalogue) -> None:
    for row in _data_rows(path, 0):
        if len(row.fields) < 10:
            raise row.error(f"an event has 10 values, from the date to the id, but this has {len(row.fields)}.")
        date, clock = row.whole(0, "date as yyyymmdd"), row.whole(1, "time as hhmmsscc")
        parts = date // 10**4, date // 100 % 100, date % 100, clock // 10**6, clock // 10**4 % 100, clock % 10**4 / 100
        when = origin_time(row._replace(fields=list(map(str, parts))), 0)
        catalogue.add_event(row.fields[9], row, 2, origin_time=when, magnitude=row.reading(5, "magnitude"))


def _read_blocks(path: FilePath, catalogue: Catalogue, stations: dict[str, int]) -> None:
    events: list[int] = []
    correction = 0.0
    for row in read_rows(path):
        if head := heading(row):
            events = _events_of(head, catalogue)
            correction = head.number(2, "origin time correction") if len(head.fields) == 3 else 0.0
        elif row.fields and events:
            _add_pick(row, catalogue, stations, events, correction)
        elif len(row.fields) >= 4 and is_number(row.fields[1]) and is_number(row.fields[2]):
            raise row.error("this pick comes before any line that starts with '#' and gives its event.")


def _events_of(head: Row, catalogue: Catalogue) -> list[int]:
    fields = head.fields
    if len(fields) >= 14:
        details = {"origin_time": origin_time(head, 0), "magnitude": head.reading(9, "magnitude")}
        return [catalogue.add_event(fields[13], head, 6, **details)]
    if len(fields) > 3:
        raise head.error(f"an event line has 14 values after '#', from the year to the id, but this has {len(fields)}.")
    for name in fields[:2]:
        if name not in catalogue.event_numbers:
            raise head.error(f"event {name} is in no phase file, and in no list given with --events.")
    return [catalogue.event_numbers[name] for name in fields[:2]]


def _add_pick(row: Row, catalogue: Catalogue, stations: dict[str, int], events: list[int], correction: float) -> None:
    # dt.ct gives both travel times of a pair, and dt.cc only their difference.
    both = len(events) == 2 and len(row.fields) >= 5 and is_number(row.fields[3])
    if len(row.fields) < 4 + both or is_number(row.fields[3 + both]):
        raise row.error("expected a station, a time, a weight and a phase.")
    name = row.fields[0]
    if name.upper() not in stations:
        stations[name.upper()] = catalogue.station(name, math.nan, math.nan, math.nan)
    station = stations[name.upper()]
    time = row.reading(1, "time") - (row.reading(2, "second time") if both else 0)
    # A negative weight only tells hypoDD's pairing step to keep the pick.
    weight = abs(row.number(2 + both, "weight"))
    other = (events[1], station) if len(events) == 2 else (-1, -1)
    fault = "no origin time correction" if correction == _NO_CORRECTION else ""
    catalogue.add_pick(
        row, (events[0], station), time - (0 if fault else correction), row.fields[3 + both], weight, other, fault
    )
