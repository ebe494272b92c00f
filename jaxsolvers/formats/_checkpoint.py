"""A hydrodynamic state in a NumPy `.npz` file, from which a run goes on exactly as it would have."""

import json
import zipfile
from typing import TYPE_CHECKING, Any

import numpy as np

from .._exceptions import InputError
from ._text import FilePath
from ._whole_file import whole_file

if TYPE_CHECKING:
    from ..hydro import State

_VERSION = 1
_ARRAYS = "density", "energy", "x_velocity", "y_velocity", "time", "timestep", "step"


def write_checkpoint(path: FilePath, state: "State", notes: Any = None, *, overwrite: bool = False) -> None:
    """Save a state, and any `notes` that JSON can hold. The file appears whole or not at all."""
    arrays: dict[str, Any] = {name: np.asarray(getattr(state, name)) for name in _ARRAYS}
    arrays |= {"spacing": state.grid.spacing, "origin": state.grid.origin, "notes": json.dumps(notes).encode()}
    with whole_file(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        np.savez(file, format_version=_VERSION, **arrays)


def read_checkpoint(path: FilePath) -> tuple["State", Any]:
    """The state and the notes that `write_checkpoint` saved."""
    import jax
    import jax.numpy as jnp

    from ..grid import Grid
    from ..hydro import State

    try:
        with open(path, "rb") as stream, np.lib.npyio.NpzFile(stream) as file:
            version = int(file["format_version"])
            if version == _VERSION:
                arrays = {name: file[name] for name in _ARRAYS}
                grid = Grid(arrays["density"].shape, file["spacing"], file["origin"])
                notes = json.loads(file["notes"].item())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (KeyError, ValueError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile):
        raise InputError(f"{path} is damaged, or is not a checkpoint of a hydrodynamic run.") from None
    if version != _VERSION:
        raise InputError(f"{path} has format version {version}, but this jaxsolvers reads version {_VERSION}.")
    if jax.dtypes.canonicalize_dtype(arrays["density"].dtype) != arrays["density"].dtype:
        raise InputError(f"{path} holds float64. First call jax.config.update('jax_enable_x64', True).")
    return State(grid, **{name: jnp.asarray(values) for name, values in arrays.items()}), notes
