"""First-arrival travel times, their exact derivatives, and rays."""

from ._solution import Solution
from ._solve import sensitivity, solve, solve_from, travel_times
from ._sweep import SweepSolution, sweep
from ._upwind import Anisotropy

__all__ = ["Anisotropy", "Solution", "SweepSolution", "sensitivity", "solve", "solve_from", "sweep", "travel_times"]
