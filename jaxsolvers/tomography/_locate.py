"""First locations for events that come with none: a search through travel times in a layered Earth."""

import dataclasses
import itertools
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import map_coordinates

from .. import eikonal
from .._earth import EARTH_RADIUS, epicentral_distance, flattened, km_per_unit, unflattened
from .._exceptions import InputError
from ..formats import Picks
from ..formats._picks import GEOGRAPHIC
from ..formats._usable import awaiting_location, waves
from ..grid import Grid
from ._start import USUAL_CRUST, USUAL_VP_VS, given_velocities, in_units
from ._survey import FITTED, shares, unique_rows

_FEWEST_PICKS, _FEWEST_STATIONS = 4, 3
_FEWEST_TO_SHARE = 8
_NODES = 400, 160  # In distance and depth.
_LEVELS = 3  # Depths of stations, between which times are interpolated.
_STARTS = 3
_HALVINGS = 10
_LEAST_ERROR = 0.1  # s. A layered model predicts no better than this.


def locate(picks: Picks, *, model: Any = None, hold_back: bool = False, seed: int = 0) -> Picks:
    """Give a hypocentre and origin time to each earthquake that has none. `invert` and `relocate` do this first.

    An event needs four picks at three stations; the picks of one with fewer are marked as not to be used.

    Args:
        picks: They are returned as they are if no event lacks a hypocentre.
        model: As for `invert`. A volume is averaged over each depth. The default is a typical crust and mantle.
        hold_back: Use only the picks that `invert` will then fit first, so that the others stay a fair test.
        seed: For that choice.
    """
    if not isinstance(picks, Picks):
        raise InputError(f"picks must come from formats.read_picks or formats.Picks, not be a {type(picks).__name__}.")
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
        stations = picks.receivers[list(GEOGRAPHIC)].to_numpy(float)
        times = _LayeredTimes.of(model, stations[waiting["receiver"].unique()])
        numbers, found = zip(
            *(
                (k, _search(times, stations[own["receiver"]], own))
                for k, own in waiting[share == FITTED].groupby("source")
            )
        )
        sources.loc[list(numbers), list(GEOGRAPHIC)] = np.array(found)[:, :3]
        delays[list(numbers)] = np.array(found)[:, 3].round(6)
    if "origin_time" in sources:
        sources["origin_time"] += pd.to_timedelta(np.rint(1e6 * delays[:-1]), unit="us")
    table["time"] -= delays[table["source"]] - delays[table["other_source"]]
    located = dataclasses.replace(picks, sources=sources, table=table)
    table = table.assign(fault=table["fault"].mask(awaiting_location(located), "too few picks to locate"))
    note = f"{waiting['source'].nunique():,} events had no hypocentre, and were located in a layered model."
    return dataclasses.replace(located, table=table, notes=(*picks.notes, note))


@dataclasses.dataclass(frozen=True)
class _LayeredTimes:
    """Mean slowness along the straight line, which is smooth, by wave, station's level, distance and depth."""

    grid: Grid
    levels: np.ndarray
    slowness: np.ndarray
    aperture: float

    @staticmethod
    def of(model: Any, stations: np.ndarray) -> "_LayeredTimes":
        outermost = stations[epicentral_distance(stations, stations[0]).argmax()]
        aperture = max(epicentral_distance(stations, outermost).max(), 1)
        top, bottom = stations[:, 0].min(), stations[:, 0].max() + np.clip(aperture / 2, 30 * (aperture > 10), 250)
        reach = 2.5 * aperture
        grid = Grid(
            _NODES,
            (reach / (_NODES[0] - 1), (flattened(bottom) - flattened(top)) / (_NODES[1] - 1)),
            (0, flattened(top)),
        )
        depth = unflattened(grid.axes[1])
        levels = np.linspace(flattened(top), flattened(stations[:, 0].max()) + 1e-3, _LEVELS)
        x, z = np.meshgrid(*grid.axes, indexing="ij")
        straight = np.hypot(x, z - levels[:, None, None])
        tables = []
        for velocity in _profiles(model, depth):
            slowness = np.broadcast_to((1 - depth / EARTH_RADIUS) / velocity, grid.shape).astype(np.float32)
            solution = eikonal.solve(grid, slowness, np.outer(levels, (0, 1)), order=1)
            tables.append(np.where(straight > 1e-3, np.asarray(solution.times) / np.maximum(straight, 1e-3), slowness))
        return _LayeredTimes(grid, levels, np.array(tables), float(aperture))

    def between(self, events: np.ndarray, stations: np.ndarray, shear: np.ndarray) -> np.ndarray:
        """With the shape (events, stations)."""
        x, z, level = (
            epicentral_distance(events[:, None], stations),
            flattened(events[:, :1]),
            flattened(stations[:, 0]),
        )
        index = (
            shear,
            np.interp(level, self.levels, range(_LEVELS)),
            x / self.grid.spacing[0],
            (z - self.grid.origin[1]) / self.grid.spacing[1],
        )
        return np.hypot(x, z - level) * map_coordinates(
            self.slowness, np.broadcast_arrays(*index), order=1, mode="nearest"
        )


