"""Spiral waves in a sheet of excitable medium: simulate them, track their tips, and freeze them."""

from ._equation._medium import Medium, broken_wave
from ._equation._reactions import Barkley, Cardiac, FitzHughNagumo
from ._freezing._freeze import freeze
from ._freezing._integrals import moment_integrals
from ._records._contours import Contour, contour
from ._records._paths import Rotation, fit_rotation
from ._records._tips import Tips, find_tips
from ._results import Frozen, Result
from ._run import run
from ._stepping._stimuli import Block, Pulse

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
