"""A flow problem as the user states it, and its translation into a network of conductances."""

import math
from collections.abc import Sequence
from typing import TypedDict

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from ..._arguments import float_type, scalar
from ..._devices import checked_devices
from ..._exceptions import InputError
from ..._status import Status, check, check_finite, is_traced
from ...boundaries import Dirichlet, Flux, Neumann, Periodic, Robin
from ...boundaries.internal import (
    Condition,
    FacePairs,
    Faces,
    Value,
    as_pytree,
    face_name,
    face_pairs,
    face_value,
    periodic_jump,
    values_of,
)
from ...grid import Grid, is_cell_centred
from .._cells._cut import choose_axes, spread
from .._cells._layers import at_side, in_series, layer, shift
from ._network import BoundaryFace, Network
from ._wells import Well, complete_wells

Permeability = ArrayLike | tuple[ArrayLike, ...]


class Options(TypedDict, total=False):
    """The options that `steady` describes, and that other functions pass on."""

    viscosity: ArrayLike
    source: Value
    gravity: ArrayLike | Sequence[float] | None
    density: ArrayLike | None
    wells: Sequence[Well]
    active: Value | None
    fixed: Value | None
    fixed_pressure: Value


class Model(eqx.Module):
    """The arguments of `steady`, as one pytree."""

    grid: Grid
    permeability: Permeability
    faces: Faces
    viscosity: ArrayLike = 1.0
    source: Value = eqx.field(default=0.0, converter=as_pytree)
    gravity: ArrayLike | Sequence[float] | None = eqx.field(default=None, converter=as_pytree)
    density: ArrayLike | None = None
    wells: Sequence[Well] = ()
    active: Value | None = eqx.field(default=None, converter=as_pytree)
    fixed: Value | None = eqx.field(default=None, converter=as_pytree)
    fixed_pressure: Value = eqx.field(default=0.0, converter=as_pytree)
    devices: Sequence[jax.Device] | None = eqx.field(
        default=None, static=True, converter=lambda d: d if d is None else checked_devices(d)
    )

    def __check_init__(self) -> None:
        conditions(self.grid, self.faces, None)
        if isinstance(self.permeability, tuple) and len(self.permeability) != self.grid.ndim:
            raise InputError(
                f"A tuple of permeability needs one per axis: {self.grid.ndim}, not {len(self.permeability)}."
            )
        if not isinstance(self.wells, list | tuple) or not all(isinstance(well, Well) for well in self.wells):
            raise InputError(f"wells must be a list of darcy.Well, not {self.wells!r}.")
        if self.grid.size >= 2**31:
            raise InputError(f"grid has {self.grid.size:,} cells, but must have fewer than 2**31.")
        if (self.gravity is None) != (self.density is None):
            raise InputError("gravity and the fluid's density must be given together.")
        held = self.fixed_pressure
        if self.fixed is None and (callable(held) or (not is_traced(held) and np.any(held))):
            raise InputError("fixed_pressure has no effect without the mask `fixed`.")

    @property
    def dtype(self) -> np.dtype:
        return float_type(*jax.tree.leaves(self.permeability))


def conditions(grid: Grid, faces: Faces, time: ArrayLike | None) -> FacePairs:
    """The conditions on every face of the grid at `time`, or unevaluated if that is None."""
    if not isinstance(grid, Grid):
        raise InputError(f"grid must be a jaxsolvers.Grid, not a {type(grid).__name__}.")
    if not is_cell_centred(grid):
        raise InputError("Flow needs points at the centres of cells. Make an uneven grid with Grid.from_edges.")
    pairs = face_pairs(faces, time)
    if len(pairs) != grid.ndim or any(face is None for pair in pairs for face in pair):
        raise InputError(f"faces needs a condition on both faces of each of the grid's {grid.ndim} axes.")
    return pairs


