"""Users' arguments, checked and turned into what the solver works with."""

import dataclasses
from typing import Any, TypedDict

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from .._arguments import as_array, shaped
from .._backend import Backend
from .._exceptions import InputError
from .._status import Status, check, check_each
from ..grid import Grid, SphericalGrid
from ..indexing.internal import around, average, corner_indices, corners
from ._metrics._geometry import geometry_of
from ._metrics._grading import Grading
from ._metrics._tensor import Tensor, TiltedAnisotropy, checked_tensor, normalised
from ._stencil._medium import Medium, Source
from ._stencil._seeding import full_nearness, nearness
from ._stencil._upwind import Anisotropy

AnyGrid = Grid | SphericalGrid
AnyAnisotropy = Anisotropy | TiltedAnisotropy
HostOrDevice = np.ndarray | Array


class SharedOptions(TypedDict, total=False):
    """The keywords of all the functions that give times or rays at receivers, for their overloads on `throw`."""

    pairs: ArrayLike | None
    order: int
    backend: Backend


_MOST_NODES = 2**30  # Nodes and their margins are numbered in int32.
_MOST_CONTRAST = 1e10  # Beyond it, squares of the scaled slowness underflow in float32.


def check_grid(grid: AnyGrid) -> None:
    if not isinstance(grid, Grid | SphericalGrid) or grid.ndim not in (2, 3):
        raise InputError(f"grid must be a Grid of 2 or 3 axes or a SphericalGrid, not {grid!r}.")
    if grid.size > _MOST_NODES:
        raise InputError(f"The grid has {grid.size:,} nodes, and travel times are limited to {_MOST_NODES:,}.")


def as_model(
    grid: AnyGrid, slowness: ArrayLike, anisotropy: AnyAnisotropy | None
) -> tuple[Array, AnyAnisotropy | None]:
    """The slowness at every node, and the anisotropy, with their shapes checked. What is on the host stays there."""
    check_grid(grid)
    slowness = _at_every_node(grid, as_array(slowness))
    if isinstance(anisotropy, TiltedAnisotropy):
        square = grid.ndim, grid.ndim
        anisotropy = TiltedAnisotropy(shaped("anisotropy.tensor", anisotropy.tensor, square, grid.shape + square))
    elif anisotropy is not None:
        anisotropy = Anisotropy(*map(as_array, anisotropy))
        for name, part in anisotropy._asdict().items():
            if part.shape not in ((), grid.shape):
                raise InputError(f"anisotropy.{name} has shape {part.shape}, but the grid has shape {grid.shape}.")
    return slowness, anisotropy


def _at_every_node(grid: AnyGrid, slowness: Any) -> Any:
    if slowness.shape == grid.shape:
        return slowness
    vertical = 0 if isinstance(grid, SphericalGrid) else grid.ndim - 1
    column = tuple(count if axis == vertical else 1 for axis, count in enumerate(grid.shape))
    if slowness.shape not in ((), (grid.shape[vertical],), column):
        raise InputError(
            f"slowness has shape {slowness.shape}, but the grid has shape {grid.shape}. It may also be a number, or "
            f"a profile of {grid.shape[vertical]} values along the vertical axis."
        )
    return jnp.broadcast_to(slowness.reshape(column if slowness.ndim else ()), grid.shape)


def check_slowness(slowness: Array, name: str = "slowness") -> Status:
    message = f"{name} at index {{index}} is {{value}}. It must be positive, or inf for air."
    return check_each(~(slowness > 0), slowness, message)


