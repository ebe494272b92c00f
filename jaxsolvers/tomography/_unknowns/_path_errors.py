"""Errors that a pair of stations shares between periods, since its whole dispersion curve comes from one record.

Taken as independent, thirty periods that are all late would pass for strong evidence of slow rock. These terms are part
of the noise and not of the Earth, so the predictions that are reported leave them out.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jax.tree_util import Partial

from .._data._survey import Survey, unique_rows
from .._earth import Earth
from .._surface_waves._profile import MeanSpeeds
from ._unknown import Block, Unknown, Values

FAMILY = "path errors"
_OCTAVE = np.log(2)


class PathErrors(Unknown):
    def __init__(self, survey: Survey, means: MeanSpeeds) -> None:
        surface, before = survey.surface, np.count_nonzero(~survey.on_surface)
        wave, waves = surface.arrivals[:, 0], surface.surface_waves
        branch = pd.factorize(pd.Series([each.branch for each in waves]))[0][wave]
        octaves = np.log([each.period / waves[0].period for each in waves])[wave] / _OCTAVE + 0.01
        # Two sets of bands, which overlap by half, make the correlation fade with the difference in period.
        bands = {"all periods": 0 * octaves, "octaves": octaves // 1, "shifted octaves": (octaves + 0.5) // 1}
        size = (means.scatter / means.speeds)[wave] * np.sqrt(surface.distance)
        self.sizes = np.append(np.zeros(before), size / np.median(size))
        self.blocks = []
        for name, band in bands.items():
            keys, owner = unique_rows(np.column_stack([branch, surface.paths, band]))
            if len(keys) < len(owner) / 2:  # Else they could hardly be told from the picks' own errors.
                owner = np.append(np.full(before, -1), owner)
                self.blocks.append(Block(f"{FAMILY}: {name}", len(keys), means.misfit / 4, FAMILY, owner=owner))
        owners = {block.name: np.asarray(block.owner, np.int32) for block in self.blocks}
        self.change = Partial(_change, *jax.device_put((owners, self.sizes)))

    def noise(self, values: Values) -> np.ndarray:
        return self.sizes * sum(values[block.name][block.owner] for block in self.blocks)


def _change(owners: dict[str, Array], sizes: Array, values: Values, earth: Earth) -> Earth:
    return earth._replace(noise=sizes * sum((values[name][owner] for name, owner in owners.items()), jnp.zeros(())))
