"""Flow through porous rock and beds of grains, by two-point finite volumes."""

from ._coupling import FluidStep, advance_fluid
from ._flow import Flow
from ._grains import compaction_source, kozeny_carman, porosity, pressure_force
from ._steady import effective_permeability, steady
from ._transient import above, transient
from ._wells import Well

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
