"""The public ways to advance a state."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from .._arguments import refuse_batch, scalar, whole
from .._backend import Backend, choose_engine
from .._exceptions import InputError
from .._interrupt import awaited
from .._status import Status, enforce, is_traced
from ..grid import Grid
from . import _split
from ._closures import CellByCell, without_closure
from ._gas import IdealGas
from ._march import Problem, march
from ._open_faces import has_open_face
from ._scheme import DEFAULT, Scheme, with_arrays
from ._state import State, unpack

if TYPE_CHECKING:
    import xarray

_MOST_STEPS = 2**30
_DIFFERENTIATED_STEPS = 10_000  # The room that a derivative makes for a run that only gives an end time.


class Result(eqx.Module):
    """The outcome of `run` or `step`.

    Attributes:
        state: The last state. After a failure it is NaN, except that its `step` counts the steps that were taken.
        history: What `observe` returned at the start and after every step, stacked into `steps + 1` rows. If the run
            needed fewer, the last row is repeated. None without `observe`.
        scheme: The scheme that was used.
        status: Whether the run failed, and why.
    """

    state: State
    history: Any
    scheme: Scheme
    status: Status

    @property
    def grid(self) -> Grid:
        """Where the cells lie."""
        return self.state.grid

    def to_xarray(self) -> "xarray.Dataset":
        """The last state and its pressure. Cells lie along `x` and `y`, and nodes along `x_node` and `y_node`."""
        import xarray

        state, cells, nodes = self.state, ("x", "y"), ("x_node", "y_node")
        refuse_batch("to_xarray", state.time.ndim)
        fields = {
            "density": (cells, state.density),
            "energy": (cells, state.energy),
            "pressure": (cells, self.scheme.eos(state.density, state.energy)),
            "x_velocity": (nodes, state.x_velocity),
            "y_velocity": (nodes, state.y_velocity),
        }
        places = dict(zip(cells + nodes, state.grid.axes + state.grid.edges))
        return xarray.Dataset(
            {name: (axes, np.asarray(values)) for name, (axes, values) in fields.items()},
            places | {"time": float(state.time), "step": int(state.step)},
        )


def run(
    state: State,
    scheme: Scheme = DEFAULT,
    *,
    steps: int | None = None,
    end_time: ArrayLike | None = None,
    observe: Callable[[State], Any] | None = None,
    backend: Backend = "auto",
    devices: Sequence[jax.Device] | None = None,
    throw: bool = True,
) -> Result:
    """Advance the Euler equations to `end_time`, or without one by `steps` steps.

    Derivatives include the effect of the state on the time steps. A gradient keeps about 2 √steps states in memory.
    A run that is being differentiated fails if an instability of the flow swamps its derivative.

    Args:
        state: Where to start: from `initial_state`, or from an earlier result.
        scheme: The gas, the faces and the control of the time step.
        steps: How many steps to take; or with `end_time` the most, which it is a failure to run out of unless the
            scheme has `stop_early`. Without it, a derivative allows for 10,000.
        end_time: When to stop, on the clock of `state.time`.
        observe: A function of the state, whose values are kept in `history`. It needs `steps`.
        backend: For an `IdealGas`, `"auto"` runs kernels: `"pallas"` on a recent GPU, and `"native"` on a CPU.
            Otherwise it runs `"xla"`, which is plain JAX.
        devices: Split the mesh along x between these devices.
        throw: Whether a failure raises. If not, the result is NaN, and its `status` says why.

    Returns:
        A `Result`, whose `state` has the shapes, the dtype and the units of the first.

    Raises:
        InputError: If an argument has a wrong shape or an impossible value, such as a density that is not positive.
        ConvergenceError: If a step turns a cell inside out, leaves the gas unphysical, or is shorter than `min_dt`;
            if `steps` run out before `end_time`; or if an instability swamps a derivative.

    Examples:
        >>> from jaxsolvers import Grid, hydro
        >>> start = hydro.initial_state(Grid((4, 1)), density=1.0, energy=[[2.0], [1.0], [1.0], [1.0]])
        >>> end = hydro.run(start, end_time=2.0).state
        >>> print(f"{hydro.summarize(end).total_energy:.4f}")
        5.0000
    """
    dtype = unpack(state).density.values.dtype
    if steps is None and (end_time is None or observe is not None):
        raise InputError("observe needs steps, to size the history." if observe else "Give steps, end_time or both.")
    bound = _DIFFERENTIATED_STEPS if steps is None else whole("steps", steps, 0, _MOST_STEPS)
    if observe is not None and not callable(observe):
        raise InputError(f"observe must be a function of the state, not {observe!r}.")
    typed = with_arrays(scheme, state.grid, dtype)
    if type(typed.eos) is not IdealGas and backend in ("pallas", "native"):
        raise InputError("The kernels are for an IdealGas. With another eos, use backend='xla'.")
    engine = choose_engine(backend, devices, on_cpu="native")
    if type(typed.eos) is not IdealGas:
        engine = "xla"
        if devices is None and not has_open_face(typed.faces):
            eos = without_closure(typed.eos, state.density, state.energy)
        else:  # The conversion fixes the arguments' shapes, and those of a slab or a face are not the state's.
            eos = CellByCell(without_closure(typed.eos, *jnp.ones(2, dtype)))
        typed = eqx.tree_at(lambda s: s.eos, typed, eos)
    problem = Problem(
        state,
        typed,
        scalar("end_time", np.inf if end_time is None else end_time, dtype),
        scalar("steps", _MOST_STEPS if steps is None else steps, np.int32),
        observe and without_closure(observe, state),
        None if devices is None else _split.slabs_for(devices, state.grid, typed),
    )
    state, history, status, ok = march(problem, bound=bound, timed=end_time is not None, engine=engine)
    # Reading one flag from the device is much quicker than reading the whole status.
    if throw and (is_traced(ok) or not awaited(ok)):
        state, history = enforce(status, (state, history))
    return Result(state, history, scheme, status)


def step(
    state: State,
    scheme: Scheme = DEFAULT,
    *,
    backend: Backend = "auto",
    devices: Sequence[jax.Device] | None = None,
    throw: bool = True,
) -> Result:
    """Take one step. To take many, `run` is faster.

    Args:
        state: Where to start: from `initial_state`, or from an earlier result.
        scheme: The gas, the faces and the control of the time step.
        backend: What computes the step, as in `run`.
        devices: Split the mesh along x between these devices.
        throw: Whether a failure raises. If not, the result is NaN, and its `status` says why.

    Returns:
        A `Result`, whose `state` has the shapes, the dtype and the units of the first.

    Raises:
        InputError: If an argument has a wrong shape or an impossible value, such as a density that is not positive.
        ConvergenceError: If a step turns a cell inside out, leaves the gas unphysical, or is shorter than `min_dt`.
    """
    return run(state, scheme, steps=1, backend=backend, devices=devices, throw=throw)
