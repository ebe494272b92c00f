"""The starting model: the velocity gradient that best fits the picks, or the user's table or volume."""

import dataclasses
import math
from typing import Any

import numpy as np
import xarray as xr
from scipy.ndimage import distance_transform_edt, map_coordinates
from scipy.optimize import least_squares

from .._earth import near_longitude
from .._exceptions import InputError
from ..formats._names import KILOMETRES, SECONDS
from ._survey import Survey, robust_deviation

USUAL_VP_VS = 1.73
USUAL_CRUST = 5.5, 0.03  # km/s at sea level, and per km.


@dataclasses.dataclass(frozen=True)
class Gradient:
    """Velocity linear in depth, for the survey's first wave. S waves beside P are slower by `vp_vs`."""

    top: float
    slope: float
    vp_vs: float
    knee: float = math.inf  # Below this depth, no faster a rise than the crust's usual one.

    def velocity(self, depth: np.ndarray) -> np.ndarray:
        beyond = min(self.slope, USUAL_CRUST[1]) * np.maximum(depth - self.knee, 0)
        return np.maximum(self.top + self.slope * np.clip(depth, 0, self.knee) + beyond, self.top / 4)

    def times(self, survey: Survey, depths: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Per arrival, along circular rays."""
        straight = survey.distance / np.sqrt(self.velocity(depths[0]) * self.velocity(depths[1]))
        bend = np.maximum(abs(self.slope) * straight / 2, 1e-9)
        return straight * np.arcsinh(bend) / bend * np.where(survey.arrivals[:, 0] > 0, self.vp_vs, 1)

    def ray_depths(self, survey: Survey, depths: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Per arrival, the greatest depth that its ray reaches."""
        deepest = np.maximum(*depths)
        if self.slope <= 0:
            return deepest
        # Rays are arcs about the level at which the velocity would be zero.
        a, b = (np.maximum(depth, 0) + self.top / self.slope for depth in depths)
        level = np.sqrt(np.maximum(survey.distance**2 - (a - b) ** 2, 1e-12 * survey.distance.max() ** 2))
        centre = (level**2 + b**2 - a**2) / (2 * level)
        turning = np.hypot(centre, a) - self.top / self.slope
        return np.where((centre > 0) & (centre < level), turning, deepest)


def fit_gradient(survey: Survey, depths: tuple[np.ndarray, np.ndarray], fitted: np.ndarray) -> Gradient:
    absolute = fitted & (survey.second < 0) & (survey.observed > 0)
    if not absolute.any():
        slower = USUAL_VP_VS if survey.waves == ("S",) else 1
        # Differential times alone say too little about the whole path.
        return Gradient(USUAL_CRUST[0] / slower, USUAL_CRUST[1] / slower, USUAL_VP_VS)
    arrival, observed = survey.first[absolute], survey.observed[absolute]
    speed = float(np.median(survey.distance[arrival] / observed))
    reach = max(np.median(survey.distance) / 2, np.max(depths))

    def gradient(x: np.ndarray) -> Gradient:
        top, bottom = speed * np.exp(x[:2])
        return Gradient(float(top), float((bottom - top) / reach), float(USUAL_VP_VS * np.exp(x[2])))

    def misfits(x: np.ndarray, unit: float) -> np.ndarray:
        # The last terms settle whatever the picks leave open.
        return np.append((gradient(x).times(survey, depths)[arrival] - observed) / unit, [x[1] - x[0], 10 * x[2]])

    x = np.array([-0.1, 0.1, 0.0])
    for _ in range(2):
        unit = max(robust_deviation(misfits(x, 1)[:-2]), 1e-4 * float(np.median(observed)))
        x = least_squares(misfits, x, args=(unit,), loss="soft_l1", bounds=([-4, -4, -0.3], [4, 4, 0.8]), xtol=1e-4).x
    return gradient(x)


def in_units(model: Any, length: str, time: str) -> Any:
    """A dataset's lengths and speeds in these units, wherever it states its own."""
    if not isinstance(model, xr.Dataset) or length not in KILOMETRES or time not in SECONDS:
        return model
    sizes = KILOMETRES | {f"{x}/{t}": KILOMETRES[x] / SECONDS[t] for x in KILOMETRES for t in SECONDS}
    converted = {}
    for name, field in model.variables.items():
        if (unit := field.attrs.get("units")) in sizes:
            factor = sizes[unit] / sizes[f"{length}/{time}" if "/" in unit else length]
            converted[name] = field.dims, factor * field.to_numpy()
    return model.assign(converted)


def given_velocities(model: Any, names: tuple[str, ...], axes: tuple[np.ndarray, ...], depth: np.ndarray) -> dict:
    """The user's model at the nodes, by wave. Beyond its ends it keeps its outermost values."""
    if isinstance(model, xr.DataArray):
        model = model.to_dataset(name="velocity")
    if not isinstance(model, xr.Dataset):
        model = _as_dataset(np.asarray(model, float), names, axes)
    variables = {"P": "velocity", "S": "velocity_s"}
    found = {wave: _at_nodes(model[name], names, axes, depth) for wave, name in variables.items() if name in model}
    if "P" not in found:
        raise InputError("model has no variable named 'velocity'.")
    for velocity in found.values():
        for node in np.argwhere(~((velocity > 0) & (velocity < np.inf)))[:1]:
            place = ", ".join(f"{name} = {axis[i]:g}" for name, axis, i in zip(names, axes, node))
            raise InputError(f"model has a velocity of {velocity[tuple(node)]:g} at {place}. It must be positive.")
    return found


def _as_dataset(values: np.ndarray, names: tuple[str, ...], axes: tuple[np.ndarray, ...]) -> xr.Dataset:
    shape = tuple(map(len, axes))
    if values.shape == shape:
        return xr.Dataset({"velocity": (names, values)}, dict(zip(names, axes)))
    values = np.array([[0, values]]) if values.ndim == 0 else values
    if values.ndim != 2 or values.shape[1] not in (2, 3):
        raise InputError(
            f"model has shape {values.shape}, but must be rows of (depth, velocity) or have the grid's {shape}."
        )
    speeds = {name: ("depth", column) for name, column in zip(("velocity", "velocity_s"), values.T[1:])}
    return xr.Dataset(speeds, {"depth": values[:, 0]})


def _at_nodes(
    field: xr.DataArray, names: tuple[str, ...], axes: tuple[np.ndarray, ...], depth: np.ndarray
) -> np.ndarray:
    if field.dims == ("depth",):
        if (np.diff(field["depth"]) < 0).any():
            raise InputError("model's depths must not decrease.")
        return np.interp(depth, field["depth"], field)
    if set(field.dims) != set(names) or not set(names) <= set(field.coords):
        raise InputError(
            f"model needs the coordinates {', '.join(names)}, but it has {', '.join(map(str, field.coords))}."
        )
    field = field.transpose(*names).sortby(list(names))
    index = []
    for name, wanted in zip(names, axes):
        known = field[name].to_numpy()
        wanted = near_longitude(wanted, known.mean()) if name == "longitude" else wanted
        if wanted.min() > known[-1] or wanted.max() < known[0]:
            raise InputError(f"model spans {name} = {known[0]:g} to {known[-1]:g}, which the survey lies outside.")
        index.append(np.interp(wanted, known, np.arange(len(known))))
    # The air in an earlier result is NaN, and takes the velocity of the nearest ground.
    values = field.to_numpy().astype(float)
    values = values[tuple(distance_transform_edt(np.isnan(values), return_distances=False, return_indices=True))]
    return map_coordinates(values, np.meshgrid(*index, indexing="ij"), order=1, mode="nearest")
