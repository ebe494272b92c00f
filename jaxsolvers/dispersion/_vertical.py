"""How one kind of wave varies down a layer.

For a phase speed c and a wave of speed v, let q = 1 - c²/v², and let x be the thickness times the wavenumber. A layer
carries the wave by C = cosh(x√q) and S = sinh(x√q)/√q, which turn into a cosine and a sine where q < 0.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

STIFF = 0.5  # Above this q, the decay is always exp(-x√q).
_NEAR_GRAZING = 0.5  # Of |q x²|. Below it, a series takes the place of the root, which has no derivative at 0.
_DOUBLINGS = 7


class Vertical(NamedTuple):
    """C and S, both times a positive `decay` that keeps them from overflowing."""

    rise: Array  # C - 1, which keeps its digits in a thin layer.
    sine: Array
    decay: Array

    @property
    def cosine(self) -> Array:
        return self.rise + self.decay


class Maths(NamedTuple):
    vertical: Callable[[Array, Array], Vertical]  # Of q and x.
    expm1: Callable[[Array], Array]  # Of a number that is not positive.


def _power_series(q: Array, x: Array, terms: int) -> Vertical:
    z = q * x * x
    rise = sine = jnp.zeros_like(z)
    for n in range(terms, 0, -1):
        rise, sine = (rise + 1 / math.factorial(2 * n)) * z, (sine + 1 / math.factorial(2 * n + 1)) * z
    return Vertical(rise, x + x * sine, jnp.ones_like(z))


def _evanescent(root: Array, x: Array, expm1: Callable[[Array], Array]) -> Vertical:
    loss = expm1(-root * x)
    return Vertical(loss * loss / 2, -loss * (1 + loss / 2) / root, 1 + loss)


def _where(condition: Array, if_true: Vertical, if_false: Vertical) -> Vertical:
    return Vertical(*(jnp.where(condition, *pair) for pair in zip(if_true, if_false)))


def _with_derivatives(q: Array, x: Array) -> Vertical:
    grazes = (jnp.abs(q) * x * x < _NEAR_GRAZING) & (q <= STIFF)
    root = jnp.sqrt(jnp.where(grazes, 1, jnp.abs(q)))
    half_sine, half_cosine = jnp.sin(root * x / 2), jnp.cos(root * x / 2)
    travelling = Vertical(-2 * half_sine**2, 2 * half_sine * half_cosine / root, jnp.ones_like(root))
    series = _power_series(jnp.where(grazes, q, 0), x, 7 if q.dtype.itemsize > 4 else 5)
    return _where(grazes, series, _where(q > 0, _evanescent(root, x, jnp.expm1), travelling))


def _within_half_a_cycle(q: Array, x: Array) -> Vertical:
    root = jnp.sqrt(jnp.where(q > 0, q, 1))
    series = _power_series(jnp.minimum(q, 0), x, 13 if q.dtype.itemsize > 4 else 8)
    return _where(q > 0, _evanescent(root, x, _expm1_by_doubling), series)


def _expm1_by_doubling(exponent: Array) -> Array:
    precise = exponent.dtype.itemsize > 4
    small = jnp.maximum(exponent, -38 if precise else -18) * 0.5**_DOUBLINGS
    value = jnp.zeros_like(small)
    for n in range(11 if precise else 5, 0, -1):
        value = (value + 1 / math.factorial(n)) * small
    for _ in range(_DOUBLINGS):
        value *= 2 + value
    return value


DIFFERENTIABLE = Maths(_with_derivatives, jnp.expm1)
# A CPU would call its library once for each lane, so the search uses arithmetic alone. It needs |x|√-q ≤ π.
QUICK = Maths(_within_half_a_cycle, _expm1_by_doubling)


def without_half_cycles(q: Array, x: Array, offset: float = 0.0) -> tuple[Array, Array]:
    """The whole half cycles in the layer's phase plus `offset` of them, and x without them. They only change signs."""
    per_x = jnp.sqrt(jnp.maximum(-q, 0)) * (1 / math.pi)
    whole = jnp.floor(per_x * x + offset)
    return whole, x - whole / jnp.where(whole > 0, per_x, 1)
