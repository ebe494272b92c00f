"""Velocity models in text: a column of depths with their speeds, or a row for each node of a volume."""

import itertools
import math
import re

import numpy as np
import pandas as pd
import xarray as xr

from ..._exceptions import InputError
from .._names import KM_PER_SECOND
from .._text import Column, FilePath, Reading, Rows, Table, find_header, named, read_rows, read_table, some, suffix_of
from ._columns import AXES, FLAG, MODEL_COLUMNS

_ADVICE = f"Name the columns, as in {FLAG} depth/km,vp/km/s,vs/km/s; `top` or `thickness` may stand for `depth`."
_DISCONTINUITY = re.compile(r"\s*(mantle|moho|outer-core|cmb|inner-core|icocb)\b[\s,;]*(#|//|$)", re.IGNORECASE)
_TITLE_SAYS_MORE = re.compile(
    r"\b(layer[ _-]?tops?|tops? of (the |each )?layers?|thickness(es)?|ft|feet)\b", re.IGNORECASE
)
_GROWCLUST_VP_VS = 1.732  # Its usual factor for a Vs of 0.


def read_model_table(reading: Reading, path: FilePath, lines: list[str]) -> xr.Dataset:
    has_names = [_DISCONTINUITY.match(line) is not None for line in lines[:2000]]
    lines = ["" if is_name else line for line, is_name in itertools.zip_longest(lines, has_names)]
    header = find_header(lines, MODEL_COLUMNS, _suffices)
    # The first two lines of a .tvel are free text, whatever they say.
    is_nd = (suffix_of(path) == ".nd" or any(has_names)) and not (header and _suffices(header.names(MODEL_COLUMNS)))
    if (is_nd or suffix_of(path) == ".tvel") and FLAG not in reading.columns:
        return _profile(_of_taup(reading, path, lines))
    if header is None:
        raise InputError(f"{path} has no rows of depth and velocity.")
    if not any(header.labels) and FLAG not in reading.columns:
        return _profile(_without_header(read_rows(path, reading, lines), lines), zero_is_unknown=True)
    is_ours = "start_velocity" in header.names(MODEL_COLUMNS)  # Its units may be any label that `Picks` was given.
    table = named(read_table(reading, path, lines, header), header.labels, MODEL_COLUMNS, FLAG, any_unit=is_ours)
    if not _suffices(set(table.columns)):
        missing = "a depth" if "velocity" in table or "velocity_s" in table else "a P velocity"
        raise InputError(f"{path}, line {header.line}: none of {some(header.labels, 20)} is {missing}. {_ADVICE}")
    if "velocity_s" not in table and "vp_vs" not in table:
        table.doubt_unread(r"\bvs|shear|^s\b|\bs (wave|vel)", "vs")
    if "velocity" not in table:  # Surface waves need only Vs, but then no other column may be Vp.
        table.doubt_unread(".", "vp")
    elif "velocity_s" in table and not table.unit("velocity", ""):
        table.columns["velocity"] = table.columns["velocity"]._replace(unit=table.unit("velocity_s", ""))
    if not {"depth", "z", "top", "thickness"} & set(table.columns):
        table.doubt_unread("elev|altitud|height", "z")
    axes = [name for name in table.columns if name in AXES]
    return _volume(table, axes) if len(axes) > 1 else _profile(table)


def _suffices(names: set[str]) -> bool:
    return bool(names & {"velocity", "velocity_s"}) and bool(names & {*AXES, "top", "thickness"})


def _by_position(rows: Rows, length: str = "") -> Table:
    if not len(rows):
        raise InputError(f"{rows.path} has no rows of depth and velocity.")
    units = {"depth": length, "velocity": length and f"{length}/s", "velocity_s": length and f"{length}/s"}
    return Table(rows, {name: Column(k, units[name]) for k, name in enumerate(list(units)[: max(rows.width[0], 2)])})


def _of_taup(reading: Reading, path: FilePath, lines: list[str]) -> Table:
    """Depth, Vp and Vs, and then what else is known. A `.tvel` has two lines of title, and `.nd` names some depths."""
    lines = [re.sub(r"//.*|/\*.*?\*/|^\s*!.*", "", line) for line in lines]
    rows = read_rows(path, reading, lines).data()
    if suffix_of(path) == ".tvel":
        rows = rows[(rows.line > 2) | np.all([rows.are_numbers(k) | (rows.width <= k) for k in range(6)], 0)]
    are_names = (rows.width == 1) & rows.each(0, lambda word: re.fullmatch(r"[A-Za-z][-\w]+", word) is not None)
    rows = rows[~are_names]
    rows = rows.after_title(rows.are_numbers(0) & rows.are_numbers(1))
    # TauP's units are km and s, but the layout is also borrowed for soil in m.
    return _by_position(rows, "km" if np.all(rows.glimpse(1) < 20) else "")


