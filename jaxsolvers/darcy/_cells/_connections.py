"""The faces and the wells through which cells exchange fluid, and the drops in potential across them.

Beside shale, the drop across a cell of sand can be below the rounding of the potential. So the drops are unknowns in
their own right, and flows are never computed from a potential that has been rounded.
"""

import functools
import operator
from collections.abc import Iterable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ._layers import layer, shift_in
from ._matrix import Completions, add_at_cells, at_cells


class OnFaces(NamedTuple):
    """Values on the faces across one axis. In one array they would outnumber the cells, and not split as those do."""

    first: Array  # On the box's low face.
    onward: Array  # On the face after each cell.

    def behind(self, axis: int) -> Array:
        """On the face before each cell."""
        return shift_in(self.first, self.onward, axis, 0)


class OnConnections(NamedTuple):
    """A value on every connection. Drops and flows count along each axis, and from a cell into a well.

    The two faces of a periodic axis are one connection, which is the high face.
    """

    faces: tuple[OnFaces, ...]
    wells: Array | None  # (well, cell)

    def plus(self, other: "OnConnections") -> "OnConnections":
        return jax.tree.map(operator.add, self, other)

    def times(self, other: "OnConnections") -> "OnConnections":
        return jax.tree.map(operator.mul, self, other)

    def total(self) -> Array:
        return functools.reduce(operator.add, [values.sum() for values in jax.tree.leaves(self)])


class Connections(eqx.Module):
    """The conductances between cells, and from cells to the box's faces and to wells."""

    conductances: OnConnections
    well_cells: Array | None
    by_rate: tuple[bool, ...] = eqx.field(static=True)
    periodic: tuple[bool, ...] = eqx.field(static=True)

    def drops(self, potential: Array) -> OnConnections:
        """The falls in potential, if it is zero outside the box and in wells of given pressure, and rates are zero."""
        faces = self._face_drops(potential)
        if (completions := self._completions) is None:
            return OnConnections(faces, None)
        wells = jnp.where(
            np.array(self.by_rate)[:, None], completions.drops(potential), at_cells(potential, completions.cells)
        )
        return OnConnections(faces, jnp.where(completions.conductances > 0, wells, 0))

    def flows(self, drops: OnConnections) -> OnConnections:
        return self.conductances.times(drops)

    def net_inflow(self, flows: OnConnections, *supplies: Array) -> Array:
        """What these flows and supplies leave in each cell. The flows' part is minus the transpose of `drops`.

        Flow that circulates in sand must cancel to well below its rounding, or it would swamp what the shale lets in.
        """
        terms = list(supplies)
        for axis, flow in enumerate(self.on_both_ends(flows)):
            terms += [flow.behind(axis), -flow.onward]
        total, rounding = _compensated_sum(terms)
        if (completions := self._completions) is not None:
            taken = jnp.where(completions.conductances > 0, flows.wells, 0)  # type: ignore[arg-type]
            returned = np.array(self.by_rate)[:, None] * completions.shares * taken.sum(1, keepdims=True)
            total = add_at_cells(total, completions.cells, returned - taken)
        return total + rounding

    def gross_flow(self, flows: OnConnections) -> Array:
        """The sum of the sizes of the flows into and out of each cell."""
        sizes = jax.tree.map(jnp.abs, flows)
        parts = [size.behind(axis) + size.onward for axis, size in enumerate(self.on_both_ends(sizes))]
        total = functools.reduce(operator.add, parts)
        return total if self.well_cells is None else add_at_cells(total, self.well_cells, sizes.wells)

    def exchange(self, flows: OnConnections, cells: Array) -> Array:
        """The sum of the sizes of the flows between a mask's cells and everything else."""
        onward = flows.faces[0].onward
        # A potential that is uniform in those cells has a drop only on their border.
        border = self._face_drops(jnp.where(cells, jnp.ones_like(onward), 0))
        crossing = OnConnections(jax.tree.map(operator.mul, border, flows.faces), flows.wells)
        return jax.tree.map(jnp.abs, crossing).total()

    def on_both_ends(self, values: OnConnections) -> list[OnFaces]:
        """The values on the faces, with that of a periodic axis's high face repeated on its low one."""
        return [
            OnFaces(layer(faces.onward, axis, 1), faces.onward) if self.periodic[axis] else faces
            for axis, faces in enumerate(values.faces)
        ]

    def _face_drops(self, potential: Array) -> tuple[OnFaces, ...]:
        faces = []
        for axis, ring in enumerate(self.periodic):
            first = layer(potential, axis, 0)
            zero = jnp.zeros_like(first)
            ahead = shift_in(first if ring else zero, potential, axis, 1)
            faces.append(OnFaces(zero if ring else -first, potential - ahead))
        return tuple(faces)

    @property
    def _completions(self) -> Completions | None:
        wells = self.conductances.wells
        return None if self.well_cells is None or wells is None else Completions(self.well_cells, wells)


def _compensated_sum(terms: Iterable[Array]) -> tuple[Array, Array]:
    """The rounded sum, and what rounding took from it, by Knuth's two-sum."""
    total, *rest = terms
    rounding = jnp.zeros_like(total)
    for term in rest:
        new = total + term
        taken_in = new - total
        rounding += (total - (new - taken_in)) + (term - taken_in)
        total = new
    return total, rounding
