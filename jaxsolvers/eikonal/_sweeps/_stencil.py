"""The Lax-Friedrichs update of one node. Both engines and the derivatives run this arithmetic.

The unknown is tau = time / T0, where T0 is the time if the medium and the grid's metric were everywhere as they are
at the source. Derivatives are taken along node indices, so the metric holds the spacings.
"""

import dataclasses
import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...indexing.internal import around, corners
from .._metrics._geometry import Geometry, Vector, node_indices
from .._stencil._medium import Medium
from .._stencil._upwind import Anisotropy, Plain, total

Hop = tuple[int, int]  # An axis, and a number of nodes along it.
Star = dict[Hop, Array]  # Values at a node and at its neighbours.
CENTRE = (0, 0)

_WENO_FLOOR = 1e-12
_HELD_WITHIN = {"first": 0.9, "weno3": 2.0}  # Cells from the source.
_ON_NODE = 1e-4  # Cells. Rounding must not decide which nodes are held round a source that lies on one.


class Ellipse(NamedTuple):
    """A quadratic form that couples only the north and east axes."""

    diagonal: Vector
    cross: Array

    def times(self, geometry: Geometry, vector: Vector) -> Vector:
        product = [m * x for m, x in zip(self.diagonal, vector)]
        product[geometry.north] += self.cross * vector[geometry.east]
        product[geometry.east] += self.cross * vector[geometry.north]
        return product


class Equation(NamedTuple):
    """The eikonal equation: gradient · `metric` gradient = `slowness`²."""

    slowness: Array
    metric: Ellipse

    @staticmethod
    def of(geometry: Geometry, medium: Medium) -> "Equation":
        """The equation at every node, in the order of the flattened grid."""
        steps = geometry.steps(node_indices(geometry, medium.slowness.dtype))
        xi, eta, zeta = medium.anisotropy if isinstance(medium.anisotropy, Anisotropy) else Anisotropy()
        gains = {geometry.east: 1 + 2 * xi, geometry.north: 1 - 2 * xi}
        diagonal = [gains.get(axis, 1 + 2 * zeta) / step**2 for axis, step in enumerate(steps)]
        metric = Ellipse(diagonal, 2 * eta / (steps[geometry.north] * steps[geometry.east]))
        # Refused nodes have no slowness. Any value that lets the sweeps end will do for them.
        slowness = jnp.where(medium.slowness > 0, medium.slowness, 1)
        return jax.tree.map(lambda x: jnp.full(slowness.shape, x, slowness.dtype).ravel(), Equation(slowness, metric))


class Cone(NamedTuple):
    """T0² = d · `form` d, where d is the offset from `position` in nodes."""

    position: Vector
    form: Ellipse

    @staticmethod
    def of(geometry: Geometry, equation: Equation, position: Array) -> "Cone":
        nodes, weights = corners(geometry.shape, position)
        slowness, (diagonal, cross) = jax.tree.map(lambda x: (around(x[None], 0, nodes) * weights).sum(-1), equation)
        north, east = diagonal[geometry.north], diagonal[geometry.east]
        determinant = north * east - cross**2
        coupled = {geometry.north: east / determinant, geometry.east: north / determinant}
        inverse = Ellipse([coupled.get(axis, 1 / m) for axis, m in enumerate(diagonal)], -cross / determinant)
        return Cone(list(position.T), jax.tree.map(lambda x: slowness**2 * x, inverse))

    def offset(self, index: Vector) -> Vector:
        return [i.astype(at.dtype) - at for i, at in zip(index, self.position)]

    def time(self, geometry: Geometry, index: Vector, maths: Plain) -> tuple[Array, Vector]:
        """T0 and its gradient."""
        offset = self.offset(index)
        pull = self.form.times(geometry, offset)
        time = maths.sqrt(total(d * x for d, x in zip(offset, pull)))
        per_time = maths.reciprocal(time)
        return time, [x * per_time for x in pull]


def hops(axes: int) -> list[Hop]:
    """The nodes that an update reads. A face needs two inward even at first order."""
    return [CENTRE, *[(axis, hop) for axis in range(axes) for hop in (-2, -1, 1, 2)]]


@dataclasses.dataclass(frozen=True)
class LaxFriedrichs:
    """The discrete equations, as tau = update(tau)."""

    geometry: Geometry
    stencil: str

    def __call__(self, nodes: Any, tau: Any, given: tuple[Any, Any]) -> Array:
        """See `_sweep_planes.Rule`."""
        star = {hop: nodes.read(tau, hop) for hop in hops(len(nodes.index))}
        equation, cone = jax.tree.map(nodes.shared, given[0]), jax.tree.map(nodes.of_source, given[1])
        return self.update(nodes.index, star, equation, cone, Plain())

    def update(self, index: Vector, star: Star, equation: Equation, cone: Cone, maths: Plain) -> Array:
        """The new tau: 1 by the source, extrapolated on a face, and relaxed elsewhere."""
        tau = self._relaxed(index, star, equation, cone, maths)
        # On an edge, the last axis has the last word.
        for axis, (i, count) in enumerate(zip(index, self.geometry.shape)):
            first, second = (jnp.where(i == 0, star[axis, k], star[axis, -k]) for k in (1, 2))
            tau = jnp.where((i == 0) | (i == count - 1), jnp.where(first > second, 2 * first - second, second), tau)
        near = [jnp.abs(d) <= _HELD_WITHIN[self.stencil] + _ON_NODE for d in cone.offset(index)]
        return jnp.where(functools.reduce(operator.and_, near), jnp.ones_like(tau), tau)

    def _relaxed(self, index: Vector, star: Star, equation: Equation, cone: Cone, maths: Plain) -> Array:
        tau = star[CENTRE]
        time, slope = cone.time(self.geometry, index, maths)
        sides = [self._differences(axis, i, star, maths) for axis, i in enumerate(index)]
        gradient = [tau * s + time * (0.5 * (back + ahead)) for s, (back, ahead) in zip(slope, sides)]
        ray = equation.metric.times(self.geometry, gradient)
        hamiltonian = maths.sqrt(total(p * r for p, r in zip(gradient, ray)))
        viscosity = [time * maths.sqrt(m) for m in equation.metric.diagonal]
        smoothing = total(kappa * (0.5 * (ahead - back)) for kappa, (back, ahead) in zip(viscosity, sides))
        return tau + (equation.slowness - hamiltonian + smoothing) * maths.reciprocal(total(viscosity))

    def _differences(self, axis: int, index: Array, star: Star, maths: Plain) -> tuple[Array, Array]:
        """The backward and the forward difference of tau."""
        back, ahead = star[CENTRE] - star[axis, -1], star[axis, 1] - star[CENTRE]
        if self.stencil == "first":
            return back, ahead
        central, bend = 0.5 * (back + ahead), ahead - back
        per_roughness = maths.reciprocal(_WENO_FLOOR + bend * bend)

        def correction(outer_bend: Array) -> Array:
            """The weighted step from the central difference to the one-sided one of second order."""
            ratio = (_WENO_FLOOR + outer_bend * outer_bend) * per_roughness
            return 0.5 * (outer_bend - bend) * maths.reciprocal(1 + 2 * ratio * ratio)

        weno_back = central + correction(back - (star[axis, -1] - star[axis, -2]))
        weno_ahead = central - correction((star[axis, 2] - star[axis, 1]) - ahead)
        last = self.geometry.shape[axis] - 1
        return jnp.where(index > 1, weno_back, back), jnp.where(index < last - 1, weno_ahead, ahead)
