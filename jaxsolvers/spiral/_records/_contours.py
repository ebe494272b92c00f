"""Level lines of a field, such as a wave's back or the nodal lines of alternans."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..._arguments import float_type, shaped
from ...grid import Grid
from .._equation._inputs import check_grid, checked_mask


class Contour(eqx.Module):
    """A level line.

    Attributes:
        points: `(edges, 2)`: where the line crosses each edge between two nodes, and NaN if it does not.
        length: The length of the straight pieces that join those points.
    """

    points: Array
    length: Array


def contour(grid: Grid, field: ArrayLike, level: ArrayLike = 0.0, *, where: ArrayLike | None = None) -> Contour:
    """The line on which `field` equals `level`, by marching squares.

    Args:
        grid: Two evenly spaced axes of nodes.
        field: Of `grid.shape`. Nodes where it is not finite are left out.
        level: One number.
        where: A mask of the nodes to use. By default, all.

    Returns:
        A `Contour`, in the grid's coordinates.

    Raises:
        InputError: If the grid or a shape is wrong, or `where` is not a mask.
    """
    check_grid(grid)
    where = np.True_ if where is None else checked_mask("where", where, grid)
    return _contour(grid, shaped("field", field, grid.shape), shaped("level", level, ()), where)


@jax.jit
def _contour(grid: Grid, field: Array, level: Array, where: Array) -> Contour:
    dtype = float_type(field)
    hx, hy = grid.spacing
    known = where & jnp.isfinite(field)
    excess = jnp.where(known, field.astype(dtype) - level.astype(dtype), 0)

    def crossings(start: tuple[slice, ...], end: tuple[slice, ...]) -> tuple[Array, Array]:
        """Whether each edge is crossed, and at what fraction of its length."""
        crossed = known[start] & known[end] & ((excess[start] > 0) != (excess[end] > 0))
        return crossed, excess[start] / jnp.where(crossed, excess[start] - excess[end], 1)

    on_x, s = crossings(np.s_[:-1, :], np.s_[1:, :])
    on_y, t = crossings(np.s_[:, :-1], np.s_[:, 1:])
    x, y = np.meshgrid(*(axis.astype(dtype) for axis in grid.axes), indexing="ij", sparse=True)
    points = [
        jnp.where(crossed[..., None], jnp.stack(jnp.broadcast_arrays(*point), -1), jnp.nan).reshape(-1, 2)
        for crossed, point in ((on_x, (x[:-1] + hx * s, y)), (on_y, (x, y[:, :-1] + hy * t)))
    ]

    # The south, east, north and west sides of every cell: whether crossed, and where within the cell.
    sides = (on_x[:, :-1], s[:, :-1], 0), (on_y[1:], 1, t[1:]), (on_x[:, 1:], s[:, 1:], 1), (on_y[:-1], 0, t[:-1])

    def piece(a: int, b: int) -> Array:
        square = (hx * (sides[a][1] - sides[b][1])) ** 2 + (hy * (sides[a][2] - sides[b][2])) ** 2
        joined = sides[a][0] & sides[b][0] & (square > 0)
        return jnp.where(joined, jnp.sqrt(jnp.where(joined, square, 1)), 0)

    one_way, other_way = piece(0, 1) + piece(2, 3), piece(1, 2) + piece(3, 0)
    saddle = sides[0][0] & sides[1][0] & sides[2][0] & sides[3][0]
    lengths = jnp.where(saddle, jnp.minimum(one_way, other_way), one_way + other_way + piece(0, 2) + piece(1, 3))
    return Contour(jnp.concatenate(points), lengths.sum())
