"""Velocity models: which reader or writer a file needs, and the volumes of NetCDF and of TomoATT."""

import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from ..._earth import in_space
from ..._exceptions import InputError
from ..._memory import host_memory, require_memory
from .._archive import check_version
from .._names import meaning
from .._picks import GEOGRAPHIC
from .._spreadsheet import write_csv
from .._text import FilePath
from .._tomoatt_volumes import read_volumes
from .._tomoatt_yaml import read_settings
from .._vtk import write_curved_vtk, write_vtk
from .._whole_file import whole_file
from ._table import MODEL_COLUMNS, read_model_table

MODEL_FORMAT_VERSION = 1
MOST_VALUES = 2**30
_BYTES_PER_VALUE = 16  # A float64, and one copy of it.


def read_model(path: FilePath, *, domain: FilePath | None = None, spacing: float | None = None) -> xr.Dataset:
    """Read a velocity model: NetCDF, TomoATT's HDF5, `.tvel`, a table, or a section in `.npy`.

    The result has `velocity` and perhaps `velocity_s`. A 1-D model's only coordinate is `depth`; it is linear between
    rows, and a repeated depth is a jump.

    Args:
        path: The model.
        domain: For TomoATT's HDF5, which holds no coordinates: the YAML that gives them. By default it is the one in
            the model's folder, or in the folder above.
        spacing: For `.npy`, which holds none either. Its rows go down from z = 0, and its columns along from x = 0.
    """
    if Path(path).suffix.lower() == ".npy":
        return _read_section(path, spacing)
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                bare = isinstance(vel := file.get("vel"), h5py.Dataset) and "DIMENSION_LIST" not in vel.attrs
            return _read_tomoatt(path, domain) if bare else _read_netcdf(path)
    except OSError as error:
        raise InputError(f"Cannot read {path} as HDF5: {str(error).splitlines()[0]}") from None
    return _read_netcdf(path) if Path(path).suffix.lower() in (".nc", ".nc4", ".cdf") else read_model_table(path)


def write_model(model: Any, path: FilePath, *, overwrite: bool = False) -> None:
    """Write a dataset, or a result that has `to_xarray`, as `.nc`, `.vtk` or `.csv`. It appears whole or not at all.

    In VTK, a model on the sphere has Earth-centred coordinates in km.
    """
    model = model.to_xarray() if hasattr(model, "to_xarray") else model
    if not isinstance(model, xr.Dataset):
        raise InputError(f"model must be an xarray Dataset or a solver's result, not a {type(model).__name__}.")
    writers = {".nc": _write_netcdf, ".vtk": _write_vtk, ".csv": _write_csv}
    if (suffix := Path(path).suffix.lower()) not in writers:
        raise InputError(f"Cannot tell how to write {path}. End it in .nc, .vtk or .csv.")
    with whole_file(path, overwrite=overwrite) as draft:
        writers[suffix](model, draft)


def _check_size(path: FilePath, count: int) -> None:
    if count > MOST_VALUES:
        raise InputError(
            f"{path} holds {count:,} values and would need {count * 8e-9:,.0f} GB of memory. "
            f"Models are limited to {MOST_VALUES:,}."
        )
    require_memory(count * _BYTES_PER_VALUE, host_memory(), f"The {count:,} values of {path}")


def _read_netcdf(path: FilePath) -> xr.Dataset:
    try:
        with xr.open_dataset(path, decode_times=False, create_default_indexes=False) as stored:
            _check_size(path, sum(math.prod(field.shape) for field in stored.variables.values()))
            model = stored.load()
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, IndexError, RuntimeError) as error:
        raise InputError(f"Cannot read {path} as NetCDF: {str(error).splitlines()[0]}") from None
    # Other programs' files may have an attribute of this name, usually a string such as "1.0".
    if isinstance(version := model.attrs.get("format_version"), int | np.integer):
        check_version(path, version, MODEL_FORMAT_VERSION)
    model = xr.Dataset(model.data_vars, {name: model[name].variable for name in model.coords}, model.attrs)
    for name in list(model.variables):
        if (ours := meaning(str(name), MODEL_COLUMNS)[0]) and ours not in model.variables:
            model = model.rename({name: ours})
    if "velocity" not in model:
        raise InputError(f"{path} has no variable 'velocity' or 'vp', only {', '.join(map(str, model.data_vars))}.")
    return model


