"""The order of the eight sweeps.

Values have shape `(nodes, sources)`. A plane's nodes lie far apart in memory, but with the sources innermost each of
them is still a contiguous read.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._backend import Engine
from .._metrics._geometry import Vector
from .._stencil._upwind import total
from .._tiles._tiling import strides
from ._stencil import Hop

# The new values at some nodes, from a reader like `_iteration._Gathered`, all the values, and the rule's inputs.
Rule = Callable[[Any, Any, Any], Array]

_STEPS_PER_PLANE_ON_CPU = 8  # A CPU pays for the padding of a short plane, and a GPU for each launch.


class Schedule(NamedTuple):
    """Step `s` updates the nodes `order[first[s]:][:length[s]]`, reflected on the axes whose bits `mirror[s]` sets."""

    order: Array
    first: Array
    length: Array
    mirror: Array


@dataclasses.dataclass(frozen=True)
class Planes:
    """One iteration: a sweep from each corner, over the inner planes i + j + k = constant and then over the faces."""

    shape: tuple[int, ...]
    mirror: int  # Of the first sweep. Bit 0 is the last axis.
    engine: Engine

    @property
    def width(self) -> int:
        """The most nodes in one step."""
        widest = int(self._plane_sizes().max())
        in_parts = self.engine == "xla" and jax.default_backend() == "cpu"
        return min(widest, max(32, widest // _STEPS_PER_PLANE_ON_CPU)) if in_parts else widest

    def schedule(self, backwards: bool) -> Schedule:
        shape, width, sizes = self.shape, self.width, self._plane_sizes().tolist()
        index = [lax.broadcasted_iota(jnp.int32, shape, axis) for axis in range(len(shape))]
        group = total(i - 1 for i in index)
        for axis, (i, count) in enumerate(zip(index, shape)):
            group = jnp.where((i == 0) | (i == count - 1), len(sizes), group)
            sizes.append(2 * math.prod(shape[:axis]) * math.prod(n - 2 for n in shape[axis + 1 :]))
        _, order = lax.sort_key_val(group.ravel(), jnp.arange(group.size, dtype=jnp.int32))
        steps = [
            (first, min(width, end - first), corner ^ self.mirror)
            for corner in range(2 ** len(shape))
            for size, end in zip(sizes, itertools.accumulate(sizes))
            for first in range(end - size, end, width)
        ]
        table = np.array(steps[::-1] if backwards else steps, np.int32)
        return Schedule(jnp.pad(order, (0, width)), *map(jnp.asarray, table.T))

    def locate(self, listed: Array, mirror: Array) -> tuple[Vector, Array]:
        """The indices and the numbers of the nodes that a step lists."""
        index = []
        for axis, (count, stride) in enumerate(zip(self.shape, strides(self.shape))):
            i = lax.rem(lax.div(listed, np.int32(stride)), np.int32(count))
            index.append(i + ((mirror >> (len(self.shape) - 1 - axis)) & 1) * (count - 1 - 2 * i))
        return index, total(i * stride for i, stride in zip(index, strides(self.shape)))

    def neighbour(self, index: Vector, node: Array, hop: Hop) -> tuple[Array, Array]:
        """Its number, and whether it is in the grid."""
        axis, nodes = hop
        beyond = index[axis] + nodes
        return node + nodes * strides(self.shape)[axis], (beyond >= 0) & (beyond < self.shape[axis])

    def _plane_sizes(self) -> np.ndarray:
        return functools.reduce(np.convolve, [np.ones(count - 2, int) for count in self.shape])
