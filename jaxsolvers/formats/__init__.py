"""Readers and writers of files. Each format has a module; none of them solves anything."""

from ._check import Report, check
from ._checkpoint import read_checkpoint, write_checkpoint
from ._cloverleaf import Deck, read_deck
from ._models import read_model, write_model
from ._picks import Picks
from ._read_picks import read_picks
from ._vtk import write_vtk
from ._write_picks import write_picks

__all__ = [
    "Deck",
    "Picks",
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
