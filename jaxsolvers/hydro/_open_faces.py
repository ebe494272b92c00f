"""Faces that gas may cross.

Beyond such a face a stencil reads the last value inside. The functions here add what that leaves out: the gas that
enters, and the motion of the nodes on the face.
"""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from .._arguments import shaped
from .._status import Status, check_each
from ..boundaries import Periodic, Wall
from ..boundaries.internal import Condition, FacePairs, face_name
from ..grid import Grid
from ._gas import EquationOfState, sound_speed_squared

Velocity = tuple[Array, Array]  # Along x and along y, on the nodes.
T = TypeVar("T", bound=Condition)

# A shock crosses the gas faster than sound, by about this many times the jump in velocity across one of its cells.
_SHOCK_SPEED = 1.5


class Inflow(Condition):
    """A face through which gas enters in a given state. Its velocity is held, so it reflects waves as a piston does.

    Each value is a number, or an array along the face. Where the velocity does not point inwards, only its normal
    component is held, so a profile that falls to zero is a jet through a wall.

    Args:
        density: Of the gas that enters, at each of the face's n cells.
        energy: Its internal energy per unit mass, at each of those cells.
        x_velocity: Its velocity along x, at each of the face's n + 1 nodes.
        y_velocity: Its velocity along y, at each of those nodes.

    Raises:
        InputError: If a value does not hold real numbers.
    """

    density: Array
    energy: Array
    x_velocity: Array
    y_velocity: Array

    def __init__(
        self, density: ArrayLike, energy: ArrayLike, x_velocity: ArrayLike = 0.0, y_velocity: ArrayLike = 0.0
    ) -> None:
        self.density = shaped("An Inflow's density", density)
        self.energy = shaped("An Inflow's energy", energy)
        self.x_velocity = shaped("An Inflow's x_velocity", x_velocity)
        self.y_velocity = shaped("An Inflow's y_velocity", y_velocity)


class Outflow(Condition):
    """A face through which gas and waves leave, by Sommerfeld's radiation condition on the normal velocity.

    Nothing is said of the gas outside: what flows back in is a copy of the gas next to the face.
    """


def faces_of_kind(faces: FacePairs, kind: type[T]) -> Iterator[tuple[int, int, T]]:
    """The axis, the side (0 for low) and the condition of each face of this kind."""
    for axis, pair in enumerate(faces):
        for side, face in enumerate(pair):
            if isinstance(face, kind):
                yield axis, side, face


def has_open_face(faces: FacePairs) -> bool:
    return any(isinstance(face, Inflow | Outflow) for pair in faces for face in pair)


def on_grid(faces: FacePairs, grid: Grid, dtype: DTypeLike) -> FacePairs:
    """The faces, with the values of each `Inflow` as arrays along the whole face."""
    pairs = [list(pair) for pair in faces]
    for axis, side, inflow in faces_of_kind(faces, Inflow):
        cells, profiles = grid.shape[1 - axis], {}
        for name, count in {
            "density": cells,
            "energy": cells,
            "x_velocity": cells + 1,
            "y_velocity": cells + 1,
        }.items():
            values = shaped(f"The {name} of the Inflow on {face_name(axis, side)}", getattr(inflow, name), (), (count,))
            profiles[name] = jnp.broadcast_to(values.astype(dtype), count)
        for name in ("x_velocity", "y_velocity"):
            is_tangential = name[0] != "xy"[axis]
            profiles[name] = _fitted_to_ends(profiles[name], faces[1 - axis], is_tangential)
        pairs[axis][side] = Inflow(**profiles)
    return [(low, high) for low, high in pairs]


def _fitted_to_ends(velocity: Array, ends: tuple[Condition, Condition], is_tangential: bool) -> Array:
    """A velocity along one face, made to agree with the two faces that it meets."""
    if isinstance(ends[0], Periodic):
        return velocity.at[-1].set(velocity[0])
    for end, face in zip((0, -1), ends):
        if is_tangential and isinstance(face, Wall):
            velocity = velocity.at[end].set(0)
    return velocity


def in_window(faces: FacePairs, start: Array, cells: int) -> FacePairs:
    """The faces of that part of the mesh which has this many `cells` along x, from the row `start` on."""
    pair = list(faces[1])
    for side, inflow in enumerate(pair):
        if isinstance(inflow, Inflow):
            nodes = start + jnp.arange(cells + 1, dtype=jnp.int32)
            if isinstance(faces[0][0], Periodic):
                nodes %= len(inflow.density)
            gas = inflow.density[nodes[:-1]], inflow.energy[nodes[:-1]]
            pair[side] = Inflow(*gas, inflow.x_velocity[nodes], inflow.y_velocity[nodes])
    return [faces[0], (pair[0], pair[1])]


