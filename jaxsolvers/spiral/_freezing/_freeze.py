"""A run in the frame that moves and turns with a spiral."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from ..._arguments import float_type, shaped
from ..._exceptions import ConvergenceError, InputError
from ..._status import Status, check, check_finite, enforce, is_traced, nan_if_failed
from .._equation._diffusion import fastest_decay
from .._equation._inputs import floats_as_arrays, with_dtype
from .._equation._medium import Medium, checked_state, levels_of_tips, middle, periodic_axes, unevenness
from .._equation._reactions import Pair
from .._equation._right_side import Equation
from .._equation._sheet import Sheet
from .._records._tips import locate_tips, tip_fields
from .._results import Frozen
from .._stepping._runge_kutta import Schedule, check_start, march, moved, runge_kutta
from ._disc import check_disc
from ._frame import Frame, rotated

# A spiral's system has a condition below 100. That of a circular wave is finite only through the grid's error.
_WORST_CONDITION = 1e5


def freeze(
    medium: Medium,
    state: ArrayLike,
    *,
    dt: ArrayLike,
    steps: int,
    radius: ArrayLike,
    centre: ArrayLike | Sequence[ArrayLike] | None = None,
    template: ArrayLike | Literal["start", "current"] = "start",
    every: int | None = None,
    method: Literal["rk3", "rk4"] = "rk3",
    start_time: ArrayLike = 0.0,
    snapshots: bool = False,
    devices: Sequence[jax.Device] | None = None,
    throw: bool = True,
) -> Frozen:
    """Advance a spiral in a frame whose motion is solved for at every stage, so that the spiral stands still.

    Args:
        medium: It must be the same everywhere and in every direction, with no flux through its faces.
        state: u and v, `(2, nx, ny)`: a spiral that has had a few turns to settle, with its core near the middle.
        dt: The time step. The frame's corners move fast, so it must be shorter than in `run`.
        steps: How many to take.
        radius: Of the disc in which the spiral is held still. It should take in the core and the nearest arm.
        centre: `(x, y)` of that disc. By default it is the tip nearest the middle of the grid.
        template: What the state is aligned with: `"start"`, another state, or `"current"` for the state itself at
            each instant, which makes its rate of change least.
        every: The steps between outputs, which must divide `steps`. By default the outputs are the start and the end.
        method: `"rk3"` or `"rk4"`. Lower orders are unstable for advection.
        start_time: The time of `state`.
        snapshots: Whether to keep the state at each output.
        devices: Split the grid along x over these devices.
        throw: Whether a failure raises. If not, look at the result's `status`.

    Returns:
        A `Frozen`. Its `state` is `(2, nx, ny)`, and each record has `steps // every + 1` rows.

    Raises:
        InputError: If an argument or the medium is unfit, the disc holds no tip, or `dt` is unstable at the start.
        ConvergenceError: If later the tip leaves the disc, the frame's motion is singular, or `dt` is unstable.
    """
    state = checked_state(medium, state)
    if reason := "periodic faces" if any(periodic_axes(medium)) else unevenness(medium):
        raise InputError(f"freeze needs a medium that shifts and rotations leave unchanged, but this has {reason}.")
    if method not in ("rk3", "rk4"):
        raise InputError(f"To freeze, method must be 'rk3' or 'rk4', not {method!r}.")
    levels_of_tips(medium)
    schedule = Schedule.of(start_time, dt, steps, every, method)
    if not isinstance(template, str):
        reference = shaped("template", template, state.shape)
    elif template in ("start", "current"):
        reference = state if template == "start" else None
    else:
        raise InputError(f"template must be 'start', 'current' or a state, not {template!r}.")
    disc = None if centre is None else shaped("centre", centre, (2,)), shaped("radius", radius, ())
    medium, sheet = floats_as_arrays(medium), Sheet.of(medium.grid, devices)
    start, inputs = _prepare(medium, state, reference, schedule, *disc, sheet)
    if throw and not is_traced(inputs):
        inputs.raise_if_failed()
    result = _freeze(medium, state, reference, schedule, start, inputs, sheet, bool(snapshots))
    return enforce(result.status, result) if throw else result


class _Start(NamedTuple):
    disc: Array  # x, y and the radius.
    motion: Array


class _Progress(NamedTuple):
    fields: Pair
    pose: Array  # The frame's shift and angle.
    motion: Array  # Its mean over the last step.
    decay: Array  # The fastest rate of damping in that step, or in the first one that was unstable.


@eqx.filter_jit
def _prepare(
    medium: Medium,
    state: Array,
    template: Array | None,
    schedule: Schedule,
    centre: Array | None,
    radius: Array,
    sheet: Sheet,
) -> tuple[_Start, Status]:
    """The disc and the frame's first motion, and whether there is a spiral to freeze."""
    status = check_start(medium, state, schedule)
    dtype = float_type(state)
    medium, schedule = with_dtype((medium, schedule), dtype)
    equation = Equation(medium, sheet)
    fields = _stored(sheet, state, dtype)
    if template is not None:
        status &= check_finite("template", template)
    tip = _nearest_tip(equation, fields, (0, 0) if centre is None else (centre - middle(medium.grid)).astype(dtype))
    if centre is None:
        centre = tip
        status &= check(jnp.isnan(centre).any(), "There is no tip to follow: the state holds no spiral.")
    disc = jnp.append(centre, radius).astype(dtype)
    frame = Frame(equation, disc, None if template is None else _stored(sheet, template, dtype))
    _, motion, matrix = frame.balance(fields, jnp.zeros(3, dtype))
    row = {
        "time": schedule.start,
        "condition": _condition(matrix),
        "tip": tip,
        "decay": _decay(frame, motion),
    }
    return _Start(disc, motion), status & check_disc(medium.grid, disc) & _check_output(row, schedule, disc, InputError)


