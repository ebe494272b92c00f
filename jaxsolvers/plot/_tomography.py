"""Overviews of an inversion: its model, its rays and its hypocentres."""

import numpy as np
import xarray as xr
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from .._earth import near_longitude
from .._exceptions import InputError
from ..tomography import Result
from ._colours import is_speed, style_of
from ._fields import add_colour_bar, labelled, new_figure
from ._figures import draw_moves, level_title
from ._layers import cut, draw_boundaries, draw_events, draw_fast_axes, draw_image, draw_stations
from ._planes import Map, Plane, Section
from ._scene import Scene, stations_of
from ._surface_waves import draw_maps


def draw(result: Result, *, field: str = "velocity", truth: xr.DataArray | None = None) -> Figure:
    """A field of the model, faded where it is not resolved: a section in 2-D, and maps and sections in 3-D.

    A 2-D model can be shown under its `truth`. A model with no depth is shown as maps by period.
    """
    if truth is not None and (result.grid.ndim != 2 or not has_depth(result)):
        raise InputError("truth can be shown for a 2-D model only.")
    if not has_depth(result):
        return draw_maps(result, field)
    scene = Scene.of(result)
    field = scene.named(field)
    values = scene.values(field)
    return _section(scene, field, values, truth) if result.grid.ndim == 2 else _volume(scene, field, values)


def has_depth(result: Result) -> bool:
    return "period" not in result.to_xarray().dims


def draw_paths(result: Result) -> Figure:
    """Rays on a map, which is all that there is to see of surface waves."""
    axes = result.picks.axes
    east, north = ("longitude", "latitude") if "latitude" in axes else ("x", axes[1])
    rays = [ray[:, [axes.index(east), axes.index(north)]] for ray in result.rays]
    stations = stations_of(result)
    figure, ((ax,),) = new_figure(1, 1, (7, 5.5))
    ax.add_collection(LineCollection(rays, colors="#24527a", lw=0.4, alpha=0.35))
    x, y = stations[east].to_numpy(), stations[north].to_numpy()
    if east == "longitude":
        x = near_longitude(x, rays[0][0, 0])
    ax.scatter(x, y, marker="v", s=20 if len(x) < 200 else 5, c="k", linewidths=0, zorder=3)
    ax.set(xlabel=east, ylabel=north, aspect=1 / np.cos(np.radians(y.mean())) if east == "longitude" else "equal")
    return figure


def draw_rays(result: Result) -> Figure:
    if result.maps is not None and result.residuals["period"][result.residuals["left_out"] == ""].notna().all():
        return draw_paths(result)
    scene = Scene.of(result)
    views = [(2, 0)] if len(scene.dims) == 2 else [(2, 1), (2, 0)]
    names = scene.dims[0], scene.dims[-2], scene.dims[-1]
    figure, panels = new_figure(1, len(views), (10, _section_height(scene) if len(views) == 1 else 4.8))
    for ax, view in zip(panels.flat, views):
        columns = [result.picks.axes.index(names[k]) for k in view]
        ax.add_collection(
            LineCollection([ray[:, columns] for ray in result.rays], colors="#24527a", lw=0.4, alpha=0.35)
        )
        crowd = len(scene.events) > 100
        sources = {"marker": "." if crowd else "*", "s": 5 if crowd else 70, "c": "#d62728"}
        for table, style in (scene.stations, {"marker": "v", "s": 20, "c": "k"}), (scene.events, sources):
            x, y = scene.points(table)[:, view].T
            ax.scatter(x, y, linewidths=0 if len(x) > 100 else 0.5, edgecolors="w", zorder=3, **style)
        across, upward = (scene.model[names[k]] for k in view)
        ax.set(xlabel=labelled(across), ylabel=labelled(upward), xlim=across[[0, -1]], ylim=upward[[0, -1]])
        ax.yaxis.set_inverted(upward.name == "depth")
        ax.set_aspect("auto" if scene.is_geographic else "equal")
    return figure


def draw_hypocentres(result: Result) -> Figure:
    """Before and after: on a map, and on a section along the events' longest extent."""
    scene = Scene.of(result)
    if len(scene.dims) == 2:
        planes: list[Plane] = [Section.between(scene, None, None, None)]
    else:
        start, end = long_axis(scene)
        planes = [Map(scene), Section.between(scene, start, end, np.inf)]
    figure, panels = new_figure(len(planes), 2, (10, 4.2 * len(planes)))
    for row, plane in zip(panels, planes):
        draw_moves(list(row), scene, plane)
    return figure


