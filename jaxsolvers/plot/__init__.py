"""Pictures of results."""

import importlib
from typing import Any

from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure

from .._exceptions import InputError
from ._figures import hypocentres, interface_map, map_view, section
from ._profile import profile
from ._surface_waves import dispersion_curves, period_map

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


def show(result: Any, **options: Any) -> Figure:
    """Draw any solver's result and return the figure. A notebook displays it; a script can save or show it.

    The options differ by solver, and are listed on its page of the manual.
    """
    # By name, so that drawing one solver's result imports no other solver.
    solver = type(result).__module__.removeprefix("jaxsolvers.").partition(".")[0]
    if type(result).__name__ not in _RESULTS.get(solver, ()):
        hint = " To draw a state, pass hydro.run(state, steps=0)." * (solver == "hydro")
        raise InputError(f"plot.show draws the result of a solver, not a {type(result).__name__}.{hint}")
    return importlib.import_module(f"._{solver}", __name__).draw(result, **options)


def animate(result: Any, *, field: str = "u", fps: float = 20) -> FuncAnimation:
    """Animate the snapshots of `spiral.run`, or those of `spiral.freeze` in the laboratory and frozen frames.

    Keep the animation with `.save("spiral.gif")`, or display `.to_jshtml()` in a notebook.
    """
    from . import _spiral

    return _spiral.animate(result, field=field, fps=fps)
