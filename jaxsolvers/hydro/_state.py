"""The gas at one instant."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from .._arguments import scalar
from .._exceptions import InputError
from ..grid import Grid
from ._lagrangian import MOST_CELLS, Gas
from ._mesh import CELLS, VELOCITY, Field
from ._scheme import DEFAULT, Scheme

_NAMES = "density", "energy", "x_velocity", "y_velocity"


class State(eqx.Module):
    """All that a run needs in order to go on. Arrays are indexed `[x, y]`. Make one with `initial_state`.

    Attributes:
        grid: Its points are the centres of the cells.
        density: In the cells, (nx, ny).
        energy: Internal energy per unit mass, in the cells.
        x_velocity: On the cells' corners, (nx + 1, ny + 1).
        y_velocity: On the same corners.
        time: The time reached.
        dt: The last time step, which limits how long the next may be.
        step: The number of steps taken.
    """

    grid: Grid
    density: Array
    energy: Array
    x_velocity: Array
    y_velocity: Array
    time: Array
    dt: Array
    step: Array


class Summary(NamedTuple):
    """CloverLeaf's field summary, for a box of unit depth.

    Attributes:
        step: The number of steps taken.
        time: The time reached.
        volume: Of the box.
        mass: In the box.
        density: The mean over the box.
        pressure: The mean over the box.
        internal_energy: The total in the box, and not per unit mass.
        kinetic_energy: The total in the box.
        total_energy: The sum of those two.
    """

    step: Array
    time: Array
    volume: Array
    mass: Array
    density: Array
    pressure: Array
    internal_energy: Array
    kinetic_energy: Array
    total_energy: Array


def initial_state(
    grid: Grid,
    density: ArrayLike,
    energy: ArrayLike,
    x_velocity: ArrayLike = 0.0,
    y_velocity: ArrayLike = 0.0,
    *,
    time: ArrayLike = 0.0,
    dt: ArrayLike = jnp.inf,
) -> State:
    """A state from numbers or 2-D arrays, whose axes of length 1 are broadcast. Its dtype is their common one.

    Args:
        grid: Two evenly spaced axes, whose points are the centres of the cells.
        density: In the cells, (nx, ny). In SI that is in kg/m³, but any consistent units will do.
        energy: Internal energy per unit mass in J/kg, in the cells.
        x_velocity: In m/s, on the cells' corners, (nx + 1, ny + 1).
        y_velocity: In m/s, on the same corners.
        time: The time at the start.
        dt: What the first step takes for the previous time step. By default that does not limit it.

    Returns:
        A `State` at step 0. Whether its values are physical is checked when it is run.

    Raises:
        InputError: If the grid is uneven or has not two axes, or an array does not fit it.
    """
    arrays = [jnp.asarray(x) for x in (density, energy, x_velocity, y_velocity)]
    dtype = jnp.result_type(*arrays, float)
    fields = {}
    for name, array, shape in zip(_NAMES, arrays, _shapes(grid)):
        if array.ndim not in (0, 2) or any(m not in (1, n) for m, n in zip(array.shape, shape)):
            require_shape(name, array, shape)
        fields[name] = jnp.broadcast_to(array.astype(dtype), shape)
    clock = {"time": time, "dt": dt}
    scalars = {name: jnp.asarray(scalar(name, value, dtype)) for name, value in clock.items()}
    state = State(grid, **fields, **scalars, step=jnp.zeros((), jnp.int32))
    unpack(state)
    return state


@eqx.filter_jit
def summarize(state: State, scheme: Scheme = DEFAULT) -> Summary:
    """The totals that CloverLeaf prints.

    Args:
        state: The gas.
        scheme: Only its equation of state is used, for the pressure.

    Returns:
        A `Summary` of single numbers in the state's units. The box has unit depth.
    """
    dx, dy = state.grid.spacing
    speed_squared = state.x_velocity**2 + state.y_velocity**2
    corners = speed_squared[:-1, :-1] + speed_squared[1:, :-1] + speed_squared[:-1, 1:] + speed_squared[1:, 1:]
    volume = jnp.asarray(dx * dy * state.grid.size, state.density.dtype)
    density = state.density.mean()
    internal = (state.density * state.energy).mean() * volume
    kinetic = (state.density * corners).mean() * (volume / 8)
    pressure = scheme.eos(state.density, state.energy).mean()
    return Summary(
        state.step, state.time, volume, density * volume, density, pressure, internal, kinetic, internal + kinetic
    )


def unpack(state: State) -> Gas:
    """The state's fields, once their shapes and dtypes are checked."""
    if not isinstance(state, State):
        raise InputError(f"state must be a hydro.State, as made by hydro.initial_state, not a {type(state).__name__}.")
    arrays = [getattr(state, name) for name in _NAMES]
    for name, array, shape in zip(_NAMES, arrays, _shapes(state.grid)):
        require_shape(name, array, shape)
    dtypes = sorted({str(x.dtype) for x in (*arrays, state.time, state.dt)})
    if dtypes not in (["float32"], ["float64"]):
        raise InputError(f"A state must be all float32 or all float64, but this one holds {' and '.join(dtypes)}.")
    if state.time.ndim or state.dt.ndim:
        raise InputError("A state's time and dt must be single numbers.")
    return Gas(*map(Field, arrays, (CELLS, CELLS, *VELOCITY)))


def repack(state: State, gas: Sequence[Field], time: Array, dt: Array, step: Array) -> State:
    """A state on the same grid with these fields."""
    density, energy, u, v = (field.values for field in gas)
    return State(state.grid, density, energy, u, v, time, dt, step)


def require_shape(name: str, array: Array, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        hint = " Velocities lie on the cells' corners." if "velocity" in name else ""
        raise InputError(f"{name} must have the shape {shape} on this grid, not {array.shape}.{hint}")


def _shapes(grid: Grid) -> list[tuple[int, ...]]:
    if not isinstance(grid, Grid) or grid.ndim != 2 or not grid.is_uniform:
        raise InputError(f"grid must be an evenly spaced Grid of two axes, not {grid}. For a tube, use shape (n, 1).")
    if grid.size > MOST_CELLS:
        raise InputError(f"grid has {grid.size:,} cells, but the limit is {MOST_CELLS:,}.")
    nodes = grid.shape[0] + 1, grid.shape[1] + 1
    return [grid.shape, grid.shape, nodes, nodes]
