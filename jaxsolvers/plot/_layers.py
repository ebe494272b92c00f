"""What is drawn on a plane: a field, and over it events, their errors, and stations."""

from typing import Any

import numpy as np
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.image import AxesImage
from scipy.ndimage import map_coordinates

from ..formats.internal import ellipsoid_half_axes, ellipsoid_outlines
from ._colours import THICKEST_VEIL, VEIL, Style
from ._planes import Map, Plane
from ._scene import Scene

EVENT_COLOUR = "#1a1a1a"


def cut(scene: Scene, plane: Plane, values: np.ndarray) -> np.ndarray:
    """Values on the scene's axes, interpolated to the plane's pixels. They are NaN in the air and beyond the model."""
    return sampled(scene, plane.raster()[0], values)


def sampled(scene: Scene, points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The same, at any points."""
    points = np.moveaxis(points, -1, 0)
    index = [np.interp(x, nodes, np.arange(len(nodes))) for x, nodes in zip(points, scene.axes)]
    slack = [1e-9 * np.ptp(nodes) for nodes in scene.axes]
    inside = np.all([(x >= nodes[0] - s) & (x <= nodes[-1] + s) for x, nodes, s in zip(points, scene.axes, slack)], 0)
    known = np.isfinite(values)
    total = map_coordinates(np.where(known, values, 0), index, order=1, mode="nearest")
    share = 1.0 if known.all() else map_coordinates(known.astype(float), index, order=1, mode="nearest")
    return np.where(inside & (share >= 0.5), total / np.maximum(share, 0.5), np.nan)


def draw_image(ax: Axes, plane: Plane, values: np.ndarray, visibility: np.ndarray, style: Style) -> AxesImage:
    """Both arrays are from `cut`."""
    extent = plane.raster()[1]
    placing: dict[str, Any] = {"origin": "lower", "extent": extent, "interpolation": "nearest"}
    image = ax.imshow(values, style.cmap, style.scale, **placing)
    veil = np.full((*values.shape, 4), 255 * np.array(colors.to_rgba(VEIL)))
    veil[..., 3] *= THICKEST_VEIL * np.where(np.isnan(values), 0, 1 - visibility)
    if veil[..., 3].max() >= 1:
        ax.imshow(veil.astype(np.uint8), **placing)
    ax.set(xlim=extent[:2], ylim=extent[2:])
    plane.label(ax)
    return image


def draw_boundaries(ax: Axes, scene: Scene, plane: Plane) -> None:
    """On a section, each interface is a line within its standard deviation. On a map, it is its trace at that level."""
    points, (left, right, bottom, top) = plane.raster()
    across = left + (right - left) * (np.arange(points.shape[1]) + 0.5) / points.shape[1]
    for name in scene.boundaries:
        if isinstance(plane, Map):
            level = scene.surface_at(name, points)
            if np.nanmin(level) < plane.level < np.nanmax(level):
                ax.contour(
                    across,
                    np.linspace(bottom, top, len(points)),
                    level,
                    [plane.level],
                    colors="k",
                    linewidths=0.8,
                    linestyles="-",
                )
            continue
        level = scene.surface_at(name, points[0])
        ax.plot(across, level, "k", lw=0.9, label=name, scalex=False, scaley=False)
        if f"spread_{name}" in scene.surfaces:
            spread = scene.surface_at(f"spread_{name}", points[0])
            ax.fill_between(across, level - spread, level + spread, color="k", alpha=0.25, lw=0)


def dot_size(count: int) -> float:
    """The area of each of so many markers."""
    return float(np.clip(250 / np.sqrt(max(count, 1)), 1, 20))


def draw_events(ax: Axes, scene: Scene, plane: Plane, *, errors: bool = False) -> None:
    points = scene.points(scene.events)
    shown = plane.holds(points)
    if errors:
        draw_errors(ax, scene, plane, shown)
    if not shown.any():
        return
    style: dict[str, Any] = {"s": dot_size(shown.sum()), "c": EVENT_COLOUR, "linewidths": 0.3 * (shown.sum() <= 300)}
    if scene.are_shots and shown.sum() <= 100:
        style = {"marker": "*", "s": 70, "c": "#ffd21f", "linewidths": 0.5}
    edge = "k" if "marker" in style else "w"
    label = "shots" if scene.are_shots else "events"
    ax.scatter(*plane.place(points[shown]).T, edgecolors=edge, zorder=4, label=label, **style)


def draw_errors(ax: Axes, scene: Scene, plane: Plane, shown: np.ndarray, colour: str = EVENT_COLOUR) -> None:
    """The outlines of the 68 % ellipsoids of the events that are `shown`."""
    half_axes = ellipsoid_half_axes(scene.events)
    shown = shown & np.isfinite(half_axes).all((1, 2))
    points = scene.points(scene.events)[shown]
    longer, shorter, angle = (x[:, None] for x in ellipsoid_outlines(plane.project(points, half_axes[shown])))
    turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    outline = (longer * np.cos(turn) + 1j * shorter * np.sin(turn)) * np.exp(1j * np.radians(angle))
    corners = plane.place(points)[:, None] + np.stack([outline.real, outline.imag], -1)
    style: dict[str, Any] = {"facecolors": "none", "edgecolors": colour, "linewidths": 0.4, "alpha": 0.6, "zorder": 3}
    ax.add_collection(PolyCollection(list(corners), **style), autolim=False)


def draw_stations(ax: Axes, scene: Scene, plane: Plane) -> None:
    points = scene.points(scene.stations)
    if len(points := points[plane.holds(points)]):
        size, edge = (24, 0.6) if len(points) <= 150 else (8, 0.3)
        style: dict[str, Any] = {"marker": "v", "c": "w", "edgecolors": "k", "zorder": 3.5}
        x, y = plane.place(points).T
        ax.scatter(x, y, s=size, linewidths=edge, label="stations", **style)


def draw_fast_axes(ax: Axes, scene: Scene, plane: Plane) -> None:
    """On a map: bars along the fastest direction, where it is resolved."""
    points = plane.raster()[0]
    some = tuple(slice(n // 32, None, n // 16) for n in points.shape[:2])
    seen = cut(scene, plane, scene.visibility("xi")) > 0.5
    xi, eta = (np.where(seen, cut(scene, plane, scene.values(name)), np.nan)[some] for name in ("xi", "eta"))
    if np.isfinite(xi).any() and (largest := np.nanmax(np.hypot(xi, eta))) > 0:
        bars = np.hypot(xi, eta) * np.exp(0.5j * np.arctan2(eta, xi))
        style: dict[str, Any] = {"headwidth": 0, "headlength": 0, "headaxislength": 0, "width": 0.005}
        _, north, east = np.moveaxis(points[some], -1, 0)
        ax.quiver(east, north, bars.real, bars.imag, pivot="middle", scale=16 * largest, **style)
        ax.text(0.02, 0.02, f"fast axes, up to {largest:.1%}", transform=ax.transAxes, fontsize=8)
