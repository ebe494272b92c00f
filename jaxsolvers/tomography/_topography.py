"""The ground's surface, from the heights of the sensors that stand on it. Points are (x, z) or (x, y, z)."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree

from ._survey import unique_rows

_STEEPEST = 1.5  # A sensor that lies more steeply than this under another is in a borehole.
_SUMMIT_BINS = 1024


def surface_through(sensors: np.ndarray) -> tuple[Callable[[np.ndarray], np.ndarray], bool]:
    """The height as a function of horizontal points, and whether sensors really trace a surface.

    In a survey between boreholes they do not, and the height is that of the highest sensor.
    """
    sensors = unique_rows(sensors)[0]
    buried, above_another = _stacking(sensors)
    if np.count_nonzero(~buried & ~above_another) < 2:
        return lambda points: np.full(points.shape[:-1], sensors[:, -1].max()), False
    on_top = sensors[~buried]
    on_top = on_top[np.unique(unique_rows(on_top[:, :-1])[1], return_index=True)[1]]
    if sensors.shape[1] == 2:
        return lambda points: np.interp(points[..., 0], on_top[:, 0], on_top[:, 1]), True
    # Unlike a triangulation, this extrapolates gently and accepts sensors along straight lines.
    sheet = RBFInterpolator(on_top[:, :2], on_top[:, 2], kernel="linear", neighbors=32 if len(on_top) > 2000 else None)
    return lambda points: sheet(points.reshape(-1, 2)).reshape(points.shape[:-1]), True


def _stacking(sensors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which sensors lie steeply under another, and which steeply over a near one."""

    def steepness(points: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offset = others - points[:, None]
        reach = _STEEPEST * np.linalg.norm(offset[..., :-1], axis=-1)
        return (offset[..., -1] > reach).any(1), (-offset[..., -1] > reach).any(1)

    nearest = KDTree(sensors).query(sensors, k=list(range(1, min(len(sensors), 8) + 1)))[1]
    under, over = steepness(sensors, sensors[nearest])
    # The top of a deep string has only its own string near it, so also compare with the highest sensor of each patch.
    level = sensors[:, :-1] - sensors[:, :-1].min(0)
    patch = unique_rows(np.floor(level / (level.max() or 1) * _SUMMIT_BINS ** (1 / level.shape[1])))[1]
    by_height = np.argsort(-sensors[:, -1])
    summits = sensors[by_height[np.unique(patch[by_height], return_index=True)[1]]]
    chunks = np.array_split(sensors, len(sensors) // 2000 + 1)
    return under | np.concatenate([steepness(chunk, summits)[0] for chunk in chunks]), over
