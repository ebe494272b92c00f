"""Positions, origin times and errors from the named columns of a table, in the units that `Picks` uses."""

import numpy as np
import pandas as pd

from .._names import KILOMETRES, SECONDS
from .._text import Table, from_words
from ._catalogue import DEPTHS, ELEVATIONS
from ._picks import GEOGRAPHIC

PARTS = ("x", "y", "z", "depth", "latitude", "longitude")
ENDS = ("source", "receiver", "other_source", "other_receiver")
TEXTS = (*ENDS, "name", "network", "phase", "fault", "date", "origin_time")


def errors_in(table: Table, time: np.ndarray, time_unit: str) -> np.ndarray:
    """In the unit of `time`, and NaN where none is given. Without a unit of their own, they share the times'."""
    if "error" not in table:
        return np.full(len(time), np.nan)
    errors, unit = table.numbers("error", 0, blank=np.nan), table.unit("error", table.unit("time", time_unit))
    if unit == "%":
        errors = errors * np.abs(time) / 100
    elif unit != time_unit:
        if not {unit, time_unit} <= set(SECONDS):
            raise table.rows.error(0, f"the errors are in {unit} and the times in {time_unit}, which do not compare.")
        errors = errors * (SECONDS[unit] / SECONDS[time_unit])
    return np.where(errors > 0, errors, np.nan)


def places_in(table: Table, end: str) -> pd.DataFrame:
    """The name and whatever coordinates the table has for one end of the paths: z up, or depth in km on a map."""
    parts = [part for part in PARTS if f"{end}_{part}" in table]
    frame = pd.DataFrame({"line": table.rows.line})
    if end in table:
        frame["name"] = table.names(end)
        if "network" in table and end.endswith("receiver"):
            networks = table.names("network")
            frame["name"] = np.where(networks != "", networks + "." + table.names(end), table.names(end))
    if "latitude" in parts or "longitude" in parts:
        return frame.assign(**_on_a_map(table, end, parts))
    if "z" in parts and "depth" in parts:
        raise table.rows.error(0, f"the {end} has both a height and a depth. Leave one out with --columns.")
    unit = length_unit(table)
    for part in parts:
        name = f"{end}_{part}"
        values = table.numbers(name, blank=np.nan)
        if table.unit(name, unit) != unit:
            values = values * (table.factor(name, unit, KILOMETRES) / KILOMETRES.get(unit, np.nan))
        frame["z" if part == "depth" else part] = 0.0 - values if part == "depth" else values
    return frame


def length_unit(table: Table) -> str:
    units = (column.unit for name, column in table.columns.items() if name.rpartition("_")[2] in PARTS[:4])
    return next(filter(None, units), "m")


def _on_a_map(table: Table, end: str, parts: list[str]) -> dict[str, np.ndarray]:
    if missing := [part for part in GEOGRAPHIC[1:] if part not in parts]:
        raise table.rows.error(0, f"the {end} has no column for its {missing[0]}. Name it with --columns.")
    # Stations are at sea level unless the table says otherwise. Events have to be located.
    level = 0.0 if end.endswith("receiver") else np.nan
    depth = np.full(len(table.rows), 0.0 if {"z", "depth"} & set(parts) else level)
    if "depth" in parts:
        size = table.factor(f"{end}_depth", "m" if "z" in parts else "km", KILOMETRES)
        depth += size * table.numbers(f"{end}_depth", DEPTHS[0] / size, DEPTHS[1] / size, blank=level)
    if "z" in parts:
        size = table.factor(f"{end}_z", "m", KILOMETRES)
        low = ELEVATIONS[0] if end.endswith("receiver") else -1000 * DEPTHS[1]
        depth -= size * table.numbers(f"{end}_z", low / 1000 / size, ELEVATIONS[1] / 1000 / size, blank=level)
    latitude = table.numbers(f"{end}_latitude", -90, 90, blank=np.nan)
    return {
        "depth": np.where(np.isnan(latitude), np.nan, depth),
        "latitude": latitude,
        "longitude": table.numbers(f"{end}_longitude", -360, 360, blank=np.nan),
    }


def has_dates(table: Table, name: str) -> bool:
    return any(":" in word or word[4:5] + word[7:8] == "--" for word in table.words(name)[:100])


def dates_in(table: Table, name: str) -> np.ndarray:
    words = table.words(name)
    if "date" in table and all(":" in word[:3] for word in words[:100] if word):
        words = np.where(words != "", table.words("date") + " " + words, "")
    return from_words(table.rows, words, name.replace("_", " "))


def event_details(table: Table) -> dict[str, np.ndarray]:
    details = {"origin_time": dates_in(table, "origin_time")} if "origin_time" in table else {}
    columns = {"magnitude": "magnitude", "source_weight": "weight"}
    return details | {ours: table.numbers(name, blank=np.nan) for name, ours in columns.items() if name in table}
