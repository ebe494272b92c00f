"""All that is specific to Pallas's Triton lowering, which JAX 0.12.2 removed. Import this module lazily.

Its two imports from `jax._src` cannot go stale, since no further release of JAX will have that lowering.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.extend.core import Primitive
from jax.extend.mlir import ir

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    from jax._src.pallas.triton import lowering, primitives
    from jax._src.state.types import WriteEffect
    from jax.experimental.pallas import triton

    load, store = triton.load, triton.store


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
    """Under `mask`, atomically "add" to `ref[index]`, or take the "max" of integers with it. Indices may repeat."""
    if interpret:
        # The interpreter's own atomics take no mask, and lose repeats.
        places = ref[...].at[(where(mask, index[0], ref.shape[0]), *index[1:])]
        ref[...] = getattr(places, how)(values, mode="drop")
    else:
        _atomic(ref, how, index, values, mask)


class Warp:
    """Operations across the 32 lanes of a one-warp program, on arrays that hold one value per lane.

    On a GPU most are single PTX instructions. The interpreter runs programs one after another, so plain
    array operations do the same there.
    """

    def __init__(self, interpret: bool) -> None:
        self.interpret = interpret
        self.lane = jnp.arange(32, dtype=jnp.int32)

    def shift(self, x: Array, lanes: int, group: int, beyond: Array) -> Array:
        """The value held `lanes` further on, or `beyond` if that lane is in another `group` of consecutive lanes."""
        if self.interpret:
            return jnp.where((self.lane + lanes) // group == self.lane // group, jnp.roll(x, -lanes), beyond)
        way, clamp = ("down", 31) if lanes > 0 else ("up", 0)
        shuffle = f"shfl.sync.{way}.b32 {{0}}|p, {{0}}, {abs(lanes)}, {(32 - group) << 8 | clamp}, -1;".format
        if x.dtype.itemsize == 4:
            return _ptx(
                "{ .reg .pred p; .reg .b32 x; mov.b32 x, $1; " + shuffle("x") + " selp.b32 $0, x, $2, p; }", x, beyond
            )
        split = "{ .reg .pred p; .reg .b32 lo, hi; .reg .b64 x; mov.b64 {lo, hi}, $1; "
        return _ptx(split + shuffle("lo") + shuffle("hi") + " mov.b64 x, {lo, hi}; selp.b64 $0, x, $2, p; }", x, beyond)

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

    def add(self, ref: Any, index: Array, values: Array) -> Array:
        """Atomically add the integers that are not zero, at distinct indices, and return what was there."""
        if not self.interpret:
            return where(values != 0, _atomic(ref, "add", (index,), values, values != 0), 0)
        old = self.load(ref, index, values != 0, 0)
        self.store(ref, index, old + values, values != 0)
        return old

    def append(self, queue: Any, offset: Array, lengths: Any, slot: Array, items: Array, mask: Array) -> None:
        """Atomically add the masked `items` to the list that starts at `offset` and has length `lengths[slot]`."""
        chosen = self.union(mask.astype(jnp.int32) << self.lane)
        count = where(self.lane == 0, lax.population_count(chosen), 0)
        first = self.union(self.add(lengths, slot + 0 * self.lane, count))
        self.store(queue, offset + first + lax.population_count(chosen & ((np.int32(1) << self.lane) - 1)), items, mask)


def _atomic(ref: Any, how: str, index: tuple[Array, ...], values: Array, mask: Array) -> Array:
    """Returns what was there. Pallas's own atomics put a fence on each side, which costs more than the operation."""
    arguments, structure = jax.tree.flatten((ref, ref.at[index].transforms, values, mask))
    return _atomic_p.bind(*arguments, args_tree=structure, how="fadd" if values.dtype.kind == "f" else how)


_atomic_p = Primitive("jaxsolvers_atomic")
_atomic_p.def_effectful_abstract_eval(lambda *arguments, **_: (arguments[-2], {WriteEffect(0)}))


@lowering.register_lowering(_atomic_p)
def _lower_atomic(context: Any, *arguments: Any, args_tree: Any, how: str) -> Any:
    """Lower an exchange, the one atomic that every version gets right for any type, and then relabel it."""
    exchange: Any = lowering.triton_lowering_rules[primitives.atomic_rmw_p]
    dialect = lowering.tt_dialect
    old = exchange(context, *arguments, args_tree=args_tree, atomic_type=primitives.AtomicOpType.XCHG)
    for name, value in (("atomic_rmw_op", dialect.RMWOp[how.upper()]), ("sem", dialect.MemSemantic.RELAXED)):
        assert name in old.owner.attributes
        old.owner.attributes[name] = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), value)
    return old


def _ptx(instruction: str, *operands: Array) -> Array:
    """One instruction whose operands and result have the same type."""
    register = {"float32": "f", "float64": "d", "int32": "r"}[operands[0].dtype.name]
    result = jax.ShapeDtypeStruct(operands[0].shape, operands[0].dtype)
    constraints = "=" + ",".join(register * (1 + len(operands)))
    return triton.elementwise_inline_asm(
        instruction, args=operands, constraints=constraints, pack=1, result_shape_dtypes=[result]
    )[0]
