"""A kernel as LLVM's text, for a CPU. A value is a vector with a number for each lane, or a scalar if it is uniform."""

import itertools
import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.extend.core import ClosedJaxpr

from ._language import RUN, Scratch
from ._lowering import Lowering, Traced

_BOOL, _INT = np.dtype(bool), np.dtype(np.int32)
_ELEMENTS = {"float32": "float", "float64": "double", "int32": "i32", "int64": "i64", "bool": "i1"}
_FOR_FLOATS = {"add": "fadd contract", "sub": "fsub contract", "mul": "fmul contract", "div": "fdiv", "rem": "frem"}
_FOR_INTEGERS = {"div": "sdiv", "rem": "srem", "shift_left": "shl"}
_FOR_INTEGERS |= {"shift_right_arithmetic": "ashr", "shift_right_logical": "lshr"}
_INTRINSICS = {"abs": "fabs", "population_count": "ctpop"}

# No processor has an atomic operation on a vector, so this one takes the lanes of its mask in turn.
_ATOMIC = """
define internal {vector} @{name}(ptr %buffer, <{lanes} x i32> %index, <{lanes} x i1> %mask, {vector} %value) {{
start:
  %all = bitcast <{lanes} x i1> %mask to i{lanes}
  br label %test
test:
  %left = phi i{lanes} [%all, %start], [%rest, %next]
  %found = phi {vector} [zeroinitializer, %start], [%more, %next]
  %finished = icmp eq i{lanes} %left, 0
  br i1 %finished, label %end, label %next
next:
  %lane = call i{lanes} @llvm.cttz(i{lanes} %left, i1 true)
  %i = extractelement <{lanes} x i32> %index, i{lanes} %lane
  %x = extractelement {vector} %value, i{lanes} %lane
  %at = getelementptr {element}, ptr %buffer, i32 %i
  %old = atomicrmw {how} ptr %at, {element} %x monotonic
  %more = insertelement {vector} %found, {element} %old, i{lanes} %lane
  %below = sub i{lanes} %left, 1
  %rest = and i{lanes} %left, %below
  br label %test
end:
  ret {vector} %found
}}"""


# Out of line, for the rare row that is not consecutive.
_GATHER = """
define internal {vector} {name}(ptr %buffer, <{lanes} x i32> %index) noinline cold {{
  %at = getelementptr {element}, ptr %buffer, <{lanes} x i32> %index
  %found = call {vector} @llvm.masked.gather(<{lanes} x ptr> %at, i32 4, <{lanes} x i1> splat (i1 1), {vector} poison)
  ret {vector} %found
}}"""


class Value(NamedTuple):
    text: str
    dtype: np.dtype
    lanes: int = 0  # 0 if it is uniform.
    start: "Value | None" = None  # If it is known to be this uniform value plus the lane's number.

    @property
    def element(self) -> str:
        return _ELEMENTS[self.dtype.name]

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def translate(kernel: Traced, vector_bytes: int) -> str:
    """Define `@program(ptr %buffers, i32 %program)`. The last of the buffers holds the host numbers, 8 bytes apart."""
    writer, buffers = _Writer(kernel), len(kernel.inputs) + len(kernel.outputs)
    numbers = []
    for number, aval in enumerate(kernel.jaxpr.in_avals[1:]):
        at = writer.pointer(f"getelementptr i64, ptr %buffer{buffers}, i32 {number}")
        numbers.append(writer.emit(f"load {_ELEMENTS[aval.dtype.name]}, ptr {at}", Value("", aval.dtype)))
    writer.run(kernel.jaxpr, [Value("%program", _INT), *numbers])

    pointers = [f"%buffer{number}" for number in range(buffers + 1)]
    # Other programs write to the outputs meanwhile, so only the inputs may be called free of aliases.
    written = range(len(kernel.inputs), buffers)
    parameters = ", ".join(f"ptr {'' if n in written else 'noalias '}{name}" for n, name in enumerate(pointers))
    width = f'"prefer-vector-width"="{8 * vector_bytes}" "min-legal-vector-width"="{8 * vector_bytes}"'
    lines = [f"define internal void @kernel({parameters}, i32 %program) noinline nounwind {width} {{"]
    lines += [*writer.stack.values(), *writer.lines, "ret void", "}", *writer.definitions.values()]
    lines.append("define internal void @program(ptr %buffers, i32 %program) {")
    for number, name in enumerate(pointers):
        lines += [f"{name}.at = getelementptr ptr, ptr %buffers, i32 {number}", f"{name} = load ptr, ptr {name}.at"]
    lines += [f"call void @kernel({', '.join(f'ptr {name}' for name in pointers)}, i32 %program)", "ret void", "}"]
    return "\n".join(lines)


