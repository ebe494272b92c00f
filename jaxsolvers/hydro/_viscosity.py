"""Artificial viscosities: a pressure q that spreads a shock over a few cells. They are stencils (see `_mesh`)."""

import jax.numpy as jnp
from jax import Array

from ._gas import EquationOfState
from ._mesh import Reader

Spacing = tuple[float, ...]

QUADRATIC = 2  # Across a plane shock, q = QUADRATIC ρ Δu², as in CloverLeaf.


def side_sums(velocity: Reader) -> tuple[Array, Array, Array, Array]:
    """Sums over the two corners on a cell's left, right, bottom and top."""
    a, b, c, d = velocity(0, 0), velocity(1, 0), velocity(0, 1), velocity(1, 1)
    return a + c, b + d, a + b, c + d


def von_neumann_richtmyer(
    density: Reader, u: Reader, v: Reader, spacing: Spacing, shape: tuple[int, ...]
) -> list[Array]:
    """q = -ρ ν ∇·u in a cell that shrinks, and the cell's shorter side over the longest step that keeps q stable.

    ν is set by the compression and the width along each axis. Both results are continuous in the state, so a run is.
    """
    side = min(spacing)
    x_share, y_share = (side / width for width in spacing)
    u_left, u_right, _, _ = side_sums(u)
    _, _, v_bottom, v_top = side_sums(v)
    x_closing, y_closing = 0.5 * (u_left - u_right), 0.5 * (v_bottom - v_top)
    compression = jnp.maximum(x_closing * x_share + y_closing * y_share, 0)  # -side ∇·u
    x_part, y_part = jnp.maximum(x_closing, 0), jnp.maximum(y_closing, 0)
    diffusivity = x_part * (QUADRATIC / x_share) + y_part * (QUADRATIC / y_share)  # ν / side
    # A ripple diffuses with the derivative of q, which is stable while 2 ν dt < dx². None crosses a tube, however thin.
    finest = min((width for width, cells in zip(spacing, shape) if cells > 1), default=side)
    speed = 2 * (diffusivity * (side / finest) ** 2 + QUADRATIC * compression)
    return [density(0, 0) * diffusivity * compression, speed]


def cloverleaf(
    density: Reader, energy: Reader, u: Reader, v: Reader, eos: EquationOfState, spacing: Spacing
) -> list[Array]:
    """q = 2 ρ (ℓ L)², where L is the rate of compression along the pressure gradient and ℓ the cell's width that way.

    In a cell that is sheared, it jumps as the divergence changes sign. Where the pressure is flat, it turns with the
    least ripple.
    """
    dx, dy = spacing
    left, right, below, above = (eos(density(*at), energy(*at)) for at in ((-1, 0), (1, 0), (0, -1), (0, 1)))
    flat_rise = 2 * dx * 1e-8
    gx, gy = (right - left) * (1 / flat_rise), (above - below) * (dx / dy / flat_rise)

    u_left, u_right, u_bottom, u_top = side_sums(u)
    v_left, v_right, v_bottom, v_top = side_sums(v)
    du, dv = u_right - u_left, v_top - v_bottom
    shear = (u_top - u_bottom) * (dx / dy) + (v_right - v_left)
    closing = (du * gx**2 + dv * (dx / dy) * gy**2 + shear * gx * gy) * (1 / jnp.maximum(gx**2 + gy**2, 1))  # 2 dx L
    ax, ay = jnp.maximum(abs(gx), 1e-8), jnp.maximum(abs(gy), 1e-8)
    per_width = 1 / jnp.maximum(ax, ay * (dx / dy))
    width_squared = (ax * per_width) ** 2 + (ay * per_width) ** 2  # (ℓ / dx)²
    compressed = (closing <= 0) & (dx * du + dy * dv < 0)  # A divergence only in square cells.
    q = density(0, 0) * width_squared * closing**2 * 0.5
    return [jnp.where(compressed, q, jnp.zeros_like(q))]
