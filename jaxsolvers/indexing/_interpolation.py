"""Multilinear interpolation between the nodes of a grid, some of which may be missing."""

import itertools
import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from ._copies import gather


def corners(shape: Sequence[int], position: Array) -> tuple[Array, Array]:
    """The flat indices and weights of the nodes round each position, which is in fractional node indices.

    A position of shape `(..., axes)` gives two arrays of shape `(..., 2**axes)`.
    """
    base, upper = _cell(shape, position)
    fraction = position[..., None, :] - base.astype(position.dtype)
    shares = jnp.where(upper == 1, fraction, 1 - fraction)
    nodes = sum(i * math.prod(shape[axis + 1 :]) for axis, i in enumerate(corner_indices(shape, position)))
    return nodes, math.prod(shares[..., axis] for axis in range(len(shape)))  # type: ignore[return-value]


def corner_indices(shape: Sequence[int], position: Array) -> list[Array]:
    """Those nodes' indices along each axis."""
    base, upper = _cell(shape, position)
    return [jnp.minimum(base[..., axis] + upper[:, axis], n - 1) for axis, n in enumerate(shape)]


def _cell(shape: Sequence[int], position: Array) -> tuple[Array, np.ndarray]:
    """The lowest corner, and each corner's steps from it."""
    highest = np.maximum(np.array(shape, np.int32) - 2, 0)
    upper = np.array(list(itertools.product((0, 1), repeat=len(shape))), np.int32)
    return jnp.clip(jnp.floor(position).astype(jnp.int32), 0, highest)[..., None, :], upper


def around(volumes: Array, member: Array | int, nodes: Array) -> Array:
    """The values of `volumes[member]` at flat node indices of shape `(..., corners)`; 0 for no such member."""
    member = jnp.asarray(member, jnp.int32)[..., None]
    index = jnp.where((member >= 0) & (member < len(volumes)), member * volumes[0].size + nodes, -1)
    return gather(volumes.ravel(), index, check=False)


def average(values: Array, weights: Array, present: Array) -> tuple[Array, Array]:
    """The weighted mean over the corners that are present, and whether any of those has weight."""
    weights = jnp.where(present, weights, 0)
    total = weights.sum(-1)
    return (weights * jnp.where(present, values, 0)).sum(-1) / jnp.where(total > 0, total, 1), total > 0
