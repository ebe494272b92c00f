"""The group speed, and the derivatives of both speeds, by the implicit function theorem at a zero that is known.

The search is never differentiated. One reverse pass through the layers gives all of a period's sensitivity kernels, so
a whole Jacobian costs little more than a gradient.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from .._loops import rematerialised
from ._layers import Column, Layer
from ._vertical import DIFFERENTIABLE
from ._wave import Trial, Wave, normalised


def _secular(wave: Wave, speed: Array, period: Array, column: Column) -> Array:
    trial = Trial.of(speed, period)

    @rematerialised
    def across(below: Any, layer: Layer) -> tuple[Any, None]:
        above = wave.across(trial, layer, trial.wavenumber * layer.thickness, below, DIFFERENTIABLE)
        return normalised(above)[0], None

    half_space = wave.half_space(trial, Layer(*(values[-1] for values in column.solid)))
    top, _ = lax.scan(across, half_space, Layer(*(values[:-1] for values in column.solid)), reverse=True)
    return wave.secular(trial, column.water, top, DIFFERENTIABLE)


def _inner_product(slopes: Any, changes: Any) -> Array:
    return sum(jax.tree.leaves(jax.tree.map(lambda a, b: jnp.sum(a * b), slopes, changes)), jnp.zeros((), bool))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def phase_speed(wave: Wave, zero: Array, period: Array, column: Column) -> Array:
    """`zero`, which moves with the period and the column so that it stays one of the secular function."""
    return zero


@phase_speed.defjvp
def _phase_speed_jvp(wave: Wave, primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    speed = phase_speed(wave, *primals)  # Through this, the rule itself can be differentiated.
    by_speed, *by_the_rest = jax.grad(functools.partial(_secular, wave), (0, 1, 2))(speed, *primals[1:])
    kernels = jax.tree.map(lambda slope: -slope / _nonzero(by_speed), by_the_rest)
    return speed, _inner_product(kernels, list(tangents[1:]))


def _nonzero(slope: Array) -> Array:
    return jnp.where(slope == 0, 1, slope)


def _group_speed(wave: Wave, speed: Array, period: Array, column: Column) -> Array:
    by_speed, by_period = jax.jacfwd(lambda both: _secular(wave, both[0], both[1], column))(jnp.stack([speed, period]))
    return speed / _nonzero(1 - period / speed * (by_period / _nonzero(by_speed)))


group_speed = jax.custom_jvp(_group_speed, nondiff_argnums=(0,))


@group_speed.defjvp
def _group_speed_jvp(wave: Wave, primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    speed, kernels = jax.value_and_grad(functools.partial(_group_speed, wave), (0, 1, 2))(*primals)
    return speed, _inner_product(kernels, tuple(tangents))
