"""An inversion over many devices and processes. Every process runs the same steps, so they must never disagree."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec

from .._devices import SOURCES, source_mesh

Devices = Sequence[Any] | None


def everywhere(devices: Sequence[Any]) -> NamedSharding:
    return NamedSharding(source_mesh(devices), PartitionSpec())


def spans_processes(devices: Devices) -> bool:
    return devices is not None and len({device.process_index for device in devices}) > 1


def placed(tree: Any, devices: Devices) -> Any:
    """A copy on each device, where results will be. A function is compiled anew if its arguments move."""
    if devices is None:
        return jax.device_put(tree)  # Unlike `jnp.asarray`, this compiles nothing.
    copies = everywhere(devices)

    def place(x: Any) -> jax.Array:
        if copies.is_fully_addressable or not getattr(x, "is_fully_addressable", True):
            return jax.device_put(x, copies)
        return jax.make_array_from_process_local_data(copies, np.asarray(jax.device_put(x)), np.shape(x))

    return jax.tree.map(place, tree)


def agreed(tree: Any, devices: Devices) -> Any:
    """The first device's values, and its derivatives, on all.

    A GPU's sums differ in their last digits from run to run. That could lead one process to take a step that the others
    reject, and each would then wait for ever.
    """
    if devices is None or not spans_processes(devices):
        return tree

    def first(x: jax.Array) -> jax.Array:
        return lax.psum(jnp.where(lax.axis_index(SOURCES) == 0, x, 0), SOURCES)

    whole = PartitionSpec()
    share = jax.shard_map(first, mesh=source_mesh(devices), in_specs=whole, out_specs=whole, check_vma=False)
    return jax.tree.map(share, tree)


def leads(devices: Devices) -> bool:
    """Whether this is the process that reads and writes checkpoints."""
    return not spans_processes(devices) or jax.process_index() == 0


def from_leader(content: bytes, devices: Devices) -> bytes:
    """The leader's bytes, since the others may not see its disk."""
    if not spans_processes(devices):
        return content
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(content))))
    mine = np.frombuffer(content if leads(devices) else bytes(size), np.uint8)
    return np.asarray(multihost_utils.broadcast_one_to_all(mine), np.uint8).tobytes() if size else b""
