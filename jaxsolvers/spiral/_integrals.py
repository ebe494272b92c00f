"""The twelve integrals that fix the motion of a spiral's frame, and the disc over which they are taken."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._exceptions import InputError
from .._status import Status, check, enforce
from ..grid import Grid
from ._inputs import check_grid, float_type, is_traced, shaped
from ._probes import bounds
from ._reactions import Pair
from ._sheet import Offset, Sheet, windows

CROSS = [(0, 0), *((step, 0) for step in (-2, -1, 1, 2)), *((0, step) for step in (-2, -1, 1, 2))]


def moment_integrals(
    grid: Grid,
    template: ArrayLike,
    state: ArrayLike,
    tendency: ArrayLike,
    *,
    centre: ArrayLike | Sequence[ArrayLike],
    radius: ArrayLike,
) -> tuple[Array, Array]:
    """M[i, j] = ⟨Tᵢ template, Tⱼ state⟩ and b[i] = ⟨Tᵢ template, tendency⟩, to second order.

    The generators T are ∂/∂x, ∂/∂y and x ∂/∂y - y ∂/∂x, with x and y measured from the middle of the grid. The inner
    product sums over u and v and integrates over a disc. Each node is weighted by the exact share of its cell that
    the disc covers, so the result is differentiable in the centre and the radius as well as in the fields.

    Args:
        grid: Two axes of nodes.
        template: `(2, nx, ny)`, as are the next two.
        state: u and v.
        tendency: Their rates of change.
        centre: `(x, y)` of the disc, in the grid's coordinates.
        radius: Of the disc, which must lie within the grid.
    """
    check_grid(grid)
    shape = (2, *grid.shape)
    fields = shaped("template", template, shape), shaped("state", state, shape), shaped("tendency", tendency, shape)
    disc = shaped("centre", centre, (2,)), shaped("radius", radius, ())
    if is_traced(disc):
        disc_array = jnp.append(*disc)
        return enforce(check_disc(grid, disc_array), _moment_integrals(grid, *fields, disc_array))
    # A known disc is checked on the host, so that the call never waits for the device.
    x, y, r = *disc[0].tolist(), disc[1].item()
    if not _fits(grid, x, y, r):
        raise InputError(_disc_message(grid).format(centre=f"({x:.7g}, {y:.7g})", radius=f"{r:.7g}"))
    return _moment_integrals(grid, *fields, np.array([x, y, r], float))


@jax.jit
def _moment_integrals(grid: Grid, template: Array, state: Array, tendency: Array, disc: Array) -> tuple[Array, Array]:
    dtype, sheet = float_type(template, state, tendency), Sheet(grid)
    x, y = sheet.coordinates(dtype)

    def motions(field: Array) -> list[Array]:
        # Nothing is known of the boundary here, so the field is extrapolated.
        extended = jnp.pad(field.astype(dtype), 2, "reflect", reflect_type="odd")
        return generators(central_slopes(grid, windows(extended, 2, CROSS)), x, y)

    weights = disc_weights(sheet, disc.astype(dtype))
    tests = [[weights * motion for motion in motions(field)] for field in template]
    table = inner_products(tests, [[*motions(field), rate.astype(dtype)] for field, rate in zip(state, tendency)])
    return table[:, :3], table[:, 3]


def central_slopes(grid: Grid, near: dict[Offset, Array]) -> Pair:
    """∂/∂x and ∂/∂y to fourth order."""
    hx, hy = grid.spacing
    along_x = 8 * (near[1, 0] - near[-1, 0]) - (near[2, 0] - near[-2, 0])
    along_y = 8 * (near[0, 1] - near[0, -1]) - (near[0, 2] - near[0, -2])
    return along_x * (1 / (12 * hx)), along_y * (1 / (12 * hy))


def generators(slopes: Pair, x: Array, y: Array) -> list[Array]:
    """The two translations of a field, and its rotation about x = y = 0."""
    return [*slopes, x * slopes[1] - y * slopes[0]]


def inner_products(tests: list[list[Array]], trials: list[list[Array]]) -> Array:
    """The table of Σ tests[field][i] × trials[field][j], over u and v and all nodes."""
    # Sums of one shape over shared inputs, which XLA fuses into one pass.
    return jnp.array([[(p_u * q_u + p_v * q_v).sum() for q_u, q_v in zip(*trials)] for p_u, p_v in zip(*tests)])


def disc_weights(sheet: Sheet, disc: Array) -> Array:
    """The area of each node's cell that lies within the disc `(x, y, radius)`."""
    grid, radius = sheet.grid, disc[2]
    # The sides of the cells, in radii from the centre.
    (west, east), (south, north) = (
        [(origin - centre + (index.astype(disc.dtype) + half) * spacing) / radius for half in (-0.5, 0.5)]
        for index, origin, spacing, centre in zip(sheet.indices(), grid.origin, grid.spacing, disc)
    )
    area = _quadrant(east, north) - _quadrant(west, north) - _quadrant(east, south) + _quadrant(west, south)
    # Those differences would leave rounding errors in every cell, and not only on the rim.
    inside = jnp.maximum(-west, east) ** 2 + jnp.maximum(-south, north) ** 2 <= 1
    outside = jnp.clip(0, west, east) ** 2 + jnp.clip(0, south, north) ** 2 >= 1
    return jnp.where(inside, grid.spacing[0] * grid.spacing[1], jnp.where(outside, 0, area * radius**2))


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
    return jnp.where(within, jnp.sqrt(jnp.where(within, (1 - x) * (1 + x), 1)), 0)


def check_disc(grid: Grid, disc: Array) -> Status:
    return check(~_fits(grid, disc[0], disc[1], disc[2]), _disc_message(grid), centre=disc[:2], radius=disc[2])


def _fits(grid: Grid, x: Any, y: Any, radius: Any) -> Any:
    fits = radius > 0
    for centre, origin, spacing, count in zip((x, y), grid.origin, grid.spacing, grid.shape):
        half = spacing * (count - 1) / 2
        fits &= abs(centre - origin - half) + radius <= half + 1e-3 * spacing  # A disc may touch the faces.
    return fits


def _disc_message(grid: Grid) -> str:
    return (
        "The disc with centre {centre} and radius {radius} is empty or reaches outside the grid, "
        f"which has {bounds(grid)}."
    )
