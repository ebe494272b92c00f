"""Where the rays of the final model go."""

from typing import Any

import jax
import numpy as np

from .. import eikonal
from ._forward import Forward, Parameters, all_ends
from ._setup import Setup

_MOST_RAYS = 40_000  # Of more arrivals than this, a random sample stands for all.
_RAYS_AT_ONCE = 4096
_NODES_AT_ONCE = 2**25
_RAYS_KEPT = 600


@jax.jit
def rays_to(solution: eikonal.Solution, ends: Any, pairs: Any) -> tuple[jax.Array, jax.Array]:
    """The rays, and which of their steps move. Most do not, since a ray repeats its last vertex to fill the array."""
    rays = solution.rays(ends, pairs=pairs, throw=False)[0]
    return rays, (rays[:, 1:] != rays[:, :-1]).any(-1)


def batches(forward: Forward) -> tuple[int, int]:
    """How many solves are made at a time, and how many rays traced."""
    group = min(max(_NODES_AT_ONCE // forward.grid.size, 1), forward.most_solves)
    return group, min(_RAYS_AT_ONCE, max(len(wave.pairs) for wave in forward.waves))


def trace_rays(setup: Setup, parameters: Parameters) -> tuple[np.ndarray, list[np.ndarray], float]:
    """The length of ray nearest each node, some of the rays, and the share of them that touches the floor."""
    forward, domain, rng = setup.forward, setup.domain, np.random.default_rng(setup.options.seed)
    grid, frame_origin = domain.grid, np.array(forward.grid.origin)
    share = min(_MOST_RAYS / len(setup.survey.arrivals), 1)
    floor = grid.shape[0] - 1 if domain.vertical == 0 else 0
    coverage, kept, touching, traced = np.zeros(grid.size), [], 0, 0
    group, width = batches(forward)
    for k, (wave, (starts, ends)) in enumerate(zip(forward.waves, jax.device_get(all_ends(forward, parameters)))):
        pairs = np.asarray(wave.pairs)[rng.random(len(wave.pairs)) < share]
        for first in range(0, len(starts), group):
            # Batches are filled up by repeats, so that one compilation serves them all.
            solution = forward.solve(parameters, k, np.resize(starts[first : first + group], (group, grid.ndim)))
            mine = pairs[(pairs[:, 0] >= first) & (pairs[:, 0] < first + group)] - np.array([first, 0], np.int32)
            for chunk in np.split(mine, range(width, len(mine), width)) if len(mine) else []:
                rays, moves = (
                    np.asarray(x)[: len(chunk)] for x in rays_to(solution, ends, np.resize(chunk, (width, 2)))
                )
                arrived = ~moves[:, -1]
                ray, vertex = np.nonzero(moves & arrived[:, None])
                tails, heads = rays[ray, vertex] - frame_origin, rays[ray, vertex + 1] - frame_origin
                lengths = np.linalg.norm((heads - tails) * domain.unit_lengths, axis=-1)
                nodes = np.rint((tails + heads) / 2 / grid.spacing).astype(int)
                coverage += np.bincount(np.ravel_multi_index(tuple(nodes.T), grid.shape, "clip"), lengths, grid.size)
                touching += len(np.unique(ray[nodes[:, domain.vertical] == floor]))
                traced += int(arrived.sum())
                shown = rng.random(arrived.sum()) < _RAYS_KEPT / (share * len(setup.survey.arrivals))
                for i in np.flatnonzero(arrived)[shown]:
                    kept.append(rays[i, : moves[i].sum() + 1] - frame_origin + grid.origin)
    return coverage.reshape(grid.shape) / share, kept, touching / max(traced, 1)
