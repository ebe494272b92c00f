"""A profile of Vs from a measured curve, by Gauss-Newton steps under a prior whose size the data choose.

ln Vs is a random walk down the logarithm of depth, so layers and steps are allowed, and grow as the resolution fades. The
walk's roughness and the data's error are those under which the data are most probable.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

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

if TYPE_CHECKING:
    import xarray

_LAYERS = 40
_TOP_SCALE, _BOTTOM = 0.25, 0.7  # Of the shortest wavelength, and of the longest.
_SAMPLED_DEPTH = 0.35  # Of a wavelength. The start puts each point's speed there.
# Log-normal priors, as (median, deviation of the logarithm).
_ROUGHNESS = 0.25, 0.5  # The change of ln Vs while the depth grows by a factor of e.
_ERROR = 0.01, 2.0  # As a share of the speed.
_EXCESS_VP_VS = 0.5, 0.7  # Over the least.
_LEAST_VP_VS, _LEAST_ERROR = 1.35, 1e-3
_DENSITY_EXPONENT = 0.25  # Density goes as this power of Vs, as it does of Vp in Gardner's rule.
_OUTLIER = 3.0  # Errors. Beyond, a point loses its weight as in Cauchy's distribution.
_LONGEST_STEP, _SETTLED, _MOST_STEPS = 0.3, 2e-3, 60  # The first two are changes of ln Vs.
_LID_FEET, _LID_CONTRAST = (0.1, 0.2, 0.3, 0.45, 0.6), 0.5  # Shares of the layers, and a step in ln Vs.
_WORST_FIT = 0.1


@dataclasses.dataclass(frozen=True, eq=False)
class Profile:
    """Layers that fit a measured curve. The last is the half-space.

    Attributes:
        depth: Of the top of each layer.
        vs: Its S speed.
        spread: The standard deviation of ln(vs), which is about its relative error.
        vp: Its P speed, which the data hardly constrain.
        density: As `rock` gives it, or else in units of the half-space's.
        periods: Of each measured point.
        measured: Its speed.
        predicted: The speed in these layers.
        errors: Its standard error, as used.
    """

    depth: np.ndarray
    vs: np.ndarray
    spread: np.ndarray
    vp: np.ndarray
    density: np.ndarray
    periods: np.ndarray
    measured: np.ndarray
    predicted: np.ndarray
    errors: np.ndarray

    @property
    def thickness(self) -> np.ndarray:
        """Of each layer but the half-space, as `velocities` takes it."""
        return np.diff(self.depth)

    def to_xarray(self) -> "xarray.Dataset":
        """The layers along `depth`, and the fit along `point`."""
        import xarray

        layers = {name: ("depth", getattr(self, name)) for name in ("vs", "spread", "vp", "density")}
        points = {name: ("point", getattr(self, name)) for name in ("measured", "predicted", "errors")}
        return xarray.Dataset(layers | points, {"depth": self.depth, "period": ("point", self.periods)})


def invert(
    periods: ArrayLike,
    speeds: ArrayLike,
    errors: ArrayLike | None = None,
    *,
    wave: str | Sequence[str] = "rayleigh",
    kind: str | Sequence[str] = "phase",
    mode: int | Sequence[int] = 0,
    rock: Rock | None = None,
    radius: float | None = None,
) -> Profile:
    """Find the Vs of layers, and its spread, from a measured curve. The layers and the start follow from the curve.

    Args:
        periods: Shape `(points,)`, in any order.
        speeds: The measured speed at each.
        errors: Standard errors of the speeds, which are enlarged if no profile fits them. By default they are
            estimated, as one share of each speed.
        wave: "rayleigh" or "love". To invert several curves together, give this, `kind` or `mode` for each point.
        kind: "phase" or "group".
        mode: 0 is the fundamental.
        rock: A function that gives vp and density from vs, such as `brocher`. By default Vp/Vs is unknown too, and
            the spread includes its effect.
        radius: That of the planet, to allow for its curvature.

    Returns:
        The profile, in the units of the periods and speeds.

    Raises:
        InputError: For shapes that do not fit, or values that are not positive.
        ConvergenceError: If no profile comes near the curve.
    """
    problem = _Problem(Measured.of(periods, speeds, errors, wave=wave, kind=kind, mode=mode), rock, radius)
    solutions = [_solved(problem, start) for start in problem.starts()]
    fit, linearised = min(solutions, key=lambda solution: solution[1].surprise)
    if (misfit := np.median(np.abs(fit.residuals))) > _WORST_FIT:
        raise ConvergenceError(
            f"No profile comes nearer the curve than {misfit:.0%}. Check its wave, kind and mode, and that the periods "
            "are not frequencies."
        )
    # Each solution counts by its probability, with its own variance and its distance from the best.
    odds = [np.exp((linearised.surprise - other.surprise) / 2) for _, other in solutions]
    variances = [np.diag(np.linalg.inv(other.hessian)) + (x.unknowns - fit.unknowns) ** 2 for x, other in solutions]
    spread = np.sqrt(np.average(variances, axis=0, weights=odds))[: _LAYERS + 1]
    _, vp, vs, density = (np.asarray(values, float) for values in problem.layers(fit.unknowns))
    data = problem.data
    points = data.periods, data.speeds, data.speeds * np.exp(-fit.residuals), data.speeds * linearised.errors
    return Profile(problem.depth, vs, spread, vp, density, *points)


class _Fit(NamedTuple):
    unknowns: np.ndarray  # ln Vs in each layer, and then ln(Vp/Vs - its least).
    residuals: np.ndarray  # ln(measured / predicted).
    jacobian: np.ndarray


class _Problem:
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
        sampled, log_speeds = np.log1p(_SAMPLED_DEPTH * wavelengths[chosen] / top), np.log(1.1 * data.speeds[chosen])
        trend = np.linalg.lstsq(np.vander(sampled - sampled.mean(), 2), log_speeds)[0]
        # A mode exists only if the half-space is faster than it is.
        log_vs = trend[1] + max(trend[0], 0.05) * (self.log_depth - sampled.mean())
        self.start = np.append(log_vs, np.full(_LAYERS + 1, np.log(_EXCESS_VP_VS[0])))
        try:
            check_layers(self.layers(self.start)).raise_if_failed()
        except InputError as error:
            raise InputError(f"rock does not suit these speeds, or their unit: {error}") from None

    def starts(self) -> Iterator[np.ndarray]:
        """The trend, with a stiff lid of each of several depths. A reversal is seldom found from a start with none."""
        yield self.start
        for foot in _LID_FEET:
            lid = np.append(np.arange(_LAYERS + 1) < foot * _LAYERS, np.zeros(_LAYERS + 1))
            yield self.start + _LID_CONTRAST * lid

    def layers(self, unknowns: ArrayLike) -> Layer:
        vs, excess = jnp.exp(jnp.reshape(unknowns, (2, -1)))
        if self.rock is None:
            vp, density = vs * (_LEAST_VP_VS + excess), (vs / vs[-1]) ** _DENSITY_EXPONENT
        else:
            vp, density = jnp.broadcast_arrays(*self.rock(vs), vs)[:2]
        return Layer(jnp.asarray(np.diff(self.depth)), vp, vs, density)

    def fit(self, unknowns: np.ndarray) -> _Fit:
        def properties(unknowns: Array) -> Array:
            return jnp.stack(self.layers(unknowns)[1:])

        predicted, kernels = self.data.predicted(self.layers(unknowns), self.radius)
        jacobian = np.tensordot(kernels, np.asarray(jax.jacfwd(properties)(unknowns))) / predicted[:, None]
        with np.errstate(invalid="ignore"):  # A step may have made a group speed negative, and is then shortened.
            return _Fit(unknowns, np.log(self.data.speeds / predicted), jacobian)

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

    def objective(self, problem: _Problem, fit: _Fit) -> float:
        change = fit.unknowns - problem.start
        return self.weights @ fit.residuals**2 + change @ self.precision @ change

    @staticmethod
    def most_probable(problem: _Problem, fit: _Fit, robust_weights: np.ndarray) -> "_Linearised":
        data = problem.data
        errors = np.full(len(data.speeds), _ERROR[0]) if data.errors is None else data.errors / data.speeds
        weights, target = robust_weights / errors**2, fit.residuals + fit.jacobian @ (fit.unknowns - problem.start)
        normal, pull = fit.jacobian.T @ (weights[:, None] * fit.jacobian), fit.jacobian.T @ (weights * target)

        def given(logarithms: np.ndarray) -> _Linearised:
            roughness, factor = np.exp(logarithms)
            precision = problem.precision(_ROUGHNESS[0] * roughness)
            hessian = precision + normal / factor**2
            change = np.linalg.solve(hessian, pull / factor**2)
            least = weights @ (target - fit.jacobian @ change) ** 2 / factor**2 + change @ precision @ change
            volume = np.linalg.slogdet(hessian)[1] - np.linalg.slogdet(precision)[1] + len(errors) * np.log(factor**2)
            surprise = least + volume + np.sum((logarithms / (_ROUGHNESS[1], _ERROR[1])) ** 2)
            best = problem.start + change
            return _Linearised(factor * errors, weights / factor**2, precision, hessian, best, least, surprise)

        least_factor = _LEAST_ERROR / _ERROR[0] if data.errors is None else 1
        bounds = [(-3, 3), (np.log(least_factor), -np.log(errors.min()))]
        return given(scipy.optimize.minimize(lambda x: given(x).surprise, np.zeros(2), bounds=bounds).x)


def _solved(problem: _Problem, start: np.ndarray) -> tuple[_Fit, _Linearised]:
    """A start that leads nowhere only gives an improbable solution, so running out of steps is no failure."""
    fit, weights = problem.fit(start), np.ones(len(problem.data.speeds))
    for _ in range(_MOST_STEPS):
        linearised = _Linearised.most_probable(problem, fit, weights)
        before, fit = fit, _stepped(problem, fit, linearised)
        weights = 1 / (1 + (fit.residuals / (_OUTLIER * linearised.errors)) ** 2)
        if np.abs(fit.unknowns - before.unknowns)[: _LAYERS + 1].max() < _SETTLED:
            break
    # The linearised fit may promise more than the steps could reach.
    shortfall = linearised.objective(problem, fit) - linearised.least_objective
    return fit, linearised._replace(surprise=linearised.surprise + shortfall)


def _stepped(problem: _Problem, fit: _Fit, linearised: _Linearised) -> _Fit:
    """Towards the best unknowns, as far as lowers the objective."""
    step = linearised.best - fit.unknowns
    step /= max(np.abs(step[: _LAYERS + 1]).max() / _LONGEST_STEP, 1)
    while np.abs(step).max() > _SETTLED / 2:
        trial = problem.fit(fit.unknowns + step)
        if linearised.objective(problem, trial) < linearised.objective(problem, fit) and np.isfinite(trial.jacobian).all():
            return trial
        step /= 2
    return fit
