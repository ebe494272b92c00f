"""Many steps, without leaving the device."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from .._backend import Backend, Engine, choose_engine
from .._exceptions import ConvergenceError, InputError
from .._status import Status, check, check_each, enforce, is_traced
from ..indexing._halos import Slabs
from . import _split
from ._closures import CellByCell, without_closure
from ._gas import IdealGas, sound_speed_squared
from ._lagrangian import tolerated_chill
from ._scheme import DEFAULT, Scheme, check_scheme, scalar, with_dtype
from ._state import State, unpack
from ._step import Fault, check_fault, no_fault, settle_walls, take_step

if TYPE_CHECKING:
    import xarray

_MOST_STEPS = 2**30
_DIFFERENTIATED_STEPS = 10_000  # The room that a derivative makes for a run that only gives an end time.


class Result(eqx.Module):
    """The outcome of `run` or `step`.

    Attributes:
        state: The last state. After a failure it is the one from which the failed step set out.
        history: What `observe` returned at the start and after every step, stacked into `steps + 1` rows. If the run
            stopped early, the last row is repeated. None without `observe`.
        scheme: The scheme that was used.
        status: Whether the run failed, and why.
    """

    state: State
    history: Any
    scheme: Scheme
    status: Status

    def to_xarray(self) -> "xarray.Dataset":
        """The last state and its pressure. Cells lie along `x` and `y`, and nodes along `x_node` and `y_node`."""
        import xarray

        state, cells, nodes = self.state, ("x", "y"), ("x_node", "y_node")
        if state.time.ndim:
            raise InputError("to_xarray needs one result, not a batch: pick a member with jax.tree.map.")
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
    devices: Sequence[Any] | None = None,
    throw: bool = True,
) -> Result:
    """Advance the Euler equations by `steps` steps or to `end_time`, whichever comes first.

    Derivatives include the effect of the state on the time steps. A gradient keeps about 2 √steps states in memory.

    Args:
        state: Where to start: from `initial_state`, or from an earlier result.
        scheme: The gas, the walls and the control of the time step.
        steps: The most steps to take. Without it, a derivative allows for 10,000.
        end_time: When to stop, on the clock of `state.time`.
        observe: A function of the state, whose values are kept in `history`. It needs `steps`.
        backend: `"pallas"` or `"xla"`. `"auto"` runs the Pallas kernels for an `IdealGas` on a recent GPU.
        devices: Split the mesh along x between these devices.
        throw: Whether a failure raises. If not, look at the result's `status`.
    """
    dtype = unpack(state).density.values.dtype
    if steps is None and (end_time is None or observe is not None):
        raise InputError("observe needs steps, to size the history." if observe else "Give steps, end_time or both.")
    if steps is not None and not (isinstance(steps, int | np.integer) and 0 <= steps <= _MOST_STEPS):
        raise InputError(f"steps must be a whole number from 0 to {_MOST_STEPS:,}, not {steps!r}.")
    typed = with_dtype(scheme, dtype)
    if type(typed.eos) is not IdealGas and backend == "pallas":
        raise InputError("The Pallas kernels are for an IdealGas. With another eos, use backend='xla'.")
    engine = choose_engine(backend)
    if type(typed.eos) is not IdealGas:
        engine = "xla"
        if devices is None:
            eos = without_closure(typed.eos, state.density, state.energy)
        else:  # The conversion fixes the arguments' shapes, and a slab's are not the state's.
            eos = CellByCell(without_closure(typed.eos, *jnp.ones(2, dtype)))
        typed = eqx.tree_at(lambda s: s.eos, typed, eos)
    problem = _Problem(
        state,
        typed,
        scalar("end_time", np.inf if end_time is None else end_time, dtype),
        scalar("steps", _MOST_STEPS if steps is None else steps, np.int32),
        observe and without_closure(observe, state),
        None if devices is None else _split.slabs_for(devices, state.grid, typed),
    )
    bound = _DIFFERENTIATED_STEPS if steps is None else int(steps)
    # Outside every transformation, going round the derivative's rule saves milliseconds a call.
    advance = _differentiable if is_traced(problem) else _advance
    state, history, status, ok = advance(problem, bound=bound, timed=end_time is not None, engine=engine)
    # Reading one flag from the device is much quicker than reading the whole status.
    if throw and (is_traced(ok) or not ok):
        state, history = enforce(status, (state, history))
    return Result(state, history, scheme, status)


def step(
    state: State,
    scheme: Scheme = DEFAULT,
    *,
    backend: Backend = "auto",
    devices: Sequence[Any] | None = None,
    throw: bool = True,
) -> Result:
    """Take one step. To take many, `run` is faster."""
    return run(state, scheme, steps=1, backend=backend, devices=devices, throw=throw)


class _Problem(NamedTuple):
    start: State
    scheme: Scheme
    end_time: Array
    steps: Array
    observe: Callable[[State], Any] | None
    slabs: Slabs | None


_Outcome = tuple[State, Any, Status, Array]  # The last state, the history, the status and whether that is ok.


class _Progress(NamedTuple):
    state: State  # On several devices, padded to equal slabs.
    fault: Fault

    @classmethod
    def at_start(cls, problem: _Problem) -> "_Progress":
        start = problem.start
        return cls(start if problem.slabs is None else _split.split(problem.slabs, start), no_fault(start))

    def whole_state(self, problem: _Problem) -> State:
        return self.state if problem.slabs is None else _split.join(problem.slabs, self.state, problem.scheme)


def _advance(problem: _Problem, *, bound: int, timed: bool, engine: Engine) -> _Outcome:
    return _loop(problem, bound if problem.observe else 0, engine)


_differentiable = eqx.filter_custom_jvp(_advance)


@_differentiable.def_jvp
def _advance_jvp(primals: Any, tangents: Any, *, bound: int, timed: bool, engine: Engine) -> Any:
    # A loop of unknown length cannot be run backwards, so derivatives take the same steps in scans.
    return eqx.filter_jvp(lambda problem: _checkpointed(problem, bound, timed, engine), primals, tangents)


@eqx.filter_jit
def _loop(problem: _Problem, rows: int, engine: Engine) -> _Outcome:
    problem, inputs = _prepare(problem)

    def body(carry: Any) -> Any:
        count, progress, records = carry
        progress, pair = _two_steps(problem, progress, engine, lambda function: function)
        return count + 1, progress, jax.tree.map(lambda all_pairs, new: all_pairs.at[count].set(new), records, pair)

    records = jax.tree.map(lambda x: jnp.zeros((rows // 2 + 1, 2, *x.shape), x.dtype), _observed(problem))
    start = _Progress.at_start(problem)
    _, progress, records = lax.while_loop(lambda carry: _unfinished(problem, carry[1]), body, (0, start, records))
    return _finish(problem, inputs, progress, records, rows)


@eqx.filter_jit
def _checkpointed(problem: _Problem, bound: int, timed: bool, engine: Engine) -> _Outcome:
    problem, inputs = _prepare(problem)
    pairs = bound // 2 + 1
    # A leg stores two states for each of its pairs of steps, so memory is least near this length.
    near = math.ceil(math.sqrt(pairs / 2))
    length = min(range(near // 2 + 1, 2 * near + 1), key=lambda n: (-pairs % n, abs(n - near)))

    def remember_input(function: Callable[..., Any]) -> Callable[..., Any]:
        return jax.checkpoint(function, prevent_cse=False)

    def leg(progress: _Progress) -> tuple[_Progress, Any]:
        return lax.scan(lambda p, _: _two_steps(problem, p, engine, remember_input), progress, length=length)

    def leg_if_needed(progress: _Progress) -> tuple[_Progress, Any]:
        blank = jax.tree.map(lambda x: jnp.zeros((length, 2, *x.shape), x.dtype), _observed(problem))
        return lax.cond(_any_in_batch(_unfinished(problem, progress)), leg, lambda p: (p, blank), progress)

    body = remember_input(leg_if_needed if timed else leg)
    start = _Progress.at_start(problem)
    progress, records = lax.scan(lambda p, _: body(p), start, length=math.ceil(pairs / length))
    records = jax.tree.map(lambda x: x.reshape(x.shape[0] * length, *x.shape[2:]), records)
    return _finish(problem, inputs, progress, records, bound)


def _two_steps(
    problem: _Problem, progress: _Progress, engine: Engine, wrap: Callable[[Any], Any]
) -> tuple[_Progress, Any]:
    """An odd step and an even one, which sweep in opposite orders. A branch would make the GPU wait for the host."""
    records = []
    take = take_step if problem.slabs is None else functools.partial(_split.take_split_step, problem.slabs)
    for first_axis in (0, 1):

        def one_step(progress: _Progress, first_axis: int = first_axis) -> _Progress:
            wanted = _unfinished(problem, progress) & (progress.state.step % 2 == first_axis)
            state, fault = take(progress.state, problem.scheme, problem.end_time, wanted, first_axis, engine)
            return _Progress(state, jax.tree.map(lambda new, old: jnp.where(wanted, new, old), fault, progress.fault))

        progress = wrap(one_step)(progress)
        records.append(_observed(problem, progress))
    return progress, jax.tree.map(lambda *pair: jnp.stack(pair), *records)


def _unfinished(problem: _Problem, progress: _Progress) -> Array:
    state = progress.state
    # CloverLeaf's own test, with its own tolerance.
    early = state.time + 1e-16 <= problem.end_time if problem.scheme.overshoot else state.time < problem.end_time
    return early & (state.step - problem.start.step < problem.steps) & ~progress.fault.happened


@jax.custom_batching.custom_vmap
def _any_in_batch(flag: Array) -> Array:
    """One flag for a whole batch. Under `vmap`, a branch on each member's own flag would never skip any work."""
    return flag


