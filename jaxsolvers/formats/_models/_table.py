"""Velocity models in text: a column of depths with their speeds, or a row for each node of a volume."""

import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from ..._exceptions import InputError
from .._names import Column, vocabulary
from .._text import FilePath, Reading, Table, find_header, named, read_lines, read_rows, read_table

_AXES = {"depth": "depth dep", "latitude": "latitude lat", "longitude": "longitude lon", "x": "x", "y": "y", "z": "z"}
_FIELDS = {
    "velocity": "velocity vel v vp speed pvelocity velocityp",
    "velocity_s": "velocitys vs svelocity",
    "vp_vs": "vpvs vpovervs vpvsratio ratio",
}
MODEL_COLUMNS = vocabulary(_AXES, _FIELDS)
_TOPS = {"top": "top tops layertop topdepth depthtop topoflayer ztop"}
_OTHERS = "start_velocity true_velocity coverage xi eta spread density checkerboard_true checkerboard_recovered"
_COLUMNS = MODEL_COLUMNS | vocabulary(_TOPS, {name: name.replace("_", "") for name in _OTHERS.split()})


def read_model_table(path: FilePath) -> xr.Dataset:
    reading, lines = Reading(), read_lines(path)
    header = None if Path(path).suffix.lower() == ".tvel" else find_header(lines, _COLUMNS)
    names = set() if header is None else header.names(_COLUMNS)
    if header is None or "velocity" not in names or not names & {*_AXES, "top"}:
        return _profile(_by_position(path, lines))
    table = named(read_table(reading, path, lines, header), header.labels, _COLUMNS)
    axes = [name for name in table.columns if name in _AXES]
    return _volume(table, axes) if len(axes) > 1 else _profile(table)


def _by_position(path: FilePath, lines: list[str]) -> Table:
    """With no header, the columns are depth, Vp and perhaps Vs. A title may say that they are tops, or Vp/Vs."""
    rows = read_rows(path, lines=lines).data()
    rows = rows[np.maximum.accumulate(rows.are_numbers(0) & rows.are_numbers(1))]
    if not len(rows):
        raise InputError(f"{path} has no rows of depth and velocity.")
    rows.refuse(rows.width != rows.width[0], f"expected {rows.width[0]} values, starting with a depth and a velocity.")
    title = " ".join(lines[: rows.line[0] - 1]).lower()
    depth = "top" if re.search("(?<![a-z])tops?(?![a-z])", title) else "depth"
    third = "vp_vs" if re.search("vp.?(over.)?vs|ratio", title.replace("vp vs", "")) else "velocity_s"
    return Table(rows, {name: Column(k, "") for k, name in enumerate([depth, "velocity", third][: rows.width[0]])})


def _units(table: Table, name: str) -> dict[str, str]:
    return {"units": unit} if (unit := table.unit(name, "")) else {}


def _profile(table: Table) -> xr.Dataset:
    column = next((name for name in ("top", "depth", "z") if name in table), None)
    if column is None:
        raise table.rows.error(0, "a 1-D model needs a column named depth.")
    depth = table.numbers(column)
    table.rows[1:].refuse(np.diff(depth) < 0, "depths must not decrease.")
    speeds = {"velocity": table.numbers("velocity", 1e-30)}
    if "velocity_s" in table:
        speeds["velocity_s"] = table.numbers("velocity_s", 0)
        table.rows.refuse(
            speeds["velocity_s"] >= speeds["velocity"], "Vs must be less than Vp. Name the columns above."
        )
    elif "vp_vs" in table:
        ratio = table.numbers("vp_vs", 0)
        speeds["velocity_s"] = speeds["velocity"] / np.where(ratio > 0, ratio, np.inf)
    if column == "top":
        depth = np.repeat(depth, 2)[1:]
        speeds = {name: np.repeat(values, 2)[:-1] for name, values in speeds.items()}
    fields = {name: ("depth", v, _units(table, name if name in table else "velocity")) for name, v in speeds.items()}
    return xr.Dataset(fields, {"depth": ("depth", depth, _units(table, column))})


def _volume(table: Table, axes: list[str]) -> xr.Dataset:
    fields = [name for name in table.columns if name not in axes]
    nodes = pd.DataFrame({name: table.numbers(name, blank=None if name in axes else np.nan) for name in table.columns})
    table.rows.refuse(nodes.duplicated(axes).to_numpy(), "this node is listed above.")
    # Nodes in the air may be absent, but scattered points would make a huge and empty grid.
    if math.prod(shape := nodes[axes].nunique().tolist()) > 4 * len(nodes):
        raise InputError(f"{table.rows.path} has {len(nodes):,} rows, too few for the {shape} nodes that they span.")
    model = nodes.set_index(axes)[fields].to_xarray()
    for name in table.columns:
        model[name].attrs = _units(table, name)
    return model
