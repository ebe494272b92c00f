"""The speed of the survey's first wave, and Vp/Vs where it has both."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from ..._exceptions import InputError
from .._domain._domain import Domain
from .._earth import Earth
from .._options import Options
from ._unknown import Unknown, Values
from ._zones import AnyFeatures

_VP_VS_BOUNDS = 1.2, 12.0
_SOFTNESS = 0.04  # A bound begins to act at about this relative distance.


class Velocity(Unknown):
    def __init__(self, domain: Domain, features: AnyFeatures, options: Options) -> None:
        first, *others = domain.velocities.values()
        low, high = bounds_for(domain, options)
        self.blocks = features.blocks("velocity", 1, domain, options)
        vp_vs = None
        if others:
            self.blocks += features.blocks("vp_vs", 0.6, domain, options)
            vp_vs = _Bounded.of(first / others[0], *_VP_VS_BOUNDS)
        slowness = _Bounded.of(1 / first, 1 / high, 1 / low)
        self.change = Partial(_change, features, slowness, vp_vs, jax.device_put(domain.ground))


def bounds_for(domain: Domain, options: Options) -> tuple[float, float]:
    """On the first wave's speed: the user's, or those that suit the medium and the start."""
    start, defaults = next(iter(domain.velocities.values()))[domain.ground], domain.defaults
    least, most = float(start.min()), float(start.max())
    highest = max(min(defaults.faster * most, defaults.fastest), 1.1 * most)
    low, high = options.bounds or (least / defaults.slower, highest)
    if options.model is not None and not low <= least <= most <= high:
        raise InputError(f"model has velocities of {least:g} to {most:g}, outside the bounds {low:g} to {high:g}.")
    return float(low), float(high)


class _Bounded(eqx.Module):
    """A positive field whose logarithm changes freely, until it levels off at a bound.

    A sigmoid would be steep wherever the start is near a bound, which makes the prior wide just there.
    """

    start: Array
    low: Array
    high: Array

    @staticmethod
    def of(start: np.ndarray, low: float, high: float) -> "_Bounded":
        low, high = np.log([low, high])
        margin = min(_SOFTNESS / 8, (high - low) / 4)  # A start on a bound could never leave it.
        inside = np.clip(np.log(start), low + margin, high - margin)
        below, above = (np.log(-np.expm1(-room / _SOFTNESS)) for room in (inside - low, high - inside))
        return _Bounded(*jax.device_put((inside + _SOFTNESS * (below - above), low, high)))

    def changed(self, change: Array) -> Array:
        free = self.start + change
        under, over = (jax.nn.softplus(excess / _SOFTNESS) for excess in (self.low - free, free - self.high))
        return jnp.exp(free + _SOFTNESS * (under - over))


def _change(
    features: AnyFeatures, first: _Bounded, vp_vs: _Bounded | None, ground: Array, values: Values, earth: Earth
) -> Earth:
    slownesses = [first.changed(features.field("velocity", values))]
    if vp_vs is not None:
        slownesses.append(slownesses[0] * vp_vs.changed(features.field("vp_vs", values)))
    by_wave = zip(sorted(earth.slowness), slownesses, strict=True)
    return earth._replace(slowness={wave: jnp.where(ground, slowness, jnp.inf) for wave, slowness in by_wave})
