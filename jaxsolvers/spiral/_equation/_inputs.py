"""The grids that a sheet may have, and the precision of a run's arguments."""

from typing import TypeVar

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from ..._arguments import shaped
from ..._exceptions import InputError
from ..._status import is_traced
from ...grid import Grid

T = TypeVar("T")


def check_grid(grid: Grid) -> None:
    if not isinstance(grid, Grid) or grid.ndim != 2 or not grid.is_uniform or min(grid.shape) < 3:
        raise InputError(f"grid must be an evenly spaced Grid of two axes with at least 3 nodes each, not {grid!r}.")


def checked_mask(name: str, mask: ArrayLike, grid: Grid) -> Array:
    """A mask over the grid. Smooth weights would be true nearly everywhere, and have no derivative."""
    mask = shaped(name, mask, grid.shape)
    if mask.dtype.kind == "f" and (is_traced(mask) or not np.isin(mask, (0, 1)).all()):
        raise InputError(f"{name} must be a mask of booleans, not weights.")
    return mask.astype(bool)


def bounds(grid: Grid) -> str:
    return " and ".join(f"{name} from {axis[0]:.7g} to {axis[-1]:.7g}" for name, axis in zip("xy", grid.axes))


def floats_as_arrays(tree: T) -> T:
    """Python floats would be static under `filter_jit`, so that every new value was compiled again."""
    return jax.tree.map(lambda x: np.asarray(x) if isinstance(x, float | np.floating) else x, tree)


def with_dtype(tree: T, dtype: DTypeLike) -> T:
    """The tree with its floats in the state's precision."""
    return jax.tree.map(lambda x: x.astype(dtype) if isinstance(x, Array) and x.dtype.kind == "f" else x, tree)
