"""What the other packages of jaxsolvers may use beside the public names. None of it is promised to users."""

from ._data._first_arrivals import FirstArrivals, Wave, plan_waves
from ._data._survey import Survey
from ._earth import Earth
from ._earth_models import EARTH_MODELS
from ._fit._checkpoint import discard, stages_in
from ._layered import LayeredTimes, Section
from ._processes import leads
from ._synthetic import demo_survey
from ._unknowns._features import depth_taper

__all__ = [
    "EARTH_MODELS",
    "Earth",
    "FirstArrivals",
    "LayeredTimes",
    "Section",
    "Survey",
    "Wave",
    "demo_survey",
    "depth_taper",
    "discard",
    "leads",
    "plan_waves",
    "stages_in",
]
