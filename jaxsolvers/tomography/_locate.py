"""First locations for events that come with none: a search through travel times in a layered Earth."""

import dataclasses
import itertools
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._exceptions import InputError
from ..formats import Picks
from ..formats.internal import KILOMETRES, SECONDS, awaiting_location, waves, with_kind
from ._data._survey import FITTED, shares, unique_rows
from ._domain._defaults import USUAL_CRUST, USUAL_VP_VS
from ._domain._given import given_velocities, in_units
from ._frame import Frame
from ._layered import LayeredTimes, Section
from ._options import Model

_FEWEST_PICKS, _FEWEST_STATIONS = 4, 3
_FEWEST_TO_SHARE = 8
_CELLS = 159, 392  # In depth and distance.
_LEVELS = 4  # Depths of stations, between which times are interpolated.
_STARTS = 3
_HALVINGS = 10
_LEAST_ERROR = 0.005  # Of the time to cross the network. A layered model predicts no better than this.
_CRUSTAL = 10  # km. The least aperture of a network for which a typical crust is a fair guess.


def locate(picks: Picks, *, model: Model | None = None, hold_back: bool = False, seed: int = 0) -> Picks:
    """Give a hypocentre and origin time to each event that has none. `invert` and `relocate` do this first.

    An event needs four picks at three stations; the picks of one with fewer are marked as not to be used.

    Args:
        picks: They are returned as they are if no event lacks a hypocentre.
        model: As for `invert`. A volume is averaged over each depth. The default is a typical crust and mantle;
            or, for a network under 10 km across, the uniform speed that its picks suggest.
        hold_back: Use only the picks that `invert` will then fit first, so that the others stay a fair test.
        seed: For that choice.

    Returns:
        The picks, whose times now count from the new origin times.

    Raises:
        InputError: If `picks` is no `Picks`, or `model` is not a model of velocity.
    """
    if not isinstance(picks, Picks):
        raise InputError(f"picks must come from formats.read_picks or formats.Picks, not be a {type(picks).__name__}.")
    if "kind" not in picks.sources and picks.sources[list(picks.axes)].isna().all(axis=None):
        picks = with_kind(picks, "event")  # Shots would have positions.
    if not (unlocated := awaiting_location(picks)).any():
        return picks
    table = picks.table.copy()
    waiting = table[unlocated & (table["other_source"] < 0)]
    waiting = waiting.assign(shear=waves(waiting) == "S")
    by_event = waiting.groupby("source")["receiver"]
    waiting = waiting[
        (by_event.transform("size") >= _FEWEST_PICKS) & (by_event.transform("nunique") >= _FEWEST_STATIONS)
    ]
    sources, delays = picks.sources.copy(), np.zeros(len(picks.sources) + 1)
    if len(waiting):
        path = unique_rows(waiting[["source", "receiver", "shear"]].to_numpy(int))[1]
        share = pd.Series(shares(path.max() + 1, seed)[path] * hold_back, waiting.index)
        share[(share == FITTED).groupby(waiting["source"]).transform("sum") < _FEWEST_TO_SHARE] = FITTED
        if hold_back:
            table["share"] = share.reindex(table.index, fill_value=-1)
        search = _Search(picks, waiting[share == FITTED], model)
        found = {number: search.best(own) for number, own in waiting[share == FITTED].groupby("source")}
        places, origins = map(np.array, zip(*found.values()))
        sources.loc[list(found), list(picks.axes)] = places
        delays[list(found)] = origins
    if "origin_time" in sources:
        seconds = SECONDS.get(picks.time_unit, 1)
        microseconds = np.rint(1e6 * seconds * delays)
        sources["origin_time"] += pd.to_timedelta(microseconds[:-1], unit="us")
        delays = microseconds / (1e6 * seconds)
    table["time"] -= delays[table["source"]] - delays[table["other_source"]]
    located = dataclasses.replace(picks, sources=sources, table=table)
    table = table.assign(fault=table["fault"].mask(awaiting_location(located), "too few picks to locate"))
    note = f"{waiting['source'].nunique():,} events had no hypocentre, and were located in a layered model."
    return dataclasses.replace(located, table=table, notes=(*picks.notes, note))


