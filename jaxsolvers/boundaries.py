"""Conditions on the faces of a box, and the ghost values that impose them.

`faces` lists one `(low, high)` pair per axis; a single condition in place of a pair holds on both faces. Each value
in a condition is a number, an array with the shape of the face, or a function of time that returns one.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from ._exceptions import InputError
from ._status import Status, check, enforce

__all__ = ["Dirichlet", "Flux", "Neumann", "Periodic", "Robin", "Wall", "fill_ghosts"]

Value = ArrayLike | Callable[[Any], ArrayLike]


def as_pytree(value: Any) -> Any:
    """Wrap a plain function so that it can be an argument of `jax.jit`, and read a list as an array."""
    if callable(value) and jax.tree_util.all_leaves([value]):
        return jax.tree_util.Partial(value)
    return jnp.asarray(value) if isinstance(value, list | tuple) else value


class Condition(eqx.Module):
    """What holds on one face."""

    def values(self) -> list[Any]:
        """The condition's arguments, in order."""
        return [getattr(self, field.name) for field in dataclasses.fields(self)]

    def at(self, time: ArrayLike) -> Self:
        """The same condition, with its functions of time evaluated."""
        return type(self)(*(value(time) if callable(value) else value for value in self.values()))


class Dirichlet(Condition):
    """The field equals `value` on the face."""

    value: Value = eqx.field(default=0.0, converter=as_pytree)


class Neumann(Condition):
    """The field's outward derivative is `derivative`."""

    derivative: Value = eqx.field(default=0.0, converter=as_pytree)


class Flux(Condition):
    """The outward flux per unit area is `flux`."""

    flux: Value = eqx.field(default=0.0, converter=as_pytree)


class Robin(Condition):
    """The outward flux per unit area is `conductance * (the field on the face - value)`."""

    conductance: Value = eqx.field(converter=as_pytree)
    value: Value = eqx.field(default=0.0, converter=as_pytree)


class Periodic(Condition):
    """The field repeats along the axis, rising by `jump` each period. Either face may give the jump, or both."""

    jump: Value | None = eqx.field(default=None, converter=as_pytree)


class Wall(Condition):
    """Nothing crosses the face. A scalar is mirrored; so is a vector, whose normal component changes sign."""


