"""Features for surface waves, whose sizes are estimated apart for shallow, middle and deep rock.

A basin may be half as fast as the rock beside it, over a mantle that varies by 2 %. One prior cannot suit both.
"""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ... import inverse
from ...grid import Grid
from .._domain._domain import Domain, Levels
from .._options import Options
from ._features import Features, draped_on, freedom_of
from ._unknown import Block, Values

# Widths in cells, and the lengths in ln(depth) over which they are correlated.
_SIZES = {"fine": (1, 0.7), "small": (2.5, 0.7), "medium": (6, 0.7), "large": (16, 0.7), "beds": (5, 0.22)}
_LAYERS = {"thin layers": 0.15, "thick layers": 0.5, "trend": 1.5}
# The start was fitted to the same picks, so they seem to call for no trend. That says nothing of how well it is known.
_TREND = 0.1
_OF_LESSER = "small", "medium", "large", "thick layers"
_ZONES = "shallow", "middle", "deep"
_VARIANCE_KEPT = 0.99


class ZonedFeatures(eqx.Module):
    """Each feature is a sum of vertical shapes, each times a smooth random map."""

    shapes: dict[str, dict[str, Array]]  # By size and zone, with the axes (level, shape).
    across: dict[str, Any]  # The priors of those maps, by size. Layers have none.
    rows: Array | None  # Each node's fractional level. None if the levels are the grid's own rows.
    freedom: Array
    vertical: int = eqx.field(static=True)

    @staticmethod
    def of(domain: Domain, levels: Levels, options: Options) -> "ZonedFeatures":
        columns = Grid([domain.grid.shape[axis] for axis in domain.frame.horizontal])
        across = {size: inverse.GaussianPrior(columns, [width]) for size, (width, _) in _SIZES.items()}
        zones = _zones(levels.places)
        shapes = {
            size: {zone: _shapes(levels, weight * levels.strengths, length) for zone, weight in zones.items()}
            for size, (_, length) in _SIZES.items()
        }
        shapes |= {size: {"": _shapes(levels, levels.strengths, length)} for size, length in _LAYERS.items()}
        rows, vertical = levels.rows, domain.frame.vertical
        if rows is not None and np.ptp(rows, axis=tuple(domain.frame.horizontal)).max() < 1e-3:
            # Under flat ground, the shapes can lie on the grid's own rows.
            offsets = rows.mean(tuple(domain.frame.horizontal))[:, None] - np.arange(len(levels.places))
            shapes, rows = jax.tree.map(lambda x: np.maximum(1 - np.abs(offsets), 0) @ x, shapes), None
        return ZonedFeatures(*jax.device_put((shapes, across, rows, freedom_of(domain, options))), vertical=vertical)  # type: ignore[misc]

    def blocks(self, quantity: str, share: float, domain: Domain, options: Options) -> list[Block]:
        """The quantity varies by this `share` of what the velocity does. A lesser one has fewer sizes."""
        blocks, family = [], quantity if options.smoothing is None else ""
        deviation = share * domain.heterogeneity / math.sqrt(len(self.shapes) * (options.smoothing or 1))
        for size in self.shapes if share == 1 else _OF_LESSER:
            widest = share * domain.defaults.contrast[size != "fine"]
            for zone, shapes in self.shapes[size].items():
                count = shapes.shape[1] * math.prod(self._map_shape(size))
                prior = (_TREND,) if size == "trend" else (min(deviation, widest), family, widest)
                blocks.append(Block(_name(quantity, zone, size), count, *prior))
        return blocks

    def field(self, quantity: str, values: Values) -> Array:
        """On the grid."""
        total: Any = 0
        for size, zones in self.shapes.items():
            names = [_name(quantity, zone, size) for zone in zones]
            if names[0] not in values:
                continue
            maps = jnp.concatenate([values[name] for name in names]).reshape(-1, *self._map_shape(size))
            if size in self.across:
                maps = jax.vmap(self.across[size].field)([maps])
            total += jnp.tensordot(jnp.concatenate(list(zones.values()), 1), maps, 1, precision="highest")
        total = jnp.moveaxis(total, 0, self.vertical)
        return self.freedom * draped_on(self.rows, total, self.vertical)

    def _map_shape(self, size: str) -> tuple[int, ...]:
        prior = self.across.get(size, self.across["large"])
        shape = jax.eval_shape(type(prior).zeros, prior)[0].shape
        return shape if size in self.across else (1,) * len(shape)


AnyFeatures = Features | ZonedFeatures


def features_for(domain: Domain, options: Options) -> AnyFeatures:
    if domain.levels is None or options.layered or options.widths or options.inversion_grid is not None:
        return Features.of(domain, options)
    return ZonedFeatures.of(domain, domain.levels, options)


def _name(quantity: str, zone: str, size: str) -> str:
    return f"{quantity}: {f'{zone} {size}'.strip()}"


def _zones(places: np.ndarray) -> dict[str, np.ndarray]:
    """Each zone's weight at each level. Their squares add up to 1."""
    if np.ptp(places) < 1:
        return {"": np.ones(len(places))}
    middles = places.min() + np.ptp(places) * np.linspace(0.1, 0.9, len(_ZONES))
    weights = (np.sin(np.pi / 2 * np.interp(places, middles, own)) for own in np.eye(len(_ZONES)))
    return {zone: weight for zone, weight in zip(_ZONES, weights) if weight.any()}


def _shapes(levels: Levels, deviation: np.ndarray, length: float) -> np.ndarray:
    """A square root of the levels' covariance: Gaussian in depth, and none between maps."""
    if levels.are_maps:
        return np.diag(deviation)[:, deviation > 0]
    apart = (levels.places[:, None] - levels.places) / length
    variances, shapes = np.linalg.eigh(np.outer(deviation, deviation) * np.exp(-(apart**2) / 2))
    kept = np.cumsum(variances) > (1 - _VARIANCE_KEPT) * variances.sum()
    shapes = shapes[:, kept] * np.sqrt(variances[kept])
    # Their signs would otherwise depend on the machine, and a checkpoint must mean the same on any.
    return shapes * np.sign(np.exp(np.linspace(0, 1, len(shapes)) ** 2) @ shapes)
