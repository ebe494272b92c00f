"""Maps of how well the picks determine each field: its resolution and its spread."""

import functools
from collections.abc import Iterator

import jax
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.optimize import isotonic_regression

from .._domain._domain import Domain
from .._earth import Earth
from .._unknowns._features import is_bed, is_broad
from ._posterior import Posterior

Fields = dict[str, np.ndarray]

NUDGE = 0.02  # Of a sample, for the slope of the model along it.
_FEWEST_TO_MAP = 8  # Samples, for a resolution that does not lean on the rays' density.
_FAINT = 0.3  # Below this resolution of small features along the rays, broad ones begin to count.
_STEP = 2.5  # Set on the random layered Earths of benchmarks/calibration.py, which its six surveys do not include.
_BLUR = 1.0  # In cells, against the noise of sampling.


def fields_of(earth: Earth, ground: np.ndarray) -> Fields:
    """Logarithms of speeds and their ratio, and anisotropy; each by the ending that it gives the names of its maps."""
    first, *others = (-np.log(np.where(ground, np.asarray(x, float), 1)) for _, x in sorted(earth.slowness.items()))
    fields = {"": first}
    if others:
        fields |= {"_s": others[0], "_vp_vs": first - others[0]}
    if earth.anisotropy is not None:
        fields |= {"_xi": np.asarray(earth.anisotropy.xi, float), "_eta": np.asarray(earth.anisotropy.eta, float)}
    if earth.radial is not None:
        fields["_radial"] = np.asarray(earth.radial, float)
    return fields


def spreads(posterior: Posterior, domain: Domain) -> Fields:
    """Standard deviations.

    Rays that dive from a surface cannot tell a step from a steep ramp, and no linearisation sees that. The fit
    builds such a ramp from thin beds, so a multiple of their size in the model counts as error.
    """
    variances, point = _mean_squares(posterior, posterior.errors, domain), posterior.problem.point
    if domain.surface.has_air and domain.levels is None:
        beds = _STEP * point.parameters * point.objective.spread([is_bed(block) for block in point.objective.blocks])
        variances = {k: variances[k] + x for k, x in _mean_squares(posterior, beds[None], domain).items()}
    return {f"spread{ending}": np.sqrt(variance) for ending, variance in variances.items()}


def resolutions(posterior: Posterior, domain: Domain, coverage: np.ndarray) -> Fields:
    """The diagonal of the resolution matrix, for features of the prior's sizes: the share of their variance recovered.

    Rays anywhere would resolve layers and the largest features everywhere. So those count only near rays, and only
    if the model consists of them: between interfaces, or where the picks call for no smaller ones.
    """
    objective = posterior.problem.point.objective
    is_local = objective.spread([not is_broad(block) for block in objective.blocks]) & ~objective.is_term

    def shares(counted: np.ndarray | bool) -> Fields:
        found, missed = (_mean_squares(posterior, x * counted, domain) for x in (posterior.found, posterior.errors))
        wholes = {ending: found[ending] + missed[ending] + 1e-30 for ending in found}
        if len(posterior.found) < _FEWEST_TO_MAP and is_local.any():
            return {ending: _by_density(found[ending], wholes[ending], coverage, domain) for ending in found}
        return {ending: found[ending] / wholes[ending] for ending in found}

    @functools.cache  # Most surveys never need it, and it takes another pass over the samples.
    def with_broad() -> Fields:
        near_rays = _near_rays(coverage, domain)
        return {ending: near_rays * share for ending, share in shares(True).items()}

    if not is_local.any():
        maps = shares(True)
    elif domain.layering is not None and domain.layering.interfaces:
        maps = with_broad()
    else:
        maps = shares(is_local)
        for ending, local in maps.items():
            broadness = 1 - np.average(local, weights=coverage + 1e-30) / _FAINT
            if broadness > 0:
                maps[ending] = local + broadness * np.maximum(with_broad()[ending] - local, 0)
    return {f"resolution{ending}": share for ending, share in maps.items()}


def _by_density(recovered: np.ndarray, whole: np.ndarray, coverage: np.ndarray, domain: Domain) -> np.ndarray:
    """The share as a rising function of the density of rays. A sample or two can settle that, but not a map."""
    density, ground = sum(_blurred(coverage, domain, cells) / cells**2 for cells in (1, 3, 9)), domain.ground
    order = np.argsort(density[ground])  # type: ignore[index]
    bins = np.array_split(order, min(12, len(order)))
    middles, parts, wholes = (np.array([x[ground][k].mean() for k in bins]) for x in (density, recovered, whole))  # type: ignore[index]
    shares = isotonic_regression(parts / wholes, weights=wholes).x
    # One sample's chance features can lend a whole empty region a share, so it is trusted only near rays.
    return _near_rays(coverage, domain) * np.interp(density, np.append(0, middles), np.append(0, shares))


def _near_rays(coverage: np.ndarray, domain: Domain) -> np.ndarray:
    """1 among them, and 0 a few cells from the last."""
    return np.minimum(3 * _blurred(np.sign(coverage), domain, 1.5), 1)


def _mean_squares(posterior: Posterior, samples: np.ndarray, domain: Domain) -> Fields:
    total: Fields = {}
    for change in _changes(posterior, samples, domain.ground):
        total = {ending: total.get(ending, 0) + x**2 / len(samples) for ending, x in change.items()}
    return {ending: _blurred(x, domain, _BLUR) for ending, x in total.items()}


def _changes(posterior: Posterior, samples: np.ndarray, ground: np.ndarray) -> Iterator[Fields]:
    point = posterior.problem.point

    def fields(change: np.ndarray | float) -> Fields:
        return fields_of(jax.device_get(point.objective.earth(point.parameters + change)), ground)

    best = fields(0.0)
    for sample in samples:
        yield {ending: (x - best[ending]) / NUDGE for ending, x in fields(NUDGE * sample).items()}


def _blurred(values: np.ndarray, domain: Domain, cells: float) -> np.ndarray:
    """Within the ground."""
    axes = None if domain.has_depth else domain.frame.horizontal
    total, weight = (gaussian_filter(x * domain.ground, cells, mode="nearest", axes=axes) for x in (values, 1.0))
    return total / np.maximum(weight, 1e-30)