@eqx.filter_jit
def _freeze(
    medium: Medium,
    state: Array,
    template: Array | None,
    schedule: Schedule,
    start: _Start,
    inputs: Status,
    sheet: Sheet,
    snapshots: bool,
) -> Frozen:
    dtype, disc = start.disc.dtype, start.disc
    medium, schedule = with_dtype((medium, schedule), dtype)
    equation = Equation(medium, sheet)
    dt = schedule.dt
    pivot = middle(medium.grid).astype(dtype)
    frame = Frame(equation, disc, None if template is None else _stored(sheet, template, dtype))

    def step(progress: _Progress, number: Array) -> _Progress:
        def slope(stage: tuple[Pair, Array, Array], time: Array) -> tuple[Pair, Array, Array]:
            fields, pose, _ = stage
            tendency, motion, _ = frame.balance(equation.constrain(fields, time), progress.motion)
            return tendency, jnp.append(rotated(pose[2], frame.velocity(motion)), motion[2]), motion

        time = schedule.time(number)
        now = progress.fields, progress.pose, progress.motion
        tendency, drift, motion = runge_kutta(schedule.method, slope, now, time, dt)
        decay = jnp.where(progress.decay * dt > schedule.stability_limit, progress.decay, _decay(frame, motion))
        fields = equation.constrain(moved(progress.fields, dt, tendency), time + dt)
        return _Progress(fields, progress.pose + dt * drift, motion, decay)

    def record(progress: _Progress) -> dict[str, Any]:
        (u_t, v_t), motion, matrix = frame.balance(progress.fields, progress.motion)
        tip = _nearest_tip(equation, progress.fields, frame.centre)
        shift = progress.pose[:2]
        angle = progress.pose[2]
        return {
            "velocity": frame.velocity(motion),
            "angular_velocity": motion[2],
            "shift": shift,
            "angle": angle,
            "tip": tip,
            "path": pivot + shift + rotated(angle, tip - pivot),
            "residual": jnp.where(frame.weights > 0, jnp.maximum(jnp.abs(u_t), jnp.abs(v_t)), 0).max(),
            "snapshots": jnp.stack(progress.fields) if snapshots else None,
            "matrix": matrix,
            "decay": progress.decay,
        }

    first = _Progress(_stored(sheet, state, dtype), jnp.zeros(3, dtype), start.motion, _decay(frame, start.motion))
    last, rows = march(schedule, step, record, first)
    times = schedule.output_times()
    condition = _condition(rows.pop("matrix"))
    decay = rows.pop("decay")
    if snapshots:
        rows["snapshots"] = sheet.join(rows["snapshots"])
    health = {"time": times, "condition": condition, "tip": rows["tip"], "decay": decay}
    worst = jnp.argmax(jnp.stack(_faults(health, schedule, disc)).any(0))
    status = inputs & _check_output({name: x[worst] for name, x in health.items()}, schedule, disc, ConvergenceError)
    fields = nan_if_failed(status, rows | {"state": sheet.join(jnp.stack(last.fields))})
    return Frozen(
        medium.grid, centre=disc[:2], radius=disc[2], times=times, condition=condition, status=status, **fields
    )


