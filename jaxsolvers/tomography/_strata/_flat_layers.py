"""The start for interfaces: flat layers that fit the direct, reflected and head waves together."""

import dataclasses

import numpy as np
from scipy.optimize import least_squares

from ..._exceptions import InputError
from .._data._survey import MOHO, Survey, medians_by, robust_deviation
from .._domain._profile import Depths, Profile

_KNOTS = 6
_LEVELS = 16  # In each layer, at which rays may turn.
_ANGLES = np.sin(np.linspace(0, np.pi / 2, 33)[:-1])  # Of rays too steep to turn.
_MOST_PICKS = 400  # Of each branch.
_MOST_SOUNDINGS = 2000
_INDEPENDENT_PICKS = 100
_USUAL_JUMPS = {MOHO: 0.18, "reflector": 0.03}  # Of ln(speed), where no head wave tells.
_TOO_THIN = 1e-3  # Of the longest path.


@dataclasses.dataclass(frozen=True, eq=False)
class FlatLayers:
    profile: Profile  # The background.
    names: tuple[str, ...]  # Of the interfaces: MOHO, or their numbers. They are in any order.
    depths: np.ndarray  # Below the surface.
    jumps: np.ndarray
    soundings: tuple[np.ndarray, ...] = ()  # Per interface, where the picks give any. See `soundings`.

    @property
    def deepest(self) -> float:
        """That any interface is likely to be."""
        return max([self.depths.max(), *(np.quantile(x[:, -1], 0.95) for x in self.soundings if len(x))])

    def times(self, survey: Survey, ends: Depths, arrivals: np.ndarray) -> np.ndarray:
        """A ray of horizontal slowness p takes p × offset + τ(p). Reflection makes that greatest, and turning least."""
        order = np.argsort(self.depths)
        bounds = np.concatenate([[min(np.min(ends), 0)], self.depths[order], [2 * self.depths.max()]])
        levels = (bounds[:-1, None] + np.diff(bounds)[:, None] * np.linspace(0, 1, _LEVELS) ** 1.5).ravel()
        rise = np.repeat(np.append(0, np.cumsum(self.jumps[order])), _LEVELS)
        slowness = np.exp(-rise) / self.profile.velocity(levels)
        p = np.concatenate([slowness, *(least * _ANGLES for least in slowness[_LEVELS - 1 : -1 : _LEVELS])])
        vertical = np.sqrt(np.maximum(slowness[:, None] ** 2 - p**2, 0))
        tau = np.cumsum(np.vstack([0 * p, np.diff(levels)[:, None] * (vertical[1:] + vertical[:-1]) / 2]), 0)

        def tau_at(depth: np.ndarray) -> np.ndarray:
            above, share = np.divmod(
                np.minimum(np.interp(depth, levels, np.arange(len(levels))), len(levels) - 1.001), 1
            )
            return (1 - share)[:, None] * tau[above.astype(int)] + share[:, None] * tau[above.astype(int) + 1]

        upper, lower = np.minimum(*ends)[arrivals], np.maximum(*ends)[arrivals]
        offset = np.sqrt(np.maximum(survey.distance[arrivals] ** 2 - (lower - upper) ** 2, 0))
        to_upper, to_lower = tau_at(upper), tau_at(lower)
        line = offset[:, None] * p - to_upper - to_lower
        turning = np.where(levels > lower[:, None], (line + 2 * tau[-1])[:, : len(levels)], np.inf)
        steep_enough = p <= np.interp(lower, levels, slowness)[:, None] * (1 + 1e-9)
        direct = np.where(steep_enough, line + 2 * to_lower, 0).max(1)
        times = np.zeros(len(arrivals))
        for number, branch in enumerate(survey.branches):
            mine = survey.branch[arrivals] == number
            under = _LEVELS * (1 + [self.names[k] for k in order].index(branch.interface)) if branch.interface else None
            if branch.kind == "reflection":
                times[mine] = (line[mine] + 2 * tau[under - 1])[:, p <= slowness[under - 1]].max(1)  # type: ignore[operator]
            elif branch.kind == "head":
                times[mine] = (line[mine] + 2 * tau[-1])[:, under : len(levels)].min(1)
            else:
                times[mine] = np.minimum(direct[mine], turning[mine, :under].min(1))
        return times * np.where(survey.arrivals[arrivals, 0] > 0, self.profile.vp_vs, 1)


