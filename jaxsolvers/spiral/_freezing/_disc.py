"""The weights of the trapezoid rule over a disc: the exact area that it covers of each node's cell."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..._exceptions import InputError
from ..._status import Status, check
from ...grid import Grid
from .._equation._inputs import bounds
from .._equation._reactions import Pair


def disc_weights(grid: Grid, nodes: Pair, disc: Array | list[Array]) -> Array:
    """For the nodes with these rows and columns, the area of their cells within the disc `(x, y, radius)`."""
    radius = disc[2]
    # The sides of the cells, in radii from the centre.
    (west, east), (south, north) = (
        [(origin - centre + (index.astype(radius.dtype) + half) * spacing) / radius for half in (-0.5, 0.5)]
        for index, origin, spacing, centre in zip(nodes, grid.origin, grid.spacing, disc)
    )
    area = _quadrant(east, north) - _quadrant(west, north) - _quadrant(east, south) + _quadrant(west, south)
    # Those differences would leave rounding errors in every cell, and not only on the rim.
    inside = jnp.maximum(-west, east) ** 2 + jnp.maximum(-south, north) ** 2 <= 1
    outside = jnp.clip(0.0, west, east) ** 2 + jnp.clip(0.0, south, north) ** 2 >= 1
    return jnp.where(inside, grid.spacing[0] * grid.spacing[1], jnp.where(outside, 0.0, area * radius**2))


def _quadrant(x: Array, y: Array) -> Array:
    """The signed area of the unit disc within the rectangle from its centre to (x, y)."""
    x_sign, y_sign = (1 - 2 * (side < 0).astype(side.dtype) for side in (x, y))
    # With its corner outside, the rectangle is the overlap of two strips that together cover a quarter of the disc.
    overlap = y_sign * _strip(x) + x_sign * _strip(y) - x_sign * y_sign * (np.pi / 4)
    return jnp.where(x * x + y * y <= 1, x * y, overlap)


@jax.custom_jvp
def _strip(x: Array) -> Array:
    """The area under the unit circle from 0 to x."""
    height = _height(x)
    return (x * height + jnp.arctan2(x, height)) / 2


# Term by term, the derivative at the circle's ends would be ∞ - ∞.
_strip.defjvps(lambda dx, _, x: _height(x) * dx)


def _height(x: Array) -> Array:
    within = jnp.abs(x) < 1
    return jnp.where(within, jnp.sqrt(jnp.where(within, (1 - x) * (1 + x), 1.0)), 0.0)


def check_disc(grid: Grid, disc: Array) -> Status:
    return check(~_fits(grid, disc[0], disc[1], disc[2]), _disc_message(grid), centre=disc[:2], radius=disc[2])


def refuse_bad_disc(grid: Grid, x: float, y: float, radius: float) -> None:
    """The same check on the host, which does not wait for the device."""
    if not _fits(grid, x, y, radius):
        raise InputError(_disc_message(grid).format(centre=f"({x:.7g}, {y:.7g})", radius=f"{radius:.7g}"))


def _fits(grid: Grid, x: Array | float, y: Array | float, radius: Array | float) -> Array | bool:
    fits = radius > 0
    for centre, origin, spacing, count in zip((x, y), grid.origin, grid.spacing, grid.shape):
        slack = 1e-3 * spacing  # A disc may touch the faces.
        fits &= (centre - radius >= origin - slack) & (centre + radius <= origin + spacing * (count - 1) + slack)
    return fits


def _disc_message(grid: Grid) -> str:
    return (
        "The disc with centre {centre} and radius {radius} is empty or reaches outside the grid, "
        f"which has {bounds(grid)}."
    )
