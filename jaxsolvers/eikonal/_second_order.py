"""Second order by defect correction: scale the slowness by how far first-order slopes miss second-order ones."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from ._arrival import Medium, Source, factoring, freedom_at
from ._fixed_point import Scheme, first_guess, fixed_point
from ._geometry import Geometry, Vector, node_indices
from ._tiles import Relaxed
from ._upwind import REACHED_BELOW, UNREACHED, Guarded, elliptical_flow, total
from ._volumes import neighbours_of, per_volume

_CORRECTIONS = 2


def second_order(scheme: Scheme, medium: Medium, source: Source | None, count: int) -> Relaxed:
    """As `fixed_point`, to second order. Derivatives pass through the corrections too."""

    def improve(before: Relaxed, _: None) -> tuple[Relaxed, None]:
        slowness = _corrected_slowness(scheme.geometry, before.values, medium, source)
        after = fixed_point(scheme, medium._replace(slowness=slowness), source, before.changed)
        return after._replace(converged=before.converged & after.converged), None

    # Nothing is corrected where nothing is reached, so the first solve shares the loop and its compilation.
    nothing = jnp.full((count, *scheme.geometry.shape), UNREACHED, medium.slowness.dtype)
    due = first_guess(scheme, medium, source, count)
    return lax.scan(improve, Relaxed(nothing, due, jnp.ones(count, bool)), length=1 + _CORRECTIONS)[0]


@functools.partial(jax.checkpoint, static_argnums=0, prevent_cse=False)
def _corrected_slowness(geometry: Geometry, tau: Array, medium: Medium, source: Source | None) -> Array:
    index = node_indices(geometry.shape, tau.dtype)
    source = per_volume(source, len(index))
    closeness, stretch = factoring(geometry, index, source, Guarded())
    freedom = freedom_at(index, medium, source)
    reached = tau < REACHED_BELOW
    here, slowness = jnp.where(reached, tau, 1), jnp.where(reached, medium.slowness, 1)
    # In these units the slopes are near 1, so no square or derivative overflows however large the contrast.
    per_unit = lax.stop_gradient(1 / slowness)

    first, second, neighbour = [], [], neighbours_of(tau, 2)
    for axis, (e, step) in enumerate(zip(stretch, geometry.steps(index))):
        near = {hop: _cut_derivative(neighbour(axis, hop)) for hop in (-2, -1, 1, 2)}
        has = {hop: value < REACHED_BELOW for hop, value in near.items()}
        fall = {hop: jnp.where(has[hop], value - here, 0) * per_unit for hop, value in near.items()}
        # Without softening, the limiter has no derivative at zero curvature. This keeps time proportional to slowness.
        softness = ((0.03 * step * slowness if source is None else 1e-3 * here) * per_unit) ** 2
        slopes, curved = [], []
        for hop in (-1, 1):
            centred, upwind = fall[-1] + fall[1], fall[2 * hop] - 2 * fall[hop]
            centred, upwind = (
                jnp.where(has[-hop], centred, jnp.where(has[2 * hop], upwind, 0)),
                jnp.where(has[2 * hop], upwind, jnp.where(has[-hop], centred, 0)),
            )
            van_albada = (upwind * centred + softness) * (upwind + centred) / (upwind**2 + centred**2 + 2 * softness)
            slope = -hop * e * here * per_unit - fall[hop]
            slopes.append(jnp.where(has[hop], slope * (1 / step), -REACHED_BELOW))
            curved.append(jnp.where(has[hop], (slope + van_albada / 2) * (1 / step), -REACHED_BELOW))
        first.append(slopes)
        second.append(curved)

    def size(slopes: Sequence[Vector]) -> Array:
        if medium.anisotropy is not None:
            return elliptical_flow(geometry, medium.anisotropy, slopes, jnp.reciprocal)[2]
        return total(jnp.maximum(jnp.maximum(low, high), 0) ** 2 for low, high in slopes)

    per_goal = lax.stop_gradient(1 / closeness)
    ratio = jnp.clip((size(first) * per_goal + 1e-12) / (size(second) * per_goal + 1e-12), 0.25, 4)
    return medium.slowness * jnp.where(reached, jnp.sqrt(1 + freedom * (ratio - 1)), 1)


@jax.custom_jvp
def _cut_derivative(x: Array) -> Array:
    """The identity, but its derivative passes through memory.

    Fused, the gradient would hold a copy of the whole correction for each neighbour, and take minutes to compile.
    """
    return x


_cut_derivative.defjvps(lambda tangent, *_: lax.optimization_barrier(tangent))
