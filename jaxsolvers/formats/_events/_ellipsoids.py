"""A catalogue's error ellipsoids, as vectors of (north, east, down)."""

import numpy as np
import pandas as pd

CHI_SQUARED_68 = {2: 2.30, 3: 3.53}  # The 68 % point, by the number of dimensions.
AXES = ("major", "middle", "minor")
COLUMNS = tuple(f"{axis}_{part}" for axis in AXES for part in ("axis", "azimuth", "plunge"))


def directions(events: pd.DataFrame) -> np.ndarray:
    """Per event, a unit vector along each of `AXES`. They are NaN if it has no ellipsoid."""
    azimuth, plunge = (np.radians(_columns(events, part)) for part in ("azimuth", "plunge"))
    return np.stack([np.cos(plunge) * np.cos(azimuth), np.cos(plunge) * np.sin(azimuth), np.sin(plunge)], -1)


def half_axes(events: pd.DataFrame) -> np.ndarray:
    """Per event, a vector from the centre to the end of each of `AXES`."""
    return _columns(events, "axis")[..., None] * directions(events)


def outlines(projected: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ellipses that bound ellipsoids in a plane, from the two components that their `half_axes` have in it.

    Returns each one's longer half-axis, its shorter, and the longer's angle in degrees from the first component
    towards the second.
    """
    first, second = np.moveaxis(projected, -1, 0)
    mean = (first**2 + second**2).sum(-1) / 2
    elongation = ((first + 1j * second) ** 2).sum(-1) / 2
    longer, shorter = np.sqrt(mean + np.abs(elongation)), np.sqrt(np.maximum(mean - np.abs(elongation), 0))
    return longer, shorter, np.angle(elongation, deg=True) / 2 % 180


def _columns(events: pd.DataFrame, part: str) -> np.ndarray:
    return events.reindex(columns=[f"{axis}_{part}" for axis in AXES]).to_numpy(float)
