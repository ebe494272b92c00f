"""A model's values at any points, in km and s, for programs that have grids of their own."""

import numpy as np
import xarray as xr
from scipy.ndimage import distance_transform_edt, map_coordinates

from ..._earth import near_longitude
from ..._exceptions import InputError
from .._names import KILOMETRES, KM_PER_SECOND

_SPEEDS = 0.01, 20  # km/s: from slower than any soil to faster than any rock.


def in_kilometres(model: xr.Dataset) -> xr.Dataset:
    """Its velocities and anisotropy, on rising axes. A model in x and y that states no units is in m and s."""
    if "velocity" not in model:
        raise InputError("model has no variable named 'velocity'.")
    dims = model["velocity"].dims
    length = "m" if "x" in model.dims else "km"
    if missing := [name for name in dims if name not in model.coords]:
        raise InputError(f"model has no coordinates for its axis {missing[0]!r}.")
    model = model[[name for name in ("velocity", "velocity_s", "xi", "eta") if name in model]].astype(float)
    for name in set(model.variables) & {"x", "y", "z", "depth", "velocity", "velocity_s"}:
        sizes, usual = (KM_PER_SECOND, f"{length}/s") if "velocity" in str(name) else (KILOMETRES, length)
        if (unit := model[name].attrs.get("units", usual)) not in sizes:
            raise InputError(f"model has its {name} in {unit!r}, which is no unit that is known.")
        model[name] = model[name].dims, sizes[unit] * model[name].to_numpy()
    if not _SPEEDS[0] < (typical := float(model["velocity"].median())) < _SPEEDS[1]:
        advice = "Give its unit, as in --model-columns 'vp/m/s=NAME'."
        raise InputError(f"model has velocities near {typical:.4g} km/s, which no rock has. {advice}")
    return model.sortby(list(dims))


def sampled(field: xr.DataArray, points: dict[str, np.ndarray]) -> np.ndarray:
    """Interpolated linearly, at coordinates that broadcast together.

    Beyond its ends the field keeps its outermost values, and the air takes those of the nearest ground.
    """
    values = field.to_numpy()
    shape = np.broadcast_shapes(*(x.shape for x in points.values()))
    if np.isnan(values).any():
        values = values[tuple(distance_transform_edt(np.isnan(values), return_distances=False, return_indices=True))]
    index = []
    for name in map(str, field.dims):
        nodes = field[name].to_numpy()
        wanted = near_longitude(points[name], nodes.mean()) if name == "longitude" else points[name]
        index.append(np.broadcast_to(np.interp(wanted, nodes, np.arange(len(nodes))), shape))
    return map_coordinates(values, index, order=1, mode="nearest")
