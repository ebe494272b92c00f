"""Errors that a pair of stations shares between periods, since its whole dispersion curve comes from one record.

Taken as independent, thirty periods that are all late would pass for strong evidence of slow rock. These terms are part
of the noise and not of the Earth, so the predictions that are reported leave them out.
"""

from typing import Any

import jax
import numpy as np
import pandas as pd
from jax.tree_util import Partial

from .._data._survey import Survey, unique_rows
from .._earth import Earth
from .._surface_waves._profile import MeanSpeeds
from ._unknown import Block, Unknown, Values

_FAMILY = "path errors"
_WINDOWS = {"broad": 1.6, "narrow": 0.6}  # Their widths in ln(period).


class PathErrors(Unknown):
    """Each term is the height of a window on a pair's curve. Windows of one width overlap by half, in two blocks."""

    def __init__(self, survey: Survey, means: MeanSpeeds) -> None:
        surface, before = survey.surface, np.count_nonzero(~survey.on_surface)
        wave, waves = surface.arrivals[:, 0], surface.surface_waves
        branch = pd.factorize(pd.Series([each.branch for each in waves]))[0][wave]
        log_period = np.log([each.period / waves[0].period for each in waves])[wave]
        windows = {}
        for name, width in _WINDOWS.items():
            for half, shift in ("even", 0), ("odd", 0.5):
                number, within = np.divmod(log_period / width + shift, 1)
                windows[f"{name}, {half}"] = number, np.sin(np.pi * within)
        size = (means.scatter / means.speeds)[wave] * np.sqrt(surface.distance)
        self.blocks, self._terms = [], {}
        for name, (number, height) in windows.items():
            keys, owner = unique_rows(np.column_stack([branch, surface.paths, number]))
            if len(keys) < len(owner) / 2:  # Else they could hardly be told from the picks' own errors.
                owner = np.append(np.full(before, -1), owner)
                block = Block(f"{_FAMILY}: {name}", len(keys), means.misfit / 8, _FAMILY, owner=owner)
                self.blocks.append(block)
                self._terms[block.name] = owner, np.append(np.zeros(before), height * size / np.median(size))
        self.change = Partial(_change, jax.device_put(self._terms))

    def noise(self, values: Values) -> np.ndarray:
        return _noise(self._terms, values)


def _noise(terms: dict[str, Any], values: Values) -> Any:
    return sum(sizes * values[name][owner] for name, (owner, sizes) in terms.items())


def _change(terms: dict[str, Any], values: Values, earth: Earth) -> Earth:
    return earth._replace(arrival_delays=earth.arrival_delays + _noise(terms, values))
