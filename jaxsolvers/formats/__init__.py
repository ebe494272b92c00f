"""Readers and writers of files. Each format has a module; none of them solves anything."""

from ._checkpoint import read_checkpoint, write_checkpoint
from ._cloverleaf import Deck, read_deck
from ._vtk import write_vtk

__all__ = ["Deck", "read_checkpoint", "read_deck", "write_checkpoint", "write_vtk"]
