"""Picks as TomoATT's src_rec, in the way that TomoATT and PyTomoATT understand them."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._text import FilePath, is_number, per_distinct
from .._usable import waves
from ._picks import GEOGRAPHIC, Picks
from ._tags import tag_lines

_MISSING = re.compile(r"|NA|N/A|n/a|<NA>|-?[Nn]a[Nn]|NULL|null|None")  # As PyTomoATT's pandas reads them.


def write_src_rec(picks: Picks, path: FilePath) -> None:
    table = picks.table
    source, receiver, other_source, other_receiver = (
        table[name].to_numpy() for name in ("source", "receiver", "other_source", "other_receiver")
    )
    two_events = (other_source >= 0) & (other_source != source)
    paired = other_source >= 0
    if picks.axes != GEOGRAPHIC or (two_events & (other_receiver != receiver)).any():
        raise InputError("src_rec holds only earthquakes, and differences that share an end. Write CSV.")
    given = picks.sources.reindex(columns=["name", *GEOGRAPHIC, "origin_time", "magnitude", "weight"])
    given = given.astype({"origin_time": "datetime64[us]"})
    events = given.fillna({"origin_time": pd.Timestamp(0), "magnitude": 0.0, "weight": 1.0})
    # In a row of two events, PyTomoATT takes a name such as 2 for 2.0, and then cannot find that event.
    names = given["name"].map(lambda x: f"ev{x}" if is_number(str(x)) else x) if two_events.any() else given["name"]
    events = events.assign(name=_as_names(names), weight=events["weight"].where(events["weight"] > 0, 1.0))
    stations = picks.receivers.assign(name=_as_names(picks.receivers["name"]))
    event_text = _joined(events["name"], events["latitude"], events["longitude"], events["depth"])
    elevation = [float(f"{0.0 - 1000 * depth:.15g}") for depth in stations["depth"]]
    station_text = _joined(stations.index, stations["name"], stations["latitude"], stations["longitude"], elevation)

    # TomoATT fits every row as a first arrival, and has no flag for one that must not be used but a weight of zero.
    wave, timed = waves(table), np.isfinite(table["time"])
    usable = (table["fault"] == "") & wave.notna() & timed
    if wave[usable].nunique() > 1:
        warnings.warn("TomoATT fits all rows with one velocity. Select P or S before you run it.", stacklevel=3)
    plain = pd.DataFrame({"phase": _as_fields(table["phase"]), "weight": table["weight"] * usable})
    plain = plain.assign(time=table["time"].where(timed, 0.0))
    ends = {"station": receiver, "other_station": np.where(paired & ~two_events, other_receiver, receiver)}
    wanted = table.assign(**{key: picks.receivers["name"].to_numpy()[k] for key, k in ends.items()})
    plain = plain.assign(error=np.nan, fault="", **{key: stations["name"].to_numpy()[k] for key, k in ends.items()})
    partner = np.where(two_events, _joined(events.index, event_text)[other_source], station_text[other_receiver])
    middle = np.where(paired, partner + " " + plain["phase"] + np.where(two_events, ",cr", ",cs"), plain["phase"])
    weight = [float(f"{x:.15g}") for x in plain["weight"] / events["weight"].to_numpy()[source]]
    rows = tag_lines(wanted, plain) + _joined(source, station_text[receiver], middle, plain["time"], weight) + "\n"

    dates = events["origin_time"].dt.strftime("%Y %m %d %H %M %S.%f")
    place = events["latitude"], events["longitude"], events["depth"], events["magnitude"]
    heads = _joined(events.index, dates, *place, np.bincount(source, minlength=len(events)), events["name"])
    heads = tag_lines(given, events[["name", "origin_time", "magnitude"]]) + _joined(heads, events["weight"]) + "\n"
    order = np.argsort(np.append(events.index, source), kind="stable")
    Path(path).write_text("".join(np.append(heads, rows)[order]), encoding="utf-8")


def _as_fields(names: pd.Series) -> np.ndarray:
    def as_field(name: str) -> str:
        return re.sub(r'[\s#,;|"−]', "_", str(name)) + "_" * bool(_MISSING.fullmatch(str(name)))

    return per_distinct(names.to_numpy(object), as_field)


def _as_names(names: pd.Series) -> np.ndarray:
    """TomoATT tells stations and events apart by name alone, so a repeated one gets a number."""
    fields = _as_fields(names)
    taken = set(fields)
    for row in np.flatnonzero(pd.Series(fields).duplicated()):
        while fields[row] in taken:
            fields[row] += f"_{row}"
        taken.add(fields[row])
    return fields


def _joined(*columns: Iterable[object]) -> np.ndarray:
    return np.array([" ".join(map(str, row)) for row in zip(*(np.asarray(c).tolist() for c in columns))], object)
