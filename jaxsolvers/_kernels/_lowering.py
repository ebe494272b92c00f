"""What both lowerings share: the walk through a kernel's jaxpr, and the operations that are made of simpler ones."""

import abc
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from ._language import lane_operation

Value = TypeVar("Value", bound=Any)  # It has a `dtype`.

_BINARY = {"add", "sub", "mul", "div", "rem", "and", "or", "xor", "max", "min"}
_BINARY |= {"shift_left", "shift_right_arithmetic", "shift_right_logical"}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_FUNCTIONS = {"abs", "sqrt", "floor", "ceil", "sin", "cos", "exp", "log", "atan2", "population_count"}
_IDENTITIES = {"stop_gradient", "copy", "broadcast_in_dim", "reshape", "squeeze", "reduce_sum"}  # For scalars.
_IDENTITIES |= {"reshard", "pvary"}  # Tracing inside `jax.shard_map` adds these.
_PLACEHOLDERS = {"empty", "empty2"}  # In the derivative of a branch, for what only the other one keeps.
_CALLS = {"jit", "closed_call", "custom_jvp_call", "checkpoint", "remat2"}


class Traced(NamedTuple):
    """A kernel, ready to be lowered."""

    name: str
    jaxpr: ClosedJaxpr  # It takes the program's number, and then the launch's host numbers.
    lanes: int
    inputs: tuple[np.dtype, ...]  # Of the buffers that it only reads. The outputs are numbered on from them.
    outputs: tuple[np.dtype, ...]
    fast_math: bool  # See `launch`, for this and the next.
    registers: int | None


class Lowering(abc.ABC, Generic[Value]):
    """A subclass also has a method for each operation of `Lanes`, which takes its operands and its options."""

    def __init__(self, kernel: Traced) -> None:
        self.kernel = kernel

    @abc.abstractmethod
    def constant(self, x: Any, dtype: np.dtype) -> Value: ...

    @abc.abstractmethod
    def binary(self, name: str, a: Value, b: Value) -> Value: ...

    @abc.abstractmethod
    def compare(self, name: str, a: Value, b: Value) -> Value: ...

    @abc.abstractmethod
    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value: ...

    @abc.abstractmethod
    def function(self, name: str, x: Value, *more: Value) -> Value: ...

    @abc.abstractmethod
    def convert(self, x: Value, dtype: np.dtype) -> Value:
        """To another type of number."""

    @abc.abstractmethod
    def branch(self, condition: Value, branches: Sequence[ClosedJaxpr], operands: list[Value]) -> list[Value]:
        """The second branch if the condition holds, or else the first."""

    @abc.abstractmethod
    def repeat(
        self, test: ClosedJaxpr, for_test: list[Value], body: ClosedJaxpr, for_body: list[Value], start: list[Value]
    ) -> list[Value]: ...

    def run(self, closed: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr, constants = (closed.jaxpr, closed.consts) if hasattr(closed, "consts") else (closed, ())
        known = {name: self.constant(x, name.aval.dtype) for name, x in zip(jaxpr.constvars, constants)}
        known.update(zip(jaxpr.invars, arguments))

        def read(atom: Any) -> Value:
            dtype = atom.aval.dtype
            return self.constant(atom.val, dtype) if isinstance(atom, Literal) else known[atom]

        for equation in jaxpr.eqns:
            results = self._equation(equation, [read(atom) for atom in equation.invars])
            known.update(zip(equation.outvars, results if equation.primitive.multiple_results else [results]))
        return [read(atom) for atom in jaxpr.outvars]

    def _equation(self, equation: JaxprEqn, operands: list[Value]) -> Any:
        name, options = equation.primitive.name, equation.params
        if equation.primitive is lane_operation:
            own = {key: value for key, value in options.items() if key not in ("operation", "dtype")}
            return getattr(self, options["operation"])(*operands, **own)
        if name in _CALLS:
            return self.run(options["jaxpr"] if "jaxpr" in options else options["call_jaxpr"], operands)
        if name == "optimization_barrier":
            return operands
        if name == "cond" and len(options["branches"]) == 2:
            return self.branch(self._converted(operands[0], np.dtype(bool)), options["branches"], operands[1:])
        if name == "while":
            first, second = options["cond_nconsts"], options["cond_nconsts"] + options["body_nconsts"]
            test, body = options["cond_jaxpr"], options["body_jaxpr"]
            return self.repeat(test, operands[:first], body, operands[first:second], operands[second:])
        result: Any = equation.outvars[0].aval
        if result.shape:
            raise TypeError(f"Kernel {self.kernel.name} makes an array by {name}, but a kernel's values are scalars.")
        if name in _PLACEHOLDERS:
            return self.constant(0, np.dtype(result.dtype))
        return self._arithmetic(name, operands, options, np.dtype(result.dtype))

    def _arithmetic(self, name: str, operands: list[Value], options: dict[str, Any], dtype: np.dtype) -> Value:
        x = operands[0]
        if name in _BINARY:
            return self.binary(name, *operands)
        if name in _COMPARISONS:
            return self.compare(name, *operands)
        if name in _IDENTITIES:
            return x
        match name:
            case "add_any":
                return self.binary("add", *operands)
            case "select_n" if len(operands) == 3:
                return self.select(self._converted(x, np.dtype(bool)), operands[2], operands[1])
            case "convert_element_type":
                return self._converted(x, dtype)
            case "neg":
                return self.binary("mul", x, self.constant(-1, dtype))
            case "not":
                return self.binary("xor", x, self.constant(-1, dtype))
            case "abs" if dtype.kind == "i":
                return self.binary("max", x, self.binary("sub", self.constant(0, dtype), x))
            case "sign":
                zero, one, minus_one = (self.constant(number, dtype) for number in (0, 1, -1))
                not_positive = self.select(self.compare("lt", x, zero), minus_one, x)
                return self.select(self.compare("gt", x, zero), one, not_positive)
            case "clamp":
                return self.binary("min", self.binary("max", operands[1], x), operands[2])
            case "is_finite":
                return self.compare("lt", self.function("abs", x), self.constant(np.inf, x.dtype))
            case "square" | "integer_pow":
                return self._power(x, options.get("y", 2))
            case "rsqrt":
                return self._power(self.function("sqrt", x), -1)
        if name in _FUNCTIONS:
            return self.function(name, *operands)
        raise NotImplementedError(f"Kernel {self.kernel.name} uses {name}, which has no lowering.")

    def _converted(self, x: Value, dtype: np.dtype) -> Value:
        if x.dtype == dtype:
            return x
        if dtype.kind == "b":
            return self.compare("ne", x, self.constant(0, x.dtype))
        if x.dtype.kind == "b":
            return self.select(x, self.constant(1, dtype), self.constant(0, dtype))
        return self.convert(x, dtype)

    def _power(self, x: Value, exponent: int) -> Value:
        power = one = self.constant(1, x.dtype)
        for _ in range(abs(exponent)):
            power = x if power is one else self.binary("mul", power, x)
        return power if exponent >= 0 else self.binary("div", one, power)
