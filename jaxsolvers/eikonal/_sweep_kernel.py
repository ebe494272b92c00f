"""The sweeps as a kernel: one launch per plane, which gathers its nodes' neighbours and scatters in place.

Each lane updates one node for one source. No node of a plane reads another, so there are no races.
"""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._kernels import Buffer, Lanes, lanes_for, launch, when
from ._sweep_planes import Planes, Rule, Schedule
from ._sweep_stencil import Hop

_LAUNCHES_ON_GPU = 32  # Per turn of the loop, since a turn costs more than a launch.


def iterate(planes: Planes, rule: Rule, schedule: Schedule, values: Array, given: Any, active: Array) -> Array:
    """See `Planes.iterate`."""
    count, lanes = values.shape[1], lanes_for(planes.engine, values.dtype)
    launches = _LAUNCHES_ON_GPU if planes.engine == "pallas" else 1
    turns = -(-len(schedule.first) // launches)
    steps = (jnp.pad(column, (0, turns * launches - len(column))) for column in schedule[1:])
    inputs = Schedule(schedule.order, *steps), given, active.astype(jnp.int32), count
    kernel, programs = _Plane(planes, rule, launches), -(-planes.width * count // lanes)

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
        row = [lanes.load(column, step) for column in schedule[1:]]

        def update() -> None:
            nodes = _Nodes(self.planes, lanes, Schedule(schedule.order, *row), active, count)
            nodes.write(values, self.rule(nodes, values, given))

        when(lanes.program * lanes.count < row[1] * count, update)


class _Nodes:
    """One program's share of a step. It reads as `_sweep_planes._Gathered` does."""

    def __init__(self, planes: Planes, lanes: Lanes, step: Any, active: Buffer, count: Array) -> None:
        self.planes, self.lanes, self.count = planes, lanes, count
        lane = lanes.program * lanes.count + lanes.lane
        slot, self.member = lax.div(lane, count), lax.rem(lane, count)
        in_plane = slot < step.length
        self.live = lanes.load(active, self.member, in_plane) != 0
        self.index, self.node = planes.locate(lanes.load(step.order, step.first + slot, in_plane), step.mirror)

    def read(self, values: Buffer, hop: Hop) -> Array:
        node, inside = self.planes.neighbour(self.index, self.node, hop)
        return self.lanes.load(values, node * self.count + self.member, self.live & inside, 0)

    def shared(self, field: Buffer) -> Array:
        return self.lanes.load(field, self.node, self.live, 1)

    def of_source(self, values: Buffer) -> Array:
        return self.lanes.load(values, self.member, self.live, 1)

    def write(self, values: Buffer, new: Array) -> None:
        self.lanes.store(values, self.node * self.count + self.member, new, self.live)
