"""Rays, followed from a point back up the directions from which the nodes took their times."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._exceptions import ConvergenceError
from .._status import Status, check_each
from ..indexing._interpolation import around, corners
from ._arrival import INNER, Medium, Source, freedom_at
from ._geometry import Geometry, node_indices
from ._leaning import leaning_of
from ._upwind import REACHED_BELOW, total
from ._volumes import per_volume

_STEP = 0.5  # cells
_LONGEST = 2  # times the sum of the grid's sides


def trace(
    geometry: Geometry, tau: Array, medium: Medium, source: Source | None, member: Array, start: Array
) -> tuple[Array, Status]:
    """Paths of shape `(..., vertices, axes)` from positions `(..., axes)`, all in fractional node indices."""
    field = _directions(geometry, tau, medium, source)
    last = np.array(geometry.shape, tau.dtype) - 1
    home = None if source is None else jnp.stack(list(source.position), -1)[member]

    def backwards(position: Array) -> Array:
        nodes, shares = corners(geometry.shape, position)
        direction = jnp.stack([(around(part, member, nodes) * shares).sum(-1) for part in field], -1)
        if home is not None:
            direction = jnp.where(_length(position - home) < INNER, position - home, direction)
        return -direction / jnp.maximum(_length(direction), 1e-20)

    def has_arrived(position: Array) -> Array:
        if home is not None:
            return _length(position - home) <= _STEP
        nodes, shares = corners(geometry.shape, position)
        assert medium.given is not None
        return ((around(medium.given, member, nodes) > 0) * shares).sum(-1, keepdims=True) > 0.5

    def advance(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        step, position, path = carry
        middle = jnp.clip(position + _STEP / 2 * backwards(position), 0, last)
        moved = jnp.clip(position + _STEP * backwards(middle), 0, last)
        position = jnp.where(has_arrived(position), position if home is None else home, moved)
        return step + 1, position, lax.dynamic_update_index_in_dim(path, position, step + 1, 0)

    def under_way(carry: tuple[Array, Array, Array]) -> Array:
        step, position, _ = carry
        return (step < vertices - 2) & ~has_arrived(position).all()

    vertices = int(_LONGEST * sum(geometry.shape) / _STEP)
    steps, end, path = lax.while_loop(under_way, advance, (jnp.int32(0), start, lax.broadcast(start, [vertices])))
    lost = ~has_arrived(end)[..., 0]
    taken = lax.broadcasted_iota(np.int32, path.shape, 0) <= steps
    path = jnp.where(taken, path, end if home is None else jnp.where(lost[..., None], end, home))
    message = f"Ray {{index}} from source {{value}} had not arrived after {_LONGEST} times the sum of the grid's sides."
    return jnp.moveaxis(path, 0, -2), check_each(lost, member, message, error=ConvergenceError)


def _directions(geometry: Geometry, tau: Array, medium: Medium, source: Source | None) -> list[Array]:
    """The ray's direction at each node. It never points out of the air, so rays stay next to the ground."""
    leans = leaning_of(geometry, tau, medium, source).weights
    size = jnp.sqrt(jnp.maximum(total(w * w for w in leans), 1e-30))
    if source is None:
        return [w / size for w in leans]
    # Scaled by the distance, the field is linear in a uniform medium, and interpolation keeps rays straight.
    index, source = node_indices(geometry.shape, tau.dtype), per_volume(source, len(leans))
    offset = jax.tree.map(jnp.subtract, index, list(source.position))
    distance, freedom = jnp.sqrt(total(x * x for x in offset)), freedom_at(index, medium, source)
    blends = [freedom * w / size * distance + (1 - freedom) * x for w, x in zip(leans, offset)]
    return [jnp.where(tau < REACHED_BELOW, blend, 0) for blend in blends]


def _length(vector: Array) -> Array:
    return jnp.linalg.norm(vector, axis=-1, keepdims=True)
