"""The matrix of the equations for the potential."""

import functools
import math
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from ._cut import Cut, shifted


class Completions(NamedTuple):
    """Wells of given rate, each of which joins its cells through one unknown pressure. Arrays are (well, cell)."""

    cells: Array
    conductances: Array

    @property
    def shares(self) -> Array:
        total = self.conductances.sum(1, keepdims=True)
        return self.conductances / jnp.where(total > 0, total, 1)

    def drops(self, x: Array) -> Array:
        """The fall in potential from each cell to its well, when no well has a net rate."""
        at = at_cells(x, self.cells)
        # Counted from one of the well's cells, the mean is rounded as finely as the drops and not as the potentials.
        at -= jnp.take_along_axis(at, jnp.argmax(self.conductances, 1, keepdims=True), 1)
        return at - jnp.sum(self.shares * at, 1, keepdims=True)

    def outflow(self, x: Array) -> Array:
        """The flow that those drops drive."""
        return self.conductances * self.drops(x)


def at_cells(field: Array, cells: Array) -> Array:
    """The values in the cells of these flat indices. Flattening the field instead would move it between devices."""
    return field[jnp.unravel_index(cells, field.shape)]


def add_at_cells(field: Array, cells: Array, values: Array) -> Array:
    """`field`, with `values` added to the cells of these flat indices."""
    return field.at[jnp.unravel_index(cells, field.shape)].add(values)


class System(eqx.Module):
    """A symmetric matrix, as the net outflow that a potential drives from each cell.

    `links[axis]` joins each cell to the next, and its last layer to the first. `leak` joins a cell to zero potential.
    """

    leak: Array
    links: tuple[Array, ...]
    completions: Completions | None
    periodic: tuple[bool, ...] = eqx.field(static=True)
    line_axis: int = eqx.field(static=True)
    cut: Cut | None = eqx.field(static=True)

    def __call__(self, x: Array) -> Array:
        # Taking differences first keeps the small flows across a permeable region at a high potential.
        outflow = self.leak * x
        for link, neighbour in self.neighbours(x):
            outflow += link * (x - neighbour)
        return (
            outflow
            if self.completions is None
            else add_at_cells(outflow, self.completions.cells, self.completions.outflow(x))
        )

    def total_links(self) -> Array:
        """Each cell's conductance to all its neighbours."""
        return sum((link for link, _ in self.neighbours(self.leak)), jnp.zeros_like(self.leak))

    def weakest_links(self) -> Array:
        """Each cell's least conductance to a neighbour that it is joined to, or its leak if there is none."""
        links = [jnp.where(link > 0, link, jnp.inf) for link, _ in self.neighbours(self.leak)]
        weakest = functools.reduce(jnp.minimum, links)
        return jnp.where(weakest < jnp.inf, weakest, self.leak)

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
