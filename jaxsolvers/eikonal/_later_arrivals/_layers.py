"""A layer between two curved boundaries, mapped onto a box of nodes.

Each column of the grid gets the same number of rows, evenly spaced from one boundary to the other. In the box, the
eikonal equation has a tensor that allows for the rows' slope and spacing, and for a sphere's radius. So both boundaries
lie on nodes, and times vary smoothly with them. Arrays here have their vertical axis last.
"""

import dataclasses
import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._earth import EARTH_RADIUS
from ..._status import Status, check_each
from ...grid import Grid, SphericalGrid
from ...indexing.internal import around, corners
from .._inputs import AnyGrid, Points, coordinates
from .._metrics._tensor import Tensor

_Three = tuple[Array, Array, Array]

_THINNEST = 0.02  # Of a cell's height. Where a layer pinches out, float32 must still tell its rows apart.
_SLACK = 0.5  # Cells' heights by which a point may miss its layer, since a boundary is straight between nodes.


@dataclasses.dataclass(frozen=True)
class Mapping:
    """From the layers of a grid to one box."""

    grid: AnyGrid
    rows: int

    @property
    def vertical(self) -> int:
        return 0 if isinstance(self.grid, SphericalGrid) else self.grid.ndim - 1

    @property
    def levels(self) -> np.ndarray:
        """The grid's vertical coordinates."""
        return self.grid.axes[self.vertical]

    @property
    def height(self) -> float:
        """Of the grid's mean cell."""
        return float(np.ptp(self.levels)) / (len(self.levels) - 1)

    @functools.cached_property
    def box(self) -> Grid:
        """Its lengths are those of a layer as thick as the grid, so that the tensor is near the identity."""
        across = [x - x[0] for axis, x in enumerate(self.grid.axes) if axis != self.vertical]
        if isinstance(self.grid, SphericalGrid):
            degree = math.radians(EARTH_RADIUS)
            across = [degree * across[0], degree * self._middle_cosine * across[1]]
        return Grid.from_axes(*across, np.linspace(0, np.ptp(self.levels), self.rows))

    @property
    def _middle_cosine(self) -> float:
        return math.cos(math.radians(self.grid.axes[1].mean()))

    def vertical_last(self, volume: Array) -> Array:
        return jnp.moveaxis(volume, self.vertical, -1)

    def sampled(self, slowness: Array, first: Array, second: Array) -> Array:
        """A volume of the grid, at the nodes of the layer between these boundaries. Air counts only between air."""
        heights = self._heights(first, second)
        levels = jnp.asarray(self.levels, first.dtype)
        below = jnp.clip(jnp.searchsorted(levels, heights, method="compare_all") - 1, 0, len(levels) - 2)
        share = (heights - levels[below]) / (levels[below + 1] - levels[below])
        lower, upper = (jnp.take_along_axis(slowness, below + hop, -1) for hop in (0, 1))
        lower, upper = jnp.where(lower == jnp.inf, upper, lower), jnp.where(upper == jnp.inf, lower, upper)
        is_air = lower == jnp.inf
        lower, upper = (jnp.where(is_air, 1, x) for x in (lower, upper))
        return jnp.where(is_air, jnp.inf, lower + share * (upper - lower))

    def tensor(self, first: Array, second: Array) -> Tensor:
        """The eikonal equation's, in the box."""
        heights = self._heights(first, second)
        *across, down = self.box.axes
        thickness = jnp.maximum(jnp.abs(second - first), _THINNEST * self.height)[..., None]
        stretch = jnp.where((second - first).sum() < 0, -thickness, thickness) / float(down[-1])
        # Moving level, one climbs through the rows as they dip.
        climbs = [-_slope(heights, x, axis) / stretch for axis, x in enumerate(across)]
        weights = [jnp.ones_like(heights)] * len(across)
        if isinstance(self.grid, SphericalGrid):
            per_radius = EARTH_RADIUS / (EARTH_RADIUS - heights)
            per_ring = (self._middle_cosine / np.cos(np.radians(self.grid.axes[1]))).astype(heights.dtype)
            weights = [per_radius**2, (per_radius * per_ring[:, None, None]) ** 2]

        def entry(a: int, b: int) -> Array:
            if b < len(across):
                return weights[a] if a == b else jnp.zeros_like(heights)
            if a < len(across):
                return weights[a] * climbs[a]
            return sum((weight * climb**2 for weight, climb in zip(weights, climbs)), 1 / stretch**2)

        return Tensor.of(entry, self.grid.ndim)

    def locate(self, points: Points, first: Array, second: Array, layer: int) -> tuple[Array, Status]:
        """In the box's fractional node indices."""
        position, status = points.locate(self.grid, first.dtype)
        across = jnp.delete(position, self.vertical, -1)
        given = coordinates(self.grid, position)
        start, end = (interpolated(boundary, across) for boundary in (first, second))
        height, is_thin = given[:, self.vertical], jnp.abs(end - start) < _THINNEST * self.height
        miss = jnp.maximum(jnp.minimum(start, end) - height, height - jnp.maximum(start, end))
        message = f"{points.name}[{{index}}] at {{value}} lies outside layer {layer}, where its leg of the path is."
        status &= check_each(miss > _SLACK * self.height, given, message)
        share = jnp.where(is_thin, 0.5, (height - start) / jnp.where(is_thin, 1, end - start))
        # A point on a boundary keeps its derivative, which clipping would halve.
        inside = lax.stop_gradient(jnp.clip(share, 0, 1))
        share = jnp.where(miss > 1e-4 * self.height, inside, inside + (share - lax.stop_gradient(share)))
        return jnp.column_stack([across, share * (self.rows - 1)]), status

    def coordinates(self, position: Array, first: Array, second: Array) -> Array:
        """The grid's own, of fractional node indices in the box."""
        across, share = position[..., :-1], position[..., -1] / (self.rows - 1)
        start, end = (interpolated(boundary, across) for boundary in (first, second))
        on_first_level = coordinates(self.grid, jnp.insert(across, self.vertical, 0, -1))
        return on_first_level.at[..., self.vertical].set(start + share * (end - start))

    def _heights(self, first: Array, second: Array) -> Array:
        """The vertical coordinate of each node of the box."""
        return first[..., None] + (second - first)[..., None] * np.linspace(0, 1, self.rows, dtype=first.dtype)


