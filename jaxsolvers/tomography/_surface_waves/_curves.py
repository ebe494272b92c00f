"""From columns of layers to the slowness of each of a survey's surface waves."""

import itertools
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.interpolate import CubicSpline

from ... import dispersion
from ..._backend import Backend
from ..._status import Status
from ._waves import SurfaceWave

# Between the periods at which phase speeds are found, in ln(period). A group speed needs their slope.
_STEPS = {"phase": 0.12, "group": 0.07}
_HALF_DIFFERENCE = 0.02
_LEAST_SLOWNESS = 0.1  # Of a group, over its phase's. A trial model may have a group speed that is negative.


class Layers(NamedTuple):
    """Each has the shape `(columns, layers + 1)`, and ends with the half-space."""

    vp: Array
    vsv: Array  # Which Rayleigh waves feel,
    vsh: Array  # and Love waves.
    density: Array


class _Mode(eqx.Module):
    """One mode's curve, as a spline through a few periods. So its cost does not grow with the measured ones."""

    periods: Array
    to_values: Array  # These two are matrices from ln(phase speed) there, to each wave.
    to_slopes: Array  # By ln(period), and 0 for a phase speed.
    name: str = eqx.field(static=True)
    number: int = eqx.field(static=True)

    @staticmethod
    def of(waves: list[SurfaceWave]) -> "_Mode":
        wanted, is_group = np.log([wave.period for wave in waves]), np.array([wave.kind == "group" for wave in waves])
        knots = np.unique(np.concatenate([wanted + side * _HALF_DIFFERENCE * is_group for side in (-1, 1)]))
        count = math.ceil(np.ptp(knots) / _STEPS["group" if is_group.any() else "phase"]) + 1
        if len(knots) > count + 2 or np.diff(knots).min(initial=1) < _HALF_DIFFERENCE / 2:
            knots = np.linspace(knots[0], knots[-1], count)
        values, slopes = np.ones((len(waves), 1)), np.zeros((len(waves), 1))
        if len(knots) > 1:
            spline = CubicSpline(knots, np.eye(len(knots)))
            values, slopes = spline(wanted), spline(wanted, 1) * is_group[:, None]
        return _Mode(np.exp(knots), values, slopes, waves[0].name.lower(), waves[0].mode)  # type: ignore[arg-type]


class Curves(eqx.Module):
    thickness: Array
    modes: tuple[_Mode, ...]
    radius: float | None = eqx.field(static=True)
    backend: Backend = eqx.field(static=True)

    @staticmethod
    def of(waves: tuple[SurfaceWave, ...], depths: np.ndarray, radius: float, backend: Backend) -> "Curves":
        """For layers between these depths, on a planet of this radius, which may be infinite."""
        modes = tuple(_Mode.of(list(its)) for _, its in itertools.groupby(waves, lambda wave: (wave.name, wave.mode)))
        return Curves(np.diff(depths), modes, radius if radius < math.inf else None, backend)  # type: ignore[arg-type]

    def log_slowness(self, layers: Layers) -> tuple[Array, Status]:
        """With shape `(waves, columns)`."""
        found, status = [], Status()
        for mode in self.modes:
            vs = layers.vsh if mode.name == "love" else layers.vsv
            options: dict[str, Any] = {"wave": mode.name, "mode": mode.number, "radius": self.radius}
            curve = dispersion.velocities(
                mode.periods,
                self.thickness,
                layers.vp,
                vs,
                layers.density,
                backend=self.backend,
                throw=False,
                **options,
            )
            # A mode ends at the half-space's speed. Carried on at that, it draws the fit back to where it exists.
            log_speed = jnp.log(jnp.where(jnp.isnan(curve.phase) & curve.status.ok, vs[:, -1:], curve.phase)).T
            # Without their mean, the speeds lose fewer digits in a slope.
            slope = jnp.matmul(mode.to_slopes, log_speed - log_speed.mean(0), precision="highest")
            value = jnp.matmul(mode.to_values, log_speed, precision="highest")
            found.append(jnp.log(jnp.maximum(1 + slope, _LEAST_SLOWNESS)) - value)
            status &= curve.status
        return jnp.concatenate(found), status
