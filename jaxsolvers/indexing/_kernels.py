"""Gather and scatter as Pallas kernels, on tables of shape (rows, components) and flat slots.

`gather` and `sums` are JAX primitives, since that is the only way to declare each the transpose of the other.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from .. import _triton
from ._plain import replica_of, replicas_for

_TILE = 512  # Numbers per program, which four warps share.
_WARPS = 4
_CACHED = 2**22  # Integers that stay in a GPU's second-level cache while the slots stream past.
_MOST_PARTS = 8


def gather(table: Array, slots: Array, interpret: bool) -> Array:
    """`table[slots]`."""
    return _gather_p.bind(table, slots, size=len(table), interpret=interpret)


def sums(rows: Array, slots: Array, size: int, interpret: bool) -> Array:
    """For each of `size` entries, the sum of the rows whose slot names it."""
    return _sums_p.bind(rows, slots, size=size, interpret=interpret)


def last_writers(slots: Array, size: int, interpret: bool) -> Array:
    """For each entry, the last position in `slots` that names it, or -1."""
    tiles, crowded = pl.cdiv(len(slots), _TILE), replicas_for(len(slots), (size,)) > 1
    # Atomics that miss the cache take four times as long, so a target a few times too large is done a part at a time.
    parts = pl.cdiv(size, _CACHED) if size <= min(_MOST_PARTS * _CACHED, 4 * len(slots)) else 1
    part_size = pl.cdiv(size, parts)

    def kernel(slots_ref: Any, _none: Any, last_ref: Any) -> None:
        # Going backwards, most writers find that they have lost by reading, which needs no turn in a queue.
        position = (tiles - 1 - pl.program_id(0)) * _TILE + lax.iota(np.int32, _TILE)
        slot, first = _slots_at(slots_ref, position), pl.program_id(1) * part_size
        contends = (slot >= first) & (slot < jnp.minimum(first + part_size, size))
        contends &= slot != _slots_at(slots_ref, position + 1)
        if crowded:
            contends &= _triton.load(last_ref.at[slot], mask=contends, other=jnp.zeros(_TILE, np.int32)) < position
        _triton.accumulate(last_ref, "max", (slot,), position, contends, interpret=interpret)

    none = jnp.full(size, -1, np.int32)
    return _triton.kernel_call(
        kernel, [none], grid=(tiles, parts), interpret=interpret, name="last_writers", aliases={1: 0}, warps=_WARPS
    )(slots, none)[0]


def _slots_at(ref: Any, position: Array) -> Array:
    return _triton.load(ref.at[position], mask=position < ref.shape[0], other=jnp.full(position.shape, -1, np.int32))


class _Tiling:
    """Each program takes some rows of a table, and some of their components."""

    def __init__(self, rows: int, components: int) -> None:
        self.components, self.width = components, min(pl.next_power_of_2(components), 128)
        self.height, self.across = _TILE // self.width, pl.cdiv(components, self.width)
        self.grid = (pl.cdiv(rows, self.height) * self.across,)

    def tile(self) -> tuple[Array, Array]:
        """This program's rows and columns."""
        number, across = pl.program_id(0), np.int32(self.across)
        row = lax.div(number, across) * self.height + lax.iota(np.int32, self.height)
        return row, lax.rem(number, across) * self.width + lax.iota(np.int32, self.width)

    def load(self, ref: Any, row: Array, column: Array, wanted: Array) -> tuple[Array, Array]:
        """The wanted rows of a table, zero elsewhere, and their mask."""
        mask = wanted[:, None] & (column < self.components)[None, :]
        zeros = jnp.zeros(mask.shape, ref.dtype)
        return _triton.load(ref.at[row[:, None], column[None, :]], mask=mask, other=zeros), mask


def _launch_gather(table: Array, slots: Array, *, size: int, interpret: bool) -> Array:
    count, tiling = len(slots), _Tiling(len(slots), table.shape[1])

    def kernel(table_ref: Any, slots_ref: Any, rows_ref: Any) -> None:
        row, column = tiling.tile()
        slot = _slots_at(slots_ref, row)
        values, _ = tiling.load(table_ref, slot, column, (slot >= 0) & (slot < size))
        inside = (row < count)[:, None] & (column < tiling.components)[None, :]
        _triton.store(rows_ref.at[row[:, None], column[None, :]], values, mask=inside)

    rows = jax.ShapeDtypeStruct((count, tiling.components), table.dtype)
    launch = _triton.kernel_call(kernel, [rows], grid=tiling.grid, interpret=interpret, name="gather", warps=_WARPS)
    return launch(table, slots)[0]


