"""Where each line of cells is stored on one level of the multigrid.

A level is a rectangle of lines, coloured as a chequerboard. Its arrays are (position along the line, line), with the
red lines first and then the black ones. Counting along the rows, lines 2m and 2m + 1 always differ in colour, so each
takes slot m of its own colour. Slots left over hold zeros, and the last red one stands for any line that is missing.
"""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def take(x: Array, lines: Array | np.ndarray) -> Array:
    """The given lines of an array."""
    return x.at[..., lines].get(mode="promise_in_bounds", wrap_negative_indices=False)


def slots_for(lines: int) -> int:
    """The room that one colour needs among this many lines, with a slot to spare."""
    return (lines + 1) // 2 + 1


def resized(x: Array, slots: int) -> Array:
    """The same lines, with this much room for each colour."""
    return _padded(x.reshape(len(x), 2, -1), slots).reshape(len(x), -1)


def pack(x: Array) -> Array:
    """Store an array laid out as (position along the line, row, column)."""
    order = np.full(2 * slots_for(x[0].size), -1, np.int32)
    order[_stored(*x.shape[1:])] = np.arange(x[0].size)
    return jnp.where(order >= 0, take(x.reshape(len(x), -1), np.maximum(order, 0)), 0)


def unpack(x: Array, shape: tuple[int, ...]) -> Array:
    """The inverse of `pack`."""
    return take(x, _stored(*shape[1:])).reshape(shape)


def _stored(rows: int, columns: int) -> np.ndarray:
    number = np.arange(rows * columns, dtype=np.int32)
    return np.add(*np.divmod(number, columns)) % 2 * slots_for(rows * columns) + number // 2


def _padded(x: Array, length: int) -> Array:
    return lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0)] * (x.ndim - 1) + [(0, length - x.shape[-1], 0)])


class Plane(eqx.Module):
    """One level's rectangle. Its sides are traced, because the rock decides which one each level halves."""

    rows: Array
    columns: Array
    slots: int = eqx.field(static=True)

    def coordinates(self) -> tuple[Array, Array]:
        """The row and column of every stored line. Padding lies beyond the last row."""
        black = (lax.iota(np.int32, 2 * self.slots) >= self.slots).astype(np.int32)
        first = 2 * (lax.iota(np.int32, 2 * self.slots) - black * self.slots)
        row = lax.div(first, self.columns)
        column = first - row * self.columns
        column += (row + column + black) & 1
        return row + (column == self.columns), column * (column < self.columns)

    def index(self, row: Array, column: Array) -> Array:
        """Where these lines are stored."""
        stored = ((row + column) & 1) * self.slots + ((row * self.columns + column) >> 1)
        return jnp.where((row < self.rows) & (column < self.columns), stored, self.slots - 1)

    def neighbours(self, turned: Array | bool = False) -> Array:
        """For every stored line, those in the next and previous row, then column; columns first if `turned`."""
        row, column = self.coordinates()
        steps = np.array([[1], [-1], [0], [0]], np.int32), np.array([[0], [0], [1], [-1]], np.int32)

        def wrapped(at: Array, count: Array) -> Array:
            return at + count * (at < 0) - count * (at == count)

        to_row = wrapped(row + jnp.where(turned, steps[1], steps[0]), self.rows)
        to_column = wrapped(column + jnp.where(turned, steps[0], steps[1]), self.columns)
        return jnp.where(row < self.rows, self.index(to_row, to_column), self.slots - 1)
