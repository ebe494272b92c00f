"""Times in a 1-D Earth, solved on a section of depth and distance.

The map z = R ln(R / r), x = R Δ is conformal, so it turns a section of a sphere into a flat one of slowness s r / R.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates

from .. import eikonal
from ..grid import Grid

_MARGIN = 4  # cells


@dataclasses.dataclass(frozen=True)
class Section:
    """A flat grid of depth and distance, with a column of nodes at distance zero."""

    grid: Grid
    radius: float  # Of the Earth, or inf.

    @staticmethod
    def of(depths: Sequence[float], reach: float, spacing: tuple[float, float], radius: float) -> "Section":
        top, bottom = _flattened(depths, radius)
        rows = math.ceil((bottom - top) / spacing[0]) + 1
        shape = rows, math.ceil(reach / spacing[1]) + 2 * _MARGIN
        return Section(Grid(shape, ((bottom - top) / (rows - 1), spacing[1]), (top, -_MARGIN * spacing[1])), radius)

    @property
    def depths(self) -> np.ndarray:
        """The true ones of its rows."""
        z = self.grid.axes[0]
        return z if math.isinf(self.radius) else -self.radius * np.expm1(-z / self.radius)

    @property
    def stretch(self) -> np.ndarray:
        """Each row's flat slowness over its true one."""
        return 1 - self.depths / self.radius

    def points(self, depth: ArrayLike, distance: ArrayLike = 0.0) -> np.ndarray:
        return np.stack(np.broadcast_arrays(_flattened(depth, self.radius), distance), -1)


@dataclasses.dataclass(frozen=True, eq=False)
class LayeredTimes:
    """From sources at some depths. It holds the mean slowness along the straight line, which is smooth."""

    section: Section
    levels: np.ndarray  # The sources' rising depths, between which times are interpolated.
    slowness: np.ndarray  # By wave, level, row and column.

    @staticmethod
    def of(section: Section, velocities: Sequence[np.ndarray], levels: np.ndarray) -> "LayeredTimes":
        """`velocities` has each wave's at the section's depths."""
        grid, sources, tables = section.grid, section.points(levels), []
        straight = np.hypot(grid.axes[0][:, None] - sources[:, :1, None], grid.axes[1])
        is_apart = straight > 1e-3 * min(grid.spacing)
        for velocity in velocities:
            slowness = np.broadcast_to((section.stretch / velocity)[:, None], grid.shape)
            solution = eikonal.solve(grid, slowness, sources, order=1)
            tables.append(np.where(is_apart, np.asarray(solution.times) / np.where(is_apart, straight, 1), slowness))
        return LayeredTimes(section, levels, np.array(tables))

    def between(self, level: ArrayLike, depth: ArrayLike, distance: ArrayLike, wave: ArrayLike = 0) -> np.ndarray:
        """From a source at the depth `level`, to a point at that depth and epicentral distance. They broadcast."""
        grid, start, end = self.section.grid, self.section.points(level), self.section.points(depth, distance)
        row, column = np.moveaxis((end - grid.origin) / grid.spacing, -1, 0)
        index = np.broadcast_arrays(wave, np.interp(level, self.levels, range(len(self.levels))), row, column)  # type: ignore[arg-type]
        return np.linalg.norm(end - start, axis=-1) * map_coordinates(self.slowness, index, order=1, mode="nearest")


def _flattened(depth: ArrayLike, radius: float) -> np.ndarray:
    depth = np.asarray(depth, float)
    return depth if math.isinf(radius) else -radius * np.log1p(-depth / radius)
