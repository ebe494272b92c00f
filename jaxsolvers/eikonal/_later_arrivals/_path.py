"""A path through layers, posed as a chain of solves."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..._arguments import whole
from ..._backend import Backend
from ..._exceptions import ConvergenceError, InputError
from ..._status import Status, check, check_each, nan_if_failed
from .._inputs import AnyGrid, Points, check_grid, check_reached, coordinates, paired, scaled_medium, sources_at
from .._solve import check_converged
from .._solver._plan import Plan
from .._stencil._medium import Source
from ._chain import Chain, Stage
from ._layers import Mapping


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Leg:
    """A stretch of a wave's path, within one layer.

    Attributes:
        layer: Its number, from 0. It lies between that boundary and the next.
        slowness: Of this wave in that layer: a number, or an array of the grid's shape, which is interpolated between
            the boundaries. So fill it a cell beyond them with that layer's own rock.
        head_wave: Whether the leg keeps to the boundary by which it enters and leaves.
    """

    layer: int = dataclasses.field(metadata={"static": True})
    slowness: ArrayLike
    head_wave: bool = dataclasses.field(default=False, metadata={"static": True})


@dataclasses.dataclass(frozen=True)
class Path:
    """The static part of a call for later arrivals."""

    mapping: Mapping
    chain: Chain
    layers: tuple[int, ...]  # Per leg.
    head_waves: tuple[bool, ...]
    crossings: tuple[int, ...]  # The boundary between each leg and the next.
    wants_rays: bool = False

    @staticmethod
    def of(
        grid: AnyGrid,
        legs: Sequence[Leg],
        rows: int | None,
        order: int,
        backend: Backend,
        devices: Sequence[jax.Device] | None,
    ) -> "Path":
        check_grid(grid)
        if min(grid.shape) < 2:
            raise InputError(f"Layers need at least two nodes along each axis, but the grid has shape {grid.shape}.")
        if not legs or not all(isinstance(leg, Leg) for leg in legs):
            raise InputError("legs must be a list of one or more eikonal.Leg.")
        rows = len(Mapping(grid, 2).levels) if rows is None else whole("rows", rows, 2)
        mapping = Mapping(grid, rows)
        layers = tuple(whole("A leg's layer", leg.layer, 0) for leg in legs)
        check_grid(mapping.box)
        crossings = _crossings(layers)
        for number, leg in enumerate(legs):
            if leg.head_wave and not (0 < number < len(crossings) and crossings[number - 1] == crossings[number]):
                raise InputError(f"legs[{number}] is a head wave, so it must enter and leave by the same boundary.")
        chain = Chain(Plan.of(mapping.box, order, backend, devices))
        return Path(mapping, chain, layers, tuple(leg.head_wave for leg in legs), crossings)

    def reversed(self) -> "Path":
        return dataclasses.replace(
            self, layers=self.layers[::-1], head_waves=self.head_waves[::-1], crossings=self.crossings[::-1]
        )

    def row(self, boundary: int, leg: int) -> int:
        """Of that leg's box."""
        return (boundary - self.layers[leg]) * (self.mapping.rows - 1)


def _crossings(layers: Sequence[int]) -> tuple[int, ...]:
    crossings = [layers[0]]  # As if the first leg had entered by its first boundary.
    for number, (layer, following) in enumerate(itertools.pairwise(layers), 1):
        if abs(following - layer) > 1:
            raise InputError(f"legs[{number}] is in layer {following}, which does not touch layer {layer} before it.")
        crossings.append(2 * layer + 1 - crossings[-1] if following == layer else max(layer, following))
    return tuple(crossings[1:])


def along_path(
    path: Path,
    status: Status,
    boundaries: Array,
    volumes: Sequence[Array],
    sources: Points,
    receivers: Points,
    pairs: Array | None,
) -> tuple[Array, Status]:
    """Times or rays. The `volumes` are the legs' slownesses, and `status` has the faults found so far."""
    shot, receiver, listed = paired(pairs, len(sources.values), len(receivers.values))
    is_reversed = 0 < len(receivers.values) < len(sources.values)  # By reciprocity, solve from the fewer.
    numbers = jnp.broadcast_arrays(shot, receiver)
    member, other = numbers[::-1] if is_reversed else numbers
    starts, ends = (receivers, sources) if is_reversed else (sources, receivers)
    path, volumes = (path.reversed(), volumes[::-1]) if is_reversed else (path, volumes)
    mapping, chain = path.mapping, path.chain
    # After a fault, flat layers keep the solves short.
    even = np.linspace(mapping.levels[0], mapping.levels[-1], len(boundaries), dtype=boundaries.dtype)
    boundaries = jnp.where(status.ok, boundaries, even.reshape(-1, *[1] * (boundaries.ndim - 1)))
    sides = [(boundaries[layer], boundaries[layer + 1]) for layer in path.layers]

    stages = []
    for leg, volume in enumerate(volumes):
        slowness = mapping.sampled(volume, *sides[leg])
        rows = (path.row(path.crossings[leg - 1], leg - 1), path.row(path.crossings[leg - 1], leg)) if leg else (0, 0)
        if path.head_waves[leg]:
            slowness = jnp.where(np.arange(mapping.rows) == rows[1], slowness, jnp.inf)
        medium, scale, is_sound = scaled_medium(slowness, mapping.tensor(*sides[leg]))
        stages.append(Stage(medium, scale * chain.geometry.unit, *np.array(rows, np.int32)))
        status &= is_sound
    later = jax.tree.map(lambda *parts: jnp.stack(parts), *stages[1:]) if stages[1:] else None

    start, starts_inside = mapping.locate(starts, *sides[0], path.layers[0])
    end, ends_inside = mapping.locate(ends, *sides[-1], path.layers[-1])
    source, grounded = sources_at(chain.geometry.grading, stages[0].medium, start)
    status &= starts_inside & ends_inside & listed
    status &= check_each(~grounded, grounded, f"{starts.name}[{{index}}] lies in the air.")

    def batch_of(shared: Any, numbers: Array, batch: Source) -> tuple[Array, tuple[Array, Any]]:
        first, later, member, position = shared
        solved, converged = chain.solve(first, later, batch)
        mine = (member >= numbers[0]) & (member <= numbers[-1])
        own = jnp.clip(member - numbers[0], 0, len(numbers) - 1)
        times, rays = jnp.where(mine, chain.times(solved, own, position), 0), None
        if path.wants_rays:
            rays = jnp.where(mine[..., None, None], chain.rays(solved, later, own, position), 0)
        return converged, (times, rays)

    shared = stages[0], later, member, end[other]
    most = chain.plan.nodes_for_picks // (2 * len(stages))
    converged, (times, in_boxes) = chain.plan.over_sources(batch_of, shared, source, most, small=True)
    places = coordinates(mapping.grid, receivers.locate(mapping.grid, times.dtype)[0])
    status &= check_converged(converged) & check_reached(times < jnp.inf, shot, receiver, places, "receivers")
    if not path.wants_rays:
        return nan_if_failed(status, times), status
    rays = jnp.concatenate([mapping.coordinates(ray, *side) for ray, side in zip(in_boxes, sides)][::-1], -2)
    status &= check(jnp.isnan(in_boxes).any(), "A ray lost its way between two boundaries.", error=ConvergenceError)
    return nan_if_failed(status, rays[..., ::-1, :] if is_reversed else rays), status
