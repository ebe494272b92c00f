"""What the readers of earthquake catalogues share."""

import datetime
from collections.abc import Sequence
from typing import Any

import pandas as pd

from .._exceptions import InputError
from ._picks import GEOGRAPHIC, MOST_PICKS, Picks
from ._rows import Row
from ._text import FilePath

_COLUMNS = ("source", "receiver", "time", "phase", "weight", "other_source", "other_receiver", "fault", "file", "line")


class Catalogue:
    """Events, stations and picks, collected line by line."""

    def __init__(self) -> None:
        self.events: list[dict[str, Any]] = []
        self.event_numbers: dict[str, int] = {}
        self.stations: dict[tuple[str, float, float, float], int] = {}
        self.picks: list[tuple[Any, ...]] = []
        self.notes: list[str] = []

    def add_event(self, name: str, row: Row, latitude: int, **more: Any) -> int:
        """Add the event whose latitude, longitude and depth start at that field, and return its number."""
        place = row.number(latitude + 2, "depth in km", -10, 1000), *row.place(latitude)
        self.events.append({"name": name, **dict(zip(GEOGRAPHIC, place)), **more})
        self.event_numbers.setdefault(name, len(self.events) - 1)
        return len(self.events) - 1

    def station(self, name: str, depth: float, latitude: float, longitude: float) -> int:
        return self.stations.setdefault((name, depth, latitude, longitude), len(self.stations))

    def add_pick(
        self,
        row: Row,
        ends: tuple[int, int],
        time: float,
        phase: str,
        weight: float,
        other_ends: tuple[int, int] = (-1, -1),
        fault: str = "",
    ) -> None:
        if len(self.picks) == MOST_PICKS:
            raise row.error(f"this is pick {MOST_PICKS + 1:,}, and the limit is {MOST_PICKS:,}.")
        self.picks.append((*ends, time, phase, weight, *other_ends, fault, str(row.path), row.line))

    def finish(self, path: FilePath) -> Picks:
        if not self.picks:
            raise InputError(f"{path} holds no picks.")
        stations = pd.DataFrame(list(self.stations), columns=["name", *GEOGRAPHIC])
        if moved := sorted(set(stations["name"][stations["name"].duplicated()])):
            self.notes.append(f"Each of these stations has several positions, which are kept apart: {some(moved)}.")
        table = pd.DataFrame(self.picks, columns=_COLUMNS)
        return Picks(pd.DataFrame(self.events), stations, table, GEOGRAPHIC, "km", "s", tuple(self.notes))


def origin_time(row: Row, first: int) -> datetime.datetime:
    """From six fields: year, month, day, hour, minute and second."""
    year, month, day = (row.whole(first + i, name, 0, 9998) for i, name in enumerate(("year", "month", "day")))
    hour, minute = row.whole(first + 3, "hour", 0, 24), row.whole(first + 4, "minute", 0, 60)
    year += 0 if year >= 100 else 2000 if year < 50 else 1900
    try:
        date = datetime.datetime(year, month, day)
    except ValueError as error:
        raise row.error(f"{year}-{month}-{day} is no date: {error}.") from None
    return date + datetime.timedelta(hours=hour, minutes=minute, seconds=row.number(first + 5, "second", -3600, 3600))


def some(names: Sequence[Any], most: int = 8) -> str:
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
