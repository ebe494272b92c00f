"""div(D grad u) as a sum of flows between neighbouring nodes.

Two nodes agree on the conductance between them, so the operator conserves u and is symmetric, whatever the mask
and the fibres. It is the gradient of an energy summed over the square cells, whose natural boundary condition is
n · D grad u = 0.
"""

import jax.numpy as jnp
from jax import Array

from ._medium import Medium
from ._sheet import Neighbours, Offset, Sheet

Conductances = dict[Offset, Array]  # To the neighbour at each offset: a number, or one for every node.

_QUADRANTS = (1, 1), (1, -1), (-1, 1), (-1, -1)
_AROUND = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)]


def diffuse(conductances: Conductances, values: Neighbours) -> Array:
    """The net inflow at each node, from the values there and at its neighbours."""
    first, *others = (conductance * (values[offset] - values[0, 0]) for offset, conductance in conductances.items())
    return sum(others, first)


def conductances_of(medium: Medium, sheet: Sheet) -> Conductances:
    """For a medium whose arrays `sheet` has split."""
    xx, yy, xy = _tensor(medium)
    if medium.laplacian == "fourth-order":
        shares = {-2: -1 / 12, -1: 4 / 3, 1: 4 / 3, 2: -1 / 12}
        return {(i, 0): s * xx for i, s in shares.items()} | {(0, j): s * yy for j, s in shares.items()}

    tensors = _cell_tensors(medium, sheet)
    in_series = _shares_in_series(medium, sheet)
    tissue = None if medium.tissue is None else sheet.neighbours(medium.tissue.astype(xx.dtype), _AROUND)
    conductances: Conductances = {}
    for i, j in _QUADRANTS:
        xx, yy, xy = tensors[i, j]
        # The nine-point form moves this much of the conductance of a cell's sides to its diagonals.
        moved = (xx + yy) / 12 if medium.laplacian == "nine-point" else 0
        if medium.laplacian == "nine-point" and medium.across is None:
            # In an oblong cell, more would leave a side with less than nothing, and make u overshoot.
            moved = jnp.minimum(moved, jnp.minimum(xx, yy) / 2)
        along_x, along_y, complete = in_series[i, j]
        if tissue is not None:
            along_x, along_y, complete = map(jnp.multiply, in_series[i, j], _open_paths(tissue, i, j))
        conductances[i, 0] = conductances.get((i, 0), 0) + along_x * xx / 2 - complete * moved
        conductances[0, j] = conductances.get((0, j), 0) + along_y * yy / 2 - complete * moved
        if medium.laplacian == "nine-point" or medium.across is not None:
            conductances[i, j] = complete * (moved + i * j * xy / 2)
    return conductances


def fastest_decay(medium: Medium) -> Array:
    """A bound on the rate at which diffusion damps any pattern. It is sharp in a uniform isotropic medium."""
    xx, yy, xy = _tensor(medium)
    rate = 4 * (xx + yy)
    if medium.laplacian == "fourth-order":
        rate *= 4 / 3
    elif medium.laplacian == "nine-point" and medium.tissue is None:
        # A cell's patterns are a chequerboard, and a slope along either principal axis of the tensor.
        reduced = jnp.maximum(2 / 3 * rate, rate / 2 + jnp.hypot(2 * (xx - yy), 4 * xy))
        rate = jnp.where(_is_abrupt(_size(medium)), rate, reduced)  # Beside a scar, as beside a hole, sides act alone.
    return rate.max() * (1 if medium.v_diffusion is None else jnp.maximum(1, medium.v_diffusion))


def _tensor(medium: Medium) -> tuple[Array, Array, Array]:
    """Dxx / hx², Dyy / hy² and Dxy / (hx hy) at the nodes."""
    (hx, hy), along = medium.grid.spacing, medium.diffusivity
    if medium.across is None:
        return along / hx**2, along / hy**2, jnp.zeros((), along.dtype)
    excess = along - medium.across
    cos = jnp.cos(medium.fibre_angle)
    sin = jnp.sin(medium.fibre_angle)
    return (medium.across + excess * cos**2) / hx**2, (along - excess * cos**2) / hy**2, excess * sin * cos / (hx * hy)


