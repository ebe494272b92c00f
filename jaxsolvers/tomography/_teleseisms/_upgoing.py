"""The last part of each teleseism's ray in the reference Earth, up to its station."""

import dataclasses

import numpy as np

from ..._earth import EARTH_RADIUS, WGS84_ECCENTRICITY
from .._data._survey import Survey
from ._incidence import incidence, speeds_at

_FLATTEST = 0.95  # The sine of a ray's angle from the vertical. One from a near event would turn in the grid.


@dataclasses.dataclass(frozen=True, eq=False)
class Upgoing:
    survey: Survey  # Of teleseisms alone.
    reference: str
    times: np.ndarray  # Per arrival, at its station in the reference Earth. A residual counts from sea level there.
    ray_parameters: np.ndarray  # s per radian

    @staticmethod
    def of(survey: Survey, reference: str) -> "Upgoing":
        phases = np.array([branch.phase for branch in survey.branches], object)[survey.branch]
        time, ray_parameter = incidence(reference, phases, *survey.ends)
        is_residual = np.array([branch.kind == "residual" for branch in survey.branches])[survey.branch]
        at_sea_level = Upgoing(survey, reference, np.where(is_residual, 0, time), ray_parameter)
        station = survey.ends[1][:, :1]
        between = station * np.linspace(0.05, 0.95, 10)
        vertical = at_sea_level.slowness(between) * np.sqrt(1 - at_sea_level._sines(between) ** 2)
        return dataclasses.replace(at_sea_level, times=at_sea_level.times - station[:, 0] * vertical.mean(1))

    def slowness(self, depths: np.ndarray) -> np.ndarray:
        """Of each arrival's wave in the reference Earth, at its row of depths."""
        wave = self.survey.arrivals[:, :1]
        speeds = [speeds_at(self.reference, name, depths) for name in self.survey.waves]
        return 1 / np.where(wave == 0, speeds[0], speeds[-1])

    def traced(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each ray's point at each of these depths, or at its station if that is deeper; and the lengths between."""
        frame, (events, stations) = self.survey.frame, self.survey.ends
        depths = np.maximum(levels, stations[:, :1])
        middles, drops = (depths[:, 1:] + depths[:, :-1]) / 2, np.diff(depths)
        sines = self._sines(middles)
        lengths = drops / np.sqrt(1 - sines**2)
        angle = np.pad(np.cumsum(lengths * sines / (EARTH_RADIUS - middles), 1), [(0, 0), (1, 0)])[..., None]

        up, towards = (_unit(frame.in_space(x * [0, 1, 1])) for x in (stations, events))
        towards = _unit(towards - up * np.vecdot(towards, up)[:, None])
        x, y, z = np.moveaxis(np.cos(angle) * up[:, None] + np.sin(angle) * towards[:, None], -1, 0)
        latitude = np.degrees(np.arctan2(z, np.hypot(x, y) * (1 - WGS84_ECCENTRICITY**2)))
        points = np.stack([depths, latitude, np.degrees(np.arctan2(y, x))], -1)
        return frame.near(points, stations[:, None]), lengths

    def _sines(self, depths: np.ndarray) -> np.ndarray:
        sines = self.ray_parameters[:, None] / (self.slowness(depths) * (EARTH_RADIUS - depths))
        return np.clip(sines, -_FLATTEST, _FLATTEST)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
