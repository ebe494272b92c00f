"""Pressure and flux in a Darcy result."""

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from .._arguments import refuse_batch
from .._exceptions import InputError
from ..darcy import Flow, FluidStep

_ARROWS = 16  # Along the longer side.


def draw(result: Flow | FluidStep, *, step: int = -1, axis: int | None = None, index: int | None = None) -> Figure:
    """Pressure beside flux, at output `step` of a transient. Of three axes, layer `index` across `axis` is shown."""
    flow = result.flow if isinstance(result, FluidStep) else result
    grid, times = flow.grid, np.asarray(flow.time)
    fields = np.array([flow.pressure, *flow.velocity])
    refuse_batch("plot.show", times.ndim > 1 or fields.ndim != 1 + times.ndim + grid.ndim)
    notes, shown = [], list(range(grid.ndim))
    if times.ndim:
        step = _checked("step", step, len(times))
        fields = fields[:, step]
        notes.append(f"t = {times[step]:.4g}")
    if grid.ndim == 3:
        axis = int(np.argmin(grid.shape)) if axis is None else _checked("axis", axis, 3)
        index = grid.shape[axis] // 2 if index is None else _checked("index", index, grid.shape[axis])
        fields = np.take(fields, index, 1 + axis)
        shown.remove(axis)
        notes.append(f"{'xyz'[axis]} = {grid.axes[axis][index]:.4g}")

    figure = plt.figure(figsize=(10, 4.5), layout="compressed")
    figure.suptitle(", ".join(["Darcy flow", *notes]))
    panels = figure.subplots(1, 2, sharex=True, sharey=grid.ndim > 1)
    if grid.ndim == 1:
        for panel, values, label in zip(panels, fields, ("pressure", "flux")):
            panel.plot(grid.axes[0], values)
            panel.set(xlabel="x", ylabel=label)
        return figure

    speed = np.linalg.norm(fields[1:].astype(float), axis=0)
    edges = [grid.edges[a] for a in shown]
    # Flux in real rock spans many decades; the lowest of them are rounding.
    scale = (
        LogNorm(max(speed.min(), 1e-5 * speed.max()), speed.max(), clip=True)
        if speed.min() < speed.max() / 30
        else None
    )
    figure.colorbar(panels[0].pcolormesh(*edges, fields[0].T, cmap="viridis"), label="pressure")
    figure.colorbar(panels[1].pcolormesh(*edges, speed.T, cmap="magma", norm=scale), label="size of the flux")
    sides = [x[-1] - x[0] for x in edges]
    to_scale = max(sides) < 5 * min(sides)
    if speed.max() > 0:
        counts = [max(2, round(_ARROWS * side / max(sides))) if to_scale else _ARROWS for side in sides]
        i, j = (
            np.unique(np.searchsorted(x, x[0] + (np.arange(n) + 0.5) / n * s) - 1)
            for x, n, s in zip(edges, counts, sides)
        )
        u, v = ((fields[1 + a] / np.where(speed > 0, speed, 1))[np.ix_(i, j)].T for a in shown)
        x, y = (grid.axes[a][at] for a, at in zip(shown, (i, j)))
        arrow = {"pivot": "middle", "units": "inches", "scale": 6, "width": 0.015}
        panels[0].quiver(x, y, u, v, color="white", angles="uv", **arrow)
    for panel in panels:
        panel.ticklabel_format(scilimits=(-2, 4))
        panel.set(xlabel="xyz"[shown[0]], ylabel="xyz"[shown[1]], aspect="equal" if to_scale else "auto")
    return figure


def _checked(name: str, value: int, count: int) -> int:
    if not -count <= value < count:
        raise InputError(f"{name} must be below {count}, not {value}.")
    return value % count
