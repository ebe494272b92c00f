"""Terrain and bathymetry: heights at points, from a table or a NetCDF grid."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from ..._exceptions import InputError
from .._names import KILOMETRES, meaning, plain, units_of, vocabulary
from .._text import FilePath, Reading, entries, find_header, named, read_lines, read_table, relabelled, some
from ._columns import AXES
from ._size import check_size

_FLAG = "--surface-columns"
_NAMES = vocabulary(AXES, {"x": "easting", "y": "northing", "z": "height elevation elev altitude alt topography topo"})
_HIGHEST = 12.0  # km. Nothing on the Earth is as far from sea level.


def read_terrain(path: FilePath, *, columns: str | Sequence[str] = ()) -> xr.DataArray:
    """Read the height of the ground or the seafloor, for `invert`'s `surface` or `seafloor`.

    Args:
        path: A table of points, with `x` and perhaps `y`, or `latitude` and `longitude`; and with `z`, which points
            up, or `depth`. Or a NetCDF grid with those names, as GMT and GEBCO write it. On a map, `z` is in m and
            `depth` in km unless they say otherwise. Other lengths with no unit are taken to be in the picks'.
        columns: What the columns or variables hold, as in `"longitude,latitude,z/m"` or `"depth/m=Band1"`.

    Returns:
        The height `z`: on the grid's axes, or along `point` with a coordinate for each axis.

    Raises:
        InputError: If the file is unreadable, has no heights, or does not say which column is which.
    """
    reading = Reading(columns={_FLAG: entries(columns)} if columns else {})
    is_grid = Path(path).suffix.lower() in (".nc", ".nc4", ".cdf", ".grd")
    field = _grid(reading, path) if is_grid else _points(reading, path)
    if field.isnull().all():
        raise InputError(f"{path} gives no {field.name} at any of its places.")
    unit = field.attrs["units"]
    if "latitude" in field.coords:
        unit = unit or ("km" if field.name == "depth" else "m")
        if (extreme := float(abs(field).max())) * KILOMETRES[unit] > _HIGHEST:
            advice = f"Give its unit, as in {_FLAG} '{field.name}/m=NAME', and leave out any marks for missing values."
            raise InputError(f"{path} has a {field.name} of {extreme:g} {unit}, which is impossible. {advice}")
    return (0.0 - field if field.name == "depth" else field).rename("z").assign_attrs(units=unit)


def _horizontal(names: set[str]) -> list[str]:
    return next((axes for axes in (["latitude", "longitude"], ["x", "y"], ["x"]) if set(axes) <= names), [])


def _suffices(names: set[str]) -> bool:
    return bool(_horizontal(names)) and len(names & {"z", "depth"}) == 1


def _unnamed(path: FilePath, labels: Sequence[str]) -> InputError:
    found = f"the names {some(labels, 20)} do not give" if any(labels) else "there is no header to give"
    advice = f"Name them, as in {_FLAG} x,y,z or longitude,latitude,depth/m."
    return InputError(f"{path}: {found} a place and one height or depth. {advice}")


def _points(reading: Reading, path: FilePath) -> xr.DataArray:
    lines = read_lines(path)
    if (header := find_header(lines, _NAMES, _suffices)) is None:
        raise InputError(f"{path} has no rows of places and heights.")
    table = named(read_table(reading, path, lines, header), header.labels, _NAMES, _FLAG)
    if not _suffices(set(table.columns)):
        raise _unnamed(path, header.labels)
    name = "z" if "z" in table else "depth"
    axes = _horizontal(set(table.columns))
    if "y" not in table and axes == ["x"]:
        table.doubt_unread(r"^y\b|north", "y")
    limits = {"latitude": (-90, 90), "longitude": (-360, 360)}
    places = pd.DataFrame({axis: table.numbers(axis, *limits.get(axis, (-np.inf, np.inf))) for axis in axes})
    heights = pd.Series(table.numbers(name, blank=np.nan))
    first = heights.groupby([places[axis] for axis in axes]).transform("first")
    table.rows.refuse(((heights - first).abs() > 0).to_numpy(), f"this place has another {name} above.")
    # A length with no unit shares any other's.
    usual = next(filter(None, (table.unit(x, "") for x in [*axes, name])), "") * (axes[0] == "x")
    coordinates = {axis: ("point", places[axis], {"units": table.unit(axis, usual)}) for axis in axes}
    return xr.DataArray(heights.to_numpy(), coordinates, "point", name, {"units": table.unit(name, usual)})


def _grid(reading: Reading, path: FilePath) -> xr.DataArray:
    try:
        with xr.open_dataset(path, decode_times=False, create_default_indexes=False) as stored:
            labels = [str(label) for label in stored.variables]
            said = dict(zip(labels, relabelled(reading, path, labels, _NAMES, _FLAG)))
            meant = {label: meaning(new, _NAMES) for label, new in said.items()}
            fields = [label for label in map(str, stored.data_vars) if meant[label][0] in ("z", "depth")]
            if len(fields) != 1:
                raise _unnamed(path, labels)
            check_size(path, stored[fields[0]].size)
            field = stored[fields[0]].squeeze(drop=True).load().astype(float)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, IndexError, RuntimeError) as error:
        raise InputError(f"Cannot read {path} as NetCDF: {str(error).splitlines()[0]}") from None

    def name_and_unit(label: str, attrs: dict) -> tuple[str, str]:
        name, unit = meant.get(label, ("", ""))
        given = plain(str(attrs.get("units", "")))
        if given.startswith("degree"):  # GMT may call a map's axes x and y.
            return {"x": "longitude", "y": "latitude"}.get(name, name), ""
        if not unit and given and given not in units_of(name):
            raise InputError(f"{path}: '{attrs['units']}' is no unit of {label} that is known. Say it with {_FLAG}.")
        return name, unit or units_of(name).get(given, "")

    axes = {label: name_and_unit(label, field[label].attrs) for label in map(str, field.dims)}
    if sorted(name for name, _ in axes.values()) not in (["latitude", "longitude"], ["x", "y"], ["x"]):
        raise _unnamed(path, labels)
    name, unit = name_and_unit(fields[0], field.attrs)
    if said[fields[0]] == fields[0]:
        name = {"up": "z", "down": "depth"}.get(str(field.attrs.get("positive", "")).lower(), name)
    coordinates = {ours: (ours, field[label].to_numpy(), {"units": x}) for label, (ours, x) in axes.items()}
    return xr.DataArray(field.to_numpy(), coordinates, list(coordinates), name, {"units": unit})
