"""The picks that can be predicted, as arrays, and the share of them that is held back."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..._exceptions import InputError
from ...formats import Picks
from ...formats.internal import are_surface_waves, are_teleseisms, faults, in_words, waves
from .._frame import Frame
from .._surface_waves._waves import SurfaceWave, surface_waves_of

FITTED, HELD_BACK = 0, 2
FEWEST_TO_SPLIT = 20
_HELD_BACK_SHARE = 0.1
_LATER, _FAR = ("turning", "reflection", "head"), ("teleseism", "residual")

MOHO = "m"  # As in PmP. Other interfaces have numbers.
Height = Callable[[np.ndarray], np.ndarray]


class Branch(NamedTuple):
    """The way that a body wave takes. A first arrival has no `kind`, and a later one names its `interface`."""

    kind: str = ""
    phase: str = ""
    wave: str = ""  # At the receiver.
    interface: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class Survey:
    """Each used pick is one arrival, or the difference of two. An arrival is a source, a receiver and a wave.

    Arrivals are in the order: first arrivals, later ones, teleseisms, surface waves.
    """

    picks: Picks
    fault: np.ndarray  # Per row of the picks' table.
    sources: np.ndarray  # Coordinates of all that the picks list, used or not.
    receivers: np.ndarray
    waves: tuple[str, ...]  # Of body waves.
    arrivals: np.ndarray  # Rows of (wave, source, receiver), sorted within each branch.
    first: np.ndarray  # Per used pick, its arrival,
    second: np.ndarray  # and the one that is subtracted, or -1.
    surface_waves: tuple[SurfaceWave, ...]  # In `arrivals`, their numbers follow those of `waves`.
    branches: tuple[Branch, ...]
    branch: np.ndarray  # Per arrival, its number among those.
    given_branches: np.ndarray | None
    terrain: Height | None  # The depth of the ground or the seafloor at any point, if the user has given it.

    @staticmethod
    def of(picks: Picks, given_branches: np.ndarray | None = None, terrain: Height | None = None) -> "Survey":
        """`given_branches` has each pick's, or None for a first arrival. Without it, only those are used."""
        fault = faults(picks, surface_waves=True, later_phases=given_branches is not None)
        table = picks.table[fault == ""]
        if table.empty:
            unplaced = picks.receivers[list(picks.axes)].isna().all(axis=None)
            advice = " Give the stations' positions with --stations." * bool(unplaced)
            raise InputError(f"None of the {len(picks):,} picks can be used: {in_words(fault)}.{advice}")
        branches, branch = _numbered(
            np.full(len(table), None) if given_branches is None else given_branches[fault == ""]
        )
        of_branch = np.array([each.wave for each in branches], object)[branch]
        wave, names = pd.factorize(waves(table).mask(branch > 0, of_branch), sort=True)
        on_surface = are_surface_waves(table)
        surface_waves, number = surface_waves_of(table[on_surface])
        wave[on_surface] = len(names) + number
        differential, group = (table["other_source"] >= 0).to_numpy(), np.where(on_surface, len(branches), branch)
        first = np.column_stack([group, wave, table["source"], table["receiver"]])
        second = np.column_stack([group, wave, table["other_source"], table["other_receiver"]])[differential]
        arrivals, index = unique_rows(np.vstack([first, second]))
        subtracted = np.full(len(table), -1)
        subtracted[differential] = index[len(table) :]
        sources, receivers = (np.array(f[list(picks.axes)], float) for f in (picks.sources, picks.receivers))
        frame = Frame.of(picks.axes)
        centre = frame.centre(receivers[arrivals[:, 3]])
        sources, receivers = frame.near(sources, centre), frame.near(receivers, centre)
        paths = tuple(names), arrivals[:, 1:], index[: len(table)], subtracted, surface_waves
        return Survey(
            picks, fault, sources, receivers, *paths, branches, arrivals[:, 0] % len(branches), given_branches, terrain
        )

    def are(self, *kinds: str) -> np.ndarray:
        """Per arrival, whether it is a body wave whose branch is of one of these kinds."""
        return np.array([each.kind in kinds for each in self.branches])[self.branch] & ~self.on_surface

    @functools.cached_property
    def on_surface(self) -> np.ndarray:
        """Per arrival, whether it is a surface wave."""
        return self.arrivals[:, 0] >= len(self.waves)

    @functools.cached_property
    def is_teleseism(self) -> np.ndarray:
        return self.are(*_FAR)

    @functools.cached_property
    def is_later(self) -> np.ndarray:
        return self.are(*_LATER)

    @functools.cached_property
    def is_local(self) -> np.ndarray:
        """Per arrival, whether it is a body wave from a source in the grid."""
        return self.are("", *_LATER)

    @functools.cached_property
    def events(self) -> np.ndarray:
        """Per arrival, its source; or -1 if that has no local body waves, as a station that records noise has none."""
        source = self.arrivals[:, 1]
        return np.where(np.isin(source, source[self.is_local]), source, -1)

    @functools.cached_property
    def gathers(self) -> np.ndarray:
        """Per arrival, a number that it shares with those of the same source and branch."""
        return unique_rows(np.column_stack([self.branch, self.arrivals[:, 1]]))[1]

    @functools.cached_property
    def body(self) -> "Survey":
        """The local body waves alone."""
        return self.part(self.is_local)

    @functools.cached_property
    def surface(self) -> "Survey":
        """The surface waves alone."""
        return self.part(self.on_surface)

    def part(self, kept: np.ndarray) -> "Survey":
        """These arrivals alone."""
        if kept.all():
            return self
        mine, number, fault = kept[self.first], np.append(np.cumsum(kept) - 1, -1), self.fault.copy()
        fault[np.flatnonzero(fault == "")[~mine]] = "another kind of wave"
        waves = self.waves if (kept & ~self.on_surface).any() else ()
        return dataclasses.replace(
            self,
            fault=fault,
            waves=waves,
            arrivals=self.arrivals[kept] - [len(self.waves) - len(waves), 0, 0],
            first=number[self.first[mine]],
            second=number[self.second[mine]],
            surface_waves=self.surface_waves if (kept & self.on_surface).any() else (),
            branch=self.branch[kept],
        )

    def with_times(self, observed: np.ndarray) -> "Survey":
        """In place of those of the used picks."""
        table = self.picks.table.copy()
        table.loc[self.table.index, "time"] = observed
        return dataclasses.replace(self, picks=dataclasses.replace(self.picks, table=table))

    @functools.cached_property
    def is_near(self) -> np.ndarray:
        """Per source, used or not, whether it is no distant event."""
        return ~np.isin(np.arange(len(self.sources)), self.picks.table["source"][are_teleseisms(self.picks)])

    @functools.cached_property
    def frame(self) -> Frame:
        return Frame.of(self.picks.axes)

    @functools.cached_property
    def has_events(self) -> bool:
        """Distant ones do not count."""
        if self.given_branches is None:
            return self.picks.has_events
        return has_events(self.picks, self.arrivals[~self.is_teleseism, 1])

    @functools.cached_property
    def layout(self) -> "Survey":
        """With the picks whose time is zero too. Which those are depends on origin times, and the layout must not."""
        zero = self.fault == "time is zero"
        if not (self.has_events and zero.any()):
            return self
        table = self.picks.table
        picks = dataclasses.replace(self.picks, table=table.assign(time=table["time"].mask(zero, 1.0)))
        return Survey.of(picks, self.given_branches, self.terrain)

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
        """Per arrival, in a straight line; or for a surface wave, along sea level."""
        distance = self.frame.distance(*self.ends)
        distance[self.on_surface] = self.frame.path_length(*(end[self.on_surface] for end in self.ends))
        return distance

    @functools.cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct positions of the local sources in use, and of the receivers."""
        used = (
            self.sources[np.unique(self.arrivals[~self.is_teleseism, 1])],
            self.receivers[np.unique(self.arrivals[:, 2])],
        )
        return unique_rows(used[0])[0], unique_rows(used[1])[0]

    @functools.cached_property
    def differences(self) -> sparse.csr_array:
        """The matrix from arrivals to used picks."""
        (paired,), rows = np.nonzero(self.second >= 0), np.arange(len(self.first))
        signs = np.append(np.ones(len(rows)), -np.ones(len(paired)))
        places = np.append(rows, paired), np.append(self.first, self.second[paired])
        return sparse.csr_array((signs, places), (len(rows), len(self.arrivals)))

    @functools.cached_property
    def paths(self) -> np.ndarray:
        """Per arrival, a number for its wave and its two places, either way. All surface waves count as one wave."""
        wave, source, receiver = self.arrivals.T
        points = self.frame.in_space(np.vstack([self.sources, self.receivers]))
        place = unique_rows(np.round(np.nan_to_num(points) / (1e-6 * self.distance.max())))[1]
        start, end = place[source], place[len(self.sources) + receiver]
        wave = np.minimum(wave, len(self.waves))
        return unique_rows(np.column_stack([wave, np.minimum(start, end), np.maximum(start, end)]))[1]

    def combine(self, per_arrival: np.ndarray) -> np.ndarray:
        """Per used pick."""
        return self.differences @ per_arrival

    def split(self, seed: int) -> np.ndarray:
        """Per used pick, whether it is held back. Picks between the same two places, either way, stay together."""
        if self.layout is not self:
            return self.layout.split(seed)[self.fault[self.layout.fault == ""] == ""]
        path = self.paths
        share = shares(path.max() + 1, seed)
        if "share" in self.table:  # Locating the events has seen some picks, and left the others for this.
            settled = (self.table["share"] >= 0).to_numpy() & (self.second < 0)
            share[path[self.first[settled]]] = self.table["share"][settled]
        held = share[path] == HELD_BACK
        if self.has_events or self.is_teleseism.any():  # An origin time needs a pick.
            held &= np.bincount(self.arrivals[:, 1], ~held)[self.arrivals[:, 1]] > 0
        # A difference holds the errors of both its arrivals, so it is kept out of the fit if either is.
        return held[self.first] | (held[self.second] & (self.second >= 0))


def has_events(picks: Picks, sources: np.ndarray) -> bool:
    """Among the sources of these numbers."""
    if "kind" not in picks.sources or picks.sources["kind"].isna().all():
        return picks.has_events and len(sources) > 0
    return bool((picks.sources["kind"].iloc[np.unique(sources)] == "event").any())


def _numbered(given: np.ndarray) -> tuple[tuple[Branch, ...], np.ndarray]:
    """The distinct branches, from the first arrival's on; and each pick's number among them."""
    codes, distinct = pd.factorize(given)
    branches = [Branch(), *sorted(distinct, key=lambda each: (each.kind in _FAR, each))]
    return tuple(branches), np.array([*map(branches.index, distinct), 0])[codes]


def shares(paths: int, seed: int) -> np.ndarray:
    """Per path, whether it is fitted or held back."""
    rank = (np.random.default_rng(seed).permutation(paths) + 0.5) / paths
    return np.where((rank < _HELD_BACK_SHARE) & (paths >= FEWEST_TO_SPLIT), HELD_BACK, FITTED)


def unique_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in order, and each row's number among them. Ten times as fast as `np.unique` on an axis."""
    order = np.lexsort(rows.T[::-1])
    ordered = rows[order]
    starts = np.append(True, (ordered[1:] != ordered[:-1]).any(1))[: len(rows)]
    index = np.empty(len(rows), int)
    index[order] = np.cumsum(starts) - 1
    return ordered[starts], index


def robust_deviation(values: np.ndarray) -> float:
    """The standard deviation about zero, if the values were Gaussian but for outliers."""
    return float(1.4826 * np.median(np.abs(values)))


def medians_by(group: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """For each of the groups from 0 to `count`; 0 for an empty one."""
    return pd.Series(values).groupby(group).median().reindex(range(count), fill_value=0).to_numpy(float)
