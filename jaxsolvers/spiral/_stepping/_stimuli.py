"""What is done to a medium from outside: pulses of current, and conduction block."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from ..._arguments import shaped
from ..._exceptions import InputError
from ..._status import Status, check, check_each, check_finite
from ...grid import Grid
from ._runge_kutta import Schedule


class Pulse(eqx.Module):
    """A current of `strength × region`, added to u_t from `start` for `duration`, and again every `period` if given.

    Each step gets exactly its share of the charge, so a pulse need not start or end with a step, and has derivatives
    with respect to its times.

    Args:
        region: A mask or weights, of `grid.shape`.
        strength: In u per unit time.
        duration: How long each pulse lasts. It must be positive, and at most `period`.
        start: When the first begins, on the run's clock.
        period: The time from one pulse to the next. By default there is only one.

    Raises:
        InputError: If an argument does not hold real numbers, or a time or the strength is not one number.
    """

    region: Array
    strength: Array
    start: Array
    duration: Array
    period: Array | None

    def __init__(
        self,
        region: ArrayLike,
        *,
        strength: ArrayLike,
        duration: ArrayLike,
        start: ArrayLike = 0.0,
        period: ArrayLike | None = None,
    ) -> None:
        self.region = shaped("region", region)
        self.strength = 1.0 * shaped("strength", strength, ())
        self.start = 1.0 * shaped("start", start, ())
        self.duration = 1.0 * shaped("duration", duration, ())
        self.period = None if period is None else 1.0 * shaped("period", period, ())


class Block(eqx.Module):
    """Conduction block: u is set to `value` in `region` at `time`.

    v is left alone, so a plane wave that is cut this way curls into a spiral. The step that holds `time` is split
    there, so the run has a derivative with respect to it. An output at that very time shows the state just before.

    Args:
        region: Of `grid.shape`: a mask, or weights from 0 to 1 that say how far u moves towards `value`.
        time: When it acts, on the run's clock.
        value: What u is set to.

    Raises:
        InputError: If an argument does not hold real numbers, or `time` or `value` is not one number.
    """

    region: Array
    time: Array
    value: Array

    def __init__(self, region: ArrayLike, *, time: ArrayLike, value: ArrayLike = 0.0) -> None:
        region = shaped("region", region)
        self.region = region if region.dtype.kind == "f" else region.astype(bool)
        self.time = 1.0 * shaped("time", time, ())
        self.value = 1.0 * shaped("value", value, ())


Stimuli = Sequence[Pulse | Block]


def checked_stimuli(grid: Grid, stimuli: Stimuli) -> Stimuli:
    if not isinstance(stimuli, list | tuple) or not all(isinstance(each, Pulse | Block) for each in stimuli):
        raise InputError(f"stimuli must be a list of Pulse and Block, not {stimuli!r}.")
    for number, stimulus in enumerate(stimuli):
        shaped(f"The region of stimuli[{number}]", stimulus.region, grid.shape)
    return tuple(stimuli)


def check_stimuli(stimuli: Stimuli) -> Status:
    status = Status()
    for number, stimulus in enumerate(stimuli):
        for name, value in vars(stimulus).items():
            if value is not None and value.dtype != bool:
                status &= check_finite(f"The {name} of stimuli[{number}]", value)
        if isinstance(stimulus, Pulse):
            duration = stimulus.duration
            period = jnp.inf if stimulus.period is None else stimulus.period
            message = f"The duration of stimuli[{number}] must be positive and within its period, not {{duration}}."
            status &= check(~((duration > 0) & (duration <= period)), message, duration=duration)
        elif stimulus.region.dtype != bool:
            message = f"The region of stimuli[{number}] must lie from 0 to 1, but is {{value}} at index {{index}}."
            status &= check_each((stimulus.region < 0) | (stimulus.region > 1), stimulus.region, message)
    return status


def mean_current(stimuli: Stimuli, schedule: Schedule, step: Array) -> Array | int:
    """The current of all pulses, averaged over one step."""
    # A step must end just where the next begins. Were the two rounded apart, charge would be lost between them, and
    # an edge of a pulse that fell there would count twice in a derivative, or not at all.
    ends = schedule.time(step + np.arange(2, dtype=np.int32))
    pulses = [each for each in stimuli if isinstance(each, Pulse)]
    return sum(pulse.strength * _time_on(pulse, ends) / schedule.dt * pulse.region for pulse in pulses)


def has_pulse_above(strength: Array, stimuli: Stimuli, ends: Array) -> Array:
    """Whether a pulse stronger than this is on at any moment between two times."""
    pulses = [each for each in stimuli if isinstance(each, Pulse)]
    are_on = [(jnp.abs(p.strength * p.region).max() > strength) & (_time_on(p, ends) > 0) for p in pulses]
    return jnp.array(are_on, bool).any()


class Blocks(NamedTuple):
    """The blocks of a run, and where they fall among its steps."""

    blocks: list[Block]
    steps: Array
    delays: Array  # From the start of those steps.

    @classmethod
    def of(cls, stimuli: Stimuli, schedule: Schedule) -> "Blocks | None":
        blocks = [each for each in stimuli if isinstance(each, Block)]
        if not blocks:
            return None
        times = jnp.stack([block.time for block in blocks])
        dt = schedule.dt
        # Rounding must not move a block that falls on a step's start into the step before, or out of the run.
        slack = 4 * jnp.finfo(dt.dtype).eps * jnp.maximum(jnp.abs(times), jnp.abs(schedule.start))
        steps = jnp.floor((times - schedule.start + jnp.minimum(slack, dt / 2)) / dt)
        delays = times - schedule.start - steps * dt
        return cls(blocks, steps, delays - lax.stop_gradient(jnp.minimum(delays, 0)))

    def applied(self, number: Array, u: Array) -> Array:
        """u after the block of this number, if there is one."""
        for index, block in enumerate(self.blocks):
            weight = (block.region * (number == index)).astype(u.dtype)
            u = (1 - weight) * u + weight * block.value
        return u


def _time_on(pulse: Pulse, ends: Array) -> Array:
    """For how long the pulse is on between two times."""
    elapsed = jnp.maximum(ends - pulse.start, 0)
    periods, phase = (jnp.zeros_like(ends), elapsed) if pulse.period is None else jnp.divmod(elapsed, pulse.period)
    return jnp.diff(periods)[0] * pulse.duration + jnp.diff(jnp.minimum(phase, pulse.duration))[0]
