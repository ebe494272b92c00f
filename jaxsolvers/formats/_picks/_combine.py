"""Several files of picks as one survey."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._names import KILOMETRES, SECONDS
from .._text import FilePath, Reading
from ._catalogue import distinct, origin_times
from ._picks import GEOGRAPHIC, MOST_PICKS, Picks

_SAME_EVENT = np.timedelta64(60, "s")  # Between the first picks that two files have of an event with no hypocentre.


def combined(reading: Reading, paths: Sequence[FilePath], parts: Sequence[Picks]) -> Picks:
    """In the units of the first. A source or receiver that is in several files is listed once."""
    first = parts[0]
    if any("period" in part.table for part in parts):  # A surface wave's time is in s, as its period is.
        first = dataclasses.replace(first, time_unit="s")
    if any("kind" in part.sources for part in parts):
        parts = [dataclasses.replace(part, sources=part.sources.assign(kind=_kinds(part))) for part in parts]
    if sum(map(len, parts)) > MOST_PICKS:
        raise InputError(f"The files hold {sum(map(len, parts)):,} picks, and the limit is {MOST_PICKS:,}.")
    frames: dict[str, list[pd.DataFrame]] = {"source": [], "receiver": []}
    tables = []
    for path, part in zip(paths, parts):
        length, time = _factors(path, part, paths[0], first)
        table = part.table.assign(time=time * part.table["time"], error=time * part.table["error"])
        for end, frame in (("source", part.sources), ("receiver", part.receivers)):
            earlier = sum(map(len, frames[end]))
            table[end] += earlier
            table[f"other_{end}"] += earlier * (table[f"other_{end}"] >= 0)
            frames[end].append(frame.assign(**{axis: length * frame[axis] for axis in part.axes}))
        tables.append(table)
    table, ends = pd.concat(tables, ignore_index=True), {}
    for end, listed in frames.items():
        everyone = pd.concat(listed, ignore_index=True)
        ends[end], number = _merged(everyone, first.axes)
        if end == "source" and any(part.has_events for part in parts):
            # The times of an event with no hypocentre count from a moment that each file chose for itself.
            later = (origin_times(everyone) - origin_times(ends[end])[number]) / np.timedelta64(1, "s")
            later = np.append(np.nan_to_num(later), 0)
            table["time"] += later[table["source"]] - later[table["other_source"]]
        for column in (end, f"other_{end}"):
            table[column] = np.append(number, -1)[table[column]]
    notes = tuple(dict.fromkeys(reading.notes))
    return Picks(ends["source"], ends["receiver"], table, first.axes, first.length_unit, first.time_unit, notes)


def _kinds(picks: Picks) -> pd.Series:
    usual = "event" if picks.has_events else "shot"
    return picks.sources.reindex(columns=["kind"])["kind"].astype(object).fillna(usual)


def _factors(path: FilePath, part: Picks, first_path: FilePath, first: Picks) -> tuple[float, float]:
    """What turns a file's lengths and times into the first's."""
    if part.axes != first.axes:
        raise InputError(f"{path} is in {', '.join(part.axes)}, but {first_path} is in {', '.join(first.axes)}.")
    factors = []
    for own, wanted, sizes in (
        (part.length_unit, first.length_unit, KILOMETRES),
        (part.time_unit, first.time_unit, SECONDS),
    ):
        if own != wanted and not {own, wanted} <= set(sizes):
            raise InputError(f"{path} is in {own} and {first_path} in {wanted}, which do not compare.")
        factors.append(1.0 if own == wanted else sizes[own] / sizes[wanted])
    return factors[0], factors[1]


def _merged(everyone: pd.DataFrame, axes: tuple[str, ...]) -> tuple[pd.DataFrame, np.ndarray]:
    """Each once, and each row's number among those."""
    keys = everyone[list(axes)].astype(float).round(9).assign(name=everyone["name"].str.upper())
    placed = keys[list(axes)].notna().all(axis=1)
    # Each file of shots numbers its positions from 1, so such names say nothing.
    are_counted = axes != GEOGRAPHIC and everyone["name"].str.isdecimal().all() and placed.all()
    if are_counted:
        keys["name"] = ""
    elif axes == GEOGRAPHIC and "origin_time" in everyone:
        origin = pd.Series(origin_times(everyone))
        in_order = origin.sort_values().groupby(keys["name"])
        keys["run"] = (in_order.diff() > _SAME_EVENT).groupby(keys["name"]).cumsum()
        keys["origin_time"] = origin.where(placed)
    number = distinct(keys, list(keys))[1]
    once = everyone.iloc[np.unique(number, return_index=True)[1]].reset_index(drop=True)
    renumbered = are_counted and once["name"].duplicated().any()
    return once.assign(name=(once.index + 1).astype(str)) if renumbered else once, number
