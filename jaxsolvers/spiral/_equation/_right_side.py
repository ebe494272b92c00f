"""The right-hand side of the reaction-diffusion equations, and the nodes whose values are given."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..._exceptions import InputError
from ...boundaries import Dirichlet
from ...boundaries.internal import at_time, face_name
from ._diffusion import Conductances, conductances_of, diffuse
from ._medium import Medium
from ._reactions import Pair, Reaction
from ._sheet import Neighbours, Sheet


def rates(
    reaction: Reaction, conductances: Conductances, v_diffusion: Array | None, u: Neighbours, v: Neighbours
) -> Pair:
    """u_t and v_t from the values at each node and its neighbours. Plain JAX and the kernel both call this."""
    f, g = react(reaction, u[0, 0], v[0, 0])
    return f + diffuse(conductances, u), g if v_diffusion is None else g + v_diffusion * diffuse(conductances, v)


def react(reaction: Reaction, u: Array, v: Array) -> Pair:
    pair = reaction(u, v)
    if (len(pair) != 2) if isinstance(pair, tuple | list) else np.shape(pair) != (2, *u.shape):
        raise InputError("reaction must return two arrays, the rates of u and of v.")
    if wrong := [np.shape(rate) for rate in pair if np.shape(rate) not in ((), u.shape)]:
        raise InputError(f"reaction must return rates of the shape {u.shape} of its arguments, not {wrong[0]}.")
    f, g = (jnp.broadcast_to(jnp.asarray(rate, u.dtype), u.shape) for rate in pair)
    return f, g


class Equation:
    """A medium, laid out on a sheet."""

    def __init__(self, medium: Medium, sheet: Sheet) -> None:
        # Padding of ones keeps a reaction that divides by a parameter finite there, and with it the gradient.
        self.sheet = sheet
        self.medium = sheet.split(medium, fill=1)
        self.conductances = conductances_of(self.medium, sheet)
        self.offsets = [(0, 0), *self.conductances]

    def tendency(self, state: Pair) -> Pair:
        u, v = state
        medium, near = self.medium, self.sheet.neighbours
        near_v = {(0, 0): v} if medium.v_diffusion is None else near(v, self.offsets)
        return rates(medium.reaction, self.conductances, medium.v_diffusion, near(u, self.offsets), near_v)

    def constrain(self, state: Pair, time: Array) -> Pair:
        """The state with its Dirichlet and periodic faces imposed, and zero outside the tissue."""
        u, v = state
        grid = self.sheet.grid
        for axis, index in enumerate(self.sheet.indices()):
            for side, face in enumerate(self.medium.faces[axis]):
                if isinstance(face, Dirichlet):
                    on_face = index == side * (grid.shape[axis] - 1)
                    values = self._face_values(at_time(face, time), axis, side)
                    u, v = (jnp.where(on_face, value.astype(u.dtype), field) for value, field in zip(values, (u, v)))
        if self.medium.tissue is not None or self.sheet.shape != grid.shape:
            alive = self.alive()
            u, v = jnp.where(alive, u, 0), jnp.where(alive, v, 0)
        return self.sheet.repeating(u), self.sheet.repeating(v)

    def alive(self) -> Array:
        present = self.sheet.present()
        return present if self.medium.tissue is None else present & self.medium.tissue

    def _face_values(self, face: Dirichlet, axis: int, side: int) -> list[Array]:
        value = jnp.asarray(face.value)
        shape = 2, self.sheet.grid.shape[1 - axis]
        if value.ndim > 2 or any(m not in (1, n) for m, n in zip(value.shape[::-1], shape[::-1])):
            raise InputError(
                f"The value on {face_name(axis, side)} must broadcast to {shape}, for u and v at each of its nodes, "
                f"but its shape is {value.shape}."
            )
        return self.sheet.split([jnp.expand_dims(line, axis) for line in jnp.broadcast_to(value, shape)])


def fastest_reaction(reaction: Reaction, state: Pair) -> Array:
    """At each node, the fastest rate at which the reaction alone damps a disturbance."""
    _, jacobian_times = jax.linearize(lambda u, v: react(reaction, u, v), *state)
    one, zero = jnp.ones_like(state[0]), jnp.zeros_like(state[0])
    (f_u, g_u), (f_v, g_v) = jacobian_times(one, zero), jacobian_times(zero, one)
    return jnp.sqrt(jnp.maximum((f_u - g_v) ** 2 / 4 + f_v * g_u, 0)) - (f_u + g_v) / 2
