"""From an inversion's parameters to velocities and anisotropy. Every parameter has a unit Gaussian prior."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .. import eikonal, inverse
from .._exceptions import InputError
from ._domain import Domain
from ._options import Options

_WIDTHS_IN_CELLS = (0.6, 2.0, 8.0)
_VP_VS_BOUNDS = (1.2, 12.0)
_MOST_ANISOTROPY = 0.25  # Of each of xi and eta, which keeps the medium elliptical.
_RELATIVE_DEVIATIONS = {"slowness": 1.0, "vp_vs": 0.6, "xi": 0.4, "eta": 0.4}


class Model(eqx.Module):
    log_slowness: Array  # At the start, of the survey's first wave.
    log_bounds: Array
    log_vp_vs: Array | None
    ground: Array
    freedom: Array  # The depth taper.
    priors: tuple[Any, ...]  # Their fields add up.
    anisotropic: bool = eqx.field(static=True)

    def zeros(self) -> dict[str, Any]:
        names = ["slowness"] + ["vp_vs"] * (self.log_vp_vs is not None) + ["xi", "eta"] * self.anisotropic
        return {name: tuple(prior.zeros() for prior in self.priors) for name in names}

    def slownesses(self, parameters: dict[str, Any]) -> list[Array]:
        """Per wave, with inf in the air."""
        logs = [inverse.bounded(self.log_slowness, self._change(parameters, "slowness"), *self.log_bounds)]
        if self.log_vp_vs is not None:
            low, high = np.log(_VP_VS_BOUNDS).tolist()
            logs.append(logs[0] + inverse.bounded(self.log_vp_vs, self._change(parameters, "vp_vs"), low, high))
        return [jnp.where(self.ground, jnp.exp(log), jnp.inf) for log in logs]

    def anisotropy(self, parameters: dict[str, Any]) -> eikonal.Anisotropy | None:
        if not self.anisotropic:
            return None
        changes = (self._change(parameters, name) / _MOST_ANISOTROPY for name in ("xi", "eta"))
        return eikonal.Anisotropy(*(_MOST_ANISOTROPY * jnp.tanh(change) for change in changes))

    def _change(self, parameters: dict[str, Any], name: str) -> Array:
        fields = [prior.field(noise) for prior, noise in zip(self.priors, parameters[name], strict=True)]
        return _RELATIVE_DEVIATIONS[name] * self.freedom * sum(fields[1:], fields[0])


@dataclasses.dataclass(frozen=True)
class ModelChoices:
    widths: tuple[float, ...]
    deviation: float
    bounds: tuple[float, float]


def build_model(
    domain: Domain, velocities: list[np.ndarray], relative_misfit: float, options: Options
) -> tuple[Model, ModelChoices]:
    """`velocities` is the start for each wave, and `relative_misfit` how far a plain gradient is from the picks."""
    start, earthquakes = velocities[0], domain.vertical == 0
    least, most = start[domain.ground].min(), start[domain.ground].max()
    # Loose soil can be many times slower than the mean surface; rock is seldom far faster than the fastest start.
    low, high = options.bounds or ((least / 3, most * 1.6) if earthquakes else (least / 10, most * 3))
    if options.model is not None and not low <= least <= most <= high:
        raise InputError(f"model has velocities of {least:g} to {most:g}, outside the bounds {low:g} to {high:g}.")
    log_vp_vs = (
        None if len(velocities) == 1 else jax.device_put(_within(np.log(start / velocities[1]), *np.log(_VP_VS_BOUNDS)))
    )
    log_bounds = -np.log([high, low])

    # A path averages over many features, so the model varies by several times the share that the times do.
    deviation = float(np.clip(3 * relative_misfit, 0.03, 0.6))
    horizontal, vertical = domain.cell
    widths = tuple(options.widths or horizontal * np.array(_WIDTHS_IN_CELLS))
    flatness = vertical / horizontal if earthquakes else 1.0 if domain.between_boreholes else 0.5
    priors: list[Any] = []
    if options.inversion_grid is not None and not options.layered:
        priors.append(
            inverse.StaggeredPrior(domain.grid, domain.per_axis(*options.inversion_grid), deviation=deviation)
        )
    elif not options.layered:
        scales = [domain.per_axis(width, flatness * width) for width in widths]
        priors.append(inverse.GaussianPrior(domain.grid, scales, deviation=deviation))
    if earthquakes or options.layered:
        layers = [domain.per_axis(1e4 * horizontal * max(domain.grid.shape), k * vertical) for k in (1, 4)]
        priors.append(inverse.GaussianPrior(domain.grid, layers, deviation=deviation / (1 if options.layered else 2)))

    freedom = np.ones(())
    if options.depth_taper is not None:
        freedom = depth_taper(domain.depth, options.depth_taper)
    log_slowness = jax.device_put(_within(-np.log(start), *log_bounds))
    arrays = log_slowness, jax.device_put(log_bounds), log_vp_vs, jax.device_put(domain.ground), jax.device_put(freedom)
    choices = ModelChoices(tuple(map(float, widths)), deviation, (float(low), float(high)))
    return Model(*arrays, tuple(priors), options.anisotropy), choices


def depth_taper(depth: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    """0 above the span, 1 below it, and half a cosine between."""
    return (1 - np.cos(np.interp(depth, span, (0, np.pi)))) / 2


def _within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """A start on a bound could never leave it."""
    return np.clip(values, low + 1e-3 * (high - low), high - 1e-3 * (high - low))
