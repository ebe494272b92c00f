"""The stages of a step, one at a time and in plain JAX, for building a step of your own.

They check shapes, but not whether the state is physical. Volume fluxes are in units of a cell's volume, and mass
fluxes are per unit cell volume.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from .._arguments import scalar
from .._exceptions import InputError
from .._status import Status, check, enforce, nan_if_failed
from . import _lagrangian as lagrangian
from . import _remap as remap
from ._gas import sound_speed_squared
from ._mesh import CELLS, FACES, VELOCITY, Field, Mesh, Place
from ._open_faces import hold_inflows
from ._scheme import DEFAULT, Scheme, walls_of, with_arrays
from ._state import State, repack, require_shape, unpack
from ._step import allowed_timestep, check_cells

Pair = Sequence[ArrayLike]


class PdV(NamedTuple):
    """What `pdv` returns.

    Attributes:
        density: In each cell once its nodes have moved, (nx, ny). It is NaN after a failure.
        energy: The specific internal energy then, (nx, ny). It is NaN after a failure.
        status: Whether every cell kept a positive volume. It matters only with `throw=False`.
    """

    density: Array
    energy: Array
    status: Status


def equation_of_state(state: State, scheme: Scheme = DEFAULT) -> tuple[Array, Array]:
    """The pressure and the speed of sound.

    Args:
        state: The gas.
        scheme: Only its equation of state is used.

    Returns:
        The two arrays, each (nx, ny), in the state's units.

    Raises:
        InputError: If an array does not fit the state's grid.
    """
    eos = _Stage(state, scheme).scheme.eos
    squared = sound_speed_squared(eos, state.density, state.energy)
    # The root has no derivative in cold gas.
    cold = (squared <= 0) & (squared >= -lagrangian.sound_tolerance(state.grid.spacing, state.dt))
    return eos(state.density, state.energy), jnp.where(cold, 0, jnp.sqrt(jnp.where(cold, 1, squared)))


@eqx.filter_jit
def viscosity(state: State, scheme: Scheme = DEFAULT) -> Array:
    """The artificial viscosity q: a pressure that spreads shocks over a few cells.

    Args:
        state: The gas at the start of the step.
        scheme: It chooses the viscosity, the gas and the faces.

    Returns:
        q in each cell, (nx, ny), in the unit of pressure.

    Raises:
        InputError: If an array does not fit the state's grid.
    """
    stage = _Stage(state, scheme)
    return lagrangian.find_viscosity(stage.mesh, stage.gas, stage.scheme, state.dt)[0].values


@eqx.filter_jit
def timestep(state: State, scheme: Scheme = DEFAULT) -> Array:
    """The length of the next step, by the Courant condition and the scheme's limits.

    Args:
        state: The gas at the start of the step.
        scheme: The gas, the faces and the control of the time step.

    Returns:
        One number, in the state's unit of time. It is infinite if nothing limits the step.

    Raises:
        InputError: If an array does not fit the state's grid.
    """
    stage = _Stage(state, scheme)
    _, stable, _ = lagrangian.find_viscosity(stage.mesh, stage.gas, stage.scheme, state.dt)
    return allowed_timestep(state, stage.scheme, stable)


def pdv(
    state: State,
    stress: ArrayLike,
    dt: ArrayLike,
    scheme: Scheme = DEFAULT,
    *,
    new_velocity: Pair | None = None,
    throw: bool = True,
) -> PdV:
    """Let the cells move with the gas, and do work against a stress.

    The predictor is `pdv(state, p + q, dt / 2)`. The corrector is `pdv(state, p_half + q, dt, new_velocity=...)`.
    It fails with "negative volume" if a cell turns inside out, and with "negative cell volume" if a cell keeps some
    volume although two of its opposite sides cross.

    Args:
        state: The state at the start of the step.
        stress: The pressure plus the viscosity, in each cell.
        dt: For how long the cells move.
        scheme: Only its faces are used.
        new_velocity: The x and y velocities from `accelerate`. The nodes then move at the mean of old and new.
        throw: Whether a failure raises. If not, look at the result's `status`.

    Returns:
        A `PdV`, whose density and energy are (nx, ny).

    Raises:
        InputError: If an array does not fit the state's grid, or a result is not finite.
        ConvergenceError: If a cell turns inside out, or two of its sides cross.
    """
    stage = _Stage(state, scheme)
    swept = stage.swept_volumes(dt, new_velocity)
    density, energy, reports = lagrangian.pdv(stage.mesh, stage.gas, stage.field("stress", stress, CELLS), swept)
    status = check_cells(reports.values.max(), state.grid, state.step + 1)
    finite = jnp.isfinite(density.values) & jnp.isfinite(energy.values)
    status &= check(~finite.all(), "pdv needs a positive density, and a finite stress, dt, energy and velocity.")
    fields = nan_if_failed(status, (density.values, energy.values))
    return PdV(*(enforce(status, fields) if throw else fields), status)


def accelerate(state: State, stress: ArrayLike, dt: ArrayLike, scheme: Scheme = DEFAULT) -> tuple[Array, Array]:
    """Let the stress in the cells push the nodes.

    Args:
        state: The gas at the start of the step.
        stress: The pressure plus the viscosity in each cell, (nx, ny), half way through the step.
        dt: The length of the step.
        scheme: Its faces are used, and at an `Outflow` its speed of sound.

    Returns:
        The x and the y velocity at the end of the step, each (nx + 1, ny + 1).

    Raises:
        InputError: If an array does not fit the state's grid.
    """
    stage = _Stage(state, scheme)
    dt = scalar("dt", dt, state.density.dtype)
    u, v = lagrangian.accelerate(stage.mesh, stage.gas, stage.field("stress", stress, CELLS), stage.scheme, dt)
    return u.values, v.values


def volume_fluxes(
    state: State, dt: ArrayLike, scheme: Scheme = DEFAULT, *, new_velocity: Pair | None = None
) -> tuple[Array, Array]:
    """The share of a cell's volume that each face sweeps in `pdv`.

    Args:
        state: The gas at the start of the step.
        dt: The length of the step.
        scheme: Only its faces are used.
        new_velocity: The x and y velocities from `accelerate`. The nodes then move at the mean of old and new.

    Returns:
        The shares along x, (nx + 1, ny), and along y, (nx, ny + 1). They have no unit.

    Raises:
        InputError: If an array does not fit the state's grid.
    """
    x, y = _Stage(state, scheme).swept_volumes(dt, new_velocity)
    return x.values, y.values


def advect_cells(
    state: State, fluxes: Pair, scheme: Scheme = DEFAULT, *, axis: int, first: bool
) -> tuple[State, Array]:
    """Begin a sweep of the remap: carry density and energy back through the faces along one axis.

    Args:
        state: The gas after `pdv` and `accelerate`, or after the first sweep.
        fluxes: Both arrays from `volume_fluxes`.
        scheme: Only its faces are used.
        axis: 0 to sweep along x, or 1 along y.
        first: Whether this is the first of the step's two sweeps.

    Returns:
        The new state; and the mass through each face per unit volume of a cell, with the shape of `fluxes[axis]`.

    Raises:
        InputError: If an array does not fit the state's grid, or `axis` is neither 0 nor 1.
    """
    stage = _Stage(state, scheme)
    flux, pending_flux = stage.sweep(fluxes, axis, first)
    density, energy, mass_flux = remap.advect_cells(stage.mesh, stage.gas, flux, pending_flux, axis, stage.scheme)
    return dataclasses.replace(state, density=density.values, energy=energy.values), mass_flux.values


def advect_momentum(
    state: State, fluxes: Pair, mass_flux: ArrayLike, scheme: Scheme = DEFAULT, *, axis: int, first: bool
) -> State:
    """Finish a sweep of the remap: carry momentum with the mass.

    Args:
        state: The gas from `advect_cells`.
        fluxes: Both arrays from `volume_fluxes`.
        mass_flux: The array from `advect_cells`.
        scheme: Its faces are used, and with `conserve_energy` its gas.
        axis: 0 to sweep along x, or 1 along y.
        first: Whether this is the first of the step's two sweeps.

    Returns:
        The state with new velocities, and with `conserve_energy` a new energy.

    Raises:
        InputError: If an array does not fit the state's grid, or `axis` is neither 0 nor 1.
    """
    stage = _Stage(state, scheme)
    _, pending_flux = stage.sweep(fluxes, axis, first)
    carrier = stage.field("mass_flux", mass_flux, FACES[axis])
    gas = remap.advect_momentum(stage.mesh, stage.gas, carrier, pending_flux, axis, stage.scheme)
    return repack(state, gas, state.time, state.dt, state.step)


class _Stage:
    """A stage's arguments, checked and placed on the mesh."""

    def __init__(self, state: State, scheme: Scheme) -> None:
        density, energy, u, v = unpack(state)
        self.dtype = state.density.dtype
        self.scheme = with_arrays(scheme, state.grid, self.dtype)
        velocity = hold_inflows(self.scheme.faces, (u.values, v.values))
        self.gas = lagrangian.Gas(density, energy, *map(Field, velocity, VELOCITY))
        self.mesh = Mesh(state.grid, walls_of(self.scheme))

    def field(self, name: str, values: ArrayLike, place: Place) -> Field:
        array = jnp.asarray(values, self.dtype)
        require_shape(name, array, self.mesh.shape(place))
        return Field(array, place)

    def pair(self, name: str, values: Pair, places: Sequence[Place]) -> tuple[Field, ...]:
        if len(values) != 2:
            raise InputError(f"{name} must be a pair of arrays, for x and y.")
        return tuple(self.field(f"{name}[{axis}]", values[axis], places[axis]) for axis in (0, 1))

    def swept_volumes(self, dt: ArrayLike, new_velocity: Pair | None) -> list[Field]:
        velocities: list[tuple[Field, ...]] = [(self.gas.u, self.gas.v)]
        if new_velocity is not None:
            velocities.append(self.pair("new_velocity", new_velocity, VELOCITY))
        return lagrangian.swept_volumes(self.mesh, velocities, scalar("dt", dt, self.dtype))

    def sweep(self, fluxes: Pair, axis: int, first: bool) -> tuple[Field, Field | None]:
        if axis not in (0, 1):
            raise InputError(f"axis must be 0 for x or 1 for y, not {axis!r}.")
        fields = self.pair("fluxes", fluxes, FACES)
        return fields[axis], fields[1 - axis] if first else None
