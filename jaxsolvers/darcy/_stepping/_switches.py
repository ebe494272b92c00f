"""Where a function of time jumps or turns, read from the operations that JAX traces it into.

No sampling finds every pulse, since a pulse may be shorter than any spacing. But `(t > a) & (t < b)` is made of two
comparisons that each flip only once, and a bell curve of a difference that changes sign only once. So each operation
that can jump or turn gets a switch, whose mode says which side it is on. Between two times at which all the modes
agree, every operation is smooth and monotonic.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Literal

_COMPARISONS = {"lt", "le", "gt", "ge", "lt_to", "le_to"}
_ROUNDINGS = {"floor", "ceil", "round", "sign"}
_KINKS = {"max", "min", "eq", "ne"}
_TURNING_AT_ZERO = {"abs", "mul", "div", "square", "integer_pow", "pow", "cosh", "dot_general"}
# Two of these, each monotonic, make a smooth pulse between the moments at which their arguments are zero.
_RISING_AT_ZERO = {"tanh", "logistic", "erf", "erfc", "atan", "exp"}
_WAVES = {"sin", "cos", "tan"}
_CALLS = {"jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat", "remat2"}
_CALLBACKS = {"pure_callback", "io_callback", "ffi_call"}
_OPAQUE = _CALLBACKS | {"while", "scan", "custom_linear_solve"}


class Switches(NamedTuple):
    """The state of a function's switches at one time."""

    jumps: list[Array]  # The modes of operations that are discontinuous.
    levels: list[Array]  # For each of those, the smooth quantity that trips it at some fixed value.
    turns: list[Array]  # The modes of operations that have a kink, an extremum or a steep rise.
    opaque: list[str]  # Operations on the time that cannot be looked into.

    def differ(self, other: "Switches") -> Array:
        pairs = zip(self.jumps + self.turns, other.jumps + other.turns)
        # A NaN differs from itself, but is no switch.
        return jnp.array([False, *(jnp.any((a < b) | (a > b)) for a, b in pairs)]).any()


def switches(function: Callable[[Array], Any], time: Array, grid_shape: tuple[int, ...]) -> Switches:
    """The switches of `function` at `time`."""
    found = Switches([], [], [], [])
    traced = jax.make_jaxpr(lambda time: jnp.asarray(function(time)))(time)
    _evaluate(traced, [_Value(time, varies=True)], found)
    if traced.out_avals[0].ndim == 0:  # It holds no field, even if it lists as many pulses as the grid has rows.
        return found
    return found._replace(turns=[_thinned(mode, grid_shape) for mode in found.turns])


def _thinned(mode: Array, grid_shape: tuple[int, ...]) -> Array:
    """Three points of a field. A wave turns in some cell at almost every moment, and needs no stop for each."""
    if mode.ndim == 0 or not set(mode.shape) <= {1, *grid_shape}:
        return mode
    return jnp.stack([mode[tuple(n * quarter // 4 for n in mode.shape)] for quarter in (1, 2, 3)])


class _Value(NamedTuple):
    array: Any
    varies: bool  # With time.


def _evaluate(traced: Any, arguments: Sequence[_Value], found: Switches) -> list[_Value]:
    """Run a jaxpr, and add its switches to `found`."""
    jaxpr = getattr(traced, "jaxpr", traced)
    values = {name: _Value(array, varies=False) for name, array in zip(jaxpr.constvars, getattr(traced, "consts", ()))}
    values |= dict(zip(jaxpr.invars, arguments))

    def read(name: Any) -> _Value:
        return _Value(name.val, varies=False) if isinstance(name, Literal) else values[name]

    for equation in jaxpr.eqns:
        name = equation.primitive.name
        parameters = equation.params
        inputs = list(map(read, equation.invars))
        if name in _CALLS:
            outputs = _evaluate(parameters.get("call_jaxpr", parameters.get("jaxpr")), inputs, found)
        else:
            # A callback has no derivative to give.
            arrays = [lax.stop_gradient(value.array) if name in _CALLBACKS else value.array for value in inputs]
            result = equation.primitive.bind(*arrays, **parameters)
            results = result if equation.primitive.multiple_results else [result]
            outputs = [_Value(array, any(value.varies for value in inputs)) for array in results]
            if name == "cond":
                for branch in parameters["branches"]:
                    _evaluate(branch, inputs[1:], found)
            elif any(value.varies and _is_real(value.array) for value in inputs):
                _add_switches(name, inputs, results, found)
        values |= dict(zip(equation.outvars, outputs))
    return list(map(read, jaxpr.outvars))


def _add_switches(name: str, inputs: list[_Value], results: list[Array], found: Switches) -> None:
    """Add the switches of one operation on real numbers that vary with time."""
    operands = [jnp.asarray(value.array) for value in inputs]
    varying = [x for x, value in zip(operands, inputs) if value.varies and _is_real(x)]
    tables = [x for x, value in zip(operands, inputs) if not value.varies and _is_real(x) and x.ndim == 1]
    is_discrete = not any(map(_is_real, results))

    def add_jump(mode: Array, level: Array) -> None:
        found.jumps.append(mode)
        found.levels.append(jnp.broadcast_to(level, mode.shape))

    if name in _COMPARISONS:
        add_jump(results[0], operands[0] - operands[1])
    elif name in _ROUNDINGS or (name == "convert_element_type" and not _is_real(results[0])):
        add_jump(results[0], operands[0])
    elif name == "rem":
        add_jump(jnp.round((operands[0] - results[0]) / operands[1]), operands[0] / operands[1])
    elif name in _KINKS:
        found.turns.append(operands[0] > operands[1])
    elif name == "clamp":
        found.turns.extend(operands[1] > bound for bound in operands[::2])
    elif name in _TURNING_AT_ZERO | _RISING_AT_ZERO:
        found.turns.extend(x > 0 for x in varying)
    elif name in _WAVES:
        found.turns.append(jnp.floor(operands[0] / (np.pi / 2)))
    elif len(tables) == len(varying) == 1 and is_discrete and name not in _CALLBACKS:
        # A search of a table for the time, as in `jnp.interp`, moves on as the time passes each entry.
        query = varying[0][..., None]
        add_jump(jnp.sign(query - tables[0]), query - tables[0])
    else:
        if is_discrete:
            found.turns.extend(results)
        if name in _OPAQUE:
            found.opaque.append(name)


def _is_real(array: Any) -> bool:
    return jnp.issubdtype(jax.typeof(array).dtype, jnp.floating)
