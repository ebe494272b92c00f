"""The order in which a front crosses the tiles. It changes the work of a solve, not its result.

Left alone, levels spread as diamonds. Where rays bend, a tile is then visited before the tiles that it depends on,
and again after each of them. So a tile waits for the neighbours that the front reaches sooner: those of lower rank.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..indexing._interpolation import around, corners
from ._factoring import Factoring
from ._geometry import Geometry, Vector
from ._medium import Medium, Source, squared_distance
from ._tiles import Tiling
from ._upwind import UNREACHED, Isotropic, Plain, total
from ._volumes import per_volume, shifted

# By the number of axes: the most cells along an axis of the coarse grid, and the fewest nodes along a cell.
_COARSE = {2: (64, 4), 3: (16, 8)}


def guessed_ranks(geometry: Geometry, tiling: Tiling, medium: Medium, source: Source) -> Array:
    """The time² at each tile's centre, from an isotropic solve on a coarse grid."""
    medium, source = lax.stop_gradient((medium, per_volume(source._replace(anisotropy=None), len(tiling.shape))))
    most_cells, fewest_nodes = _COARSE[len(tiling.shape)]
    cells = Tiling.of(tiling.shape, tuple(max(-(-n // most_cells), fewest_nodes) for n in tiling.shape))
    tau = _coarse_tau(geometry, cells, medium.slowness[:1], source)
    centres = _centres(tiling, tau.dtype)
    position = [np.clip((x + 0.5) / side - 0.5, 0, n - 1) for x, side, n in zip(centres, cells.tile, cells.counts)]
    nodes, weights = corners(cells.counts, jnp.stack(jnp.broadcast_arrays(*position), -1))
    tau = (around(tau, per_volume(jnp.arange(len(tau)), len(centres)), nodes) * weights).sum(-1)
    return tau * tau * squared_distance(geometry, centres, source)


def _coarse_tau(geometry: Geometry, cells: Tiling, slowness: Array, source: Source) -> Array:
    """All cells are updated at once, as often as it takes to cross the grid. Air counts as the slowest ground."""
    summed, ground = cells.by_tile(jnp.sum, jnp.concatenate([slowness, slowness > 0]))[:, None]
    slowness = jnp.where(ground > 0, summed / jnp.maximum(ground, 1), 1)
    centres = [jnp.asarray(x) for x in _centres(cells, slowness.dtype)]
    closeness, stretch, _ = Factoring.at(geometry, centres, source, Plain())
    stretch = [e * side for e, side in zip(stretch, cells.tile)]
    per_step = [1 / (step * side) for step, side in zip(geometry.steps(centres), cells.tile)]
    equation = Isotropic(slowness**2 * closeness, stretch, per_step, cap=jnp.full_like(slowness, UNREACHED))
    near = total(((x - at) / side) ** 2 for x, at, side in zip(centres, source.position, cells.tile)) < 1.5

    def update(_: Array, tau: Array) -> Array:
        tau = lax.optimization_barrier(tau)  # Or XLA would fuse the unrolled updates, and repeat each many times.
        below, above = ([shifted(tau, axis, side, UNREACHED) for axis in range(len(centres))] for side in (-1, 1))
        root = equation.root(tau, below, above, Plain())
        return jnp.where(~near & (root < tau), root, tau)

    start = jnp.where(near, (slowness + source.slowness) / 2, 1)
    unroll = 1 if jax.default_backend() == "cpu" else 8  # On a GPU, a turn of a loop costs more than this update.
    return lax.fori_loop(0, -(-sum(cells.counts) // unroll) * unroll, update, start, unroll=unroll)


def _centres(tiling: Tiling, dtype: np.dtype) -> Vector:
    places = np.indices(tiling.counts, dtype, sparse=True)
    return [((place + 0.5) * side - 0.5)[None] for place, side in zip(places, tiling.tile)]
