"""Rays, followed from a point back up the directions from which the nodes took their times."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._backend import Engine
from .._exceptions import ConvergenceError
from .._status import Status, check_each
from ..indexing.internal import around, corners
from ._metrics._geometry import Geometry, Vector
from ._metrics._grading import Arms, Grading, coordinates_of, in_coordinates
from ._solver._linearised import linearised_stencil
from ._stencil._medium import Medium, Source, squared_distance
from ._stencil._seeding import freedom_at
from ._stencil._upwind import REACHED_BELOW, UNREACHED, total
from ._tiles._nodewise import CENTRE, Around, Stencil, over_nodes

_STEP = 0.5  # cells
_LONGEST = 2  # times the sum of the grid's sides
_PATIENCE = 5  # steps, which is more than a cell's diagonal


class _Tips(NamedTuple):
    """Where the rays have got to, and the earliest node that each has passed."""

    position: Array
    node: Array
    time: Array
    idle: Array  # Steps since that node was found, or left.
    returns: Array  # How often the ray has come back to it.


def trace(
    engine: Engine, geometry: Geometry, tau: Array, medium: Medium, source: Source | None, member: Array, start: Array
) -> tuple[Array, Status]:
    """Paths of shape `(..., vertices, axes)` from positions `(..., axes)`, all in fractional node indices."""
    field, seeds, times = over_nodes(_guides, engine, geometry, Around(tau, 1, UNREACHED), medium, source)
    last = np.array(geometry.shape, tau.dtype) - 1
    home = None if source is None else jnp.stack(list(source.position), -1)[member]

    def interpolated(volumes: Array, position: Array) -> Array:
        nodes, shares = corners(geometry.shape, position)
        return (around(volumes, member, nodes) * shares).sum(-1, keepdims=True)

    def backwards(start: Array, cells: float, guide: Array) -> Array:
        """So many cells from `start`, against the direction at `guide`."""
        direction = -jnp.concatenate([interpolated(part, guide) for part in field], -1)
        if geometry.grading:
            return _graded_step(geometry.grading, start, direction, cells)
        return jnp.clip(start + cells * direction / jnp.maximum(_length(direction), 1e-20), 0, last)

    def has_arrived(position: Array) -> Array:
        return interpolated(seeds, position) > 0.5 if home is None else _length(position - home) <= _STEP

    def moved_on(tips: _Tips) -> _Tips:
        position = tips.position
        middle = backwards(position, _STEP / 2, position)
        # Where the directions in a cell oppose each other, a ray would circle. It then heads for its earliest node,
        # and leaves that in the node's own direction, which leads to an earlier one.
        node = jnp.stack(jnp.unravel_index(tips.node[..., 0], geometry.shape), -1).astype(tau.dtype)
        stalled, on_node = tips.idle >= _PATIENCE, _length(position - node) == 0
        moved = backwards(position, _STEP, jnp.where(stalled, position, middle))
        moved = jnp.where(stalled & ~on_node, _step_towards(position, node), moved)
        if home is None:
            moved = jnp.where(has_arrived(position), position, moved)
        else:
            # With anisotropy, a node near the source may have no earlier neighbour.
            homing = has_arrived(position) | (interpolated(seeds, position) > 0) | (tips.returns > 1)
            moved = jnp.where(homing, _step_towards(position, home), moved)
        idle = jnp.where(on_node, 1, tips.idle + 1)
        returns = tips.returns + (stalled & on_node)
        return tips._replace(position=moved, idle=idle, returns=returns)

    def advance(carry: tuple[Array, _Tips, Array]) -> tuple[Array, _Tips, Array]:
        step, tips, path = carry
        nodes, shares = corners(geometry.shape, tips.position)
        near = jnp.where(shares > 0, around(times, member, nodes), jnp.inf)
        time = near.min(-1, keepdims=True)
        node = jnp.take_along_axis(nodes, near.argmin(-1, keepdims=True), -1)
        found = _Tips(tips.position, node, time, 0 * tips.idle, 0 * tips.returns)
        tips = jax.tree.map(lambda new, old: jnp.where(time < tips.time, new, old), found, tips)
        tips = moved_on(tips)
        return step + 1, tips, lax.dynamic_update_index_in_dim(path, tips.position, step + 1, 0)

    def under_way(carry: tuple[Array, _Tips, Array]) -> Array:
        step, tips, _ = carry
        return (step < vertices - 2) & ~has_arrived(tips.position).all()

    vertices = int(_LONGEST * sum(geometry.shape) / _STEP)
    zero = jnp.zeros_like(start[..., :1], jnp.int32)
    tips = _Tips(start, zero, jnp.full_like(zero, jnp.inf, tau.dtype), zero, zero)
    steps, tips, path = lax.while_loop(under_way, advance, (jnp.int32(0), tips, lax.broadcast(start, [vertices])))
    lost = ~has_arrived(tips.position)
    taken = lax.broadcasted_iota(np.int32, path.shape, 0) <= steps
    path = jnp.where(lost, jnp.nan, jnp.where(taken, path, tips.position if home is None else home))
    message = f"Ray {{index}} from source {{value}} had not arrived after {_LONGEST} times the sum of the grid's sides."
    return jnp.moveaxis(path, 0, -2), check_each(lost[..., 0], member, message, error=ConvergenceError)


def _guides(
    geometry: Geometry, index: Vector, tau: Stencil, medium: Medium, source: Source | None
) -> tuple[list[Array], Array, Array]:
    """A node's ray direction, whether it is seeded, and its time. No ray points out of the air, so none enters it."""
    stencil, here = linearised_stencil(geometry, index, tau, medium, source), tau[CENTRE]
    flow = in_coordinates(stencil.flow, Arms.at(index))
    size = jnp.sqrt(jnp.maximum(total(part * part for part in flow), 1e-30))
    seeded = stencil.seeded.astype(here.dtype)
    if source is None:
        return [part / size for part in flow], seeded, here
    # Scaled by the distance, the field is linear in a uniform medium, and interpolation keeps rays straight.
    offset = [i - at for i, at in zip(coordinates_of(index), source.coordinates)]
    distance = jnp.sqrt(total(x * x for x in offset))
    freedom = jnp.where(stencil.seeded, 0, freedom_at(index, medium, source))
    blends = [freedom * part / size * distance + (1 - freedom) * x for part, x in zip(flow, offset)]
    time = here * jnp.sqrt(squared_distance(geometry, index, source))
    return [jnp.where(here < REACHED_BELOW, blend, 0) for blend in blends], seeded, time


def _graded_step(grading: Grading, position: Array, direction: Array, cells: float) -> Array:
    """A straight step, which in node indices bends at each face. It is cut short where it runs into finer cells."""
    here, widths = (jnp.stack(list(x), -1) for x in grading.cells(list(jnp.moveaxis(position, -1, 0))))
    step = cells * direction / jnp.maximum(_length(direction / widths), 1e-20)

    def moved(step: Array) -> Array:
        return jnp.stack(list(grading.positions(list(jnp.moveaxis(here + step, -1, 0)))), -1)

    return moved(step * (cells / jnp.maximum(_length(moved(step) - position), cells)))


def _step_towards(position: Array, goal: Array) -> Array:
    distance = _length(goal - position)
    return jnp.where(distance <= _STEP, goal, position + (goal - position) * (_STEP / jnp.maximum(distance, _STEP)))


def _length(vector: Array) -> Array:
    return jnp.linalg.norm(vector, axis=-1, keepdims=True)
