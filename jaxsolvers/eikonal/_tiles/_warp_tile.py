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
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._backend import Engine
from ..._kernels import Buffer, Lanes
from .._metrics._grading import node_index
from .._stencil._upwind import total
from ._kernel import Level, Message, Work, faces, headings
from ._scheduler import activation, release, was_activated
from ._tiling import MOST_PASSES, Update, strides

Registers = Sequence[Array]


def _choose(condition: Array, if_true: int, if_false: int) -> Array:
    """An int32, even where JAX's integers have 64 bits."""
    return jnp.where(condition, np.int32(if_true), np.int32(if_false))


@dataclasses.dataclass(frozen=True)
class WarpTiles:
    """See `_tiles_kernel.Visitor`. It holds the lattice of the lanes, and the length of their runs.

    All are powers of two, and only the first axis may have a single lane.
    """

    lanes: tuple[int, ...]
    run: int
    engine: ClassVar[Engine] = "pallas"

    @property
    def tile(self) -> tuple[int, ...]:
        return self.lanes[0] * self.run, *self.lanes[1:]

    def take_turns(self, level: Level, work: Work, values: Buffer, tile: Array, listed: Array) -> list[Message]:
        """Lanes 2a and 2a + 1 look after the lower and the upper neighbour along axis a."""
        warp, schedule = level.lanes, level.schedule
        member, place = work.tiling.locate(tile)
        beyond = faces(work.tiling, tile, place)
        turn = warp.load(schedule.turns, tile)
        heading = headings([warp.load(schedule.visited, other, there, -1) for other, there in beyond])
        source = jax.tree.map(lambda numbers: warp.load(numbers, member), work.sources)

        def visit() -> Array:
            warp.store(schedule.visited, tile, level.number)
            return _WarpTile(self, warp, work, source, values, member, place, heading).relax()

        activated = lax.cond(was_activated(turn), visit, lambda: np.int32(0))
        neighbour, exists = tile, jnp.array(False)
        for face, (other, there) in enumerate(beyond):
            neighbour = jnp.where(warp.lane == face, other, neighbour)
            exists = exists | (warp.lane == face) & there
        return [
            Message(
                neighbour, jnp.where(exists, activation((activated >> warp.lane) & 1) + release(turn, warp.lane), 0)
            )
        ]


