"""Where the values of a field lie. Grids are static and hashable, so they pass through `jit` as constants."""

import dataclasses
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from ._arguments import shaped
from ._earth import EARTH_RADIUS
from ._exceptions import InputError

__all__ = ["Grid", "SphericalGrid"]

_UNEVEN = "This needs an evenly spaced grid, but the grid is uneven."


class _Lattice:
    """What both kinds of grid offer."""

    shape: tuple[int, ...]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of points."""
        return math.prod(self.shape)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Grid(_Lattice):
    """A Cartesian grid of 1 to 3 axes. Point `i` lies at `origin + i * spacing`, in any unit of length.

    For travel times the points are nodes; for flow they are the centres of cells. `from_axes` makes uneven nodes, and
    `from_edges` uneven cells.

    Args:
        shape: The number of points along each axis.
        spacing: A number, or one per axis.
        origin: The coordinates of the first point: a number, or one per axis.

    Raises:
        InputError: If a count or a spacing is not positive, or a value is not finite.
    """

    shape: tuple[int, ...]
    origin: tuple[float, ...]
    _steps: tuple[float | tuple[float, ...], ...]  # Per axis: the spacing, or every cell's width.
    _nodes: tuple[tuple[float, ...], ...] | None  # If they are graded, and so not the centres of their cells.

    def __init__(self, shape: int | Sequence[int], spacing: ArrayLike = 1.0, origin: ArrayLike = 0.0) -> None:
        counts = _counts(shape, least=1)
        steps = _numbers("spacing", spacing, len(counts))
        if min(steps) <= 0:
            raise InputError(f"spacing must be positive, not {spacing}.")
        vars(self).update(shape=counts, origin=_numbers("origin", origin, len(counts)), _steps=steps, _nodes=None)

    @classmethod
    def from_axes(cls, *axes: ArrayLike) -> "Grid":
        """The grid with nodes at given coordinates, whose spacing may vary.

        Travel times, priors and tomography take such a grid. For flow, whose points are cells' centres, see
        `from_edges`.

        Args:
            *axes: One rising array of coordinates for each axis.

        Raises:
            InputError: If an array does not rise, or has fewer than two values.
        """
        nodes = [_rising(f"axis {axis}", x) for axis, x in enumerate(axes)]
        grid = cls([x.size for x in nodes], [np.ptp(x) / (x.size - 1) for x in nodes], [x[0] for x in nodes])
        if not all(map(_is_even, axes)):
            widths = tuple(tuple(np.gradient(x).tolist()) for x in nodes)
            vars(grid).update(_steps=widths, _nodes=tuple(tuple(x.tolist()) for x in nodes))
        return grid

    @classmethod
    def from_edges(cls, *edges: ArrayLike) -> "Grid":
        """The grid of the centres of cells, whose widths may vary.

        Args:
            *edges: For each axis, the rising coordinates of the cells' edges: one more than there are cells.

        Raises:
            InputError: If an array does not rise, or has fewer than two values.
        """
        faces = [_rising(f"The edges of axis {axis}", x) for axis, x in enumerate(edges)]
        widths = [np.diff(x) for x in faces]
        grid = cls([w.size for w in widths], origin=[(x[0] + x[1]) / 2 for x in faces])
        steps = (float(w.mean()) if np.ptp(w) <= 1e-10 * w.mean() else tuple(w.tolist()) for w in widths)
        vars(grid).update(_steps=tuple(steps))
        return grid

    @property
    def is_uniform(self) -> bool:
        """Whether the points are evenly spaced along every axis."""
        return all(isinstance(step, float) for step in self._steps)

    @property
    def spacing(self) -> tuple[float, ...]:
        """The distance between points along each axis. An uneven grid has none, and raises."""
        if not self.is_uniform:
            raise InputError(_UNEVEN)
        return self._steps  # type: ignore[return-value]

    @property
    def widths(self) -> tuple[np.ndarray, ...]:
        """Per axis, the width of the cell round each point."""
        return tuple(np.broadcast_to(step, n) for step, n in zip(self._steps, self.shape))

    @property
    def edges(self) -> tuple[np.ndarray, ...]:
        """Per axis, the edges of the cells round the points."""
        if self._nodes:
            return tuple(x[0] - w[0] / 2 + np.append(0, np.cumsum(w)) for x, w in zip(self.axes, self.widths))
        return tuple(np.append(x - w / 2, x[-1] + w[-1] / 2) for x, w in zip(self.axes, self.widths))

    @property
    def axes(self) -> tuple[np.ndarray, ...]:
        """Per axis, the coordinates of the points."""
        if self._nodes:
            return tuple(map(np.array, self._nodes))
        return tuple(
            start + (np.arange(w.size) * step if isinstance(step, float) else np.cumsum(w) - (w + w[0]) / 2)
            for start, step, w in zip(self.origin, self._steps, self.widths)
        )

    def __repr__(self) -> str:
        if self.is_uniform:
            return f"Grid({self.shape}, spacing={self.spacing}, origin={self.origin})"
        return f"<uneven Grid of shape {self.shape}>"


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, init=False, repr=False)
class SphericalGrid(_Lattice):
    """Nodes evenly spaced in depth, latitude and longitude, in that axis order, on a sphere of radius 6371 km.

    Each range includes its ends. `from_axes` makes uneven nodes.

    Args:
        shape: The numbers of depths, latitudes and longitudes, each at least 2.
        depth: `(top, bottom)`, in km and positive down.
        latitude: `(south, north)`, in degrees, short of the poles.
        longitude: `(west, east)`, in degrees and in either convention. The box may cross 180°: `(179, -179)` is two
            degrees wide.

    Raises:
        InputError: If a range is empty, or leaves the Earth.
    """

    shape: tuple[int, ...]
    depth: tuple[float, ...]
    latitude: tuple[float, ...]
    longitude: tuple[float, ...]
    _nodes: tuple[tuple[float, ...], ...] | None  # If they are graded.

    def __init__(self, shape: Sequence[int], depth: ArrayLike, latitude: ArrayLike, longitude: ArrayLike) -> None:
        counts = _counts(shape, least=2)
        if len(counts) != 3:
            raise InputError(f"A spherical grid's shape counts depths, latitudes and longitudes, but it is {shape}.")
        top, bottom = _numbers("depth", depth, 2)
        south, north = _numbers("latitude", latitude, 2)
        west, east = _numbers("longitude", longitude, 2)
        if not top < bottom < EARTH_RADIUS:
            raise InputError(f"depth must be (top, bottom) in km, with top < bottom < {EARTH_RADIUS:g}, not {depth}.")
        if not -90 < south < north < 90:
            raise InputError(f"latitude must be (south, north), with -90 < south < north < 90, not {latitude}.")
        east += 360 * (east < west)
        if not 0 < east - west < 360:
            raise InputError(f"longitude must be (west, east), between 0 and 360 degrees apart, not {longitude}.")
        vars(self).update(
            shape=counts, depth=(top, bottom), latitude=(south, north), longitude=(west, east), _nodes=None
        )

    @classmethod
    def from_axes(cls, depth: ArrayLike, latitude: ArrayLike, longitude: ArrayLike) -> "SphericalGrid":
        """The grid with nodes at given rising coordinates, whose spacing may vary.

        Args:
            depth: In km, positive down.
            latitude: In degrees.
            longitude: In degrees. They may cross 180°.

        Raises:
            InputError: If an array does not rise, or has fewer than two values.
        """
        longitude = shaped("longitude", longitude)
        if longitude.ndim == 1:
            longitude = longitude + np.append(0, 360 * np.cumsum(np.diff(longitude) < -180)).astype(longitude.dtype)
        given = {"depth": depth, "latitude": latitude, "longitude": longitude}
        nodes = [_rising(name, x) for name, x in given.items()]
        grid = cls([x.size for x in nodes], *(x[[0, -1]] for x in nodes))
        if not all(map(_is_even, given.values())):
            vars(grid).update(_nodes=tuple(tuple(x.tolist()) for x in nodes))
        return grid

    @property
    def is_uniform(self) -> bool:
        """Whether the nodes are evenly spaced along every axis."""
        return self._nodes is None

    @property
    def origin(self) -> tuple[float, ...]:
        """The depth, latitude and longitude of the first node."""
        return self.depth[0], self.latitude[0], self.longitude[0]

    @property
    def spacing(self) -> tuple[float, ...]:
        """The steps in depth (km), latitude and longitude (degrees). An uneven grid has none, and raises."""
        if not self.is_uniform:
            raise InputError(_UNEVEN)
        ranges = self.depth, self.latitude, self.longitude
        return tuple((high - low) / (n - 1) for (low, high), n in zip(ranges, self.shape))

    @property
    def axes(self) -> tuple[np.ndarray, ...]:
        """The depths, latitudes and longitudes of the nodes."""
        if self._nodes:
            return tuple(map(np.array, self._nodes))
        ranges = self.depth, self.latitude, self.longitude
        return tuple(np.linspace(low, high, n) for (low, high), n in zip(ranges, self.shape))

    def __repr__(self) -> str:
        described = f"shape={self.shape}, depth={self.depth}, latitude={self.latitude}, longitude={self.longitude}"
        return f"SphericalGrid({described})" if self.is_uniform else f"<uneven SphericalGrid of {described}>"


def is_cell_centred(grid: Grid) -> bool:
    """Whether each point lies midway between its cell's edges, as flow needs. Graded nodes do not."""
    return grid._nodes is None


