"""Rayleigh and Love waves in layers: their speeds, the derivatives of those, and a profile from a measured curve."""

from ._velocities import Curve, velocities

__all__ = ["Curve", "velocities"]
