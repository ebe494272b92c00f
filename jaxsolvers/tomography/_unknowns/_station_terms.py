"""A delay for each wave at each receiver, for ground beneath it that is too small for the grid."""

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from .._data._survey import Survey
from .._domain._domain import Domain
from .._earth import Earth
from ._unknown import Block, Unknown, Values


def block_name(wave: str) -> str:
    return f"{wave} station delays"


class StationTerms(Unknown):
    def __init__(self, survey: Survey, domain: Domain) -> None:
        wave, _, receiver = survey.arrivals.T
        size = len(survey.receivers)
        self.blocks = [
            Block(block_name(name), size, domain.misfit / 4, "station delays", owner=owner, is_delay=True)
            for k, name in enumerate(survey.waves)
            for owner in [np.where(wave == k, receiver, -1)]
        ]
        self.change = Partial(_change)


def _change(values: Values, earth: Earth) -> Earth:
    """Surface waves have none."""
    delays = jnp.stack([values[block_name(wave)] for wave in "PS" if block_name(wave) in values])
    return earth._replace(station_delays=jnp.concatenate([delays, earth.station_delays[len(delays) :]]))
