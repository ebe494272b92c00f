"""The upwind equation at one node, and its solution. All engines and the derivatives run this arithmetic.

The unknown is tau = time / distance from the source. Along each axis the time rises towards the node at the rate

    (tau + stretch × min(tau, cap) - below) / step    from the lower neighbour, or
    (tau - stretch × min(tau, cap) - above) / step    from the upper one,

times the distance, where `stretch` is the change of ln(distance) per node, and `_factoring` explains the cap and
rescales the neighbours for it. These slopes, without that factor, must make up the slowness divided by the distance.
On a graded axis, the stretch and the step are each side's own.
The equation is monotone, so values fall to its one solution in whatever order the nodes are updated.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from .._metrics._geometry import Geometry, Vector
from .._metrics._grading import Arms, in_coordinates
from .._metrics._tensor import Tensor

# Slowness is scaled to at most 1. Without the cut between these two, unreached nodes would lower each other for ever.
UNREACHED = 1e12
REACHED_BELOW = 1e9


class Plain:
    """The operations that `Guarded` replaces."""

    def sqrt(self, x: Array) -> Array:
        return jnp.sqrt(x)

    def reciprocal(self, x: Array) -> Array:
        return 1 / x


class Guarded(Plain):
    """Finite values and derivatives at nodes whose results are discarded."""

    def sqrt(self, x: Array) -> Array:
        return jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1)), 0)

    def reciprocal(self, x: Array) -> Array:
        return 1 / jnp.where(x > 0, x, 1)


def total(terms: Iterable[Any]) -> Array:
    return functools.reduce(lambda a, b: a + b, terms)


def dot(pairs: Iterable[tuple[Any, Any]], start: Array | None = None) -> Array:
    """`start` plus the sum of the pairs' products."""
    products = [a * b for a, b in pairs]
    return total(products if start is None else [start, *products])


def quadratic_root(threshold: Vector, weight: Vector, goal: Array, maths: Plain) -> Array:
    """Where the sum of weight × max(tau - threshold, 0)² is `goal`, with no sort and no branch. NaN in the air."""
    axes = range(len(threshold))
    gaps = {(a, b): threshold[a] - threshold[b] for a, b in itertools.combinations(axes, 2)}
    squares = {pair: gap * jnp.abs(gap) for pair, gap in gaps.items()}

    def others_at_threshold(a: int) -> Array:
        excess = {b: jnp.maximum(squares[a, b] if a < b else -squares[b, a], 0) for b in axes if b != a}
        return dot((weight[b], square) for b, square in excess.items())

    # An axis takes part if the others have not met the goal by the time tau reaches its threshold.
    weight = [jnp.where(others_at_threshold(a) < goal, weight[a], 0) for a in axes]
    weights = total(weight)
    spread = dot((weight[a] * weight[b], jnp.abs(square)) for (a, b), square in squares.items())
    lowest = lax.stop_gradient(functools.reduce(jnp.minimum, threshold))  # Small increments keep float32's digits.
    radical = maths.sqrt(jnp.maximum(weights * goal - spread, 0))
    rise = dot([(w, t - lowest) for w, t in zip(weight, threshold)], radical)
    return lowest + rise * maths.reciprocal(weights)


def has_two_sides(below: Vector, above: Vector) -> Array:
    """Whether both neighbours on some axis have been reached, so that an update must guess which is upwind."""
    return functools.reduce(jnp.minimum, map(jnp.maximum, below, above)) < REACHED_BELOW


class Differences(NamedTuple):
    """How the time's slopes at a node follow from its neighbours."""

    stretch: Vector
    per_step: Vector
    arms: Arms

    def slopes(self, tau: Array, factored: Array, below: Vector, above: Vector) -> list[tuple[Array, Array]]:
        """Per axis, the slopes up from the lower and from the upper neighbour."""
        inverse = self.arms.inverse
        return [
            (((tau - low) * inverse(a, True) + e * factored) * k, ((tau - high) * inverse(a, False) - e * factored) * k)
            for a, (low, high, e, k) in enumerate(zip(below, above, self.stretch, self.per_step))
        ]

    def steeper_from_below(self, tau: Array, factored: Array, below: Vector, above: Vector) -> list[Array]:
        if self.arms.are_even:
            twice = 2 * factored
            return [high + e * twice > low for low, high, e in zip(below, above, self.stretch)]
        return [low > high for low, high in self.slopes(tau, factored, below, above)]

    def of_sides(self, from_below: Vector) -> tuple[Vector, Vector]:
        """The stretch and 1 / the step, coming from these sides."""
        sides = list(enumerate(from_below))
        stretch = [jnp.where(side, self.stretch[a], -self.stretch[a]) * self.arms.length(a, side) for a, side in sides]
        return stretch, [self.per_step[a] * self.arms.inverse(a, side) for a, side in sides]

    def turning(self, pulls: Vector) -> Array:
        """The stretch along a ray, whose pulls are per node and positive where it comes from below."""
        return dot(zip(in_coordinates(pulls, self.arms), self.stretch))


