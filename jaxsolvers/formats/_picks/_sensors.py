"""Finding the sensor that a pick names, by its network, station, location and channel, and by the date."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._text import Reading, is_number, some
from ._columns import PARTS
from ._join import as_id

_WAVEFORM_SUFFIXES = "npz", "mseed", "sac"  # PhaseNet may name a pick's station by the whole name of its file.


class Code(NamedTuple):
    """None stands for a part that is not given."""

    network: str | None
    station: str
    location: str | None
    channel: str | None

    @classmethod
    def of(cls, text: str) -> "Code":
        parts = text.split(".")
        if len(parts) > 4 and parts[-1].lower() in _WAVEFORM_SUFFIXES:
            parts = parts[:4]
        if not 1 < len(parts) <= 4 or is_number(text) or not parts[1]:
            return cls(None, text, None, None)
        location = parts[2].strip("-").upper() if len(parts) > 2 else None
        return cls(parts[0].upper() or None, parts[1], location, "".join(parts[3:]).upper() or None)

    def preference(self) -> tuple:
        """A seismometer before any other instrument, then the first location, then the vertical."""
        channel = self.channel or "HHZ"
        return channel[1:2] not in "HL", self.location or "", channel[2:] != "Z"


def find_sensors(
    reading: Reading, listed: pd.DataFrame, names: np.ndarray, dates: np.ndarray, codes: np.ndarray | None = None
) -> tuple[pd.DataFrame, np.ndarray]:
    """The stations, with those that are not listed added with no position; and each pick's row of them.

    The `codes` of the picks and the list's column `code` may say more than the names. The `dates` choose among
    the entries of a list that has `since` and `until`.
    """
    texts = listed["code" if "code" in listed else "name"].tolist()
    known = [Code.of(text) for text in texts]
    of_station = defaultdict(list)
    for row, code in enumerate(known):
        of_station[as_id(code.station)].append(row)
    axes = list(listed.columns.intersection(PARTS))
    spot = listed.groupby(axes, sort=False, dropna=False).ngroup().to_numpy()
    epochs = [listed.reindex(columns=[name])[name].to_numpy("datetime64[us]") for name in ("since", "until")]

    key, wanted = pd.factorize(names if codes is None else codes)
    found = np.full(len(names), -1)
    unsure = []
    members = pd.Series(key).groupby(key).indices
    for k, text in enumerate(wanted):
        code = Code.of(text)
        rows = _candidates(code, [(row, known[row]) for row in of_station.get(as_id(code.station), ())], spot)
        if len({spot[row] for row in rows}) > 1:
            found[members[k]] = _of_the_time(rows, dates[members[k]], *epochs)
            if {spot[row] for row in rows if texts[row] == texts[rows[0]]} != {spot[row] for row in rows}:
                unsure.append(f"{text} as {texts[found[members[k][0]]]}")
        elif rows:
            found[members[k]] = rows[0]
    if unsure:
        reading.notes.append(
            f"These stations have sensors in several places, and are taken as follows: {some(unsure)}."
        )

    number = listed.assign(spot=spot).groupby(["name", "spot"], sort=False).ngroup().to_numpy()
    stations = listed.iloc[np.unique(number, return_index=True)[1]].reset_index(drop=True)
    extra, missing = pd.factorize(names[found < 0])
    receiver = np.append(number, -1)[found]
    receiver[found < 0] = len(stations) + extra
    everyone = stations.drop(columns=["code", "since", "until"], errors="ignore")
    return everyone.reindex(range(len(stations) + len(missing))).assign(name=[*stations["name"], *missing]), receiver


def _candidates(code: Code, entries: list[tuple[int, Code]], spot: np.ndarray) -> list[int]:
    """The rows that the code may mean, the likeliest first. There are none if it may mean two different stations."""
    entries = [(row, own) for row, own in entries if None in (own.network, code.network) or own.network == code.network]
    tests = [
        lambda own: own.network == code.network,
        lambda own: own.station == code.station,
        lambda own: own.location == code.location,
        lambda own: code.channel is not None and (own.channel or "")[:2] == code.channel[:2],
        lambda own: own.channel == code.channel,
    ]
    for test in tests:
        entries = [(row, own) for row, own in entries if test(own)] or entries
    if len({own[:2] for _, own in entries}) > 1 and len({spot[row] for row, _ in entries}) > 1:
        return []
    return [row for row, own in sorted(entries, key=lambda entry: entry[1].preference())]


def _of_the_time(rows: list[int], dates: np.ndarray, since: np.ndarray, until: np.ndarray) -> np.ndarray:
    """The first entry that is in force on each date; else the last to have begun; else the earliest."""
    oldest_first = sorted(rows, key=lambda row: since[row].astype(int))
    chosen, start = np.full(len(dates), rows[0]), np.full(len(dates), np.datetime64("NaT", "us"))
    chosen[dates < since[oldest_first[0]]] = oldest_first[0]
    for row in oldest_first:
        chosen[dates >= since[row]] = row
    for row in reversed(rows):
        # An entry that was never closed gives way to a later one.
        in_force = ~(dates < since[row]) & ~(dates >= until[row]) & ~np.isnat(dates)
        in_force &= ~(np.isnat(until[row]) & (start > since[row]))
        chosen[in_force], start[in_force] = row, since[row]
    return chosen
