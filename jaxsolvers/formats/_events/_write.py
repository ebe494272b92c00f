"""Writing a catalogue of events."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from ..._exceptions import InputError
from .._results import HasCatalogue
from .._spreadsheet import write_csv
from .._text import FilePath
from .._whole_file import whole_file
from ._hypodd import write_relocations
from ._prepare import as_catalogue
from ._quakeml import write_quakeml

QUAKEML_SUFFIXES = (".xml", ".qml", ".quakeml")
_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {".reloc": write_relocations, ".csv": write_csv}
_WRITERS |= dict.fromkeys(QUAKEML_SUFFIXES, write_quakeml)


def write_catalogue(catalogue: pd.DataFrame | HasCatalogue, path: FilePath, *, overwrite: bool = False) -> None:
    """Write events with their errors. The file appears whole or not at all. For their picks too, see `write_picks`.

    Args:
        catalogue: A result in which events were relocated, or a data frame such as `read_catalogue` gives.
        path: The new file: `.xml` for QuakeML, `.reloc` for hypoDD, or `.csv`.
        overwrite: Whether to replace a file that exists.

    Raises:
        InputError: If `path` exists and `overwrite` is false, or cannot be written; if no events were relocated; or
            if events in x, y and z are to go into QuakeML or `.reloc`.
    """
    events, suffix = as_catalogue(catalogue), Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"Cannot tell how to write events to {path}. End it in .xml (QuakeML), .reloc or .csv.")
    with whole_file(path, overwrite=overwrite) as draft:
        _WRITERS[suffix](events, draft)
