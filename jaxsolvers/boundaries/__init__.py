"""Conditions on the faces of a box, and the ghost values that impose them.

`faces` lists one `(low, high)` pair per axis; a single condition in place of a pair holds on both faces. Each value
in a condition is a number, an array with the shape of the face, or a function of time that returns one.
"""

from ._conditions import Dirichlet, Flux, Neumann, Periodic, Robin, Wall

# For `darcy`. They are not public.
from ._conditions import Faces, Value, as_pytree, face_name, face_pairs, face_value, periodic_jump  # noqa: F401  # isort: skip
from ._ghosts import fill_ghosts

__all__ = ["Dirichlet", "Flux", "Neumann", "Periodic", "Robin", "Wall", "fill_ghosts"]
