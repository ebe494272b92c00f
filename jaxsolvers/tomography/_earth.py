"""All that predicted times depend on. Unknowns change it, and data sets read it."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from .. import eikonal
from ._strata._strata import Strata


class Earth(NamedTuple):
    """Positions are in the coordinates of the solver's grid."""

    slowness: dict[str, Array]  # By wave, with inf in the air.
    anisotropy: eikonal.Anisotropy | None
    sources: Array
    receivers: Array
    origin_delays: Any = None  # Per source.
    station_delays: Any = None  # Per wave and receiver.
    radial: Array | None = None  # ln(Vsh / Vsv).
    excess_vp: Array | float = 1.0  # Per layer of surface waves' columns, a factor on the tied Vp/Vs less the least.
    density_exponent: Array | float = 0.0  # There the tied density is multiplied by this power of Vs.
    arrival_delays: Array | float = 0.0  # Per arrival: a teleseism's constant, or an error that others share.
    strata: Strata | None = None  # What `slowness` is made of, if it has interfaces or water.

    @property
    def smooth_slowness(self) -> dict[str, Array]:
        """Without any jumps or water."""
        return self.slowness if self.strata is None else self.strata.background


def polarised(vs: Any, radial: Any, numpy: Any = jnp) -> tuple[Any, Any]:
    """Vsv and Vsh, whose Voigt average is `vs`."""
    vsv = vs * numpy.sqrt(3 / (2 + numpy.exp(2 * radial)))
    return vsv, vsv * numpy.exp(radial)
