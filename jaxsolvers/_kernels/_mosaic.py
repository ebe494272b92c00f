"""A kernel as a Pallas kernel on Mosaic GPU.

Mosaic GPU's arrays have no gather through pointers, but its scalars are ordinary values of a thread. So the whole
kernel is written as scalar MLIR inside one `inline_mgpu`, with a line of PTX for each operation of `Lanes`.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.extend.core import ClosedJaxpr
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import arith, llvm, math, scf

from ._lowering import Lowering, Traced

_WARPS_IN_A_GROUP = 4
_REGISTERS_IN_A_BLOCK = 2**16
_BOOL, _INT = np.dtype(bool), np.dtype(np.int32)
_TYPES = {"float32": "f32", "float64": "f64", "int32": "i32", "int64": "i64", "bool": "i1"}
_REGISTERS = {"f32": "f", "f64": "d", "i32": "r", "i1": "b"}  # Anything else is a pointer.
_SUFFIXES = {"float32": "f32", "float64": "f64", "int32": "s32"}
_FOR_FLOATS = {"add": arith.addf, "sub": arith.subf, "mul": arith.mulf, "div": arith.divf, "rem": arith.remf}
_FOR_INTEGERS = {
    **{"add": arith.addi, "sub": arith.subi, "mul": arith.muli, "div": arith.divsi, "rem": arith.remsi},
    **{"and": arith.andi, "or": arith.ori, "xor": arith.xori, "max": arith.maxsi, "min": arith.minsi},
    **{"shift_left": arith.shli, "shift_right_arithmetic": arith.shrsi, "shift_right_logical": arith.shrui},
}
_FUNCTIONS = {"abs": "absf", "population_count": "ctpop"}


def call(
    kernel: Traced,
    arrays: Sequence[Array],
    sizes: Sequence[int],
    *,
    numbers: Sequence[np.generic],
    programs: int,
    in_place: Sequence[int],
) -> Sequence[Array]:
    """As `_native.call`, but on flat arrays."""
    if kernel.lanes != 32:
        raise TypeError(f"Kernel {kernel.name} is laid out for a CPU. On a GPU, pass backend='auto' or 'pallas'.")
    inputs, changed = arrays[: len(kernel.inputs)], list(arrays[len(kernel.inputs) :])
    filled = [number for number in range(len(sizes)) if number not in in_place]

    def in_order(changed: Sequence[Any], fresh: Sequence[Any]) -> list[Any]:
        by_number = dict(zip([*in_place, *filled], [*changed, *fresh]))
        return [by_number[number] for number in range(len(sizes))]

    @plgpu.inline_mgpu(arg_types=[_reference(False)] * len(inputs) + [_reference(True)] * len(sizes))
    def body(_: Any, *memories: Any) -> None:
        _Writer(kernel, [mgpu.utils.memref_ptr(memory) for memory in memories]).write(numbers, programs)

    def run(changed: Sequence[Any]) -> Any:
        def block(*references: Any) -> None:
            body(*references[: len(inputs)], *in_order(changed, references[len(inputs) :]))

        options = plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane, reduction_scratch_bytes=0)
        blocks = pl.cdiv(programs, _warps_in_a_block(kernel))
        groups = _warps_in_a_block(kernel) // _WARPS_IN_A_GROUP
        mesh = plgpu.Mesh(
            grid=(blocks,), grid_names=("block",), num_threads=groups, thread_name="group", kernel_name=kernel.name
        )
        fresh = [jax.ShapeDtypeStruct((sizes[number],), kernel.outputs[number]) for number in filled]
        return pl.kernel(block, fresh, mesh=mesh, compiler_params=options, name=kernel.name)(*inputs)

    # In a loop, XLA would let a kernel read from one stack and write straight to another. It then forgets that an
    # array is changed in place, and the result is lost. The barriers keep those arrays out of such a fusion.
    references = [jax.new_ref(x) for x in lax.optimization_barrier([jnp.asarray(x) for x in changed])]
    fresh = run(references)
    return in_order(lax.optimization_barrier([jax.freeze(x) for x in references]), fresh)


def _warps_in_a_block(kernel: Traced) -> int:
    """Mosaic GPU has no setting for registers, but the assembler must make a whole block fit."""
    if kernel.registers is None:
        return _WARPS_IN_A_GROUP
    return _REGISTERS_IN_A_BLOCK // (32 * _WARPS_IN_A_GROUP * kernel.registers) * _WARPS_IN_A_GROUP


def _reference(written: bool) -> Any:
    """Newer versions of JAX must be told what is only read, or they would copy it."""
    knows_access = "write" in {field.name for field in dataclasses.fields(plgpu.RefType)}
    return plgpu.RefType(**({"write": written} if knows_access else {}))


class Value(NamedTuple):
    value: ir.Value
    dtype: np.dtype
    is_constant: bool = False


def _type(dtype: np.dtype) -> ir.Type:
    return ir.Type.parse(_TYPES[dtype.name])


def _ptx(text: str, dtype: np.dtype | None, *operands: Any, pure: bool = False) -> Any:
    """$0 is the result if there is a `dtype`, and the operands are numbered on from there."""
    values = [x.value if isinstance(x, Value) else x for x in operands]
    constraints = [_REGISTERS.get(str(x.type), "l") for x in values]
    if dtype is None:
        llvm.inline_asm(ir.Type.parse("!llvm.void"), values, text, ",".join(constraints), has_side_effects=True)
        return None
    constraints.insert(0, "=" + _REGISTERS[_TYPES[dtype.name]])
    return Value(llvm.inline_asm(_type(dtype), values, text, ",".join(constraints), has_side_effects=not pure), dtype)


class _Writer(Lowering[Value]):
    def __init__(self, kernel: Traced, buffers: Sequence[ir.Value]) -> None:
        super().__init__(kernel)
        self.buffers = buffers
        self.thread = _ptx("mov.u32 $0, %tid.x;", _INT, pure=True)

    def write(self, numbers: Sequence[np.generic], programs: int) -> None:
        block = _ptx("mov.u32 $0, %ctaid.x;", _INT, pure=True)
        # By way of a shuffle, the assembler knows that the whole warp takes the same branches.
        warp = self.first(self.binary("shift_right_logical", self.thread, self.constant(5, _INT)))
        program = self.binary(
            "add", self.binary("mul", block, self.constant(_warps_in_a_block(self.kernel), _INT)), warp
        )
        exists = scf.IfOp(self.compare("lt", program, self.constant(programs, _INT)).value)
        with ir.InsertionPoint(exists.then_block):
            self.run(self.kernel.jaxpr, [program, *(self.constant(x, x.dtype) for x in numbers)])
            scf.yield_([])

    # Arithmetic

    def constant(self, x: Any, dtype: np.dtype) -> Value:
        dtype, number = np.dtype(dtype), np.asarray(x).astype(dtype).item()
        attribute = ir.FloatAttr if dtype.kind == "f" else ir.IntegerAttr
        return Value(arith.constant(_type(dtype), attribute.get(_type(dtype), number)), dtype, is_constant=True)

    def binary(self, name: str, a: Value, b: Value) -> Value:
        if a.dtype.kind != "f":
            return Value(_FOR_INTEGERS[name](a.value, b.value), a.dtype)
        if name in ("max", "min"):
            operation = getattr(arith, f"{name}numf" if self.kernel.fast_math else f"{name}imumf")
            return Value(operation(a.value, b.value), a.dtype)
        if name == "div" and self._approximates(b):
            return self.binary("mul", a, self._intrinsic("rcp.approx.ftz.f", b))
        return Value(_FOR_FLOATS[name](a.value, b.value, fastmath=arith.FastMathFlags.contract), a.dtype)

    def compare(self, name: str, a: Value, b: Value) -> Value:
        if a.dtype.kind == "f":
            predicate = arith.CmpFPredicate["UNE" if name == "ne" else f"O{name.upper()}"]
            return Value(arith.cmpf(predicate, a.value, b.value), _BOOL)
        signed = name if name in ("eq", "ne") else f"s{name}"
        return Value(arith.cmpi(arith.CmpIPredicate[signed], a.value, b.value), _BOOL)

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        return Value(arith.select(condition.value, if_true.value, if_false.value), if_true.dtype)

    def function(self, name: str, x: Value, *more: Value) -> Value:
        if name == "population_count":
            return _ptx("popc.b32 $0, $1;", _INT, x, pure=True)
        if name == "sqrt" and self._approximates(x):
            return self._intrinsic("sqrt.approx.ftz.f", x)
        return Value(getattr(math, _FUNCTIONS.get(name, name))(x.value, *(y.value for y in more)), x.dtype)

    def _approximates(self, x: Value) -> bool:
        """The exact operation on a constant costs nothing."""
        return self.kernel.fast_math and x.dtype == np.float32 and not x.is_constant

    def _intrinsic(self, name: str, x: Value) -> Value:
        return Value(llvm.call_intrinsic(x.value.type, f"llvm.nvvm.{name}", [x.value], [], []), x.dtype)

    def convert(self, x: Value, dtype: np.dtype) -> Value:
        widens = dtype.itemsize > x.dtype.itemsize
        how = {"if": arith.sitofp, "fi": arith.fptosi, "ii": arith.extsi if widens else arith.trunci}
        how["ff"] = arith.extf if widens else arith.truncf
        return Value(how[x.dtype.kind + dtype.kind](_type(dtype), x.value), dtype)

    # Control flow

    def branch(self, condition: Value, branches: Sequence[ClosedJaxpr], operands: list[Value]) -> list[Value]:
        dtypes = [np.dtype(aval.dtype) for aval in branches[0].out_avals]
        choice = scf.IfOp(condition.value, [_type(dtype) for dtype in dtypes], has_else=True)
        for block, jaxpr in zip((choice.else_block, choice.then_block), branches):
            with ir.InsertionPoint(block):
                scf.yield_([x.value for x in self.run(jaxpr, operands)])
        return [Value(*pair) for pair in zip(choice.results, dtypes)]

    def repeat(
        self, test: ClosedJaxpr, for_test: list[Value], body: ClosedJaxpr, for_body: list[Value], start: list[Value]
    ) -> list[Value]:
        def typed(values: Any) -> list[Value]:
            return [Value(value, x.dtype) for value, x in zip(values, start)]

        types = [x.value.type for x in start]
        loop = scf.WhileOp(types, [x.value for x in start])
        before = loop.before.blocks.append(*types)
        after = loop.after.blocks.append(*types)
        with ir.InsertionPoint(before):
            scf.condition(self.run(test, for_test + typed(before.arguments))[0].value, list(before.arguments))
        with ir.InsertionPoint(after):
            scf.yield_([x.value for x in self.run(body, for_body + typed(after.arguments))])
        return typed(loop.results)

    # Memory

    def _access(self, instruction: str, buffer: int, index: Value, *operands: Value, returns: bool) -> Any:
        """`[at]` is the element's address, and the operands are numbered on from it and its index."""
        dtype, first = (*self.kernel.inputs, *self.kernel.outputs)[buffer], int(returns)
        text = f"{{ .reg .b64 at; mad.wide.s32 at, ${first + 1}, {dtype.itemsize}, ${first}; {instruction} }}"
        text = text.replace("TYPE", _SUFFIXES[dtype.name])
        return _ptx(text, dtype if returns else None, self.buffers[buffer], index, *operands)

    def load(self, index: Value, mask: Value, other: Value, buffer: int) -> Value:
        read_only = ".nc" if buffer < len(self.kernel.inputs) else ""
        instruction = f"mov.TYPE $0, $4; @$3 ld.global{read_only}.TYPE $0, [at];"
        return self._access(instruction, buffer, index, mask, other, returns=True)

    def load_row(self, index: Value, buffer: int) -> Value:
        dtype = (*self.kernel.inputs, *self.kernel.outputs)[buffer]
        return self.load(index, self.constant(True, _BOOL), self.constant(0, dtype), buffer)

    def store(self, index: Value, mask: Value, value: Value, buffer: int) -> None:
        self._access("@$2 st.global.TYPE [at], $3;", buffer, index, mask, value, returns=False)

    def atomic(self, index: Value, mask: Value, value: Value, buffer: int, how: str) -> Value:
        instruction = f"mov.TYPE $0, $5; @$3 atom.relaxed.gpu.global.{how}.TYPE $0, [at], $4;"
        return self._access(instruction, buffer, index, mask, value, self.constant(0, value.dtype), returns=True)

    def signal(self, index: Value, amount: Value, buffer: int) -> None:
        is_first = self.compare("eq", self.lane(), self.constant(0, _INT))
        instruction = "bar.warp.sync -1; @$2 red.release.gpu.global.add.s32 [at], $3;"
        self._access(instruction, buffer, index, is_first, amount, returns=False)

    def wait(self, index: Value, least: Value, buffer: int) -> None:
        instruction = """.reg .s32 count; .reg .pred early;
            again: ld.relaxed.gpu.global.s32 count, [at]; setp.lt.s32 early, count, $2;
            @early nanosleep.u32 200; @early bra again; fence.acq_rel.gpu; bar.warp.sync -1;"""
        self._access(instruction, buffer, index, least, returns=False)

    # Between lanes

    def lane(self) -> Value:
        return self.binary("and", self.thread, self.constant(31, _INT))

    def _shuffled(self, x: Value, mode: str, lane: int, bounds: int, beyond: Value | None = None) -> Value:
        """A shuffle moves 32 bits, and says whether its source was within the bounds."""
        halves, bits = ["low", "high"][: x.dtype.itemsize // 4], 8 * x.dtype.itemsize
        whole = "{low, high}" if bits == 64 else "low"
        text = f".reg .pred found; .reg .b32 low, high; .reg .b{bits} moved; mov.b{bits} {whole}, $1; "
        text += "".join(f"shfl.sync.{mode}.b32 {half}|found, {half}, {lane}, {bounds}, -1; " for half in halves)
        text += f"mov.b{bits} moved, {whole}; "
        if beyond is None:
            return _ptx(f"{{ {text} mov.b{bits} $0, moved; }}", x.dtype, x)
        return _ptx(f"{{ {text} selp.b{bits} $0, moved, $2, found; }}", x.dtype, x, beyond)

    def shift(self, x: Value, beyond: Value, hop: int, group: int) -> Value:
        mode, clamp = ("down", 31) if hop > 0 else ("up", 0)
        return self._shuffled(x, mode, abs(hop), (32 - group) << 8 | clamp, beyond)

    def first(self, x: Value) -> Value:
        return self._shuffled(x, "idx", 0, 31)

    def reduce(self, x: Value, how: str) -> Value:
        if x.dtype == _INT:
            return _ptx(f"redux.sync.{how}.{'b32' if how == 'or' else 's32'} $0, $1, -1;", _INT, x)
        for hop in (16, 8, 4, 2, 1):
            x = self.binary(how, x, self._shuffled(x, "bfly", hop, 31))
        return x

    def ballot(self, flag: Value) -> Value:
        return _ptx("vote.sync.ballot.b32 $0, $1, -1;", _INT, flag)
