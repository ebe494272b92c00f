"""Flow that changes with time."""

import functools
from collections.abc import Sequence
from typing import Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._arguments import scalar, shaped, whole
from .._exceptions import InputError
from .._status import check_each, enforce, is_traced, nan_if_failed
from ..boundaries.internal import Faces, as_pytree
from ..grid import Grid
from ._flow import Flow
from ._model._model import Model, Options, Permeability, along
from ._solver._accuracy import Accuracy
from ._stepping._adaptive_steps import Schedule, march_adaptively
from ._stepping._equal_steps import march_equally
from ._stepping._step import Reservoir, checked_theta


def transient(
    grid: Grid,
    permeability: Permeability,
    faces: Faces,
    pressure: ArrayLike,
    times: ArrayLike,
    *,
    storage: ArrayLike,
    start_time: ArrayLike = 0.0,
    step_tolerance: float | None = None,
    max_steps: int | None = None,
    substeps: int | None = None,
    theta: float | None = None,
    rtol: float | None = None,
    max_iterations: int = 500,
    devices: Sequence[jax.Device] | None = None,
    throw: bool = True,
    **options: Unpack[Options],
) -> Flow:
    """Solve storage dp/dt + div q = source, and return the flow at each of `times`.

    The steps are chosen by an estimate of their error, and stop wherever a rate, a face or a mask jumps. If one jumps
    at a reported time, the flow is that just before.

    The faces' values, `source`, `active`, `fixed`, `fixed_pressure` and the wells' controls may be functions of time.
    An inactive cell keeps the pressure that it last had.

    Args:
        grid: Its points are the centres of the cells, in m.
        permeability: In m²: a number, an array of `grid.shape`, or a tuple with one per axis. It sets the dtype.
        faces: Per axis, the `(low, high)` conditions, as in `steady`.
        pressure: At `start_time`, in Pa: a number or an array of `grid.shape`.
        times: When to report, in s: a list in rising order after `start_time`.
        storage: The volume of fluid stored per unit volume and pressure, in 1/Pa: a number or such an array.
        start_time: When `pressure` holds.
        step_tolerance: The error allowed in a step's estimate, relative to the change in pressure since the start. The
            default of 1e-3 leaves an error of about 2e-4 of that change. Four times less takes twice the steps.
        max_steps: The most steps to try, beyond one for each of `times`; by default 10,000. It is an error to need
            more. A gradient's memory grows as its square root.
        substeps: Take this many equal steps from each time to the next, with no control of their error and no search
            for jumps. Any step is stable. A gradient's memory grows as its square root.
        theta: By default the steps are of second order and do not ring: SDIRK2, or BDF2 with `substeps`. Give 1 for
            backward Euler, 0.5 for Crank-Nicolson, or anything between.
        rtol: The relative residual for each solve, as in `steady`.
        max_iterations: The most iterations for each solve.
        devices: Split the grid between these devices.
        throw: Whether a failure raises. If not, the result is NaN and its `status` says why.
        **options: `viscosity`, `source`, `gravity`, `density`, `wells`, `active`, `fixed` and `fixed_pressure`, as in
            `steady`.

    Returns:
        A `Flow` whose arrays have a first axis of times, so that `pressure` is `(len(times), *grid.shape)`.

    Raises:
        InputError: If an argument has a wrong shape or an impossible value, or `times` do not rise.
        ConvergenceError: If a step's solve fails, or `max_steps` do not reach the last time.
    """
    model = Model(grid, permeability, faces, devices=devices, **options)
    if np.ndim(times) != 1 or np.size(times) == 0:
        raise InputError(f"times must list one or more times, but its shape is {np.shape(times)}.")
    if substeps is not None and (step_tolerance is not None or max_steps is not None):
        raise InputError("substeps fixes the steps, so it cannot be given with step_tolerance or max_steps.")
    tolerance = 1e-3 if step_tolerance is None else step_tolerance
    if not 0 < tolerance < 1:
        raise InputError(f"step_tolerance must lie between 0 and 1, not {step_tolerance}.")
    if substeps is None and not is_traced((start_time, times)):
        _check_clock(start_time, times, model.dtype)
    schedule = Schedule(scalar("start_time", start_time, model.dtype), as_pytree(times), model.dtype.type(tolerance))
    accuracy = Accuracy.checked(model.dtype, rtol, max_iterations, throw)
    flow = _march(
        model,
        as_pytree(pressure),
        as_pytree(storage),
        schedule,
        accuracy,
        substeps=None if substeps is None else whole("substeps", substeps, 1),
        max_steps=10_000 if max_steps is None else whole("max_steps", max_steps, 1, 10**9),
        theta=checked_theta(theta),
    )
    return enforce(flow.status, flow) if throw else flow


def above(grid: Grid, height: ArrayLike) -> Array:
    """The mask of the layer, along the last axis, that holds a wall at `height`, and of all the layers above it.

    For a moving wall that drains, pass `fixed=lambda t: above(grid, height(t))`. For one that seals, pass the
    opposite mask as `active`.

    Args:
        grid: Its points are the centres of the cells.
        height: The wall's coordinate on the last axis: one number.

    Returns:
        Booleans of `grid.shape`.
    """
    tops = along(grid.edges[-1][1:], grid.ndim - 1, grid.ndim, jnp.result_type(height, float))
    return jnp.broadcast_to(tops > height, grid.shape)


def _check_clock(start_time: ArrayLike, times: ArrayLike, dtype: np.dtype) -> None:
    """Refuse times that are so far from zero, as those of a calendar are, that rounding changes the run's length."""
    clock = np.append(shaped("start_time", start_time, ()), shaped("times", times)).astype(np.float64)
    if np.isfinite(clock).all():
        rounded = clock.astype(dtype)
        given, kept = clock[1:] - clock[0], rounded[1:] - rounded[0]
        if np.any(np.abs(kept - given) > 1e-3 * np.abs(given)):
            raise InputError(f"{dtype} rounds the times too coarsely after start_time={clock[0]:.7g}: count from zero.")


@functools.partial(jax.jit, static_argnames=("substeps", "max_steps", "theta"))
def _march(
    model: Model,
    pressure: ArrayLike,
    storage: ArrayLike,
    schedule: Schedule,
    accuracy: Accuracy,
    substeps: int | None,
    max_steps: int,
    theta: float | None,
) -> Flow:
    reservoir, status = Reservoir.checked(model, storage, pressure)
    schedule = Schedule(*(jnp.asarray(x, model.dtype) for x in schedule))
    start, times, _ = schedule
    spans = jnp.diff(times, prepend=start)
    status &= check_each(
        ~((spans > 0) & (spans < jnp.inf)), times, "times must rise from start_time, but times[{index}] is {value}."
    )
    accuracy = accuracy.unless_failed(status)
    if substeps is None:
        fields, marched = march_adaptively(reservoir, schedule, accuracy, max_steps, theta)
    else:
        fields, marched = march_equally(reservoir, start, times, accuracy, substeps, theta)
    status &= marched
    residual = fields.pop("residual")
    return Flow(model.grid, times, **nan_if_failed(status, fields), residual=residual, status=status)
