"""All that is specific to Pallas's Triton lowering, which JAX 0.12.2 removed. Import this module lazily."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    from jax.experimental.pallas import triton

    load, store = triton.load, triton.store
    atomic_add, atomic_max, atomic_xchg = triton.atomic_add, triton.atomic_max, triton.atomic_xchg


def kernel_call(
    kernel: Callable[..., None],
    outputs: Sequence[Any],
    *,
    grid: tuple[int, ...],
    interpret: bool,
    name: str,
    aliases: dict[int, int] | None = None,
    warps: int = 1,
) -> Callable[..., Sequence[Array]]:
    """A launch of `kernel` that sees whole arrays. `outputs` gives shapes and dtypes; `aliases` maps inputs to them."""
    return pl.pallas_call(
        kernel,
        [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in outputs],
        grid=grid,
        interpret=interpret,
        name=name,
        input_output_aliases=aliases or {},
        compiler_params=triton.CompilerParams(num_warps=warps, num_stages=1),
    )


def where(condition: Array, a: Any, b: Any) -> Array:
    """`jnp.where`, safe for bare Python integers, which the lowering can cast to the condition's type."""
    return jnp.where(condition, np.int32(a) if type(a) is int else a, np.int32(b) if type(b) is int else b)


def accumulate(ref: Any, how: str, index: tuple[Array, ...], values: Array, mask: Array, *, interpret: bool) -> None:
    """Under `mask`, atomically "add" floats to `ref[index]`, or take their "max" with it. Indices may repeat."""
    if interpret:
        # The interpreter's own atomics take no mask, and lose repeats.
        places = ref[...].at[(where(mask, index[0], ref.shape[0]), *index[1:])]
        ref[...] = getattr(places, how)(values, mode="drop")
    else:
        {"add": atomic_add, "max": atomic_max}[how](ref, index, values, mask=mask)


class Warp:
    """Operations across the 32 lanes of a one-warp program, on arrays that hold one value per lane.

    On a GPU most are single PTX instructions. The interpreter runs programs one after another, so plain
    array operations do the same there.
    """

    def __init__(self, interpret: bool) -> None:
        self.interpret = interpret
        self.lane = jnp.arange(32, dtype=jnp.int32)

    def shift(self, x: Array, lanes: int) -> Array:
        """The value held `lanes` further on. Lanes with no such partner get an arbitrary one."""
        if self.interpret:
            return jnp.roll(x, -lanes)
        way, clamp = ("down", 31) if lanes > 0 else ("up", 0)
        shuffle = f"shfl.sync.{way}.b32 {{}}, {{}}, {abs(lanes)}, {clamp}, -1;".format
        if x.dtype.itemsize == 4:
            return _ptx(shuffle("$0", "$1"), x)
        halves = shuffle("lo", "lo") + shuffle("hi", "hi")
        return _ptx("{ .reg .b32 lo, hi; mov.b64 {lo, hi}, $1; " + halves + " mov.b64 $0, {lo, hi}; }", x)

    def union(self, bits: Array) -> Array:
        """The bitwise or over all lanes, in every lane."""
        if self.interpret:
            return jnp.broadcast_to(lax.reduce(bits, np.int32(0), lax.bitwise_or, (0,)), bits.shape)
        return _ptx("redux.sync.or.b32 $0, $1, -1;", bits)

    def any(self, flags: Array) -> Array:
        return jnp.max(flags.astype(jnp.int32)) > 0

    def sqrt(self, x: Array) -> Array:
        """Good to one unit in the last place, and in float32 several times as fast as the exactly rounded root."""
        return jnp.sqrt(x) if self.interpret or x.dtype != jnp.float32 else _ptx("sqrt.approx.ftz.f32 $0, $1;", x)

    def reciprocal(self, x: Array) -> Array:
        return 1 / x if self.interpret or x.dtype != jnp.float32 else _ptx("rcp.approx.ftz.f32 $0, $1;", x)

    def multiply_add(self, a: Array, b: Array, c: Array) -> Array:
        """a × b + c. The compiler does not fuse the two by itself."""
        return a * b + c if self.interpret else _ptx(f"fma.rn.f{8 * c.dtype.itemsize} $0, $1, $2, $3;", a, b, c)

    def load(self, ref: Any, index: Array, mask: Array, other: float) -> Array:
        return load(ref.at[index], mask=mask, other=jnp.full(index.shape, other, ref.dtype))

    def store(self, ref: Any, index: Array, values: Array, mask: Array) -> None:
        if self.interpret:
            # The interpreter writes old values back through masked lanes, which may collide with live ones.
            index = where(mask, index, ref.shape[0])
        store(ref.at[index], values, mask=mask)

    def exchange(self, ref: Any, index: Array, values: Array, mask: Array) -> Array:
        """Atomically write `values` at distinct indices, and return what was there."""
        if not self.interpret:
            return atomic_xchg(ref, (index,), values, mask=mask)
        old = self.load(ref, index, mask, 0)
        self.store(ref, index, values, mask)
        return old

    def append(self, queue: Any, offset: Array, lengths: Any, slot: Array, items: Array, mask: Array) -> None:
        """Atomically add the masked `items` to the list that starts at `offset` and has length `lengths[slot]`."""
        chosen = self.union(mask.astype(jnp.int32) << self.lane)
        count = jnp.max(lax.population_count(chosen))

        @pl.when(count > 0)
        def _() -> None:
            # One scalar atomic: on a vector of integers, atomic_add is lowered to a float addition.
            first = atomic_add(lengths, (slot,), count)
            rank = lax.population_count(chosen & ((np.int32(1) << self.lane) - 1))
            self.store(queue, offset + first + rank, items, mask)


def _ptx(instruction: str, *operands: Array) -> Array:
    """One instruction whose operands and result have the same type."""
    register = {"float32": "f", "float64": "d", "int32": "r"}[operands[0].dtype.name]
    result = jax.ShapeDtypeStruct(operands[0].shape, operands[0].dtype)
    constraints = "=" + ",".join(register * (1 + len(operands)))
    return triton.elementwise_inline_asm(
        instruction, args=operands, constraints=constraints, pack=1, result_shape_dtypes=[result]
    )[0]
