"""Which way each pick's wave went, where that is not simply the quickest."""

import dataclasses
from collections import Counter

import numpy as np
import pandas as pd

from ...formats import Picks
from ...formats.internal import are_residuals, are_teleseisms, faults, per_distinct, reflections, waves
from .._frame import Frame
from .._options import Options, refuse
from .._teleseisms._incidence import incidence, is_available, last_wave
from ._survey import MOHO, Branch, has_events

LATER = "not the first arrival"
NEEDS_OBSPY = "a teleseismic phase that needs ObsPy"
_CROSSOVER = 200.0  # km. Beyond it Pn leads Pg, under all but the thickest crust.
_FEWEST = 10  # Picks that can place an interface.
_KINDS = {"G": "turning", "B": "turning", "*": "turning", "N": "head"}


def with_branches(picks: Picks, options: Options, fixed_rock: bool) -> tuple[Picks, np.ndarray]:
    """The picks, with those marked that cannot be modelled; and each one's `Branch`, or None for a first arrival."""
    table, is_far = picks.table, are_teleseisms(picks)
    usable = faults(picks, later_phases=True) == ""
    branches, fault = np.full(len(table), None, object), table["fault"].to_numpy(object, copy=True)
    if fixed_rock:
        fault[usable & is_far] = "a teleseism, which locates no event"
    elif (usable & is_far).any():
        refuse(options, ["anisotropy"], "on teleseisms, which come up too steeply to feel it")
        rows = usable & is_far
        branches[rows], fault[rows] = _teleseisms(picks, table[rows], options.reference)
    else:
        refuse(options, ["reference"], "without teleseisms")

    rows = usable & ~is_far
    later = _later_branches(picks, table[rows], options, fixed_rock)
    branches[rows] = later
    is_reflection = reflections(table) != ""
    fault[rows & is_reflection & pd.isna(branches)] = "a reflection, with no interface to model it"
    picks = dataclasses.replace(picks, table=table.assign(fault=fault))
    has_moho = any(branch is not None and branch.interface == MOHO for branch in set(later))
    return picks if has_moho else without_later_branches(picks), branches


def _teleseisms(picks: Picks, table: pd.DataFrame, reference: str) -> tuple[np.ndarray, np.ndarray]:
    """Their branches, and their faults."""
    phases = per_distinct(table["phase"].to_numpy(object), lambda phase: str(phase).strip())
    sources, receivers = (frame[list(picks.axes)].to_numpy(float) for frame in (picks.sources, picks.receivers))
    exists = pd.notna(per_distinct(phases, last_wave))
    for prefix in "", "other_":
        rows = exists & (table[f"{prefix}source"] >= 0).to_numpy()
        ends = sources[table[f"{prefix}source"][rows]], receivers[table[f"{prefix}receiver"][rows]]
        exists[rows] = np.isfinite(incidence(reference, phases[rows], *ends)[0])
    fault = np.where(per_distinct(phases, is_available).astype(bool), "no such phase at that distance", NEEDS_OBSPY)
    fault = np.where(exists, "", fault).astype(object)
    # Only one event's constant cancels in a difference.
    fault[((table["other_source"] >= 0) & (table["other_source"] != table["source"])).to_numpy()] = (
        "a difference between teleseisms"
    )
    kinds = np.where(are_residuals(table), "residual", "teleseism").tolist()
    return _as_objects([Branch(kind, phase, last_wave(phase) or "") for kind, phase in zip(kinds, phases)]), fault


def _later_branches(picks: Picks, table: pd.DataFrame, options: Options, fixed_rock: bool) -> np.ndarray:
    """For local picks. An event's Pg and Pn are first arrivals, unless PmP or the user calls for a Moho."""
    is_asked = options.interface is not None or (options.layers or 1) > 1
    if fixed_rock or options.layers == 1 or options.anisotropy or options.layered:
        return np.full(len(table), None, object)
    codes, phases = pd.factorize(table["phase"].astype(str).fillna("").to_numpy(object))
    named = list(map(_named, phases, reflections(pd.DataFrame({"phase": phases}))))
    counts: Counter[tuple[str, str]] = Counter()
    for branch, count in zip(named, np.bincount(codes)):
        counts[branch.kind, branch.interface] += count
    placed = {name for (kind, name), count in counts.items() if kind == "reflection" and (is_asked or count >= _FEWEST)}
    heads, turning = counts["head", MOHO], counts["turning", MOHO]
    if (heads and is_asked) or (min(heads, turning) >= _FEWEST and not has_events(picks, table["source"].to_numpy())):
        placed.add(MOHO)
    return _as_objects([branch if branch.interface in placed else None for branch in named])[codes]


def _named(phase: str, reflection: str) -> Branch:
    if reflection:
        return Branch("reflection", reflection, reflection[0], reflection[1])
    wave, kind = phase.strip().upper()[:1], _KINDS.get(phase.strip().upper()[1:])
    return Branch(kind, wave + ("n" if kind == "head" else "g"), wave, MOHO) if kind else Branch()


def _as_objects(branches: list) -> np.ndarray:
    return np.fromiter(branches, object, len(branches))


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
