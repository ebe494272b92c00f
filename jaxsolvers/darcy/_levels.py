"""One level of the multigrid: how it is coarsened, smoothed and corrected."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ..indexing._halos import Slabs
from ._lines import Lines
from ._plane import Plane, resized, take
from ._split_lines import SplitLines, lines_for, shifted

Periodic = tuple[bool, ...]


class Equations(NamedTuple):
    """Seven-point equations on a plane of lines."""

    rows: Array
    columns: Array
    conductances: tuple[Array, ...]  # The leak, then the links along the line, to the next row and to the next column.

    @property
    def plane(self) -> Plane:
        return Plane(self.rows, self.columns, self.conductances[0].shape[1] // 2)

    def resized(self, slots: int) -> "Equations":
        return self._replace(conductances=tuple(resized(x, slots) for x in self.conductances))


class _Colour(NamedTuple):
    lines: Lines | SplitLines
    neighbours: Array
    links: tuple[Array, ...]

    def inflow(self, x: Array) -> Array:
        return _weighted(x, self.neighbours, self.links)


class Level(NamedTuple):
    """A red-black line smoother, and the interpolation from the next level.

    A sweep solves the black lines exactly, so only red lines have a residual or need a correction. The exception is
    the seam of an odd periodic axis, where like colours meet: with periodic sides, both colours are transferred.
    """

    red: _Colour
    black: _Colour
    parents: Array
    parent_weights: tuple[Array, Array]
    children: Array
    child_weights: tuple[Array, Array]

    @property
    def _has_seams(self) -> bool:
        return self.parents.shape[-1] > self.red.neighbours.shape[-1]

    def descend(self, r: Array) -> tuple[Array, Array]:
        """Smooth from zero. Return the next level's right-hand side, and what `ascend` needs of the solution."""
        half = r.shape[1] // 2
        x = self.red.lines.solve(r[:, :half])
        if self._has_seams:
            zero = jnp.zeros_like(x)
            black = self.black.lines.solve(r[:, half:] + self.black.inflow(jnp.hstack([x, zero])))
            x = jnp.hstack([x, black])
            residual = jnp.hstack([self.red.inflow(x), self.black.inflow(jnp.hstack([zero, black]))])
        else:
            residual = self.red.inflow(self.black.lines.solve(r[:, half:] + self.black.inflow(x)))
        residual = _once(residual, self.parents)
        coarse = take(residual, self.children[0]) + _weighted(residual, self.children[1:], self.child_weights)
        return _once(coarse, self.parents), x

    def ascend(self, r: Array, x: Array, correction: Array) -> Array:
        """Add the next level's solution and smooth in the opposite order, which makes the cycle symmetric."""
        half = r.shape[1] // 2
        x = _once(x + _weighted(correction, self.parents, self.parent_weights), self.parents)
        black = self.black.lines.solve(r[:, half:] + self.black.inflow(x))
        x = x.at[:, half:].set(black) if self._has_seams else black
        return jnp.hstack([self.red.lines.solve(r[:, :half] + self.red.inflow(x)), black])


def _once(x: Array, table: Array) -> Array:
    """`x`, computed once and stored, where XLA would compute it again for every gather that reads it.

    The CPU compiler ignores `lax.optimization_barrier` here, but never repeats a division. It cannot know that the
    index table makes the divisor one.
    """
    return x / jnp.where(table[0, 0] >= 0, 1, x)


def _weighted(x: Array, lines: Array, weights: tuple[Array, ...]) -> Array:
    first, *rest = (weights[i] * take(x, lines[i]) for i in range(len(lines)))
    return sum(rest, first)


