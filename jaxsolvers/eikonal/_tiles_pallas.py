"""Levels of tiles as a Pallas kernel: one launch per level, in which each warp relaxes tiles in its registers.

The 32 lanes of a warp form a small lattice, and each lane holds a block of nodes. Within its block a lane
uses new values at once; between lanes they move one place per pass. So each tile is mirrored to face the way
that values probably flow. A wrong guess only costs passes.
"""

import dataclasses
import functools
import itertools
import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl

from .._triton import Warp, kernel_call, where
from ._tiles import MOST_PASSES, NEVER, Rule, State, Tiling, Timetable, strides
from ._upwind import total

Spot = tuple[int, ...]  # A node's place in its lane's block.


@dataclasses.dataclass(frozen=True)
class PallasEngine:
    """See `_tiles.Engine`."""

    shape: tuple[int, ...]
    lanes: tuple[int, ...]
    block: tuple[int, ...]
    interpret: bool
    most_programs: int = 4224  # Twice as many warps as an H100 holds at once.
    launches: int = 16  # Per test of the queue, since each test makes the host wait for the device.

    @property
    def tiling(self) -> Tiling:
        return Tiling(self.shape, tuple(a * b for a, b in zip(self.lanes, self.block)))

    @property
    def margins(self) -> list[tuple[int, int]]:
        return [(0, 0)] * len(self.shape)

    def advance(
        self, rule: Rule, fields: Any, sources: Any, timetable: Timetable, level: Array, state: State
    ) -> tuple[Array, State]:
        counts = self.tiling.counts
        widest_front = len(state.woken) // max(counts) * 2
        programs, launches = (1, 1) if self.interpret else (min(widest_front, self.most_programs), self.launches)
        inputs, structure = jax.tree.flatten((fields, sources, timetable))

        def kernel(first_level: Any, launch: Any, *refs: Any) -> None:
            field_refs, source_refs, timetable_refs = jax.tree.unflatten(structure, refs[: len(inputs)])
            outputs, now = State(*refs[-len(state) :]), first_level[0] + launch[0]
            self._run_level(rule, field_refs, source_refs, timetable_refs, now, outputs, programs)

        aliases = {2 + len(inputs) + i: i for i in range(len(state))}
        call = kernel_call(kernel, state, grid=(programs,), interpret=self.interpret, name="level", aliases=aliases)
        call = jax.jit(call)  # Traced and lowered once, however many launches there are.
        for launch in range(launches):
            state = State(*call(level[None], np.array([launch], np.int32), *inputs, *state))
        return level + launches, state

    def _run_level(
        self, rule: Rule, fields: Any, sources: Any, timetable: Timetable, level: Array, state: State, programs: int
    ) -> None:
        warp, program, tiles = Warp(self.interpret), pl.program_id(0), state.woken.shape[0]
        first, last = timetable.span(level)
        timetabled = last - first

        def turn(i: Array, _: None) -> None:
            slot = program + i * programs
            listed = timetable.order[jnp.minimum(first + slot, tiles - 1)]
            queued = state.queue[(level & 1) * tiles + jnp.maximum(slot - timetabled, 0)]
            tile = where(slot < timetabled, listed, queued)

            @pl.when(state.woken[tile] != NEVER)
            def work_on_tile() -> None:
                visit = _Visit(self, warp, rule, fields, sources, state.values, tile)
                moved, fed = visit.relax()
                warp.store(state.changed, tile + 0 * warp.lane, level + 0 * warp.lane, moved & (warp.lane == 0))
                self._wake(warp, state, timetable.due, level, tile, visit.place, fed)

        work = timetabled + state.lengths[level]
        lax.fori_loop(np.int32(0), lax.div(work - program + (programs - 1), np.int32(programs)), turn, None)

    def _wake(
        self, warp: Warp, state: State, due: Any, level: Array, tile: Array, place: list[Array], fed: Array
    ) -> None:
        """Lanes 2a and 2a + 1 wake the lower and the upper neighbour along axis a."""

        def by_lane(per_axis: Any) -> Array:
            return total(where(warp.lane >> 1 == axis, value, 0) for axis, value in enumerate(per_axis))

        counts, side = self.tiling.counts, 2 * (warp.lane & 1) - 1
        beyond = by_lane(place) + side
        fed &= (beyond >= 0) & (beyond < by_lane(counts))
        neighbour = where(fed, tile + side * by_lane(strides(counts)), 0)
        overdue = warp.load(due, neighbour, fed, 0) <= level
        first_to_wake = warp.exchange(state.woken, neighbour, level + 1 + 0 * warp.lane, fed) <= level
        offset = ((level + 1) & 1) * state.woken.shape[0]
        warp.append(state.queue, offset, state.lengths, level + 1, neighbour, fed & first_to_wake & overdue)


