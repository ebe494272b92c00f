"""Compressible flow in two dimensions, by a staggered Lagrange-remap scheme that can reproduce CloverLeaf's."""

from ._gas import IdealGas
from ._open_faces import Inflow, Outflow
from ._run import Result, run, step
from ._scheme import Scheme
from ._stages import (
    PdV,
    accelerate,
    advect_cells,
    advect_momentum,
    equation_of_state,
    pdv,
    timestep,
    viscosity,
    volume_fluxes,
)
from ._state import State, Summary, initial_state, summarize

__all__ = [
    "IdealGas",
    "Inflow",
    "Outflow",
    "PdV",
    "Result",
    "Scheme",
    "State",
    "Summary",
    "accelerate",
    "advect_cells",
    "advect_momentum",
    "equation_of_state",
    "initial_state",
    "pdv",
    "run",
    "step",
    "summarize",
    "timestep",
    "viscosity",
    "volume_fluxes",
]
