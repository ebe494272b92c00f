"""Coordinates and distances: in a Cartesian box, or on the WGS84 ellipsoid."""

import abc
import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from .._earth import (
    EARTH_RADIUS,
    WGS84_ECCENTRICITY,
    WGS84_EQUATOR,
    central_longitude,
    epicentral_distance,
    km_per_unit,
    near_longitude,
)
from .._exceptions import InputError
from ..formats.internal import GEOGRAPHIC
from ..grid import Grid, SphericalGrid

AnyGrid = Grid | SphericalGrid
Mapping = Callable[[np.ndarray], np.ndarray]

_WIDEST_DEGREES = 40


@dataclasses.dataclass(frozen=True)
class Chart:
    """A grid as the solver gets it, with the maps of points to it and back."""

    grid: AnyGrid
    forward: Mapping
    back: Mapping
    scales: Mapping  # The length of a unit step in each of its coordinates.


class Frame(abc.ABC):
    """Points are arrays whose last axis holds the coordinates that the picks name."""

    axes: tuple[str, ...]
    vertical: int
    down: int  # 1 if the vertical coordinate is a depth, and -1 if it is a height.
    compass: np.ndarray  # The matrix from lengths along the axes to (down, north, east).
    east_north: list[int]  # The horizontal axes, in that order. A line has only the first.
    grid_type: type
    radius: float

    @staticmethod
    def of(axes: tuple[str, ...]) -> "Frame":
        return Geographic() if axes == GEOGRAPHIC else Cartesian(axes)

    @property
    def horizontal(self) -> list[int]:
        return [axis for axis in range(len(self.axes)) if axis != self.vertical]

    def depth(self, points: np.ndarray) -> np.ndarray:
        """Below sea level, or below a height of zero."""
        return self.down * points[..., self.vertical]

    def distance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """In a straight line."""
        return np.linalg.norm(self.in_space(a) - self.in_space(b), axis=-1)

    def epicentral_distance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Along sea level."""
        level = np.arange(len(self.axes)) != self.vertical
        chord = self.distance(a * level, b * level)
        return chord / np.sinc(np.arcsin(np.minimum(chord / (2 * self.radius), 1)) / np.pi)

    def surrounds(self, sensors: np.ndarray) -> bool:
        """Whether these stand round the rock, as in a mine, and not only on top of it."""
        centre = self.centre(sensors)
        extent = np.ptp(self.near(sensors, centre), axis=0) * self.scales(centre)
        return bool(extent[self.vertical] > 0.3 * extent[self.horizontal].max())

    def columns(self, grid: AnyGrid) -> np.ndarray:
        """A point of each, with the grid's axes and one node along the vertical."""
        axes = (x[:1] if axis == self.vertical else x for axis, x in enumerate(grid.axes))
        return np.stack(np.meshgrid(*axes, indexing="ij"), -1)

    def in_columns(self, grid: AnyGrid, points: np.ndarray) -> np.ndarray:
        """The points' fractional indices among those, with shape `(axes, points)`."""
        points = self.near(points, np.array([x.mean() for x in grid.axes]))
        indices = np.array([np.interp(along, x, np.arange(len(x))) for along, x in zip(points.T, grid.axes)])
        indices[self.vertical] = 0
        return indices

    def halfway(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Along the shortest path at sea level."""
        return (a + b) / 2

    def path_length(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Of the shortest path on the map of `on_map`."""
        return self.epicentral_distance(a, b)

    @abc.abstractmethod
    def on_map(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(East, north) on a map that keeps angles, and the true length of its unit at each point."""

    @abc.abstractmethod
    def in_space(self, points: np.ndarray) -> np.ndarray:
        """Cartesian coordinates."""

    @abc.abstractmethod
    def scales(self, points: np.ndarray) -> np.ndarray:
        """The length of a unit step in each coordinate."""

    @abc.abstractmethod
    def near(self, points: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """The same places, with no turn of longitude between them and the centre."""

    @abc.abstractmethod
    def centre(self, points: np.ndarray) -> np.ndarray:
        """A point in their middle."""

    @abc.abstractmethod
    def check_extent(self, low: np.ndarray, high: np.ndarray) -> None:
        """Refuse a box that no grid can hold."""

    @abc.abstractmethod
    def grid(self, axes: Sequence[np.ndarray]) -> AnyGrid:
        """With nodes at these coordinates."""

    @abc.abstractmethod
    def chart(self, grid: AnyGrid) -> Chart:
        """The solver's grid, on which distances are true and coordinates have few enough digits for float32."""


class Cartesian(Frame):
    """(x, z) or (x, y, z), with x to the east, y to the north and z up."""

    down, grid_type, radius = -1, Grid, np.inf

    def __init__(self, axes: tuple[str, ...]) -> None:
        self.axes, self.vertical = axes, len(axes) - 1
        self.compass = np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]])[:, ["xyz".index(name) for name in axes]]
        self.east_north = self.horizontal

    def on_map(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return points[..., :2] * [1, len(self.axes) > 2], np.ones(points.shape[:-1])

    def in_space(self, points: np.ndarray) -> np.ndarray:
        return points

    def scales(self, points: np.ndarray) -> np.ndarray:
        return np.ones(points.shape)

    def near(self, points: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return points

    def centre(self, points: np.ndarray) -> np.ndarray:
        return points.mean(0)

    def check_extent(self, low: np.ndarray, high: np.ndarray) -> None:
        """Any box will do."""

    def grid(self, axes: Sequence[np.ndarray]) -> AnyGrid:
        if not all(map(is_even, axes)):
            return Grid.from_axes(*axes)
        return Grid([len(x) for x in axes], [_step(x) for x in axes], [x[0] for x in axes])

    def chart(self, grid: AnyGrid) -> Chart:
        origin = np.array([x[0] for x in grid.axes])
        shifted = self.grid([x - x[0] for x in grid.axes])
        return Chart(shifted, lambda points: points - origin, lambda points: points + origin, self.scales)


class Geographic(Frame):
    """Depth in km, and WGS84's latitude and longitude in degrees."""

    axes, vertical, down, compass, grid_type, radius = GEOGRAPHIC, 0, 1, np.eye(3), SphericalGrid, EARTH_RADIUS
    east_north = [2, 1]  # noqa: RUF012

    def halfway(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        x, y, z = np.moveaxis(self.in_space(a) + self.in_space(b), -1, 0)
        angles = np.degrees([np.arctan2(z, np.hypot(x, y) * (1 - WGS84_ECCENTRICITY**2)), np.arctan2(y, x)])
        return self.near(np.stack([a[..., 0], *angles], -1), a)

    def path_length(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return epicentral_distance(a, b)

    def on_map(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mercator's, of the sphere on which files of surface waves turn their speeds into times."""
        latitude, longitude = np.radians(points[..., 1]), np.radians(points[..., 2])
        return EARTH_RADIUS * np.stack([longitude, np.arctanh(np.sin(latitude))], -1), np.cos(latitude)

    def in_space(self, points: np.ndarray) -> np.ndarray:
        latitude, longitude = np.radians(points[..., 1]), np.radians(points[..., 2])
        across = _radii(latitude)[1]
        ring = (across - points[..., 0]) * np.cos(latitude)
        up = (across * (1 - WGS84_ECCENTRICITY**2) - points[..., 0]) * np.sin(latitude)
        return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), up], -1)

    def scales(self, points: np.ndarray) -> np.ndarray:
        latitude = np.radians(points[..., 1])
        north, east = (np.radians(radius - points[..., 0]) for radius in _radii(latitude))
        return np.stack([np.ones_like(north), north, east * np.cos(latitude)], -1)

    def near(self, points: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return np.concatenate([points[..., :2], near_longitude(points[..., 2:], centre[..., 2:])], -1)

    def centre(self, points: np.ndarray) -> np.ndarray:
        return np.append(points[:, :2].mean(0), central_longitude(points[:, 2]))

    def check_extent(self, low: np.ndarray, high: np.ndarray) -> None:
        if (high - low)[1:].max() > _WIDEST_DEGREES or max(-low[1], high[1]) > 85:
            raise InputError(
                f"The sources and stations span latitudes {low[1]:g} to {high[1]:g} and longitudes {low[2]:g} to "
                f"{high[2]:g}. One grid is limited to {_WIDEST_DEGREES}° and must avoid the poles: select the picks."
            )

    def grid(self, axes: Sequence[np.ndarray]) -> AnyGrid:
        if not all(map(is_even, axes)):
            return SphericalGrid.from_axes(*axes)
        return SphericalGrid([len(x) for x in axes], *((x[0], x[-1]) for x in axes))

    def chart(self, grid: AnyGrid) -> Chart:
        """Gauss's conformal map of the ellipsoid onto the solver's sphere.

        Its scale is 1, and stationary, at the grid's middle latitude. It is 0.05 % off at 20° from there.
        """
        middle = np.array([(x[0] + x[-1]) / 2 for x in grid.axes])
        latitude = np.radians(middle[1])
        across = _radii(latitude)[1]
        image = np.arctan(EARTH_RADIUS / across * np.tan(latitude))
        stretch = across * np.cos(latitude) / (EARTH_RADIUS * np.cos(image))
        offset = np.arctanh(np.sin(image)) - stretch * (np.arctanh(np.sin(latitude)) - _flattening_term(latitude))

        def forward(points: np.ndarray) -> np.ndarray:
            depth, north, east = np.moveaxis(self.near(points, middle), -1, 0)
            isometric = np.arctanh(np.sin(np.radians(north))) - _flattening_term(np.radians(north))
            north = np.degrees(np.arcsin(np.tanh(offset + stretch * isometric)))
            return np.stack([depth, north, stretch * (east - middle[2])], -1)

        def back(points: np.ndarray) -> np.ndarray:
            depth, north, east = np.moveaxis(points, -1, 0)
            north = np.radians(north)
            isometric = (np.arctanh(np.sin(north)) - offset) / stretch
            for _ in range(5):  # Each gains two digits.
                north = np.arcsin(np.tanh(isometric + _flattening_term(north)))
            return np.stack([depth, np.degrees(north), middle[2] + east / stretch], -1)

        axes = []
        for axis, x in enumerate(grid.axes):
            mapped = forward(np.where(np.arange(3) == axis, x[:, None], middle))[:, axis]
            # An even axis stays so, which moves its nodes by a small part of a cell and its points not at all.
            axes.append(np.linspace(mapped[0], mapped[-1], len(x)) if is_even(x) else mapped)
        return Chart(self.grid(axes), forward, back, km_per_unit)


def is_even(axis: np.ndarray) -> bool:
    return bool(np.ptp(np.diff(axis)) <= 1e-6 * _step(axis))


def _step(axis: np.ndarray) -> float:
    """Rounded, so that surveys in different places can share a compiled solver."""
    return float(f"{(axis[-1] - axis[0]) / (len(axis) - 1):.12g}")


def _radii(latitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of curvature, along the meridian and across it."""
    squeeze = 1 - (WGS84_ECCENTRICITY * np.sin(latitude)) ** 2
    across = WGS84_EQUATOR / np.sqrt(squeeze)
    return across * (1 - WGS84_ECCENTRICITY**2) / squeeze, across


def _flattening_term(latitude: np.ndarray) -> np.ndarray:
    """What the ellipsoid's isometric latitude lacks of a sphere's."""
    return WGS84_ECCENTRICITY * np.arctanh(WGS84_ECCENTRICITY * np.sin(latitude))
