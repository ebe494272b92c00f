"""The sweeps as a kernel: one launch per plane, which gathers its nodes' neighbours and scatters in place.

Each lane updates one node for one source. No node of a plane reads another, so there are no races. A CPU gathers
slowly, so there all lanes are at one node, where the sources' values lie in a row.
"""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._kernels import Buffer, Lanes, lanes_for, launch, loop, when
from .._metrics._geometry import Vector
from ._planes import Planes, Rule, Schedule
from ._stencil import Hop

_LAUNCHES_ON_GPU = 32  # Per turn of the loop, since a turn costs more than a launch.
_NODES_PER_PROGRAM_ON_CPU = 64


def iterate(planes: Planes, rule: Rule, schedule: Schedule, values: Array, given: Any, active: Array) -> Array:
    """One iteration for the `active` sources."""
    count, lanes = values.shape[1], lanes_for(planes.engine, values.dtype)
    launches, programs = _LAUNCHES_ON_GPU, -(-planes.width * count // lanes)
    if planes.engine == "native":
        lanes = min(lanes, 1 << (count - 1).bit_length())
        launches, programs = 1, -(-planes.width // _NODES_PER_PROGRAM_ON_CPU)
    turns = -(-len(schedule.first) // launches)
    steps = (jnp.pad(column, (0, turns * launches - len(column))) for column in schedule[1:])
    inputs = Schedule(schedule.order, *steps), given, active.astype(jnp.int32), count
    kernel = _Plane(planes, rule, launches)

    def run_turn(turn: Array, values: Array) -> Array:
        for number in range(launches):
            # As an array, the number leaves all launches the same kernel.
            step = turn.astype(np.int32), np.array([number], np.int32)
            values = launch(
                kernel, (step, *inputs), values, programs=programs, name="plane", lanes=lanes, fast_math=True
            )
        return values

    return lax.fori_loop(jnp.int32(0), turns, run_turn, values)


@dataclasses.dataclass(frozen=True)
class _Plane:
    planes: Planes
    rule: Rule
    launches: int

    def __call__(self, lanes: Lanes, inputs: Any, values: Buffer) -> None:
        (turn, number), schedule, given, active, count = inputs
        step = lanes.load(turn, 0) * self.launches + lanes.load(number, 0)
        first, length, mirror = (lanes.load(column, step) for column in schedule[1:])

        def update(slot: Array, member: Array, live: Array) -> None:
            listed = lanes.load(schedule.order, first + slot, slot < length)
            nodes = _Nodes(self.planes, lanes, *self.planes.locate(listed, mirror), member, count, live)
            nodes.write(values, self.rule(nodes, values, given))

        def one_pair_each() -> None:
            lane = lanes.program * lanes.count + lanes.lane
            slot, member = lax.div(lane, count), lax.rem(lane, count)
            update(slot, member, lanes.load(active, member, slot < length) != 0)

        def node_by_node(group: Array, _: None) -> None:
            member, start = group * lanes.count + lanes.lane, lanes.program * _NODES_PER_PROGRAM_ON_CPU
            live = lanes.load(active, member, member < count) != 0
            nodes = jnp.minimum(length - start, _NODES_PER_PROGRAM_ON_CPU) * lanes.any(live)
            loop(nodes, lambda k, _: update(start + k, member, live), None)

        if self.planes.engine == "native":
            loop(lax.div(count + (lanes.count - 1), np.int32(lanes.count)), node_by_node, None)
        else:
            when(lanes.program * lanes.count < length * count, one_pair_each)


@dataclasses.dataclass(frozen=True, eq=False)
class _Nodes:
    """Each lane's node and source. It reads as `_iteration._Gathered` does."""

    planes: Planes
    lanes: Lanes
    index: Vector
    node: Array
    member: Array
    count: Array
    live: Array

    def read(self, values: Buffer, hop: Hop) -> Array:
        node, inside = self.planes.neighbour(self.index, self.node, hop)
        return self.lanes.load(values, node * self.count + self.member, self.live & inside, 0)

    def shared(self, field: Buffer) -> Array:
        # On a CPU, the lanes' mask would turn one number into a gather.
        return self.lanes.load(field, self.node, self.planes.engine == "native" or self.live, 1)

    def of_source(self, values: Buffer) -> Array:
        return self.lanes.load(values, self.member, self.live, 1)

    def write(self, values: Buffer, new: Array) -> None:
        self.lanes.store(values, self.node * self.count + self.member, new, self.live)