class Isotropic(NamedTuple):
    """The equation: the sum over axes of weight × max(tau - threshold, 0)², on the steeper side, is `goal`."""

    goal: Array
    differences: Differences
    cap: Array

    def root(self, guess: Array, below: Vector, above: Vector, maths: Plain) -> Array:
        """Solve for tau. `guess` only chooses the sides."""
        return quadratic_root(*self._upwind_sides(guess, below, above, maths), self.goal, maths)

    def _upwind_sides(self, guess: Array, below: Vector, above: Vector, maths: Plain) -> tuple[Vector, Vector]:
        """Per axis, the threshold and the weight, as they are on the root's side of the cap."""
        # The side with the lower threshold would be simpler, but makes the time jump where two fronts meet.
        from_below = self.differences.steeper_from_below(guess, jnp.minimum(guess, self.cap), below, above)
        upwind = list(map(jnp.where, from_below, below, above))
        stretch, per_step = self.differences.of_sides(from_below)
        unfactored = [value - e * self.cap for e, value in zip(stretch, upwind)]
        slopes_at_cap = [jnp.maximum(self.cap - value, 0) * k for value, k in zip(unfactored, per_step)]
        under_cap = dot(zip(slopes_at_cap, slopes_at_cap)) > self.goal
        # Beside a source, on a much coarser axis, the far side's gain can vanish. That side is then not upwind.
        gains = [jnp.where(under_cap, jnp.maximum(1 + e, 1e-3), 1) for e in stretch]
        threshold = [
            jnp.where(under_cap, value * maths.reciprocal(gain), plain)
            for value, gain, plain in zip(upwind, gains, unfactored)
        ]
        return threshold, [(gain * k) ** 2 for gain, k in zip(gains, per_step)]


class Anisotropy(NamedTuple):
    """Elliptical anisotropy, each part a number or an array of the grid's shape.

    With east, north and vertical derivatives of the time, the eikonal equation becomes

        (1 + 2 xi) T_E² + (1 - 2 xi) T_N² + 4 eta T_E T_N + (1 + 2 zeta) T_V² = slowness².

    On a Cartesian grid the axes are east, north and vertical, in that order; in 2-D `zeta` must be 0.
    It needs xi² + eta² < 1/4 and zeta > -1/2.

    Attributes:
        xi: Makes waves faster east and west, and slower north and south. It has no unit, like the others.
        eta: Makes waves faster north-east and south-west, and slower across that.
        zeta: Makes waves faster up and down.
    """

    xi: Any = 0.0
    eta: Any = 0.0
    zeta: Any = 0.0


def elliptical_flow(
    geometry: Geometry, anisotropy: Anisotropy | Tensor, slopes: Sequence[Vector], reciprocal: Callable[[Array], Array]
) -> tuple[Vector, Vector, Array]:
    """The ray's direction at a node, from each axis's slopes up from its lower and its upper neighbour.

    Returns, per axis, the size of the direction's component and whether it comes from the lower neighbour; and the
    equation's left side. The upwind quadrant is the one that makes that largest.
    """
    if isinstance(anisotropy, Tensor):
        return anisotropy.flow(slopes, reciprocal)
    east, north = geometry.east, geometry.north
    m_east, m_north, cross = 1 + 2 * anisotropy.xi, 1 - 2 * anisotropy.xi, 2 * anisotropy.eta
    determinant = m_east * m_north - cross * cross
    from_below = [low > high for low, high in slopes]
    steepest = [jnp.maximum(jnp.maximum(low, high), 0) for low, high in slopes]
    flow = [(1 + 2 * anisotropy.zeta) * slope for slope in steepest]

    # First the rays along one horizontal axis alone, then those inside each quadrant.
    along_east = determinant * reciprocal(m_north) * steepest[east]
    along_north = determinant * reciprocal(m_east) * steepest[north]
    east_size, north_size = along_east * steepest[east], along_north * steepest[north]
    size = jnp.maximum(east_size, north_size)
    flow[east] = jnp.where(east_size >= north_size, along_east, 0)
    flow[north] = jnp.where(east_size >= north_size, 0, along_north)
    for (i, p), (j, q) in itertools.product(enumerate(slopes[east]), enumerate(slopes[north])):
        coupling = cross if i == j else -cross
        u, v = m_east * p + coupling * q, coupling * p + m_north * q
        inside = u * p + v * q
        better = (jnp.minimum(u, v) > 0) & (inside > size)
        size = jnp.where(better, inside, size)
        flow[east], flow[north] = jnp.where(better, u, flow[east]), jnp.where(better, v, flow[north])
        from_below[east] = from_below[east] & ~better if i else from_below[east] | better
        from_below[north] = from_below[north] & ~better if j else from_below[north] | better
    for vertical in set(range(len(slopes))) - {east, north}:
        size += flow[vertical] * steepest[vertical]
    return flow, from_below, size


class Elliptical(NamedTuple):
    """The equation with anisotropy. Its sides are coupled, so it is solved by Newton steps from above."""

    goal: Array
    differences: Differences
    cap: Array
    anisotropy: Anisotropy | Tensor

    def root(self, geometry: Geometry, guess: Array, below: Vector, above: Vector, maths: Plain) -> Array:
        """One Newton step from `guess`. It never falls below the root, and stays there once it arrives."""
        slopes = self.differences.slopes(guess, jnp.minimum(guess, self.cap), below, above)
        flow, from_below, size = elliptical_flow(geometry, self.anisotropy, slopes, maths.reciprocal)
        stretch, per_step = self.differences.of_sides(from_below)
        pulls = [part * k for part, k in zip(flow, per_step)]
        lowest = lax.stop_gradient(functools.reduce(jnp.minimum, [*below, *above]))
        upwind = [jnp.where(side, low, high) - lowest for side, low, high in zip(from_below, below, above)]
        # With the ray held fixed, pull × (tau - lowest) + turning × min(tau, cap) = rise.
        pull, turning = total(pulls), dot(zip(pulls, stretch))
        rise = dot(zip(pulls, upwind), maths.sqrt(size * self.goal))
        under_cap = rise < pull * (self.cap - lowest) + turning * self.cap
        gain = jnp.where(under_cap, pull + turning, pull)
        rise -= turning * jnp.where(under_cap, lowest, self.cap)
        return jnp.where((gain > 0) & (self.goal > 0), lowest + rise * maths.reciprocal(gain), UNREACHED)
