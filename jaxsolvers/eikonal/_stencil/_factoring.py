"""Factoring: the unknown is tau = time / distance from the source, which unlike the time is smooth there.

Differences of tau credit each step with the curvature of a front that is centred on the source, in proportion to tau.
That is right while tau is near the slowness. Behind slow rock or air tau can be any multiple of it, and the credit then
outweighs the step: neighbours lower each other until they are earlier than any path. So only the part of tau up to a
`cap` is factored. The rest is differenced as a plain time, as in Godunov's scheme.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from .._metrics._geometry import Geometry, Vector
from .._metrics._grading import Arms, coordinates_of
from .._metrics._tensor import Tensor
from ._medium import Medium, Source, squared_distance, squared_time
from ._upwind import Plain

# Times the lesser of the slownesses at the node and at the source. At 2, a contrast of 2 would lie on a kink.
CAP = 2.1
# Near the source the credit is large, and the more so the wider the cells. So there the cap starts lower, though not on
# the kink of a uniform medium, and rises with the distance in cells divided by their ratio of width to height.
_CAP_AT_SOURCE = 1.02
_CAP_PER_CELL = 0.8
_QUICKER = 1.1
_LEAST_RATIO = 0.02  # Of distances. Beside the source, an unreached neighbour must not look reached.


class Factoring(NamedTuple):
    """How the distance varies round a node. A `hop` away, its square is larger by 2 hop stretch + hop² curvature."""

    closeness: Any  # 1 / distance².
    stretch: Vector
    curvature: Vector
    arms: Arms

    @staticmethod
    def at(geometry: Geometry, index: Vector, source: Source | None, maths: Plain) -> "Factoring":
        """Given times are not factored."""
        arms, index = Arms.at(index), coordinates_of(index)
        if source is None:
            zeros = [jnp.zeros_like(i) for i in index]
            return Factoring(1.0, zeros, zeros, arms)
        # Nodes nearer than this keep the straight ray's time, so the floor only keeps their arithmetic finite.
        closeness = maths.reciprocal(jnp.maximum(squared_distance(geometry, index, source), 1e-4))

        def half_slope(axis: int) -> Array:
            def along(i: Array) -> Array:
                return squared_distance(geometry, [*index[:axis], i, *index[axis + 1 :]], source)

            return jax.jvp(along, (index[axis],), (jnp.full_like(index[axis], 0.5),))[1]

        axes = range(len(index))
        # This leaves out how the anisotropy's axes turn between two points of a sphere.
        per_length = [squared_time(geometry, [float(a == axis) for a in axes], source.anisotropy) for axis in axes]
        bends = [bend * factor for bend, factor in zip(geometry.bends(index, source.coordinates), per_length)]
        stretch = [half_slope(axis) * closeness for axis in axes]
        return Factoring(closeness, stretch, [x * closeness for x in bends], arms)

    @property
    def sharpest(self) -> Array:
        """(The longest step / distance)²."""
        return functools.reduce(jnp.maximum, map(self.sharpness, range(len(self.curvature))))

    def sharpness(self, axis: int) -> Array:
        """(The longer step along an axis / distance)²."""
        return self.curvature[axis] * self.arms.longer(axis) ** 2

    def mirrored(self, heading: Vector) -> "Factoring":
        stretch = [e * sign for e, sign in zip(self.stretch, heading)]
        return self._replace(stretch=stretch, arms=self.arms.mirrored(heading))

    def is_upwind(self, axis: int, ahead: Array | bool, value: Array, beyond: Array) -> Array:
        """Whether the slope at the neighbour that holds `beyond` could be positive, whatever its cap."""
        stretch = jnp.where(ahead, self.stretch[axis], -self.stretch[axis])
        arm = self.arms.length(axis, not ahead if isinstance(ahead, bool) else ~ahead)
        return value < beyond * (1 + 2 * jnp.abs(self.curvature[axis]) * arm**2 + stretch * arm)

    def spreading(self, axis: int, hop: Array | float, maths: Plain) -> Array:
        """The share by which the distance is greater a `hop` along an axis."""
        square = 1 + hop * (2 * self.stretch[axis] + hop * self.curvature[axis])
        return maths.sqrt(jnp.maximum(square, _LEAST_RATIO**2)) - 1

    def spreading_to(self, axis: int, behind: Array | bool, maths: Plain) -> Array:
        """At a neighbour."""
        way = (-1 if behind else 1) if isinstance(behind, bool) else jnp.where(behind, -1, 1)
        return self.spreading(axis, way * self.arms.length(axis, behind), maths)

    def cap(self, medium: Medium, source: Source | None, maths: Plain) -> Array:
        """The source's slowness bounds it too, or the times in slow rock would swing with the source's position."""
        if source is None:
            return jnp.zeros_like(medium.slowness)
        slowness, has_unit_step = jnp.minimum(medium.slowness, source.slowness), self.arms.are_even
        if isinstance(medium.anisotropy, Tensor) and isinstance(source.anisotropy, Tensor):
            # Where a step in some direction is far quicker than at the source, the credit must shrink with it.
            quicker = jnp.maximum(medium.anisotropy.squared_speed_over(source.anisotropy) / _QUICKER**2, 1)
            slowness, has_unit_step = slowness * maths.reciprocal(maths.sqrt(quicker)), False
        shortest_over_distance = maths.sqrt(self.closeness if has_unit_step else self._bluntest)
        cells = shortest_over_distance * maths.reciprocal(self.sharpest)
        return jnp.minimum(_CAP_AT_SOURCE + _CAP_PER_CELL * cells, CAP) * slowness

    @property
    def _bluntest(self) -> Array:
        """(The shortest step / distance)². On an even grid that step is about 1."""
        arms = [jnp.minimum(self.arms.length(a, True), self.arms.length(a, False)) for a in range(len(self.curvature))]
        return functools.reduce(jnp.minimum, [bend * arm**2 for bend, arm in zip(self.curvature, arms)])


def rescaled(tau: Array, spreading: Array, cap: Array) -> Array:
    """A neighbour's tau, with its excess over the cap turned into a time divided by this node's distance."""
    return tau + spreading * jnp.maximum(tau - cap, 0)