def on_cells(name: str, value: Value, grid: Grid, dtype: DTypeLike, time: ArrayLike | None = None) -> Array:
    """An argument that is a number or an array over the cells; or, if there is a `time`, a function that gives one."""
    if callable(value):
        if time is None:
            raise InputError(f"{name} must be a number or an array, and cannot be a function of time.")
        value = value(time)
    array = jnp.asarray(value)
    if array.shape not in ((), grid.shape):
        raise InputError(f"{name} must be a number or have the grid's shape {grid.shape}, not {array.shape}.")
    if dtype is bool and array.dtype != bool:
        raise InputError(f"{name} must be a mask of booleans, not {array.dtype}.")
    return array.astype(dtype)


def number(name: str, value: ArrayLike, dtype: DTypeLike) -> tuple[Array, Status]:
    """An argument that must be one positive number."""
    array = jnp.asarray(scalar(name, value, dtype))
    return array, check(~((array > 0) & (array < jnp.inf)), f"{name} must be positive, not {{value}}.", value=array)


def along(values: np.ndarray, axis: int, ndim: int, dtype: DTypeLike) -> Array:
    """One value per layer, shaped to broadcast over the grid."""
    return jnp.asarray(values.reshape([-1 if a == axis else 1 for a in range(ndim)]).astype(dtype))


def specific_weight(model: Model) -> tuple[Array, Status]:
    """The vector density * gravity."""
    if model.gravity is None or model.density is None:
        return jnp.zeros(model.grid.ndim, model.dtype), Status()
    gravity = jnp.asarray(model.gravity, model.dtype)
    density, status = number("density", model.density, model.dtype)
    if gravity.shape != (model.grid.ndim,):
        raise InputError(f"gravity must be a vector with {model.grid.ndim} components, not shape {gravity.shape}.")
    return density * gravity, status & check(~jnp.isfinite(gravity).all(), "gravity must be finite.")


@jax.jit
def assemble(model: Model, time: ArrayLike) -> tuple[Network, Status]:
    """The two-point network at `time`, and whether the model's values are usable."""
    grid, dtype, ndim = model.grid, model.dtype, model.grid.ndim
    active = on_cells("active", True if model.active is None else model.active, grid, bool, time)
    fixed = jnp.array(False) if model.fixed is None else active & on_cells("fixed", model.fixed, grid, bool, time)
    free = active & ~fixed
    pairs = conditions(grid, model.faces, time)
    periodic = tuple(isinstance(low, Periodic) for low, _ in pairs)
    line_axis, cut = choose_axes(grid, periodic, model.devices)

    def whole_grid(x: ArrayLike) -> Array:
        return spread(jnp.broadcast_to(x, grid.shape), cut)

    given = model.permeability if isinstance(model.permeability, tuple) else (model.permeability,)
    names = [f"permeability[{axis}]" for axis in range(ndim)] if len(given) > 1 else ["permeability"]
    permeability = [jnp.where(active, on_cells(name, k, grid, dtype), 0) for name, k in zip(names, given)]
    source = jnp.where(active, on_cells("source", model.source, grid, dtype, time), 0)
    held = jnp.where(fixed, on_cells("fixed_pressure", model.fixed_pressure, grid, dtype, time), 0)
    viscosity, status = number("viscosity", model.viscosity, dtype)
    weight, weight_status = specific_weight(model)
    for name, k in zip(names, permeability):
        status &= check_finite(name, k, signed=False)
    status &= weight_status & check_finite("source", source) & check_finite("fixed_pressure", held)

    # Lengths are counted in typical cells and mobility in its largest value, so that any units suit float32.
    length = math.prod(float(w.mean()) for w in grid.widths) ** (1 / ndim)
    largest = lax.stop_gradient(jnp.stack([k.max() for k in permeability]).max())
    largest = jnp.where(largest > 0, largest, 1)
    typical_viscosity = lax.stop_gradient(viscosity)
    mobility = [whole_grid(k / largest * (typical_viscosity / viscosity)) for k in permeability]
    mobility *= ndim // len(mobility)
    speed = largest / typical_viscosity / length
    widths = [along(w / length, axis, ndim, dtype) for axis, w in enumerate(grid.widths)]
    volumes = whole_grid(math.prod(widths))
    heads = [weight[axis] * along(x, axis, ndim, dtype) for axis, x in enumerate(grid.axes)]
    hydrostatic = whole_grid(sum(heads))

    conductances, ends, areas = [], [], []
    for axis, pair in enumerate(pairs):
        area = math.prod(widths[:axis] + widths[axis + 1 :], start=jnp.ones((1,) * ndim, dtype))
        half = 2 * mobility[axis] * (area / widths[axis])
        if isinstance(pair[0], Periodic) and isinstance(pair[1], Periodic):
            low, high, face_status = _periodic((pair[0], pair[1]), grid, axis, half, weight[axis])
        else:
            is_active = whole_grid(active)
            (low, low_status), (high, high_status) = (
                _side(
                    pair[side], grid, axis, side, half, area * layer(is_active, axis, side) / speed, hydrostatic, weight
                )
                for side in (0, 1)
            )
            face_status = low_status & high_status
        inner = in_series(half, shift(half, axis, 1, periodic=False))
        conductances.append(at_side(high.conductance, grid.shape, axis, 1, inner))
        ends.append((low, high))
        areas.append(area)
        status &= face_status

    unit = speed * length ** (ndim - 1)
    wellbores = None
    if model.wells:
        wellbores, well_status = complete_wells(
            model.wells, grid, [k * free for k in mobility[:2]], weight, time, length, unit
        )
        status &= well_status
    volumes_in_units = volumes * (length / speed)
    network = Network(
        conductances=tuple(conductances),
        ends=tuple(ends),
        wellbores=wellbores,
        supply=source * volumes_in_units,
        volumes=volumes_in_units,
        hydrostatic=hydrostatic,
        free=free,
        fixed=fixed,
        fixed_potential=held - hydrostatic,
        flux_units=tuple(speed / area for area in areas),
        rate_unit=unit,
        periodic=periodic,
        line_axis=line_axis,
        cut=cut,
    )
    return network, status


