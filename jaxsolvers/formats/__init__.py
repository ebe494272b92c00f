"""Readers and writers of files. Each format has a module; none of them solves anything."""

from ._cloverleaf import Deck, read_deck

__all__ = ["Deck", "read_deck"]
