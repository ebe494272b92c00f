"""Drawing fields that lie on a grid, shared by the pictures of travel times and tomography."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib import colormaps, colors
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import LogLocator, NullFormatter


def new_figure(rows: int, columns: int, size: tuple[float, float]) -> tuple[Figure, np.ndarray]:
    return plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)


def plain(text: object) -> str:
    """Units come from users' files, and Matplotlib reads what stands between dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def labelled(field: xr.DataArray, name: str | None = None) -> str:
    name = name or {"z": "height"}.get(str(field.name), str(field.name))
    unit = "°" if str(field.attrs.get("units")).startswith("degrees") else field.attrs.get("units", "1")
    return plain(name if unit == "1" else f"{name} ({unit})")


def velocity_scale(values: np.ndarray) -> colors.Normalize:
    """Logarithmic if the velocities span a wide range, as they do near the surface."""
    low, high = np.nanpercentile(values, [0.5, 99.5])
    return colors.LogNorm(low, high) if high > 3 * low else colors.Normalize(low, max(high, 1.001 * low))


def centred_scale(values: np.ndarray) -> colors.Normalize:
    return colors.CenteredNorm(0, float(np.nanpercentile(np.abs(values), 99)) or 1)


def draw_field(axes: Axes, field: xr.DataArray, scale: colors.Normalize, cmap: str) -> ScalarMappable:
    """A 2-D field. Its vertical or northward axis runs up the page."""
    upward = next(name for name in ("depth", "z", "latitude", "y") if name in field.dims)
    (across,) = set(field.dims) - {upward}
    field = field.transpose(upward, across)
    x, y = field[across].to_numpy(), field[upward].to_numpy()
    pixels = colormaps[cmap](scale(np.ma.masked_invalid(field.to_numpy())))
    edges = _edges(x), _edges(y)
    extent = *edges[0][[0, -1]], *edges[1][[0, -1]]
    # Lengths are to scale, except in a section of a sphere, whose axes have different units.
    aspect = {"depth": "auto", "latitude": 1 / np.cos(np.radians(y.mean()))}.get(upward, "equal")
    axes.pcolormesh(*edges, pixels, rasterized=True)
    axes.set(aspect=aspect, xlabel=labelled(field[across]), ylabel=labelled(field[upward]), xlim=extent[:2])
    axes.set_ylim(extent[:1:-1] if upward == "depth" else extent[2:])
    return ScalarMappable(scale, cmap)


def _edges(nodes: np.ndarray) -> np.ndarray:
    """Midway between the nodes, which may be graded."""
    if len(nodes) == 1:
        return nodes + np.array([-0.5, 0.5])
    padded = np.pad(nodes.astype(float), 1, "reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def add_colour_bar(
    figure: FigureBase, shown: ScalarMappable, axes: Axes | Sequence[Axes] | np.ndarray, label: str
) -> None:
    bar = figure.colorbar(shown, ax=axes, label=label, shrink=0.85, aspect=25, pad=0.015)
    if isinstance(shown.norm, colors.LogNorm):
        bar.set_ticks(LogLocator(subs=(1, 2, 3, 5)))
        bar.ax.yaxis.set_major_formatter("{x:g}")
        bar.ax.yaxis.set_minor_formatter(NullFormatter())