def check_inflows(faces: FacePairs, eos: EquationOfState) -> Status:
    """Whether the gas that enters is physical."""
    status = Status()
    for axis, side, inflow in faces_of_kind(faces, Inflow):
        sound = sound_speed_squared(eos, inflow.density[None], inflow.energy[None])[0]
        rules: list[tuple[str, Array | bool, str]] = [
            ("density", inflow.density > 0, "positive and finite"),
            ("energy", sound >= 0, "finite and give a real speed of sound"),
            ("x_velocity", True, "finite"),
            ("y_velocity", True, "finite"),
        ]
        for name, is_good, rule in rules:
            values = getattr(inflow, name)
            message = (
                f"The {name} of the Inflow on {face_name(axis, side)} must be {rule}, but is {{value}} at {{index}}."
            )
            status &= check_each(~(is_good & jnp.isfinite(values)), values, message)
    return status


def hold_inflows(faces: FacePairs, velocity: Velocity) -> Velocity:
    """The velocity, with the given values on each `Inflow`."""
    held = list(velocity)
    inflows = list(faces_of_kind(faces, Inflow))
    for axis, side, inflow in inflows:
        given = inflow.x_velocity, inflow.y_velocity
        along = jnp.where(_is_inward(given[axis], side), given[1 - axis], _layer(held[1 - axis], axis, side))
        held[1 - axis] = _with_layer(held[1 - axis], along, axis, side)
    # Where two faces meet, each has the last word on the component that crosses it.
    for axis, side, inflow in inflows:
        held[axis] = _with_layer(held[axis], (inflow.x_velocity, inflow.y_velocity)[axis], axis, side)
    return held[0], held[1]


def entering(faces: FacePairs, name: str, inside: Array, flux: Array, axis: int) -> dict[tuple[int, int], Array]:
    """The "density" or "energy" beyond each `Inflow` of an axis, by that axis and the side."""
    lines = {}
    for side, face in enumerate(faces[axis]):
        if isinstance(face, Inflow):
            enters = _is_inward(_layer(flux, axis, side), side)
            lines[axis, side] = jnp.where(enters, getattr(face, name), _layer(inside, axis, side))
    return lines


def radiate(
    faces: FacePairs, grid: Grid, eos: EquationOfState, gas: Sequence[Array], accelerated: Velocity, dt: Array
) -> Velocity:
    """The `accelerated` velocity, with the nodes on each `Outflow` moved by the waves that leave through it.

    `gas` holds the density, the energy and the two velocities at the start of the step. No stress acts across the face,
    so without this its nodes would keep their speed, and reflect sound as a wall does. They obey Du/Dt + c ∂u/∂n = 0
    instead. Centred in time, as the work on the last cell is, that keeps the incoming Riemann invariant p - ρ c u.
    """
    density, energy, *velocity = gas
    radiated = list(accelerated)
    for axis, side, _ in faces_of_kind(faces, Outflow):
        on_face, inner = (_layer(velocity[axis], axis, side, depth) for depth in (0, 1))
        sound = sound_speed_squared(eos, _layer(density, axis, side)[None], _layer(energy, axis, side)[None])[0]
        sound = jnp.pad(sound, 1, "wrap" if isinstance(faces[1 - axis][0], Periodic) else "edge")
        closing = jnp.maximum((inner - on_face) * (2 * side - 1), 0)
        courant = _root((sound[:-1] + sound[1:]) / 2 + (_SHOCK_SPEED * closing) ** 2) * (dt / grid.spacing[axis])
        mean_inner = (inner + _layer(accelerated[axis], axis, side, 1)) / 2
        moved = on_face + courant / (1 + courant / 2) * (mean_inner - on_face)
        radiated[axis] = _with_layer(radiated[axis], moved, axis, side)
    return radiated[0], radiated[1]


def _root(square: Array) -> Array:
    """The square root, with a derivative of zero in cold gas at rest."""
    is_positive = square > float(jnp.finfo(square.dtype).tiny) ** 0.75
    return jnp.where(is_positive, jnp.sqrt(jnp.where(is_positive, square, 1)), 0)


def _is_inward(normal: Array, side: int) -> Array:
    return normal < 0 if side else normal > 0


def _layer(values: Array, axis: int, side: int, depth: int = 0) -> Array:
    return lax.index_in_dim(values, -1 - depth if side else depth, axis, keepdims=False)


def _with_layer(values: Array, layer: Array, axis: int, side: int) -> Array:
    return lax.dynamic_update_index_in_dim(values, layer, side * (values.shape[axis] - 1), axis)
