"""The upwind equation, linearised about its solution.

With slopes p and the ray's direction f, the equation is max over f of (2 f·p - time²(f)) = goal, where time²(f) is the
squared time to cross f at unit slowness. At the maximum, a change of f has no effect. So one formula, with f held
fixed, gives the derivatives of every medium's update, for a fraction of the work of differentiating its root.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..._kernels import in_every_lane
from .._metrics._geometry import Geometry, Vector
from .._metrics._grading import in_coordinates
from .._stencil._arrival import Arrival, Node, neighbour_times
from .._stencil._factoring import Factoring, rescaled
from .._stencil._far_field import FarField
from .._stencil._medium import Medium, Source, squared_time
from .._stencil._seeding import anchoring, seed_of
from .._stencil._upwind import REACHED_BELOW, Elliptical, Guarded, Plain, elliptical_flow, total
from .._tiles._nodewise import CENTRE, Stencil


class LinearisedStencil(NamedTuple):
    """How each node's tau follows its neighbours and its own medium. All of it is 0 where no wave arrives.

    What is given per axis is negated where the upwind neighbour is the upper one.
    """

    flow: Sequence[Array]  # The ray's direction in node indices, to scale.
    by_spreading: Sequence[Array]
    weights: Sequence[Array]  # The derivatives by the upwind neighbours.
    by_goal: Array
    by_cap: Array
    root: Array  # Of the equation, where that and the anchor make up tau: not on the causal bound, or at the seed.
    seeded: Array  # Whether tau is still its seed.


def linearised(
    varies: tuple[bool, ...],
    takes_shortcut: bool,
    geometry: Geometry,
    index: Vector,
    around: Stencil,
    medium: Medium,
    source: Source | None,
) -> tuple[Sequence[Array], list[Array]]:
    """A node's derivatives by its upwind neighbours, and by each leaf of (medium, source) that `varies`."""
    leaves, structure = jax.tree.flatten((medium, source))

    def partials(local_update: Callable[..., Array]) -> list[Array]:
        def update(varying: list[Array]) -> Array:
            remaining = iter(varying)
            merged = [next(remaining) if is_varying else leaf for leaf, is_varying in zip(leaves, varies)]
            return local_update(*jax.tree.unflatten(structure, merged))

        varying = [jnp.broadcast_to(leaf, around[CENTRE].shape) for leaf in itertools.compress(leaves, varies)]
        value, pull_back = jax.vjp(update, varying)
        return pull_back(jnp.ones_like(value))[0]

    def by_the_rule() -> tuple[Sequence[Array], list[Array]]:
        stencil = linearised_stencil(geometry, index, around, medium, source)
        return stencil.weights, partials(functools.partial(_local_update, geometry, index, stencil))

    def in_the_far_field() -> tuple[Sequence[Array], list[Array]]:
        below, above = ([around[axis, side] for axis in range(len(index))] for side in (-1, 1))
        weights, local_update = far_field.linearised(index, around[CENTRE], below, above, node)
        return weights, partials(local_update)

    if not takes_shortcut:
        return by_the_rule()
    far_field = FarField(geometry, 0.0)
    node = far_field.node(index, medium, source, [1] * len(index))
    highest = functools.reduce(jnp.maximum, map(far_field.height, around.values()))
    return lax.cond(in_every_lane(highest <= node.ceiling), in_the_far_field, by_the_rule)


def linearised_stencil(
    geometry: Geometry, index: Vector, around: Stencil, medium: Medium, source: Source | None
) -> LinearisedStencil:
    axes = range(len(index))
    rule = Arrival(geometry, 0.0)
    tau = around[CENTRE]
    node = rule.node(index, medium, source, [1] * len(axes), Guarded())
    cap, reached = node.equation.cap, tau < REACHED_BELOW
    free = reached & (node.freedom > 0)

    # Slopes are small differences, which the solver's tolerance would spoil. The barriers stop XLA from repeating all
    # that comes before them for each result.
    below, above = ([jnp.where(free, around[axis, side], 1) for axis in axes] for side in (-1, 1))
    root = lax.optimization_barrier(rule.root(jnp.where(free, tau, node.anchor), below, above, node, Guarded()))
    below, above = ([around[axis, side] for axis in axes] for side in (-1, 1))
    blend = node.anchor + node.freedom * root
    bound = rule.causal_bound(below, above, node)
    solved = free & (root < REACHED_BELOW) & (jnp.maximum(blend, bound) < seed_of(medium, node.anchor, node.freedom))
    # A bound that only makes up for rounding leaves the equation in force.
    held = solved & (bound > blend * (4 * node.least_rise - 3))
    root = jnp.where(solved, root + jnp.maximum(bound - blend, 0), 0)

    pulls, size = _upwind_pulls(geometry, root, below, above, node)
    held |= solved & (~(size > 0) | _is_stranded(root, pulls, below, above, node))
    pulls = [jnp.where(held, *pair) for pair in zip(_towards_earliest(below, above, node), pulls)]
    root = jnp.where(held, 0, root)

    turning = node.equation.differences.turning(pulls)
    gain = total(jnp.abs(pull) for pull in pulls) + jnp.where(root > cap, 0, turning)
    share = jnp.where(solved & (gain > 0), node.freedom * Guarded().reciprocal(gain), 0)
    share = jnp.where(held, 1, share)

    flow, weights, by_spreading = [], [], []
    by_cap = jnp.where(root > cap, -share * turning, 0)
    for axis, pull in enumerate(pulls):
        upwind = jnp.where(pull > 0, below[axis], above[axis])
        excess = jnp.where(pull == 0, 0, jnp.where(held, upwind, jnp.maximum(upwind - cap, 0)))
        spreading = jnp.where(excess > 0, jnp.where(pull > 0, node.spreading[0][axis], node.spreading[1][axis]), 0)
        flow.append(share * pull)
        weights.append(flow[-1] * (1 + spreading))
        by_spreading.append(flow[-1] * excess)
        by_cap -= jnp.abs(flow[-1]) * spreading
    # In float32, the slopes across fast rock may have few digits. The size of the flow is known better than they are.
    by_goal = share / 2 * Guarded().sqrt(size * Guarded().reciprocal(node.equation.goal))
    by_goal, by_cap = (jnp.where(held, 0, x) for x in (by_goal, by_cap))
    always_needed = lax.optimization_barrier((weights, by_goal, by_cap, root, reached & ~solved))
    return LinearisedStencil(flow, by_spreading, *always_needed)


