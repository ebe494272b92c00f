"""Rays on a map, by descending the travel times in a fixed number of steps.

`Solution.rays` takes half a cell at a time, and must find its way round air. A map of phase speed is smooth, and a time
along a ray is wrong only by the square of that ray's error. So a few long steps do as well here, and far sooner.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ... import eikonal

_SOFTENING = 0.01  # cells. It keeps the time over the distance finite at a node on the source.


def descend(
    times: Array,
    slowness: Array,
    anisotropy: eikonal.Anisotropy | None,
    starts: Array,
    solve: Array,
    ends: Array,
    steps: int,
) -> Array:
    """From each of the `ends` back to the start of its `solve`, in cells, with shape `(rays, steps + 1, 2)`."""
    _, wide, tall = times.shape
    last, nodes = np.array([wide - 1, tall - 1], times.dtype), np.indices((wide, tall), times.dtype)
    distance = jnp.hypot(*(x - start[:, None, None] for x, start in zip(nodes, starts.T)))
    at_start = slowness[tuple(jnp.rint(starts).astype(np.int32).T)][:, None, None]
    # Unlike the time, this is smooth at the source.
    mean_slowness = ((times + _SOFTENING * at_start) / (distance + _SOFTENING)).ravel()
    home = starts[solve]

    def backwards(position: Array) -> Array:
        """A unit vector."""
        (i, east), (j, north) = in_cell(position[:, 0], wide), in_cell(position[:, 1], tall)
        first = (solve * wide + i) * tall + j
        a, b, c, d = (mean_slowness.at[first + k].get(mode="promise_in_bounds") for k in (0, 1, tall, tall + 1))
        western, eastern = a + north * (b - a), c + north * (d - c)
        slope = jnp.stack([eastern - western, (b - a) + east * (d - c - b + a)], -1)
        offset = position - home
        # The gradient of the time, times the distance.
        heading = (western + east * (eastern - western))[:, None] * offset + _length(offset) ** 2 * slope
        if anisotropy is not None:
            xi, eta = (jnp.asarray(x)[i, j] for x in anisotropy[:2])
            heading += 2 * jnp.stack(
                [xi * heading[:, 0] + eta * heading[:, 1], eta * heading[:, 0] - xi * heading[:, 1]], -1
            )
        return -heading / jnp.maximum(_length(heading), 1e-30)

    def advance(position: Array, steps_left: Array) -> tuple[Array, Array]:
        length = _length(position - home) / steps_left
        middle = position + length / 2 * backwards(position)
        return jnp.clip(position + length * backwards(middle), 0, last), position

    near_home, path = lax.scan(advance, ends, jnp.arange(steps, 1, -1, dtype=times.dtype))
    return jnp.concatenate([path, near_home[None], home[None]]).swapaxes(0, 1)


def in_cell(position: Array, nodes: int) -> tuple[Array, Array]:
    """The node below, and the share of the way to the next."""
    below = jnp.clip(position.astype(np.int32), 0, nodes - 2)
    return below, position - below


def _length(vector: Array) -> Array:
    return jnp.sqrt(vector[:, :1] ** 2 + vector[:, 1:] ** 2)
