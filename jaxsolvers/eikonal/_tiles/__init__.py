"""Relaxing a fixed point tile by tile, as in the fast iterative method: in plain JAX, and as kernels."""
