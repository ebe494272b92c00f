"""What is done to a medium from outside: pulses of current, and conduction block."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from .._arguments import shaped
from .._exceptions import InputError
from .._status import Status, check, check_finite
from ..grid import Grid


class Pulse(eqx.Module):
    """A current of `strength × region`, added to u_t from `start` for `duration`, and again every `period` if given.

    `region` is an array over the grid: a mask, or weights. Each step gets exactly its share of the charge, so a
    pulse need not start or end with a step, and has derivatives with respect to its times.
    """

    region: Any
    strength: Any
    start: Any
    duration: Any
    period: Any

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
    """Conduction block: u is set to `value` in the mask `region`, at the start of the step nearest to `time`.

    v is left alone, so a plane wave that is cut this way curls into a spiral.
    """

    region: Any
    time: Any
    value: Any

    def __init__(self, region: ArrayLike, *, time: ArrayLike, value: ArrayLike = 0.0) -> None:
        self.region = shaped("region", region).astype(bool)
        self.time = 1.0 * shaped("time", time, ())
        self.value = 1.0 * shaped("value", value, ())


Stimuli = Sequence[Pulse | Block]


def checked_stimuli(grid: Grid, stimuli: Any) -> Stimuli:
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
            duration, period = stimulus.duration, jnp.inf if stimulus.period is None else stimulus.period
            message = f"The duration of stimuli[{number}] must be positive and within its period, not {{duration}}."
            status &= check(~((duration > 0) & (duration <= period)), message, duration=duration)
    return status


def mean_current(stimuli: Stimuli, time: Array, dt: Array) -> Any:
    """The current of all pulses, averaged over the step that starts at `time`."""
    pulses = [each for each in stimuli if isinstance(each, Pulse)]
    return sum(pulse.strength * _time_on(pulse, time, dt) / dt * pulse.region for pulse in pulses)


def blocked(stimuli: Stimuli, u: Array, step: Array, start: Array, dt: Array) -> Array:
    """u after any blocks that fall on this step, of a run that set out at `start`."""
    for block in stimuli:
        if isinstance(block, Block):
            u = jnp.where(block.region & (jnp.floor((block.time - start) / dt + 0.5) == step), block.value, u)
    return u


def _time_on(pulse: Pulse, time: Array, dt: Array) -> Array:
    def progress(time: Array) -> tuple[Any, Array]:
        """How many periods have passed, and for how long the pulse has been on in this one."""
        elapsed = jnp.maximum(time - pulse.start, 0)
        periods, phase = (0, elapsed) if pulse.period is None else jnp.divmod(elapsed, pulse.period)
        return periods, jnp.minimum(phase, pulse.duration)

    (periods_before, before), (periods_after, after) = progress(time), progress(time + dt)
    return (periods_after - periods_before) * pulse.duration + (after - before)
