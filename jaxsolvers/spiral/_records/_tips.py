"""The tips of spirals: the points where the zero lines of two fields cross."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from ..._arguments import float_type, shaped, whole
from ...grid import Grid
from .._equation._inputs import check_grid
from .._equation._medium import levels_of_tips
from .._equation._reactions import Pair
from .._equation._right_side import Equation
from .._equation._sheet import Neighbours, Offset, Sheet, coordinates

_CORNERS = (0, 0), (1, 0), (1, 1), (0, 1)  # Of a cell, anticlockwise.


class Tips(eqx.Module):
    """Tips in a fixed number of slots, those nearest the middle of the grid first. A run adds a leading axis of time.

    Attributes:
        position: `(slots, 2)`, NaN in an empty slot.
        chirality: 1 for a spiral that turns anticlockwise, -1 for clockwise, and 0 in an empty slot.
        orientation: The direction of grad u at the tip, in radians anticlockwise from the x axis.
        count: How many tips there are, which may be more than the slots.
    """

    position: Array
    chirality: Array
    orientation: Array
    count: Array


def find_tips(grid: Grid, first: ArrayLike, second: ArrayLike, *, tips: int = 8) -> Tips:
    """The points where both fields, interpolated bilinearly, are zero. Their positions are differentiable.

    These are the phase singularities. Two opposite tips within one cell cancel.

    Args:
        grid: Two evenly spaced axes of nodes.
        first: `u - u_tip`, of `grid.shape`.
        second: `v - v_tip` or `-u_t`, of the same shape.
        tips: The most to locate.

    Returns:
        A `Tips`, whose `position` is `(tips, 2)` in the grid's coordinates.

    Raises:
        InputError: If the grid or a shape is wrong, or `tips` is not a positive whole number.
    """
    check_grid(grid)
    pair = shaped("first", first, grid.shape), shaped("second", second, grid.shape)
    return _find_tips(Sheet(grid), pair, whole("tips", tips, 1))


@functools.partial(jax.jit, static_argnames="slots")
def _find_tips(sheet: Sheet, pair: Pair, slots: int) -> Tips:
    dtype = float_type(*pair)
    return locate_tips(sheet, (pair[0].astype(dtype), pair[1].astype(dtype)), slots)


def locate_tips(
    sheet: Sheet, pair: Pair, slots: int, *, tissue: Array | None = None, near: Array | tuple[float, float] = (0, 0)
) -> Tips:
    """The tips of stored fields, in order of distance from the point `near`, which is measured from the middle."""
    grid, dtype = sheet.grid, pair[0].dtype
    row, column = sheet.indices()
    x, y = coordinates(grid, sheet.indices(), dtype)
    hx, hy = grid.spacing
    winding = _winding(*(sheet.neighbours(lax.stop_gradient(field), _CORNERS) for field in pair))
    holds_tip = (winding != 0) & (row < grid.shape[0] - 1) & (column < grid.shape[1] - 1)
    if tissue is not None:
        holds_tip &= sum(sheet.neighbours(tissue.astype(dtype), _CORNERS).values()) == 4
    distance = lax.stop_gradient((x + hx / 2 - near[0]) ** 2 + (y + hy / 2 - near[1]) ** 2)
    cells, found = _nearest(jnp.where(holds_tip, distance, jnp.inf), row * grid.shape[1] + column, slots)

    i, j = jnp.divmod(jnp.where(found, cells, 0), grid.shape[1])
    di, dj = np.array(_CORNERS, np.int32).T[:, :, None]
    # Empty slots get a harmless cell to solve, which keeps NaN out of gradients.
    f, g = (
        jnp.where(found, sheet.sample(field, i + di, j + dj), (d - 0.5).astype(dtype))
        for field, d in zip(pair, (di, dj))
    )
    s, t = _common_root(f, g)
    (f_s, f_t), (g_s, g_t) = _slopes(f, s, t), _slopes(g, s, t)
    position = jnp.stack([grid.origin[0] + (i + s) * hx, grid.origin[1] + (j + t) * hy], axis=-1)
    return Tips(
        jnp.where(found[:, None], position, jnp.nan),
        jnp.where(found, jnp.sign(f_t * g_s - f_s * g_t), 0).astype(np.int32),
        jnp.where(found, jnp.arctan2(f_t / hy, f_s / hx), jnp.nan),
        holds_tip.sum(dtype=np.int32),
    )


def tip_fields(equation: Equation, state: Pair) -> Pair:
    """The two fields that vanish at the medium's tips. v lags behind u, so -u_t can stand in for it."""
    u_level, v_level = levels_of_tips(equation.medium)
    return state[0] - u_level, -equation.tendency(state)[0] if v_level is None else state[1] - v_level