def _profiles(model: Any, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if model is None:
        model = [(0, USUAL_CRUST[0]), (35, USUAL_CRUST[0] + 35 * USUAL_CRUST[1]), (35, 7.9), (250, 8.4)]
    model = in_units(model, "km", "s")
    if isinstance(model, xr.Dataset | xr.DataArray):
        model = model.mean([axis for axis in GEOGRAPHIC[1:] if axis in model.dims])
    elif np.ndim(model) > 2:
        raise InputError("To locate events, give model as a table or a dataset, not as an array on the grid.")
    found = given_velocities(model, ("depth",), (depth,), depth)
    return found["P"], found.get("S", found["P"] / USUAL_VP_VS)


def _search(times: _LayeredTimes, stations: np.ndarray, picks: pd.DataFrame) -> np.ndarray:
    """The hypocentre and delay of least absolute misfit. The best few of a coarse net are refined on finer ones."""
    observed, shear = picks["time"].to_numpy(float), picks["shear"].to_numpy(float)
    weight = picks["weight"].to_numpy(float) / np.hypot(picks["error"].fillna(0).to_numpy(float), _LEAST_ERROR) + 1e-9

    def misfits(trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residuals = observed - times.between(trials, stations, shear)
        order = residuals.argsort(1)
        middle = (weight[order].cumsum(1) < weight.sum() / 2).sum(1)
        delay = np.take_along_axis(residuals, order, 1)[np.arange(len(trials)), middle]
        return np.abs(residuals - delay[:, None]) @ weight, delay

    top, bottom = times.grid.axes[1][[0, -1]] * (1, 0.95)
    first = stations[observed.argmin()]
    per_km = 1 / km_per_unit(first)
    # The nets are finest round the station that the wave reached first.
    radii, turns = times.aperture * np.geomspace(0.01, 1, 12), np.linspace(0, 2 * np.pi, 12, endpoint=False)
    depths = top + (bottom - top) * np.linspace(0.1, 1, 8) ** 2
    offsets = np.array([(z, r * np.cos(a), r * np.sin(a)) for z, r, a in itertools.product(depths, radii, turns)])
    trials = first * (0, 1, 1) + offsets * per_km
    chosen = misfits(trials)[0].argsort()[:_STARTS]
    best, step = trials[chosen], (np.linalg.norm(offsets[chosen], axis=1) / 3)[:, None, None]
    around = np.array(list(itertools.product((0, -1, 1), repeat=3))) * per_km
    for _ in range(3 * _HALVINGS):
        trials = best[:, None] + step * around
        trials[..., :2] = np.clip(trials[..., :2], (top, -89), (bottom, 89))
        best = trials[range(_STARTS), misfits(trials.reshape(-1, 3))[0].reshape(_STARTS, -1).argmin(1)]
        step = step * 2 ** (-1 / 3)
    misfit, delay = misfits(best)
    return np.append(best[misfit.argmin()], delay[misfit.argmin()])
