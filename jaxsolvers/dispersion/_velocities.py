"""The public way to ask for a dispersion curve."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from .._arguments import float_type, one_of, shaped, whole
from .._backend import Backend, Engine, choose_engine
from .._exceptions import InputError
from .._status import Status, check, check_each, enforce, nan_if_failed
from ._derivatives import group_speed, phase_speed
from ._layers import Column, Layer, check_layers, column_of, flattened
from ._love import LOVE
from ._rayleigh import RAYLEIGH
from ._search import phase_speeds
from ._wave import Wave

if TYPE_CHECKING:
    import xarray

T = TypeVar("T")

WAVES = {wave.name: wave for wave in (RAYLEIGH, LOVE)}
HIGHEST_MODE = 10_000


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Curve:
    """The speeds of one mode.

    Attributes:
        periods: As they were given.
        phase: Shape `(*columns, periods)`; NaN where the mode does not exist.
        status: Whether the input was sound. It matters only with `throw=False`.
    """

    periods: Array
    phase: Array
    status: Status = dataclasses.field(repr=False)
    _columns: Column = dataclasses.field(repr=False)
    _wave: Wave = dataclasses.field(repr=False, metadata={"static": True})

    @property
    def group(self) -> Array:
        """The group speed, with the shape of `phase`. It is computed each time that it is asked for."""
        return _group_speeds(self._wave, self.phase, self.periods, self._columns)

    def to_xarray(self) -> "xarray.Dataset":
        """`phase` and `group`, along `period` and any axes of columns."""
        import xarray

        axes = [*(f"column_{axis}" for axis in range(self.phase.ndim - 1)), "period"]
        speeds = {"phase": (axes, np.asarray(self.phase)), "group": (axes, np.asarray(self.group))}
        return xarray.Dataset(speeds, {"period": np.asarray(self.periods)})


def velocities(
    periods: ArrayLike,
    thickness: ArrayLike,
    vp: ArrayLike,
    vs: ArrayLike,
    density: ArrayLike,
    *,
    wave: Literal["rayleigh", "love"] = "rayleigh",
    mode: int = 0,
    radius: ArrayLike | None = None,
    backend: Backend = "auto",
    throw: bool = True,
) -> Curve:
    """The phase and group speeds of a surface wave in flat layers over a half-space.

    `grad` and `jvp` give exact derivatives by the layers and the periods. Units are any consistent set.

    Args:
        periods: Shape `(count,)`, in any order.
        thickness: Shape `(*columns, layers)`, from the top down. A layer of no thickness changes nothing.
        vp: Shape `(*columns, layers + 1)`, whose last entry is the half-space. Leading axes broadcast.
        vs: With the shape of `vp`. If it is 0 in the top layer, that is water.
        density: With the shape of `vp`, or one number.
        wave: "rayleigh" or "love".
        mode: 0 is the fundamental. Modes are numbered at each period in order of their phase speed.
        radius: That of the planet, such as 6371 for the Earth in km, to allow for its curvature by flattening.
        backend: "auto" picks "pallas" on a GPU that can run it, "native" on a CPU, and "xla" elsewhere.
        throw: Whether a bad value raises. If not, the speeds are NaN and the curve's `status` says why.

    Returns:
        The speeds, with shape `(*columns, count)` and the precision of the layers.

    Raises:
        InputError: For shapes that do not fit, or values that no rock has.

    Examples:
        A Love wave is as slow as the top layer at short periods, and as fast as the half-space at long ones.

        >>> from jaxsolvers import dispersion
        >>> curve = dispersion.velocities([0.5, 500.0], [30.0], [6.0, 8.0], [3.5, 4.5], 3.0, wave="love")  # s and km
        >>> print(*(f"{speed:.1f}" for speed in curve.phase))
        3.5 4.5
    """
    one_of("wave", wave, WAVES)
    periods = shaped("periods", periods)
    layers = _as_layers(thickness, vp, vs, density)
    if periods.ndim != 1 or len(periods) == 0:
        raise InputError(f"periods must be a list of numbers, but its shape is {periods.shape}.")
    engine = choose_engine(backend, on_cpu="native")
    number = np.int32(whole("mode", mode, 0, HIGHEST_MODE))
    radius = None if radius is None else shaped("radius", radius, ())
    curve = _curve(WAVES[wave], engine, number, periods, layers, radius)
    return enforce(curve.status, curve) if throw else curve


def _as_layers(thickness: ArrayLike, vp: ArrayLike, vs: ArrayLike, density: ArrayLike) -> Layer:
    layers = Layer(*map(shaped, Layer._fields, (thickness, vp, vs, density)))
    if layers.vs.ndim == 0 or layers.vs.shape[-1] == 0:
        raise InputError(f"vs must list the layers and then the half-space, but its shape is {layers.vs.shape}.")
    count = layers.vs.shape[-1]
    for name, values, wanted in zip(Layer._fields, layers, (count - 1, count, count, count)):
        if values.shape[-1:] != (wanted,) and (name, values.shape) != ("density", ()):
            reason = ", since the half-space has none" if name == "thickness" else ""
            raise InputError(f"vs has {count} entries, so {name} needs {wanted}{reason}. Its shape is {values.shape}.")
    try:
        np.broadcast_shapes(*(values.shape[:-1] for values in layers))
    except ValueError:
        shapes = ", ".join(f"{name} {values.shape}" for name, values in layers._asdict().items())
        raise InputError(f"The layers' leading axes must broadcast, but the shapes are {shapes}.") from None
    return layers


@functools.partial(jax.jit, static_argnums=(0, 1))
def _curve(wave: Wave, engine: Engine, mode: Array, periods: Array, layers: Layer, radius: Array | None) -> Curve:
    dtype = float_type(layers.vp, layers.vs)
    periods, layers = jax.tree.map(lambda values: values.astype(dtype), (periods, layers))
    with_half_space = jnp.pad(layers.thickness, [(0, 0)] * (layers.thickness.ndim - 1) + [(0, 1)])
    layers = Layer(*jnp.broadcast_arrays(with_half_space, *layers[1:]))
    message = "periods must be positive and finite, but is {value} at index {index}."
    status = check_each(~((periods > 0) & (periods < jnp.inf)), periods, message) & check_layers(layers)
    if radius is not None:
        radius = radius.astype(dtype)
        depth = layers.thickness.sum(-1).max(initial=0)
        message = "radius is {radius}, but the layers reach a depth of {depth}. Give both in the same unit."
        status &= check(~((depth < 0.999 * radius) & (radius < jnp.inf)), message, radius=radius, depth=depth)

    def of_one_column(layers: Layer) -> tuple[Array, Column]:
        column = column_of(layers if radius is None else flattened(layers, radius, wave.flattening_exponent))
        zeros = phase_speeds(wave, engine, mode, *lax.stop_gradient((periods, column)))
        return _where_it_exists(phase_speed, wave, zeros, periods, column), column

    phase, columns = _over_columns(of_one_column, layers.vs.shape[:-1], layers)
    return Curve(periods, nan_if_failed(status, phase), status, columns, wave)


@functools.partial(jax.jit, static_argnums=0)
def _group_speeds(wave: Wave, phase: Array, periods: Array, columns: Column) -> Array:
    # In a curve that came from `vmap`, the periods have the batch's axes but not the columns'.
    periods = jnp.broadcast_to(jnp.expand_dims(periods, range(periods.ndim - 1, phase.ndim - 1)), phase.shape)
    of_one_column = functools.partial(_where_it_exists, group_speed, wave)
    return _over_columns(of_one_column, phase.shape[:-1], phase, periods, columns)


def _over_columns(function: Callable[..., T], leading: tuple[int, ...], *arguments: Any) -> T:
    stacked = jax.tree.map(lambda x: x.reshape(math.prod(leading), *x.shape[len(leading) :]), arguments)
    return jax.tree.map(lambda x: x.reshape(leading + x.shape[1:]), jax.vmap(function)(*stacked))


def _where_it_exists(speed: Callable[..., Array], wave: Wave, phase: Array, periods: Array, column: Column) -> Array:
    """`speed(wave, phase, period, column)` at each period. A missing mode is NaN, and spoils no derivative."""
    exists, fastest = ~jnp.isnan(phase), lax.stop_gradient(column.solid.vs[-1])
    harmless = jnp.where(exists, phase, 0.9 * fastest)
    speeds = jax.vmap(functools.partial(speed, wave), (0, 0, None))(harmless, periods, column)
    return jnp.where(exists, speeds, jnp.nan)
