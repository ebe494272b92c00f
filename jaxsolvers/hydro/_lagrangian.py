"""The first half of a step, in which the mesh moves with the gas: viscosity, PdV work and acceleration.

Every function of readers here is a stencil (see `_mesh`). Volumes are in units of a cell's volume, so that no
choice of units can make them underflow. What is zero in gas at rest is multiplied by a reciprocal, here and in the
other stencils, since a GPU divides zero far more slowly than other numbers.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import _viscosity as viscosity
from ._gas import EquationOfState, sound_speed_squared
from ._mesh import CELLS, FACES, VELOCITY, Field, Mesh, Reader
from ._open_faces import hold_inflows, radiate
from ._scheme import COURANT, Scheme
from ._viscosity import Spacing, side_sums

# Faults in rising order of gravity. A report is `fault * cells + the number of cells after the faulty one`, so the
# largest report over the mesh names the first cell with the gravest fault. Zero reports nothing.
NEGATIVE_CELL_VOLUME, NEGATIVE_VOLUME, UNPHYSICAL = 1, 2, 3
MOST_CELLS = 2**31 // (UNPHYSICAL + 1)


class Gas(NamedTuple):
    """The fields that make up a state."""

    density: Field
    energy: Field
    u: Field
    v: Field


def find_viscosity(mesh: Mesh, gas: Gas, scheme: Scheme, last_dt: Array) -> tuple[Field, Array, Array]:
    """The viscosity q; the longest stable time step, or 0 if nothing limits it; and a report of unphysical cells."""
    eos, spacing = scheme.eos, mesh.grid.spacing
    # A larger Courant number relaxes only the limit that sound sets. A smaller one scales the whole step.
    is_larger = jnp.greater(scheme.courant, COURANT)
    courant = jnp.where(is_larger, scheme.courant, COURANT)
    scale = jnp.where(is_larger, 1, jnp.divide(scheme.courant, COURANT))
    # The damping is what the viscosity adds to the squared speed of sound, for the sake of the time step.
    if scheme.cloverleaf_viscosity:
        (q,) = mesh.apply(viscosity.cloverleaf, [CELLS], *gas, eos, spacing)
        (damping,) = mesh.apply(_cloverleaf_damping, [CELLS], gas.density, q)
    else:
        arguments = gas.density, gas.u, gas.v, spacing, mesh.grid.shape
        q, viscous_speed = mesh.apply(viscosity.von_neumann_richtmyer, [CELLS] * 2, *arguments)
        (damping,) = mesh.apply(_stable_damping, [CELLS], viscous_speed, courant)
    tolerance = sound_tolerance(spacing, last_dt)
    limits = spacing, 1 / courant**2, tolerance
    speed, unphysical = mesh.apply(_signal_speed_squared, [CELLS, CELLS], *gas, damping, eos, *limits)
    (reports,) = mesh.apply(_report, [CELLS], unphysical, mesh.cell_numbers(), mesh.cells)
    (q,), (fastest, report) = mesh.store(q, search=[speed, reports])
    # Reducing speeds, not times, keeps the derivative finite where the gas is at rest.
    moving = fastest > 0
    return q, jnp.where(moving, scale * min(spacing) * lax.rsqrt(jnp.where(moving, fastest, 1)), 0), report


def sound_tolerance(spacing: Spacing, last_dt: Array) -> Array:
    """How far below zero the squared speed of sound may be. Ahead of a shock, cold gas dips there by a hair."""
    return lax.stop_gradient(float(jnp.finfo(last_dt.dtype).eps) ** 0.5 * (min(spacing) / last_dt) ** 2)


def predict(mesh: Mesh, gas: Gas, q: Field, eos: EquationOfState, dt: Array) -> tuple[Field, Array]:
    """The stress p + q half way through the step, and a report of cells that turned inside out."""
    (start,) = mesh.apply(_stress, [CELLS], gas.density, gas.energy, q, eos)
    density, energy, reports = pdv(mesh, gas, start, swept_volumes(mesh, [(gas.u, gas.v)], dt / 2))
    (stress,) = mesh.apply(_stress, [CELLS], density, energy, q, eos)
    (stress,), (report,) = mesh.store(stress, search=[reports])
    return stress, report


def accelerate(mesh: Mesh, gas: Gas, stress: Field, scheme: Scheme, dt: Array) -> tuple[Field, ...]:
    """The velocities at the end of the step."""
    impulses = [dt / width for width in mesh.grid.spacing]
    u, v = mesh.store(*mesh.apply(_accelerate, VELOCITY, gas.density, gas.u, gas.v, stress, *impulses)).fields
    velocity = radiate(scheme.faces, mesh.grid, scheme.eos, [field.values for field in gas], (u.values, v.values), dt)
    return tuple(map(Field, hold_inflows(scheme.faces, velocity), VELOCITY))


def correct(
    mesh: Mesh, gas: Gas, stress: Field, velocity: tuple[Field, ...], dt: Array
) -> tuple[Gas, list[Field], Array]:
    """The gas at the end of the step, the volumes that the faces swept, and a report as from `predict`."""
    fluxes = swept_volumes(mesh, [(gas.u, gas.v), velocity], dt)
    density, energy, reports = pdv(mesh, gas, stress, fluxes)
    (density, energy, *fluxes), (report,) = mesh.store(density, energy, *fluxes, search=[reports])
    return Gas(density, energy, *velocity), fluxes, report


def swept_volumes(mesh: Mesh, velocities: list[tuple[Field, ...]], duration: Array) -> list[Field]:
    """What the x and y faces sweep when the nodes move at the mean of these velocities."""
    fluxes = []
    for axis, (width, normal) in enumerate(zip(mesh.grid.spacing, zip(*velocities))):
        fluxes += mesh.apply(_swept_volume, [FACES[axis]], duration / (2 * len(normal) * width), *normal, axis=axis)
    return fluxes


def pdv(mesh: Mesh, gas: Gas, stress: Field, fluxes: list[Field]) -> tuple[Field, Field, Field]:
    """The density and energy of cells whose faces sweep these volumes against this stress, and each cell's report."""
    density, energy, fault = mesh.apply(_pdv, [CELLS] * 3, gas.density, gas.energy, stress, *fluxes)
    (reports,) = mesh.apply(_report, [CELLS], fault, mesh.cell_numbers(), mesh.cells)
    return density, energy, reports


