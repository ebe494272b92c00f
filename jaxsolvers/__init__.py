"""Differentiable solvers in JAX."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from ._exceptions import ConvergenceError, InputError

if TYPE_CHECKING:
    from ._status import Status, raising
    from .grid import Grid, SphericalGrid

__all__ = ["ConvergenceError", "Grid", "InputError", "SphericalGrid", "Status", "raising"]
__version__ = "0.1.0"

_HOMES = {"Grid": ".grid", "SphericalGrid": ".grid", "Status": "._status", "raising": "._status"}


def __getattr__(name: str) -> Any:
    # Nothing imports JAX until it is used, so that `--help` is quick and the command line can configure JAX first.
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name], __name__), name)
    if not name.startswith("_") and importlib.util.find_spec(f".{name}", __name__):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