def _periodic(
    pair: tuple[Periodic, Periodic], grid: Grid, axis: int, half: Array, weight: Array
) -> tuple[BoundaryFace, BoundaryFace, Status]:
    jump, status = periodic_jump(pair, axis)
    jump = face_value(0.0 if jump is None else jump, grid.shape, axis, face_name(axis, 1), half.dtype)
    status &= check(~jnp.isfinite(jump).all(), f"The jump along axis {axis} must be finite.")
    conductance = in_series(layer(half, axis, 0), layer(half, axis, 1))
    rise = jump - weight * float(grid.widths[axis].sum())
    zero = jnp.zeros_like(conductance)
    return BoundaryFace(conductance, zero - rise, zero), BoundaryFace(conductance, zero + rise, zero), status


def _side(
    face: Condition, grid: Grid, axis: int, side: int, half: Array, area: Array, hydrostatic: Array, weight: Array
) -> tuple[BoundaryFace, Status]:
    """One face of the box. `area` turns a flux into the network's units, and is zero beside inactive cells."""
    name = face_name(axis, side)
    half = layer(half, axis, side)
    values = [face_value(value, grid.shape, axis, name, half.dtype) for value in values_of(face)]
    status = Status()
    for value in values:
        status &= check(~jnp.isfinite(value).all(), f"The values on {name} must be finite.")
    outward, reach = 2 * side - 1, float(grid.widths[axis][-side]) / 2
    conductance = potential = outflow = jnp.zeros_like(half)
    if isinstance(face, Dirichlet | Robin):
        conductance = half
        potential += values[-1] - layer(hydrostatic, axis, side) - weight[axis] * outward * reach
    if isinstance(face, Robin):
        conductance = in_series(half, values[0] * area)
        status &= check(jnp.any(values[0] < 0), f"The conductance on {name} must not be negative.")
    elif isinstance(face, Neumann):
        outflow = half * reach * (weight[axis] * outward - values[0])
    elif isinstance(face, Flux):
        outflow += values[0] * area
    return BoundaryFace(conductance, potential, outflow), status
