"""The second half of a step: carry mass, energy and momentum back onto the fixed mesh, one axis at a time.

The stencils are written for a sweep along their first offset. Volumes and masses are per unit cell volume.
"""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from .._loops import rematerialised
from ._gas import EquationOfState, sound_speed_squared
from ._lagrangian import Gas
from ._mesh import CELLS, FACES, NODES, VELOCITY, Field, Mesh, Reader, span
from ._open_faces import entering, hold_inflows
from ._scheme import Scheme


def remap(
    mesh: Mesh, gas: Gas, fluxes: Sequence[Field], first_axis: int, scheme: Scheme, halted: Array, previous: Gas
) -> Gas:
    """The gas after both sweeps, or `previous` if the step is `halted`."""
    for axis in (first_axis, 1 - first_axis):
        first = axis == first_axis
        cells, nodes = (None, None) if first else ((halted, previous[:2]), (halted, previous[2:]))
        pending_flux = fluxes[1 - axis] if first else None
        density, energy, mass_flux = advect_cells(mesh, gas, fluxes[axis], pending_flux, axis, scheme, cells)
        gas = advect_momentum(mesh, Gas(density, energy, gas.u, gas.v), mass_flux, pending_flux, axis, scheme, nodes)
    return gas


def remap_in_a_loop(
    mesh: Mesh, gas: Gas, fluxes: Sequence[Field], first_axis: Array, scheme: Scheme, halted: Array, previous: Gas
) -> Gas:
    """As `remap`, in plain JAX, for an order that is only known at run time. Each sweep is compiled once."""
    places = [field.place for field in gas]

    def sweep(axis: int, arrays: list[Array], is_first: Array) -> list[Array]:
        fresh = Mesh(mesh.grid, mesh.walls, mesh.window)
        gas = Gas(*map(Field, arrays, places))
        pending_flux = Field(jnp.where(is_first, fluxes[1 - axis].values, 0), FACES[1 - axis])
        density, energy, mass_flux = advect_cells(fresh, gas, fluxes[axis], pending_flux, axis, scheme)
        gas = advect_momentum(fresh, Gas(density, energy, gas.u, gas.v), mass_flux, pending_flux, axis, scheme)
        return [field.values for field in gas]

    # A gradient would otherwise set aside room for what both branches keep.
    along_x, along_y = (rematerialised(functools.partial(sweep, axis)) for axis in (0, 1))

    def next_sweep(arrays: list[Array], axis: Array) -> tuple[list[Array], None]:
        return lax.cond(axis == 0, along_x, along_y, arrays, axis == first_axis), None

    swept, _ = lax.scan(next_sweep, [field.values for field in gas], jnp.stack([first_axis, 1 - first_axis]))
    return Gas(*(Field(jnp.where(halted, old.values, new), old.place) for old, new in zip(previous, swept)))


def advect_cells(
    mesh: Mesh,
    gas: Gas,
    flux: Field,
    pending_flux: Field | None,
    axis: int,
    scheme: Scheme,
    unless: tuple[Array, Sequence[Field]] | None = None,
) -> tuple[Field, ...]:
    """The new density and energy, and the mass flux. `pending_flux` is the other axis's, if it is not yet swept."""
    density, energy = (
        Field(field.values, CELLS, entering(scheme.faces, name, field.values, flux.values, axis))
        for name, field in (("density", gas.density), ("energy", gas.energy))
    )
    before, after = mesh.apply(_volumes, [span(axis, (-1, 1), (0, 0))] * 2, flux, pending_flux, axis=axis)
    carried = mesh.apply(_face_fluxes, [FACES[axis]] * 2, density, energy, flux, before, axis=axis)
    cells = mesh.apply(_advect_cells, [CELLS] * 2, density, energy, before, after, *carried, axis=axis)
    return mesh.store(*cells, carried[0], unless=unless).fields


def advect_momentum(
    mesh: Mesh,
    gas: Gas,
    mass_flux: Field,
    pending_flux: Field | None,
    axis: int,
    scheme: Scheme,
    unless: tuple[Array, Sequence[Field]] | None = None,
) -> Gas:
    """The gas with new velocities, given its density and energy and the mass flux from `advect_cells`."""
    density, energy, u, v = gas
    (cell_mass,) = mesh.apply(_cell_mass, [span(axis, (-2, 2), (-1, 1))], density, pending_flux, axis=axis)
    # Link i joins node i - 1 to node i.
    (link_mass,) = mesh.apply(_corner_mean, [span(axis, (-1, 3), (0, 1))], mass_flux, axis=axis)
    before, after = mesh.apply(_node_masses, [span(axis, (-1, 2), (0, 1))] * 2, cell_mass, link_mass, axis=axis)
    sound = None
    if scheme.conserve_energy:
        (sound,) = mesh.apply(_least_sound, [before.place], density, energy, scheme.eos, axis=axis)
    carried = mesh.apply(_link_velocities, [span(axis, (0, 2), (0, 1))] * 2, link_mass, before, sound, u, v, axis=axis)
    nodes = mesh.apply(_advect_momentum, VELOCITY, before, after, link_mass, u, v, *carried, axis=axis)
    if scheme.conserve_energy:
        loss = mesh.apply(_kinetic_loss, [NODES], after, link_mass, u, v, *carried, axis=axis)
        u, v, heat = mesh.store(*nodes, *loss, unless=unless).fields
        heated = mesh.apply(_heat, [CELLS], energy, heat)
        (energy,) = mesh.store(*heated, unless=unless and (unless[0], [energy])).fields
    else:
        u, v = mesh.store(*nodes, unless=unless).fields
    return Gas(density, energy, *map(Field, hold_inflows(scheme.faces, (u.values, v.values)), VELOCITY))


