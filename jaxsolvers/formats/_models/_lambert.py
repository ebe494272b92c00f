"""Lambert's conformal conic projection of WGS84, by Snyder (1987), Map Projections: A Working Manual, chapter 15."""

import dataclasses
import functools

import numpy as np

from ..._earth import WGS84_ECCENTRICITY, WGS84_EQUATOR, near_longitude

_LEAST_LATITUDE = 0.1  # At the equator, the cone would be a cylinder.


@dataclasses.dataclass(frozen=True)
class Lambert:
    """Between degrees, and km to the east and north of an origin. The scale is true on two parallels."""

    latitude: float
    longitude: float
    parallels: tuple[float, float]

    @classmethod
    def over(cls, latitudes: np.ndarray, longitudes: np.ndarray) -> "Lambert":
        """For the region between the ends of these axes. Its numbers have few digits, so they print exactly."""
        middle = (latitudes[0] + latitudes[-1]) / 2
        middle = round(float(np.copysign(max(abs(middle), _LEAST_LATITUDE), middle)), 3)
        reach = max(float(np.ptp(latitudes)) / 3, 0.01)
        longitude = round(float(near_longitude((longitudes[0] + longitudes[-1]) / 2, 0)), 3)
        return cls(middle, longitude, (round(middle - reach, 3), round(middle + reach, 3)))

    def forward(self, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x and y."""
        angle = self._cone * np.radians(near_longitude(longitude - self.longitude, 0))
        radius = self._radius(latitude)
        return radius * np.sin(angle), self._radius(self.latitude) - radius * np.cos(angle)

    def back(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Latitude and longitude."""
        from_apex = 1 + (1j * x - y) / self._radius(self.latitude)
        isometric = _isometric(self.latitude) - np.log(np.abs(from_apex)) / self._cone
        sine = np.tanh(isometric)
        for _ in range(6):  # Each gains two digits.
            sine = np.tanh(isometric + WGS84_ECCENTRICITY * np.arctanh(WGS84_ECCENTRICITY * sine))
        return np.degrees(np.arcsin(sine)), self.longitude + np.angle(from_apex, deg=True) / self._cone

    @functools.cached_property
    def _cone(self) -> float:
        """The angle between two meridians on the map, as a share of that on the Earth."""
        first, second = self.parallels
        return float(np.log(_ring(first) / _ring(second)) / (_isometric(second) - _isometric(first)))

    def _radius(self, latitude: np.ndarray | float) -> np.ndarray:
        """Of a parallel on the map. It is negative if the cone's apex is in the south."""
        first = self.parallels[0]
        return _ring(first) / self._cone * np.exp(self._cone * (_isometric(first) - _isometric(latitude)))


def _ring(latitude: float) -> float:
    """The radius of a parallel on the Earth."""
    return (
        WGS84_EQUATOR
        * np.cos(np.radians(latitude))
        / np.sqrt(1 - (WGS84_ECCENTRICITY * np.sin(np.radians(latitude))) ** 2)
    )


def _isometric(latitude: np.ndarray | float) -> np.ndarray:
    sine = np.sin(np.radians(latitude))
    return np.arctanh(sine) - WGS84_ECCENTRICITY * np.arctanh(WGS84_ECCENTRICITY * sine)
