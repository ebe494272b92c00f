"""Fields on the staggered mesh, and stencils over them in plain JAX.

A stencil is a function of one point. It reads its neighbours by offset: `density(-1, 0)` is the cell to the left.
Cell, node and faces (i, j) share their lower left corner. `Mesh` runs a stencil on whole arrays, and
`_kernels.KernelMesh` runs the same function on tiles.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .. import boundaries
from ..grid import Grid
from ..indexing.internal import AXIS

Reader = Callable[[int, int], Array]

# How a stencil reads beyond a face. Beyond an open one, it finds the last value inside.
WallKind = Literal["mirror", "cloverleaf", "periodic", "open"]
Walls = tuple[tuple[WallKind, WallKind], tuple[WallKind, WallKind]]  # Low and high, for x and for y.

_GHOSTS = 2


class Place(NamedTuple):
    """Where a field lives."""

    extra: tuple[int, int]  # How many more points than cells it has along each axis.
    normal: int | None = None  # For a velocity or a flux, the axis that it points along.
    first: tuple[int, int] = (0, 0)  # The index of its first point, if that lies beyond the wall.


CELLS = Place((0, 0))
NODES = Place((1, 1))
VELOCITY = Place((1, 1), 0), Place((1, 1), 1)
FACES = Place((1, 0), 0), Place((0, 1), 1)


def span(axis: int, along: tuple[int, int], across: tuple[int, int]) -> Place:
    """The place whose indices go from `along[0]` to the last cell's plus `along[1]` on `axis`, and so on the other."""
    x, y = (across, along) if axis else (along, across)
    return Place((x[1] - x[0], y[1] - y[0]), first=(x[0], y[0]))


@dataclasses.dataclass(frozen=True, eq=False)
class Field:
    """Values at a place. A mesh may put off computing them until they are stored."""

    values: Any  # An array, or a `KernelMesh`'s note of how to compute one.
    place: Place
    # For a stored field of cells, lines of values to be read beyond open faces, by the face's axis and side.
    outside: dict[tuple[int, int], Array] = dataclasses.field(default_factory=dict)


class Stored(NamedTuple):
    """Fields in memory, and the largest value of each field that was only searched."""

    fields: tuple[Field, ...]
    largest: tuple[Array, ...]


class Window(eqx.Module):
    """Where one device's mesh lies in the whole mesh. Searches cover the rows of cells that the devices own."""

    start: Array  # The row of the whole mesh that is this one's first.
    low: Array  # This mesh owns its rows from `low` up to `high`.
    high: Array
    cells: int = eqx.field(static=True)  # In the whole mesh.


@jax.custom_jvp
def _largest_anywhere(values: Array) -> Array:
    """The largest of all the devices' values."""
    return lax.pmax(values.max(), AXIS)


@_largest_anywhere.defjvp
def _largest_anywhere_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (values,), (changes,) = primals, tangents
    largest = _largest_anywhere(values)
    # As on one device, all the points that tie have an equal share.
    ties = (values == largest).astype(values.dtype)
    return largest, lax.psum(jnp.sum(ties * changes), AXIS) / lax.psum(ties.sum(), AXIS)


