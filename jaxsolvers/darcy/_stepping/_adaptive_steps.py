"""Steps that are chosen by an estimate of their error, and that stop at every event and every reported time.

A step is Alexander's two-stage SDIRK method. It is L-stable and of second order, and needs no earlier step, so it
starts afresh after a jump. A derivative holds the steps' lengths fixed, but moves events and reported times.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..._exceptions import ConvergenceError
from ..._loops import padded_checkpointed_scan
from ..._status import Status, check
from .._flow import Fields
from .._model._model import assemble
from .._solver._accuracy import Accuracy, Report
from ._controls import NEGLIGIBLE, Controls, Event
from ._step import Reservoir, State, earliest
from ._step_size import StepSize, Trial

_GAMMA = 1 - math.sqrt(0.5)  # Where the first stage lies in the step.
_SAMPLES = 1000  # The fewest steps in a run, if a control cannot be searched for events.


class Schedule(NamedTuple):
    """When to start and to report, and how finely to step."""

    start: Array
    times: Array
    tolerance: Array


class _Progress(NamedTuple):
    time: Array
    rise: Array
    event: Event  # At the end of the last step.
    step_size: StepSize
    reported: Array  # How many of the times.
    unreported_steps: Array  # Tried, that did not end on a reported time.
    failed: Array


class _Span(NamedTuple):
    """Where a step lies. If it ends at an event, the controls are read just before that."""

    start: Array
    end: Array
    last_reading: Array
    event: Event
    is_reported: Array
    is_shortest: Array


class _Record(NamedTuple):
    """What a step adds to the result."""

    fields: Fields  # Zero, unless it ends on a reported time.
    steps: Array
    iterations: Array
    residual: Array
    status: Status


def march_adaptively(
    reservoir: Reservoir, schedule: Schedule, accuracy: Accuracy, max_steps: int, theta: float | None
) -> tuple[Fields, Status]:
    """The fields of `Flow` at each time, and the status."""
    count = len(schedule.times)
    start = schedule.start

    def is_unfinished(progress: _Progress) -> Array:
        return (progress.reported < count) & ~progress.failed

    @jax.jit  # So that finding its shapes does not trace it a second time.
    def attempt(progress: _Progress) -> tuple[_Progress, _Record]:
        is_live = is_unfinished(progress)  # In a batch, the members that have finished idle until the rest have.
        budget = Accuracy(accuracy.rtol, accuracy.max_iterations * is_live, accuracy.throw)
        onward, record = _attempt(reservoir, schedule, progress, budget, max_steps, theta)
        return _select(is_live, onward, progress), _select(is_live, record, jax.tree.map(jnp.zeros_like, record))

    controls = len(Controls(reservoir.model).functions)
    fixed_start = lax.stop_gradient(start)
    zero = jnp.int32(0)
    rise = jnp.zeros(reservoir.model.grid.shape, start.dtype)
    step_size = StepSize.initial(fixed_start, controls)
    first = _Progress(start, rise, Event(fixed_start, fixed_start), step_size, zero, zero, jnp.array(False))
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(attempt, first)[1])

    def turn(carry: tuple[_Progress, _Record]) -> tuple[tuple[_Progress, _Record], None]:
        progress, table = carry
        # A segment of one step is skipped if it is not needed, and is recomputed by a gradient.
        onward, records = padded_checkpointed_scan(attempt, progress, 1, 1, unfinished=is_unfinished, record=blank)
        return (onward, _entered(table, progress.reported, jax.tree.map(lambda x: x[0], records))), None

    table = jax.tree.map(lambda x: jnp.zeros((count, *x.shape), x.dtype), blank)._replace(status=blank.status)
    turns = max_steps + count
    (_, table), _ = padded_checkpointed_scan(
        turn, (first, table), turns, math.isqrt(turns), unfinished=lambda c: is_unfinished(c[0])
    )
    effort = {"steps": table.steps, "iterations": table.iterations, "residual": table.residual}
    return table.fields | effort, table.status


def _select(condition: Array, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def _entered(table: _Record, row: Array, record: _Record) -> _Record:
    """The table of results, with a step's record added to this row."""
    return _Record(
        jax.tree.map(lambda column, x: column.at[row].add(x, mode="drop"), table.fields, record.fields),
        table.steps.at[row].add(record.steps, mode="drop"),
        table.iterations.at[row].max(record.iterations, mode="drop"),
        table.residual.at[row].max(lax.stop_gradient(record.residual), mode="drop"),
        _select(table.status.ok, record.status, table.status),
    )


def _attempt(
    reservoir: Reservoir,
    schedule: Schedule,
    progress: _Progress,
    accuracy: Accuracy,
    max_steps: int,
    theta: float | None,
) -> tuple[_Progress, _Record]:
    """Try one step, and take it if it is accurate."""
    span = _next_span(Controls(reservoir.model), schedule, progress)
    state, trial, report, status = _stages(reservoir, progress, span, accuracy, theta)
    excess = progress.step_size.excess(trial, schedule.tolerance)
    accepted = (excess <= 1) | span.is_shortest
    is_reported = accepted & span.is_reported
    unreported_steps = progress.unreported_steps + ~is_reported
    status &= check(
        span.is_shortest & span.is_reported & ~(excess <= 100),
        f"At time {{time}} the pressure changes faster than {span.end.dtype} can count time. "
        "Start the clock nearer to that time, or use float64.",
        error=ConvergenceError,
        time=span.end,
    ) & check(
        ~is_reported & (unreported_steps >= max_steps),
        f"max_steps={max_steps} reached only the time {{time}}. Raise max_steps or step_tolerance, or give substeps.",
        error=ConvergenceError,
        time=span.start,
    )
    onward = _Progress(
        time=jnp.where(accepted, span.end, progress.time),
        rise=jnp.where(accepted, state.rise, progress.rise),
        event=_select(accepted, span.event, progress.event),
        step_size=progress.step_size.after(trial, excess, accepted),
        reported=progress.reported + is_reported,
        unreported_steps=unreported_steps,
        failed=~status.ok,
    )
    fields = reservoir.observe(state, span.last_reading)
    # A step that fails is entered too, or the result would depend on nothing and have a gradient of zero.
    fields = _select(is_reported | ~status.ok, fields, jax.tree.map(jnp.zeros_like, fields))
    return onward, _Record(fields, jnp.int32(1), report.iterations, report.residual, status)


