"""tomoDD's MOD: a precision and three counts; the nodes along each axis; then Vp and Vp/Vs, with the first fastest."""

import math
import re

import numpy as np
import xarray as xr

from ..._exceptions import InputError
from .._names import meaning
from .._text import FilePath, Reading, read_rows
from ._columns import FLAG, MODEL_COLUMNS

_USUAL = ["longitude", "latitude", "depth", "velocity", "vp_vs"]
_LAYOUTS = [[*axes, "depth", "velocity", last] for axes in (_USUAL[:2], "xy") for last in ("vp_vs", "velocity_s")]


def _heading(lines: list[str]) -> int | None:
    """Which line has the precision and the counts. Only a title may come before it."""
    first = next((k for k, line in enumerate(lines[:20]) if re.match(r'\s*"?[-\d.]', line)), None)
    counts = r'\s*"?[01]?[.,]?\d+"?([\s,;]+[1-9]\d{0,3}){3}[\s,;]*(#.*)?'
    return first if first is not None and re.fullmatch(counts, lines[first]) else None


def is_mod(lines: list[str]) -> bool:
    """A table's row may be four such numbers too, but then the next rows are as wide, whatever it seems to count."""
    if (first := _heading(lines)) is None:
        return False
    rows = read_rows("", lines=lines[first : first + 50]).data()
    if len(rows) < 5 or rows.width[0] != 4 or not all(word.isdecimal() for word in rows.fields(0)[1:]):
        return False
    return bool((rows.width[1:4] != 4).any()) or rows.fields(0)[1:] == ["4"] * 3


def read_mod(reading: Reading, path: FilePath, lines: list[str]) -> xr.Dataset:
    rows = read_rows(path, reading, lines).data()
    rows = rows[rows.line > (_heading(lines) or 0)]
    counts = [int(word) for word in rows.fields(0)[1:4]]
    # SIMUL lists its fixed nodes after the axes, and ends each list with three zeros.
    rows = rows[1:]
    rows = rows[~((rows.width == 3) & np.all([rows.words(k) == "0" for k in range(3)], 0))]
    fields, index = rows.flattened()
    values = fields.numbers(index, "value")
    size, found = math.prod(counts), len(values) - sum(counts)
    if found not in (size, 2 * size):
        problem = f"its {' by '.join(map(str, counts))} nodes need {size:,} values of Vp, and perhaps as many of Vp/Vs"
        raise InputError(f"{path} starts as tomoDD's MOD does, but {problem}. It has {max(found, 0):,}.")
    *axes, rest = np.split(values, np.cumsum(counts))
    if any((np.diff(axis) <= 0).any() for axis in axes):
        raise rows.error(0, "the nodes must increase along each axis. Are the counts above in the right order?")
    fields[sum(counts) :].refuse(rest < 1e-30, "a velocity or a ratio is not positive.")
    vp, *second = rest.reshape(-1, *counts[::-1])
    names = _names(reading, path, axes, second)

    speeds = {"velocity": vp}
    if second:
        speeds["velocity_s"] = vp / second[0] if names[-1] == "vp_vs" else second[0]
    units = {"longitude": "degrees_east", "latitude": "degrees_north"}
    coordinates = {name: (name, axis, {"units": units.get(name, "km")}) for name, axis in zip(names, axes)}
    model = xr.Dataset({name: (names[2::-1], x, {"units": "km/s"}) for name, x in speeds.items()}, coordinates)
    if "x" not in names:
        return model
    heights = ("z", 0.0 - axes[2], {"units": "km"})
    return model.rename(depth="z").assign_coords(z=heights).sortby("z").transpose("x", "y", "z")


def _names(reading: Reading, path: FilePath, axes: list[np.ndarray], second: list[np.ndarray]) -> list[str]:
    """Of the three axes and the two blocks. The file does not say, and versions of tomoDD differ."""
    if given := reading.columns.get(FLAG):
        if (names := [meaning(label, MODEL_COLUMNS)[0] for label in given]) not in _LAYOUTS:
            raise InputError(f"For tomoDD's MOD, {FLAG} is lon,lat,depth or x,y,depth, then vp,vp/vs or vp,vs.")
        return names
    east, north = axes[:2]
    if np.abs(east).max() > 360 or np.abs(north).max() > 90 or (east[0] < 0 < east[-1] and north[0] < 0 < north[-1]):
        advice = f"Pass {FLAG} x,y,depth,vp,vp/vs if so, or lon,lat,depth,vp,vp/vs."
        raise InputError(f"{path}: its nodes may be in km about an origin that it does not give. {advice}")
    if second and np.median(second[0]) > 2.5:
        advice = f"If it is Vs, pass {FLAG} lon,lat,depth,vp,vs."
        raise InputError(f"{path}: its second block should be Vp/Vs, but is about {np.median(second[0]):.3g}. {advice}")
    return _USUAL
