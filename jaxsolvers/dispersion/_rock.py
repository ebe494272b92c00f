"""Ties of the P speed and the density to the S speed, which is nearly all that surface waves measure."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

Rock = Callable[[Array], tuple[Array, Array]]  # From vs to vp and density.

_VP_BY_VS = -0.0251, 0.2683, -0.8206, 2.0947, 0.9409
_DENSITY_BY_VP = 0.000106, -0.0043, 0.0671, -0.4721, 1.6612, 0.0
_FASTEST_VS, _FASTEST_VP = 4.5, 8.5  # In the regressions.
_FASTER_THAN_ANY_ROCK = 8.0


def brocher(vs: ArrayLike) -> tuple[Array, Array]:
    """Vp and density of crustal rock, from Vs, by Brocher's (2005) regressions.

    Args:
        vs: In km/s, of any shape. Rock beyond the regressions' range keeps the Vp/Vs and the density of its end.

    Returns:
        Vp in km/s and density in g/cm³, with that shape. Where `vs` is above 8, as speeds in m/s are, both are NaN.
    """
    speed = 1.0 * jnp.asarray(vs)
    speed *= jnp.where(speed > _FASTER_THAN_ANY_ROCK, jnp.nan, 1)
    within = jnp.where(speed > _FASTEST_VS, _FASTEST_VS, speed)
    vp = jnp.polyval(jnp.array(_VP_BY_VS, speed.dtype), within) * jnp.where(speed > within, speed / _FASTEST_VS, 1)
    return vp, jnp.polyval(jnp.array(_DENSITY_BY_VP, speed.dtype), jnp.minimum(vp, _FASTEST_VP))
