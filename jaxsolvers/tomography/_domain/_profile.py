"""The default start: the rise of velocity with depth that best fits the picks."""

import dataclasses

import numpy as np

from ...formats.internal import KILOMETRES
from .._data._survey import Survey, robust_deviation
from ._defaults import USUAL_CRUST, USUAL_VP_VS, Defaults, kilometres_a_second

_KNOTS = 7
_LEVELS = 56  # At which rays may turn.
_ANGLES = np.sin(np.linspace(0, np.pi / 2, 17)[:-1])  # Of rays too steep to turn.
_MOST_PICKS = 3000
_INDEPENDENT_PICKS = 100  # What a profile leaves unexplained is shared by many picks, so no more than these count.
_STEPS = 24

Depths = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Profile:
    """The first wave's speed, linear between rising `depths` and level beyond. S beside P is slower by `vp_vs`."""

    depths: np.ndarray
    speeds: np.ndarray  # They do not fall.
    vp_vs: float

    def velocity(self, depth: np.ndarray) -> np.ndarray:
        return np.interp(depth, self.depths, self.speeds)

    def trace(self, distance: np.ndarray, ends: Depths, wave: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The times of first arrivals between ends at these depths, and how deep their rays go.

        A ray of horizontal slowness p takes p × offset + τ(p). The direct ray makes that greatest, and a turning one
        least.
        """
        upper, lower = np.minimum(*ends), np.maximum(*ends)
        offset = np.sqrt(np.maximum(distance**2 - (lower - upper) ** 2, 0))
        levels = np.interp(np.linspace(0, len(self.depths) - 1, _LEVELS), np.arange(len(self.depths)), self.depths)
        slowness = 1 / self.velocity(levels)
        p = np.append(slowness, slowness[-1] * _ANGLES)
        vertical = np.sqrt(np.maximum(slowness[:, None] ** 2 - p**2, 0))
        tau = np.cumsum(np.diff(levels)[:, None] * (vertical[1:] + vertical[:-1]) / 2, axis=0)
        tau = np.vstack([np.zeros_like(p), tau])

        def tau_at(depth: np.ndarray) -> np.ndarray:
            row = np.interp(depth, levels, np.arange(_LEVELS))
            above = np.minimum(row.astype(int), _LEVELS - 2)
            return tau[above] + (row - above)[:, None] * (tau[above + 1] - tau[above])

        upper_tau, lower_tau, across = tau_at(upper), tau_at(lower), offset[:, None] * p
        # No ray reaches the lower end with more than the slowness there.
        grazing = offset[:, None] * np.minimum(p, 1 / self.velocity(lower)[:, None])
        reaches = np.append(levels, np.full(len(_ANGLES), np.inf)) >= lower[:, None]
        reaches[:, : _LEVELS - 1] |= reaches[:, 1:_LEVELS]
        direct = np.where(reaches, grazing + lower_tau - upper_tau, 0).max(1)
        turning = (across - upper_tau - lower_tau)[:, :_LEVELS] + 2 * tau[-1, :_LEVELS]
        # Where a deeper turn is sooner, the offset is beyond the critical one, and the wave exists.
        exists = (np.diff(turning) < 0) & (levels[:-1] >= lower[:, None])
        turning = np.where(exists, turning[:, 1:], np.inf)
        time = np.minimum(direct, turning.min(1))
        deepest = np.where(time < direct, levels[1:][turning.argmin(1)], lower)
        return time * np.where(wave > 0, self.vp_vs, 1), deepest

    def trace_all(self, survey: Survey, depths: Depths) -> tuple[np.ndarray, np.ndarray]:
        """For every arrival."""
        parts = np.array_split(np.arange(len(survey.arrivals)), len(survey.arrivals) // 20_000 + 1)
        found = [self.trace(survey.distance[k], (depths[0][k], depths[1][k]), survey.arrivals[k, 0]) for k in parts]
        return np.concatenate([time for time, _ in found]), np.concatenate([depth for _, depth in found])


def fit_profile(
    survey: Survey, depths: Depths, fitted: np.ndarray, speed: float | None, defaults: Defaults, free_origins: bool
) -> Profile:
    """With `free_origins`, only the differences between an event's times count."""
    top, longest = np.min(depths), np.quantile(survey.distance, 0.99)
    reach = max(np.max(depths) - top, longest / 4)
    first = np.clip(np.quantile(survey.distance, 0.05) / 3, reach / 100, reach / 12)
    knots = top + np.append(0, np.geomspace(first, reach, _KNOTS - 1))
    if speed is None:
        return _usual_crust(survey, knots)

    chosen = np.flatnonzero(fitted & (survey.second < 0))
    source = survey.arrivals[survey.first[chosen], 1]
    stride = 2 ** int(np.ceil(np.log2(max(len(chosen) / _MOST_PICKS, 1))))
    # Origin times need whole events. Shots may be few, and need not be whole.
    turn = np.unique(source, return_inverse=True)[1] if free_origins else np.arange(len(chosen))
    chosen, source = chosen[turn % stride == 0], source[turn % stride == 0]
    arrival, observed = survey.first[chosen], survey.observed[chosen]
    paths = survey.distance[arrival], (depths[0][arrival], depths[1][arrival]), survey.arrivals[arrival, 0]

    def profile(x: np.ndarray) -> Profile:
        """`x` holds the logarithms of the top speed, of each segment's gain in ln(speed), and of Vp/Vs."""
        speeds = speed * np.exp(x[0] + np.append(0, np.cumsum(np.exp(x[1:-1]))))
        return Profile(knots, np.minimum(speeds, 0.9 * defaults.fastest), float(USUAL_VP_VS * np.exp(x[-1])))

    def residuals(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
        residual = profile(x).trace(*paths)[0] - observed
        if not free_origins:
            return residual
        return residual - np.bincount(source, weight * residual)[source] / np.bincount(source, weight)[source]

    def prior(x: np.ndarray) -> np.ndarray:
        """Gains are small, and like their neighbours."""
        gains = x[1:-1]
        return np.concatenate([np.diff(gains), np.exp(gains), (gains + 3) / 6, [x[-1] / defaults.vp_vs_deviation]])

    # A fixed number of damped steps, with wide differences, keeps the result a smooth function of the picks.
    x, weight = np.concatenate([[-0.3], np.full(_KNOTS - 1, -2.5), [0]]), np.ones(len(arrival))
    nudges = np.diag(np.concatenate([[0.01], np.full(_KNOTS - 1, 0.05), [0.01]]))
    for _ in range(_STEPS):
        residual = residuals(x, weight)
        unit = max(robust_deviation(residual), 2e-3 * np.median(paths[0]) / speed)
        weight = 1 / (1 + (residual / (2 * unit)) ** 2)
        scale = np.sqrt(weight * min(_INDEPENDENT_PICKS / len(weight), 1)) / unit
        here, *nudged = (np.append(scale * residuals(y, weight), prior(y)) for y in (x, *(x + nudges)))
        slopes = (np.array(nudged) - here) / nudges.diagonal()[:, None]
        step = -np.linalg.solve(slopes @ slopes.T + 0.1 * np.eye(len(x)), slopes @ here)
        x = x + 0.7 * step / max(np.abs(step).max(), 1)
    best = profile(x)
    return _levelled(best, max(deepest_of(best.trace(*paths)[1]), np.quantile(depths, 0.99)))


def deepest_of(depths: np.ndarray) -> float:
    """The mean of the deepest few rays, which no single ray can move far."""
    return float(np.sort(depths)[-(len(depths) // 30 + 1) :].mean())


def _levelled(profile: Profile, floor: float) -> Profile:
    """Below the rays the picks say nothing, so the rise all but ends there."""
    top, bottom = profile.depths[[0, -1]]
    floor = max(floor, top + 0.05 * (bottom - top))
    depths = np.append(profile.depths[profile.depths < floor], floor)
    speeds = profile.velocity(depths)
    rise = min(speeds[-1] / speeds[0], 1.03)
    return Profile(np.append(depths, max(2 * floor - top, bottom)), np.append(speeds, rise * speeds[-1]), profile.vp_vs)


def _usual_crust(survey: Survey, knots: np.ndarray) -> Profile:
    """For differential times alone, which say too little about the whole path."""
    unit = (kilometres_a_second(survey) or 1) / (USUAL_VP_VS if survey.waves == ("S",) else 1)
    km = KILOMETRES.get(survey.picks.length_unit, 1)
    return Profile(knots, unit * (USUAL_CRUST[0] + USUAL_CRUST[1] * np.clip(km * knots, 0, 80)), USUAL_VP_VS)
