"""The nodes of a grid, whole on one device or cut into slabs of rows over several.

Only the methods here look from one node to another. All other code is pointwise or a reduction, so it is the
same for any number of devices.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import PartitionSpec
from jax.typing import DTypeLike

from ...boundaries import Periodic, Wall, fill_ghosts
from ...grid import Grid
from ...indexing.internal import Slabs

T = TypeVar("T")
Offset = tuple[int, int]
Neighbours = dict[Offset, Array]  # A field, as seen at each of some offsets from every node.

_THINNEST_SLAB = 3  # The node on a face, and the two that its ghosts mirror.


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Sheet:
    """How fields are stored. Slabs may end in rows of padding, which `present` marks.

    On a periodic axis the last node repeats the first.
    """

    grid: Grid
    slabs: Slabs | None = None
    periodic: tuple[bool, bool] = (False, False)

    @classmethod
    def of(
        cls, grid: Grid, devices: Sequence[jax.Device] | None, periodic: tuple[bool, bool] = (False, False)
    ) -> "Sheet":
        if devices is None:
            return cls(grid, None, periodic)
        return cls(grid, Slabs.of(devices, grid.shape[0], least=_THINNEST_SLAB, periodic=periodic[0]), periodic)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a stored field."""
        return (
            self.grid.shape if self.slabs is None else (self.slabs.rows * len(self.slabs.devices), self.grid.shape[1])
        )

    def split(self, tree: T, fill: float = 0) -> T:
        """The tree with each array over the grid, or along its x axis, stored as fields are."""
        slabs, (nx, ny) = self.slabs, self.grid.shape
        if slabs is None:
            return tree
        return jax.tree.map(lambda x: slabs.split(x, fill=fill) if np.shape(x) in ((nx, ny), (nx, 1)) else x, tree)

    def join(self, field: Array) -> Array:
        """Stored fields, with any leading axes, without their padding."""
        return field if self.slabs is None else self.slabs.join(field, field.ndim - 2)

    def indices(self) -> tuple[Array, Array]:
        """Each node's row and column, shaped to broadcast."""
        rows = jnp.arange(self.shape[0], dtype=np.int32)
        columns = jnp.arange(self.shape[1], dtype=np.int32)
        return rows[:, None], columns[None, :]

    def present(self) -> Array:
        return self.indices()[0] < self.grid.shape[0]

    def neighbours(self, field: Array, offsets: Iterable[Offset]) -> Neighbours:
        """The field as seen at each offset from every node. Beyond a face lies its mirror or periodic image."""
        offsets = list(offsets)
        width = max(abs(step) for offset in offsets for step in offset)

        def with_ghosts(field: Array, axis: int) -> Array:
            face = Periodic() if self.periodic[axis] else Wall()
            return fill_ghosts(field, [face, None] if axis == 0 else [None, face], width=width, nodes=True)

        def shift(slab: Array) -> Neighbours:
            if self.slabs is None:
                tall = with_ghosts(slab, 0)
            elif self.periodic[0]:
                tall = _exchange_round_ring(self.slabs, slab, width)
            else:
                tall = self.slabs.exchange(slab, width, ends=lambda edge: with_ghosts(edge, 0))
            return windows(with_ghosts(tall, 1), width, offsets)

        return (
            shift(field) if self.slabs is None else self.slabs.map(shift, self.slabs.spec(), self.slabs.spec())(field)
        )

    def repeating(self, field: Array) -> Array:
        """The field with the first node's value at the last, on each periodic axis."""
        for axis, index in enumerate(self.indices()):
            if self.periodic[axis]:
                field = jnp.where(index == self.grid.shape[axis] - 1, lax.index_in_dim(field, 0, axis), field)
        return field

    def sample(self, field: Array, rows: Array, columns: Array) -> Array:
        """The values at a few nodes. Each device reads those that it holds."""
        slabs = self.slabs
        if slabs is None:
            return field[rows, columns]

        def read(slab: Array, rows: Array, columns: Array) -> Array:
            local = rows - slabs.first()
            return jnp.where((local >= 0) & (local < slabs.rows), slab[local, columns], 0)[None]

        whole = PartitionSpec()
        return slabs.map(read, (slabs.spec(), whole, whole), slabs.spec())(field, rows, columns).sum(0)


def _exchange_round_ring(slabs: Slabs, slab: Array, width: int) -> Array:
    """The slab with its halo. Where the ends of the grid meet, the halo skips the row that they both hold."""
    offsets = jnp.arange(-width, slabs.rows + width, dtype=np.int32)
    rows = slabs.first() + offsets
    skip = (rows >= slabs.size).astype(np.int32) - (rows < 0).astype(np.int32)
    return slabs.exchange(slab, width + 1)[offsets + skip + width + 1]


def windows(padded: Array, width: int, offsets: Iterable[Offset]) -> Neighbours:
    """The interior of a field that has `width` layers of ghosts, moved by each offset."""
    rows, columns = (count - width for count in padded.shape)
    return {(i, j): lax.slice(padded, (width + i, width + j), (rows + i, columns + j)) for i, j in offsets}


def coordinates(grid: Grid, nodes: tuple[Array, Array], dtype: DTypeLike) -> tuple[Array, Array]:
    """x and y of the nodes with these rows and columns, measured from the middle of the grid."""
    x, y = ((index.astype(dtype) - (n - 1) / 2) * h for index, n, h in zip(nodes, grid.shape, grid.spacing))
    return x, y
