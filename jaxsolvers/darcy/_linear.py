"""The linear equations for the potential, solved by conjugate gradients and differentiated implicitly."""

import functools
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name

from .._arguments import whole
from .._exceptions import ConvergenceError, InputError
from .._status import Status, check, enforce
from ._cut import Cut, shifted
from ._multigrid import Multigrid
from ._split_multigrid import SplitMultigrid

_MEANINGLESS = 0.05  # A true residual this large, after the iteration has converged, means that rounding has won.


class Accuracy(eqx.Module):
    """When to stop iterating, and what a derivative's solve does if it fails."""

    rtol: Array
    max_iterations: Array
    throw: bool = eqx.field(static=True)

    @classmethod
    def checked(cls, dtype: Any, rtol: float | None, max_iterations: int, throw: bool) -> "Accuracy":
        if rtol is None:
            rtol = 1e-8 if dtype == jnp.float64 else 1e-6
        if not 0 < rtol < 1:
            raise InputError(f"rtol must lie between 0 and 1, not {rtol}.")
        return cls(dtype.type(rtol), jnp.int32.dtype.type(whole("max_iterations", max_iterations, 1)), throw)  # type: ignore[arg-type]

    def unless_failed(self, status: Status) -> "Accuracy":
        """The same, but spending no iterations on input already known to be bad."""
        return Accuracy(self.rtol, jnp.where(status.ok, self.max_iterations, 0), self.throw)


class Report(NamedTuple):
    """How a solve went."""

    iterations: Array
    residual: Array
    converged: Array

    def status(self, what: str) -> Status:
        figures = {"residual": self.residual, "iterations": self.iterations}
        stopped = (
            f"The solve for {what} did not converge: its relative residual is {{residual}} after {{iterations}} "
            "iterations. Raise max_iterations or rtol, or use float64."
        )
        rounded = f"Rounding leaves the solve for {what} a relative residual of {{residual}}: use float64."
        return check(~self.converged, stopped, error=ConvergenceError, **figures) & check(
            self.residual > _MEANINGLESS, rounded, error=ConvergenceError, residual=self.residual
        )


class Shafts(NamedTuple):
    """Wells of given rate, each of which joins its cells through one unknown pressure. Arrays are (well, cell)."""

    cells: Array
    conductances: Array

    @property
    def shares(self) -> Array:
        total = self.conductances.sum(1, keepdims=True)
        return self.conductances / jnp.where(total > 0, total, 1)

    def outflow(self, x: Array) -> Array:
        """The flow from each cell into its well, when no well has a net rate."""
        at = picked(x, self.cells)
        return self.conductances * (at - jnp.sum(self.shares * at, 1, keepdims=True))


def picked(field: Array, cells: Array) -> Array:
    """The values in the cells of these flat indices. Flattening the field instead would move it between devices."""
    return field[jnp.unravel_index(cells, field.shape)]


def added(field: Array, cells: Array, values: Array) -> Array:
    """`field`, with `values` added to the cells of these flat indices."""
    return field.at[jnp.unravel_index(cells, field.shape)].add(values)


class System(eqx.Module):
    """A symmetric matrix, as the net outflow that a potential drives from each cell.

    `links[axis]` joins each cell to the next, and its last layer to the first. `leak` joins a cell to zero potential.
    """

    leak: Array
    links: tuple[Array, ...]
    shafts: Shafts | None
    periodic: tuple[bool, ...] = eqx.field(static=True)
    line_axis: int = eqx.field(static=True)
    cut: Cut | None = eqx.field(static=True)

    def __call__(self, x: Array) -> Array:
        # Taking differences first keeps the small flows across a permeable region at a high potential.
        outflow = self.leak * x
        for link, neighbour in self.neighbours(x):
            outflow += link * (x - neighbour)
        return outflow if self.shafts is None else added(outflow, self.shafts.cells, self.shafts.outflow(x))

    def total_links(self) -> Array:
        """Each cell's conductance to all its neighbours."""
        return sum((link for link, _ in self.neighbours(self.leak)), jnp.zeros_like(self.leak))

    def neighbours(self, x: Array) -> list[tuple[Array, Array]]:
        """For each direction, every cell's link and the value of `x` across it."""
        # Flattened, one padded copy serves every direction: the links are zero wherever a row runs into the next.
        margin = x.size // len(x)

        def moved(values: Array, axis: int, step: int) -> Array:
            if self.periodic[axis] or self.cut is not None:
                return shifted(values, axis, step, self.periodic[axis], self.cut)
            first = margin + step * math.prod(x.shape[axis + 1 :])
            return jnp.pad(values.ravel(), margin)[first : first + x.size].reshape(x.shape)

        return [
            (link if step == 1 else moved(link, axis, -1), moved(x, axis, step))
            for axis, link in enumerate(self.links)
            for step in (1, -1)
        ]


def solve(system: System, inflow: Array, accuracy: Accuracy) -> tuple[Array, Report]:
    """The potential whose outflow balances `inflow`. The system must be positive definite."""
    return _solve((system, inflow), _Preconditioner(lax.stop_gradient(system)), accuracy)


