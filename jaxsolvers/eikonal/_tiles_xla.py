"""Levels of tiles in plain JAX: gather a chunk of tiles, relax them side by side, and scatter them."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ._tiles import MOST_PASSES, NEVER, Rule, State, Tiling, Timetable, strides
from ._upwind import Plain, total


@dataclasses.dataclass(frozen=True)
class XlaEngine:
    """See `_tiles.Engine`. Arrays have the shape (*tile, chunk): with tiles innermost, XLA vectorises across them."""

    tiling: Tiling
    chunk: int

    @property
    def margins(self) -> list[tuple[int, int]]:
        # With whole tiles and a halo in memory no gather needs a mask, which would triple its cost on a CPU.
        return [(1, overhang + 1) for overhang in self.tiling.overhangs]

    def advance(
        self, rule: Rule, fields: Any, sources: Any, timetable: Timetable, level: Array, state: State
    ) -> tuple[Array, State]:
        this_list, next_list = (((level + k) & 1) * len(state.woken) for k in (0, 1))
        first, last = timetable.span(level)
        lanes = jnp.arange(self.chunk, dtype=jnp.int32)

        def admit(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            slot = first + i * self.chunk + lanes
            tile = _take(timetable.order, slot)
            return _append(*carry, tile, (slot < last) & (_take(state.woken, tile) != NEVER))

        queue, end = lax.fori_loop(
            0, self._chunks(last - first), admit, (state.queue, this_list + state.lengths[level])
        )

        def work(i: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
            values, changed, woken, queue, next_end = carry
            # Spare lanes repeat the last tile, which does no harm.
            tile = _take(queue, jnp.minimum(this_list + i * self.chunk + lanes, end - 1))
            values, moved, fed = self._visit(rule, fields, sources, values, tile)
            woken, neighbour, chosen = self._wake(woken, level, tile, fed)
            chosen &= _take(timetable.due, neighbour) <= level
            return values, _put(changed, tile, level, moved), woken, *_append(queue, next_end, neighbour, chosen)

        carry = state.values, state.changed, state.woken, queue, next_list
        values, changed, woken, queue, next_end = lax.fori_loop(0, self._chunks(end - this_list), work, carry)
        return level + 1, State(values, queue, state.lengths.at[level + 1].set(next_end - next_list), woken, changed)

    def _chunks(self, length: Array) -> Array:
        return lax.div(length + (self.chunk - 1), np.int32(self.chunk))

    def _visit(self, rule: Rule, fields: Any, sources: Any, values: Array, tile: Array) -> tuple[Array, Array, Array]:
        """Relax the tiles. Returns the new values, which tiles moved, and which of their faces feed a neighbour."""
        sides = self.tiling.tile
        axes = range(len(sides))
        stored = tuple(low + n + high for n, (low, high) in zip(self.tiling.shape, self.margins))
        member, place = self.tiling.locate(tile)
        source = jax.tree.map(lambda x: _take(x, member), sources)

        def addresses(array: Array, halo: list[bool]) -> Array:
            """Of the tiles' nodes, and of their halos along the chosen axes."""
            terms = [p * (side * stride) for p, side, stride in zip(place, sides, strides(stored))]
            terms.append(member * (math.prod(stored) if len(array) > math.prod(stored) else 0))
            # As a reduction this is done once per tile. XLA would fuse plain sums into the gather, once per node.
            corner = jnp.stack(terms).sum(0, dtype=jnp.int32)
            local = np.indices([side + 2 * wide for side, wide in zip(sides, halo)], np.int32)
            offsets = total((i + 1 - wide) * stride for i, wide, stride in zip(local, halo, strides(stored)))
            return (corner + offsets.reshape(-1, 1)).reshape(*offsets.shape, -1)

        def read(axis: int | None = None, side: int = 0) -> Any:
            slabs = jax.tree.map(lambda field: _take(field, addresses(field, [a == axis for a in axes])), fields)
            if axis is None:
                return slabs
            return jax.tree.map(lambda slab: lax.slice_in_dim(slab, 1 + side, 1 + side + sides[axis], axis=axis), slabs)

        def window(box: Array, axis: int = 0, side: int = 0) -> Array:
            return box[tuple(slice(1 + side * (a == axis), 1 + side * (a == axis) + sides[a]) for a in axes)]

        local = np.indices(sides, np.int32, sparse=True)
        index = [(p * side + i[..., None]).astype(values.dtype) for p, side, i in zip(place, sides, local)]
        node = rule.prepare(index, read, source, [1] * len(sides), Plain())
        old_box = _take(values, addresses(values, [True] * len(sides)))

        def sweep(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            # The write into the box waits for the next pass. Fused with it, the update would not be vectorised.
            box, new, passes = carry
            box = lax.dynamic_update_slice(box, new, [1] * len(sides) + [0])
            below, above = ([window(box, axis, side) for axis in axes] for side in (-1, 1))
            return box, rule.update(window(box), below, above, node, Plain()), passes + 1

        def moving(carry: tuple[Array, Array, Array]) -> Array:
            box, new, passes = carry
            return (passes == 0) | (rule.moved(window(box), new, node).any() & (passes < MOST_PASSES))

        box, new, _ = lax.while_loop(moving, sweep, (old_box, window(old_box), jnp.int32(0)))
        moved = rule.moved(window(old_box), new, node)

        def feeds(axis: int, side: int) -> Array:
            passed_on = moved & rule.feeds(axis, side, new, window(box, axis, side), index, source, node)
            face = lax.index_in_dim(passed_on, (sides[axis] - 1) * (side > 0), axis).any(tuple(axes))
            return face & (place[axis] + side >= 0) & (place[axis] + side < self.tiling.counts[axis])

        fed = jnp.stack([feeds(axis, side) for axis in axes for side in (-1, 1)])
        return _put(values, addresses(values, [False] * len(sides)), new), moved.any(tuple(axes)), fed

    def _wake(self, woken: Array, level: Array, tile: Array, fed: Array) -> tuple[Array, Array, Array]:
        """Mark the neighbours that are fed. Also returns all neighbours, and which are newly woken, once each."""
        hops = np.array([side * stride for stride in strides(self.tiling.counts) for side in (-1, 1)], np.int32)
        neighbour = (tile + hops[:, None]).ravel()
        fed = fed.ravel() & (_take(woken, neighbour) <= level)
        # Several tiles may wake one neighbour. Each writes its own mark, and the one whose mark stays is chosen.
        mark = level + 1 + jnp.arange(len(fed), dtype=jnp.int32)
        woken = _put(woken, neighbour, mark, fed)
        chosen = fed & (_take(woken, neighbour) == mark)
        return _put(woken, neighbour, level + 1, chosen), neighbour, chosen


def _append(queue: Array, end: Array, tile: Array, chosen: Array) -> tuple[Array, Array]:
    rank = jnp.cumsum(chosen, dtype=jnp.int32)
    return _put(queue, end + rank - 1, tile, chosen), end + rank[-1]


def _take(array: Array, index: Array) -> Array:
    # XLA clamps reads in any case.
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _put(array: Array, index: Array, values: Array, mask: Array | None = None) -> Array:
    index = index if mask is None else jnp.where(mask, index, len(array))
    return array.at[index].set(values, mode="drop", wrap_negative_indices=False)
