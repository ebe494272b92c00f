"""What a user may set. Whatever is left as None is derived from the picks."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar, get_args

import jax
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from .._arguments import one_of, shaped, whole
from .._backend import Backend
from .._devices import checked_devices
from .._exceptions import InputError
from ..grid import Grid, SphericalGrid
from ._earth_models import EARTH_MODELS
from ._surface_waves._rock import checked_rock

_MOST_LAYERS = 10

Model: TypeAlias = ArrayLike | xr.Dataset
Terrain: TypeAlias = ArrayLike | xr.DataArray | xr.Dataset | pd.DataFrame


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `invert`, `problem` and `relocate`. Lengths and times are in the picks' units.

    One that would have no effect on the call is refused.

    Attributes:
        spacing: Of the nodes: one number, or (horizontal, vertical).
        depth: How far the grid reaches below the lowest point of the surface; for earthquakes, below sea level.
        grid: The whole grid, in place of those two. Its axes are the picks'.
        model: The starting velocity: a number, rows of (depth, velocity), an array on `grid`, or a dataset from
            `formats.read_model`. Depth counts from the surface; for earthquakes, from sea level. For surface waves
            alone, a single velocity is Vs.
        bounds: The least and the greatest velocity allowed.
        error: The standard error of picks that have none of their own.
        errors: The standard errors of whole classes, such as {"S": 0.1, "P lags": 0.002}. See `summary["classes"]`.
        smoothing: The weight of the prior, in place of the sizes estimated for it. Larger is smoother; 1 is typical.
        widths: The horizontal sizes of the features that make up the model's change.
        inversion_grid: In place of those, the (horizontal, vertical) spacing of five staggered coarse grids.
        layered: Let the model change with depth alone. The result then has `layers`.
        depth_taper: The model stays fixed above the first of these depths, and is free below the second.
        anisotropy: Invert for azimuthal anisotropy, xi and eta, too.
        radial_anisotropy: Let Love waves see another S speed than Rayleigh waves. None does where there are both,
            and the difference stays small unless the picks call for it.
        rock: For surface waves, how Vp and the density follow Vs: "brocher", a Vp/Vs, or a JAX function from vs to
            (vp, density). None is Brocher's regressions if a wavelength is over 1 km, and otherwise a Vp/Vs of 1.9.
        maps: Invert surface waves for a map at each period, with no depth. None does if they have only one period.
        layers: How many layers of rock there are, with sharp interfaces between them. None has an interface for each
            reflector that the phases name, and a Moho for PmP, or for shots' Pg and Pn. 1 has none.
        interface: The depth at which each interface starts, counted as the `model`'s is. None fits them to the picks.
        surface: The terrain: from `formats.read_terrain`, a data frame, or rows of points on the picks' axes. Depth
            then counts from it.
        seafloor: The same, with water above it up to a height of 0.
        water_speed: None is 1.5 km/s.
        reference: The Earth that teleseisms come through, and that their residuals count from. See `earth_model`.
        station_delays: Invert for a delay at each receiver too. None does, and they stay small unless
            the picks call for them.
        reference_station: The name of the one whose first wave's delay is zero. With `layered`, None is the busiest.
        relocate: Invert for hypocentres too. None does for events, which move only as far as the picks call for.
        fix_origin_times: Take the events' origin times as exact.
        joint: Whether model and hypocentres move in the same steps, or by turns.
        optimizer: "gauss-newton", or "lbfgs", which does the last stages and follows each step of the tuning. It
            reaches a slightly lower loss, but takes longer and is more sensitive to rounding.
        steps: The most gradients in each round of the fit.
        order: Of the travel times. None is 1 in a volume of crust, and otherwise 2.
        spread: Map the standard deviation of every field from this many samples of the posterior.
        checkerboard: Test how well the survey recovers a checkerboard: True, or its squares' (width, height).
        recover: Test how well it recovers this model, given as `model` is.
        trade_off: Fit again with other smoothings, for the summary's `trade_off`.
        seed: For the split of the picks, and any noise.
        backend: As in `eikonal.solve`.
        devices: As in `eikonal.solve`.
    """

    spacing: float | tuple[float, float] | None = None
    depth: float | None = None
    grid: Grid | SphericalGrid | None = None
    model: Model | None = None
    bounds: tuple[float, float] | None = None
    error: float | None = None
    errors: Mapping[str, float] | None = None
    smoothing: float | None = None
    widths: Sequence[float] | None = None
    inversion_grid: tuple[float, float] | None = None
    layered: bool = False
    depth_taper: tuple[float, float] | None = None
    anisotropy: bool = False
    radial_anisotropy: bool | None = None
    rock: str | float | Callable[[jax.Array], tuple[jax.Array, jax.Array]] | None = None
    maps: bool | None = None
    layers: int | None = None
    interface: float | Sequence[float] | None = None
    surface: Terrain | None = None
    seafloor: Terrain | None = None
    water_speed: float | None = None
    reference: str = "ak135"
    station_delays: bool | None = None
    reference_station: str | None = None
    relocate: bool | None = None
    fix_origin_times: bool = False
    joint: Literal["simultaneous", "alternating"] = "simultaneous"
    optimizer: Literal["lbfgs", "gauss-newton"] = "gauss-newton"
    steps: int | None = None
    order: int | None = None
    spread: int = 0
    checkerboard: bool | float | tuple[float, float] = False
    recover: Model | None = None
    trade_off: bool = False
    seed: int = 0
    backend: Backend = "auto"
    devices: Sequence[jax.Device] | None = None

    def __post_init__(self) -> None:
        def require(name: str, holds: Callable[[np.ndarray], Any], what: str) -> None:
            value = getattr(self, name)
            if value is not None and not holds(np.ravel(shaped(name, value))):
                raise InputError(f"{name} must be {what}, not {value!r}.")

        def positive(*sizes: int) -> Callable[[np.ndarray], Any]:
            return lambda x: x.size in sizes and np.all((x > 0) & (x < math.inf))

        for name in ("depth", "error", "smoothing", "water_speed"):
            require(name, positive(1), "a positive number")
        require("spacing", positive(1, 2), "one or two positive numbers")
        if np.asarray(self.checkerboard).dtype == bool:
            object.__setattr__(self, "checkerboard", bool(self.checkerboard))
        else:
            require("checkerboard", positive(1, 2), "True, or one or two positive lengths")
            object.__setattr__(self, "checkerboard", tuple(np.ravel(self.checkerboard).tolist()))
        require("inversion_grid", positive(2), "two positive numbers")
        require("widths", positive(*range(1, 9)), "up to eight positive numbers")
        require("bounds", lambda x: positive(2)(x) and x[0] < x[1], "two positive velocities, the lower first")
        require("depth_taper", lambda x: x.size == 2 and x[0] < x[1], "two depths, the shallower first")
        require("interface", lambda x: positive(*range(1, _MOST_LAYERS))(x) and all(np.diff(x) > 0), "rising depths")
        if self.layers is not None and whole("layers", self.layers, 1) > _MOST_LAYERS:
            raise InputError(f"layers must be at most {_MOST_LAYERS}, not {self.layers}.")
        object.__setattr__(self, "reference", str(self.reference).lower())
        one_of("reference", self.reference, EARTH_MODELS)
        one_of("joint", self.joint, ("simultaneous", "alternating"))
        one_of("optimizer", self.optimizer, ("lbfgs", "gauss-newton"))
        one_of("order", 1 if self.order is None else self.order, (1, 2))
        one_of("backend", self.backend, get_args(Backend))
        whole("steps", self.steps or 0, 0)
        whole("seed", self.seed, 0)
        if whole("spread", self.spread, 0) == 1:
            raise InputError("spread must be 0, or at least 2 samples.")
        for name in ("bounds", "widths", "interface"):  # An array has no truth value.
            if getattr(self, name) is not None:
                object.__setattr__(self, name, tuple(np.ravel(getattr(self, name)).tolist()))
        if self.errors is not None:
            object.__setattr__(self, "errors", _checked_errors(self.errors))
        if self.rock is not None:
            object.__setattr__(self, "rock", checked_rock(self.rock))
        if self.devices is not None:
            object.__setattr__(self, "devices", checked_devices(self.devices))
        if self.grid is not None and (self.spacing is not None or self.depth is not None):
            raise InputError("Give either grid, or spacing and depth.")
        if self.layered:
            refuse(self, ("widths", "inversion_grid"), "with layered, where the model changes with depth alone")
        if self.interface is not None and self.layers not in (None, np.size(self.interface) + 1):
            raise InputError(f"{self.layers} layers do not fit the {np.size(self.interface)} depths of interface.")
        if (self.layered or self.anisotropy) and (self.interface is not None or (self.layers or 1) > 1):
            raise InputError(f"Interfaces cannot be combined with {'layered' if self.layered else 'anisotropy'}.")
        if self.seafloor is None:
            refuse(self, ("water_speed",), "without seafloor")
        elif self.surface is not None:
            raise InputError("Give either surface or seafloor. Where a seafloor rises above sea level, it is land.")
        elif self.layered or self.anisotropy:
            raise InputError(f"seafloor cannot be combined with {'layered' if self.layered else 'anisotropy'}.")
        if self.inversion_grid is not None:
            refuse(self, ("widths",), "with inversion_grid, which takes its place")
        if self.relocate is False:
            refuse(self, ("joint",), "unless events are relocated")


def _checked_errors(errors: Any) -> dict[str, float]:
    if isinstance(errors, Mapping):
        sizes = shaped("errors", list(errors.values()))
        if sizes.ndim == 1 and np.all((sizes > 0) & (sizes < math.inf)):
            return dict(sorted(zip(map(str, errors), map(float, sizes))))
    raise InputError(f"errors must map classes to positive numbers, as in {{'S': 0.1}}, not {errors!r}.")


_Function = TypeVar("_Function", bound=Callable[..., Any])


def takes_options(function: _Function) -> _Function:
    """List the fields of `Options` in the signature of a function that passes its `**options` on to it."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    listed = [*own, *inspect.signature(Options).parameters.values()]
    function.__signature__ = signature.replace(parameters=listed)  # type: ignore[attr-defined]
    return function


def refuse(options: Options, names: Sequence[str], why: str) -> None:
    """Raise if any of these options is not at its default, since it would have no effect."""
    for field in dataclasses.fields(options):
        if field.name in names and not np.array_equal(getattr(options, field.name), field.default):  # type: ignore[arg-type]
            raise InputError(f"{field.name} has no effect {why}. Leave it out.")
