"""The default start: each wave's mean speed, and the smooth profile of Vs that explains those."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from ..._exceptions import InputError
from ..._status import Status
from ...formats.internal import KILOMETRES
from .._data._survey import Survey, medians_by, robust_deviation
from .._domain._defaults import kilometres_a_second
from .._options import Options
from ._curves import Curves, Layers
from ._rock import Rock, choose_rock

LEVEL = 0.15  # The thickness of a layer, in ln(depth + `top_scale`).
_TOP_SCALE, _BOTTOM = 0.25, 0.7  # Of the shortest wavelength, and of the longest.
_SAMPLED_DEPTH = 0.35  # Of a wavelength. The first guess puts each wave's speed there.
_PHASE_OVER_GROUP = 1.2
_DEVIATION, _WIDTH = 0.25, 1.0  # Of the prior on ln Vs about that guess, in ln(depth).
_ERROR, _INDEPENDENT_SPEEDS = 0.01, 8
_NUDGE, _LONGEST_STEP, _STEPS = 0.01, 0.3, 25


@dataclasses.dataclass(frozen=True, eq=False)
class MeanSpeeds:
    """What uniform ground would explain of a survey of surface waves alone."""

    speeds: np.ndarray  # These four are per wave.
    wavelengths: np.ndarray
    counts: np.ndarray
    scatter: np.ndarray  # Of the paths' ln(speed).
    typical_time: float
    misfit: float

    @staticmethod
    def of(survey: Survey, fitted: np.ndarray) -> "MeanSpeeds":
        waves, chosen = survey.surface_waves, fitted | ~fitted.any()
        arrival, time = survey.first[chosen], survey.observed[chosen]
        wave, distance = survey.arrivals[arrival, 0], survey.distance[arrival]
        counts, log_speed = np.bincount(wave, minlength=len(waves)), np.log(distance / time)
        # A wave whose few picks are all held back takes the speed of its neighbours in period.
        mean = pd.Series(medians_by(wave, log_speed, len(waves))).where(counts > 0).interpolate(limit_direction="both")
        speeds = np.exp(mean.to_numpy())
        departure = np.abs(log_speed - np.log(speeds)[wave])
        pooled = robust_deviation(departure)
        scatter = (counts * 1.4826 * medians_by(wave, departure, len(waves)) + 20 * pooled) / (counts + 20)
        stretch = [wave.period * (_PHASE_OVER_GROUP if wave.kind == "group" else 1) for wave in waves]
        typical_time = float(np.median(time))
        misfit = max(robust_deviation(time - distance / speeds[wave]), 1e-3 * typical_time)
        return MeanSpeeds(speeds, speeds * stretch, counts, np.maximum(scatter, 1e-3), typical_time, misfit)

    @property
    def top_scale(self) -> float:
        """No wave tells depths much smaller than this apart. Below it, resolution fades as the depth grows."""
        return _rounded(_TOP_SCALE * self.wavelengths.min())

    @property
    def reach(self) -> float:
        """The depth below which the waves feel little."""
        return _rounded(_BOTTOM * self.wavelengths.max())

    def depths(self, floor: float) -> np.ndarray:
        """Of the layers' boundaries."""
        span = math.log1p(floor / self.top_scale)
        return self.top_scale * np.expm1(np.linspace(0, span, max(math.ceil(span / LEVEL), 4) + 1))


@dataclasses.dataclass(frozen=True, eq=False)
class ShearProfile:
    means: MeanSpeeds
    rock: Rock
    curves: Curves
    depths: np.ndarray
    speeds: np.ndarray  # At those depths.
    kernels: np.ndarray  # Per wave and depth, the slope of ln(slowness) by ln Vs.

    @staticmethod
    def of(survey: Survey, means: MeanSpeeds, options: Options) -> "ShearProfile":
        """A smooth one, so that the inversion finds for itself how much layering the picks call for."""
        kilometres = KILOMETRES.get(survey.picks.length_unit, 0) * means.wavelengths.max()
        rock = choose_rock(options.rock, kilometres_a_second(survey), kilometres)
        depths = means.depths(options.depth or means.reach)
        curves = Curves.of(survey.surface_waves, depths, survey.frame.radius, options.backend)
        levels = np.log1p(depths / means.top_scale)
        guess, nudges = _trend(survey, means, levels), np.vstack([0 * levels, _NUDGE * np.eye(len(levels))])
        covariance = _DEVIATION**2 * (1 + np.exp(-(((levels[:, None] - levels) / _WIDTH) ** 2) / 2))
        variance = _ERROR**2 * max(len(means.speeds) / _INDEPENDENT_SPEEDS, 1)
        variance += means.scatter**2 * 10 / (means.counts + 1e-3)  # Paths overlap, so few of them are independent.

        def linearised(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            """The loss, residuals and kernels of the profile `guess + covariance @ weights`."""
            log_slowness, status = _log_slowness(curves, rock, guess + covariance @ weights + nudges)
            if not weights.any():
                _refuse_unsuitable(status)
            here, *nudged = np.asarray(log_slowness, float).T
            residual = -np.log(means.speeds) - here
            loss = np.sum(residual**2 / variance) + weights @ covariance @ weights
            return loss, residual, (nudged - here).T / _NUDGE

        weights, length = np.zeros(len(levels)), 1.0
        loss, residual, kernels = linearised(weights)
        for _ in range(_STEPS):
            target, gram = residual + kernels @ covariance @ weights, kernels @ covariance @ kernels.T
            step = kernels.T @ np.linalg.solve(gram + np.diag(variance), target) - weights
            step *= length / max(np.abs(covariance @ step).max() / _LONGEST_STEP, 1)
            trial = linearised(weights + step)
            length = min(2 * length, 1) if trial[0] < loss else length / 4
            if trial[0] < loss:
                weights, (loss, residual, kernels) = weights + step, trial
        return ShearProfile(means, rock, curves, depths, np.exp(guess + covariance @ weights), kernels)

    def velocity(self, depth: np.ndarray) -> np.ndarray:
        return np.interp(depth, self.depths, self.speeds)


def _trend(survey: Survey, means: MeanSpeeds, levels: np.ndarray) -> np.ndarray:
    """A first guess at ln Vs. It rises, since a mode exists only if the half-space is faster than it is."""
    modes = np.array([wave.mode for wave in survey.surface_waves])
    periods = np.array([wave.period for wave in survey.surface_waves])
    wavelengths, log_speeds = (
        x[modes == modes.min()] for x in (means.wavelengths, np.log(means.wavelengths / periods))
    )
    sampled = np.log1p(_SAMPLED_DEPTH * wavelengths / means.top_scale)
    slope, middle = np.linalg.lstsq(np.vander(sampled - sampled.mean(), 2), log_speeds + math.log(1.1))[0]
    return middle + max(slope, 0.05) * (np.minimum(levels, sampled.max() + 0.3) - sampled.mean())


@jax.jit(static_argnums=1)
def _log_slowness(curves: Curves, rock: Rock, log_vs: Array) -> tuple[Array, Status]:
    vs = jnp.exp(jnp.append((log_vs[:, 1:] + log_vs[:, :-1]) / 2, log_vs[:, -1:], 1))
    vp, density = rock(vs)
    return curves.log_slowness(Layers(vp, vs, vs, density))


def _refuse_unsuitable(status: Status) -> None:
    try:
        status.raise_if_failed()
    except InputError as error:
        raise InputError(f"rock does not suit the picks' speeds, or their unit: {error}") from None


def _rounded(length: float) -> float:
    """So that small changes in the times leave the grid as it is."""
    return 2 ** (round(4 * math.log2(length)) / 4)
