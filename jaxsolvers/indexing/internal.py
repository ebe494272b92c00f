"""What the other packages of jaxsolvers may use beside the public names. None of it is promised to users."""

from ._halos import AXIS, Slabs
from ._interpolation import around, average, corner_indices, corners
from ._plain import write_distinct

__all__ = ["AXIS", "Slabs", "around", "average", "corner_indices", "corners", "write_distinct"]
