"""Gather and its two scatters: their arguments, and the choice of how to run them."""

import functools
import math
from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from .._arguments import one_of
from .._backend import Backend, choose_engine
from .._exceptions import InputError
from . import _kernels, _plain
from ._indices import as_slots, refuse_wrapping
from ._plan import ScatterPlan, planned_sums

# "replicas" is plain JAX too, on several copies of a crowded target.
_Method = Literal["xla", "replicas", "pallas", "native"]

_LONG_SUM = 2**14  # Values for each entry. Added in turn, more than these can lose over 1e-4 of their sum in float32.


def gather(values: ArrayLike, indices: ArrayLike, *, check: bool = True, backend: Backend = "auto") -> Array:
    """Return `values[indices]`. Its transpose is `scatter_add`.

    Args:
        values: Indexed along its first axis. Further axes are components.
        indices: Of any shape and integer type.
        check: Whether an index outside `0 .. len(values) - 1` is an error. If not, it is padding, and reads zero.
        backend: `"xla"` is XLA's own operation. `"pallas"`, or on a CPU `"native"`, is the kernel, for float32 and
            float64. `"auto"` is XLA's too, but it adds into several copies of a target that has few entries for its
            indices, and on a recent GPU a large `scatter_set` finds its last writers with the kernel.

    Returns:
        An array of shape `(*indices.shape, *values.shape[1:])`.

    Raises:
        InputError: If the indices are not integers or, with `check`, one is out of range.
    """
    values = _indexable("values", values)
    slots = as_slots(indices, len(values), check)
    return _gather(values, slots, _method(backend, values, slots.size))


def scatter_add(
    target: ArrayLike,
    indices: ArrayLike | ScatterPlan,
    values: ArrayLike,
    *,
    check: bool = True,
    backend: Backend = "auto",
) -> Array:
    """Return `target` with each `values[i]` added at `indices[i]`. Repeated indices all count.

    Args:
        target: Indexed along its first axis. Further axes are components.
        indices: Of any shape and integer type, or a `ScatterPlan`. Without a plan a GPU, and the kernel on a CPU, add
            in an order that varies.
        values: A number, or an array of shape `(*indices.shape, *target.shape[1:])`.
        check: Whether an index outside `0 .. len(target) - 1` is an error. If not, its value is dropped.
        backend: As in `gather`.

    Returns:
        A new array, with the shape and dtype of `target`.

    Raises:
        InputError: If `values` does not fit the indices or the target or, with `check`, an index is out of range.
    """
    target = _indexable("target", target)
    if isinstance(indices, ScatterPlan):
        if indices.size != len(target):
            raise InputError(f"The plan was made for a target of {indices.size} entries, but this has {len(target)}.")
        if one_of("backend", backend, get_args(Backend)) in ("pallas", "native"):
            raise InputError("A ScatterPlan runs in plain JAX: use backend='auto' or 'xla'.")
        return _add_planned(target, indices, _fitted(values, indices.shape, target))
    slots = as_slots(indices, len(target), check)
    return _scatter_add(target, slots, _fitted(values, slots.shape, target), _method(backend, target, slots.size))


def scatter_set(
    target: ArrayLike, indices: ArrayLike, values: ArrayLike, *, check: bool = True, backend: Backend = "auto"
) -> Array:
    """Return `target` with each `values[i]` written at `indices[i]`. Of repeated indices, the last wins.

    Args:
        target: Indexed along its first axis. Further axes are components.
        indices: Of any shape and integer type.
        values: A number, or an array of shape `(*indices.shape, *target.shape[1:])`.
        check: Whether an index outside `0 .. len(target) - 1` is an error. If not, its value is dropped.
        backend: As in `gather`.

    Returns:
        A new array, with the shape and dtype of `target`.

    Raises:
        InputError: If `values` does not fit the indices or the target or, with `check`, an index is out of range.
    """
    target = _indexable("target", target)
    slots = as_slots(indices, len(target), check)
    return _scatter_set(target, slots, _fitted(values, slots.shape, target), _method(backend, target))


_compiled = functools.partial(jax.jit, static_argnames="method", inline=True)


