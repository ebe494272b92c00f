"""Readers and writers of files. Each format has a module; none of them solves anything."""

from ._check import Report, check
from ._checkpoint import read_checkpoint, write_checkpoint
from ._cloverleaf import read_deck
from ._deck import Deck, Region
from ._models import read_model, write_model
from ._picks import Picks
from ._read_picks import read_picks
from ._reading import Finding
from ._vtk import write_vtk
from ._write_picks import write_picks

__all__ = [
    "Deck",
    "Finding",
    "Picks",
    "Region",
    "Report",
    "check",
    "read_checkpoint",
    "read_deck",
    "read_model",
    "read_picks",
    "write_checkpoint",
    "write_model",
    "write_picks",
    "write_vtk",
]
