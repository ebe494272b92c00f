"""Readers and writers of files. Each format has a module; none of them solves anything."""

from ._models import read_model, write_model
from ._picks import Picks
from ._read_picks import read_picks

__all__ = ["Picks", "read_model", "read_picks", "write_model"]