class Mesh:
    """A grid and its walls, on which stencils run as whole-array operations. It lives for one trace of one step."""

    def __init__(self, grid: Grid, walls: Walls, window: Window | None = None) -> None:
        self.grid, self.walls, self.window = grid, walls, window
        self.cells = grid.size if window is None else window.cells
        self._extended: dict[Field, tuple[Array, list[int]]] = {}  # With ghosts along the axes that have needed them.

    def shape(self, place: Place) -> tuple[int, int]:
        return self.grid.shape[0] + place.extra[0], self.grid.shape[1] + place.extra[1]

    def apply(self, stencil: Callable[..., Any], places: Sequence[Place], *args: Any, axis: int = 0) -> list[Field]:
        """The fields that `stencil(*args)` returns, one per place. With `axis=1` its offsets are (y, x).

        Each `Field` among the arguments becomes a reader. Only a stored field may be read beyond its walls.
        """
        read = functools.cache(functools.partial(self._read, places[0]))

        def reader(field: Field) -> Reader:
            return lambda along, across: read(field, (across, along) if axis else (along, across))

        results = stencil(*(reader(arg) if isinstance(arg, Field) else arg for arg in args))
        return [Field(values, place) for values, place in zip(results, places, strict=True)]

    def cell_numbers(self) -> Field:
        """Each cell's position in the flattened array of the whole mesh's cells."""
        numbers = jnp.arange(self.grid.size, dtype=jnp.int32).reshape(self.grid.shape)
        return Field(numbers if self.window is None else numbers + self.window.start * self.grid.shape[1], CELLS)

    def store(
        self, *fields: Field, search: Sequence[Field] = (), unless: tuple[Array, Sequence[Field]] | None = None
    ) -> Stored:
        """Put fields in memory. If the flag in `unless` is true, its fields take the place of the first few."""
        arrays = [field.values for field in fields]
        if unless is not None:
            halted, previous = unless
            arrays[: len(previous)] = [jnp.where(halted, old.values, new) for old, new in zip(previous, arrays)]
        # Left alone, XLA fuses one stencil into the next and repeats it for every neighbour.
        arrays = lax.optimization_barrier(arrays)
        stored = tuple(Field(values, field.place) for values, field in zip(arrays, fields))
        searched = [field.values for field in search]
        if self.window is not None:
            row = lax.broadcasted_iota(np.int32, self.grid.shape, 0)
            searched = [jnp.where((row >= self.window.low) & (row < self.window.high), x, 0) for x in searched]
        return Stored(stored, tuple(map(self.largest, searched)))

    def largest(self, values: Array) -> Array:
        if self.window is None:
            return values.max()
        return lax.pmax(values.max(), AXIS) if values.dtype == np.int32 else _largest_anywhere(values)

    def mirrors_about_end_point(self, place: Place, axis: int) -> bool:
        """Whether the outermost point is its own image in the wall, rather than half a cell inside it."""
        # CloverLeaf mirrors a flux along a wall as though it lay on nodes. That lets a little mass through.
        quirk = "cloverleaf" in self.walls[axis] and place.normal is not None and self.grid.shape[axis] > 1
        return place.extra[axis] == 1 or quirk

    def _read(self, points: Place, field: Field, offset: tuple[int, int]) -> Array:
        shape = self.shape(points)
        start = np.add(points.first, offset) - field.place.first
        if field not in self._extended:
            inner = impose_walls(field.values, field.place, self.walls) if field.place in VELOCITY else field.values
            self._extended[field] = inner, [0, 0]
        values, margins = self._extended[field]
        for axis, count in enumerate(self.shape(field.place)):
            if not margins[axis] and not 0 <= start[axis] <= count - shape[axis]:
                values = self._fill_ghosts(values, field, axis)
                margins[axis] = _GHOSTS
        self._extended[field] = values, margins
        return lax.slice(values, (start + margins).tolist(), (start + margins + shape).tolist())

    def _fill_ghosts(self, values: Array, field: Field, axis: int) -> Array:
        mirror = boundaries.Dirichlet(0.0) if axis == field.place.normal else boundaries.Wall()
        conditions = {"mirror": mirror, "cloverleaf": mirror, "periodic": boundaries.Periodic(), "open": None}
        for side, wall in enumerate(self.walls[axis]):
            if wall == "open":
                line = field.outside.get((axis, side), lax.index_in_dim(values, -side, axis, keepdims=False))
                ghosts = jnp.stack([line] * _GHOSTS, axis)
                values = jnp.concatenate([values, ghosts] if side else [ghosts, values], axis)
        faces = [[conditions[wall] for wall in self.walls[axis]] if other == axis else None for other in (0, 1)]
        nodes = [axis == other and self.mirrors_about_end_point(field.place, axis) for other in (0, 1)]
        return boundaries.fill_ghosts(values, faces, width=_GHOSTS, nodes=nodes)


def impose_walls(velocity: Array, place: Place, walls: Walls) -> Array:
    """Nothing moves through a mirror, and the last node of a periodic axis is the first."""
    for axis, pair in enumerate(walls):
        node = lax.broadcasted_iota(np.int32, velocity.shape, axis)
        last = velocity.shape[axis] - 1
        if "periodic" in pair:
            velocity = jnp.where(node == last, lax.slice_in_dim(velocity, 0, 1, axis=axis), velocity)
        elif "mirror" in pair and axis == place.normal:
            velocity = jnp.where(is_on_mirror(node, last, pair), 0, velocity)
    return velocity


def is_on_mirror(node: Array, last: int, pair: tuple[WallKind, WallKind]) -> Array:
    """Whether each node lies on a mirror, along an axis that has one."""
    return functools.reduce(jnp.logical_or, [node == end for end, wall in zip((0, last), pair) if wall == "mirror"])