def axis_names(grid: Grid | SphericalGrid) -> tuple[str, ...]:
    return ("depth", "latitude", "longitude") if isinstance(grid, SphericalGrid) else ("x", "y", "z")[: grid.ndim]


def _rising(name: str, values: ArrayLike) -> np.ndarray:
    x = np.asarray(shaped(name, values), float)
    if x.ndim != 1 or x.size < 2 or not (np.isfinite(x).all() and (np.diff(x) > 0).all()):
        raise InputError(f"{name} must be two or more finite numbers in rising order.")
    return x


def _is_even(nodes: ArrayLike) -> bool:
    """But for the rounding of their own type."""
    rounding, x = np.finfo(np.result_type(np.asarray(nodes), np.float32)).eps, np.asarray(nodes, float)
    even, step = np.linspace(x[0], x[-1], x.size, retstep=True)
    return bool(np.abs(x - even).max() <= min(8 * rounding * np.abs(x).max(), 1e-3 * step))


def _counts(shape: Any, least: int) -> tuple[int, ...]:
    try:
        counts = tuple(operator.index(n) for n in np.atleast_1d(shape))
    except TypeError:
        counts = ()
    if not 1 <= len(counts) <= 3 or min(counts) < least:
        raise InputError(f"shape must be 1 to 3 whole numbers, each at least {least}, not {shape}.")
    return counts


def _numbers(name: str, value: ArrayLike, count: int) -> tuple[float, ...]:
    array = np.asarray(shaped(name, value), float)
    if array.shape not in ((), (count,)) or not np.isfinite(array).all():
        raise InputError(f"{name} must hold {count} finite numbers, not {value}.")
    return tuple(np.broadcast_to(array, count).tolist())
