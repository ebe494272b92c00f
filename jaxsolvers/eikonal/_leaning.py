"""The upwind equation, linearised about its solution.

With slopes p and the ray's direction f, the equation is max over f of (2 f·p - time²(f)) = goal, where time²(f) is the
squared time to cross f at unit slowness. At the maximum, a change of f has no effect. So one formula, with f held
fixed, gives the derivatives of every medium's update, for a fraction of the work of differentiating its root.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ._arrival import Arrival, Medium, Source, anchoring, factoring, squared_time
from ._geometry import Geometry, node_indices
from ._upwind import REACHED_BELOW, Guarded, Plain, elliptical_flow, total
from ._volumes import for_each_source, neighbours_of, per_volume


class Leaning(NamedTuple):
    """How each node's tau follows its neighbours and its own medium. All of it is 0 where no wave arrives."""

    weights: Sequence[Array]  # Per axis, the derivative by the upwind neighbour: negated if that is the upper one.
    by_goal: Array
    root: Array  # Of the equation, and 1 where the source fixes tau.


def leaning_of(geometry: Geometry, tau: Array, medium: Medium, source: Source | None) -> Leaning:
    axes, rule, neighbour = range(len(geometry.shape)), Arrival(geometry, 0.0), neighbours_of(tau, 1)
    index = node_indices(geometry.shape, tau.dtype)
    node = rule.prepare(index, lambda: medium, per_volume(source, len(axes)), [1] * len(axes), Guarded())
    solved = (tau < REACHED_BELOW) & (node.freedom > 0)
    below, above = ([jnp.where(solved, neighbour(axis, side), 1) for axis in axes] for side in (-1, 1))
    # Slopes are small differences, which the solver's tolerance would spoil. The barriers stop XLA from repeating all
    # that comes before them for each result.
    root = rule.root(jnp.where(solved, tau, node.anchor), below, above, node, Guarded())
    root = lax.optimization_barrier(jnp.where(solved, root, (tau < REACHED_BELOW).astype(tau.dtype)))

    stretch, per_step = node.equation.stretch, node.equation.per_step
    slopes = [
        (
            (root - neighbour(a, -1) + stretch[a] * root) * per_step[a],
            (root - neighbour(a, 1) - stretch[a] * root) * per_step[a],
        )
        for a in axes
    ]
    if medium.anisotropy is None:
        flow, from_below = [jnp.maximum(jnp.maximum(*pair), 0) for pair in slopes], [low > high for low, high in slopes]
    else:
        flow, from_below, _ = elliptical_flow(geometry, medium.anisotropy, slopes, jnp.reciprocal)  # type: ignore[assignment]
    pulls = lax.optimization_barrier([jnp.where(side, f, -f) * k for f, side, k in zip(flow, from_below, per_step)])
    gain = total(jnp.abs(pull) + pull * e for pull, e in zip(pulls, stretch))
    share = jnp.where(solved & (gain > 0), node.freedom / jnp.where(gain > 0, gain, 1), 0)
    share = lax.optimization_barrier(share)
    return Leaning([share * pull for pull in pulls], share / 2, root)


def local_update(geometry: Geometry, leaning: Leaning, medium: Medium, source: Source | None) -> Array:
    """A function whose derivatives are those of each node's update, with its neighbours held fixed."""
    index = node_indices(geometry.shape, leaning.root.dtype)
    medium, source = for_each_source(medium, leaning.root.shape), per_volume(source, len(index))
    closeness, stretch = factoring(geometry, index, source, Guarded())
    anchor, freedom = anchoring(geometry, index, medium, source, Plain())
    goal = medium.slowness**2 * closeness
    if medium.anisotropy is not None:
        per_share = Guarded().reciprocal(2 * leaning.by_goal)
        flow = [weight * per_share * step for weight, step in zip(leaning.weights, geometry.steps(index))]
        goal += squared_time(geometry, flow, medium.anisotropy)
    turning = total(weight * e for weight, e in zip(leaning.weights, stretch))
    return jnp.where(leaning.root > 0, anchor, 0) + leaning.root * (freedom - turning) + leaning.by_goal * goal
