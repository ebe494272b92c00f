"""One level of the multigrid: how it is coarsened, smoothed and corrected."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from .._cells._layers import shift
from ._lines import Lines
from ._plane import Halo, Plane, resized, take

Periodic = tuple[bool, ...]

# Damped Jacobi sweeps that let interpolation follow sand from line to line. They save SPE10 a third of its iterations.
_WEIGHT_SWEEPS = 4
_DAMPING = 0.8


class Equations(NamedTuple):
    """Seven-point equations on a plane of lines."""

    plane: Plane
    conductances: tuple[Array, ...]  # The leak, then the links along the line, to the next row and to the next column.

    def resized(self, slots: int) -> "Equations":
        plane = dataclasses.replace(self.plane, slots=slots)
        return Equations(plane, tuple(resized(x, slots) for x in self.conductances))


class _Colour(NamedTuple):
    lines: Lines
    halo: Halo  # Of the array that holds the neighbours.
    neighbours: Array
    links: tuple[Array, ...]

    def inflow(self, x: Array) -> Array:
        return _weighted(self.halo.around(x), self.neighbours, self.links)


class Level(NamedTuple):
    """A red-black line smoother, and the interpolation from the next level.

    A sweep solves the black lines exactly, so only red lines have a residual or need a correction. The exception is
    the seam of an odd periodic axis, where like colours meet: with periodic sides, both colours are transferred.
    """

    red: _Colour
    black: _Colour
    coarse_halo: Halo
    parents: Array
    parent_weights: tuple[Array, Array]
    children: Array
    child_weights: tuple[Array, Array]

    @property
    def _has_seams(self) -> bool:
        return self.parents.shape[-1] > self.red.neighbours.shape[-1]

    def restrict(self, r: Array) -> tuple[Array, Array]:
        """Smooth from zero. Return the next level's right-hand side, and what `prolong` needs of the solution."""
        half = r.shape[1] // 2
        x = self.red.lines.solve(r[:, :half])
        if self._has_seams:
            zero = jnp.zeros_like(x)
            black = self.black.lines.solve(r[:, half:] + self.black.inflow(jnp.hstack([x, zero])))
            x = jnp.hstack([x, black])
            residual = jnp.hstack([self.red.inflow(x), self.black.inflow(jnp.hstack([zero, black]))])
        else:
            residual = self.red.inflow(self.black.lines.solve(r[:, half:] + self.black.inflow(x)))
        residual = self.black.halo.around(_materialised(residual, self.parents), after=False)
        coarse = take(residual, self.children[0]) + _weighted(residual, self.children[1:], self.child_weights)
        return _materialised(coarse, self.parents), x

    def prolong(self, r: Array, x: Array, correction: Array) -> Array:
        """Add the next level's solution and smooth in the opposite order, which makes the cycle symmetric."""
        half = r.shape[1] // 2
        correction = self.coarse_halo.around(correction, before=False)
        x = _materialised(x + _weighted(correction, self.parents, self.parent_weights), self.parents)
        black = self.black.lines.solve(r[:, half:] + self.black.inflow(x))
        x = x.at[:, half:].set(black) if self._has_seams else black
        return jnp.hstack([self.red.lines.solve(r[:, :half] + self.red.inflow(x)), black])


def _materialised(x: Array, table: Array) -> Array:
    """`x`, computed once and stored, where XLA would compute it again for every gather that reads it.

    The CPU compiler ignores `lax.optimization_barrier` here, but never repeats a division. It cannot know that the
    index table makes the divisor one.
    """
    return x / jnp.where(table[0, 0] >= 0, 1, x)


def _weighted(x: Array, lines: Array, weights: tuple[Array, ...]) -> Array:
    first, *rest = (weights[i] * take(x, lines[i]) for i in range(len(lines)))
    return sum(rest, first)


