"""When a teleseism arrives in a reference Earth, and how steeply."""

import functools
import importlib.util
import re
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import CubicHermiteSpline

from ..._earth import EARTH_RADIUS
from .._earth_models import earth_model
from .._frame import Geographic

_SHELLS = 1500  # In the mantle. Rays turn at each, which gives the slowness to 0.1 %.
_STEP = np.radians(1.0)  # Between the distances at which TauP is asked.
_TAUP_NAMES = {"PKPdf": "PKIKP", "SKSdf": "SKIKS", "SKSac": "SKS", "Pdif": "Pdiff", "Sdif": "Sdiff"}


def last_wave(phase: str) -> str | None:
    """Whether it comes up to the station as "P" or "S"."""
    found = re.search("([PS])(diff?|df|ab|bc|ac)?$", phase)
    return found[1] if found else None


def is_available(phase: str) -> bool:
    return phase in ("P", "S") or importlib.util.find_spec("obspy") is not None


def speeds_at(reference: str, wave: str, depth: np.ndarray) -> np.ndarray:
    model = _model(reference)
    return np.interp(depth, model["depth"], model["velocity" if wave == "P" else "velocity_s"])


def angles(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Between points, as seen from the Earth's centre, in radians."""
    a, b = Geographic().in_space(one), Geographic().in_space(other)
    return np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), np.vecdot(a, b))


def incidence(reference: str, phases: np.ndarray, events: np.ndarray, stations: np.ndarray) -> np.ndarray:
    """Rows of the time to sea level, and its slope in s per radian. They are NaN where the phase does not exist."""
    found, distance = np.full((2, len(phases)), np.nan), angles(events, stations)
    groups = pd.DataFrame({"phase": phases, "depth": np.maximum(events[:, 0], 0)}).groupby(["phase", "depth"])
    for (phase, depth), rows in groups.indices.items():
        if is_available(phase):
            found[:, rows] = (_direct if phase in ("P", "S") else _by_taup)(reference, phase, depth, distance[rows])
    return found


@functools.cache
def _model(reference: str) -> Any:
    return earth_model(reference)


@functools.cache
def _shells(reference: str, wave: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Depths down to the core, the ray parameters that turn at them, and each one's delay time τ to each depth."""
    model = _model(reference)
    core = float(model["depth"][(model["velocity_s"] == 0) & (model["depth"] > 100)][0])
    depths = np.union1d(np.linspace(0, core, _SHELLS), model["depth"][model["depth"] < core])
    middles = (depths[1:] + depths[:-1]) / 2
    radius = EARTH_RADIUS - middles
    grazing = radius / speeds_at(reference, wave, middles)
    turning = np.minimum.accumulate(grazing)
    vertical = np.sqrt(np.maximum(grazing[:, None] ** 2 - turning**2, 0)) * (turning[:, None] > turning)
    return depths, turning, np.cumsum(np.vstack([0 * turning, vertical * (np.diff(depths) / radius)[:, None]]), 0)


def _direct(reference: str, wave: str, depth: float, distance: np.ndarray) -> np.ndarray:
    """The first arrival makes p × distance + τ(p) least. Beyond the core's shadow that is the diffracted wave."""
    depths, turning, tau = _shells(reference, wave)
    above, share = np.divmod(min(np.interp(depth, depths, np.arange(len(depths))), len(depths) - 3), 1)
    row = int(above)
    delay = (2 * tau[-1] - (1 - share) * tau[row] - share * tau[row + 1])[row + 1 :]
    nodes = np.linspace(distance.min() - _STEP, distance.max() + _STEP, 4 + int(np.ptp(distance) / _STEP))
    # A slope over a degree is free of the steps between the shells.
    earlier, time, later = (
        ((nodes + side * _STEP / 2)[:, None] * turning[row + 1 :] + delay).min(1) for side in (-1, 0, 1)
    )
    return _between(nodes, time, (later - earlier) / _STEP, distance)


def _by_taup(reference: str, phase: str, depth: float, distance: np.ndarray) -> np.ndarray:
    nodes = np.unique(np.linspace(distance.min(), distance.max(), 2 + int(np.ptp(distance) / _STEP)))
    nodes = np.unique(distance) if len(distance) <= len(nodes) else nodes
    time, slope = np.array([_first_of_taup(reference, phase, depth, x) for x in nodes.tolist()]).T
    found = np.full((2, len(distance)), np.nan)
    # Where the phase ends among the stations, those in its last step are asked for one by one.
    if (exists := np.isfinite(time)).sum() > 1:
        inside = np.interp(distance, nodes, exists) == 1
        found[:, inside] = _between(nodes[exists], time[exists], slope[exists], distance[inside])
    for row in np.flatnonzero(np.isnan(found[0]) & (np.interp(distance, nodes, exists) > 0)):
        found[:, row] = _first_of_taup(reference, phase, depth, float(distance[row]))
    return found


@functools.cache
def _taup(reference: str) -> Any:
    from obspy.taup import TauPyModel

    return TauPyModel(reference)


@functools.lru_cache(2**14)
def _first_of_taup(reference: str, phase: str, depth: float, distance: float) -> tuple[float, float]:
    name = _TAUP_NAMES.get(phase, phase.removesuffix("ab").removesuffix("bc"))
    try:
        arrivals = _taup(reference).get_travel_times(depth, np.degrees(distance), [name])
    except ValueError:  # It knows no such phase.
        return np.nan, np.nan
    if phase.endswith(("ab", "bc")):  # The first turns higher in the core than the second.
        steepest_first = sorted(arrivals, key=lambda arrival: arrival.ray_param)
        arrivals = steepest_first[-1:] if phase.endswith("ab") else steepest_first[:-1]
    if not arrivals:
        return np.nan, np.nan
    is_long_way_round = arrivals[0].purist_distance % 360 > 180
    return arrivals[0].time, arrivals[0].ray_param * (-1 if is_long_way_round else 1)


def _between(nodes: np.ndarray, time: np.ndarray, slope: np.ndarray, distance: np.ndarray) -> np.ndarray:
    return np.array([CubicHermiteSpline(nodes, time, slope)(distance), np.interp(distance, nodes, slope)])
