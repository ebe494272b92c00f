"""DSurfTomo's MOD: the depths, then Vs with latitude fastest, from north to south, and a rim of one node."""

import math
from pathlib import Path

import numpy as np
import xarray as xr

from ..._exceptions import InputError
from .._dsurftomo_control import Control, controls_beside, read_control
from .._picks import GEOGRAPHIC
from .._text import FilePath, Reading, read_lines, read_rows, some

_WIDEST_TABLE = 6  # TauP's columns. A line of more increasing numbers is a list of depths.


def is_shear_mod(path: FilePath, lines: list[str]) -> bool:
    """A table's first row may increase too, so a short list of depths needs the file's usual name."""
    rows = read_rows(path, lines=lines[:20]).data()
    if len(rows) < 3:
        return False
    first, index = rows[0].flattened()
    depths = first.glimpse(index)
    is_long = len(depths) > _WIDEST_TABLE and rows.width[1] != len(depths)
    return bool(np.all(np.diff(depths) > 0)) and len(depths) > 1 and (is_long or Path(path).name.startswith("MOD"))


def read_shear_mod(reading: Reading, path: FilePath, lines: list[str], domain: FilePath | None) -> xr.Dataset:
    control = read_control(domain, read_lines(domain)) if domain else _control_of(path)
    fields, index = read_rows(path, reading, lines).data().flattened()
    values = fields.numbers(index, "value")
    north, east, down = control.counts
    if len(values) != down + math.prod(control.counts):
        needed = f"{down} depths and {math.prod(control.counts):,} velocities"
        raise InputError(f"{path} has {len(values):,} values, but the nodes of {control.path} need {needed}.")
    depth, speed = np.split(values, [down])
    fields[1:down].refuse(np.diff(depth) <= 0, f"expected {down} depths that increase, as {control.path} counts.")
    fields[down:].refuse(speed <= 0, "a velocity is not positive.")
    latitude = control.corner[0] - control.steps[0] * (np.arange(north) - 1)
    longitude = control.corner[1] + control.steps[1] * (np.arange(east) - 1)
    axes = zip(
        GEOGRAPHIC, (depth, latitude[::-1].round(9), longitude.round(9)), ("km", "degrees_north", "degrees_east")
    )
    speed = speed.reshape(down, east, north).transpose(0, 2, 1)[:, ::-1]
    coordinates = {name: (name, nodes, {"units": unit}) for name, nodes, unit in axes}
    return xr.Dataset({"velocity_s": (GEOGRAPHIC, speed, {"units": "km/s"})}, coordinates)


def _control_of(path: FilePath) -> Control:
    controls = controls_beside(path)
    if len({(control.counts, control.corner, control.steps) for control in controls}) != 1:
        names = some([control.path.name for control in controls])
        found = f"{names} beside it give different ones" if controls else "no control file is beside it"
        raise InputError(f"{path} is DSurfTomo's model, which holds no nodes, and {found}. Name one with --domain.")
    return controls[0]
