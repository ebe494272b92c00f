"""The public ways to ask for later arrivals: reflections, refractions, head waves and conversions."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Literal, Unpack, overload

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from ..._arguments import float_type, shaped
from ..._backend import Backend
from ..._exceptions import InputError
from ..._status import Status, check_each, enforce
from .._inputs import AnyGrid, HostOrDevice, Points, SharedOptions, as_model, as_pairs, check_slowness, coordinates
from .._solve import nonempty_sources
from ._layers import Mapping, continued, interpolated
from ._path import Leg, Path, along_path


class _RayOptions(SharedOptions, total=False):
    rows: int | None


class _ReflectionOptions(SharedOptions, total=False):
    devices: Sequence[jax.Device] | None


class _PhaseOptions(_RayOptions, _ReflectionOptions):
    pass


@overload
def phase_times(
    grid: AnyGrid,
    boundaries: ArrayLike,
    legs: Sequence[Leg],
    sources: ArrayLike,
    receivers: ArrayLike,
    *,
    throw: Literal[True] = ...,
    **options: Unpack[_PhaseOptions],
) -> Array: ...
@overload
def phase_times(
    grid: AnyGrid,
    boundaries: ArrayLike,
    legs: Sequence[Leg],
    sources: ArrayLike,
    receivers: ArrayLike,
    *,
    throw: Literal[False],
    **options: Unpack[_PhaseOptions],
) -> tuple[Array, Status]: ...
@overload
def phase_times(
    grid: AnyGrid,
    boundaries: ArrayLike,
    legs: Sequence[Leg],
    sources: ArrayLike,
    receivers: ArrayLike,
    *,
    throw: bool,
    **options: Unpack[_PhaseOptions],
) -> Array | tuple[Array, Status]: ...
def phase_times(
    grid: AnyGrid,
    boundaries: ArrayLike,
    legs: Sequence[Leg],
    sources: ArrayLike,
    receivers: ArrayLike,
    *,
    pairs: ArrayLike | None = None,
    rows: int | None = None,
    order: int = 2,
    backend: Backend = "auto",
    devices: Sequence[jax.Device] | None = None,
    throw: bool = True,
) -> Array | tuple[Array, Status]:
    """Times of the earliest wave that takes a given path through layers.

    Between two legs in one layer the wave is reflected, from the boundary opposite to that by which it entered; a first
    leg is reflected from the layer's second boundary. So in a crust, layers 0, 0 are PmP and layers 0, 1, 0 are Pn.
    Short of the critical distance, a refracted wave does not exist, and its time is that of the reflection.
    Solves start from the sources or the receivers, whichever are fewer. `grad` and `jvp` give exact derivatives for the
    boundaries, the slownesses and the positions.

    Args:
        grid: A `Grid`, whose last axis is the vertical, or a `SphericalGrid`.
        boundaries: Shape `(layers + 1, *the other axes)`. Their vertical coordinates, in order from the surface down.
            They may touch, but must not cross or leave the grid.
        legs: From the sources, which lie in the first one's layer, to the receivers, which lie in the last one's.
        sources: Shape `(count, axes)`, in the grid's coordinates.
        receivers: Shape `(count, axes)`, in the grid's coordinates.
        pairs: Rows of (source, receiver) indices, to return those alone.
        rows: How many nodes span each layer. By default, as many as span the grid.
        order: The order of accuracy, 1 or 2.
        backend: As in `solve`.
        devices: Spread the solves over these devices.
        throw: Whether a failure raises. If not, it makes all times NaN.

    Returns:
        Times of shape `(sources, receivers)`, or with `pairs`, `(len(pairs),)`, in the slowness's unit of time. With
        `throw=False`, the pair of those and a `Status`.

    Raises:
        InputError: For boundaries that cross, a point outside its layer, or a receiver that the wave cannot reach.
        ConvergenceError: If the times do not settle.
    """
    path = Path.of(grid, legs, rows, order, backend, devices)
    found, status = _phase(path, *_layered(path, boundaries, legs), *_ends(grid, sources, receivers, pairs))
    return enforce(status, found) if throw else (found, status)


@overload
def phase_rays(
    grid: AnyGrid,
    boundaries: ArrayLike,
    legs: Sequence[Leg],
    sources: ArrayLike,
    receivers: ArrayLike,
    *,
    throw: Literal[True] = ...,
    **options: Unpack[_RayOptions],
) -> Array: ...
@overload
def phase_rays(
    grid: AnyGrid,
    boundaries: ArrayLike,
    legs: Sequence[Leg],
    sources: ArrayLike,
    receivers: ArrayLike,
    *,
    throw: Literal[False],
    **options: Unpack[_RayOptions],
) -> tuple[Array, Status]: ...
@overload
def phase_rays(
    grid: AnyGrid,
    boundaries: ArrayLike,
    legs: Sequence[Leg],
    sources: ArrayLike,
    receivers: ArrayLike,
    *,
    throw: bool,
    **options: Unpack[_RayOptions],
) -> Array | tuple[Array, Status]: ...
def phase_rays(
    grid: AnyGrid,
    boundaries: ArrayLike,
    legs: Sequence[Leg],
    sources: ArrayLike,
    receivers: ArrayLike,
    *,
    pairs: ArrayLike | None = None,
    rows: int | None = None,
    order: int = 2,
    backend: Backend = "auto",
    throw: bool = True,
) -> Array | tuple[Array, Status]:
    """The rays of `phase_times`, from each receiver back to each source. Rays have no derivative.

    Args:
        grid: A `Grid`, whose last axis is the vertical, or a `SphericalGrid`.
        boundaries: Shape `(layers + 1, *the other axes)`, as in `phase_times`.
        legs: The path, from the sources to the receivers.
        sources: Shape `(count, axes)`, in the grid's coordinates.
        receivers: Shape `(count, axes)`, in the grid's coordinates.
        pairs: Rows of (source, receiver) indices, to return those alone.
        rows: How many nodes span each layer. By default, as many as span the grid.
        order: The order of accuracy of the times that the rays follow, 1 or 2.
        backend: As in `solve`.
        throw: Whether a failure raises. If not, it makes all rays NaN.

    Returns:
        Coordinates of shape `(sources, receivers, vertices, axes)`, or with `pairs`, `(len(pairs), vertices, axes)`.
        Each leg has an equal share of the vertices, and repeats one to fill it. With `throw=False`, the pair of those
        and a `Status`.

    Raises:
        InputError: As `phase_times` does.
        ConvergenceError: If the times do not settle, or a ray loses its way.
    """
    path = dataclasses.replace(Path.of(grid, legs, rows, order, backend, None), wants_rays=True)
    given = *_layered(path, boundaries, legs), *_ends(grid, sources, receivers, pairs)
    found, status = _phase(path, *lax.stop_gradient(given))
    return enforce(status, found) if throw else (found, status)


@overload
def reflection_times(
    grid: AnyGrid,
    slowness: ArrayLike,
    interface: ArrayLike,
    sources: ArrayLike,
    receivers: ArrayLike,
    *,
    throw: Literal[True] = ...,
    **options: Unpack[_ReflectionOptions],
) -> Array: ...
@overload
def reflection_times(
    grid: AnyGrid,
    slowness: ArrayLike,
    interface: ArrayLike,
    sources: ArrayLike,
    receivers: ArrayLike,
    *,
    throw: Literal[False],
    **options: Unpack[_ReflectionOptions],
) -> tuple[Array, Status]: ...
@overload
def reflection_times(
    grid: AnyGrid,
    slowness: ArrayLike,
    interface: ArrayLike,
    sources: ArrayLike,
    receivers: ArrayLike,
    *,
    throw: bool,
    **options: Unpack[_ReflectionOptions],
) -> Array | tuple[Array, Status]: ...
def reflection_times(
    grid: AnyGrid,
    slowness: ArrayLike,
    interface: ArrayLike,
    sources: ArrayLike,
    receivers: ArrayLike,
    *,
    pairs: ArrayLike | None = None,
    order: int = 2,
    backend: Backend = "auto",
    devices: Sequence[jax.Device] | None = None,
    throw: bool = True,
) -> Array | tuple[Array, Status]:
    """Times of the earliest reflection from an interface.

    The wave stays on the sources' side, and the slowness on the other has no effect. `grad` and `jvp` give exact
    derivatives for the interface, the slowness and the positions. For paths that cross interfaces, see `phase_times`.

    Args:
        grid: A `Grid` of 2 or 3 axes, or a `SphericalGrid`.
        slowness: 1 / velocity at the nodes, as in `solve`.
        interface: The reflector's coordinate on the vertical axis, which is a `Grid`'s last and a sphere's depth. It is
            a number, or has a value at each node of the other axes.
        sources: Shape `(count, axes)`, in the grid's coordinates.
        receivers: Shape `(count, axes)`, in the grid's coordinates.
        pairs: Rows of (source, receiver) indices, to return those alone.
        order: The order of accuracy, 1 or 2.
        backend: As in `solve`.
        devices: Spread the solves over these devices.
        throw: Whether a failure raises. If not, it makes all times NaN.

    Returns:
        Times of shape `(sources, receivers)`, or with `pairs`, `(len(pairs),)`, in the slowness's unit of time. With
        `throw=False`, the pair of those and a `Status`.

    Raises:
        InputError: For a wrong shape, an interface that leaves the grid, points on both sides of it, or a receiver
            that the wave cannot reach.
        ConvergenceError: If the times do not settle.

    Examples:
        >>> from jaxsolvers import Grid, eikonal
        >>> grid = Grid((41, 21), spacing=2.0)  # x and depth, in km
        >>> times = eikonal.reflection_times(grid, 1 / 5, 30.0, [(0.0, 0.0)], [(80.0, 0.0)], order=1)
        >>> print(f"{times[0, 0]:.0f} s")
        20 s
    """
    path = Path.of(grid, [Leg(0, slowness)] * 2, None, order, backend, devices)
    slowness, _ = as_model(grid, shaped("slowness", slowness), None)
    interface = shaped("interface", interface, path.mapping.box.shape[:-1], ())
    found, status = _reflection(path, slowness, interface, *_ends(grid, sources, receivers, pairs))
    return enforce(status, found) if throw else (found, status)


def _layered(path: Path, boundaries: ArrayLike, legs: Sequence[Leg]) -> tuple[HostOrDevice, list[HostOrDevice]]:
    across = path.mapping.box.shape[:-1]
    least = max(path.layers) + 2
    given = shaped("boundaries", boundaries)
    if given.ndim == 0 or given.shape[1:] not in (across, ()) or len(given) < least:
        wanted = f"at least {least} numbers, or arrays of shape {across}"
        raise InputError(f"boundaries has shape {given.shape}, but must stack {wanted}.")
    shapes = path.mapping.grid.shape, ()
    return given, [shaped(f"legs[{number}].slowness", leg.slowness, *shapes) for number, leg in enumerate(legs)]


def _ends(
    grid: AnyGrid, sources: ArrayLike, receivers: ArrayLike, pairs: ArrayLike | None
) -> tuple[Points, Points, HostOrDevice | None]:
    return nonempty_sources(grid, sources), Points.of(grid, receivers, "receivers"), as_pairs(pairs)


def _as_volume(mapping: Mapping, slowness: Array, dtype: DTypeLike, name: str) -> tuple[Array, Status]:
    volume = jnp.broadcast_to(slowness.astype(dtype), mapping.grid.shape)
    return mapping.vertical_last(volume), check_slowness(volume, name)


def _check_inside(mapping: Mapping, heights: Array, name: str) -> Status:
    low, high = mapping.levels[[0, -1]]
    slack = 1e-3 * mapping.height
    message = f"{name} at index {{index}} is {{value}}, outside the grid's {low:.7g} to {high:.7g}."
    return check_each(~((heights >= low - slack) & (heights <= high + slack)), heights, message)


@functools.partial(jax.jit, static_argnums=0)
def _phase(
    path: Path, boundaries: Array, slownesses: Sequence[Array], sources: Points, receivers: Points, pairs: Array | None
) -> tuple[Array, Status]:
    mapping, dtype = path.mapping, float_type(*slownesses)
    across = mapping.box.shape[:-1]
    boundaries = jnp.stack([jnp.broadcast_to(boundary, across) for boundary in boundaries.astype(dtype)])
    thickness = jnp.diff(boundaries, axis=0)
    thickness *= jnp.where(thickness.sum() < 0, -1, 1).astype(dtype)  # The vertical may be a height or a depth.
    message = "The boundaries cross: at (layer, node) {index}, the thickness is {value}."
    status = _check_inside(mapping, boundaries, "boundaries")
    status &= check_each(thickness < -1e-3 * mapping.height, thickness, message)
    volumes = []
    for number, slowness in enumerate(slownesses):
        volume, is_positive = _as_volume(mapping, slowness, dtype, f"legs[{number}].slowness")
        volumes.append(volume)
        status &= is_positive
    return along_path(path, status, boundaries, volumes, sources, receivers, pairs)


@functools.partial(jax.jit, static_argnums=0)
def _reflection(
    path: Path, slowness: Array, interface: Array, sources: Points, receivers: Points, pairs: Array | None
) -> tuple[Array, Status]:
    mapping, dtype = path.mapping, float_type(slowness)
    interface = jnp.broadcast_to(interface.astype(dtype), mapping.box.shape[:-1])
    volume, status = _as_volume(mapping, slowness, dtype, "slowness")
    status &= _check_inside(mapping, interface, "interface")

    def beyond(points: Points) -> tuple[Array, Array]:
        """How far each point lies past the interface along the vertical axis, and where it is."""
        position = lax.stop_gradient(points.locate(mapping.grid, dtype)[0])
        given = coordinates(mapping.grid, position)
        return given[:, mapping.vertical] - interpolated(interface, jnp.delete(position, mapping.vertical, -1)), given

    from_sources = beyond(sources)[0]
    way = jnp.where(from_sources[jnp.argmax(jnp.abs(from_sources))] > 0, -1, 1).astype(dtype)
    for points in (sources, receivers):
        distance, given = beyond(points)
        message = f"{points.name}[{{index}}] at {{value}} lies beyond the interface. All must be on one side of it."
        status &= check_each(way * distance > 0.5 * mapping.height, given, message)

    def towards_interface(values: Any) -> Array:
        return jnp.where(way > 0, values, values[..., ::-1])

    levels = towards_interface(mapping.levels.astype(dtype))
    volume = towards_interface(continued(towards_interface(volume), way * levels, way * interface))
    boundaries = jnp.stack([jnp.full_like(interface, levels[0]), interface])
    return along_path(path, status, boundaries, [volume] * 2, sources, receivers, pairs)
