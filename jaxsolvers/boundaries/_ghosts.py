"""Ghost values that impose the conditions on the faces."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from .._arguments import whole
from .._exceptions import InputError
from .._status import enforce
from ._conditions import (
    Dirichlet,
    Faces,
    Flux,
    Neumann,
    Periodic,
    Value,
    Wall,
    face_name,
    face_pairs,
    face_value,
    periodic_jump,
)


def fill_ghosts(
    field: ArrayLike,
    faces: Faces,
    *,
    width: int = 1,
    nodes: bool | Sequence[bool | Sequence[bool]] = False,
    vector: bool = False,
    spacing: ArrayLike | Sequence[ArrayLike] = 1.0,
    mobility: ArrayLike | tuple[ArrayLike, ...] = 1.0,
    time: ArrayLike = 0.0,
) -> Array:
    """Return `field` with `width` layers of ghosts outside every face, edges and corners included.

    A ghost lies at the mirror image of a point inside. The result is linear in the field and the faces' values.

    Args:
        field: Its last `len(faces)` axes are space. Any axes before those are components or a batch.
        faces: Per axis, the `(low, high)` conditions. A face whose condition is None gets no ghosts.
        width: The number of layers.
        nodes: Whether the outermost points lie on the faces (nodes) or half a spacing inside (cells): one answer,
            one per axis, or a `(low, high)` pair per axis. On periodic nodes the last point repeats the first.
        vector: Whether the first axis of `field` holds one component per axis of space. Only `Wall` asks.
        spacing: A number, or per axis a number or every cell's width. `Neumann`, `Flux` and `Robin` use it, and so
            do the corners of uneven cells.
        mobility: The m in flux = -m grad(field), for `Flux` and `Robin`: a number, an array over the points, or a
            tuple with one per axis.
        time: When to evaluate values that are functions.

    Returns:
        The field in its own units, with `width` more layers beyond each face that has a condition.

    Raises:
        InputError: If a condition, a shape or `width` is wrong, or a periodic face has no partner.
    """
    field = jnp.asarray(field)
    field = field.astype(jnp.result_type(field, float))
    pairs = face_pairs(faces, time)
    ndim = len(pairs)
    lead = field.ndim - len(pairs)
    if lead < 0:
        raise InputError(f"faces lists {ndim} axes, but the field's shape is {field.shape}.")
    if vector and (lead == 0 or len(field) != ndim):
        raise InputError(f"A vector field needs its {ndim} components on its first axis; its shape is {field.shape}.")
    whole("width", width, 0)
    on_face = _per_axis("nodes", nodes, ndim)
    spacings = _per_axis("spacing", spacing, ndim)
    mobilities = _per_axis("mobility", mobility if isinstance(mobility, tuple) else (mobility,) * ndim, ndim)

    shape = field.shape
    earlier: list[_Axis] = []
    # Periodic axes go last, so that their corners are true images of the other faces' ghosts.
    for axis in sorted(range(ndim), key=lambda a: isinstance(pairs[a][0], Periodic)):
        low, high = (int(flag) for flag in np.broadcast_to(on_face[axis], 2))
        along = _Axis(
            number=axis,
            position=lead + axis,
            shape=shape,
            margin=(width * (pairs[axis][0] is not None), width * (pairs[axis][1] is not None)),
            is_periodic=isinstance(pairs[axis][0], Periodic),
            earlier=tuple(earlier),
            nodes=(low, high),
            spacing=spacings[axis],
            mobility=mobilities[axis],
            vector=vector,
        )
        if shape[lead + axis] <= max(low, high):
            raise InputError(f"Axis {axis} has too few points to fill ghosts from: the field's shape is {shape}.")
        field = (_wrap if along.is_periodic else _mirror)(field, pairs[axis], along, width)
        earlier.append(along)
    return field


def _per_axis(name: str, value: Any, ndim: int) -> Sequence[Any]:
    values = value if isinstance(value, list | tuple) or np.ndim(value) else (value,) * ndim
    if len(values) != ndim:
        raise InputError(f"{name} must have one entry for each of the {ndim} axes, not {len(values)}.")
    return values


@dataclasses.dataclass(frozen=True)
class _Axis:
    """One axis of a field whose earlier axes already have their ghosts."""

    number: int  # Among the axes of space.
    position: int  # Among the array's axes.
    shape: tuple[int, ...]  # Of the field without ghosts.
    margin: tuple[int, int]  # The layers of ghosts on each side.
    is_periodic: bool
    earlier: tuple["_Axis", ...]
    nodes: tuple[int, int]
    spacing: ArrayLike
    mobility: ArrayLike
    vector: bool

    def spread(self, value: Value, side: int, dtype: DTypeLike, *, extrapolate: bool = True) -> Array:
        """A face's value, carried on over the ghosts of the other axes. A coefficient must not be extrapolated."""
        value = face_value(value, self.shape, self.position, face_name(self.number, side), dtype)
        for axis in self.earlier:
            if value.shape[axis.position] > 1:
                value = axis.extrapolated(value) if extrapolate else axis.padded(value, "edge")
        return value

    def padded(self, values: Array, mode: str, **options: Any) -> Array:
        margins = [self.margin if a == self.position else (0, 0) for a in range(values.ndim)]
        return jnp.pad(values, margins, mode, **options)

    def extrapolated(self, values: Array) -> Array:
        """Values at this axis's points, continued linearly to its ghosts."""
        reflected = self.padded(values, "reflect", reflect_type="odd")
        count = self.shape[self.position]
        # Reflection about the last point lands on the ghosts, unless the cells are uneven.
        if any(self.nodes) or np.shape(self.spacing) != (count,):
            return reflected
        widths = self.column(jnp.asarray(self.spacing, values.dtype))
        widths = self.padded(widths, "wrap" if self.is_periodic else "symmetric")
        places = jnp.cumsum(widths, self.position) - widths / 2
        inside = lax.slice_in_dim(places, self.margin[0], self.margin[0] + count, axis=self.position)
        last_place, last_value = self.padded(inside, "edge"), self.padded(values, "edge")
        reach = self.padded(inside, "reflect", reflect_type="odd") - last_place
        return last_value + (reflected - last_value) * (places - last_place) / jnp.where(reach == 0, 1, reach)

    def mobility_at(self, side: int, dtype: DTypeLike) -> Array:
        """The mobility of the points next to a face."""
        mobility = jnp.asarray(self.mobility, dtype)
        space = self.shape[self.position - self.number :]
        if mobility.shape not in ((), space):
            raise InputError(f"mobility must be a number or have the shape {space}, not {mobility.shape}.")
        layer = lax.index_in_dim(mobility, -side, self.number, keepdims=False) if mobility.ndim else mobility
        return self.spread(layer, side, dtype, extrapolate=False)

    def depths(self, side: int, count: int, dtype: DTypeLike) -> Array:
        """How far from a face its first `count` ghosts lie."""
        widths = jnp.asarray(self.spacing, dtype)
        cells = self.shape[self.position] - self.nodes[side]
        if widths.shape not in ((), (cells,)):
            raise InputError(f"spacing[{self.number}] must be a number or {cells} widths, not shape {widths.shape}.")
        widths = jnp.pad(jnp.atleast_1d(widths)[:: -1 if side else 1], (0, count), "symmetric")[:count]
        return self.column(jnp.cumsum(widths) - (0 if self.nodes[side] else widths / 2))

    def column(self, values: Any) -> Any:
        """One value per layer, shaped to multiply the layers."""
        return values.reshape([-1 if a == self.position else 1 for a in range(len(self.shape))])