def _stored(sheet: Sheet, state: Array, dtype: DTypeLike) -> Pair:
    return sheet.split((state[0].astype(dtype), state[1].astype(dtype)))


def _nearest_tip(equation: Equation, fields: Pair, point: Array | tuple[float, float]) -> Array:
    return locate_tips(equation.sheet, tip_fields(equation, fields), 1, near=point).position[0]


def _decay(frame: Frame, motion: Array) -> Array:
    return lax.stop_gradient(fastest_decay(frame.equation.medium) + frame.fastest_decay(motion))


def _condition(matrices: Array) -> Array:
    """Infinite for a matrix of zeros, and NaN for one that is not finite."""
    finite = jnp.isfinite(matrices).all((-2, -1))
    values = jnp.linalg.svd(jnp.where(finite[..., None, None], lax.stop_gradient(matrices), 0), compute_uv=False)
    return jnp.where(finite, jnp.where(values[..., 2] > 0, values[..., 0] / values[..., 2], jnp.inf), jnp.nan)


def _faults(row: dict[str, Array], schedule: Schedule, disc: Array) -> tuple[Array, Array, Array, Array]:
    """Whether an output is singular, unstable, not finite, or without a tip in the disc."""
    distance = jnp.hypot(row["tip"][..., 0] - disc[0], row["tip"][..., 1] - disc[1])
    unstable = row["decay"] * schedule.dt > schedule.stability_limit
    return row["condition"] > _WORST_CONDITION, unstable, jnp.isnan(row["condition"]), ~(distance <= disc[2])


def _check_output(row: dict[str, Array], schedule: Schedule, disc: Array, error: type[Exception]) -> Status:
    singular, unstable, not_finite, no_tip = _faults(row, schedule, disc)
    details = {
        "time": row["time"],
        "dt": schedule.dt,
        "limit": schedule.stability_limit / row["decay"],
        "condition": row["condition"],
    }
    messages = [
        (
            singular,
            "The system for the frame's motion is singular at time {time}, with condition {condition}. The disc holds "
            "a uniform state, a plane or a circular wave, or a state far from the template: there is no tip to follow.",
        ),
        (not_finite & ~unstable, "The fields stopped being finite by time {time}. dt = {dt} is probably too long."),
        (no_tip & ~not_finite, "There is no tip to follow in the disc at time {time}."),
        (
            unstable,
            "dt = {dt} is unstable in the moving frame by time {time}: its fastest corner needs dt ≤ {limit}. "
            "The frame moves faster for a core far from the middle, and for a spiral that is unsettled or dying.",
        ),
    ]
    status = Status()
    for failed, message in messages:
        status &= check(failed, message, error=error, **details)
    return status
