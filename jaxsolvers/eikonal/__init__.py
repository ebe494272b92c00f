"""Travel times of first and later arrivals, their exact derivatives, and rays."""

from ._later_arrivals._path import Leg
from ._later_arrivals._phases import phase_rays, phase_times, reflection_times
from ._metrics._tensor import TiltedAnisotropy
from ._solution import Solution
from ._solve import sensitivity, solve, solve_from, travel_times
from ._stencil._upwind import Anisotropy
from ._sweeps._sweep import SweepSolution, sweep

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
