"""Lengths on a grid: Cartesian, spherical or graded, and with elliptical anisotropy."""
