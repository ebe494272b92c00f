"""What the readers of picks share: numbering the ends of the paths, and putting the tables together."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._text import FilePath, Reading, Rows, per_distinct, some
from ._picks import GEOGRAPHIC, MOST_PICKS, Picks

UNREADABLE = "line cannot be read"
DEPTHS = -10, 1000  # km
ELEVATIONS = -20_000, 10_000  # m


def place(rows: Rows, latitude: Any) -> dict[str, np.ndarray]:
    """A latitude and the longitude after it."""
    return {
        "latitude": rows.numbers(latitude, "latitude", -90, 90),
        "longitude": rows.numbers(latitude + 1, "longitude", -360, 360),
    }


def events_in(rows: Rows, name: Any, latitude: Any, **more: Any) -> pd.DataFrame:
    """Events whose latitude, longitude and depth start at that field."""
    depth = rows.numbers(latitude + 2, "depth in km", *DEPTHS)
    return pd.DataFrame({"name": rows.names(name), "depth": depth, **place(rows, latitude), **more, "line": rows.line})


def stations_in(rows: Rows, name: Any, *, blank: float | None = None) -> pd.DataFrame:
    """Stations whose name, latitude, longitude and elevation start at that field."""
    depth = 0.0 - rows.numbers(name + 3, "elevation in m", *ELEVATIONS, blank=blank) / 1000
    return pd.DataFrame({"name": rows.names(name), "depth": depth, **place(rows, name + 1), "line": rows.line})


def distinct(frame: pd.DataFrame, keys: Sequence[str]) -> tuple[pd.DataFrame, np.ndarray]:
    """The first row of each kind, and each row's number among those."""
    number = frame.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
    return frame.iloc[np.unique(number, return_index=True)[1]].reset_index(drop=True), number


def look_up(listed: pd.DataFrame, names: np.ndarray, dates: Any = None) -> tuple[pd.DataFrame, np.ndarray]:
    """Each name's row of a list, to which those that are missing are added with no position.

    Letter case counts only where it tells two entries apart, and likewise a network's code before a dot. If the list
    has a column `since`, the `dates` choose between the entries of one name.
    """
    known = listed["name"].tolist()
    ways: list[Callable[[str], str]] = [str, str.upper, lambda name: name.upper().rpartition(".")[2]]
    indices = [_unambiguous(known, way) for way in ways]

    def row_of(name: str) -> int:
        found = (index[way(name)] for way, index in zip(ways, indices) if way(name) in index)
        row = next(found, -1)
        other_network = row >= 0 and "." in name and "." in known[row] and name.upper() != known[row].upper()
        return -1 if other_network else row

    number = per_distinct(names, row_of).astype(int)
    if "since" in listed and dates is not None:
        number = _of_the_time(listed, number, dates)
    codes, missing = pd.factorize(names[number < 0])
    number[number < 0] = len(listed) + codes
    listed = listed.drop(columns="since", errors="ignore").reindex(range(len(listed) + len(missing)))
    return listed.assign(name=[*known, *missing]), number


def _unambiguous(names: Sequence[str], way: Any) -> dict[str, int]:
    rows: dict[str, int] = {}
    clashes = {way(name) for row, name in enumerate(names) if names[rows.setdefault(way(name), row)] != name}
    return {key: row for key, row in rows.items() if key not in clashes}


def _of_the_time(listed: pd.DataFrame, number: np.ndarray, dates: np.ndarray) -> np.ndarray:
    first = pd.Series(listed.index).groupby(listed["name"].to_numpy()).transform("first").to_numpy()
    moved, chosen = listed[listed["name"].duplicated(keep=False)].sort_values("since"), number.copy()
    for row, since in moved["since"].items():
        chosen[(number == first[row]) & (dates >= since)] = row
    return chosen


def since_origins(events: pd.DataFrame, source: np.ndarray, arrivals: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Travel times from times of arrival. An event with no origin time gets one a second before its first pick."""
    origin = events.reindex(columns=["origin_time"])["origin_time"].astype("datetime64[us]")
    first = pd.Series(arrivals, dtype="datetime64[us]").groupby(source).min().reindex(events.index)
    origin = origin.fillna(first - np.timedelta64(1, "s"))
    return events.assign(origin_time=origin), (arrivals - origin.to_numpy()[source]) / np.timedelta64(1, "s")


def assemble(
    reading: Reading,
    path: FilePath,
    sources: pd.DataFrame,
    receivers: pd.DataFrame,
    table: pd.DataFrame,
    axes: tuple[str, ...] = GEOGRAPHIC,
    units: tuple[str, str] = ("km", "s"),
) -> Picks:
    if table.empty:
        raise InputError(f"{path} holds no picks" + f", only {len(sources):,} events" * bool(len(sources)) + ".")
    if len(table) > MOST_PICKS:
        raise InputError(f"{path} holds {len(table):,} picks, and the limit is {MOST_PICKS:,}.")
    if moved := sorted(set(receivers["name"][receivers["name"].duplicated()])):
        reading.notes.append(f"Each of these stations has several positions, which are kept apart: {some(moved)}.")
    table = table.assign(
        **{name: value for name, value in {"file": str(path), "fault": ""}.items() if name not in table}
    )
    for finding in reading.findings:
        if finding.kind == "bad value":
            table.loc[(table["file"] == finding.file) & table["line"].isin(finding.lines), "fault"] = UNREADABLE
    return Picks(sources, receivers, table, axes, *units, tuple(reading.notes))
