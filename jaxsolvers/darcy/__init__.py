"""Flow through porous rock and beds of grains, by two-point finite volumes."""

from ._flow import Flow
from ._grains._coupling import FluidStep, advance_fluid
from ._grains._maps import compaction_source, kozeny_carman, porosity, pressure_force
from ._model._wells import Well
from ._steady import effective_permeability, steady
from ._transient import above, transient

__all__ = [
    "Flow",
    "FluidStep",
    "Well",
    "above",
    "advance_fluid",
    "compaction_source",
    "effective_permeability",
    "kozeny_carman",
    "porosity",
    "pressure_force",
    "steady",
    "transient",
]