def _wrap(field: Array, pair: tuple[Any, Any], axis: _Axis, width: int) -> Array:
    if axis.nodes[0] != axis.nodes[1]:
        raise InputError(f"nodes must be the same on both periodic faces of axis {axis.number}.")
    count, at = field.shape[axis.position], axis.position
    period = count - axis.nodes[0]
    jump, status = periodic_jump(pair, axis.number)

    def images(first: int) -> Array:
        turns, sources = np.divmod(np.arange(first, first + width), period)
        layers = jnp.concatenate([lax.slice_in_dim(field, i, i + 1, axis=at) for i in sources], at)
        if jump is None:
            return layers
        return layers + axis.column(turns.astype(field.dtype)) * axis.spread(jump, 1, field.dtype)

    return enforce(status, jnp.concatenate([images(-width), field, images(count)], at)) if width else field


def _mirror(field: Array, pair: tuple[Any, Any], axis: _Axis, width: int) -> Array:
    at, count, done = axis.position, field.shape[axis.position], 0
    sides = [side for side in (0, 1) if pair[side] is not None]
    if len(sides) == 1 and width > count - axis.nodes[sides[0]]:
        raise InputError(f"Axis {axis.number} has too few points ({count}) for a width of {width}.")
    # Ghosts wider than the field mirror the opposite face's ghosts, so they take several rounds.
    while sides and done < width:
        upto = min(width, done + count - max(axis.nodes[side] for side in sides))
        parts = [field]
        for side in sides:
            inward = lax.slice_in_dim(jnp.flip(field, at) if side else field, done, None, axis=at)
            ghosts = _ghosts(inward, pair[side], axis, side, done, upto)
            parts = [*parts, ghosts] if side else [jnp.flip(ghosts, at), *parts]
        field, done = jnp.concatenate(parts, at), upto
    return field


def _ghosts(inward: Array, face: Any, axis: _Axis, side: int, start: int, stop: int) -> Array:
    """Ghost layers `start` to `stop`, counted outwards, from the field's layers counted inwards from the face."""
    at, dtype, node = axis.position, inward.dtype, axis.nodes[side]
    mirrored = lax.slice_in_dim(inward, start + node, stop + node, axis=at)
    if isinstance(face, Wall):
        return mirrored.at[axis.number].multiply(-1) if axis.vector else mirrored
    if isinstance(face, Dirichlet):
        return 2 * axis.spread(face.value, side, dtype) - mirrored
    depths = axis.depths(side, stop, dtype)
    if isinstance(face, Neumann):
        slope = axis.spread(face.derivative, side, dtype)
    elif isinstance(face, Flux):
        flux = axis.spread(face.flux, side, dtype)
        mobility = axis.mobility_at(side, dtype)
        slope = -flux / _unless_both_zero(mobility, flux)
    else:
        conductance = axis.spread(face.conductance, side, dtype, extrapolate=False)
        mobility = axis.mobility_at(side, dtype)
        mobility += 0 if node else conductance * lax.slice_in_dim(depths, 0, 1, axis=at)
        excess = lax.slice_in_dim(inward, 0, 1, axis=at) - axis.spread(face.value, side, dtype)
        # The divisor must not depend on the field, or the ghosts could not be transposed.
        slope = -conductance * excess / _unless_both_zero(mobility, conductance)
    return mirrored + 2 * lax.slice_in_dim(depths, start, stop, axis=at) * slope


def _unless_both_zero(mobility: Array, numerator: Array) -> Array:
    """No flux through an impermeable point is a plain mirror, not 0/0."""
    return jnp.where((mobility == 0) & (numerator == 0), 1, mobility)
