"""Repeating the sweeps until they settle: in plain JAX, or through the kernel."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ...indexing import gather
from ...indexing.internal import write_distinct
from . import _kernel
from ._planes import Planes, Rule, Schedule
from ._stencil import CENTRE, Hop


class Limits(NamedTuple):
    """When to stop: a tolerance for each source, and the most iterations."""

    tolerance: Array
    iterations: Array


class Settled(NamedTuple):
    """The values, and for each source its number of iterations and the size of its last change."""

    values: Array
    iterations: Array
    change: Array


def settle(
    planes: Planes,
    rule: Rule,
    start: Array,
    given: Any,
    size: Callable[[Array, Array], Array],
    limits: Limits,
    backwards: bool = False,
) -> Settled:
    """Iterate until `size(change, values)` is under the tolerance. Each source stops by itself, as if it were alone."""
    schedule = planes.schedule(backwards)

    def is_active(state: Settled) -> Array:
        return (state.change >= limits.tolerance) & (state.iterations < limits.iterations)

    def iteration(state: Settled) -> Settled:
        active = is_active(state)
        values = _iterate(planes, rule, schedule, state.values, given, active)
        change = jnp.where(active, size(jnp.abs(values - state.values), values), state.change)
        return Settled(values, state.iterations + active, change)

    count = start.shape[1]
    state = Settled(start, jnp.zeros(count, jnp.int32), jnp.full(count, jnp.inf, start.dtype))
    return lax.while_loop(lambda state: is_active(state).any(), iteration, state)


def _iterate(planes: Planes, rule: Rule, schedule: Schedule, values: Array, given: Any, active: Array) -> Array:
    """One iteration for the `active` sources."""
    if planes.engine != "xla":
        return _kernel.iterate(planes, rule, schedule, values, given, active)
    lane = jnp.arange(planes.width, dtype=jnp.int32)

    def step(values: Array, row: Sequence[Array]) -> tuple[Array, None]:
        first, length, mirror = row
        nodes = _Gathered(planes, lax.dynamic_slice(schedule.order, (first,), lane.shape), mirror)
        new = jnp.where(active, rule(nodes, values, given), nodes.read(values, CENTRE))
        return write_distinct(values, nodes.node, new, lane < length), None

    return lax.scan(step, values, schedule[1:])[0]


class _Gathered:
    """The nodes of one step, for all sources. What it reads broadcasts to `(nodes, sources)`."""

    def __init__(self, planes: Planes, listed: Array, mirror: Array) -> None:
        index, self.node = planes.locate(listed, mirror)
        self.planes, self.index = planes, [i[:, None] for i in index]

    def read(self, values: Array, hop: Hop) -> Array:
        """Each source's value at a neighbour, or zero beyond the grid."""
        node, inside = self.planes.neighbour(self.index, self.node, hop)
        return gather(values, jnp.where(inside[:, 0], node, -1), check=False)

    def shared(self, field: Array) -> Array:
        return gather(field, self.node, check=False)[:, None]

    def of_source(self, values: Array) -> Array:
        return values
