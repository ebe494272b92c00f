"""The twelve integrals as one Pallas kernel, which stores nothing but each tile's sums.

Those are then added in a fixed order, so the result is the same on every run.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl

from .. import _triton
from ._euler_kernel import mirrored
from ._sheet import Near, Offset

_TILE = 512
_WARPS = 8
_INTEGRALS = 12


def integrate(
    integrands: Callable[..., list[Array]],
    offsets: list[Offset],
    template: Array,
    state: Array,
    tendency: Array,
    disc: Array,
    *,
    interpret: bool,
) -> Array:
    """Sum `integrands(nodes, disc, template, state, tendency)`, which sees the first two fields at these offsets."""
    _, nx, ny = state.shape
    tiles = pl.cdiv(nx * ny, _TILE)

    def kernel(template_ref: Any, state_ref: Any, tendency_ref: Any, disc_ref: Any, sums_ref: Any) -> None:
        tile = pl.program_id(0)
        number = tile * _TILE + lax.iota(np.int32, _TILE)
        node = jnp.minimum(number, nx * ny - 1)
        row, column = lax.div(node, np.int32(ny)), lax.rem(node, np.int32(ny))

        def read(ref: Any, field: int, i: Array, j: Array) -> Array:
            return ref[(field * nx + i) * ny + j]

        def extrapolated(ref: Any, field: int, i: Array, j: Array) -> Array:
            nearest = read(ref, field, jnp.clip(i, 0, nx - 1), jnp.clip(j, 0, ny - 1))
            return 2 * nearest - read(ref, field, mirrored(i, nx), mirrored(j, ny))

        def near(ref: Any) -> list[Near]:
            return [{(i, j): extrapolated(ref, field, row + i, column + j) for i, j in offsets} for field in (0, 1)]

        rates = [read(tendency_ref, field, row, column) for field in (0, 1)]
        terms = integrands((row, column), [disc_ref[k] for k in range(3)], near(template_ref), near(state_ref), rates)
        for k, term in enumerate(terms):
            sums_ref[k, tile] = jnp.where(number < nx * ny, term, jnp.zeros_like(term)).sum()

    outputs = [jax.ShapeDtypeStruct((_INTEGRALS, tiles), state.dtype)]
    call = _triton.kernel_call(kernel, outputs, grid=(tiles,), interpret=interpret, name="integrals", warps=_WARPS)
    return call(template.ravel(), state.ravel(), tendency.ravel(), disc)[0].sum(1)
