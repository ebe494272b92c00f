"""What the search and the derivatives need to know of a kind of wave."""

import functools
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from ._layers import Layer
from ._vertical import Maths

State = TypeVar("State")  # The motion at one depth, to any scale.

_WIDEST_SCALE = 1e30


class Trial(NamedTuple):
    """A phase speed that may be a mode's, and the wavenumber that goes with it at one period."""

    speed: Array
    wavenumber: Array

    @staticmethod
    def of(speed: Array, period: Array) -> "Trial":
        return Trial(speed, 2 * jnp.pi / (period * speed))


def grazing(trial: Trial, speed: Array) -> Array:
    """q = 1 - c²/v²: positive where a wave of this speed decays with depth, and 0 where it runs along the layer."""
    return (speed - trial.speed) * (speed + trial.speed) / speed**2


def one_if(condition: Array) -> Array:
    return condition.astype(jnp.float32)


def normalised(state: State) -> tuple[State, Array]:
    """The state over its size, and that size, which has no derivative. It may be 0 above a mode that is trapped."""
    size = lax.stop_gradient(functools.reduce(jnp.maximum, map(jnp.abs, jax.tree.leaves(state))))
    size = jnp.where(size > 0, size, float(jnp.finfo(size.dtype).eps))
    return jax.tree.map(lambda x: x * (1 / size), state), size


class Counting(NamedTuple, Generic[State]):
    """A state on its way up, and the modes that it has shown to be slower than the trial."""

    state: State
    scale: Array  # By which it has been divided. Without that, a trapped mode's secular function would be a step.
    modes: Array

    def moved_to(self, state: State, modes: Array) -> "Counting[State]":
        state, size = normalised(state)
        scale = jnp.clip(self.scale * size, 1 / _WIDEST_SCALE, _WIDEST_SCALE)
        return Counting(state, scale, self.modes + modes)

    def where(self, condition: Array, otherwise: "Counting[State]") -> "Counting[State]":
        return jax.tree.map(functools.partial(jnp.where, condition), self, otherwise)


class Wave(NamedTuple):
    """A mode is a zero of the secular function, which is found by carrying a state up from the half-space."""

    name: str
    half_space: Callable[[Trial, Layer], Any]
    across: Callable[[Trial, Layer, Array, Any, Maths], Any]  # The array is the thickness times the wavenumber.
    secular: Callable[[Trial, Layer, Any, Maths], Array]  # Of the water, and the state at the top of the solid.
    count_across: Callable[..., Counting[Any]]
    count_at_surface: Callable[[Trial, Layer, Any], tuple[Array, Array]]  # Further modes, and ± the secular function.
    flattening_exponent: float  # Of the density.
