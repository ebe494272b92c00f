"""The first-order solution, and its derivative by the implicit function theorem on the discrete equations."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ._arrival import Arrival, Front
from ._geometry import Geometry, node_indices
from ._leaning import leaning_of, local_update
from ._linear import Linear, Scale, System
from ._medium import Medium, Source
from ._ranks import guessed_ranks, solved_ranks
from ._seeding import anchoring, seed_of
from ._tiles import Engine, Relaxed, relax
from ._upwind import REACHED_BELOW, UNREACHED, Plain, total
from ._volumes import per_volume, shifted


@dataclasses.dataclass(frozen=True)
class Scheme:
    """The static part of a solve."""

    geometry: Geometry
    engine: Engine
    tolerance: float
    ordered: bool  # Whether tiles wait for the neighbours that they probably depend on.

    @property
    def most_levels(self) -> int:
        """Enough for a ray that winds through every tile several times."""
        tiling = self.engine.tiling
        return min(4 * tiling.per_source, 2**16) + 32 * sum(tiling.counts) + 1024


def first_ranks(scheme: Scheme, medium: Medium, source: Source | None, count: int) -> Array:
    """The order in which to take the tiles, if there is no similar solve to learn from."""
    tiling = scheme.engine.tiling
    if source is None or not scheme.ordered:
        return jnp.zeros((count, *tiling.counts), medium.slowness.dtype)
    return guessed_ranks(scheme.geometry, tiling, medium, source)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
@functools.partial(jax.jit, static_argnums=0, inline=True)  # So that programs with equal solves share a trace.
def fixed_point(scheme: Scheme, medium: Medium, source: Source | None, rank: Array | None) -> Relaxed:
    """Solve for tau, which is UNREACHED where no wave arrives.

    `rank` may give the order of the tiles in a similar solve.
    """
    tiling, dtype = scheme.engine.tiling, medium.slowness.dtype
    axes = len(tiling.shape)
    index = node_indices(tiling.shape, dtype)
    anchor, freedom = anchoring(scheme.geometry, index, medium, per_volume(source, axes), Plain())
    start = jnp.where(medium.slowness > 0, seed_of(anchor, freedom), UNREACHED)
    if source is None:
        seeded = tiling.by_tile(jnp.max, start < REACHED_BELOW)
        awake = functools.reduce(
            jnp.logical_or, [shifted(seeded, a, k, False) for a in range(axes) for k in (-1, 0, 1)]
        )
    else:
        places = zip(node_indices(tiling.counts, dtype), tiling.tile, per_volume(source, axes).position)
        near = [jnp.abs((place + 0.5) * side - 0.5 - at) <= (side - 1) / 2 + 2 for place, side, at in places]
        awake = functools.reduce(jnp.logical_and, near)
    rank = first_ranks(scheme, medium, source, len(start)) if rank is None else rank
    rule = Arrival(scheme.geometry, scheme.tolerance)
    front = Front.of(medium, source, len(start))
    return relax(scheme.engine, rule, start, medium, front, rank, awake, scheme.most_levels)


@fixed_point.defjvp
def _fixed_point_jvp(scheme: Scheme, primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Relaxed, Any]:
    solved = fixed_point(scheme, *primals)
    primals, tangents = primals[:2], tangents[:2]
    leaning = leaning_of(scheme.geometry, solved.values, *primals)
    rank = solved_ranks(scheme.geometry, scheme.engine.tiling, solved.values, primals[1])

    def unspread(x: Array) -> Array:
        leans = enumerate(leaning.weights)
        return x - total(jnp.abs(w) * jnp.where(w > 0, shifted(x, a, -1, 0), shifted(x, a, 1, 0)) for a, w in leans)

    def spread(outward: bool, _: Any, push: Array) -> Array:
        return _solve_linear(scheme, System(push, leaning.weights), primals[1], rank, outward)

    # Recomputing this in the backward pass is cheaper than storing its intermediate volumes.
    _, push = jax.jvp(jax.checkpoint(functools.partial(local_update, scheme.geometry, leaning)), primals, tangents)
    change = lax.custom_linear_solve(unspread, push, functools.partial(spread, True), functools.partial(spread, False))
    return solved, Relaxed(change, jax.custom_derivatives.zero_from_primal(solved.converged))


def _solve_linear(scheme: Scheme, system: System, source: Source | None, rank: Array, outward: bool) -> Array:
    """Solve the linearised update or its transpose. NaN marks a solve that did not converge."""
    tiling = scheme.engine.tiling
    axes = tuple(range(1, system.push.ndim))
    rank = rank if outward else -rank
    largest = tiling.by_tile(jnp.max, jnp.abs(system.push))
    scale = Scale(None if source is None else source.position, 1e-3 * largest.max(axes))
    rule, limit = Linear(scheme.tolerance, outward), 2 * scheme.most_levels
    solved = relax(scheme.engine, rule, jnp.zeros_like(system.push), system, scale, rank, largest != 0, limit)
    return jnp.where(jnp.expand_dims(solved.converged, axes), solved.values, jnp.nan)
