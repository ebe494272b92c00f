"""What a kind of observation must provide."""

import abc
from typing import NamedTuple

import equinox as eqx
import numpy as np
from jax import Array

from ..._status import Status
from .._domain._domain import Domain
from .._earth import Earth


class Rays(NamedTuple):
    coverage: np.ndarray  # The length of ray nearest each node.
    sample: list[np.ndarray]  # Some of them, in the picks' coordinates.
    on_floor: float  # The share that touches the grid's floor.
    by_period: dict[str, np.ndarray] | None = None  # Surface waves' maps, with a row of the grid for each wave.


class DataSet(eqx.Module):
    """The arrivals of one kind. An objective's data sets take the survey's arrivals in turn."""

    @abc.abstractmethod
    def travel_times(self, earth: Earth) -> tuple[Array, Status]:
        """Per arrival, with no delays. They are NaN after a failure."""

    @abc.abstractmethod
    def rays(self, earth: Earth, domain: Domain, seed: int) -> Rays:
        """Where the arrivals' waves go."""

    def roughly(self) -> "DataSet":
        """The same, by a cheaper and smoother method if there is one."""
        return self

    def for_steps(self) -> "DataSet":
        """The same, by a method that suits many products with one Jacobian."""
        return self

    def in_fixed_rock(self, earth: Earth) -> "DataSet":
        """The same, with any work done beforehand that stays valid while only sources move."""
        return self

    def compile_rays(self, earth: Earth) -> None:
        """Compile what `rays` will need, for an Earth of these shapes."""
