"""Gather and scatter in plain JAX, which specify the kernels. A slot is an int32 index; out of range, it is padding.

A GPU's atomic additions to one address wait for each other. So where many values meet in few entries, each entry is
given several replicas, which neighbouring values take in turn and which are summed afterwards.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_MOST_REPLICAS = 128
_FEWEST_REPLICAS = 8
_VALUES_PER_REPLICA = 16  # With fewer, clearing and summing the replicas is no longer a small part of the work.
_CACHED = 2**21  # Numbers in all the replicas, so that they stay in a GPU's second-level cache.
WORTH_A_LAUNCH = 2**17  # Values.


def replicas_for(count: int, shape: tuple[int, ...]) -> int:
    """How many replicas, a power of two, suit `count` indices into an array of this shape."""
    room = min(_MOST_REPLICAS, count // (_VALUES_PER_REPLICA * shape[0]), _CACHED // math.prod(shape))
    return 1 << (room.bit_length() - 1) if room >= _FEWEST_REPLICAS and count >= WORTH_A_LAUNCH else 1


def replica_of(position: Array, replicas: int) -> Array:
    """Which replica the value at this position uses. The turns start at random, in case the indices are periodic."""
    start = ((position >> np.int32(7)) * np.int32(-1640531535)) >> np.int32(24)
    # A turn starts on a multiple of eight, since a GPU merges only the additions that fill 32 aligned bytes in order.
    return (position + (start & np.int32(-8))) & np.int32(replicas - 1)


def gather(values: Array, slots: Array, replicas: int) -> Array:
    """`values[slots]`. Only its transpose needs the replicas."""
    return _read(values, slots) if replicas == 1 else _read_crowded(values, slots, replicas)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _read_crowded(values: Array, slots: Array, replicas: int) -> Array:
    return _read(values, slots)


@_read_crowded.defjvp
def _read_crowded_jvp(replicas: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (values, slots), (change, _) = primals, tangents
    spread = _spread(slots, len(values), replicas)
    return _read_crowded(values, slots, replicas), _read(jnp.repeat(change, replicas, 0), spread)


def scatter_add(target: Array, slots: Array, values: Array, replicas: int) -> Array:
    if replicas == 1:
        return target.at[slots].add(values, mode="drop", wrap_negative_indices=False)
    size, components = len(target), target.shape[1:]
    empty = jnp.zeros((size * replicas, *components), target.dtype)
    sums = scatter_add(empty, _spread(slots, size, replicas), values, 1)
    return target + sums.reshape(size, replicas, *components).sum(1, dtype=target.dtype)


def last_writers(slots: Array, size: int, replicas: int) -> Array:
    """For each entry, the last position in the flat `slots` that names it, or -1."""
    # A writer followed by one of the same entry has lost already, and need not contend for it.
    slots = jnp.where(slots == jnp.pad(slots[1:], (0, 1), constant_values=-1), -1, slots)
    places = jnp.full(size * replicas, -1, np.int32).at[_spread(slots, size, replicas) if replicas > 1 else slots]
    last = places.max(lax.iota(np.int32, len(slots)), mode="drop", wrap_negative_indices=False)
    return last.reshape(size, replicas).max(1)


def write_winners(target: Array, slots: Array, rows: Array, last: Array) -> Array:
    """Write the rows that are their entry's `last` writer."""
    writer = lax.iota(np.int32, len(slots))
    wins = (slots >= 0) & (slots < len(target)) & (_read(last, slots) == writer)
    return write_distinct(target, slots, rows, wins)


def write_distinct(target: Array, slots: Array, rows: Array, wanted: Array) -> Array:
    """Write the wanted rows, whose slots do not repeat. The others are sent out of range, each to its own slot."""
    places = target.at[jnp.where(wanted, slots, -1 - lax.iota(np.int32, len(slots)))]
    return places.set(rows, mode="drop", unique_indices=True, wrap_negative_indices=False)


def _read(values: Array, slots: Array) -> Array:
    return values.at[slots].get(mode="fill", fill_value=0, wrap_negative_indices=False)


def _spread(slots: Array, size: int, replicas: int) -> Array:
    position = lax.iota(np.int32, slots.size).reshape(slots.shape)
    return jnp.where((slots >= 0) & (slots < size), slots * replicas + replica_of(position, replicas), -1)
