"""The first-arrival problem as a rule for the tile solver: the upwind equation, joined to its source."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from .._metrics._geometry import Geometry, Spherical, Vector
from .._metrics._grading import Grading, numbers_of
from .._metrics._tensor import Tensor
from ._factoring import Factoring, rescaled
from ._far_field import FarField
from ._medium import Medium, Source
from ._seeding import anchoring
from ._upwind import REACHED_BELOW, UNREACHED, Differences, Elliptical, Isotropic, Plain, has_two_sides, total

_LEAST_STEP = 4  # Units in the last place. Even where rounding swallows a step, a node is later than its neighbour.


class Front(NamedTuple):
    """What the rule needs for each solve."""

    source: Source | None
    # With anisotropy a ray can run against the time's slope along an axis. This bounds that slope, for each such axis.
    counter_slopes: dict[int, Array]

    @staticmethod
    def of(geometry: Geometry, medium: Medium, source: Source | None, count: int) -> "Front":
        squares = {}
        if isinstance(medium.anisotropy, Tensor):
            squares = dict(enumerate(medium.anisotropy.squared_counter_slopes()))
        elif medium.anisotropy is not None:
            xi, eta, _ = medium.anisotropy
            level = (2 * eta) ** 2 / ((1 - 2 * jnp.abs(xi)) * (1 - 4 * (xi * xi + eta * eta)))
            squares = {geometry.east: level, geometry.north: level}
        nodes = tuple(range(1, medium.slowness.ndim))
        steepest = {axis: jnp.sqrt((square * medium.slowness**2).max(nodes)) for axis, square in squares.items()}
        return Front(source, {axis: jnp.broadcast_to(slope, count) for axis, slope in steepest.items()})


class Node(NamedTuple):
    """What stays the same at a node while it is relaxed.

    There tau = `anchor` + `freedom` × the equation's root, but no less than its causal bound, nor more than its seed.
    """

    equation: Isotropic | Elliptical
    factoring: Factoring
    spreading: Sequence[Vector]  # For the neighbours behind and for those ahead, per axis.
    least_rise: Array  # A factor, over the earliest neighbour.
    gentle: Array | float  # The tau up to which the medium counts as nearly uniform.
    anchor: Array
    freedom: Array
    per_freedom: Array


def neighbour_times(below: Vector, above: Vector, node: Node) -> list[Array]:
    """Divided by this node's distance: first those behind, then those ahead."""
    spreading = [*node.spreading[0], *node.spreading[1]]
    return [tau + share * tau for share, tau in zip(spreading, [*below, *above])]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Arrival:
    """See `_tiling.Rule`."""

    geometry: Geometry
    tolerance: float = dataclasses.field(metadata={"static": True})
    takes_shortcut: bool = dataclasses.field(default=False, metadata={"static": True})
    outside: ClassVar[float] = UNREACHED

    @property
    def shortcut(self) -> FarField | None:
        return FarField(self.geometry, self.tolerance) if self.takes_shortcut else None

    @property
    def grading(self) -> Grading | None:
        return self.geometry.grading

    def registers(self, medium: Medium) -> int:
        return 80 if medium.anisotropy is None else 128

    def couplings(self, medium: Medium) -> Sequence[Array]:
        return ()

    def prepare(
        self, index: Vector, medium: Medium, couplings: Sequence[Vector], front: Front, heading: Vector
    ) -> Node:
        return self.node(index, medium, front.source, heading, Plain())

    def node(self, index: Vector, medium: Medium, source: Source | None, heading: Vector, maths: Plain) -> Node:
        geometry = self.geometry
        factoring = Factoring.at(geometry, index, source, maths).mirrored(heading)
        spreading = [[factoring.spreading_to(a, behind, maths) for a in range(len(index))] for behind in (True, False)]
        cap = factoring.cap(medium, source, maths)
        goal = medium.slowness**2 * factoring.closeness
        differences = Differences(factoring.stretch, [1 / step for step in geometry.steps(index)], factoring.arms)
        equation: Isotropic | Elliptical = Isotropic(goal, differences, cap)
        if isinstance(medium.anisotropy, Tensor):
            equation = Elliptical(goal, differences, cap, medium.anisotropy.mirrored(heading))
        elif medium.anisotropy is not None:
            eta = medium.anisotropy.eta * heading[geometry.east] * heading[geometry.north]
            equation = Elliptical(goal, differences, cap, medium.anisotropy._replace(eta=eta))
        anchor, freedom = anchoring(geometry, index, medium, source, maths)
        per_freedom = maths.reciprocal(jnp.maximum(freedom, 1e-20))
        # The spreading loses digits as the curvature grows.
        least_rise = 1 + _LEAST_STEP * float(jnp.finfo(cap.dtype).eps) * (1 + factoring.sharpest)
        if isinstance(geometry, Spherical):
            # The spreading takes a squared distance for a parabola, which on a sphere it is not quite. Two nodes on
            # either side of the source would each pass for later than the other, and lower each other without end.
            squared_angle = factoring.sharpest * maths.reciprocal(factoring.closeness * geometry.top_radius**2)
            least_rise += 0.25 * squared_angle * jnp.minimum(factoring.sharpest, 4)
        gentle = 0.0 if source is None else 1.5 * jnp.minimum(medium.slowness, source.slowness)
        return Node(equation, factoring, spreading, least_rise, gentle, anchor, freedom, per_freedom)

    def root(self, now: Array, below: Vector, above: Vector, node: Node, maths: Plain) -> Array:
        """Of the upwind equation."""
        # Where the freedom is tiny, rounding hides the last root. The guess must then err on the high side.
        anchor = node.anchor * (1 - 16 * float(jnp.finfo(now.dtype).eps))
        guess = jnp.minimum((now - anchor) * node.per_freedom, REACHED_BELOW)
        below, above = (
            [rescaled(tau, share, node.equation.cap) for tau, share in zip(side, shares)]
            for side, shares in zip((below, above), node.spreading)
        )
        if isinstance(node.equation, Isotropic):
            return node.equation.root(guess, below, above, maths)
        return node.equation.root(self.geometry, guess, below, above, maths)

    def causal_bound(self, below: Vector, above: Vector, node: Node) -> Array:
        """The least tau that is later than some neighbour. Roots fall below it only beside a source, or by rounding."""
        earliest = functools.reduce(jnp.minimum, neighbour_times(below, above, node))
        bound = earliest * node.least_rise
        if isinstance(node.equation, Isotropic):
            return bound
        # Along a skewed fast axis, even a uniform medium has nodes that are earlier than all their neighbours.
        return jnp.where(earliest > node.gentle, bound, 0)

    def update(self, now: Array, below: Vector, above: Vector, node: Node) -> Array:
        root = self.root(now, below, above, node, Plain())
        new = node.anchor + node.freedom * root
        new = jnp.maximum(new, self.causal_bound(below, above, node))
        return jnp.where(root < REACHED_BELOW, jnp.minimum(new, now), now)

    def moved(self, old: Array, new: Array, node: Node) -> Array:
        return old > (1 + self.tolerance) * new

    def may_improve(self, below: Vector, above: Vector, node: Node) -> Array | bool:
        return isinstance(node.equation, Elliptical) or has_two_sides(below, above)

    def activates(
        self, axis: int, ahead: Array | bool, value: Array, beyond: Array, index: Vector, front: Front, node: Node
    ) -> Array:
        factoring = node.factoring
        if axis in front.counter_slopes:
            step = self.geometry.steps(index)[axis] * factoring.arms.longer(axis)
            value -= 2 * front.counter_slopes[axis] * step * jnp.sqrt(factoring.closeness)
        if front.source is None:
            return value < beyond
        # The test fails within three steps of the source, and for the corners of its cell.
        by_a_corner = total((i - at) ** 2 for i, at in zip(numbers_of(index), front.source.position)) < 6
        return factoring.is_upwind(axis, ahead, value, beyond) | (factoring.sharpness(axis) > 0.1) | by_a_corner
