"""Teleseisms: the time in a reference Earth, plus what the model adds along the ray that it has there.

By Fermat's principle the ray's own shift matters only to second order, and anomalies in the mantle are a few per cent.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.ndimage import map_coordinates

from ..._status import Status
from .._domain._domain import Domain
from .._earth import Earth
from .._teleseisms._upgoing import Upgoing
from ._data_set import DataSet, Rays

_RAYS_KEPT = 300


class Teleseisms(DataSet):
    """A ray is sampled where it crosses each row of the grid."""

    wave: Array  # These two are per arrival.
    in_reference: Array  # Its time.
    places: Array  # Fractional node indices, with the axes (coordinate, arrival, row).
    lengths: Array  # These three are per sample: that it stands for,
    in_ground: Array  # the share of its cell that is ground,
    expected: Array  # and the reference's slowness.
    is_buried: Array  # Per row, whether it lies under all the stations.
    waves: tuple[str, ...] = eqx.field(static=True)

    @staticmethod
    def of(upgoing: Upgoing, domain: Domain) -> "Teleseisms":
        axes, survey = domain.grid.axes, upgoing.survey
        points, steps = upgoing.traced(axes[0])
        points = domain.frame.near(points, np.array([x.mean() for x in axes]))
        lengths = (np.pad(steps, [(0, 0), (1, 0)]) + np.pad(steps, [(0, 0), (0, 1)])) / 2
        places = np.array([np.interp(points[..., k], x, np.arange(len(x))) for k, x in enumerate(axes)])
        # The reference is taken at the nodes, as the model is, so that the grid adds no error of its own.
        at_nodes = upgoing.slowness(np.broadcast_to(axes[0], lengths.shape))
        expected = map_coordinates(at_nodes, [np.indices(lengths.shape)[0], places[0]], order=1, mode="nearest")
        in_ground = map_coordinates(domain.ground.astype(float), places, order=1, mode="nearest")
        samples = places, lengths * (in_ground > 1e-3), np.maximum(in_ground, 1e-3), expected
        is_buried = axes[0] > survey.ends[1][:, 0].max()
        return Teleseisms(survey.arrivals[:, 0].astype(np.int32), upgoing.times, *samples, is_buried, survey.waves)  # type: ignore[arg-type]

    def travel_times(self, earth: Earth) -> tuple[Array, Status]:
        slowness = jnp.stack([earth.slowness[wave] for wave in self.waves])
        wave = jnp.broadcast_to(self.wave[:, None], self.lengths.shape)
        slowness = jnp.where(slowness < jnp.inf, slowness, 0)
        samples = jax.scipy.ndimage.map_coordinates(slowness, [wave, *self.places], order=1, mode="nearest")
        ratios = samples / (self.in_ground * self.expected)
        # Relative times cannot tell a level's mean. A fit would lower it, only to make its anomalies count for more.
        for number in range(len(self.waves)):
            weights = (self.lengths + 1e-9) * (wave == number)
            means = ((weights * ratios).sum(0) + 1e-20) / (weights.sum(0) + 1e-20)
            ratios /= jnp.where((wave == number) & self.is_buried, means, 1)
        return self.in_reference + (self.lengths * self.expected * (ratios - 1)).sum(1), Status()

    def rays(self, earth: Earth, domain: Domain, seed: int) -> Rays:
        places, grid = np.asarray(self.places), domain.grid
        nearest = np.ravel_multi_index(np.rint(places).astype(int), grid.shape, mode="clip")
        coverage = np.bincount(nearest.ravel(), np.ravel(self.lengths), grid.size).reshape(grid.shape)
        kept = places[:, np.random.default_rng(seed).permutation(places.shape[1])[:_RAYS_KEPT]]
        sample = np.stack([np.interp(index, np.arange(len(x)), x) for index, x in zip(kept, grid.axes)], -1)
        return Rays(coverage, list(sample), 0.0)
