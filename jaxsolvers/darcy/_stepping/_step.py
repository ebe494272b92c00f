"""One implicit step in time."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ..._exceptions import InputError
from ..._status import Status, check_finite
from .._cells._connections import OnConnections
from .._flow import Fields, measure
from .._model._model import Model, assemble, on_cells
from .._model._network import Network
from .._solver._accuracy import Accuracy, Report
from .._solver._preconditioner import Preconditioner


def checked_theta(theta: float | None) -> float | None:
    if theta is not None and not 0.5 <= theta <= 1:
        raise InputError(f"theta must lie between 0.5 and 1, where every step is stable, not {theta}.")
    return theta


class State(NamedTuple):
    """The fluid after a step."""

    rise: Array  # In pressure since the start. Kept apart, a small drawdown is not rounded away at a great depth.
    change: Array  # In the free cells, over the step.
    drops: OnConnections
    storage_rate: Array


class Reservoir(eqx.Module):
    """A model with its storage and its initial pressure."""

    model: Model
    storage: Array
    initial: Array

    @classmethod
    def checked(cls, model: Model, storage: ArrayLike, pressure: ArrayLike) -> tuple["Reservoir", Status]:
        initial = on_cells("pressure", pressure, model.grid, model.dtype)
        reservoir = cls(model, on_cells("storage", storage, model.grid, model.dtype), initial)
        return reservoir, check_finite("pressure", initial)

    def with_model(self, model: Model) -> "Reservoir":
        return dataclasses.replace(self, model=model)

    def at_rest(self, time: Array) -> State:
        """The state before any step."""
        zero = jnp.zeros(self.model.grid.shape, self.model.dtype)
        drops = self._drops(assemble(self.model, time)[0], zero)
        return State(zero, zero, drops, jnp.zeros((), zero.dtype))

    def preconditioner(self, time: Array, dt: Array) -> Preconditioner:
        """For steps of this length to share, while no mask changes."""
        network, _ = assemble(self.model, time)
        return network.preconditioner(jnp.where(network.free, self.storage, 0) * network.volumes / dt)

    def step(
        self,
        rise: Array,
        time: Array,
        dt: Array,
        accuracy: Accuracy,
        precondition: Preconditioner | None = None,
        *,
        carried: Array | float = 0.0,
        inflow: Array | float = 0.0,
    ) -> tuple[State, Report, Status]:
        """Solve `storage (change - carried) / dt = the inflow at time + inflow`: by default, backward Euler."""
        network, status = assemble(self.model, time)
        storage = jnp.where(network.free, self.storage, 0)
        status &= check_finite("storage", storage, signed=False)
        capacity = storage * network.volumes / dt
        extra = capacity * carried + inflow / network.rate_unit
        start = self._drops(network, rise)
        accuracy = accuracy.unless_failed(status)
        change, drops, report, solved = network.balance(start, capacity, extra, 0.0, accuracy, precondition)
        stored = jnp.where(network.free, capacity * change - extra, 0).sum() * network.rate_unit
        rise = jnp.where(network.fixed, network.fixed_potential + network.hydrostatic - self.initial, rise + change)
        return State(rise, change, drops, stored), report, status & solved

    def theta_step(
        self, rise: Array, end: Array, dt: Array, theta: float, accuracy: Accuracy
    ) -> tuple[State, Report, Status]:
        """A step that weighs the flow at its end by theta, and that at its start by the rest."""
        inflow, status = self.weighted_inflow(rise, end - dt, theta)
        state, report, solved = self.step(rise, end, theta * dt, accuracy.unless_failed(status), inflow=inflow)
        return state, report, status & solved

    def weighted_inflow(self, rise: Array, start: Array, theta: float) -> tuple[Array | float, Status]:
        """The explicit part of a theta step, over the weight of the implicit part."""
        if theta == 1:
            return 0.0, Status()
        network, status = assemble(self.model, start)
        return network.inflow(self._drops(network, rise)) * (network.rate_unit * (1 / theta - 1)), status

    def observe(self, state: State, time: Array) -> Fields:
        """The fields of `Flow` that follow from the state."""
        network, _ = assemble(self.model, time)
        pressure = jnp.where(network.fixed, network.fixed_potential + network.hydrostatic, self.initial + state.rise)
        fields = measure(network, pressure - network.hydrostatic, state.drops)
        return fields | {"pressure": pressure, "storage_rate": state.storage_rate}

    def _drops(self, network: Network, rise: Array) -> OnConnections:
        initial = jnp.where(network.fixed, network.fixed_potential, self.initial - network.hydrostatic)
        return network.drops(initial).plus(network.connections.drops(jnp.where(network.fixed, 0, rise)))


def earliest(statuses: Status, axes: int = 1) -> Status:
    """Of the statuses of steps, stacked on these many axes, the first that failed: later failures follow from it."""
    steps = jax.tree.map(lambda x: x.reshape(-1, *x.shape[axes:]), statuses)
    first = jnp.argmin(jax.vmap(lambda status: status.ok)(steps))
    return jax.tree.map(lambda x: x[first], steps)
