"""Steady flow."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeVar, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._exceptions import InputError
from .._status import Status, enforce, nan_if_failed
from ..boundaries import Dirichlet, Wall
from ..boundaries.internal import Condition, Faces, Value
from ..grid import Grid
from ._cells._connections import OnConnections
from ._flow import Fields, Flow, measure
from ._model._model import Model, Permeability, assemble
from ._model._network import Network
from ._model._wells import Well
from ._solver._accuracy import Accuracy, Report

T = TypeVar("T")


def steady(
    grid: Grid,
    permeability: Permeability,
    faces: Faces,
    *,
    viscosity: ArrayLike = 1.0,
    source: Value = 0.0,
    gravity: ArrayLike | Sequence[float] | None = None,
    density: ArrayLike | None = None,
    wells: Sequence[Well] = (),
    active: Value | None = None,
    fixed: Value | None = None,
    fixed_pressure: Value = 0.0,
    rtol: float | None = None,
    max_iterations: int = 500,
    devices: Sequence[jax.Device] | None = None,
    throw: bool = True,
) -> Flow:
    """Solve div q = source, with q = -(permeability / viscosity) (grad p - density gravity), to second order.

    The scheme is the two-point flux approximation. A derivative costs one more solve, the tangent or the adjoint. A
    closed region in which no pressure is fixed must have no net inflow, and is given a mean pressure of zero. Functions
    of time are evaluated at time 0. The units below are SI's, but any consistent set will do.

    Args:
        grid: Its points are the centres of the cells, in m. The spacing may be uneven.
        permeability: In m²: a number, an array of `grid.shape`, or a tuple with one per axis. It sets the dtype.
        faces: Per axis, the `(low, high)` conditions from `jaxsolvers.boundaries`, in Pa, or m/s for a flux.
        viscosity: Of the fluid, in Pa s.
        source: The volume of fluid added per unit volume and time, in 1/s: a number or an array of `grid.shape`.
        gravity: The acceleration in m/s², with one component per axis. It needs the fluid's `density`.
        density: Of the fluid, in kg/m³.
        wells: A list of `Well`.
        active: A mask that is false in cells that take no part. Their values are ignored and their pressure is zero.
        fixed: A mask that is true in cells held at `fixed_pressure`.
        fixed_pressure: In Pa: a number or an array of `grid.shape`.
        rtol: The relative residual to reach: by default 1e-8 in float64 and 1e-6 in float32.
        max_iterations: The most iterations to spend on it.
        devices: Split the grid between these devices.
        throw: Whether a bad value or a failure to converge raises. If not, look at the result's `status`; a
            derivative that fails is NaN.

    Returns:
        A `Flow`, whose `pressure` has `grid.shape`.

    Raises:
        InputError: If an argument has a wrong shape or an impossible value, or fluid is added to a closed region.
        ConvergenceError: If `max_iterations` do not give an accurate pressure and mass balance.

    Examples:
        >>> from jaxsolvers import Grid, boundaries, darcy
        >>> ends = boundaries.Dirichlet(4.0), boundaries.Dirichlet(0.0)
        >>> print(*(f"{p:.2f}" for p in darcy.steady(Grid(4), 1.0, [ends]).pressure))
        3.50 2.50 1.50 0.50
    """
    model = Model(
        grid, permeability, faces, viscosity, source, gravity, density, wells, active, fixed, fixed_pressure, devices
    )
    accuracy = Accuracy.checked(model.dtype, rtol, max_iterations, throw)
    flow = _compiled_if_split(_steady, model)(model, accuracy)
    return enforce(flow.status, flow) if throw else flow


@overload
def effective_permeability(
    grid: Grid,
    permeability: Permeability,
    axis: int = ...,
    *,
    active: ArrayLike | None = ...,
    rtol: float | None = ...,
    max_iterations: int = ...,
    devices: Sequence[jax.Device] | None = ...,
    throw: Literal[True] = ...,
) -> Array: ...
@overload
def effective_permeability(
    grid: Grid,
    permeability: Permeability,
    axis: int = ...,
    *,
    active: ArrayLike | None = ...,
    rtol: float | None = ...,
    max_iterations: int = ...,
    devices: Sequence[jax.Device] | None = ...,
    throw: Literal[False],
) -> tuple[Array, Status]: ...
@overload
def effective_permeability(
    grid: Grid,
    permeability: Permeability,
    axis: int = ...,
    *,
    active: ArrayLike | None = ...,
    rtol: float | None = ...,
    max_iterations: int = ...,
    devices: Sequence[jax.Device] | None = ...,
    throw: bool,
) -> Array | tuple[Array, Status]: ...
def effective_permeability(
    grid: Grid,
    permeability: Permeability,
    axis: int = 0,
    *,
    active: ArrayLike | None = None,
    rtol: float | None = None,
    max_iterations: int = 500,
    devices: Sequence[jax.Device] | None = None,
    throw: bool = True,
) -> Array | tuple[Array, Status]:
    """The uniform permeability that would carry the same flow between the two faces of `axis`, the others closed.

    Args:
        grid: Its points are the centres of the cells.
        permeability: A number, an array of `grid.shape`, or a tuple with one per axis, in any unit.
        axis: The direction of the flow.
        active: A mask that is false in cells that carry no flow.
        rtol: The relative residual to reach, as in `steady`.
        max_iterations: The most iterations to spend on it.
        devices: Split the grid between these devices.
        throw: Whether a failure raises. If not, it gives NaN.

    Returns:
        One number, in the unit of `permeability`. With `throw=False`, the pair of that and a `Status`.

    Raises:
        InputError: If an argument has a wrong shape or an impossible value.
        ConvergenceError: If `max_iterations` do not give an accurate flow.
    """
    ndim = getattr(grid, "ndim", 1)
    if not isinstance(axis, int | np.integer) or not -ndim <= axis < ndim:
        raise InputError(f"axis must be one of the grid's {ndim} axes, not {axis!r}.")
    faces: list[Condition | tuple[Condition, Condition]] = [Wall()] * ndim
    faces[axis] = Dirichlet(1.0), Dirichlet(0.0)
    model = Model(grid, permeability, faces, active=active, devices=devices)
    accuracy = Accuracy.checked(model.dtype, rtol, max_iterations, throw)
    dissipation, status = _compiled_if_split(_steady_dissipation, model)(model, accuracy)
    sides = [float(widths.sum()) for widths in grid.widths]
    result = dissipation * float(sides[axis] ** 2 / np.prod(sides))
    return enforce(status, result) if throw else (result, status)


def _compiled_if_split(function: Callable[..., T], model: Model) -> Callable[..., T]:
    """On one device, problems share the compiled stages. On several, what passed between stages would be gathered."""
    return function if model.devices is None else jax.jit(function)


class _Solution(NamedTuple):
    network: Network
    potential: Array
    drops: OnConnections
    report: Report


def _steady(model: Model, accuracy: Accuracy) -> Flow:
    solution, status = _solved(model, accuracy)
    return Flow(model.grid, **_measure(solution, status), status=status)


def _steady_dissipation(model: Model, accuracy: Accuracy) -> tuple[Array, Status]:
    solution, status = _solved(model, accuracy)
    return _dissipation(solution, status), status


def _solved(model: Model, accuracy: Accuracy) -> tuple[_Solution, Status]:
    network, status = assemble(model, 0.0)
    solution, solved = _solve(network, _unless_failed(accuracy, status))
    return solution, status & solved


_unless_failed = jax.jit(Accuracy.unless_failed)


@jax.jit
def _solve(network: Network, accuracy: Accuracy) -> tuple[_Solution, Status]:
    network = network.centred()
    start = jnp.where(network.fixed, network.fixed_potential, 0)
    change, drops, report, status = network.balance(network.drops(start), 0.0, 0.0, network.hydrostatic, accuracy)
    return _Solution(network, start + change, drops, report), status


@jax.jit
def _measure(solution: _Solution, status: Status) -> Fields:
    network, potential, drops, report = solution
    zero = jnp.zeros((), potential.dtype)
    pressure = jnp.where(network.free | network.fixed, potential + network.hydrostatic, 0)
    fields = measure(network, potential, drops) | {"pressure": pressure, "storage_rate": zero}
    effort = {"steps": jnp.int32(0), "iterations": report.iterations, "residual": report.residual}
    return nan_if_failed(status, fields) | effort | {"time": zero}


@jax.jit
def _dissipation(solution: _Solution, status: Status) -> Array:
    """Under a unit drop in pressure this equals the flow, but its error is the square of the solver's."""
    network, _, drops, _ = solution
    return nan_if_failed(status, network.connections.flows(drops).times(drops).total() * network.rate_unit)
