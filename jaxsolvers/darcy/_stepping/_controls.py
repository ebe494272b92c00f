"""The parts of a model that are functions of time, and the events at which one of them jumps or turns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from .._model._model import Model
from ._switches import Switches, switches

NEGLIGIBLE = 1e-12  # The share of a span that is too short to matter. Floats near zero could be halved for far longer.


class Event(NamedTuple):
    """Two neighbouring times, between which a switch trips. If they are equal, none does."""

    before: Array
    after: Array


class Controls(NamedTuple):
    """A model's rates, faces' values, sources and masks, as far as they are functions of time."""

    model: Model

    @property
    def functions(self) -> list[Callable[[Array], Any]]:
        return [leaf for leaf in jax.tree.leaves(self.model, is_leaf=callable) if callable(leaf)]

    def values(self, time: Array) -> list[Array]:
        """Each function's value. All but masks have the model's dtype."""
        arrays = [jnp.asarray(function(time)) for function in self.functions]
        return [array if array.dtype == bool else array.astype(time.dtype) for array in arrays]

    def model_with(self, values: list[Array]) -> Model:
        """The model with these values in place of its functions."""
        remaining = iter(values)
        return jax.tree.map(lambda leaf: next(remaining) if callable(leaf) else leaf, self.model, is_leaf=callable)

    def are_opaque(self, time: Array) -> bool:
        """Whether one of them may have events that `first_event` cannot see."""
        return any(state.opaque for state in self._switches(time))

    def first_event(self, start: Array, end: Array) -> Event:
        """The first event after `start`, by bisection; or `(end, end)` if there is none until then."""
        start, end = lax.stop_gradient((start, end))
        at_start = self._switches(start)

        def has_switched(time: Array) -> Array:
            return jnp.array([False, *map(Switches.differ, at_start, self._switches(time))]).any()

        def middle(event: Event) -> Array:
            return event.before + (event.after - event.before) / 2

        def is_wide(event: Event) -> Array:
            can_halve = (event.before < middle(event)) & (middle(event) < event.after)
            return can_halve & (event.after - start > NEGLIGIBLE * (end - start))

        def halve(event: Event) -> Event:
            time = middle(event)
            switched = has_switched(time)
            return Event(jnp.where(switched, event.before, time), jnp.where(switched, time, event.after))

        return lax.while_loop(is_wide, halve, Event(jnp.where(has_switched(end), start, end), end))

    def delay(self, event: Event) -> tuple[Array, Array]:
        """Whether anything jumps at the event; and zero, with the derivative of the time at which it does."""
        if not self.functions:
            return jnp.array(False), jnp.zeros_like(event.after)
        jumps, delays = map(jnp.stack, zip(*self._delays(event)))
        # Other controls can make up for a delay that is not their own, by `impulses`. A mask cannot.
        masks = jumps & jnp.array([value.dtype == bool for value in self.values(event.after)])
        leading = jnp.where(masks.any(), masks, jumps)
        return jumps.any(), jnp.sum(leading * delays) / jnp.maximum(leading.sum(), 1).astype(delays.dtype)

    def impulses(self, event: Event) -> list[Array | None]:
        """Zeros, with the derivatives of the integrals of the controls' values that `delay` leaves out.

        Two wells may shut at one moment, yet each at a time that is its own parameter.
        """
        if len(self.functions) < 2:
            return [None] * len(self.functions)
        shared = self.delay(event)[1]
        before, after = (lax.stop_gradient(self.values(time)) for time in event)
        return [
            None if old.dtype == bool else jnp.where(jumps, old - new, 0) * (own - shared)
            for old, new, (jumps, own) in zip(before, after, self._delays(event))
        ]

    def _switches(self, time: Array) -> list[Switches]:
        return [switches(function, time, self.model.grid.shape) for function in self.functions]

    def _delays(self, event: Event) -> list[tuple[Array, Array]]:
        return [_delay(function, event, self.model.grid.shape) for function in self.functions]


def _delay(function: Callable[[Array], Any], event: Event, grid_shape: tuple[int, ...]) -> tuple[Array, Array]:
    """As `Controls.delay`, for one function. A switch trips later by its level's fall over the level's slope."""

    def levels(time: Array) -> tuple[list[Array], list[Array]]:
        state = switches(function, time, grid_shape)
        return [level.astype(time.dtype) for level in state.levels], state.jumps

    old_levels, old_modes = levels(event.before)
    new_levels, slopes, new_modes = jax.jvp(levels, (event.after,), (jnp.ones_like(event.after),), has_aux=True)
    if not slopes:
        return jnp.array(False), jnp.zeros_like(event.after)
    slopes = lax.stop_gradient(slopes)
    # A level that leaps, as that of `t % period < width` does at each period's end, was tripped by another switch.
    leaps = [
        lax.stop_gradient(jnp.where((old_mode != new_mode) & (slope != 0), jnp.abs((new - old) / slope), jnp.inf))
        for old, new, slope, old_mode, new_mode in zip(old_levels, new_levels, slopes, old_modes, new_modes)
    ]
    least = jnp.stack([leap.min() for leap in leaps]).min()
    count = total = jnp.zeros_like(least)
    for level, slope, leap in zip(new_levels, slopes, leaps):
        is_cause = (leap <= 1000 * least) & (leap < jnp.inf)
        level = jnp.where(is_cause, level, 0)
        total += jnp.sum((lax.stop_gradient(level) - level) / jnp.where(is_cause, slope, 1))
        count += is_cause.sum()
    return count > 0, total / jnp.maximum(count, 1)
