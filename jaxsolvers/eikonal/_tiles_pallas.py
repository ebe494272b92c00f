"""Levels of tiles as a Pallas kernel: one launch per level, in which each warp takes tiles from the queue."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl

from .._triton import Warp, kernel_call, where
from ._tiles import Rule, State, Tiling, strides
from ._turns import feed, is_queued, release, was_fed
from ._upwind import total
from ._warp_tile import Layout, WarpTile


@dataclasses.dataclass(frozen=True)
class PallasEngine:
    """See `_tiles.Engine`."""

    layout: Layout
    interpret: bool
    most_programs: int = 4224  # As many warps as an H100 can hold at once.

    @property
    def launches(self) -> int:
        """Per test of the queue, since each test makes the host wait for the device."""
        return 32 if sum(self.tiling.counts) > 64 else 16

    @property
    def tiling(self) -> Tiling:
        return self.layout.tiling

    @property
    def margins(self) -> list[tuple[int, int]]:
        return [(0, 0)] * len(self.tiling.shape)

    def advance(self, rule: Rule, fields: Any, sources: Any, level: Array, state: State) -> tuple[Array, State]:
        widest_front = len(state.turns) // max(self.tiling.counts) * 4
        programs, launches = (1, 1) if self.interpret else (min(widest_front, self.most_programs), self.launches)
        inputs, structure = jax.tree.flatten((fields, sources))

        def kernel(first_level: Any, launch: Any, *refs: Any) -> None:
            field_refs, source_refs = jax.tree.unflatten(structure, refs[: len(inputs)])
            outputs, now, warp = State(*refs[-len(state) :]), first_level[0] + launch[0], Warp(self.interpret)
            length = outputs.lengths[now]

            def take_turn(slot: Array) -> Array:
                # Visits differ in length, so each program claims its next tile. It asks early, to hide the wait.
                tile = outputs.queue[(now & 1) * len(state.turns) + slot]
                one_more = where((warp.lane == 0) & (length > programs), 1, 0)
                claim = warp.add(outputs.claimed, now + 0 * warp.lane, one_more)
                self._take_turn(warp, rule, field_refs, source_refs, now, outputs, tile)
                return programs + claim.max()

            lax.while_loop(lambda slot: slot < length, take_turn, pl.program_id(0))

        aliases = {2 + len(inputs) + i: i for i in range(len(state))}
        call = kernel_call(kernel, state, grid=(programs,), interpret=self.interpret, name="level", aliases=aliases)
        call = jax.jit(call)  # Traced and lowered once, however many launches there are.
        for launch in range(launches):
            state = State(*call(level[None], np.array([launch], np.int32), *inputs, *state))
        return level + launches, state

    def _take_turn(
        self, warp: Warp, rule: Rule, fields: Any, sources: Any, level: Array, state: State, tile: Array
    ) -> None:
        """Lanes 2a and 2a + 1 look after the lower and the upper neighbour along axis a."""
        counts = self.tiling.counts
        member, place = self.tiling.locate(tile)
        turn, source = state.turns[tile], jax.tree.map(lambda ref: ref[member], sources)

        def visit() -> Array:
            return feed(WarpTile(self.layout, warp, rule, fields, source, state.values, member, place).relax())

        def by_lane(per_axis: Any) -> Array:
            return total(where(warp.lane >> 1 == axis, value, 0) for axis, value in enumerate(per_axis))

        change = lax.cond(was_fed(turn), visit, lambda: 0 * warp.lane) + release(turn, warp.lane)
        side = 2 * (warp.lane & 1) - 1
        beyond, neighbour = by_lane(place) + side, tile + side * by_lane(strides(counts))
        change = where((beyond >= 0) & (beyond < by_lane(counts)), change, 0)
        before = warp.add(state.turns, neighbour, change)
        due = ~is_queued(before) & is_queued(before + change)
        warp.append(state.queue, ((level + 1) & 1) * state.turns.shape[0], state.lengths, level + 1, neighbour, due)
        warp.store(state.turns, tile + 0 * warp.lane, 0 * warp.lane, warp.lane == 0)
