"""The motion of the frame in which a spiral stands still (Beyn and Thümmler 2004; Rowley and Marsden 2000)."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from .._equation._medium import middle
from .._equation._reactions import Pair
from .._equation._right_side import Equation, rates
from .._equation._sheet import Neighbours, coordinates
from ._disc import disc_weights
from ._integrals import CROSS, central_slopes, generators, products, sums


class Balance(NamedTuple):
    """The frame's motion at one instant, and what is left of the fields' rate of change."""

    tendency: Pair
    motion: Array  # The velocity of the disc's centre along the frame's axes, and the angular velocity.
    matrix: Array


class Frame:
    """The condition that a state neither shifts nor turns, relative to a template, within a disc `(x, y, radius)`.

    Rotation is taken about the disc's centre and lengths in radii. That changes nothing in the solution, but makes
    the system's condition independent of the units and of where the disc lies.
    """

    def __init__(self, equation: Equation, disc: Array, template: Pair | None) -> None:
        sheet = equation.sheet
        grid = equation.sheet.grid
        nodes = equation.sheet.indices()
        self.equation = equation
        self.radius = disc[2]
        self.weights = disc_weights(grid, nodes, disc)
        self.centre = disc[:2] - middle(grid).astype(disc.dtype)
        self.x, self.y = (along - centre for along, centre in zip(coordinates(grid, nodes, disc.dtype), self.centre))
        self.tests = None if template is None else [self._tests(sheet.neighbours(field, CROSS)) for field in template]

    def balance(self, state: Pair, last_motion: Array) -> Balance:
        """Solve for the motion. Upwinding follows `last_motion`, which keeps the system linear."""
        equation, medium = self.equation, self.equation.medium
        near = [equation.sheet.neighbours(field, sorted({*CROSS, *equation.offsets})) for field in state]
        forcing = rates(medium.reaction, equation.conductances, medium.v_diffusion, near[0], near[1])
        # The integrals and the advection share these differences, so the condition holds to rounding.
        slopes = [self._upwind_slopes(field, self._flow(last_motion)) for field in near]
        trials = [[*self._generators(pair), rate] for pair, rate in zip(slopes, forcing)]
        table = sums(products(self.tests or [self._tests(field) for field in near], trials)).reshape(3, 4)
        speeds = _solve(table[:, :3], -table[:, 3])
        motion = jnp.append(speeds[:2], speeds[2] / self.radius)
        along_x, along_y = self._flow(motion)
        u_t, v_t = (rate + along_x * d_dx + along_y * d_dy for rate, (d_dx, d_dy) in zip(forcing, slopes))
        return Balance((u_t, v_t), motion, table[:, :3])

    def velocity(self, motion: Array) -> Array:
        """That of the middle of the grid, along the frame's axes."""
        return motion[:2] + motion[2] * jnp.stack([self.centre[1], -self.centre[0]])

    def fastest_decay(self, motion: Array) -> Array:
        """The rate at which upwinding damps a chequerboard near the fastest corner of the grid."""
        grid = self.equation.sheet.grid
        c_x, c_y = jnp.abs(self.velocity(motion))
        spin = jnp.abs(motion[2])
        (hx, hy), (nx, ny) = grid.spacing, grid.shape
        at_corner = 4 / 3 * ((c_x + spin * hy * (ny - 1) / 2) / hx + (c_y + spin * hx * (nx - 1) / 2) / hy)
        # A step too long only for the corner itself is harmless, since the flow carries a disturbance out of it. One
        # that crosses a share s of n nodes grows like exp(n s²); this share keeps that to a factor of a few.
        return at_corner * (1 - min(1.5 / math.sqrt(max(nx, ny)), 0.25))

    def _flow(self, motion: Array) -> Pair:
        return motion[0] - motion[2] * self.y, motion[1] + motion[2] * self.x

    def _generators(self, slopes: Pair) -> list[Array]:
        return generators(slopes, self.x / self.radius, self.y / self.radius)

    def _tests(self, near: Neighbours) -> list[Array]:
        return [self.weights * motion for motion in self._generators(central_slopes(self.equation.sheet.grid, near))]

    def _upwind_slopes(self, near: Neighbours, flow: Pair) -> Pair:
        """∂/∂x and ∂/∂y to third order. With central differences alone, a spiral does not settle."""
        grid = self.equation.sheet.grid
        slopes = []
        for central, speed, spacing, (i, j) in zip(central_slopes(grid, near), flow, grid.spacing, ((1, 0), (0, 1))):
            fourth = near[2 * i, 2 * j] + near[-2 * i, -2 * j] - 4 * (near[i, j] + near[-i, -j]) + 6 * near[0, 0]
            slopes.append(central - jnp.sign(speed) / (12 * spacing) * fourth)
        return slopes[0], slopes[1]


def rotated(angle: Array, vector: Array) -> Array:
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.stack([cos * vector[0] - sin * vector[1], sin * vector[0] + cos * vector[1]])


def _solve(matrix: Array, right: Array) -> Array:
    """Cramer's rule, which needs no pivots and fuses into one launch. A library's solver would take several."""
    scale = jnp.abs(matrix).max()
    rows = matrix / scale
    cofactors = jnp.cross(jnp.roll(rows, -1, 0), jnp.roll(rows, -2, 0))
    return (cofactors * right[:, None]).sum(0) / ((rows[0] * cofactors[0]).sum() * scale)