class _Visit:
    """One tile, gathered into a warp's registers with its halo."""

    def __init__(
        self, engine: PallasEngine, warp: Warp, rule: Rule, fields: Any, sources: Any, values: Any, tile: Array
    ) -> None:
        self.engine, self.warp, self.rule, self.values = engine, warp, rule, values
        self.axes = range(len(engine.shape))
        self.spots = list(itertools.product(*map(range, engine.block)))
        self.member, self.place = engine.tiling.locate(tile)
        self.source = jax.tree.map(lambda ref: ref[self.member], sources)
        self.lane = [(warp.lane >> int(math.log2(s))) & (n - 1) for s, n in zip(strides(engine.lanes), engine.lanes)]

        self.heading, self.first = [], []
        for axis, side in enumerate(engine.tiling.tile):
            low, heading = self.place[axis] * side, jnp.int32(1)
            if self.source is not None and self.source.position is not None:
                beyond_source = low.astype(values.dtype) + (side - 1) / 2 > self.source.position[axis]
                heading = where(beyond_source, 1, -1) * (1 if rule.outward else -1)
            self.heading.append(heading)
            self.first.append(
                where(heading > 0, low, low + (side - 1)) + heading * engine.block[axis] * self.lane[axis]
            )

        signs = [heading.astype(values.dtype) for heading in self.heading]
        self.old = {spot: self._fetch(values, self._index(spot), rule.outside) for spot in self.spots}
        self.halo = {key: halo for axis in self.axes for key, halo in self._halos(axis).items()}
        self.nodes = {
            spot: rule.prepare(
                self._position(spot), functools.partial(self._read, fields, spot), self.source, signs, warp
            )
            for spot in self.spots
        }

    def relax(self) -> tuple[Array, Array]:
        """Relax and scatter the tile. Returns whether it moved, and in lane 2a + upper whether that face feeds."""
        rule, warp = self.rule, self.warp

        def sweep(carry: tuple[dict[Spot, Array], Array, Array]) -> tuple[dict[Spot, Array], Array, Array]:
            before, _, passes = carry
            now = dict(before)
            for spot in self.spots:
                below, above = ([self._neighbour(now, spot, axis, side) for axis in self.axes] for side in (-1, 1))
                now[spot] = rule.update(now[spot], below, above, self.nodes[spot], warp)
            moving = functools.reduce(operator.or_, [rule.moved(before[s], now[s], self.nodes[s]) for s in self.spots])
            return now, warp.any(moving) & (passes < MOST_PASSES), passes + 1

        new, _, _ = lax.while_loop(lambda carry: carry[1], sweep, (self.old, jnp.array(True), jnp.int32(0)))

        bits, moved_bit = 0 * warp.lane, 2 * len(self.axes)
        for spot in self.spots:
            index, node = self._index(spot), self.nodes[spot]
            changed = self._inside(index) & (new[spot] != self.old[spot])
            warp.store(self.values, self._address(self.values, index), new[spot], changed)
            moved = rule.moved(self.old[spot], new[spot], node)
            bits |= where(moved, 1 << moved_bit, 0)
            for axis, side in itertools.product(self.axes, (-1, 1)):
                if (spot, axis, side) in self.halo:
                    beyond = self.halo[spot, axis, side]
                    feeds = rule.feeds(axis, side, new[spot], beyond, self._position(spot), self.source, node)
                    face = where(self.heading[axis] * side > 0, 2 << 2 * axis, 1 << 2 * axis)
                    bits |= where(moved & feeds & self._on_face(axis, side), face, 0)
        bits = warp.union(bits)
        return bits >> moved_bit != 0, (warp.lane < moved_bit) & ((bits >> warp.lane) & 1 != 0)

    def _neighbour(self, now: dict[Spot, Array], spot: Spot, axis: int, side: int) -> Array:
        lanes, block = self.engine.lanes, self.engine.block
        wrapped = (*spot[:axis], (spot[axis] + side) % block[axis], *spot[axis + 1 :])
        if (spot, axis, side) not in self.halo:
            return now[wrapped]
        if lanes[axis] == 1:
            return self.halo[spot, axis, side]
        from_lane = self.warp.shift(now[wrapped], side * strides(lanes)[axis])
        return jnp.where(self._on_face(axis, side), self.halo[spot, axis, side], from_lane)

    def _halos(self, axis: int) -> dict[tuple[Spot, int, int], Array]:
        """The values beyond the tile, for each spot at an end of its block. Only lanes on that face hold them."""
        depth = self.engine.block[axis]
        halos: dict[tuple[Spot, int, int], Array] = {}
        for spot in (spot for spot in self.spots if spot[axis] == 0):
            keys = (spot, axis, -1), ((*spot[:axis], depth - 1, *spot[axis + 1 :]), axis, 1)
            if self.engine.lanes[axis] == 1:
                pair = [self._fetch(self.values, self._index(spot, axis, k), self.rule.outside) for k in (-1, depth)]
            else:
                # No lane is on both faces, so one register serves for both.
                behind, ahead = self._on_face(axis, -1), self._on_face(axis, 1)
                index = self._index(spot, axis, where(behind, -1, depth))
                pair = [self._fetch(self.values, index, self.rule.outside, behind | ahead)] * 2
            halos.update(zip(keys, pair))
        return halos

    def _on_face(self, axis: int, side: int) -> Array:
        return self.lane[axis] == (self.engine.lanes[axis] - 1 if side > 0 else 0)

    def _index(self, spot: Spot, axis: int = 0, hop: Any = 0) -> list[Array]:
        return [self.first[a] + self.heading[a] * (spot[a] + hop if a == axis else spot[a]) for a in self.axes]

    def _position(self, spot: Spot) -> list[Array]:
        return [i.astype(self.values.dtype) for i in self._index(spot)]

    def _inside(self, index: list[Array]) -> Array:
        return functools.reduce(operator.and_, [(i >= 0) & (i < n) for i, n in zip(index, self.engine.shape)])

    def _address(self, ref: Any, index: list[Array]) -> Array:
        size = math.prod(self.engine.shape)
        node = total(i * stride for i, stride in zip(index, strides(self.engine.shape)))
        return node + self.member * size if ref.shape[0] > size else node

    def _fetch(self, ref: Any, index: list[Array], other: float, wanted: Array | None = None) -> Array:
        mask = self._inside(index) if wanted is None else self._inside(index) & wanted
        return self.warp.load(ref, self._address(ref, index), mask, other)

    def _read(self, fields: Any, spot: Spot, axis: int = 0, side: int = 0) -> Any:
        return jax.tree.map(lambda ref: self._fetch(ref, self._index(spot, axis, side), 0), fields)
