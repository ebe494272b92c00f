"""A free constant for each distant event and phase. It takes up the origin time and all the Earth outside the grid."""

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial

from .._data._survey import Survey, medians_by
from .._domain._domain import Domain
from .._earth import Earth
from ._unknown import Block, Unknown, Values

_NAME = "teleseisms' constants"


class TeleseismTerms(Unknown):
    def __init__(self, survey: Survey, domain: Domain, expected: np.ndarray) -> None:
        """`expected` has each teleseism's time in the reference Earth."""
        far, owner, times = survey.is_teleseism, np.full(len(survey.arrivals), -1), np.zeros(len(survey.arrivals))
        owner[far], times[far] = survey.part(far).gathers, expected
        count = owner.max() + 1
        chosen = far[survey.first] & (survey.second < 0)
        residual = (survey.observed - times[survey.first])[chosen]
        self._start = medians_by(owner[survey.first[chosen]], residual, count)
        self.blocks = [Block(_NAME, count, domain.misfit, owner=owner, is_delay=True, is_free=True)]
        self.change = Partial(_change, jax.device_put(owner.astype(np.int32)))

    def start(self) -> Values:
        return {_NAME: self._start}


def _change(owner: Array, values: Values, earth: Earth) -> Earth:
    return earth._replace(arrival_delays=earth.arrival_delays + values[_NAME][owner] * (owner >= 0))
