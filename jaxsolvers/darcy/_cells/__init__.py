"""Cells and their connections: the matrix, the drops in potential, sealed regions, and the split between devices."""
