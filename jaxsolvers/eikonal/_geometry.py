"""Lengths on a grid, as functions of fractional node indices. They are in units of the finest spacing.

A geometry is a pytree of its numbers, so that a CPU's kernel can take them as arguments and serve every grid.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._earth import EARTH_RADIUS
from ..grid import Grid, SphericalGrid

Vector = Sequence[Any]  # One array or number per axis. Arrays broadcast against each other.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Flat:
    """A Cartesian grid. For anisotropy, its first axis points east and its second north."""

    shape: tuple[int, ...]
    unit: float
    spacing: tuple[float, ...]
    east: ClassVar[int] = 0
    north: ClassVar[int] = 1

    def steps(self, index: Vector) -> Vector:
        """The distance to the next node along each axis."""
        return self.spacing

    def offset(self, index: Vector, source: Vector) -> Vector:
        """The straight line from the source, resolved along the axes as they point at the source."""
        return [(i - at) * step for i, at, step in zip(index, source, self.spacing)]

    def bends(self, index: Vector, source: Vector) -> Vector:
        """Half the second derivative of that line's squared length, by each index."""
        return [step * step for step in self.spacing]

    def coarsened(self, block: tuple[int, ...]) -> "Flat":
        """With a node at the centre of each block of so many nodes."""
        steps = [step * side for step, side in zip(self.spacing, block)]
        return Flat(_blocks(self.shape, block), self.unit * min(steps), tuple(step / min(steps) for step in steps))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Round:
    """A spherical grid: depth, latitude, longitude."""

    shape: tuple[int, ...]
    unit: float
    top_radius: float
    middle_latitude: tuple[float, float]  # Its sine and cosine.
    spacing: tuple[float, ...]  # A length, then two angles in radians.
    widest: float = dataclasses.field(metadata={"static": True})  # A bound on the angle between any two nodes.
    east: ClassVar[int] = 2
    north: ClassVar[int] = 1

    def steps(self, index: Vector) -> Vector:
        radius = self._radius(index)
        return self.spacing[0], radius * self.spacing[1], radius * self._latitude(index)[1] * self.spacing[2]

    def offset(self, index: Vector, source: Vector) -> Vector:
        # Only differences of indices enter, and 1 - cos, so float32 keeps its digits next to the source.
        (north, north_sag), (east, east_sag) = (self._turn(index[a] - source[a], a) for a in (1, 2))
        radius, ring, (sine, cosine) = self._radius(index), self._latitude(index)[1], self._latitude(source)
        return (
            (index[0] - source[0]) * self.spacing[0] + radius * (north_sag + ring * east_sag * cosine),
            radius * (north + ring * east_sag * sine),
            radius * (ring * east),
        )

    def bends(self, index: Vector, source: Vector) -> Vector:
        (_, north_sag), (_, east_sag) = (self._turn(index[a] - source[a], a) for a in (1, 2))
        radii, rings = self._radius(index) * self._radius(source), self._latitude(index)[1] * self._latitude(source)[1]
        return (
            self.spacing[0] ** 2,
            radii * self.spacing[1] ** 2 * (1 - north_sag - rings * east_sag),
            radii * self.spacing[2] ** 2 * (rings * (1 - east_sag)),
        )

    def coarsened(self, block: tuple[int, ...]) -> "Round":
        """As `Flat.coarsened`, but the middle latitude may be off by half a block."""
        down, north, east = (step * side for step, side in zip(self.spacing, block))
        unit = min(down, self.top_radius * north, self.top_radius * east)
        shape, top_radius = _blocks(self.shape, block), (self.top_radius - (down - self.spacing[0]) / 2) / unit
        return Round(shape, self.unit * unit, top_radius, self.middle_latitude, (down / unit, north, east), self.widest)

    def _radius(self, index: Vector) -> Array:
        return self.top_radius - index[0] * self.spacing[0]

    def _latitude(self, index: Vector) -> tuple[Array, Array]:
        """Its sine and cosine."""
        half = jnp.asarray(self.shape[1] - 1, index[1].dtype) / 2
        (up, out), (sine, sag) = self.middle_latitude, self._turn(index[1] - half, 1)
        return up + (out * sine - up * sag), out - (up * sine + out * sag)

    def _turn(self, nodes: Array, axis: int) -> tuple[Array, Array]:
        """The sine, and 1 - the cosine, of the angle across so many nodes.

        The library's functions are not vectorised, and would take a third of a solve. Across a region, a few terms of
        the series are as exact.
        """
        angle, widest = nodes * self.spacing[axis], self.widest
        if widest > 1:
            return jnp.sin(angle), 2 * jnp.sin(angle / 2) ** 2
        precision, square = float(jnp.finfo(angle.dtype).eps), angle * angle
        terms = next(k for k in itertools.count(1) if widest ** (2 * k) / math.factorial(2 * k) < precision / 2)

        def series(first: int) -> Any:
            coefficients = [(-1) ** k / math.factorial(first + 2 * k) for k in reversed(range(terms))]
            return functools.reduce(lambda tail, coefficient: tail * square + coefficient, coefficients)

        return angle * series(1), square * series(2)


Geometry = Flat | Round


def _blocks(shape: tuple[int, ...], block: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(-(-n // side) for n, side in zip(shape, block))


def geometry_of(grid: Grid | SphericalGrid) -> Geometry:
    if isinstance(grid, Grid):
        unit = min(grid.spacing)
        return Flat(grid.shape, unit, tuple(step / unit for step in grid.spacing))
    down, north, east = grid.spacing[0], math.radians(grid.spacing[1]), math.radians(grid.spacing[2])
    radius = EARTH_RADIUS - grid.depth[0]
    unit = min(down, radius * north, radius * east)
    middle = math.radians(sum(grid.latitude) / 2)
    widest = max((grid.shape[1] + 8) * north, (grid.shape[2] + 8) * east)  # Tiles overhang.
    widest = 2.0 ** max(math.ceil(math.log2(widest)), -3)  # So that similar regions share their kernels.
    spacing = down / unit, north, east
    return Round(grid.shape, unit, radius / unit, (math.sin(middle), math.cos(middle)), spacing, widest)


def as_host_numbers(tree: Any, dtype: Any) -> Any:
    """Python's numbers, in the types that a kernel should have them in."""
    return jax.tree.map(lambda x: np.int32(x) if isinstance(x, int) else np.dtype(dtype).type(x), tree)


def node_indices(shape: Sequence[int], dtype: Any) -> Vector:
    """Every node's indices, shaped to broadcast against a stack of volumes."""
    return [i[None] for i in jnp.meshgrid(*[jnp.arange(n, dtype=dtype) for n in shape], indexing="ij", sparse=True)]