class _Search:
    """For the hypocentre and delay of least absolute misfit."""

    def __init__(self, picks: Picks, used: pd.DataFrame, model: Any) -> None:
        self.frame, self.stations = Frame.of(picks.axes), picks.receivers[list(picks.axes)].to_numpy(float)
        frame, stations = self.frame, self.stations[used["receiver"].unique()]
        outermost = stations[frame.distance(stations, stations[0]).argmax()]
        self.aperture = float(frame.distance(stations, outermost).max())
        if not self.aperture > 0:
            raise InputError("The stations all have one position, so they cannot locate an event.")
        km, levels = KILOMETRES.get(picks.length_unit), frame.depth(stations)
        is_crustal = km is not None and picks.time_unit in SECONDS and km * self.aperture > _CRUSTAL
        below = np.clip(self.aperture / 2, 30 / km, 250 / km) if km and is_crustal else self.aperture
        # Events may lie above an array that surrounds them, as in a mine.
        self.depths = levels.min() - np.ptp(levels) * frame.surrounds(stations) / 2, levels.max() + below
        reach = 2.5 * self.aperture
        spacing = float(np.ptp(self.depths)) / (_CELLS[0] - 0.5), reach / (_CELLS[1] - 0.5)
        section = Section.of(
            self.depths, reach, (spacing[0] * (1 + self.depths[1] / frame.radius), spacing[1]), frame.radius
        )
        if model is None:
            model = _usual_earth() if is_crustal else self._uniform_speed(used)
        velocities = _profiles(in_units(model, picks.length_unit, picks.time_unit), frame, section.depths)
        self.times = LayeredTimes.of(section, velocities, np.unique(np.linspace(levels.min(), levels.max(), _LEVELS)))
        self.least_error = _LEAST_ERROR * self.aperture / np.median(velocities[0])

    def best(self, picks: pd.DataFrame) -> tuple[np.ndarray, float]:
        """Of one event's picks. The best few of a coarse net are refined on finer ones."""
        frame, stations, observed = self.frame, self.stations[picks["receiver"]], picks["time"].to_numpy(float)
        shear, errors = picks["shear"].to_numpy(float), picks["error"].fillna(0).to_numpy(float)
        weight = picks["weight"].to_numpy(float) / np.hypot(errors / self.least_error, 1) + 1e-9

        def misfits(trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            distance = frame.epicentral_distance(trials[:, None], stations)
            times = self.times.between(frame.depth(stations), frame.depth(trials)[:, None], distance, shear)
            residuals = observed - times
            order = residuals.argsort(1)
            middle = (weight[order].cumsum(1) < weight.sum() / 2).sum(1)
            delay = np.take_along_axis(residuals, order, 1)[np.arange(len(trials)), middle]
            return np.abs(residuals - delay[:, None]) @ weight, delay

        # The nets are finest round the station that the wave reached first.
        first, (top, bottom) = stations[observed.argmin()], self.depths
        scales, bottom = frame.scales(first), bottom - 0.05 * (bottom - top)
        radii, turns = self.aperture * np.geomspace(0.01, 1, 12), np.linspace(0, 2 * np.pi, 12, endpoint=False)
        depths = top + (bottom - top) * np.linspace(0.1, 1, 8) ** 2 - frame.depth(first)
        offsets = np.array([(z, r * np.cos(a), r * np.sin(a)) for z, r, a in itertools.product(depths, radii, turns)])
        trials = first + offsets @ frame.compass / scales
        chosen = misfits(trials)[0].argsort()[:_STARTS]
        best, step = trials[chosen], (np.linalg.norm(offsets[chosen], axis=1) / 3)[:, None, None]
        around = np.array(list(itertools.product((0, -1, 1), repeat=len(first)))) / scales
        for _ in range(3 * _HALVINGS):
            trials = best[:, None] + step * around
            trials[..., frame.vertical] = frame.down * np.clip(frame.depth(trials), top, bottom)
            best = trials[range(_STARTS), misfits(trials.reshape(-1, len(first)))[0].reshape(_STARTS, -1).argmin(1)]
            step = step * 2 ** (-1 / 3)
        misfit, delay = misfits(best)
        return best[misfit.argmin()], delay[misfit.argmin()]

    def _uniform_speed(self, used: pd.DataFrame) -> float:
        """Of P. No wave crosses between two stations more slowly than it travels, and some cross nearly so."""
        pairs = used.head(2000).merge(used, on=["source", "shear"])
        apart = self.frame.distance(self.stations[pairs["receiver_x"]], self.stations[pairs["receiver_y"]])
        lags = (pairs["time_x"] - pairs["time_y"]).abs().to_numpy() / np.where(pairs["shear"], USUAL_VP_VS, 1)
        far = apart > self.aperture / 10
        slowness = np.quantile(lags[far] / apart[far], 0.98) if far.any() else 0
        if not slowness > 0:
            raise InputError("The picks suggest no speed with which to locate the events. Give a model.")
        return float(1 / slowness)


def _usual_earth() -> xr.Dataset:
    speeds = [USUAL_CRUST[0], USUAL_CRUST[0] + 35 * USUAL_CRUST[1], 7.9, 8.4]
    depths = "depth", [0.0, 35, 35, 250], {"units": "km"}
    return xr.Dataset({"velocity": ("depth", speeds, {"units": "km/s"})}, {"depth": depths})


def _profiles(model: Any, frame: Frame, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of P and S."""
    vertical = frame.axes[frame.vertical]
    if isinstance(model, xr.Dataset | xr.DataArray):
        model = model.mean([frame.axes[axis] for axis in frame.horizontal if frame.axes[axis] in model.dims])
    elif np.ndim(model) > 2:
        raise InputError("To locate events, give model as a table or a dataset, not as an array on the grid.")
    found = given_velocities(model, (vertical,), (frame.down * depth,), depth)
    return found["P"], found.get("S", found["P"] / USUAL_VP_VS)
