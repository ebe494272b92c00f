"""A wave's path through layers as a chain of solves, each started from the last one's times on a boundary."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._metrics._geometry import Geometry, geometry_of
from .._rays import trace
from .._solver._factored import Factored
from .._solver._plan import Plan
from .._stencil._medium import Medium, Source


class Stage(NamedTuple):
    """A leg, in its layer's box. Those after the first are stacked along a leading axis."""

    medium: Medium
    unit: Array  # Of time.
    leaves_last: Array  # The row of the last leg's box from which its times come,
    enters: Array  # and the row of its own box to which they go.


class Solved(NamedTuple):
    """The times of the first leg, and a stack of those of any later ones."""

    direct: Factored
    later: Factored | None


@dataclasses.dataclass(frozen=True)
class Chain:
    plan: Plan  # For the box.

    @property
    def geometry(self) -> Geometry:
        return geometry_of(self.plan.grid)

    def solve(self, first: Stage, later: Stage | None, source: Source) -> tuple[Solved, Array]:
        """The times, and per source whether all converged."""
        count = len(source.slowness)
        tau, converged = self.plan.solve(first.medium, source, count)
        direct = Factored(tau, first.medium, source, first.unit)
        if later is None:
            return Solved(direct, None), converged

        def carry_on(times: Array, stage: Stage) -> tuple[Array, tuple[Factored, Array]]:
            arriving = lax.dynamic_index_in_dim(times, stage.leaves_last, -1)
            is_known = (arriving < jnp.inf) & (np.arange(times.shape[-1]) == stage.enters)
            # The solver wants positive values, so count from one cell's crossing before the earliest time.
            epoch = lax.stop_gradient(arriving.min(tuple(range(1, times.ndim)), keepdims=True) - stage.unit)
            epoch = jnp.where(epoch < jnp.inf, epoch, 0)
            # They are only bounds: in faster rock, a wave that runs along the boundary overtakes them.
            medium = stage.medium._replace(latest=jnp.where(is_known, arriving - epoch, 0) / stage.unit)
            tau, converged = self.plan.solve(medium, None, count)
            solved = Factored(tau, medium, None, stage.unit, epoch.ravel())
            return solved.everywhere(self.geometry), (solved, converged)

        solved, all_converged = lax.scan(carry_on, direct.everywhere(self.geometry), later)[1]
        return Solved(direct, solved), converged & all_converged.all(0)

    def times(self, solved: Solved, member: Array, position: Array) -> Array:
        """Of the last leg."""
        last = solved.direct if solved.later is None else jax.tree.map(lambda stack: stack[-1], solved.later)
        return last.at(self.geometry, member, position)

    def rays(self, solved: Solved, stages: Stage | None, member: Array, position: Array) -> Array:
        """Paths in each leg's box, of shape `(legs, ..., vertices, axes)`, in the legs' order. A lost one is NaN."""

        direct, later = solved

        def traced(leg: Factored, start: Array) -> Array:
            return trace(self.plan.engine_for_results, self.geometry, leg.tau, leg.medium, leg.source, member, start)[0]

        def back_through(start: Array, leg: tuple[Factored, Stage]) -> tuple[Array, Array]:
            times, stage = leg
            path = _onto_row(traced(times, start), stage.enters, self.geometry.shape)
            return jnp.nan_to_num(path[..., -1, :]).at[..., -1].set(stage.leaves_last.astype(path.dtype)), path

        if later is None or stages is None:
            return traced(direct, position)[None]
        position, paths = lax.scan(back_through, position, (later, stages), reverse=True)
        return jnp.concatenate([traced(direct, position)[None], paths])


def _onto_row(path: Array, row: Array, shape: tuple[int, ...]) -> Array:
    """A ray stops within half a row of the times that it comes from. Carry it straight on to them."""
    end = path[..., -1:, :]
    has_ended = (path == end).all(-1, keepdims=True)
    before = jnp.take_along_axis(path, jnp.maximum(has_ended.argmax(-2, keepdims=True) - 1, 0), -2)
    step, left = end - before, row - end[..., -1:]
    # A head wave's ray is on the row already, and one that grazes it would be carried far.
    steps = jnp.where(step[..., -1:] * left > 0, left / step[..., -1:], 0)
    landed = jnp.clip(end + jnp.minimum(steps, 4) * step, 0, np.array(shape, path.dtype) - 1)
    return jnp.where(has_ended, landed.at[..., -1].set(row.astype(path.dtype)), path)
