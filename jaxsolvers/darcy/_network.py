"""Cells joined by conductances: the flows that a potential drives, and the potential at which they balance.

The potential is the pressure less its hydrostatic part, so gravity appears nowhere here.
"""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from .._status import Status
from ..indexing._halos import Slabs
from ._compartments import Compartments, check_balance, grounded
from ._linear import Accuracy, Report, Shafts, System, added, solve
from ._split_compartments import SplitCompartments
from ._split_lines import shifted
from ._wells import Bores


def layer(x: Array, axis: int, side: int) -> Array:
    """The cells next to the low (0) or high (1) face."""
    return lax.index_in_dim(x, -side, axis)


def _at_side(values: Array, shape: tuple[int, ...], axis: int, side: int, elsewhere: Array | float = 0) -> Array:
    """An array of this shape that has these values in its layer next to one face."""
    return jnp.where(lax.broadcasted_iota(jnp.int32, shape, axis) == side * (shape[axis] - 1), values, elsewhere)


def between(low: Array, middle: Array, high: Array, axis: int) -> Array:
    """`middle` with one more layer at each end. This compiles to one kernel, where concatenating takes four."""
    padded = jnp.pad(middle, [(int(a == axis),) * 2 for a in range(middle.ndim)])
    return _at_side(low, padded.shape, axis, 0, _at_side(high, padded.shape, axis, 1, padded))


class End(NamedTuple):
    """A face of the box, whose outflow is `conductance * (the cell's potential - potential) + outflow`.

    On a periodic face, `potential` is counted from that of the cell opposite.
    """

    conductance: Array
    potential: Array
    outflow: Array