@_any_in_batch.def_vmap
def _any_in_batch_vmap(size: int, batched: Any, flags: Array) -> tuple[Array, bool]:
    return _any_in_batch(flags.any()), False


def _observed(problem: _Problem, progress: _Progress | None = None) -> Any:
    if problem.observe is None:
        return None
    return jax.tree.map(
        jnp.asarray, problem.observe(problem.start if progress is None else progress.whole_state(problem))
    )


def _prepare(problem: _Problem) -> tuple[_Problem, Status]:
    """The problem with its walls imposed, and with no steps to take if its input is bad."""
    state, scheme = (
        problem.start if problem.slabs is None else _split.spread(problem.slabs, problem.start),
        problem.scheme,
    )
    # If a state is a constant of the caller's program, XLA would take half a minute to check it while compiling.
    state = lax.optimization_barrier(state)
    pressure = jax.eval_shape(lambda: scheme.eos(state.density, state.energy))
    if getattr(pressure, "shape", None) != state.density.shape or pressure.dtype != state.density.dtype:
        raise InputError(f"eos must return one pressure for each cell, in {state.density.dtype}, not {pressure}.")
    status = check_scheme(scheme) & check(jnp.isnan(problem.end_time), "end_time must be a number, not NaN.")
    status &= check(~(state.timestep > 0), "The state's timestep must be positive, not {dt}.", dt=state.timestep)
    status &= check(~jnp.isfinite(state.time), "The state's time must be finite, not {time}.", time=state.time)
    status &= _check_eachs(state, scheme, "", InputError)
    return problem._replace(start=settle_walls(state, scheme.walls), steps=problem.steps * status.ok), status


