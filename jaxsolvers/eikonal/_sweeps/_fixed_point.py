"""The swept solution, and its derivative by the implicit function theorem on the discrete equations."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..._exceptions import ConvergenceError
from ..._status import check, enforce
from .._metrics._geometry import Geometry, Vector
from .._stencil._upwind import Guarded, total
from ._iteration import Limits, Settled, settle
from ._planes import Planes
from ._stencil import CENTRE, Cone, Equation, Hop, LaxFriedrichs, Star, hops

_LOOSEST_LINEAR = 1e-4
_TIGHTEST_LINEAR = 16  # Units in the last place.


@dataclasses.dataclass(frozen=True)
class Scheme:
    """The static part of a solve."""

    equations: LaxFriedrichs
    planes: Planes
    throw: bool


def cone_times(geometry: Geometry, cone: Cone) -> Array:
    """T0, with shape `(nodes, sources)`."""
    return cone.time(geometry, _indices(geometry.shape), Guarded())[0].reshape(math.prod(geometry.shape), -1)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def fixed_point(scheme: Scheme, equation: Equation, cone: Cone, limits: Limits) -> Settled:
    """Solve for tau, until an iteration changes the times by less than each source's tolerance on average."""
    geometry = scheme.equations.geometry

    def mean_change(change: Array, _: Array) -> Array:
        return (cone_times(geometry, cone) * change).sum(0) / math.prod(n - 2 for n in geometry.shape)

    start = jnp.ones((len(equation.slowness), len(limits.tolerance)), equation.slowness.dtype)
    return settle(scheme.planes, scheme.equations, start, (equation, cone), mean_change, limits)


@fixed_point.defjvp
def _fixed_point_jvp(scheme: Scheme, primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Settled, Any]:
    solved = fixed_point(scheme, *primals)
    equation, cone, limits = primals
    tau = solved.values
    shape = scheme.planes.shape
    relative = lax.stop_gradient(limits.tolerance / cone_times(scheme.equations.geometry, cone).mean(0))
    relative = jnp.clip(relative, _TIGHTEST_LINEAR * jnp.finfo(tau.dtype).eps, _LOOSEST_LINEAR)

    def update(star: Star, equation: Equation, cone: Cone) -> Array:
        volumes = jax.tree.map(lambda field: field.reshape(*shape, 1), equation)
        return scheme.equations.update(_indices(shape), star, volumes, cone, Guarded())

    # Recomputing the update in the backward pass is cheaper than storing its many intermediate volumes.
    @jax.checkpoint
    def step(equation: Equation, cone: Cone) -> Array:
        return update(_star(shape, tau), equation, cone).reshape(tau.shape)

    def weights() -> Star:
        """The derivative of each node's update by each value that it reads."""
        new, pull = jax.vjp(lambda star: update(star, equation, cone), _star(shape, tau))
        return {hop: weight.reshape(tau.shape) for hop, weight in pull(jnp.ones_like(new))[0].items()}

    def matvec(x: Array) -> Array:
        return x - total(weight * _shifted(shape, x, hop).reshape(x.shape) for hop, weight in weights().items())

    def solve(transposed: bool, _: Any, right_side: Array) -> Array:
        return _solve_linear(scheme, weights(), right_side, limits._replace(tolerance=relative), transposed)

    _, right_side = jax.jvp(step, primals[:2], tangents[:2])
    change = lax.custom_linear_solve(
        matvec, right_side, functools.partial(solve, False), functools.partial(solve, True)
    )
    return solved, Settled(change, *[jax.custom_derivatives.zero_from_primal(x) for x in solved[1:]])


def _solve_linear(scheme: Scheme, weights: Star, right_side: Array, limits: Limits, transposed: bool) -> Array:
    """Solve x = right_side + weights · x, or its transpose, which converges as fast if it takes the steps backwards."""

    def rule(nodes: Any, x: Any, given: tuple[Star, Any]) -> Array:
        weights, right_side = given
        new = nodes.read(right_side, CENTRE)
        for (axis, hop), weight in weights.items():
            other = axis, -hop if transposed else hop
            new += nodes.read(weight, other if transposed else CENTRE) * nodes.read(x, other)
        return new

    def relative_change(change: Array, x: Array) -> Array:
        return change.sum(0) / jnp.maximum(jnp.abs(x).sum(0), jnp.finfo(x.dtype).tiny)

    solved = settle(
        scheme.planes, rule, jnp.zeros_like(right_side), (weights, right_side), relative_change, limits, transposed
    )
    converged = solved.change < limits.tolerance
    values = jnp.where(converged, solved.values, jnp.nan)
    # A NaN that came in with the right-hand side is the caller's, and goes out as it came.
    failed = ~converged & jnp.isfinite(right_side).all(0)
    message = (
        "The derivative of the swept times did not settle: iteration {iterations} changed it by {change} of itself. "
        'Raise max_iterations, or use a smoother model or stencil="first".'
    )
    first = jnp.argmax(failed)
    details = {"iterations": solved.iterations[first], "change": solved.change[first]}
    return enforce(check(failed[first], message, error=ConvergenceError, **details), values) if scheme.throw else values


def _indices(shape: tuple[int, ...]) -> Vector:
    """Every node's indices, shaped to broadcast to `(*shape, sources)`."""
    return [i[..., None] for i in jnp.meshgrid(*[jnp.arange(n) for n in shape], indexing="ij", sparse=True)]


def _shifted(shape: tuple[int, ...], values: Array, hop: Hop) -> Array:
    padding = [(-hop[1], hop[1], 0) if axis == hop[0] else (0, 0, 0) for axis in range(len(shape) + 1)]
    return lax.pad(values.reshape(*shape, -1), jnp.zeros((), values.dtype), padding)


def _star(shape: tuple[int, ...], tau: Array) -> Star:
    return {hop: _shifted(shape, tau, hop) for hop in hops(len(shape))}
