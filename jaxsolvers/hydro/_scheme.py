"""The choices that, with a state, decide how a flow goes on."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from .._exceptions import InputError
from .._status import Status, check
from ._gas import AIR, EquationOfState, IdealGas

_WALLS = "mirror", "periodic", "cloverleaf"


def _per_axis(walls: Any) -> tuple[str, str]:
    pair = tuple(walls) if isinstance(walls, list | tuple) else (walls, walls)
    if len(pair) != 2 or not all(isinstance(wall, str) and wall in _WALLS for wall in pair):
        raise InputError(f"walls must be 'mirror', 'periodic' or 'cloverleaf', or one of them per axis, not {walls!r}.")
    return pair


class Scheme(eqx.Module):
    """The gas, the walls and the control of the time step.

    Attributes:
        eos: The equation of state: a pointwise JAX function from density and specific internal energy to pressure.
            The speed of sound comes from its derivatives.
        walls: One kind, or one per axis. `"mirror"` holds the velocity through the wall at zero. With `"periodic"`
            the last node is the first. `"cloverleaf"` is CloverLeaf's mirror, which leaks a little mass.
        max_timestep: The longest step.
        min_timestep: A stable step shorter than this is a failure.
        timestep_rise: The most that a step may exceed the one before, as a ratio.
        fixed_timestep: If given, the length of every step, stable or not.
        conserve_energy: Whether the kinetic energy that the remap loses turns into heat. CloverLeaf drops it, which
            leaves shocks slightly wrong however fine the mesh. The heat can be negative, which cold gas may not bear.
        cloverleaf_viscosity: Whether to keep two quirks of CloverLeaf's viscosity. It fades out below a pressure
            gradient of 1e-8 in any units, and its test for compression is right only in square cells.
        overshoot: Whether the last step may pass `end_time`, as in CloverLeaf, instead of landing on it.
    """

    eos: EquationOfState
    walls: tuple[str, str] = eqx.field(static=True)
    max_timestep: ArrayLike
    min_timestep: ArrayLike
    timestep_rise: ArrayLike
    fixed_timestep: ArrayLike | None
    conserve_energy: bool = eqx.field(static=True)
    cloverleaf_viscosity: bool = eqx.field(static=True)
    overshoot: bool = eqx.field(static=True)

    def __init__(
        self,
        *,
        eos: EquationOfState = AIR,
        walls: str | tuple[str, str] = "mirror",
        max_timestep: ArrayLike = jnp.inf,
        min_timestep: ArrayLike = 0.0,
        timestep_rise: ArrayLike = 1.5,
        fixed_timestep: ArrayLike | None = None,
        conserve_energy: bool = False,
        cloverleaf_viscosity: bool = False,
        overshoot: bool = False,
    ) -> None:
        if not callable(eos):
            raise InputError(f"eos must be a function of density and energy, such as IdealGas(1.4), not {eos!r}.")
        self.eos, self.walls, self.overshoot = eos, _per_axis(walls), bool(overshoot)
        self.max_timestep, self.min_timestep, self.timestep_rise = max_timestep, min_timestep, timestep_rise
        self.fixed_timestep = fixed_timestep
        self.conserve_energy, self.cloverleaf_viscosity = bool(conserve_energy), bool(cloverleaf_viscosity)


DEFAULT = Scheme()


def scalar(name: str, value: Any, dtype: Any) -> jax.Array:
    """`value` as one number of this dtype."""
    try:
        # A plain number stays on the host, to travel with the call that uses it.
        number: Any = np.asarray(value, dtype) if isinstance(value, int | float) else jnp.asarray(value, dtype)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, not {value!r}.") from None
    if number.ndim:
        raise InputError(f"{name} must be a single number, but its shape is {number.shape}.")
    return number


def with_dtype(scheme: Scheme, dtype: Any) -> Scheme:
    """The scheme with its numbers as arrays, so that other values need no new compilation."""
    if not isinstance(scheme, Scheme):
        raise InputError(f"scheme must be a hydro.Scheme, not a {type(scheme).__name__}.")
    eos = IdealGas(scalar("gamma", scheme.eos.gamma, dtype)) if type(scheme.eos) is IdealGas else scheme.eos
    names = "max_timestep", "min_timestep", "timestep_rise", "fixed_timestep"
    given = {name: value for name in names if (value := getattr(scheme, name)) is not None}
    numbers: dict[str, Any] = {name: scalar(name, value, dtype) for name, value in given.items()}
    return dataclasses.replace(scheme, eos=eos, **numbers)


def check_scheme(scheme: Scheme) -> Status:
    """Whether the scheme's numbers make sense."""
    positive = "max_timestep", "timestep_rise", "fixed_timestep"
    floors = [(name, getattr(scheme, name), 0) for name in positive]
    if isinstance(scheme.eos, IdealGas):
        floors += [("gamma", scheme.eos.gamma, 1)]
    status = Status()
    for name, value, floor in floors:
        if value is not None:
            status &= check(~jnp.greater(value, floor), f"{name} must be above {floor}, not {{value}}.", value=value)
    return status
