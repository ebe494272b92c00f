"""Pictures of results."""

import importlib
import importlib.util
from typing import Any

from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure

from .._exceptions import InputError

__all__ = ["animate", "show"]


def show(result: Any, **options: Any) -> Figure:
    """Draw any solver's result and return the figure. A notebook displays it; a script can save or show it.

    The options differ by solver, and are listed on its page of the manual.
    """
    # Results of `jaxsolvers.NAME` are drawn by `plot/_NAME.py`, so drawing one imports no other solver.
    package, solver, *_ = *type(result).__module__.split("."), ""
    if package != "jaxsolvers" or importlib.util.find_spec(f"._{solver}", __name__) is None:
        raise InputError(f"plot.show draws the result of a solver, not a {type(result).__name__}.")
    return importlib.import_module(f"._{solver}", __name__).draw(result, **options)


def animate(result: Any, *, field: str = "u", fps: float = 20) -> FuncAnimation:
    """Animate the snapshots of `spiral.run`, or those of `spiral.freeze` in the laboratory and frozen frames.

    Keep the animation with `.save("spiral.gif")`, or display `.to_jshtml()` in a notebook.
    """
    from . import _spiral

    return _spiral.animate(result, field=field, fps=fps)
