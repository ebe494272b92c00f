"""Conditions on the faces of a box, and the ghost values that impose them.

`faces` lists one `(low, high)` pair per axis; a single condition in place of a pair holds on both faces. Each value
in a condition is a number, an array with the shape of the face, or a function of time that returns one.
"""

from ._conditions import Dirichlet, Flux, Neumann, Periodic, Robin, Wall
from ._ghosts import fill_ghosts

__all__ = ["Dirichlet", "Flux", "Neumann", "Periodic", "Robin", "Wall", "fill_ghosts"]
