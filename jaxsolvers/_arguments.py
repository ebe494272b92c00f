"""Checks of an argument's shape and type, which fail while tracing, and its conversion to an array."""

import functools
from collections.abc import Collection
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from ._exceptions import InputError

T = TypeVar("T")


def as_array(values: Any) -> Array | np.ndarray:
    """An array, still on the host if the values are."""
    if isinstance(values, Array):
        return values
    on_device = any(isinstance(leaf, Array) for leaf in jax.tree.leaves(values))
    return jnp.asarray(values) if on_device else np.asarray(values)


def shaped(name: str, value: Any, *shapes: tuple[int, ...]) -> Any:
    """`value` as an array of real numbers with one of these shapes. What is on the host stays there."""
    array = value
    if not isinstance(value, Array | np.ndarray):
        try:
            array = as_array(value)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {value!r}.")
    if shapes and array.shape not in shapes:
        wanted = " or ".join(f"have shape {shape}" if shape else "be a number" for shape in shapes)
        raise InputError(f"{name} must {wanted}, but its shape is {array.shape}.")
    return array


def scalar(name: str, value: Any, dtype: DTypeLike) -> Array:
    """`value` as one number of this dtype."""
    return shaped(name, value, ()).astype(dtype)


def whole(name: str, value: Any, least: int, most: int = 2**31 - 1) -> int:
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def one_of(name: str, value: T, choices: Collection[T]) -> T:
    if value not in tuple(choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def refuse_batch(name: str, is_batch: Any) -> None:
    """For what cannot be done to the result of `vmap`."""
    if is_batch:
        raise InputError(f"{name} needs one result, not a batch: pick a member with jax.tree.map.")


def float_type(*arrays: Any) -> np.dtype:
    """The precision to compute in: that of the arrays, or JAX's default if they hold no floats."""
    return jnp.promote_types(jnp.result_type(*arrays, float), np.float32)


def constant(tree: T) -> T:
    """`jax.lax.stop_gradient` for a tree that may also hold functions and other leaves that are no arrays."""
    return jax.tree.map(lambda x: jax.lax.stop_gradient(x) if eqx.is_array(x) else x, tree)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def without_derivative(value: T, reason: str) -> T:
    """`value`, for an argument that acts only by whole cells. Its slope of zero would look like an optimum."""
    return value


@without_derivative.defjvp
def _(reason: str, primals: Any, tangents: Any) -> Any:
    raise InputError(f"{reason} Take differences, or wrap it in jax.lax.stop_gradient.")
