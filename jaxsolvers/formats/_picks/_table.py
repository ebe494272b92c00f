"""Picks in a plain table, a row for each: CSV, TSV, aligned text or GEO-EAS."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._names import KILOMETRES, PICK_COLUMNS, SECONDS, meaning
from .._spreadsheet import write_csv
from .._text import FilePath, Rows, Table, is_number, named, per_distinct, some
from ._catalogue import assemble, distinct, look_up, since_origins
from ._picks import GEOGRAPHIC, Picks
from ._values import ENDS, PARTS, TEXTS, dates_in, errors_in, event_details, has_dates, length_unit, places_in

_ENDS = ("source", "receiver")
_USUAL_ORDER = {
    2: ["source_x", "source_depth", "receiver_x", "receiver_depth", "time", "error"],
    3: ["source_x", "source_y", "source_z", "receiver_x", "receiver_y", "receiver_z", "time", "error"],
}


def is_complete(names: set[str]) -> bool:
    """Whether columns of these names give a time and both ends of its path."""
    ends = [any(name == end or name.removeprefix(f"{end}_") in set(PARTS) - {name} for name in names) for end in _ENDS]
    return "time" in names and (all(ends) or (any(ends) and bool(names & {"x", "latitude"})))


def geo_eas(rows: Rows) -> tuple[list[str], Rows] | None:
    """After a title come the number of columns, their names on a line each, and then the rows."""
    rows = rows.data()
    for row in range(min(len(rows), 20)):
        first, *rest = rows.fields(row)
        if first.isdecimal() and first.isascii() and len(first) < 4 and all(map(is_number, rest)):
            names, body = rows[row + 1 : row + 1 + int(first)], rows[row + 1 + int(first) :]
            if int(first) < 3 or not len(body) or names.are_numbers(0).any():
                return None
            return [" ".join(names.fields(k)) for k in range(len(names))], body
    return None


def read_pick_table(rows: Rows, labels: list[str], stations: pd.DataFrame | None, events: pd.DataFrame | None) -> Picks:
    reading, labels = rows.reading, _labels(rows, labels)
    if not labels:
        unknown = pd.DataFrame({"name": ["?"], "x": np.nan, "z": np.nan})
        picks = pd.DataFrame({"source": 0, "receiver": 0, "time": np.nan, "line": rows.line})
        return assemble(reading, rows.path, unknown, unknown, picks, ("x", "z"), ("m", "s"))
    table = _with_owners(named(rows, labels, PICK_COLUMNS, TEXTS), events is not None)
    if "origin_time" in table and not has_dates(table, "origin_time") and table.words("origin_time").any():
        raise rows.error(
            0, "the origin time must be a date and a time. Leave it out with --columns, if it is not needed."
        )
    frames = {end: places_in(table, end) for end in ENDS}
    frames["source"] = frames["source"].assign(**event_details(table))
    given = {end: _is_given(frame) for end, frame in frames.items()}
    # A row with one end and no time only lists that end.
    is_pick = (given["source"] & given["receiver"]) | (table.words("time") != "")
    for end in _ENDS:
        rows.refuse(is_pick & ~given[end], f"the {end} is empty.")
        given[end] |= is_pick

    ends, numbers = {}, {}
    for end, listed in zip(_ENDS, (events, stations)):
        own, other = frames[end][given[end]], frames[f"other_{end}"][given[f"other_{end}"]]
        ends[end], number = _numbered(table, end, own, other, listed)
        for name, part in ((end, number[: len(own)]), (f"other_{end}", number[len(own) :])):
            numbers[name] = np.full(len(rows), -1)
            numbers[name][given[name]] = part
    paired = (numbers["other_source"] >= 0) | (numbers["other_receiver"] >= 0)
    for end in _ENDS:
        numbers[f"other_{end}"] = np.where(paired & ~given[f"other_{end}"], numbers[end], numbers[f"other_{end}"])
    axes, unit = _common_axes(table, ends)

    table, picks = Table(table.rows[is_pick], table.columns), pd.DataFrame(numbers)[is_pick]
    ends["source"], time, time_unit = _times(table, ends["source"], picks["source"].to_numpy(), axes)
    fault = table.names("fault") if "fault" in table else np.full(len(picks), "", object)
    if "valid" in table:
        fault[(table.numbers("valid") == 0) & (fault == "")] = "marked invalid"
    picks = picks.assign(
        time=time,
        error=errors_in(table, time, time_unit),
        weight=table.numbers("weight", 0, blank=1.0) if "weight" in table else 1.0,
        phase=table.names("phase") if "phase" in table else "P",
        fault=fault,
        line=table.rows.line,
    )
    if not any("name" in frame for frame in ends.values()) and axes != GEOGRAPHIC:
        # As in .sgt, a place that is used both ways has one number.
        places, number = distinct(pd.concat(ends.values()), axes)
        for end, first in zip(_ENDS, (0, len(ends["source"]))):
            for name in (end, f"other_{end}"):
                picks[name] = np.where(picks[name] < 0, -1, number[first + picks[name]])
        ends = dict.fromkeys(_ENDS, places)
    sources, receivers = (
        frame if "name" in frame else frame.assign(name=(frame.index + 1).astype(str)) for frame in ends.values()
    )
    return assemble(reading, rows.path, sources, receivers, picks, axes, (unit, time_unit))


def _labels(rows: Rows, labels: list[str]) -> list[str]:
    """The file's labels, as the user's `columns` replace them. Empty if there is no telling what the columns are."""
    given = list(rows.reading.columns)
    for entry in given:
        if entry != "-" and not entry.startswith("-=") and not meaning(entry.partition("=")[0], PICK_COLUMNS)[0]:
            raise InputError(f"--columns names '{entry}'. Use names such as {', '.join(_USUAL_ORDER[2])}, or '-'.")
    if given and not any("=" in entry for entry in given):
        if len(given) != len(labels):
            raise InputError(f"--columns names {len(given)} columns, but {rows.path} has {len(labels)}.")
        labels, given = given, []
    found, labels = [label.casefold() for label in labels], list(labels)
    for ours, _, theirs in (entry.partition("=") for entry in given):
        if theirs.casefold() not in found:
            raise InputError(f"--columns refers to '{theirs}', but the columns of {rows.path} are {some(labels, 30)}.")
        name, unit = meaning(ours, PICK_COLUMNS)
        labels = ["-" if name and meaning(label, PICK_COLUMNS)[0] == name else label for label in labels]
        unit = unit or meaning(theirs, {})[1]
        labels[found.index(theirs.casefold())] = f"{name}/{unit}" if name and unit else name or "-"
    if is_complete({meaning(label, PICK_COLUMNS)[0] for label in labels}):
        return labels
    guess = _USUAL_ORDER[2 if len(labels) < 7 else 3][: len(labels)] if 5 <= len(labels) <= 8 else []
    guess = guess if all(rows[:100].are_numbers(k).all() for k in range(len(guess))) else []
    cause = f"the names {some(labels, 20)} do not give" if any(labels) else "there is no header to give"
    example = ",".join(guess or ["source", "receiver", "time"]).replace("time", "time/UNIT")
    message = f"{cause} a source, a receiver and a time. Name the columns in order, as in --columns {example}."
    rows.reading.doubt(rows.path, [], message)
    return guess


def _with_owners(table: Table, has_events: bool) -> Table:
    """A bare `latitude` or `x` belongs to the end that has no position of its own, and a lone depth to one that has."""
    placed = [any(f"{end}_{part}" in table for part in ("x", "latitude")) for end in _ENDS]
    bare = [part for part in PARTS if part in table]
    owner = "receiver" if placed[0] or has_events or (not placed[1] and "depth" not in bare) else "source"
    if any(placed) and not {"x", "latitude"} & set(bare):
        owner = "source" if placed[0] and ("depth" in bare or not placed[1]) else "receiver"
    names = {part: f"{owner}_{part}" for part in bare if f"{owner}_{part}" not in table}
    if names and not any(placed) and not has_events:
        table.rows.reading.notes.append(
            f"{some(list(names))} are read as the {owner}'s. To change that, name the columns with --columns."
        )
    if unowned := [part for part in bare if part not in names]:
        table.rows.reading.notes.append(f"These columns are not read: {some(unowned)}.")
    return dataclasses.replace(table, columns={names.get(name, name): at for name, at in table.columns.items()})


def _is_given(frame: pd.DataFrame) -> np.ndarray:
    placed = frame.reindex(columns=["x", "latitude"]).notna().any(axis=1).to_numpy()
    return placed | ((frame["name"] != "").to_numpy() if "name" in frame else False)


def _numbered(
    table: Table, end: str, own: pd.DataFrame, other: pd.DataFrame, listed: pd.DataFrame | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """The distinct sources or receivers, and the number of each in the rows, then of each in the `other` columns."""
    keys = [name for name in ("name", *PARTS) if name in own]
    if listed is not None:
        if keys != ["name"]:
            option = "--events" if end == "source" else "--stations"
            raise InputError(f"With {option}, {table.rows.path} must name each {end} and not give its position.")
        names = [frame["name"].to_numpy(object) for frame in (own, other) if "name" in frame]
        return look_up(listed, np.concatenate(names))
    if "name" in own:
        # People vary a name's letter case, and give its position only in its first row.
        key = per_distinct(own["name"].to_numpy(object), str.upper)
        details = own.columns.difference(["name", "line"])
        if own[details].isna().any(axis=None):
            own = own.fillna(own[details].groupby(key).transform("first").where(own["name"] != "", axis=0))
        if len(pd.unique(key)) < own["name"].nunique():
            own = own.assign(name=own.groupby([key, *keys[1:]], dropna=False)["name"].transform("first"))
    if "name" not in own and "origin_time" in own and not len(other):
        keys.append("origin_time")
    if len(other) and not set(keys) <= set(other):
        found, number = distinct(own, keys)
        if "name" not in found or "name" not in other:
            raise table.rows.error(0, f"other_{end} must be given as the {end} is: by name, or by its position.")
        found, more = look_up(found, other["name"].to_numpy(object))
        return found, np.append(number, more)
    found, number = distinct(pd.concat([own, other]) if len(other) else own, keys)
    if end == "source" and "latitude" in found and "name" in found and found["name"].duplicated().any():
        names = found["name"][found["name"].duplicated()].unique().tolist()
        table.rows.reading.notes.append(f"Each of these events has several positions, kept apart: {some(names)}.")
    return found, number


def _common_axes(table: Table, ends: dict[str, pd.DataFrame]) -> tuple[tuple[str, ...], str]:
    """Give both frames the same coordinates, and return their names and unit."""
    placed = [frame for frame in ends.values() if "x" in frame or "latitude" in frame]
    on_a_map = ["latitude" in frame for frame in placed]
    if any(on_a_map) != all(on_a_map) and placed:
        raise InputError(f"{table.rows.path}: one end of the paths is in degrees and the other in x and y.")
    axes, unit = GEOGRAPHIC, "km"
    if placed and not any(on_a_map):
        units = [frame.attrs.get("length_unit", length_unit(table)) for frame in placed]
        unit = units[0]
        if len(set(units)) > 1 and not set(units) <= set(KILOMETRES):
            raise InputError(
                f"{table.rows.path}: the positions are in {units[0]} and {units[1]}, which do not compare."
            )
        for frame, own in zip(placed, units):
            for axis in {"x", "y", "z"} & set(frame) if own != unit else ():
                frame[axis] *= KILOMETRES[own] / KILOMETRES[unit]
        has = {axis: [axis in frame for frame in placed] for axis in "yz"}
        if any(any(found) != all(found) for found in has.values()):
            raise InputError(f"{table.rows.path}: sources and receivers must have the same coordinates.")
        axes = ("x", "y", "z") if all(has["y"] + has["z"]) else ("x", "z")  # type: ignore[assignment]
        if axes == ("x", "y", "z") and pd.concat([frame["y"] for frame in placed]).nunique() == 1:
            axes = ("x", "z")  # type: ignore[assignment]
        for frame in placed if not any(has["z"]) else ():
            frame["z"] = frame.pop("y") if "y" in frame else 0.0
        if any(has["y"]) and not any(has["z"]):
            table.rows.reading.notes.append("There is no z, so y is read as height. For a map, add a z column.")
    for end, frame in ends.items():
        others = [name for name in frame if name not in PARTS]
        ends[end] = frame.reindex(columns=[*others, *axes])
    return axes, unit


def _times(
    table: Table, sources: pd.DataFrame, source: np.ndarray, axes: Sequence[str]
) -> tuple[pd.DataFrame, np.ndarray, str]:
    """The sources with their origin times, the travel times, and their unit."""
    if has_dates(table, "time"):
        undated = sources.reindex(columns=["origin_time"])["origin_time"].isna() & sources[list(axes)].notna().all(
            axis=1
        )
        problem = "this is a time of arrival, but its source has a position and no origin time."
        table.rows.refuse(undated.to_numpy()[source], problem)
        return *since_origins(sources, source, dates_in(table, "time")), "s"
    time = table.rows.readings(table.columns["time"].index, "time")
    if axes == GEOGRAPHIC:
        return sources, time * table.factor("time", "s", SECONDS), "s"
    return sources, time, table.unit("time", "s")


def write_pick_table(picks: Picks, path: FilePath) -> None:
    table, parts = picks.table, []
    units = {axis: "" if axis in GEOGRAPHIC[1:] else f"/{picks.length_unit}" for axis in picks.axes}
    details = {"origin_time": "origin_time", "magnitude": "magnitude", "weight": "source_weight"}

    def columns_of(end: str, frame: pd.DataFrame, numbers: np.ndarray) -> pd.DataFrame:
        labels = {"name": end, **{axis: f"{end}_{axis}{unit}" for axis, unit in units.items()}}
        labels |= {name: label for name, label in details.items() if name in frame and end == "source"}
        return frame[list(labels)].rename(columns=labels).reindex(numbers).reset_index(drop=True)

    values = table[["phase", "time", "error", "weight", "fault"]].rename(columns={"time": f"time/{picks.time_unit}"})
    ends, unused = {"source": picks.sources, "receiver": picks.receivers}, []
    for end, frame in ends.items():
        parts.append(columns_of(end, frame, table[end].to_numpy()))
        unused.append(columns_of(end, frame, np.setdiff1d(frame.index, table[end])))
    if (table["other_source"] >= 0).any():
        parts += [columns_of(f"other_{end}", frame, table[f"other_{end}"].to_numpy()) for end, frame in ends.items()]
    rows = pd.concat([*parts[:2], values, *parts[2:]], axis=1)
    rows = pd.concat([rows, *filter(len, unused)], ignore_index=True)
    write_csv(rows, path)
