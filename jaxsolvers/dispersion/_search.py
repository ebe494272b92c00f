"""Finding a mode's phase speed, in plain JAX or as a kernel with a period in each lane.

Each trial speed gives the exact number of modes below it, so modes cannot hide however close together they lie. Trials
step upwards until the mode is passed, and then close in on it.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._backend import Engine
from .._kernels import Buffer, Lanes, lanes_for, launch, loop
from ._layers import Column, Layer
from ._wave import Counting, Trial, Wave

# A mode whose group speed is negative counts as -1, so bisection alone could pass it and its partner. Steps part them.
_STEP = 1.08
_FIRST_TRIAL = 0.85  # Of the least speed in the column.
_MOST_TRIALS = 1000
_TRIALS_TO_HALVE = 4  # If interpolation has not halved the bracket in so many, bisection does.


class _End(NamedTuple):
    """One end of the bracket."""

    speed: Array
    zeros: Array  # Of the secular function, below this speed.
    modes: Array  # The same, but with -1 for each whose group speed is negative.
    weight: Array  # The size of the secular function, lessened while this end stays put.


class _Bracket(NamedTuple):
    low: _End
    high: _End  # Infinite until the mode has been passed.
    last_was_low: Array
    old_width: Array  # When it was last halved.
    stalls: Array  # Trials since then.


class _Problem(NamedTuple):
    wave: Wave
    mode: Array
    period: Array
    layer: Callable[[Array], Layer]  # By its number.
    layers: Array  # How many lie on the half-space.
    water: Layer
    slowest: Array
    anywhere: Callable[[Array], Array]  # Whether a condition holds for any of the periods that run together.


def phase_speeds(wave: Wave, engine: Engine, mode: Array, periods: Array, column: Column) -> Array:
    """The mode's speed at each period, or NaN where it does not exist."""
    solid, water = column
    is_felt = (solid.thickness > 0).at[-1].set(True)
    slowest = jnp.minimum(solid.vs.min(where=is_felt, initial=jnp.inf), water.vp)
    mode, layers = jnp.asarray(mode, np.float32), len(solid.vs) - 1
    if engine == "xla":

        def layer(number: Array) -> Layer:
            return Layer(*(values[number] for values in solid))

        return _search(_Problem(wave, mode, periods, layer, jnp.int32(layers), water, slowest, jnp.any))
    lanes = lanes_for(engine, periods.dtype)
    inputs = mode, periods, len(periods), solid, layers, water, slowest
    speeds = jax.ShapeDtypeStruct(periods.shape, periods.dtype)
    return launch(_Kernel(wave), inputs, speeds, programs=-(-len(periods) // lanes), lanes=lanes, name=wave.name)


@dataclasses.dataclass(frozen=True)
class _Kernel:
    wave: Wave

    def __call__(self, lanes: Lanes, inputs: tuple, speeds: Buffer) -> None:
        mode, periods, count, solid, layers, water, slowest = inputs
        at = lanes.program * lanes.count + lanes.lane

        def layer(number: Array) -> Layer:
            return Layer(*(lanes.load(values, number) for values in solid))

        mode, water, slowest = jax.tree.map(lambda number: lanes.load(number, 0), (mode, water, slowest))
        period = lanes.load(periods, jnp.minimum(at, count - 1))
        speed = _search(_Problem(self.wave, mode, period, layer, layers, water, slowest, lanes.any))
        lanes.store(speeds, at, speed, at < count)


def _search(problem: _Problem) -> Array:
    fastest, zero = problem.layer(problem.layers).vs, jnp.zeros_like(problem.period)
    tolerance = 2 * float(jnp.finfo(zero.dtype).eps)
    none = zero.astype(np.float32)

    def is_open(bracket: _Bracket) -> Array:
        low, high = bracket.low.speed, bracket.high.speed
        return (low < fastest) & (high - low > 2 * tolerance * low)

    def goes_on(carry: tuple[Array, _Bracket]) -> Array:
        return problem.anywhere(is_open(carry[1])) & (carry[0] < _MOST_TRIALS)

    def try_once(carry: tuple[Array, _Bracket]) -> tuple[Array, _Bracket]:
        trials, bracket = carry
        step = jnp.maximum(_STEP * bracket.low.speed, _FIRST_TRIAL * problem.slowest)
        speed = jnp.where(bracket.high.speed < np.inf, _within(bracket, tolerance), jnp.minimum(step, fastest))
        narrowed = _narrowed(bracket, problem.mode, speed, *_evaluate(problem, speed))
        return trials + 1, jax.tree.map(functools.partial(jnp.where, is_open(bracket)), narrowed, bracket)

    low, high = _End(zero, none, none, zero), _End(zero + np.inf, none, none, zero)
    _, found = lax.while_loop(goes_on, try_once, (jnp.int32(0), _Bracket(low, high, zero > 0, high.speed, none)))
    # At the half-space's own speed, the secular function would have no derivative.
    speed = jnp.minimum((found.low.speed + found.high.speed) / 2, fastest * (1 - tolerance))
    return jnp.where(found.high.speed < np.inf, speed, np.nan)


def _evaluate(problem: _Problem, speed: Array) -> tuple[Array, Array]:
    """The count of the modes below a speed, and the size of the secular function."""
    wave, trial = problem.wave, Trial.of(speed, problem.period)

    def across(number: Array, below: Counting) -> Counting:
        layer = problem.layer(problem.layers - 1 - number)
        return wave.count_across(trial, layer, below, problem.mode, problem.anywhere)

    state = wave.half_space(trial, problem.layer(problem.layers))
    top = loop(problem.layers, across, Counting(state, jnp.ones_like(speed), jnp.zeros_like(speed)))
    further, secular = wave.count_at_surface(trial, problem.water, top.state)
    return (top.modes + further).astype(np.float32), jnp.abs(secular) * top.scale


def _within(bracket: _Bracket, tolerance: float) -> Array:
    """By false position if the bracket holds one zero, and otherwise by bisection."""
    low, high = bracket.low, bracket.high
    share = low.weight / (low.weight + high.weight)
    is_simple = (high.zeros - low.zeros == 1) & (low.speed > 0) & (share >= 0) & (bracket.stalls < _TRIALS_TO_HALVE)
    speed = low.speed + (high.speed - low.speed) * jnp.where(is_simple, share, 0.5)
    return jnp.clip(speed, low.speed * (1 + tolerance), high.speed * (1 - tolerance))


def _narrowed(bracket: _Bracket, mode: Array, speed: Array, count: Array, size: Array) -> _Bracket:
    new = _End(speed, bracket.low.zeros + jnp.abs(count - bracket.low.modes), count, size)
    is_low = new.zeros <= mode
    # Anderson and Björck's rule keeps false position from creeping up on the zero from one side.
    progress = 1 - size / jnp.where(is_low, bracket.low.weight, bracket.high.weight)
    factor = jnp.where(is_low == bracket.last_was_low, jnp.where(progress > 0, progress, 0.5), 1)
    low, high = (
        jax.tree.map(functools.partial(jnp.where, is_replaced), new, end._replace(weight=factor * end.weight))
        for is_replaced, end in ((is_low, bracket.low), (~is_low, bracket.high))
    )
    width = high.speed - low.speed
    has_halved = width <= 0.51 * bracket.old_width
    stalls = jnp.where(has_halved, 0, bracket.stalls + 1)
    return _Bracket(low, high, is_low, jnp.where(has_halved, width, bracket.old_width), stalls)
