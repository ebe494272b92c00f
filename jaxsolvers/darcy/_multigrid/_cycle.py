"""The preconditioner: one V-cycle of a multigrid that solves lines along axis 0 and halves the other axes.

Lines take care of any coupling along them, and each level halves whichever other axis is the more strongly coupled,
so no direction of anisotropy is special. Interpolation follows the conductances, which is what survives contrast.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from ._coarsest import Coarsest, is_small
from ._levels import Equations, Level, Periodic, coarsen
from ._lines import Lines
from ._plane import Plane, pack, resized, slots_for, unpack

Shapes = set[tuple[int, int]]  # The rows and columns that a level can have, in whatever order the sides are halved.

_SMALL_STAGE = 1_500_000  # Cells, summed over the levels, whose padding costs less than compiling another stage.


class _Solver(Protocol):
    def solve(self, r: Array) -> Array: ...


class Multigrid(eqx.Module):
    """An approximate inverse, symmetric and positive definite, of seven-point equations on three axes."""

    _cycle: "Cycle"

    def __init__(self, leak: Array, links: Sequence[Array], periodic: Periodic) -> None:
        _, rows, columns = leak.shape
        plane = Plane(jnp.int32(rows), jnp.int32(columns), slots_for(rows * columns))
        self._cycle = whole_cycle(Equations(plane, tuple(map(pack, (leak, *links)))), {(rows, columns)}, periodic)

    @property
    def is_exact(self) -> bool:
        """Whether the grid is so narrow that it is solved with no coarser level."""
        return not self._cycle.has_levels

    def __call__(self, residual: Array) -> Array:
        return unpack(self._cycle.solve(pack(residual)), residual.shape)


class Cycle(eqx.Module):
    """A V-cycle through levels that may have these `shapes`. `last` makes the solver of the last one.

    A level takes seconds to compile, so small levels are padded to one size and run as a loop: a stage.
    """

    _stages: tuple[Level, ...]
    _last: _Solver
    _slots: tuple[int, ...] = eqx.field(static=True)  # Of each stage, and of the last level.

    def __init__(
        self, equations: Equations, shapes: list[Shapes], periodic: Periodic, last: Callable[[Equations], _Solver]
    ) -> None:
        lines = list(map(most_lines, shapes))
        is_flat = all(min(shape) == 1 for shape in shapes[0])
        starts = _stage_starts(len(equations.conductances[0]), lines)
        self._slots = tuple(slots_for(lines[level]) for level in starts)
        stages = []
        for first, end in itertools.pairwise(starts):
            equations, stage = _build(equations, end - first, slots_for(lines[first + 1]), periodic, is_flat)
            equations = equations.resized(slots_for(lines[end]))
            stages.append(stage)
        self._stages = tuple(stages)
        self._last = last(equations)

    @property
    def has_levels(self) -> bool:
        return bool(self._stages)

    def solve(self, r: Array) -> Array:
        """Nearly the x for this r."""
        return self._cycle(r, 0)

    def _cycle(self, r: Array, number: int) -> Array:
        if number == len(self._stages):
            return self._last.solve(r)
        stage, slots = self._stages[number], self._slots[number]
        if stage.children.ndim == 2:
            coarse, x = stage.restrict(r)
            return stage.prolong(r, x, self._cycle(coarse, number + 1))

        def restrict(r: Array, level: Level) -> tuple[Array, tuple[Array, Array]]:
            coarse, x = level.restrict(r)
            return resized(coarse, slots), (r, x)

        def prolong(correction: Array, this: tuple[Level, tuple[Array, Array]]) -> tuple[Array, None]:
            level, (r, x) = this
            return level.prolong(r, x, resized(correction, level.children.shape[1] // 2)), None

        coarse, saved = lax.scan(restrict, r, stage)
        correction = self._cycle(resized(coarse, self._slots[number + 1]), number + 1)
        return lax.scan(prolong, resized(correction, slots), (stage, saved), reverse=True)[0]


def whole_cycle(equations: Equations, shapes: Shapes, periodic: Periodic) -> Cycle:
    """The cycle from a level that one device holds, down to one that is solved exactly."""
    leak, ring, levels = equations.conductances[0], periodic[0], [shapes]
    while (lines := most_lines(levels[-1])) > 1 and not is_small(len(leak), lines, ring, leak.dtype):
        levels.append(halved(levels[-1]))

    def exactly(last: Equations) -> _Solver:
        leak, along, *_ = last.conductances
        return Coarsest(last, lines, ring) if lines > 1 else Lines(leak, along, ring)

    return Cycle(equations, levels, periodic, exactly)


def halved(shapes: Shapes) -> Shapes:
    return {((m + 1) // 2, n) for m, n in shapes if m > 1} | {(m, (n + 1) // 2) for m, n in shapes if n > 1}


def most_lines(shapes: Shapes) -> int:
    return max(map(math.prod, shapes))


def _build(
    equations: Equations, count: int, coarse_slots: int, periodic: Periodic, is_flat: bool
) -> tuple[Equations, Level]:
    """A stage of `count` levels, stacked if there are several, and the equations left after it."""
    if count == 1:
        return coarsen(equations, coarse_slots, periodic, is_flat)

    def add_level(fine: Equations, _: None) -> tuple[Equations, Level]:
        coarse, level = coarsen(fine, coarse_slots, periodic, is_flat)
        return coarse.resized(fine.plane.slots), level

    return lax.scan(add_level, equations, length=count)


def _stage_starts(depth: int, lines: list[int]) -> list[int]:
    """The first level of each stage, and then the last level."""
    last = len(lines) - 1
    if jax.default_backend() != "cpu":
        return list(range(last + 1))  # A GPU compiles quickly, and is slow to loop.
    starts = [0]
    while starts[-1] < last:
        left = last - starts[-1]
        small = left * depth * lines[starts[-1]] <= _SMALL_STAGE
        starts.append(starts[-1] + (left if small else min(left, 2 ** len(starts))))
    return starts
