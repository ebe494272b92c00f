"""Positions, origin times, errors and flags from the named columns of a table, in the units that `Picks` uses."""

import dataclasses
import re

import numpy as np
import pandas as pd

from .._names import KILOMETRES, SECONDS, plain, words_in
from .._text import Table, from_fields, from_words, per_distinct
from ._catalogue import DEPTHS, ELEVATIONS
from ._columns import CLOCK, PARTS
from ._picks import GEOGRAPHIC

ENDS = ("source", "receiver", "other_source", "other_receiver")
UNIX_TIMES = 1e8, 1e10  # In s: from 1973 on. No travel time comes near.
_NO_MAGNITUDE = 999  # As GaMMA writes it.
_TRUTHS = {"true": 1.0, "yes": 1.0, "y": 1.0, "t": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}


def flags_in(table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which rows are marked invalid, which rejected, and which deleted."""
    rows = table.rows

    def holds(name: str, otherwise: bool, blank: float | None = 0.0) -> np.ndarray:
        if name not in table:
            return np.full(len(rows), otherwise)
        truth = rows.each(table.index(name), lambda word: _TRUTHS.get(word.lower(), np.nan), float)
        truth[np.isnan(truth)] = rows[np.isnan(truth)].numbers(table.index(name), name, blank=blank)
        return truth != 0

    def says(*words: str) -> np.ndarray:
        columns = [table.index(name) for name in ("status", "event_type") if name in table]
        return np.any([np.zeros(len(rows), bool), *(rows.each(k, lambda x: plain(x) in words) for k in columns)], 0)

    return (
        ~holds("valid", True, None) | says("invalid", "bad"),
        holds("rejected", False) | says("rejected", "excluded", "discarded"),
        holds("deleted", False) | says("deleted", "notexisting"),
    )


def errors_in(table: Table, time: np.ndarray, time_unit: str) -> np.ndarray:
    """In the unit of `time`, and NaN where none is given. Without a unit of their own, they share the times'."""
    if "error" not in table:
        return np.full(len(time), np.nan)
    unit = table.unit("error", table.unit("time", time_unit))
    errors = table.numbers("error", 0, blank=np.nan, unit=unit)
    if unit == "%":
        errors = errors * np.abs(time) / 100
    elif unit != time_unit:
        if not {unit, time_unit} <= set(SECONDS):
            raise table.rows.error(0, f"the errors are in {unit} and the times in {time_unit}, which do not compare.")
        errors = errors * (SECONDS[unit] / SECONDS[time_unit])
    return np.where(errors > 0, errors, np.nan)


def places_in(table: Table, end: str) -> pd.DataFrame:
    """The name and whatever coordinates the table has for one end of the paths: z up, or depth in km on a map."""
    table = _with_projected_z(table, end)
    parts = [part for part in PARTS if f"{end}_{part}" in table]
    frame = pd.DataFrame({"line": table.rows.line})
    if end in table:
        names = _station_names(table, end) if end.endswith("receiver") else table.names(end)
        frame["name"] = pd.Series(names, dtype=object)
    if parts and not {"z", "depth"} & set(parts):
        table.doubt_unread(r"elev|altitud|height|^h$", f"{end}_z", "m")
        table.doubt_unread("depth", f"{end}_depth", "km" if "latitude" in parts and end == "source" else "m")
    if "latitude" in parts or "longitude" in parts:
        return frame.assign(**_on_a_map(table, end, parts))
    if "z" in parts and "depth" in parts:
        raise table.rows.error(0, f"the {end} has both a height and a depth. Leave one out with {table.flag}.")
    unit = length_unit(table)
    for part in parts:
        name = f"{end}_{part}"
        values = table.numbers(name, blank=np.nan, unit=table.unit(name, unit))
        if table.unit(name, unit) != unit:
            values = values * (table.factor(name, unit, KILOMETRES) / KILOMETRES.get(unit, np.nan))
        frame["z" if part == "depth" else part] = 0.0 - values if part == "depth" else values
    return frame


def length_unit(table: Table) -> str:
    """That of the first coordinate that has one. PyOcto's x and y are in km, and do not say so."""
    units = {name: column.unit for name, column in table.columns.items() if name.rpartition("_")[2] in PARTS[:4]}
    if table.rows.reading.associator:
        units = {name: unit for name, unit in units.items() if name.endswith("_x")}
    return next(filter(None, units.values()), "km" if table.rows.reading.associator == "PyOcto" else "m")


def _with_projected_z(table: Table, end: str) -> Table:
    """GaMMA and PyOcto write their own frame as x, y and z in km, and their z points down."""
    z, depth, reading = f"{end}_z", f"{end}_depth", table.rows.reading
    if z not in table or table.is_given(z):
        return table
    label = table.labels[table.columns[z].index]
    on_a_map = f"{end}_latitude" in table
    is_projected = f"{end}_x" in table
    is_theirs = is_projected and bool(reading.associator) and length_unit(table) == "km"
    if words_in(label)[:1] != ["z"]:  # An elevation, which they keep in m.
        if not is_theirs or on_a_map:
            return table
        in_metres = table.columns[z]._replace(unit=table.unit(z, "m"))
        return dataclasses.replace(table, columns=table.columns | {z: in_metres}).renamed({depth: ""})
    if depth in table and is_projected and (is_theirs or on_a_map):
        return table.renamed({z: ""})
    if is_theirs:
        return table.renamed({z: depth})
    if on_a_map and (end == "source" or table.unit(z, "") == "km"):
        advice = f"Say which, with {table.flag} '{depth}={label}' or '{z}={label}'."
        reading.doubt(table.rows.path, [], f"'{label}' could be a depth or a height. {advice}")
    return table


def _station_names(table: Table, end: str) -> np.ndarray:
    names = table.names(end)
    if "network" not in table:
        return names
    networks = per_distinct(table.names("network"), lambda code: code.rstrip("."))
    has_own = per_distinct(names, lambda name: "." in name or not name).astype(bool)
    return np.where(has_own | (networks == ""), names, networks + "." + names)


def sensor_codes(table: Table, names: np.ndarray) -> np.ndarray:
    """NET.STA.LOC.CHA for each of the receivers' `names`, as far as the table says."""
    if "location" not in table and "channel" not in table:
        return names
    location, channel = (table.words(name) if name in table else "" for name in ("location", "channel"))
    dots = per_distinct(names, lambda name: name.count(".")).astype(int)
    return np.where(dots > 1, names, np.where(dots, names, "." + names) + "." + location + "." + channel)


def _on_a_map(table: Table, end: str, parts: list[str]) -> dict[str, np.ndarray]:
    if missing := [part for part in GEOGRAPHIC[1:] if part not in parts]:
        raise table.rows.error(0, f"the {end} has no column for its {missing[0]}. Name it with {table.flag}.")
    # Stations are at sea level unless the table says otherwise. Events have to be located.
    level = 0.0 if end.endswith("receiver") else np.nan
    depth = height = np.full(len(table.rows), 0.0 if {"z", "depth"} & set(parts) else level)
    if "z" in parts:
        size = table.factor(f"{end}_z", "m", KILOMETRES)
        low = ELEVATIONS[0] if end.endswith("receiver") else -1000 * DEPTHS[1]
        height = size * table.numbers(f"{end}_z", low / 1000 / size, ELEVATIONS[1] / 1000 / size, level, "m")
    if "depth" in parts:
        unit = table.unit(f"{end}_z", "m") if "z" in parts else "km"
        if "z" in parts and end.endswith("source") and not table.unit(f"{end}_depth", ""):
            advice = f"Say so, as in {table.flag} '{end}_depth/km={table.labels[table.index(f'{end}_depth')]}'."
            table.rows.reading.doubt(table.rows.path, [], f"beside an elevation, a depth could be in m or km. {advice}")
        size = table.factor(f"{end}_depth", unit, KILOMETRES)
        # With no unit, a station's depth of 500 is not in km.
        deepest = DEPTHS[1] if end.endswith("source") or table.unit(f"{end}_depth", "") else -ELEVATIONS[0] / 1000
        depth = size * table.numbers(f"{end}_depth", DEPTHS[0] / size, deepest / size, level, unit)
    # Beside an elevation, a depth counts from the ground; but from sea level if it mostly repeats the elevation, or
    # does so at all and is negative on land.
    repeats, telling = np.isclose(depth, -height, atol=1e-3), np.abs(height) > 2e-3
    is_aloft = np.any(depth < 0) and (repeats & telling).any()
    if {"z", "depth"} <= set(parts) and (2 * np.sum(repeats & telling) > np.sum(telling) or is_aloft):
        depth = np.where(repeats, 0, depth + height)
    latitude = table.numbers(f"{end}_latitude", -90, 90, np.nan, "degrees")
    return {
        "depth": np.where(np.isnan(latitude), np.nan, depth - height),
        "latitude": latitude,
        "longitude": table.numbers(f"{end}_longitude", -360, 360, np.nan, "degrees"),
    }


def dates_in(table: Table, name: str, *, exact: bool = True) -> np.ndarray | None:
    """A column of dates with times, in any spelling or as Unix times. None if it holds plain numbers."""
    filled = table.rows[table.words(name) != ""][:100]
    sample = filled.words(table.index(name))
    title = name.replace("_", " ")
    if any(re.search(r":|\d{4}-\d\d-|\dT\d|\d/\d+/\d", word) for word in sample):
        words = table.words(name)
        if "date" in table and all(":" in word[:3] for word in sample):
            days = per_distinct(table.words("date"), lambda date: re.sub(r"[ T]00:00:00$", "", date))
            words = np.where(words != "", days + " " + words, "")
        table.index(name, "UTC")
        return from_words(table.rows, words, title, exact=exact)
    typical = pd.Series(filled.glimpse(table.index(name))).median()
    # The unit of a Unix time shows in its size.
    for unit in [table.columns[name].unit] if table.columns[name].unit else SECONDS:
        if UNIX_TIMES[0] < typical * (size := SECONDS.get(unit, 0)) < UNIX_TIMES[1]:
            values = table.numbers(name, UNIX_TIMES[0] / size, UNIX_TIMES[1] / size, np.nan)
            table.index(name, f"{unit} since 1970 (Unix time)")
            return np.datetime64(0, "us") + np.rint(values * (size * 1e6)).astype("timedelta64[us]")
    return None


def event_details(table: Table, *, exact: bool = True) -> dict[str, np.ndarray]:
    """`exact` is whether origin times must have their seconds."""
    columns = {"magnitude": "magnitude", "source_weight": "weight"}
    details = {ours: table.numbers(name, blank=np.nan) for name, ours in columns.items() if name in table}
    if "magnitude" in details:
        details["magnitude"][details["magnitude"] == _NO_MAGNITUDE] = np.nan
    if "origin_time" in table and table.words("origin_time").any():
        if (dates := dates_in(table, "origin_time", exact=exact)) is None:
            advice = f"Leave it out with {table.flag}, if it is not needed."
            raise table.rows.error(0, f"the origin time must be a date and a time, or a Unix time. {advice}")
        return details | {"origin_time": dates}
    if all(name in table for name in CLOCK):
        return details | {"origin_time": from_fields(table.rows, [table.index(name) for name in CLOCK])}
    return details
