"""What may hold on a face, and the checks of a list of faces."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from .._exceptions import InputError
from .._status import Status, check

Value = ArrayLike | Callable[[Any], ArrayLike]


def as_pytree(value: Any) -> Any:
    """Wrap a plain function so that it can be an argument of `jax.jit`, and read a list as an array."""
    if callable(value) and jax.tree_util.all_leaves([value]):
        return jax.tree_util.Partial(value)
    return jnp.asarray(value) if isinstance(value, list | tuple) else value


class Condition(eqx.Module):
    """What holds on one face."""


T = TypeVar("T", bound=Condition)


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
    """The outward flux per unit area is `conductance` × (the field on the face − `value`)."""

    conductance: Value = eqx.field(converter=as_pytree)
    value: Value = eqx.field(default=0.0, converter=as_pytree)


class Periodic(Condition):
    """The field repeats along the axis, rising by `jump` each period. Either face may give the jump, or both."""

    jump: Value | None = eqx.field(default=None, converter=as_pytree)


class Wall(Condition):
    """Nothing crosses the face. A scalar is mirrored; so is a vector, whose normal component changes sign."""


Faces = Sequence[Condition | Sequence[Condition | None] | None]
FacePairs = list[tuple[Condition, Condition]]  # The low and the high face of each axis.

_ON_A_FIELD = Dirichlet | Neumann | Flux | Robin | Periodic | Wall


def values_of(face: Condition) -> list[Value]:
    """The condition's arguments, in order."""
    return [getattr(face, field.name) for field in dataclasses.fields(face)]


def at_time(face: T, time: ArrayLike) -> T:
    """The same condition, with its functions of time evaluated."""
    return type(face)(*(value(time) if callable(value) else value for value in values_of(face)))


def face_name(axis: int, side: int) -> str:
    """How messages refer to a face."""
    return f"the {('low', 'high')[side]} face of axis {axis}"


def face_pairs(faces: Faces, time: ArrayLike | None) -> list[tuple[Any, Any]]:
    """The checked `(low, high)` conditions of each axis at `time`, or unevaluated if that is None."""
    pairs = _paired(faces)
    allowed = "a condition from jaxsolvers.boundaries"
    _require(pairs, lambda face: face is None or isinstance(face, _ON_A_FIELD), allowed)
    if time is None:
        return pairs
    return [(low and at_time(low, time), high and at_time(high, time)) for low, high in pairs]


def _paired(faces: Faces) -> list[tuple[Any, Any]]:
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
        pairs.append((pair[0], pair[1]))
    return pairs


def plane_faces(faces: Faces | None, is_allowed: Callable[[Condition], bool], allowed: str) -> FacePairs:
    """The unevaluated pairs of two axes, for a solver that takes only the `allowed` conditions. None gives walls."""
    pairs = _paired([Wall(), Wall()] if faces is None else faces)
    if len(pairs) != 2:
        raise InputError(f"faces must list the conditions of two axes, not of {len(pairs)}.")
    _require(pairs, is_allowed, allowed)
    return pairs


def _require(pairs: FacePairs, is_allowed: Callable[[Condition], bool], allowed: str) -> None:
    for axis, pair in enumerate(pairs):
        for side, face in enumerate(pair):
            if not is_allowed(face):
                raise InputError(f"In faces, {face_name(axis, side)} must be {allowed}, not {face!r}.")


def face_value(value: Any, shape: tuple[int, ...], axis: int, name: str, dtype: DTypeLike) -> Array:
    """A value on a face of an array of this shape, with as many axes as the array but only one layer along `axis`."""
    value = jnp.asarray(value, dtype)
    face = shape[:axis] + shape[axis + 1 :]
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
