"""TomoATT's src_rec: each event's line counts the rows of absolute and differential times that follow it."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..._earth import KM_PER_DEGREE, epicentral_distance
from ..._exceptions import InputError
from .._text import FilePath, Rows, from_fields, is_number, per_distinct
from ._catalogue import assemble, distinct, events_in, stations_in
from ._picks import GEOGRAPHIC, Picks
from ._tags import tag_lines, with_tags

_PLACE = ["name", *GEOGRAPHIC]
_AFTER_THE_PHASE = {("time",): 0, ("time", "weight"): 0, ("distance", "time"): 1, ("distance", "time", "weight"): 1}


def are_events(rows: Rows) -> np.ndarray:
    """A differential row is as wide as an event's line, but has its phase where that has its count."""
    wide = (rows.width == 13) | (rows.width == 14)
    wide[wide] = rows[wide].are_numbers(11)
    return wide


def read_src_rec(everything: Rows) -> Picks:
    rows = everything.data()
    rows = rows[np.maximum.accumulate(rows.are_numbers(0) & (rows.width >= 8))]  # After any title.
    is_event = are_events(rows)
    heads, body, source = rows[is_event], rows[~is_event], np.cumsum(is_event)[~is_event] - 1
    _check_counts(rows, is_event)
    details = {"origin_time": from_fields(heads, 1), "magnitude": heads.readings(10, "magnitude")}
    events = events_in(heads, 12, 7, **details, weight=heads.numbers(13, "event's weight", 0, blank=1.0))

    # Older files give the network in a column of its own.
    network = (body.width >= 9) & (body.width <= 11)
    network &= body.are_numbers(6)
    network[network] = ~body[network].are_numbers(7)
    stations, paired = stations_in(body, 2 + network), body.width >= 13
    stations.loc[network, "name"] = body[network].names(2) + "_" + body[network].names(3)

    skip = _distance_columns(body, events.iloc[source], stations, network)
    width, phase_at = body.width - network, np.where(paired, 11, 6 + network)
    expected = f"a pick has {8 + skip} or {9 + skip} values and a differential time 13 or 14, not {{}}."
    body.refuse(~np.isin(width, (8 + skip, 9 + skip, 13, 14)), expected, width)
    phase, time_at = body.names(phase_at), phase_at + 1 + skip * ~paired
    body.refuse(body.are_numbers(phase_at), "the phase is {}, which is a number. Is a value missing?", phase)
    table = pd.DataFrame(
        {
            "source": source,
            "time": body.readings(time_at, "time"),
            "phase": body.each(phase_at, lambda word: word.split(",")[0], object),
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
    table = with_tags(table, body.line, everything, ["error", "fault", "weight", "phase"])
    return assemble(rows.reading, rows.path, events, stations, table)


def _check_counts(rows: Rows, is_event: np.ndarray) -> None:
    if len(rows) and not is_event[0]:
        raise rows.error(0, f"expected an event line of 13 or 14 values, but found {rows.width[0]}.")
    starts, heads = np.flatnonzero(is_event), rows[is_event]
    declared, found = heads.whole(11, "number of rows"), np.diff(starts, append=len(rows)) - 1
    for k in np.flatnonzero(declared != found)[:1]:
        if declared[k] > found[k]:
            line, problem = heads.line[k], f"this event declares {declared[k]} rows, but has {found[k]}."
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
    if reading.columns:
        if (layout := tuple(name.lower() for name in reading.columns)) not in _AFTER_THE_PHASE:
            raise InputError("For src_rec, --columns says what follows the phase: time,weight or distance,time.")
        return _AFTER_THE_PHASE[layout]
    sample = np.flatnonzero((width == 9) | (width == 10))[:1000]
    if not len(sample):
        return 0
    after = [body[sample].words(7 + network[sample] + k) for k in (0, 1)]
    first, second = (np.array([float(x) if is_number(x) and "d" not in x.lower() else 0 for x in w]) for w in after)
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


def write_src_rec(picks: Picks, path: FilePath) -> None:
    table = picks.table
    source, receiver, other_source, other_receiver = (
        table[name].to_numpy() for name in ("source", "receiver", "other_source", "other_receiver")
    )
    two_events, paired = (other_source >= 0) & (other_source != source), other_source >= 0
    if picks.axes != GEOGRAPHIC or (two_events & (other_receiver != receiver)).any():
        raise InputError("src_rec holds only earthquakes, and differences that share an end. Write CSV.")
    given = picks.sources.reindex(columns=[*_PLACE, "origin_time", "magnitude", "weight"])
    given = given.astype({"origin_time": "datetime64[us]"})
    events = given.fillna({"origin_time": pd.Timestamp(0), "magnitude": 0.0, "weight": 1.0})
    events = events.assign(name=_as_fields(given["name"]), weight=events["weight"].where(events["weight"] > 0, 1.0))
    stations = picks.receivers.assign(name=_as_fields(picks.receivers["name"]))
    event_text = _joined(events["name"], events["latitude"], events["longitude"], events["depth"])
    elevation = [float(f"{0.0 - 1000 * depth:.15g}") for depth in stations["depth"]]
    station_text = _joined(stations.index, stations["name"], stations["latitude"], stations["longitude"], elevation)

    # TomoATT has no flag for a pick that must not be used, but gives no say to one of zero weight.
    plain = pd.DataFrame({"phase": _as_fields(table["phase"]), "weight": table["weight"] * (table["fault"] == "")})
    names = {"station": receiver, "other_station": np.where(paired & ~two_events, other_receiver, receiver)}
    wanted = table.assign(**{key: picks.receivers["name"].to_numpy()[k] for key, k in names.items()})
    plain = plain.assign(error=np.nan, fault="", **{key: stations["name"].to_numpy()[k] for key, k in names.items()})
    partner = np.where(two_events, _joined(events.index, event_text)[other_source], station_text[other_receiver])
    middle = np.where(paired, partner + " " + plain["phase"] + np.where(two_events, ",cr", ",cs"), plain["phase"])
    weight = [float(f"{x:.15g}") for x in plain["weight"] / events["weight"].to_numpy()[source]]
    rows = tag_lines(wanted, plain) + _joined(source, station_text[receiver], middle, table["time"], weight) + "\n"

    dates = events["origin_time"].dt.strftime("%Y %m %d %H %M %S.%f")
    place = events["latitude"], events["longitude"], events["depth"], events["magnitude"]
    heads = _joined(events.index, dates, *place, np.bincount(source, minlength=len(events)), events["name"])
    heads = tag_lines(given, events[["name", "origin_time", "magnitude"]]) + _joined(heads, events["weight"]) + "\n"
    order = np.argsort(np.append(events.index, source), kind="stable")
    Path(path).write_text("".join(np.append(heads, rows)[order]), encoding="utf-8")


def _as_fields(names: pd.Series) -> np.ndarray:
    return per_distinct(names.to_numpy(object), lambda name: re.sub(r'[\s#,;"−]', "_", str(name)) or "_")


def _joined(*columns: Iterable[Any]) -> np.ndarray:
    return np.array([" ".join(map(str, row)) for row in zip(*(np.asarray(c).tolist() for c in columns))], object)
