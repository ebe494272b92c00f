"""Picks' times for a fit, which takes many derivatives about each model."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .._status import Status, nan_if_failed
from ..indexing.internal import corners
from ._inputs import AnyAnisotropy, AnyGrid, Points, as_model, paired, point_sources, scaled_medium
from ._solve import check_converged
from ._solver._factored import Factored
from ._solver._fixed_point import fixed_point_at
from ._solver._plan import Plan

_MOST_NODES = 2**26  # Summed over the sources, which are solved all at once.


def suits_picked_times(grid: AnyGrid, sources: int, **options: Any) -> bool:
    """The options are the `order`, `backend` and `devices` of `travel_times`."""
    plan = Plan.of(grid, **options)
    return (plan.engine, plan.order, plan.devices) == ("native", 1, None) and sources * grid.size <= _MOST_NODES


@functools.partial(jax.jit, static_argnums=0)
def picked_times(
    grid: AnyGrid, slowness: Array, anisotropy: AnyAnisotropy | None, sources: Array, receivers: Array, pairs: Array
) -> tuple[Array, Status]:
    """As `travel_times` with `throw=False`, at first order on a CPU. A receiver that no wave reaches has a time of inf.

    Once `jax.linearize` has run, each product with the Jacobian or its transpose visits only the nodes upwind of the
    picks. It does not work under `vmap`.
    """
    medium, scale, status = scaled_medium(*as_model(grid, slowness, anisotropy))
    source, placed = point_sources(grid, medium, Points.of(grid, sources, "sources"))
    position, inside = Points.of(grid, receivers, "receivers").locate(grid, scale.dtype)
    shot, receiver, listed = paired(pairs, len(sources), len(position))
    shot, ends = jnp.clip(shot, 0, len(sources) - 1), position[receiver]  # Kernels do not check their indices.
    scheme = Plan(grid, 1, "native", None).scheme(medium, len(sources))
    solved, tau = fixed_point_at(scheme, medium, source, shot, corners(grid.shape, ends)[0])
    factored = Factored(solved.values, medium, source, scale * scheme.geometry.unit)
    status &= placed & inside & listed & check_converged(solved.converged)
    return nan_if_failed(status, factored.between(scheme.geometry, shot, ends, tau)), status
