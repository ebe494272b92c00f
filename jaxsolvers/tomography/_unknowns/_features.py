"""Smooth random fields of several sizes, whose sum is a change to the rock."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ... import inverse
from ...grid import Grid
from .._domain._domain import Domain
from .._options import Options
from ._unknown import Block, Values

# Widths and heights, in cells, so that features grow where the grid is coarse.
_ROUND = {"fine": (0.8, 0.8), "small": (2, 2), "medium": (5, 5), "large": (14, 14), "beds": (8, 2)}
_FLAT = {"fine": (1, 0.9), "small": (2.5, 1.6), "medium": (6, 3), "large": (16, 6), "beds": (12, 1.2)}
_LAYERS = {"thin layers": 1.2, "thick layers": 5}
_THICKENING = 0.06  # Under a surface, each row of features is thicker than the one above by this share.
_THIN = "fine", "small", "beds", "thin layers"


class Features(eqx.Module):
    priors: dict[str, Any]  # On the grid.
    draped: dict[str, Any]  # On rows that follow the surface.
    rows: Array | None  # Each node's fractional row of those. None if they are the grid's own.
    freedom: Array  # The depth taper.
    vertical: int = eqx.field(static=True)

    @staticmethod
    def of(domain: Domain, options: Options) -> "Features":
        grid, vertical, (width, height) = domain.grid, domain.frame.vertical, domain.cell
        rows, levels = None, grid.shape[vertical]
        if domain.surface.has_air:
            rows = np.log1p(_THICKENING * np.maximum(domain.depth, 0) / height) / _THICKENING
            levels = math.ceil(rows.max()) + 2

        def per_axis(across: Any, down: Any) -> list[Any]:
            return [down if axis == vertical else side for axis, side in enumerate(np.broadcast_to(across, grid.ndim))]

        priors: dict[str, Any] = {}
        draped: dict[str, Any] = {}
        if options.inversion_grid is not None:
            priors["staggered"] = inverse.StaggeredPrior(grid, list(per_axis(*options.inversion_grid) / domain.scales))
        elif options.widths is not None:
            flatness = 1 if domain.surface.is_surrounded else min(height / width, 0.5)
            for size in options.widths:
                priors[f"width {size:g}"] = inverse.GaussianPrior(
                    grid, [per_axis(size, flatness * size) / domain.scales]
                )
        elif not options.layered:
            lattice = Grid(per_axis(grid.shape, levels))
            for name, sides in (_ROUND if domain.surface.is_surrounded else _FLAT).items():
                draped[name] = inverse.GaussianPrior(lattice, [per_axis(*sides)])
        for name, thickness in _LAYERS.items():
            draped[name] = inverse.GaussianPrior(Grid(per_axis(1, levels)), [thickness])
        return Features(priors, draped, jax.device_put(rows), jax.device_put(freedom_of(domain, options)), vertical)

    def blocks(self, quantity: str, share: float, domain: Domain, options: Options) -> list[Block]:
        """The quantity varies by this `share` of what the velocity does."""
        priors, blocks = self.priors | self.draped, []
        for name, prior in priors.items():
            # Errors that many picks share would otherwise pass for strong features a cell or two across.
            widest = share * domain.defaults.contrast[name not in _THIN]
            deviation = min(share * domain.heterogeneity / math.sqrt(len(priors)), widest)
            size, family = sum(map(math.prod, _shapes(prior))), quantity if options.smoothing is None else ""
            blocks.append(
                Block(f"{quantity}: {name}", size, deviation / (options.smoothing or 1) ** 0.5, family, widest)
            )
        return blocks

    def field(self, quantity: str, values: Values) -> Array:
        """On the grid."""

        def total(priors: dict[str, Any]) -> Any:
            return sum(_filtered(prior, values[f"{quantity}: {name}"]) for name, prior in priors.items())

        return self.freedom * (draped_on(self.rows, total(self.draped), self.vertical) + total(self.priors))


def draped_on(rows: Array | None, field: Array, vertical: int) -> Array:
    """A field on rows that follow the surface, at the nodes whose fractional `rows` these are."""
    if rows is None:
        return field
    above = rows.astype(np.int32)
    upper, lower = (jnp.take_along_axis(field, above + k, vertical, mode="clip") for k in (0, 1))
    return upper + (rows - above) * (lower - upper)


def freedom_of(domain: Domain, options: Options) -> np.ndarray:
    return np.ones(()) if options.depth_taper is None else depth_taper(domain.depth, options.depth_taper)


def is_broad(block: Block) -> bool:
    return block.name.endswith(("large", "trend", "mean", *_LAYERS))


def is_bed(block: Block) -> bool:
    return block.name.endswith(("beds", "thin layers"))


def depth_taper(depth: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    """0 above the span, 1 below it, and half a cosine between."""
    return (1 - np.cos(np.interp(depth, span, (0, np.pi)))) / 2


def _shapes(prior: Any) -> list[tuple[int, ...]]:
    return [noise.shape for noise in jax.eval_shape(type(prior).zeros, prior)]


def _filtered(prior: Any, noise: Array) -> Array:
    shapes = _shapes(prior)
    parts = jnp.split(noise, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    return prior.field([part.reshape(shape) for part, shape in zip(parts, shapes)])
