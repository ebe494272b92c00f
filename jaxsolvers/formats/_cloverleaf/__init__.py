"""CloverLeaf's decks, and the checkpoints of their runs."""

from ._checkpoint import read_checkpoint, write_checkpoint
from ._deck import KNOWN_KINETIC_ENERGY, Deck, Region
from ._read import read_deck

__all__ = ["KNOWN_KINETIC_ENERGY", "Deck", "Region", "read_checkpoint", "read_deck", "write_checkpoint"]
