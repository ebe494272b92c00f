"""The level from which depths count: the ground's surface, through the sensors that stand on it."""

import dataclasses

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree

from .._data._survey import Height, Survey, unique_rows

_STEEPEST = 1.5  # A sensor that lies more steeply than this under another is in a borehole.
_SUMMIT_BINS = 1024


@dataclasses.dataclass(frozen=True)
class Surface:
    """Where depth is zero, and what the sensors are to it."""

    level: Height  # Its own depth in the survey's frame, over or under each point.
    has_air: bool  # Whether it is the top of the ground. Else it is only a datum.
    is_surrounded: bool  # Whether sensors stand round the rock, as in boreholes or a mine, and not only on top.

    @staticmethod
    def of(survey: Survey) -> "Surface":
        if survey.terrain is not None:
            # Rays from events come up steeply, and an event that strayed into air would have no time.
            return Surface(survey.terrain, not survey.has_events, False)
        if survey.has_events:
            # Stations are too far apart to trace the ground, and events lie under it.
            return Surface(lambda points: np.zeros(points.shape[:-1]), False, survey.frame.surrounds(survey.places[1]))
        return Surface._through(survey, np.vstack([survey.sources[survey.is_near], survey.receivers]))

    @staticmethod
    def under_stations(survey: Survey) -> "Surface":
        """That along which the survey's surface waves run."""
        if survey.terrain is not None:
            return Surface(survey.terrain, True, False)
        stations = survey.places[1] if survey.has_events else np.vstack(survey.places)
        return dataclasses.replace(Surface._through(survey, stations), has_air=True, is_surrounded=False)

    @staticmethod
    def _through(survey: Survey, sensors: np.ndarray) -> "Surface":
        frame = survey.frame
        centre = frame.centre(survey.places[1])
        order, scales = [*frame.horizontal, frame.vertical], frame.scales(centre)

        def local(points: np.ndarray) -> np.ndarray:
            lengths = ((frame.near(points, centre) - centre) * scales)[..., order]
            lengths[..., -1] = -frame.depth(points)
            return lengths

        height, has_air = _through(local(sensors[np.isfinite(sensors).all(1)]))
        return Surface(lambda points: -height(local(points)[..., :-1]), has_air, not has_air)


def _through(sensors: np.ndarray) -> tuple[Height, bool]:
    """The height over horizontal points, and whether these sensors, at (x, z) or (x, y, z), really trace a surface.

    In a survey between boreholes they do not, and the height is that of the highest sensor.
    """
    sensors = unique_rows(sensors)[0]
    buried, above_another = _stacking(sensors)
    if np.count_nonzero(~buried & ~above_another) < 2:
        return lambda points: np.full(points.shape[:-1], sensors[:, -1].max()), False
    # The top of a string may hang far down its well, so it counts only if it is no lower than the ground nearby.
    on_top = sensors[~buried]
    heads = _heads_of_strings(on_top, sensors[buried])
    if np.count_nonzero(~heads) >= 2:
        on_top = on_top[~heads | (on_top[:, -1] >= _sheet(on_top[~heads])(on_top[:, :-1]))]
    return _sheet(on_top), True


def _sheet(sensors: np.ndarray) -> Height:
    sensors = sensors[np.unique(unique_rows(sensors[:, :-1])[1], return_index=True)[1]]
    if sensors.shape[1] == 2:
        return lambda points: np.interp(points[..., 0], sensors[:, 0], sensors[:, 1])
    # Unlike a triangulation, this extrapolates gently and accepts sensors along straight lines.
    neighbours = 32 if len(sensors) > 2000 else None
    sheet = RBFInterpolator(sensors[:, :2], sensors[:, 2], kernel="linear", neighbors=neighbours)
    return lambda points: sheet(points.reshape(-1, 2)).reshape(points.shape[:-1])


def _heads_of_strings(on_top: np.ndarray, buried: np.ndarray) -> np.ndarray:
    """Which sensors have two others close under them, and no neighbour on the ground as close."""
    if len(buried) < 2:
        return np.zeros(len(on_top), bool)
    distance, nearest = KDTree(buried).query(on_top, k=2)
    offset = on_top[:, None] - buried[nearest]
    is_under = offset[..., -1] > _STEEPEST * np.linalg.norm(offset[..., :-1], axis=-1)
    return is_under.all(1) & (distance[:, 0] < KDTree(on_top).query(on_top, k=2)[0][:, 1])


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
