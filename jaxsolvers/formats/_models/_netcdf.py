"""Models in NetCDF, by the CF conventions."""

import math
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ..._exceptions import InputError
from .._archive import check_version
from .._names import meaning, plain, units_of, vocabulary
from .._text import FilePath, Reading, relabelled
from ._columns import FLAG, VOLUME_NAMES
from ._size import check_size

FORMAT_VERSION = 1

_HEIGHTS = vocabulary({"z": "height elevation altitude"})
_BY_UNIT = {
    f"degree{s}{way}": name
    for s in ("", "s")
    for name, ways in (("latitude", "n north"), ("longitude", "e east"))
    for way in ways.split()
}
_AXIS = {"z": "Z", "depth": "Z", "y": "Y", "y_node": "Y", "latitude": "Y", "x": "X", "x_node": "X", "longitude": "X"}
_CF = {
    "latitude": {"units": "degrees_north", "standard_name": "latitude"},
    "longitude": {"units": "degrees_east", "standard_name": "longitude"},
    "depth": {"positive": "down"},
}
_ORDER = "dimension_order"  # An attribute for how a field was indexed before it was written.


def read_netcdf(reading: Reading, path: FilePath) -> xr.Dataset:
    try:
        with xr.open_dataset(path, decode_times=False, create_default_indexes=False) as stored:
            check_size(path, sum(math.prod(field.shape) for field in stored.variables.values()))
            model = stored.load()
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, IndexError, RuntimeError) as error:
        raise InputError(f"Cannot read {path} as NetCDF: {str(error).splitlines()[0]}") from None
    # Other programs' files may have an attribute of this name, usually a string such as "1.0".
    if is_ours := isinstance(version := model.attrs.get("format_version"), int | np.integer):
        check_version(path, version, FORMAT_VERSION)
    fields = {name: _as_indexed(field.variable) for name, field in model.data_vars.items()}
    model = xr.Dataset(fields, {name: model[name].variable for name in model.coords}, model.attrs)
    model = _with_our_names(reading, path, model)
    if "velocity" not in model and "velocity_s" not in model:
        names = ", ".join(map(str, model.data_vars))
        raise InputError(
            f"{path} has no variable 'velocity', 'vp' or 'vs', only {names}. Name it, as in {FLAG} vp=NAME."
        )
    for name in set(model.variables) & {"velocity", "velocity_s", "x", "y", "z", "depth"}:
        if given := str(model[name].attrs.get("units", "")).strip():
            if plain(given) not in units_of(str(name)) and not is_ours:
                advice = f"Say what it is, as in {FLAG} '{name}/{'km/s' if 'velocity' in str(name) else 'km'}=NAME'."
                raise InputError(f"{path}: '{given}' is no unit of {name} that is known. {advice}")
            model[name].attrs["units"] = units_of(str(name)).get(plain(given), given)
    for name in set(model.variables) & {"latitude", "longitude"}:
        if plain(given := str(model[name].attrs.get("units", ""))) not in units_of(str(name)):
            raise InputError(f"{path}: its {name} is in '{given}'. Convert it to degrees north or east.")
    return _upright(path, model, is_ours)


def _as_indexed(field: xr.Variable) -> xr.Variable:
    order = str(field.attrs.pop(_ORDER, "")).split()
    field.attrs.pop("actual_range", None)  # It would not follow the values.
    return field.transpose(*order) if sorted(order) == sorted(map(str, field.dims)) else field


def _with_our_names(reading: Reading, path: FilePath, model: xr.Dataset) -> xr.Dataset:
    """An axis may also show what it is by its attributes."""
    labels = [str(name) for name in model.variables]
    words = VOLUME_NAMES | _HEIGHTS
    names: dict[str, str] = {}
    for label, new in zip(labels, relabelled(reading, path, labels, words, FLAG)):
        attrs, (name, unit) = model[label].attrs, meaning(new, words)
        if label in model.dims and new == label:
            name = (
                _BY_UNIT.get(plain(str(attrs.get("units")))) or name or words.get(str(attrs.get("standard_name")), "")
            )
            name = name or "z" * ("positive" in attrs and plain(label) not in ("r", "radius"))
        elif plain(new) in _HEIGHTS:  # A field of that name is the topography.
            continue
        if unit and (new != label or "units" not in attrs):
            attrs["units"] = unit
        if plain(label) in _HEIGHTS:
            attrs.setdefault("positive", "up")
        if new == "-":
            model = model.drop_vars(label)
        elif name in names.values() and name not in labels:
            rival = next(theirs for theirs, ours in names.items() if ours == name)
            raise InputError(
                f"{path}: '{rival}' and '{label}' could both be the {name}. Say which, with {FLAG} {name}=NAME."
            )
        elif name and (name not in labels or new != label):
            names[label] = name
    return model.rename({label: name for label, name in names.items() if label != name})


def _upright(path: FilePath, model: xr.Dataset, keeps_names: bool) -> xr.Dataset:
    """With a depth that points down on a map or in a profile, and else a z that points up."""
    dims = model["velocity" if "velocity" in model else "velocity_s"].dims
    name = next((name for name in ("depth", "z") if name in dims and name in model.coords), None)
    if name is None:
        return model
    wanted = name if keeps_names else "z" if "x" in dims else "depth"
    positive = str(model[name].attrs.get("positive", "")).lower()
    if not positive and name == "z" and wanted == "depth":
        advice = f"Give it the attribute `positive`, or pass {FLAG} depth=z if it is a depth."
        raise InputError(f"{path}: z could point up or down. {advice}")
    ours = "up" if wanted == "z" else "down"
    if (positive or ("up" if name == "z" else "down")) != ours:
        attrs = {key: value for key, value in model[name].attrs.items() if key == "units"} | {"positive": ours}
        model = model.assign_coords({name: (name, 0.0 - model[name].to_numpy(), attrs)})
        model = model.isel({name: slice(None, None, -1)}) if model[name][0] > model[name][-1] else model
    return model if name == wanted or wanted in model.variables else model.rename({name: wanted})


def slowest_first(dimensions: Sequence[Any]) -> list[Hashable]:
    """CF's order, by which GMT and ParaView draw the last to the right and the one before it upwards."""
    return sorted(dimensions, key=lambda name: "ZYX".find(_AXIS.get(name, "?")))


def write_netcdf(model: xr.Dataset, path: Path) -> None:
    model = model.copy()
    for name, field in list(model.data_vars.items()):
        attrs = dict(field.attrs)
        if field.dtype.kind == "f" and len(finite := field.to_numpy()[np.isfinite(field.to_numpy())]):
            attrs["actual_range"] = np.array([finite.min(), finite.max()])  # GMT scales its colours by it.
        if (order := slowest_first(field.dims)) != list(field.dims):
            attrs[_ORDER] = " ".join(map(str, field.dims))
        model[name] = field.variable.transpose(*order)
        model[name].attrs = attrs
    for name, variable in model.variables.items():
        attrs = _CF.get(str(name), {}) | variable.attrs if name in model.dims else variable.attrs
        # Both programs read only attributes of fixed length, which h5netcdf makes of bytes.
        variable.attrs = {
            key: np.bytes_(x) if isinstance(x, str) and x and x.isascii() else x for key, x in attrs.items()
        }
    # HDF5 does not recover from a full disk, so it writes to memory. The view of that must not outlive this line:
    # held by an error's traceback, it can crash Python's garbage collector.
    content = bytes(model.assign_attrs(format_version=FORMAT_VERSION).to_netcdf(engine="h5netcdf"))
    path.write_bytes(content)
