"""A shortcut for the first-arrival rule, with half of its arithmetic.

Away from the source, and wherever tau stays under its cap, nothing is seeded, no neighbour is rescaled and the causal
bound is never reached. The plain factored equation then has the same solution. That covers most of a 3-D survey.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from .._metrics._geometry import Geometry, Vector
from ._factoring import Factoring
from ._medium import Medium, Source
from ._upwind import REACHED_BELOW, UNREACHED, Differences, Guarded, Plain, dot, has_two_sides, quadratic_root, total

_SHARPEST = 0.04  # (The longest step / distance)². Under the cap, a root is causal up to about 0.07.
_FARTHEST = 1e5  # Shortest steps. Further out, float32's rounding could swallow one.


class Node(NamedTuple):
    factoring: Factoring
    goal: Array
    per_step: Vector
    per_gains: Vector  # 1 / the product of an axis's two gains, which are 1 ± each side's stretch.
    ceiling: Array

    @property
    def differences(self) -> Differences:
        return Differences(self.factoring.stretch, self.per_step, self.factoring.arms)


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
        cap = jnp.where(is_far, factoring.cap(medium, source, Plain()), -1)
        arm = factoring.arms.length
        gains = [(1 + e * arm(a, True)) * (1 - e * arm(a, False)) for a, e in enumerate(factoring.stretch)]
        return Node(
            factoring,
            goal=medium.slowness**2 * factoring.closeness,
            per_step=[1 / step for step in geometry.steps(index)],
            per_gains=[1 / jnp.maximum(product, 0.5) for product in gains],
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
        differences, threshold, weight = node.differences, [], []
        guess = jnp.minimum(now, node.ceiling)
        from_below = differences.steeper_from_below(guess, guess, below, above)
        for axis, (side, stretch, k) in enumerate(zip(from_below, *differences.of_sides(from_below))):
            scaled = jnp.where(side, below[axis], above[axis]) * node.per_gains[axis]
            opposite = stretch * differences.arms.inverse(axis, side) * differences.arms.length(axis, ~side)
            threshold.append(scaled - scaled * opposite)
            weight.append((k + k * stretch) ** 2)
        return quadratic_root(threshold, weight, node.goal, maths)

    def linearised(
        self, index: Vector, tau: Array, below: Vector, above: Vector, node: Node
    ) -> tuple[list[Array], Callable[[Medium, Source], Array]]:
        """As in `_linearised`: the upwind neighbours' weights, and a function with the update's other derivatives."""
        reached, differences = tau < REACHED_BELOW, node.differences
        below, above = ([jnp.where(reached, value, 1) for value in side] for side in (below, above))
        root = jnp.where(reached, self._root(tau, below, above, node, Guarded()), 0)
        pulls, slopes = [], []
        for axis, (from_low, from_high) in enumerate(differences.slopes(root, root, below, above)):
            k, side = node.per_step[axis], from_low > from_high
            slopes.append(jnp.maximum(jnp.maximum(from_low, from_high), 0))
            pulls.append(jnp.where(side, k, -k) * differences.arms.inverse(axis, side) * slopes[-1])
        gain = total(map(jnp.abs, pulls)) + differences.turning(pulls)
        share = jnp.where(gain > 0, Guarded().reciprocal(gain), 0)
        weights = [share * pull for pull in pulls]
        by_goal = share / 2 * Guarded().sqrt(dot(zip(slopes, slopes)) * Guarded().reciprocal(node.goal))

        def local_update(medium: Medium, source: Source) -> Array:
            factoring = Factoring.at(self.geometry, index, source, Guarded())
            turning = differences._replace(stretch=factoring.stretch).turning(weights)
            return by_goal * (medium.slowness**2 * factoring.closeness) - root * turning

        return weights, local_update

    def moved(self, old: Array, new: Array, node: Any) -> Array:
        return old > (1 + self.tolerance) * new

    def may_improve(self, below: Vector, above: Vector, node: Node) -> Array:
        return has_two_sides(below, above)

    def activates(
        self, axis: int, ahead: Any, value: Array, beyond: Array, index: Vector, front: Any, node: Node
    ) -> Array:
        return node.factoring.is_upwind(axis, ahead, value, beyond)
