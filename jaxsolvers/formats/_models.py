"""Velocity models: 1-D tables, and volumes in NetCDF."""

import re
from pathlib import Path

import numpy as np
import xarray as xr

from .._exceptions import InputError
from ._rows import Row, is_number, read_rows
from ._text import FilePath

MODEL_FORMAT_VERSION = 1


def read_model(path: FilePath) -> xr.Dataset:
    """Read a velocity model from NetCDF (`.nc`), or from a table of depth and velocity.

    The result has `velocity` and perhaps `velocity_s`. A table's only coordinate is `depth`; it is linear between
    rows, and a repeated depth is a jump.
    """
    return _read_netcdf(path) if Path(path).suffix.lower() in (".nc", ".nc4") else _read_table(path)


def write_model(model: xr.Dataset, path: FilePath) -> None:
    """Write a model as NetCDF, with the format's version. An existing file is replaced."""
    model.assign_attrs(format_version=MODEL_FORMAT_VERSION).to_netcdf(path, engine="h5netcdf")


def _read_netcdf(path: FilePath) -> xr.Dataset:
    try:
        model = xr.load_dataset(path)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as NetCDF: {str(error).splitlines()[0]}") from None
    if model.attrs.get("format_version", 0) > MODEL_FORMAT_VERSION:
        raise InputError(f"{path} has format version {model.attrs['format_version']}. Upgrade jaxsolvers to read it.")
    if "velocity" not in model:
        raise InputError(f"{path} has no variable named 'velocity', only {', '.join(map(str, model.data_vars))}.")
    return model


def _read_table(path: FilePath) -> xr.Dataset:
    """Columns: depth, Vp, and perhaps Vs or Vp/Vs. If the header calls the depth "top", each layer has one speed."""
    words: list[str] = []
    rows: list[Row] = []
    for row in read_rows(path):
        if row.fields and (rows or all(map(is_number, row.fields[:2]))):
            rows.append(row)
        elif not rows:
            words += row.fields + (row.comment or [])
    if not rows:
        raise InputError(f"{path} has no rows of depth and velocity.")
    for row in rows:
        if len(row.fields) != len(rows[0].fields) or len(row.fields) < 2:
            raise row.error(f"expected {max(len(rows[0].fields), 2)} values, starting with a depth and a velocity.")
    depth = np.array([row.number(0, "depth") for row in rows])
    speeds = {"velocity": np.array([row.number(1, "velocity", 1e-30) for row in rows])}
    for row, rise in zip(rows[1:], np.diff(depth)):
        if rise < 0:
            raise row.error("depths must not decrease.")
    header = " ".join(words).lower()
    if len(rows[0].fields) > 2:
        third = np.array([row.number(2, "Vs or Vp/Vs", 0) for row in rows])
        is_ratio = any(name in header for name in ("vp/vs", "vpvs", "vp_vs", "vp_over_vs", "ratio"))
        speeds["velocity_s"] = speeds["velocity"] / np.where(third > 0, third, np.inf) if is_ratio else third
    if re.search("(?<![a-z])tops?(?![a-z])", header):
        depth = np.repeat(depth, 2)[1:]
        speeds = {name: np.repeat(values, 2)[:-1] for name, values in speeds.items()}
    return xr.Dataset({name: ("depth", values) for name, values in speeds.items()}, {"depth": depth})