def _cell_tensors(medium: Medium, sheet: Sheet) -> dict[Offset, tuple[Array, Array, Array]]:
    """The tensor in each of the four cells that meet at a node."""

    def cell_means(values: Array) -> dict[Offset, Array]:
        if values.ndim == 0:
            return dict.fromkeys(_QUADRANTS, values)
        near = sheet.neighbours(values, _AROUND)
        return {(i, j): (near[0, 0] + near[i, 0] + near[0, j] + near[i, j]) / 4 for i, j in _QUADRANTS}

    xx, yy, xy = map(cell_means, _tensor(medium))
    if medium.across is not None:
        # Fibres are mirrored in a face along with the field, which leaves no flux through it.
        row, column = sheet.indices()
        nx, ny = medium.grid.shape
        for i, j in _QUADRANTS:
            mirrored_in_x = ((row + i < 0) | (row + i >= nx)) & (not sheet.periodic[0])
            mirrored_in_y = ((column + j < 0) | (column + j >= ny)) & (not sheet.periodic[1])
            xy[i, j] = jnp.where(mirrored_in_x ^ mirrored_in_y, -xy[i, j], xy[i, j])
    return {quadrant: (xx[quadrant], yy[quadrant], xy[quadrant]) for quadrant in _QUADRANTS}


def _size(medium: Medium) -> Array:
    """The diffusivity, summed over the two principal directions."""
    return medium.diffusivity + (medium.diffusivity if medium.across is None else medium.across)


def _is_abrupt(size: Array) -> Array | bool:
    """Whether the diffusivity anywhere changes threefold within a cell."""
    if size.ndim == 0:
        return False
    corners = jnp.stack([size[:-1, :-1], size[1:, :-1], size[:-1, 1:], size[1:, 1:]])
    return jnp.any(corners.max(0) > 3 * corners.min(0))


def _shares_in_series(medium: Medium, sheet: Sheet) -> dict[Offset, tuple[Array, Array, Array]]:
    """The share of a cell's mean tensor that acts on its side along x, on its side along y, and on all of it.

    Nodes conduct in series, so the means are harmonic: a scar one node wide then stops a wave. A side that conducts
    far better than its cell is a strand, and keeps its own conductance.
    """
    size = _size(medium)
    if size.ndim == 0:
        return dict.fromkeys(_QUADRANTS, (jnp.ones_like(size),) * 3)
    near = sheet.neighbours(size, _AROUND)
    shares = {}
    for i, j in _QUADRANTS:
        along_x = _harmonic_mean(near[0, 0], near[i, 0])
        along_y = _harmonic_mean(near[0, 0], near[0, j])
        cell = _harmonic_mean(along_x, _harmonic_mean(near[0, j], near[i, j]))
        mean = (near[0, 0] + near[i, 0] + near[0, j] + near[i, j]) / 4
        mean = jnp.where(mean > 0, mean, 1)
        x_share, y_share = (jnp.maximum(cell, side - cell) / mean for side in (along_x, along_y))
        shares[i, j] = x_share, y_share, cell / mean
    return shares


def _harmonic_mean(a: Array, b: Array) -> Array:
    return 2 * a * (b / jnp.where(a + b > 0, a + b, 1))


def _open_paths(tissue: Neighbours, i: int, j: int) -> tuple[Array, Array, Array]:
    """1 or 0, for whether a cell's side along x, its side along y, and all of it, lie in the tissue."""
    along_x, along_y = tissue[0, 0] * tissue[i, 0], tissue[0, 0] * tissue[0, j]
    return along_x, along_y, along_x * along_y * tissue[i, j]
