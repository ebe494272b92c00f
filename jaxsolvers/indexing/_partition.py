"""A vector shared out between devices, each of which also keeps copies of some of the others' entries: ghosts."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from .._devices import checked_devices
from .._exceptions import InputError
from ._copies import gather, scatter_add, scatter_set
from ._halos import AXIS
from ._indices import as_slots, refuse_wrapping

_MOST_ROUNDS = 6  # Beyond this many messages, one after another, a single exchange between all pairs is used.


class Partition(eqx.Module):
    """Which rank owns each entry of a vector, and which ranks keep ghosts of it. It is a pytree.

    A distributed vector has the shape `(*partition.shape, *components)`, with one row on each device. A row holds its
    rank's owned entries, then its ghosts, then padding up to the length of the longest.

    Args:
        sizes: How many entries each rank owns. The ranges follow each other from 0, and may be unequal or empty.
        ghosts: For each rank, the entries that it reads. Repeats, and those that it owns, are dropped.
        devices: One for each rank. By default, the first of `jax.devices()`.

    Attributes:
        ranges: Each rank's owned entries.
        ghosts: Each rank's ghosts, in rising order.
        shape: The number of ranks, and the length of a row.
        sharding: How a distributed vector is stored. Its `mesh` and `spec` are what `jax.shard_map` needs.
    """

    ranges: tuple[range, ...] = eqx.field(static=True)
    ghosts: tuple[np.ndarray, ...]
    shape: tuple[int, int] = eqx.field(static=True)
    sharding: NamedSharding = eqx.field(static=True)
    # A rank's messages lie end to end. These give each number's place in the row of its sender and of its receiver.
    _sent: Array
    _received: Array
    # How many ranks further on each message goes, and its length. None stands for one message to every rank.
    _rounds: tuple[tuple[int | None, int], ...] = eqx.field(static=True)

    def __init__(
        self, sizes: Sequence[int], ghosts: Sequence[ArrayLike], *, devices: Sequence[jax.Device] | None = None
    ) -> None:
        counts = np.asarray(sizes)
        if counts.ndim != 1 or counts.dtype.kind not in "iu" or not counts.size or counts.min() < 0:
            raise InputError(f"sizes must list a whole number of entries for each rank, not {sizes!r}.")
        ranks, ends = len(counts), [0, *itertools.accumulate(counts.tolist())]
        if ends[-1] >= 2**31:
            raise InputError(f"sizes must add up to less than 2**31, not {ends[-1]}.")
        devices = checked_devices(jax.devices()[:ranks] if devices is None else devices)
        for name, given in ("ghosts", ghosts), ("devices", devices):
            if len(given) != ranks:
                raise InputError(f"sizes lists {ranks} ranks, but {name} lists {len(given)}.")
        self.ranges = tuple(itertools.starmap(range, itertools.pairwise(ends)))
        wanted = [np.unique(as_slots(np.asarray(g), ends[-1], True, f"ghosts[{r}]")) for r, g in enumerate(ghosts)]
        self.ghosts = tuple(g[(g < own.start) | (g >= own.stop)] for g, own in zip(wanted, self.ranges))
        self.shape = ranks, max(len(own) + len(g) for own, g in zip(self.ranges, self.ghosts))
        self.sharding = NamedSharding(Mesh(np.array(devices), (AXIS,)), PartitionSpec(AXIS))
        self._rounds, *tables = _plan_messages(self.ranges, self.ghosts, padding=self.shape[1])
        with jax.ensure_compile_time_eval():
            self._sent, self._received = jax.device_put(tables, self.sharding)

    def local_indices(self, rank: int, indices: ArrayLike) -> np.ndarray:
        """Where entries of the whole vector lie in a rank's row. Call this outside `jit`.

        Args:
            rank: Whose row, from 0.
            indices: Entries of the whole vector, of any shape.

        Returns:
            Their places in the row, with the same shape.

        Raises:
            InputError: If the rank neither owns an entry nor has it as a ghost.
        """
        if not isinstance(rank, int | np.integer) or not 0 <= rank < self.shape[0]:
            raise InputError(f"rank must be one of the {self.shape[0]} ranks, not {rank!r}.")
        own, ghosts = self.ranges[rank], np.asarray(self.ghosts[rank])
        entries = np.asarray(as_slots(np.asarray(indices), self.ranges[-1].stop, True))
        is_owned = (entries >= own.start) & (entries < own.stop)
        for stranger in entries[~is_owned & ~np.isin(entries, ghosts)][:1]:
            raise InputError(f"indices holds {stranger}, which rank {rank} neither owns nor has as a ghost.")
        return np.where(is_owned, entries - own.start, len(own) + np.searchsorted(ghosts, entries)).astype(np.int32)

    def distribute(self, vector: ArrayLike) -> Array:
        """Share a whole vector out between the devices.

        Args:
            vector: Shape `(sum(sizes), *components)`.

        Returns:
            A distributed vector, whose ghosts and padding are zero.

        Raises:
            InputError: If the shape is wrong.
        """
        xp: Any = jnp if isinstance(vector, Array) else np  # From the host, each device gets only its own row.
        whole = xp.asarray(vector)
        refuse_wrapping("vector", whole)
        if whole.shape[:1] != (self.ranges[-1].stop,):
            raise InputError(f"vector must have {self.ranges[-1].stop} entries, but its shape is {whole.shape}.")
        rest = [(0, 0)] * (whole.ndim - 1)
        rows = [xp.pad(whole[own.start : own.stop], [(0, self.shape[1] - len(own)), *rest]) for own in self.ranges]
        return jax.device_put(xp.stack(rows), self.sharding)

    def collect(self, distributed: ArrayLike) -> Array:
        """Join the owned entries into one whole vector.

        Args:
            distributed: Shape `(*partition.shape, *components)`.

        Returns:
            An array of shape `(sum(sizes), *components)`.

        Raises:
            InputError: If the shape is wrong.
        """
        rows = self._checked(distributed)
        return jnp.concatenate([rows[rank, : len(own)] for rank, own in enumerate(self.ranges)])

    def update_ghosts(self, distributed: ArrayLike) -> Array:
        """Overwrite every ghost with its owner's value. The transpose is `compress(..., "add")`.

        Args:
            distributed: Shape `(*partition.shape, *components)`.

        Returns:
            A new distributed vector.

        Raises:
            InputError: If the shape is wrong.
        """
        return _update(self, self._checked(distributed))

    def compress(self, distributed: ArrayLike, operation: Literal["add", "insert", "min", "max"] = "add") -> Array:
        """Combine every ghost with its owner's value, and then set the ghosts to zero.

        Args:
            distributed: Shape `(*partition.shape, *components)`.
            operation: `"min"` and `"max"` count every ghost, one left at zero too. `"insert"` keeps the owner's value.

        Returns:
            A new distributed vector.

        Raises:
            InputError: If the shape is wrong, or the operation is unknown or needs real numbers.
        """
        rows = self._checked(distributed)
        if operation not in ("add", "insert", "min", "max"):
            raise InputError(f"operation must be 'add', 'insert', 'min' or 'max', not {operation!r}.")
        if operation in ("min", "max") and jnp.iscomplexobj(rows):
            raise InputError(f"The operation {operation!r} needs real numbers, not {rows.dtype}.")
        return _compress(self, rows, operation)

    def _checked(self, distributed: ArrayLike) -> Array:
        rows = jnp.asarray(distributed)
        if rows.shape[:2] != self.shape:
            raise InputError(f"distributed must have a shape that starts with {self.shape}, not {rows.shape}.")
        return rows

    def _on_each_row(self, function: Callable[[Array, Array, Array], Array], rows: Array) -> Array:
        def on_device(*blocks: Array) -> Array:
            return function(*(block[0] for block in blocks))[None]

        mesh, spec = self.sharding.mesh, self.sharding.spec
        run = jax.shard_map(on_device, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
        return run(rows, self._sent, self._received) if self._rounds and rows.size else rows

    def _deliver(self, messages: Array, direction: int) -> Array:
        """Pass one rank's messages from owners to readers, or with `direction=-1` back."""
        ranks, ends = self.shape[0], np.cumsum([length for _, length in self._rounds])
        return jnp.concatenate(
            [
                lax.all_to_all(message, AXIS, 0, 0, tiled=True)
                if step is None
                else lax.ppermute(message, AXIS, [(r, (r + direction * step) % ranks) for r in range(ranks)])
                for (step, _), message in zip(self._rounds, jnp.split(messages, ends[:-1]))
            ]
        )


