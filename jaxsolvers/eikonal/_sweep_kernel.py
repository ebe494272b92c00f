"""The sweeps as a Pallas kernel: one launch per plane, which gathers its nodes' neighbours and scatters in place.

Each lane updates one node for one source. No node of a plane reads another, so there are no races.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl

from .._triton import Warp, kernel_call
from ._sweep_planes import Planes, Rule, Schedule
from ._sweep_stencil import Hop

_WARPS = 4
_LANES = 32 * _WARPS
_LAUNCHES = 32  # Per turn of the loop, since a turn costs more than a launch.


def iterate(planes: Planes, rule: Rule, schedule: Schedule, values: Array, given: Any, active: Array) -> Array:
    """See `Planes.iterate`."""
    interpret, count = planes.engine == "interpreter", values.shape[1]
    launches = 1 if interpret else _LAUNCHES
    turns = pl.cdiv(len(schedule.first), launches)
    steps = (jnp.pad(column, (0, turns * launches - len(column))) for column in schedule[1:])
    arguments = Schedule(schedule.order, *steps), given, active.astype(jnp.int32)
    inputs, structure = jax.tree.flatten(jax.tree.map(jnp.ravel, arguments))

    def kernel(turn: Any, launch: Any, *refs: Any) -> None:
        (schedule, given, active), values = jax.tree.unflatten(structure, refs[: len(inputs)]), refs[-1]
        step, first_lane = turn[0] * launches + launch[0], pl.program_id(0) * _LANES

        @pl.when(first_lane < schedule.length[step] * count)
        def _() -> None:
            nodes = _Lanes(planes, schedule, step, first_lane, active, Warp(interpret))
            nodes.write(values, rule(nodes, values, given))

    flat, grid, aliases = values.ravel(), (pl.cdiv(planes.width * count, _LANES),), {2 + len(inputs): 0}
    call = kernel_call(kernel, [flat], grid=grid, interpret=interpret, name="plane", aliases=aliases, warps=_WARPS)
    call = jax.jit(call)  # Traced and lowered once, however many launches there are.

    def run_turn(turn: Array, flat: Array) -> Array:
        for launch in range(launches):
            (flat,) = call(jnp.full(1, turn, jnp.int32), np.array([launch], np.int32), *inputs, flat)
        return flat

    return lax.fori_loop(0, turns, run_turn, flat).reshape(values.shape)


class _Lanes:
    """One program's share of a step. It reads as `_sweep_planes._Gathered` does."""

    def __init__(self, planes: Planes, schedule: Any, step: Array, first_lane: Array, active: Any, warp: Warp) -> None:
        self.planes, self.maths, self.count = planes, warp, np.int32(active.shape[0])
        lane = first_lane + jnp.arange(_LANES, dtype=jnp.int32)
        slot, self.member = lax.div(lane, self.count), lax.rem(lane, self.count)
        in_plane = slot < schedule.length[step]
        listed = warp.load(schedule.order, schedule.first[step] + slot, in_plane, 0)
        self.live = warp.load(active, self.member, in_plane, 0) != 0
        self.index, self.node = planes.locate(listed, schedule.mirror[step])

    def read(self, values: Any, hop: Hop) -> Array:
        node, inside = self.planes.neighbour(self.index, self.node, hop)
        return self.maths.load(values, node * self.count + self.member, self.live & inside, 0)

    def shared(self, field: Any) -> Array:
        return self.maths.load(field, self.node, self.live, 1)

    def of_source(self, values: Any) -> Array:
        return self.maths.load(values, self.member, self.live, 1)

    def write(self, values: Any, new: Array) -> None:
        self.maths.store(values, self.node * self.count + self.member, new, self.live)
