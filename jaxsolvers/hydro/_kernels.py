"""The stencils of a step as kernels: one launch for each call of `store`.

Fields that are never stored stay in registers. There are no ghost cells: a read beyond a wall is sent to the point
that it mirrors, so no launch is spent on filling them.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from .._backend import Engine
from .._kernels import Buffer, Lanes, lanes_for, launch
from ..grid import Grid
from ._mesh import CELLS, VELOCITY, Field, Mesh, Place, Stored, Walls, Window, is_on_mirror

# A lane computes a patch of points, and reuses the loads and fluxes that they share. Rows are contiguous in
# memory, so a patch is one column wide, except in a GPU's sweep along y, where there is more to share.
_PATCHES = {"pallas": ((3, 1), (1, 3)), "native": ((3, 1), (1, 1))}
_REACH = 4  # No kernel reads further than this from its patch.
_CELLS_FOR_A_FAST_PATH = 2**16  # With fewer, it would take longer to compile than it saves.
_CELL_NUMBERS = "cell numbers"


@dataclasses.dataclass(frozen=True, eq=False)
class _Call:
    stencil: Callable[..., Any]
    args: tuple[Any, ...]
    axis: int


@dataclasses.dataclass(frozen=True, eq=False)
class _Result:
    call: _Call
    number: int


class KernelMesh(Mesh):
    """A mesh that only records stencils, until `store` fuses them into one kernel."""

    def __init__(self, grid: Grid, walls: Walls, window: Window | None, engine: Engine) -> None:
        super().__init__(grid, walls, window)
        self.engine = engine

    def apply(self, stencil: Callable[..., Any], places: Sequence[Place], *args: Any, axis: int = 0) -> list[Field]:
        call = _Call(stencil, args, axis)
        return [Field(_Result(call, number), place) for number, place in enumerate(places)]

    def cell_numbers(self) -> Field:
        return Field(_CELL_NUMBERS, CELLS)

    def store(
        self, *fields: Field, search: Sequence[Field] = (), unless: tuple[Array, Sequence[Field]] | None = None
    ) -> Stored:
        halted, previous = unless or (None, ())
        sources = list({id(x): x for x in _sources([*fields, *search, halted, search and self.window])}.values())
        extent = np.max([self.shape(field.place) for field in fields], axis=0).tolist()
        call = fields[0].values.call
        dtypes = [_dtype(field, sources) for field in (*fields, *search)]
        height, width = _PATCHES[self.engine][call.axis]
        lane_count = lanes_for(self.engine, dtypes[0])
        patch = list(np.ndindex(height, width))
        lanes_across = min(lane_count, 1 << (-(-extent[1] // width) - 1).bit_length())
        rows, columns = height * lane_count // lanes_across, width * lanes_across
        tiles_across = -(-extent[1] // columns)
        tiles = -(-extent[0] // rows) * tiles_across

        def kernel(lanes: Lanes, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
            update = functools.partial(update_tile, lanes, inputs, outputs)
            if self.engine != "native" or self.grid.size < _CELLS_FOR_A_FAST_PATH or lanes_across < lane_count:
                return update(_Tile)
            # Looking for walls at every read is most of a CPU's work.
            tile_row, tile_column = _divmod(lanes.program, tiles_across)
            nx, ny = self.grid.shape
            i, j = tile_row * rows, tile_column * columns
            is_inner = (i > _REACH) & (i < nx - rows - _REACH) & (j > _REACH) & (j < ny - columns - _REACH)
            lax.cond(is_inner, lambda: update(_InnerTile), lambda: update(_Tile))

        def update_tile(lanes: Lanes, inputs: Sequence[Buffer], outputs: Sequence[Buffer], view: "type[_Tile]") -> None:
            tile_row, tile_column = _divmod(lanes.program, tiles_across)
            row, column = (0, lanes.lane) if lanes_across == lane_count else _divmod(lanes.lane, lanes_across)
            i = tile_row * rows + row * height
            j = tile_column * columns + (column if width == 1 else column * width)
            tile = view(self, lanes, {id(x): buffer for x, buffer in zip(sources, inputs)}, i, j)
            # Every load comes before the first store, which the compiler could not move a load across.
            values = [[tile.read(field, di, dj) for di, dj in patch] for field in (*fields, *search)]
            for k, (field, output) in enumerate(zip(fields, outputs)):
                for (di, dj), value in zip(patch, values[k]):
                    mask = tile.inside(field.place, di, dj)
                    if k < len(previous):
                        mask &= ~tile.scalar(halted)
                    lanes.store(output, (i + di) * self.shape(field.place)[1] + j + dj, value, mask)
            for k, field in enumerate(search, len(fields)):
                inside = [
                    jnp.where(tile.searches(field.place, di, dj), value, jnp.zeros_like(value))
                    for (di, dj), value in zip(patch, values[k])
                ]
                lanes.store(outputs[k], lanes.program, lanes.reduce("max", functools.reduce(jnp.maximum, inside)))

        shapes = [self.shape(field.place) for field in fields] + [(tiles,)] * len(search)
        fresh = [jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in zip(shapes, dtypes)]
        results = launch(
            kernel,
            [x if x.dtype.kind == "f" else x.astype(np.int32) for x in sources],
            [field.values for field in previous] + fresh[len(previous) :],
            programs=tiles,
            name=call.stencil.__name__.strip("_") + ("_y" if call.axis else ""),
            lanes=lane_count,
        )
        stored = tuple(Field(values, field.place) for values, field in zip(results, fields))
        return Stored(stored, tuple(self.largest(partial) for partial in results[len(fields) :]))


def _sources(args: Sequence[Any]) -> list[Array]:
    """The arrays that these fields and scalars are computed from."""
    found = []
    for leaf in jax.tree.leaves(args):
        values = leaf.values if isinstance(leaf, Field) else leaf
        if isinstance(values, _Result):
            found += _sources(values.call.args)
        elif isinstance(values, Array):
            found.append(values)
        if isinstance(leaf, Field):
            found += leaf.outside.values()
    return found


def _dtype(field: Field, sources: Sequence[Array]) -> DTypeLike:
    """Stencils that read the cells' numbers return such numbers. All others compute in the fields' own precision."""
    numbered = any(isinstance(arg, Field) and arg.values is _CELL_NUMBERS for arg in field.values.call.args)
    return np.int32 if numbered else next(x.dtype for x in sources if x.ndim)


def _divmod(value: Array, divisor: int) -> tuple[Array, Array]:
    return lax.div(value, np.int32(divisor)), lax.rem(value, np.int32(divisor))


class _Tile:
    """One program's view of the fields, by offset from its points (i, j). Nothing is computed twice."""

    def __init__(self, mesh: Mesh, lanes: Lanes, buffers: dict[int, Buffer], i: Array, j: Array) -> None:
        self._mesh, self._lanes, self._buffers, self._points = mesh, lanes, buffers, (i, j)
        self.read = functools.cache(self._read)
        self._evaluate = functools.cache(self._evaluate_call)
        self._number = functools.cache(lambda key: lanes.load(buffers[key], 0))
        self._image = functools.cache(self._find_image)

    def inside(self, place: Place, di: int, dj: int) -> Array:
        i, j = self._points
        rows, columns = self._mesh.shape(place)
        return (i < rows - di) & (j < columns - dj)

    def searches(self, place: Place, di: int, dj: int) -> Array:
        inside = self.inside(place, di, dj)
        window = self._mesh.window
        row = self._points[0] + di
        return (
            inside if window is None else inside & (row >= self.scalar(window.low)) & (row < self.scalar(window.high))
        )

    def scalar(self, value: Any) -> Any:
        return self._number(id(value)).astype(value.dtype) if isinstance(value, Array) else value

    def _read(self, field: Field, di: int, dj: int) -> Array:
        if isinstance(field.values, _Result):
            return self._evaluate(field.values.call, di, dj)[field.values.number]
        if field.values is _CELL_NUMBERS:
            start = 0 if self._mesh.window is None else self.scalar(self._mesh.window.start)
            return (self._points[0] + (start + di)) * self._mesh.grid.shape[1] + self._points[1] + dj
        return self._load(field, di, dj)

    def _load(self, field: Field, di: int, dj: int) -> Array:
        dtype = field.values.dtype
        i, x_sign = self._image(field.place, dtype, 0, di)
        j, y_sign = self._image(field.place, dtype, 1, dj)
        value = self._lanes.load_row(self._buffers[id(field.values)], i * field.values.shape[1] + j)
        for sign in (x_sign, y_sign):
            value = value if sign is None else value * sign
        for (axis, side), line in field.outside.items():
            index = self._points[axis] + (di, dj)[axis]
            is_beyond = index >= field.values.shape[axis] if side else index < 0
            value = jnp.where(is_beyond, self._lanes.load(self._buffers[id(line)], (j, i)[axis]), value)
        return value

    def _evaluate_call(self, call: _Call, di: int, dj: int) -> Sequence[Array]:
        def argument(arg: Any) -> Any:
            if not isinstance(arg, Field):
                return jax.tree.map(self.scalar, arg)
            if call.axis:
                return lambda along, across: self.read(arg, di + across, dj + along)
            return lambda along, across: self.read(arg, di + along, dj + across)

        return call.stencil(*map(argument, call.args))

    def _find_image(self, place: Place, dtype: np.dtype, axis: int, offset: int) -> tuple[Array, Array | None]:
        """The stored point that stands for this one, and the factor on its value if there is one."""
        mesh = self._mesh
        walls = mesh.walls[axis]
        last = mesh.shape(place)[axis] - 1
        gap = 0 if mesh.mirrors_about_end_point(place, axis) else 1  # From the last point to its image.
        if walls == ("open", "open"):
            return jnp.clip(self._points[axis] + offset, 0, last), None
        if "open" in walls:
            index = self._points[axis] + offset
            is_mirrored, span = (index > last, 2 * last + gap) if walls[0] == "open" else (index < 0, -gap)
            image = jnp.clip(jnp.where(is_mirrored, span - index, index), 0, last)
        else:
            span = 2 * last + gap
            period = mesh.grid.shape[axis] if "periodic" in walls else span + gap
            index = _divmod(self._points[axis] + (offset + 2 * period), period)[1]
            if "periodic" in walls:
                return index, None
            is_mirrored = index > last
            image = jnp.minimum(index, span - index)
        if axis != place.normal:
            return image, None
        sign = jnp.where(is_mirrored, dtype.type(-1), dtype.type(1))
        if "mirror" in walls and place in VELOCITY:
            sign = jnp.where(is_on_mirror(image, last, walls), dtype.type(0), sign)
        return image, sign


class _InnerTile(_Tile):
    """One that is far from every wall, and whose lanes lie along a row."""

    def inside(self, place: Place, di: int, dj: int) -> Array:
        return jnp.array(True)

    def _load(self, field: Field, di: int, dj: int) -> Array:
        assert max(abs(di), abs(dj)) <= _REACH
        i, j = self._points
        columns = field.values.shape[1]
        return self._lanes.load(self._buffers[id(field.values)], i * columns + (di * columns + dj) + j)
