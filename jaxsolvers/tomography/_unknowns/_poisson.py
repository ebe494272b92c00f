"""How far Vp/Vs lies from its default tie, by depth. Surface waves say little of it, but it adds to the spread."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from .._earth import Earth
from .._surface_waves._columns import Columns
from ._unknown import Block, Unknown, Values

_NAME = "Poisson's ratio"
_TERMS = 3  # Cosines down the layers.


class PoissonsRatio(Unknown):
    def __init__(self, columns: Columns) -> None:
        down = np.linspace(0, np.pi, len(columns.curves.thickness) + 1)
        shapes = np.cos(down[:, None] * np.arange(_TERMS)) / (1 + np.arange(_TERMS))
        self.blocks = [Block(_NAME, _TERMS, columns.rock.doubt)]
        self.change = Partial(_change, jax.device_put(shapes))


def _change(shapes: Array, values: Values, earth: Earth) -> Earth:
    return earth._replace(excess_vp=jnp.exp((shapes * values[_NAME]).sum(1)))
