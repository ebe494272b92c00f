"""A starting model from the user: a number, a table or a volume."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.ndimage import distance_transform_edt, map_coordinates

from ..._earth import near_longitude
from ..._exceptions import InputError
from ...formats import Picks
from ...formats.internal import KILOMETRES, SECONDS
from ._defaults import USUAL_VP_VS

_MOST_MISMATCH = 50  # A factor, between a given model and the picks. Beyond it, the units must differ.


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
    if "velocity" in model and "velocity_s" in model:
        # No first S runs through water, so any slow speed will do there.
        is_water = model["velocity_s"] == 0
        model = model.assign(velocity_s=model["velocity_s"].where(~is_water, model["velocity"] / USUAL_VP_VS))
    variables = {"P": "velocity", "S": "velocity_s"}
    found = {wave: at_nodes(model[name], names, axes, depth) for wave, name in variables.items() if name in model}
    if not found:
        raise InputError("model has no variable named 'velocity' or 'velocity_s'.")
    for velocity in found.values():
        for node in np.argwhere(~((velocity > 0) & (velocity < np.inf)))[:1]:
            place = ", ".join(f"{name} = {axis[i]:g}" for name, axis, i in zip(names, axes, node))
            raise InputError(f"model has a velocity of {velocity[tuple(node)]:g} at {place}. It must be positive.")
    return found if "P" in found else {"P": USUAL_VP_VS * found["S"]} | found


def check_speeds(name: str, given: np.ndarray, expected: float, picks: Picks) -> None:
    typical = float(np.median(given))
    if not 1 / _MOST_MISMATCH < typical / expected < _MOST_MISMATCH:
        raise InputError(
            f"{name} has velocities near {typical:.4g}, but the picks suggest {expected:.4g} "
            f"{picks.length_unit}/{picks.time_unit}. Give the model's unit, as in 'vp (km/s)'."
        )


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


def at_nodes(
    field: xr.DataArray, names: tuple[str, ...], axes: tuple[np.ndarray, ...], depth: np.ndarray
) -> np.ndarray:
    if field.dims == ("depth",):
        if (np.diff(field["depth"]) < 0).any():
            raise InputError("model's depths must not decrease.")
        # A node on a jump, such as the sea bed, belongs to the rock below it however its depth was rounded.
        return np.interp(depth + 1e-9 * np.abs(depth), field["depth"], field)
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
