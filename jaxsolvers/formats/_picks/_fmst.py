"""The times of FMST and VIP: a row for every source and every receiver, in the order of a list of bare positions."""

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._text import FilePath, Reading, Rows, named, read_rows
from ._catalogue import assemble
from ._columns import STATION_COLUMNS
from ._picks import GEOGRAPHIC, Picks
from ._surface_waves import names_of_places, stated
from ._values import length_unit, places_in


def is_fmst(data: Rows) -> bool:
    """Each row is a flag, a time and an error."""
    data = data[np.maximum.accumulate(data.are_numbers(0))]
    return (
        len(data) > 3 and bool(np.all((data.width == 3) & np.isin(data.words(0), ("0", "1")))) and "0" in data.words(0)
    )


def read_fmst(rows: Rows, stations: FilePath | None, events: FilePath | None) -> Picks:
    """The sources are the stations, unless `events` lists others."""
    reading, path, rows = rows.reading, rows.path, rows.data()
    if stations is None or "period" not in reading.surface:
        raise InputError(
            f"{path} is laid out as FMST's times. Give the list of positions with --stations, and a --period."
        )
    rows = rows.after_title(rows.are_numbers(0))
    receivers, unit = _positions(reading, stations)
    sources = receivers if events is None else _positions(reading, events)[0]
    if len(rows) != len(sources) * len(receivers):
        needed = f"{len(sources):,} sources and {len(receivers):,} receivers need {len(sources) * len(receivers):,}"
        raise InputError(f"{path} has {len(rows):,} rows, but {needed}.")
    has_flags = int(rows.width[0] > 2)
    rows.refuse(rows.width != 2 + has_flags, f"expected {2 + has_flags} values, but found {{}}.", rows.width)
    # A row with no measurement only keeps the others in their places, and its time is a dummy.
    measured = rows.whole(0, "flag", 0, 1) == 1 if has_flags else rows.numbers(0, "time") != 0
    reading.notes.append(f"{(~measured).sum():,} rows of {path} are marked as holding no time.")
    source, receiver = np.divmod(np.flatnonzero(measured), len(receivers))
    rows = rows[measured]
    error = rows.numbers(has_flags + 1, "error", 0)
    table = {"source": source, "receiver": receiver, "time": rows.readings(has_flags, "time"), "line": rows.line}
    table |= {"error": np.where(error > 0, error, np.nan), "period": np.full(len(rows), reading.surface["period"])}
    classes = {"phase": stated(reading, path, "wave"), "kind": stated(reading, path, "kind")}
    reading.explain_fields(path, "column", [*["whether there is a time"] * has_flags, "time, in s", "error, in s"])
    axes = GEOGRAPHIC if "latitude" in receivers else ("x", "y", "z")
    picks = pd.DataFrame(table).assign(**classes)
    return assemble(reading, path, sources.assign(kind="shot"), receivers, picks, axes, (unit, "s"))


def _positions(reading: Reading, path: FilePath) -> tuple[pd.DataFrame, str]:
    """And their unit of length. FMST starts the list with its count, and VIP does not."""
    rows, flag = read_rows(path, reading).data(), "--station-columns"
    rows = rows.after_title(rows.are_numbers(0) & rows.are_numbers(1))
    if not len(rows) or (rows.width != 2).any():
        raise InputError(f"Beside FMST's times, {path} must have a latitude and a longitude on each line, and no more.")
    table = named(rows, ["latitude", "longitude"], STATION_COLUMNS, flag)
    if set(table.columns) not in ({"receiver_x", "receiver_y"}, {"receiver_latitude", "receiver_longitude"}):
        raise InputError(f"Beside FMST's times, {flag} is lat,lon or lon,lat or x,y, with any units.")
    places = places_in(table, "receiver")
    table.explain()
    if "x" in places:
        return places.assign(name=(places.index + 1).astype(str), z=0.0), length_unit(table)
    return places.assign(name=names_of_places(places)), "km"
