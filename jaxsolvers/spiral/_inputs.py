"""Checks of shape and type, which fail while tracing, and the conversion of arguments to arrays."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._exceptions import InputError
from ..grid import Grid

T = TypeVar("T")


def check_grid(grid: Any) -> None:
    if not isinstance(grid, Grid) or grid.ndim != 2 or not grid.is_uniform or min(grid.shape) < 3:
        raise InputError(f"grid must be an evenly spaced Grid of two axes with at least 3 nodes each, not {grid!r}.")


def bounds(grid: Grid) -> str:
    return " and ".join(f"{name} from {axis[0]:.7g} to {axis[-1]:.7g}" for name, axis in zip("xy", grid.axes))


def shaped(name: str, value: Any, *shapes: tuple[int, ...]) -> Any:
    """`value` as an array of real numbers with one of these shapes. What is on the host stays there."""
    array = value
    if not isinstance(value, Array | np.ndarray):
        on_device = any(isinstance(leaf, Array) for leaf in jax.tree.leaves(value))
        try:
            array = jnp.asarray(value) if on_device else np.asarray(value)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {value!r}.")
    if shapes and array.shape not in shapes:
        wanted = " or ".join(f"have shape {shape}" if shape else "be a number" for shape in shapes)
        raise InputError(f"{name} must {wanted}, but its shape is {array.shape}.")
    return array


def whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, int | np.integer) or not least <= value < 2**31:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)


def float_type(*arrays: Any) -> Any:
    """The precision to compute in: that of the arrays, or JAX's default if they hold no floats."""
    return jnp.promote_types(jnp.result_type(*arrays, float), np.float32)


def floats_as_arrays(tree: T) -> T:
    """Python floats would be static under `filter_jit`, so that every new value was compiled again."""
    return jax.tree.map(lambda x: np.asarray(x) if isinstance(x, float | np.floating) else x, tree)


def with_dtype(tree: T, dtype: Any) -> T:
    """The tree with its floats in the state's precision."""
    return jax.tree.map(lambda x: x.astype(dtype) if isinstance(x, Array) and x.dtype.kind == "f" else x, tree)
