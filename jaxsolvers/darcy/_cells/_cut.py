"""Along which axis the multigrid's lines run, and across which the grid is cut between devices."""

import dataclasses
from collections.abc import Sequence

import jax
from jax import Array, lax

from ...grid import Grid
from ...indexing.internal import Slabs
from ._layers import shift

_THICK_SLAB = 8  # Layers. A thinner slab cannot be halved three times.


@dataclasses.dataclass(frozen=True)
class Cut:
    """One axis of the grid, in slabs."""

    slabs: Slabs
    axis: int


def choose_axes(grid: Grid, periodic: tuple[bool, ...], devices: Sequence[jax.Device] | None) -> tuple[int, Cut | None]:
    """The axis of the lines, and a cut that leaves each line whole. If it takes the only axis, a line is one cell."""
    long = [axis for axis in range(grid.ndim) if grid.shape[axis] > 1] or [0]
    # On two axes either choice is robust, and the longer leaves fewer levels. On three, take the thinnest cells:
    # in bedded rock the coupling across the beds varies the most.
    merit = [-float(w.mean()) if len(long) == 3 else w.size for w in grid.widths]
    ranked = sorted(long, key=lambda axis: (not periodic[axis], merit[axis], axis), reverse=True)
    if devices is None:
        return ranked[0], None
    thick = [axis for axis in ranked[1:] if len(long) == 3 and grid.shape[axis] >= _THICK_SLAB * len(devices)]
    across = max(thick or long, key=lambda axis: (grid.shape[axis], axis != ranked[0], -axis))
    size = grid.shape[across]
    slabs = Slabs.of(devices, size, periodic=periodic[across] and size > 1)
    return next(axis for axis in (*ranked, 0, 1) if axis != across), Cut(slabs, across)


def spread(x: Array, cut: Cut | None) -> Array:
    """`x` unchanged, but stored across the devices if there is a cut."""
    return x if cut is None else cut.slabs.spread(x, cut.axis)


def shifted(x: Array, axis: int, step: int, periodic: bool, cut: Cut | None) -> Array:
    """`shift` by one cell, along an axis that may be cut. Round a ring, XLA sometimes gathers the whole array."""
    if cut is None or cut.axis != axis or not periodic:
        return shift(x, axis, step, periodic)
    slabs = cut.slabs

    def on_slab(x: Array) -> Array:
        return lax.slice_in_dim(slabs.exchange(x, 1, axis), 1 + step, 1 + step + slabs.rows, axis=axis)

    return slabs.join(slabs.map(on_slab, slabs.spec(axis), slabs.spec(axis))(slabs.split(x, axis)), axis)
