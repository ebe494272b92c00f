"""Travel-time tomography: picks in, a velocity model out."""

from ._earth_models import earth_model
from ._fit._stages import Progress
from ._invert import invert, relocate
from ._locate import locate
from ._options import Options
from ._prepare import add_differences, select, weigh
from ._problem import Problem, problem
from ._result import Result
from ._synthetic import checkerboard, layered_model

__all__ = [
    "Options",
    "Problem",
    "Progress",
    "Result",
    "add_differences",
    "checkerboard",
    "earth_model",
    "invert",
    "layered_model",
    "locate",
    "problem",
    "relocate",
    "select",
    "weigh",
]
