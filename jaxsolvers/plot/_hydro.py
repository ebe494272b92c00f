"""The density, pressure, energy and speed of a gas."""

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from .._arguments import refuse_batch
from ..hydro import Result

_COLOURS = {"density": "viridis", "pressure": "magma", "specific internal energy": "inferno", "speed": "cividis"}


def draw(result: Result, *, log: bool = False) -> Figure:
    """Maps of the last state, or profiles if the box is a tube. `log` puts all but the speed on logarithmic scales."""
    refuse_batch("plot.show", result.state.density.ndim != 2)
    state = result.state
    nodes = np.hypot(state.x_velocity, state.y_velocity)
    speed = (nodes[:-1, :-1] + nodes[1:, :-1] + nodes[:-1, 1:] + nodes[1:, 1:]) / 4
    fields = np.asarray(state.density), np.asarray(result.scheme.eos(state.density, state.energy)), state.energy, speed
    x, y = state.grid.edges
    tube = min(state.grid.shape) <= 2
    along = int(np.argmax(state.grid.shape))
    aspect = (y[-1] - y[0]) / (x[-1] - x[0])

    height = 6.0 if tube else 1.4 + 7.2 * float(np.clip(aspect, 0.3, 1.2))
    figure = plt.figure(figsize=(10, height), layout="constrained")
    figure.suptitle(f"t = {float(state.time):.4g}, step {int(state.step)}")
    for axes, (name, colours), field in zip(figure.subplots(2, 2).flat, _COLOURS.items(), fields):
        values = np.asarray(field)
        logarithmic = log and name != "speed" and values.max() > 0
        if tube:
            axes.plot(state.grid.axes[along], values.mean(axis=1 - along))
            axes.set(xlabel="xy"[along], ylabel=name, yscale="log" if logarithmic else "linear")
            continue
        image = axes.imshow(
            values.T,
            cmap=colours,
            norm=LogNorm() if logarithmic else None,
            origin="lower",
            extent=(x[0], x[-1], y[0], y[-1]),
            aspect="equal" if 0.2 <= aspect <= 5 else "auto",
        )
        figure.colorbar(image, ax=axes, shrink=0.9)
        axes.set(title=name, xlabel="x", ylabel="y")
    return figure
