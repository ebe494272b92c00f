"""Which picks a first arrival can be predicted for."""

import numpy as np
import pandas as pd

from .._earth import in_space
from ._phases import are_residuals, are_teleseisms, reflections
from ._picks import GEOGRAPHIC, Picks
from ._text import per_distinct

NO_POSITION, NOT_LOCATED = "position not known", "event not located"

ABSOLUTE, COMMON_SOURCE, COMMON_RECEIVER = range(3)
_FIRST_ARRIVALS = {wave + branch: wave for wave in "PS" for branch in ("", "G", "N", "B", "1", "*")}
_EARLY = 0.2  # Of an event's latest time.
_MOST_ZEROS = 2  # That one event may have by chance.


def waves(table: pd.DataFrame) -> pd.Series:
    """For each first arrival "P" or "S", and NaN for any other phase."""

    def wave(phase: str) -> str | None:
        return _FIRST_ARRIVALS.get(phase.strip().upper())

    return pd.Series(per_distinct(table["phase"].astype(str).fillna("").to_numpy(object), wave), table.index)


def are_surface_waves(table: pd.DataFrame) -> np.ndarray:
    """Per pick, whether it is a Rayleigh or Love wave with a period."""
    if "period" not in table:
        return np.zeros(len(table), bool)
    return (table["phase"].isin(["Rayleigh", "Love"]) & (table["period"] > 0)).to_numpy()


def kinds(table: pd.DataFrame) -> np.ndarray:
    """Per pick: ABSOLUTE, COMMON_SOURCE or COMMON_RECEIVER."""
    other = table["other_source"]
    return np.select([other < 0, other == table["source"]], [ABSOLUTE, COMMON_SOURCE], COMMON_RECEIVER)


def distances(picks: Picks, source: pd.Series | np.ndarray, receiver: pd.Series | np.ndarray) -> np.ndarray:
    """Along the straight line."""
    start, end = (frame[list(picks.axes)].to_numpy(float) for frame in (picks.sources, picks.receivers))
    start, end = (in_space(start), in_space(end)) if picks.axes == GEOGRAPHIC else (start, end)
    with np.errstate(over="ignore"):  # A wild position is infinitely far, which the speeds then show.
        return np.linalg.norm(start[source] - end[receiver], axis=1)


def has_no_position(picks: Picks, end: str) -> np.ndarray:
    """Per "source" or "receiver"."""
    return ~np.isfinite(getattr(picks, f"{end}s")[list(picks.axes)].to_numpy(float)).all(1)


def unplaced(picks: Picks, end: str) -> np.ndarray:
    """Per pick, whether its "source" or "receiver", or the other one of a difference, has no position."""
    unknown = np.append(has_no_position(picks, end), False)
    return unknown[picks.table[end]] | unknown[picks.table[f"other_{end}"]]


def awaiting_location(picks: Picks) -> np.ndarray:
    """Per pick, whether it lacks only its hypocentre. It is quick if every source has a position, as most have."""
    return faults(picks) == NOT_LOCATED if has_no_position(picks, "source").any() else np.zeros(len(picks), bool)


def are_placeholders(picks: Picks) -> np.ndarray:
    """Per pick, whether its time is a zero that stands for no pick.

    Under a late origin time, an event's nearest arrival can really fall on zero. Then its next ones are early too.
    """
    table = picks.table
    time, source = table["time"].to_numpy(float), table["source"].to_numpy()
    absolute = (table["other_source"] < 0).to_numpy()
    is_zero = absolute & (time == 0) & ~are_residuals(table)
    if not (is_zero.any() and picks.has_events):
        return is_zero
    rows = np.flatnonzero(absolute & ~are_surface_waves(table) & np.isin(source, source[is_zero]))
    time, event = pd.Series(time[rows]), source[rows]
    distance = pd.Series(distances(picks, event, table["receiver"].to_numpy()[rows]))

    def per_event(values: pd.Series, how: str) -> pd.Series:
        return values.groupby(event).transform(how)

    is_late = time > _EARLY * per_event(time, "max")
    has_early_times = per_event(~is_late & (time != 0), "any")
    is_beyond_them = distance > per_event(distance.where(is_late), "min")
    is_zero[rows] &= (~has_early_times | is_beyond_them | (per_event(time == 0, "sum") > _MOST_ZEROS)).to_numpy()
    return is_zero


def faults(
    picks: Picks, *, unlocated: str = NOT_LOCATED, surface_waves: bool = False, later_phases: bool = False
) -> np.ndarray:
    """Per pick, why it cannot be used, or "". `unlocated` is the answer if it only lacks a hypocentre.

    Only first arrivals can be used, with `surface_waves` those too, and with `later_phases` reflections and teleseisms.
    """
    table = picks.table
    axes = list(picks.axes)
    earthquakes = picks.has_events
    sources, receivers = picks.sources[axes].to_numpy(float), picks.receivers[axes].to_numpy(float)
    time, absolute = table["time"].to_numpy(float), (table["other_source"] < 0).to_numpy()
    surface = are_surface_waves(table) & absolute & surface_waves
    is_residual = are_residuals(table)
    is_known = waves(table).notna().to_numpy() | surface
    is_far = are_teleseisms(picks) if later_phases else np.zeros(len(table), bool)
    is_known |= (is_far | (reflections(table) != "")) if later_phases else False

    reasons = {
        NO_POSITION: unplaced(picks, "receiver")
        | (unplaced(picks, "source") & (surface | is_residual | (not earthquakes))),
        "time is not a number": ~np.isfinite(time),
        "not a first P or S": ~is_known,
        "a residual, but no teleseism": is_residual & ~is_far,
        "zero offset": absolute & (sources[table["source"]] == receivers[table["receiver"]]).all(1),
        "time is zero": are_placeholders(picks),
        # An earthquake's origin time may be wrong, though not by an hour. A shot's is known.
        "time is negative": absolute & ~is_residual & (time < -3600 * (earthquakes & ~surface)),
        unlocated: unplaced(picks, "source"),
    }
    found = np.array([*reasons, ""], object)[np.select(list(reasons.values()), range(len(reasons)), -1)]
    return np.where(table["fault"] != "", table["fault"].to_numpy(object), found)


def count_faults(fault: np.ndarray) -> dict[str, int]:
    return {str(reason): int(count) for reason, count in pd.Series(fault[fault != ""]).value_counts().items()}


def in_words(fault: np.ndarray) -> str:
    return ", ".join(f"{count:,} ({reason})" for reason, count in count_faults(fault).items())
