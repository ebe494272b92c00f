"""Writing models, for ParaView, GMT, TomoATT and spreadsheets."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xarray as xr

from ..._earth import in_space
from ..._exceptions import InputError
from .._names import KILOMETRES
from .._picks import GEOGRAPHIC
from .._results import HasModel
from .._spreadsheet import write_csv
from .._text import FilePath
from .._vtk import write_curved_vtk, write_rectilinear_vtk
from .._whole_file import whole_file
from ._netcdf import slowest_first, write_netcdf
from ._tomoatt import write_tomoatt


def write_model(
    model: xr.Dataset | HasModel, path: FilePath, *, domain: FilePath | None = None, overwrite: bool = False
) -> None:
    """Write a model. The file appears whole or not at all.

    Args:
        model: A dataset, or a result that has `to_xarray`.
        path: The new file: `.nc`, `.vtk`, `.csv`, or `.h5` for TomoATT. In VTK, a model on the sphere has Earth-centred
            coordinates in km.
        domain: For `.h5`, the YAML of the TomoATT project on whose nodes to write it. By default they are even nodes
            over the whole model, and the file's attributes give their domain.
        overwrite: Whether to replace a file that exists.

    Raises:
        InputError: If `path` exists and `overwrite` is false, cannot be written, or has another suffix; or if the
            format cannot hold this model.
    """
    model, suffix = as_dataset(model), Path(path).suffix.lower()
    writers: dict[str, Callable[[xr.Dataset, Path], None]] = {
        ".nc": write_netcdf,
        ".vtk": _write_vtk,
        ".csv": _write_csv,
    }
    writers[".h5"] = functools.partial(write_tomoatt, yaml=domain)
    if suffix not in writers:
        raise InputError(f"Cannot tell how to write {path}. End it in .nc, .vtk, .csv or .h5.")
    if domain is not None and suffix != ".h5":
        raise InputError(f"domain is for TomoATT's .h5, and would have no effect on {path}.")
    with whole_file(path, overwrite=overwrite) as draft:
        writers[suffix](model, draft)


def as_dataset(model: xr.Dataset | HasModel) -> xr.Dataset:
    model = model.to_xarray() if hasattr(model, "to_xarray") else model
    if not isinstance(model, xr.Dataset):
        raise InputError(f"model must be an xarray Dataset or a solver's result, not a {type(model).__name__}.")
    return model


def _write_csv(model: xr.Dataset, path: Path) -> None:
    table = model.to_dataframe().reset_index()
    units = {name: model[name].attrs.get("units", "1") for name in table}
    labels = {name: f"{name} ({unit})" for name, unit in units.items() if unit != "1" and "degree" not in unit}
    write_csv(table.rename(columns=labels), path)


def _write_vtk(model: xr.Dataset, path: Path) -> None:
    """The format has no place for units but its title."""
    on_a_sphere = set(model.sizes) == set(GEOGRAPHIC)
    axes = list(GEOGRAPHIC) if on_a_sphere else slowest_first(list(model.sizes))[::-1]
    if "depth" in axes and len(axes) > 1 and not on_a_sphere:
        model = model.sortby("depth", ascending=False)
        model = model.assign_coords(depth=model["depth"].copy(data=0.0 - model["depth"].to_numpy()))
    fields = {str(name): field.broadcast_like(model).transpose(*axes) for name, field in model.data_vars.items()}
    # Where this is zero, a contour in ParaView shows the interface itself.
    vertical = "depth" if on_a_sphere else "z"
    for name in [name for name in fields if name.startswith("interface") and vertical not in model[name].dims]:
        model = model.assign(
            {f"{vertical}_less_{name}": (model[vertical] - model[name]).assign_attrs(model[name].attrs)}
        )
        fields[f"{vertical}_less_{name}"] = model[f"{vertical}_less_{name}"].transpose(*axes)
    units = {name: model[name].attrs.get("units", "1") for name in [*([] if on_a_sphere else axes), *fields]}
    labels = [f"{name} in {unit}" for name, unit in units.items() if unit != "1"]
    title = ", ".join(["jaxsolvers", *["Earth-centred km"] * on_a_sphere, *labels])
    if on_a_sphere:
        places = {axis: model[axis].broadcast_like(model).transpose(*axes).to_numpy() for axis in GEOGRAPHIC}
        places["depth"] = places["depth"] * KILOMETRES.get(model["depth"].attrs.get("units", "km"), 1.0)
        write_curved_vtk(path, in_space(np.stack(list(places.values()), -1)), fields, title)
    else:
        write_rectilinear_vtk(path, [model[axis] for axis in axes], fields, {}, binary=True, title=title)
