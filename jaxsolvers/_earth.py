"""Distances and directions between points given as (depth, latitude, longitude)."""

import numpy as np

EARTH_RADIUS = 6371.0  # km
KM_PER_DEGREE = np.radians(EARTH_RADIUS)
WGS84_EQUATOR = 6378.137  # km
WGS84_ECCENTRICITY = 0.0818191908426


def in_space(points: np.ndarray) -> np.ndarray:
    """Earth-centred coordinates in km."""
    latitude, longitude = np.radians(points[..., 1]), np.radians(points[..., 2])
    up = [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    return (EARTH_RADIUS - points[..., :1]) * np.stack(up, -1)


def epicentral_distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """In km along sea level."""
    chord = np.linalg.norm(in_space(a * (0, 1, 1)) - in_space(b * (0, 1, 1)), axis=-1)
    return 2 * EARTH_RADIUS * np.arcsin(np.minimum(chord / (2 * EARTH_RADIUS), 1))


def azimuth(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """In degrees clockwise from north."""
    here, there, east = np.radians(start[..., 1]), np.radians(end[..., 1]), np.radians(end[..., 2] - start[..., 2])
    north = np.cos(here) * np.sin(there) - np.sin(here) * np.cos(there) * np.cos(east)
    return np.degrees(np.arctan2(np.sin(east) * np.cos(there), north)) % 360


def km_per_unit(points: np.ndarray) -> np.ndarray:
    """The length of a unit step in each coordinate."""
    north = np.radians(EARTH_RADIUS - points[..., 0])
    return np.stack([np.ones_like(north), north, north * np.cos(np.radians(points[..., 1]))], -1)


def central_longitude(longitudes: np.ndarray) -> float:
    """The mean direction, in the convention that the longitudes themselves follow."""
    centre = np.degrees(np.angle(np.exp(1j * np.radians(longitudes)).mean()))
    return float(near_longitude(centre, longitudes[0]))


def near_longitude(longitudes: np.ndarray, centre: float | np.ndarray) -> np.ndarray:
    return longitudes - 360 * np.round((longitudes - centre) / 360)
