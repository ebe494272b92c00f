"""Making a catalogue ready for another program, alone or joined to its picks."""

import dataclasses
import re
import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._names import SECONDS
from .._picks import GEOGRAPHIC, Picks
from .._picks._catalogue import origin_times
from .._picks._join import by_id
from .._results import HasCatalogue
from .._text import some
from ._read import APPRAISAL


def as_catalogue(given: pd.DataFrame | HasCatalogue) -> pd.DataFrame:
    """The events of a table or of an inversion's result, each with a name."""
    events = getattr(given, "catalogue", given)
    if not isinstance(events, pd.DataFrame):
        raise InputError("catalogue must be a data frame of events, or a result in which events were relocated.")
    events = events.reset_index(drop=True)
    names = events["name"].fillna("").astype(str) if "name" in events else pd.Series("", events.index)
    return events.assign(name=names.where(names != "", (events.index + 1).astype(str)))


def with_catalogue(picks: Picks, catalogue: pd.DataFrame | HasCatalogue) -> Picks:
    """With the catalogue's hypocentres, origin times and errors. The times of arrival are kept."""
    events, sources = as_catalogue(catalogue), picks.sources
    if missing := [axis for axis in picks.axes if axis not in events]:
        raise InputError(f"The catalogue has no column {missing[0]!r}, but the picks are in {', '.join(picks.axes)}.")
    names = sources["name"].astype(str)
    # Events may share a name, and an inversion's catalogue has them all in the picks' order.
    row = np.arange(len(events)) if events["name"].tolist() == names.tolist() else by_id(events, names)
    if not (row >= 0).any():
        raise InputError(f"The catalogue has none of the picks' events, which are named {some(names.tolist(), 3)}.")
    if (row < 0).any():
        absent = some(names[row < 0].tolist(), 3)
        warnings.warn(f"These events are not in the catalogue, and stay where they were: {absent}.", stacklevel=3)
    theirs = events.reindex(row).reset_index(drop=True)
    delay = (origin_times(theirs) - origin_times(sources)) / np.timedelta64(1, "s") / SECONDS.get(picks.time_unit, 1)
    delay = np.where(np.isnan(delay), theirs.get("shift_time", 0.0), delay)
    delay = np.append(np.nan_to_num(delay), 0)
    table = picks.table
    table = table.assign(time=table["time"] - delay[table["source"]] + delay[table["other_source"]])
    kept = theirs.columns.intersection([*picks.axes, "origin_time", "magnitude", *APPRAISAL])
    sources = sources.assign(**{name: theirs[name].fillna(sources.get(name, np.nan)) for name in kept})
    return dataclasses.replace(picks, sources=sources, table=table)


def on_a_map(events: pd.DataFrame, title: str) -> pd.DataFrame:
    """With every column that a format may want, longitudes from -180° to 180°, and a time for each origin."""
    if not set(GEOGRAPHIC) <= set(events):
        raise InputError(f"{title} holds events by latitude, longitude and depth, which these do not have. Write CSV.")
    numbers = events.reindex(columns=[*GEOGRAPHIC, "magnitude", *APPRAISAL]).astype(float)
    numbers["longitude"] -= 360 * np.round(numbers["longitude"] / 360)
    times = pd.Series(origin_times(events), events.index)
    if times.isna().any():
        warnings.warn(f"{times.isna().sum():,} events have no origin time, and are dated 1970-01-01.", stacklevel=4)
    placed = numbers[list(GEOGRAPHIC)].notna().all(axis=1)
    return numbers.assign(name=events["name"].astype(str), origin_time=times.fillna(pd.Timestamp(0)), placed=placed)


def distinct_labels(names: Iterable[object], forbidden: str, longest: int = 200) -> list[str]:
    """The names without the characters that match `forbidden`, and with a number wherever they would then repeat."""
    wanted = [re.sub(forbidden, "_", str(name))[-longest:] or "_" for name in names]
    # Some labels become files' names, and some disks ignore letter case.
    reserved, taken, labels = {label.upper() for label in wanted}, set(), []
    for label in wanted:
        stem, number = label, 1
        while label.upper() in taken or (number > 1 and label.upper() in reserved):
            number += 1
            label = f"{stem[: longest - len(str(number)) - 1]}_{number}"
        taken.add(label.upper())
        labels.append(label)
    return labels


def warn_of_new_names(what: str, names: Iterable[object], labels: Iterable[str]) -> None:
    if changed := [f"{name} as {label}" for name, label in zip(names, labels) if str(name) != label]:
        warnings.warn(f"These {what} are written under other names: {some(changed, 4)}.", stacklevel=4)
