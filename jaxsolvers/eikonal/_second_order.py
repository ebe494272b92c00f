"""Second order by defect correction: scale the slowness by how far first-order slopes miss second-order ones."""

import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._loops import forgetful
from ._factoring import Factoring, rescaled
from ._fixed_point import Scheme, first_ranks, fixed_point
from ._geometry import Geometry, Vector, node_indices
from ._medium import Medium, Source
from ._ranks import solved_ranks
from ._seeding import freedom_at
from ._tiles import Relaxed
from ._upwind import REACHED_BELOW, Guarded, Plain, elliptical_flow, total
from ._volumes import for_each_source, neighbours_of, per_volume, shifted

_CORRECTIONS = 2


def second_order(scheme: Scheme, medium: Medium, source: Source | None, count: int) -> Relaxed:
    """As `fixed_point`, to second order. Derivatives pass through the corrections too."""
    geometry, shape = scheme.geometry, (count, *scheme.geometry.shape)

    def uncorrected(_: Array) -> tuple[Array, Array]:
        return jnp.broadcast_to(medium.slowness, shape), first_ranks(scheme, medium, source, count)

    def corrected(tau: Array) -> tuple[Array, Array]:
        rank = solved_ranks(geometry, scheme.engine.tiling, tau, source) if scheme.ordered else uncorrected(tau)[1]
        return _corrected_slowness(geometry, tau, medium, source), rank

    def improve(before: Relaxed, is_first: Array) -> tuple[Relaxed, None]:
        slowness, rank = lax.cond(is_first, uncorrected, corrected, before.values)
        after = fixed_point(scheme, medium._replace(slowness=slowness), source, rank)
        return after._replace(converged=before.converged & after.converged), None

    # The first solve shares the loop, and so its compilation.
    nothing = Relaxed(jnp.zeros(shape, medium.slowness.dtype), jnp.ones(count, bool))
    return lax.scan(improve, nothing, np.arange(1 + _CORRECTIONS) == 0)[0]


@functools.partial(forgetful, static_argnums=0)
def _corrected_slowness(geometry: Geometry, tau: Array, medium: Medium, source: Source | None) -> Array:
    index = node_indices(geometry.shape, tau.dtype)
    # A correction may make up for a front's curvature, but must not open a path much faster than any in the medium.
    least = for_each_source(0.95 * _fastest_nearby(medium.slowness), tau.shape)
    medium, source = for_each_source(medium, tau.shape), per_volume(source, len(index))
    factoring = Factoring.at(geometry, index, source, Guarded())
    freedom = freedom_at(index, medium, source)
    reached = tau < REACHED_BELOW
    here, slowness = jnp.where(reached, tau, 1), jnp.where(reached, medium.slowness, 1)
    cap = factoring.cap(slowness, source, Guarded())
    factored = jnp.minimum(here, cap)
    # In these units the slopes are near 1, so no square or derivative overflows however large the contrast.
    per_unit = lax.stop_gradient(1 / slowness)

    first, second, neighbour = [], [], neighbours_of(tau, 2)
    for axis, (e, step) in enumerate(zip(factoring.stretch, geometry.steps(index))):
        has, fall = {}, {}
        for hop in (-2, -1, 1, 2):
            near = _cut_derivative(neighbour(axis, hop))
            has[hop] = near < REACHED_BELOW
            near = rescaled(jnp.where(has[hop], near, 0), factoring.spreading(axis, hop, Plain()), cap, Plain())
            fall[hop] = jnp.where(has[hop], near - here, 0) * per_unit
        # The fall of a ray that runs along this axis, squared.
        full_fall = (step * slowness * per_unit) ** 2 * factoring.closeness
        # Without softening, the limiter has no derivative at zero curvature. This keeps time proportional to slowness.
        softness = ((0.03 * step * slowness if source is None else 1e-3 * factored) * per_unit) ** 2
        slopes, curved = [], []
        for hop in (-1, 1):
            centred, upwind = fall[-1] + fall[1], fall[2 * hop] - 2 * fall[hop]
            centred, upwind = (
                jnp.where(has[-hop], centred, jnp.where(has[2 * hop], upwind, 0)),
                jnp.where(has[2 * hop], upwind, jnp.where(has[-hop], centred, 0)),
            )
            van_albada = (upwind * centred + softness) * (upwind + centred) / (upwind**2 + centred**2 + 2 * softness)
            # A curvature that would turn the ray right round in one step is a kink, as where a stencil spans slow rock.
            # So is a tenth of that, if no node further upwind bears it out.
            kink = jnp.where(has[2 * hop], full_fall, full_fall / 100)
            curvature = van_albada / (1 + jnp.minimum(van_albada**2 / kink, 1e9) ** 2)
            slope = -hop * e * factored * per_unit - fall[hop]
            slopes.append(jnp.where(has[hop], slope * (1 / step), -REACHED_BELOW))
            curved.append(jnp.where(has[hop], (slope + curvature / 2) * (1 / step), -REACHED_BELOW))
        first.append(slopes)
        second.append(curved)

    def size(slopes: Sequence[Vector]) -> Array:
        if medium.anisotropy is not None:
            return elliptical_flow(geometry, medium.anisotropy, slopes, jnp.reciprocal)[2]
        return total(jnp.maximum(jnp.maximum(low, high), 0) ** 2 for low, high in slopes)

    per_goal = lax.stop_gradient(1 / factoring.closeness)
    ratio = jnp.clip((size(first) * per_goal + 1e-12) / (size(second) * per_goal + 1e-12), 0.25, 4)
    corrected = medium.slowness * jnp.where(reached, jnp.sqrt(1 + freedom * (ratio - 1)), 1)
    return jnp.where(reached & (corrected < least), least, corrected)


def _fastest_nearby(slowness: Array) -> Array:
    """The least slowness of each node and its neighbours in the ground."""
    hops = itertools.product(range(slowness.ndim - 1), (-1, 1))
    neighbours = [shifted(slowness, axis, hop, 0) for axis, hop in hops]
    return functools.reduce(
        lambda least, other: jnp.where((other > 0) & (other < least), other, least), neighbours, slowness
    )


@jax.custom_jvp
def _cut_derivative(x: Array) -> Array:
    """The identity, but its derivative passes through memory.

    Fused, the gradient would hold a copy of the whole correction for each neighbour, and take minutes to compile.
    """
    return x


_cut_derivative.defjvps(lambda tangent, *_: lax.optimization_barrier(tangent))
