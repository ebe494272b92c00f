"""One step of the pore fluid, for a particle code to call."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Unpack

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..._exceptions import InputError
from ..._status import Status, check_each, check_finite, enforce, nan_if_failed
from ...boundaries.internal import Faces
from ...grid import Grid
from .._flow import Flow
from .._model._model import Model, Options, number, on_cells, specific_weight
from .._solver._accuracy import Accuracy
from .._stepping._step import Reservoir, checked_theta
from ._maps import Tents, bed_permeability, expelled_fluid, grain_volumes, periodic_axes, pressure_gradient

if TYPE_CHECKING:
    import xarray


class FluidStep(eqx.Module):
    """The pore fluid after a step, and its push on the grains.

    Attributes:
        flow: At the end of the step. Its pressure is the excess over hydrostatic, and its fluxes are relative to the
            grains.
        forces: On each grain, with shape (count, 3): the pressure gradient's, and buoyancy.
        porosity: At the middle of the step, within any limits.
        permeability: As the step used it.
        solid_velocity: Per axis, the mean velocity of each cell's grains; zero in an empty cell.
    """

    flow: Flow
    forces: Array
    porosity: Array
    permeability: Array
    solid_velocity: tuple[Array, ...]

    @property
    def grid(self) -> Grid:
        """Where the cells lie."""
        return self.flow.grid

    @property
    def pressure(self) -> Array:
        """What to pass to the next step."""
        return self.flow.pressure

    @property
    def status(self) -> Status:
        """Whether the result can be trusted."""
        return self.flow.status

    def to_xarray(self) -> "xarray.Dataset":
        """The flow's dataset, with the porosity and the permeability."""
        fields = self.flow.to_xarray()
        axes = fields["pressure"].dims
        return fields.assign(
            porosity=(axes, np.asarray(self.porosity)), permeability=(axes, np.asarray(self.permeability))
        )


def advance_fluid(
    grid: Grid,
    faces: Faces,
    pressure: ArrayLike,
    positions: ArrayLike,
    velocities: ArrayLike,
    radii: ArrayLike,
    dt: ArrayLike,
    *,
    compressibility: ArrayLike,
    start_time: ArrayLike = 0.0,
    diameter: ArrayLike | None = None,
    porosity_limits: tuple[float, float] | None = None,
    max_permeability: ArrayLike | None = None,
    theta: float = 1.0,
    rtol: float | None = None,
    max_iterations: int = 500,
    throw: bool = True,
    **options: Unpack[Options],
) -> FluidStep:
    """Advance the pore pressure by `dt`, while each grain moves from its position at its velocity.

    The grains set the porosity, the Kozeny-Carman permeability and the compaction source. Every pressure is the
    excess over hydrostatic, so `gravity` and `density` only add buoyancy to the forces.

    Args:
        grid: Its points are the centres of the cells, in m.
        faces: Per axis, the `(low, high)` conditions, as in `steady`.
        pressure: At the start of the step, in Pa: a number or an array of `grid.shape`.
        positions: At the start of the step, in m, with shape (count, 3). They set the result's dtype.
        velocities: Their means over the step, in m/s, with the same shape.
        radii: In m: a number, or one per grain.
        dt: The fluid's step in s, which may span many of the grains' own.
        compressibility: Of the fluid, in 1/Pa.
        start_time: When the step starts.
        diameter: For the permeability. By default, the grains' mean diameter.
        porosity_limits: Clip the porosity to this `(low, high)`. Without it, a cell that is empty or overfull is an
            error. The change in porosity is never clipped.
        max_permeability: Cap the permeability at this, in m².
        theta: 1 for backward Euler, 0.5 for Crank-Nicolson, or anything between.
        rtol: The relative residual for each solve, as in `steady`.
        max_iterations: The most iterations for each solve.
        throw: Whether a failure raises. If not, the result is NaN and its `status` says why.
        **options: `viscosity`, `source`, `gravity`, `density`, `wells`, `active`, `fixed` and `fixed_pressure`, as in
            `steady`.

    Returns:
        A `FluidStep`. Its `pressure` has `grid.shape`, and its `forces` are (count, 3), in N.

    Raises:
        InputError: If a shape is wrong, a grain is outside the grid, or a cell is empty or overfull without limits.
        ConvergenceError: If `max_iterations` do not give an accurate pressure and mass balance.
    """
    positions, velocities = jnp.asarray(positions), jnp.asarray(velocities)
    dtype = jnp.result_type(positions, float)
    if velocities.shape != positions.shape:
        raise InputError(f"velocities must have the shape of positions, {positions.shape}, not {velocities.shape}.")
    if porosity_limits is not None and not (
        len(porosity_limits) == 2 and 0 < porosity_limits[0] < porosity_limits[1] < 1
    ):
        raise InputError(f"porosity_limits must be (low, high), with 0 < low < high < 1, not {porosity_limits}.")
    if "devices" in options:
        raise InputError("advance_fluid runs on one device, so it takes no devices.")
    if theta is None:
        raise InputError("theta must be a number: BDF2 needs more history than one step has.")
    bed = _Bed(positions, velocities, jnp.asarray(radii), diameter, porosity_limits, max_permeability)
    model = Model(grid, dtype.type(1), faces, **options)
    accuracy = Accuracy.checked(dtype, rtol, max_iterations, throw)
    result = _advance(model, bed, pressure, compressibility, start_time, dt, accuracy, checked_theta(theta))
    return enforce(result.status, result) if throw else result


