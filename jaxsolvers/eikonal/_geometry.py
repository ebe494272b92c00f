"""Lengths on a grid, as functions of fractional node indices. They are in units of the finest spacing."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from .._earth import EARTH_RADIUS
from ..grid import Grid, SphericalGrid

Vector = Sequence[Any]  # One array or number per axis. Arrays broadcast against each other.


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


@dataclasses.dataclass(frozen=True)
class Round:
    """A spherical grid: depth, latitude, longitude."""

    shape: tuple[int, ...]
    unit: float
    top_radius: float
    south: float
    spacing: tuple[float, ...]  # A length, then two angles in radians.
    east: ClassVar[int] = 2
    north: ClassVar[int] = 1

    def steps(self, index: Vector) -> Vector:
        radius = self._radius(index)
        return self.spacing[0], radius * self.spacing[1], radius * jnp.cos(self._latitude(index)) * self.spacing[2]

    def offset(self, index: Vector, source: Vector) -> Vector:
        # Only differences of indices and half angles enter, so float32 keeps its digits next to the source.
        down, north, east = [(i - at) * step for i, at, step in zip(index, source, self.spacing)]
        radius, ring = self._radius(index), jnp.cos(self._latitude(index))
        sag = 2 * ring * jnp.sin(east / 2) ** 2
        return (
            down + radius * (2 * jnp.sin(north / 2) ** 2 + sag * jnp.cos(self._latitude(source))),
            radius * (jnp.sin(north) + sag * jnp.sin(self._latitude(source))),
            radius * (ring * jnp.sin(east)),
        )

    def _radius(self, index: Vector) -> Array:
        return self.top_radius - index[0] * self.spacing[0]

    def _latitude(self, index: Vector) -> Array:
        return self.south + index[1] * self.spacing[1]


Geometry = Flat | Round


def geometry_of(grid: Grid | SphericalGrid) -> Geometry:
    if isinstance(grid, Grid):
        unit = min(grid.spacing)
        return Flat(grid.shape, unit, tuple(step / unit for step in grid.spacing))
    down, north, east = grid.spacing[0], math.radians(grid.spacing[1]), math.radians(grid.spacing[2])
    radius = EARTH_RADIUS - grid.depth[0]
    unit = min(down, radius * north, radius * east)
    return Round(grid.shape, unit, radius / unit, math.radians(grid.latitude[0]), (down / unit, north, east))


def node_indices(shape: Sequence[int], dtype: Any) -> Vector:
    """Every node's indices, shaped to broadcast against a stack of volumes."""
    return [i[None] for i in jnp.meshgrid(*[jnp.arange(n, dtype=dtype) for n in shape], indexing="ij", sparse=True)]
