"""DSurfTomo's data: a `#` line for each source and period, then each receiver with its path's mean speed."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._dsurftomo_control import CLASSES, Control, controls_beside, is_control, read_control
from .._text import FilePath, Reading, Rows, read_lines, read_rows, some
from ._catalogue import UNREADABLE, assemble, place
from ._picks import GEOGRAPHIC, Picks
from ._surface_waves import path_lengths, speeds_in, stations_at


def _are_sources(rows: Rows) -> np.ndarray:
    """Other `#` lines are comments. One that is damaged must not be, or its receivers would go to the source above."""
    remarks = rows.remarks()
    return (rows.width == 0) & (np.sum([remarks.are_numbers(k) for k in range(5)], 0) >= np.maximum(rows.remark - 2, 2))


def is_data(rows: Rows) -> bool:
    remarks = rows.remarks()
    heads = (rows.width == 0) & (rows.remark == 5) & np.isin(remarks.glimpse(3), (1, 2)) & (remarks.glimpse(4) < 2)
    return bool((heads[:-1] & (rows.width[1:] == 3) & rows.are_numbers(0)[1:]).any())


def read_dsurftomo(reading: Reading, path: FilePath, lines: Sequence[str]) -> Picks:
    """From the data file, or from the control file that names it."""
    if not is_control(lines):
        return _read_data(read_rows(path, reading, lines), _control_of(reading, path))
    control = read_control(path, lines)
    if not os.path.isfile(control.data):
        raise InputError(f"{path} names the data file {control.data}, which is not there.")
    return _read_data(read_rows(control.data, reading, read_lines(control.data)), control)


def _control_of(reading: Reading, path: FilePath) -> Control:
    beside = controls_beside(path)
    name = re.sub(r"\.gz$", "", Path(path).name.lower())
    naming = [control for control in beside if control.data.name.lower().removesuffix(".gz") == name]
    # One whose own data are not there may be that of a file that was renamed.
    controls = naming or [control for control in beside if not os.path.isfile(control.data)]
    if len({control.periods for control in controls}) != 1:
        names = some([control.path.name for control in controls or beside])
        found = f"{names} beside it list different ones" if controls else f"the data of {names} are another file"
        found = found if beside else "no control file (DSurfTomo.in or para.in) is beside it"
        raise InputError(
            f"{path} is DSurfTomo's data, which only numbers its periods, and {found}. "
            "Pass the control file that names it, in its place."
        )
    reading.notes.append(f"The periods of {path} are those of {controls[0].path}.")
    return controls[0]


def _read_data(rows: Rows, control: Control) -> Picks:
    reading, is_source = rows.reading, _are_sources(rows)
    if not is_source.any():
        raise InputError(f"{rows.path} has no line of a source: '#', latitude, longitude, period, wave and kind.")
    heads, body = rows[is_source].remarks(), rows.data()
    body = body.after_title(body.line > heads.line[0])
    heads.refuse(heads.width != 5, "a source has a latitude, a longitude, and the numbers of a period, wave and kind.")
    body.refuse(body.width != 3, "a receiver has a latitude, a longitude and a speed, but this has {}.", body.width)
    classes = _classes(heads, control)
    of_row = np.searchsorted(heads.line, body.line) - 1
    sources, source = stations_at(pd.DataFrame({**place(heads, 0), "line": heads.line}))
    receivers, receiver = stations_at(pd.DataFrame({**place(body, 0), "line": body.line}))
    table = classes.iloc[of_row].reset_index(drop=True).assign(source=source[of_row], receiver=receiver, line=body.line)
    table["time"] = path_lengths(sources, receivers, table, GEOGRAPHIC) / speeds_in(
        body, 2, body.readings(2, "velocity")
    )
    unread = [line for found in reading.findings if found.file == str(rows.path) for line in found.lines]
    table["fault"] = np.where(np.isin(heads.line, unread)[of_row], UNREADABLE, "").astype(object)
    degrees = ["latitude, in degrees", "longitude, in degrees"]
    numbers = [f"number of the period in {control.path.name}", "wave: 2 Rayleigh, 1 Love", "kind: 0 phase, 1 group"]
    reading.explain_fields(rows.path, "a source's column", [*degrees, *numbers])
    reading.explain_fields(rows.path, "column", [*degrees, "mean speed along the great circle, in km/s"])
    return assemble(reading, rows.path, sources.assign(kind="shot"), receivers, table)


def _classes(heads: Rows, control: Control) -> pd.DataFrame:
    """Each source's wave, kind and period."""
    number = heads.whole(2, "number of the period", 1)
    wave, kind = heads.whole(3, "wave", 1, 2), heads.whole(4, "kind", 0, 1)
    classes = pd.DataFrame({"phase": "", "kind": "", "period": np.nan}, range(len(heads)))
    for (codes, names), periods in zip(CLASSES.items(), control.periods):
        chosen = (wave == codes[0]) & (kind == codes[1])
        problem = f"this is period number {{}}, but {control.path} lists {len(periods)} for {' '.join(names)} speeds."
        heads.refuse(chosen & (number > len(periods)), problem, number)
        classes.loc[chosen, ["phase", "kind"]] = names
        classes.loc[chosen, "period"] = np.append(periods, np.nan)[np.minimum(number[chosen] - 1, len(periods))]
    return classes
