"""Pictures of surface-wave tomography: maps by period, and dispersion curves against their fits."""

import dataclasses
import math
import numbers
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from .._arguments import one_of
from .._exceptions import InputError
from ._fields import new_figure, plain
from ._figures import draw_plane
from ._layers import draw_fast_axes, draw_stations
from ._planes import Map
from ._scene import Scene, stations_of

if TYPE_CHECKING:
    from ..tomography import Result

_MAPS_OF_BRANCH = 3
_PAIRS = 5


def period_map(
    result: "Result",
    period: float,
    *,
    field: str = "velocity",
    fade: bool = True,
    fast_axes: bool = False,
    limits: tuple[float, float] | None = None,
    cmap: str | colors.Colormap | None = None,
    colorbar: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a surface wave's map at the measured period nearest to this one, with the stations.

    The arguments that are not listed here are those of `map_view`.

    Args:
        result: That of `tomography.invert`, on picks with surface waves.
        period: In s.
        field: Any variable of `result.maps`.

    Returns:
        The axes.

    Raises:
        InputError: If the result has no such map, or `fast_axes` is asked of one with no anisotropy.
    """
    maps = _maps_of(result)
    one_of("field", field, list(maps.data_vars))
    if not isinstance(period, numbers.Real) or not 0 < float(period) < math.inf:
        raise InputError(f"period must be a positive number, not {period!r}.")
    measured = _periods_of(maps[field])
    branch = maps[field].attrs["branch"]
    nearest = measured[np.abs(np.log(measured / period)).argmin()]
    # A branch's fields end alike, and the first one's have no ending.
    ending = next(name for name in _speeds(maps) if maps[name].attrs["branch"] == branch).removeprefix("velocity")
    own = {str(name).removesuffix(ending): x for name, x in maps.items() if x.attrs["branch"] == branch}
    flat = xr.Dataset(own).sel(period=nearest, drop=True)
    field = field.removesuffix(ending)
    if fast_axes and "xi" not in flat:
        raise InputError("fast_axes needs an inversion with anisotropy.")
    title = f"{branch}, {nearest:.3g} s"
    if len(flat.sizes) == 1:
        ax = ax or new_figure(1, 1, (6, 3))[1].item()
        flat[field].plot(ax=ax)
    else:
        scene = Scene.of(flat.expand_dims({"depth" if "latitude" in flat.dims else "z": [0.0, 1.0]}))
        scene = dataclasses.replace(scene, stations=stations_of(result))
        ax = draw_plane(scene, Map(scene), field, False, fade, limits, cmap, colorbar, ax, (6, 5))
        draw_stations(ax, scene, Map(scene))
        if fast_axes:
            draw_fast_axes(ax, scene, Map(scene))
    ax.set_title(title)
    return ax


def draw_maps(result: "Result", field: str = "velocity") -> Figure:
    """A row for each branch, with short, middle and long periods."""
    maps = _maps_of(result)
    endings = [name.removeprefix("velocity") for name in _speeds(maps)]
    one_of("field", field, list(maps.data_vars))
    fields = [field + ending for ending in endings if field + ending in maps]
    chosen = [_spread_out(_periods_of(maps[name]), _MAPS_OF_BRANCH) for name in fields]
    columns = max(map(len, chosen))
    figure, panels = new_figure(len(fields), columns, (max(4.2 * columns, 6.5), (5.5 - 0.7 * columns) * len(fields)))
    for row, name, periods in zip(panels, fields, chosen):
        for ax, period in zip(row, periods):
            period_map(result, period, field=name, fast_axes=field == "velocity" and "xi" in maps, ax=ax)
        for ax in row[len(periods) :]:
            ax.set_axis_off()
    return figure


def dispersion_curves(result: "Result") -> Figure:
    """Draw the paths' measured speeds against period, with the model's: for all paths together, and for a few pairs.

    Args:
        result: That of `tomography.invert`, on picks with surface waves.

    Returns:
        A new figure of six panels.

    Raises:
        InputError: If the result has no surface waves.
    """
    _maps_of(result)
    table = result.residuals[(result.residuals["left_out"] == "") & (result.residuals["period"] > 0)]
    speeds = {name: table["distance"] / table[name] for name in ("observed", "predicted")}
    table = table.assign(**speeds, pair=table["source"].astype(str) + " to " + table["receiver"].astype(str))
    figure, panels = new_figure(2, 3, (11, 6.5))
    whole, *others = panels.flat
    colours = {name: f"C{k}" for k, name in enumerate(table["class"].unique())}
    for name, rows in table.groupby("class"):
        _draw_band(whole, rows, str(name), colours[name])
    whole.set_title("All paths: the median, and 80 % of those measured", fontsize=9)
    whole.legend(fontsize=7)

    # Of the fuller curves, from a short path to a long one.
    pairs = table.groupby("pair")["distance"].agg(["size", "first"])
    pairs = pairs[pairs["size"] >= pairs["size"].quantile(0.75)].sort_values("first")
    shown = pairs.iloc[_spread_out(np.arange(1, len(pairs) + 1), _PAIRS, logarithmic=False) - 1]
    length, time = plain(result.picks.length_unit), plain(result.picks.time_unit)
    for ax, (pair, distance) in zip(others, shown["first"].items()):
        for name, rows in table[table["pair"] == pair].sort_values("period").groupby("class"):
            ax.plot(rows["period"], rows["observed"], "o", color=colours[name], markersize=3.5)
            ax.plot(rows["period"], rows["predicted"], ".-", color=colours[name], markersize=2)
        ax.set_title(f"{plain(pair)[-50:]}\n{distance:.3g} {length}", fontsize=8)
    for ax in others[len(shown) :]:
        ax.set_axis_off()
    for ax in panels.flat:
        ax.set(xscale="log", xlabel="period (s)", ylabel=f"speed ({length}/{time})")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    return figure


def _draw_band(ax: Axes, rows: pd.DataFrame, name: str, colour: str) -> None:
    by_period = rows.groupby("period")
    low, median, high = (by_period["observed"].quantile(share) for share in (0.1, 0.5, 0.9))
    ax.fill_between(median.index, low, high, color=colour, alpha=0.2, linewidth=0)
    ax.plot(median, "o", color=colour, markersize=3.5, label=f"{name}, measured")
    ax.plot(by_period["predicted"].median(), ".-", color=colour, markersize=2, label="predicted")


def _maps_of(result: "Result") -> xr.Dataset:
    if (maps := getattr(result, "maps", None)) is None:
        raise InputError("result must be that of tomography.invert, on picks with surface waves.")
    return maps


def _speeds(maps: xr.Dataset) -> list[str]:
    """The name of each branch's."""
    return [name for name in map(str, maps.data_vars) if name.startswith("velocity")]


def _periods_of(field: xr.DataArray) -> np.ndarray:
    return field.dropna("period", how="all")["period"].to_numpy()


def _spread_out(values: np.ndarray, count: int, *, logarithmic: bool = True) -> np.ndarray:
    """At most so many of these rising values, from near the first to near the last."""
    places = np.log(values) if logarithmic else values
    wanted = places[0] + np.ptp(places) * np.linspace(0.1, 0.9, count)
    return values[np.unique(np.abs(places - wanted[:, None]).argmin(1))]
