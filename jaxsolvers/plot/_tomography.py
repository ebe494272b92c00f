"""Pictures of an inversion's model."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.ndimage import binary_closing, binary_dilation

from .._arguments import one_of
from .._earth import near_longitude
from .._exceptions import InputError
from ..tomography import Result
from ._fields import add_colour_bar, centred_scale, draw_field, labelled, new_figure, plain, velocity_scale

_NAMES = {
    "velocity_s": "S velocity",
    "vp_vs": "Vp/Vs",
    "coverage": "length of ray per node",
    "spread": "posterior spread of ln(velocity)",
    "checkerboard_true": "checkerboard put in",
    "checkerboard_recovered": "checkerboard recovered",
}


def draw(result: Result, *, field: str = "velocity", truth: xr.DataArray | None = None) -> Figure:
    """A field of the model, faded where no ray passes: a section in 2-D, and maps and sections in 3-D.

    A 2-D model can be shown under its `truth`.
    """
    model = result.to_xarray()
    one_of("field", field, list(model.data_vars))
    if truth is not None and result.grid.ndim != 2:
        raise InputError("truth can be shown for a 2-D model only.")
    # A ray is sensitive to the nodes beside it, and the gaps between close rays are not really blind.
    seen = model["coverage"].copy(data=binary_dilation(model["coverage"] > 0))
    seen.data |= binary_closing(seen.data, iterations=2)
    return _section(result, model[field], seen, truth) if result.grid.ndim == 2 else _volume(result, model, field, seen)


def draw_rays(result: Result) -> Figure:
    axes_names = result.picks.axes
    views = {2: [("x", "z")], 3: [("x", "y"), ("x", "z")]}[len(axes_names)]
    views = [("longitude", "latitude"), ("longitude", "depth")] if "depth" in axes_names else views
    model = result.to_xarray()
    figure, panels = new_figure(1, len(views), (10, _section_height(result) if len(views) == 1 else 4.8))
    for axes, view in zip(panels.flat, views):
        columns = [axes_names.index(name) for name in view]
        axes.add_collection(
            LineCollection([ray[:, columns] for ray in result.rays], colors="#24527a", lw=0.4, alpha=0.35)
        )
        _mark_ends(axes, result, view)
        x, y = (model[name] for name in view)
        axes.set(
            xlabel=labelled(x), ylabel=labelled(y), xlim=x[[0, -1]], ylim=y[[-1, 0] if y.name == "depth" else [0, -1]]
        )
        axes.set_aspect("auto" if "depth" in axes_names else "equal")
    return figure


def _colours(values: xr.DataArray, seen: xr.DataArray) -> tuple[colors.Normalize, str]:
    covered = values.to_numpy()[seen.to_numpy()] if seen.any() else values.to_numpy()
    if str(values.name).startswith("checkerboard") or values.name in ("xi", "eta"):
        return centred_scale(covered), "RdBu"
    if values.name in ("coverage", "spread"):
        return colors.PowerNorm(
            0.5 if values.name == "coverage" else 1, 0, np.nanpercentile(covered, 99) or 1
        ), "magma_r"
    return velocity_scale(covered), "turbo_r" if values.ndim == 2 else "Spectral"


def _section_height(result: Result) -> float:
    width, height = (np.ptp(axis) for axis in result.grid.axes)
    return float(np.clip(8.2 * height / width + 0.8, 2.4, 7))


def _section(result: Result, values: xr.DataArray, seen: xr.DataArray, truth: xr.DataArray | None) -> Figure:
    rows = 1 if truth is None else 2
    figure, panels = new_figure(rows, 1, (10, rows * _section_height(result)))
    scale, cmap = _colours(values, seen)
    shown = draw_field(panels[-1, 0], values, scale, cmap, seen)
    if truth is not None:
        draw_field(panels[0, 0], truth.interp_like(values).assign_coords(values.coords), scale, cmap)
        panels[0, 0].set_title("True model")
        panels[1, 0].set_title("Recovered")
    for axes in panels.flat:
        _mark_ends(axes, result, ("x", "z"))
    add_colour_bar(figure, shown, panels, labelled(values, _NAMES.get(str(values.name))))
    return figure


def _volume(result: Result, model: xr.Dataset, field: str, seen: xr.DataArray) -> Figure:
    vertical, north, east = ("depth", "latitude", "longitude") if "depth" in model.dims else ("z", "y", "x")
    values, coverage = model[field], model["coverage"]
    figure = new_figure(1, 1, (11, 8.5))[0]
    figure.clear()
    upper, lower = figure.subfigures(2, 1, height_ratios=(1.5, 1), squeeze=False).flat

    def at_share_of_rays(name: str, shares: list[float]) -> Any:
        along = coverage.sum([d for d in coverage.dims if d != name]).cumsum().to_numpy()
        return np.minimum(np.searchsorted(along, np.array(shares) * along[-1]), len(along) - 1)

    # The rise of velocity with depth would hide all else, so maps show the departure from each level's mean.
    relative = field in ("velocity", "velocity_s")
    mapped = 100 * (values / values.weighted(coverage + 1e-30).mean([north, east]) - 1) if relative else values
    scale, cmap = (centred_scale(mapped.where(seen).to_numpy()), "RdBu") if relative else _colours(values, seen)
    maps = upper.subplots(1, 3)
    first, last = at_share_of_rays(vertical, [0.1, 0.9])
    levels = np.linspace(first, last, 3).round().astype(int)
    for axes, level in zip(maps, levels if vertical == "depth" else levels[::-1]):
        here = {vertical: level}
        shown = draw_field(axes, mapped.isel(here), scale, cmap, seen.isel(here))
        _mark_ends(axes, result, (east, north), sources=False)
        if field == "velocity" and "xi" in model:
            _fast_axes(axes, model.isel(here).where(seen.isel(here)), north, east)
        axes.set_title(plain(f"{labelled(model[vertical])} = {float(model[vertical][level]):.3g}"), fontsize=10)
    name = _NAMES.get(field, field)
    add_colour_bar(upper, shown, maps, f"{name}: % from the level's mean" if relative else labelled(values, name))

    sections, (scale, cmap) = lower.subplots(1, 2), _colours(values, seen)
    for axes, cut in zip(sections, (north, east)):
        here = {cut: at_share_of_rays(cut, [0.5])[0]}
        shown = draw_field(axes, values.isel(here), scale, cmap, seen.isel(here))
        axes.set_title(plain(f"{labelled(model[cut])} = {float(model[cut][here[cut]]):.5g}"), fontsize=10)
    add_colour_bar(lower, shown, sections, labelled(values, name))
    return figure


def _fast_axes(axes: Axes, level: xr.Dataset, north: str, east: str) -> None:
    level = level.isel({name: slice(1, None, max(level.sizes[name] // 16, 1)) for name in (north, east)})
    xi, eta = (level[name].transpose(north, east).to_numpy() for name in ("xi", "eta"))
    if np.isfinite(xi).any() and (largest := np.nanmax(np.hypot(xi, eta))) > 0:
        bars = np.hypot(xi, eta) * np.exp(0.5j * np.arctan2(eta, xi))
        style: dict[str, Any] = {"headwidth": 0, "headlength": 0, "headaxislength": 0, "width": 0.005}
        axes.quiver(level[east], level[north], bars.real, bars.imag, pivot="middle", scale=14 * largest, **style)
        axes.text(0.02, 0.02, f"fast axes, up to {largest:.1%}", transform=axes.transAxes, fontsize=8)


def _mark_ends(axes: Axes, result: Result, view: tuple[str, str], *, sources: bool = True) -> None:
    picks = result.picks
    used = picks.table[result.residuals["left_out"] == ""]
    events = picks.sources if result.catalogue is None else result.catalogue
    crowd = used["source"].nunique() > 100
    marks: list[Any] = [(picks.receivers, "receiver", {"marker": "v", "s": 20, "c": "k", "edgecolors": "w"})]
    marks += [
        (
            events,
            "source",
            {"marker": "." if crowd else "*", "s": 5 if crowd else 70, "c": "#d62728", "edgecolors": "w"},
        )
    ] * sources
    for table, column, style in marks:
        x, y = table.loc[used[column].unique(), list(view)].to_numpy(float).T
        x = near_longitude(x, result.grid.axes[2].mean()) if view[0] == "longitude" else x
        axes.scatter(x, y, linewidths=0 if len(x) > 100 else 0.5, zorder=3, **style)
