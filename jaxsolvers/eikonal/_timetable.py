"""A guess at the order in which a front will cross the tiles. It changes the work of a solve, not its result.

Left alone, levels spread as diamonds. Where rays bend, a tile is then visited before the tiles that it depends on,
and again after each of them. Straight rays give the front's shape to first order in the bending.
"""

import math

import jax.numpy as jnp
from jax import Array

from ._arrival import Medium, Source
from ._geometry import Geometry, node_indices
from ._tiles import Tiling, strides
from ._upwind import total

_SAMPLES = 12  # Of the slowness, along each straight ray.


def straight_ray_levels(geometry: Geometry, tiling: Tiling, pace: float, medium: Medium, source: Source) -> Array:
    """A level for each source and tile, such that a front of the mean speed takes `pace` levels to cross a tile."""
    # One value per tile, so that the samples below stay in the cache.
    slowness = tiling.largest(medium.slowness[:1]).ravel()
    mean = slowness.sum() / jnp.maximum((slowness > 0).sum(), 1)
    slowness = jnp.where(slowness > 0, slowness / mean, 1)

    places = node_indices(tiling.counts, slowness.dtype)
    origin = [at.reshape(-1, *[1] * len(places)) for at in source.position]
    centre = [(place + 0.5) * side - 0.5 for place, side in zip(places, tiling.tile)]

    def sample(share: float) -> Array:
        place = [
            ((at + 0.5 + share * (end - at)) / side).astype(jnp.int32)
            for at, end, side in zip(origin, centre, tiling.tile)
        ]
        return slowness.at[total(i * s for i, s in zip(place, strides(tiling.counts)))].get(mode="clip")

    along = total(sample((k + 0.5) / _SAMPLES) for k in range(_SAMPLES)) / _SAMPLES
    distance = jnp.sqrt(total(x * x for x in geometry.offset(centre, origin)))
    tile_length = math.prod(step * side for step, side in zip(geometry.steps(origin), tiling.tile)) ** (1 / len(places))
    # Tiles round the source must go first, or their neighbours would wait for them.
    levels = pace * jnp.minimum(along, 3) * jnp.maximum(distance / tile_length - 1, 0)
    return 2 * (levels / 2).astype(jnp.int32) + tiling.colours()
