"""Equations of state: any function that gives the pressure from the density and the specific internal energy."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

EquationOfState = Callable[[Array, Array], Array]


class IdealGas(eqx.Module):
    """The equation of state p = (γ - 1) ρ e. Call it with the density and the specific internal energy.

    Attributes:
        gamma: γ, the ratio of specific heats: one number above 1.
    """

    gamma: ArrayLike = 1.4

    def __call__(self, density: Array, energy: Array) -> Array:
        return (self.gamma - 1) * density * energy


AIR = IdealGas()


def sound_speed_squared(gas: EquationOfState, density: Array, energy: Array) -> Array:
    """dp/dρ at constant entropy, along which de = p dρ / ρ²."""
    if type(gas) is IdealGas:
        return jnp.multiply(gas.gamma * (gas.gamma - 1), energy)
    heating = gas(density, energy) / density / density
    return jax.jvp(gas, (density, energy), (jnp.ones_like(density), heating))[1]
