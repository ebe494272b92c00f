"""Seeded media and points that are as unkind as users' can be, and a lower bound on their times."""

import itertools

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra


def blocky_medium(rng, grid):
    """Blocks, layers and walls one node thick, at contrasts up to 1e4, some of air. The ground is all in one piece."""
    contrast, with_air = rng.choice([2, 10, 100, 1e4]), rng.random() < 0.5

    def rock():
        return contrast ** -rng.choice([0, 1, rng.random()])

    slowness = np.full(grid.shape, rock())
    for _ in range(rng.integers(1, 9)):
        first = rng.integers(0, grid.shape)
        size = np.where(rng.random(grid.ndim) < 0.3, 1, rng.integers(1, grid.shape))
        block = [slice(low, low + n) for low, n in zip(first, size)]
        if rng.random() < 0.3:
            slowness[..., block[-1]] = rock()
        else:
            slowness[tuple(block)] = np.inf if with_air and rng.random() < 0.3 else rock()
    pieces, _ = ndimage.label(np.isfinite(slowness))
    return np.where(pieces == 1 + np.bincount(pieces.ravel())[1:].argmax(), slowness, np.inf)


def awkward_points(rng, slowness, count):
    """In node indices: half at random, and half on nodes, midway between them, or a hair from either."""
    ground = np.argwhere(np.isfinite(slowness))
    nodes = ground[rng.integers(len(ground), size=count)]
    special = rng.choice([0, 0, 1e-7, 2e-4, 0.4999, 0.5, 0.503, 0.9], nodes.shape) * rng.choice([-1, 1], nodes.shape)
    offsets = np.where(rng.random((count, 1)) < 0.5, special, rng.uniform(-0.9, 0.9, nodes.shape))
    return np.clip(nodes + offsets, 0, np.array(slowness.shape) - 1)


def _least_of_corners(values):
    return ndimage.minimum_filter(values, 2)[(slice(1, None),) * values.ndim]


def earliest_possible(grid, slowness, source):
    """Dijkstra's times, if each cell were as fast as its fastest corner. The spacings must be whole numbers."""
    splits, cells = np.array(grid.spacing, int), _least_of_corners(slowness)
    for axis, split in enumerate(splits):
        cells = np.repeat(cells, split, axis)
    fastest = _least_of_corners(np.pad(cells, 1, constant_values=np.inf))
    numbers, edges = np.arange(fastest.size).reshape(fastest.shape), []
    for hop in itertools.product((-1, 0, 1), repeat=grid.ndim):
        if hop > (0,) * grid.ndim:
            tails = tuple(slice(max(-k, 0), n - max(k, 0)) for k, n in zip(hop, fastest.shape))
            heads = tuple(slice(max(k, 0), n - max(-k, 0)) for k, n in zip(hop, fastest.shape))
            cost = np.maximum(fastest[tails], fastest[heads]) * np.linalg.norm(hop)
            edges.append((cost.ravel(), numbers[tails].ravel(), numbers[heads].ravel()))
    cost, tails, heads = map(np.concatenate, zip(*edges))
    graph = sparse.csr_matrix((cost, (tails, heads)), (fastest.size,) * 2)
    starts = {numbers[at] for at in itertools.product(*[(int(np.floor(x)), int(np.ceil(x))) for x in source * splits])}
    times = dijkstra(graph, directed=False, indices=list(starts), min_only=True).reshape(fastest.shape)
    longest_zigzag = {2: 1.0824, 3: 1.1281}[grid.ndim]  # Over the straight line that it follows.
    return times[tuple(slice(None, None, split) for split in splits)] / longest_zigzag