class Network(eqx.Module):
    """Every problem on one shape of grid has the same structure here, and so shares one compiled solver."""

    conductances: tuple[Array, ...]  # Per axis, of each face across it.
    ends: tuple[tuple[End, End], ...]
    bores: Bores | None
    supply: Array
    volumes: Array
    hydrostatic: Array
    free: Array  # This mask and the next are scalars if the user gave none.
    fixed: Array
    fixed_potential: Array
    flux_units: tuple[Array, ...]  # Per axis, what turns a flow into a flux per unit area in the user's units.
    rate_unit: Array  # What turns a flow into a volume per unit time.
    periodic: tuple[bool, ...] = eqx.field(static=True)
    line_axis: int = eqx.field(static=True)
    slabs: Slabs | None = eqx.field(static=True)  # Along the line axis, if the grid is split between devices.

    def drops(self, potential: Array, axis: int) -> Array:
        """The fall in potential along an axis, across each of its faces."""
        low, high = (
            end.potential + layer(potential, axis, 1 - side) if self.periodic[axis] else end.potential
            for side, end in enumerate(self.ends[axis])
        )
        return -jnp.diff(between(low, potential, high, axis), axis=axis)

    def flows(self, potential: Array, axis: int) -> Array:
        """The flow along an axis, through each of its faces."""
        (low, high), driven = self.ends[axis], self.conductances[axis] * self.drops(potential, axis)
        return driven - _at_side(low.outflow, driven.shape, axis, 0) + _at_side(high.outflow, driven.shape, axis, 1)

    def inflow(self, potential: Array) -> Array:
        """The net flow into each cell."""
        total = self.supply - sum(jnp.diff(self.flows(potential, a), axis=a) for a in range(potential.ndim))
        return total if self.bores is None else added(total, self.bores.cells, self.bores.flows(potential)[0])

    def centred(self) -> "Network":
        """The same network, with potentials counted from the mean of those given, weighted by their conductances.

        The residual then does not depend on the datum, and small drops in permeable rock keep their digits.
        """
        pairs = [(end.conductance, end.potential) for pair, p in zip(self.ends, self.periodic) if not p for end in pair]
        if self.fixed.ndim:
            pairs.append((jnp.where(self.fixed, self._system(0.0)[1], 0), self.fixed_potential))
        if self.bores is not None:
            pairs.append((self.bores.conductances.sum(1) * ~jnp.array(self.bores.by_rate), self.bores.potentials))
        if not pairs:
            return self
        total = sum(weights.sum() for weights, _ in pairs)
        datum = lax.stop_gradient(
            sum(jnp.sum(weights * potentials) for weights, potentials in pairs) / jnp.where(total > 0, total, 1)
        )
        ends = tuple(
            pair if periodic else tuple(end._replace(potential=end.potential - datum) for end in pair)
            for pair, periodic in zip(self.ends, self.periodic)
        )
        bores = self.bores and dataclasses.replace(
            self.bores, potentials=self.bores.potentials - datum, hydrostatic=self.bores.hydrostatic + datum
        )
        return dataclasses.replace(
            self,
            ends=ends,  # type: ignore[arg-type]
            bores=bores,
            hydrostatic=self.hydrostatic + datum,
            fixed_potential=self.fixed_potential - datum,
        )

    def balance(
        self, start: Array, capacity: Array | float, extra: Array | float, level: Array | float, accuracy: Accuracy
    ) -> tuple[Array, Report, Status]:
        """The change from `start` for which `inflow(start + change) + extra = capacity * change` in free cells.

        That leaves a constant open in any sealed region. It is chosen to give `change + level` a mean of zero there.
        """
        system, inflow = self._system(capacity)[0], jnp.where(self.free, self.inflow(start) + extra, 0)
        sealed = Compartments(system) if self.slabs is None else SplitCompartments(system, self.slabs)
        volumes = self.volumes / lax.stop_gradient(self.volumes.max())
        net, gross, excess, volume = sealed.totals(*self._given_inflow(), inflow, volumes)
        status = check_balance(net, gross, self.rate_unit, accuracy.rtol)
        volume = lax.stop_gradient(jnp.where(volume > 0, volume, 1))
        change, report = solve(
            grounded(system, sealed.anchors), inflow - excess * volumes / volume, accuracy.unless_failed(status)
        )
        change -= sealed.totals((change + level) * volumes)[0] / volume
        return jnp.where(self.free, change, 0), report, status & report.status("the pressure")

    def _given_inflow(self) -> tuple[Array, Array]:
        """Each cell's inflow from sources, fluxes and wells of given rate; and the sum of the sizes of those."""
        shape = self.supply.shape
        parts = [
            _at_side(-end.outflow, shape, a, side) for a, pair in enumerate(self.ends) for side, end in enumerate(pair)
        ]
        net, gross = sum(parts, self.supply), sum(map(jnp.abs, parts), jnp.abs(self.supply))
        if self.bores is not None:
            pumped = Shafts(self.bores.cells, self.bores.conductances).shares * self.bores.rates[:, None]
            net, gross = added(net, self.bores.cells, pumped), added(gross, self.bores.cells, jnp.abs(pumped))
        return lax.stop_gradient((net, gross))

    def _system(self, capacity: Array | float) -> tuple[System, Array]:
        """The matrix for the free cells, and each cell's conductance to neighbours that are of the other kind."""
        shape, links = self.supply.shape, []
        leak, border = jnp.zeros_like(self.supply) + capacity, jnp.zeros_like(self.supply)
        periodic = tuple(ring and n > 1 for ring, n in zip(self.periodic, shape))
        for axis, (conductances, pair) in enumerate(zip(self.conductances, self.ends)):
            link = lax.slice_in_dim(conductances, 1, None, axis=axis)
            if not periodic[axis]:
                link = _at_side(jnp.zeros((), link.dtype), shape, axis, 1, link)
            if not self.periodic[axis]:
                leak += sum(_at_side(end.conductance, shape, axis, side) for side, end in enumerate(pair))
            next_is_free = self.free
            if self.free.ndim:
                slabs = self.slabs if axis == self.line_axis else None
                next_is_free = shifted(self.free, axis, 1, periodic[axis], slabs)
                crossing = jnp.where(self.free != next_is_free, link, 0)
                border += crossing + shifted(crossing, axis, -1, periodic[axis], slabs)
            links.append(jnp.where(self.free & next_is_free, link, 0))
        shafts = None
        if self.bores is not None:
            if (held := self.bores.of_kind(by_rate=False)) is not None:
                leak = added(leak, *held)
            if self.bores.cells.shape[1] > 1:
                shafts = self.bores.of_kind(by_rate=True)
        leak = jnp.where(self.free, leak + border, 1)
        return System(leak, tuple(links), shafts, periodic, self.line_axis, self.slabs), border