def _upwind_pulls(geometry: Geometry, tau: Array, below: Vector, above: Vector, node: Node) -> tuple[Vector, Array]:
    """The ray's direction in node indices, and the left side of the equation, by which that is scaled."""
    equation = node.equation
    below, above = (
        [rescaled(value, share, equation.cap) for value, share in zip(side, shares)]
        for side, shares in zip((below, above), node.spreading)
    )
    slopes = equation.differences.slopes(tau, jnp.minimum(tau, equation.cap), below, above)
    if isinstance(equation, Elliptical):
        flow, from_below, size = elliptical_flow(geometry, equation.anisotropy, slopes, jnp.reciprocal)
    else:
        flow, from_below = [jnp.maximum(jnp.maximum(*pair), 0) for pair in slopes], [low > high for low, high in slopes]
        size = total(f * f for f in flow)
    _, per_step = equation.differences.of_sides(from_below)
    return [jnp.where(side, f, -f) * k for f, side, k in zip(flow, from_below, per_step)], size


def _is_stranded(root: Array, pulls: Vector, below: Vector, above: Vector, node: Node) -> Array:
    """Whether a node depends on later ones alone, where its steps are too small for the solver's tolerance.

    Such nodes were lowering each other towards their causal bounds. As a closed loop they would swallow the adjoint.
    """
    times = neighbour_times(below, above, node)
    sides = zip(pulls, times, times[len(pulls) :])
    has_earlier_upwind = [((pull > 0) & (low < root)) | ((pull < 0) & (high < root)) for pull, low, high in sides]
    steps_are_small = node.equation.goal < (1e5 * jnp.finfo(root.dtype).eps * root) ** 2
    return steps_are_small & (root > node.gentle) & ~functools.reduce(jnp.logical_or, has_earlier_upwind)


def _towards_earliest(below: Vector, above: Vector, node: Node) -> Vector:
    """Per axis, 1 if the earliest neighbour of all is the lower one, -1 if it is the upper one, and else 0."""
    times = neighbour_times(below, above, node)
    earliest, which = times[0], jnp.zeros((), jnp.int32)
    for number, time in enumerate(times[1:], 1):
        earliest, which = jnp.minimum(earliest, time), jnp.where(time < earliest, number, which)
    chosen = [(which == number).astype(earliest.dtype) for number in range(len(times))]
    return [lower - upper for lower, upper in zip(chosen, chosen[len(below) :])]


def _local_update(
    geometry: Geometry, index: Vector, stencil: LinearisedStencil, medium: Medium, source: Source | None
) -> Array:
    """A function whose derivatives are those of each node's update, with its neighbours held fixed."""
    factoring = Factoring.at(geometry, index, source, Guarded())
    anchor, freedom = anchoring(geometry, index, medium, source, Plain())
    goal = medium.slowness**2 * factoring.closeness
    travel = in_coordinates(stencil.flow, factoring.arms)
    if medium.anisotropy is not None:
        per_share = Guarded().reciprocal(2 * stencil.by_goal)
        flow = [part * per_share * step for part, step in zip(travel, geometry.steps(index))]
        goal += squared_time(geometry, flow, medium.anisotropy)
    update = jnp.where(stencil.root > 0, anchor, 0) + stencil.root * freedom + stencil.by_goal * goal
    update += jnp.where(stencil.seeded, seed_of(medium, anchor, freedom), 0)
    if source is None:
        return update

    cap = factoring.cap(medium, source, Guarded())
    factored = jnp.minimum(stencil.root, lax.stop_gradient(cap))
    update += stencil.by_cap * cap - factored * total(part * e for part, e in zip(travel, factoring.stretch))
    for axis, by_spreading in enumerate(stencil.by_spreading):
        update += jnp.abs(by_spreading) * factoring.spreading_to(axis, by_spreading > 0, Plain())
    return update
