"""The priors' sizes and the picks' errors that make the picks most probable.

At that maximum of the evidence, each block's parameters and each class's residuals are as large as they would be if the
priors and errors were true (MacKay, 1992). So a twin survey is simulated from them, on the same paths, and is fitted
beside the real one. Each size is then scaled by the ratio of the two fits, which is a continuous function of the picks.
"""

from collections.abc import Sequence

import numpy as np

from .._data._classes import Classes
from .._unknowns._unknown import Block

_GREATEST_CHANGE = 2.0  # In one round.
_TRUST = 3.0  # A block with this many well-determined parameters counts as much as its family's common trend.
_STEEPEST_GROWTH = 1.5
_MEAN_SIZE = np.sqrt(2 / np.pi)  # Of a unit Gaussian.


def better_deviations(
    blocks: Sequence[Block], deviations: np.ndarray, real: np.ndarray, twin: np.ndarray
) -> np.ndarray:
    """`real` and `twin` are each block's sum of squared parameters, in units of its deviation."""
    family = np.array([block.family for block in blocks])
    kin = family[:, None] == family
    trend = (kin @ real + 1) / (kin @ twin + 1)
    change = np.clip(np.sqrt((real + _TRUST * trend) / (twin + _TRUST)), 1 / _GREATEST_CHANGE, _GREATEST_CHANGE)
    first, widest = np.array([(block.deviation, block.widest) for block in blocks]).T
    return np.where(family == "", deviations, np.clip(deviations * change, first / 100, widest))


def better_laws(
    classes: Classes, laws: np.ndarray, weight: np.ndarray, real: np.ndarray, twin: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """`real` and `twin` are the residuals in standard errors, and `noise` is what was added to the twin's picks."""
    laws, most = laws.copy(), np.log(_GREATEST_CHANGE)
    for k in np.flatnonzero(np.isfinite(classes.least)):
        mine = (classes.law == k) & (weight > 0)
        if not mine.any():
            continue
        (level, slope), after, before = (
            _trend(x[mine], classes.reach[mine], weight[mine]) for x in (real, twin, noise)
        )
        # A fit absorbs some of the noise, and most at short distances.
        level -= np.clip(after[0] - before[0], -1.2, 0)
        slope -= after[1] - before[1]
        laws[k, 0] = max(laws[k, 0] + np.clip(level, -most, most), classes.least[k])
        laws[k, 1] = np.clip(laws[k, 1] + np.clip(slope, -0.5, 0.5), 0, _STEEPEST_GROWTH)
    return laws


def _trend(residual: np.ndarray, reach: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """The logarithm of the residuals' robust spread, and its slope by the reach."""
    sizes = np.abs(residual) + 1e-9
    sizes = np.minimum(sizes, 4 * np.median(sizes))
    mean, centred = np.average(sizes, weights=weight), reach - np.average(reach, weights=weight)
    slope = np.sum(weight * centred * sizes / mean) / (np.sum(weight * centred**2) + 2 * weight.mean())
    return np.log(mean / _MEAN_SIZE), slope
