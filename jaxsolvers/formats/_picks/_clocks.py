"""Mistakes of timing: a trigger's delay, a lost day, times that count from 1970, and lags taken the wrong way round."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from .._names import KILOMETRES, SECONDS
from .._text import Finding, findings_at
from .._usable import distances, waves
from ._catalogue import NO_EVENT, UNREADABLE, origin_times
from ._picks import Picks
from ._values import UNIX_TIMES

_DAY, _HOUR = 86_400, 3600  # s
_LONGEST_TIME, _LONGEST_LOCAL = 3600, 300  # s, from an origin to any pick, and to one of a regional network.
_NEAREST = 3  # The offsets of a shot through which its times are extended to the shot itself.
_SLOWEST_SOIL = 0.2  # km/s. Over a thin layer that is any faster, head waves are as late as a delay makes them.


def clock_errors(picks: Picks, fault: np.ndarray) -> tuple[list[Finding], np.ndarray]:
    """The findings, and for each pick whether one of them explains its time."""
    table, earthquakes = picks.table, picks.has_events
    absolute = ((table["other_source"] < 0) & ~table["fault"].isin([UNREADABLE, NO_EVENT])).to_numpy()
    time = np.where(absolute, table["time"], np.nan) * SECONDS.get(picks.time_unit, np.nan)
    in_s, in_ms = ((time > size * UNIX_TIMES[0]) & (time < size * UNIX_TIMES[1]) for size in (1, 1000))
    short = (time > -_DAY) & (time < _LONGEST_TIME - _DAY)
    # Times in ms would pass through this range too, but would not all lie in it or near zero.
    long = (time > _DAY) & (time < _DAY + _LONGEST_TIME)
    long &= not ((time > _LONGEST_TIME) & (time < _DAY)).any()
    of_the_day, hours = _slips_of_events(picks, time)
    mistakes = [
        (of_the_day, "these times count from midnight. Subtract each origin's time of day."),
        (hours & ~short & ~long, "these times are whole hours out. Are the picks and origins in different time zones?"),
        (in_s | in_ms, "these look like Unix times, which count from 1970. Subtract each origin time."),
        (short, "these times are a day short. Did the picks come after midnight? Add 86,400 s."),
        (long, "these times are a day too long. Is the date of the origin or of the pick wrong?"),
    ]
    found = [finding for rows, message in mistakes for finding in findings_at(table[rows], "likely clock", message)]
    explained = in_s | in_ms | short | long | of_the_day | hours
    found += _reversed_lags(picks, table[(fault == "") & ~explained])
    if not earthquakes and picks.length_unit in KILOMETRES and picks.time_unit in SECONDS:
        found += _trigger_delay(picks, table[absolute & ~explained & ((fault == "") | (fault == "zero offset"))])
    return found, explained


def _slips_of_events(picks: Picks, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which times count from midnight, and which are whole hours out. Some times in ms would seem so, but not most."""
    origin = origin_times(picks.sources)[picks.table["source"]]
    clock = (origin - origin.astype("datetime64[D]")) / np.timedelta64(1, "s")
    is_wild = (np.abs(time) > _HOUR - _LONGEST_LOCAL) & (np.abs(time) < _DAY) & picks.has_events
    of_the_day = is_wild & (time > clock) & (time < clock + _LONGEST_LOCAL)
    hours = is_wild & ~of_the_day & (np.where(is_wild, time, 0) % _HOUR < _LONGEST_LOCAL)
    return of_the_day & (of_the_day.sum() > 0.9 * is_wild.sum()), hours & (hours.sum() > 0.9 * is_wild.sum())


def _trigger_delay(picks: Picks, table: pd.DataFrame) -> Iterator[Finding]:
    """A wave takes no time to reach the shot's own position."""
    table = table.assign(offset=distances(picks, table["source"], table["receiver"]))
    curves = table[waves(table) == "P"].groupby(["source", "offset"], as_index=False)["time"].median()
    near = curves[curves["offset"] > 0].groupby("source").head(_NEAREST)
    by_shot = near.groupby("source")
    first, last = by_shot.first(), by_shot.last()
    slope = (last["time"] - first["time"]) / (last["offset"] - first["offset"])
    delay = (first["time"] - slope * first["offset"]).where((slope > 0) & (last["offset"] > 1.5 * first["offset"]))
    speed = first["offset"] / first["time"] * KILOMETRES[picks.length_unit] / SECONDS[picks.time_unit]
    too_slow = (speed < _SLOWEST_SOIL) | (speed > 1000)  # Radar has no slow layer.
    # Times in ms that were read as s are slower still, and are another mistake.
    suggested = (delay > first["time"] / 2) & too_slow & (speed > _SLOWEST_SOIL / 100)
    at_the_shot = curves[curves["offset"] == 0].set_index("source")["time"].reindex(first.index)
    measured = (at_the_shot > first["time"] / 5) & ((at_the_shot - delay).abs() < at_the_shot / 3)
    late = measured | (suggested & at_the_shot.isna())
    if late.sum() <= delay.notna().sum() / 2:  # A few shots may seem a little late by chance.
        late = measured & (at_the_shot > curves.groupby("source")["time"].max().reindex(first.index) / 5)
    if late.any():
        size = at_the_shot.fillna(delay)[late].median() * SECONDS[picks.time_unit]
        unit = next((unit for unit in ("s", "ms", "us") if size >= SECONDS[unit]), "ns")
        message = (
            f"the times of {late.sum():,} of the {len(late):,} shots start {size / SECONDS[unit]:.3g} {unit} late at "
            "zero offset. Is that a trigger delay? Subtract it."
        )
        yield from findings_at(table[table["source"].isin(late.index[late])], "likely clock", message)


def _reversed_lags(picks: Picks, table: pd.DataFrame) -> Iterator[Finding]:
    """A lag grows with the difference of the two picks, and, less surely, with that of the two distances."""
    if not (table["other_source"] >= 0).any():
        return
    table = table.assign(wave=waves(table))
    times = table[table["other_source"] < 0].groupby(["source", "receiver", "wave"])["time"].median()
    for _, lags in table[table["other_source"] >= 0].groupby("file"):
        ends = [lags[["source", "receiver", "wave"]], lags[["other_source", "other_receiver", "wave"]]]
        own, other = (times.reindex(pd.MultiIndex.from_frame(end)).to_numpy() for end in ends)
        if np.isfinite(own - other).sum() < min(20, len(lags)):
            own, other = (distances(picks, end.iloc[:, 0], end.iloc[:, 1]) for end in ends)
        ranks = pd.DataFrame({"lag": lags["time"].to_numpy(), "expected": own - other}).dropna().rank()
        agreement = ranks.corr().iloc[0, 1]
        if len(ranks) >= 5 and agreement < -0.3 and agreement**2 * (len(ranks) - 2) > 16 * (1 - agreement**2):
            message = "these lags have the wrong sign. Each must be the first arrival's travel time less the second's."
            yield from findings_at(lags, "likely sign", message)
