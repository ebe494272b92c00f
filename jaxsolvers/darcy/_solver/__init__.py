"""Preconditioned conjugate gradients with iterative refinement, and their tangent and adjoint."""
