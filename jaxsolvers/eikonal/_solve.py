"""The public ways to ask for travel times."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from .._arguments import as_array
from .._backend import Backend, check_memory
from .._exceptions import ConvergenceError, InputError
from .._interrupt import awaited
from .._status import Status, check_each, enforce, is_traced, nan_if_failed
from ._inputs import (
    AnyAnisotropy,
    AnyGrid,
    Points,
    as_model,
    as_pairs,
    check_reached,
    coordinates,
    paired,
    point_sources,
    scaled_medium,
)
from ._metrics._geometry import geometry_of
from ._solution import Solution
from ._solver import _staged
from ._solver._factored import Factored
from ._solver._plan import NODES_FOR_VOLUMES, Plan
from ._stencil._medium import Medium, Source


def solve(
    grid: AnyGrid,
    slowness: ArrayLike,
    sources: ArrayLike,
    *,
    order: int = 2,
    anisotropy: AnyAnisotropy | None = None,
    backend: Backend = "auto",
    devices: Sequence[Any] | None = None,
    throw: bool = True,
) -> Solution:
    """First-arrival times from point sources to every node.

    `grad` and `jvp` give the exact derivatives of the discrete solution, for slowness, anisotropy and positions.

    Args:
        grid: A `Grid` of 2 or 3 axes, or a `SphericalGrid`.
        slowness: 1 / velocity at the nodes, in time per unit of the grid's length (per km on a sphere). inf marks
            air. Its dtype is that of the result. It may also be a number, or a profile along the vertical axis, which
            is a `Grid`'s last and a sphere's depth.
        sources: Shape `(count, axes)`, in the grid's coordinates, anywhere in it or on its faces.
        order: The order of accuracy, 1 or 2.
        anisotropy: Makes the speed depend on direction.
        backend: "auto" picks "pallas" on a GPU that can run it, "native" on a CPU, and "xla" elsewhere.
        devices: Spread the sources over these devices.
        throw: Whether a bad value raises. If not, the times are NaN and the solution's `status` says why.
    """
    model = as_model(grid, slowness, anisotropy)
    plan, points = Plan.of(grid, order, backend, devices), nonempty_sources(grid, sources)
    each = -(-len(points.values) // len(plan.devices or [None]))
    advice = "Solve for fewer sources at a time, or call travel_times, which keeps no volumes."
    check_memory(2 * each * grid.size * model[0].dtype.itemsize, f"The times of {each:,} sources", advice)
    if _is_direct_on_cpu(plan, model, points) and (solved := _staged.solve(plan, *model, points)):
        return Solution(grid, solved[0], Status(), solved[1], plan.engine)
    return _run(_solve, plan, *model, points, throw=throw)


def solve_from(
    grid: AnyGrid,
    slowness: ArrayLike,
    times: ArrayLike,
    *,
    order: int = 2,
    anisotropy: AnyAnisotropy | None = None,
    backend: Backend = "auto",
    devices: Sequence[Any] | None = None,
    throw: bool = True,
) -> Solution:
    """Carry on wavefronts whose times are known on faces, on an interface, or in any other region.

    `times` has shape `(count, *grid.shape)`, and is inf wherever the time is to be found. The other nodes keep
    their times, and the result is differentiable in them. See `solve` for the other arguments.
    """
    model, known = as_model(grid, slowness, anisotropy), as_array(times)
    if known.shape[1:] != grid.shape or len(known) == 0:
        raise InputError(f"times has shape {known.shape}, but must stack arrays of the grid's shape, {grid.shape}.")
    return _run(_solve_from, Plan.of(grid, order, backend, devices), *model, known, throw=throw)


def travel_times(
    grid: AnyGrid,
    slowness: ArrayLike,
    sources: ArrayLike,
    receivers: ArrayLike,
    *,
    pairs: ArrayLike | None = None,
    order: int = 2,
    anisotropy: AnyAnisotropy | None = None,
    backend: Backend = "auto",
    devices: Sequence[Any] | None = None,
    throw: bool = True,
) -> Any:
    """First-arrival times from each source to each receiver, with shape `(sources, receivers)`.

    It works through the sources in batches, so neither it nor its gradient needs more memory for more sources.
    `pairs` lists rows of (source, receiver) indices to return instead, and gives the shape `(len(pairs),)`.
    With `throw=False`, returns `(times, status)`, and a failure makes all times NaN.
    See `solve` for the other arguments.
    """
    model = as_model(grid, slowness, anisotropy)
    ends = nonempty_sources(grid, sources), Points.of(grid, receivers, "receivers")
    plan, arguments = Plan.of(grid, order, backend, devices), (*model, *ends, as_pairs(pairs))
    if _is_direct_on_cpu(plan, arguments) and (times := _staged.travel_times(plan, *arguments)) is not None:
        return times if throw else (times, Status())
    found = _run(_travel_times, plan, *arguments, throw=throw)
    return found[0] if throw else found


def sensitivity(
    grid: AnyGrid,
    slowness: ArrayLike,
    source: ArrayLike,
    receiver: ArrayLike,
    *,
    order: int = 2,
    anisotropy: AnyAnisotropy | None = None,
    backend: Backend = "auto",
) -> Array:
    """The derivative of one pick's time by the slowness at each node: the length of its ray that the node stands for.

    `source` and `receiver` are single points. See `solve` for the other arguments.
    """
    ends = as_array(source)[None], as_array(receiver)[None]
    options: dict[str, Any] = {"order": order, "anisotropy": anisotropy, "backend": backend}
    return jax.grad(lambda s: travel_times(grid, s, *ends, **options)[0, 0])(
        jnp.asarray(as_model(grid, slowness, None)[0]) * 1.0
    )


def _is_direct_on_cpu(plan: Plan, *arguments: Any) -> bool:
    """Under `jit` even concrete arguments give traced results, which the probe finds out."""
    return plan.engine == "native" and plan.devices is None and not is_traced((arguments, _probe()))


@jax.jit
def _probe() -> Array:
    return jnp.zeros(())


def _run(program: Any, plan: Plan, *arguments: Any, throw: bool) -> Any:
    """Run a program that returns a `Solution`, or times and a status."""
    if not throw:
        return program(plan, *arguments)
    if not is_traced(arguments) and plan.engine == "pallas" and plan.devices is None:
        result, passed = _with_verdict(program, plan, *arguments)
        if not is_traced(passed) and np.asarray(awaited(passed)):
            return result
    result = program(plan, *arguments)
    return enforce(_status_of(result), result)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _with_verdict(program: Any, plan: Plan, *arguments: Any) -> tuple[Any, Array]:
    """The result, and whether it is sound. To say why not, and fetch that from the card, would take half a solve."""
    result = program(plan, *arguments)
    bare = dataclasses.replace(result, status=Status()) if isinstance(result, Solution) else (result[0], Status())
    return bare, jax.device_put(_status_of(result).ok, jax.memory.Space.Host)


def _status_of(result: Any) -> Status:
    return result.status if isinstance(result, Solution) else result[1]


def nonempty_sources(grid: AnyGrid, sources: ArrayLike) -> Points:
    points = Points.of(grid, sources, "sources")
    if len(points.values) == 0:
        raise InputError("sources is empty.")
    return points


def check_converged(converged: Array) -> Status:
    message = "The times from source {index} did not settle. Its rays wind through the grid too many times."
    return check_each(~converged, converged, message, error=ConvergenceError)


@functools.partial(jax.jit, static_argnums=0)
def _solve(plan: Plan, slowness: Array, anisotropy: AnyAnisotropy | None, sources: Points) -> Solution:
    medium, scale, status = scaled_medium(slowness, anisotropy)
    source, placed = point_sources(plan.grid, medium, sources)
    tau, converged = plan.solve_all(medium, source)
    geometry = geometry_of(plan.grid)
    status &= placed & check_converged(converged)
    factored = Factored(tau, medium, source, nan_if_failed(status, scale * geometry.unit))
    return Solution(plan.grid, factored.everywhere(geometry), status, factored, plan.engine_for_results)


@functools.partial(jax.jit, static_argnums=0)
def _solve_from(plan: Plan, slowness: Array, anisotropy: AnyAnisotropy | None, times: Array) -> Solution:
    medium, scale, status = scaled_medium(slowness, anisotropy)
    geometry, axes = geometry_of(plan.grid), tuple(range(1, times.ndim))
    times, unit = times.astype(scale.dtype), scale * geometry.unit
    status &= check_each(~(times > -jnp.inf), times, "times at index {index} is {value}. Mark unknown times with inf.")
    known = jnp.isfinite(times) & (medium.slowness > 0)
    some = known.any(axes)
    status &= check_each(~some, some, "times[{index}] gives no finite time at any node outside the air.")
    # The solver wants positive values, so count from one cell's crossing before the earliest time.
    epoch = lax.stop_gradient(jnp.min(times, axes, where=known, initial=jnp.inf, keepdims=True) - unit)
    given = jnp.where(known, times - epoch, 0) / unit

    def job(medium: Medium, numbers: Array, batch: Array) -> tuple[Any, None]:
        tau, converged = plan.solve(medium._replace(given=batch), None, len(numbers))
        return (tau, converged), None

    (tau, converged), _ = plan.over_sources(job, medium, given, NODES_FOR_VOLUMES)
    status &= check_converged(converged)
    factored = Factored(tau, medium._replace(given=given), None, nan_if_failed(status, unit), epoch.ravel())
    return Solution(plan.grid, factored.everywhere(geometry), status, factored, plan.engine_for_results)


@functools.partial(jax.jit, static_argnums=0)
def _travel_times(
    plan: Plan,
    slowness: Array,
    anisotropy: AnyAnisotropy | None,
    sources: Points,
    receivers: Points,
    pairs: Array | None,
) -> tuple[Array, Status]:
    medium, scale, status = scaled_medium(slowness, anisotropy)
    source, placed = point_sources(plan.grid, medium, sources)
    position, inside = receivers.locate(plan.grid, scale.dtype)
    geometry, count = geometry_of(plan.grid), len(source.slowness)
    shot, receiver, listed = paired(pairs, count, len(position))
    status &= placed & inside & listed

    def job(shared: Any, numbers: Array, batch: Source) -> tuple[Any, Any]:
        medium, unit, shot, ends = shared
        tau, converged = plan.solve(medium, batch, len(numbers))
        factored = Factored(tau, medium, batch, unit)
        if pairs is None:
            return (converged, factored.at(geometry, numbers[:, None] - numbers[0], ends)), None
        mine = (shot >= numbers[0]) & (shot <= numbers[-1])
        return (converged, None), jnp.where(mine, factored.at(geometry, shot - numbers[0], ends), 0)

    shared = medium, scale * geometry.unit, shot, position[receiver]
    (converged, table), column = plan.over_sources(job, shared, source, plan.nodes_for_picks, small=True)
    times = table if pairs is None else column
    reached = check_reached(times < jnp.inf, shot, receiver, coordinates(plan.grid, position), "receivers")
    status &= check_converged(converged) & reached
    return nan_if_failed(status, times), status
