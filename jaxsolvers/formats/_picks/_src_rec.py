"""TomoATT's src_rec: each event's line counts the rows of absolute and differential times that follow it."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._earth import KM_PER_DEGREE, epicentral_distance
from ..._exceptions import InputError
from .._text import FilePath, Reading, Rows, from_fields, read_rows, separator_of
from ._catalogue import assemble, distinct, events_in, stations_in
from ._picks import GEOGRAPHIC, Picks
from ._tags import with_tags

_PLACE = ["name", *GEOGRAPHIC]
_AFTER_THE_PHASE = {("time",): 0, ("time", "weight"): 0, ("distance", "time"): 1, ("distance", "time", "weight"): 1}


_EVENT_FIELDS: tuple[str, ...] = (
    "",
    "year",
    "month",
    "day",
    "hour",
    "minute",
    "second",
    "latitude, in degrees",
    "longitude, in degrees",
)
_EVENT_FIELDS += "depth, in km", "magnitude", "number of rows", "event", "weight"
_STATION_FIELDS = "station", "latitude, in degrees", "longitude, in degrees", "elevation, in m", "phase"


def rows_of(path: FilePath, reading: Reading, lines: Sequence[str]) -> Rows:
    """The phases "P,cs" and "P,cr" stay whole where commas separate the fields."""
    if separator_of(lines) == ",":
        lines = [re.sub(r'(?i)(\d"?,)"?([A-Z]\w*),(c[sr])"?(?=,)', r"\1\2:\3", line) for line in lines]
    return read_rows(path, reading, lines)


def is_src_rec(rows: Rows, numbers: np.ndarray) -> bool:
    """An event's line comes first, and then a row with a phase. `numbers` counts those in each row."""
    first = np.flatnonzero((rows.width >= 8) & (2 * numbers > rows.width))[:1]
    if not len(first) or not 11 <= rows.width[first[0]] <= 15 or numbers[first[0]] < 10:
        return False
    rest = rows[first[0] :]
    has_phase = ~np.where(rest.width >= 13, rest.are_numbers(11), rest.are_numbers(6) & rest.are_numbers(7))
    return bool((has_phase & (rest.width >= 8) & rest.are_numbers(0) & rest.are_numbers(4)).any())


def are_events(rows: Rows) -> np.ndarray:
    """A differential row is as wide as an event's line, but has its phase where that has its count."""
    wide = (rows.width == 13) | (rows.width == 14)
    wide[wide] = rows[wide].are_numbers(11)
    return wide


def read_src_rec(everything: Rows) -> Picks:
    rows = everything.data()
    rows = rows.after_title(rows.are_numbers(0) & (rows.width >= 8))
    is_event = are_events(rows)
    heads, body, source = rows[is_event], rows[~is_event], np.cumsum(is_event)[~is_event] - 1
    _check_counts(rows, is_event)
    details = {"origin_time": from_fields(heads, range(1, 7)), "magnitude": heads.readings(10, "magnitude")}
    events = events_in(heads, 12, 7, **details, weight=heads.numbers(13, "event's weight", 0, blank=1.0))

    # Older files give the network in a column of its own.
    network = (body.width >= 9) & (body.width <= 11)
    network &= body.are_numbers(6)
    network[network] = ~body[network].are_numbers(7)
    stations, paired = stations_in(body, 2 + network), body.width >= 13
    stations.loc[network, "name"] = body[network].names(2) + "_" + body[network].names(3)

    skip = _distance_columns(body, events.iloc[source], stations, network)
    rows.reading.explain_fields(rows.path, "an event's column", _EVENT_FIELDS)
    fields = ["", "", *["network"] * bool(network.any()), *_STATION_FIELDS, *["distance, not read"] * skip]
    rows.reading.explain_fields(rows.path, "column", [*fields, "time, in s", "weight"])
    width = body.width - network
    phase_at = np.where(paired, 11, 6 + network)
    expected = f"a pick has {8 + skip} or {9 + skip} values and a differential time 13 or 14, not {{}}."
    body.refuse(~np.isin(width, (8 + skip, 9 + skip, 13, 14)), expected, width)
    phase, time_at = body.names(phase_at), phase_at + 1 + skip * ~paired
    body.refuse(body.are_numbers(phase_at), "the phase is {}, which is a number. Is a value missing?", phase)
    table = pd.DataFrame(
        {
            "source": source,
            "time": body.readings(time_at, "time"),
            "phase": body.each(phase_at, lambda word: re.split(",|:(?=c[sr]$)", word, flags=re.IGNORECASE)[0], object),
            "weight": events["weight"].to_numpy()[source] * body.numbers(time_at + 1, "weight", 0, blank=1.0),
            "other_source": np.where(paired, source, -1),
            "other_receiver": -1,
            "error": np.nan,
            "fault": "",
            "line": body.line,
        }
    )
    two_events = paired & body.each(phase_at, lambda word: "cr" in word.lower())
    two_stations = paired & ~two_events
    named = with_tags(stations.rename(columns={"name": "station"}), body.line, everything, ["station"])
    second = stations_in(body[two_stations], 7).rename(columns={"name": "other_station"})
    second = with_tags(second, body.line[two_stations], everything, ["other_station"])
    both = pd.concat([named.set_axis(stations.columns, axis=1), second.set_axis(stations.columns, axis=1)])
    order = np.argsort(both["line"].to_numpy(), kind="stable")  # Stations are numbered as they first appear.
    stations, number = distinct(both.iloc[order], _PLACE)
    number = number[np.argsort(order)]
    table["receiver"] = number[: len(body)]
    table.loc[two_stations, "other_receiver"] = number[len(body) :]
    table.loc[two_events, "other_receiver"] = table["receiver"][two_events]

    partners = events_in(body[two_events], 7, 8)
    unlisted = partners[~partners["name"].isin(events["name"])].drop_duplicates("name")
    events = pd.concat([events, unlisted], ignore_index=True) if len(unlisted) else events
    first_of_name = pd.Series(events.index, events["name"])[~events["name"].duplicated().to_numpy()]
    table.loc[two_events, "other_source"] = first_of_name[partners["name"]].to_numpy()

    events = with_tags(events, heads.line, everything, ["name", "origin_time", "magnitude"])
    table = with_tags(table, body.line, everything, ["error", "fault", "weight", "phase", "time"])
    return assemble(rows.reading, rows.path, events, stations, table)


