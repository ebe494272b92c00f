"""A structured grid cut into slabs along one axis, one slab per device, and the halos that the slabs exchange.

    slabs = Slabs.of(devices, len(u), least=1, periodic=False)

    def second_difference(u):                            # Sees one slab.
        wide = slabs.exchange(u, 1, ends=lambda edge: jnp.pad(edge, 1, "edge"))
        return wide[2:] - 2 * u + wide[:-2]

    slabs.join(slabs.map(second_difference, slabs.spec(), slabs.spec())(slabs.split(u)))

Every slab stores `rows` rows. If the size does not divide, the rest is padding after the grid's last row, so the last
slab may be short, and devices after it hold only padding. What is computed there is dropped by `join`, but must be
finite for a gradient to be, and must be kept out of sums with `owned`.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .._devices import checked_devices

AXIS = "devices"  # The mesh's one axis, for collectives such as `lax.psum(x, AXIS)`.


@dataclasses.dataclass(frozen=True)
class Slabs:
    """How the `size` rows of one axis are shared out. It is hashable, so it can be a static argument of `jit`.

    In each method, `axis` is the position of the split axis in the array at hand.
    """

    devices: tuple[Any, ...]
    size: int
    rows: int
    least: int
    periodic: bool

    @classmethod
    def of(cls, devices: Sequence[Any], size: int, *, least: int = 1, periodic: bool = False) -> "Slabs":
        """Slabs of at least `least` rows, which is the widest halo. A grid too small for that uses fewer devices."""
        devices, least = checked_devices(devices), min(least, size)
        even = -(-size // len(devices))
        rows = next(rows for rows in itertools.count(even) if (size - 1) % rows + 1 >= least)
        return cls(devices, size, rows, least, periodic)

    @property
    def used(self) -> int:
        """How many devices hold some of the grid."""
        return -(-self.size // self.rows)

    @property
    def mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (AXIS,))

    # On whole arrays, under `jit`.

    def spec(self, axis: int = 0) -> PartitionSpec:
        """For `map`: an array that is split. One that every device holds whole has `PartitionSpec()`."""
        return PartitionSpec(*[None] * axis, AXIS)

    def spread(self, x: Array, axis: int = 0) -> Array:
        """`x` unchanged, but stored across the devices."""
        return lax.with_sharding_constraint(x, NamedSharding(self.mesh, self.spec(axis)))

    def split(self, x: Array, axis: int = 0, *, fill: float = 0) -> Array:
        """`x`, padded with `fill` to `rows` rows per device and stored across them."""
        extra = self.rows * len(self.devices) - x.shape[axis]
        padding = [(0, extra * (a == axis), 0) for a in range(x.ndim)]
        return self.spread(lax.pad(x, np.asarray(fill, x.dtype), padding), axis)

    def join(self, x: Array, axis: int = 0) -> Array:
        """The inverse of `split`. JAX copies a result of `jit` to every device if its size does not divide."""
        return lax.slice_in_dim(x, 0, self.size, axis=axis)

    def map(self, function: Callable[..., Any], in_specs: Any, out_specs: Any) -> Callable[..., Any]:
        """`function`, run on every device's slab of arrays from `split`."""
        return jax.shard_map(function, mesh=self.mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False)

    # On one slab, inside `map`.

    def first(self) -> Array:
        """The row of the grid at which this slab starts."""
        return lax.axis_index(AXIS) * np.int32(self.rows)

    def count(self) -> Array:
        """How many of this slab's rows are not padding."""
        return jnp.clip(self.size - self.first(), 0, self.rows)

    def owned(self, ndim: int = 1, axis: int = 0) -> Array:
        """The mask of those rows, shaped to broadcast over an array of `ndim` axes."""
        return lax.broadcasted_iota(np.int32, [self.rows if a == axis else 1 for a in range(ndim)], axis) < self.count()

    def send(self, x: Array, step: int) -> Array:
        """Pass `x` to the next slab (`step=1`) or the one before (-1). A slab that has no sender gets zeros."""
        pairs = [(r, (r + step) % self.used) for r in range(self.used) if self.periodic or 0 <= r + step < self.used]
        return lax.ppermute(x, AXIS, pairs) if pairs else jnp.zeros_like(x)

    def exchange(self, x: Array, width: int, axis: int = 0, *, ends: Callable[[Array], Array] | None = None) -> Array:
        """The slab with a halo of `width` rows on each side. In a short slab the halo follows the last owned row.

        Beyond an end that is not periodic the halo is zero, unless `ends` is given. That gets the `least` rows next
        to an end and returns them with `width` ghosts on both sides, as `boundaries.fill_ghosts` does.
        """
        if not 0 < width <= self.least:
            raise ValueError(f"A halo of {width} rows needs slabs at least as thick, but least is {self.least}.")
        even = self.size == self.rows * self.used
        count: Any = self.rows if even else jnp.maximum(self.count(), self.least)

        def bottom(rows: int) -> Array:
            return lax.slice_in_dim(x, 0, rows, axis=axis)

        def top(rows: int) -> Array:
            return lax.dynamic_slice_in_dim(x, count - rows, rows, axis)

        low, high = self.send(top(width), 1), self.send(bottom(width), -1)
        if ends is not None and not self.periodic:
            rank = lax.axis_index(AXIS)
            below = lax.slice_in_dim(ends(bottom(self.least)), 0, width, axis=axis)
            above = lax.slice_in_dim(ends(top(self.least)), width + self.least, None, axis=axis)
            low, high = jnp.where(rank == 0, below, low), jnp.where(rank >= self.used - 1, above, high)
        wide = jnp.concatenate([low, x, high], axis)
        return wide if even else lax.dynamic_update_slice_in_dim(wide, high, width + count, axis)
