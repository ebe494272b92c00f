"""Misfits of residuals measured in standard errors. Each is r²/2 for small r, and gives outliers less say."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def pseudo_huber(residuals: ArrayLike, *, corner: float = 1.0) -> Array:
    """The misfit of each residual. It grows linearly beyond `corner`, so an outlier's pull is bounded."""
    squares = jnp.square(residuals)
    return squares / (1 + jnp.sqrt(1 + squares / corner**2))


def cauchy(residuals: ArrayLike, *, corner: float = 1.0) -> Array:
    """The misfit of each residual. It grows logarithmically beyond `corner`, so a wild value's pull fades to zero."""
    return corner**2 / 2 * jnp.log1p(jnp.square(residuals) / corner**2)
