"""Maps between spherical grains and the cells of a grid.

A grain is shared among the eight cells round it by tent weights, on the grid with its ghosts. Interpolation fills the
ghosts and gathers; deposit scatters and folds the ghosts back. So each is the other's transpose, and no solid is lost.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from ..._exceptions import InputError
from ..._status import Status, check_each, check_finite, enforce
from ...boundaries import Dirichlet, Periodic, Wall, fill_ghosts
from ...boundaries.internal import Condition, Faces, Value
from ...grid import Grid
from ...indexing import gather, scatter_add
from .._model._model import along, conditions, number, on_cells


def porosity(grid: Grid, faces: Faces, positions: ArrayLike, radii: ArrayLike) -> Array:
    """The share of each cell that the grains leave open. It is 1 in an empty cell, and is not clipped.

    Args:
        grid: Of three axes. Its cells should be wider than the grains.
        faces: Grains wrap round periodic faces, and must lie inside the others.
        positions: The grains' centres, with shape (count, 3), in the grid's unit of length.
        radii: A number, or one per grain, in the same unit.

    Returns:
        An array of `grid.shape`, with no unit.

    Raises:
        InputError: If a shape is wrong, a grain is outside the grid, or a radius is negative.
    """
    return enforce(*_porosity(grid, periodic_axes(grid, faces), jnp.asarray(positions), jnp.asarray(radii)))


def kozeny_carman(porosity: ArrayLike, diameter: ArrayLike) -> Array:
    """The permeability of a bed of grains of this mean diameter: d² φ³ / (180 (1 - φ)²).

    Args:
        porosity: φ, from 0 up to but not including 1: a number or an array.
        diameter: d, in m: a number, or an array that broadcasts with `porosity`.

    Returns:
        The permeability in m², with the shape of the two together.

    Raises:
        InputError: If a porosity is out of range, or a diameter is negative or not finite.
    """
    porosity = jnp.asarray(porosity)
    diameter = jnp.asarray(diameter)
    message = "porosity must be at least 0 and below 1, but is {value}" + (" at {index}." if porosity.ndim else ".")
    status = check_each(jnp.atleast_1d(~((porosity >= 0) & (porosity < 1))), jnp.atleast_1d(porosity), message)
    return enforce(status & check_finite("diameter", diameter, signed=False), bed_permeability(porosity, diameter))


def compaction_source(
    grid: Grid,
    faces: Faces,
    before: ArrayLike,
    after: ArrayLike,
    dt: ArrayLike,
    *,
    velocity: Sequence[ArrayLike] | None = None,
) -> Array:
    """The fluid that a bed expels per unit volume and time, while its porosity φ goes from `before` to `after`.

    This is -(dφ/dt + velocity · grad φ) / (1 - φ) at the middle of the step, and zero where there are no grains.

    Args:
        grid: Its points are the centres of the cells.
        faces: The conditions of the flow. Only whether each axis is periodic matters.
        before: The porosity at the start of the step: a number or an array of `grid.shape`.
        after: The porosity at its end, in the same form.
        dt: The length of the step, in s.
        velocity: The grains' mean velocity in m/s: per axis, a number or an array of `grid.shape`. By default, zero.

    Returns:
        An array of `grid.shape` in 1/s, to pass as `source`.

    Raises:
        InputError: If a shape is wrong, `dt` is not positive, or a porosity is negative or not finite.
    """
    dtype = jnp.result_type(before, after, float)
    periodic = periodic_axes(grid, faces)
    before, after = (
        jnp.broadcast_to(on_cells(n, x, grid, dtype), grid.shape) for n, x in (("before", before), ("after", after))
    )
    velocity = [on_cells("velocity", v, grid, dtype) for v in ((0.0,) * grid.ndim if velocity is None else velocity)]
    if len(velocity) != grid.ndim:
        raise InputError(f"velocity needs one component for each of the {grid.ndim} axes, not {len(velocity)}.")
    dt, status = number("dt", dt, dtype)
    status &= check_finite("before", before, signed=False) & check_finite("after", after, signed=False)
    return enforce(status, expelled_fluid(grid, periodic, before, after, dt, velocity, (before + after) / 2))


def pressure_force(
    grid: Grid,
    faces: Faces,
    pressure: ArrayLike,
    positions: ArrayLike,
    radii: ArrayLike,
    *,
    mobility: ArrayLike = 1.0,
    active: ArrayLike = True,
    time: ArrayLike = 0.0,
) -> Array:
    """Minus each grain's volume times the pressure gradient at its centre.

    Args:
        grid: Of three axes. Its points are the centres of the cells.
        faces: The conditions on the pressure.
        pressure: In Pa: a number or an array of `grid.shape`.
        positions: The grains' centres in m, with shape (count, 3).
        radii: In m: a number, or one per grain.
        mobility: Permeability / viscosity in m²/(Pa s), which `Flux` and `Robin` faces need.
        active: A mask. The gradient across a face of a cell where it is false counts as zero.
        time: When to evaluate the faces' values.

    Returns:
        The forces in N, with shape (count, 3).

    Raises:
        InputError: If a shape is wrong, a grain is outside the grid, or a radius is negative.
    """
    positions = jnp.asarray(positions)
    periodic = periodic_axes(grid, faces)
    volumes, status = grain_volumes(grid, periodic, positions, radii)
    gradient = pressure_gradient(grid, faces, pressure, mobility, active, time, volumes.dtype)
    return enforce(status, -volumes[:, None] * Tents(grid, periodic, positions).interpolate(gradient))


def periodic_axes(grid: Grid, faces: Faces) -> tuple[bool, ...]:
    return tuple(isinstance(low, Periodic) for low, _ in conditions(grid, faces, None))


def bed_permeability(porosity: Array, diameter: Array) -> Array:
    return diameter**2 / 180 * porosity**3 / (1 - porosity) ** 2


def grain_volumes(grid: Grid, periodic: tuple[bool, ...], positions: Array, radii: ArrayLike) -> tuple[Array, Status]:
    """Each grain's volume, and whether the grains are usable."""
    if grid.ndim != 3 or positions.shape[1:] != (3,):
        raise InputError(
            f"Grains need a grid of 3 axes and positions of shape (count, 3), not {grid.ndim} and {positions.shape}."
        )
    radii = jnp.asarray(radii, jnp.result_type(positions, float))
    if radii.shape not in ((), positions.shape[:1]):
        raise InputError(f"radii must be a number or have the shape {positions.shape[:1]}, not {radii.shape}.")
    radii = jnp.broadcast_to(radii, len(positions))
    low, high = (np.array([edges[end] for edges in grid.edges], radii.dtype) for end in (0, -1))
    inside = jnp.isfinite(positions) & (np.array(periodic) | ((positions >= low) & (positions <= high)))
    status = check_each(
        ~inside.all(1), positions, f"positions[{{index}}] is {{value}}, outside the grid: {low} to {high}."
    ) & check_each(~((radii >= 0) & (radii < jnp.inf)), radii, "radii[{index}] is {value}, but must not be negative.")
    return 4 / 3 * np.pi * radii**3, status


