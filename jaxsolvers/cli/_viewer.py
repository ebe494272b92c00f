"""The data that the report's script draws from: the fields at a byte for each node, the events and the stations."""

import base64
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colors

from ..formats.internal import ellipsoid_half_axes
from ..plot.internal import THICKEST_VEIL, VEIL, Scene, at_share_of_rays, is_speed, long_axis, style_of

# Together they keep a report under 10 MB.
_MOST_BYTES = 3_600_000
_MOST_EVENTS = 30_000
_MOST_STATIONS = 10_000
_LONGEST_NAME = 40

_AIR = 255


def viewer_data(scene: Scene, relocation: bool) -> dict[str, Any]:
    """Fit for JSON. Points are (vertical, north, east) less `origin`, which float32 could not hold with them."""
    names = [str(name) for name in scene.model.data_vars if not (relocation and name == "start_velocity")]
    fades = {by: name for name in names if (by := scene.faded_by(name))}
    kept = _thinned([len(x) for x in scene.axes], _MOST_BYTES // (len(names) + len(fades)))
    nodes = np.ix_(*kept)
    origin = np.array([0, scene.axes[1].mean(), scene.axes[2].mean()])
    level = scene.axes[0][at_share_of_rays(scene, 0, [0.5])[0]]
    events = _some(scene.events, _MOST_EVENTS)
    shown = Scene(scene.dims, scene.model, scene.events.iloc[events], scene.stations)
    stations = scene.stations.iloc[_some(scene.stations, _MOST_STATIONS)]
    is_relocated = "shift_down" in scene.events
    half_axes = ellipsoid_half_axes(shown.events)
    line = None
    if len(scene.dims) == 3 and not scene.are_shots and len(events):
        line = (np.array(long_axis(scene))[:, :: scene.down] - origin[1:]).tolist()
    return {
        "geographic": scene.is_geographic,
        "unit": scene.unit,
        "origin": origin.tolist(),
        "axes": [(x[k] - start).tolist() for x, k, start in zip(scene.axes, kept, origin)],
        "thinned": any(len(k) < len(x) for k, x in zip(kept, scene.axes)),
        "level": int(np.abs(scene.axes[0][kept[0]] - level).argmin()),
        "line": line,
        "relocation": relocation,
        "veil": [*(255 * np.array(colors.to_rgb(VEIL))).tolist(), THICKEST_VEIL],
        "values": {name: _quantised(scene.values(name)[nodes]) for name in names},
        "visibility": {by: _packed(np.rint(255 * scene.visibility(name)[nodes]), "u1") for by, name in fades.items()},
        "fields": [
            _field(scene, name, relative, kept[0])
            for name in names
            for relative in ([True, False] if is_speed(name) and len(scene.dims) == 3 and not relocation else [False])
        ],
        "boundaries": [
            _packed(scene.surfaces[name].to_numpy().reshape(len(scene.axes[1]), -1)[np.ix_(*kept[1:])], "<f4")
            for name in scene.boundaries
        ],
        "events": {
            "kind": "shot" if scene.are_shots else "event",
            "total": len(scene.events),
            "names": _names(shown.events),
            "after": _packed(shown.points(shown.events) - origin, "<f4"),
            "before": _packed(shown.before() - origin, "<f4") if is_relocated else None,
            "halfAxes": _packed(half_axes, "<f4") if np.isfinite(half_axes).any() else None,
        },
        "stations": {"names": _names(stations), "places": _packed(scene.points(stations) - origin, "<f4")},
    }


def _field(scene: Scene, name: str, relative: bool, levels: np.ndarray) -> dict[str, Any]:
    style = style_of(scene.model, name, scene.values(name, relative), scene.visibility(name), relative)
    return {
        "name": name,
        "label": style.label.replace(r"\$", "$"),
        "means": np.nan_to_num(scene.level_means(name)[levels], nan=1).tolist() if relative else None,
        "fadedBy": scene.faded_by(name),
        # The script interpolates between these, and so follows any kind of scale.
        "stops": np.asarray(style.scale.inverse(np.linspace(0, 1, 33)), float).tolist(),
        "colours": _packed(style.cmap(np.linspace(0, 1, 256), bytes=True)[:, :3], "u1"),
    }


def _quantised(values: np.ndarray) -> dict[str, Any]:
    """Each level has its own range, or the rise with depth would leave few steps for its anomalies."""
    known = np.isfinite(values)
    low = np.where(known.any((1, 2)), values.min((1, 2), where=known, initial=np.inf), 0)
    step = np.maximum(values.max((1, 2), where=known, initial=-np.inf) - low, 0) / (_AIR - 1)
    codes = np.rint((values - low[:, None, None]) / np.where(step > 0, step, 1)[:, None, None])
    return {"low": low.tolist(), "step": step.tolist(), "codes": _packed(np.where(known, codes, _AIR), "u1")}


def _thinned(shape: list[int], most: int) -> list[np.ndarray]:
    """The nodes to keep along each axis, with both its ends."""
    counts = np.array(shape)
    while counts.prod() > most:
        counts[counts.argmax()] -= 1
    return [np.linspace(0, n - 1, count).round().astype(int) for n, count in zip(shape, counts)]


def _some(table: pd.DataFrame, most: int) -> np.ndarray:
    return np.linspace(0, len(table) - 1, min(len(table), most)).round().astype(int)


def _names(table: pd.DataFrame) -> list[str]:
    return [str(name)[-_LONGEST_NAME:] for name in table.get("name", table.index + 1)]


def _packed(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(np.asarray(values).astype(dtype).tobytes()).decode()
