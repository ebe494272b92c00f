"""The tables of a fit's events and stations."""

import numpy as np
import pandas as pd
from scipy import sparse

from ...formats.internal import CHI_SQUARED_68
from .._data._survey import Survey
from .._prepare import azimuthal_gaps
from .._setup import Setup
from .._unknowns import _hypocentres, _station_terms
from .._unknowns._origin_times import ORIGIN_TIMES
from .._unknowns._unknown import Values
from ._posterior import Posterior
from ._term_errors import TermErrors

_DIRECTIONS = "down", "north", "east"


def tables(setup: Setup, posterior: Posterior, residual: np.ndarray) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
    """The catalogue and the station delays, where those were fitted. `residual` is per used pick."""
    options, point = setup.options, posterior.problem.point
    if not (options.relocate or options.station_delays):
        return None, None
    values, errors = point.objective.split(point.parameters), TermErrors(posterior, options.seed)
    if setup.reference is not None:
        names = [_station_terms.block_name(wave) for wave in setup.survey.waves]
        level = values[names[0]][setup.reference]
        values |= {name: values[name] - level for name in names} | {ORIGIN_TIMES: values[ORIGIN_TIMES] + level}
        errors.refer_to(names, setup.reference, ORIGIN_TIMES)
    residual = residual[setup.survey.is_local[setup.survey.first]]
    events = _catalogue(setup, values, errors, residual) if options.relocate else None
    return events, _station_delays(setup.survey, values, errors) if options.station_delays else None


def _catalogue(setup: Setup, values: Values, errors: TermErrors, residual: np.ndarray) -> pd.DataFrame:
    """The events in their new places, each with its 68 % error ellipsoid. Those with no used pick are unchanged."""
    survey, frame, chart = setup.survey.body, setup.domain.frame, setup.domain.chart
    events, axes, counts = survey.picks.sources.copy(), list(frame.axes), _counts(survey)
    moved, before = counts["arrivals"] > 0, events[axes].to_numpy(float)
    names = [_hypocentres.block_name(axis) for axis in range(len(axes))]
    shifts, delays = np.column_stack([values[name] for name in names]), values.get(ORIGIN_TIMES, 0.0 * moved)
    start, after = chart.forward(before[moved]), before.copy()
    after[moved] = frame.near(chart.back(start + shifts[moved] / chart.scales(start)), before[moved])
    events[axes] = after
    if "origin_time" in events:
        events["origin_time"] = events["origin_time"] + pd.to_timedelta(np.rint(1e6 * delays * moved), unit="us")

    found = {"rms": _rms(survey, residual)}
    found["gap"] = azimuthal_gaps(survey.picks, survey.arrivals[:, 1], *survey.ends)
    found |= dict(zip((f"shift_{way}" for way in _DIRECTIONS), frame.compass @ shifts.T), shift_time=delays)
    covariance = errors.covariances([*names, ORIGIN_TIMES][: len(names) + (ORIGIN_TIMES in values)], moved)
    in_space = frame.compass @ covariance[:, : len(axes), : len(axes)] @ frame.compass.T
    found |= dict(zip((f"error_{way}" for way in _DIRECTIONS), np.sqrt(in_space.diagonal(0, 1, 2)).T))
    found["error_time"] = np.sqrt(covariance[:, -1, -1]) * (ORIGIN_TIMES in values)
    variances, directions = np.linalg.eigh(in_space)
    for name, k in (("major", 2), ("middle", 1), ("minor", 0)):
        down, north, east = (directions[:, :, k] * np.where(directions[:, :1, k] < 0, -1, 1)).T
        found[f"{name}_axis"] = np.sqrt(CHI_SQUARED_68[len(axes)] * np.maximum(variances[:, k], 0))
        found[f"{name}_azimuth"] = np.degrees(np.arctan2(east, north)) % 360
        found[f"{name}_plunge"] = np.degrees(np.arcsin(np.minimum(down, 1)))
    if (partners := _partners(survey)).nnz:
        linked = partners.sum(1) > 0
        relative = np.where(linked, np.abs(frame.compass) @ errors.deviations(names, linked, partners).T, np.nan)
        found |= dict(zip((f"relative_error_{way}" for way in _DIRECTIONS), relative))
    return events.assign(**counts, relocated=moved, **{k: np.where(moved, x, np.nan) for k, x in found.items()})


def _events_of(survey: Survey) -> tuple[np.ndarray, np.ndarray]:
    """Per used pick, its event, and the other one of a difference between events, or -1."""
    one, other = survey.arrivals[survey.first, 1], survey.arrivals[survey.second, 1]
    return one, np.where((survey.second >= 0) & (other != one), other, -1)


def _counts(survey: Survey) -> dict[str, np.ndarray]:
    (wave, source, _), (one, other) = survey.arrivals.T, _events_of(survey)
    members = {"arrivals": source}
    members |= {f"arrivals_{name.lower()}": source[wave == k] for k, name in enumerate(survey.waves)}
    members["differences"] = np.append(one[survey.second >= 0], other[other >= 0])
    return {name: np.bincount(x, minlength=len(survey.sources)) for name, x in members.items()}


def _rms(survey: Survey, residual: np.ndarray) -> np.ndarray:
    """Of each event's absolute times; or of its differences, if it has only those."""
    (one, other), squares = _events_of(survey), pd.Series(residual**2)
    of_times = squares[survey.second < 0].groupby(one[survey.second < 0]).mean()
    of_all = pd.concat([squares, squares[other >= 0]]).groupby(np.append(one, other[other >= 0])).mean()
    return np.sqrt(of_times.combine_first(of_all).reindex(range(len(survey.sources))).to_numpy())


def _partners(survey: Survey) -> sparse.csr_array:
    """The matrix that averages over the events that each one shares differences with."""
    one, other = _events_of(survey)
    pairs = one[other >= 0], other[other >= 0]
    links = sparse.csr_array((np.ones(len(pairs[0])), pairs), (len(survey.sources),) * 2)
    links = (links + links.T).sign()
    return sparse.csr_array(links / np.maximum(links.sum(1), 1)[:, None])


def _station_delays(survey: Survey, values: Values, errors: TermErrors) -> pd.DataFrame:
    """A wave that a station has no used pick of has no delay there."""
    wave, _, receiver = survey.arrivals.T
    columns = {}
    for k, name in enumerate(survey.waves):
        used, block = np.isin(np.arange(len(survey.receivers)), receiver[wave == k]), _station_terms.block_name(name)
        columns[f"delay_{name.lower()}"] = np.where(used, values[block], np.nan)
        columns[f"error_{name.lower()}"] = np.where(used, errors.deviations([block], used)[:, 0], np.nan)
    return survey.picks.receivers.assign(**columns)
