"""The twelve integrals as one Pallas kernel, which stores nothing but each tile's sums.

Tiles outside the disc read nothing. The sums are then added in a fixed order, so the result is the same on every run.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl

from .. import _triton
from ..grid import Grid
from ._euler_kernel import mirrored
from ._sheet import Near, Offset

_ROWS, _COLUMNS = 8, 32  # Of a tile.
_INTEGRALS = 12


def integrate(
    grid: Grid,
    integrands: Callable[..., list[Array]],
    offsets: list[Offset],
    template: Array,
    state: Array,
    tendency: Array,
    disc: Array,
    *,
    interpret: bool,
) -> Array:
    """Sum `integrands(grid, nodes, disc, template, state, tendency)`, which sees two fields at these offsets."""
    nx, ny = grid.shape
    tiles = pl.cdiv(nx, _ROWS), pl.cdiv(ny, _COLUMNS)

    def kernel(template_ref: Any, state_ref: Any, tendency_ref: Any, disc_ref: Any, sums_ref: Any) -> None:
        tile, disc = (pl.program_id(0), pl.program_id(1)), [disc_ref[k] for k in range(3)]
        slot, touched = tile[0] * tiles[1] + tile[1], _touches(grid, tile, disc)
        thread = lax.iota(np.int32, _ROWS * _COLUMNS)
        row = tile[0] * _ROWS + lax.div(thread, np.int32(_COLUMNS))
        column = tile[1] * _COLUMNS + lax.rem(thread, np.int32(_COLUMNS))

        def nearest(ref: Any, field: int, i: Array, j: Array) -> Array:
            return ref[(field * nx + jnp.clip(i, 0, nx - 1)) * ny + jnp.clip(j, 0, ny - 1)]

        def extrapolated(ref: Any, field: int, i: Array, j: Array) -> Array:
            return 2 * nearest(ref, field, i, j) - ref[(field * nx + mirrored(i, nx)) * ny + mirrored(j, ny)]

        def near(ref: Any) -> list[Near]:
            return [{(i, j): extrapolated(ref, field, row + i, column + j) for i, j in offsets} for field in (0, 1)]

        @pl.when(touched)
        def _() -> None:
            rates = [nearest(tendency_ref, field, row, column) for field in (0, 1)]
            for k, term in enumerate(integrands(grid, (row, column), disc, near(template_ref), near(state_ref), rates)):
                sums_ref[k, slot] = jnp.where((row < nx) & (column < ny), term, jnp.zeros_like(term)).sum()

        @pl.when(~touched)
        def _() -> None:
            for k in range(_INTEGRALS):
                sums_ref[k, slot] = jnp.zeros_like(disc[2])

    outputs = [jax.ShapeDtypeStruct((_INTEGRALS, tiles[0] * tiles[1]), state.dtype)]
    warps = _ROWS * _COLUMNS // 32
    call = _triton.kernel_call(kernel, outputs, grid=tiles, interpret=interpret, name="integrals", warps=warps)
    return call(template.ravel(), state.ravel(), tendency.ravel(), disc)[0].sum(1)


def _touches(grid: Grid, tile: tuple[Array, Array], disc: list[Array]) -> Array:
    """Whether the disc covers any of the tile's cells."""
    x_gap, y_gap = (
        jnp.maximum(jnp.abs(origin + h * (n * (number.astype(centre.dtype) + 0.5) - 0.5) - centre) - n * h / 2, 0)
        for number, n, origin, h, centre in zip(tile, (_ROWS, _COLUMNS), grid.origin, grid.spacing, disc)
    )
    return x_gap**2 + y_gap**2 < disc[2] ** 2
