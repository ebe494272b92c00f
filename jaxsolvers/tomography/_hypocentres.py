"""Hypocentres and origin times as parameters. A shift is (down, north, east) in km, and a delay in seconds."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from .._earth import azimuth, epicentral_distance, km_per_unit, near_longitude
from ._domain import Domain
from ._survey import Survey

# The loss's curvature along each parameter. L-BFGS has one scale for all, so this is set near the model's stiff modes.
_CURVATURE = 300.0
_CHI_SQUARED_68 = 3.53  # The 68 % point in three dimensions.


class Hypocentres(eqx.Module):
    start: Array
    per_km: Array
    limits: Array
    basis: Array  # Per event, from its four parameters to its shift.
    deviation: Array  # Of the prior on a shift.

    def zeros(self) -> Array:
        return jnp.zeros(self.basis.shape[:2], self.basis.dtype)

    def shifts(self, parameters: Array) -> Array:
        return (self.basis * parameters[:, None]).sum(-1)

    def positions(self, shifts: Array) -> Array:
        moved = self.start + shifts[:, :3] * self.per_km
        return jnp.where(
            moved < self.limits[0], self.limits[0], jnp.where(moved > self.limits[1], self.limits[1], moved)
        )


def build_hypocentres(survey: Survey, domain: Domain, precision: np.ndarray, time_deviation: float) -> Hypocentres:
    """`precision` is each used pick's weight over its variance."""
    axes = domain.grid.axes
    limits = np.array([(axis[0], axis[-1]) for axis in axes]).T
    limits[0, 0] = np.vstack(survey.places)[:, 0].min()
    start = np.where(np.isfinite(survey.sources), survey.sources, limits[0])
    start[:, 2] = near_longitude(start[:, 2], axes[2].mean())

    # Straight rays are enough to even out the curvature, which is what makes all events converge together.
    source, receiver = survey.ends
    heading, level = np.radians(azimuth(source, receiver)), epicentral_distance(source, receiver)
    away = np.column_stack([source[:, 0] - receiver[:, 0], -level * np.cos(heading), -level * np.sin(heading)])
    speed = domain.gradient.velocity(source[:, 0]) / np.where(survey.arrivals[:, 0] > 0, domain.gradient.vp_vs, 1)
    slopes = np.column_stack([away / (np.maximum(survey.distance, 1e-9) * speed)[:, None], np.ones(len(away))])
    deviation = time_deviation * np.append(np.full(3, domain.gradient.velocity(np.median(source[:, 0]))), 1)
    basis = np.linalg.cholesky(covariances(survey, slopes, precision, deviation)) * np.sqrt(_CURVATURE)
    return Hypocentres(*jax.device_put((start, 1 / km_per_unit(start), limits, basis, deviation)))


def covariances(survey: Survey, slopes: np.ndarray, precision: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Of each event's shift, with the model and all other events held fixed. `slopes` is per arrival."""
    first, second = survey.first, survey.second
    event, other = survey.arrivals[first, 1], survey.arrivals[second, 1]
    same, apart = (second >= 0) & (other == event), (second >= 0) & (other != event)
    rows = np.vstack([slopes[first] - same[:, None] * slopes[second], slopes[second[apart]]])
    events, weights = np.append(event, other[apart]), np.append(precision, precision[apart])
    sums = [[np.bincount(events, weights * a * b, len(survey.sources)) for a in rows.T] for b in rows.T]
    return np.linalg.inv(np.moveaxis(np.array(sums), -1, 0) + np.diag(deviation**-2.0))


def catalogue(survey: Survey, positions: np.ndarray, delays: np.ndarray, covariance: np.ndarray) -> pd.DataFrame:
    """The events in their new places, each with its 68 % error ellipsoid. Events with no used pick are unchanged."""
    events, axes = survey.picks.sources.copy(), list(survey.picks.axes)
    counts = np.bincount(survey.arrivals[:, 1], minlength=len(events))
    before = events[axes].to_numpy(float)
    after = np.where(counts[:, None] > 0, positions, before)
    after[:, 2] = near_longitude(after[:, 2], before[:, 2])
    events[axes] = after
    if "origin_time" in events:
        events["origin_time"] = events["origin_time"] + pd.to_timedelta(np.round(delays, 4), unit="s")
    moves = dict(zip(("shift_down", "shift_north", "shift_east"), ((after - before) * km_per_unit(before)).T))
    errors = dict(
        zip(("error_down", "error_north", "error_east", "error_time"), np.sqrt(covariance.diagonal(0, 1, 2)).T)
    )
    variances, directions = np.linalg.eigh(covariance[:, :3, :3])
    for name, k in (("major", 2), ("middle", 1), ("minor", 0)):
        down, north, east = (directions[:, :, k] * np.where(directions[:, :1, k] < 0, -1, 1)).T
        errors[f"{name}_axis"] = np.sqrt(_CHI_SQUARED_68 * variances[:, k])
        errors[f"{name}_azimuth"] = np.degrees(np.arctan2(east, north)) % 360
        errors[f"{name}_plunge"] = np.degrees(np.arcsin(np.minimum(down, 1)))
    unknown = {name: np.where(counts > 0, values, np.nan) for name, values in errors.items()}
    return events.assign(arrivals=counts, **moves, shift_time=delays, **unknown)
