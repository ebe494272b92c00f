"""TomoATT's src_rec: each event's line counts the rows of absolute and differential times that follow it."""

import itertools

import numpy as np

from ..grid import _EARTH_RADIUS
from ._catalogue import Catalogue, origin_time
from ._picks import Picks
from ._rows import Row, is_number, read_rows
from ._text import FilePath


def is_event(row: Row) -> bool:
    return len(row.fields) in (13, 14) and all(map(is_number, row.fields[:12]))


def read_src_rec(path: FilePath) -> Picks:
    rows = (row for row in read_rows(path) if row.fields)
    rows_after_title = itertools.dropwhile(lambda row: not is_number(row.fields[0]), rows)
    catalogue = Catalogue()
    blocks: list[tuple[int, float, list[Row]]] = []
    for row in rows_after_title:
        if not is_event(row) and (len(row.fields) not in (13, 14) or not is_number(row.fields[2])):
            hint = " Does the event above count too few rows?" if blocks else ""
            raise row.error(f"expected an event line of 13 or 14 values, but found {len(row.fields)}.{hint}")
        details = {"origin_time": origin_time(row, 1), "magnitude": row.reading(10, "magnitude")}
        weight = row.number(13, "event's weight", 0) if len(row.fields) == 14 else 1.0
        event = catalogue.add_event(row.fields[12], row, 7, **details, weight=weight)
        count = row.whole(11, "number of rows", 0, 1e9)
        block = list(itertools.takewhile(lambda row: not is_event(row), itertools.islice(rows_after_title, count)))
        if len(block) < count:
            raise row.error(f"this event declares {count} rows, but has {len(block)}.")
        blocks.append((event, weight, [_without_network(row) for row in block]))

    skip = _distance_columns(catalogue, blocks)
    for event, weight, block in blocks:
        for row in block:
            _add_pick(catalogue, row, event, weight, skip)
    return catalogue.finish(path)


def _without_network(row: Row) -> Row:
    """Older files give the network in a column of its own."""
    fields = row.fields
    if 9 <= len(fields) <= 11 and is_number(fields[6]) and not is_number(fields[7]):
        return row._replace(fields=[*fields[:2], f"{fields[2]}_{fields[3]}", *fields[4:]])
    return row


def _distance_columns(catalogue: Catalogue, blocks: list[tuple[int, float, list[Row]]]) -> int:
    """1 if, as in older files, a distance stands before the time. Counting columns cannot tell; the map can."""
    longer = ((event, row) for event, _, block in blocks for row in block if len(row.fields) in (9, 10))
    sample = list(itertools.islice(longer, 1000))
    if not sample:
        return 0
    stated = np.array([row.reading(7, "time") for _, row in sample])
    here = np.radians([[catalogue.events[event][axis] for axis in ("latitude", "longitude")] for event, _ in sample]).T
    there = np.radians([row.place(3) for _, row in sample]).T
    haversine = np.sin((here - there) / 2) ** 2
    angle = 2 * np.arcsin(np.sqrt(np.minimum(haversine[0] + np.cos(here[0]) * np.cos(there[0]) * haversine[1], 1)))
    for unit, distance in (("km", _EARTH_RADIUS * angle), ("degrees", np.degrees(angle))):
        if np.mean(np.abs(stated - distance) < 0.03 * distance) > 0.5:
            catalogue.notes.append(
                f"The column after the phase matches the distance in {unit}, so the next is the time."
            )
            return 1
    return 0


def _add_pick(catalogue: Catalogue, row: Row, event: int, event_weight: float, skip: int) -> None:
    def station(name: int) -> int:
        depth = 0.0 - row.number(name + 3, "elevation in m", -20_000, 10_000) / 1000
        return catalogue.station(row.fields[name], depth, *row.place(name + 1))

    width = len(row.fields)
    if width in (13, 14):
        phase, time = row.fields[11], 12
        if "cr" in phase.lower():
            name = row.fields[7]
            known = catalogue.event_numbers.get(name)
            other = catalogue.add_event(name, row, 8) if known is None else known, station(2)
        else:
            station(2)  # Stations are numbered as they first appear.
            other = event, station(7)
    elif width - skip in (8, 9):
        phase, time, other = row.fields[6], 7 + skip, (-1, -1)
    else:
        raise row.error(f"a pick has {8 + skip} or {9 + skip} values and a differential time 13 or 14, not {width}.")
    if is_number(phase):
        raise row.error(f"the phase is {phase}, which is a number. Is a value missing?")
    weight = event_weight * (row.number(time + 1, "weight", 0) if width > time + 1 else 1.0)
    catalogue.add_pick(row, (event, station(2)), row.reading(time, "time"), phase.split(",")[0], weight, other)
