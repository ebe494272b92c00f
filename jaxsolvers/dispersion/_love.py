"""Love waves: the displacement and traction of the wave that decays into the half-space, carried up the layers."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ._layers import Layer
from ._vertical import QUICK, Maths, without_half_cycles
from ._wave import Counting, Trial, Wave, grazing, one_if


class Motion(NamedTuple):
    displacement: Array
    traction: Array  # In units of the half-space's density × wavenumber × phase speed².


def _half_space(trial: Trial, layer: Layer) -> Motion:
    decay_rate = jnp.sqrt(grazing(trial, layer.vs))
    return Motion(jnp.ones_like(decay_rate), -_rigidity(trial, layer) * decay_rate)


def _rigidity(trial: Trial, layer: Layer) -> Array:
    return layer.density * (layer.vs / trial.speed) ** 2


def _across(trial: Trial, layer: Layer, x: Array, below: Motion, maths: Maths) -> Motion:
    q, rigidity = grazing(trial, layer.vs), _rigidity(trial, layer)
    wave = maths.vertical(q, x)
    return Motion(
        wave.cosine * below.displacement - wave.sine / rigidity * below.traction,
        wave.cosine * below.traction - wave.sine * rigidity * q * below.displacement,
    )


def _count_across(trial: Trial, layer: Layer, below: Counting[Motion], *_: object) -> Counting[Motion]:
    """By Sturm's theorem, each node of the displacement stands for a mode that is slower than the trial."""
    half_cycles, x = without_half_cycles(grazing(trial, layer.vs), trial.wavenumber * layer.thickness)
    above = _across(trial, layer, x, below.state, QUICK)
    return below.moved_to(above, half_cycles + one_if((above.displacement < 0) != (below.state.displacement < 0)))


def _secular(trial: Trial, water: Layer, top: Motion, maths: Maths) -> Array:
    return top.traction


def _count_at_surface(trial: Trial, water: Layer, top: Motion) -> tuple[Array, Array]:
    return one_if(jnp.where(top.displacement < 0, -top.traction, top.traction) > 0), top.traction


LOVE = Wave("love", _half_space, _across, _secular, _count_across, _count_at_surface, flattening_exponent=-5.0)
