"""Gather and scatter as kernels, on tables of shape (rows, components) and flat slots.

`gather` and `sums` are JAX primitives, since that is the only way to declare each the transpose of the other.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from .._exceptions import InputError
from .._kernels import WARP, Buffer, Lanes, launch
from ._plain import replica_of, replicas_for

_PER_LANE = 4  # Numbers, whose loads are all under way at once.
_TILE = _PER_LANE * WARP
_CACHED = 2**22  # Integers that stay in a GPU's second-level cache while the slots stream past.
_MOST_PARTS = 8


def gather(table: Array, slots: Array) -> Array:
    """`table[slots]`."""
    return _gather_p.bind(table, slots, size=len(table))


def sums(rows: Array, slots: Array, size: int) -> Array:
    """For each of `size` entries, the sum of the rows whose slot names it."""
    return _sums_p.bind(rows, slots, size=size)


def last_writers(slots: Array, size: int) -> Array:
    """For each entry, the last position in `slots` that names it, or -1."""
    count = len(slots)
    tiles = -(-len(slots) // _TILE)
    crowded = replicas_for(len(slots), (size,)) > 1
    # Atomics that miss the cache take four times as long, so a target a few times too large is done a part at a time.
    parts = -(-size // _CACHED) if size <= min(_MOST_PARTS * _CACHED, 4 * count) else 1
    part_size = -(-size // parts)

    def kernel(lanes: Lanes, slots: Buffer, last: Buffer) -> None:
        # Going backwards, most writers find that they have lost by reading, which needs no turn in a queue.
        part, tile = _divmod(lanes.program, tiles)
        positions, first = _positions(lanes, tiles - 1 - tile), part * part_size
        own, following = ([lanes.load(slots, at + hop, at < count - hop, -1) for at in positions] for hop in (0, 1))
        end = jnp.minimum(first + part_size, size)
        contends = [(slot >= first) & (slot < end) & (slot != after) for slot, after in zip(own, following)]
        if crowded:
            contends = [mask & (lanes.load(last, slot, mask) < at) for slot, at, mask in zip(own, positions, contends)]
        for slot, position, mask in zip(own, positions, contends):
            lanes.atomic("max", last, slot, position, mask)

    return launch(kernel, slots, jnp.full(size, -1, np.int32), programs=parts * tiles, name="last_writers")


def _divmod(value: Array, divisor: int) -> tuple[Array, Array]:
    return lax.div(value, np.int32(divisor)), lax.rem(value, np.int32(divisor))


def _positions(lanes: Lanes, tile: Array) -> list[Array]:
    return [tile * _TILE + k * WARP + lanes.lane for k in range(_PER_LANE)]


def _entries(lanes: Lanes, slots: Buffer, count: int, components: int) -> list[tuple[Array, Array, Array, Array]]:
    """For each of a lane's numbers in a table of `count` rows: its position, row, column, and the row's slot or -1."""
    entries = []
    for position in _positions(lanes, lanes.program):
        row, column = _divmod(position, components)
        entries.append((position, row, column, lanes.load(slots, row, row < count, -1)))
    return entries


def _programs(count: int, size: int, components: int) -> int:
    if max(count, size) * components > 2**31 - 2 * _TILE:
        raise InputError("The kernels take arrays of under 2**31 numbers: use backend='auto'.")
    return -(-count * components // _TILE)


def _launch_gather(table: Array, slots: Array, *, size: int) -> Array:
    count, components = len(slots), table.shape[1]

    def kernel(lanes: Lanes, inputs: tuple[Buffer, Buffer], rows: Buffer) -> None:
        table, slots = inputs
        entries = _entries(lanes, slots, count, components)
        values = [lanes.load(table, slot * components + j, (slot >= 0) & (slot < size)) for *_, j, slot in entries]
        for (position, row, *_), value in zip(entries, values):
            lanes.store(rows, position, value, row < count)

    rows = jax.ShapeDtypeStruct((count, components), table.dtype)
    return launch(kernel, (table, slots), rows, programs=_programs(count, size, components), name="gather")


def _launch_sums(rows: Array, slots: Array, *, size: int) -> Array:
    count, components = rows.shape
    replicas = replicas_for(count, (size, components))

    def kernel(lanes: Lanes, inputs: tuple[Buffer, Buffer], sums: Buffer) -> None:
        rows, slots = inputs
        entries = _entries(lanes, slots, count, components)
        values = [lanes.load(rows, position, row < count) for position, row, *_ in entries]

        def add_each() -> None:
            for (_, row, column, slot), value in zip(entries, values):
                place = slot * replicas + replica_of(row, replicas)
                lanes.atomic("add", sums, place * components + column, value, (slot >= 0) & (slot < size))

        def add_together() -> None:
            place = first * replicas + (lanes.program & (replicas - 1))
            lanes.atomic("add", sums, place, lanes.reduce("add", sum(values[1:], values[0])), lanes.lane == 0)

        if components > 1:
            return add_each()
        # Sorted indices give whole tiles for one entry, which are summed in registers first.
        first = lanes.first(entries[0][-1])
        differs = functools.reduce(operator.or_, [slot != first for *_, slot in entries])
        lax.cond(~lanes.any(differs) & (first >= 0) & (first < size), add_together, add_each)

    empty = jnp.zeros((size, replicas, components), rows.dtype)
    programs = _programs(count, size * replicas, components)
    return launch(kernel, (rows, slots), empty, programs=programs, name="scatter_add").sum(1)


_gather_p, _sums_p = Primitive("jaxsolvers_gather"), Primitive("jaxsolvers_sums")


def _define(primitive: Primitive, launch: Callable[..., Array], transpose: Primitive) -> None:
    """Teach JAX about an operation that is linear in its table."""

    def result(table: Any, slots: Any, *, size: int) -> Any:
        return table.update(shape=(slots.shape[0] if primitive is _gather_p else size, table.shape[1]))

    def transposed(cotangent: Any, _: Any, slots: Array, **options: Any) -> tuple[Any, None]:
        return None if type(cotangent) is ad.Zero else transpose.bind(cotangent, slots, **options), None

    def batched(arguments: Any, axes: Any, *, size: int) -> tuple[Array, int]:
        (table, slots), (table_axis, slots_axis) = arguments, axes
        if slots_axis is None:  # The batch is more components.
            table = jnp.moveaxis(table, table_axis, 1)
            rows = primitive.bind(table.reshape(len(table), -1), slots, size=size)
            return rows.reshape(len(rows), *table.shape[1:]), 1
        slots = jnp.moveaxis(slots, slots_axis, 0)
        members = len(slots)
        if table_axis is not None or primitive is _sums_p:  # Each member has its own stretch of one longer table.
            table = lax.broadcast(table, (members,)) if table_axis is None else jnp.moveaxis(table, table_axis, 0)
            first = size * lax.iota(np.int32, members)[:, None]
            slots = jnp.where((slots >= 0) & (slots < size), slots + first, -1)
            size = size * members
        rows = primitive.bind(table.reshape(-1, table.shape[-1]), slots.ravel(), size=size)
        return rows.reshape(members, -1, table.shape[-1]), 0

    primitive.def_impl(jax.jit(launch, static_argnames="size"))
    primitive.def_abstract_eval(result)
    mlir.register_lowering(primitive, mlir.lower_fun(launch, multiple_results=False))
    ad.defjvp(primitive, lambda change, _, slots, **options: primitive.bind(change, slots, **options), None)
    ad.primitive_transposes[primitive] = transposed
    batching.primitive_batchers[primitive] = batched


_define(_gather_p, _launch_gather, _sums_p)
_define(_sums_p, _launch_sums, _gather_p)
