"""One step of a run in the laboratory's frame, with its stimuli."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from .._backend import Engine
from .._loops import in_equal_legs
from ._equation import Equation
from ._probes import Beats
from ._reactions import Pair
from ._stepping import Method, Schedule, moved, runge_kutta
from ._stimuli import Blocks, Stimuli, mean_current


class Progress(NamedTuple):
    """What one step hands to the next."""

    state: Pair
    beats: Beats | None
    limit: Array  # On dt, in the first state that was found unstable; infinite if none was.


def integrate(equation: Equation, method: Method, state: Pair, time: Array, dt: Array, current: Any = 0) -> Pair:
    """The state after one Runge-Kutta step of any length."""

    def slope(stage: Pair, time: Array) -> Pair:
        u_t, v_t = equation.tendency(equation.constrain(stage, time))
        return u_t + current, v_t

    new = equation.constrain(moved(state, dt, runge_kutta(method, slope, state, time, dt)), time + dt)
    # Fusing two steps would compute the first again for every neighbour in the second.
    return lax.optimization_barrier(new)


class Stepper:
    """The steps of one run. `apd_level` is None unless action potentials are timed."""

    def __init__(
        self, equation: Equation, schedule: Schedule, stimuli: Stimuli, apd_level: Array | None, engine: Engine
    ) -> None:
        self.equation, self.schedule, self.stimuli = equation, schedule, stimuli
        self.apd_level, self.engine, self.blocks = apd_level, engine, Blocks.of(stimuli, schedule)

    def __call__(self, progress: Progress, number: Array) -> Progress:
        dt, current = self.schedule.dt, mean_current(self.stimuli, self.schedule, number)
        done = jnp.zeros_like(dt)
        if self.blocks is not None:
            progress, done = self._through_blocks(self.blocks, progress, number, current)
        return self._advance(progress, number, done, dt - done, current)

    def _advance(self, progress: Progress, number: Array, done: Array, dt: Array, current: Any) -> Progress:
        """Go on for `dt`, from `done` after the start of this step."""
        if self.engine == "xla":
            new = integrate(
                self.equation, self.schedule.method, progress.state, self.schedule.time(number) + done, dt, current
            )
        else:
            from ._euler_kernel import euler_step

            new = euler_step(self.equation, progress.state, dt, interpret=self.engine == "interpreter")
        return self._timed(progress, new, number, done, dt)

    def _through_blocks(
        self, blocks: Blocks, progress: Progress, number: Array, current: Any
    ) -> tuple[Progress, Array]:
        """Go on until just after the last block in this step, if it has any. Also return how far into it that is."""
        are_due = blocks.steps == number

        def one_block(carry: tuple[Progress, Array], block: Array) -> tuple[tuple[Progress, Array], None]:
            progress, done = carry
            delay = jnp.where(are_due[block], blocks.delays[block], done)
            progress = self._advance(progress, number, done, delay - done, current)
            u, v = progress.state
            cut = blocks.applied(jnp.where(are_due[block], block, -1), u), v
            cut = self.equation.constrain(cut, self.schedule.time(number) + delay)
            return (self._timed(progress, cut, number, delay, jnp.zeros_like(delay)), delay), None

        def all_blocks(carry: tuple[Progress, Array]) -> tuple[tuple[Progress, Array], None]:
            return lax.scan(one_block, carry, blocks.order)

        # A leg is skipped when it is not needed, also under vmap, where a plain branch would always be taken.
        start = progress, jnp.zeros_like(self.schedule.dt)
        return in_equal_legs(all_blocks, start, 1, 1, unfinished=lambda _: are_due.any())[0]

    def _timed(self, progress: Progress, new: Pair, number: Array, done: Array, dt: Array) -> Progress:
        """The new state, with any crossings of the level on the way to it."""
        if progress.beats is None or self.apd_level is None:
            return progress._replace(state=new)
        # Counted from the start of the run, durations keep their digits however late that is.
        elapsed = number.astype(dt.dtype) * self.schedule.dt + done
        before, after = progress.state[0] - self.apd_level, new[0] - self.apd_level
        return progress._replace(state=new, beats=progress.beats.after(before, after, elapsed, dt))
