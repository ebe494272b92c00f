"""Figures for a paper: a map, a section, and hypocentres before and after relocation."""

import copy
import dataclasses
import numbers
from collections.abc import Sequence

import numpy as np
from matplotlib import colors
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._arguments import one_of
from .._exceptions import InputError
from ..formats.internal import ELLIPSOID_COLUMNS
from ._colours import Style, style_of
from ._fields import add_colour_bar, new_figure, plain
from ._layers import (
    cut,
    dot_size,
    draw_boundaries,
    draw_errors,
    draw_events,
    draw_fast_axes,
    draw_image,
    draw_stations,
    sampled,
)
from ._planes import Map, Plane, Section, with_unit
from ._scene import Drawable, Places, Scene

Place = Sequence[float]

_BEFORE, _AFTER = "#8c8c8c", "#b2182b"


def map_view(
    result: Drawable,
    depth: float,
    *,
    field: str = "velocity",
    relative: bool = False,
    within: float | None = None,
    events: "Places | None" = None,
    stations: "Places | None" = None,
    errors: bool = False,
    fade: bool = True,
    fast_axes: bool = False,
    limits: tuple[float, float] | None = None,
    cmap: str | colors.Colormap | None = None,
    colorbar: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a 3-D model at any depth, with its stations and the events near that depth.

    Args:
        result: An inversion's result or its folder; or a model, as a dataset or a file.
        depth: In km below sea level. In x, y and z, it is -z, in the model's unit.
        field: Any of the model's variables. In a model of S alone, "velocity" is `velocity_s`.
        relative: Whether to show the departure in % from the mean of the resolved part of each level.
        within: Events this far above and below are drawn. By default, it is half the spacing of the levels there.
        events: A data frame or a file that replaces the result's own, or False for none.
        stations: A data frame or a file that replaces the result's own, or False for none.
        errors: Whether to draw the outline of each event's 68 % ellipsoid.
        fade: Whether to grey what is not resolved.
        fast_axes: Whether to draw bars along the fastest direction, from `xi` and `eta`.
        limits: The values at the ends of the colour scale. By default they suit the resolved part of this picture.
        cmap: A colour map, in place of the field's own.
        colorbar: Whether to add one. To share one between panels, pass `ax.images[0]` to `figure.colorbar`.
        ax: Matplotlib's axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Raises:
        InputError: If the model is 2-D or has no such field, or `depth` is outside it.

    Examples:
        >>> import numpy as np
        >>> import xarray as xr
        >>> from jaxsolvers import plot
        >>> nodes = {"depth": [0, 10], "latitude": [42, 43], "longitude": [13, 14]}
        >>> model = xr.DataArray(np.linspace(5, 6, 8).reshape(2, 2, 2), nodes).to_dataset(name="velocity")
        >>> plot.map_view(model, depth=4).get_title()
        'depth 4 km'
    """
    scene = _with_model(Scene.of(result, events, stations), errors)
    if len(scene.dims) == 2:
        raise InputError("A 2-D model has no map. Draw it with plot.section.")
    levels = scene.axes[0]
    top, bottom = np.sort(0.0 + scene.down * levels[[0, -1]])
    if not isinstance(depth, numbers.Real) or not top <= depth <= bottom:
        raise InputError(f"depth must be a number within the model, from {top:g} to {bottom:g}, not {depth!r}.")
    if fast_axes and not {"xi", "eta"} <= set(scene.model):
        raise InputError("fast_axes needs a model with xi and eta.")
    level = 0.0 + scene.down * float(depth)
    spacing = np.interp(level, (levels[1:] + levels[:-1]) / 2, np.diff(levels))
    plane = Map(scene, level, float(spacing) / 2 if within is None else _distance(within))
    ax = draw_plane(scene, plane, field, relative, fade, limits, cmap, colorbar, ax, (6, 5))
    if fast_axes:
        draw_fast_axes(ax, scene, plane)
    draw_stations(ax, scene, Map(scene))
    draw_events(ax, scene, plane, errors=errors)
    ax.set_title(level_title(scene, level))
    return ax


def section(
    result: Drawable,
    start: Place | None = None,
    end: Place | None = None,
    *,
    field: str = "velocity",
    relative: bool = False,
    within: float | None = None,
    events: "Places | None" = None,
    stations: "Places | None" = None,
    errors: bool = False,
    fade: bool = True,
    limits: tuple[float, float] | None = None,
    cmap: str | colors.Colormap | None = None,
    colorbar: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a vertical section, to scale, with the events and stations near it projected on it.

    The arguments that are not listed here are those of `map_view`.

    Args:
        start: The left end: (latitude, longitude) in degrees, for a section along the great circle; or (x, y). A 2-D
            model takes no ends.
        end: The right end.
        within: Events and stations this far on either side are drawn: in km on a map, and otherwise in the model's
            unit. By default, it is a twentieth of the section's length.

    Returns:
        The axes.

    Raises:
        InputError: If the line misses the model, or the model has no such field.
    """
    scene = _with_model(Scene.of(result, events, stations), errors)
    plane = Section.between(scene, start, end, None if within is None else _distance(within))
    if np.isnan(cut(scene, plane, np.zeros([len(x) for x in scene.axes]))).all():
        order = (1, 2) if scene.is_geographic else (2, 1)
        spans = " and ".join(f"{scene.dims[k]} {scene.axes[k][0]:g} to {scene.axes[k][-1]:g}" for k in order)
        raise InputError(f"The line from start {start} to end {end} misses the model, which spans {spans}.")
    height = np.clip(7 * np.ptp(scene.axes[0]) / np.ptp(plane.span) + 0.8, 2.2, 7)
    ax = draw_plane(scene, plane, field, relative, fade, limits, cmap, colorbar, ax, (9, height))
    draw_stations(ax, scene, plane)
    draw_events(ax, scene, plane, errors=errors)
    return ax


def interface_map(
    result: Drawable,
    *,
    field: str = "interface",
    limits: tuple[float, float] | None = None,
    cmap: str | colors.Colormap | None = None,
    colorbar: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a map of an interface of a 3-D model, faded where no ray comes near it.

    The arguments that are not listed here are those of `map_view`.

    Args:
        field: An interface, a spread such as "spread_interface", or the terrain.

    Returns:
        The axes.

    Raises:
        InputError: If the model is 2-D, or has no such surface.
    """
    scene = _with_model(Scene.of(result), False)
    if len(scene.dims) == 2 or not scene.surfaces.data_vars:
        raise InputError("interface_map needs a 3-D model with an interface. In 2-D, plot.section draws it.")
    one_of("field", field, list(scene.surfaces.data_vars))
    plane = Map(scene, scene.axes[0][0])
    points = plane.raster()[0]
    values = scene.surface_at(field, points)
    visibility = np.ones(points.shape[:-1])
    if field.startswith("interface") and "coverage" in scene.model:
        points[..., 0] = values
        visibility = np.nan_to_num(sampled(scene, points, scene.covered))
    label = with_unit(field.replace("_", " "), scene)
    style = Style(label, plt.get_cmap("magma_r" if "spread" in field else "viridis"), colors.Normalize())
    ax = new_figure(1, 1, (6, 5))[1].item() if ax is None else ax
    image = draw_image(ax, plane, values, visibility, _restyled(style, limits, cmap))
    if colorbar:
        add_colour_bar(ax.figure, image, ax, label)
    draw_stations(ax, scene, Map(scene))
    return ax


def hypocentres(
    result: Drawable,
    start: Place | None = None,
    end: Place | None = None,
    *,
    within: float | None = None,
    stations: "Places | None" = None,
    errors: bool = False,
    ax: Axes | Sequence[Axes] | None = None,
) -> Axes | Sequence[Axes]:
    """Draw the relocated events before and after: on a map, or on the section from `start` to `end`.

    Args:
        result: The result of `invert` or `relocate`, or its folder; or its catalogue, as a data frame or a file.
        start: As for `section`.
        end: As for `section`.
        within: For a section: the events that end up this far on either side are drawn. By default, all are.
        stations: A data frame or a file that replaces the result's own, or False for none.
        errors: Whether to draw the outline of each event's 68 % ellipsoid.
        ax: Two of Matplotlib's axes, for before and after, which by default are those of a new figure. Or one, to have
            both on it, with a line for each event's move.

    Returns:
        The axes, one or two.

    Raises:
        InputError: If no event was relocated, or none lies beside the section.
    """
    scene = Scene.of(result, None, stations)
    if "shift_down" not in scene.events or scene.events["shift_down"].isna().all():
        raise InputError("result has no relocated events.")
    scene = dataclasses.replace(scene, events=scene.events.dropna(subset="shift_down"))
    _check_errors(scene, errors)
    plane: Plane = Map(scene)
    if start is not None or end is not None or len(scene.dims) == 2:
        reach = _distance(within) if within is not None else None if len(scene.dims) == 2 else np.inf
        plane = Section.between(scene, start, end, reach)
    elif within is not None:
        raise InputError("within is for a section, which needs start and end.")
    if not plane.holds(scene.points(scene.events)).any():
        raise InputError(f"No relocated event lies beside the line from start {start} to end {end}.")
    ax = new_figure(1, 2, (10, 5))[1][0] if ax is None else ax
    panels = list(np.ravel(np.array(ax, object)))
    if len(panels) not in (1, 2) or not all(isinstance(panel, Axes) for panel in panels):
        raise InputError("ax must be one of Matplotlib's axes, or two.")
    draw_moves(panels, scene, plane, errors=errors)
    return ax


def draw_moves(panels: Sequence[Axes], scene: Scene, plane: Plane, *, errors: bool = False) -> None:
    """The events before and after, side by side or on one panel."""
    shown = plane.holds(scene.points(scene.events))
    before, after = plane.place(scene.before()[shown]), plane.place(scene.points(scene.events)[shown])
    size = dot_size(len(after))
    for panel, places, colour, title in (panels[0], before, _BEFORE, "before"), (panels[-1], after, _AFTER, "after"):
        panel.scatter(places[:, 0], places[:, 1], s=size, c=colour, linewidths=0, zorder=4, label=title)
        panel.set_title(title.capitalize() if len(panels) == 2 else "")
    if len(panels) == 1:
        panels[0].add_collection(LineCollection(list(np.stack([before, after], 1)), colors=_BEFORE, linewidths=0.4))
        panels[0].legend(loc="upper right", markerscale=np.sqrt(20 / size))
    if errors:
        draw_errors(panels[-1], scene, plane, shown, _AFTER)
    # Both panels have one frame, which is round the events, since the network may be far wider.
    both = np.vstack([before, after])
    low, high = both.min(0), both.max(0)
    lengths = scene.scales(scene.points(scene.events)).mean(0)[[2, 1]] if isinstance(plane, Map) else np.ones(2)
    sides = (high - low) * lengths
    margin = (1.1 * np.maximum(sides, 0.4 * sides.max() or 1) - sides) / 2 / lengths
    for panel in panels:
        draw_stations(panel, scene, plane)
        panel.set(**dict(zip(("xlim", "ylim"), zip(low - margin, high + margin))))
        plane.label(panel)


def level_title(scene: Scene, level: float) -> str:
    return plain(f"{'depth' if scene.is_geographic else 'height'} {level:.4g} {scene.unit}".strip())


def draw_plane(
    scene: Scene,
    plane: Plane,
    field: str,
    relative: bool,
    fade: bool,
    limits: tuple[float, float] | None,
    cmap: str | colors.Colormap | None,
    colorbar: bool,
    ax: Axes | None,
    size: tuple[float, float],
) -> Axes:
    """`size` is that of a new figure."""
    field = scene.named(field)
    values = cut(scene, plane, scene.values(field, relative))
    visibility = cut(scene, plane, scene.visibility(field)) if fade else np.ones_like(values)
    style = _restyled(style_of(scene.model, field, values, visibility, relative), limits, cmap)
    if ax is None:
        ax = new_figure(1, 1, size)[1].item()
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be one of Matplotlib's axes, not a {type(ax).__name__}.")
    image = draw_image(ax, plane, values, visibility, style)
    draw_boundaries(ax, scene, plane)
    if colorbar:
        add_colour_bar(ax.figure, image, ax, style.label)
    return ax


def _restyled(style: Style, limits: tuple[float, float] | None, cmap: str | colors.Colormap | None) -> Style:
    """Limits that are given make a linear scale, so that panels with the same limits have the same colours."""
    if limits is not None:
        if np.shape(limits) != (2,) or not -np.inf < limits[0] < limits[1] < np.inf:
            raise InputError(f"limits must be (low, high), with low < high, not {limits!r}.")
        style = dataclasses.replace(style, scale=colors.Normalize(*limits))
    try:
        return dataclasses.replace(style, cmap=copy.copy(plt.get_cmap(cmap or style.cmap)))
    except (ValueError, KeyError):
        raise InputError(f"cmap must be one of Matplotlib's colour maps, not {cmap!r}.") from None


def _with_model(scene: Scene, errors: bool) -> Scene:
    if not scene.model.data_vars:
        raise InputError("result has no model. To draw a catalogue alone, use plot.hypocentres.")
    _check_errors(scene, errors)
    return scene


def _check_errors(scene: Scene, errors: bool) -> None:
    if errors and not set(ELLIPSOID_COLUMNS) <= set(scene.events):
        raise InputError("errors needs events with ellipsoids, as an inversion's catalogue has them.")


def _distance(within: object) -> float:
    if not isinstance(within, numbers.Real) or not float(within) >= 0:
        raise InputError(f"within must be a distance of 0 or more, not {within!r}.")
    return float(within)