def _check_eachs(state: State, scheme: Scheme, when: str, error: type[Exception]) -> Status:
    state, eos = jax.tree.map(lambda x: lax.stop_gradient(x) if eqx.is_array(x) else x, (state, scheme.eos))
    sound = sound_speed_squared(eos, state.density, state.energy)
    rules = [
        ("density", state.density > 0, "positive and finite", "cell"),
        (
            "energy",
            sound >= -tolerated_chill(state.grid.spacing, state.timestep),
            "finite and give a real speed of sound",
            "cell",
        ),
        ("x_velocity", True, "finite", "node"),
        ("y_velocity", True, "finite", "node"),
    ]
    status = Status()
    for name, good, rule, place in rules:
        values, message = getattr(state, name), f"{when}{name} must be {rule}, but is {{value}} in {place} {{index}}."
        status &= check_each(~(good & jnp.isfinite(values)), values, message, error=error)
    return status


def _finish(problem: _Problem, inputs: Status, progress: _Progress, records: Any, rows: int) -> _Outcome:
    state, start = settle_walls(progress.whole_state(problem), problem.scheme.walls), problem.start
    cut_short = "A derivative allows for {taken} steps, which only reached time {time}. Pass a larger steps."
    status = inputs & check_fault(progress.fault, state)
    status &= _check_eachs(state, problem.scheme, "The last step went wrong: ", ConvergenceError)
    status &= check(_unfinished(problem, progress), cut_short, taken=state.step - start.step, time=state.time)

    def history(first: Array, pairs: Array) -> Array:
        # A run that starts on an even step leaves the first place of the first pair unused.
        taken = jnp.minimum(jnp.arange(rows + 1), state.step - start.step)
        table = jnp.concatenate([first[None], pairs.reshape(2 * len(pairs), *first.shape)])
        return table[jnp.where(taken > 0, taken + start.step % 2, 0)]

    return state, jax.tree.map(history, _observed(problem), records), status, status.ok
