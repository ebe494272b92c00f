"""Lengths on a grid, as functions of fractional node indices (see `_grading`). They are in units of the finest step.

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

from ..._earth import EARTH_RADIUS
from ..._exceptions import InputError
from ...grid import Grid, SphericalGrid
from ._grading import Grading, Vector, coordinates_of, node_index

_MOST_STEPS = 1e6  # An axis's length, in its finest step. Beyond it, float32 could not tell two nodes apart.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Cartesian:
    """A Cartesian grid. For anisotropy, its first axis points east and its second north."""

    shape: tuple[int, ...]
    unit: float
    spacing: tuple[float, ...]
    grading: Grading | None = None
    east: ClassVar[int] = 0
    north: ClassVar[int] = 1

    def steps(self, index: Vector) -> Vector:
        """The distance to the next node along each axis, or on a graded one the length of its finest step."""
        return self.spacing

    def offset(self, index: Vector, source: Vector) -> Vector:
        """The straight line from the source, resolved along the axes as they point at the source."""
        return [(i - at) * step for i, at, step in zip(coordinates_of(index), source, self.spacing)]

    def bends(self, index: Vector, source: Vector) -> Vector:
        """Half the second derivative of that line's squared length, by each index."""
        return [step * step for step in self.spacing]

    def coarsened(self, block: tuple[int, ...]) -> "Cartesian":
        """With a node at the centre of each block of so many nodes."""
        if self.grading:
            return _graded_blocks(self, block)
        steps = [step * side for step, side in zip(self.spacing, block)]
        return Cartesian(_blocks(self.shape, block), self.unit * min(steps), tuple(step / min(steps) for step in steps))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Spherical:
    """A spherical grid: depth, latitude, longitude."""

    shape: tuple[int, ...]
    unit: float
    top_radius: float
    middle: float  # The coordinate of the middle latitude.
    middle_latitude: tuple[float, float]  # Its sine and cosine.
    spacing: tuple[float, ...]  # A length, then two angles in radians.
    widest: float = dataclasses.field(metadata={"static": True})  # A bound on the angle between any two nodes.
    grading: Grading | None = None
    east: ClassVar[int] = 2
    north: ClassVar[int] = 1

    def steps(self, index: Vector) -> Vector:
        index = coordinates_of(index)
        radius = self._radius(index)
        return self.spacing[0], radius * self.spacing[1], radius * self._latitude(index)[1] * self.spacing[2]

    def offset(self, index: Vector, source: Vector) -> Vector:
        index = coordinates_of(index)
        # Only differences of indices enter, and 1 - cos, so float32 keeps its digits next to the source.
        (north, north_sag), (east, east_sag) = (self._turn(index[a] - source[a], a) for a in (1, 2))
        radius = self._radius(index)
        ring = self._latitude(index)[1]
        sine, cosine = self._latitude(source)
        return (
            (index[0] - source[0]) * self.spacing[0] + radius * (north_sag + ring * east_sag * cosine),
            radius * (north + ring * east_sag * sine),
            radius * (ring * east),
        )

    def bends(self, index: Vector, source: Vector) -> Vector:
        index = coordinates_of(index)
        (_, north_sag), (_, east_sag) = (self._turn(index[a] - source[a], a) for a in (1, 2))
        radii, rings = self._radius(index) * self._radius(source), self._latitude(index)[1] * self._latitude(source)[1]
        return (
            self.spacing[0] ** 2,
            radii * self.spacing[1] ** 2 * (1 - north_sag - rings * east_sag),
            radii * self.spacing[2] ** 2 * (rings * (1 - east_sag)),
        )

    def coarsened(self, block: tuple[int, ...]) -> "Spherical":
        """As `Cartesian.coarsened`."""
        if self.grading:
            return _graded_blocks(self, block)
        down, north, east = (step * side for step, side in zip(self.spacing, block))
        unit = min(down, self.top_radius * north, self.top_radius * east)
        shape = _blocks(self.shape, block)
        top_radius = (self.top_radius - (down - self.spacing[0]) / 2) / unit
        middle, spacing = (self.middle + 0.5) / block[1] - 0.5, (down / unit, north, east)
        return Spherical(shape, self.unit * unit, top_radius, middle, self.middle_latitude, spacing, self.widest)

    def _radius(self, index: Vector) -> Array:
        return self.top_radius - index[0] * self.spacing[0]

    def _latitude(self, index: Vector) -> tuple[Array, Array]:
        """Its sine and cosine."""
        up, out = self.middle_latitude
        sine, sag = self._turn(index[1] - self.middle, 1)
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