def _launch_sums(rows: Array, slots: Array, *, size: int, interpret: bool) -> Array:
    tiling, replicas = _Tiling(*rows.shape), replicas_for(len(slots), (size, rows.shape[1]))
    add = functools.partial(_triton.accumulate, how="add", interpret=interpret)

    def kernel(rows_ref: Any, slots_ref: Any, _empty: Any, sums_ref: Any) -> None:
        row, column = tiling.tile()
        slot = _slots_at(slots_ref, row)
        values, mask = tiling.load(rows_ref, row, column, (slot >= 0) & (slot < size))
        lowest, turn = slot.min(), pl.program_id(0) & np.int32(replicas - 1)
        one_entry = (lowest == slot.max()) & (lowest >= 0) & (lowest < size)

        # Sorted indices give whole tiles for one entry, which are summed in registers first.
        @pl.when(one_entry)
        def _() -> None:
            place = jnp.full(column.shape, lowest * replicas + turn)
            add(sums_ref, index=(place, column), values=values.sum(0), mask=column < tiling.components)

        @pl.when(~one_entry)
        def _() -> None:
            place = slot * replicas + replica_of(row, replicas)
            add(sums_ref, index=(place[:, None], column[None, :]), values=values, mask=mask)

    empty = jnp.zeros((size * replicas, tiling.components), rows.dtype)
    (totals,) = _triton.kernel_call(
        kernel, [empty], grid=tiling.grid, interpret=interpret, name="scatter_add", aliases={2: 0}, warps=_WARPS
    )(rows, slots, empty)
    return totals.reshape(size, replicas, -1).sum(1)


_gather_p, _sums_p = Primitive("jaxsolvers_gather"), Primitive("jaxsolvers_sums")


def _define(primitive: Primitive, launch: Callable[..., Array], transpose: Primitive) -> None:
    """Teach JAX about an operation that is linear in its table."""

    def result(table: Any, slots: Any, *, size: int, interpret: bool) -> Any:
        return table.update(shape=(slots.shape[0] if primitive is _gather_p else size, table.shape[1]))

    def transposed(cotangent: Any, _: Any, slots: Array, **options: Any) -> tuple[Any, None]:
        return None if type(cotangent) is ad.Zero else transpose.bind(cotangent, slots, **options), None

    def batched(arguments: Any, axes: Any, *, size: int, interpret: bool) -> tuple[Array, int]:
        (table, slots), (table_axis, slots_axis) = arguments, axes
        if slots_axis is None:  # The batch is more components.
            table = jnp.moveaxis(table, table_axis, 1)
            rows = primitive.bind(table.reshape(len(table), -1), slots, size=size, interpret=interpret)
            return rows.reshape(len(rows), *table.shape[1:]), 1
        slots = jnp.moveaxis(slots, slots_axis, 0)
        members = len(slots)
        if table_axis is not None or primitive is _sums_p:  # Each member has its own stretch of one longer table.
            table = lax.broadcast(table, (members,)) if table_axis is None else jnp.moveaxis(table, table_axis, 0)
            first = size * lax.iota(np.int32, members)[:, None]
            slots, size = jnp.where((slots >= 0) & (slots < size), slots + first, -1), size * members
        rows = primitive.bind(table.reshape(-1, table.shape[-1]), slots.ravel(), size=size, interpret=interpret)
        return rows.reshape(members, -1, table.shape[-1]), 0

    primitive.def_impl(jax.jit(launch, static_argnames=("size", "interpret")))
    primitive.def_abstract_eval(result)
    mlir.register_lowering(primitive, mlir.lower_fun(launch, multiple_results=False))
    ad.defjvp(primitive, lambda change, _, slots, **options: primitive.bind(change, slots, **options), None)
    ad.primitive_transposes[primitive] = transposed
    batching.primitive_batchers[primitive] = batched


_define(_gather_p, _launch_gather, _sums_p)
_define(_sums_p, _launch_sums, _gather_p)
