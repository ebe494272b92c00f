"""Where rays go: their length at each node, and a sample to draw."""

from typing import Any

import jax
import numpy as np

from ... import eikonal
from .._domain._domain import Domain
from ._data_set import Rays

_MOST_RAYS = 20_000  # Of more arrivals than this, a random sample stands for all.
_RAYS_KEPT = 600


@jax.jit
def rays_to(solution: eikonal.Solution, ends: Any, pairs: Any) -> tuple[jax.Array, jax.Array]:
    """The rays, and which of their steps move. Most do not, since a ray repeats its last vertex to fill the array."""
    rays = solution.rays(ends, pairs=pairs, throw=False)[0]
    return rays, (rays[:, 1:] != rays[:, :-1]).any(-1)


class RayCounter:
    """Adds up the rays of so many arrivals, batch by batch."""

    def __init__(self, domain: Domain, arrivals: int, seed: int) -> None:
        self.chart, self.frame, self.random = domain.chart, domain.frame, np.random.default_rng(seed)
        self.share = min(_MOST_RAYS / arrivals, 1)
        self.share_kept = _RAYS_KEPT / (self.share * arrivals)
        self.coverage = np.zeros(domain.grid.size)
        self.kept: list[np.ndarray] = []
        self.traced = self.touching = 0

    def sample(self, arrivals: np.ndarray) -> np.ndarray:
        return arrivals[self.random.random(len(arrivals)) < self.share]

    def add(self, rays: np.ndarray, moves: np.ndarray) -> None:
        """Both are as `rays_to` gives them."""
        grid, vertical = self.chart.grid, self.frame.vertical
        arrived = ~moves[:, -1]
        ray, vertex = np.nonzero(moves & arrived[:, None])
        tails, heads = rays[ray, vertex], rays[ray, vertex + 1]
        middles = (tails + heads) / 2
        lengths = np.linalg.norm((heads - tails) * self.chart.scales(middles), axis=-1)
        nodes = [np.searchsorted((x[1:] + x[:-1]) / 2, along) for x, along in zip(grid.axes, middles.T)]
        self.coverage += np.bincount(np.ravel_multi_index(nodes, grid.shape), lengths, grid.size)
        floor = grid.shape[vertical] - 1 if self.frame.down > 0 else 0
        self.touching += len(np.unique(ray[nodes[vertical] == floor]))
        self.traced += int(arrived.sum())
        for k in np.flatnonzero(arrived & (self.random.random(len(rays)) < self.share_kept)):
            self.kept.append(self.chart.back(rays[k, : moves[k].sum() + 1].astype(float)))

    def result(self) -> Rays:
        coverage = self.coverage.reshape(self.chart.grid.shape) / self.share
        return Rays(coverage, self.kept, self.touching / max(self.traced, 1))
