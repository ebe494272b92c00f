"""Rayleigh waves: the two solutions that decay into the half-space, carried up the layers as their minors.

A layer's propagator is written in the P potential and the displacement, and not in the usual two potentials, which
become parallel where the wave is much slower than the rock. Only its difference from the identity is formed. So a thin,
stiff layer keeps its digits in float32.

Modes are counted as in the Wittrick-Williams algorithm: by the negative eigenvalues of the stiffness at each interface.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ._layers import Layer
from ._vertical import QUICK, STIFF, Maths, without_half_cycles
from ._wave import Counting, Trial, Wave, grazing, one_if

_MOST_PHASE = 2.8  # Of S, in a slice of a layer. Below π, a slice with clamped faces has no mode of its own.


class Minors(NamedTuple):
    """Of the normal and shear tractions σ and τ, and the vertical and horizontal displacements w and u.

    Tractions are in units of the half-space's density × wavenumber × phase speed².
    """

    tractions: Array  # σ ∧ τ, which is 0 at a free surface.
    vertical: Array  # u ∧ σ. Over `displacements`, it is minus the vertical stiffness of all that lies below.
    horizontal: Array  # τ ∧ w, likewise.
    coupling: Array  # σ ∧ w, which equals u ∧ τ.
    displacements: Array  # u ∧ w.


class _Propagator(NamedTuple):
    """With C and S as in `_vertical`, for P and for S. All but the first three fields are times `decay`."""

    q_p: Array
    q_s: Array
    decay: Array
    rise: Array  # Cp Cs - 1
    sine_cosine: Array  # Sp Cs
    cosine_sine: Array  # Cp Ss
    sines: Array  # Sp Ss
    # How the P potential moves the ground. Each is a small difference where the rock is stiff.
    even_p: Array  # Cp Cs - 1 - Sp Ss
    even_s: Array  # Cp Cs - 1 - qp qs Sp Ss
    odd_p: Array  # Sp Cs - qs Cp Ss
    odd_s: Array  # qp Sp Cs - Cp Ss
    clamped: Array  # even_p + even_s, which is 0 at a mode of the layer with both faces clamped.


def _shortfall(trial: Trial, layer: Layer, product: Array) -> Array:
    """1 - √(qp qs), given that root, without cancellation."""
    p, s = (trial.speed / layer.vp) ** 2, (trial.speed / layer.vs) ** 2
    return (p + s - p * s) / (1 + product)


def _gamma(trial: Trial, layer: Layer) -> Array:
    return 2 * (layer.vs / trial.speed) ** 2


def _half_space(trial: Trial, layer: Layer) -> Minors:
    root_p, root_s = jnp.sqrt(grazing(trial, layer.vp)), jnp.sqrt(grazing(trial, layer.vs))
    return _in_tractions(trial, layer, 1, -root_s, -root_p, _shortfall(trial, layer, root_p * root_s))


def _in_tractions(
    trial: Trial, layer: Layer, potential: Array | int, vertical: Array, horizontal: Array, displacements: Array
) -> Minors:
    """From minors with the P potential and its slope in place of σ and τ, whose own minor is 0."""
    gamma, density = _gamma(trial, layer), layer.density
    coupling = potential - gamma * displacements
    tractions = (1 - 2 * gamma) * coupling + gamma * (1 - gamma) * displacements
    return Minors(density**2 * tractions, density * vertical, density * horizontal, density * coupling, displacements)


def _propagator(trial: Trial, layer: Layer, x: Array, maths: Maths) -> _Propagator:
    q_p, q_s = grazing(trial, layer.vp), grazing(trial, layer.vs)
    p, s = maths.vertical(q_p, x), maths.vertical(q_s, x)
    rise = p.rise * s.cosine + p.decay * s.rise
    sine_cosine, cosine_sine, sines = p.sine * s.cosine, p.cosine * s.sine, p.sine * s.sine
    even_p, even_s = rise - sines, rise - q_p * q_s * sines
    direct = even_p, even_s, sine_cosine - q_s * cosine_sine, q_p * sine_cosine - cosine_sine, even_p + even_s

    # The same, through the hyperbolic functions of the difference between the two exponents.
    is_stiff = q_s > STIFF
    root_p, root_s = (jnp.sqrt(jnp.where(is_stiff, q, 1)) for q in (q_p, q_s))
    gap = ((trial.speed / layer.vs) ** 2 - (trial.speed / layer.vp) ** 2) / (root_p + root_s)
    loss = maths.expm1(-x * gap)
    shortfall = _shortfall(trial, layer, root_p * root_s)
    cosh_rise, sinh = s.decay**2 * loss**2 / 2, -(s.decay**2) * loss * (1 + loss / 2)
    stiff = (
        cosh_rise - shortfall * sines,
        cosh_rise + root_p * root_s * shortfall * sines,
        (sinh + root_s * shortfall * cosine_sine) / root_p,
        root_p * sinh - shortfall * cosine_sine,
        2 * cosh_rise - shortfall**2 * sines,
    )
    differences = (jnp.where(is_stiff, *pair) for pair in zip(stiff, direct))
    return _Propagator(q_p, q_s, p.decay * s.decay, rise, sine_cosine, cosine_sine, sines, *differences)


def _propagated(trial: Trial, layer: Layer, m: _Propagator, below: Minors) -> Minors:
    gamma, lightness = _gamma(trial, layer), 1 / layer.density
    vertical, horizontal, coupling = (lightness * x for x in (below.vertical, below.horizontal, below.coupling))
    potential = coupling + gamma * below.displacements  # The P potential ∧ w.
    slope = potential - below.displacements  # u ∧ its slope.
    own = lightness**2 * below.tractions + gamma * slope + (gamma - 1) * coupling  # The potential ∧ its slope.

    change = _in_tractions(
        trial,
        layer,
        potential=m.rise * potential + m.sines * slope + m.even_p * own
        - (m.sine_cosine * horizontal + m.cosine_sine * vertical),
        vertical=m.rise * vertical + m.q_s * (m.sines * horizontal - m.cosine_sine * potential)
        + (m.odd_p * own - m.sine_cosine * slope),
        horizontal=m.rise * horizontal + m.q_p * (m.sines * vertical - m.sine_cosine * potential)
        - (m.odd_s * own + m.cosine_sine * slope),
        displacements=m.clamped * own + (m.even_s * potential - m.even_p * slope)
        + (m.odd_s * vertical - m.odd_p * horizontal),
    )  # fmt: skip
    return Minors(*(m.decay * old + new for old, new in zip(below, change)))


def _across(trial: Trial, layer: Layer, x: Array, below: Minors, maths: Maths) -> Minors:
    return _propagated(trial, layer, _propagator(trial, layer, x, maths), below)


def _negative_eigenvalues(is_indefinite: Array, diagonal: Array, minors: Minors) -> Array:
    """Of a symmetric 2 × 2 stiffness, given one entry of its diagonal times the minor of the displacements."""
    is_negative = jnp.where(minors.displacements < 0, -diagonal, diagonal) < 0
    return jnp.where(is_indefinite, 1, 2 * one_if(is_negative))


def _count_across(
    trial: Trial, layer: Layer, below: Counting[Minors], mode: Array, anywhere: Callable[[Array], Array]
) -> Counting[Minors]:
    x = trial.wavenumber * layer.thickness
    phase = x * jnp.sqrt(jnp.maximum(-grazing(trial, layer.vs), 0))
    slices = jnp.maximum(jnp.ceil(phase * (1 / _MOST_PHASE)), 1)
    propagator = _propagator(trial, layer, x / slices, QUICK)
    needed = jnp.minimum(slices, 2 * mode + 6)  # So many already show that the trial is above the mode.

    def across_a_slice(carry: tuple[Array, Counting[Minors]]) -> tuple[Array, Counting[Minors]]:
        done, counting = carry
        old = counting.state
        new = _propagated(trial, layer, propagator, old)
        # The vertical stiffness at the slice's foot, when its top is clamped.
        diagonal = propagator.clamped * old.vertical + layer.density * propagator.odd_p * old.displacements
        modes = _negative_eigenvalues((new.displacements < 0) != (old.displacements < 0), diagonal, old)
        return done + 1, counting.moved_to(new, modes).where(done < needed, counting)

    return lax.while_loop(lambda carry: anywhere(carry[0] < needed), across_a_slice, (jnp.zeros_like(x), below))[1]


def _under_water(trial: Trial, water: Layer, x: Array, top: Minors, maths: Maths) -> Array:
    sound = maths.vertical(grazing(trial, water.vp), x)
    return sound.cosine * top.tractions - water.density * sound.sine * top.horizontal


def _secular(trial: Trial, water: Layer, top: Minors, maths: Maths) -> Array:
    return _under_water(trial, water, trial.wavenumber * water.thickness, top, maths)


def _count_at_surface(trial: Trial, water: Layer, top: Minors) -> tuple[Array, Array]:
    # Water on a rigid bed has a mode at each odd quarter of a cycle. What is left of its phase has a positive cosine.
    in_water, x = without_half_cycles(grazing(trial, water.vp), trial.wavenumber * water.thickness, offset=0.5)
    secular = _under_water(trial, water, x, top, QUICK)
    is_indefinite = jnp.where(top.displacements < 0, -secular, secular) > 0
    return in_water + _negative_eigenvalues(is_indefinite, -top.horizontal, top), secular


RAYLEIGH = Wave(
    "rayleigh", _half_space, _across, _secular, _count_across, _count_at_surface, flattening_exponent=-2.275
)
