"""What the readers of picks share: numbering the ends of the paths, and putting the tables together."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._text import FilePath, Index, Reading, Rows, some
from ._picks import GEOGRAPHIC, MOST_PICKS, Picks

# Why a reader leaves a pick out.
UNREADABLE, INVALID, REJECTED, DELETED = "line cannot be read", "marked invalid", "rejected", "event was deleted"
NO_EVENT, UNLISTED = "not associated with an event", "event not in the catalogue"

DEPTHS = -10, 1000  # km
ELEVATIONS = -20_000, 10_000  # m


def place(rows: Rows, latitude: Index) -> dict[str, np.ndarray]:
    """A latitude and the longitude after it."""
    return {
        "latitude": rows.numbers(latitude, "latitude", -90, 90),
        "longitude": rows.numbers(latitude + 1, "longitude", -360, 360),
    }


def events_in(rows: Rows, name: Index | None, latitude: Index, **more: object) -> pd.DataFrame:
    """Events whose latitude, longitude and depth start at that field. They have no ids if `name` is None."""
    depth = rows.numbers(latitude + 2, "depth in km", *DEPTHS)
    names = np.full(len(rows), "", object) if name is None else rows.names(name)
    return pd.DataFrame({"name": names, "depth": depth, **place(rows, latitude), **more, "line": rows.line})


def stations_in(rows: Rows, name: Index, *, blank: float | None = None) -> pd.DataFrame:
    """Stations whose name, latitude, longitude and elevation start at that field."""
    depth = 0.0 - rows.numbers(name + 3, "elevation in m", *ELEVATIONS, blank=blank) / 1000
    return pd.DataFrame({"name": rows.names(name), "depth": depth, **place(rows, name + 1), "line": rows.line})


def weight_of_class(quality: np.ndarray) -> np.ndarray:
    """Each class from 0 to 3 doubles the standard error. The others are not to be used."""
    return np.where(quality < 4, 0.25**quality, 0.0)


def without_hypocentres(reading: Reading, path: FilePath, events: pd.DataFrame, rejected: np.ndarray) -> pd.DataFrame:
    """Forget the locations that their own program has rejected."""
    if rejected.any():
        reading.notes.append(f"{path} marks {rejected.sum():,} of its locations as rejected, and they are not used.")
    columns = events.columns.intersection([*GEOGRAPHIC, "x", "y", "z", "origin_time"])
    return events.assign(**{name: events[name].mask(rejected) for name in columns})


def distinct(frame: pd.DataFrame, keys: Sequence[str]) -> tuple[pd.DataFrame, np.ndarray]:
    """The first row of each kind, and each row's number among those."""
    number = frame.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
    return frame.iloc[np.unique(number, return_index=True)[1]].reset_index(drop=True), number


def origin_times(events: pd.DataFrame) -> np.ndarray:
    return events.reindex(columns=["origin_time"])["origin_time"].to_numpy("datetime64[us]")


def since_origins(events: pd.DataFrame, source: np.ndarray, arrivals: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Travel times from times of arrival. An event with no origin time gets one a second before its first pick."""
    first = pd.Series(arrivals, dtype="datetime64[us]").groupby(source).min().reindex(events.index)
    origin = pd.Series(origin_times(events)).fillna(first - np.timedelta64(1, "s"))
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
    """Events with an empty name get a number. A `fault` of a source passes to its picks."""
    if table.empty and reading.findings:
        raise InputError(str(reading.findings[0]))
    if table.empty:
        raise InputError(f"{path} holds no picks" + f", only {len(sources):,} events" * bool(len(sources)) + ".")
    if len(table) > MOST_PICKS:
        raise InputError(f"{path} holds {len(table):,} picks, and the limit is {MOST_PICKS:,}.")
    names = receivers["name"].iloc[table["receiver"].unique()]
    if moved := sorted(set(names[names.duplicated()])):
        reading.notes.append(f"Each of these stations has several positions, which are kept apart: {some(moved)}.")
    table = table.assign(
        **{name: value for name, value in {"file": str(path), "fault": ""}.items() if name not in table}
    )
    if "period" in table and table["period"].isna().all():
        table = table.drop(columns=["period", "kind", "mode"], errors="ignore")
    if "fault" in sources:
        of_source = np.append(sources["fault"].fillna("").to_numpy(object), "")
        sources = sources.drop(columns="fault")
        for end in table.columns.intersection(["source", "other_source"]) if of_source.any() else ():
            table["fault"] = table["fault"].where(table["fault"] != "", of_source[table[end]])
    for finding in reading.findings:
        if finding.kind == "bad value":
            table.loc[(table["file"] == finding.file) & table["line"].isin(finding.lines), "fault"] = UNREADABLE
    return Picks(_numbered(reading, sources), receivers, table, axes, *units, tuple(reading.notes))


def _numbered(reading: Reading, events: pd.DataFrame) -> pd.DataFrame:
    """The count runs on from file to file, so that the events of two are not taken for the same."""
    names = events["name"].to_numpy(object, copy=True)
    unnamed, taken = names == "", set(names)
    free = (name for name in map(str, itertools.count(reading.unnamed_events + 1)) if name not in taken)
    names[unnamed] = list(itertools.islice(free, unnamed.sum()))
    reading.unnamed_events += int(unnamed.sum())
    return events.assign(name=names)
