"""Which reader a model needs; and the arrays that hold no coordinates, TomoATT's and NumPy's."""

import math
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from ..._exceptions import InputError
from .._picks import GEOGRAPHIC
from .._text import FilePath, Reading, entries, read_lines
from .._tomoatt_volumes import read_volumes
from ._columns import FLAG
from ._dsurftomo import is_shear_mod, read_shear_mod
from ._netcdf import read_netcdf
from ._size import check_size
from ._table import read_model_table
from ._tomoatt import axes_of, domain_of_yaml, stored_domain
from ._tomodd import is_mod, read_mod


def read_model(
    path: FilePath, *, domain: FilePath | None = None, spacing: float | None = None, columns: str | Sequence[str] = ()
) -> xr.Dataset:
    """Read a velocity model: NetCDF, TomoATT's HDF5, tomoDD's or DSurfTomo's MOD, TauP's, a table, or `.npy`.

    Args:
        path: The model.
        domain: For TomoATT's HDF5, which holds no coordinates: the YAML that gives them. By default it is the one in
            the model's folder, or in the folder above. A file from `write_model` needs none. For DSurfTomo's
            MOD, it is the control file, by default the one beside it.
        spacing: For `.npy`, which holds none either. Its rows go down from z = 0, and its columns along from x = 0.
        columns: What a table's columns or NetCDF's variables hold: all of a table's in order, as in
            `"top/km,vp/km/s,-"`, or some, as in `"depth/km=Tiefe"`.

    Returns:
        `velocity`, `velocity_s` or both, and any other fields that the file has, on its coordinates. They are in the
        file's units, which each has as its attribute `units` if the file states them. A 1-D model's only coordinate is
        `depth`; it is linear between rows, and a repeated depth is a jump.

    Raises:
        InputError: If the file is unreadable or too large, has a bad value, or does not say which column is which; or
            if it holds no coordinates, and neither `domain` nor `spacing` gives them.

    Examples:
        >>> from pathlib import Path
        >>> from jaxsolvers import formats
        >>> _ = Path("layers.csv").write_text("top (km),vp (km/s)\\n0,5.5\\n12,6.5\\n")
        >>> model = formats.read_model("layers.csv")
        >>> model["depth"].values.tolist(), model["velocity"].values.tolist()
        ([0.0, 12.0, 12.0], [5.5, 5.5, 6.5])
    """
    reading = Reading(columns={FLAG: entries(columns)} if columns else {})
    suffix = Path(path).suffix.lower()
    try:
        is_netcdf = suffix in (".nc", ".nc4", ".cdf", ".grd")
        is_tomoatts = False
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                is_tomoatts = isinstance(vel := file.get("vel"), h5py.Dataset) and "DIMENSION_LIST" not in vel.attrs
            is_netcdf = not is_tomoatts
    except OSError as error:
        raise InputError(f"Cannot read {path} as HDF5: {str(error).splitlines()[0]}") from None
    if is_tomoatts or suffix == ".npy":
        if columns:
            raise InputError(f"{path} is a bare array, which takes no {FLAG}.")
        return _read_tomoatt(path, domain) if is_tomoatts else _read_section(path, spacing)
    if is_netcdf:
        return _with_shear_velocity(read_netcdf(reading, path))
    lines = read_lines(path)
    if not columns and not is_mod(lines) and is_shear_mod(path, lines):
        return read_shear_mod(reading, path, lines, domain)
    return _with_shear_velocity((read_mod if is_mod(lines) else read_model_table)(reading, path, lines))


def _with_shear_velocity(model: xr.Dataset) -> xr.Dataset:
    if "velocity_s" in model or "vp_vs" not in model:
        return model
    return model.assign(
        velocity_s=(model["velocity"] / model["vp_vs"]).drop_attrs(deep=False).assign_attrs(model["velocity"].attrs)
    )


def _read_tomoatt(path: FilePath, domain: FilePath | None) -> xr.Dataset:
    box = domain_of_yaml(domain) if domain else stored_domain(path) or domain_of_yaml(_yaml_beside(path))
    velocity, xi, eta = read_volumes(path, tuple(box["n_rtp"]))
    fields = {"velocity": (GEOGRAPHIC, velocity, {"units": "km/s"}), "xi": (GEOGRAPHIC, xi), "eta": (GEOGRAPHIC, eta)}
    return xr.Dataset(fields, axes_of(box))


def _yaml_beside(path: FilePath) -> Path:
    folders = Path(path).absolute().parents[:2]
    found = next(filter(None, (sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")]) for folder in folders)), [])
    if len(found) != 1:
        raise InputError(
            f"{path} is a TomoATT model, which holds no coordinates, and there are {len(found) or 'no'} YAML files "
            "beside it. Name the one that gives its domain with --domain."
        )
    return found[0]


def _read_section(path: FilePath, spacing: float | None) -> xr.Dataset:
    if spacing is None or not 0 < spacing < math.inf:
        raise InputError(f"{path} holds no coordinates. Give its spacing: jaxsolvers convert {path} a.nc --spacing 10")
    try:
        with open(path, "rb") as file:
            # Even to map a huge array could take more addresses than the process may have.
            major, _ = np.lib.format.read_magic(file)
            read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
            check_size(path, math.prod(read_header(file)[0]))
        velocity = np.asarray(np.load(path), float)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise InputError(f"Cannot read {path} as a NumPy array: {error}") from None
    if velocity.ndim != 2:
        raise InputError(f"{path} has the shape {velocity.shape}, but a section has rows of depth and columns of x.")
    z, x = (spacing * np.arange(count) for count in velocity.shape)
    return xr.Dataset({"velocity": (("x", "z"), velocity[::-1].T)}, {"x": x, "z": 0.0 - z[::-1]})
