"""The preconditioner: a multigrid cycle, and a correction to the level of each lens of permeable rock."""

import dataclasses
import functools

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from .._cells._compartments import Compartments
from .._cells._cut import shifted
from .._cells._matrix import Completions, System, add_at_cells, at_cells
from .._cells._split_compartments import SplitCompartments, compartments
from .._multigrid._cycle import Multigrid
from .._multigrid._split_cycle import SplitMultigrid

# A link is weak if it is this much smaller than another of the same cell. Float64's tighter tolerance shows up milder
# lenses by itself, so it is spared the cost of correcting them.
_WEAK_IN_FLOAT32, _WEAK_IN_FLOAT64 = 3e-4, 1e-5
_LENS_WEIGHT = 0.25  # Most lenses are corrected by the multigrid as well.


def _lines_first(system: System) -> tuple[int, ...]:
    """An order for the axes, counting absent ones up to three, that the multigrid can use: lines, rows, columns."""
    first = (system.line_axis,) if system.cut is None else (system.line_axis, system.cut.axis)
    return (*first, *(axis for axis in range(3) if axis not in first))


def _transposed(x: Array, order: tuple[int, ...]) -> Array:
    return x.reshape(x.shape + (1,) * (3 - x.ndim)).transpose(order)


class Preconditioner(eqx.Module):
    """An approximate inverse of a `System`."""

    _multigrid: Multigrid | SplitMultigrid
    _lenses: "_Lenses | None"
    _scale: Array
    _order: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, system: System) -> None:
        leak = system.leak
        order = _lines_first(system)
        absent = 3 - system.leak.ndim
        if system.completions is not None:
            # The multigrid knows only neighbours, so it gets the diagonal, and the iteration makes up the rest.
            leak = add_at_cells(
                leak, system.completions.cells, system.completions.conductances * (1 - system.completions.shares)
            )
        # On coarse levels, the leak of a cell with no links would drain its neighbours. So it is hidden from the
        # multigrid, which then returns such a cell's residual unchanged.
        alone = system.total_links() == 0
        self._scale, leak = jnp.where(alone & (leak > 0), leak, 1), jnp.where(alone, 0, leak)
        links = system.links + (jnp.zeros_like(leak),) * absent
        periodic = system.periodic + (False,) * absent
        equations = (
            _transposed(leak, order),
            [_transposed(links[a], order) for a in order],
            tuple(periodic[a] for a in order),
        )
        self._multigrid = Multigrid(*equations) if system.cut is None else SplitMultigrid(*equations, system.cut.slabs)
        self._order = order
        self._lenses = None if self._multigrid.is_exact else _Lenses(system)

    def __call__(self, r: Array) -> Array:
        back = [self._order.index(axis) for axis in range(3)]
        x = self._multigrid(_transposed(r, self._order)).transpose(back).reshape(r.shape) / self._scale
        return x if self._lenses is None else x + _LENS_WEIGHT * self._lenses(r)


class _Lenses(eqx.Module):
    """Bodies of rock that only weak links join to their surroundings.

    A coarse level may merge two of them across a thin seal. The multigrid then cannot see that one is too high and
    the other too low, so the iteration would be slow to mend that, or would stop with it unmended.
    """

    _bodies: Compartments | SplitCompartments
    _resistance: Array  # From each cell's lens to its surroundings; zero outside the lenses.
    _exist: Array

    def __init__(self, system: System) -> None:
        ratio = _WEAK_IN_FLOAT64 if system.leak.dtype == jnp.float64 else _WEAK_IN_FLOAT32
        least = ratio * functools.reduce(jnp.maximum, [link for link, _ in system.neighbours(system.leak)])

        def if_strong(conductance: Array, least: Array) -> Array:
            return jnp.where(conductance >= least, conductance, 0)

        links = tuple(
            if_strong(link, jnp.maximum(least, shifted(least, axis, 1, system.periodic[axis], system.cut)))
            for axis, link in enumerate(system.links)
        )
        inner = dataclasses.replace(system, leak=if_strong(system.leak, least), links=links)
        weak = dataclasses.replace(system, links=tuple(map(jnp.subtract, system.links, links)))
        outward = system.leak + weak.total_links()
        if system.completions is not None:
            cells, conductances = system.completions
            strong = if_strong(
                conductances, jnp.maximum(at_cells(least, cells), ratio * conductances.max(1, keepdims=True))
            )
            inner = dataclasses.replace(inner, completions=Completions(cells, strong))
            outward = add_at_cells(outward, cells, (conductances - strong) * (1 - system.completions.shares))
        self._bodies = compartments(inner)
        conductance = self._bodies.totals(outward)[0]
        self._resistance = jnp.where(conductance > 0, 1 / conductance, 0)
        self._exist = (weak.total_links().max() > 0) & (conductance.max() > 0)

    def __call__(self, r: Array) -> Array:
        """The rise of each lens that would balance its total inflow, if its surroundings stood still."""
        return lax.cond(self._exist, lambda: self._resistance * self._bodies.totals(r)[0], lambda: jnp.zeros_like(r))
