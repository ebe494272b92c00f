"""The linearised update, or its transpose, as a rule for the tile solver.

A node depends on one neighbour per axis: the lower one where that axis's weight is positive, else the upper one.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from .._metrics._geometry import Vector
from .._stencil._upwind import dot


class System(NamedTuple):
    """x = `right_side` + the weighted neighbours of x."""

    right_side: Array
    weights: Sequence[Array]


class Node(NamedTuple):
    right_side: Array
    takes: Sequence[Vector]  # Per axis, the weights of the neighbours behind and ahead.
    gives: Sequence[Vector]  # Whether they have a weight of this node.
    negligible: Array


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Linear:
    """See `_tiling.Rule`. Tangents flow outward from the source; the transpose flows back."""

    tolerance: float
    outward: bool
    outside: ClassVar[float] = 0.0
    shortcut: ClassVar[None] = None
    grading: ClassVar[None] = None

    def registers(self, system: System) -> int:
        return 80

    def couplings(self, system: System) -> Sequence[Array]:
        return system.weights

    def prepare(
        self, index: Vector, system: System, couplings: Sequence[Vector], negligible: Array, heading: Vector
    ) -> Node:
        """Values below a source's `negligible` need no relative accuracy."""
        upwind, downwind = [], []
        for weight, beside, sign in zip(system.weights, couplings, heading):
            own, behind, ahead = (x * sign for x in (weight, *beside))
            upwind.append((jnp.maximum(own, 0), jnp.maximum(-own, 0)))
            downwind.append((jnp.maximum(-behind, 0), jnp.maximum(ahead, 0)))
        takes, gives = (upwind, downwind) if self.outward else (downwind, upwind)
        return Node(system.right_side, takes, [[weight > 0 for weight in sides] for sides in gives], negligible)

    def update(self, now: Array, below: Vector, above: Vector, node: Node) -> Array:
        return dot([pair for w, *sides in zip(node.takes, below, above) for pair in zip(w, sides)], node.right_side)

    def moved(self, old: Array, new: Array, node: Node) -> Array:
        return jnp.abs(new - old) > self.tolerance * (jnp.abs(new) + node.negligible)

    def may_improve(self, below: Vector, above: Vector, node: Node) -> bool:
        return False

    def activates(
        self, axis: int, ahead: Array | bool, value: Array, beyond: Array, index: Vector, source: Any, node: Node
    ) -> Array:
        return jnp.where(ahead, node.gives[axis][1], node.gives[axis][0]) > 0
