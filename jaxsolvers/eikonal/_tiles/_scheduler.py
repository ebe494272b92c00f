"""When a tile joins the queue. All that decides it is one integer per tile, so one atomic addition settles it.

A tile's first turn comes once each neighbour that precedes it (see `_priorities`) has had its own. It is visited then
only if it has been activated; after that, it joins the queue whenever it is activated. Taking a tile from the queue
clears its integer.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

# From the lowest bit: which neighbours wait for this tile, a bit for each face, numbered 2 × axis + upper;
_HAS_TURN = np.int32(1 << 6)  # whether its first turn is still to come;
_ACTIVATED = np.int32(1 << 7)  # how often it has been activated;
_WAITING = np.int32(1 << 28)  # and how many neighbours it waits for.


def first_turn(priority: Array, beside: Sequence[Array], awake: Array) -> Array:
    """A tile's integer at the start, from the priority `beside` each face. That is NaN beyond the grid."""
    turn = jnp.where(awake, _ACTIVATED, np.int32(0))
    for face, other in enumerate(beside):
        turn += (other > priority) * np.int32(1 << face) + (other < priority) * _WAITING
    return turn + (turn != 0) * _HAS_TURN


def is_queued(turn: Array) -> Array:
    return (turn != 0) & (turn < _WAITING)


def was_activated(turn: Array) -> Array:
    """Of a tile in the queue."""
    return turn >= _ACTIVATED


def release(turn: Array, face: Array | int) -> Array:
    """What a tile, on leaving the queue, adds to the neighbour beyond this face."""
    return ((turn >> face) & np.int32(1)) * -_WAITING


def activation(activated: Array) -> Array:
    """What a visit adds to a neighbour."""
    return activated.astype(jnp.int32) * _ACTIVATED
