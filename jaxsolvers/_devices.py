"""The mesh of devices over which sources are spread."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.sharding import Mesh

SOURCES = "sources"  # Its one axis.


def source_mesh(devices: Sequence[Any]) -> Mesh:
    """A solver and the inversion round it must use equal meshes, or JAX moves arrays between the two."""
    return Mesh(np.array(devices), (SOURCES,))
