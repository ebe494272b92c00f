"""L-BFGS, with its line search on the host so that the loss is compiled once and progress can be shown."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from .._arguments import whole
from .._exceptions import InputError
from .._interrupt import awaited
from .._status import failures_noted

PyTree = Any  # Of float arrays, with the structure of the parameters.

_DIRECTIONS = optax.scale_by_lbfgs(memory_size=20)
_SUFFICIENT_DECREASE = 1e-4
_FLATTENING = 0.9
_TRIALS = 12
_STALL_WINDOW = 5


@dataclasses.dataclass(frozen=True)
class Fit:
    """Where a minimisation stands.

    Attributes:
        parameters: The best parameters so far.
        losses: The loss at the start and after each step.
        aux: What the loss returned beside its value at `parameters`, if `has_aux`.
        converged: Whether the loss has stopped falling, other than against parameters where it is undefined.
    """

    parameters: PyTree
    losses: np.ndarray
    aux: Any
    converged: bool


def minimize(
    loss: Callable[..., Any],
    start: PyTree,
    *,
    args: tuple[Any, ...] = (),
    steps: int = 100,
    rtol: float = 1e-6,
    floor: float | Callable[[Fit], float] = 0.0,
    has_aux: bool = False,
    callback: Callable[[Fit], bool | None] | None = None,
) -> Fit:
    """Minimise `loss(parameters, *args)` by L-BFGS. The first step has length one, so scale the parameters to suit.

    Args:
        loss: A scalar function, or with `has_aux` one that returns `(value, aux)`. Where it is not finite, or a
            solver in it fails, the step is shortened.
        start: A pytree of float arrays.
        args: Data for the loss. Calls with the same loss and data of the same shapes share one compilation.
        steps: The most steps to take. Most cost one gradient.
        rtol: Stop once five steps together lower the loss by less than this share of its height above `floor`.
        floor: The part of the loss that no step can remove, or a function that finds it from the fit at the start.
        has_aux: Whether the loss also returns something to keep.
        callback: Called with the fit at the start and after every step. Return True to stop.

    Returns:
        The last fit. Its `parameters` have the structure of `start`.

    Raises:
        InputError: If the loss or its gradient is not finite at the start.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jaxsolvers import inverse
        >>> fit = inverse.minimize(lambda p: jnp.cosh(p["depth"] - 2), {"depth": 0.0})
        >>> print(f"{fit.parameters['depth']:.2f}")
        2.00
    """

    def evaluate(parameters: PyTree) -> _Point:
        value, gradient = _value_and_gradient(loss, has_aux, parameters, args)
        value, aux = value if has_aux else (value, None)
        return _Point(parameters, float(awaited(value)), gradient, aux)

    def try_out(parameters: PyTree) -> _Point:
        with failures_noted() as failures:
            trial = evaluate(parameters)
            jax.block_until_ready(trial.gradient)
        return dataclasses.replace(trial, value=math.inf) if failures else trial

    start = as_parameters(start)
    steps = whole("steps", steps, 0)
    point = evaluate(start)
    fit = Fit(start, np.array([point.value]), point.aux, converged=False)
    stop = callback is not None and callback(fit)
    if not math.isfinite(point.value) or not math.isfinite(_dot(point.gradient, point.gradient)):
        raise InputError(f"The loss ({point.value}) and its gradient must be finite at the start.")
    lowest = floor(fit) if callable(floor) else floor
    memory, fresh = _blank_memory(start), True
    while not stop and len(fit.losses) <= steps:
        ascent, memory = _direction(point.gradient, memory, point.parameters)
        # With nothing in memory there is no scale yet, and the gradient's own size means nothing.
        length = 1 / (math.sqrt(_dot(ascent, ascent)) or 1) if fresh else 1.0
        better, blocked = _line_search(try_out, point, ascent, length)
        if better is None:
            fit, stop = dataclasses.replace(fit, converged=fresh and not blocked), fresh
            memory, fresh = _blank_memory(start), True
            continue
        point, fresh = better, False
        losses = np.append(fit.losses, point.value)
        gain = losses[-1 - _STALL_WINDOW] - point.value if len(losses) > _STALL_WINDOW else math.inf
        stalled = gain <= rtol * abs(point.value - lowest)
        fit = Fit(point.parameters, losses, point.aux, bool(stalled and not blocked))
        stop = (callback is not None and callback(fit)) or stalled
    return fit


def as_parameters(start: PyTree) -> PyTree:
    # Python numbers would be weakly typed, and the loss compiled again once they turn into arrays.
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x, float)), start)


@dataclasses.dataclass(frozen=True)
class _Point:
    parameters: PyTree
    value: float
    gradient: PyTree
    aux: Any


def _line_search(
    evaluate: Callable[[PyTree], _Point], here: _Point, ascent: PyTree, length: float
) -> tuple[_Point | None, bool]:
    """A point down `ascent` that meets the weak Wolfe conditions, else the lowest one found, else None.

    Also returns whether the way is blocked: the shortest step that proved too long left the loss undefined.
    """
    slope = -float(_dot(here.gradient, ascent))
    if not slope < 0:
        return None, False
    best, short, long, blocked = None, 0.0, math.inf, False
    for _ in range(_TRIALS):
        trial = evaluate(moved(here.parameters, ascent, -length))
        trial_slope = -float(_dot(trial.gradient, ascent))
        rise = trial.value - here.value
        if math.isfinite(trial_slope) and -math.inf < rise < _SUFFICIENT_DECREASE * length * slope:
            if trial_slope >= _FLATTENING * slope or long < math.inf:
                return trial if best is None or trial.value < best.value else best, blocked
            best, short, length = trial, length, 4 * length
            continue
        if rise == 0 and trial_slope < _FLATTENING * slope and long == math.inf:
            length *= 64  # The step was lost in rounding.
            continue
        long, blocked = length, not math.isfinite(rise + trial_slope)
        if best is not None:
            length = (short + length) / 2
        else:
            parabola_minimum = -slope * length / (2 * (rise - slope * length)) if rise > slope * length else 0.0
            length *= min(max(parabola_minimum, 0.1), 0.5)
    return best, blocked


@eqx.filter_jit
def _value_and_gradient(loss: Callable[..., Any], has_aux: bool, parameters: PyTree, args: tuple[Any, ...]) -> Any:
    return jax.value_and_grad(loss, has_aux=has_aux)(parameters, *args)


@jax.jit
def _dot(a: PyTree, b: PyTree) -> Array:
    return (ravel_pytree(a)[0] * ravel_pytree(b)[0]).sum()


@jax.jit
def moved(parameters: PyTree, direction: PyTree, length: float) -> PyTree:
    return jax.tree.map(lambda x, d: x + length * d, parameters, direction)


@jax.jit
def _direction(gradient: PyTree, memory: optax.OptState, parameters: PyTree) -> tuple[PyTree, optax.OptState]:
    # As one vector, since the time to compile this grows with the number of arrays.
    flat, unravel = ravel_pytree(parameters)
    ascent, memory = _DIRECTIONS.update(ravel_pytree(gradient)[0], memory, flat)
    return unravel(ascent), memory


@functools.partial(jax.jit, keep_unused=True)
def _blank_memory(parameters: PyTree) -> optax.OptState:
    """On the parameters' devices from the start, or `_direction` would compile twice."""
    return _DIRECTIONS.init(ravel_pytree(parameters)[0])
