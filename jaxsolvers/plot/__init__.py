"""Pictures of results."""

import importlib
from typing import TYPE_CHECKING

from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure

from .._exceptions import InputError
from ._figures import hypocentres, interface_map, map_view, section
from ._profile import profile
from ._surface_waves import dispersion_curves, period_map

if TYPE_CHECKING:
    from ..spiral import Frozen, Result

__all__ = [
    "animate",
    "dispersion_curves",
    "hypocentres",
    "interface_map",
    "map_view",
    "period_map",
    "profile",
    "section",
    "show",
]

_RESULTS = {
    "eikonal": ("Solution", "SweepSolution"),
    "dispersion": ("Curve", "Profile"),
    "darcy": ("Flow", "FluidStep"),
    "hydro": ("Result",),
    "spiral": ("Result", "Frozen"),
    "tomography": ("Result",),
}


def show(result: object, **options: object) -> Figure:
    """Draw any solver's result.

    Args:
        result: What a solver of `eikonal`, `dispersion`, `darcy`, `hydro`, `spiral` or `tomography` returned.
        **options: For `tomography`, `field` and `truth`; for `eikonal`, `source` and `rays`; for `darcy`, `step`,
            `axis` and `index`; for `hydro`, `log`; for `spiral`, `field`. Each solver's page describes them.

    Returns:
        A new figure. A notebook displays it, and a script can save or show it.

    Raises:
        InputError: If `result` is no solver's, or is a batch from `vmap`.
    """
    # By name, so that drawing one solver's result imports no other solver.
    solver = type(result).__module__.removeprefix("jaxsolvers.").partition(".")[0]
    if type(result).__name__ not in _RESULTS.get(solver, ()):
        hint = " To draw a state, pass hydro.run(state, steps=0)." * (solver == "hydro")
        hint += " To draw a saved model, use plot.section or plot.map_view." * (type(result).__name__ == "Dataset")
        raise InputError(f"plot.show draws the result of a solver, not a {type(result).__name__}.{hint}")
    return importlib.import_module(f"._{solver}", __name__).draw(result, **options)


def animate(result: "Result | Frozen", *, field: str = "u", fps: float = 20) -> FuncAnimation:
    """Animate the snapshots of `spiral.run`, or those of `spiral.freeze` in the laboratory and frozen frames.

    Args:
        result: Of a run with `snapshots=True`.
        field: "u" or "v".
        fps: Frames a second.

    Returns:
        The animation. Keep it with `.save("spiral.gif")`, or display `.to_jshtml()` in a notebook.

    Raises:
        InputError: If the result has no snapshots, or is a batch from `vmap`.
    """
    from . import _spiral

    return _spiral.animate(result, field=field, fps=fps)