def _check_counts(rows: Rows, is_event: np.ndarray) -> None:
    if len(rows) and not is_event[0]:
        raise rows.error(0, f"expected an event line of 13 or 14 values, but found {rows.width[0]}.")
    starts, heads = np.flatnonzero(is_event), rows[is_event]
    declared = heads.whole(11, "number of rows")
    found = np.diff(starts, append=len(rows)) - 1
    for k in np.flatnonzero(declared != found)[:1]:
        if declared[k] > found[k]:
            line = heads.line[k]
            problem = f"this event declares {declared[k]} rows, but has {found[k]}."
        else:
            extra = starts[k] + declared[k] + 1
            line = rows.line[extra]
            problem = f"expected an event line, but found {rows.width[extra]} values. Does the event above count "
            problem += "too few rows?"
        others = heads.line[declared != found][1:]
        rows.reading.complain(rows.path, [line, *others], problem, "wrong count")


def _distance_columns(body: Rows, events: pd.DataFrame, stations: pd.DataFrame, network: np.ndarray) -> int:
    """1 if, as in older files, a distance stands before the time. Counting columns cannot tell; the map can."""
    reading, width = body.reading, body.width - network
    if given := reading.columns.get("--columns"):
        if (layout := tuple(name.lower() for name in given)) not in _AFTER_THE_PHASE:
            raise InputError("For src_rec, --columns says what follows the phase: time,weight or distance,time.")
        return _AFTER_THE_PHASE[layout]
    sample = np.flatnonzero((width == 9) | (width == 10))[:1000]
    if not len(sample):
        return 0
    first, second = (np.nan_to_num(body[sample].glimpse(7 + network[sample] + k)).clip(-1e9, 1e9) for k in (0, 1))
    distance = epicentral_distance(*(f[list(GEOGRAPHIC)].to_numpy(float)[sample] for f in (events, stations)))
    for unit, size in (("km", 1), ("degrees", KM_PER_DEGREE)):
        if np.mean(np.abs(first * size - distance) < 0.03 * distance) > 0.5:
            reading.notes.append(
                f"The column after the phase matches the distance in {unit}, so the next is read as the time. "
                "If they are a time and a weight, pass --columns time,weight."
            )
            return 1

    def speeds_are_seismic(times: np.ndarray) -> bool:
        return bool(np.mean((distance > 2 * times) & (distance < 12 * times)) > 0.8)

    # A distance of another kind, such as from the hypocentre, would pass for the time of a very slow wave.
    if speeds_are_seismic(second) and not speeds_are_seismic(first) and len(set(second)) > len(second) / 2:
        message = "the two numbers after the phase could be a time and a weight, but look like a distance and a time."
        reading.doubt(body.path, body.line[sample[:1]], f"{message} Pass --columns distance,time or time,weight.")
        return 1
    return 0