def _without_header(rows: Rows, lines: list[str]) -> Table:
    """Depth, Vp and perhaps Vs, as GrowClust has them. Whatever suggests another meaning is refused."""
    rows = rows.data()
    rows = rows.after_title(rows.are_numbers(0) & rows.are_numbers(1))
    table = _by_position(rows)
    rows.refuse(rows.width != rows.width[0], f"expected {rows.width[0]} values, starting with a depth and a velocity.")
    if said := _TITLE_SAYS_MORE.search(" ".join(lines[: rows.line[0] - 1])):
        raise InputError(f"{rows.path} has no header, but its title speaks of '{said[0]}'. {_ADVICE}")
    if len(rows) > 2 and len(set(rows.words(0))) == 1:
        raise rows.error(0, f"the first column never changes, so it is no depth. {_ADVICE}")
    first, second, third = map(rows.glimpse, range(3))
    fastest = second.max()
    if first[0] < first[-1] < 3 * first[0] and np.all(np.diff(second) > 0) and second[0] < fastest / 8:
        raise rows.error(0, f"the first column looks like a velocity, and the second like a depth. {_ADVICE}")
    if np.all((third > 1.4) & (third < 2.4)) and fastest > 2.5 * third.max():
        raise rows.error(
            0, f"the third column looks like Vp/Vs, not Vs. Name the columns, as in {FLAG} depth,vp,vp/vs."
        )
    return table


def _units(table: Table, name: str) -> dict[str, str]:
    return {"units": unit} if (unit := table.unit(name, "")) else {}


def _profile(table: Table, *, zero_is_unknown: bool = False) -> xr.Dataset:
    column = next((name for name in ("top", "depth", "z", "thickness") if name in table), None)
    if column is None:
        raise table.rows.error(0, f"a 1-D model needs a column named depth. {_ADVICE}")
    speed = "velocity" if "velocity" in table else "velocity_s"
    units = [table.unit(name, "").partition("/")[0] for name in (column, speed)]
    if sorted(units) == ["", "ft"]:
        raise table.rows.error(0, f"only one of the {column} and the velocity has a unit, which is in feet. {_ADVICE}")
    if column == "thickness":  # The last layer is the half-space, whatever stands there.
        depth = np.append(0, np.cumsum(Table(table.rows[:-1], table.columns).numbers(column, 0)))
    else:
        depth = table.numbers(column)
    speeds = _speeds(table, depth, zero_is_unknown)
    if column == "z" and -depth.min() > depth.max():  # A z that is mostly negative points up.
        order = slice(None, None, 1 if depth[0] > depth[-1] else -1)
        depth = 0.0 - depth[order]
        speeds = {name: values[order] for name, values in speeds.items()}
    table.rows[1:].refuse(np.diff(depth) < 0, "depths must not decrease.")
    # A depth beside a thickness, with no word of which end of the layer it is, shows that by its steps.
    if column in ("depth", "z") and "thickness" in table:
        steps = Table(table.rows[:-1], table.columns).numbers("thickness", 0)
        table.rows[:-1].refuse(~np.isclose(steps, np.diff(depth), 0.01), f"the depth is not the layer's top. {_ADVICE}")
    if column == "top" or "thickness" in table:
        depth = np.repeat(depth, 2)[1:]
        speeds = {name: np.repeat(values, 2)[:-1] for name, values in speeds.items()}
    fields = {name: ("depth", values, _units(table, speed)) for name, values in speeds.items()}
    return xr.Dataset(fields, {"depth": ("depth", depth, _units(table, column))})


def _speeds(table: Table, depth: np.ndarray, zero_is_unknown: bool) -> dict[str, np.ndarray]:
    """Vp and, unless it is zero throughout, Vs in the same unit; or Vs alone."""
    first = "velocity" if "velocity" in table else "velocity_s"
    vp = table.numbers(first, 1e-30 if first == "velocity" else 0)
    vs = np.zeros(len(depth))
    if table.unit(first, "") in ("m/s", "ft/s"):
        # In a file of whole numbers, nothing else shows that a point parts the thousands.
        grouped = table.rows.each(table.index(first), lambda x: re.fullmatch(r"\d\d?\.\d{3}", x) is not None)
        problem = "a velocity of {} is too slow for its unit. Write it with no mark between the thousands."
        table.rows.refuse(grouped & np.all(grouped | (vp % 1 == 0)), problem, index=table.index(first))
    if first == "velocity_s":
        return {"velocity_s": vp} | ({"velocity": vp * table.numbers("vp_vs", 1)} if "vp_vs" in table else {})
    if "velocity_s" in table:
        vs, unit = table.numbers("velocity_s", 0), table.unit("velocity", "")
        if unit and table.unit("velocity_s", unit) != unit:
            vs = vs * (table.factor("velocity_s", unit, KM_PER_SECOND) / KM_PER_SECOND.get(unit, np.nan))
        table.rows.refuse(vs >= vp, f"Vs must be less than Vp. {_ADVICE}")
    elif "vp_vs" in table:
        ratio = table.numbers("vp_vs", 0)
        table.rows.refuse((ratio > 0) & (ratio <= 1), f"Vp/Vs must be more than 1. {_ADVICE}")
        vs = vp / np.where(ratio > 0, ratio, np.inf)
    if not vs.any():
        return {"velocity": vp}
    if zero_is_unknown:  # In km and s, neither water nor the outer core is rock.
        vs = np.where((vs == 0) & (vp > 2) & (vp < 20) & (depth < 2000), vp / _GROWCLUST_VP_VS, vs)
    return {"velocity": vp, "velocity_s": vs}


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
    if "latitude" not in axes or "z" not in axes or "depth" in axes:
        return model
    if not table.is_given("z"):
        label = table.labels[table.index("z")]
        advice = f"Say which, with {FLAG} 'depth={label}' or 'z={label}'."
        raise InputError(f"{table.rows.path}: '{label}' could be a depth or a height. {advice}")
    return model.assign_coords(z=model["z"].copy(data=0.0 - model["z"].to_numpy())).rename(z="depth").sortby("depth")
