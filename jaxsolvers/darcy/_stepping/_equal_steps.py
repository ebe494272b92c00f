"""A given number of equal steps from each reported time to the next."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..._loops import checkpointed_scan, padded_checkpointed_scan, rematerialised
from ..._status import Status
from .._flow import Fields
from .._solver._accuracy import Accuracy
from .._solver._implicit import KEEP_SOLUTIONS
from ._step import Reservoir, State, earliest

# A state, and the length of the step to it. That is infinite at first, which makes BDF2 begin with backward Euler.
_Carry = tuple[State, Array]


def march_equally(
    reservoir: Reservoir, start: Array, times: Array, accuracy: Accuracy, substeps: int, theta: float | None
) -> tuple[Fields, Status]:
    """The fields of `Flow` at each time, and the status."""

    def interval(carry: _Carry, this: tuple[Array, Array]) -> tuple[_Carry, Fields]:
        end, dt = this[0], this[1] / substeps

        def advance(carry: _Carry, left: Array) -> tuple[_Carry, Any]:
            state, last_dt = carry
            time = end - left.astype(dt.dtype) * dt
            if theta is None:
                ratio = dt / last_dt
                carried = ratio**2 / (1 + 2 * ratio) * state.change
                effective_dt = dt * (1 + ratio) / (1 + 2 * ratio)
                state, report, status = reservoir.step(state.rise, time, effective_dt, accuracy, carried=carried)
            else:
                state, report, status = reservoir.theta_step(state.rise, time, dt, theta, accuracy)
            return (state, dt), (report.iterations, report.residual, status)

        def idle(carry: _Carry, left: Array) -> tuple[_Carry, Any]:
            # A status of zeros is one that has not failed.
            return carry, jax.tree.map(jnp.zeros_like, jax.eval_shape(advance, carry, left)[1])

        @functools.partial(rematerialised, policy=KEEP_SOLUTIONS)
        def substep(counted: tuple[_Carry, Array]) -> tuple[tuple[_Carry, Array], Any]:
            carry, report = advance(*counted) if segment == 1 else lax.cond(counted[1] >= 0, advance, idle, *counted)
            return (carry, counted[1] - 1), report

        # Segments cost a gradient one more solve for each step, which a few steps are not worth.
        segment = math.isqrt(substeps)
        counted = carry, jnp.int32(substeps - 1)
        march = (
            checkpointed_scan(substep, counted, substeps, 0)
            if segment == 1
            else padded_checkpointed_scan(substep, counted, substeps, segment)
        )
        (carry, _), (iterations, residuals, statuses) = march
        fields = rematerialised(Reservoir.observe)(reservoir, carry[0], end)
        effort = {"steps": jnp.int32(substeps), "iterations": iterations.max(), "residual": residuals.max()}
        return carry, fields | effort | {"status": statuses}

    first = reservoir.at_rest(times[0]), jnp.array(jnp.inf, times.dtype)
    fields = lax.scan(interval, first, (times, jnp.diff(times, prepend=start)))[1]
    statuses = fields.pop("status")
    return fields, earliest(statuses, axes=2)
