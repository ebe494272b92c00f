"""The first-arrival problem as a rule for the tile solver: the upwind equation, joined to its source."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ._geometry import Geometry, Vector
from ._upwind import REACHED_BELOW, UNREACHED, Anisotropy, Arithmetic, Elliptical, Isotropic, gains_of, total

# Between these distances from a source, in cells, tau fades from the straight ray's to the upwind equation's.
# A sharp edge would make the times jump as the source moves.
INNER, OUTER = 1.5, 2.5


class Medium(NamedTuple):
    """Stacks of volumes: one volume for all sources, or one each."""

    slowness: Array  # Scaled to at most about 1, and 0 in the air.
    anisotropy: Anisotropy | None = None
    given: Array | None = None  # Positive times to start from in place of a point source, and 0 where there are none.


class Source(NamedTuple):
    """Point sources, with the medium at each."""

    position: Vector  # In fractional node indices.
    slowness: Array
    anisotropy: Anisotropy | None


class Node(NamedTuple):
    """What stays the same at a node while it is relaxed. There tau = `anchor` + `freedom` × the equation's root."""

    equation: Any
    anchor: Array
    freedom: Array
    per_freedom: Array
    closeness: Array


def squared_distance(geometry: Geometry, index: Vector, source: Source) -> Array:
    """The time from the source, squared, in a uniform medium of unit slowness and the source's anisotropy."""
    return squared_time(geometry, geometry.offset(index, source.position), source.anisotropy)


def squared_time(geometry: Geometry, offset: Vector, anisotropy: Anisotropy | None) -> Array:
    """To cross this offset, at unit slowness."""
    if anisotropy is None:
        return total(x * x for x in offset)
    xi, eta, zeta = anisotropy
    east, north = offset[geometry.east], offset[geometry.north]
    level = (1 - 2 * xi) * east * east + (1 + 2 * xi) * north * north - 4 * eta * east * north
    vertical = [x * x / (1 + 2 * zeta) for a, x in enumerate(offset) if a not in (geometry.east, geometry.north)]
    return total([level * (1 / (1 - 4 * (xi * xi + eta * eta))), *vertical])


def factoring(geometry: Geometry, index: Vector, source: Source | None, maths: Arithmetic) -> tuple[Any, Vector]:
    """1 / distance², and the change of ln(distance) per node along each axis. Given times are not factored."""
    if source is None:
        return 1.0, [jnp.zeros_like(i) for i in index]
    # Nodes nearer than this keep the straight ray's time, so the floor only keeps their arithmetic finite.
    closeness = maths.reciprocal(jnp.maximum(squared_distance(geometry, index, source), 1e-4))

    def growth(axis: int) -> Array:
        def along(i: Array) -> Array:
            return squared_distance(geometry, [*index[:axis], i, *index[axis + 1 :]], source)

        return jax.jvp(along, (index[axis],), (jnp.full_like(index[axis], 0.5),))[1]

    return closeness, [growth(axis) * closeness for axis in range(len(index))]


def squared_cells(index: Vector, source: Source) -> Array:
    return total((i - at) ** 2 for i, at in zip(index, source.position))


def freedom_at(index: Vector, medium: Medium, source: Source | None) -> Array:
    """The share of tau that is left to the upwind equation."""
    if source is None:
        assert medium.given is not None
        return (medium.given == 0).astype(medium.given.dtype)
    t = jnp.minimum(jnp.maximum((squared_cells(index, source) - INNER**2) * (1 / (OUTER**2 - INNER**2)), 0), 1)
    return t * t * (3 - 2 * t)


def anchoring(
    geometry: Geometry, index: Vector, medium: Medium, source: Source | None, maths: Arithmetic
) -> tuple[Array, Array]:
    """The part of tau that the source fixes, by the trapezoid rule along the straight ray; and the freedom."""
    freedom, here = freedom_at(index, medium, source), medium.slowness
    if source is None:
        assert medium.given is not None
        return medium.given, freedom
    if medium.anisotropy is not None:
        offset = geometry.offset(index, source.position)
        ours, theirs = (squared_time(geometry, offset, end.anisotropy) + 1e-8 for end in (medium, source))
        here *= maths.sqrt(ours * maths.reciprocal(theirs))
    return (1 - freedom) * (here + source.slowness) * 0.5, freedom


@dataclasses.dataclass(frozen=True)
class Arrival:
    """See `_tiles.Rule`."""

    geometry: Geometry
    tolerance: float
    outside: ClassVar[float] = UNREACHED
    outward: ClassVar[bool] = True

    def prepare(
        self, index: Vector, read: Callable[..., Medium], source: Source | None, heading: Vector, maths: Arithmetic
    ) -> Node:
        medium, geometry = read(), self.geometry
        closeness, stretch = factoring(geometry, index, source, maths)
        stretch = [e * sign for e, sign in zip(stretch, heading)]
        goal, per_step = medium.slowness**2 * closeness, [1 / step for step in geometry.steps(index)]
        equation: Any
        if medium.anisotropy is None:
            equation = Isotropic(goal, stretch, per_step)
        else:
            eta = medium.anisotropy.eta * heading[geometry.east] * heading[geometry.north]
            equation = Elliptical(goal, stretch, per_step, medium.anisotropy._replace(eta=eta))
        anchor, freedom = anchoring(geometry, index, medium, source, maths)
        return Node(equation, anchor, freedom, maths.reciprocal(jnp.maximum(freedom, 1e-6)), closeness)

    def root(self, now: Array, below: Vector, above: Vector, node: Node, maths: Arithmetic) -> Array:
        guess = jnp.minimum((now - node.anchor) * node.per_freedom, REACHED_BELOW)
        if isinstance(node.equation, Isotropic):
            return node.equation.root(guess, below, above, maths)
        return node.equation.root(self.geometry, guess, below, above, maths)

    def update(self, now: Array, below: Vector, above: Vector, node: Node, maths: Arithmetic) -> Array:
        root = self.root(now, below, above, node, maths)
        new = maths.multiply_add(node.freedom, root, node.anchor)
        return jnp.where(root < REACHED_BELOW, jnp.minimum(new, now), now)

    def moved(self, old: Array, new: Array, node: Node) -> Array:
        return old > (1 + self.tolerance) * new

    def feeds(
        self, axis: int, ahead: Any, value: Array, beyond: Array, index: Vector, source: Source | None, node: Node
    ) -> Array:
        # The slope at the node beyond is positive if value < beyond × (1 + its stretch). Bound that stretch from ours.
        gain = jnp.where(ahead, *gains_of(node.equation.stretch[axis]))
        step = self.geometry.steps(index)[axis]
        if isinstance(node.equation, Elliptical):
            # A ray can run against the time's slope, by the angle between it and the wavefront's normal.
            xi, eta, _ = node.equation.anisotropy
            value -= 8 * jnp.abs(eta) * step * jnp.sqrt(node.equation.goal) / (1 - 4 * (xi * xi + eta * eta))
        if source is None:
            return value < beyond
        gain += 2 * step * step * node.closeness
        return (value < beyond * gain) | (squared_cells(index, source) < (OUTER + 1.5) ** 2)
