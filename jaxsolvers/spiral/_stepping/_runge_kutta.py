"""Explicit Runge-Kutta steps, their stability, and the loop over them."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from ..._arguments import constant, float_type, one_of, shaped, whole
from ..._exceptions import InputError
from ..._loops import checkpointed_scan, rarely, rematerialised
from ..._status import Status, check, check_each, check_finite
from .._equation._diffusion import fastest_decay
from .._equation._inputs import with_dtype
from .._equation._medium import Medium, check_medium
from .._equation._right_side import fastest_reaction, react

Method = Literal["euler", "midpoint", "rk3", "rk4"]
T = TypeVar("T")

_INSPECTION = 16  # Steps between looks at the state. An instability takes more than these to grow and to die again.


class _Tableau(NamedTuple):
    """A method in which each stage follows the slope of the one before, so that only one slope is kept."""

    times: tuple[float, ...]
    weights: tuple[float, ...]
    stability_limit: float  # A decay is stable up to this rate × dt.


_TABLEAUS = {
    "euler": _Tableau((0,), (1,), 2.0),
    "midpoint": _Tableau((0, 1 / 2), (0, 1), 2.0),
    "rk3": _Tableau((0, 1 / 3, 2 / 3), (1 / 4, 0, 3 / 4), 2.512),
    "rk4": _Tableau((0, 1 / 2, 1 / 2, 1), (1 / 6, 1 / 3, 1 / 3, 1 / 6), 2.785),
}


class Schedule(eqx.Module):
    """When a run starts, how it steps, and when it records."""

    start: Array
    dt: Array
    steps: int = eqx.field(static=True)
    every: int = eqx.field(static=True)
    method: Method = eqx.field(static=True)

    @classmethod
    def of(cls, start_time: ArrayLike, dt: ArrayLike, steps: int, every: int | None, method: Method) -> "Schedule":
        steps = whole("steps", steps, 0)
        every = max(steps, 1) if every is None else whole("every", every, 1)
        if steps % every:
            raise InputError(f"steps ({steps}) must be a multiple of every ({every}).")
        one_of("method", method, _TABLEAUS)
        return cls(1.0 * shaped("start_time", start_time, ()), 1.0 * shaped("dt", dt, ()), steps, every, method)

    @property
    def stability_limit(self) -> float:
        # The limit itself is allowed, however it was rounded.
        return _TABLEAUS[self.method].stability_limit * (1 + 1e-6)

    def time(self, step: Array) -> Array:
        return self.start + step.astype(self.dt.dtype) * self.dt

    def output_times(self) -> Array:
        return self.time(jnp.arange(0, self.steps + 1, self.every))


@eqx.filter_jit
def check_start(medium: Medium, state: Array, schedule: Schedule) -> Status:
    """Whether a run can set out: sound values, and a time step that is stable there."""
    # XLA would be slow to fold these checks, if the state were a constant of the caller's program.
    state = lax.optimization_barrier(state.astype(float_type(state)))
    medium, schedule, state = constant((*with_dtype((medium, schedule), state.dtype), state))
    dt, pair = schedule.dt, (state[0], state[1])
    stability_limit = _TABLEAUS[schedule.method].stability_limit
    status = check_medium(medium) & check_finite("state", state) & check_finite("start_time", schedule.start)
    status &= check(~((dt > 0) & (dt < jnp.inf)), "dt must be positive and finite, not {dt}.", dt=dt)
    alive = True if medium.tissue is None else medium.tissue
    reaction = jnp.stack(react(medium.reaction, *pair), axis=-1)
    message = "The reaction must be finite, but gives {value} at node {index} of the state. Check its parameters."
    status &= check_each(alive & ~jnp.isfinite(reaction).all(-1), reaction, message)
    limits = {
        f"{medium.laplacian} diffusion on this grid": fastest_decay(medium),
        "the reaction in this state": jnp.where(alive, fastest_reaction(medium.reaction, pair), 0).max(),
    }
    for cause, rate in limits.items():
        message = f"dt = {{dt}} is unstable: with method={schedule.method!r}, {cause} needs dt ≤ {{limit}}."
        status &= check(dt * rate > schedule.stability_limit, message, dt=dt, limit=stability_limit / rate)
    return status


def runge_kutta(method: Method, slope: Callable[[T, Array], T], state: T, time: Array, dt: Array) -> T:
    """The mean slope over one step of the pytree `state`, whose rate of change is `slope(state, time)`."""
    times, weights, _ = _TABLEAUS[method]
    if len(times) == 1:
        return slope(state, time)

    def stage(carry: tuple[T, T], coefficients: np.ndarray) -> tuple[tuple[T, T], None]:
        last, mean = carry
        lead = coefficients[0] * dt
        weight = coefficients[1]
        # Left alone, XLA fuses the stages, and computes each again for every neighbour in the next.
        new = slope(lax.optimization_barrier(moved(state, lead, last)), time + lead)
        return (new, moved(mean, weight, new)), None

    zero = jax.tree.map(jnp.zeros_like, state)
    coefficients = np.array([times, weights], dt.dtype).T
    # A loop compiles several times as fast, but on a GPU its own launches would cost as much as the stages.
    return lax.scan(stage, (zero, zero), coefficients, unroll=jax.default_backend() != "cpu")[0][1]


def moved(state: T, duration: Array, slope: T) -> T:
    return jax.tree.map(lambda value, rate: value + duration * rate, state, slope)


class Substepping(NamedTuple):
    """What a march does besides its plain steps."""

    inspect: Callable[[Any, Array, Array], Any]  # Of the carry, the steps so far, and whether a look is due.
    is_needed: Callable[[Any, Array, int], Array]  # Of the carry, a step's number and a count of steps from there.
    step: Callable[[Any, Array], Any]  # Taken in place of the plain ones, if it is needed for any of them.


def march(
    schedule: Schedule,
    step: Callable[[T, Array], T],
    record: Callable[[T], dict[str, Any]],
    start: T,
    substepping: Substepping | None = None,
) -> tuple[T, dict[str, Any]]:
    """Apply `step(carry, number)` throughout the schedule. Return the last carry, and the stacked records.

    An inspection is due every few steps and at the end. A gradient keeps the carry at the start of each segment of
    about √steps steps, and at each step of one segment.
    """
    segment = math.isqrt(schedule.steps) + 1
    # An Euler step cannot overwrite its input. On a GPU two in a row swap their buffers, where one would copy.
    unroll = 2 if schedule.method == "euler" and jax.default_backend() != "cpu" else 1

    def repeated(step: Callable[[Any, Array], Any], count: int, segment: int, unroll: int) -> Callable[[Any], Any]:
        one_step = rematerialised(lambda carry: ((carry[0] + 1, step(carry[1], carry[0])), None))
        return lambda carry: checkpointed_scan(one_step, carry, count, segment, unroll=unroll)[0]

    # A branch at every step would stall a GPU, so steps run in bursts that fill the time between outputs.
    burst = max(n for n in range(1, min(_INSPECTION, segment) + 1) if schedule.every % n == 0)

    def one_burst(carry: Any) -> tuple[Any, None]:
        assert substepping is not None
        # A loop inside the branch would copy the fields on its way in and out.
        divided = repeated(substepping.step, burst, 0, 1)
        plain = repeated(step, burst, 0, burst if unroll > 1 else 1)
        number, state = rarely(substepping.is_needed(carry[1], carry[0], burst), divided, plain, carry)
        is_due = (number % _INSPECTION < burst) | (number == schedule.steps)
        return (number, substepping.inspect(state, number, is_due)), None

    def one_output(carry: Any) -> tuple[Any, Any]:
        if substepping is None:
            carry = repeated(step, schedule.every, segment, unroll)(carry)
        else:
            carry, _ = checkpointed_scan(one_burst, carry, schedule.every // burst, segment // burst)
        return carry, rematerialised(record)(carry[1])

    outputs = schedule.steps // schedule.every
    (_, last), records = checkpointed_scan(one_output, (np.int32(0), start), outputs, segment // schedule.every)
    return last, jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest]), record(start), records)
