"""The solve, differentiated by the implicit function theorem: a derivative or an adjoint is one more solve."""

import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name

from ..._status import enforce
from .._cells._connections import OnConnections
from ._accuracy import Accuracy, Report
from ._refinement import Equations, Solver, refine

Pair = tuple[Array, OnConnections]  # A value in each cell, and one on each connection.

# Time stepping recomputes everything but these when it runs backwards.
KEEP_SOLUTIONS = jax.checkpoint_policies.save_only_these_names("darcy solution")
_kept = functools.partial(checkpoint_name, name="darcy solution")


@eqx.filter_custom_jvp
def solve(problem: tuple[Equations, Pair], solver: Solver, accuracy: Accuracy) -> tuple[Pair, Report]:
    """The potential and the drops, given the equations and a pair of the supply and the imposed drops."""
    equations, given = problem
    potential, drops, report = refine(equations, *given, solver, accuracy)
    return (potential, drops), report


@solve.def_jvp
def _(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
    (equations, given), solver, accuracy = primals
    solution, report = jax.tree.map(_kept, solve(*primals))

    def defect(equations: Equations, given: Pair) -> Pair:
        return jax.tree.map(jnp.subtract, given, _apply(equations, solution))

    def solve_again(_: object, given: Pair) -> Pair:
        # A gradient sums products of two solutions' flows, so it is their energy norms that bound its error.
        potential, drops, again = refine(equations, *given, solver, accuracy, by_energy=True)
        if not accuracy.throw:
            return jax.tree.map(lambda x: jnp.where(again.converged, x, jnp.nan), (potential, drops))
        # If the first solve failed, or its input was bad, that is the failure to report.
        blamed = again._replace(converged=again.converged | ~report.converged)
        return enforce(blamed.status("a derivative"), (potential, drops))

    def solve_adjoint(_: object, cotangents: Pair) -> Pair:
        # A cotangent of a drop acts as a flow. Imposed as the drop that would drive it, it cancels without rounding.
        connections = equations.connections
        on_cells, on_drops = cotangents
        conductances = connections.conductances
        imposed = jax.tree.map(lambda c, x: jnp.where(c > 0, -x / c, 0), conductances, on_drops)
        blocked = jax.tree.map(lambda c, x: jnp.where(c > 0, 0, x), conductances, on_drops)
        supply = on_cells - jnp.where(equations.free, connections.net_inflow(blocked), 0)
        potential, drops = solve_again(None, (supply, imposed))
        return potential, jax.tree.map(jnp.subtract, blocked, connections.flows(drops))

    _, right_side = eqx.filter_jvp(defect, (equations, given), tangents[0])
    # JAX transposes a solve only if every part of its right side depends on the tangents, even a part that is zero.
    zero = 0 * sum(part.sum() for part in jax.tree.leaves(right_side))
    right_side = jax.tree.map(
        lambda x, part: zero + (jnp.zeros_like(x) if part is None else part), solution, right_side
    )
    change = lax.custom_linear_solve(functools.partial(_apply, equations), right_side, solve_again, solve_adjoint)
    return (solution, report), (change, Report(None, None, None))  # type: ignore[arg-type]


def _apply(equations: Equations, solution: Pair) -> Pair:
    """The supply and the imposed drops that have this solution."""
    potential, drops = solution
    supply = -equations.imbalance(jnp.zeros_like(potential), potential, drops)
    return supply, jax.tree.map(jnp.subtract, drops, equations.drops(potential))
