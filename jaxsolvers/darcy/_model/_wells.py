"""Vertical wells, joined to their cells by Peaceman's index."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..._arguments import without_derivative
from ..._exceptions import InputError
from ..._status import Status, check_each
from ...boundaries.internal import Value, as_pytree
from ...grid import Grid
from ...indexing import gather
from .._cells._matrix import Completions, at_cells


class Well(eqx.Module):
    """A well along the third axis, or through a two-dimensional grid of unit thickness. Give a rate or a pressure.

    Attributes:
        position: Its first two coordinates. It acts on the column of cells that holds them, so they have no derivative.
        radius: The radius of the bore, in m.
        rate: The volume injected per unit time in m³/s, negative to pump; or a function of time.
        pressure: The bottom-hole pressure in Pa, at the middle of the screen; or a function of time.
        skin: The skin factor, positive for a damaged well.
        screen: The `(low, high)` range of the third coordinate that is open. By default, all of it.

    Raises:
        InputError: Unless exactly one of `rate` and `pressure` is given.
    """

    position: ArrayLike | Sequence[ArrayLike] = eqx.field(converter=as_pytree)
    radius: ArrayLike
    rate: Value | None = eqx.field(default=None, kw_only=True, converter=as_pytree)
    pressure: Value | None = eqx.field(default=None, kw_only=True, converter=as_pytree)
    skin: ArrayLike = eqx.field(default=0.0, kw_only=True)
    screen: ArrayLike | Sequence[ArrayLike] | None = eqx.field(default=None, kw_only=True, converter=as_pytree)

    def __check_init__(self) -> None:
        if (self.rate is None) == (self.pressure is None):
            raise InputError("A Well needs either a rate or a pressure, and not both.")


class Wellbores(eqx.Module):
    """All the wells, in the network's units. Arrays are (well,) or (well, cell)."""

    cells: Array
    conductances: Array
    rates: Array  # Zero for a well of given pressure.
    potentials: Array  # Unused for a well of given rate.
    hydrostatic: Array
    by_rate: tuple[bool, ...] = eqx.field(static=True)

    def of_kind(self, *, by_rate: bool) -> Completions | None:
        chosen = np.flatnonzero(np.equal(self.by_rate, by_rate))
        return Completions(self.cells[chosen], self.conductances[chosen]) if chosen.size else None

    @property
    def pumped(self) -> Array:
        """The flow into each cell from a well of given rate, if all its cells were at one potential."""
        return Completions(self.cells, self.conductances).shares * self.rates[:, None]

    def levels(self, potential: Array) -> Array:
        """The potential in each well."""
        shares = Completions(self.cells, self.conductances).shares
        total = self.conductances.sum(1)
        level = jnp.sum(shares * at_cells(potential, self.cells), 1) + self.rates / jnp.where(total > 0, total, 1)
        return jnp.where(np.array(self.by_rate), level, self.potentials)

    def inflows(self, drops: Array) -> Array:
        """The flow from each well into the rock."""
        return jnp.where(np.array(self.by_rate), self.rates, -jnp.sum(self.conductances * drops, 1))


def complete_wells(
    wells: Sequence[Well],
    grid: Grid,
    mobility: Sequence[Array],
    weight: Array,
    time: ArrayLike,
    length: float,
    unit: Array,
) -> tuple[Wellbores, Status]:
    """Join the wells to the cells. `mobility` is zero where none may be open; `unit` is the network's rate."""
    dtype = mobility[0].dtype
    if grid.ndim == 1:
        raise InputError("wells need a grid of 2 or 3 axes; on one axis, use source.")
    if grid.ndim == 2 and any(well.screen is not None for well in wells):
        raise InputError("A well's screen needs a grid of 3 axes.")
    floors = grid.edges[2] if grid.ndim == 3 else np.array([0, length])

    def stacked(name: str, shape: tuple[int, ...] = (), default: Any = 0.0) -> Array:
        given = [getattr(well, name) for well in wells]
        values = [jnp.asarray(default if x is None else x(time) if callable(x) else x, dtype) for x in given]
        for number, value in enumerate(values):
            if value.shape != shape:
                raise InputError(f"wells[{number}].{name} must have the shape {shape}, not {value.shape}.")
        return jnp.stack(values)

    reason = "A well acts on the cell that holds it, so there is no derivative by its position."
    position = without_derivative(stacked("position", (2,)), reason)
    radius, skin = stacked("radius"), stacked("skin")
    rate, pressure = stacked("rate"), stacked("pressure")
    screen = jnp.clip(stacked("screen", (2,), floors[[0, -1]]), *floors[[0, -1]].astype(dtype))
    opening = jnp.diff(jnp.clip(floors.astype(dtype), screen[:, :1], screen[:, 1:]))
    i, j = (jnp.sum(position[:, [axis]] >= grid.edges[axis][1:-1].astype(dtype), 1) for axis in (0, 1))
    cells = (i * grid.shape[1] + j)[:, None] * (len(floors) - 1) + np.arange(len(floors) - 1)
    hx, hy = (gather(grid.widths[axis].astype(dtype), at, check=False)[:, None] for axis, at in enumerate((i, j)))
    kx, ky = (at_cells(mobility[axis], cells) for axis in (0, 1))
    is_open = (kx > 0) & (ky > 0) & (opening > 0)
    root_x, root_y = jnp.sqrt(jnp.where(is_open, kx, 1)), jnp.sqrt(jnp.where(is_open, ky, 1))
    equivalent_radius = 0.28 * jnp.hypot(root_y * hx, root_x * hy) / (root_x + root_y)
    resistance = jnp.where(is_open, jnp.log(equivalent_radius / radius[:, None]) + skin[:, None], 1)
    conductances = jnp.where(is_open, 2 * np.pi * root_x * root_y * (opening / length) / resistance, 0)
    hydrostatic = jnp.sum(jnp.column_stack([position, screen.mean(1)])[:, : grid.ndim] * weight, 1)

    low, high = (np.array([edges[end] for edges in grid.edges[:2]], dtype) for end in (0, -1))
    outside = ~jnp.all((position >= low) & (position <= high), 1)
    control = rate + pressure
    least = resistance.min(1)
    status = (
        check_each(outside, position, f"wells[{{index}}] is at {{value}}, outside the grid: {low} to {high}.")
        & check_each(~jnp.isfinite(control), control, "The rate or pressure of wells[{index}] is {value}.")
        & check_each(~(radius > 0), radius, "wells[{index}].radius must be positive, not {value}.")
        & check_each(~(screen[:, 1] > screen[:, 0]), screen, "wells[{index}].screen must rise and overlap the grid.")
        & check_each(
            ~(least > 0),
            least,
            "wells[{index}] is too wide for its cell: ln(r_e/radius) + skin must be positive, but is {value}. "
            "r_e is about a fifth of the cell's width.",
        )
        & check_each(
            (rate != 0) & ~is_open.any(1), rate, "wells[{index}] has a rate of {value}, but no open permeable cell."
        )
    )
    by_rate = tuple(well.rate is not None for well in wells)
    return Wellbores(cells, conductances, rate / unit, pressure - hydrostatic, hydrostatic, by_rate), status
