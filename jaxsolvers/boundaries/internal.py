"""What the other packages of jaxsolvers may use beside the public names. None of it is promised to users."""

from ._conditions import (
    Condition,
    FacePairs,
    Faces,
    Value,
    as_pytree,
    at_time,
    face_name,
    face_pairs,
    face_value,
    periodic_jump,
    plane_faces,
    values_of,
)

__all__ = [
    "Condition",
    "FacePairs",
    "Faces",
    "Value",
    "as_pytree",
    "at_time",
    "face_name",
    "face_pairs",
    "face_value",
    "periodic_jump",
    "plane_faces",
    "values_of",
]
