"""The planes on which a scene is drawn: a map, and a vertical section."""

import dataclasses
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._earth import EARTH_RADIUS, in_space, near_longitude
from .._exceptions import InputError
from ._fields import plain
from ._scene import Scene

_PIXELS = 300, 1200  # The fewest and the most along a side.
_PIXELS_PER_CELL = 4


class Plane(Protocol):
    def raster(self) -> tuple[np.ndarray, tuple[float, float, float, float]]:
        """The points at the centres of an image's pixels, by row and column; and the image's extent."""

    def place(self, points: np.ndarray) -> np.ndarray:
        """Where points appear."""

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Which of them are near enough to be shown."""

    def project(self, points: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """How each point's vectors of (north, east, down) appear."""

    def label(self, ax: Axes) -> None:
        """Name and orient the axes."""


@dataclasses.dataclass(frozen=True)
class Map:
    """At one value of the vertical coordinate. It shows the points within `reach` above and below."""

    scene: Scene
    level: float = 0.0
    reach: float = np.inf

    def raster(self) -> tuple[np.ndarray, tuple[float, float, float, float]]:
        _, north, east = self.scene.axes
        y, x = np.meshgrid(*(_pixels(x[0], x[-1], np.diff(x).min()) for x in (north, east)), indexing="ij")
        return np.stack([np.full_like(x, self.level), y, x], -1), (east[0], east[-1], north[0], north[-1])

    def place(self, points: np.ndarray) -> np.ndarray:
        return points[:, [2, 1]]

    def holds(self, points: np.ndarray) -> np.ndarray:
        return np.abs(points[:, 0] - self.level) <= self.reach

    def project(self, points: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return vectors[..., [1, 0]] / self.scene.scales(points)[:, None, [2, 1]]

    def label(self, ax: Axes) -> None:
        if self.scene.is_geographic:
            stretch = 1 / np.cos(np.radians(np.mean(ax.get_ylim())))
            ax.set(xlabel="longitude (°)", ylabel="latitude (°)", aspect=stretch)
        else:
            ax.set(xlabel=with_unit("x", self.scene), ylabel=with_unit("y", self.scene), aspect="equal")
        ax.ticklabel_format(useOffset=False, style="plain")
        ax.locator_params(nbins=5)


@dataclasses.dataclass(frozen=True)
class Section:
    """Under a straight line, or a great circle. It shows the points within `reach` on either side.

    Attributes:
        scene: What it cuts.
        origin: Where the distance along it is 0: as (0, north, east), or on a sphere as a unit vector.
        heading: The unit vector along it there.
        span: The distances at its ends.
        reach: In the scene's unit of length.
    """

    scene: Scene
    origin: np.ndarray
    heading: np.ndarray
    span: tuple[float, float]
    reach: float

    @classmethod
    def between(cls, scene: Scene, start: ArrayLike | None, end: ArrayLike | None, reach: float | None) -> "Section":
        """The ends are (latitude, longitude) or (x, y). By default it reaches a twentieth of its length."""
        if len(scene.dims) == 2:
            if start is not None or end is not None or reach is not None:
                raise InputError("A 2-D model is its own section, and takes no start, end or within.")
            span = tuple(scene.axes[2][[0, -1]]) if scene.model.data_vars else (-np.inf, np.inf)
            return cls(scene, np.zeros(3), np.array([0.0, 0.0, 1.0]), span, np.inf)
        first, last = _end(scene, "start", start), _end(scene, "end", end)
        if scene.is_geographic:
            first, last = in_space(np.array([first, last])) / EARTH_RADIUS
        heading = last - first * (first @ last if scene.is_geographic else 1)
        if (size := float(np.linalg.norm(heading))) < 1e-12:
            raise InputError(f"start and end must be two places, not {start} and {end}.")
        length = EARTH_RADIUS * np.arctan2(size, first @ last) if scene.is_geographic else size
        return cls(scene, first, heading / size, (0.0, length), length / 20 if reach is None else reach)

    def surface(self, distances: np.ndarray) -> np.ndarray:
        """The points on the line, with a vertical coordinate of 0."""
        if not self.scene.is_geographic:
            return self.origin + distances[:, None] * self.heading
        angle = distances[:, None] / EARTH_RADIUS
        x, y, z = (self.origin * np.cos(angle) + self.heading * np.sin(angle)).T
        longitude = near_longitude(np.degrees(np.arctan2(y, x)), self.scene.meridian)
        return np.column_stack([0 * x, np.degrees(np.arctan2(z, np.hypot(x, y))), longitude])

    def raster(self) -> tuple[np.ndarray, tuple[float, float, float, float]]:
        vertical, *level = self.scene.axes
        scales = self.scene.scales(self.surface(np.zeros(1)))[0, 1:]
        finest = min(np.diff(x).min() * scale for x, scale in zip(level, scales) if len(x) > 1)
        rows = _pixels(vertical[0], vertical[-1], np.diff(vertical).min())
        points = self.surface(_pixels(*self.span, finest)) + rows[:, None, None] * np.array([1, 0, 0])
        return points, (*self.span, vertical[0], vertical[-1])

    def place(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack([self._along_and_off(points)[0], points[:, 0]])

    def holds(self, points: np.ndarray) -> np.ndarray:
        (along, off), (low, high) = self._along_and_off(points), self.span
        slack = 1e-9 * (high - low)  # An end may be a station.
        return (np.abs(off) <= self.reach) & (along >= low - slack) & (along <= high + slack)

    def project(self, points: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        # Along a great circle the heading turns, so it is found at each point from a short step north and east.
        steps = 1e-3 * np.eye(3)[1:, None] / self.scene.scales(points)
        gains = np.column_stack([self._along_and_off(points + x)[0] - self._along_and_off(points)[0] for x in steps])
        heading = gains / np.linalg.norm(gains, axis=1, keepdims=True)
        return np.stack([np.vecdot(vectors[..., :2], heading[:, None]), self.scene.down * vectors[..., 2]], -1)

    def label(self, ax: Axes) -> None:
        across = "x" if len(self.scene.dims) == 2 else "distance"
        upward = "depth" if self.scene.is_geographic else "height"
        ax.set(xlabel=with_unit(across, self.scene), ylabel=with_unit(upward, self.scene), aspect="equal")
        ax.yaxis.set_inverted(self.scene.is_geographic)

    def _along_and_off(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        level = points * (0, 1, 1)
        if not self.scene.is_geographic:
            return (level - self.origin) @ self.heading, np.cross(level - self.origin, self.heading)[:, 0]
        up = in_space(level) / EARTH_RADIUS
        off = np.arcsin(np.clip(up @ np.cross(self.origin, self.heading), -1, 1))
        return EARTH_RADIUS * np.arctan2(up @ self.heading, up @ self.origin), EARTH_RADIUS * off


def with_unit(name: str, scene: Scene) -> str:
    return plain(f"{name} ({scene.unit})") if scene.unit else name


def _end(scene: Scene, name: str, given: ArrayLike | None) -> np.ndarray:
    try:
        first, second = np.asarray(given, float).reshape(2)
    except (TypeError, ValueError):
        first = second = np.nan
    if not np.isfinite(first + second) or (scene.is_geographic and abs(first) > 90):
        raise InputError(
            f"{name} must be {'(latitude, longitude)' if scene.is_geographic else '(x, y)'}, not {given!r}."
        )
    return np.array([0, first, second] if scene.is_geographic else [0, second, first])


def _pixels(low: float, high: float, finest: float) -> np.ndarray:
    """Their centres."""
    count = int(np.clip(_PIXELS_PER_CELL * (high - low) / finest, *_PIXELS))
    return low + (high - low) * (np.arange(count) + 0.5) / count