def _mirrors(periodic: tuple[bool, ...]) -> list[Condition | list[Condition]]:
    return [Periodic() if ring else Wall() for ring in periodic]


def _ghosted_centres(grid: Grid, axis: int, ring: bool) -> np.ndarray:
    x, widths = grid.axes[axis], grid.widths[axis]
    low, high = [(widths[0] + widths[-1]) / 2] * 2 if ring else widths[[0, -1]]
    return np.concatenate([[x[0] - low], x, [x[-1] + high]])


class Tents(eqx.Module):
    """The weights of each grain on the eight nearest cells of the ghosted grid."""

    _grid: Grid
    _cells: Array
    _weights: Array
    _periodic: tuple[bool, ...] = eqx.field(static=True)

    def __init__(self, grid: Grid, periodic: tuple[bool, ...], positions: Array) -> None:
        dtype = jnp.result_type(positions, float)
        corners = np.array(list(itertools.product((0, 1), repeat=3)))
        cells = jnp.zeros((), jnp.int32)
        weights = jnp.ones((), dtype)
        for axis, ring in enumerate(periodic):
            centres = _ghosted_centres(grid, axis, ring).astype(dtype)
            low, high = grid.edges[axis][[0, -1]].tolist()
            x = low + (positions[:, axis] - low) % (high - low) if ring else positions[:, axis]
            method = "compare_all" if len(centres) <= 64 else "scan"
            below = jnp.clip(jnp.searchsorted(centres, x, side="right", method=method) - 1, 0, len(centres) - 2)
            share = (x - gather(centres, below, check=False)) / gather(np.diff(centres), below, check=False)
            cells = cells * len(centres) + below[:, None] + corners[:, axis]
            weights *= jnp.where(corners[:, axis], share[:, None], 1 - share[:, None])
        self._grid, self._cells, self._weights, self._periodic = grid, cells, weights, periodic

    def interpolate(self, ghosted: Array) -> Array:
        """From fields with ghosts, (components, *cells), to their values at the grains, (count, components)."""
        return jnp.sum(
            self._weights[..., None] * gather(ghosted.reshape(len(ghosted), -1).T, self._cells, check=False), 1
        )

    def deposit(self, amounts: Array) -> Array:
        """From amounts on the grains, (count, components), to amounts per unit volume, (components, *cells)."""
        grid = self._grid
        dtype = amounts.dtype
        shape = amounts.shape[1], *(n + 2 for n in self._grid.shape)
        empty = jnp.zeros((math.prod(shape[1:]), shape[0]), dtype)
        ghosted = scatter_add(empty, self._cells, self._weights[..., None] * amounts[:, None], check=False)
        fill: Callable[[Array], Array] = functools.partial(fill_ghosts, faces=_mirrors(self._periodic))
        (folded,) = jax.linear_transpose(fill, jax.ShapeDtypeStruct((shape[0], *grid.shape), dtype))(
            ghosted.T.reshape(shape)
        )
        return folded / math.prod(along(w, axis, 3, dtype) for axis, w in enumerate(grid.widths))


