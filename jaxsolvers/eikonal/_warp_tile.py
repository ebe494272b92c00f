"""One tile, relaxed in the registers of a warp.

The 32 lanes form a small lattice, and each holds a run of nodes along the first axis. Node (i, j, k) lies in register
(i + j + k) modulo the length of a run, so all its neighbours lie in the registers before and after. The registers are
updated in turn, and each update carries new values one node further along every axis. That works in one direction
only, so each tile is mirrored to face the way that values probably flow. A wrong guess only costs passes.
"""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from .._triton import Warp, where
from ._tiles import MOST_PASSES, Rule, Tiling, strides
from ._upwind import total

Registers = Sequence[Array]


@dataclasses.dataclass(frozen=True)
class Layout:
    """A grid's shape; the lattice of a warp's lanes; and the length of their runs, a power of two."""

    shape: tuple[int, ...]
    lanes: tuple[int, ...]
    run: int

    @property
    def tiling(self) -> Tiling:
        return Tiling(self.shape, (self.lanes[0] * self.run, *self.lanes[1:]))


class WarpTile:
    """A tile with its halo, gathered from `values[member]`."""

    def __init__(
        self,
        layout: Layout,
        warp: Warp,
        rule: Rule,
        fields: Any,
        source: Any,
        values: Any,
        member: Array,
        place: list[Array],
    ) -> None:
        self.layout, self.warp, self.rule, self.source = layout, warp, rule, source
        self.values, self.member = values, member
        self.axes, self.registers = range(len(layout.shape)), range(layout.run)
        self.lane = [(warp.lane >> int(math.log2(s))) & (n - 1) for s, n in zip(strides(layout.lanes), layout.lanes)]
        self.skew = total(self.lane[1:]) & (layout.run - 1)
        self.offsets = [(r - self.skew) & (layout.run - 1) for r in self.registers]  # Of each register, in the run.

        self.heading, self.first = [], []
        for axis, side in enumerate(layout.tiling.tile):
            low, heading = place[axis] * side, jnp.int32(1)
            if source.position is not None:
                beyond_source = low.astype(values.dtype) + (side - 1) / 2 > source.position[axis]
                heading = where(beyond_source, 1, -1) * (1 if rule.outward else -1)
            self.heading.append(heading)
            start = where(heading > 0, low, low + (side - 1))
            self.first.append(start + heading * (side // layout.lanes[axis]) * self.lane[axis])

        self.old = self._gather(values, rule.outside)
        self.halos = [self._halos(axis) for axis in self.axes]

        @functools.cache
        def field(leaf: int, axis: int, side: int) -> Registers:
            return self._gather(refs[leaf], 0, axis, side)

        def read(r: int, axis: int = 0, side: int = 0) -> Any:
            return jax.tree.unflatten(structure, [field(i, axis * abs(side), side)[r] for i in range(len(refs))])

        refs, structure = jax.tree.flatten(fields)
        signs = [heading.astype(values.dtype) for heading in self.heading]
        self.positions = [[i.astype(values.dtype) for i in self._index(offset)] for offset in self.offsets]
        self.nodes = [
            rule.prepare(self.positions[r], functools.partial(read, r), source, signs, warp) for r in self.registers
        ]

    def relax(self) -> Array:
        """Relax and scatter the tile. Returns, in lane 2 × axis + upper, whether that face feeds its neighbour."""
        rule, warp = self.rule, self.warp

        def sweep(carry: tuple[Registers, Array, Array]) -> tuple[Registers, Array, Array]:
            before, _, passes = carry
            now = list(before)
            for r, node in enumerate(self.nodes):
                below, above = ([self._neighbour(now, r, axis, side) for axis in self.axes] for side in (-1, 1))
                now[r] = rule.update(now[r], below, above, node, warp)
            moving = functools.reduce(operator.or_, map(rule.moved, before, now, self.nodes))
            return now, warp.any(moving) & (passes < MOST_PASSES), passes + 1

        new, _, _ = lax.while_loop(lambda carry: carry[1], sweep, (self.old, jnp.array(True), jnp.int32(0)))
        for offset, value in enumerate(self._rotated(new, -1)):
            index = self._index(offset)
            warp.store(self.values, self._address(self.values, index), value, self._inside(index))
        return self._fed(new)

    def _fed(self, new: Registers) -> Array:
        rule, lane = self.rule, self.warp.lane
        moved, bits = list(map(rule.moved, self.old, new, self.nodes)), 0 * lane
        for axis, r in itertools.product(self.axes, self.registers):
            behind, ahead = self._on_face(r, axis, -1), self._on_face(r, axis, 1)
            beyond = jnp.where(ahead, self.halos[axis][1][r], self.halos[axis][0][r])
            feeds = rule.feeds(axis, ahead, new[r], beyond, self.positions[r], self.source, self.nodes[r])
            face = where(ahead == (self.heading[axis] > 0), 2 << 2 * axis, 1 << 2 * axis)
            bits |= where(moved[r] & feeds & (behind | ahead), face, 0)
        return (self.warp.union(bits) >> lane) & 1 != 0

    def _neighbour(self, now: Registers, r: int, axis: int, side: int) -> Array:
        lanes, stride = self.layout.lanes[axis], strides(self.layout.lanes)[axis]
        value, beyond = now[(r + side) % self.layout.run], self.halos[axis][side > 0][r]
        if lanes > 1:
            beyond = self.warp.shift(value, side * stride, lanes * stride, beyond)
        return beyond if axis > 0 else jnp.where(self._ends_run(r, side), beyond, value)

    def _halos(self, axis: int) -> tuple[Registers, Registers]:
        """The values behind the tile and ahead of it. Only the nodes on those faces hold them."""
        run, outside = self.layout.run, self.rule.outside
        if self.layout.lanes[axis] == 1 and axis == 0:
            behind, ahead = ([self._fetch(self.values, self._index(offset), outside)] * run for offset in (-1, run))
            return behind, ahead
        # No lane is on both faces, so one register serves for both.
        first, last = self.lane[axis] == 0, self.lane[axis] == self.layout.lanes[axis] - 1
        if axis == 0:
            halo = [self._fetch(self.values, self._index(where(first, -1, run)), outside, first | last)] * run
            return halo, halo
        both = self._gather(self.values, outside, axis, where(first, -1, 1), first | last)
        return both, both

    def _ends_run(self, r: int, side: int) -> Array:
        return self.offsets[(r + (side > 0)) % self.layout.run] == 0

    def _on_face(self, r: int, axis: int, side: int) -> Array:
        on_face = self.lane[axis] == (self.layout.lanes[axis] - 1 if side > 0 else 0)
        return on_face if axis > 0 else on_face & self._ends_run(r, side)

    def _gather(self, ref: Any, other: float, axis: int = 0, hop: Any = 0, wanted: Array | None = None) -> Registers:
        """For each register, the value `hop` nodes further along an axis."""
        # Read in the order of the run, since neighbouring lanes then share lines of the cache.
        return self._rotated([self._fetch(ref, self._index(i, axis, hop), other, wanted) for i in self.registers], 1)

    def _rotated(self, values: Registers, way: int) -> Registers:
        """From the order of the run to that of the registers, or back if `way` is -1."""
        run = self.layout.run
        for hop in (2**bit for bit in range(int(math.log2(run)))):
            turned = self.skew & hop != 0
            values = [jnp.where(turned, values[(r - way * hop) % run], values[r]) for r in self.registers]
        return values

    def _index(self, offset: Any, axis: int = 0, hop: Any = 0) -> list[Array]:
        index = [self.first[0] + self.heading[0] * offset, *self.first[1:]]
        index[axis] += self.heading[axis] * hop
        return index

    def _inside(self, index: list[Array]) -> Array:
        return functools.reduce(operator.and_, [(i >= 0) & (i < n) for i, n in zip(index, self.layout.shape)])

    def _address(self, ref: Any, index: list[Array]) -> Array:
        size = math.prod(self.layout.shape)
        node = total(i * stride for i, stride in reversed([*zip(index, strides(self.layout.shape))]))
        return node + self.member * size if ref.shape[0] > size else node

    def _fetch(self, ref: Any, index: list[Array], other: float, wanted: Array | None = None) -> Array:
        mask = self._inside(index) if wanted is None else self._inside(index) & wanted
        return self.warp.load(ref, self._address(ref, index), mask, other)
