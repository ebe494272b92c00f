"""A multigrid cycle with line smoothing and semi-coarsening, on one device or several."""
