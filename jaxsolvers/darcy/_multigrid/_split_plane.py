"""One device's rows of a level, and the halo of one row that it fetches from each neighbour.

Each slab is halved by itself and keeps its first row, so no line ever moves to another device. The chequerboard runs
on from slab to slab. Halo lines are numbered after the stored ones: the row before the slab, then the row after.
"""

import dataclasses
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ...indexing.internal import AXIS, Slabs
from ._plane import Halo, Plane, take


class SplitHalo(Halo):
    """The lines that a slab sends."""

    _last_row: Array
    _first_row: Array
    _slabs: Slabs = eqx.field(static=True)

    def around(self, x: Array, *, before: bool = True, after: bool = True) -> Array:
        rows = [
            self._slabs.send(take(x, lines), step) if wanted else jnp.zeros((len(x), len(lines)), x.dtype)
            for lines, step, wanted in ((self._last_row, 1, before), (self._first_row, -1, after))
        ]
        return jnp.hstack([x, *rows])

    def of_colour(self, black: bool, slots: int) -> "SplitHalo":
        # Of two lines side by side, the black one is stored later.
        pairs = (lines.reshape(-1, 2) for lines in (self._last_row, self._first_row))
        last, first = (jnp.maximum(pair.max(1) - slots, 0) if black else pair.min(1) for pair in pairs)
        return SplitHalo(last, first, self._slabs)


class SplitPlane(Plane):
    """A slab's rectangle, inside `Slabs.map`. The last slab may have fewer rows than the rest, and idle ones none."""

    full_rows: Array
    most_columns: int = eqx.field(static=True)
    slabs: Slabs = eqx.field(static=True)

    @property
    def first_row(self) -> Array:
        return lax.axis_index(AXIS) * self.full_rows

    @property
    def _width(self) -> int:
        """The room for a row of the halo, which is even so that each colour has half."""
        return 2 * min((self.most_columns + 1) // 2, self.slots - 1)

    def halo(self) -> SplitHalo:
        column = lax.iota(np.int32, self._width)
        last, first = (self.index(row, column) for row in (jnp.maximum(self.rows - 1, 0), jnp.int32(0)))
        return SplitHalo(last, first, self.slabs)

    def turns(self, votes: Array) -> Array:
        return (self.full_rows == 1) | ((self.columns > 1) & (lax.psum(votes, AXIS) > 0))

    def halved(self, turned: Array, slots: int) -> Self:
        full_rows = jnp.where(turned, self.full_rows, (self.full_rows + 1) >> 1)
        return dataclasses.replace(super().halved(turned, slots), full_rows=full_rows)

    def _colour(self, row: Array, column: Array) -> Array:
        return super()._colour(self.first_row + row, column)

    def _reach(self, row: Array, column: Array) -> Array:
        if self.slabs.periodic and self.slabs.used == 1:
            return super()._reach(row, column)
        in_halo = 2 * self.slots + self._width * (row >= 0).astype(np.int32) + column
        return jnp.where((row < 0) | (row == self.rows), in_halo, self.index(row, column))