@jax.jit
def _update(partition: Partition, rows: Array) -> Array:
    def update(row: Array, sent: Array, received: Array) -> Array:
        return scatter_set(row, received, partition._deliver(gather(row, sent, check=False), 1), check=False)

    return partition._on_each_row(update, rows)


@functools.partial(jax.jit, static_argnames="operation")
def _compress(partition: Partition, rows: Array, operation: str) -> Array:
    def compress(row: Array, sent: Array, received: Array) -> Array:
        cleared = scatter_set(row, received, 0, check=False)
        if operation == "insert":
            return cleared
        copies = partition._deliver(gather(row, received, check=False), -1)
        if operation == "add":
            return scatter_add(cleared, sent, copies, check=False)
        return getattr(cleared.at[sent], operation)(copies, mode="drop")

    return partition._on_each_row(compress, rows)


def _plan_messages(
    ranges: Sequence[range], ghosts: Sequence[np.ndarray], padding: int
) -> tuple[tuple[tuple[int | None, int], ...], np.ndarray, np.ndarray]:
    """The rounds, and the tables of what is sent and received. Every rank's messages are padded to one length."""
    ranks = len(ranges)
    starts = [own.start for own in ranges] + [ranges[-1].stop]
    cuts = np.stack([np.searchsorted(g, starts) for g in ghosts])  # Sorted ghosts come from one owner after another.
    counts = np.diff(cuts)  # By reader and owner.
    pairs = np.argwhere(counts).tolist()
    longest: dict[int, int] = {}
    for reader, owner in pairs:
        step = (reader - owner) % ranks
        longest[step] = max(longest.get(step, 0), int(counts[reader, owner]))
    to_all, most = len(longest) > _MOST_ROUNDS, int(counts.max())
    rounds = ((None, ranks * most),) if to_all else tuple(longest.items())
    firsts = dict(zip(longest, itertools.accumulate(longest.values(), initial=0)))
    sent, received = np.full((2, ranks, sum(length for _, length in rounds)), padding, np.int32)
    for reader, owner in pairs:
        these, along = np.arange(*cuts[reader, owner : owner + 2]), np.arange(counts[reader, owner])
        leaves, arrives = (reader * most, owner * most) if to_all else (firsts[(reader - owner) % ranks],) * 2
        sent[owner, leaves + along] = ghosts[reader][these] - ranges[owner].start
        received[reader, arrives + along] = len(ranges[reader]) + these
    return rounds, sent, received
