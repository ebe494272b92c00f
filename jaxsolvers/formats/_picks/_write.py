"""Writing picks."""

import dataclasses
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._events._hypodd import station_list_for, write_phases, write_stations
from .._events._prepare import with_catalogue
from .._events._quakeml import write_quakeml
from .._events._write import QUAKEML_SUFFIXES
from .._phases import are_residuals
from .._results import HasCatalogue
from .._text import FilePath
from .._usable import are_surface_waves, has_no_position, unplaced
from .._whole_file import whole_file
from ._picks import Picks
from ._write_sgt import write_sgt
from ._write_src_rec import write_src_rec
from ._write_table import write_pick_table

_WRITERS: dict[str, Callable[[Picks, Path], None]] = {
    "sgt": write_sgt,
    "src_rec": write_src_rec,
    "table": write_pick_table,
    "hypodd": write_phases,
    "quakeml": lambda picks, path: write_quakeml(picks.sources, path, picks),
}
_SUFFIXES = {".sgt": "sgt", ".csv": "table", ".dat": "src_rec", ".src_rec": "src_rec", ".pha": "hypodd"}
_SUFFIXES |= dict.fromkeys(QUAKEML_SUFFIXES, "quakeml")
# The ends whose positions a format cannot go without.
_PLACED = {"sgt": ("source", "receiver"), "src_rec": ("source", "receiver"), "hypodd": ("source",)}


def write_picks(
    picks: Picks,
    path: FilePath,
    *,
    format: str | None = None,
    catalogue: pd.DataFrame | HasCatalogue | None = None,
    drop_unplaced: bool = False,
    overwrite: bool = False,
) -> None:
    """Write picks. The file appears whole or not at all.

    From CSV, `.sgt` and src_rec, `read_picks` gives them back with nothing lost. What QuakeML or hypoDD cannot hold is
    left out, with a warning. So are surface waves and residuals, which only CSV holds.

    Args:
        picks: What to write.
        path: The new file.
        format: "sgt", "src_rec", "hypodd", "quakeml" or "table", which is CSV. By default the suffix tells: `.sgt`,
            `.dat`, `.pha`, `.xml` or `.csv`. The stations of hypoDD's `NAME.pha` go into `NAME.station.dat`.
        catalogue: Relocated events, as for `write_catalogue`. Their hypocentres, origin times and errors replace those
            of the picks, whose times of arrival are kept.
        drop_unplaced: Leave out, with a warning, the picks that lack a position which the format needs.
        overwrite: Whether to replace a file that exists.

    Raises:
        InputError: If `path` exists and `overwrite` is false, or cannot be written; or if the format cannot hold
            these picks, as when an end has no position and `drop_unplaced` is false.
    """
    if format is not None and format.lower() not in _WRITERS:
        raise InputError(f"format must be one of {', '.join(_WRITERS)}, not {format!r}.")
    kind = (format or _SUFFIXES.get(Path(path).suffix.lower(), "")).lower()
    if kind not in _WRITERS:
        suffixes = ".sgt, .dat (src_rec), .pha (hypoDD), .xml (QuakeML) or .csv"
        raise InputError(f"Cannot tell how to write {path}. End it in {suffixes}, or give a format.")
    for what, marked in {"surface waves, whose periods": are_surface_waves, "residuals, which": are_residuals}.items():
        if kind != "table" and (unfit := marked(picks.table)).any():
            count = f"{unfit.sum():,} of the {len(picks):,} picks are {what} {kind} cannot hold"
            if unfit.all():
                raise InputError(f"{count}. Write CSV.")
            warnings.warn(f"{count}, and are not written.", stacklevel=2)
            picks = dataclasses.replace(picks, table=picks.table[~unfit])
    picks = picks if catalogue is None else with_catalogue(picks, catalogue)
    if (lost := np.any([unplaced(picks, end) for end in _PLACED.get(kind, ())], 0)).any():
        count = f"{lost.sum():,} of the {len(picks):,} picks have an end of unknown position"
        if not drop_unplaced:
            raise InputError(f"{count}, which {kind} cannot hold. Write CSV, or pass --drop-unplaced.")
        warnings.warn(f"{count}, and are not written.", stacklevel=2)
        picks = dataclasses.replace(picks, table=picks.table[~lost])
    picks = _placed_ends(picks) if kind in ("sgt", "src_rec") else picks
    with whole_file(path, overwrite=overwrite) as draft:
        _WRITERS[kind](picks, draft)
        if kind == "hypodd" and not has_no_position(picks, "receiver").all():
            with whole_file(station_list_for(path), overwrite=overwrite) as stations:
                write_stations(picks, stations)


def _placed_ends(picks: Picks) -> Picks:
    """Without the sources and receivers of unknown position, which no pick names any longer."""
    table, frames = picks.table.copy(), {}
    for end, frame in (("source", picks.sources), ("receiver", picks.receivers)):
        known = ~has_no_position(picks, end)
        frames[f"{end}s"] = frame[known]
        number = np.append(np.cumsum(known) - 1, -1)
        for column in (end, f"other_{end}"):
            table[column] = number[table[column]]
    return dataclasses.replace(picks, sources=frames["sources"], receivers=frames["receivers"], table=table)
