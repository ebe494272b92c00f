"""Whether an instability has swamped a run's derivative.

An unstable flow multiplies an infinitesimal change without bound, while a finite change soon stops growing. The exact
derivative then says nothing about any change that matters. So the run is repeated from two starts, one nudged by a hair
and one by a visible amount, and the responses are compared.
"""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._exceptions import ConvergenceError
from .._status import Status, check
from ._gas import EquationOfState, sound_speed_squared
from ._state import State

FEWEST_STEPS = 64  # A shorter run gives an instability too little time to be worth compiling the check.
_HAIR = {"float32": 1e-5, "float64": 1e-11}  # Well above the rounding of a long run.
_VISIBLE = 1e-3
_MOST_EXCESS = 4


def find_excess(start: State, end: State, eos: EquationOfState, rerun: Callable[[State, Array], State]) -> Array:
    """How much more the run from `start` to `end` responds to a tiny change than to a visible one, in proportion.

    `rerun(state, wanted)` is the end of the same run from another start. It takes no steps unless `wanted`.
    """
    dtype = start.density.dtype
    x, y = ((jnp.arange(count, dtype=dtype) + 0.5) * (2 * np.pi / count) for count in start.grid.shape)
    # Smooth, as most parameters' effects are, and with no symmetry that could hide an instability.
    pattern = 1 + 0.5 * jnp.sin(x + 1)[:, None] + 0.5 * jnp.sin(y + 2)[None, :]

    def respond(wanted: Array, nudge: Array) -> tuple[Array, Array]:
        nudged = dataclasses.replace(start, density=start.density * (1 + nudge * pattern))
        gain = _distance(rerun(nudged, wanted), end, eos) / nudge
        return gain > _MOST_EXCESS, gain

    # A scan compiles the run once, and lets a flow that is plainly stable skip the second repeat.
    _, gains = lax.scan(respond, jnp.array(True), jnp.array([_HAIR[dtype.name], _VISIBLE], dtype))
    tiny, visible = gains
    return tiny / jnp.maximum(visible, 1)


def check_excess(excess: Array, step: Array) -> Status:
    message = (
        "An instability swamps the derivative of this run: by step {step}, the flow responds {excess} times as "
        "strongly to a tiny change as to one of 0.1 %. Differentiate a shorter run or a coarser mesh."
    )
    return check(excess > _MOST_EXCESS, message, error=ConvergenceError, step=step, excess=jnp.round(excess))


def _distance(state: State, reference: State, eos: EquationOfState) -> Array:
    """The mean relative difference. Unlike a maximum, it grows only in proportion as a shock shifts."""
    sound = sound_speed_squared(eos, reference.density, reference.energy)
    speed = jnp.sqrt(abs(sound).mean() + (reference.x_velocity**2 + reference.y_velocity**2).mean())
    slip = abs(state.x_velocity - reference.x_velocity) + abs(state.y_velocity - reference.y_velocity)
    compression = abs(state.density - reference.density)
    return compression.mean() / reference.density.mean() + slip.mean() / jnp.where(speed > 0, speed, 1)
