"""Radial anisotropy: ln(Vsh / Vsv). Its prior's size is estimated, so it stays near zero unless the picks need it."""

import jax.numpy as jnp
from jax.tree_util import Partial

from .._domain._domain import Domain
from .._earth import Earth
from .._options import Options
from ._unknown import Unknown, Values
from ._zones import AnyFeatures

_STRONGEST = 0.3


class RadialAnisotropy(Unknown):
    def __init__(self, domain: Domain, features: AnyFeatures, options: Options) -> None:
        self.blocks = features.blocks("radial", 0.4, domain, options)
        self.change = Partial(_change, features)


def _change(features: AnyFeatures, values: Values, earth: Earth) -> Earth:
    change = jnp.broadcast_to(features.field("radial", values), earth.slowness["S"].shape)
    start = 0.0 if earth.radial is None else earth.radial
    return earth._replace(radial=start + _STRONGEST * jnp.tanh(change / _STRONGEST))
