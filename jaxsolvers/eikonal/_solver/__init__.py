"""First arrivals: the solve, its second-order correction, its tangent and adjoint, and how a job is run."""
