"""The first-order solution, and its derivative by the implicit function theorem on the discrete equations."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ._arrival import OUTER, Arrival, Medium, Source, anchoring
from ._geometry import Geometry, node_indices
from ._leaning import leaning_of, local_update
from ._linear import Linear, Scale, System
from ._tiles import Engine, Relaxed, relax
from ._timetable import straight_ray_levels
from ._upwind import REACHED_BELOW, UNREACHED, Plain, total
from ._volumes import per_volume, shifted


@dataclasses.dataclass(frozen=True)
class Scheme:
    """The static part of a solve."""

    geometry: Geometry
    engine: Engine
    tolerance: float
    pace: float  # Levels per tile that a front is held to, or 0 to let it run.

    @property
    def most_levels(self) -> int:
        """Enough for a ray that winds through every tile several times."""
        tiling = self.engine.tiling
        return min(4 * tiling.per_source, 2**16) + 32 * sum(tiling.counts) + 1024


def first_guess(scheme: Scheme, medium: Medium, source: Source | None, count: int) -> Array:
    """The level until which each tile should wait, if there is no similar solve to learn from."""
    tiling = scheme.engine.tiling
    if source is None or not scheme.pace:
        return jnp.repeat(tiling.colours(), count, axis=0)
    return straight_ray_levels(scheme.geometry, tiling, scheme.pace, *lax.stop_gradient((medium, source)))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def fixed_point(scheme: Scheme, medium: Medium, source: Source | None, due: Array | None) -> Relaxed:
    """Solve for tau, which is UNREACHED where no wave arrives.

    `due` may give the level at which each tile last moved in a similar solve. Waiting until then saves visits.
    """
    tiling, dtype = scheme.engine.tiling, medium.slowness.dtype
    axes = len(tiling.shape)
    index = node_indices(tiling.shape, dtype)
    anchor, freedom = anchoring(scheme.geometry, index, medium, per_volume(source, axes), Plain())
    start = jnp.where((freedom == 0) & (medium.slowness > 0), anchor, UNREACHED)
    if source is None:
        seeded = tiling.largest(start < REACHED_BELOW)
        awake = functools.reduce(
            jnp.logical_or, [shifted(seeded, a, k, False) for a in range(axes) for k in (-1, 0, 1)]
        )
    else:
        places = zip(node_indices(tiling.counts, dtype), tiling.tile, per_volume(source, axes).position)
        near = [jnp.abs((place + 0.5) * side - 0.5 - at) <= (side - 1) / 2 + OUTER for place, side, at in places]
        awake = functools.reduce(jnp.logical_and, near)
    due = first_guess(scheme, medium, source, len(start)) if due is None else due
    rule = Arrival(scheme.geometry, scheme.tolerance)
    return relax(scheme.engine, rule, start, medium, source, due, awake, scheme.most_levels)


@fixed_point.defjvp
def _fixed_point_jvp(scheme: Scheme, primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Relaxed, Any]:
    solved = fixed_point(scheme, *primals)
    primals, tangents = primals[:2], tangents[:2]
    leaning = leaning_of(scheme.geometry, solved.values, *primals)

    def unspread(x: Array) -> Array:
        leans = enumerate(leaning.weights)
        return x - total(jnp.abs(w) * jnp.where(w > 0, shifted(x, a, -1, 0), shifted(x, a, 1, 0)) for a, w in leans)

    def spread(outward: bool, _: Any, push: Array) -> Array:
        return _solve_linear(scheme, System(push, leaning.weights), primals[1], solved.changed, outward)

    # Recomputing this in the backward pass is cheaper than storing its intermediate volumes.
    _, push = jax.jvp(jax.checkpoint(functools.partial(local_update, scheme.geometry, leaning)), primals, tangents)
    change = lax.custom_linear_solve(unspread, push, functools.partial(spread, True), functools.partial(spread, False))
    no_change = [jax.custom_derivatives.zero_from_primal(x) for x in solved[1:]]
    return solved, Relaxed(change, *no_change)


def _solve_linear(scheme: Scheme, system: System, source: Source | None, changed: Array, outward: bool) -> Array:
    """Solve the linearised update or its transpose. NaN marks a solve that did not converge."""
    tiling = scheme.engine.tiling
    axes = tuple(range(1, system.push.ndim))
    # The order in which the tiles settled is nearly the order in which they depend on each other.
    due = changed if outward else (changed.max() + 1) // 2 * 2 - changed
    largest = tiling.largest(jnp.abs(system.push))
    scale = Scale(None if source is None else source.position, 1e-3 * largest.max(axes))
    rule, limit = Linear(scheme.tolerance, outward), 2 * scheme.most_levels
    solved = relax(scheme.engine, rule, jnp.zeros_like(system.push), system, scale, due, largest != 0, limit)
    return jnp.where(jnp.expand_dims(solved.converged, axes), solved.values, jnp.nan)
