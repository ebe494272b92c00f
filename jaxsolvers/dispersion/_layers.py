"""A column of layers: its checks, its water, and the flattening of a sphere."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from .._status import Status, check_each, check_finite

_LEAST_VP_VS = (4 / 3) ** 0.5  # Below it, the bulk modulus is negative.
_TOP_OF_HALF_SPACE = 1 / 6370  # Of the radius. The Earth's half-space is flattened as its first kilometre is.


class Layer(NamedTuple):
    """One layer; or all of them, from the top down, with a half-space of no thickness at the end."""

    thickness: Array
    vp: Array
    vs: Array
    density: Array


class Column(NamedTuple):
    """Densities are in units of the half-space's. Where there is no water, it has no thickness."""

    solid: Layer
    water: Layer


def check_layers(layers: Layer) -> Status:
    thickness, vp, vs, density = layers
    count = vs.shape[-1]
    is_water = (vs == 0) & (jnp.arange(count) == 0) & (count > 1)
    rules = [
        ((vs > 0) | is_water, vs, "vs must be positive and finite, or 0 for water in the top layer"),
        (vp > _LEAST_VP_VS * vs, vp, f"vp must be finite, and over {_LEAST_VP_VS:.3f} times vs"),
        (density > 0, density, "density must be positive and finite"),
    ]
    status = check_finite("thickness", thickness, signed=False)
    for is_sound, values, rule in rules:
        status &= check_each(~(is_sound & jnp.isfinite(values)), values, rule + ", but is {value} at index {index}.")
    return status


def flattened(layers: Layer, radius: Array, density_exponent: float) -> Layer:
    """The flat layers in which waves run as they do at the surface of a sphere."""
    top = radius - (jnp.cumsum(layers.thickness) - layers.thickness)
    middle = top - layers.thickness.at[-1].set(_TOP_OF_HALF_SPACE * radius) / 2
    factor = radius / middle
    thickness = -radius * jnp.log1p(-layers.thickness / top)
    return Layer(thickness, factor * layers.vp, factor * layers.vs, layers.density * factor**density_exponent)


def column_of(layers: Layer) -> Column:
    """Water leaves in its place a solid layer of no thickness, so that every column has the same shape."""
    layers = layers._replace(density=layers.density / layers.density[-1])
    is_water = layers.vs == 0
    top = Layer(*(values[0] for values in layers))
    solid = layers._replace(
        thickness=jnp.where(is_water, 0, layers.thickness), vs=jnp.where(is_water, layers.vp / 2, layers.vs)
    )
    return Column(solid, top._replace(thickness=jnp.where(is_water[0], top.thickness, 0)))
