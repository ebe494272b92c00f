"""Finding the first bad value of an array that may be stored across devices."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._exceptions import InputError
from .._status import Status, check


def check_field(bad: Array, values: Array, message: str, *, error: type[Exception] = InputError) -> Status:
    """`_status.check_each` by reductions alone. To read one value at a traced index, XLA gathers the whole array."""
    bad = lax.optimization_barrier(bad)  # XLA would take a minute to fold the search, if this were a large constant.
    numbers = flat_indices(bad.shape)
    first = jnp.min(jnp.where(bad, numbers, bad.size))
    index = first if bad.ndim <= 1 else jnp.stack(jnp.unravel_index(first, bad.shape))
    value = jnp.sum(jnp.where(numbers == first, lax.stop_gradient(values), 0))
    return check(first < bad.size, message, error=error, index=index, value=value)


def flat_indices(shape: tuple[int, ...]) -> Array:
    """Each point's position in the flattened array, made without the reshaping that would move it between devices."""
    strides = [np.int32(math.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    return sum((lax.broadcasted_iota(np.int32, shape, a) * s for a, s in enumerate(strides)), jnp.int32(0))
