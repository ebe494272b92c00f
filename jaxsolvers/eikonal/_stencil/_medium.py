"""The medium and the point sources, as the solver holds them."""

from typing import NamedTuple

from jax import Array

from .._metrics._geometry import Geometry, Vector
from .._metrics._tensor import Tensor
from ._upwind import Anisotropy, total


class Medium(NamedTuple):
    """Stacks of volumes: one volume for all sources, or one each."""

    slowness: Array  # Scaled to at most about 1, and 0 in the air.
    anisotropy: Anisotropy | Tensor | None = None
    given: Array | None = None  # Positive times to start from in place of a point source, and 0 where there are none.
    latest: Array | None = None  # In place of `given`: times which hold only where no wave arrives sooner.


class Source(NamedTuple):
    """Point sources, with the medium at each."""

    position: Vector  # In fractional node indices.
    slowness: Array
    anisotropy: Anisotropy | Tensor | None
    full_nearness: Array  # See `_seeding`.
    graded: Vector | None = None  # The position as coordinates, where those are not node indices.

    @property
    def coordinates(self) -> Vector:
        return self.graded or self.position


def squared_distance(geometry: Geometry, index: Vector, source: Source) -> Array:
    """The time from the source, squared, in a uniform medium of unit slowness and the source's anisotropy."""
    return squared_time(geometry, geometry.offset(index, source.coordinates), source.anisotropy)


def squared_time(geometry: Geometry, offset: Vector, anisotropy: Anisotropy | Tensor | None) -> Array:
    """To cross this offset, at unit slowness."""
    if anisotropy is None:
        return total(x * x for x in offset)
    if isinstance(anisotropy, Tensor):
        return anisotropy.squared_time(offset)
    xi, eta, zeta = anisotropy
    east, north = offset[geometry.east], offset[geometry.north]
    level = (1 - 2 * xi) * east * east + (1 + 2 * xi) * north * north - 4 * eta * east * north
    vertical = [x * x / (1 + 2 * zeta) for a, x in enumerate(offset) if a not in (geometry.east, geometry.north)]
    return total([level * (1 / (1 - 4 * (xi * xi + eta * eta))), *vertical])
