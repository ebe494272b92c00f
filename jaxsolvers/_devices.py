"""The devices that a user gives, and their mesh when sources are spread."""

from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh

from ._exceptions import InputError

SOURCES = "sources"  # That mesh's one axis.


def checked_devices(devices: Sequence[jax.Device]) -> tuple[jax.Device, ...]:
    """The user's `devices`, as a tuple."""
    if not isinstance(devices, list | tuple | np.ndarray) or not all(isinstance(d, jax.Device) for d in devices):
        raise InputError(f"devices must be a list of JAX devices, such as jax.devices(), not {devices!r}.")
    if len(devices) == 0 or len(set(devices)) < len(devices):
        raise InputError("devices must not be empty, or list a device twice.")
    return tuple(devices)


def source_mesh(devices: Sequence[jax.Device]) -> Mesh:
    """A solver and the inversion round it must use equal meshes, or JAX moves arrays between the two."""
    return Mesh(np.array(devices), (SOURCES,))