def long_axis(scene: Scene) -> list[np.ndarray]:
    """The start and end of a line through the events, along their longest extent and a little beyond it."""
    points = scene.points(scene.events)
    centre = np.median(points, axis=0)
    scales = scene.scales(centre)[1:]
    offsets = (points - centre)[:, 1:] * scales
    heading = np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
    heading *= np.copysign(1, heading[1])
    along = offsets @ heading
    margin = 0.1 * np.ptp(along) or 1
    ends = [centre[1:] + x * heading / scales for x in (along.min() - margin, along.max() + margin)]
    return ends if scene.is_geographic else [end[::-1] for end in ends]


def _section_height(scene: Scene) -> float:
    return float(np.clip(8.2 * np.ptp(scene.axes[0]) / np.ptp(scene.axes[2]) + 0.8, 2.4, 7))


def _section(scene: Scene, field: str, values: np.ndarray, truth: xr.DataArray | None) -> Figure:
    rows = 1 if truth is None else 2
    plane = Section.between(scene, None, None, None)
    visibility = scene.visibility(field)
    figure, panels = new_figure(rows, 1, (10, rows * _section_height(scene)))
    style = style_of(scene.model, field, values, visibility)
    image = draw_image(panels[-1, 0], plane, cut(scene, plane, values), cut(scene, plane, visibility), style)
    if truth is not None:
        true = cut(scene, plane, truth.interp_like(scene.model).transpose(*scene.dims).to_numpy()[:, None])
        draw_image(panels[0, 0], plane, true, np.ones_like(true), style)
        panels[0, 0].set_title("True model")
        panels[1, 0].set_title("Recovered")
    draw_boundaries(panels[-1, 0], scene, plane)
    for ax in panels.flat:
        draw_stations(ax, scene, plane)
        draw_events(ax, scene, plane)
    add_colour_bar(figure, image, panels, style.label)
    return figure


def _volume(scene: Scene, field: str, values: np.ndarray) -> Figure:
    figure = new_figure(1, 1, (11, 8.5))[0]
    figure.clear()
    upper, lower = figure.subfigures(2, 1, height_ratios=(1.5, 1), squeeze=False).flat
    visibility, (_, north, east) = scene.visibility(field), scene.axes

    # The rise of velocity with depth would hide all else, so maps show the departure from each level's mean.
    mapped = scene.values(field, relative=is_speed(field))
    style = style_of(scene.model, field, mapped, visibility, is_speed(field))
    maps = upper.subplots(1, 3)
    first, last = at_share_of_rays(scene, 0, [0.1, 0.9])
    for ax, level in zip(maps, scene.axes[0][np.linspace(first, last, 3).round().astype(int)][:: scene.down]):
        plane: Plane = Map(scene, level)
        image = draw_image(ax, plane, cut(scene, plane, mapped), cut(scene, plane, visibility), style)
        draw_stations(ax, scene, Map(scene))
        if field == scene.named("velocity") and "xi" in scene.model:
            draw_fast_axes(ax, scene, plane)
        ax.set_title(level_title(scene, level), fontsize=10)
    add_colour_bar(upper, image, maps, style.label)

    y, x = north[at_share_of_rays(scene, 1, [0.5])[0]], east[at_share_of_rays(scene, 2, [0.5])[0]]
    lines = {
        f"west to east, from {scene.dims[1]} {y:.6g}": [(y, east[0]), (y, east[-1])],
        f"south to north, from {scene.dims[2]} {x:.6g}": [(north[0], x), (north[-1], x)],
    }
    style = style_of(scene.model, field, values, visibility)
    sections = lower.subplots(1, 2)
    for ax, (title, ends) in zip(sections, lines.items()):
        start, end = np.array(ends)[:, :: scene.down]
        plane = Section.between(scene, start, end, None)
        image = draw_image(ax, plane, cut(scene, plane, values), cut(scene, plane, visibility), style)
        draw_events(ax, scene, plane)
        draw_boundaries(ax, scene, plane)
        ax.set_aspect("auto" if scene.is_geographic else "equal")
        ax.set_title(title, fontsize=10)
    add_colour_bar(lower, image, sections, style.label)
    return figure


def at_share_of_rays(scene: Scene, axis: int, shares: list[float]) -> np.ndarray:
    """The nodes along an axis before which these shares of the rays' length lie."""
    along = np.nansum(scene.values("coverage"), tuple({0, 1, 2} - {axis})).cumsum()
    return np.minimum(np.searchsorted(along, np.array(shares) * along[-1]), len(along) - 1)
