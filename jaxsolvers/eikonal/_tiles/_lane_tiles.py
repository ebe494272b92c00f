"""Tiles on a CPU: each lane of a vector relaxes a tile of its own, by Gauss-Seidel sweeps.

Each tile is mirrored to face the way that values probably flow, so that one sweep usually settles it. A wrong guess
only costs sweeps. A lane keeps its values unless they are due, so no tile's result depends on the others beside it.
"""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._backend import Engine
from ..._kernels import RUN, Buffer, Lanes, Scratch, loop, when
from .._metrics._grading import index_like, node_index
from .._stencil._upwind import total
from ._kernel import Level, Message, Work, faces, headings
from ._scheduler import activation, release, was_activated
from ._tiling import MOST_PASSES, Shortcut, Update, strides

Carry = TypeVar("Carry")
Local = Sequence[Any]  # A node's indices in its mirrored tile. The halo is at -1 and at the tile's side.


@dataclasses.dataclass(frozen=True)
class LaneTiles:
    """See `_tiles_kernel.Visitor`."""

    engine: ClassVar[Engine] = "native"

    def take_turns(self, level: Level, work: Work, values: Buffer, tile: Array, listed: Array) -> list[Message]:
        lanes, schedule = level.lanes, level.schedule
        member, place = work.tiling.locate(tile)
        beyond = faces(work.tiling, tile, place)
        turn = lanes.load(schedule.turns, tile, listed)

        def visit() -> Array:
            heading = headings([lanes.load(schedule.visited, other, listed & there, -1) for other, there in beyond])
            lanes.store(schedule.visited, tile, level.number, was_activated(turn))
            return _Tiles(lanes, work, values, member, place, heading, was_activated(turn)).relax()

        activated = lax.cond(lanes.any(was_activated(turn)), visit, lambda: np.int32(0))
        return [
            Message(neighbour, jnp.where(there, activation((activated >> face) & 1) + release(turn, face), 0))
            for face, (neighbour, there) in enumerate(beyond)
        ]


