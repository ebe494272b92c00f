"""Graded axes, whose nodes are unevenly spaced.

Coordinates count an axis's finest step, from its first node. On an even grid they are the node indices themselves, and
every step is 1. So one set of formulas serves both, and the compiler drops the factors of 1.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Vector = Sequence[Any]  # One array or number per axis. Arrays broadcast against each other.

_REACH = 2  # Of the widest stencil, in nodes.
_HOPS = range(-_REACH, _REACH + 1)
_MOST_BINS = 2**16


class GradedNode(NamedTuple):
    """What stands for a node's index along a graded axis."""

    number: Array
    coordinates: Sequence[Array]  # Its own and its neighbours', by `_HOPS`.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Grading:
    """Per axis, the nodes' coordinates, carried on for `_REACH` steps beyond each end."""

    tables: tuple[Any, ...]

    @staticmethod
    def of(coordinates: Sequence[np.ndarray]) -> "Grading":
        def extended(x: np.ndarray) -> np.ndarray:
            steps = np.diff(x) if len(x) > 1 else np.ones(1)
            hops = np.arange(1, _REACH + 1)
            return np.concatenate([x[0] - steps[0] * hops[::-1], x, x[-1] + steps[-1] * hops])

        return Grading(tuple(map(extended, coordinates)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grading) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple[bytes, ...]:
        return tuple(table.tobytes() for table in self.tables)

    def coarsened(self, block: Sequence[int]) -> "Grading":
        """With a node at the centre of each block of so many nodes."""
        centres = []
        for table, side in zip(self.tables, block):
            nodes = np.arange(len(table)) - _REACH
            overhanging = np.append(nodes, nodes[-1] + side), np.append(table, table[-1] + side * np.diff(table)[-1])
            centres.append(np.interp(nodes[_REACH:-_REACH:side] + (side - 1) / 2, *overhanging))
        return Grading.of(centres)

    def cells(self, position: Vector) -> tuple[Vector, Vector]:
        """The coordinates at fractional node indices, and the widths of the cells that hold them."""
        coordinates, widths = [], []
        for table, at in zip(self.tables, position):
            cell = jnp.clip(jnp.floor(at).astype(np.int32), 0, max(len(table) - 2 * _REACH - 2, 0))
            low, high = (jnp.asarray(table, at.dtype)[cell + _REACH + k] for k in (0, 1))
            widths.append(high - low)
            coordinates.append(low + (at - cell.astype(at.dtype)) * widths[-1])
        return coordinates, widths

    def positions(self, coordinates: Vector) -> Vector:
        """The fractional node indices of coordinates, which are first moved into the grid."""
        return list(map(_position, self.tables, coordinates))


def _position(table: np.ndarray, coordinate: Array) -> Array:
    """By way of even bins that each name a node beside them. A binary search would take far longer to compile."""
    nodes, steps = table[_REACH:-_REACH], np.diff(table)[_REACH - 1 : 1 - _REACH]
    width = steps.min() / 2
    if nodes[-1] - nodes[0] > _MOST_BINS * width:
        return jnp.interp(coordinate, nodes.astype(coordinate.dtype), np.arange(len(nodes), dtype=coordinate.dtype))
    centres = np.arange(nodes[0], nodes[-1] + 2 * width, width) + width / 2
    nearest = np.searchsorted((nodes[:-1] + nodes[1:]) / 2, centres).astype(np.int32)
    coordinate = jnp.clip(coordinate, float(nodes[0]), float(nodes[-1]))
    number = jnp.asarray(nearest)[((coordinate - float(nodes[0])) / float(width)).astype(np.int32)]
    rows = jnp.asarray(np.column_stack([nodes, steps[:-1], steps[1:]]), coordinate.dtype)[number]
    offset = coordinate - rows[..., 0]
    return number.astype(offset.dtype) + offset / jnp.where(offset < 0, rows[..., 1], rows[..., 2])


def node_index(
    grading: Grading | None, axis: int, number: Array, count: Any, dtype: Any, load: Callable[..., Array] | None = None
) -> Any:
    """The index that formulas take, for a whole node number along an axis of `count`. Kernels pass their `load`."""
    if grading is None:
        return number.astype(dtype)
    table, row = grading.tables[axis], jnp.clip(number, 0, count - 1) + _REACH
    coordinates = [load(table, row + hop) if load else jnp.asarray(table, dtype)[row + hop] for hop in _HOPS]
    return GradedNode(number.astype(dtype), coordinates)


def index_like(grading: Grading | None, scalar: Any) -> Any:
    """One axis's index, with `scalar` for each of its numbers."""
    return scalar if grading is None else GradedNode(scalar, [scalar] * len(_HOPS))


def numbers_of(index: Vector) -> Vector:
    return [i.number if isinstance(i, GradedNode) else i for i in index]


def coordinates_of(index: Vector) -> Vector:
    """Coordinates may be given in place of an index, and are left as they are."""
    return [i.coordinates[_REACH] if isinstance(i, GradedNode) else i for i in index]


def span(index: Vector, axis: int, hop: int) -> Any:
    """How far it is to the node `hop` further on."""
    node = index[axis]
    if not isinstance(node, GradedNode):
        return float(abs(hop))
    return lax.abs(node.coordinates[_REACH + hop] - node.coordinates[_REACH])


class Arms(NamedTuple):
    """Per axis, the steps from a node to its neighbours behind and ahead, and their inverses. None if all are 1."""

    lengths: Sequence[Vector] | None = None
    inverses: Sequence[Vector] | None = None

    @staticmethod
    def at(index: Vector) -> "Arms":
        if not isinstance(index[0], GradedNode):
            return Arms()
        lengths = [[span(index, axis, side) for side in (-1, 1)] for axis in range(len(index))]
        return Arms(lengths, [[1 / length for length in pair] for pair in lengths])

    @property
    def are_even(self) -> bool:
        return self.lengths is None

    def mirrored(self, heading: Vector) -> "Arms":
        def swapped(pairs: Any) -> Any:
            return [[_either(sign > 0, p), _either(sign < 0, p)] for sign, p in zip(heading, pairs)] if pairs else None

        return Arms(*map(swapped, self))

    def length(self, axis: int, behind: Any) -> Any:
        return 1.0 if self.lengths is None else _either(behind, self.lengths[axis])

    def inverse(self, axis: int, behind: Any) -> Any:
        return 1.0 if self.inverses is None else _either(behind, self.inverses[axis])

    def longer(self, axis: int) -> Any:
        return 1.0 if self.lengths is None else jnp.maximum(*self.lengths[axis])


def in_coordinates(flow: Vector, arms: Arms) -> Vector:
    """A direction that was given in nodes, and that is positive where it comes from behind."""
    return [part * arms.length(axis, part > 0) for axis, part in enumerate(flow)]


def _either(first: Any, pair: Vector) -> Any:
    return pair[not first] if isinstance(first, bool) else jnp.where(first, *pair)