Faces = Sequence[Condition | Sequence[Condition | None] | None]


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
        spacing: A number, or per axis a number or every cell's width. `Neumann`, `Flux` and `Robin` use it.
        mobility: The m in flux = -m grad(field), for `Flux` and `Robin`: a number, an array over the points, or a
            tuple with one per axis.
        time: When to evaluate values that are functions.
    """
    field = jnp.asarray(field)
    field = field.astype(jnp.result_type(field, float))
    pairs = face_pairs(faces, time)
    ndim, lead = len(pairs), field.ndim - len(pairs)
    if lead < 0:
        raise InputError(f"faces lists {ndim} axes, but the field's shape is {field.shape}.")
    if vector and (lead == 0 or len(field) != ndim):
        raise InputError(f"A vector field needs its {ndim} components on its first axis; its shape is {field.shape}.")
    if not isinstance(width, int | np.integer) or width < 0:
        raise InputError(f"width must be a whole number of layers, not {width!r}.")
    on_face = _per_axis("nodes", nodes, ndim)
    spacings = _per_axis("spacing", spacing, ndim)
    mobilities = _per_axis("mobility", mobility if isinstance(mobility, tuple) else (mobility,) * ndim, ndim)

    shape, margins = field.shape, [(0, 0)] * field.ndim
    # Periodic axes go last, so that their corners are true images of the other faces' ghosts.
    for axis in sorted(range(ndim), key=lambda a: isinstance(pairs[a][0], Periodic)):
        low, high = (int(flag) for flag in np.broadcast_to(on_face[axis], 2))
        along = _Axis(axis, lead + axis, shape, tuple(margins), (low, high), spacings[axis], mobilities[axis], vector)
        if shape[lead + axis] <= max(low, high):
            raise InputError(f"Axis {axis} has too few points to fill ghosts from: the field's shape is {shape}.")
        field = (_wrap if isinstance(pairs[axis][0], Periodic) else _mirror)(field, pairs[axis], along, width)
        margins[lead + axis] = (width * (pairs[axis][0] is not None), width * (pairs[axis][1] is not None))
    return field


def face_name(axis: int, side: int) -> str:
    """How messages refer to a face."""
    return f"the {('low', 'high')[side]} face of axis {axis}"


def face_pairs(faces: Faces, time: ArrayLike | None) -> list[tuple[Any, Any]]:
    """The checked `(low, high)` conditions of each axis at `time`, or unevaluated if that is None."""
    if not isinstance(faces, list | tuple) or not 1 <= len(faces) <= 3:
        raise InputError(f"faces must list a (low, high) pair of conditions for each of 1 to 3 axes, not {faces!r}.")
    pairs = []
    for axis, entry in enumerate(faces):
        pair = entry if isinstance(entry, list | tuple) else (entry, entry)
        if len(pair) != 2 or not all(face is None or isinstance(face, Condition) for face in pair):
            raise InputError(
                f"faces[{axis}] must be a (low, high) pair of conditions like Dirichlet(0), not {entry!r}."
            )
        periodic = [isinstance(face, Periodic) for face in pair]
        if periodic[0] != periodic[1]:
            raise InputError(
                f"In faces, {face_name(axis, periodic[1])} is periodic but has no partner: "
                "make the opposite face Periodic too."
            )
        low, high = (face if face is None or time is None else face.at(time) for face in pair)
        pairs.append((low, high))
    return pairs


def face_value(value: Any, shape: tuple[int, ...], axis: int, name: str, dtype: Any) -> Array:
    """A value on a face of an array of this shape, with as many axes as the array but only one layer along `axis`."""
    value, face = jnp.asarray(value, dtype), shape[:axis] + shape[axis + 1 :]
    if value.ndim > len(face) or any(m not in (1, n) for m, n in zip(value.shape[::-1], face[::-1])):
        raise InputError(f"The value on {name} must be a number or have the face's shape {face}, not {value.shape}.")
    return jnp.expand_dims(value.reshape((1,) * (len(face) - value.ndim) + value.shape), axis)


def periodic_jump(pair: tuple[Periodic, Periodic], axis: int) -> tuple[Any, Status]:
    """The jump along a periodic axis, or None, and whether its two faces agree on it."""
    low, high = (face.jump for face in pair)
    if low is None or high is None or low is high:
        return high if low is None else low, Status()
    low, high = jnp.asarray(low), jnp.asarray(high)
    # The mean shares the derivative between the two copies.
    return (low + high) / 2, check(jnp.any(low != high), f"The periodic faces of axis {axis} give different jumps.")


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
    margins: tuple[tuple[int, int], ...]
    nodes: tuple[int, int]
    spacing: Any
    mobility: Any
    vector: bool

    def spread(self, value: Any, side: int, dtype: Any, *, extrapolate: bool = True) -> Array:
        """A face's value, carried on over the ghosts of the other axes. A coefficient must not be extrapolated."""
        value = face_value(value, self.shape, self.position, face_name(self.number, side), dtype)
        margins = [margin if n > 1 else (0, 0) for margin, n in zip(self.margins, value.shape)]
        return (
            jnp.pad(value, margins, "reflect", reflect_type="odd") if extrapolate else jnp.pad(value, margins, "edge")
        )

    def mobility_at(self, side: int, dtype: Any) -> Array:
        """The mobility of the points next to a face."""
        mobility, space = jnp.asarray(self.mobility, dtype), self.shape[self.position - self.number :]
        if mobility.shape not in ((), space):
            raise InputError(f"mobility must be a number or have the shape {space}, not {mobility.shape}.")
        layer = lax.index_in_dim(mobility, -side, self.number, keepdims=False) if mobility.ndim else mobility
        return self.spread(layer, side, dtype, extrapolate=False)

    def depths(self, side: int, count: int, dtype: Any) -> Array:
        """How far from a face its first `count` ghosts lie."""
        widths, cells = jnp.asarray(self.spacing, dtype), self.shape[self.position] - self.nodes[side]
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
    else:
        mobility = axis.mobility_at(side, dtype)
        if isinstance(face, Flux):
            flux = axis.spread(face.flux, side, dtype)
        else:
            conductance = axis.spread(face.conductance, side, dtype, extrapolate=False)
            flux = conductance * (lax.slice_in_dim(inward, 0, 1, axis=at) - axis.spread(face.value, side, dtype))
            mobility += 0 if node else conductance * lax.slice_in_dim(depths, 0, 1, axis=at)
        # No flux through an impermeable point is a plain mirror, not 0/0.
        slope = -flux / jnp.where((mobility == 0) & (flux == 0), 1, mobility)
    return mirrored + 2 * lax.slice_in_dim(depths, start, stop, axis=at) * slope