def coarsen(fine: Equations, slots: int, periodic: Periodic, is_flat: bool) -> tuple[Equations, Level]:
    """Drop every other row or column, whichever is the more strongly coupled.

    `slots` is the room for the rest. The plane `is_flat` if it is known to have only one row or one column.
    """
    plane, seams = fine.plane, any(periodic[1:])
    half = plane.slots
    neighbours = plane.neighbours()
    halo = plane.halo()
    leak, along, down, right = fine.conductances
    links = down, take(halo.around(down, after=False), neighbours[1]), right, take(right, neighbours[3])
    across = links[0] + links[1] + links[2] + links[3]
    # Each cell has one vote, so that a few very permeable ones do not decide.
    turned = plane.turns(jnp.sum((links[2] + links[3] - links[0] - links[1]) / jnp.where(across > 0, across, 1)))
    red, black = (
        _Colour(
            Lines(leak[:, part] + across[:, part], along[:, part], periodic[0]),
            halo if seams else halo.of_colour(among_black, half),
            neighbours[:, part] if seams else plane.within_colour(neighbours[:, part]),
            tuple(link[:, part] for link in links),
        )
        for part, among_black in ((slice(half), True), (slice(half, None), False))
    )

    by_row, by_column = (~turned).astype(jnp.int32), turned.astype(jnp.int32)
    coarse = plane.halved(turned, slots)
    row, column = coarse.coordinates()
    kept = plane.index(row << by_row, column << by_column)
    dropped = plane.index((row << by_row) + by_row, (column << by_column) + by_column)
    around = coarse.neighbours(turned)
    coarse_halo = coarse.halo()
    conductances, low, high = _merge(
        fine.conductances, kept, dropped, around, coarse_halo, turned, periodic[0], is_flat
    )

    moved = 2 * half if seams else half
    row, column = (x[:moved] for x in plane.coordinates())
    real, between = row < plane.rows, ((row & by_row) | (column & by_column)) == 1
    parent = jnp.where(real, coarse.index(row >> by_row, column >> by_column), slots - 1)
    parent_weights = jnp.where(between, take(low, parent), real), jnp.where(between, take(high, parent), 0)
    children = jnp.stack([kept, dropped, take(jnp.where(turned, neighbours[3], neighbours[1]), kept)])
    if not seams:
        is_red = jnp.stack([kept < half, dropped < half, kept >= half])
        children = jnp.where(is_red, plane.within_colour(children), half - 1)
    return Equations(coarse, conductances), Level(
        red,
        black,
        coarse_halo,
        jnp.stack([parent, take(around[0], parent)]),
        parent_weights,
        children,
        (low, take(coarse_halo.around(high, after=False), around[1])),
    )


def _merge(
    conductances: tuple[Array, ...],
    kept: Array,
    dropped: Array,
    around: Array,
    halo: Halo,
    turned: Array,
    ring: bool,
    is_flat: bool,
) -> tuple[tuple[Array, ...], Array, Array]:
    """The coarse conductances, and the weights of the kept lines before and after each dropped one."""
    ahead, behind, left, right = around
    down, across = conductances[2:]
    ordered = (*conductances[:2], jnp.where(turned, across, down), jnp.where(turned, down, across))
    leak, along, far, side = lost = [take(x, dropped) for x in ordered]
    onward = take(ordered[2], kept)
    last_of_odd = dropped == down.shape[1] // 2 - 1
    near = jnp.where(last_of_odd, 0, onward)
    # The weights solve the dropped lines for a unit value on one side: first each by itself, and then together.
    sources = jnp.stack([near, far])
    other_side = take(halo.around(side, after=False), right)
    # A cell that is joined only sideways must still follow some kept line, or a uniform correction would tear it off.
    tie = jnp.where(near + far > 0, 0, jnp.finfo(side.dtype).eps * (side + other_side))
    weights = lax.map(Lines(leak + near + far + tie, along, ring).solve, jnp.stack([near + tie, far]))
    if not is_flat:
        lines = Lines(leak + near + far + side + other_side, along, ring)

        def relax(this: tuple[Array, Array]) -> Array:
            weight, source = this
            inflow = source + _weighted(halo.around(weight), around[2:], (side, other_side))
            return (1 - _DAMPING) * weight + _DAMPING * lines.solve(inflow)

        weights = lax.fori_loop(0, _WEIGHT_SWEEPS, lambda _, weights: lax.map(relax, (weights, sources)), weights)
    low, high = weights
    beside = [take(halo.around(weight, before=False), left) for weight in (low, high)]

    # Through a dropped line the links are in series. `bend` is the energy that it costs for the weights to vary
    # sideways; without it, channelled rock takes three times the iterations.
    bend = side * jnp.abs((beside[0] - low) * (beside[1] - high))
    other_bend = take(halo.around(bend, after=False), right)
    series = jnp.where(last_of_odd, onward, (near * high + far * low + bend + other_bend) / 2)
    series = jnp.where(ahead == jnp.arange(len(ahead)), 0, series)  # A periodic axis has shrunk to one line.

    def parallel(kind: int, *shares: Array) -> Array:
        from_behind = take(halo.around(shares[1] * lost[kind], after=False), behind)
        return take(ordered[kind], kept) + shares[0] * lost[kind] + from_behind

    sideways = parallel(3, (low + beside[0]) / 2, (high + beside[1]) / 2)
    merged = [
        parallel(0, low, high),
        parallel(1, *((w + shift(w, 0, 1, ring)) / 2 for w in (low, high))),
        jnp.where(turned, sideways, series),
        jnp.where(turned, series, sideways),
    ]
    return tuple(merged), low, high
