"""How far Vp/Vs and the density lie from their ties to Vs. That adds to the spread."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from .._earth import Earth
from .._surface_waves._columns import Columns
from ._unknown import Block, Unknown, Values

_VP_VS, _DENSITY = "Poisson's ratio", "density"
_TERMS = 3  # Cosines down the layers.


class RockTies(Unknown):
    def __init__(self, columns: Columns, has_vp: bool) -> None:
        """If body waves give Vp, only the density is in doubt.

        A single mode cannot tell a tie from Vs. A fit would bend the tie only to keep Vs nearer its start.
        """
        down = np.linspace(0, np.pi, len(columns.curves.thickness) + 1)
        shapes = np.cos(down[:, None] * np.arange(_TERMS)) / (1 + np.arange(_TERMS))
        doubt = columns.rock.doubt
        blocks = (
            Block(_VP_VS, _TERMS, 0 if has_vp else doubt.vp_vs, is_assumed=len(columns.curves.modes) == 1),
            Block(_DENSITY, 1, doubt.density, is_assumed=True),
        )
        self.blocks = [block for block in blocks if block.deviation]
        self.change = Partial(_change, jax.device_put(shapes))


def _change(shapes: Array, values: Values, earth: Earth) -> Earth:
    if _VP_VS in values:
        earth = earth._replace(excess_vp=jnp.exp((shapes * values[_VP_VS]).sum(1)))
    return earth._replace(density_exponent=values.get(_DENSITY, 0.0))