class _Bed(eqx.Module):
    positions: Array
    velocities: Array
    radii: Array
    diameter: ArrayLike | None
    porosity_limits: tuple[float, float] | None
    max_permeability: ArrayLike | None


@functools.partial(jax.jit, static_argnames="theta")
def _advance(
    model: Model,
    bed: _Bed,
    pressure: ArrayLike,
    compressibility: ArrayLike,
    time: ArrayLike,
    dt: ArrayLike,
    accuracy: Accuracy,
    theta: float,
) -> FluidStep:
    grid = model.grid
    dtype = model.dtype
    periodic = periodic_axes(model.grid, model.faces)
    volumes, status = grain_volumes(grid, periodic, bed.positions, bed.radii)
    dt, dt_status = number("dt", dt, dtype)
    diameter, diameter_status = number(
        "diameter", 2 * bed.radii.mean() if bed.diameter is None else bed.diameter, dtype
    )
    compressibility = on_cells("compressibility", compressibility, grid, dtype)
    weight, weight_status = specific_weight(model)
    velocities = bed.velocities.astype(dtype)
    end = jnp.asarray(time, dtype) + dt
    status &= check_each(~jnp.isfinite(velocities).all(1), velocities, "velocities[{index}] is {value}.")
    status &= dt_status & diameter_status & weight_status
    status &= check_finite("compressibility", compressibility, signed=False)

    amounts = volumes[:, None] * jnp.column_stack([jnp.ones_like(volumes), velocities])
    places = jnp.stack([bed.positions, bed.positions + velocities * dt])
    deposits = jax.vmap(lambda x: Tents(grid, periodic, x).deposit(amounts))(places)
    solid, *momentum = deposits.mean(0)
    solid_velocity = tuple(m / jnp.where(solid > 0, solid, 1) for m in momentum)
    active = on_cells("active", True if model.active is None else model.active, grid, bool, end)
    porosity = 1 - solid if bed.porosity_limits is None else jnp.clip(1 - solid, *bed.porosity_limits)
    status &= check_each(
        active & ~((porosity > 0) & (porosity < 1)),
        porosity,
        "The porosity in cell {index} is {value}, but must lie between 0 and 1: use larger cells, or porosity_limits.",
    )
    permeability = bed_permeability(jnp.where(active, porosity, 0), diameter)
    if bed.max_permeability is not None:
        cap, cap_status = number("max_permeability", bed.max_permeability, dtype)
        permeability = jnp.minimum(permeability, cap)
        status = status & cap_status

    # Passing the solid fractions, negated, keeps the digits of a small change that 1 - solid would round away.
    source = expelled_fluid(grid, periodic, -deposits[0, 0], -deposits[1, 0], dt, solid_velocity, porosity)
    source += on_cells("source", model.source, grid, dtype, end - (1 - theta) * dt)
    model = dataclasses.replace(model, permeability=permeability, source=source, gravity=None, density=None)
    reservoir, pressure_status = Reservoir.checked(model, compressibility * porosity, pressure)
    status &= pressure_status
    at_rest = jnp.zeros_like(porosity)
    state, report, solved = reservoir.theta_step(at_rest, end, dt, theta, accuracy.unless_failed(status))
    status &= solved
    fields = reservoir.observe(state, end)
    mobility = permeability / model.viscosity
    gradient = pressure_gradient(grid, model.faces, fields["pressure"], mobility, active, end, dtype)
    forces = -volumes[:, None] * (Tents(grid, periodic, bed.positions).interpolate(gradient) + weight)
    fields, bed_fields = nan_if_failed(status, (fields, (forces, porosity, permeability, solid_velocity)))
    effort = {"steps": jnp.int32(1), "iterations": report.iterations, "residual": report.residual}
    return FluidStep(Flow(grid, end, **fields, **effort, status=status), *bed_fields)
