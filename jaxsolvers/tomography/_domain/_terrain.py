"""The user's terrain or seafloor, and the sensors on it."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.interpolate import LinearNDInterpolator
from scipy.ndimage import distance_transform_edt, map_coordinates
from scipy.spatial import KDTree, QhullError

from ..._earth import central_longitude, near_longitude
from ..._exceptions import InputError
from ...formats import Picks
from ...formats.internal import KILOMETRES, are_teleseisms
from .._data._survey import Height, has_events
from .._frame import Frame
from .._options import Options

_OUTSIDE = 0.1  # Of the survey's width. Sensors may lie this far beyond the terrain, which keeps its edge's height.
_ABOVE = 0.03  # Of that width, plus half the relief. A typical sensor that is farther from the ground is on another.


def on_terrain(picks: Picks, options: Options) -> tuple[Picks, Height | None]:
    """The picks, whose sensors get heights if they have none; and the terrain's depth over or under any point."""
    name = "surface" if options.seafloor is None else "seafloor"
    if (given := getattr(options, name)) is None:
        return picks, None
    frame, local = Frame.of(picks.axes), picks.table[~are_teleseisms(picks)]
    used = {"sources": np.unique(local["source"]), "receivers": np.unique(picks.table["receiver"])}
    if has_events(picks, used["sources"]) or not len(local):
        del used["sources"]
    ends = {end: getattr(picks, end)[list(picks.axes)].to_numpy(float)[rows] for end, rows in used.items()}
    ends = {end: points[np.isfinite(points).all(1)] for end, points in ends.items()}
    sensors = np.vstack(list(ends.values()))
    if not len(sensors):
        return picks, None
    level = _interpolator(name, _as_heights(name, given, picks), picks, sensors)
    if name == "seafloor" and not (level(sensors) > 0).any():
        raise InputError("seafloor is nowhere below sea level, which is at a height of 0. Is its height a depth?")

    if not frame.depth(sensors).any():
        # At sea the instruments lie on the floor, and are fewer than the shots above them.
        lying = list(ends) if name == "surface" else [min(ends, key=lambda end: len(ends[end]))]
        for end in ends:
            table = getattr(picks, end).copy()
            rows = used[end][table[list(picks.axes)].iloc[used[end]].notna().all(axis=1)]
            depth = level(ends[end]) if end in lying else np.minimum(level(ends[end]), 0)
            table[picks.axes[frame.vertical]] = table[picks.axes[frame.vertical]].astype(float)
            table.loc[rows, picks.axes[frame.vertical]] = frame.down * depth
            picks = dataclasses.replace(picks, **{end: table})  # type: ignore[arg-type]
        note = f"Every height is 0, so the {' and '.join(lying)} are put on the {name}."
        return dataclasses.replace(picks, notes=(*picks.notes, note)), level

    ground = level(sensors)
    top = np.minimum(ground, 0) if name == "seafloor" else ground
    above = np.maximum(top - frame.depth(sensors), 0) + np.minimum(ground - frame.depth(sensors), 0)
    # Sensors may be buried, but the highest of them should not be.
    miss = max(np.median(above), -np.quantile(above, 0.9), 0)
    if miss > _ABOVE * _width(frame, sensors) + np.ptp(frame.depth(sensors)) / 2:
        raise InputError(
            f"The sensors lie about {miss:.4g} {picks.length_unit} {'above' if np.median(above) > 0 else 'below'} the "
            f"{name}. Check that both have one datum, unit and sign: z points up, and depth down."
        )
    return picks, level


def _width(frame: Frame, sensors: np.ndarray) -> float:
    centre = frame.centre(sensors)
    return float((np.ptp(frame.near(sensors, centre), axis=0) * frame.scales(centre))[frame.horizontal].max())


