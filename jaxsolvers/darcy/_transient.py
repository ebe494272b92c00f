"""Flow that changes with time."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from .._arguments import scalar, whole
from .._exceptions import InputError
from .._loops import forgetful, in_equal_legs, in_legs
from .._status import Status, check_each, check_finite, enforce
from ..boundaries._conditions import Faces, as_pytree
from ..grid import Grid
from ._flow import Flow, measure
from ._linear import KEEP_SOLUTIONS, Accuracy
from ._model import Model, Options, Permeability, along, assemble, on_cells
from ._network import Network


def transient(
    grid: Grid,
    permeability: Permeability,
    faces: Faces,
    pressure: ArrayLike,
    times: ArrayLike,
    *,
    storage: ArrayLike,
    start_time: ArrayLike = 0.0,
    substeps: int = 1,
    theta: float | None = None,
    rtol: float | None = None,
    max_iterations: int = 500,
    devices: Sequence[Any] | None = None,
    throw: bool = True,
    **options: Unpack[Options],
) -> Flow:
    """Solve storage dp/dt + div q = source, and return the flow at each of `times`. Any step is stable.

    The other arguments are those of `steady`. The faces' values, `source`, `active`, `fixed`, `fixed_pressure` and
    the wells' controls may be functions of time. An inactive cell keeps the pressure that it last had.

    Args:
        pressure: At `start_time`: a number or an array over the cells.
        times: When to report, in rising order after `start_time`.
        storage: The volume of fluid stored per unit volume and pressure: a number or an array.
        substeps: The number of equal steps from each time to the next. A gradient's memory grows as its square root.
        theta: By default the steps are BDF2, which is of second order and does not ring. Give 1 for backward Euler,
            0.5 for Crank-Nicolson, or anything between.
    """
    model = Model(grid, permeability, faces, devices=devices, **options)
    if np.ndim(times) != 1 or np.size(times) == 0:
        raise InputError(f"times must list one or more times, but its shape is {np.shape(times)}.")
    start, substeps = scalar("start_time", start_time, model.dtype), whole("substeps", substeps, 1)
    accuracy = Accuracy.checked(model.dtype, rtol, max_iterations, throw)
    flow = _march(model, *map(as_pytree, (pressure, storage, times)), start, accuracy, substeps, checked_theta(theta))
    return enforce(flow.status, flow) if throw else flow


def above(grid: Grid, height: ArrayLike) -> Array:
    """The mask of the layer, along the last axis, that holds a wall at `height`, and of all the layers above it.

    For a moving wall that drains, pass `fixed=lambda t: above(grid, height(t))`. For one that seals, pass the
    opposite mask as `active`.
    """
    tops = along(grid.edges[-1][1:], grid.ndim - 1, grid.ndim, jnp.result_type(height, float))
    return jnp.broadcast_to(tops > height, grid.shape)


def checked_theta(theta: float | None) -> float | None:
    if theta is not None and not 0.5 <= theta <= 1:
        raise InputError(f"theta must lie between 0.5 and 1, where every step is stable, not {theta}.")
    return theta


class State(NamedTuple):
    """What one step hands to the next."""

    pressure: Array
    change: Array  # Over the last step.
    dt: Array  # Of the last step; infinite at first, which makes BDF2 begin with backward Euler.
    storage_rate: Array

    @classmethod
    def initial(cls, model: Model, pressure: ArrayLike) -> tuple["State", Status]:
        given = on_cells("pressure", pressure, model.grid, model.dtype)
        zero, endless = jnp.zeros(model.grid.shape, model.dtype), jnp.array(jnp.inf, model.dtype)
        return cls(zero + given, zero, endless, jnp.zeros_like(endless)), check_finite("pressure", given)


def step(
    model: Model, storage: Array, state: State, end: Array, dt: Array, theta: float | None, accuracy: Accuracy
) -> tuple[State, tuple[Array, Array, Status]]:
    """Advance by `dt` to the time `end`. Also return the iterations, the residual and the status."""
    network, status = assemble(model, end)
    storage = jnp.where(network.free, storage, 0)
    status &= check_finite("storage", storage, signed=False)
    capacity, extra = storage * network.volumes / dt, jnp.zeros_like(storage)
    if theta is None:
        ratio = dt / state.dt
        capacity, extra = capacity * (1 + 2 * ratio) / (1 + ratio), capacity * ratio**2 / (1 + ratio) * state.change
    elif theta < 1:
        before, earlier_status = assemble(model, end - dt)
        inflow = before.inflow(_potential(before, state.pressure)) * lax.stop_gradient(
            before.rate_unit / network.rate_unit
        )
        capacity, extra, status = capacity / theta, inflow * (1 / theta - 1), status & earlier_status
    start = _potential(network, state.pressure)
    change, report, solved = network.balance(start, capacity, extra, 0.0, accuracy.unless_failed(status))
    stored = jnp.where(network.free, capacity * change - extra, 0).sum() * network.rate_unit
    pressure = jnp.where(network.fixed, start + network.hydrostatic, state.pressure + change)
    return State(pressure, change, dt, stored), (report.iterations, report.residual, status & solved)


def observe(model: Model, state: State, time: Array) -> dict[str, Any]:
    """The fields of `Flow` that follow from the state."""
    network, _ = assemble(model, time)
    fields = {"time": time, "pressure": state.pressure, "storage_rate": state.storage_rate}
    return fields | measure(network, _potential(network, state.pressure))


def _potential(network: Network, pressure: Array) -> Array:
    return jnp.where(network.fixed, network.fixed_potential, pressure - network.hydrostatic)


@functools.partial(jax.jit, static_argnames=("substeps", "theta"))
def _march(
    model: Model,
    pressure: Any,
    storage: Any,
    times: Any,
    start: Any,
    accuracy: Accuracy,
    substeps: int,
    theta: float | None,
) -> Flow:
    state, status = State.initial(model, pressure)
    storage, times = on_cells("storage", storage, model.grid, model.dtype), jnp.asarray(times, model.dtype)
    spans = jnp.diff(times, prepend=jnp.asarray(start, model.dtype))
    status &= check_each(
        ~((spans > 0) & (spans < jnp.inf)), times, "times must rise from start_time, but times[{index}] is {value}."
    )
    accuracy = accuracy.unless_failed(status)

    def interval(state: State, this: tuple[Array, Array]) -> tuple[State, dict[str, Any]]:
        end, dt = this[0], this[1] / substeps

        def advance(state: State, left: Array) -> tuple[State, Any]:
            return step(model, storage, state, end - left.astype(dt.dtype) * dt, dt, theta, accuracy)

        def idle(state: State, left: Array) -> tuple[State, Any]:
            # A status of zeros is one that has not failed.
            return state, jax.tree.map(jnp.zeros_like, jax.eval_shape(advance, state, left)[1])

        @functools.partial(forgetful, policy=KEEP_SOLUTIONS)
        def substep(carry: tuple[State, Array]) -> tuple[tuple[State, Array], Any]:
            state, report = advance(*carry) if leg == 1 else lax.cond(carry[1] >= 0, advance, idle, *carry)
            return (state, carry[1] - 1), report

        # Legs cost a gradient one more solve for each step, which a few steps are not worth.
        leg, carry = math.isqrt(substeps), (state, jnp.int32(substeps - 1))
        march = in_legs(substep, carry, substeps, 0) if leg == 1 else in_equal_legs(substep, carry, substeps, leg)
        (state, _), reports = march
        iterations, residuals, statuses = reports
        fields = forgetful(observe)(model, state, end)
        return state, fields | {"iterations": iterations.max(), "residual": residuals.max(), "status": statuses}

    fields = lax.scan(interval, state, (times, spans))[1]
    status &= _earliest(fields.pop("status"))
    return Flow(model.grid, **fields, status=status)


def _earliest(statuses: Status) -> Status:
    """Of the statuses of all the steps, the first that failed, since later failures follow from it."""
    steps = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), statuses)
    first = jnp.argmin(jax.vmap(lambda status: status.ok)(steps))
    return jax.tree.map(lambda x: x[first], steps)