Geometry = Cartesian | Spherical


def _blocks(shape: tuple[int, ...], block: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(-(-n // side) for n, side in zip(shape, block))


def _graded_blocks(geometry: Any, block: tuple[int, ...]) -> Any:
    return dataclasses.replace(
        geometry, shape=_blocks(geometry.shape, block), grading=geometry.grading.coarsened(block)
    )


def geometry_of(grid: Grid | SphericalGrid) -> Geometry:
    finest, grading = (grid.spacing, None) if grid.is_uniform else _graded(grid)
    if isinstance(grid, Grid):
        unit = min(finest)
        return Cartesian(grid.shape, unit, tuple(step / unit for step in finest), grading)
    down, north, east = finest[0], math.radians(finest[1]), math.radians(finest[2])
    radius = EARTH_RADIUS - grid.depth[0]
    unit = min(down, radius * north, radius * east)
    height, width = (math.radians(high - low) for low, high in (grid.latitude, grid.longitude))
    widest = max(height + 9 * north, width + 9 * east)  # Tiles overhang.
    widest = 2.0 ** max(math.ceil(math.log2(widest)), -3)  # So that similar regions share their kernels.
    middle = math.radians(sum(grid.latitude) / 2)
    middle_latitude, spacing = (math.sin(middle), math.cos(middle)), (down / unit, north, east)
    return Spherical(grid.shape, unit, radius / unit, height / north / 2, middle_latitude, spacing, widest, grading)


def _graded(grid: Grid | SphericalGrid) -> tuple[tuple[float, ...], Grading]:
    """Each axis's finest step, and the nodes counted in it."""
    finest = tuple(float(np.diff(x).min()) if len(x) > 1 else math.inf for x in grid.axes)
    finest = tuple(step if step < math.inf else min(finest) for step in finest)
    coordinates = [(x - x[0]) / step for x, step in zip(grid.axes, finest)]
    for axis, x in enumerate(coordinates):
        if x[-1] > _MOST_STEPS:
            raise InputError(
                f"Axis {axis} of the grid is {x[-1]:.3g} times as long as its finest step, of {finest[axis]:.3g}. "
                f"Travel times allow {_MOST_STEPS:,.0f} times."
            )
    return finest, Grading.of(coordinates)


def coordinates_at(geometry: Geometry, position: Vector) -> Vector:
    """Of points at fractional node indices."""
    return geometry.grading.cells(position)[0] if geometry.grading else position


def as_host_numbers(tree: Any, dtype: Any) -> Any:
    """Python's numbers, in the types that a kernel should have them in."""
    return jax.tree.map(lambda x: np.int32(x) if isinstance(x, int) else np.dtype(dtype).type(x), tree)


def indices_of(geometry: Geometry, shape: Sequence[int], numbers: Vector, dtype: Any) -> Vector:
    """Of the nodes with these whole numbers, outside a kernel."""
    return [node_index(geometry.grading, axis, i, n, dtype) for axis, (i, n) in enumerate(zip(numbers, shape))]


def node_numbers(shape: Sequence[int], dtype: Any) -> Vector:
    """Every node's numbers, shaped to broadcast against a stack of volumes."""
    return [i[None] for i in jnp.meshgrid(*[jnp.arange(n, dtype=dtype) for n in shape], indexing="ij", sparse=True)]


def node_indices(geometry: Geometry, dtype: Any) -> Vector:
    """As `node_numbers`, in the form that formulas take."""
    return indices_of(geometry, geometry.shape, node_numbers(geometry.shape, np.int32), dtype)
