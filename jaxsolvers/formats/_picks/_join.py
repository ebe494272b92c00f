"""Finding events in a catalogue: by id, else by time, and never by their order.

Each function gives rows of the catalogue, with -1 for an event that is not in it.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._earth import in_space
from .._text import per_distinct
from .._usable import waves
from ._catalogue import origin_times
from ._picks import GEOGRAPHIC

_SECOND = np.timedelta64(1, "s")
_CANDIDATES = 8  # The origins before a pick that are tried for it.
_LONGEST_WAIT = 120.0  # s, from an origin to a pick at an unknown distance.
_MOST_SHIFT = np.timedelta64(5, "s")  # Of an origin time, by a relocation.
_VP_VS = 1.75


class _Window(NamedTuple):
    """When a first P can arrive. The speed is along the straight line, in km/s."""

    slowest: float
    slack: float  # s


# An event's picks vouch for each other, but one alone must be about on time.
_TOGETHER, _ALONE = _Window(2.0, 3.0), _Window(4.0, 1.5)


class Arrivals(NamedTuple):
    """Picks that are to find their events by time."""

    time: np.ndarray
    phase: np.ndarray
    stations: pd.DataFrame
    receiver: np.ndarray


def as_id(name: str) -> str:
    """Programs read a whole number as one, so 000012 and 12.0 are both 12."""
    return match[1] if (match := re.fullmatch(r"\+?0*(\d+?)(\.0*)?", name)) else name.upper()


def by_id(listed: pd.DataFrame, names: pd.Series | np.ndarray) -> np.ndarray:
    """Letter case and leading zeros count only where they tell two entries apart."""
    known = listed["name"].tolist()

    def rows(spelt: Callable[[str], str]) -> dict[str, int]:
        keys = list(map(spelt, known))
        first: dict[str, int] = {}
        clashes = {key for row, key in enumerate(keys) if known[first.setdefault(key, row)] != known[row]}
        return {key: row for key, row in first.items() if key and key not in clashes}

    exact, alike = rows(str), rows(as_id)
    return per_distinct(np.asarray(names, object), lambda x: exact.get(x, alike.get(as_id(x), -1))).astype(int)


def by_id_or_origin(listed: pd.DataFrame, events: pd.DataFrame) -> np.ndarray:
    """For events that have origin times of their own."""
    row = by_id(listed, events["name"])
    own, theirs = (
        pd.DataFrame({key: frame.index, "time": origin_times(frame)}).dropna().sort_values("time")
        for key, frame in (("source", events), ("event", listed))
    )
    nearest = {"on": "time", "direction": "nearest", "tolerance": pd.Timedelta(_MOST_SHIFT)}
    pairs = pd.merge_asof(own, theirs.assign(found=theirs["time"]), **nearest).dropna().astype({"event": int})
    return _completed(row, listed, events, pairs.assign(cost=(pairs["time"] - pairs["found"]).abs()))


def by_id_or_picks(listed: pd.DataFrame, events: pd.DataFrame, source: np.ndarray, picks: Arrivals) -> np.ndarray:
    """For events that have only picks. Most of an event's first arrivals must suit the origin that it is given."""
    row = by_id(listed, events["name"])
    judged = waves(pd.DataFrame({"phase": picks.phase})).notna().to_numpy() & (row[source] < 0)
    placed = np.isfinite(_points(picks.stations)).all(1)[picks.receiver]
    judged = judged & (placed | (np.bincount(source, placed & judged)[source] == 0))
    fits = _fits(listed, picks, np.flatnonzero(judged), _TOGETHER)
    pairs = fits.assign(source=source[fits["pick"]]).groupby(["source", "event"])["cost"].agg(["size", "median"])
    pairs = pairs.reset_index()
    share = pairs["size"] / np.bincount(source, judged)[pairs["source"]]
    return _completed(row, listed, events, pairs.assign(cost=pairs["median"] / share)[share > 0.5])


def by_time_alone(listed: pd.DataFrame, picks: Arrivals) -> np.ndarray:
    """For each pick of no known event, the only one that it can belong to."""
    judged = waves(pd.DataFrame({"phase": picks.phase})).notna().to_numpy()
    fits = _fits(listed, picks, np.flatnonzero(judged), _ALONE)
    fits = fits[fits["placed"]].drop_duplicates("pick", keep=False)
    row = np.full(len(picks.time), -1)
    row[fits["pick"]] = fits["event"]
    return row


def with_listed(events: pd.DataFrame, row: np.ndarray, listed: pd.DataFrame) -> pd.DataFrame:
    """The events as the catalogue has them, under their own names if they have any; then its others that have ids."""
    theirs = listed.reindex(row).reset_index(drop=True)
    names = events["name"].where(events["name"] != "", theirs["name"].fillna(""))
    joined = theirs.combine_first(events)[list(dict.fromkeys([*events, *listed]))].assign(name=names)
    others = listed[~listed.index.isin(row) & (listed["name"] != "")]
    return pd.concat([joined, others], ignore_index=True) if len(others) else joined


def _completed(row: np.ndarray, listed: pd.DataFrame, events: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    """Add pairs to those that the ids gave, from the least cost up, so that neither side of any is used twice."""
    if (row >= 0).any():  # The two sides share their ids, so two that differ are two events.
        unnamed = (frame["name"].to_numpy()[pairs[key]] == "" for key, frame in (("source", events), ("event", listed)))
        pairs = pairs[np.logical_or(*unnamed)]
    row, taken = row.copy(), set(row)
    for source, event in pairs.sort_values("cost", kind="stable")[["source", "event"]].to_numpy():
        if row[source] < 0 and event not in taken:
            row[source] = event
            taken.add(event)
    return row


def _points(places: pd.DataFrame) -> np.ndarray:
    if "x" in places:
        return places.reindex(columns=["x", "y", "z"], fill_value=0.0).to_numpy(float)
    return in_space(places.reindex(columns=list(GEOGRAPHIC)).fillna({"depth": 0.0}).to_numpy(float))


def _fits(listed: pd.DataFrame, picks: Arrivals, chosen: np.ndarray, window: _Window) -> pd.DataFrame:
    """Each `pick` and `event` whose times suit their distance, with the `cost` in s against a typical crust."""
    origins, time = origin_times(listed), picks.time[chosen]
    order = np.argsort(origins)[: np.count_nonzero(~np.isnat(origins))]
    latest = np.searchsorted(origins[order], time + np.timedelta64(int(1e6 * window.slack), "us"), "right") - 1
    factor = np.where(waves(pd.DataFrame({"phase": picks.phase[chosen]})) == "S", _VP_VS, 1.0)
    hypocentres = _points(listed)
    stations = _points(picks.stations)[picks.receiver[chosen]]
    found = []
    for back in range(_CANDIDATES):
        tried = np.flatnonzero(latest >= back)
        event = order[latest[tried] - back]
        delay = (time[tried] - origins[event]) / _SECOND / factor[tried]
        distance = np.linalg.norm(hypocentres[event] - stations[tried], axis=1)
        placed = np.isfinite(distance)
        earliest = np.where(placed, distance / np.where(distance < 1500, 8.6, 14.0), 0) - window.slack
        last = np.where(placed, distance / window.slowest + window.slack, _LONGEST_WAIT)
        columns = {"pick": chosen[tried], "event": event, "cost": np.abs(delay - np.nan_to_num(distance) / 6)}
        found.append(pd.DataFrame(columns | {"placed": placed})[(delay >= earliest) & (delay <= last)])
    return pd.concat(found)
