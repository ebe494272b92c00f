"""Running a TomoATT project on our solvers."""
