"""Levels of tiles: the order in which a fixed point on a grid is relaxed.

The grid is cut into small tiles. At each level, every tile in the queue is relaxed until it stops changing, and
the neighbours that it activates join the queue for the next, unless they wait for others (see `_scheduler`). Tiles are
coloured like a chessboard and the levels alternate colours, so tiles of one level share no face: there are no races,
and the result is repeatable.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..._backend import Engine as EngineName
from .._metrics._grading import Grading, Vector

MOST_PASSES = 1000  # Per visit. Only a last digit that flips back and forth ever gets there.


class Update(Protocol):
    """A local update. Engines may mirror a tile: `heading` is then -1 on that axis, and "below" means behind."""

    def prepare(self, index: Vector, fields: Any, couplings: Sequence[Vector], source: Any, heading: Vector) -> Any:
        """A node's constants, from its fields, and from each coupling behind it and ahead of it."""

    def update(self, now: Array, below: Vector, above: Vector, node: Any) -> Array:
        """The node's next value."""

    def moved(self, old: Array, new: Array, node: Any) -> Array:
        """Whether a change is large enough to pass on."""

    def may_improve(self, below: Vector, above: Vector, node: Any) -> Array | bool:
        """Whether a node that has just moved could move again, with the same neighbours."""

    def activates(
        self, axis: int, ahead: Any, value: Array, beyond: Array, index: Vector, source: Any, node: Any
    ) -> Array:
        """Whether the neighbour `ahead`, or else behind, which holds `beyond`, could depend on this node."""


class Shortcut(Update, Protocol):
    """A cheaper update. It holds for a tile if no value there or in the halo, old or new, tops any ceiling."""

    def ceiling(self, node: Any) -> Array: ...

    def height(self, value: Array) -> Array: ...


class Rule(Update, Protocol):
    """The update whose fixed point is sought. It is a pytree of host numbers."""

    @property
    def outside(self) -> float:
        """The value beyond the grid."""

    @property
    def shortcut(self) -> Shortcut | None: ...

    @property
    def grading(self) -> Grading | None:
        """What the indices that it is given must be made with."""

    def registers(self, fields: Any) -> int:
        """How many a GPU's lane should have in float32. With fewer, more warps run at once, but values spill."""

    def couplings(self, fields: Any) -> Sequence[Any]:
        """Per axis, a field that a node also reads at its two neighbours along that axis. Or none at all."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Tiling:
    """A grid cut into tiles. Tiles are numbered in C order, source by source; the last ones may overhang."""

    shape: tuple[int, ...]
    tile: tuple[int, ...] = dataclasses.field(metadata={"static": True})
    counts: tuple[int, ...]

    @staticmethod
    def of(shape: tuple[int, ...], tile: tuple[int, ...]) -> "Tiling":
        return Tiling(shape, tile, tuple(-(-n // side) for n, side in zip(shape, tile)))

    @property
    def overhangs(self) -> tuple[int, ...]:
        return tuple(-n % side for n, side in zip(self.shape, self.tile))

    @property
    def per_source(self) -> int:
        return math.prod(self.counts)

    def locate(self, number: Array) -> tuple[Array, list[Array]]:
        """A tile's source, and its place along each axis."""
        place = []
        for count in reversed(self.counts):
            place.append(lax.rem(number, jnp.int32(count)))
            number = lax.div(number, jnp.int32(count))
        return number, place[::-1]

    def colours(self) -> Array:
        return sum(jnp.indices(self.counts, jnp.int32, sparse=True), jnp.zeros((), jnp.int32))[None] % 2


def strides(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


class Relaxed(NamedTuple):
    """Per source: the values, and whether all came to rest."""

    values: Array
    converged: Array


class Engine(Protocol):
    """A way to run levels."""

    @property
    def name(self) -> EngineName: ...

    @property
    def tiling(self) -> Tiling: ...

    def for_shape(self, shape: tuple[int, ...]) -> "Engine":
        """The same engine on another grid."""

    def largest_by_tile(self, volumes: Array) -> Array:
        """The largest magnitude in each tile of a stack of volumes."""

    def run(
        self, rule: Rule, most_levels: int, start: Array, fields: Any, sources: Any, priority: Array, awake: Array
    ) -> Relaxed:
        """See `relax`."""


def relax(
    engine: Engine, rule: Rule, start: Array, fields: Any, sources: Any, priority: Array, awake: Array, most_levels: int
) -> Relaxed:
    """Relax a stack of volumes to the rule's fixed point.

    Args:
        start: The first values, one volume per source.
        fields: A pytree of stacks of volumes, each of one volume or one per source.
        sources: A pytree of arrays with one number per source.
        priority: Per source and tile. A tile is not visited until its neighbours with smaller values have had a turn.
        awake: Per source and tile, whether it needs a visit even if no neighbour moves.
        most_levels: When to give up.
    """

    @jax.custom_batching.custom_vmap
    def run(*arguments: Any) -> Relaxed:
        return engine.run(rule, most_levels, *arguments)

    @run.def_vmap
    def run_batch(size: int, batched: Any, *arguments: Any) -> tuple[Relaxed, Relaxed]:
        # A batch is only more sources. JAX's own rule for loops would copy every volume at every level.
        count = arguments[0].shape[batched[0]]
        if size * count * math.prod(engine.tiling.shape) >= 2**29:
            stacked = jax.tree.map(
                lambda x, b: x if b else jnp.broadcast_to(x, (size, *x.shape)), [*arguments], batched
            )
            return lax.map(lambda one: run(*one), stacked), Relaxed(True, True)  # type: ignore[arg-type]

        def merge(x: Array, is_batched: bool) -> Array:
            rest = x.shape[1 + is_batched :]
            return jnp.broadcast_to(x, (size, count, *rest)).reshape(size * count, *rest)

        merged = jax.tree.map(merge, [*arguments], batched)
        merged[1] = jax.tree.map(lambda x, b, m: x if not b and len(x) == 1 else m, arguments[1], batched[1], merged[1])
        result = jax.tree.map(lambda x: x.reshape(size, count, *x.shape[1:]), run(*merged))
        return result, Relaxed(True, True)  # type: ignore[arg-type]

    return run(start, fields, sources, priority, awake)
