"""Many steps, without leaving the device."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from .._arguments import constant
from .._backend import Engine
from .._exceptions import ConvergenceError, InputError
from .._loops import padded_checkpointed_scan, rematerialised
from .._status import Status, check, check_each, check_finite, is_traced, nan_if_failed
from ..indexing.internal import Slabs
from . import _split, _swamping
from ._gas import sound_speed_squared
from ._lagrangian import sound_tolerance
from ._scheme import Scheme, check_scheme
from ._state import State
from ._step import Fault, check_fault, impose_faces, no_fault, take_step

History = Any  # Whatever pytree `observe` returns, for one step or stacked over many.


class Problem(NamedTuple):
    start: State
    scheme: Scheme
    end_time: Array
    steps: Array
    observe: Callable[[State], History] | None
    slabs: Slabs | None


_Outcome = tuple[State, History, Status, Array]  # The last state, the history, the status and whether that is ok.


class _Progress(NamedTuple):
    state: State  # On several devices, padded to equal slabs.
    fault: Fault

    @classmethod
    def at_start(cls, problem: Problem) -> "_Progress":
        start = problem.start
        return cls(start if problem.slabs is None else _split.split(problem.slabs, start), no_fault(start))

    def whole_state(self, problem: Problem) -> State:
        return self.state if problem.slabs is None else _split.join(problem.slabs, self.state, problem.scheme)


def march(problem: Problem, *, bound: int, timed: bool, engine: Engine) -> _Outcome:
    """Take the steps. A derivative and the history allow for `bound` of them; a `timed` run may end sooner."""
    # Outside every transformation, going round the derivative's rule saves milliseconds a call.
    return (_differentiable if is_traced(problem) else _advance)(problem, bound=bound, timed=timed, engine=engine)


def _advance(problem: Problem, *, bound: int, timed: bool, engine: Engine) -> _Outcome:
    return _loop(problem, bound if problem.observe else 0, engine)


_differentiable = eqx.filter_custom_jvp(_advance)


@_differentiable.def_jvp
def _advance_jvp(primals: Any, tangents: Any, *, bound: int, timed: bool, engine: Engine) -> Any:
    # A loop of unknown length cannot be run backwards, so derivatives take the same steps in scans.
    return eqx.filter_jvp(lambda problem: _checkpointed(problem, bound, timed, engine), primals, tangents)


@eqx.filter_jit
def _loop(problem: Problem, rows: int, engine: Engine) -> _Outcome:
    problem, inputs = _prepare(problem)
    progress, records = _march_to_the_end(problem, rows, engine)
    return _finish(problem, inputs, progress, records, rows, None)


def _march_to_the_end(problem: Problem, rows: int, engine: Engine) -> tuple[_Progress, History]:
    def body(carry: tuple[Array, _Progress, History]) -> tuple[Array, _Progress, History]:
        count, progress, records = carry
        progress, pair = _two_steps(problem, progress, engine, for_derivative=False)
        return count + 1, progress, jax.tree.map(lambda all_pairs, new: all_pairs.at[count].set(new), records, pair)

    records = jax.tree.map(lambda x: jnp.zeros((rows // 2 + 1, 2, *x.shape), x.dtype), _observed(problem))
    start = _Progress.at_start(problem)
    _, progress, records = lax.while_loop(
        lambda carry: _unfinished(problem, carry[1]), body, (jnp.int32(0), start, records)
    )
    return progress, records


@eqx.filter_jit
def _checkpointed(problem: Problem, bound: int, timed: bool, engine: Engine) -> _Outcome:
    problem, inputs = _prepare(problem)
    pairs = bound // 2 + 1
    # A segment stores two states for each of its pairs of steps, so memory is least near this length.
    progress, records = padded_checkpointed_scan(
        lambda progress: _two_steps(problem, progress, engine, for_derivative=True),
        _Progress.at_start(problem),
        pairs,
        segment=math.ceil(math.sqrt(pairs / 2)),
        unfinished=functools.partial(_unfinished, problem) if timed else None,
        record=jax.tree.map(lambda x: jax.ShapeDtypeStruct((2, *x.shape), x.dtype), _observed(problem)),
    )
    excess = None if bound < _swamping.FEWEST_STEPS else _excess_response(problem, progress, bound, engine)
    return _finish(problem, inputs, progress, records, bound, excess)


def _excess_response(problem: Problem, progress: _Progress, bound: int, engine: Engine) -> Array:
    problem, progress = constant((problem._replace(observe=None), progress))

    def rerun(start: State, wanted: Array) -> State:
        nudged = problem._replace(start=start, steps=jnp.minimum(problem.steps, bound) * wanted)
        return _march_to_the_end(nudged, 0, engine)[0].whole_state(nudged)

    return _swamping.find_excess(problem.start, progress.whole_state(problem), problem.scheme.eos, rerun)


def _two_steps(
    problem: Problem, progress: _Progress, engine: Engine, *, for_derivative: bool
) -> tuple[_Progress, History]:
    """An odd step and an even one, which sweep in opposite orders."""
    take = take_step if problem.slabs is None else functools.partial(_split.take_split_step, problem.slabs)

    def one_step(progress: _Progress, first_axis: int | Array) -> tuple[_Progress, History]:
        def advance(progress: _Progress) -> _Progress:
            wanted = _unfinished(problem, progress) & (progress.state.step % 2 == first_axis)
            state, fault = take(progress.state, problem.scheme, problem.end_time, wanted, first_axis, engine)
            return _Progress(state, jax.tree.map(lambda new, old: jnp.where(wanted, new, old), fault, progress.fault))

        progress = rematerialised(advance)(progress) if for_derivative else advance(progress)
        return progress, _observed(problem, progress)

    # A loop halves what a derivative has to compile. But its branches would make a GPU wait for the host.
    if for_derivative and jax.default_backend() == "cpu":
        return lax.scan(one_step, progress, jnp.arange(2, dtype=jnp.int32))
    progress, odd = one_step(progress, 0)
    progress, even = one_step(progress, 1)
    return progress, jax.tree.map(lambda *pair: jnp.stack(pair), odd, even)


def _unfinished(problem: Problem, progress: _Progress) -> Array:
    state = progress.state
    # CloverLeaf's own test, with its own tolerance.
    early = state.time + 1e-16 <= problem.end_time if problem.scheme.overshoot else state.time < problem.end_time
    return early & (state.step - problem.start.step < problem.steps) & ~progress.fault.happened


def _observed(problem: Problem, progress: _Progress | None = None) -> History:
    if problem.observe is None:
        return None
    return jax.tree.map(
        jnp.asarray, problem.observe(problem.start if progress is None else progress.whole_state(problem))
    )


def _prepare(problem: Problem) -> tuple[Problem, Status]:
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
    status &= check(~(state.dt > 0), "The state's dt must be positive, not {dt}.", dt=state.dt)
    status &= check_finite("The state's time", state.time)
    if not scheme.overshoot:
        past = "end_time is {end}, but the state's time is already {time}. It is a moment, not a duration."
        status &= check(problem.end_time < state.time, past, end=problem.end_time, time=state.time)
    status &= _check_fields(state, scheme, "", InputError)
    return problem._replace(start=impose_faces(state, scheme), steps=problem.steps * status.ok), status


def _check_fields(state: State, scheme: Scheme, when: str, error: type[Exception]) -> Status:
    state, eos = constant((state, scheme.eos))
    sound = sound_speed_squared(eos, state.density, state.energy)
    rules: list[tuple[str, Array | bool, str, str]] = [
        ("density", state.density > 0, "positive and finite", "cell"),
        (
            "energy",
            sound >= -sound_tolerance(state.grid.spacing, state.dt),
            "finite and give a real speed of sound",
            "cell",
        ),
        ("x_velocity", True, "finite", "node"),
        ("y_velocity", True, "finite", "node"),
    ]
    status = Status()
    for name, good, rule, place in rules:
        values = getattr(state, name)
        message = f"{when}{name} must be {rule}, but is {{value}} in {place} {{index}}."
        status &= check_each(~(good & jnp.isfinite(values)), values, message, error=error)
    return status


def _check_arrival(problem: Problem, state: State) -> Status:
    """Fail if the run has an end time, and ran out of steps before it."""
    taken = state.step - problem.start.step
    # Steps of a fixed length that should add up to the end time can miss it by their rounding.
    slack = jnp.minimum(taken * float(jnp.finfo(state.time.dtype).eps) * abs(state.time), state.dt / 2)
    short = jnp.isfinite(problem.end_time) & (state.time + slack < problem.end_time)
    message = (
        "The run stopped short: its {taken} steps reached time {time}, not end_time {end}. Pass a larger steps, or "
        "Scheme(stop_early=True) to stop at whichever comes first."
    )
    return check(short, message, error=ConvergenceError, taken=taken, time=state.time, end=problem.end_time)


def _finish(
    problem: Problem, inputs: Status, progress: _Progress, records: History, rows: int, excess: Array | None
) -> _Outcome:
    state = impose_faces(progress.whole_state(problem), problem.scheme)
    start = problem.start
    cut_short = "A derivative allows for {taken} steps, which only reached time {time}. Pass a larger steps."
    status = inputs & check_fault(progress.fault, state)
    status &= _check_fields(state, problem.scheme, "The last step went wrong: ", ConvergenceError)
    status &= check(_unfinished(problem, progress), cut_short, taken=state.step - start.step, time=state.time)
    if not problem.scheme.stop_early:
        status &= _check_arrival(problem, state)
    # A derivative's rule must return the same checks as the plain run, which therefore has this one too.
    status &= _swamping.check_excess(jnp.zeros_like(state.time) if excess is None else excess, state.step)

    def history(first: Array, pairs: Array) -> Array:
        # A run that starts on an even step leaves the first place of the first pair unused.
        taken = jnp.minimum(jnp.arange(rows + 1), state.step - start.step)
        table = jnp.concatenate([first[None], pairs.reshape(2 * len(pairs), *first.shape)])
        return table[jnp.where(taken > 0, taken + start.step % 2, 0)]

    state, table = nan_if_failed(status, (state, jax.tree.map(history, _observed(problem), records)))
    return state, table, status, status.ok
