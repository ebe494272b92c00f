"""Cells joined by conductances: the flows that a potential drives, and the potential at which they balance.

The potential is the pressure less its hydrostatic part, so gravity appears nowhere here.
"""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from ..._status import Status
from .._cells._compartments import Compartments, check_balance, grounding
from .._cells._connections import Connections, OnConnections, OnFaces
from .._cells._cut import Cut, shifted
from .._cells._layers import at_side
from .._cells._matrix import System, add_at_cells
from .._cells._split_compartments import SplitCompartments, compartments
from .._solver._accuracy import Accuracy, Report
from .._solver._implicit import solve
from .._solver._preconditioner import Preconditioner
from .._solver._refinement import Equations, Solver
from ._wells import Wellbores


class BoundaryFace(NamedTuple):
    """A face of the box, whose outflow is `conductance * (the cell's potential - potential) + outflow`.

    On a periodic face, `potential` is counted from that of the cell opposite.
    """

    conductance: Array
    potential: Array
    outflow: Array


class Network(eqx.Module):
    """Every problem on one shape of grid has the same structure here, and so shares one compiled solver."""

    conductances: tuple[Array, ...]  # Per axis, of the face after each cell.
    ends: tuple[tuple[BoundaryFace, BoundaryFace], ...]
    wellbores: Wellbores | None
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

    @property
    def connections(self) -> Connections:
        faces = tuple(
            OnFaces(jnp.zeros_like(low.conductance) if ring else low.conductance, onward)
            for (low, _), onward, ring in zip(self.ends, self.conductances, self.periodic)
        )
        if self.wellbores is None:
            return Connections(OnConnections(faces, None), None, (), self.periodic)
        conductances = OnConnections(faces, self.wellbores.conductances)
        return Connections(conductances, self.wellbores.cells, self.wellbores.by_rate, self.periodic)

    def drops(self, potential: Array) -> OnConnections:
        """The falls in potential, to the values that the faces and the wells are given."""
        faces = tuple(
            OnFaces(low.potential, -at_side(high.potential, potential.shape, axis, 1))
            for axis, (low, high) in enumerate(self.ends)
        )
        wellbores = self.wellbores
        wells = (
            None if wellbores is None else jnp.where(jnp.array(wellbores.by_rate), 0, -wellbores.potentials)[:, None]
        )
        return self.connections.drops(potential).plus(OnConnections(faces, wells))

    def flows(self, drops: OnConnections) -> list[OnFaces]:
        """The flow along each axis."""
        driven = self.connections.on_both_ends(self.connections.flows(drops))
        return [
            OnFaces(flow.first - low.outflow, flow.onward + at_side(high.outflow, flow.onward.shape, axis, 1))
            for axis, (flow, (low, high)) in enumerate(zip(driven, self.ends))
        ]

    def inflow(self, drops: OnConnections) -> Array:
        """The net flow into each cell."""
        return self.connections.net_inflow(self.connections.flows(drops), self._given_inflow()[0])

    def centred(self) -> "Network":
        """The same network, with potentials counted from the mean of those given, weighted by their conductances.

        The residual then does not depend on the datum, and small drops in permeable rock keep their digits.
        """
        pairs = [(end.conductance, end.potential) for pair, p in zip(self.ends, self.periodic) if not p for end in pair]
        if self.fixed.ndim:
            pairs.append((jnp.where(self.fixed, self._system(0.0)[1], 0), self.fixed_potential))
        if self.wellbores is not None:
            pairs.append(
                (self.wellbores.conductances.sum(1) * ~jnp.array(self.wellbores.by_rate), self.wellbores.potentials)
            )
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
        wellbores = self.wellbores and dataclasses.replace(
            self.wellbores, potentials=self.wellbores.potentials - datum, hydrostatic=self.wellbores.hydrostatic + datum
        )
        return dataclasses.replace(
            self,
            ends=ends,  # type: ignore[arg-type]
            wellbores=wellbores,
            hydrostatic=self.hydrostatic + datum,
            fixed_potential=self.fixed_potential - datum,
        )

    def preconditioner(self, capacity: Array) -> Preconditioner:
        """The one that `balance` would set up, for solves with much the same matrix to share."""
        return Preconditioner(self._grounded(capacity)[0])

    def balance(
        self,
        start: OnConnections,
        capacity: Array | float,
        extra: Array | float,
        level: Array | float,
        accuracy: Accuracy,
        precondition: Preconditioner | None = None,
    ) -> tuple[Array, OnConnections, Report, Status]:
        """The change in potential for which `inflow + extra = capacity * change` in free cells, and the drops after it.

        `start` holds the drops before the change. A constant is left open in any sealed region, and is chosen to give
        `change + level` a mean of zero there.
        """
        system, drain, sealed = self._grounded(capacity)
        given, gross = (jnp.where(self.free, x, 0) for x in self._given_inflow())
        supply = given + jnp.where(self.free, extra, 0)
        volumes = self.volumes / lax.stop_gradient(self.volumes.max())
        net, total_gross, excess, volume = sealed.totals(lax.stop_gradient(given), gross, supply, volumes)
        status = check_balance(net, total_gross, self.rate_unit, accuracy.rtol)
        volume = lax.stop_gradient(jnp.where(volume > 0, volume, 1))
        # The excess is only rounding, and is left to the drain. Its derivative need not be small, and is spread evenly.
        supply -= (excess - lax.stop_gradient(excess)) * volumes / volume
        equations = Equations(self.connections, capacity + drain, self.free)
        solver = Solver(system, Preconditioner(system) if precondition is None else precondition)
        (change, drops), report = solve((equations, (supply, start)), solver, accuracy.unless_failed(status))
        change -= sealed.totals((change + level) * volumes)[0] / volume
        return jnp.where(self.free, change, 0), drops, report, status & report.status("the pressure")

    def _grounded(self, capacity: Array | float) -> tuple[System, Array, Compartments | SplitCompartments]:
        """A positive definite matrix, the drains that make it so, and the sealed regions that need them."""
        system = lax.stop_gradient(self._system(capacity)[0])
        sealed = compartments(system)
        # Rounding leaves a sealed region a little inflow. On its way to a drain in tight rock, that would raise a large
        # pressure. So it drains where the most is supplied.
        drain = grounding(system, sealed.anchors(self._given_inflow()[1]))
        return dataclasses.replace(system, leak=system.leak + drain), drain, sealed

    def _given_inflow(self) -> tuple[Array, Array]:
        """Each cell's inflow from sources, fluxes and wells of given rate; and the sum of the sizes of those."""
        shape = self.supply.shape
        parts = [
            at_side(-end.outflow, shape, a, side) for a, pair in enumerate(self.ends) for side, end in enumerate(pair)
        ]
        net, gross = sum(parts, self.supply), sum(map(jnp.abs, parts), jnp.abs(self.supply))
        if self.wellbores is not None:
            pumped = self.wellbores.pumped
            net, gross = (
                add_at_cells(net, self.wellbores.cells, pumped),
                add_at_cells(gross, self.wellbores.cells, jnp.abs(pumped)),
            )
        return net, lax.stop_gradient(gross)

    def _system(self, capacity: Array | float) -> tuple[System, Array]:
        """The matrix for the free cells, and each cell's conductance to neighbours that are of the other kind."""
        shape, links = self.supply.shape, []
        leak = jnp.zeros_like(self.supply) + capacity
        border = jnp.zeros_like(self.supply)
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
        completions = None
        if self.wellbores is not None:
            if (held := self.wellbores.of_kind(by_rate=False)) is not None:
                leak = add_at_cells(leak, *held)
            if self.wellbores.cells.shape[1] > 1:
                completions = self.wellbores.of_kind(by_rate=True)
        leak = jnp.where(self.free, leak + border, 1)
        return System(leak, tuple(links), completions, periodic, self.line_axis, self.cut), border
