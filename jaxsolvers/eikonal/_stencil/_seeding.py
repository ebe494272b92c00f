"""How a solve starts: the corners of a source's cell take their times from the straight ray.

The nearest corner in the ground takes all of its time that way. At the others the straight ray fades into the upwind
equation, so that times are continuous as the source moves. No ray leaves the cell, so none can jump air or a slow wall.
"""

import math

import jax.numpy as jnp
from jax import Array, lax

from .._metrics._geometry import Geometry, Vector
from .._metrics._grading import numbers_of
from ._medium import Medium, Source, squared_time
from ._upwind import UNREACHED, Plain


def nearness(index: Vector, position: Vector) -> Array:
    """1 for a node at the source, falling smoothly to 0 for one that is a cell away along any axis."""
    hats = [jnp.maximum(1 - jnp.abs(i - at), 0) for i, at in zip(numbers_of(index), position)]
    return math.prod(hat * hat * (3 - 2 * hat) for hat in hats)  # type: ignore[return-value]


def full_nearness(corners: Array) -> Array:
    """The nearness from which a corner is wholly seeded, given that of each corner in the ground, on the last axis.

    It is a little under their largest, but smooth in the source's position.
    """
    largest = lax.stop_gradient(jnp.maximum(corners.max(-1), 1e-30))
    relative = corners / largest[..., None]
    return 0.95 * largest * jnp.maximum((relative**2).sum(-1), 1) / jnp.maximum(relative.sum(-1), 1)


def freedom_at(index: Vector, medium: Medium, source: Source | None) -> Array:
    """The share of tau that is left to the upwind equation."""
    if source is None:
        return (
            jnp.ones_like(medium.slowness) if medium.given is None else (medium.given == 0).astype(medium.given.dtype)
        )
    shortfall = jnp.maximum(1 - nearness(index, source.position) * (1 / source.full_nearness), 0)
    return shortfall * shortfall


def anchoring(
    geometry: Geometry, index: Vector, medium: Medium, source: Source | None, maths: Plain
) -> tuple[Array, Array]:
    """The part of tau that the source fixes, by the trapezoid rule along the straight ray; and the freedom."""
    freedom, here = freedom_at(index, medium, source), medium.slowness
    if source is None:
        return jnp.zeros_like(here) if medium.given is None else medium.given, freedom
    if medium.anisotropy is not None:
        offset = geometry.offset(index, source.coordinates)
        ours, theirs = (squared_time(geometry, offset, end.anisotropy) + 1e-8 for end in (medium, source))
        here *= maths.sqrt(ours * maths.reciprocal(theirs))
    return (1 - freedom) * (here + source.slowness) * 0.5, freedom


def seed_of(medium: Medium, anchor: Array, freedom: Array) -> Array:
    """The value that tau starts from: the straight ray's, raised without limit as the freedom nears 1."""
    if medium.latest is not None:
        return jnp.where(medium.latest > 0, medium.latest, UNREACHED)
    is_seeded = freedom < 1 - 1e-6
    return jnp.where(is_seeded, anchor / jnp.where(is_seeded, 1 - freedom, 1) ** 2, UNREACHED)
