"""Conditions on the faces of a box, and the ghost values that impose them.

`faces` lists one `(low, high)` pair per axis; a single condition in place of a pair holds on both faces. Each value
in a condition is a number, an array with the shape of the face, or a function of time that returns one.
"""

from ._conditions import (  # noqa: F401
    Condition,
    Dirichlet,
    FacePairs,
    Faces,
    Flux,
    Neumann,
    Periodic,
    Robin,
    Value,
    Wall,
    as_pytree,
    at_time,
    face_name,
    face_pairs,
    face_value,
    periodic_jump,
    plane_faces,
    values_of,
)
from ._ghosts import fill_ghosts

# The other names are for the solvers, and are no promise to users.
__all__ = ["Dirichlet", "Flux", "Neumann", "Periodic", "Robin", "Wall", "fill_ghosts"]