def _winding(f: Neighbours, g: Neighbours) -> Array:
    """How often (f, g) circles zero on the way round each cell: the signed crossings of f = 0 where g > 0.

    Two cells make the same decision about the side that they share, so a tip on a side or a node is counted once.
    """

    def crossing(a: Offset, b: Offset) -> Array:
        rise = (f[b] > 0).astype(np.int32) - (f[a] > 0).astype(np.int32)
        return jnp.where(jnp.abs(f[a]) * g[b] > -jnp.abs(f[b]) * g[a], rise, 0)

    return crossing((0, 0), (1, 0)) + crossing((1, 0), (1, 1)) - crossing((0, 1), (1, 1)) - crossing((0, 0), (0, 1))


def _nearest(distance: Array, numbers: Array, slots: int) -> tuple[Array, Array]:
    """The numbers of the cells with the least finite distances, and whether there was one for each slot."""

    def take_one(remaining: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        least = remaining.min()
        number = jnp.where(remaining == least, numbers, -1).max()
        return jnp.where(numbers == number, jnp.inf, remaining), (number, least < jnp.inf)

    return lax.scan(take_one, distance, length=slots)[1]


def _slopes(corners: Array, s: Array | float, t: Array | float) -> Pair:
    """The derivatives of the bilinear function with these corner values, at (s, t) in the unit square."""
    twist = corners[0] - corners[1] + corners[2] - corners[3]
    return corners[1] - corners[0] + twist * t, corners[3] - corners[0] + twist * s


def _common_root(f: Array, g: Array) -> Pair:
    """The root of two bilinear functions that lies in the unit square."""

    def divide(top: Array, bottom: Array) -> Array:
        return jnp.where(bottom == 0, 2, top / jnp.where(bottom == 0, 1, bottom))  # 2 is outside the square.

    # At a given s both are straight lines in t, whose roots agree where a s² + b s + c = 0.
    f, g = f / jnp.abs(f).max(0), g / jnp.abs(g).max(0)
    (f_s, f_t), (g_s, g_t) = _slopes(f, 0.0, 0.0), _slopes(g, 0.0, 0.0)
    f_st, g_st = f[2] - f[1] - f_t, g[2] - g[1] - g_t
    a = f_s * g_st - g_s * f_st
    b = f[0] * g_st + f_s * g_t - g[0] * f_st - g_s * f_t
    c = f[0] * g_t - g[0] * f_t
    discriminant = b * b - 4 * a * c
    root = jnp.where(discriminant > 0, jnp.sqrt(jnp.where(discriminant > 0, discriminant, 1)), 0)
    q = -(b + jnp.where(b < 0, -root, root)) / 2  # This form has no cancellation when the fields are nearly linear.
    s = jnp.stack([divide(c, q), divide(q, a)])
    f_rise, g_rise = f_t + f_st * s, g_t + g_st * s
    t = divide(-(f[0] + f_s * s) * f_rise - (g[0] + g_s * s) * g_rise, f_rise**2 + g_rise**2)
    outside = jnp.maximum(jnp.abs(s - 0.5), jnp.abs(t - 0.5))
    first = outside[0] <= outside[1]
    return jnp.where(first, s[0], s[1]), jnp.where(first, t[0], t[1])
