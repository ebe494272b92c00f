"""Conjugate gradients with iterative refinement, until the pressure and the mass balance are accurate.

A small residual proves little: sand within shale can be at quite the wrong pressure, and pass almost no fluid for it.
So the iteration runs in rounds. Each starts from the true imbalance of the flows so far, and adds a correction to the
potential and to the drops. The answer stands once a round has hardly changed it, and the box and every cell balance.
"""

import functools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from .._cells._connections import Connections, OnConnections
from .._cells._matrix import System
from ._accuracy import Accuracy, Report
from ._preconditioner import Preconditioner

# The first round stops this far short of rtol, so that the round that checks it costs no further iterations.
_HEAD_START = 4
# Imbalances of single cells mostly cancel. In SPE10 the worst is a thousand times the error in the pressure.
_CELL_SLACK = 300
# In float64 a small residual nearly always means an accurate answer, so at first a round ends on that alone and the
# true imbalance judges it. Such short rounds can stall, so after this many steps each goes on until it expects to pass.
_HASTY_STEPS = 64


class Equations(eqx.Module):
    """The balance of each free cell: `supply = capacity * potential + the flows out of it`.

    The flows follow the drops, which are those of the potential plus some that are imposed. In a cell that is not
    free the equation is `potential = supply`, and its neighbours see zero.
    """

    connections: Connections
    capacity: Array
    free: Array

    def drops(self, potential: Array) -> OnConnections:
        return self.connections.drops(jnp.where(self.free, potential, 0))

    def imbalance(self, supply: Array, potential: Array, drops: OnConnections) -> Array:
        kept = self.connections.net_inflow(self.connections.flows(drops), supply, -self.capacity * potential)
        return jnp.where(self.free, kept, supply - potential)


class Solver(NamedTuple):
    """The same equations as a matrix, which is quicker to apply, and its preconditioner."""

    system: System
    precondition: Preconditioner


class _Tolerances(NamedTuple):
    """The errors that an accurate answer may have."""

    potential: Array
    box: Array  # For the sum of the sizes of the cells' imbalances, which bounds the error of any flow.
    cells: Array
    rounding: Array  # The part of each cell's imbalance that no iteration can remove.

    def admits(self, correction: Array, imbalance: Array) -> Array:
        excess = jnp.maximum(jnp.abs(imbalance) - self.rounding, 0)
        settled = jnp.max(jnp.abs(correction)) <= self.potential
        return settled & (excess.sum() <= self.box) & (jnp.max(excess - self.cells) <= 0)


class _Search(NamedTuple):
    """What conjugate gradients carry from one step to the next."""

    steps: Array
    direction: Array
    energy: Array  # Of the error before the last step, as the multigrid estimates it.
    first_energy: Array


class _Round(NamedTuple):
    potential: Array
    drops: OnConnections
    imbalance: Array
    tolerances: _Tolerances
    search: _Search
    unit: Array  # Of the search's flows and potentials.
    converged: Array


@functools.partial(jax.jit, static_argnames="by_energy")
def refine(
    equations: Equations,
    supply: Array,
    imposed: OnConnections,
    solver: Solver,
    accuracy: Accuracy,
    by_energy: bool = False,
) -> tuple[Array, OnConnections, Report]:
    """The potential and the drops. With `by_energy`, the error's energy norm may stand in for the residual."""
    # The tail of a pulse, or a gradient, may be so small that a correction to it would underflow.
    conducts = jax.tree.map(lambda conductance: conductance > 0, equations.connections.conductances)
    driving = jax.tree.map(lambda conducts, drop: jnp.where(conducts, drop, 0), conducts, imposed)
    unit = _unit((supply, driving))
    supply, driving = jax.tree.map(lambda x: x / unit, (supply, driving))
    *solution, report = _in_rounds(equations, supply, driving, solver, accuracy, by_energy)
    potential, drops = jax.tree.map(lambda x: x * unit, solution)
    return potential, jax.tree.map(lambda c, drop, e: drop + jnp.where(c, 0, e), conducts, drops, imposed), report


def _in_rounds(
    equations: Equations, supply: Array, imposed: OnConnections, solver: Solver, accuracy: Accuracy, by_energy: bool
) -> tuple[Array, OnConnections, Report]:
    zero = jnp.zeros_like(supply)
    driving_drop = _largest(imposed)
    first_imbalance = equations.imbalance(supply, zero, imposed)
    first_unit = _unit(first_imbalance)
    first_norm = jnp.sqrt(jnp.sum((first_imbalance / first_unit) ** 2))
    weakest = solver.system.weakest_links()

    def another_round(last: _Round) -> _Round:
        # In float32, the squares of a late round's imbalances would underflow.
        unit = _unit(last.imbalance)
        is_first = last.search.steps == 0
        growth = last.unit / unit
        steps, direction, energy, first_energy = last.search
        search = _Search(steps, direction * growth, energy * growth**2, first_energy * growth**2)
        rtol = jnp.where(is_first, _HEAD_START * accuracy.rtol, accuracy.rtol)
        # The margin leaves room for the drift of the running residual.
        tolerances = jax.tree.map(lambda x: 0.8 * x / unit, last.tolerances)
        stopping = _StoppingRule(rtol * first_norm * (first_unit / unit), rtol**2 if by_energy else None, tolerances)
        iterate = _conjugate_gradients(
            equations, solver, last.imbalance / unit, search, stopping, accuracy.max_iterations
        )
        correction = iterate.correction * unit
        corrected_drops = equations.drops(correction)
        if iterate.drops is not None:
            # The first round cancels the imposed drops, which it can do exactly only with a difference of potentials.
            corrected_drops = jax.tree.map(
                lambda a, b: jnp.where(is_first, a, b * unit), corrected_drops, iterate.drops
            )
        potential = last.potential + correction
        drops = last.drops.plus(corrected_drops)
        imbalance = equations.imbalance(supply, potential, drops)
        tolerances = _tolerances(equations, supply, driving_drop, potential, drops, weakest, accuracy)
        converged = iterate.reached & ~is_first & tolerances.admits(correction, imbalance)
        return _Round(potential, drops, imbalance, tolerances, iterate.search, unit, converged | _is_zero(imbalance))

    def is_unfinished(last: _Round) -> Array:
        return ~last.converged & (last.search.steps < accuracy.max_iterations) & jnp.isfinite(last.search.energy)

    one = jnp.ones_like(first_unit)
    # Until there is an answer to judge errors by, any will do.
    search = _Search(jnp.int32(0), zero, one, one)
    tolerances = _Tolerances(one * jnp.inf, one, zero, zero + jnp.inf)
    start = _Round(zero, imposed, first_imbalance, tolerances, search, first_unit, _is_zero(first_imbalance))
    end = lax.while_loop(is_unfinished, another_round, start)
    residual = jnp.sqrt(jnp.sum((end.imbalance / first_unit) ** 2)) / jnp.maximum(first_norm, 1)
    return end.potential, end.drops, Report(end.search.steps, residual, end.converged)


