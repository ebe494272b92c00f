"""One step of a run in the laboratory's frame, with its stimuli.

A jump in u holds the grid's finest patterns, which should die within a step or two. A step near the limit of stability
hardly damps them, and while they linger the reaction can carry a node to the wrong side of its threshold for good. So
the steps that follow a jump are taken in parts.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._backend import Engine
from ..._loops import rematerialised
from .._equation._diffusion import diffuse
from .._equation._reactions import Pair
from .._equation._right_side import Equation
from .._records._probes import Beats
from ._euler_kernel import euler_step
from ._runge_kutta import Method, Schedule, moved, runge_kutta
from ._stimuli import Blocks, Stimuli, has_pulse_above, mean_current

_JUMP = 0.1  # The change of a node in one step, as a share of the field. A jump between two nodes gives up to 0.7.
_SETTLING = 8  # Steps. In these, a pattern too fine for a whole step decays by a factor of e⁸ or more.
_SUBSTEPS = 4  # Enough for a part of the longest stable step to follow the finest pattern.


class Progress(NamedTuple):
    """What one step hands to the next."""

    state: Pair
    beats: Beats | None
    limit: Array  # On dt, in the first state that was found unstable; infinite if none was.
    is_strained: Array  # Whether the last inspection found an instability beginning.


def integrate(
    equation: Equation, method: Method, state: Pair, time: Array, dt: Array, current: Array | int = 0
) -> Pair:
    """The state after one Runge-Kutta step of any length."""

    def slope(stage: Pair, time: Array) -> Pair:
        u_t, v_t = equation.tendency(equation.constrain(stage, time))
        return u_t + current, v_t

    new = equation.constrain(moved(state, dt, runge_kutta(method, slope, state, time, dt)), time + dt)
    # Fusing two steps would compute the first again for every neighbour in the second.
    return lax.optimization_barrier(new)


class Stepper:
    """The steps of one run from the state `first`.

    `decay` is the fastest rate of the diffusion. `apd_level` is None unless action potentials are timed.
    """

    def __init__(
        self,
        equation: Equation,
        schedule: Schedule,
        stimuli: Stimuli,
        first: Pair,
        decay: Array,
        apd_level: Array | None,
        engine: Engine,
    ) -> None:
        self.equation, self.schedule, self.stimuli = equation, schedule, stimuli
        self.apd_level = apd_level
        self.engine = engine
        self.blocks = Blocks.of(stimuli, schedule)
        self.starts_rough = _is_rough(equation, first, schedule.dt)
        self.is_long = schedule.dt * decay > 1  # A shorter step follows even the finest pattern.

    def __call__(self, progress: Progress, number: Array) -> Progress:
        """A step that needs no parts."""
        dt = self.schedule.dt
        current = mean_current(self.stimuli, self.schedule, number)
        return self._advance(progress, number, jnp.zeros_like(dt), dt, current)

    def needs_substeps(self, progress: Progress, number: Array, count: int) -> Array:
        """Whether `in_substeps` would divide any of `count` steps from this one."""
        return self._is_too_long(progress, number, count) | self._has_block(number, number + count)

    def _is_too_long(self, progress: Progress, number: Array, count: int) -> Array:
        """Whether any of these steps is strained, or is a long one at a jump or soon after it."""
        since = jnp.maximum(number - _SETTLING + 1, 0)
        until = number + count
        ends = self.schedule.time(jnp.stack([since, until]))
        has_jump = (self.starts_rough & (since == 0)) | self._has_block(since, until)
        has_jump |= has_pulse_above(_JUMP / self.schedule.dt, self.stimuli, ends)
        return progress.is_strained | (self.is_long & has_jump)

    def _has_block(self, since: Array, until: Array) -> Array | bool:
        return self.blocks is not None and jnp.any((since <= self.blocks.steps) & (self.blocks.steps < until))

    def in_substeps(self, progress: Progress, number: Array) -> Progress:
        """Any step. It is divided equally if it is too long, and also at each of its blocks."""
        dt = self.schedule.dt
        blocks = self.blocks
        current = mean_current(self.stimuli, self.schedule, number)
        # A cut that is not wanted lies at the start, and makes a part of no length.
        cuts = jnp.where(
            self._is_too_long(progress, number, 1), dt * np.arange(1, _SUBSTEPS, dtype=dt.dtype) / _SUBSTEPS, 0
        )
        acting = jnp.full(_SUBSTEPS - 1, -1)  # The block at each cut.
        if blocks is not None:
            are_due = blocks.steps == number
            cuts = jnp.append(cuts, jnp.where(are_due, blocks.delays, 0))
            acting = jnp.append(acting, jnp.where(are_due, jnp.arange(len(are_due)), -1))
            order = jnp.argsort(cuts)
            cuts, acting = cuts[order], acting[order]

        @rematerialised
        def one_substep(progress: Progress, part: tuple[Array, Array, Array]) -> tuple[Progress, None]:
            begin, end, block = part
            progress = self._advance(progress, number, begin, end - begin, current)
            if blocks is None:
                return progress, None
            u, v = progress.state
            blocked = self.equation.constrain((blocks.applied(block, u), v), self.schedule.time(number) + end)
            return self._timed(progress, blocked, number, end, jnp.zeros_like(end)), None

        return lax.scan(one_substep, progress, (jnp.pad(cuts, (1, 0)), jnp.append(cuts, dt), jnp.append(acting, -1)))[0]

    def _advance(self, progress: Progress, number: Array, done: Array, dt: Array, current: Array | int) -> Progress:
        """Go on for `dt`, from `done` after the start of this step."""
        if self.engine == "xla":
            new = integrate(
                self.equation, self.schedule.method, progress.state, self.schedule.time(number) + done, dt, current
            )
        else:
            new = euler_step(self.equation, progress.state, dt, self.engine)
        return self._timed(progress, new, number, done, dt)

    def _timed(self, progress: Progress, new: Pair, number: Array, done: Array, dt: Array) -> Progress:
        """The new state, with any crossings of the level on the way to it."""
        if progress.beats is None or self.apd_level is None:
            return progress._replace(state=new)
        # Counted from the start of the run, durations keep their digits however late that is.
        elapsed = number.astype(dt.dtype) * self.schedule.dt + done
        before, after = progress.state[0] - self.apd_level, new[0] - self.apd_level
        return progress._replace(state=new, beats=progress.beats.after(before, after, elapsed, dt))


def _is_rough(equation: Equation, state: Pair, dt: Array) -> Array:
    """Whether diffusion alone would move some node by much of its field's range in one step."""

    def is_rough(field: Array, share: Array | int) -> Array:
        change = share * dt * diffuse(equation.conductances, equation.sheet.neighbours(field, equation.offsets))
        alive = equation.alive()
        extent = field.max(where=alive, initial=-jnp.inf) - field.min(where=alive, initial=jnp.inf)
        # Rounding alone must not make a uniform field rough.
        extent += 1e-3 * jnp.abs(field).max()
        return jnp.any(alive & (jnp.abs(change) > _JUMP * extent))

    v_diffusion = equation.medium.v_diffusion
    return is_rough(state[0], 1) | (False if v_diffusion is None else is_rough(state[1], v_diffusion))