class _Writer(Lowering[Value]):
    def __init__(self, kernel: Traced) -> None:
        super().__init__(kernel)
        self.lines: list[str] = []
        self.stack = {"%spare": "%spare = alloca [4 x i64]"}  # What masked lanes load and store instead.
        self.definitions: dict[str, str] = {}
        self._names = itertools.count()
        self._loop_lanes: dict[int, list[int]] = {}

    def emit(self, instruction: str, like: Value) -> Value:
        return Value(self.pointer(instruction), like.dtype, like.lanes)

    def pointer(self, instruction: str) -> str:
        name = f"%v{next(self._names)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def _vector(self, x: Value) -> Value:
        if x.lanes:
            return x
        like = Value("", x.dtype, self.kernel.lanes)
        if not x.text.startswith("%"):
            return like._replace(text=f"<{', '.join([str(x)] * like.lanes)}>")
        one = self.emit(f"insertelement {like.type} poison, {x}, i32 0", like)
        return self._shuffled(one, one, [0] * like.lanes)

    def _alike(self, *values: Value) -> Sequence[Value]:
        return [self._vector(x) for x in values] if any(x.lanes for x in values) else values

    def _shuffled(self, a: Value, b: Value, order: Iterable[int]) -> Value:
        entries = [f"i32 {i}" for i in order]
        like = Value("", a.dtype, len(entries))
        return self.emit(f"shufflevector {a}, {b}, <{like.lanes} x i32> <{', '.join(entries)}>", like)

    def _intrinsic(self, name: str, like: Value, *arguments: Any) -> Value:
        return self.emit(f"call {like.type} @llvm.{name}({', '.join(map(str, arguments))})", like)

    # Arithmetic

    def constant(self, x: Any, dtype: np.dtype) -> Value:
        number = np.asarray(x).astype(dtype).item()
        text = "0x" + struct.pack(">d", number).hex() if isinstance(number, float) else str(number).lower()
        return Value(text, np.dtype(dtype))

    def binary(self, name: str, a: Value, b: Value) -> Value:
        start = None
        if name in ("add", "sub") and a.start and not b.lanes:
            start = self.binary(name, a.start, b)
        elif name == "add" and b.start and not a.lanes:
            start = self.binary(name, a, b.start)
        a, b = self._alike(a, b)
        if name in ("max", "min"):
            if a.dtype.kind == "f" and not self.kernel.fast_math:
                return self._intrinsic(f"{name}imum", a, a, b)
            return self.select(self.compare("gt" if name == "max" else "lt", a, b), a, b)
        instruction = (_FOR_FLOATS if a.dtype.kind == "f" else _FOR_INTEGERS).get(name, name)
        if instruction in ("add", "sub", "mul") and not a.lanes:
            instruction += " nsw"  # Without overflow, constant terms can move into an address.
        return self.emit(f"{instruction} {a}, {b.text}", a)._replace(start=start)

    def compare(self, name: str, a: Value, b: Value) -> Value:
        a, b = self._alike(a, b)
        if a.dtype.kind == "f":
            how = "fcmp une" if name == "ne" else f"fcmp o{name}"
        else:
            how = f"icmp {name}" if name in ("eq", "ne") else f"icmp s{name}"
        return self.emit(f"{how} {a}, {b.text}", Value("", _BOOL, a.lanes))

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        condition, if_true, if_false = self._alike(condition, if_true, if_false)
        return self.emit(f"select {condition}, {if_true}, {if_false}", if_true)

    def function(self, name: str, x: Value, *more: Value) -> Value:
        operands = self._alike(x, *more)
        return self._intrinsic(_INTRINSICS.get(name, name), operands[0], *operands)

    def convert(self, x: Value, dtype: np.dtype) -> Value:
        widens = dtype.itemsize > x.dtype.itemsize
        how = {"if": "sitofp", "fi": "fptosi", "ii": "sext" if widens else "trunc"}
        how["ff"] = "fpext" if widens else "fptrunc"
        like = Value("", dtype, x.lanes)
        return self.emit(f"{how[x.dtype.kind + dtype.kind]} {x} to {like.type}", like)

    # Control flow. Its results pass through the stack, from where LLVM moves them to registers.

    def _label(self) -> str:
        return f"block{next(self._names)}"

    def _jump(self, condition: Value, if_true: str, if_false: str) -> None:
        if condition.lanes:
            raise TypeError(f"Kernel {self.kernel.name} branches on a value that may differ between lanes.")
        self.lines.append(f"br {condition}, label %{if_true}, label %{if_false}")

    def _slots(self, values: Sequence[Value], lanes: Sequence[int]) -> list[Value]:
        slots = [Value(f"%slot{next(self._names)}", x.dtype, count) for x, count in zip(values, lanes)]
        self.stack |= {slot.text: f"{slot.text} = alloca {slot.type}" for slot in slots}
        return slots

    def _put(self, slots: Sequence[Value], values: Sequence[Value]) -> None:
        for slot, x in zip(slots, values):
            self.lines.append(f"store {self._vector(x) if slot.lanes else x}, ptr {slot.text}")

    def _get(self, slots: Sequence[Value]) -> list[Value]:
        return [self.emit(f"load {slot.type}, ptr {slot.text}", slot) for slot in slots]

    def branch(self, condition: Value, branches: Sequence[ClosedJaxpr], operands: list[Value]) -> list[Value]:
        labels, end = [self._label() for _ in branches], self._label()
        self._jump(condition, labels[1], labels[0])
        outer, written = self.lines, []
        for label, jaxpr in zip(labels, branches):
            self.lines = [f"{label}:"]
            written.append((self.lines, self.run(jaxpr, operands)))
        slots = self._slots(written[0][1], [max(a.lanes, b.lanes) for a, b in zip(written[0][1], written[1][1])])
        for self.lines, results in written:
            self._put(slots, results)
            outer += [*self.lines, f"br label %{end}"]
        self.lines = outer
        self.lines.append(f"{end}:")
        return self._get(slots)

    def repeat(
        self, test: ClosedJaxpr, for_test: list[Value], body: ClosedJaxpr, for_body: list[Value], start: list[Value]
    ) -> list[Value]:
        """A variable that starts uniform may not stay so. The loop is then written again, with a vector for it."""
        known = self._loop_lanes.get(id(body), [0] * len(start))
        lanes = [max(x.lanes, count) for x, count in zip(start, known)]
        length = len(self.lines)
        slots = self._slots(start, lanes)
        top, inside, end = (self._label() for _ in range(3))
        self._put(slots, start)
        self.lines += [f"br label %{top}", f"{top}:"]
        self._jump(self.run(test, for_test + self._get(slots))[0], inside, end)
        self.lines.append(f"{inside}:")
        results = self.run(body, for_body + self._get(slots))
        self._loop_lanes[id(body)] = [max(x.lanes, count) for x, count in zip(results, lanes)]
        if self._loop_lanes[id(body)] != lanes:
            del self.lines[length:]
            return self.repeat(test, for_test, body, for_body, start)
        self._put(slots, results)
        self.lines += [f"br label %{top}", f"{end}:"]
        return self._get(slots)

    # Memory

    def _address(self, buffer: int, like: Value, index: Value) -> str:
        return self.pointer(f"getelementptr {like.element}, ptr %buffer{buffer}, {index}")

    def _addresses(self, buffer: int, like: Value, index: Value, mask: Value) -> str:
        """With masked lanes sent to a spare place, so that no lane needs a branch."""
        at = self._address(buffer, like, index)
        kind = f"<{index.lanes} x ptr>" if index.lanes else "ptr"
        spare = self.pointer(f"getelementptr i8, ptr %spare, {index._replace(text='zeroinitializer')}")
        return f"{kind} {self.pointer(f'select {mask}, {kind} {at}, {kind} {spare}')}"

    def _whole_or_masked(self, mask: Value, whole: str, masked: str, like: Value | None = None) -> Any:
        """Masks are slow on some processors and missing on others, and most rows need none."""
        first, second, end = (self._label() for _ in range(3))
        self._jump(self._intrinsic("vector.reduce.and", Value("", _BOOL), mask), first, second)
        names = [f"%{label}.result" for label in (first, second)]
        for label, name, instruction in zip((first, second), names, (whole, masked)):
            self.lines += [f"{label}:", f"{name} = {instruction}" if like else instruction, f"br label %{end}"]
        self.lines.append(f"{end}:")
        return like and self.emit(f"phi {like.type} [{names[0]}, %{first}], [{names[1]}, %{second}]", like)

    def load(self, index: Value, mask: Value, other: Value, buffer: int) -> Value:
        if index.start:
            at = self._address(buffer, other, index.start)
            mask = self._vector(mask)
            other = self._vector(other)
            whole = f"load {other.type}, ptr {at}, align 4"
            masked = f"call {other.type} @llvm.masked.load(ptr {at}, i32 4, {mask}, {other})"
            return self._whole_or_masked(mask, whole, masked, other)
        if not index.lanes and not mask.lanes:
            like = Value("", other.dtype)
            found = self.emit(f"load {like.type}, {self._addresses(buffer, like, index, mask)}", like)
            return self.select(mask, found, other)
        index, mask, other = self._alike(index, mask, other)
        index = self.select(mask, index, self.constant(0, _INT))
        at = self._address(buffer, other, index)
        every = self._vector(self.constant(True, _BOOL))
        found = self._intrinsic("masked.gather", other, f"<{index.lanes} x ptr> {at}", "i32 4", every, other)
        return self.select(mask, found, other)

    def load_row(self, index: Value, buffer: int) -> Value:
        like = Value("", (*self.kernel.inputs, *self.kernel.outputs)[buffer], self.kernel.lanes)
        index, start = self._vector(index), self.first(index)
        in_a_row = self.compare("eq", index, self.binary("add", self.lane(), start))
        whole = f"load {like.type}, ptr {self._address(buffer, like, start)}, align 4"
        name = f"@gather.{like.element}"
        self.definitions[name] = _GATHER.format(name=name, vector=like.type, element=like.element, lanes=like.lanes)
        return self._whole_or_masked(in_a_row, whole, f"call {like.type} {name}(ptr %buffer{buffer}, {index})", like)

    def store(self, index: Value, mask: Value, value: Value, buffer: int) -> None:
        if index.start:
            at = self._address(buffer, value, index.start)
            mask = self._vector(mask)
            value = self._vector(value)
            masked = f"call void @llvm.masked.store({value}, ptr {at}, i32 4, {mask})"
            self._whole_or_masked(mask, f"store {value}, ptr {at}, align 4", masked)
            return
        index, mask, value = self._alike(index, mask, value)
        at = self._addresses(buffer, value, index, mask)
        if index.lanes:
            every = self._vector(self.constant(True, _BOOL))
            self.lines.append(f"call void @llvm.masked.scatter({value}, {at}, i32 4, {every})")
        else:
            self.lines.append(f"store {value}, {at}")

    def _transposed(self, vectors: Sequence[Value]) -> Sequence[Value]:
        """Swap the rows and columns of each block of four lanes in four vectors."""
        count = self.kernel.lanes

        def mixed(a: Value, b: Value, pattern: Sequence[int]) -> Value:
            return self._shuffled(
                a, b, (first + i % 4 + i // 4 * count for first in range(0, count, 4) for i in pattern)
            )

        a, b, c, d = vectors
        pairs = [(mixed(a, b, pattern), mixed(c, d, pattern)) for pattern in ((0, 4, 1, 5), (2, 6, 3, 7))]
        return [mixed(*pair, pattern) for pair in pairs for pattern in ((0, 1, 4, 5), (2, 3, 6, 7))]

    def _lanes_of(self, x: Value) -> list[Value]:
        x = self._vector(x)
        return [self.emit(f"extractelement {x}, i32 {lane}", Value("", x.dtype)) for lane in range(x.lanes)]

    def load_run(self, index: Value, mask: Value, buffer: int, scratch: Scratch) -> None:
        like = Value("", scratch.dtype, RUN)
        starts = self._lanes_of(self.select(mask, index, self.constant(0, _INT)))
        runs = [self.emit(f"load {like.type}, ptr {self._address(buffer, like, i)}, align 4", like) for i in starts]
        rows = []
        for row in range(RUN):
            parts = runs[row::RUN]
            while len(parts) > 1:
                parts = [self._shuffled(a, b, range(2 * a.lanes)) for a, b in zip(parts[::2], parts[1::2])]
            rows.append(parts[0])
        for number, column in enumerate(self._transposed(rows)):
            self.write_scratch(self.constant(number, _INT), column, scratch)

    def store_run(self, index: Value, mask: Value, *values: Value, buffer: int) -> None:
        rows = self._transposed([self._vector(x) for x in values])
        starts = self._lanes_of(self.select(mask, index, self.constant(-1, _INT)))
        for lane, start in enumerate(starts):
            row, first = rows[lane % RUN], lane - lane % RUN
            run = self._shuffled(row, row, range(first, first + RUN))
            wanted = self.compare("ge", start, self.constant(0, _INT))
            self.lines.append(f"store {run}, {self._addresses(buffer, run, start, wanted)}, align 4")

    def atomic(self, index: Value, mask: Value, value: Value, buffer: int, how: str) -> Value:
        index, mask, value = (self._vector(x) for x in (index, mask, value))
        how = f"f{how}" if value.dtype.kind == "f" else how
        name = f"atomic.{how}.{value.element}"
        parts = {"vector": value.type, "element": value.element, "lanes": value.lanes}
        self.definitions[name] = _ATOMIC.format(name=name, how=how, **parts)
        return self.emit(f"call {value.type} @{name}(ptr %buffer{buffer}, {index}, {mask}, {value})", value)

    def look_up(self, index: Value, numbers: tuple[int, ...]) -> Value:
        name = f"@table{next(self._names)}"
        entries = ", ".join(f"i32 {number}" for number in numbers)
        self.definitions[name] = f"{name} = private unnamed_addr constant [{len(numbers)} x i32] [{entries}]"
        return self.emit(f"load i32, ptr {self.pointer(f'getelementptr i32, ptr {name}, {index}')}", index)

    def _in_scratch(self, index: Value, scratch: Scratch) -> tuple[str, Value]:
        name, like = f"%scratch{scratch.number}", Value("", scratch.dtype, self.kernel.lanes)
        self.stack[name] = f"{name} = alloca [{scratch.size} x {like.type}]"
        return self.pointer(f"getelementptr inbounds {like.type}, ptr {name}, {index}"), like

    def read_scratch(self, index: Value, scratch: Scratch) -> Value:
        at, like = self._in_scratch(index, scratch)
        return self.emit(f"load {like.type}, ptr {at}", like)

    def write_scratch(self, index: Value, value: Value, scratch: Scratch) -> None:
        # LLVM would turn a value that may be the old one into a masked store, which some processors do very slowly.
        volatile = "volatile " if index.text.startswith("%") else ""
        self.lines.append(f"store {volatile}{self._vector(value)}, ptr {self._in_scratch(index, scratch)[0]}")

    def signal(self, index: Value, amount: Value, buffer: int) -> None:
        self.emit(f"atomicrmw add ptr {self._address(buffer, amount, index)}, {amount} release", amount)

    def wait(self, index: Value, least: Value, buffer: int) -> None:
        self.lines.append(f"call void @wait(ptr {self._address(buffer, least, index)}, {least})")

    # Between lanes

    def lane(self) -> Value:
        numbers = ", ".join(f"i32 {lane}" for lane in range(self.kernel.lanes))
        return Value(f"<{numbers}>", _INT, self.kernel.lanes, start=self.constant(0, _INT))

    def shift(self, x: Value, beyond: Value, hop: int, group: int) -> Value:
        count = self.kernel.lanes
        order = (lane + (hop if (lane + hop) // group == lane // group else count) for lane in range(count))
        return self._shuffled(self._vector(x), self._vector(beyond), order)

    def first(self, x: Value) -> Value:
        return self.emit(f"extractelement {self._vector(x)}, i32 0", Value("", x.dtype))

    def reduce(self, x: Value, how: str) -> Value:
        x, count = self._vector(x), self.kernel.lanes
        for bit in reversed(range(count.bit_length() - 1)):
            x = self.binary(how, x, self._shuffled(x, x, (lane ^ (1 << bit) for lane in range(count))))
        return self.first(x)

    def ballot(self, flag: Value) -> Value:
        count = self.kernel.lanes
        bits = self.pointer(f"bitcast {self._vector(flag)} to i{count}")
        return Value(bits if count == 32 else self.pointer(f"zext i{count} {bits} to i32"), _INT)