@functools.partial(jax.jit, static_argnames="periodic")
def _porosity(grid: Grid, periodic: tuple[bool, ...], positions: Array, radii: Array) -> tuple[Status, Array]:
    volumes, status = grain_volumes(grid, periodic, positions, radii)
    return status, 1 - Tents(grid, periodic, positions).deposit(volumes[:, None])[0]


def _face_gradients(grid: Grid, periodic: tuple[bool, ...], ghosted: Array) -> list[Array]:
    """Per axis, the derivative across each face of a field that has its ghosts."""
    return [
        jnp.diff(_strip(ghosted, axis), axis=axis)
        / along(np.diff(_ghosted_centres(grid, axis, ring)), axis, grid.ndim, ghosted.dtype)
        for axis, ring in enumerate(periodic)
    ]


def _strip(ghosted: Array, axis: int) -> Array:
    """The field with only one axis's ghosts."""
    return ghosted[tuple(slice(None) if a == axis else slice(1, -1) for a in range(ghosted.ndim))]


def _pairs(x: Array, axis: int) -> tuple[Array, Array]:
    return lax.slice_in_dim(x, 0, -1, axis=axis), lax.slice_in_dim(x, 1, None, axis=axis)


def expelled_fluid(
    grid: Grid,
    periodic: tuple[bool, ...],
    before: Array,
    after: Array,
    dt: ArrayLike,
    velocity: Sequence[Array],
    middle: Array,
) -> Array:
    """The compaction source, with `middle` as the porosity in its denominator."""
    slopes = _face_gradients(grid, periodic, fill_ghosts((before + after) / 2, _mirrors(periodic)))
    advected = sum(v * sum(_pairs(slope, axis)) / 2 for axis, (v, slope) in enumerate(zip(velocity, slopes)))
    return jnp.where(middle < 1, ((before - after) / dt - advected) / jnp.where(middle < 1, 1 - middle, 1), 0)


def pressure_gradient(
    grid: Grid, faces: Faces, pressure: ArrayLike, mobility: ArrayLike, active: Value, time: ArrayLike, dtype: DTypeLike
) -> Array:
    """The three components of the gradient at the cells' centres, with ghosts."""
    periodic = periodic_axes(grid, faces)
    active = on_cells("active", active, grid, bool, time)
    pressure = jnp.broadcast_to(on_cells("pressure", pressure, grid, dtype), grid.shape)
    pressure = fill_ghosts(pressure, faces, spacing=grid.widths, mobility=mobility, time=time)
    active = fill_ghosts(jnp.broadcast_to(active, grid.shape).astype(dtype), _mirrors(periodic))
    components = []
    for axis, slope in enumerate(_face_gradients(grid, periodic, pressure)):
        slope *= math.prod(_pairs(_strip(active, axis), axis))
        sides = _mirrors(periodic)
        if not periodic[axis]:
            # The normal component takes its value on the face, so at a closed face it is odd.
            sides[axis] = [Dirichlet(lax.index_in_dim(slope, end, axis, keepdims=False)) for end in (0, -1)]
        components.append(fill_ghosts(sum(_pairs(slope, axis)) / 2, sides))
    return jnp.stack(components)
