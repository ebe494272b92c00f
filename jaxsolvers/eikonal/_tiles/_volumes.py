"""Stacks of volumes, one for each source."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

from .._stencil._upwind import UNREACHED

_WORTH_A_BRANCH = 2**19  # nodes. It takes a moment to compile.


def shifted(volumes: Array, axis: int, hop: int, fill: Any) -> Array:
    """At each node of a stack of volumes, the value `hop` nodes further along a grid axis."""
    padding = [(-hop, hop, 0) if a == axis + 1 else (0, 0, 0) for a in range(volumes.ndim)]
    return lax.pad(volumes, jnp.asarray(fill, volumes.dtype), padding)


def padded(volumes: Array, margins: Sequence[tuple[int, int]], fill: float, *, surely: bool = False) -> Array:
    """With margins, and in memory. Fused with its neighbours, padding puts branches into all their arithmetic.

    Unless `surely`, XLA may still recompute a small array on a CPU.
    """
    if not any(map(any, margins)):
        return volumes
    if jax.default_backend() != "cpu" or (volumes.size < _WORTH_A_BRANCH and not surely):
        return lax.optimization_barrier(jnp.pad(volumes, [(0, 0), *margins], constant_values=fill))
    shape = len(volumes), *(low + n + high for n, (low, high) in zip(volumes.shape[1:], margins))

    def blank() -> Array:
        return jnp.full(shape, fill, volumes.dtype)

    # On a CPU, XLA fuses across barriers, but not into a branch. The condition holds for any number.
    corner = [0, *(low for low, _ in margins)]
    always = lax.stop_gradient(volumes[(0,) * volumes.ndim]) != jnp.finfo(volumes.dtype).min
    return lax.cond(always, lambda: lax.dynamic_update_slice(blank(), volumes, corner), blank)


def neighbours_of(
    tau: Array, reach: int, beyond: float = UNREACHED, *, surely: bool = False
) -> Callable[[int, int], Array]:
    """A function of (axis, hop) that gives tau's neighbours, up to `reach` nodes away."""
    wider = padded(tau, [(reach, reach)] * (tau.ndim - 1), beyond, surely=surely)

    def neighbour(axis: int, hop: int) -> Array:
        starts = [reach + hop * (a == axis) for a in range(tau.ndim - 1)]
        return wider[:, *(slice(start, start + n) for start, n in zip(starts, tau.shape[1:]))]

    return neighbour


def for_each_source(fields: Any, shape: tuple[int, ...]) -> Any:
    """Volumes that the sources share, repeated for each, so that their gradient is summed with the axes in order.

    On a GPU, XLA would put the sources innermost for that sum, and so transpose every volume that leads up to it.
    """
    if jax.default_backend() == "cpu":
        return fields
    in_order = Layout(tuple(range(len(shape))))
    return jax.tree.map(lambda field: with_layout_constraint(jnp.broadcast_to(field, shape), in_order), fields)


def per_volume(source: Any, axes: int) -> Any:
    """The sources, shaped to broadcast against their stack of volumes."""
    return jax.tree.map(lambda x: x.reshape(-1, *[1] * axes), source)
