"""Elliptical anisotropy with axes in any direction: the equation ∇T · M ∇T = slowness², for a symmetric tensor M."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from ..._status import Status, check_each
from ._grading import Vector

_LEAST_DETERMINANT = 1e-4  # Of the tensor scaled to a unit diagonal. Under it, float32 would lose the inverse.


class TiltedAnisotropy(NamedTuple):
    """Elliptical anisotropy with any axes. The eikonal equation becomes ∇T · `tensor` ∇T = slowness².

    Along an eigenvector of the tensor, the speed is the root of its eigenvalue divided by the slowness.

    Attributes:
        tensor: Symmetric and positive definite, of shape `(axes, axes)` or `(*grid.shape, axes, axes)`. Its rows
            follow the grid's axes, which on a sphere point down, north and east.
    """

    tensor: Any

    @staticmethod
    def about(axis: ArrayLike, ratio: ArrayLike) -> "TiltedAnisotropy":
        """Transverse isotropy, in which the slowness is that across the axis of symmetry.

        Args:
            axis: Of shape `(axes,)` or `(*grid.shape, axes)`, and of any length.
            ratio: The speed along the axis over that across it: a number, or an array of the grid's shape.

        Returns:
            The anisotropy, with one tensor for all nodes if both arguments are uniform.
        """
        unit = jnp.asarray(axis) / jnp.linalg.norm(jnp.asarray(axis), axis=-1, keepdims=True)
        excess = (jnp.asarray(ratio) ** 2 - 1)[..., None, None]
        return TiltedAnisotropy(
            jnp.eye(unit.shape[-1], dtype=unit.dtype) + excess * unit[..., None] * unit[..., None, :]
        )


class Tensor(NamedTuple):
    """A symmetric tensor as the solver holds it: one array for each entry."""

    diagonal: tuple[Array, ...]
    cross: tuple[Array, ...]  # For each pair of axes, in the order of `itertools.combinations`.

    @staticmethod
    def of(entry: Callable[[int, int], Array], axes: int) -> "Tensor":
        pairs = itertools.combinations(range(axes), 2)
        return Tensor(tuple(entry(a, a) for a in range(axes)), tuple(entry(a, b) for a, b in pairs))

    @property
    def axes(self) -> range:
        return range(len(self.diagonal))

    def entry(self, a: int, b: int) -> Array:
        return self.diagonal[a] if a == b else self.cross[a + b - 1]

    def mirrored(self, heading: Vector) -> "Tensor":
        pairs = itertools.combinations(heading, 2)
        return self._replace(cross=tuple(entry * one * other for entry, (one, other) in zip(self.cross, pairs)))

    def cofactor(self, a: int, b: int) -> Array:
        if len(self.axes) == 2:
            return self.diagonal[1 - a] if a == b else -self.cross[0]
        (i, j), (k, m) = ((a + 1) % 3, (a + 2) % 3), ((b + 1) % 3, (b + 2) % 3)
        return self.entry(i, k) * self.entry(j, m) - self.entry(i, m) * self.entry(j, k)

    def determinant(self) -> Array:
        return _sum([self.entry(0, b) * self.cofactor(0, b) for b in self.axes])

    def inverse(self) -> "Tensor":
        per_determinant = 1 / self.determinant()
        return Tensor.of(lambda a, b: self.cofactor(a, b) * per_determinant, len(self.axes))

    def squared_time(self, offset: Vector) -> Array:
        """To cross this offset, at unit slowness."""
        inverse, pairs = self.inverse(), itertools.combinations(offset, 2)
        squares = [entry * x * x for entry, x in zip(inverse.diagonal, offset)]
        return _sum(squares + [2 * entry * x * y for entry, (x, y) in zip(inverse.cross, pairs)])

    def squared_speed_over(self, other: "Tensor") -> Array:
        """Roughly the greatest ratio in any direction, of two tensors of one size. It is 1 if they are equal."""
        inverse = other.inverse()
        trace = _sum([self.entry(a, b) * inverse.entry(a, b) for a in self.axes for b in self.axes])
        return trace - (len(self.axes) - 1)

    def squared_counter_slopes(self) -> list[Array]:
        """Per axis, the steepest that the time can fall, at unit slowness, in the direction that a ray advances."""
        return [jnp.maximum(w - 1 / m, 0) for w, m in zip(self.inverse().diagonal, self.diagonal)]

    def flow(self, slopes: Sequence[Vector], reciprocal: Callable[[Array], Array]) -> tuple[Vector, Vector, Array]:
        """As `_upwind.elliptical_flow`. The ray may come along an edge or a face, or through a cell, on any side."""
        # The time's slope along each axis, from below and from above.
        gradients = [(low, -high) for low, high in slopes]
        size = jnp.zeros_like(slopes[0][0])
        flow = [jnp.zeros_like(slopes[0][0]) for _ in self.axes]
        for count in range(1, len(self.axes) + 1):
            for spanned in itertools.combinations(self.axes, count):
                entry = self._confined(spanned, reciprocal)
                for sides in itertools.product((0, 1), repeat=count):
                    gradient = {a: gradients[a][side] for a, side in zip(spanned, sides)}
                    ray = {a: _sum([entry[a, b] * gradient[b] for b in spanned]) for a in spanned}
                    inward = functools.reduce(
                        jnp.minimum, [-ray[a] if side else ray[a] for a, side in zip(spanned, sides)]
                    )
                    its_size = _sum([ray[a] * gradient[a] for a in spanned])
                    better = (inward > 0) & (its_size > size)
                    size = jnp.where(better, its_size, size)
                    flow = [jnp.where(better, ray.get(a, 0), so_far) for a, so_far in enumerate(flow)]
        return [jnp.abs(part) for part in flow], [part > 0 for part in flow], size

    def _confined(self, spanned: Sequence[int], reciprocal: Callable[[Array], Array]) -> dict[tuple[int, int], Array]:
        """The tensor for rays that keep to these axes: the Schur complement of the others."""
        entry = {(a, b): self.entry(a, b) for a in self.axes for b in self.axes}
        for c in (axis for axis in self.axes if axis not in spanned):
            per_pivot = reciprocal(entry[c, c])
            entry = {
                (a, b): x - entry[a, c] * entry[b, c] * per_pivot for (a, b), x in entry.items() if c not in (a, b)
            }
        return entry


def checked_tensor(matrix: Array, ground: Array) -> tuple[Tensor, Status]:
    """A user's tensor at every node. It is the identity in the air, and where it is faulty."""
    axes = range(ground.ndim)
    given = Tensor.of(lambda a, b: jnp.where(ground, (matrix[..., a, b] + matrix[..., b, a]) / 2, a == b), len(axes))
    fixed, matrix = lax.stop_gradient((given, matrix))
    roots = [jnp.sqrt(entry) for entry in fixed.diagonal]
    unit = Tensor.of(lambda a, b: fixed.entry(a, b) / (roots[a] * roots[b]), len(axes))
    least = jnp.minimum(unit.determinant(), 1 - unit.cross[0] ** 2)
    skews = [jnp.abs(matrix[..., a, b] - matrix[..., b, a]) / (roots[a] * roots[b]) for a in axes for b in range(a)]
    skew, faulty = functools.reduce(jnp.maximum, skews), ~(least > _LEAST_DETERMINANT)
    message = "anisotropy.tensor at index {index} is not positive definite, or is too nearly singular."
    status = check_each(faulty, least, message)
    status &= check_each(ground & (skew > 1e-4), skew, "anisotropy.tensor at index {index} is not symmetric.")
    return Tensor.of(lambda a, b: jnp.where(faulty, a == b, given.entry(a, b)), len(axes)), status


def normalised(slowness: Array, tensor: Tensor) -> tuple[Array, Tensor]:
    """The same medium, with its contrasts in the slowness. That is where the factoring's cap looks for them."""
    per_size = _sum([1 / entry for entry in tensor.diagonal]) / len(tensor.axes)
    ground = slowness < jnp.inf
    scaled = jnp.where(ground, jnp.where(ground, slowness, 0) * jnp.sqrt(per_size), slowness)
    return scaled, Tensor.of(lambda a, b: tensor.entry(a, b) * per_size, len(tensor.axes))


def _sum(terms: Sequence[Array]) -> Array:
    return sum(terms[1:], terms[0])