def interpolated(surface: Array, position: Array) -> Array:
    nodes, weights = corners(surface.shape, position)
    return (around(surface[None], 0, nodes) * weights).sum(-1)


def _slope(values: Array, x: np.ndarray, axis: int) -> Array:
    """To second order, on uneven nodes and at the ends too."""
    if len(x) < 3:
        return jnp.repeat(jnp.diff(values, axis=axis), 2, axis) / float(x[1] - x[0])
    first = np.clip(np.arange(len(x)) - 1, 0, len(x) - 3)
    a, b, c = (x[first + k] for k in range(3))
    steps = jnp.moveaxis(jnp.diff(values, axis=axis), axis, -1)
    later = (2 * x - a - b) / (c - a)  # The share of the later of the two chords.
    weights = ((1 - later) / (b - a)).astype(values.dtype), (later / (c - b)).astype(values.dtype)
    return jnp.moveaxis(weights[0] * steps[..., first] + weights[1] * steps[..., first + 1], -1, axis)


def continued(slowness: Array, levels: Array, reach: Array) -> Array:
    """The slowness at `levels` short of `reach`, and its trend beyond. The rock behind a reflector then has no say.

    A node's own value takes over as the reach moves a cell past it, so the result is continuous in the reach.
    """
    steps = jnp.diff(levels)

    def next_level(last: _Three, level: _Three) -> tuple[_Three, Array]:
        (before, trend, older_trend), (own, at, step) = last, level
        # The lesser of two trends, or none if they differ in sign, does not carry on a sharp contrast.
        lesser = jnp.clip(trend, jnp.minimum(older_trend, 0), jnp.maximum(older_trend, 0))
        share, in_air = jnp.clip((reach - at) / step, 0, 1), before == jnp.inf
        guess = jnp.where(in_air, 1, before) * jnp.exp(lesser * step)
        blend = guess + share * (jnp.where(own == jnp.inf, guess, own) - guess)
        value = jnp.where(in_air | ((own == jnp.inf) & (share == 1)), own, blend)
        new_trend = jnp.where(in_air, 0, jnp.log(jnp.abs(blend / jnp.where(in_air, 1, before))) / step)
        return (value, new_trend, trend), value

    top, flat = slowness[..., 0], jnp.zeros_like(reach)
    _, rest = lax.scan(next_level, (top, flat, flat), (jnp.moveaxis(slowness, -1, 0)[1:], levels[1:], steps))
    return jnp.concatenate([top[..., None], jnp.moveaxis(rest, 0, -1)], -1)
