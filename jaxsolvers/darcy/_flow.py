"""What a solve returns."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._arguments import refuse_batch
from .._status import Status
from ..grid import Grid
from ._cells._connections import OnConnections, OnFaces
from ._cells._layers import layer
from ._model._network import Network

if TYPE_CHECKING:
    import xarray


Fields = dict[str, Any]  # Some of the arguments of `Flow`, by name.


class Flow(eqx.Module):
    """Pressures and the flow that they drive. In a transient result, every array has a first axis of times.

    Rates are volumes per unit time; a grid of fewer than three axes has unit size along the others.

    Attributes:
        grid: Where the cells lie.
        time: When this holds.
        pressure: At the cells' centres, with `grid.shape`.
        boundary_rates: Out of the box, with one `(low, high)` row per axis.
        well_rates: Into the rock, from each well: `(wells,)`.
        well_pressures: At the middle of each well's screen: `(wells,)`.
        source_rate: Into the rock, from the source.
        fixed_rate: Into the rock, to hold the fixed cells at their pressure.
        storage_rate: Into storage.
        steps: The time steps tried since the last time.
        iterations: Of conjugate gradients; in a transient, the most of any step since the last time.
        residual: The relative residual, computed afresh from the answer; in a transient, the largest.
        status: Whether the result can be trusted. Only `throw=False` returns one that cannot, and its
            pressures, fluxes and rates are NaN.
    """

    grid: Grid
    time: Array
    pressure: Array
    _fluxes: tuple[OnFaces, ...]
    boundary_rates: Array
    well_rates: Array
    well_pressures: Array
    source_rate: Array
    fixed_rate: Array
    storage_rate: Array
    steps: Array
    iterations: Array
    residual: Array
    status: Status

    @property
    def fluxes(self) -> tuple[Array, ...]:
        """Per axis, the Darcy flux along it through each face: one layer more than there are cells."""
        return tuple(jnp.concatenate(flux, axis) for axis, flux in self._along_axes())

    @property
    def velocity(self) -> tuple[Array, ...]:
        """Per axis, the Darcy flux at the cells' centres. Divide by the porosity for the speed in the pores."""
        return tuple((flux.behind(axis) + flux.onward) / 2 for axis, flux in self._along_axes())

    def _along_axes(self) -> Iterator[tuple[int, OnFaces]]:
        return enumerate(self._fluxes, self.pressure.ndim - self.grid.ndim)

    @property
    def imbalance(self) -> Array:
        """The rate at which fluid enters but is neither stored nor leaves: zero, to the solver's tolerance."""
        entering = self.source_rate + self.fixed_rate + self.well_rates.sum(-1)
        return entering - self.boundary_rates.sum((-2, -1)) - self.storage_rate

    def to_xarray(self) -> "xarray.Dataset":
        """The pressure, the velocity and the rates, along `x`, `y`, `z` and, in a transient, `time`."""
        import xarray

        times = np.asarray(self.time)
        axes = tuple("xyz"[: self.grid.ndim])
        refuse_batch("to_xarray", times.ndim > 1 or np.any(np.diff(np.atleast_1d(times)) <= 0))
        fields = {"pressure": (axes, self.pressure)}
        fields |= {f"{name}_velocity": (axes, values) for name, values in zip(axes, self.velocity)}
        fields["boundary_rates"] = ("axis", "side"), self.boundary_rates
        if self.well_rates.size:
            fields |= {name: (("well",), getattr(self, name)) for name in ("well_rates", "well_pressures")}
        return xarray.Dataset(
            {name: (("time",) * times.ndim + dims, np.asarray(values)) for name, (dims, values) in fields.items()},
            dict(zip(axes, self.grid.axes)) | {"time": times, "axis": list(axes), "side": ["low", "high"]},
        )


def measure(network: Network, potential: Array, drops: OnConnections) -> Fields:
    """The fields of `Flow` that follow from the potential and its drops, in the user's units."""
    flows = network.flows(drops)
    unit = network.rate_unit
    outflows = [[-flow.first.sum(), layer(flow.onward, axis, 1).sum()] for axis, flow in enumerate(flows)]
    well_rates = well_pressures = jnp.zeros(0, potential.dtype)
    if network.wellbores is not None and drops.wells is not None:
        well_rates = network.wellbores.inflows(drops.wells) * unit
        well_pressures = network.wellbores.levels(potential) + network.wellbores.hydrostatic
    return {
        "_fluxes": tuple(OnFaces(flow.first * u, flow.onward * u) for flow, u in zip(flows, network.flux_units)),
        "boundary_rates": jnp.array(outflows) * unit,
        "well_rates": well_rates,
        "well_pressures": well_pressures,
        "source_rate": network.supply.sum() * unit,
        "fixed_rate": -jnp.where(network.fixed, network.inflow(drops), 0).sum() * unit,
    }