def _read_tomoatt(path: FilePath, domain: FilePath | None) -> xr.Dataset:
    if domain is None:
        folders = Path(path).absolute().parents[:2]
        found = next(filter(None, (sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")]) for folder in folders)), [])
        if len(found) != 1:
            raise InputError(
                f"{path} is a TomoATT model, which holds no coordinates, and there are {len(found) or 'no'} YAML files "
                "beside it. Name the one that gives its domain with --domain."
            )
        domain = found[0]
    settings = read_settings(domain)
    shape = tuple(settings["domain.n_rtp"])
    if math.prod(shape) > MOST_VALUES / 3:
        raise settings.error("domain.n_rtp", f"would need {math.prod(shape) * 24e-9:,.0f} GB of memory.")
    spans = (settings[f"domain.min_max_{axis}"] for axis in ("dep", "lat", "lon"))
    coordinates = {axis: np.linspace(span[0], span[1], n) for axis, span, n in zip(GEOGRAPHIC, spans, shape)}
    velocity, xi, eta = read_volumes(path, shape)
    fields = {"velocity": (GEOGRAPHIC, velocity, {"units": "km/s"}), "xi": (GEOGRAPHIC, xi), "eta": (GEOGRAPHIC, eta)}
    return xr.Dataset(fields, coordinates)


def _read_section(path: FilePath, spacing: float | None) -> xr.Dataset:
    if spacing is None or not 0 < spacing < math.inf:
        raise InputError(f"{path} holds no coordinates. Give its spacing: jaxsolvers convert {path} a.nc --spacing 10")
    try:
        with open(path, "rb") as file:
            # Even to map a huge array could take more addresses than the process may have.
            major, _ = np.lib.format.read_magic(file)
            read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
            _check_size(path, math.prod(read_header(file)[0]))
        velocity = np.asarray(np.load(path), float)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise InputError(f"Cannot read {path} as a NumPy array: {error}") from None
    if velocity.ndim != 2:
        raise InputError(f"{path} has the shape {velocity.shape}, but a section has rows of depth and columns of x.")
    z, x = (spacing * np.arange(count) for count in velocity.shape)
    return xr.Dataset({"velocity": (("x", "z"), velocity[::-1].T)}, {"x": x, "z": 0.0 - z[::-1]})


def _write_netcdf(model: xr.Dataset, path: Path) -> None:
    # HDF5 does not recover from a full disk, so it writes to memory. The view of that must not outlive this line:
    # held by an error's traceback, it can crash Python's garbage collector.
    content = bytes(model.assign_attrs(format_version=MODEL_FORMAT_VERSION).to_netcdf(engine="h5netcdf"))
    path.write_bytes(content)


def _write_csv(model: xr.Dataset, path: Path) -> None:
    table = model.to_dataframe().reset_index()
    units = {name: model[name].attrs.get("units", "1") for name in table}
    labels = {name: f"{name} ({unit})" for name, unit in units.items() if unit != "1" and "degree" not in unit}
    write_csv(table.rename(columns=labels), path)


def _write_vtk(model: xr.Dataset, path: Path) -> None:
    axes = list(model.sizes)
    fields = {str(name): field.broadcast_like(model).transpose(*axes) for name, field in model.data_vars.items()}
    if set(axes) == set(GEOGRAPHIC):
        nodes = np.stack([model[axis].broadcast_like(model).transpose(*axes) for axis in GEOGRAPHIC], -1)
        write_curved_vtk(path, in_space(nodes), fields)
    else:
        write_vtk([model[axis] for axis in axes], path, points=fields)
