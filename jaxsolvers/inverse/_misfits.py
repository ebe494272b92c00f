"""Misfits of residuals measured in standard errors. Each is r²/2 for small r, and gives outliers less weight."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def pseudo_huber(residuals: ArrayLike, *, corner: float = 1.0) -> Array:
    """A robust misfit. It grows linearly beyond `corner`, so an outlier's pull is bounded.

    Args:
        residuals: In standard errors, of any shape.
        corner: The size of residual, in standard errors, up to which the misfit is nearly r²/2.

    Returns:
        The misfit of each residual, with the same shape.
    """
    squares = jnp.square(residuals)
    return squares / (1 + jnp.sqrt(1 + squares / corner**2))


def cauchy(residuals: ArrayLike, *, corner: float = 1.0) -> Array:
    """A robust misfit. It grows logarithmically beyond `corner`, so a wild value's pull fades to zero.

    Args:
        residuals: In standard errors, of any shape.
        corner: The size of residual, in standard errors, up to which the misfit is nearly r²/2.

    Returns:
        The misfit of each residual, with the same shape.
    """
    return corner**2 / 2 * jnp.log1p(jnp.square(residuals) / corner**2)