def _is_zero(imbalance: Array) -> Array:
    return jnp.sum(jnp.abs(imbalance)) == 0


def _largest(arrays: Any) -> Array:
    return functools.reduce(jnp.maximum, [jnp.max(jnp.abs(x)) for x in jax.tree.leaves(arrays)])


def _unit(arrays: Any) -> Array:
    """A power of two near the largest value. Scaling by it rounds nothing."""
    largest = _largest(arrays)
    return jnp.where(largest > 0, largest / (2 * jnp.frexp(largest)[0]), 1)


def _tolerances(
    equations: Equations,
    supply: Array,
    driving_drop: Array,
    potential: Array,
    drops: OnConnections,
    weakest: Array,
    accuracy: Accuracy,
) -> _Tolerances:
    """Errors are judged against the size of the potential, the flow through the box and the flow through each cell."""
    connections = equations.connections
    size = jnp.maximum(_largest(potential), driving_drop)
    flows = connections.flows(drops)
    local = jnp.abs(supply) + jnp.abs(equations.capacity * potential)
    through_box = local.sum() + connections.exchange(flows, equations.free)
    through_cells = local + connections.gross_flow(flows)
    # Where nothing flows, what could flow through the tightest rock is the measure. That also shows up a body of sand
    # whose level is wrong, even if the multigrid cannot tell it from its neighbour.
    seepage = size * weakest
    return _Tolerances(
        potential=accuracy.error * size,
        box=accuracy.error * (through_box + seepage.min() / max(potential.shape)),
        cells=_CELL_SLACK * accuracy.error * (through_cells + seepage),
        rounding=jnp.finfo(size.dtype).eps * through_cells,
    )


class _StoppingRule(NamedTuple):
    """Where a round stops."""

    residual: Array
    energy_ratio: Array | None
    tolerances: _Tolerances


class _Iterate(NamedTuple):
    correction: Array
    drops: OnConnections | None  # Of the correction, if they were summed step by step.
    residual: Array
    search: _Search
    reached: Array


def _conjugate_gradients(
    equations: Equations,
    solver: Solver,
    imbalance: Array,
    search: _Search,
    stopping: _StoppingRule,
    max_iterations: Array,
) -> _Iterate:
    """One round of conjugate gradients.

    It is written out because library loops stop on none of these measures, or compile the preconditioner twice.
    """

    def improve(state: _Iterate) -> _Iterate:
        x, drops, r, last, _ = state
        z = solver.precondition(r)
        energy = jnp.sum(r * z)
        # The last round's direction is still of use, unless the true imbalance has shown an error that it missed.
        is_stale = (last.steps == search.steps) & ~(energy < last.energy)
        direction = jnp.where(is_stale, z, z + energy / last.energy * last.direction)
        response = solver.system(direction)
        curvature = jnp.sum(direction * response)
        length = jnp.sum(r * direction) / jnp.where(curvature == 0, 1, curvature)
        r -= length * response
        first_energy = jnp.where(last.steps == 0, energy, last.first_energy)
        is_small = jnp.sqrt(jnp.sum(r * r)) <= stopping.residual
        if stopping.energy_ratio is not None:
            is_small |= jnp.abs(energy) <= stopping.energy_ratio * first_energy
        is_hasty = (r.dtype == jnp.float64) & (last.steps < _HASTY_STEPS)
        reached = is_small & (is_hasty | stopping.tolerances.admits(length * direction, r))
        if drops is not None:
            drops = jax.tree.map(lambda total, drop: total + length * drop, drops, equations.drops(direction))
        return _Iterate(
            x + length * direction, drops, r, _Search(last.steps + 1, direction, energy, first_energy), reached
        )

    def is_unfinished(state: _Iterate) -> Array:
        return ~state.reached & jnp.isfinite(state.search.energy) & (state.search.steps < max_iterations)

    zero = jnp.zeros_like(imbalance)
    # In float32 even a correction's rounding drives more flow through sand than shale lets in, so the drops are
    # summed step by step. Float64 is spared that work.
    drops = None if zero.dtype == jnp.float64 else equations.drops(zero)
    return lax.while_loop(is_unfinished, improve, _Iterate(zero, drops, imbalance, search, jnp.array(False)))