class _WarpTile:
    """A tile with its halo, gathered from `values[member]`."""

    def __init__(
        self,
        layout: WarpTiles,
        warp: Lanes,
        work: Work,
        source: Any,
        values: Buffer,
        member: Array,
        place: list[Array],
        heading: list[Array],
    ) -> None:
        self.layout, self.warp, self.rule, self.source = layout, warp, work.rule, source
        self.shape, self.heading = work.tiling.shape, heading
        self.values = values.after(member * math.prod(self.shape))
        self.axes, self.registers = range(len(place)), range(layout.run)
        self.lane = [(warp.lane >> int(math.log2(s))) & (n - 1) for s, n in zip(strides(layout.lanes), layout.lanes)]
        self.skew = total(self.lane[1:]) & (layout.run - 1)
        self.offsets = [(r - self.skew) & (layout.run - 1) for r in self.registers]  # Of each register, in the run.

        self.first = []
        for axis, side in enumerate(layout.tile):
            start = place[axis] * side + _choose(heading[axis] > 0, 0, side - 1)
            self.first.append(start + heading[axis] * (side // layout.lanes[axis]) * self.lane[axis])
        across = [self._position(axis, self.first[axis]) for axis in self.axes[1:]]
        self.positions = [[self._position(0, self._index(offset)[0]), *across] for offset in self.offsets]
        self.fields = jax.tree.map(lambda field, stride: field.after(member * stride), work.fields, work.field_strides)

        # All loads are under way before the first is used.
        own = {field: self._gather(field, 0) for field in jax.tree.leaves(self.fields)}
        old = self._gather(self.values, self.rule.outside)
        halos = [self._halos(self.values, self.rule.outside, axis) for axis in self.axes]
        coupled = [self._halos(field, 0, axis) for axis, field in enumerate(self.rule.couplings(self.fields))]
        self.old, self.gathered = self._rotated(old, 1), {field: self._rotated(run, 1) for field, run in own.items()}
        self.halos, self.coupled_halos = (
            [[self._rotated(run, 1) if axis else run for run in sides] for axis, sides in enumerate(by_axis)]
            for by_axis in (halos, coupled)
        )

    def relax(self) -> Array:
        """Relax and store the tile. Returns a bit for each face, 2 × axis + upper, that activates its neighbour."""
        shortcut = self.rule.shortcut

        def by_the_rule() -> Array:
            nodes = self._prepare(self.rule)
            return self._finish(self.rule, nodes, self._settle(self.rule, nodes, jnp.array(True)))

        if shortcut is None:
            return by_the_rule()
        nodes = self._prepare(shortcut)
        ceiling = self.warp.reduce("min", functools.reduce(jnp.minimum, map(shortcut.ceiling, nodes)))

        def fit(values: Registers) -> Array:
            return ~self.warp.any(functools.reduce(jnp.maximum, map(shortcut.height, values)) > ceiling)

        tried = fit([*self.old, *jax.tree.leaves(self.halos)])
        new = self._settle(shortcut, nodes, tried)
        return lax.cond(tried & fit(new), lambda: self._finish(shortcut, nodes, new), by_the_rule)

    def _prepare(self, update: Update) -> list[Any]:
        coupled = [(self.gathered[x], halos) for x, halos in zip(self.rule.couplings(self.fields), self.coupled_halos)]
        signs = [heading.astype(self.values.dtype) for heading in self.heading]

        def node(r: int) -> Any:
            own = jax.tree.map(lambda field: self.gathered[field][r], self.fields)
            couplings = [[self._neighbour(*x, r, axis, side) for side in (-1, 1)] for axis, x in enumerate(coupled)]
            return update.prepare(self.positions[r], own, couplings, self.source, signs)

        return [node(r) for r in self.registers]

    def _settle(self, update: Update, nodes: list[Any], wanted: Array) -> Registers:
        def sweep(carry: tuple[Registers, Array, Array]) -> tuple[Registers, Array, Array]:
            before, _, passes = carry
            now = list(before)
            for r, node in enumerate(nodes):
                below, above = ([self._neighbour(now, self.halos[a], r, a, k) for a in self.axes] for k in (-1, 1))
                now[r] = update.update(now[r], below, above, node)
            moving = functools.reduce(operator.or_, map(update.moved, before, now, nodes))
            return now, self.warp.any(moving) & (passes < MOST_PASSES), passes + 1

        return lax.while_loop(lambda carry: carry[1], sweep, (self.old, wanted, jnp.int32(0)))[0]

    def _finish(self, update: Update, nodes: list[Any], new: Registers) -> Array:
        for offset, value in enumerate(self._rotated(new, -1)):
            index = self._index(offset)
            self.warp.store(self.values, self._address(index), value, self._inside(index))
        moved, bits = list(map(update.moved, self.old, new, nodes)), jnp.int32(0)
        for axis, r in itertools.product(self.axes, self.registers):
            behind, ahead = self._on_face(r, axis, -1), self._on_face(r, axis, 1)
            beyond = jnp.where(ahead, self.halos[axis][1][r], self.halos[axis][0][r])
            activates = update.activates(axis, ahead, new[r], beyond, self.positions[r], self.source, nodes[r])
            face = _choose(ahead == (self.heading[axis] > 0), 2 << 2 * axis, 1 << 2 * axis)
            bits |= jnp.where(moved[r] & activates & (behind | ahead), face, 0)
        return self.warp.reduce("or", bits)

    def _neighbour(self, now: Registers, halos: Sequence[Registers], r: int, axis: int, side: int) -> Array:
        lanes, stride = self.layout.lanes[axis], strides(self.layout.lanes)[axis]
        value, beyond = now[(r + side) % self.layout.run], halos[side > 0][r]
        if lanes > 1:
            beyond = self.warp.shift(value, side * stride, lanes * stride, beyond)
        return beyond if axis > 0 else jnp.where(self._ends_run(r, side), beyond, value)

    def _halos(self, buffer: Buffer, outside: float, axis: int) -> tuple[Registers, Registers]:
        """The values behind the tile and ahead of it. Only the nodes on those faces hold them."""
        run = self.layout.run
        if self.layout.lanes[axis] == 1 and axis == 0:
            behind, ahead = ([self._fetch(buffer, self._index(offset), outside)] * run for offset in (-1, run))
            return behind, ahead
        # No lane is on both faces, so one register serves for both.
        first, last = self.lane[axis] == 0, self.lane[axis] == self.layout.lanes[axis] - 1
        if axis == 0:
            halo = [self._fetch(buffer, self._index(_choose(first, -1, run)), outside, first | last)] * run
            return halo, halo
        both = self._gather(buffer, outside, axis, _choose(first, -1, 1), first | last)
        return both, both

    def _ends_run(self, r: int, side: int) -> Array:
        return self.offsets[(r + (side > 0)) % self.layout.run] == 0

    def _on_face(self, r: int, axis: int, side: int) -> Array:
        on_face = self.lane[axis] == (self.layout.lanes[axis] - 1 if side > 0 else 0)
        return on_face if axis > 0 else on_face & self._ends_run(r, side)

    def _gather(
        self, buffer: Buffer, other: float, axis: int = 0, hop: Any = 0, wanted: Array | None = None
    ) -> Registers:
        """The values `hop` nodes further along an axis, in the run's order, in which lanes share lines of the cache."""
        return [self._fetch(buffer, self._index(i, axis, hop), other, wanted) for i in self.registers]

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

    def _position(self, axis: int, number: Array) -> Any:
        return node_index(self.rule.grading, axis, number, self.shape[axis], self.values.dtype, self.warp.load)

    def _inside(self, index: list[Array]) -> Array:
        return functools.reduce(operator.and_, [(i >= 0) & (i < n) for i, n in zip(index, self.shape)])

    def _address(self, index: list[Array]) -> Array:
        return total(i * stride for i, stride in reversed([*zip(index, strides(self.shape))]))

    def _fetch(self, buffer: Buffer, index: list[Array], other: float, wanted: Array | None = None) -> Array:
        mask = self._inside(index) if wanted is None else self._inside(index) & wanted
        return self.warp.load(buffer, self._address(index), mask, other)
