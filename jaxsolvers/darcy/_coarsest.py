"""Exact solves on the multigrid's last level."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from ._layers import shift
from ._levels import Equations
from ._lines import batches_can_hang
from ._plane import take

_MOST_LINES = 128
_MOST_ENTRIES = 2**23


def is_small(depth: int, lines: int, ring: bool) -> bool:
    """Whether a level of this size is cheaper to solve exactly than to coarsen."""
    if _by_sheets(ring):
        return lines <= _MOST_LINES and depth * lines**2 <= _MOST_ENTRIES
    return depth * lines <= (1300 if jax.default_backend() == "cpu" else 2600)


def _by_sheets(ring: bool) -> bool:
    # Eliminating one sheet after another takes far less arithmetic, but too many steps in a row for a GPU.
    return jax.default_backend() == "cpu" and not ring


class Coarsest(eqx.Module):
    """The inverse of a level's equations. A sheet is the cells at one position along all the lines."""

    _inverse: Array
    _along: Array | None
    _stored: Array
    _numbers: Array

    def __init__(self, equations: Equations, lines: int, ring: bool) -> None:
        plane, line = equations.plane, jnp.arange(lines, dtype=jnp.int32)
        row, column = lax.div(line, plane.columns), lax.rem(line, plane.columns)
        self._stored = plane.index(row, column)
        stored_row, stored_column = plane.coordinates()
        self._numbers = jnp.minimum(stored_row * plane.columns + stored_column, lines)
        leak, along, down, right = take(jnp.stack(equations.conductances), self._stored)
        below = jnp.where(row + 1 == plane.rows, column, line + plane.columns)
        beside = jnp.where(column + 1 == plane.columns, line - column, line + 1)

        def sheet(leak: Array, down: Array, right: Array) -> Array:
            links = (below[:, None] == line) * down[:, None] + (beside[:, None] == line) * right[:, None]
            links += links.T
            # A few roundings' worth of leak keeps every pivot positive. Padding has no links, and solves x = r.
            diagonal = (leak + links.sum(1)) * (1 + 16 * jnp.finfo(leak.dtype).eps)
            return jnp.where(line[:, None] == line, jnp.where(diagonal > 0, diagonal, 1), -links)

        before = shift(along, 0, -1, ring)
        sheets = jax.vmap(sheet)(leak + along + before, down, right)
        inverse_root = jax.custom_batching.sequential_vmap(_inverse_root) if batches_can_hang() else _inverse_root
        if _by_sheets(ring):

            def eliminate(last: Array, this: tuple[Array, Array]) -> tuple[Array, Array]:
                matrix, link = this
                root = inverse_root(matrix - link[:, None] * last * link)
                return (root.T @ root,) * 2

            self._inverse, self._along = lax.scan(eliminate, jnp.zeros_like(sheets[0]), (sheets, before))[1], along
        else:
            same = jnp.eye(len(sheets), dtype=bool)[:, None, :, None]
            links = jnp.roll(same, 1, 2) * (line[:, None, None] == line) * along[..., None, None]
            matrix = same * sheets[:, :, None] - links - links.transpose(2, 3, 0, 1)
            self._inverse, self._along = inverse_root(matrix.reshape(along.size, along.size)), None

    def solve(self, r: Array) -> Array:
        """The x for this r."""
        r = take(r, self._stored)
        if self._along is None:
            x = (self._inverse * (self._inverse * r.ravel()).sum(1)[:, None]).sum(0).reshape(r.shape)
        else:

            def forwards(inflow: Array, this: tuple[Array, Array, Array]) -> tuple[Array, Array]:
                inverse, link, r = this
                y = inverse @ (r + inflow)
                return link * y, y

            def backwards(next_x: Array, this: tuple[Array, Array, Array]) -> tuple[Array, Array]:
                inverse, link, y = this
                return (y + inverse @ (link * next_x),) * 2

            zero = jnp.zeros_like(r[0])
            y = lax.scan(forwards, zero, (self._inverse, self._along, r))[1]
            x = lax.scan(backwards, zero, (self._inverse, self._along, y), reverse=True)[1]
        return take(jnp.pad(x, ((0, 0), (0, 1))), self._numbers)


def _inverse_root(matrix: Array) -> Array:
    """The inverse of the Cholesky factor."""
    factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
    return lax.linalg.triangular_solve(factor, jnp.eye(len(matrix), dtype=matrix.dtype), left_side=True, lower=True)
