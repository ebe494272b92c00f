"""Ways to write a model so that every value of its parameters is plausible."""

import math
from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from .._arguments import whole
from .._exceptions import InputError
from ..grid import Grid, SphericalGrid


class _FilteredNoise(eqx.Module):
    """A sum of white noises, each filtered by one matrix per axis."""

    deviation: Array
    _filters: tuple[tuple[Array, ...], ...]

    def __init__(self, filters: Sequence[Sequence[np.ndarray]], deviation: float, dtype: DTypeLike) -> None:
        if not 0 < deviation < math.inf:
            raise InputError(f"deviation must be positive, not {deviation}.")
        self.deviation = jax.device_put(np.asarray(deviation, dtype))
        self._filters = jax.device_put(tuple(tuple(matrix.astype(dtype) for matrix in scale) for scale in filters))

    def zeros(self) -> tuple[Array, ...]:
        """The noise for which the field is zero: a tuple of arrays, to start an inversion from."""
        return tuple(jnp.zeros([f.shape[1] for f in scale], self.deviation.dtype) for scale in self._filters)

    def field(self, noise: Sequence[Array]) -> Array:
        """The field, of the grid's shape, for a `noise` with the shapes that `zeros` gives."""
        total = jnp.zeros((), self.deviation.dtype)
        for scale, part in zip(self._filters, noise, strict=True):
            for axis_filter in scale:
                # A GPU's default precision would leave rounding noise of 1e-3 for the line search to trip on.
                part = jnp.tensordot(part, axis_filter, (0, 1), precision="highest")
            total = total + part
        return total * (self.deviation / math.sqrt(len(self._filters)))

    def penalty(self, noise: Sequence[Array]) -> Array:
        """Half the sum of squares of `noise`: minus the logarithm of its prior density, up to a constant."""
        return jnp.stack([jnp.sum(part**2) for part in noise]).sum() / 2


class GaussianPrior(_FilteredNoise):
    """A smooth random field, written as a sum of Gaussian-filtered white noises.

    Invert for the noises: start from `zeros()`, make the model from `field(noise)`, and add `penalty(noise)` to
    the misfit. Optimisers converge far sooner on these than on a rough model with a smoothness penalty.

    Args:
        grid: Where the field lies.
        widths: One entry per scale: the filter's standard deviation in the grid's coordinates, as a number or one
            per axis.
        deviation: The field's standard deviation at every point, shared equally by the scales.
        dtype: The field's type; JAX's default float if not given.

    Raises:
        InputError: If a width or the deviation is not positive.
    """

    def __init__(
        self,
        grid: Grid | SphericalGrid,
        widths: Sequence[float | Sequence[float]],
        *,
        deviation: float = 1.0,
        dtype: DTypeLike = float,
    ) -> None:
        if len(widths) == 0:
            raise InputError("widths is empty.")
        filters = [list(map(_filter, grid.axes, _lengths("widths", width, grid.ndim))) for width in widths]
        super().__init__(filters, deviation, dtype)


class StaggeredPrior(_FilteredNoise):
    """A field that is the mean of several coarse grids of multilinear cells, each shifted along the diagonal.

    The shifts hide the coarse cells' edges. It is used like `GaussianPrior`.

    Args:
        grid: Where the field lies.
        spacing: Of the coarse grids, in the grid's coordinates: a number, or one per axis.
        count: How many coarse grids there are.
        deviation: The field's standard deviation, on average over the points.
        dtype: The field's type; JAX's default float if not given.

    Raises:
        InputError: If a spacing, the count or the deviation is not positive.
    """

    def __init__(
        self,
        grid: Grid | SphericalGrid,
        spacing: float | Sequence[float],
        *,
        count: int = 5,
        deviation: float = 1.0,
        dtype: DTypeLike = float,
    ) -> None:
        def hats(points: np.ndarray, step: float, shift: float) -> np.ndarray:
            cells = (points - points[0]) / max(step, np.ptp(points) / len(points)) + shift
            # Between its nodes a hat function's mean square is 2/3.
            return np.maximum(1 - np.abs(cells[:, None] - np.arange(math.ceil(cells[-1]) + 1)), 0) * math.sqrt(1.5)

        steps = _lengths("spacing", spacing, grid.ndim)
        count = whole("count", count, 1)
        filters = [[hats(x, step, k / count) for x, step in zip(grid.axes, steps)] for k in range(count)]
        super().__init__(filters, deviation, dtype)


def _lengths(name: str, given: float | Sequence[float], axes: int) -> np.ndarray:
    lengths = np.asarray(given, float)
    if lengths.shape not in ((), (axes,)) or not np.all(np.isfinite(lengths) & (lengths > 0)):
        raise InputError(f"{name} needs a positive number, or {axes} of them, not {given}.")
    return np.broadcast_to(lengths, axes)


def _filter(points: np.ndarray, width: float) -> np.ndarray:
    """The matrix from white noise to values of unit variance at `points`."""
    # Noise finer than the width would be filtered away, so a wide filter needs few parameters.
    count = math.ceil((points[-1] - points[0]) / width) + 3
    knots = points if count >= points.size else np.linspace(points[0] - width, points[-1] + width, count)
    weights = np.exp(-(((points[:, None] - knots) / width) ** 2) / 2)
    weights[weights < 1e-12] = 0  # Subnormal numbers slow a CPU's matrix products.
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def bounded(start: ArrayLike, change: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> Array:
    """`start + change` for a small change, bending smoothly so as never to leave the bounds.

    The arguments share one unit, and broadcast together. For a positive quantity, pass logarithms.

    Args:
        start: Strictly between the bounds.
        change: Of any size.
        lower: The limit for a large negative change.
        upper: The limit for a large positive change.

    Returns:
        The changed values.
    """
    below, above = jnp.subtract(start, lower), jnp.subtract(upper, start)
    span = below + above
    return span * jax.nn.sigmoid(jnp.log(below / above) + change * span / (below * above)) + lower
