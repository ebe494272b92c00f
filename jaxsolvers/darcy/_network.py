"""Cells joined by conductances: the flows that a potential drives, and the potential at which they balance.

The potential is the pressure less its hydrostatic part, so gravity appears nowhere here.
"""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from .._status import Status
from ._compartments import Compartments, check_balance, grounded
from ._cut import Cut, shifted
from ._layers import at_side, layer, shift_in
from ._linear import Accuracy, Report, Shafts, System, added, solve
from ._split_compartments import SplitCompartments
from ._wells import Bores


class OnFaces(NamedTuple):
    """Values on the faces across one axis. In one array they would outnumber the cells, and not split as those do."""

    first: Array  # On the box's low face.
    onward: Array  # On the face after each cell.

    def behind(self, axis: int) -> Array:
        """On the face before each cell."""
        return shift_in(self.first, self.onward, axis, 0)


class End(NamedTuple):
    """A face of the box, whose outflow is `conductance * (the cell's potential - potential) + outflow`.

    On a periodic face, `potential` is counted from that of the cell opposite.
    """

    conductance: Array
    potential: Array
    outflow: Array


class Network(eqx.Module):
    """Every problem on one shape of grid has the same structure here, and so shares one compiled solver."""

    conductances: tuple[Array, ...]  # Per axis, of the face after each cell.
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
    cut: Cut | None = eqx.field(static=True)

    def drops(self, potential: Array, axis: int) -> OnFaces:
        """The fall in potential along an axis."""
        low, high = (
            end.potential + layer(potential, axis, 1 - side) if self.periodic[axis] else end.potential
            for side, end in enumerate(self.ends[axis])
        )
        return OnFaces(low - layer(potential, axis, 0), potential - shift_in(high, potential, axis, 1))

    def flows(self, potential: Array, axis: int) -> OnFaces:
        """The flow along an axis."""
        (low, high), drops = self.ends[axis], self.drops(potential, axis)
        onward = self.conductances[axis] * drops.onward + at_side(high.outflow, potential.shape, axis, 1)
        return OnFaces(low.conductance * drops.first - low.outflow, onward)

    def dissipation(self, potential: Array) -> Array:
        """The sum over the faces of conductance times the square of the drop."""
        total = jnp.zeros((), potential.dtype)
        for axis, (conductances, (low, _)) in enumerate(zip(self.conductances, self.ends)):
            drops = self.drops(potential, axis)
            total += jnp.sum(low.conductance * drops.first**2) + jnp.sum(conductances * drops.onward**2)
        return total

    def inflow(self, potential: Array) -> Array:
        """The net flow into each cell."""
        flows = [self.flows(potential, axis) for axis in range(potential.ndim)]
        total = self.supply - sum(flow.onward - flow.behind(axis) for axis, flow in enumerate(flows))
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
        sealed = Compartments(system) if self.cut is None else SplitCompartments(system, self.cut)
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
            at_side(-end.outflow, shape, a, side) for a, pair in enumerate(self.ends) for side, end in enumerate(pair)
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
        for axis, (link, pair) in enumerate(zip(self.conductances, self.ends)):
            if not periodic[axis]:
                link = at_side(jnp.zeros((), link.dtype), shape, axis, 1, link)
            if not self.periodic[axis]:
                leak += sum(at_side(end.conductance, shape, axis, side) for side, end in enumerate(pair))
            next_is_free = self.free
            if self.free.ndim:
                next_is_free = shifted(self.free, axis, 1, periodic[axis], self.cut)
                crossing = jnp.where(self.free != next_is_free, link, 0)
                border += crossing + shifted(crossing, axis, -1, periodic[axis], self.cut)
            links.append(jnp.where(self.free & next_is_free, link, 0))
        shafts = None
        if self.bores is not None:
            if (held := self.bores.of_kind(by_rate=False)) is not None:
                leak = added(leak, *held)
            if self.bores.cells.shape[1] > 1:
                shafts = self.bores.of_kind(by_rate=True)
        leak = jnp.where(self.free, leak + border, 1)
        return System(leak, tuple(links), shafts, periodic, self.line_axis, self.cut), border
