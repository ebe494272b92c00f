"""What goes wrong with surface waves: speeds that no ground has, paths too short to measure, and cycle skips."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..._earth import in_space
from .._names import KILOMETRES, SECONDS
from .._text import Finding, findings_at
from ._picks import GEOGRAPHIC, Picks
from ._surface_waves import path_lengths

_CLASS = ["phase", "kind", "mode", "period"]
# In km/s, from peat to the mantle. Only overtones, and periods of many minutes, reach the lower mantle's speeds.
_SLOWEST, _FASTEST, _FASTEST_DEEP, _DEEP_PERIOD = 0.02, 5.5, 9.0, 300.0
_FAR_FROM_THE_REST = 3  # A factor, against the median at that period.
_FEWEST_WAVELENGTHS = 2
_WHOLE_CYCLE = 0.25  # How near to a whole number of periods a skip is.
_MOST_SCATTER = 0.15  # In periods. Where good times scatter more about what is expected, a skip does not stand out.
_NEIGHBOURS, _FEWEST_NEIGHBOURS = 10, 3
_NEAR = 0.3  # How far another path's two ends may be from this one's, as a share of its length.


def doubtful_surface_waves(picks: Picks, table: pd.DataFrame) -> Iterator[Finding]:
    """`table` has the usable ones."""
    length = path_lengths(picks.sources, picks.receivers, table, picks.axes)
    table = table.assign(length=length, time=table["time"] * SECONDS.get(picks.time_unit, 1))
    table = table[(table["length"] > 0) & np.isfinite(length)]
    if table.empty:
        return
    speed = table["length"] / table["time"]
    unit = f"{picks.length_unit}/s"
    if size := KILOMETRES.get(picks.length_unit):
        is_deep = (table["mode"] > 0) | (table["period"] > _DEEP_PERIOD)
        impossible = (speed * size < _SLOWEST) | (speed * size > np.where(is_deep, _FASTEST_DEEP, _FASTEST))
        possible = f"surface waves travel at {_SLOWEST / size:.4g} to {_FASTEST / size:.4g} {unit}"
        if impossible.mean() > 0.5:
            advice = "Put each unit in its column's name, as in 'velocity (m/s)', 't/ms' or 'x/km'."
            message = f"the median speed is {speed.median():.3g} {unit}, but {possible}. {advice}"
            yield from findings_at(table[impossible], "likely unit", message)
            return
        found = f"{speed[impossible].min():.3g}" + f" to {speed[impossible].max():.3g}" * int(impossible.sum() > 1)
        message = f"{impossible.sum():,} times give a speed of {found} {unit}, but {possible}."
        yield from findings_at(table[impossible], "impossible speed", message)
        table, speed = table[~impossible], speed[~impossible]
    table = table.assign(label=table.groupby(_CLASS).ngroup())
    usual = speed.groupby(table["label"]).transform("median")
    wild = (speed > _FAR_FROM_THE_REST * usual) | (speed < usual / _FAR_FROM_THE_REST)
    message = f"{wild.sum():,} speeds are over {_FAR_FROM_THE_REST} times the median at their period, or as far under."
    yield from findings_at(table[wild], "unlikely speed", message)
    wavelengths = table["length"] / (usual * table["period"])
    short = wavelengths < _FEWEST_WAVELENGTHS
    message = (
        f"{short.sum():,} of the {len(table):,} times are over less than {_FEWEST_WAVELENGTHS} wavelengths, and "
        f"{(wavelengths < 1).sum():,} over less than one. So near its source, a wave does not follow a ray."
    )
    yield from findings_at(table[short], "short path", message)
    yield from _cycle_skips(picks, table[~wild & (table["kind"] == "phase")])


def _cycle_skips(picks: Picks, table: pd.DataFrame) -> Iterator[Finding]:
    """A phase is known only to a whole cycle, so a time from the wrong branch is off by whole periods."""
    if table.empty:
        return
    table = table.assign(path=table.groupby(["source", "receiver"]).ngroup(), slowness=table["time"] / table["length"])
    table = table.sort_values(["path", *_CLASS], ignore_index=True)
    on_curve = _cycles_off_the_curve(table)
    among_paths = _cycles_off_the_neighbours(picks, table)
    # A skip also pulls the curve at the periods on either side of it, though by fewer seconds.
    size = (on_curve * table["period"]).abs().fillna(0)
    is_peak = (size >= size.shift(1, fill_value=0)) & (size >= size.shift(-1, fill_value=0))
    skipped = (_are_whole(on_curve, table) & is_peak) | _are_whole(among_paths, table)
    message = (
        f"{skipped.sum():,} phase times are off by about a whole period or several, against their pair's curve or "
        "against the paths beside them. Were they taken from the wrong branch?"
    )
    yield from findings_at(table[skipped], "cycle skip", message)


def _are_whole(cycles: pd.Series, table: pd.DataFrame) -> pd.Series:
    scatter = 1.4826 * cycles.abs().groupby(table["label"]).transform("median")
    return (cycles.round() != 0) & ((cycles - cycles.round()).abs() < _WHOLE_CYCLE) & (scatter < _MOST_SCATTER)


def _cycles_off_the_curve(table: pd.DataFrame) -> pd.Series:
    """Against the line through the pair's periods on either side, in the logarithm of the period."""
    curves = table.assign(at=np.log(table["period"])).groupby(["path", "phase", "mode"])[["at", "time"]]
    before, after = curves.shift(1), curves.shift(-1)
    span = (after["at"] - before["at"]).where(lambda span: span > 0)
    expected = before["time"] + (after["time"] - before["time"]) * (np.log(table["period"]) - before["at"]) / span
    return (table["time"] - expected) / table["period"]


def _cycles_off_the_neighbours(picks: Picks, table: pd.DataFrame) -> pd.Series:
    """Against the median slowness of the paths whose ends are nearest, where those agree among themselves."""
    paths = table.drop_duplicates("path")
    start, end = (frame[list(picks.axes)].to_numpy(float) for frame in (picks.sources, picks.receivers))
    start, end = start[paths["source"]], end[paths["receiver"]]
    start, end = (in_space(start), in_space(end)) if picks.axes == GEOGRAPHIC else (start, end)
    both_ways = np.block([[start, end], [end, start]])
    gap, other = KDTree(both_ways).query(both_ways[: len(paths)], _NEIGHBOURS + 1)
    is_near = (gap < _NEAR * paths[["length"]].to_numpy()) & (other % len(paths) != np.arange(len(paths))[:, None])
    other = np.where(is_near, other % len(paths), -1)[table["path"]]

    labels, label = table["label"].max() + 1, table[["label"]].to_numpy()
    known = table.groupby(table["path"] * labels + table["label"])["slowness"].median()
    row = known.index.get_indexer((other * labels + label).ravel()).reshape(other.shape)
    enough = (row >= 0).sum(1) >= _FEWEST_NEIGHBOURS
    chosen = table[enough]
    theirs = np.append(known, np.nan)[row[enough]] * chosen[["length"]].to_numpy()
    expected = _medians(theirs)
    agree = _medians(np.abs(theirs - expected[:, None])) < _MOST_SCATTER * chosen["period"]
    return ((chosen["time"] - expected) / chosen["period"]).where(agree).reindex(table.index)


def _medians(values: np.ndarray) -> np.ndarray:
    """Of each row's numbers, which sort before its NaNs. `np.nanmedian` takes five times as long."""
    values, count, row = np.sort(values), np.isfinite(values).sum(1), np.arange(len(values))
    return (values[row, (count - 1) // 2] + values[row, count // 2]) / 2