def _lines_first(system: System) -> tuple[int, ...]:
    """An order for the axes, counting absent ones up to three, that the multigrid can use: lines, rows, columns."""
    first = (system.line_axis,) if system.cut is None else (system.line_axis, system.cut.axis)
    return (*first, *(axis for axis in range(3) if axis not in first))


def _turned(x: Array, order: tuple[int, ...]) -> Array:
    return x.reshape(x.shape + (1,) * (3 - x.ndim)).transpose(order)


class _Preconditioner(eqx.Module):
    _multigrid: Multigrid | SplitMultigrid
    _scale: Array
    _order: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, system: System) -> None:
        leak, order, absent = system.leak, _lines_first(system), 3 - system.leak.ndim
        if system.shafts is not None:
            # The multigrid knows only neighbours, so it gets the diagonal, and the iteration makes up the rest.
            leak = added(leak, system.shafts.cells, system.shafts.conductances * (1 - system.shafts.shares))
        # On coarse levels, the leak of a cell with no links would drain its neighbours. So it is hidden from the
        # multigrid, which then returns such a cell's residual unchanged.
        alone = system.total_links() == 0
        self._scale, leak = jnp.where(alone & (leak > 0), leak, 1), jnp.where(alone, 0, leak)
        links, periodic = system.links + (jnp.zeros_like(leak),) * absent, system.periodic + (False,) * absent
        equations = _turned(leak, order), [_turned(links[a], order) for a in order], tuple(periodic[a] for a in order)
        self._multigrid = Multigrid(*equations) if system.cut is None else SplitMultigrid(*equations, system.cut.slabs)
        self._order = order

    def __call__(self, r: Array) -> Array:
        back = [self._order.index(axis) for axis in range(3)]
        return self._multigrid(_turned(r, self._order)).transpose(back).reshape(r.shape) / self._scale


class _Iterate(NamedTuple):
    steps: Array
    x: Array
    r: Array
    direction: Array
    energy: Array  # Of the error before the last step, as the multigrid estimates it.
    first_energy: Array
    converged: Array


@functools.partial(jax.jit, static_argnames="by_energy")
def _iterate(
    system: System, inflow: Array, precondition: _Preconditioner, accuracy: Accuracy, by_energy: bool = False
) -> tuple[Array, Report]:
    """Conjugate gradients, until the residual has fallen by rtol; with `by_energy`, or the error's energy norm has.

    It is written out because library loops stop on neither measure, or compile the preconditioner twice.
    """
    # Squares of flows in SI units would underflow, and a gradient may be scaled by anything, even zero.
    scale = jnp.max(jnp.abs(inflow))
    b = inflow / jnp.where(scale > 0, scale, 1)
    start = jnp.sum(b * b)

    def improve(last: _Iterate) -> _Iterate:
        z = precondition(last.r)
        energy = jnp.sum(last.r * z)
        direction = z + energy / last.energy * last.direction
        response = system(direction)
        length = energy / jnp.sum(direction * response)
        r, first = last.r - length * response, last.first_energy
        converged = jnp.sum(r * r) <= accuracy.rtol**2 * start
        if by_energy:
            first = jnp.where(last.steps == 0, energy, first)
            converged |= jnp.abs(energy) <= accuracy.rtol**2 * first
        return _Iterate(last.steps + 1, last.x + length * direction, r, direction, energy, first, converged)

    zero, one = jnp.zeros_like(b), jnp.ones_like(start)
    end = lax.while_loop(
        lambda last: ~last.converged & jnp.isfinite(last.energy) & (last.steps < accuracy.max_iterations),
        improve,
        _Iterate(jnp.int32(0), zero, b, zero, one, one, start == 0),
    )
    residual = jnp.sqrt(jnp.sum((b - system(end.x)) ** 2) / jnp.maximum(start, 1))
    return end.x * scale, Report(end.steps, residual, end.converged)


@eqx.filter_custom_jvp
def _solve(equations: tuple[System, Array], precondition: _Preconditioner, accuracy: Accuracy) -> tuple[Array, Report]:
    return _iterate(*equations, precondition, accuracy)


@_solve.def_jvp
def _(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
    (system, inflow), precondition, accuracy = primals
    x, report = jax.tree.map(_kept, _solve(*primals))
    _, push = eqx.filter_jvp(lambda a, b: b - a(x), (system, inflow), tangents[0])

    def solve_again(_: Any, push: Array) -> Array:
        # A gradient sums products of two solutions' flows, so it is their energy norms that bound its error.
        change, again = _iterate(system, push, precondition, accuracy, by_energy=True)
        if not accuracy.throw:
            return jnp.where(again.status("").ok, change, jnp.nan)
        # If the first solve failed, or its input was bad, that is the failure to report.
        blamed = Report(again.iterations, again.residual * report.converged, again.converged | ~report.converged)
        return enforce(blamed.status("a derivative"), change)

    change = None if push is None else lax.custom_linear_solve(system, push, solve_again, symmetric=True)
    return (x, report), (change, Report(None, None, None))  # type: ignore[arg-type]


# Time stepping recomputes everything but these when it runs backwards.
KEEP_SOLUTIONS = jax.checkpoint_policies.save_only_these_names("darcy solution")
_kept = functools.partial(checkpoint_name, name="darcy solution")
