"""The second half of a step: carry mass, energy and momentum back onto the fixed mesh, one axis at a time.

The stencils are written for a sweep along their first offset. Volumes and masses are per unit cell volume.
"""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from ._lagrangian import Gas
from ._mesh import CELLS, FACES, LINKS, VELOCITY, Field, Mesh, Reader


def remap(mesh: Mesh, gas: Gas, fluxes: Sequence[Field], first_axis: int, halted: Array, previous: Gas) -> Gas:
    """The gas after both sweeps, or `previous` if the step is `halted`."""
    for axis in (first_axis, 1 - first_axis):
        first = axis == first_axis
        cells, nodes = (None, None) if first else ((halted, previous[:2]), (halted, previous[2:]))
        to_come = fluxes[1 - axis] if first else None
        density, energy, mass_flux = advect_cells(mesh, gas.density, gas.energy, fluxes[axis], to_come, axis, cells)
        gas = Gas(density, energy, *advect_momentum(mesh, density, gas.u, gas.v, mass_flux, to_come, axis, nodes))
    return gas


def advect_cells(
    mesh: Mesh,
    density: Field,
    energy: Field,
    flux: Field,
    to_come: Field | None,
    axis: int,
    unless: tuple[Array, Sequence[Field]] | None = None,
) -> tuple[Field, ...]:
    """The new density and energy, and the mass flux. `to_come` is the other axis's flux, if that is not yet swept."""
    carried = mesh.apply(_face_fluxes, [FACES[axis]] * 2, density, energy, flux, to_come, axis=axis)
    cells = mesh.apply(_advect_cells, [CELLS] * 2, density, energy, flux, to_come, *carried, axis=axis)
    return mesh.store(*cells, carried[0], unless=unless).fields


def advect_momentum(
    mesh: Mesh,
    density: Field,
    u: Field,
    v: Field,
    mass_flux: Field,
    to_come: Field | None,
    axis: int,
    unless: tuple[Array, Sequence[Field]] | None = None,
) -> tuple[Field, ...]:
    """The new velocities, given the density and mass flux from `advect_cells`."""
    carried = mesh.apply(_link_fluxes, [LINKS[axis]] * 2, density, mass_flux, to_come, u, v, axis=axis)
    nodes = mesh.apply(_advect_momentum, VELOCITY, density, mass_flux, to_come, u, v, *carried, axis=axis)
    return mesh.store(*nodes, unless=unless).fields


def _volume_after(to_come: Reader | None, i: int, j: int) -> Array | float:
    return 1.0 if to_come is None else 1 + (to_come(i, j + 1) - to_come(i, j))


def _volume_before(flux: Reader, to_come: Reader | None, i: int) -> Array:
    return _volume_after(to_come, i, 0) + (flux(i + 1, 0) - flux(i, 0))


def _along_flow(forward: Array, values: Reader) -> tuple[Array, Array, Array]:
    """The upstream, donor and receiving values for a flow between points -1 and 0."""
    a, b, c, d = (values(i, 0) for i in (-2, -1, 0, 1))
    return jnp.where(forward, a, d), jnp.where(forward, b, c), jnp.where(forward, c, b)


def _limited(upstream: Array, donor: Array, receiver: Array, share: Array, courant: Array) -> Array:
    """Van Leer's monotone estimate of the mean value in the `share` of the donor that leaves it."""
    behind, ahead = donor - upstream, receiver - donor
    slope = ((1 + courant) * behind + (2 - courant) * ahead) * (1 / 6)
    rising = ahead > 0
    for bound in (behind, ahead):
        slope = jnp.where((bound < slope) == rising, bound, slope)
    monotone = ((behind > 0) & rising) | ((behind < 0) & (ahead < 0))
    return jnp.where(monotone, donor + (1 - share) * slope, donor)


def _face_fluxes(density: Reader, energy: Reader, flux: Reader, to_come: Reader | None) -> list[Array]:
    forward = flux(0, 0) > 0
    volume = jnp.where(forward, _volume_before(flux, to_come, -1), _volume_before(flux, to_come, 0))
    upstream, donor, receiver = _along_flow(forward, density)
    per_mass = 1 / (donor * volume)
    courant = abs(flux(0, 0)) * donor * per_mass
    mass = flux(0, 0) * _limited(upstream, donor, receiver, courant, courant)
    return [mass, mass * _limited(*_along_flow(forward, energy), abs(mass) * per_mass, courant)]


def _advect_cells(
    density: Reader, energy: Reader, flux: Reader, to_come: Reader | None, mass_flux: Reader, energy_flux: Reader
) -> list[Array]:
    before = density(0, 0) * _volume_before(flux, to_come, 0)
    after = before + (mass_flux(0, 0) - mass_flux(1, 0))
    heat = before * energy(0, 0) + (energy_flux(0, 0) - energy_flux(1, 0))
    return [after / _volume_after(to_come, 0, 0), heat / after]


def _link_mass(mass_flux: Reader, i: int) -> Array:
    """The mass that passes from node i - 1 to node i."""
    return 0.25 * ((mass_flux(i - 1, -1) + mass_flux(i - 1, 0)) + (mass_flux(i, -1) + mass_flux(i, 0)))


def _node_masses(density: Reader, mass_flux: Reader, to_come: Reader | None, i: int) -> tuple[Array, Array]:
    """The mass of node i before and after the sweep."""
    a, b, c, d = (density(k, j) * _volume_after(to_come, k, j) for k in (i - 1, i) for j in (-1, 0))
    after = 0.25 * ((a + b) + (c + d))
    return after + (_link_mass(mass_flux, i + 1) - _link_mass(mass_flux, i)), after


def _link_fluxes(density: Reader, mass_flux: Reader, to_come: Reader | None, *velocities: Reader) -> list[Array]:
    mass = _link_mass(mass_flux, 0)
    forward = mass >= 0
    behind, ahead = (_node_masses(density, mass_flux, to_come, i)[0] for i in (-1, 0))
    courant = abs(mass) / jnp.where(forward, behind, ahead)
    return [mass * _limited(*_along_flow(forward, velocity), courant, courant) for velocity in velocities]


def _advect_momentum(
    density: Reader, mass_flux: Reader, to_come: Reader | None, u: Reader, v: Reader, u_flux: Reader, v_flux: Reader
) -> list[Array]:
    before, after = _node_masses(density, mass_flux, to_come, 0)
    lightness = 1 / after
    return [(w(0, 0) * before + (flux(0, 0) - flux(1, 0))) * lightness for w, flux in ((u, u_flux), (v, v_flux))]
