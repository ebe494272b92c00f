"""Waves in the laboratory's frame: many steps and their records, without leaving the device."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from .._arguments import float_type, shaped, whole
from .._backend import Backend, Engine, choose_engine
from .._exceptions import ConvergenceError, InputError
from .._status import Status, check, check_finite, enforce, is_traced, nan_if_failed
from ._equation._inputs import floats_as_arrays, with_dtype
from ._equation._medium import Medium, checked_state, levels_of_tips, periodic_axes, unevenness
from ._equation._reactions import Barkley, Cardiac, FitzHughNagumo, Pair
from ._equation._right_side import Equation
from ._equation._sheet import Sheet
from ._records._probes import Beats, check_electrodes, read_electrodes
from ._records._tips import locate_tips, tip_fields
from ._results import Result
from ._stepping._runge_kutta import Method, Schedule, Substepping, check_start, march
from ._stepping._stability import Inspector
from ._stepping._step import Progress, Stepper
from ._stepping._stimuli import Stimuli, check_stimuli, checked_stimuli


def run(
    medium: Medium,
    state: ArrayLike,
    *,
    dt: ArrayLike,
    steps: int,
    every: int | None = None,
    method: Method = "rk4",
    start_time: ArrayLike = 0.0,
    stimuli: Stimuli = (),
    snapshots: bool = False,
    tips: int = 0,
    electrodes: ArrayLike | None = None,
    apd_level: ArrayLike | None = None,
    observe: Callable[[Array], Any] | None = None,
    backend: Backend = "auto",
    devices: Sequence[jax.Device] | None = None,
    throw: bool = True,
) -> Result:
    """Advance u and v by `steps` steps of length `dt`. A gradient keeps about 2 √steps states in memory.

    Args:
        medium: The equations.
        state: u and v at the start, `(2, nx, ny)`. Its dtype is that of the whole run.
        dt: The time step, in the reaction's unit of time. One that is unstable is refused, with the limit. Near that
            limit, a step is taken in four substeps just after a jump in the fields, or if an instability begins.
        steps: How many to take.
        every: The steps between outputs, which must divide `steps`. By default the outputs are the start and the end.
        method: `"euler"`, `"midpoint"`, `"rk3"` or `"rk4"`, of orders one to four.
        start_time: The time of `state`, on the clock of the stimuli and the faces.
        stimuli: Any number of `Pulse` and `Block`.
        snapshots: Whether to keep the state at each output.
        tips: The most tips to locate at each output.
        electrodes: Points `(count, 2)` at which to read u and v at each output.
        apd_level: Time every node's action potentials, as the spells in which u is above this level.
        observe: A function of the state, whose value at each output is kept in `history`.
        backend: `"auto"` runs a kernel for Euler steps of one of the package's models in a uniform medium, without
            stimuli or `devices`: `"pallas"` on a recent GPU, and `"native"` on a CPU. Otherwise it runs `"xla"`.
        devices: Split the grid along x over these devices.
        throw: Whether a failure raises. If not, look at the result's `status`.

    Returns:
        A `Result`. Its `state` is `(2, nx, ny)`, and each record has `steps // every + 1` rows.

    Raises:
        InputError: If an argument has a wrong shape or an impossible value, or `dt` is unstable at the start.
        ConvergenceError: If `dt` proves unstable later, or the fields stop being finite.

    Examples:
        >>> from jaxsolvers import Grid, spiral
        >>> medium = spiral.Medium(Grid((21, 21), spacing=0.5), spiral.Barkley())
        >>> result = spiral.run(medium, spiral.broken_wave(medium), dt=0.01, steps=4, every=2, snapshots=True)
        >>> result.snapshots.shape
        (3, 2, 21, 21)
    """
    state = checked_state(medium, state)
    schedule = Schedule.of(start_time, dt, steps, every, method)
    stimuli = checked_stimuli(medium.grid, stimuli)
    records = _Records.of(medium, snapshots, tips, electrodes, apd_level, observe)
    sheet = Sheet.of(medium.grid, devices, periodic_axes(medium))
    engine = _engine(backend, medium, schedule, stimuli, sheet)
    medium = floats_as_arrays(medium)
    inputs = _check_inputs(medium, state, schedule, stimuli, records)
    if throw and not is_traced(inputs):
        inputs.raise_if_failed()
    result = _run(medium, state, schedule, stimuli, records, inputs, sheet, engine)
    return enforce(result.status, result) if throw else result


class _Records(NamedTuple):
    """What to measure."""

    snapshots: bool
    tips: int
    electrodes: Array | None
    apd_level: Array | None
    observe: Callable[[Array], Any] | None

    @classmethod
    def of(
        cls,
        medium: Medium,
        snapshots: bool,
        tips: int,
        electrodes: ArrayLike | None,
        apd_level: ArrayLike | None,
        observe: Callable[[Array], Any] | None,
    ) -> "_Records":
        if tips := whole("tips", tips, 0):
            levels_of_tips(medium)
        if electrodes is not None:
            electrodes = 1.0 * shaped("electrodes", electrodes)
            if electrodes.ndim != 2 or electrodes.shape[1] != 2:
                raise InputError(f"electrodes must have shape (count, 2), but its shape is {electrodes.shape}.")
        if observe is not None and not callable(observe):
            raise InputError(f"observe must be a function of the state, not {observe!r}.")
        apd_level = None if apd_level is None else 1.0 * shaped("apd_level", apd_level, ())
        return cls(bool(snapshots), tips, electrodes, apd_level, observe)


def _engine(backend: Backend, medium: Medium, schedule: Schedule, stimuli: Stimuli, sheet: Sheet) -> Engine:
    obstacles = {
        f"method={schedule.method!r}": schedule.method != "euler",
        "a reaction of your own": type(medium.reaction) not in (Barkley, Cardiac, FitzHughNagumo),
        "stimuli": bool(stimuli),
        "devices": sheet.slabs is not None,
    }
    obstacle = next((name for name, present in obstacles.items() if present), None) or unevenness(medium)
    if obstacle and backend in ("pallas", "native"):
        raise InputError(f"backend={backend!r} cannot be used with {obstacle}. Use backend='xla'.")
    engine = choose_engine(backend, on_cpu="native")
    return "xla" if obstacle else engine


@eqx.filter_jit
def _check_inputs(medium: Medium, state: Array, schedule: Schedule, stimuli: Stimuli, records: _Records) -> Status:
    status = check_start(medium, state, schedule) & check_stimuli(stimuli)
    if records.apd_level is not None:
        status &= check_finite("apd_level", records.apd_level)
    return status if records.electrodes is None else status & check_electrodes(medium.grid, records.electrodes)


@eqx.filter_jit
def _run(
    medium: Medium,
    start: Array,
    schedule: Schedule,
    stimuli: Stimuli,
    records: _Records,
    inputs: Status,
    sheet: Sheet,
    engine: Engine,
) -> Result:
    start = start.astype(float_type(start))
    medium, schedule, stimuli, records = with_dtype((medium, schedule, stimuli, records), start.dtype)
    equation = Equation(medium, sheet)
    first = equation.constrain(sheet.split((start[0], start[1])), schedule.start)
    inspector = Inspector(medium, sheet, schedule)
    stepper = Stepper(equation, schedule, sheet.split(stimuli), first, inspector.decay, records.apd_level, engine)
    beats = None if records.apd_level is None else Beats.none(first[0])
    (last, beats, limit, _), rows = march(
        schedule,
        stepper,
        lambda progress: _measure(equation, records, progress.state),
        Progress(first, beats, jnp.array(jnp.inf, start.dtype), jnp.array(False)),
        Substepping(inspector, stepper.needs_substeps, stepper.in_substeps),
    )

    times = schedule.output_times()
    message = "The fields stopped being finite by time {time}. dt = {dt} is probably too long for the reaction."
    lost = times[jnp.argmin(rows["finite"])]
    status = inputs & check(~rows["finite"].all(), message, error=ConvergenceError, time=lost, dt=schedule.dt)
    message = "dt = {dt} is unstable for the reaction and the diffusion together, which need dt ≤ {limit}."
    status &= check(limit < jnp.inf, message, error=ConvergenceError, dt=schedule.dt, limit=limit)
    fields: dict[str, Any] = {
        "state": sheet.join(jnp.stack(last)),
        "snapshots": sheet.join(rows["snapshots"]) if records.snapshots else None,
        "tips": rows.get("tips"),
        "traces": rows.get("traces"),
        "history": rows.get("history"),
        "apd": None if beats is None else sheet.join(beats.last),
        "alternans": None if beats is None else sheet.join(beats.alternans()),
    }
    return Result(medium.grid, medium.tissue, times=times, status=status, **nan_if_failed(status, fields))


def _measure(equation: Equation, records: _Records, state: Pair) -> dict[str, Any]:
    sheet = equation.sheet
    row: dict[str, Any] = {"finite": (jnp.isfinite(state[0]) & jnp.isfinite(state[1])).all()}
    if records.snapshots:
        row["snapshots"] = jnp.stack(state)
    if records.tips:
        row["tips"] = locate_tips(sheet, tip_fields(equation, state), records.tips, tissue=equation.medium.tissue)
    if records.electrodes is not None:
        row["traces"] = read_electrodes(sheet, state, records.electrodes)
    if records.observe is not None:
        row["history"] = jax.tree.map(jnp.asarray, records.observe(sheet.join(jnp.stack(state))))
    return row
