"""Explicit Runge-Kutta steps, their stability, and loops over them whose gradients fit in memory."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._exceptions import InputError
from .._status import Status, check, check_each
from ._diffusion import fastest_decay
from ._equation import fastest_reaction, react
from ._inputs import float_type, shaped, whole, with_dtype
from ._medium import Medium, check_finite, check_medium

Method = Literal["euler", "midpoint", "rk3", "rk4"]


class _Tableau(NamedTuple):
    """A method in which each stage follows the slope of the one before, so that only one slope is kept."""

    times: tuple[float, ...]
    weights: tuple[float, ...]
    reach: float  # A decay is stable up to this rate × dt.


_TABLEAUS = {
    "euler": _Tableau((0,), (1,), 2.0),
    "midpoint": _Tableau((0, 1 / 2), (0, 1), 2.0),
    "rk3": _Tableau((0, 1 / 3, 2 / 3), (1 / 4, 0, 3 / 4), 2.512),
    "rk4": _Tableau((0, 1 / 2, 1 / 2, 1), (1 / 6, 1 / 3, 1 / 3, 1 / 6), 2.785),
}


class Schedule(eqx.Module):
    """When a run starts, how it steps, and when it records."""

    start: Any
    dt: Any
    steps: int = eqx.field(static=True)
    every: int = eqx.field(static=True)
    method: Method = eqx.field(static=True)

    @classmethod
    def of(cls, start_time: Any, dt: Any, steps: Any, every: Any, method: Any) -> "Schedule":
        steps = whole("steps", steps, 0)
        every = max(steps, 1) if every is None else whole("every", every, 1)
        if steps % every:
            raise InputError(f"steps ({steps}) must be a multiple of every ({every}).")
        if method not in _TABLEAUS:
            raise InputError(f"method must be one of {tuple(_TABLEAUS)}, not {method!r}.")
        return cls(1.0 * shaped("start_time", start_time, ()), 1.0 * shaped("dt", dt, ()), steps, every, method)

    @property
    def reach(self) -> float:
        # The limit itself is allowed, however it was rounded.
        return _TABLEAUS[self.method].reach * (1 + 1e-6)

    def time(self, step: Array) -> Array:
        return self.start + step.astype(self.dt.dtype) * self.dt

    def output_times(self) -> Array:
        return self.time(jnp.arange(0, self.steps + 1, self.every))


@eqx.filter_jit
def check_start(medium: Medium, state: Array, schedule: Schedule) -> Status:
    """Whether a run can set out: sound values, and a time step that is stable there."""
    # XLA would be slow to fold these checks, if the state were a constant of the caller's program.
    state = lax.optimization_barrier(state.astype(float_type(state)))
    medium, schedule = with_dtype((medium, schedule), state.dtype)
    medium, schedule, state = jax.tree.map(
        lambda x: lax.stop_gradient(x) if isinstance(x, Array) else x, (medium, schedule, state)
    )
    dt, reach, pair = schedule.dt, _TABLEAUS[schedule.method].reach, (state[0], state[1])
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
        status &= check(dt * rate > schedule.reach, message, dt=dt, limit=reach / rate)
    return status


def runge_kutta(schedule: Schedule, slope: Callable[[Any, Array], Any], state: Any, time: Array) -> Any:
    """The mean slope over one step of the pytree `state`, whose rate of change is `slope(state, time)`."""
    times, weights, _ = _TABLEAUS[schedule.method]
    if len(times) == 1:
        return slope(state, time)

    def stage(carry: Any, coefficients: Any) -> tuple[Any, None]:
        last, mean = carry
        lead, weight = coefficients[0] * schedule.dt, coefficients[1]
        # Left alone, XLA fuses the stages, and computes each again for every neighbour in the next.
        new = slope(lax.optimization_barrier(moved(state, lead, last)), time + lead)
        return (new, moved(mean, weight, new)), None

    zero = jax.tree.map(jnp.zeros_like, state)
    coefficients = np.array([times, weights], schedule.dt.dtype).T
    # A loop compiles several times as fast, but on a GPU its own launches would cost as much as the stages.
    return lax.scan(stage, (zero, zero), coefficients, unroll=jax.default_backend() != "cpu")[0][1]


def moved(state: Any, duration: Array, slope: Any) -> Any:
    return jax.tree.map(lambda value, rate: value + duration * rate, state, slope)


def march(
    schedule: Schedule, step: Callable[[Any, Array], Any], record: Callable[[Any], Any], start: Any
) -> tuple[Any, Any]:
    """Apply `step(carry, number)` throughout the schedule. Return the last carry, and the stacked records.

    A gradient keeps the carry at the start of each leg of about √steps steps, and at each step of one leg.
    """
    leg = math.isqrt(schedule.steps) + 1
    # An Euler step cannot overwrite its input. On a GPU two in a row swap their buffers, where one would copy.
    unroll = 2 if schedule.method == "euler" and jax.default_backend() != "cpu" else 1

    @_forgetful
    def one_step(carry: Any) -> tuple[Any, None]:
        number, state = carry
        return (number + 1, step(state, number)), None

    def one_output(carry: Any) -> tuple[Any, Any]:
        carry, _ = _in_legs(one_step, carry, schedule.every, leg, unroll)
        return carry, _forgetful(record)(carry[1])

    outputs = schedule.steps // schedule.every
    (_, last), records = _in_legs(one_output, (np.int32(0), start), outputs, leg // schedule.every, unroll=1)
    return last, jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest]), record(start), records)


_forgetful = functools.partial(jax.checkpoint, prevent_cse=False)


def _in_legs(body: Callable[[Any], Any], carry: Any, count: int, leg: int, unroll: int) -> tuple[Any, Any]:
    """Scan `body` `count` times, in checkpointed legs of about `leg`. If `leg` is 0, the body has legs of its own."""

    def scan(function: Callable[[Any], Any], length: int, unroll: int) -> Callable[[Any], Any]:
        return lambda carry: lax.scan(lambda carry, _: function(carry), carry, length=length, unroll=unroll)

    if leg == 0 or count == 0:
        return scan(body, count, unroll)(carry)
    # A remainder, of the count or of the unrolling, has to be compiled apart.
    lengths = range(leg // 2 + 1, min(2 * leg, count) + 1)
    length = min(lengths, key=lambda n: (count % n > 0, n % unroll, abs(n - leg)), default=count)
    carry, records = scan(_forgetful(scan(body, length, unroll)), count // length, 1)(carry)
    records = jax.tree.map(lambda x: x.reshape(x.shape[0] * length, *x.shape[2:]), records)
    if count % length:
        carry, rest = _forgetful(scan(body, count % length, unroll))(carry)
        records = jax.tree.map(lambda *parts: jnp.concatenate(parts), records, rest)
    return carry, records
