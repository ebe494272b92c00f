"""The search for an instability that the reaction keeps finite.

The reaction and the diffusion can be unstable together, though each is stable alone. The sum of their rates is too
harsh a test, since the stiffest nodes may be few. So where it fails, one step is compared with two half steps.
A small difference is an instability that has only begun, and taking the next steps in parts ends it.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..._arguments import constant
from .._equation._diffusion import fastest_decay
from .._equation._medium import Medium
from .._equation._reactions import Pair
from .._equation._right_side import Equation, fastest_reaction
from .._equation._sheet import Sheet
from ._runge_kutta import Schedule
from ._step import Progress, integrate

_WORST_STEP = 0.05  # The error of one step, as a share of the fields. That of an unstable one is 0.1 to 1.
# Above this, steps are taken in parts. It lies above each method's own error at a resolved front.
_STRAINED_STEP = {"euler": 1e-2, "midpoint": 3e-3, "rk3": 1e-3, "rk4": 1e-3}


class Inspector:
    """Looks at a run's state. Notes whether it is strained, and the first that is unstable."""

    def __init__(self, medium: Medium, sheet: Sheet, schedule: Schedule) -> None:
        medium, self.schedule = constant((medium, schedule))
        self.equation = Equation(medium, sheet)
        self.decay = fastest_decay(medium)

    def __call__(self, progress: Progress, steps: Array, is_due: Array) -> Progress:
        state = lax.stop_gradient(progress.state)
        known = progress.limit, progress.is_strained
        limit, is_strained = lax.cond(is_due, lambda: self._verdict(state, steps), lambda: known)
        limit = jnp.where(progress.limit < jnp.inf, progress.limit, lax.stop_gradient(limit))
        return progress._replace(limit=limit, is_strained=is_strained)

    def _verdict(self, state: Pair, steps: Array) -> tuple[Array, Array]:
        """The longest step that is surely stable, if dt is unstable, or else infinity; and whether dt is strained."""
        equation, dt = self.equation, self.schedule.dt
        stiffest = jnp.where(equation.alive(), fastest_reaction(equation.medium.reaction, state), 0).max()
        limit = self.schedule.stability_limit / (self.decay + stiffest)
        error = lax.cond(dt > limit, lambda: self._step_error(state, steps), lambda: jnp.zeros_like(dt))
        is_strained = error > _STRAINED_STEP[self.schedule.method]
        return jnp.where(error < _WORST_STEP, jnp.inf, limit).astype(dt.dtype), is_strained

    def _step_error(self, state: Pair, steps: Array) -> Array:
        schedule = self.schedule

        # A loop, so that the step is compiled once: the whole step, then the first half, then the second.
        def advance(last: Pair, turn: Array) -> tuple[Pair, Array]:
            start = jax.tree.map(lambda first, latest: jnp.where(turn == 1, first, latest), state, last)
            dt = jnp.where(turn == 0, schedule.dt, schedule.dt / 2)
            time = schedule.time(steps) + jnp.where(turn == 2, dt, 0)
            new = integrate(self.equation, schedule.method, start, time, dt)
            return new, jnp.stack(new)

        whole, _, halved = lax.scan(advance, state, jnp.arange(3))[1]
        return jnp.abs(whole - halved).max() / jnp.abs(jnp.stack(state)).max(initial=1e-30)
