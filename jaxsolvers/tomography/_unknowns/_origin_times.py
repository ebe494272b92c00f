"""How much later than stated each event began. There is no prior, so the stated times have no say."""

from jax.tree_util import Partial

from .._data._survey import Survey
from .._domain._domain import Domain
from .._earth import Earth
from ._unknown import Block, Unknown, Values

ORIGIN_TIMES = "origin times"


class OriginTimes(Unknown):
    def __init__(self, survey: Survey, domain: Domain) -> None:
        size, owner = len(survey.sources), survey.events
        self.blocks = [Block(ORIGIN_TIMES, size, domain.misfit, owner=owner, is_delay=True, is_free=True)]
        self.change = Partial(_change)
        self._origins = domain.origins

    def start(self) -> Values:
        return {ORIGIN_TIMES: self._origins}


def _change(values: Values, earth: Earth) -> Earth:
    return earth._replace(origin_delays=values[ORIGIN_TIMES])
