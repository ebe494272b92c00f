"""The twelve integrals as one kernel, which stores nothing but each tile's sums.

Tiles outside the disc read nothing. The sums are then added in a fixed order, so the result is the same on every run.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._backend import Engine
from ..._kernels import Buffer, Lanes, lanes_for, launch, loop
from ...grid import Grid
from .._equation._sheet import Neighbours, Offset
from .._stepping._euler_kernel import mirrored

_ROWS = 2  # Of a tile, which has a column for each lane.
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
    engine: Engine,
) -> Array:
    """Sum `integrands(grid, nodes, disc, template, state, tendency)`, which sees two fields at these offsets."""
    nx, ny = grid.shape
    columns = lanes_for(engine, state.dtype)
    across = -(-ny // columns)
    tiles = -(-nx // _ROWS) * across

    def kernel(lanes: Lanes, inputs: Sequence[Buffer], sums: Buffer) -> None:
        template, state, tendency, circle = inputs
        tile = lax.div(lanes.program, np.int32(across)), lax.rem(lanes.program, np.int32(across))
        column = tile[1] * columns + lanes.lane
        disc = [lanes.load(circle, k) for k in range(3)]

        def nearest(fields: Buffer, field: int, i: Array, j: Array) -> Array:
            return lanes.load_row(fields, (field * nx + jnp.clip(i, 0, nx - 1)) * ny + jnp.clip(j, 0, ny - 1))

        def extrapolated(fields: Buffer, field: int, i: Array, j: Array) -> Array:
            image = lanes.load_row(fields, (field * nx + mirrored(i, nx)) * ny + mirrored(j, ny))
            return 2 * nearest(fields, field, i, j) - image

        def add_row(down: Array, totals: list[Array]) -> list[Array]:
            row = tile[0] * _ROWS + down

            def near(fields: Buffer) -> list[Neighbours]:
                return [{(i, j): extrapolated(fields, k, row + i, column + j) for i, j in offsets} for k in (0, 1)]

            rates = [nearest(tendency, field, row, column) for field in (0, 1)]
            terms = integrands(grid, (row, column), disc, near(template), near(state), rates)
            return [total + jnp.where((row < nx) & (column < ny), term, 0) for total, term in zip(totals, terms)]

        def summed() -> list[Array]:
            return [lanes.reduce("add", total) for total in loop(_ROWS, add_row, zeros)]

        zeros = [jnp.zeros((), sums.dtype)] * _INTEGRALS
        for k, total in enumerate(lax.cond(_touches(grid, tile, columns, disc), summed, lambda: zeros)):
            lanes.store(sums, k * tiles + lanes.program, total)

    inputs = template, state, tendency, disc
    sums = jax.ShapeDtypeStruct((_INTEGRALS, tiles), state.dtype)
    return launch(kernel, inputs, sums, programs=tiles, name="integrals", lanes=columns).sum(1)


def _touches(grid: Grid, tile: tuple[Array, Array], columns: int, disc: list[Array]) -> Array:
    """Whether the disc covers any of the tile's cells."""
    x_gap, y_gap = (
        jnp.maximum(jnp.abs(origin + h * (n * (number.astype(centre.dtype) + 0.5) - 0.5) - centre) - n * h / 2, 0)
        for number, n, origin, h, centre in zip(tile, (_ROWS, columns), grid.origin, grid.spacing, disc)
    )
    return x_gap**2 + y_gap**2 < disc[2] ** 2
