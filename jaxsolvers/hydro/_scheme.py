"""The choices that, with a state, decide how a flow goes on."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike

from .._arguments import scalar
from .._exceptions import InputError
from .._status import Status, check
from ..boundaries import Periodic, Wall
from ..boundaries.internal import Condition, FacePairs, Faces, plane_faces
from ..grid import Grid
from ._gas import AIR, EquationOfState, IdealGas
from ._mesh import WallKind, Walls
from ._open_faces import Inflow, Outflow, check_inflows, on_grid

COURANT = 0.7  # CloverLeaf's.


class Scheme(eqx.Module):
    """The gas, the faces and the control of the time step.

    Attributes:
        eos: The equation of state: a pointwise JAX function from density and specific internal energy to pressure.
            The speed of sound comes from its derivatives.
        faces: The `(low, high)` conditions of each axis. `Wall()`, the default, holds the velocity through the face
            at zero. With `Periodic()` the last node is the first. `Inflow` and `Outflow` let gas through.
        courant: The Courant number, up to 1: the share of a cell that sound may cross in a step. Below the default,
            the limits that the flow and the viscosity set on the step shrink in proportion. They never grow.
        max_dt: The longest step.
        min_dt: A stable step shorter than this is a failure.
        dt_rise: The most that a step may exceed the one before, as a ratio.
        fixed_dt: If given, the length of every step, stable or not.
        conserve_energy: Whether the kinetic energy that the remap loses turns into heat. CloverLeaf drops it, which
            leaves shocks wrong however fine the mesh.
        cloverleaf_walls: Whether each `Wall` is CloverLeaf's mirror, which leaks a little mass.
        cloverleaf_viscosity: Whether to use CloverLeaf's viscosity, and its limit on the time step, in place of von
            Neumann and Richtmyer's. It switches on with a jump, which spoils the derivatives of long runs.
        overshoot: Whether the last step may pass `end_time`, as in CloverLeaf, instead of landing on it.
        stop_early: Whether a run may use up its `steps` before its `end_time`, as in CloverLeaf. If not, that fails.

    Raises:
        InputError: If `eos` is not a function, or a face is of another kind. The numbers are checked by `run`.
    """

    eos: EquationOfState
    faces: FacePairs
    courant: ArrayLike
    max_dt: ArrayLike
    min_dt: ArrayLike
    dt_rise: ArrayLike
    fixed_dt: ArrayLike | None
    conserve_energy: bool = eqx.field(static=True)
    cloverleaf_walls: bool = eqx.field(static=True)
    cloverleaf_viscosity: bool = eqx.field(static=True)
    overshoot: bool = eqx.field(static=True)
    stop_early: bool = eqx.field(static=True)

    def __init__(
        self,
        *,
        eos: EquationOfState = AIR,
        faces: Faces | None = None,
        courant: ArrayLike = COURANT,
        max_dt: ArrayLike = jnp.inf,
        min_dt: ArrayLike = 0.0,
        dt_rise: ArrayLike = 1.5,
        fixed_dt: ArrayLike | None = None,
        conserve_energy: bool = True,
        cloverleaf_walls: bool = False,
        cloverleaf_viscosity: bool = False,
        overshoot: bool = False,
        stop_early: bool = False,
    ) -> None:
        if not callable(eos):
            raise InputError(f"eos must be a function of density and energy, such as IdealGas(1.4), not {eos!r}.")
        self.eos = eos
        self.faces = _checked_faces(faces)
        self.courant = courant
        self.cloverleaf_walls, self.overshoot = bool(cloverleaf_walls), bool(overshoot)
        self.max_dt, self.min_dt, self.dt_rise = max_dt, min_dt, dt_rise
        self.fixed_dt = fixed_dt
        self.stop_early = bool(stop_early)
        self.conserve_energy = bool(conserve_energy)
        self.cloverleaf_viscosity = bool(cloverleaf_viscosity)


def _checked_faces(faces: Faces | None) -> FacePairs:
    def is_allowed(face: Condition) -> bool:
        return isinstance(face, Wall | Inflow | Outflow) or (isinstance(face, Periodic) and face.jump is None)

    return plane_faces(faces, is_allowed, "Wall(), Periodic(), hydro.Inflow(...) or hydro.Outflow()")


DEFAULT = Scheme()


def walls_of(scheme: Scheme) -> Walls:
    """How the mesh reads beyond each face."""

    def kind(face: Condition) -> WallKind:
        if isinstance(face, Wall):
            return "cloverleaf" if scheme.cloverleaf_walls else "mirror"
        return "periodic" if isinstance(face, Periodic) else "open"

    x, y = ((kind(low), kind(high)) for low, high in scheme.faces)
    return x, y


def with_arrays(scheme: Scheme, grid: Grid, dtype: DTypeLike) -> Scheme:
    """The scheme with its numbers as arrays, so that other values need no new compilation."""
    if not isinstance(scheme, Scheme):
        raise InputError(f"scheme must be a hydro.Scheme, not a {type(scheme).__name__}.")
    eos = IdealGas(scalar("gamma", scheme.eos.gamma, dtype)) if type(scheme.eos) is IdealGas else scheme.eos
    names = "courant", "max_dt", "min_dt", "dt_rise", "fixed_dt"
    given = {name: value for name in names if (value := getattr(scheme, name)) is not None}
    numbers: dict[str, Any] = {name: scalar(name, value, dtype) for name, value in given.items()}
    return dataclasses.replace(scheme, eos=eos, faces=on_grid(scheme.faces, grid, dtype), **numbers)


def check_scheme(scheme: Scheme) -> Status:
    """Whether the scheme's numbers make sense."""
    positive = "courant", "max_dt", "dt_rise", "fixed_dt"
    floors = [(name, getattr(scheme, name), 0) for name in positive]
    if isinstance(scheme.eos, IdealGas):
        floors += [("gamma", scheme.eos.gamma, 1)]
    status = Status()
    for name, value, floor in floors:
        if value is not None:
            status &= check(~jnp.greater(value, floor), f"{name} must be above {floor}, not {{value}}.", value=value)
    status &= check(jnp.greater(scheme.courant, 1), "courant must be at most 1, not {value}.", value=scheme.courant)
    status &= check_inflows(scheme.faces, scheme.eos)
    if scheme.fixed_dt is not None:
        conflict = "fixed_dt is {fixed}, which is above max_dt, {most}."
        status &= check(
            jnp.greater(scheme.fixed_dt, scheme.max_dt), conflict, fixed=scheme.fixed_dt, most=scheme.max_dt
        )
    return status