def _next_span(controls: Controls, schedule: Schedule, progress: _Progress) -> _Span:
    start = progress.time
    target = schedule.times.at[progress.reported].get(mode="clip")
    now, remaining = lax.stop_gradient((start, target - start))
    shortest = jnp.maximum(4 * jnp.finfo(now.dtype).eps * jnp.abs(now), NEGLIGIBLE * remaining)
    dt = progress.step_size.dt
    if controls.are_opaque(now):
        dt = jnp.minimum(dt, lax.stop_gradient(schedule.times[-1] - schedule.start) / _SAMPLES)
    is_shortest = dt <= shortest
    dt = jnp.maximum(dt, shortest)
    # Two even steps are better than a long one and a sliver.
    end = jnp.where(dt >= remaining, target, start + jnp.minimum(dt, remaining / 2))
    event = controls.first_event(start, end)
    jumps, delay = controls.delay(event)
    is_reported = event.after >= target
    moved = jnp.where(jumps, delay, end - lax.stop_gradient(end))
    end = jnp.where(is_reported, target, event.after + moved)
    return _Span(start, end, end + (event.before - event.after), event, is_reported, is_shortest)


def _stages(
    reservoir: Reservoir, progress: _Progress, span: _Span, accuracy: Accuracy, theta: float | None
) -> tuple[State, Trial, Report, Status]:
    """The state at the end of the span, and what shows its error. With `theta`, the stages are two half steps."""
    controls = Controls(reservoir.model)
    share = _GAMMA if theta is None else 0.5
    dt = jnp.where(span.end > span.start, span.end - span.start, 1)  # An idle step must still have finite slopes.
    times = jnp.stack([span.start, span.start + share * (span.last_reading - span.start), span.last_reading])
    impulses = controls.impulses(progress.event)
    implicit_dt = share * dt * (1 if theta is None else theta)
    precondition = reservoir.preconditioner(span.last_reading, implicit_dt)

    def with_impulses(time: Array) -> Reservoir:
        values = [x if kick is None else x + kick / dt for x, kick in zip(controls.values(time), impulses)]
        return reservoir.with_model(controls.model_with(values))

    # A loop, so that the solver is compiled once.
    def stage(state: State, this: tuple[Array, Array]) -> tuple[State, Any]:
        start, end = this
        now = with_impulses(end)
        if theta is None:
            carried = (1 / _GAMMA - 2) * state.change
            state, report, status = now.step(state.rise, end, implicit_dt, accuracy, precondition, carried=carried)
        else:
            inflow, status = with_impulses(start).weighted_inflow(state.rise, start, theta)
            state, report, solved = now.step(state.rise, end, implicit_dt, accuracy, precondition, inflow=inflow)
            status &= solved
        return state, (state.change, report, status)

    before = reservoir.at_rest(span.last_reading)._replace(rise=progress.rise)
    state, stacked = lax.scan(stage, before, (times[:-1], times[1:]))
    changes, reports, statuses = stacked
    report = Report(reports.iterations.max(), reports.residual.max(), reports.converged.all())
    # The stages' rates of change differ by the error of a step of first order.
    error = changes[1] - (1 / share - 1) * changes[0]
    if theta is not None:
        error *= 1 + 40 * (theta - 0.5)  # Such a step is itself of first order, unless theta is a half.
    trial = _trial(reservoir, span, times, state.rise, changes.sum(0), error)
    return state, lax.stop_gradient(trial), report, earliest(statuses)


def _trial(reservoir: Reservoir, span: _Span, times: Array, rise: Array, change: Array, error: Array) -> Trial:
    free, eps = assemble(reservoir.model, span.last_reading)[0].free, jnp.finfo(rise.dtype).eps

    def largest(values: Array, where: Array = free) -> Array:
        return jnp.max(jnp.where(where, jnp.abs(values), 0))

    def swings(old: list[Array], new: list[Array]) -> Array:
        pairs = [(a.astype(rise.dtype), b.astype(rise.dtype)) for a, b in zip(old, new)]
        return jnp.array(
            [jnp.max(jnp.maximum(jnp.abs(b - a) - 16 * eps * jnp.abs(a), 0)) for a, b in pairs], rise.dtype
        )

    readings = [Controls(reservoir.model).values(time) for time in times]
    # A cell with no storage follows its neighbours at once, and has no error of its own.
    stores = free & (reservoir.storage > 0)
    return Trial(
        start=span.start,
        end=span.end,
        error=largest(error, stores),
        change=largest(change, stores),
        rise=largest(rise),
        spread=jnp.max(jnp.where(free, rise, -jnp.inf)) - jnp.min(jnp.where(free, rise, jnp.inf)),
        rounding=eps / 16 * largest(reservoir.initial),
        early_swings=swings(*readings[:2]),
        late_swings=swings(*readings[1:]),
    )
