"""A measured curve: its checks, and what a column predicts for it."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._arguments import one_of, shaped, whole
from .._exceptions import InputError
from ._layers import Layer
from ._velocities import HIGHEST_MODE, WAVES, velocities

_FEWEST_POINTS, _MOST_POINTS = 3, 100_000
_PERIODS_AT_ONCE = 32  # So that curves of any length share a compiled program.


class Branch(NamedTuple):
    wave: str
    kind: str
    mode: int


class Measured(NamedTuple):
    periods: np.ndarray
    speeds: np.ndarray
    errors: np.ndarray | None
    branches: dict[Branch, np.ndarray]  # The numbers of the points on each.

    @staticmethod
    def of(periods: ArrayLike, speeds: ArrayLike, errors: ArrayLike | None, **labels: Any) -> "Measured":
        """`labels` are the fields of `Branch`, each one value or one for each point."""
        shape = shaped("periods", periods).shape
        if len(shape) != 1 or not _FEWEST_POINTS <= shape[0] <= _MOST_POINTS:
            raise InputError(f"periods must list {_FEWEST_POINTS} to {_MOST_POINTS:,} points, not have shape {shape}.")
        for name, values in labels.items():
            if np.shape(values) not in ((), shape):
                raise InputError(f"{name} must be one value or one for each of the {shape[0]} periods.")
        members: dict[Branch, list[int]] = {}
        columns = (np.broadcast_to(labels[name], shape).tolist() for name in Branch._fields)
        for number, (wave, kind, mode) in enumerate(zip(*columns)):
            checked = one_of("wave", wave, WAVES), one_of("kind", kind, ("phase", "group"))
            members.setdefault(Branch(*checked, whole("mode", mode, 0, HIGHEST_MODE)), []).append(number)
        return Measured(
            _positive("periods", periods, shape),
            _positive("speeds", speeds, shape),
            None if errors is None else np.broadcast_to(_positive("errors", errors, (), shape), shape),
            {branch: np.array(numbers) for branch, numbers in members.items()},
        )

    def predicted(self, layers: Layer, radius: float | None) -> tuple[np.ndarray, np.ndarray]:
        """The speeds, and their derivatives by the layers' vp, vs and density, with shape `(points, 3, layers)`."""
        speeds, kernels = np.empty(len(self.periods)), np.empty((len(self.periods), 3, len(layers.vs)))
        for branch, numbers in self.branches.items():
            for first in range(0, len(numbers), _PERIODS_AT_ONCE):
                chunk = np.resize(numbers[first : first + _PERIODS_AT_ONCE], _PERIODS_AT_ONCE)
                kernels[chunk], speeds[chunk] = _compiled(*branch)(self.periods[chunk], layers, radius)
        return speeds, kernels


def _positive(name: str, values: ArrayLike, *shapes: tuple[int, ...]) -> np.ndarray:
    array = np.array(shaped(name, values, *shapes), float)
    for index in np.flatnonzero(~((array > 0) & (array < np.inf))):
        raise InputError(f"{name} must be positive and finite, but is {array.flat[index]:g} at index {index}.")
    return array


@functools.lru_cache(32)
def _compiled(wave: Any, kind: str, mode: int) -> Any:
    def speeds(rock: Array, periods: Array, thickness: Array, radius: Array | None) -> tuple[Array, Array]:
        curve = velocities(periods, thickness, *rock, wave=wave, mode=mode, radius=radius, throw=False)
        # A mode ends at the half-space's speed. Carried on at that, it draws the fit back to where it exists.
        values = jnp.where(jnp.isnan(curve.phase) & curve.status.ok, rock[1, -1], getattr(curve, kind))
        return values, values

    def with_kernels(periods: Array, layers: Layer, radius: Array | None) -> tuple[Array, Array]:
        return jax.jacrev(speeds, has_aux=True)(jnp.stack(layers[1:]), periods, layers.thickness, radius)

    return jax.jit(with_kernels)
