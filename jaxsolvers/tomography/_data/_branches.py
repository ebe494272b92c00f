"""Crustal phases that are named, and do not arrive first."""

import dataclasses

import numpy as np

from ...formats import Picks
from ...formats._usable import faults, waves
from .._frame import Frame

LATER = "not the first arrival"
_CROSSOVER = 200.0  # km. Beyond it Pn leads Pg, under all but the thickest crust.


def without_later_branches(picks: Picks) -> Picks:
    """Mark a pick that another branch of its wave precedes on the same path, and Pg, Pb and their S twins far away."""
    label = picks.table["phase"].astype(str).str.strip().str.upper()
    if label.isin(["P", "S"]).all():
        return picks
    usable = (faults(picks) == "") & (picks.table["other_source"] < 0)
    table = picks.table.assign(label=label, wave=waves(picks.table))[usable]
    path = ["source", "receiver", "wave"]
    earliest = table.sort_values("time", kind="stable").groupby(path)["label"].transform("first").reindex(table.index)
    # A bare P names no branch, so beside a named one it is a second reading of the same arrival.
    later = (table["label"] != earliest) & (table["label"].str.len() > 1) & (earliest.str.len() > 1)
    if picks.length_unit == "km":
        start, end = (frame[list(picks.axes)].to_numpy(float) for frame in (picks.sources, picks.receivers))
        distance = Frame.of(picks.axes).epicentral_distance(start[table["source"]], end[table["receiver"]])
        is_crustal = table["label"].str[1:].isin(["G", "B", "*"])
        leads = is_crustal & ~later & later.groupby([table[key] for key in path]).transform("any")
        later |= is_crustal & (distance > np.max(distance[leads], initial=_CROSSOVER))
    fault = picks.table["fault"].mask(picks.table.index.isin(table.index[later]), LATER)
    return dataclasses.replace(picks, table=picks.table.assign(fault=fault))