@_compiled
def _gather(values: Array, slots: Array, method: _Method) -> Array:
    shape = slots.shape + values.shape[1:]
    if values.size == 0 or slots.size == 0:
        return jnp.zeros(shape, values.dtype)
    if method in ("pallas", "native"):
        return _kernels.gather(_table(values, 1), slots.ravel()).reshape(shape)
    # The widening is for the transpose, which is a sum.
    return _plain.gather(_widened(values), slots, _replicas(method, slots, values)).astype(values.dtype)


@_compiled
def _scatter_add(target: Array, slots: Array, values: Array, method: _Method) -> Array:
    if values.size == 0 or target.size == 0:
        return target
    values = values.astype(target.dtype)
    if method in ("pallas", "native"):
        sums = _kernels.sums(_table(values, slots.ndim), slots.ravel(), len(target))
        return target + sums.reshape(target.shape)
    replicas = _replicas(method, slots, target)
    return _plain.scatter_add(_widened(target), slots, _widened(values), replicas).astype(target.dtype)


@_compiled
def _scatter_set(target: Array, slots: Array, values: Array, method: _Method) -> Array:
    if values.size == 0 or target.size == 0:
        return target
    rows = values.astype(target.dtype).reshape(slots.size, *target.shape[1:])
    slots = slots.ravel()
    # XLA promises no order among repeats, so each entry's last writer is found first.
    if method in ("pallas", "native") or (
        method == "replicas" and len(slots) >= _plain.WORTH_A_LAUNCH and choose_engine("auto") == "pallas"
    ):
        last = _kernels.last_writers(slots, len(target))
    else:
        last = _plain.last_writers(slots, len(target), _replicas(method, slots, target))
    if method in ("xla", "replicas") and len(slots) < len(target):
        return _plain.write_winners(target, slots, rows, last)
    written = (last >= 0).reshape(-1, *[1] * (target.ndim - 1))
    return jnp.where(written, _gather(rows, last, method), target)


@jax.jit
def _add_planned(target: Array, plan: ScatterPlan, values: Array) -> Array:
    if values.size == 0:
        return target
    return _plain.scatter_add(target, *planned_sums(plan, values.astype(target.dtype)), 1)


def _method(backend: Backend, array: Array, summed: int = 0) -> _Method:
    """`summed` is the number of values that the call, or its transpose, adds into `array`."""
    if backend == "auto":
        return "replicas" if jax.default_backend() == "gpu" or summed > _LONG_SUM * len(array) else "xla"
    if backend in ("pallas", "native") and array.dtype not in (jnp.float32, jnp.float64):
        raise InputError(f"The kernels take float32 and float64, not {array.dtype}: use backend='auto'.")
    return choose_engine(backend)


def _replicas(method: _Method, slots: Array, array: Array) -> int:
    return _plain.replicas_for(slots.size, array.shape) if method == "replicas" else 1


def _widened(array: Array) -> Array:
    """Half precision as float32. A running sum of ones would stop at 256 in bfloat16, and at 2,048 in float16."""
    return array.astype(jnp.float32) if array.dtype in (jnp.float16, jnp.bfloat16) else array


def _table(array: Array, index_axes: int) -> Array:
    return array.reshape(math.prod(array.shape[:index_axes]), -1)


def _indexable(name: str, array: ArrayLike) -> Array:
    refuse_wrapping(name, array)
    array = jnp.asarray(array)
    if array.ndim == 0 or len(array) >= 2**31:
        raise InputError(f"{name} needs a first axis shorter than 2**31, but its shape is {array.shape}.")
    return array


def _fitted(values: ArrayLike, index_shape: tuple[int, ...], target: Array) -> Array:
    shape = index_shape + target.shape[1:]
    refuse_wrapping("values", values)
    values = jnp.asarray(values)
    if values.shape not in (shape, ()):
        raise InputError(f"values must be a number or have shape {shape}, to match the indices, not {values.shape}.")
    for kind in (jnp.inexact, jnp.complexfloating):
        if jnp.issubdtype(values.dtype, kind) and not jnp.issubdtype(target.dtype, kind):
            raise InputError(f"A target of {target.dtype} cannot hold values of {values.dtype}.")
    return jnp.broadcast_to(values, shape)
