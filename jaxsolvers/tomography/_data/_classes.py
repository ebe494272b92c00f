"""Classes of data, such as P picks or S lags, each with its own law of errors."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._surface_waves._waves import branch_names
from ._survey import Survey, medians_by, unique_rows

_MATCH = 2e-4  # Of the typical time. A difference of catalogue picks agrees with them to rounding.
_LEAST_ERRORS = {False: 5e-4, True: 5e-5}  # Of the typical time: the grid's own, in a time and in a difference.
_LEAST_SCALE = 0.1  # Of the errors that a file states.
_PICKS_IN_BAND, _WIDTH_OF_BAND = 150, 0.2  # The least for surface waves that share a law; the second in ln(period).


@dataclasses.dataclass(frozen=True, eq=False)
class Classes:
    """A pick's standard error is `base` × exp(level + growth × `reach`).

    A law is a row of (level, growth). Class k has law 2k for its picks with no error of their own, and 2k + 1 for the
    others, where it only scales them. Surface waves have a class for each band of periods, and those share a name.
    """

    names: tuple[str, ...]
    law: np.ndarray  # These four are per used pick.
    base: np.ndarray
    reach: np.ndarray  # It rises with the distance, or with a pair's separation, and is 0 at the class's median.
    weight: np.ndarray  # It multiplies the misfit.
    least: np.ndarray  # Per law, its lowest level; or NaN if the user has set it.

    @staticmethod
    def of(survey: Survey, typical_time: float, error: float | None, errors: Mapping[str, float]) -> "Classes":
        is_difference, kind = survey.second >= 0, _kinds(survey, typical_time)
        wave, labels = survey.arrivals[survey.first, 0], [*survey.waves, *branch_names(survey.surface_waves)]
        branch, far = survey.branch[survey.first], survey.is_teleseism[survey.first]
        label = np.where(
            branch > 0,
            np.array([each.phase for each in survey.branches], object)[branch],
            np.array(labels, object)[wave],
        )
        label[far] = "teleseismic " + np.array(labels, object)[wave[far]]
        named, distinct = pd.factorize(label + kind, sort=True)
        classes, member = unique_rows(np.column_stack([named, _bands(survey)[wave]]))
        names = list(distinct[classes[:, 0]])
        for name in set(errors) - set(names):
            raise InputError(f"errors names {name!r}, but the picks' classes are {', '.join(distinct)}.")
        own = survey.table["error"].to_numpy(float)
        given = np.array([errors.get(name, error or np.nan) for name in names])[member]
        is_set = np.isin(names, list(errors))[member] | (np.isfinite(given) & ~(own > 0))
        has_own = (own > 0) & ~is_set
        law, base = 2 * member + has_own, np.select([is_set, has_own], [given, own], typical_time)

        apart = [survey.frame.distance(ends[survey.first], ends[survey.second]) for ends in survey.ends]
        length = np.where(is_difference, apart[0] + apart[1], survey.distance[survey.first])
        typical = medians_by(member, length, len(names))[member]
        reach = np.log((1 + length / np.where(typical > 0, typical, np.inf)) / 2) * ~(has_own | is_set)

        least = np.full(2 * len(names), np.nan)
        lowest = np.where(is_difference, _LEAST_ERRORS[True], _LEAST_ERRORS[False])
        least[law[~is_set]] = np.log(np.where(has_own, _LEAST_SCALE, lowest))[~is_set]
        return Classes(tuple(names), law, base, reach, _weights(survey, is_difference & (kind != " lags")), least)

    def errors(self, laws: np.ndarray) -> np.ndarray:
        level, growth = laws[self.law].T
        return self.base * np.exp(level + growth * self.reach)

    def first_laws(self, residual: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Those by which the start's residuals are all noise. The errors then fall as the model takes shape."""
        sizes = 1.4826 * medians_by(self.law[fitted], np.abs(residual / self.base)[fitted], len(self.least))
        levels = np.nan_to_num(np.maximum(np.log(np.maximum(sizes, 1e-300)), self.least))
        return np.column_stack([levels, np.zeros_like(levels)])


def _bands(survey: Survey) -> np.ndarray:
    """Per wave, the number of its band of periods. Body waves have one."""
    waves, counts = survey.surface_waves, np.bincount(survey.arrivals[survey.first, 0])[len(survey.waves) :]
    bands = np.zeros(len(waves), int)
    first = 0
    for k, wave in enumerate(waves):
        to_come = sum(count for other, count in zip(waves[k:], counts[k:]) if other.branch == wave.branch)
        is_wide = np.log(wave.period / waves[first].period) > _WIDTH_OF_BAND
        if wave.branch != waves[first].branch or (is_wide and min(counts[first:k].sum(), to_come) >= _PICKS_IN_BAND):
            first = k
        bands[k] = first
    return np.append(np.zeros(len(survey.waves), int), bands)


def _kinds(survey: Survey, typical_time: float) -> np.ndarray:
    """What follows the wave in each pick's class. Lags are differences that were measured apart from the picks."""
    first, second, absolute = survey.first, survey.second, survey.second < 0
    picked = np.full(len(survey.arrivals), np.nan)
    picked[first[absolute]] = survey.observed[absolute]
    files = survey.table["file"].to_numpy(object)[~absolute]
    mismatch = pd.Series(np.abs(survey.combine(picked) - survey.observed)[~absolute]).groupby(files).median()
    # With no picks to compare, hypoDD's name for catalogue differences is all that tells.
    of_picks = [name for name, x in mismatch.items() if x < _MATCH * typical_time or str(name).endswith(".ct")]
    one_event = survey.arrivals[first, 1] == survey.arrivals[second, 1]
    cases = [absolute, one_event, survey.table["file"].isin(of_picks)]
    return np.array(["", " station differences", " differences", " lags"], object)[np.select(cases, range(3), 3)]


def _weights(survey: Survey, of_picks: np.ndarray) -> np.ndarray:
    weight = survey.table["weight"].to_numpy(float)
    if not (weight > 0).any():
        raise InputError("Every usable pick has a weight of zero.")
    # A pick that enters many differences brings the same error to each, so together they count as it does once.
    pairs = np.stack([survey.first, survey.second])[:, of_picks]
    weight = weight / np.median(weight[weight > 0])
    weight[of_picks] /= np.bincount(pairs.ravel())[pairs].mean(0)
    return weight
