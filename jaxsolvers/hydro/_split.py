"""The mesh cut into slabs along x, one per device.

Once a step, each device fetches a halo wide enough for the whole step, and takes the ordinary step on that window of
the mesh. The window of a slab near a wall is moved to end on the wall, so walls need no code of their own. Where a
window ends in open gas it has a false wall, whose effects do not get through the halo.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import PartitionSpec

from .._backend import Engine
from .._exceptions import InputError
from ..boundaries import Wall
from ..grid import Grid
from ..indexing import gather
from ..indexing.internal import AXIS, Slabs
from ._mesh import Window
from ._open_faces import in_window
from ._scheme import Scheme, walls_of
from ._state import State
from ._step import Fault, impose_faces, take_step

HALO = 7  # Rows of nodes. A step carries news over six cells.


def slabs_for(devices: Sequence[jax.Device], grid: Grid, scheme: Scheme) -> Slabs:
    """The slabs of the rows of nodes. On a periodic axis the last row is left out, since it repeats the first."""
    if grid.shape[0] < HALO:
        raise InputError(f"devices splits x, which needs at least {HALO} cells, but the grid's shape is {grid.shape}.")
    periodic = "periodic" in walls_of(scheme)[0]
    return Slabs.of(devices, grid.shape[0] + (not periodic), least=HALO, periodic=periodic)


def spread(slabs: Slabs, state: State) -> State:
    """The same state, stored across the devices."""
    return _with_fields(state, [slabs.spread(x) for x in _fields(state)])


def split(slabs: Slabs, state: State) -> State:
    """The state with its fields padded to equal slabs."""
    return _with_fields(state, [slabs.split(x[: slabs.size]) for x in _fields(state)])


def join(slabs: Slabs, state: State, scheme: Scheme) -> State:
    """The inverse of `split`."""
    cells = _fields(state)[:2]
    nodes = [slabs.join(x) for x in _fields(state)[2:]]
    nodes = [jnp.pad(x, ((0, 1), (0, 0))) for x in nodes] if slabs.periodic else nodes
    whole = spread(slabs, _with_fields(state, [x[: state.grid.shape[0]] for x in cells] + nodes))
    return impose_faces(whole, scheme) if slabs.periodic else whole


def take_split_step(
    slabs: Slabs, state: State, scheme: Scheme, end_time: Array, wanted: Array, first_axis: int | Array, engine: Engine
) -> tuple[State, Fault]:
    """`take_step`, for a state from `split`."""
    grid, height = state.grid, slabs.rows + 2 * HALO
    if not slabs.periodic:
        height = min(height, slabs.size)
    window_grid = Grid((height - 1, grid.shape[1]), grid.spacing)

    def on_slab(slab: State) -> tuple[State, Fault]:
        first = slabs.first()
        count = slabs.count()
        start = first - HALO if slabs.periodic else jnp.clip(first - HALO, 0, slabs.size - height)
        # Rows that a moved window has beyond the halo repeat the halo's last, which keeps them finite.
        rows = jnp.clip(start - first + HALO + jnp.arange(height, dtype=jnp.int32), 0, count + 2 * HALO - 1)
        fields = []
        for field, on_nodes in zip(_fields(slab), (False, False, True, True)):
            values = gather(slabs.exchange(field, HALO), rows if on_nodes else rows[:-1], check=False, backend="xla")
            if slabs.used < len(slabs.devices):  # A device with no slab steps a uniform gas at rest.
                filler = 0 if on_nodes else lax.psum(jnp.where(first == 0, lax.stop_gradient(field[0, 0]), 0), AXIS)
                values = jnp.where(count > 0, values, filler)
            fields.append(values)
        local = dataclasses.replace(_with_fields(slab, lax.optimization_barrier(fields)), grid=window_grid)
        window = Window(start, first - start, first - start + count, grid.size)
        x_faces, y_faces = in_window(scheme.faces, start, height - 1)
        local_scheme = dataclasses.replace(scheme, faces=[(Wall(), Wall()) if slabs.periodic else x_faces, y_faces])
        local, fault = take_step(local, local_scheme, end_time, wanted, first_axis, engine, window)
        kept = window.low + jnp.arange(slabs.rows, dtype=jnp.int32)
        fields = [gather(x, kept, check=False, backend="xla") for x in _fields(local)]
        return dataclasses.replace(_with_fields(local, fields), grid=grid), fault

    whole: Any = PartitionSpec()
    specs = State(grid, *[slabs.spec()] * 4, whole, whole, whole)  # type: ignore[call-arg, arg-type]
    return slabs.map(on_slab, (specs,), (specs, whole))(state)


def _fields(state: State) -> list[Array]:
    return [state.density, state.energy, state.x_velocity, state.y_velocity]


def _with_fields(state: State, fields: Sequence[Array]) -> State:
    density, energy, u, v = fields
    return dataclasses.replace(state, density=density, energy=energy, x_velocity=u, y_velocity=v)