def scaled_medium(slowness: Array, anisotropy: AnyAnisotropy | Tensor | None) -> tuple[Medium, Array, Status]:
    """The medium, the slowness by which it was scaled, and its faults. Faulty nodes turn to air."""
    slowness = slowness.astype(jnp.result_type(slowness, jnp.float32) if slowness.dtype.kind in "fV" else float)
    status = check_slowness(slowness)
    ground = (slowness > 0) & (slowness < jnp.inf)
    if isinstance(anisotropy, TiltedAnisotropy):
        anisotropy, is_definite = checked_tensor(anisotropy.tensor.astype(slowness.dtype), ground)
        status &= is_definite
    if isinstance(anisotropy, Tensor):
        slowness, anisotropy = normalised(slowness, anisotropy)
    scale = lax.stop_gradient(jnp.max(slowness, where=ground, initial=jnp.finfo(slowness.dtype).tiny))
    message = (
        f"slowness at index {{index}} is {{value}}, under {1 / _MOST_CONTRAST:g} of the largest. Mark air with inf."
    )
    status &= check_each(ground & (slowness * _MOST_CONTRAST < scale), slowness, message)
    if isinstance(anisotropy, Tensor):
        anisotropy = jax.tree.map(lambda entry: entry[None], anisotropy)
    elif anisotropy is not None:
        xi, eta, zeta = (jnp.where(ground, part.astype(slowness.dtype), 0) for part in anisotropy)
        strength = jnp.sqrt(lax.stop_gradient(xi**2 + eta**2))
        too_strong, too_flat = ~(strength < 0.5), ~((zeta > -0.5) & (zeta < jnp.inf))
        status &= check_each(
            too_strong, strength, "sqrt(xi² + eta²) at index {index} is {value}. It must be under 0.5."
        )
        status &= check_each(too_flat, zeta, "zeta at index {index} is {value}. It must be finite and above -0.5.")
        if slowness.ndim == 2:
            message = (
                "zeta at index {index} is {value}, but it acts along a third axis, and this grid has two. "
                "For a vertical section, xi sets the speed along the first axis against that along the second."
            )
            status &= check_each(zeta != 0, zeta, message)
        anisotropy = Anisotropy(*(jnp.where(too_strong | too_flat, 0, part)[None] for part in (xi, eta, zeta)))
    return Medium((jnp.where(ground, slowness, 0) / scale)[None], anisotropy), scale, status


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Points:
    """Coordinates as given, or less the grid's origin if they came from the host."""

    values: HostOrDevice
    name: str = dataclasses.field(metadata={"static": True})
    from_origin: bool = dataclasses.field(metadata={"static": True})
    rounding: float = dataclasses.field(metadata={"static": True})

    @staticmethod
    def of(grid: AnyGrid, points: ArrayLike, name: str) -> "Points":
        values = as_array(points)
        if values.ndim != 2 or values.shape[1] != grid.ndim:
            raise InputError(f"{name} must have shape (count, {grid.ndim}), not {values.shape}.")
        rounding = float(jnp.finfo(values.dtype).eps) if values.dtype.kind == "f" else 0.0
        if isinstance(values, Array):
            return Points(values, name, False, rounding)
        # Map coordinates have more digits than float32, so take the origin off before JAX sees them.
        return Points(_from_origin(grid, values.astype(float)), name, True, rounding)

    def locate(self, grid: AnyGrid, dtype: DTypeLike) -> tuple[Array, Status]:
        """The points in fractional node indices. One that is outside by more than rounding is a fault."""
        offset, position, outside = self._placed(grid, jnp.asarray(self.values, jnp.result_type(self.values, dtype)))
        origin = np.array(grid.origin, offset.dtype)
        last = np.array(grid.shape, offset.dtype) - 1
        bounds = ", ".join(f"{x[0]:.7g} to {x[-1]:.7g}" for x in grid.axes)
        message = f"{self.name}[{{index}}] at {{value}} lies outside the grid, which spans {bounds}."
        status = check_each(outside, offset + origin, message)
        # A point on a face keeps its derivative, which clipping would halve.
        position = jnp.where(outside[:, None], 0, position)
        return (position + lax.stop_gradient(jnp.clip(position, 0, last) - position)).astype(dtype), status

    def locate_on_host(self, grid: AnyGrid, dtype: DTypeLike) -> np.ndarray | None:
        """As `locate`, or None if there is a fault."""
        _, position, outside = self._placed(grid, np.asarray(self.values, jnp.result_type(self.values, dtype)))
        return None if outside.any() else np.clip(position, 0, np.array(grid.shape) - 1).astype(dtype)

    def _placed(self, grid: AnyGrid, values: Any) -> tuple[Any, Any, Any]:
        """The offsets from the origin, the same in nodes, and which points are outside."""
        offset = values if self.from_origin else _from_origin(grid, values)
        lengths = np.array([x[-1] - x[0] for x in grid.axes], values.dtype)
        sizes = np.abs(np.array(grid.origin, values.dtype)) + lengths
        slack = 4 * (self.rounding * sizes + np.finfo(values.dtype).eps * lengths)
        return offset, _in_nodes(grid, offset), ~((offset >= -slack) & (offset <= lengths + slack)).all(1)


