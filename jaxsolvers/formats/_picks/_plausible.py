"""Speeds that no ground has, and the mistakes of unit or sign that would explain them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..._earth import in_space
from .._names import KILOMETRES, SECONDS
from .._text import Finding, findings_at, some
from .._usable import distances, waves
from ._picks import GEOGRAPHIC, Picks

# In km/s along the straight line. Sound in dry, loose soil is slowest; radar is between water's speed and light's.
_SPEEDS = {"earthquake": (0.5, 14.0), "seismic": (0.05, 9.0), "radar": (3e4, 3e5)}
_ORIGIN_ERROR = 1.0  # s
_FAR_FROM_THE_REST = 5  # A factor, against picks at a like offset.
_SWAPS = {
    "the sign of their longitudes were changed": lambda points: points * (1, 1, -1),
    "the sign of their latitudes were changed": lambda points: points * (1, -1, 1),
    "their latitudes and longitudes were swapped": lambda points: points[:, [0, 2, 1]],
}


def implausible(picks: Picks, usable: np.ndarray) -> Iterator[Finding]:
    table = picks.table[usable & (picks.table["other_source"] < 0)]
    absolute = picks.table[
        (picks.table["other_source"] < 0) & (picks.table["time"] != 0) & (picks.table["fault"] == "")
    ]
    if (absolute["time"] < 0).sum() > len(absolute) / 2:
        message = "most times are negative. Were they counted from the arrival back to the origin?"
        yield from findings_at(absolute[absolute["time"] < 0], "likely sign", message)
    if table.empty:
        return
    if picks.has_events == (picks.axes == GEOGRAPHIC):
        yield from (_earthquake_heights if picks.has_events else _sensor_heights)(picks, table)
    if (table["error"] > table["time"].abs()).mean() > 0.5:
        message = "most errors are larger than their times. Are they in another unit, or per cent? Head them 'err/ms'."
        yield from findings_at(table[table["error"] > table["time"].abs()], "likely unit", message)
    if picks.axes == GEOGRAPHIC:
        yield from _early_shear_waves(table)
    if len(table := table[table["time"] > 0]):
        yield from _speeds(picks, table)


def _speeds(picks: Picks, table: pd.DataFrame) -> Iterator[Finding]:
    earthquakes = picks.has_events and picks.axes == GEOGRAPHIC
    unit = f"{picks.length_unit}/{picks.time_unit}"
    distance = distances(picks, table["source"], table["receiver"])
    time = table["time"].to_numpy(float)
    slack = _ORIGIN_ERROR * earthquakes
    speed = distance / time
    typical = float(np.median(speed))

    low, high = 0.0, np.inf
    if picks.length_unit in KILOMETRES and picks.time_unit in SECONDS:
        in_km_per_s = typical * KILOMETRES[picks.length_unit] / SECONDS[picks.time_unit]
        kind = "earthquake" if earthquakes else "radar" if in_km_per_s > _SPEEDS["radar"][0] else "seismic"
        low, high = np.array(_SPEEDS[kind]) * SECONDS[picks.time_unit] / KILOMETRES[picks.length_unit]
    impossible = (distance < low * (time - slack)) | (distance > high * (time + slack))
    if earthquakes and not 2 < 1000 * typical < 9:
        explained = np.zeros(len(table), bool)
        start = picks.sources[list(picks.axes)].to_numpy(float)[table["source"]]
        end = picks.receivers[list(picks.axes)].to_numpy(float)[table["receiver"]]
        for change, swap in _SWAPS.items():
            moved = np.linalg.norm(in_space(start) - in_space(swap(end)), axis=1)
            mended = impossible & (moved >= low * (time - slack)) & (moved <= high * (time + slack)) & ~explained
            share = pd.Series(mended).groupby(table["receiver"].to_numpy()).mean()
            stations = picks.receivers.iloc[share.index[share > 0.7]]
            explained |= table["receiver"].isin(stations.index).to_numpy()
            message = f"the times at {some(stations['name'].tolist())} would make sense if {change}."
            yield from findings_at(stations, "likely sign", message, table)
        if explained.mean() > 0.5:
            yield from findings_at(table[impossible], "impossible speed", f"the median speed is {typical:.3g} {unit}.")
            return
    if not low <= typical <= high:
        message = f"the median speed is {typical:.3g} {unit}, and {low:.3g} to {high:.3g} are possible. "
        yield from findings_at(table[impossible], "likely unit", message + _other_units(picks, typical, low, high))
        return
    if impossible.any():
        found = f"{speed[impossible].min():.3g}" + f" to {speed[impossible].max():.3g}" * int(impossible.sum() > 1)
        message = f"distance over time is {found} {unit}, and only {low:.3g} to {high:.3g} are possible."
        yield from findings_at(table[impossible], "impossible speed", message)

    # Speed grows with offset, so each pick is held against its neighbours in offset.
    order = np.argsort(distance, kind="stable")
    usual = pd.Series(speed[order]).rolling(41, center=True, min_periods=5).median().to_numpy()[np.argsort(order)]
    expected = distance / usual
    slack = slack or 0.2 * float(np.median(time))  # The earliest picks are off by large factors, and little time.
    wild = (time - slack > _FAR_FROM_THE_REST * expected) | (time + slack < expected / _FAR_FROM_THE_REST)
    message = f"the time is over {_FAR_FROM_THE_REST} times longer or shorter than others at that distance."
    yield from findings_at(table[wild & ~impossible], "unlikely speed", message)


def _other_units(picks: Picks, typical: float, low: float, high: float) -> str:
    if picks.axes == GEOGRAPHIC:
        return "Are the times in ms? They must be in s." if typical < low else "Are the coordinates in degrees?"
    guesses = []
    for length, time in [(picks.length_unit, time) for time in SECONDS] + [(x, picks.time_unit) for x in ("km", "m")]:
        slowest, fastest = _SPEEDS["radar" if time == "ns" else "seismic"]
        if slowest <= typical * KILOMETRES[length] / SECONDS[time] <= fastest:
            guesses.append(f"the times in {time}" if time != picks.time_unit else f"the positions in {length}")
    question = f"Are {', or '.join(guesses)}?" if guesses else "Are the positions in degrees?"
    return f"{question} Put the unit in the column's name, as in 't/ms' or 'x/km'."


def _earthquake_heights(picks: Picks, table: pd.DataFrame) -> Iterator[Finding]:
    events, stations = picks.sources.iloc[table["source"].unique()], picks.receivers.iloc[table["receiver"].unique()]
    height = -1000 * stations["depth"]
    if (events["depth"] < np.minimum(stations["depth"].min(), 0) - 0.5).mean() > 0.5:
        message = "most events lie above every station. Depth must be positive downwards."
        yield from findings_at(events[events["depth"] < 0], "likely sign", message, table)
    if (height < 0).mean() > 0.8:
        message = (
            "most stations are below sea level. Unless they are on the sea bed, elevation must be positive upwards."
        )
        yield from findings_at(stations[height < 0], "likely sign", message, table)
    if len(stations) >= 3 and 0 < height.abs().max() < 6 and (height.round(6) % 1 != 0).mean() > 0.5:
        message = "every station is within 6 m of sea level. Are the elevations in km? They must be in m."
        yield from findings_at(stations, "likely unit", message, table)
    depth = events["depth"].to_numpy()[pd.Index(events.index).get_indexer(table["source"])]
    if (depth > _SPEEDS["earthquake"][1] * (table["time"].abs() + _ORIGIN_ERROR)).mean() > 0.5:
        message = "the events are too deep for their times. Are the depths in m? They must be in km."
        yield from findings_at(events, "likely unit", message, table)


def _sensor_heights(picks: Picks, table: pd.DataFrame) -> Iterator[Finding]:
    """Boreholes hang from the level that the other sensors share, and do not stand on it."""
    ends = picks.sources.iloc[table["source"].unique()], picks.receivers.iloc[table["receiver"].unique()]
    sensors = pd.concat(ends).drop_duplicates(list(picks.axes))
    stacked = sensors.groupby(list(picks.axes[:-1]))["z"].transform("size") >= 4
    level, holes = sensors["z"][~stacked], sensors[stacked]
    if len(level) >= 3 and len(holes) and (holes["z"] > level.max()).mean() > 0.7:
        message = "sensors in a borehole lie above those on the surface. If the column is a depth, name it 'depth'."
        yield from findings_at(holes, "likely sign", message, table)


def _early_shear_waves(table: pd.DataFrame) -> Iterator[Finding]:
    wave = waves(table)
    first = table[wave == "P"].groupby(["source", "receiver"])["time"].min().rename("p")
    shear = table[wave == "S"].join(first, on=["source", "receiver"])
    message = "this S arrives no later than the P at the same station. Are the phases swapped?"
    yield from findings_at(shear[shear["time"] <= shear["p"]], "S before P", message)
