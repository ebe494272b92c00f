"""Readers and writers of files. Each format has a module; none of them solves anything."""

from ._cloverleaf import Deck, Region, read_checkpoint, read_deck, write_checkpoint
from ._events._read import read_catalogue
from ._events._write import write_catalogue
from ._models._nonlinloc import write_nonlinloc
from ._models._read import read_model
from ._models._terrain import read_terrain
from ._models._write import write_model
from ._picks import Picks
from ._picks._check import Report, check
from ._picks._read import read_picks
from ._picks._write import write_picks
from ._text import Finding
from ._vtk import write_vtk

__all__ = [
    "Deck",
    "Finding",
    "Picks",
    "Region",
    "Report",
    "check",
    "read_catalogue",
    "read_checkpoint",
    "read_deck",
    "read_model",
    "read_picks",
    "read_terrain",
    "write_catalogue",
    "write_checkpoint",
    "write_model",
    "write_nonlinloc",
    "write_picks",
    "write_vtk",
]
