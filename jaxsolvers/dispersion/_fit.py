"""Fitting layers to a measured curve, by Gauss-Newton steps under a prior whose size the data choose.

ln Vs is a random walk down the logarithm of depth, so steps are allowed, and layers grow as the resolution fades. The
walk's roughness and the data's error are those under which the data are most probable.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.optimize
from jax import Array
from jax.typing import ArrayLike

from .._arguments import shaped
from .._exceptions import ConvergenceError, InputError
from ._layers import Layer, check_layers
from ._measured import Measured
from ._rock import Rock

_LAYERS = 40
_TOP_SCALE, _BOTTOM = 0.25, 0.7  # Of the shortest wavelength, and of the longest.
_SAMPLED_DEPTH = 0.35  # Of a wavelength. The start puts each point's speed there.
# Log-normal priors, as (median, deviation of the logarithm).
_ROUGHNESS = 0.25, 0.5  # The change of ln Vs while the depth grows by a factor of e.
_ERROR = 0.01, 2.0  # As a share of the speed.
_EXCESS_VP_VS = 0.5, 0.7  # Over the least.
_LEAST_VP_VS, _LEAST_ERROR = 1.35, 1e-3
_DENSITY_EXPONENT = 0.25  # Density goes as this power of Vs, as it does of Vp in Gardner's rule.
_OUTLIER = 3.0  # Errors. Beyond, a point loses its weight as in Student's distribution.
_LONGEST_STEP, _SETTLED, _MOST_STEPS = 0.3, 2e-3, 60  # The first two are changes of ln Vs.
_LID_FEET, _SLOW_LAYER = (0.1, 0.2, 0.3, 0.45), 0.15  # As shares of the layers.
_LID_CONTRAST = 0.4  # In ln Vs.
_WORST_FIT = 0.1


class Fit(NamedTuple):
    unknowns: np.ndarray  # ln Vs in each layer, and then ln(Vp/Vs - its least).
    residuals: np.ndarray  # ln(measured / predicted).
    jacobian: np.ndarray


class Problem:
    """The layers, the start and the prior that suit a curve."""

    def __init__(self, data: Measured, rock: Rock | None, radius: float | None) -> None:
        self.data, self.rock = data, rock
        wavelengths = data.periods * data.speeds
        top = _TOP_SCALE * wavelengths.min()
        self.log_depth = np.linspace(0, np.log1p(_BOTTOM * wavelengths.max() / top), _LAYERS + 1)
        self.depth = top * np.expm1(self.log_depth)
        self.radius = None if radius is None else float(shaped("radius", radius, ()))
        if self.radius is not None and not 1.01 * self.depth[-1] < self.radius < np.inf:
            raise InputError(f"radius is {radius}, but the curve reaches a depth of {self.depth[-1]:.4g}.")

        lowest = min(branch.mode for branch in data.branches)
        chosen = np.concatenate([numbers for branch, numbers in data.branches.items() if branch.mode == lowest])
        sampled = np.log1p(_SAMPLED_DEPTH * wavelengths[chosen] / top)
        log_speeds = np.log(1.1 * data.speeds[chosen])
        trend = np.linalg.lstsq(np.vander(sampled - sampled.mean(), 2), log_speeds)[0]
        # A mode exists only if the half-space is faster than it is.
        log_vs = trend[1] + max(trend[0], 0.05) * (self.log_depth - sampled.mean())
        self.start = np.append(log_vs, np.full(_LAYERS + 1, np.log(_EXCESS_VP_VS[0])))
        try:
            check_layers(self.layers(self.start)).raise_if_failed()
        except InputError as error:
            raise InputError(f"rock does not suit these speeds, or their unit: {error}") from None

    def starts(self) -> Iterator[np.ndarray]:
        """The trend, and stiff lids on a slow layer. A reversal is seldom found from a start that has none."""
        yield self.start
        log_vs, log_ratio = np.split(self.start, 2)
        slowest = np.log(self.data.speeds.min())
        down = np.linspace(0, 1, _LAYERS + 1)
        for foot in _LID_FEET:
            beneath = np.interp(down, (foot + _SLOW_LAYER, 1), (slowest, log_vs[-1]))
            yield np.append(np.where(down < foot, slowest + _LID_CONTRAST, beneath), log_ratio)

    def layers(self, unknowns: ArrayLike) -> Layer:
        vs, excess = jnp.exp(jnp.reshape(unknowns, (2, -1)))
        if self.rock is None:
            vp, density = vs * (_LEAST_VP_VS + excess), (vs / vs[-1]) ** _DENSITY_EXPONENT
        else:
            vp, density = jnp.broadcast_arrays(*self.rock(vs), vs)[:2]
        return Layer(jnp.asarray(np.diff(self.depth)), vp, vs, density)

    def fit(self, unknowns: np.ndarray) -> Fit:
        def properties(unknowns: Array) -> Array:
            return jnp.stack(self.layers(unknowns)[1:])

        predicted, kernels = self.data.predicted(self.layers(unknowns), self.radius)
        jacobian = np.tensordot(kernels, np.asarray(jax.jacfwd(properties)(unknowns))) / predicted[:, None]
        with np.errstate(invalid="ignore"):  # A step may have made a group speed negative, and is then shortened.
            return Fit(unknowns, np.log(self.data.speeds / predicted), jacobian)

    def precision(self, roughness: float) -> np.ndarray:
        """Of the prior. The speed at the surface is almost free."""
        here, there = np.meshgrid(self.log_depth, self.log_depth)
        walk = 1 + roughness**2 * np.minimum(here, there)
        ratio = _EXCESS_VP_VS[1] ** 2 * np.exp(-np.abs(here - there) / 2)
        return scipy.linalg.block_diag(np.linalg.inv(walk), np.linalg.inv(ratio))


class _Linearised(NamedTuple):
    """The posterior, if the speeds were linear in the unknowns."""

    errors: np.ndarray  # Of ln(speed).
    weights: np.ndarray  # 1 / errors², lessened for outliers.
    precision: np.ndarray
    hessian: np.ndarray
    best: np.ndarray
    least_objective: float
    surprise: float  # -2 ln of the probability of the data.

    def objective(self, problem: Problem, fit: Fit) -> float:
        change = fit.unknowns - problem.start
        return self.weights @ fit.residuals**2 + change @ self.precision @ change

    @staticmethod
    def tuned(problem: Problem, fit: Fit, robust_weights: np.ndarray) -> "_Linearised":
        data = problem.data
        errors = np.full(len(data.speeds), _ERROR[0]) if data.errors is None else data.errors / data.speeds
        weights, target = robust_weights / errors**2, fit.residuals + fit.jacobian @ (fit.unknowns - problem.start)
        normal, pull = fit.jacobian.T @ (weights[:, None] * fit.jacobian), fit.jacobian.T @ (weights * target)

        # With this price for setting points aside, the weights give Student's distribution.
        price = _OUTLIER**2 * np.sum(robust_weights - 1 - np.log(robust_weights))

        def given(logarithms: np.ndarray) -> _Linearised:
            roughness, factor = np.exp(logarithms)
            precision = problem.precision(_ROUGHNESS[0] * roughness)
            hessian = precision + normal / factor**2
            change = np.linalg.solve(hessian, pull / factor**2)
            least = weights @ (target - fit.jacobian @ change) ** 2 / factor**2 + change @ precision @ change
            volume = np.linalg.slogdet(hessian)[1] - np.linalg.slogdet(precision)[1] + len(errors) * np.log(factor**2)
            surprise = least + price + volume + np.sum((logarithms / (_ROUGHNESS[1], _ERROR[1])) ** 2)
            best = problem.start + change
            return _Linearised(factor * errors, weights / factor**2, precision, hessian, best, least, surprise)

        least_factor = _LEAST_ERROR / _ERROR[0] if data.errors is None else 1
        bounds = [(-3, 3), (np.log(least_factor), -np.log(errors.min()))]
        return given(scipy.optimize.minimize(lambda x: given(x).surprise, np.zeros(2), bounds=bounds).x)


def most_probable(problem: Problem) -> tuple[Fit, np.ndarray, np.ndarray]:
    """The best fit, the errors of ln(speed), and the spread of ln Vs."""
    solutions = _distinct([_solved(problem, start) for start in problem.starts()])
    fit, linearised = solutions[0]
    if (misfit := np.median(np.abs(fit.residuals))) > _WORST_FIT:
        raise ConvergenceError(
            f"No profile comes nearer the curve than {misfit:.0%}. Check its wave, kind and mode, and that the periods "
            "are not frequencies."
        )
    # Each solution counts by its probability, with its own variance and its distance from the best.
    odds = [np.exp((linearised.surprise - other.surprise) / 2) for _, other in solutions]
    variances = [np.diag(np.linalg.inv(other.hessian)) + (x.unknowns - fit.unknowns) ** 2 for x, other in solutions]
    return fit, linearised.errors, np.sqrt(np.average(variances, axis=0, weights=odds))[: _LAYERS + 1]


def _solved(problem: Problem, start: np.ndarray) -> tuple[Fit, _Linearised]:
    """A start that leads nowhere only gives an improbable solution, so running out of steps is no failure."""
    fit, weights = problem.fit(start), np.ones(len(problem.data.speeds))
    for _ in range(_MOST_STEPS):
        linearised = _Linearised.tuned(problem, fit, weights)
        before, fit = fit, _stepped(problem, fit, linearised)
        weights = 1 / (1 + (fit.residuals / (_OUTLIER * linearised.errors)) ** 2)
        if np.abs(fit.unknowns - before.unknowns)[: _LAYERS + 1].max() < _SETTLED:
            break
    # The linearised fit may promise more than the steps could reach.
    shortfall = linearised.objective(problem, fit) - linearised.least_objective
    return fit, linearised._replace(surprise=linearised.surprise + shortfall)


def _distinct(solutions: list[tuple[Fit, _Linearised]]) -> list[tuple[Fit, _Linearised]]:
    """The most probable first, and without those that lie within one deviation of a more probable one."""
    kept: list[tuple[Fit, _Linearised]] = []
    for fit, linearised in sorted(solutions, key=lambda solution: solution[1].surprise):
        gaps = ((fit.unknowns - other.unknowns, posterior.hessian) for other, posterior in kept)
        if all(gap @ hessian @ gap > 1 for gap, hessian in gaps):
            kept.append((fit, linearised))
    return kept


def _stepped(problem: Problem, fit: Fit, linearised: _Linearised) -> Fit:
    """Towards the best unknowns, as far as lowers the objective."""
    step = linearised.best - fit.unknowns
    step /= max(np.abs(step[: _LAYERS + 1]).max() / _LONGEST_STEP, 1)
    while np.abs(step).max() > _SETTLED / 2:
        trial = problem.fit(fit.unknowns + step)
        if (
            linearised.objective(problem, trial) < linearised.objective(problem, fit)
            and np.isfinite(trial.jacobian).all()
        ):
            return trial
        step /= 2
    return fit