def fit_flat_layers(
    survey: Survey,
    ends: Depths,
    fitted: np.ndarray,
    smooth: Profile,
    names: tuple[str, ...],
    given: np.ndarray | None,
    free_origins: bool,
) -> FlatLayers:
    """`smooth` fits the first arrivals with no interface, and `given` has the user's depths."""
    rows = np.flatnonzero(fitted & (survey.second < 0))
    if not len(rows):
        raise InputError("Interfaces need absolute times, but the picks are all differences.")
    by_branch = [rows[survey.branch[survey.first[rows]] == number] for number in range(len(survey.branches))]
    rows = np.concatenate([mine[:: len(mine) // _MOST_PICKS + 1] for mine in by_branch])
    arrivals, observed = survey.first[rows], survey.observed[rows]
    source, branch = survey.arrivals[arrivals, 1], survey.branch[arrivals]
    picked = {survey.branches[number].interface for number in np.unique(branch)}
    are_picked, longest = np.isin(names, list(picked)), float(survey.distance.max())

    def residuals(layers: FlatLayers) -> np.ndarray:
        residual = layers.times(survey, ends, arrivals) - observed
        return residual - free_origins * medians_by(source, residual, len(survey.sources))[source]

    guess = _guess(smooth, names, are_picked)
    for k, name in enumerate(names):
        if given is not None:
            guess.depths[k] = given[k]
        elif are_picked[k]:
            mine = np.array([each.interface == name and each.kind != "turning" for each in survey.branches])[branch]
            trials = np.geomspace(_TOO_THIN * longest, max(longest, observed.max() * smooth.speeds[-1] / 2), 60)
            moved = (np.where(np.arange(len(names)) == k, depth, guess.depths) for depth in trials)
            sizes = [np.abs(residuals(dataclasses.replace(guess, depths=x)))[mine].sum() for x in moved]
            guess.depths[k] = trials[np.argmin(sizes)]

    knots = np.append(min(np.min(ends), 0), guess.depths.max() * np.geomspace(0.04, 1, _KNOTS - 1))
    speeds = np.log(guess.profile.velocity(knots))
    gains = np.clip(np.diff(speeds), 0.004, None)
    first = np.concatenate([[speeds[0], np.log(smooth.vp_vs)], *map(np.log, (gains, guess.depths, guess.jumps))])
    # Sharp layers from first arrivals are fairly uniform, or there would be no telling them from a gradient.
    gentleness = 1 if are_picked.all() else 30
    slack = np.concatenate([[1, 0.1], np.full(_KNOTS - 1, 2.0), np.full(len(names), 1.0), np.full(len(names), 0.7)])
    slack[-2 * len(names) : -len(names)] = 1 if given is None else 0.002

    def layers(x: np.ndarray) -> FlatLayers:
        gains, depths, jumps = np.split(np.exp(x[2:]), [_KNOTS - 1, _KNOTS - 1 + len(names)])
        speeds = np.exp(x[0] + np.append(0, np.cumsum(gains)))
        profile = Profile(np.append(knots, 3 * knots[-1]), np.append(speeds, 1.03 * speeds[-1]), float(np.exp(x[1])))
        return FlatLayers(profile, names, depths, jumps)

    def misfits(x: np.ndarray, unit: float) -> np.ndarray:
        scaled = residuals(layers(x)) / unit
        robust = scaled / (1 + scaled**2 / 4) ** 0.25 * np.sqrt(min(_INDEPENDENT_PICKS / len(scaled), 1))
        gains = x[2 : _KNOTS + 1]
        return np.concatenate([robust, (x - first) / slack, np.diff(gains) / 2, gentleness * np.exp(gains)])

    x = first
    for _ in range(3):
        unit = max(robust_deviation(residuals(layers(x))), 2e-3 * float(np.median(np.abs(observed))))
        x = least_squares(misfits, x, bounds=(first - 4, first + 4), args=(unit,), max_nfev=15).x
    best = layers(x)
    order = np.argsort(best.depths)
    # A reflector keeps the number that the picks give it. Other interfaces are numbered from the top.
    ordered = tuple(names[k] for k in order) if are_picked.any() else names
    best = FlatLayers(best.profile, ordered, best.depths[order], best.jumps[order])
    if given is not None or free_origins or not are_picked.any():
        return best
    return dataclasses.replace(best, soundings=tuple(soundings(best, survey, ends, fitted, name) for name in ordered))


def soundings(layers: FlatLayers, survey: Survey, ends: Depths, fitted: np.ndarray, name: str) -> np.ndarray:
    """Rows of a place and a depth: a pick's midpoint, and where a flat interface would explain its time.

    The crust may be four times as thick at one end of a line as at the other, which is too far for a fit to go.
    """
    meets = np.array([each.interface == name and each.kind != "turning" for each in survey.branches])[survey.branch]
    rows = np.flatnonzero(fitted & (survey.second < 0) & meets[survey.first])
    rows = rows[:: len(rows) // _MOST_SOUNDINGS + 1]
    arrivals, is_it = survey.first[rows], np.array(layers.names) == name
    trials = layers.depths[is_it] * np.geomspace(0.2, 5, 25)
    moved = (dataclasses.replace(layers, depths=np.where(is_it, depth, layers.depths)) for depth in trials)
    times = np.maximum.accumulate([each.times(survey, ends, arrivals) for each in moved]).T
    depths = [np.interp(observed, own, trials, np.nan, np.nan) for observed, own in zip(survey.observed[rows], times)]
    return np.column_stack([survey.frame.halfway(*(end[arrivals] for end in survey.ends)), depths])[np.isfinite(depths)]


def _guess(smooth: Profile, names: tuple[str, ...], are_picked: np.ndarray) -> FlatLayers:
    """Interfaces that no phase is named for share out the smooth profile's rise between them."""
    rise, count = np.log(smooth.speeds / smooth.speeds[0]), np.count_nonzero(~are_picked)
    jumps = np.array([_USUAL_JUMPS.get(name, _USUAL_JUMPS["reflector"]) for name in names])
    depths = np.full(len(names), smooth.depths[-1])
    if not count:
        return FlatLayers(smooth, names, depths, jumps)
    jumps[~are_picked] = max(rise[-1] / count, 0.05)
    steadily = rise + 1e-6 * np.arange(len(rise))
    halfway = np.interp((np.arange(count) + 0.5) / count * steadily[-1], steadily, smooth.depths)
    depths[~are_picked] = np.maximum(halfway, smooth.depths[-1] * 0.01 * (1 + np.arange(count)))
    return FlatLayers(dataclasses.replace(smooth, speeds=np.full(len(rise), smooth.speeds[0])), names, depths, jumps)
