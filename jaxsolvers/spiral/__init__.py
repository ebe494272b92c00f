"""Spiral waves in a sheet of excitable medium: simulate them, track their tips, and freeze them."""

from ._contours import Contour, contour
from ._freeze import freeze
from ._integrals import moment_integrals
from ._medium import Medium, broken_wave
from ._paths import Rotation, fit_rotation
from ._reactions import Barkley, Cardiac, FitzHughNagumo
from ._results import Frozen, Result
from ._run import run
from ._stimuli import Block, Pulse
from ._tips import Tips, find_tips

__all__ = [
    "Barkley",
    "Block",
    "Cardiac",
    "Contour",
    "FitzHughNagumo",
    "Frozen",
    "Medium",
    "Pulse",
    "Result",
    "Rotation",
    "Tips",
    "broken_wave",
    "contour",
    "find_tips",
    "fit_rotation",
    "freeze",
    "moment_integrals",
    "run",
]
