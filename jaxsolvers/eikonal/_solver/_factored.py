"""Times in the solver's form, and how they are read at nodes and between them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ...indexing.internal import around, average, corner_indices, corners
from .._metrics._geometry import Geometry, Vector, coordinates_at, indices_of, node_indices
from .._stencil._factoring import CAP
from .._stencil._medium import Medium, Source, squared_distance
from .._stencil._seeding import freedom_at
from .._stencil._upwind import REACHED_BELOW, Guarded
from .._tiles._volumes import per_volume


class Factored(NamedTuple):
    """The time is `epoch` + `unit` × tau × distance from the source, if that is a point."""

    tau: Array
    medium: Medium
    source: Source | None
    unit: Array | np.ndarray  # NaN if the solve failed.
    epoch: Array | float = 0.0

    def everywhere(self, geometry: Geometry) -> Array:
        source = per_volume(self.source, len(geometry.shape))
        index = node_indices(geometry, self.tau.dtype)
        epoch = jnp.reshape(self.epoch, (-1, *[1] * len(index)))
        reached = self.tau < REACHED_BELOW
        time = jnp.where(reached, self.tau, 0) * _distance(geometry, index, source)
        return self._in_users_units(epoch, time, reached)

    def at(self, geometry: Geometry, member: Array, position: Array) -> Array:
        """The times of sources `member` at positions of shape `(..., axes)`: inf where no wave arrives."""
        tau = around(self.tau, member, corners(geometry.shape, position)[0])
        return self.between(geometry, member, position, tau)

    def between(self, geometry: Geometry, member: Array, position: Array, tau: Array) -> Array:
        """The same, from tau at the corners of their cells."""
        time = interpolate(geometry, self.medium, jax.tree.map(lambda x: x[member], self.source), tau, position)
        epoch, reached = jnp.broadcast_to(self.epoch, len(self.tau))[member], time < jnp.inf
        return self._in_users_units(epoch, jnp.where(reached, time, 0), reached)

    def _in_users_units(self, epoch: Array, time: Array, reached: Array) -> Array:
        return jnp.where(reached | jnp.isnan(self.unit), epoch + self.unit * time, jnp.inf)


def interpolate(geometry: Geometry, medium: Medium, source: Source | None, tau: Array, position: Array) -> Array:
    """tau × distance at each position, from its own source and tau at its cell's corners: inf if none is reached."""
    shape = medium.slowness.shape[1:]
    nodes, weights = corners(shape, position)
    present = tau < REACHED_BELOW
    tau = jnp.where(present, tau, 0)
    source = jax.tree.map(lambda x: x[..., None], source)
    distance = _distance(geometry, coordinates_at(geometry, list(jnp.moveaxis(position, -1, 0)[..., None])), source)
    # Unlike the time, tau is smooth at the source. But as in the solve, its excess over the cap counts as a time.
    times = tau * distance
    if source is not None:
        index = indices_of(geometry, shape, corner_indices(shape, position), tau.dtype)
        slowness, _ = average(around(medium.slowness, 0, nodes), weights, present)
        cap = CAP * jnp.minimum(slowness[..., None], source.slowness)
        # That would leave the source itself with a time, so it fades out towards the seeded corners.
        seeded, _ = average(1 - freedom_at(index, medium, source), weights, present)
        excess = jnp.maximum(tau - cap, 0) * jnp.maximum(1 - 2 * seeded, 0)[..., None]
        times += excess * (_distance(geometry, index, source) - distance)
    time, reached = average(times, weights, present)
    return jnp.where(reached, time, jnp.inf)


def _distance(geometry: Geometry, index: Vector, source: Source | None) -> Array | int:
    return 1 if source is None else Guarded().sqrt(squared_distance(geometry, index, source))
