"""Writing a catalogue of events."""

from pathlib import Path
from typing import Any

from ..._exceptions import InputError
from .._spreadsheet import write_csv
from .._text import FilePath
from .._whole_file import whole_file
from ._hypodd import write_relocations
from ._prepare import as_catalogue
from ._quakeml import write_quakeml

QUAKEML_SUFFIXES = (".xml", ".qml", ".quakeml")
_WRITERS: dict[str, Any] = {".reloc": write_relocations, ".csv": write_csv} | dict.fromkeys(
    QUAKEML_SUFFIXES, write_quakeml
)


def write_catalogue(catalogue: Any, path: FilePath, *, overwrite: bool = False) -> None:
    """Write events with their errors. The file appears whole or not at all. For their picks too, see `write_picks`.

    Args:
        catalogue: A result in which events were relocated, or a data frame such as `read_catalogue` gives.
        path: The new file: `.xml` for QuakeML, `.reloc` for hypoDD, or `.csv`.
        overwrite: Whether to replace a file that exists.
    """
    events, suffix = as_catalogue(catalogue), Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"Cannot tell how to write events to {path}. End it in .xml (QuakeML), .reloc or .csv.")
    with whole_file(path, overwrite=overwrite) as draft:
        _WRITERS[suffix](events, draft)
