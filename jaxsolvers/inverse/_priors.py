"""Ways to write a model so that every value of its parameters is plausible."""

import math
from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from .._exceptions import InputError
from ..grid import Grid, SphericalGrid


class GaussianPrior(eqx.Module):
    """A smooth random field, written as a sum of Gaussian-filtered white noises.

    Invert for the noises: start from `zeros()`, make the model from `field(noise)`, and add `penalty(noise)` to
    the misfit. Optimisers converge far sooner on these than on a rough model with a smoothness penalty.

    Args:
        grid: Where the field lies.
        widths: One entry per scale: the filter's standard deviation in the grid's coordinates, as a number or one
            per axis.
        deviation: The field's standard deviation at every point, shared equally by the scales.
        dtype: The field's type; JAX's default float if not given.
    """

    deviation: Array
    _filters: tuple[tuple[Array, ...], ...]

    def __init__(
        self,
        grid: Grid | SphericalGrid,
        widths: Sequence[float | Sequence[float]],
        *,
        deviation: float = 1.0,
        dtype: DTypeLike = float,
    ) -> None:
        scales = [np.asarray(width, float) for width in widths]
        if not scales or any(w.shape not in ((), (grid.ndim,)) or not np.all(np.isfinite(w) & (w > 0)) for w in scales):
            raise InputError(f"widths must list positive numbers, or {grid.ndim} of them per scale, not {widths}.")
        if not 0 < deviation < math.inf:
            raise InputError(f"deviation must be positive, not {deviation}.")
        self.deviation = jnp.asarray(deviation, dtype)
        self._filters = tuple(
            tuple(jnp.asarray(_filter(x, width), dtype) for x, width in zip(grid.axes, np.broadcast_to(w, grid.ndim)))
            for w in scales
        )

    def zeros(self) -> tuple[Array, ...]:
        """The noises for which the field is zero."""
        return tuple(jnp.zeros([f.shape[1] for f in scale], self.deviation.dtype) for scale in self._filters)

    def field(self, noise: Sequence[Array]) -> Array:
        """The field on the grid."""
        total = jnp.zeros((), self.deviation.dtype)
        for scale, part in zip(self._filters, noise, strict=True):
            for axis_filter in scale:
                # A GPU's default precision would leave rounding noise of 1e-3 for the line search to trip on.
                part = jnp.tensordot(part, axis_filter, (0, 1), precision="highest")
            total = total + part
        return total * (self.deviation / math.sqrt(len(self._filters)))

    def penalty(self, noise: Sequence[Array]) -> Array:
        """Minus the logarithm of the prior density, up to a constant."""
        return jnp.stack([jnp.sum(part**2) for part in noise]).sum() / 2


def _filter(points: np.ndarray, width: float) -> np.ndarray:
    """The matrix from white noise to values of unit variance at `points`."""
    # Noise finer than the width would be filtered away, so a wide filter needs few parameters.
    count = math.ceil((points[-1] - points[0]) / width) + 3
    knots = points if count >= points.size else np.linspace(points[0] - width, points[-1] + width, count)
    weights = np.exp(-(((points[:, None] - knots) / width) ** 2) / 2)
    weights[weights < 1e-12] = 0  # Subnormal numbers slow a CPU's matrix products.
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def bounded(start: ArrayLike, change: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> Array:
    """`start + change` for a small change, bending smoothly so as never to leave `(lower, upper)`.

    `start` must lie strictly between the bounds. For a positive quantity, pass logarithms.
    """
    below, above = jnp.subtract(start, lower), jnp.subtract(upper, start)
    span = below + above
    return span * jax.nn.sigmoid(jnp.log(below / above) + change * span / (below * above)) + lower
