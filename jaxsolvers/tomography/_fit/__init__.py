"""Fitting any unknowns to any data sets: the objective, its minimum, and the sizes of priors and errors."""
