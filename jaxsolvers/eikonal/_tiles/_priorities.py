"""The order in which a front crosses the tiles. It changes the work of a solve, not its result.

Left alone, levels spread as diamonds. Where rays bend, a tile is then visited before the tiles that it depends on,
and again after each of them. So a tile waits for the neighbours that the front reaches sooner.
Its priority rises with the time of arrival, and the smallest goes first.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._metrics._geometry import Geometry, Vector, coordinates_at
from .._stencil._medium import Medium, Source, squared_distance
from .._stencil._seeding import nearness
from .._stencil._upwind import REACHED_BELOW
from ._tiling import Tiling, strides
from ._volumes import per_volume


def priorities_of(geometry: Geometry, tiling: Tiling, tau: Array, source: Source | None) -> Array:
    """The time² at each tile's centre, from tau there."""
    tau, source = lax.stop_gradient((tau, source))
    if source is None:
        return tau
    centres = coordinates_at(geometry, _centres(tiling, tau.dtype))
    return tau * tau * squared_distance(geometry, centres, per_volume(source, len(tiling.shape)))


def solved_priorities(geometry: Geometry, tiling: Tiling, tau: Array, source: Source | None) -> Array:
    """From the solution of a similar problem."""
    lower, upper = _beside_centres(tiling, lax.stop_gradient(tau))
    centre = jnp.where(jnp.maximum(lower, upper) < REACHED_BELOW, (lower + upper) / 2, jnp.minimum(lower, upper))
    return priorities_of(geometry, tiling, centre, source)


def at_tile_centres(coarse: Geometry, tiling: Tiling, medium: Medium, source: Source) -> tuple[Medium, Source]:
    """The same problem on a grid with one node for each tile. Air counts as the slowest ground."""
    medium, source = lax.stop_gradient((medium, source))
    lower, upper = _beside_centres(tiling, medium.slowness)
    slowness = jnp.where(jnp.minimum(lower, upper) > 0, (lower + upper) / 2, jnp.maximum(lower, upper))
    anisotropy = jax.tree.map(lambda part: _beside_centres(tiling, part)[0], medium.anisotropy)
    places = zip(source.position, tiling.tile, tiling.counts)
    position = [jnp.clip((at + 0.5) / side - 0.5, 0, count - 1) for at, side, count in places]
    nearest = nearness([jnp.round(at) for at in position], position)
    graded = coordinates_at(coarse, position) if coarse.grading else None
    coarse_source = source._replace(position=position, full_nearness=0.95 * nearest, graded=graded)
    return Medium(jnp.where(slowness > 0, slowness, 1), anisotropy), coarse_source


def _beside_centres(tiling: Tiling, volumes: Array) -> list[Array]:
    """The values at two opposite corners of each tile's central cell."""
    corners = []
    for upper in (0, 1):
        places = zip(np.indices(tiling.counts, np.int32, sparse=True), tiling.tile, tiling.shape)
        index = [np.minimum(place * side + side // 2 - 1 + upper, n - 1) for place, side, n in places]
        nodes = sum(jnp.asarray(i * stride) for i, stride in zip(index, strides(tiling.shape)))
        corners.append(volumes.reshape(len(volumes), -1).at[:, nodes].get(mode="promise_in_bounds"))
    return corners


def _centres(tiling: Tiling, dtype: np.dtype) -> Vector:
    places = np.indices(tiling.counts, dtype, sparse=True)
    return [jnp.asarray((place + 0.5) * side - 0.5)[None] for place, side in zip(places, tiling.tile)]
