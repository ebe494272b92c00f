"""The picks that can be predicted, as arrays, and their split into shares for fitting, tuning and judging."""

import dataclasses
import functools

import numpy as np
import pandas as pd

from .._earth import central_longitude, in_space, near_longitude
from .._exceptions import InputError
from ..formats import Picks
from ..formats._picks import GEOGRAPHIC
from ..formats._usable import faults, in_words, waves

FITTED, TUNING, HELD_BACK = 0, 1, 2
_SHARES = {HELD_BACK: 0.10, TUNING: 0.12}
_FEWEST_TO_SPLIT = 20


@dataclasses.dataclass(frozen=True, eq=False)
class Survey:
    """Each used pick is one arrival, or the difference of two. An arrival is a source, a receiver and a wave."""

    picks: Picks
    fault: np.ndarray  # Per row of the picks' table.
    sources: np.ndarray  # Coordinates of all that the picks list, used or not.
    receivers: np.ndarray
    waves: tuple[str, ...]
    arrivals: np.ndarray  # Rows of (wave, source, receiver), sorted.
    first: np.ndarray  # Per used pick, its arrival,
    second: np.ndarray  # and the one that is subtracted, or -1.

    @staticmethod
    def of(picks: Picks) -> "Survey":
        fault = faults(picks)
        table = picks.table[fault == ""]
        if table.empty:
            unplaced = picks.receivers[list(picks.axes)].isna().all(axis=None)
            advice = " Give the stations' positions with --stations." * bool(unplaced)
            raise InputError(f"None of the {len(picks):,} picks can be used: {in_words(fault)}.{advice}")
        wave, names = pd.factorize(waves(table), sort=True)
        differential = (table["other_source"] >= 0).to_numpy()
        first = np.column_stack([wave, table["source"], table["receiver"]])
        second = np.column_stack([wave, table["other_source"], table["other_receiver"]])[differential]
        arrivals, index = unique_rows(np.vstack([first, second]))
        subtracted = np.full(len(table), -1)
        subtracted[differential] = index[len(table) :]
        sources, receivers = (np.array(f[list(picks.axes)], float) for f in (picks.sources, picks.receivers))
        if picks.axes == GEOGRAPHIC:
            centre = central_longitude(receivers[arrivals[:, 2], 2])
            sources[:, 2], receivers[:, 2] = (
                near_longitude(sources[:, 2], centre),
                near_longitude(receivers[:, 2], centre),
            )
        return Survey(picks, fault, sources, receivers, tuple(names), arrivals, index[: len(table)], subtracted)

    @property
    def geographic(self) -> bool:
        return self.picks.axes == GEOGRAPHIC

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        return self.picks.table[self.fault == ""]

    @functools.cached_property
    def observed(self) -> np.ndarray:
        return self.table["time"].to_numpy(float)

    @functools.cached_property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Per arrival, the coordinates of its source and its receiver."""
        return self.sources[self.arrivals[:, 1]], self.receivers[self.arrivals[:, 2]]

    @functools.cached_property
    def distance(self) -> np.ndarray:
        """Per arrival, in a straight line."""
        start, end = map(self.in_space, self.ends)
        return np.linalg.norm(start - end, axis=1)

    @functools.cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct positions of the sources in use, and of the receivers."""
        used = self.sources[np.unique(self.arrivals[:, 1])], self.receivers[np.unique(self.arrivals[:, 2])]
        return unique_rows(used[0])[0], unique_rows(used[1])[0]

    def in_space(self, points: np.ndarray) -> np.ndarray:
        return in_space(points) if self.geographic else points

    def combine(self, per_arrival: np.ndarray) -> np.ndarray:
        """Per used pick."""
        return per_arrival[self.first] - np.where(self.second >= 0, per_arrival[self.second], 0)

    def split(self, seed: int) -> np.ndarray:
        """Per used pick, its share. Picks between the same two places, in either direction, stay together."""
        points = self.in_space(np.vstack([self.sources, self.receivers]))
        place = unique_rows(np.round(np.nan_to_num(points) / (1e-6 * self.distance.max())))[1]
        start, end = place[self.arrivals[:, 1]], place[len(self.sources) + self.arrivals[:, 2]]
        paths, path = unique_rows(
            np.column_stack([self.arrivals[:, 0], np.minimum(start, end), np.maximum(start, end)])
        )
        share = shares(len(paths), seed)
        if "share" in self.table:  # Locating the events has seen some picks, and left the others for this.
            settled = (self.table["share"] >= 0).to_numpy() & (self.second < 0)
            share[path[self.first[settled]]] = self.table["share"][settled]
        # A difference holds the errors of both its arrivals, so it is kept out of the fit if either is.
        return np.maximum(share[path][self.first], np.where(self.second >= 0, share[path][self.second], FITTED))


def shares(paths: int, seed: int) -> np.ndarray:
    """Per path, whether it is fitted, used for tuning or held back."""
    share = np.full(paths, FITTED)
    if paths >= _FEWEST_TO_SPLIT:
        rank = (np.random.default_rng(seed).permutation(paths) + 0.5) / paths
        share[rank < _SHARES[HELD_BACK] + _SHARES[TUNING]] = TUNING
        share[rank < _SHARES[HELD_BACK]] = HELD_BACK
    return share


def unique_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in order, and each row's number among them. Ten times as fast as `np.unique` on an axis."""
    order = np.lexsort(rows.T[::-1])
    ordered = rows[order]
    starts = np.append(True, (ordered[1:] != ordered[:-1]).any(1))
    index = np.empty(len(rows), int)
    index[order] = np.cumsum(starts) - 1
    return ordered[starts], index


def robust_deviation(values: np.ndarray) -> float:
    """The standard deviation about zero, if the values were Gaussian but for outliers."""
    return float(1.4826 * np.median(np.abs(values)))