def _in_nodes(grid: AnyGrid, offset: Any) -> Any:
    """Offsets from the origin as fractional node indices, in NumPy or in JAX as they came."""
    if grid.is_uniform:
        return offset / np.array(grid.spacing, offset.dtype)
    axes = [x - x[0] for x in grid.axes]
    if isinstance(offset, np.ndarray):
        return np.column_stack([np.interp(at, x, np.arange(len(x))) for at, x in zip(offset.T, axes)])
    grading, fixed = Grading.of(axes), lax.stop_gradient(offset)
    position = grading.positions(list(fixed.T))
    # A point on a node takes its slope from the cell that the solver will put it in, whichever way it was rounded.
    _, widths = grading.cells(position)
    return jnp.column_stack(position) + (offset - fixed) / jnp.column_stack(widths)


def _from_origin(grid: AnyGrid, points: Any) -> Any:
    offset = points - np.array(grid.origin, points.dtype)
    if isinstance(grid, Grid):
        return offset
    turn = np.array([0, 0, 360], points.dtype)
    return offset - turn * ((offset[:, 2:] - (grid.longitude[1] - grid.longitude[0]) / 2) / 360).round()


def point_sources(grid: AnyGrid, medium: Medium, points: Points) -> tuple[Source, Status]:
    position, status = points.locate(grid, medium.slowness.dtype)
    source, grounded = sources_at(geometry_of(grid).grading, medium, position)
    message = f"{points.name}[{{index}}] at {{value}} lies in the air: no node next to it has a finite slowness."
    return source, status & check_each(~grounded, coordinates(grid, position), message)


def sources_at(grading: Grading | None, medium: Medium, position: Array) -> tuple[Source, Array]:
    """The sources at these fractional node indices, and whether each touches the ground."""
    shape = medium.slowness.shape[1:]
    nodes, weights = corners(shape, position)
    ground = around(medium.slowness, 0, nodes) > 0
    slowness, grounded = average(around(medium.slowness, 0, nodes), weights, ground)
    # A tensor that averaged to zero in the air would have no inverse.
    counted = ground | ~grounded[..., None]
    anisotropy = jax.tree.map(lambda part: average(around(part, 0, nodes), weights, counted)[0], medium.anisotropy)
    index = [i.astype(position.dtype) for i in corner_indices(shape, position)]
    near = jnp.where(ground, nearness(index, list(position.T[..., None])), 0)
    graded = grading.cells(list(position.T))[0] if grading else None
    return Source(list(position.T), slowness, anisotropy, full_nearness(near), graded), grounded


def coordinates(grid: AnyGrid, position: Array) -> Array:
    if not grid.is_uniform:
        return jnp.stack(list(Grading.of(grid.axes).cells(list(jnp.moveaxis(position, -1, 0)))[0]), -1)
    return position * np.array(grid.spacing, position.dtype) + np.array(grid.origin, position.dtype)


def as_pairs(pairs: ArrayLike | None) -> HostOrDevice | None:
    if pairs is None:
        return None
    array = as_array(pairs)
    if array.ndim != 2 or array.shape[1] != 2 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"pairs must be integers of shape (count, 2), not {array.dtype} of shape {array.shape}.")
    return array


def paired(pairs: Array | None, sources: int, receivers: int) -> tuple[Array, Array, Status]:
    """The numbers of each time's source and receiver: as listed, or broadcasting to all combinations."""
    if pairs is None:
        return jnp.arange(sources)[:, None], jnp.arange(receivers), Status()
    bad = ((pairs < 0) | (pairs >= np.array([sources, receivers]))).any(1)
    message = f"pairs[{{index}}] is {{value}}, but there are {sources} sources and {receivers} receivers."
    return pairs[:, 0].astype(jnp.int32), pairs[:, 1].astype(jnp.int32), check_each(bad, pairs, message)


def check_reached(reached: Array, source: Array, receiver: Array, places: Array, name: str) -> Status:
    """`source` and `receiver` broadcast against `reached`, and `places` holds the receivers' coordinates."""
    if reached.size == 0:
        return Status()
    first = jnp.unravel_index(jnp.argmin(reached), reached.shape)
    source, receiver = (jnp.broadcast_to(index, reached.shape)[first] for index in (source, receiver))
    message = f"No wave from source {{source}} reaches {name}[{{index}}] at {{value}}: it is in the air, or cut off."
    return check(~reached[first], message, source=source, index=receiver, value=places[receiver])
