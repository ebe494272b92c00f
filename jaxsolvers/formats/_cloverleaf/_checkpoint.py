"""A hydrodynamic state in a NumPy `.npz` file, from which a run goes on exactly as it would have."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._exceptions import InputError
from .._archive import read_archive, write_archive
from .._text import FilePath
from .._whole_file import whole_file

if TYPE_CHECKING:
    from ...hydro import State

_VERSION = 1
_FIELDS = "density", "energy", "x_velocity", "y_velocity", "time", "step"
_KEYS = {name: name for name in _FIELDS} | {"dt": "timestep"}  # From a state's attributes to the file's arrays.


def write_checkpoint(state: "State", path: FilePath, *, notes: object = None, overwrite: bool = False) -> None:
    """Save a hydrodynamic state. The file appears whole or not at all.

    Args:
        state: What to save, with its grid, time and time step.
        path: The new file, which is a NumPy `.npz` archive.
        notes: Anything that JSON can hold, to keep beside the state.
        overwrite: Whether to replace a file that exists.

    Raises:
        InputError: If `path` exists and `overwrite` is false, or cannot be written.
    """
    arrays: dict[str, Any] = {key: np.asarray(getattr(state, name)) for name, key in _KEYS.items()}
    arrays |= {"spacing": state.grid.spacing, "origin": state.grid.origin, "notes": json.dumps(notes).encode()}
    with whole_file(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        write_archive(file, _VERSION, arrays)


def read_checkpoint(path: FilePath) -> tuple["State", Any]:
    """Read what `write_checkpoint` saved.

    Args:
        path: The checkpoint.

    Returns:
        The state, in the precision that it was saved in, and the notes.

    Raises:
        InputError: If the file is unreadable, damaged or of a later version; or if it holds float64, and JAX's 64-bit
            mode is off.
    """
    import jax
    import jax.numpy as jnp

    from ...grid import Grid
    from ...hydro import State

    damaged = f"{path} is damaged, or is not a checkpoint of a hydrodynamic run."
    try:
        with open(path, "rb") as file:
            stored = read_archive(file, path, _VERSION, damaged)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        arrays = {name: stored[key] for name, key in _KEYS.items()}
        grid = Grid(arrays["density"].shape, stored["spacing"], stored["origin"])
        notes = json.loads(stored["notes"].item())
    except (KeyError, ValueError, TypeError):
        raise InputError(damaged) from None
    if jax.dtypes.canonicalize_dtype(arrays["density"].dtype) != arrays["density"].dtype:
        raise InputError(f"{path} holds float64. First call jax.config.update('jax_enable_x64', True).")
    return State(grid, **{name: jnp.asarray(values) for name, values in arrays.items()}), notes
