"""What an electrophysiologist records: electrode traces, and the durations of action potentials."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..._status import Status, check_each
from ...grid import Grid
from ...indexing.internal import corners
from .._equation._inputs import bounds
from .._equation._reactions import Pair
from .._equation._sheet import Sheet


def check_electrodes(grid: Grid, electrodes: Array) -> Status:
    position = _in_nodes(grid, electrodes)
    inside = (position >= -1e-3) & (position <= np.array(grid.shape) - 1 + 1e-3)
    message = f"electrodes[{{index}}] at {{value}} is outside the grid, {bounds(grid)}."
    return check_each(~inside.all(1), electrodes, message)


def read_electrodes(sheet: Sheet, state: Pair, electrodes: Array) -> Array:
    """u and v at each electrode, interpolated bilinearly."""
    nodes, weights = corners(sheet.grid.shape, _in_nodes(sheet.grid, electrodes))
    rows, columns = jnp.divmod(nodes, sheet.grid.shape[1])
    return jnp.stack([(weights * sheet.sample(field, rows, columns)).sum(-1) for field in state], axis=-1)


def _in_nodes(grid: Grid, points: Array) -> Array:
    return (points - np.array([grid.origin], points.dtype)) / np.array([grid.spacing], points.dtype)


class Beats(NamedTuple):
    """At each node, what is known of its action potentials so far. NaN is what has not happened yet."""

    onset: Array
    last: Array
    previous: Array
    parity: Array  # Changes sign with every beat.

    @classmethod
    def none(cls, u: Array) -> "Beats":
        unknown = jnp.full_like(u, jnp.nan)
        return cls(unknown, unknown, unknown, jnp.full_like(u, -1))

    def after(self, before: Array, after: Array, time: Array, dt: Array) -> "Beats":
        """The record after a step, in which u less its threshold went from `before` to `after`."""
        rose, fell = (before <= 0) & (after > 0), (before > 0) & (after <= 0) & ~jnp.isnan(self.onset)
        crossing = time + dt * before / jnp.where(rose | fell, before - after, 1)
        return Beats(
            jnp.where(rose, crossing, self.onset),
            jnp.where(fell, crossing - self.onset, self.last),
            jnp.where(fell, self.last, self.previous),
            jnp.where(fell, -self.parity, self.parity),
        )

    def alternans(self) -> Array:
        """The odd beat's duration less the even one's, which keeps its sign as a wave passes."""
        return jnp.where(self.parity > 0, self.last - self.previous, self.previous - self.last)
