"""The profile of a layered inversion."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from .._exceptions import InputError
from ._fields import new_figure, plain

if TYPE_CHECKING:
    from ..tomography import Result

_COLOURS = {"p": "#24527a", "s": "#b2182b"}


def profile(result: "Result", *, ax: Axes | None = None) -> Axes:
    """Draw the `layers` of an inversion with `layered=True`, in bands of one standard error.

    Args:
        result: That of `tomography.invert`.
        ax: Matplotlib's axes to draw on. By default, those of a new figure.

    Returns:
        The axes, with velocity across and depth down, in the picks' units.

    Raises:
        InputError: If the result has no layers.
    """
    layers = getattr(result, "layers", None)
    if layers is None:
        raise InputError("plot.profile draws the result of tomography.invert with layered=True.")
    if ax is None:
        _, ((ax,),) = new_figure(1, 1, (4.5, 5))
    tops = layers["top"].to_numpy()
    edges = np.append(tops, tops[-1] + np.diff(tops, prepend=0)[-1])  # The last layer has no floor.
    for wave, colour in _COLOURS.items():
        if f"v{wave}" in layers:
            speed, error = layers[f"v{wave}"], layers[f"error_{wave}"]
            style: dict[str, Any] = {"orientation": "horizontal", "color": colour}
            ax.stairs(speed + error, edges, baseline=speed - error, fill=True, alpha=0.25, **style)
            ax.stairs(speed, edges, baseline=None, lw=1.5, label=f"V{wave}", **style)
    length, time = plain(result.picks.length_unit), plain(result.picks.time_unit)
    ax.set(xlabel=f"velocity ({length}/{time})", ylabel=f"depth ({length})", ylim=edges[[-1, 0]])
    ax.legend()
    return ax