class _Tiles:
    """A tile with its halo in each `live` lane."""

    def __init__(
        self,
        lanes: Lanes,
        work: Work,
        values: Buffer,
        member: Array,
        place: list[Array],
        heading: list[Array],
        live: Array,
    ) -> None:
        self.lanes, self.rule, self.heading, self.live = lanes, work.rule, heading, live
        self.sides, self.axes = work.tiling.tile, range(len(place))
        self.size = math.prod(work.tiling.shape)
        self.values = values.after(member * self.size)
        self.fields = jax.tree.map(lambda field, stride: field.after(member * stride), work.fields, work.field_strides)
        self.source = jax.tree.map(lambda numbers: lanes.load(numbers, member), work.sources)

        # Along each axis: the nodes' indices in the grid, and their parts of an address, or -1 beyond the grid.
        one_index = index_like(work.rule.grading, 0)
        self.indices = [jax.tree.map(lambda _, n=n: lanes.scratch(n + 2, values.dtype), one_index) for n in self.sides]
        self.offsets = [lanes.scratch(side + 2, np.int32) for side in self.sides]
        for axis, (side, n, stride) in enumerate(zip(self.sides, work.tiling.shape, strides(work.tiling.shape))):
            behind = place[axis] * side + jnp.where(heading[axis] > 0, -1, side).astype(np.int32)

            def fill(i: Array, index: Array, axis: int = axis, n: Any = n, stride: Any = stride) -> Array:
                parts = node_index(work.rule.grading, axis, index, n, values.dtype, lanes.load)
                jax.tree.map(lambda scratch, part: scratch.write(i, part), self.indices[axis], parts)
                self.offsets[axis].write(i, jnp.where(live & (index >= 0) & (index < n), index * stride, -1))
                return index + heading[axis]

            loop(side + 2, fill, behind)

    def relax(self) -> Array:
        """Relax and store the tiles. Returns a bit for each face, 2 × axis + upper, that activates its neighbour."""
        coupled = {field: [axis] for axis, field in enumerate(self.rule.couplings(self.fields))}
        fields = jax.tree.map(lambda field: self._gather(field, 0, coupled.get(field, [])), self.fields)
        box = self._gather(self.values, self.rule.outside, self.axes)

        def by_the_rule(live: Array) -> Array:
            return self._settle(self.rule, box, self._prepare(self.rule, fields), live)

        if self.rule.shortcut is None:
            activated = by_the_rule(self.live)
        else:
            activated, left = self._try_shortcut(self.rule.shortcut, fields, box)
            activated |= lax.cond(self.lanes.any(left), lambda: by_the_rule(left), lambda: np.int32(0))
        self._scatter(box)
        return activated

    def _try_shortcut(self, shortcut: Shortcut, fields: Any, box: Scratch) -> tuple[Array, Array]:
        """Returns the faces that activate, and the lanes for which it did not hold. Those keep their old values."""
        node_at, nodes = self._prepare(shortcut, fields), self._nodes()

        def lower(local: Local, so_far: Array) -> Array:
            return jnp.minimum(so_far, shortcut.ceiling(node_at(local)))

        def higher(local: Local, so_far: Array) -> Array:
            return jnp.maximum(so_far, shortcut.height(box.read(self._in_box(local))))

        ceiling = self._for_each(nodes, lower, jnp.array(np.inf, box.dtype))
        zero = jnp.zeros((), box.dtype)
        with_halo = nodes + [x for axis in self.axes for x in self._halo(axis)]
        tried = self.live & (self._for_each(with_halo, higher, zero) <= ceiling)
        old = self.lanes.scratch(box.size, box.dtype)
        self._for_each(nodes, lambda local, _: old.write(self._in_box(local), box.read(self._in_box(local))), None)
        activated = self._settle(shortcut, box, node_at, tried)
        held = tried & (self._for_each(nodes, higher, zero) <= ceiling)

        def restore(local: Local, _: None) -> None:
            at = self._in_box(local)
            box.write(at, jnp.where(held, box.read(at), old.read(at)))

        when(self.lanes.any(tried & ~held), lambda: self._for_each(nodes, restore, None))
        return jnp.where(held, activated, 0), self.live & ~held

    def _prepare(self, update: Update, fields: Any) -> Callable[[Local], Any]:
        """Returns a function that gives a node's constants."""
        dtype = self.values.dtype
        stored: list[tuple[Any, Scratch]] = []
        signs = [heading.astype(dtype) for heading in self.heading]

        def prepare(local: Local) -> None:
            at = self._in_box(local)
            own = jax.tree.map(lambda field: field.read(at), fields)
            couplings = [self._beside(field, at, axis) for axis, field in enumerate(self.rule.couplings(fields))]
            constants, structure = jax.tree.flatten(
                update.prepare(self._index(local), own, couplings, self.source, signs)
            )
            scratch = self.lanes.scratch(math.prod(self.sides) * len(constants), dtype)
            for number, constant in enumerate(constants):
                scratch.write(self._in_tile(local) * len(constants) + number, constant)
            stored.append((structure, scratch))

        def down_a_column(top: Local, _: None) -> None:
            """With the first axis innermost, a sphere's sines and cosines are found once for the column."""
            loop(self.sides[0], lambda i, _: prepare([i, *top[1:]]), None)

        def node_at(local: Local) -> Any:
            structure, scratch = stored[-1]
            first = self._in_tile(local) * structure.num_leaves
            return jax.tree.unflatten(structure, [scratch.read(first + k) for k in range(structure.num_leaves)])

        self._for_each([x for x in self._nodes() if x[0] == 0], down_a_column, None)
        return node_at

    def _settle(self, update: Update, box: Scratch, node_at: Callable[[Local], Any], live: Array) -> Array:
        """Sweep until no node is due. One that moves activates those downwind. Returns the faces that activate."""
        lanes = self.lanes
        nodes = self._nodes()
        hops = strides(self._box_sides)
        due = lanes.scratch(box.size, np.int32)  # -1 is how a processor's comparisons say yes.
        self._for_each([x for a in self.axes for x in self._halo(a)], lambda x, _: due.write(self._in_box(x), 0), None)
        self._for_each(nodes, lambda local, _: due.write(self._in_box(local), jnp.where(live, -1, 0)), None)

        def update_node(local: Local, is_due: Array) -> None:
            at = self._in_box(local)
            node = node_at(local)
            index = self._index(local)
            below, above = zip(*(self._beside(box, at, axis) for axis in self.axes))
            before = box.read(at)
            after = jnp.where(is_due, update.update(before, below, above, node), before)
            moved = update.moved(before, after, node)
            box.write(at, after)
            due.write(at, jnp.where(moved & update.may_improve(below, above, node), -1, 0))
            for axis, ahead in itertools.product(self.axes, (False, True)):
                beyond, other = (above[axis], at + hops[axis]) if ahead else (below[axis], at - hops[axis])
                activates = moved & update.activates(axis, ahead, after, beyond, index, self.source, node)
                due.write(other, due.read(other) | jnp.where(activates, np.int32(-1), np.int32(0)))

        def due_among(places: Sequence[Local]) -> Array:
            return (
                self._for_each(places, lambda local, so_far: so_far | due.read(self._in_box(local)), jnp.int32(0)) != 0
            )

        def sweep(count: Array) -> Array:
            def at_node(local: Local, _: None) -> None:
                is_due = due.read(self._in_box(local)) < 0
                when(lanes.any(is_due), lambda: update_node(local, is_due))

            # On a diagonal no node needs another, so the processor can overlap their updates.
            self._for_each(sorted(nodes, key=sum), at_node, None)
            return count + 1

        lax.while_loop(lambda count: lanes.any(due_among(nodes)) & (count < MOST_PASSES), sweep, jnp.int32(0))
        activated = jnp.int32(0)
        for axis, ahead in itertools.product(self.axes, (False, True)):
            face = jnp.where((self.heading[axis] > 0) == ahead, np.int32(2 << 2 * axis), np.int32(1 << 2 * axis))
            activated |= jnp.where(due_among([x for x in self._halo(axis) if (x[axis] > 0) == ahead]), face, 0)
        return activated

    def _gather(self, buffer: Buffer, other: float, halo_axes: Sequence[int]) -> Scratch:
        lanes, last = self.lanes, self.axes[-1]
        box = lanes.scratch(math.prod(self._box_sides), buffer.dtype)

        def fetch(local: Local, _: None) -> None:
            box.write(self._in_box(local), lanes.load(buffer, *self._address(local), other))

        def fetch_run(local: Local, _: None) -> None:
            start, inside = self._run_from(local)

            def together() -> None:
                for k, value in enumerate(self._mirrored(lanes.load_run(buffer, start, start >= 0))):
                    box.write(self._in_box(local) + k, jnp.where(inside[k], value, other))

            # A run may hang over into the next row, but not out of the volume.
            lax.cond(lanes.any(jnp.maximum(start, 0) + RUN > self.size), lambda: _one_by_one(local, fetch), together)

        rows = self._nodes() + [x for axis in halo_axes if axis != last for x in self._halo(axis)]
        self._for_each(sorted(x for x in rows if x[last] % RUN == 0), fetch_run, None)
        if last in halo_axes:
            self._for_each(self._halo(last), fetch, None)
        return box

    def _scatter(self, box: Scratch) -> None:
        lanes = self.lanes

        def put(local: Local, _: None) -> None:
            address, inside = self._address(local)
            lanes.store(self.values, address, box.read(self._in_box(local)), inside)

        def put_run(local: Local, _: None) -> None:
            start, inside = self._run_from(local)
            run = self._mirrored([box.read(self._in_box(local) + k) for k in range(RUN)])
            whole = inside[0] & inside[-1]
            hangs_over = lanes.any(inside[0] != inside[-1])
            lax.cond(
                hangs_over, lambda: _one_by_one(local, put), lambda: lanes.store_run(self.values, start, run, whole)
            )

        self._for_each([x for x in self._nodes() if x[-1] % RUN == 0], put_run, None)

    def _run_from(self, local: Local) -> tuple[Array, list[Array]]:
        """The lowest address of a run along the last axis, or -1 if none of it is in the grid; and which nodes are."""
        addresses, inside = zip(*(self._address([*local[:-1], local[-1] + k]) for k in range(RUN)))
        rises = self.heading[-1] > 0
        return jnp.where(rises, jnp.where(inside[0], addresses[0], -1), jnp.where(inside[-1], addresses[-1], -1)), [
            *inside
        ]

    def _mirrored(self, run: Sequence[Array]) -> list[Array]:
        return [jnp.where(self.heading[-1] > 0, *pair) for pair in zip(run, reversed(run))]

    def _nodes(self) -> list[tuple[int, ...]]:
        return list(itertools.product(*map(range, self.sides)))

    def _halo(self, axis: int) -> list[tuple[int, ...]]:
        return list(itertools.product(*((-1, side) if a == axis else range(side) for a, side in enumerate(self.sides))))

    def _for_each(self, nodes: Sequence[Local], body: Callable[[Local, Carry], Carry], carry: Carry) -> Carry:
        tables = [self.lanes.table(column) for column in zip(*nodes)]
        return loop(len(nodes), lambda step, now: body([table(step) for table in tables], now), carry)

    @property
    def _box_sides(self) -> tuple[int, ...]:
        return tuple(side + 2 for side in self.sides)

    def _in_box(self, local: Local) -> Array:
        return total((i + 1) * stride for i, stride in zip(local, strides(self._box_sides)))

    def _in_tile(self, local: Local) -> Array:
        return total(i * stride for i, stride in zip(local, strides(self.sides)))

    def _beside(self, box: Scratch, at: Array, axis: int) -> list[Array]:
        return [box.read(at + side * strides(self._box_sides)[axis]) for side in (-1, 1)]

    def _index(self, local: Local) -> list[Any]:
        return [jax.tree.map(lambda part, i=i: part.read(i + 1), index) for index, i in zip(self.indices, local)]

    def _address(self, local: Local) -> tuple[Array, Array]:
        """In a volume, and whether the node is in the grid."""
        parts = [offsets.read(i + 1) for offsets, i in zip(self.offsets, local)]
        return total(parts), functools.reduce(operator.or_, parts) >= 0


def _one_by_one(first: Local, body: Callable[[Local, None], None]) -> None:
    """For each node of a run."""
    loop(RUN, lambda k, _: body([*first[:-1], first[-1] + k], None), None)