def _stress(density: Reader, energy: Reader, q: Reader, eos: EquationOfState) -> list[Array]:
    return [eos(density(0, 0), energy(0, 0)) + q(0, 0)]


def _swept_volume(weight: Array, *velocities: Reader) -> list[Array]:
    ends = [velocity(0, 0) + velocity(0, 1) for velocity in velocities]
    return [weight * sum(ends[1:], ends[0])]


def _pdv(density: Reader, energy: Reader, stress: Reader, x_flux: Reader, y_flux: Reader) -> list[Array]:
    x_growth, y_growth = x_flux(1, 0) - x_flux(0, 0), y_flux(0, 1) - y_flux(0, 0)
    growth = x_growth + y_growth
    fault = _code(growth <= -1, NEGATIVE_VOLUME, _code((x_growth <= -1) | (y_growth <= -1), NEGATIVE_CELL_VOLUME))
    return [density(0, 0) / (1 + growth), energy(0, 0) - stress(0, 0) / density(0, 0) * growth, fault]


def _accelerate(density: Reader, u: Reader, v: Reader, stress: Reader, dt_dx: Array, dt_dy: Array) -> list[Array]:
    inverse_mass = 2 / ((density(0, 0) + density(-1, -1)) + (density(-1, 0) + density(0, -1)))
    x_rise = (stress(0, 0) - stress(-1, 0)) + (stress(0, -1) - stress(-1, -1))
    y_rise = (stress(0, 0) - stress(0, -1)) + (stress(-1, 0) - stress(-1, -1))
    return [u(0, 0) - dt_dx * inverse_mass * x_rise, v(0, 0) - dt_dy * inverse_mass * y_rise]


def _cloverleaf_damping(density: Reader, q: Reader) -> list[Array]:
    return [q(0, 0) * (2 / density(0, 0))]


def _stable_damping(speed: Reader, courant: Array) -> list[Array]:
    return [(courant * speed(0, 0)) ** 2]


def _signal_speed_squared(
    density: Reader,
    energy: Reader,
    u: Reader,
    v: Reader,
    damping: Reader,
    eos: EquationOfState,
    spacing: Spacing,
    per_courant_squared: Array,
    tolerance: Array,
) -> list[Array]:
    """The square of the cell's shorter side over its longest stable time step, and whether the cell is unphysical."""
    x_share, y_share = (min(spacing) / width for width in spacing)
    u_left, u_right, _, _ = side_sums(u)
    _, _, v_bottom, v_top = side_sums(v)
    inviscid = sound_speed_squared(eos, density(0, 0), energy(0, 0))
    sound = inviscid + damping(0, 0)
    compression = ((u_left - u_right) * x_share + (v_bottom - v_top) * y_share) * (0.5 / COURANT)
    x_speed = jnp.maximum(abs(u_left), abs(u_right)) * x_share
    y_speed = jnp.maximum(abs(v_bottom), abs(v_top)) * y_share
    flow = jnp.maximum(jnp.maximum(x_speed, y_speed), compression)
    is_physical = (density(0, 0) > 0) & (inviscid >= -tolerance) & (sound + abs(compression) < np.inf)
    return [jnp.maximum(sound * per_courant_squared, flow**2), _code(~is_physical, UNPHYSICAL)]


def _report(fault: Reader, number: Reader, cells: int) -> list[Array]:
    return [_code(fault(0, 0) > 0, (fault(0, 0) + 1) * cells - 1 - number(0, 0))]


def _code(condition: Array, code: Array | int, otherwise: Array | int = 0) -> Array:
    return jnp.where(condition, jnp.asarray(code, np.int32), jnp.asarray(otherwise, np.int32))
