"""A shortcut for the first-arrival rule, with half of its arithmetic.

Away from the source, and wherever tau stays under its cap, nothing is seeded, no neighbour is rescaled and the causal
bound is never reached. The plain factored equation then has the same solution. That covers most of a 3-D survey.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from ._factoring import Factoring
from ._geometry import Geometry, Vector
from ._medium import Medium, Source
from ._upwind import REACHED_BELOW, UNREACHED, Guarded, Plain, dot, has_two_sides, quadratic_root, total

_SHARPEST = 0.04  # (The longest step / distance)². Under the cap, a root is causal up to about 0.07.
_FARTHEST = 1e5  # Shortest steps. Further out, float32's rounding could swallow one.


class Node(NamedTuple):
    factoring: Factoring
    goal: Array
    per_step: Vector
    per_gains: Vector  # 1 / the product of an axis's two gains, which are 1 ± stretch.
    ceiling: Array


@dataclasses.dataclass(frozen=True)
class FarField:
    """See `_tiles.Shortcut`."""

    geometry: Geometry
    tolerance: float

    def prepare(self, index: Vector, medium: Medium, couplings: Sequence[Vector], front: Any, heading: Vector) -> Node:
        return self.node(index, medium, front.source, heading)

    def node(self, index: Vector, medium: Medium, source: Source | None, heading: Vector) -> Node:
        geometry = self.geometry
        factoring = Factoring.at(geometry, index, source, Plain()).mirrored(heading)
        is_far = (factoring.sharpest < _SHARPEST) & (factoring.closeness > _FARTHEST**-2)
        cap = jnp.where(is_far, factoring.cap(medium.slowness, source, Plain()), -1)
        return Node(
            factoring,
            goal=medium.slowness**2 * factoring.closeness,
            per_step=[1 / step for step in geometry.steps(index)],
            per_gains=[1 / jnp.maximum(1 - e * e, 0.5) for e in factoring.stretch],
            ceiling=jnp.where(medium.slowness > 0, cap, UNREACHED),
        )

    def ceiling(self, node: Node) -> Array:
        return node.ceiling

    def height(self, value: Array) -> Array:
        return jnp.where(value < REACHED_BELOW, value, 0)

    def update(self, now: Array, below: Vector, above: Vector, node: Node) -> Array:
        root = self._root(now, below, above, node, Plain())
        return jnp.where(root < jnp.minimum(now, REACHED_BELOW), root, now)

    def _root(self, now: Array, below: Vector, above: Vector, node: Node, maths: Plain) -> Array:
        twice_tau, threshold, weight = 2 * jnp.minimum(now, node.ceiling), [], []
        for low, high, e, k, per_gains in zip(below, above, node.factoring.stretch, node.per_step, node.per_gains):
            from_below = high + e * twice_tau > low
            scaled, stretch = jnp.where(from_below, low, high) * per_gains, jnp.where(from_below, e, -e)
            threshold.append(scaled - scaled * stretch)
            weight.append((k + k * stretch) ** 2)
        return quadratic_root(threshold, weight, node.goal, maths)

    def linearised(
        self, index: Vector, tau: Array, below: Vector, above: Vector, node: Node
    ) -> tuple[list[Array], Callable[[Medium, Source], Array]]:
        """As in `_leaning`: the upwind neighbours' weights, and a function with the update's other derivatives."""
        reached, stretch = tau < REACHED_BELOW, node.factoring.stretch
        below, above = ([jnp.where(reached, value, 1) for value in side] for side in (below, above))
        root = jnp.where(reached, self._root(tau, below, above, node, Guarded()), 0)
        pulls, slopes = [], []
        for low, high, e, k in zip(below, above, stretch, node.per_step):
            from_low, from_high = (root - low + e * root) * k, (root - high - e * root) * k
            slopes.append(jnp.maximum(jnp.maximum(from_low, from_high), 0))
            pulls.append(jnp.where(from_low > from_high, k, -k) * slopes[-1])
        gain = total(jnp.abs(pull) + pull * e for pull, e in zip(pulls, stretch))
        share = jnp.where(gain > 0, Guarded().reciprocal(gain), 0)
        weights = [share * pull for pull in pulls]
        by_goal = share / 2 * Guarded().sqrt(dot(zip(slopes, slopes)) * Guarded().reciprocal(node.goal))

        def local_update(medium: Medium, source: Source) -> Array:
            closeness, stretch, _ = Factoring.at(self.geometry, index, source, Guarded())
            return by_goal * (medium.slowness**2 * closeness) - root * dot(zip(weights, stretch))

        return weights, local_update

    def moved(self, old: Array, new: Array, node: Any) -> Array:
        return old > (1 + self.tolerance) * new

    def may_improve(self, below: Vector, above: Vector, node: Node) -> Array:
        return has_two_sides(below, above)

    def feeds(self, axis: int, ahead: Any, value: Array, beyond: Array, index: Vector, front: Any, node: Node) -> Array:
        return node.factoring.is_upwind(axis, ahead, value, beyond)
