"""The multigrid on a grid whose rows are split between devices, so that every line lies on one of them.

The fine levels run on the slabs and exchange halos. The first level that is small enough is gathered, and every device
takes the rest of the cycle on its own copy.
"""

import math
from collections.abc import Sequence
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from ...indexing.internal import AXIS, Slabs
from ._cycle import Cycle, Shapes, halved, most_lines, whole_cycle
from ._levels import Equations, Periodic
from ._plane import Plane, pack, slots_for, take, unpack
from ._split_plane import SplitPlane

_FEW_CELLS = 2**20  # Repeating a level of this size on every device costs about as much as its messages would.


class SplitMultigrid(eqx.Module):
    """As `Multigrid`."""

    _cycle: Cycle
    _slabs: Slabs = eqx.field(static=True)
    is_exact: ClassVar[bool] = False

    def __init__(self, leak: Array, links: Sequence[Array], periodic: Periodic, slabs: Slabs) -> None:
        depth, _, columns = leak.shape
        levels = _split_levels(depth, columns, slabs)
        slots = slots_for(most_lines(levels[0]))
        gathered = {(slabs.used * m, n) for m, n in levels[-1]}

        def build(conductances: list[Array]) -> Cycle:
            plane = SplitPlane(slabs.count(), jnp.int32(columns), slots, jnp.int32(slabs.rows), columns, slabs)
            equations = Equations(plane, tuple(_recoloured(pack(x), slabs) for x in conductances))
            return Cycle(equations, levels, periodic, lambda last: _Gathered(last, gathered, periodic))

        self._cycle = slabs.map(build, slabs.spec(1), slabs.spec())([slabs.split(x, 1) for x in (leak, *links)])
        self._slabs = slabs

    def __call__(self, residual: Array) -> Array:
        slabs = self._slabs

        def on_slab(cycle: Cycle, r: Array) -> Array:
            return unpack(_recoloured(cycle.solve(_recoloured(pack(r), slabs)), slabs), r.shape)

        run = slabs.map(on_slab, (slabs.spec(), slabs.spec(1)), slabs.spec(1))
        return slabs.join(run(self._cycle, slabs.split(residual, 1)), 1)


def _split_levels(depth: int, columns: int, slabs: Slabs) -> list[Shapes]:
    """The shapes that a slab can have on each level, down to the one that is gathered.

    That holds at most an eighth of the grid. Since every device repeats it, a large one is halved on to an eighth of
    a slab, but only while isotropic rock has rows left: a slab of one row must halve its columns whatever the rock,
    which costs iterations.
    """
    levels = [{(slabs.rows, columns)}]
    while (lines := most_lines(levels[-1])) > 1:
        gathered = slabs.used * lines
        out_of_rows = len(levels) > 2 * math.log2(slabs.rows)
        cheap = depth * gathered <= _FEW_CELLS or 8 * gathered <= slabs.rows * columns
        if 8 * gathered <= slabs.size * columns and (cheap or out_of_rows):
            break
        levels.append(halved(levels[-1]))
    return levels


def _recoloured(x: Array, slabs: Slabs) -> Array:
    """Swap the colours of a slab that starts on an odd row."""
    return jnp.where(slabs.first() & 1, jnp.roll(x, x.shape[1] // 2, 1), x) if slabs.rows % 2 else x


class _Gathered(eqx.Module):
    """The cycle from a level that every device holds whole."""

    _cycle: Cycle
    _in_slab: Array  # Where this slab stores each line of the whole. Those of other slabs count as missing.
    _in_whole: Array

    def __init__(self, equations: Equations, shapes: Shapes, periodic: Periodic) -> None:
        slab = equations.plane
        assert isinstance(slab, SplitPlane)
        whole = Plane(lax.psum(slab.rows, AXIS), slab.columns, slots_for(most_lines(shapes)))
        row, column = whole.coordinates()
        self._in_slab = slab.index(jnp.where(row < slab.first_row, slab.rows, row - slab.first_row), column)
        row, column = slab.coordinates()
        self._in_whole = whole.index(jnp.where(row < slab.rows, slab.first_row + row, whole.rows), column)
        self._cycle = whole_cycle(Equations(whole, tuple(map(self._gather, equations.conductances))), shapes, periodic)

    def _gather(self, x: Array) -> Array:
        return lax.psum(take(x, self._in_slab), AXIS)

    def solve(self, r: Array) -> Array:
        return take(self._cycle.solve(self._gather(r)), self._in_whole)