def _as_heights(name: str, given: Any, picks: Picks) -> xr.DataArray:
    """From any of the forms that `Options` allows, in the picks' unit of length."""
    frame = Frame.of(picks.axes)
    across = [picks.axes[axis] for axis in frame.horizontal]
    if isinstance(given, xr.Dataset | pd.DataFrame):
        if len(found := [x for x in ("z", "depth") if x in given]) != 1:
            raise InputError(f"{name} needs either z or depth.")
        if isinstance(given, pd.DataFrame):
            coordinates = {x: ("point", given[x].to_numpy()) for x in given if x in (*across, "y")}
            given = xr.Dataset({found[0]: ("point", given[found[0]].to_numpy())}, coordinates)
        given = given[found[0]]
    elif not isinstance(given, xr.DataArray):
        points = np.asarray(given, float)
        if points.ndim != 2 or points.shape[1] != len(picks.axes):
            raise InputError(f"{name} must come from formats.read_terrain, or be rows of ({', '.join(picks.axes)}).")
        return _as_heights(name, pd.DataFrame(points, columns=list(picks.axes)), picks)
    has = [str(x) for x in given.coords if x in ("x", "y", "latitude", "longitude") and given[x].ndim]
    if set(has) != set(across):
        raise InputError(
            f"{name} has the coordinates {', '.join(has) or 'none'}, but the picks have {', '.join(across)}."
        )

    def converted(values: xr.DataArray) -> xr.DataArray:
        unit = values.attrs.get("units")
        is_known = unit in KILOMETRES and picks.length_unit in KILOMETRES
        return values.astype(float) * (KILOMETRES[unit] / KILOMETRES[picks.length_unit] if is_known else 1)  # type: ignore[index]

    heights = converted(given) * (-1 if given.name == "depth" else 1)
    if not np.isfinite(heights).any():
        raise InputError(f"{name} has no finite height.")
    return heights.assign_coords({x: (given[x].dims, converted(given[x]).to_numpy()) for x in across})


def _interpolator(name: str, heights: xr.DataArray, picks: Picks, sensors: np.ndarray) -> Height:
    """Linear between its points, and with the height of the nearest beyond them."""
    frame = Frame.of(picks.axes)
    across, centre = [picks.axes[axis] for axis in frame.horizontal], frame.centre(sensors)
    if "longitude" in across:
        turned = near_longitude(heights["longitude"].to_numpy(), central_longitude(sensors[:, 2]))
        heights = heights.assign_coords(longitude=(heights["longitude"].dims, turned))
    scales = frame.scales(centre)[frame.horizontal]

    def level_part(points: np.ndarray) -> np.ndarray:
        return frame.near(points, centre)[..., frame.horizontal]

    low, high = np.array([(heights[x].min(), heights[x].max()) for x in across]).T
    beyond = (np.maximum(low - level_part(sensors), level_part(sensors) - high) * scales).max(1)
    if beyond.max() > _OUTSIDE * _width(frame, sensors):
        spans = " and ".join(f"{x} = {a:.7g} to {b:.7g}" for x, a, b in zip(across, low, high))
        raise InputError(f"{name} spans {spans}, which the sensor at {sensors[beyond.argmax()].tolist()} lies outside.")

    if set(heights.dims) != set(across):
        table = pd.DataFrame({x: heights[x].to_numpy() for x in across} | {"z": heights.to_numpy()}).dropna()
        table = table.drop_duplicates(across)
        if np.prod(table[across].nunique().to_numpy(float)) > 1.5 * len(table):
            scattered = _scattered((table[across].to_numpy() - low) * scales, table["z"].to_numpy())
            return lambda points: -scattered((level_part(points) - low) * scales)
        heights = table.set_index(across)["z"].to_xarray()
    heights = heights.transpose(*across).sortby(across)
    values, axes = heights.to_numpy(), [heights[x].to_numpy() for x in across]
    if np.isnan(values).any():
        values = values[tuple(distance_transform_edt(np.isnan(values), return_distances=False, return_indices=True))]

    def level(points: np.ndarray) -> np.ndarray:
        index = [
            np.interp(x, nodes, np.arange(len(nodes))) for x, nodes in zip(np.moveaxis(level_part(points), -1, 0), axes)
        ]
        return -map_coordinates(values, index, order=1, mode="nearest")

    return level


def _scattered(places: np.ndarray, heights: np.ndarray) -> Height:
    tree = KDTree(places)
    try:
        linear = LinearNDInterpolator(places, heights)
    except (QhullError, ValueError):  # They lie along one line.
        return lambda points: heights[tree.query(points)[1]]
    return lambda points: np.where(np.isnan(inside := linear(points)), heights[tree.query(points)[1]], inside)
