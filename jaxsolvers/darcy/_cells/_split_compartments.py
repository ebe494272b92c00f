"""Sealed regions of a grid that is split between devices.

Every cell has a name, and a region's label is the highest name in it. Names are a device's own, except in the last
layer of each slab and in the wells. Those cells have higher names, which all devices share, and a region cannot reach
two slabs without holding one. So only the totals under shared labels pass between devices.
"""

import math

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import PartitionSpec

from ..._status import flat_indices
from ...indexing import gather, scatter_add, scatter_set
from ...indexing.internal import AXIS, Slabs
from ._compartments import Compartments, best_cells, is_unbroken
from ._cut import Cut
from ._layers import shift
from ._matrix import Completions, System


class SplitCompartments(eqx.Module):
    """As `Compartments`."""

    _labels: Array
    _highest: Array  # The highest name, which is the label of a closed box.
    _spanning: Array  # Whether any other region has a shared label.
    _none: int = eqx.field(static=True)  # The label of a cell in no sealed region.
    _slabs: Slabs = eqx.field(static=True)
    _axis: int = eqx.field(static=True)

    def __init__(self, system: System, cut: Cut) -> None:
        system, slabs, axis, shape = lax.stop_gradient(system), cut.slabs, cut.axis, system.leak.shape
        layer = math.prod(shape) // shape[axis]
        private = layer * slabs.rows
        in_wells = 0 if system.completions is None else system.completions.cells.size
        none = private + layer * slabs.used + in_wells

        def label(
            leak: Array, links: list[Array], completions: Completions | None, whole: Array, leaks: Array
        ) -> tuple:
            owned = slabs.owned(leak.ndim, axis)
            row = lax.broadcasted_iota(np.int32, leak.shape, axis)
            shared = private + layer * lax.axis_index(AXIS) + flat_indices((*shape[:axis], 1, *shape[axis + 1 :]))
            names = jnp.where(row == slabs.count() - 1, shared, flat_indices(leak.shape)).ravel()
            if completions is not None:
                completions = completions._replace(cells=_in_slab(completions.cells, shape, axis, slabs))
                in_order = none - in_wells + flat_indices(completions.cells.shape)
                names = scatter_set(names, completions.cells, in_order, check=False)
            names, highest = names.reshape(leak.shape), lax.pmax(names.max(), AXIS)

            def around(x: Array, a: int) -> list[Array]:
                if a != axis:
                    return [shift(x, a, step, system.periodic[a]) for step in (-1, 1)]
                wide = slabs.exchange(x, 1, axis)
                return [lax.slice_in_dim(wide, first, first + slabs.rows, axis=axis) for first in (0, 2)]

            joined = [(around(link, a)[0] > 0, link > 0) for a, link in enumerate(links)]

            def spread(state: tuple[Array, Array]) -> tuple[Array, Array]:
                new = old = state[0]
                for a, sides in enumerate(joined):
                    for is_joined, neighbour in zip(sides, around(old, a)):
                        new = jnp.maximum(new, jnp.where(is_joined, neighbour, 0))
                if completions is not None:
                    is_open = completions.conductances > 0
                    flat = new.ravel()
                    best = lax.pmax(
                        jnp.max(is_open * gather(flat, completions.cells, check=False), 1, keepdims=True), AXIS
                    )
                    new = flat.at[completions.cells].max(is_open * best, mode="drop").reshape(old.shape)
                # Taking the label's own label, where this device has it, lengthens the reach of each round.
                new = jnp.arange(none + 1, dtype=np.int32).at[names].set(new, unique_indices=True)[new]
                return new, _anywhere(new != old)

            start = jnp.where(~owned | jnp.where(whole, leaks, leak > 0), none, jnp.where(whole, highest, names))
            labels = lax.while_loop(lambda state: state[1], spread, (start, ~whole))[0]
            return labels, highest, _anywhere((labels >= private) & (labels < highest))

        split = slabs.spec(axis)
        kept = PartitionSpec()
        self._labels, self._highest, self._spanning = slabs.map(
            label, (split, split, kept, kept, kept), (split, kept, kept)
        )(
            slabs.split(system.leak, axis),
            [slabs.split(link, axis) for link in system.links],
            system.completions,
            is_unbroken(system),
            system.leak.max() > 0,
        )
        self._none, self._slabs, self._axis = none, slabs, axis

    def anchors(self, merit: Array) -> Array:
        """A mask of one cell in each region, which has the highest merit there."""
        return best_cells(merit, self._largest)

    def _largest(self, field: Array) -> Array:
        """Every cell's maximum over its region, of a field that is not negative; -1 outside the regions."""
        slabs, axis = self._slabs, self._axis

        def compare(labels: Array, values: Array, highest: Array, spanning: Array) -> Array:
            whole = labels == highest
            maxima = (
                jnp.zeros(self._none, values.dtype).at[jnp.where(whole, self._none, labels)].max(values, mode="drop")
            )
            shared = lax.cond(spanning, lambda x: lax.pmax(x, AXIS), lambda x: x, maxima[labels.size :])
            largest = jnp.concatenate([maxima[: labels.size], shared]).at[labels].get(mode="fill", fill_value=-1)
            return jnp.where(whole, lax.pmax(jnp.max(jnp.where(whole, values, 0)), AXIS), largest)

        split = slabs.spec(axis)
        kept = PartitionSpec()
        run = slabs.map(compare, (split, split, kept, kept), split)
        return slabs.join(run(self._labels, slabs.split(field, axis), self._highest, self._spanning), axis)

    def totals(self, *fields: Array) -> Array:
        """For each field, every cell's total over its region; zero outside the regions."""
        slabs, axis = self._slabs, self._axis

        def add_up(labels: Array, fields: list[Array], highest: Array, spanning: Array) -> Array:
            flat = labels.ravel()
            values = jnp.stack([field.ravel() for field in fields], 1)
            sums = scatter_add(jnp.zeros((self._none, len(fields)), values.dtype), flat, values, check=False)
            shared = lax.cond(spanning, _summed_by_column, lambda x: x, sums[labels.size :])
            totals = gather(jnp.concatenate([sums[: labels.size], shared]), flat, check=False)
            whole = (flat == highest)[:, None]
            totals = jnp.where(whole, lax.psum(jnp.sum(jnp.where(whole, values, 0), 0), AXIS), totals)
            return totals.T.reshape(len(fields), *labels.shape)

        split = slabs.spec(axis)
        kept = PartitionSpec()
        run = slabs.map(add_up, (split, split, kept, kept), slabs.spec(axis + 1))
        parts = [slabs.split(field, axis) for field in fields]
        return slabs.join(run(self._labels, parts, self._highest, self._spanning), axis + 1)


def compartments(system: System) -> Compartments | SplitCompartments:
    """The sealed regions of a system, on one device or on several."""
    return Compartments(system) if system.cut is None else SplitCompartments(system, system.cut)


def _summed_by_column(table: Array) -> Array:
    """The sum over the devices. A column is a layer for each, so several at once could rival a whole field."""
    return lax.map(lambda column: lax.psum(column, AXIS), table.T).T


def _anywhere(flags: Array) -> Array:
    return lax.pmax(flags.any().astype(np.int32), AXIS) > 0


def _in_slab(cells: Array, shape: tuple[int, ...], axis: int, slabs: Slabs) -> Array:
    """Flat indices of the grid as flat indices of this slab; past its end for the cells of other slabs."""
    after = math.prod(shape[axis + 1 :])
    before, rest = jnp.divmod(cells, shape[axis] * after)
    rest -= slabs.first() * after
    inside = (rest >= 0) & (rest < slabs.rows * after)
    return jnp.where(inside, before * slabs.rows * after + rest, np.iinfo(np.int32).max)