def coarsen(fine: Equations, slots: int, periodic: Periodic, slabs: Slabs | None) -> tuple[Equations, Level]:
    """Drop every other row or column, whichever is the more strongly coupled. `slots` is the room for the rest."""
    plane, seams = fine.plane, any(periodic[1:])
    half, neighbours = plane.slots, plane.neighbours()
    leak, along, down, right = fine.conductances
    links = down, take(down, neighbours[1]), right, take(right, neighbours[3])
    across = links[0] + links[1] + links[2] + links[3]
    # Each cell has one vote, so that a few very permeable ones do not decide.
    votes = jnp.sum((links[2] + links[3] - links[0] - links[1]) / jnp.where(across > 0, across, 1))
    turned = (plane.rows == 1) | ((plane.columns > 1) & (votes > 0))
    red, black = (
        _Colour(
            lines_for(leak[:, part] + across[:, part], along[:, part], periodic[0], slabs),
            neighbours[:, part] - (0 if seams else half * (neighbours[:, part] >= half).astype(jnp.int32)),
            tuple(link[:, part] for link in links),
        )
        for part in (slice(half), slice(half, None))
    )

    by_row, by_column = (~turned).astype(jnp.int32), turned.astype(jnp.int32)
    coarse = Plane((plane.rows + by_row) >> by_row, (plane.columns + by_column) >> by_column, slots)
    row, column = coarse.coordinates()
    kept = plane.index(row << by_row, column << by_column)
    dropped = plane.index((row << by_row) + by_row, (column << by_column) + by_column)
    around = coarse.neighbours(turned)
    conductances, low, high = _merge(fine.conductances, kept, dropped, around, turned, periodic[0], slabs)

    moved = 2 * half if seams else half
    row, column = (x[:moved] for x in plane.coordinates())
    real, between = row < plane.rows, ((row & by_row) | (column & by_column)) == 1
    parent = jnp.where(real, coarse.index(row >> by_row, column >> by_column), slots - 1)
    parent_weights = jnp.where(between, take(low, parent), real), jnp.where(between, take(high, parent), 0)
    children = jnp.stack([kept, dropped, take(dropped, around[1])])
    return Equations(coarse.rows, coarse.columns, conductances), Level(
        red,
        black,
        jnp.stack([parent, take(around[0], parent)]),
        parent_weights,
        jnp.where(children < moved, children, half - 1),
        (low, take(high, around[1])),
    )


def _merge(
    conductances: tuple[Array, ...],
    kept: Array,
    dropped: Array,
    around: Array,
    turned: Array,
    ring: bool,
    slabs: Slabs | None,
) -> tuple[tuple[Array, ...], Array, Array]:
    """The coarse conductances, and the weights of the kept lines before and after each dropped one."""
    ahead, behind, left, right = around
    down, across = conductances[2:]
    ordered = (*conductances[:2], jnp.where(turned, across, down), jnp.where(turned, down, across))
    leak, along, far, side = lost = [take(x, dropped) for x in ordered]
    onward, last_of_odd = take(ordered[2], kept), dropped == down.shape[1] // 2 - 1
    near = jnp.where(last_of_odd, 0, onward)
    # The weights solve a dropped line for a unit value on one side, with its sideways links left out.
    low, high = lax.map(lines_for(leak + near + far, along, ring, slabs).solve, jnp.stack([near, far]))
    beside = take(low, left), take(high, left)

    # Through a dropped line the links are in series. `bend` is the energy that it costs for the weights to vary
    # sideways; without it, channelled rock takes three times the iterations.
    bend = side * jnp.abs((beside[0] - low) * (beside[1] - high))
    series = jnp.where(last_of_odd, onward, (near * high + far * low + bend + take(bend, right)) / 2)
    series = jnp.where(ahead == jnp.arange(len(ahead)), 0, series)  # A periodic axis has shrunk to one line.

    def parallel(kind: int, *shares: Array) -> Array:
        return take(ordered[kind], kept) + shares[0] * lost[kind] + take(shares[1] * lost[kind], behind)

    sideways = parallel(3, (low + beside[0]) / 2, (high + beside[1]) / 2)
    merged = [
        parallel(0, low, high),
        parallel(1, *((w + shifted(w, 0, 1, ring, slabs)) / 2 for w in (low, high))),
        jnp.where(turned, sideways, series),
        jnp.where(turned, series, sideways),
    ]
    return tuple(merged), low, high
