"""Whether a step was accurate enough, and how long to make the next."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

# Errors are relative to how much the rise in pressure varies over the grid, but never to less than this share of the
# largest rise so far, or of that which a rejected step has shown to be coming.
_FLOOR = 0.05


class Trial(NamedTuple):
    """What a step shows of its own error."""

    start: Array
    end: Array
    error: Array  # The estimate, in the worst cell.
    change: Array  # The largest in any cell.
    rise: Array  # The largest since the start of the run.
    spread: Array  # Of the rise, from the lowest cell to the highest.
    rounding: Array  # Of the pressure.
    early_swings: Array  # How far each control moved before the step first looked at it,
    late_swings: Array  # and how far after that.


class StepSize(NamedTuple):
    """The memory of the step size controller."""

    dt: Array  # To try next.
    peak: Array  # The largest rise so far.
    coming_rate: Array  # Of change, over a rejected step,
    coming_end: Array  # and when that step would have ended.
    swings: Array  # The most that each control has moved in any step.

    @classmethod
    def initial(cls, start: Array, controls: int) -> "StepSize":
        """The first step tries to go all the way."""
        zero = jnp.zeros_like(start)
        return cls(zero + jnp.inf, zero, zero, start, jnp.zeros(controls, start.dtype))

    def excess(self, trial: Trial, tolerance: Array) -> Array:
        """The step's error, over the most that it may have."""
        # A pressure that starts from rest has no size yet to be compared with.
        scale = jnp.maximum(trial.spread, _FLOOR * jnp.maximum(jnp.maximum(self.peak, trial.rise), self._coming(trial)))
        allowed = tolerance * scale + trial.rounding
        excess = trial.error / jnp.where(allowed > 0, allowed, 1)
        # The estimate knows nothing of a rate that has died away by the time that the step first looks at it.
        is_unseen = trial.early_swings > 2 * trial.late_swings + _FLOOR * tolerance * self.swings
        return jnp.where(is_unseen.any(), jnp.maximum(excess, 16), excess)

    def after(self, trial: Trial, excess: Array, accepted: Array) -> "StepSize":
        """The controller after this trial. The estimate grows as the square of the step."""
        dt = trial.end - trial.start
        factor = jnp.clip(0.85 / jnp.sqrt(excess), 0.02, 4)
        # A step that was cut short, at an event or a reported time, says nothing against a longer one.
        is_cut_short = accepted & (dt < self.dt) & (factor > 1)
        next_dt = jnp.where(is_cut_short, jnp.maximum(self.dt, dt * factor), dt * factor)
        shows_more = ~accepted & (trial.change > self.coming_rate * jnp.maximum(self.coming_end - trial.start, 0))
        swings = trial.early_swings + trial.late_swings
        return StepSize(
            dt=next_dt,
            peak=jnp.where(accepted, jnp.maximum(self.peak, trial.rise), self.peak),
            coming_rate=jnp.where(shows_more, trial.change / dt, self.coming_rate),
            coming_end=jnp.where(shows_more, trial.end, self.coming_end),
            swings=jnp.maximum(self.swings, jnp.where(jnp.isfinite(swings), swings, 0)),
        )

    def _coming(self, trial: Trial) -> Array:
        return self.coming_rate * jnp.maximum(self.coming_end - trial.end, 0)
