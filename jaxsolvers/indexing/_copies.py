"""Gather and its two scatters in plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._exceptions import InputError
from .._status import check_each, enforce


def gather(values: ArrayLike, indices: ArrayLike, *, check: bool = True) -> Array:
    """Return `values[indices]`. Its transpose is `scatter_add`.

    `indices` has any shape and integer type, and `values` may have trailing component axes. An index
    outside `0 .. len(values) - 1` is an error. With `check=False` it is padding instead, and reads zero.
    """
    values = jnp.asarray(values)
    slots = _slots(indices, values, check)
    if len(values) == 0:
        return jnp.zeros(slots.shape + values.shape[1:], values.dtype)
    return values.at[slots].get(mode="fill", fill_value=0, wrap_negative_indices=False)


def scatter_add(target: ArrayLike, indices: ArrayLike, values: ArrayLike, *, check: bool = True) -> Array:
    """Return `target` with each `values[i]` added at `indices[i]`. Repeated indices all count.

    An index out of range is an error. With `check=False` it is padding instead, and its value is dropped.
    """
    target = jnp.asarray(target)
    slots = _slots(indices, target, check)
    return target.at[slots].add(_fitted(values, slots, target), mode="drop", wrap_negative_indices=False)


def scatter_set(target: ArrayLike, indices: ArrayLike, values: ArrayLike, *, check: bool = True) -> Array:
    """Return `target` with each `values[i]` written at `indices[i]`. Of repeated indices, the last wins.

    An index out of range is an error. With `check=False` it is padding instead, and its value is dropped.
    """
    target = jnp.asarray(target)
    slots = _slots(indices, target, check)
    rows = _fitted(values, slots, target).reshape(slots.size, *target.shape[1:])
    slots = slots.ravel()
    # XLA promises no order among repeats, so find each slot's last writer and send the others out of range.
    writer = jnp.arange(slots.size, dtype=slots.dtype)
    last = jnp.zeros(len(target), slots.dtype).at[slots].max(writer, mode="drop", wrap_negative_indices=False)
    slots = jnp.where(gather(last, slots, check=False) == writer, slots, -1 - writer)
    return target.at[slots].set(rows, mode="drop", wrap_negative_indices=False)


def _slots(indices: ArrayLike, array: Array, check: bool) -> Array:
    """The indices as int32, with -1 for any that lie outside `array`."""
    if array.ndim == 0 or len(array) >= 2**31:
        raise InputError(f"The indexed array needs a first axis shorter than 2**31, but its shape is {array.shape}.")
    # NumPy indices are examined by NumPy: without x64, JAX would wrap large ones into range.
    given = indices if isinstance(indices, Array) else np.asarray(indices)
    if given.size and not jnp.issubdtype(given.dtype, jnp.integer):
        raise InputError(f"indices must be integers, not {given.dtype}.")
    if given.size == 0:
        return jnp.zeros(given.shape, jnp.int32)
    highest = min(len(array) - 1, jnp.iinfo(given.dtype).max)
    outside = (given < 0) | (given > highest) if len(array) else np.ones(given.shape, bool)
    slots = jnp.where(outside, -1, given.astype(jnp.int32))
    message = f"indices[{{index}}] is {{value}}, which is out of range for {len(array)} entries."
    if not check:
        return slots
    if isinstance(given, jax.core.Tracer):
        return enforce(check_each(jnp.asarray(outside), given, message), slots)
    known = np.asarray(given)
    for first in np.argwhere((known < 0) | (known >= len(array)))[:1]:
        raise InputError(message.format(index=", ".join(map(str, first)), value=known[tuple(first)]))
    return slots


def _fitted(values: ArrayLike, slots: Array, target: Array) -> Array:
    shape = slots.shape + target.shape[1:]
    values = jnp.asarray(values)
    if values.shape not in (shape, ()):
        raise InputError(f"values must be a number or have shape {shape}, to match the indices, not {values.shape}.")
    return jnp.broadcast_to(values, shape)
