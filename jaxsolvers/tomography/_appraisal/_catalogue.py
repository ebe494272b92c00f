"""The tables of a fit's events and stations."""

import numpy as np
import pandas as pd

from .._fit._rounds import Fitter, State
from .._setup import Setup
from .._unknowns import _hypocentres, _station_terms
from .._unknowns._origin_times import ORIGIN_TIMES

_CHI_SQUARED_68 = {2: 2.30, 3: 3.53}  # The 68 % point, by the number of dimensions.


def catalogue(setup: Setup, fitter: Fitter, final: State) -> pd.DataFrame:
    """The events in their new places, each with its 68 % error ellipsoid. Those with no used pick are unchanged."""
    survey, frame, chart = setup.survey, setup.domain.frame, setup.domain.chart
    events, axes, values = survey.picks.sources.copy(), list(frame.axes), fitter.objective.split(final.parameters)
    counts = np.bincount(survey.arrivals[:, 1], minlength=len(events))
    moved, before = counts > 0, events[axes].to_numpy(float)
    names = [_hypocentres.block_name(axis) for axis in range(len(axes))]
    shifts, delays = np.column_stack([values[name] for name in names]), values.get(ORIGIN_TIMES, 0.0 * counts)
    start, after = chart.forward(before[moved]), before.copy()
    after[moved] = frame.near(chart.back(start + shifts[moved] / chart.scales(start)), before[moved])
    events[axes] = after
    if "origin_time" in events:
        events["origin_time"] = events["origin_time"] + pd.to_timedelta(np.rint(1e6 * delays * moved), unit="us")

    covariance = _covariances(fitter, final, [*names, ORIGIN_TIMES][: len(names) + (ORIGIN_TIMES in values)])
    in_space = frame.compass @ covariance[:, : len(axes), : len(axes)] @ frame.compass.T
    found = dict(zip(("shift_down", "shift_north", "shift_east"), frame.compass @ shifts.T), shift_time=delays)
    found |= dict(zip(("error_down", "error_north", "error_east"), np.sqrt(in_space.diagonal(0, 1, 2)).T))
    found["error_time"] = np.sqrt(covariance[:, -1, -1]) * (ORIGIN_TIMES in values)
    variances, directions = np.linalg.eigh(in_space)
    for name, k in (("major", 2), ("middle", 1), ("minor", 0)):
        down, north, east = (directions[:, :, k] * np.where(directions[:, :1, k] < 0, -1, 1)).T
        found[f"{name}_axis"] = np.sqrt(_CHI_SQUARED_68[len(axes)] * np.maximum(variances[:, k], 0))
        found[f"{name}_azimuth"] = np.degrees(np.arctan2(east, north)) % 360
        found[f"{name}_plunge"] = np.degrees(np.arcsin(np.minimum(down, 1)))
    return events.assign(arrivals=counts, relocated=moved, **{k: np.where(moved, x, np.nan) for k, x in found.items()})


def station_delays(setup: Setup, fitter: Fitter, final: State) -> pd.DataFrame:
    """A wave that a station has no used pick of has no delay there."""
    survey, values = setup.survey, fitter.objective.split(final.parameters)
    wave, _, receiver = survey.arrivals.T
    columns = {}
    for k, name in enumerate(survey.waves):
        used = np.isin(np.arange(len(survey.receivers)), receiver[wave == k])
        columns[f"delay_{name.lower()}"] = np.where(used, values[_station_terms.block_name(name)], np.nan)
    return survey.picks.receivers.assign(**columns)


def _covariances(fitter: Fitter, final: State, names: list[str]) -> np.ndarray:
    """Of each event's terms in these blocks, with the model and all other events held fixed."""
    objective, loss, point = (
        fitter.objective,
        fitter.loss(final, True),
        fitter.at(final.parameters, fitter.correction(final)),
    )
    column = np.cumsum(objective.is_term) - 1
    slopes = [point.of_terms[:, column[objective.slices[name]]] for name in names]
    precision = loss.precision(point.residual)
    normal = np.array([[precision @ (a * b) for a in slopes] for b in slopes]).T
    prior = np.where(loss.is_free, 1e-6, 1) / loss.deviation**2
    return np.linalg.inv(normal + np.diag([prior[objective.slices[name].start] for name in names]))
