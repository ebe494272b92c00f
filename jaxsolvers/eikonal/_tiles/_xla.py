"""Levels of tiles in plain JAX: gather a chunk of tiles, relax them side by side, and scatter them."""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._backend import Engine
from .._metrics._grading import node_index
from .._stencil._upwind import total
from ._scheduler import activation, first_turn, is_queued, release, was_activated
from ._tiling import MOST_PASSES, Relaxed, Rule, Tiling, strides
from ._volumes import neighbours_of, padded


class State(NamedTuple):
    values: Array  # Per node.
    queue: Array  # Two lists of tiles, for even and odd levels.
    lengths: Array  # Per level, the length of its list.
    turns: Array  # Per tile; see `_scheduler`.


@dataclasses.dataclass(frozen=True)
class XlaEngine:
    """See `_tiling.Engine`. Arrays have the shape (*tile, chunk): with tiles innermost, XLA vectorises across them."""

    tiling: Tiling
    chunk: int
    name: ClassVar[Engine] = "xla"

    @property
    def margins(self) -> list[tuple[int, int]]:
        # With whole tiles and a halo in memory no gather needs a mask, which would triple its cost on a CPU.
        return [(1, overhang + 1) for overhang in self.tiling.overhangs]

    def for_shape(self, shape: tuple[int, ...]) -> "XlaEngine":
        return XlaEngine(Tiling.of(shape, self.tiling.tile), self.chunk)

    def largest_by_tile(self, volumes: Array) -> Array:
        window, padding = (1, *self.tiling.tile), [(0, overhang) for overhang in (0, *self.tiling.overhangs)]
        return lax.reduce_window(jnp.abs(volumes), -np.inf, lax.max, window, window, padding)

    def run(
        self, rule: Rule, most_levels: int, start: Array, fields: Any, sources: Any, priority: Array, awake: Array
    ) -> Relaxed:
        # Two tiles must agree on which is first, so both read stored priorities: recomputed, they could round apart.
        tiles = priority.size
        stored_priority = neighbours_of(priority, 1, jnp.nan, surely=True)
        beside = [stored_priority(axis, side) for axis in range(priority.ndim - 1) for side in (-1, 1)]
        turns = first_turn(stored_priority(0, 0), beside, awake).ravel()
        odd = jnp.broadcast_to(self.tiling.colours(), priority.shape).ravel() == 1
        counted = jnp.cumsum(is_queued(turns) & jnp.stack([~odd, odd]), 1, jnp.int32)
        slot = jnp.where(is_queued(turns), jnp.where(odd, tiles + counted[1], counted[0]) - 1, 2 * tiles)

        fields = jax.tree.map(lambda field: padded(field, self.margins, 0).ravel(), fields)
        stored = padded(start, self.margins, rule.outside)
        state = State(
            values=stored.ravel(),
            queue=jnp.zeros(2 * tiles, jnp.int32).at[slot].set(lax.iota(np.int32, tiles), mode="drop"),
            lengths=jnp.pad(counted[:, -1], (0, most_levels)),
            turns=turns,
        )

        def busy(carry: tuple[Array, State]) -> Array:
            level, state = carry  # The first list may be empty when the second is not.
            return ((state.lengths[level] > 0) | (level == 0)) & (level < most_levels)

        _, state = lax.while_loop(busy, lambda now: self._advance(rule, fields, sources, *now), (jnp.int32(0), state))
        converged = (state.turns.reshape(len(start), -1) == 0).all(1)
        inside = [slice(low, low + n) for (low, _), n in zip(self.margins, self.tiling.shape)]
        return Relaxed(state.values.reshape(stored.shape)[:, *inside], converged)

    def _advance(self, rule: Rule, fields: Any, sources: Any, level: Array, state: State) -> tuple[Array, State]:
        this_list, next_list = (((level + k) & 1) * len(state.turns) for k in (0, 1))
        lanes, length = jnp.arange(self.chunk, dtype=jnp.int32), state.lengths[level]
        faces = jnp.arange(2 * len(self.tiling.shape), dtype=jnp.int32)[:, None]

        def take_turns(i: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
            """Also closes up the list round the tiles that need no visit."""
            turns, queue, next_end, end = carry
            slot = i * self.chunk + lanes
            tile = _take(queue, this_list + slot)
            turn = jnp.where(slot < length, _take(turns, tile), 0)
            queue, end = _append(queue, end, tile, was_activated(turn))
            turns = _add(turns, tile, -turn)
            return *self._tell_neighbours(turns, queue, next_end, tile, release(turn, faces)), end

        waiting = state.turns, state.queue, next_list + state.lengths[level + 1]
        *waiting, end = lax.fori_loop(0, _chunks(length, self.chunk), take_turns, (*waiting, this_list))

        def work(i: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
            values, turns, queue, next_end = carry
            # Spare lanes repeat the last tile, which does no harm.
            tile = _take(queue, jnp.minimum(this_list + i * self.chunk + lanes, end - 1))
            values, activated = self._visit(rule, fields, sources, values, tile)
            return values, *self._tell_neighbours(turns, queue, next_end, tile, activation(activated))

        carry = state.values, *waiting
        values, turns, queue, next_end = lax.fori_loop(0, _chunks(end - this_list, self.chunk), work, carry)
        lengths = state.lengths.at[level + 1].set(next_end - next_list)
        return level + 1, State(values, queue, lengths, turns)

    def _visit(self, rule: Rule, fields: Any, sources: Any, values: Array, tile: Array) -> tuple[Array, Array]:
        """Relax the tiles. Returns the new values, and which of their faces activate a neighbour."""
        sides = self.tiling.tile
        axes = range(len(sides))
        stored = tuple(low + n + high for n, (low, high) in zip(self.tiling.shape, self.margins))
        member, place = self.tiling.locate(tile)
        source = jax.tree.map(lambda x: _take(x, member), sources)

        def addresses(array: Array, halo: list[bool]) -> Array:
            """Of the tiles' nodes, and of their halos along the chosen axes."""
            terms = [p * (side * stride) for p, side, stride in zip(place, sides, strides(stored))]
            terms.append(member * (math.prod(stored) if len(array) > math.prod(stored) else 0))
            # XLA would fuse the sum into the gather, once per node. It never does that to a division, here by 1.
            corner = lax.div(total(terms), jnp.minimum(tile + 1, 1))
            local = np.indices([side + 2 * wide for side, wide in zip(sides, halo)], np.int32)
            offsets = total((i + 1 - wide) * stride for i, wide, stride in zip(local, halo, strides(stored)))
            return (corner + offsets.reshape(-1, 1)).reshape(*offsets.shape, -1)

        def coupling(field: Array, axis: int) -> list[Array]:
            slab = _take(field, addresses(field, [a == axis for a in axes]))
            return [lax.slice_in_dim(slab, start, start + sides[axis], axis=axis) for start in (0, 2)]

        own = jax.tree.map(lambda field: _take(field, addresses(field, [False] * len(sides))), fields)
        couplings = [coupling(field, axis) for axis, field in enumerate(rule.couplings(fields))]

        def window(box: Array, axis: int = 0, side: int = 0) -> Array:
            return box[tuple(slice(1 + side * (a == axis), 1 + side * (a == axis) + sides[a]) for a in axes)]

        local = np.indices(sides, np.int32, sparse=True)
        numbers = [p * side + i[..., None] for p, side, i in zip(place, sides, local)]
        index = [node_index(rule.grading, a, numbers[a], self.tiling.shape[a], values.dtype) for a in axes]
        node = rule.prepare(index, own, couplings, source, [1] * len(sides))
        old_box = _take(values, addresses(values, [True] * len(sides)))

        def sweep(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            # The write into the box waits for the next pass. Fused with it, the update would not be vectorised.
            box, new, passes = carry
            box = lax.dynamic_update_slice(box, new, [1] * len(sides) + [0])
            below, above = ([window(box, axis, side) for axis in axes] for side in (-1, 1))
            return box, rule.update(window(box), below, above, node), passes + 1

        def moving(carry: tuple[Array, Array, Array]) -> Array:
            box, new, passes = carry
            return (passes == 0) | (rule.moved(window(box), new, node).any() & (passes < MOST_PASSES))

        box, new, _ = lax.while_loop(moving, sweep, (old_box, window(old_box), jnp.int32(0)))
        moved = rule.moved(window(old_box), new, node)

        def activates(axis: int, side: int) -> Array:
            passed_on = moved & rule.activates(axis, side > 0, new, window(box, axis, side), index, source, node)
            face = lax.index_in_dim(passed_on, (sides[axis] - 1) * (side > 0), axis).any(tuple(axes))
            return face & (place[axis] + side >= 0) & (place[axis] + side < self.tiling.counts[axis])

        activated = jnp.stack([activates(axis, side) for axis in axes for side in (-1, 1)])
        return _put(values, addresses(values, [False] * len(sides)), new), activated

    def _tell_neighbours(
        self, turns: Array, queue: Array, end: Array, tile: Array, change: Array
    ) -> tuple[Array, Array, Array]:
        """Add `change`, a row for each face, to the neighbours' turns. Those that it makes due join the queue."""
        hops = np.array([side * stride for stride in strides(self.tiling.counts) for side in (-1, 1)], np.int32)
        neighbour, change = (tile + hops[:, None]).ravel(), change.ravel()
        before = _take(turns, neighbour)
        # No turn is negative. XLA copies the whole array unless each write depends on the read before it.
        turns = _add(turns, neighbour, jnp.where(before < 0, 0, change))
        # Several tiles may make one neighbour due. Each writes its own mark, and the one whose mark stays is chosen.
        told = _take(turns, neighbour)
        mark = jnp.arange(len(change), dtype=jnp.int32)
        due = (change != 0) & ~is_queued(before) & is_queued(told)
        turns = _put(turns, neighbour, mark, due)
        chosen = due & (_take(turns, neighbour) == mark)
        return _put(turns, neighbour, told, chosen), *_append(queue, end, neighbour, chosen)


def _chunks(length: Array, chunk: int) -> Array:
    return lax.div(length + (chunk - 1), np.int32(chunk))


def _append(queue: Array, end: Array, tile: Array, chosen: Array) -> tuple[Array, Array]:
    place = jnp.cumsum(chosen, dtype=jnp.int32)
    return _put(queue, end + place - 1, tile, chosen), end + place[-1]


def _take(array: Array, index: Array) -> Array:
    # XLA clamps reads in any case.
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _put(array: Array, index: Array, values: Array, mask: Array | None = None) -> Array:
    index = index if mask is None else jnp.where(mask, index, len(array))
    return array.at[index].set(values, mode="drop", wrap_negative_indices=False)


def _add(array: Array, index: Array, values: Array) -> Array:
    return array.at[index].add(values, mode="drop", wrap_negative_indices=False)