def _volume_after(pending_flux: Reader | None, like: Array) -> Array:
    return jnp.ones_like(like) if pending_flux is None else 1 + (pending_flux(0, 1) - pending_flux(0, 0))


def _volumes(flux: Reader, pending_flux: Reader | None) -> list[Array]:
    after = _volume_after(pending_flux, flux(0, 0))
    return [after + (flux(1, 0) - flux(0, 0)), after]


def _along_flow(forward: Array, values: Reader) -> tuple[Array, Array, Array]:
    """The upstream, donor and receiving values for a flow between points -1 and 0."""
    a, b, c, d = (values(i, 0) for i in (-2, -1, 0, 1))
    return jnp.where(forward, a, d), jnp.where(forward, b, c), jnp.where(forward, c, b)


def _slope(upstream: Array, donor: Array, receiver: Array, courant: Array) -> Array:
    """Van Leer's monotone estimate of the rise from the donor's middle to its face."""
    behind, ahead = donor - upstream, receiver - donor
    slope = ((1 + courant) * behind + (2 - courant) * ahead) * (1 / 6)
    rising = ahead > 0
    for bound in (behind, ahead):
        slope = jnp.where((bound < slope) == rising, bound, slope)
    monotone = ((behind > 0) & rising) | ((behind < 0) & (ahead < 0))
    return jnp.where(monotone, slope, jnp.zeros_like(slope))


def _limited(upstream: Array, donor: Array, receiver: Array, share: Array, courant: Array) -> Array:
    """The mean value in the `share` of the donor that leaves it."""
    return donor + (1 - share) * _slope(upstream, donor, receiver, courant)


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


def _cell_mass(density: Reader, pending_flux: Reader | None) -> list[Array]:
    return [density(0, 0) * _volume_after(pending_flux, density(0, 0))]


def _corner_mean(values: Reader) -> list[Array]:
    return [0.25 * ((values(-1, -1) + values(-1, 0)) + (values(0, -1) + values(0, 0)))]


def _node_masses(cell_mass: Reader, link_mass: Reader) -> list[Array]:
    (after,) = _corner_mean(cell_mass)
    return [after + (link_mass(1, 0) - link_mass(0, 0)), after]


def _least_sound(density: Reader, energy: Reader, eos: EquationOfState) -> list[Array]:
    """The least squared speed of sound in the four cells round a node."""
    a, b, c, d = (sound_speed_squared(eos, density(i, j), energy(i, j)) for i in (-1, 0) for j in (-1, 0))
    return [jnp.minimum(jnp.minimum(a, b), jnp.minimum(c, d))]


def _link_velocities(link_mass: Reader, node_mass: Reader, sound: Reader | None, *velocities: Reader) -> list[Array]:
    """The velocity of the mass that passes along each link."""
    mass = link_mass(0, 0)
    forward = mass >= 0
    courant = abs(mass) * (1 / jnp.where(forward, node_mass(-1, 0), node_mass(0, 0)))
    lines = [_along_flow(forward, velocity) for velocity in velocities]
    slopes = [_slope(*line, courant) for line in lines]
    weight = 1 - courant
    if sound is not None:
        weight *= _energy_limiter(slopes, jnp.where(forward, sound(-1, 0), sound(0, 0)))
    return [donor + weight * slope for (_, donor, _), slope in zip(lines, slopes)]


def _energy_limiter(slopes: Sequence[Array], sound_squared: Array) -> Array:
    """The part of a node's slopes that its heat can pay for. It is 1 to second order in a resolved flow.

    Parting a node into a faster and a slower piece takes kinetic energy, which comes out of the heat of its cells.
    Slopes held to half the speed of sound cannot take it all.
    """
    heat = jnp.maximum(sound_squared, 0)
    total = heat + (slopes[0] ** 2 + slopes[1] ** 2)
    # Ahead of a shock in cold gas the total is tiny, and a plain quotient's derivative would overflow.
    scale = 1 / lax.stop_gradient(total + float(jnp.finfo(total.dtype).tiny) ** 0.75)
    return heat * scale / jnp.maximum(total * scale, 0.5)


def _advect_momentum(
    before: Reader, after: Reader, link_mass: Reader, u: Reader, v: Reader, link_u: Reader, link_v: Reader
) -> list[Array]:
    inverse_mass = 1 / after(0, 0)
    gains = [link_mass(0, 0) * link(0, 0) - link_mass(1, 0) * link(1, 0) for link in (link_u, link_v)]
    return [(w(0, 0) * before(0, 0) + gain) * inverse_mass for w, gain in zip((u, v), gains)]


def _kinetic_loss(
    after: Reader, link_mass: Reader, u: Reader, v: Reader, link_u: Reader, link_v: Reader
) -> list[Array]:
    """Per unit mass, the kinetic energy that was carried to a node but that its new velocity does not show.

    It is reckoned in the node's own frame. In any other, rounding would swamp the heat of fast, cold gas.
    """
    inverse_mass = 1 / after(0, 0)
    entering, leaving = link_mass(0, 0) * inverse_mass, link_mass(1, 0) * inverse_mass
    losses = []
    for w, link in ((u, link_u), (v, link_v)):
        behind, ahead = link(0, 0) - w(0, 0), link(1, 0) - w(0, 0)
        change = entering * behind - leaving * ahead
        losses.append(entering * behind**2 - leaving * ahead**2 - change**2)
    return [0.5 * (losses[0] + losses[1])]


def _heat(energy: Reader, loss: Reader) -> list[Array]:
    return [energy(0, 0) + 0.25 * ((loss(0, 0) + loss(1, 1)) + (loss(1, 0) + loss(0, 1)))]
