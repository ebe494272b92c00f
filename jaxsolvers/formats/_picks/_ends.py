"""The sources and receivers of a table of picks: which columns are whose, and which rows are the same."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._names import KILOMETRES
from .._text import Table, per_distinct, some
from ._catalogue import distinct
from ._columns import PARTS
from ._join import by_id
from ._picks import GEOGRAPHIC
from ._values import ENDS


def with_owners(table: Table, has_events: bool) -> Table:
    """A bare `latitude` or `x` belongs to the end that has no position of its own, and a lone depth to one that has.

    On a map, a bare depth is first the event's, and a bare elevation the station's.
    """
    placed = [any(f"{end}_{part}" in table for part in ("x", "latitude")) for end in ("source", "receiver")]
    bare = [part for part in PARTS if part in table]
    owner = "receiver" if placed[0] or has_events or (not placed[1] and "depth" not in bare) else "source"
    if any(placed) and not {"x", "latitude"} & set(bare):
        owner = "source" if placed[0] and ("depth" in bare or not placed[1]) else "receiver"
    names = {part: f"{owner}_{part}" for part in bare if f"{owner}_{part}" not in table}
    if on_a_map := [end for end in ENDS[:2] if f"{end}_latitude" in {*table.columns, *names.values()}]:
        names = {part: name for part, name in names.items() if part not in ("depth", "z")}
        for part, ends in (("depth", on_a_map), ("z", on_a_map[::-1])):
            taken = {*table.columns, *names.values()}
            free = [] if {"source_depth", "source_z"} & taken else ["source"]
            free += [] if f"receiver_{part}" in taken else ["receiver"]
            if part in bare and (first := next((end for end in ends if end in free), None)):
                names[part] = f"{first}_{part}"
    if names and not any(placed) and not has_events:
        advice = "To change that, name the columns with --columns."
        table.rows.reading.notes.append(f"{some(list(names))} are read as the {owner}'s. {advice}")
    return table.renamed(names)


def is_given(frame: pd.DataFrame) -> np.ndarray:
    placed = frame.reindex(columns=["x", "latitude"]).notna().any(axis=1).to_numpy()
    return placed | ((frame["name"] != "").to_numpy() if "name" in frame else False)


def numbered(table: Table, end: str, own: pd.DataFrame, other: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The distinct sources or receivers, and the number of each in the rows, then of each in the `other` columns."""
    keys = [name for name in ("name", *PARTS) if name in own]
    if "name" in own:
        # People vary a name's letter case, and give its position only in its first row.
        key = per_distinct(own["name"].to_numpy(object), str.upper)
        details = own.columns.difference(["name", "line"])
        details = details[own[details].isna().any().to_numpy()]
        if len(details):
            own = own.fillna(own[details].groupby(key).transform("first").where(own["name"] != "", axis=0))
        if len(pd.unique(key)) < own["name"].nunique():
            own = own.assign(name=own.groupby([key, *keys[1:]], dropna=False)["name"].transform("first"))
    if "name" not in own and "origin_time" in own and not len(other):
        keys.append("origin_time")
    if len(other) and not set(keys) <= set(other):
        found, number = distinct(own, keys)
        if "name" not in found or "name" not in other:
            raise table.rows.error(0, f"other_{end} must be given as the {end} is: by name, or by its position.")
        missing = other[by_id(found, other["name"]) < 0].drop_duplicates("name")
        found = pd.concat([found, missing], ignore_index=True) if len(missing) else found
        return found, np.append(number, by_id(found, other["name"]))
    found, number = distinct(pd.concat([own, other]) if len(other) else own, keys)
    if end == "source" and "latitude" in found and "name" in found and found["name"].duplicated().any():
        names = found["name"][found["name"].duplicated()].unique().tolist()
        table.rows.reading.notes.append(f"Each of these events has several positions, kept apart: {some(names)}.")
    return found, number


def common_axes(table: Table, ends: dict[str, pd.DataFrame], units: Sequence[str]) -> tuple[tuple[str, ...], str]:
    """Give both frames the same coordinates, and return their names and unit. `units` are each frame's own."""
    placed = [frame for frame in ends.values() if "x" in frame or "latitude" in frame]
    on_a_map = ["latitude" in frame for frame in placed]
    if any(on_a_map) != all(on_a_map) and placed:
        raise InputError(f"{table.rows.path}: one end of the paths is in degrees and the other in x and y.")
    axes, unit = GEOGRAPHIC, "km"
    if placed and not any(on_a_map):
        units = [own for own, frame in zip(units, ends.values()) if "x" in frame]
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
