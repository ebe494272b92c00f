"""Picks as .sgt, in the way that pyGIMLi understands it.

pyGIMLi knows only m and s, takes y for the height of a section, and has one wave. It marks every pick valid on
loading, unless its time is not a number. What it cannot hold goes into tags, so that the picks read back whole.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._names import KILOMETRES, SECONDS
from .._text import FilePath
from .._usable import waves
from ._catalogue import INVALID, distinct
from ._picks import GEOGRAPHIC, Picks
from ._sgt import rescaled
from ._tags import settings_line, tag_lines


def write_sgt(picks: Picks, path: FilePath) -> None:
    if picks.axes == GEOGRAPHIC or (picks.table["other_source"] >= 0).any():
        raise InputError(".sgt holds neither earthquakes nor differential times. Write src_rec or CSV.")
    settings = {"length_unit": picks.length_unit, "time_unit": picks.time_unit}
    settings = {name: unit for name, unit in settings.items() if unit != {"length_unit": "m", "time_unit": "s"}[name]}
    positions, shot, geophone = _positions(picks)
    places = rescaled(positions[list(picks.axes)], KILOMETRES.get(picks.length_unit, 1e-3) / KILOMETRES["m"])
    numbered = pd.DataFrame({"name": np.arange(1, len(positions) + 1).astype(str), "shot": ""})
    lines = [settings_line(**settings, **{"axes": "xyz"} if len(picks.axes) == 3 else {})]
    lines += [f"{len(positions)} # positions\n# {' '.join('xyz'[: len(picks.axes)])}\n"]
    lines += list(tag_lines(positions, numbered) + _rows(places))

    table = picks.table.copy()
    table[["time", "error"]] = rescaled(table[["time", "error"]], SECONDS.get(picks.time_unit, 1))
    valid = _valid(table)
    columns = {"s": shot[table["source"]] + 1, "g": geophone[table["receiver"]] + 1, "t": table["time"].where(valid)}
    if table["error"].notna().any():  # pyGIMLi would divide by an error of zero.
        columns["err"] = table["error"].fillna(table["error"].median())
    optional = {"weight": table["weight"], "valid": valid.astype(int)}
    columns |= {name: values for name, values in optional.items() if (values != 1).any()}
    plain = pd.DataFrame({"phase": "P", "fault": np.where(valid, "", INVALID), "time": columns["t"]})
    lines += [f"{len(table)} # picks\n# {' '.join(columns)}\n"]
    lines += list(tag_lines(table, plain.assign(error=columns.get("err", np.nan))) + _rows(pd.DataFrame(columns)))
    Path(path).write_text("".join(lines), encoding="utf-8")


def _positions(picks: Picks) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The positions, and the number of each shot and each geophone among them."""
    ends = [frame[["name", *picks.axes]] for frame in (picks.receivers, picks.sources)]
    # pyGIMLi drops a position that is listed twice, so a shot shares the line of a geophone in the same place.
    both = pd.concat([frame.assign(twin=frame.groupby(list(picks.axes), dropna=False).cumcount()) for frame in ends])
    positions, number = distinct(both, [*picks.axes, "twin"])
    # It also draws the surface through them in their order.
    positions = positions.sort_values(list(picks.axes), kind="stable")
    positions, number = positions.reset_index(drop=True), np.argsort(positions.index)[number]
    geophone, shot = np.split(number, [len(picks.receivers)])
    positions["shot"] = ""
    renamed = positions["name"].to_numpy()[shot] != picks.sources["name"].to_numpy()
    positions.loc[shot[renamed], "shot"] = picks.sources["name"].to_numpy()[renamed]
    return positions, shot, geophone


def _valid(table: pd.DataFrame) -> pd.Series:
    """The first arrivals that may be used, of one wave."""
    wave = waves(table).where((table["fault"] == "") & (table["weight"] > 0))
    if wave.nunique() < 2:
        return wave.notna()
    warnings.warn(f"pyGIMLi fits one wave, so the {(wave == 'S').sum():,} S picks are marked invalid.", stacklevel=4)
    return wave == "P"


def _rows(frame: pd.DataFrame) -> np.ndarray:
    return np.array(frame.to_csv(sep=" ", header=False, index=False, na_rep="nan").splitlines(), object) + "\n"
