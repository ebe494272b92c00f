"""Layers of cells, and their neighbours. Nothing here lengthens an axis, which would move a split array."""

import jax.numpy as jnp
from jax import Array, lax


def layer(x: Array, axis: int, side: int) -> Array:
    """The cells next to the low (0) or high (1) face."""
    return lax.index_in_dim(x, -side, axis)


def at_side(values: Array, shape: tuple[int, ...], axis: int, side: int, elsewhere: Array | float = 0) -> Array:
    """An array of this shape that has these values in its layer next to one face."""
    return jnp.where(lax.broadcasted_iota(jnp.int32, shape, axis) == side * (shape[axis] - 1), values, elsewhere)


def shift(x: Array, axis: int, step: int, periodic: bool) -> Array:
    """Each cell's neighbour, `step` cells further along `axis`. Beyond a face that is not periodic it is zero."""
    if periodic:
        return jnp.roll(x, -step, axis)
    return lax.pad(x, jnp.zeros((), x.dtype), [(-step, step, 0) if a == axis else (0, 0, 0) for a in range(x.ndim)])


def shift_in(values: Array, x: Array, axis: int, side: int) -> Array:
    """Each cell's neighbour towards one face, with these values beyond that face."""
    return at_side(values, x.shape, axis, side, shift(x, axis, 2 * side - 1, periodic=False))


def in_series(a: Array, b: Array) -> Array:
    """The conductance of two in a row."""
    return a * (b / jnp.where(a + b > 0, a + b, 1))
