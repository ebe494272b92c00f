"""Wavefronts."""

import numpy as np
import xarray as xr
from matplotlib import colors
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .._arguments import refuse_batch
from .._exceptions import InputError
from ..eikonal import Solution, SweepSolution
from ._fields import add_colour_bar, draw_field, new_figure


def draw(solution: Solution | SweepSolution, *, source: int = 0, rays: ArrayLike | None = None) -> Figure:
    """One source's times, with wavefronts and the rays to the points `rays`. In 3-D, sections through the source."""
    refuse_batch("plot.show", solution.times.ndim != 1 + solution.grid.ndim)
    if not 0 <= source < len(solution.times):
        raise InputError(f"source is {source}, but the solution has {len(solution.times)} sources.")
    times = solution.to_xarray()["times"].isel(source=source)
    times = times.where(np.isfinite(times))
    earliest = dict(zip(times.dims, np.unravel_index(np.nanargmin(times), times.shape)))
    sections: list[xr.DataArray] = [times] if times.ndim == 2 else [times.isel({a: earliest[a]}) for a in times.dims]
    figure, panels = new_figure(1, len(sections), (3 + 3.5 * len(sections), 4))
    scale = colors.Normalize(float(times.min()), float(times.max()))
    paths = np.zeros((0, 0, times.ndim))
    if rays is not None:
        if not isinstance(solution, Solution):
            raise InputError("rays needs a solution from eikonal.solve or solve_from.")
        points = np.asarray(rays, float)
        paths = np.asarray(solution.rays(points, pairs=np.array([(source, k) for k in range(len(points))])))
    for axes, section in zip(panels.flat, sections):
        shown = draw_field(axes, section, scale, "viridis")
        across, upward = section.dims[::-1] if "depth" in times.dims else section.dims
        axes.contour(
            section[across], section[upward], section.transpose(upward, across), 12, colors="w", linewidths=0.6
        )
        for path in paths:
            axes.plot(*(path[:, times.dims.index(name)] for name in (across, upward)), color="#d62728", lw=1)
    add_colour_bar(figure, shown, panels, "time")
    return figure
