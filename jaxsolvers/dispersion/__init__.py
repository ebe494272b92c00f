"""Rayleigh and Love waves in layers: their speeds, the derivatives of those, and a profile from a measured curve."""

from ._profile import Profile, invert
from ._rock import brocher
from ._velocities import Curve, velocities

__all__ = ["Curve", "Profile", "brocher", "invert", "velocities"]
