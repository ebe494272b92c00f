"""Travel times of first and later arrivals, their exact derivatives, and rays."""

from ._path import Leg
from ._phases import phase_rays, phase_times, reflection_times
from ._solution import Solution
from ._solve import sensitivity, solve, solve_from, travel_times
from ._sweep import SweepSolution, sweep
from ._tensor import TiltedAnisotropy
from ._upwind import Anisotropy

__all__ = [
    "Anisotropy",
    "Leg",
    "Solution",
    "SweepSolution",
    "TiltedAnisotropy",
    "phase_rays",
    "phase_times",
    "reflection_times",
    "sensitivity",
    "solve",
    "solve_from",
    "sweep",
    "travel_times",
]
