"""The second half of a step: carry mass, energy and momentum back onto the fixed mesh, one axis at a time.

The stencils are written for a sweep along their first offset. Volumes and masses are per unit cell volume.
"""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from ._lagrangian import Gas
from ._mesh import CELLS, FACES, NODES, VELOCITY, Field, Mesh, Reader, span


def remap(
    mesh: Mesh, gas: Gas, fluxes: Sequence[Field], first_axis: int, conserve_energy: bool, halted: Array, previous: Gas
) -> Gas:
    """The gas after both sweeps, or `previous` if the step is `halted`."""
    for axis in (first_axis, 1 - first_axis):
        first = axis == first_axis
        cells, nodes = (None, None) if first else ((halted, previous[:2]), (halted, previous[2:]))
        to_come = fluxes[1 - axis] if first else None
        density, energy, mass_flux = advect_cells(mesh, gas.density, gas.energy, fluxes[axis], to_come, axis, cells)
        gas = advect_momentum(
            mesh, Gas(density, energy, gas.u, gas.v), mass_flux, to_come, axis, conserve_energy, nodes
        )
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
    before, after = mesh.apply(_volumes, [span(axis, (-1, 1), (0, 0))] * 2, flux, to_come, axis=axis)
    carried = mesh.apply(_face_fluxes, [FACES[axis]] * 2, density, energy, flux, before, axis=axis)
    cells = mesh.apply(_advect_cells, [CELLS] * 2, density, energy, before, after, *carried, axis=axis)
    return mesh.store(*cells, carried[0], unless=unless).fields


def advect_momentum(
    mesh: Mesh,
    gas: Gas,
    mass_flux: Field,
    to_come: Field | None,
    axis: int,
    conserve_energy: bool,
    unless: tuple[Array, Sequence[Field]] | None = None,
) -> Gas:
    """The gas with new velocities, given its density and energy and the mass flux from `advect_cells`."""
    density, energy, u, v = gas
    (cell_mass,) = mesh.apply(_cell_mass, [span(axis, (-2, 2), (-1, 1))], density, to_come, axis=axis)
    # Link i joins node i - 1 to node i.
    (link_mass,) = mesh.apply(_corner_mean, [span(axis, (-1, 3), (0, 1))], mass_flux, axis=axis)
    before, after = mesh.apply(_node_masses, [span(axis, (-1, 2), (0, 1))] * 2, cell_mass, link_mass, axis=axis)
    links = [span(axis, (0, 2), (0, 1))] * 3
    *carried, kinetic_flux = mesh.apply(_link_fluxes, links, link_mass, before, u, v, axis=axis)
    nodes = mesh.apply(_advect_momentum, VELOCITY, before, after, u, v, *carried, axis=axis)
    if not conserve_energy:
        return Gas(density, energy, *mesh.store(*nodes, unless=unless).fields)
    loss = mesh.apply(_kinetic_loss, [NODES], before, after, kinetic_flux, u, v, *nodes, axis=axis)
    u, v, heat = mesh.store(*nodes, *loss, unless=unless).fields
    heated = mesh.apply(_heat, [CELLS], energy, heat)
    return Gas(density, mesh.store(*heated, unless=unless and (unless[0], [energy])).fields[0], u, v)


def _volume_after(to_come: Reader | None, like: Array) -> Array:
    return jnp.ones_like(like) if to_come is None else 1 + (to_come(0, 1) - to_come(0, 0))


def _volumes(flux: Reader, to_come: Reader | None) -> list[Array]:
    after = _volume_after(to_come, flux(0, 0))
    return [after + (flux(1, 0) - flux(0, 0)), after]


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


def _face_fluxes(density: Reader, energy: Reader, flux: Reader, volume: Reader) -> list[Array]:
    forward = flux(0, 0) > 0
    donor_volume = jnp.where(forward, volume(-1, 0), volume(0, 0))
    upstream, donor, receiver = _along_flow(forward, density)
    per_mass = 1 / (donor * donor_volume)
    courant = abs(flux(0, 0)) * donor * per_mass
    mass = flux(0, 0) * _limited(upstream, donor, receiver, courant, courant)
    return [mass, mass * _limited(*_along_flow(forward, energy), abs(mass) * per_mass, courant)]


def _advect_cells(
    density: Reader, energy: Reader, volume: Reader, new_volume: Reader, mass_flux: Reader, energy_flux: Reader
) -> list[Array]:
    before = density(0, 0) * volume(0, 0)
    after = before + (mass_flux(0, 0) - mass_flux(1, 0))
    heat = before * energy(0, 0) + (energy_flux(0, 0) - energy_flux(1, 0))
    return [after / new_volume(0, 0), heat / after]


def _cell_mass(density: Reader, to_come: Reader | None) -> list[Array]:
    return [density(0, 0) * _volume_after(to_come, density(0, 0))]


def _corner_mean(values: Reader) -> list[Array]:
    return [0.25 * ((values(-1, -1) + values(-1, 0)) + (values(0, -1) + values(0, 0)))]


def _node_masses(cell_mass: Reader, link_mass: Reader) -> list[Array]:
    (after,) = _corner_mean(cell_mass)
    return [after + (link_mass(1, 0) - link_mass(0, 0)), after]


def _link_fluxes(link_mass: Reader, node_mass: Reader, *velocities: Reader) -> list[Array]:
    mass = link_mass(0, 0)
    forward = mass >= 0
    courant = abs(mass) / jnp.where(forward, node_mass(-1, 0), node_mass(0, 0))
    u, v = (_limited(*_along_flow(forward, velocity), courant, courant) for velocity in velocities)
    return [mass * u, mass * v, 0.5 * mass * (u**2 + v**2)]


def _advect_momentum(
    before: Reader, after: Reader, u: Reader, v: Reader, u_flux: Reader, v_flux: Reader
) -> list[Array]:
    lightness = 1 / after(0, 0)
    return [(w(0, 0) * before(0, 0) + (flux(0, 0) - flux(1, 0))) * lightness for w, flux in ((u, u_flux), (v, v_flux))]


def _kinetic_loss(before: Reader, after: Reader, kinetic_flux: Reader, *velocities: Reader) -> list[Array]:
    """Per unit mass, the kinetic energy that was carried to a node but that its new velocity does not show."""
    u, v, new_u, new_v = (velocity(0, 0) for velocity in velocities)
    carried = 0.5 * before(0, 0) * (u**2 + v**2) + (kinetic_flux(0, 0) - kinetic_flux(1, 0))
    return [carried / after(0, 0) - 0.5 * (new_u**2 + new_v**2)]


def _heat(energy: Reader, loss: Reader) -> list[Array]:
    return [energy(0, 0) + 0.25 * ((loss(0, 0) + loss(1, 1)) + (loss(1, 0) + loss(0, 1)))]
