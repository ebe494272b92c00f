"""Azimuthal anisotropy, xi and eta."""

import jax.numpy as jnp
from jax.tree_util import Partial

from ... import eikonal
from ..._exceptions import InputError
from .._domain._domain import Domain
from .._earth import Earth
from .._options import Options
from ._unknown import Unknown, Values
from ._zones import AnyFeatures

STRONGEST = 0.25  # Of each of xi and eta, which keeps the medium elliptical.


class Anisotropy(Unknown):
    def __init__(self, domain: Domain, features: AnyFeatures, options: Options) -> None:
        if domain.grid.ndim == 2:
            raise InputError("anisotropy is azimuthal, so it needs a 3-D survey.")
        self.blocks = [block for name in ("xi", "eta") for block in features.blocks(name, 0.4, domain, options)]
        self.change = Partial(_change, features)


def _change(features: AnyFeatures, values: Values, earth: Earth) -> Earth:
    shape, start = next(iter(earth.slowness.values())).shape, earth.anisotropy or eikonal.Anisotropy(0.0, 0.0)
    changes = (jnp.broadcast_to(features.field(name, values), shape) for name in ("xi", "eta"))
    xi, eta = (STRONGEST * jnp.tanh(x / STRONGEST) for x in changes)
    return earth._replace(anisotropy=eikonal.Anisotropy(start.xi + xi, start.eta + eta))
