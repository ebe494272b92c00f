"""The linearised update, or its transpose, as a rule for the tile solver.

A node leans on one neighbour per axis: the lower one where that axis's weight is positive, else the upper one.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from ._geometry import Vector
from ._upwind import Arithmetic, dot, negated


class System(NamedTuple):
    """x = `push` + the weighted neighbours of x."""

    push: Array
    weights: Sequence[Array]


class Scale(NamedTuple):
    """Per source: where it lies, if it is a point, and the size below which values need no relative accuracy."""

    position: Vector | None
    negligible: Array


class Node(NamedTuple):
    push: Array
    takes: Sequence[Vector]  # Per axis, the weights of the neighbours behind and ahead.
    gives: Sequence[Vector]  # Their weights of this node.
    negligible: Array


@dataclasses.dataclass(frozen=True)
class Linear:
    """See `_tiles.Rule`. Tangents flow outward from the source; the transpose flows back."""

    tolerance: float
    outward: bool
    outside: ClassVar[float] = 0.0

    def prepare(
        self, index: Vector, read: Callable[..., System], scale: Scale, heading: Vector, maths: Arithmetic
    ) -> Node:
        leans, leaned_on = [], []
        for axis, sign in enumerate(heading):
            behind, own, ahead = (read(axis, side).weights[axis] * sign for side in (-1, 0, 1))
            leans.append((jnp.maximum(own, 0), jnp.maximum(negated(own), 0)))
            leaned_on.append((jnp.maximum(negated(behind), 0), jnp.maximum(ahead, 0)))
        takes, gives = (leans, leaned_on) if self.outward else (leaned_on, leans)
        return Node(read().push, takes, gives, scale.negligible)

    def update(self, now: Array, below: Vector, above: Vector, node: Node, maths: Arithmetic) -> Array:
        return dot([pair for w, *sides in zip(node.takes, below, above) for pair in zip(w, sides)], maths, node.push)

    def moved(self, old: Array, new: Array, node: Node) -> Array:
        return jnp.abs(new - old) > self.tolerance * (jnp.abs(new) + node.negligible)

    def feeds(
        self, axis: int, ahead: Any, value: Array, beyond: Array, index: Vector, scale: Scale, node: Node
    ) -> Array:
        return jnp.where(ahead, node.gives[axis][1], node.gives[axis][0]) > 0
