"""Writing picks, in a format that holds all of them."""

import dataclasses
import warnings
from pathlib import Path

import numpy as np

from ..._exceptions import InputError
from .._text import FilePath
from .._usable import has_no_position, unplaced
from .._whole_file import whole_file
from ._picks import Picks
from ._write_sgt import write_sgt
from ._write_src_rec import write_src_rec
from ._write_table import write_pick_table

_WRITERS = {"sgt": write_sgt, "src_rec": write_src_rec, "table": write_pick_table}
_SUFFIXES = {".sgt": "sgt", ".csv": "table", ".dat": "src_rec", ".src_rec": "src_rec"}


def write_picks(
    picks: Picks, path: FilePath, *, format: str | None = None, drop_unplaced: bool = False, overwrite: bool = False
) -> None:
    """Write picks so that `read_picks` gives them back. The file appears whole or not at all.

    Args:
        picks: What to write.
        path: The new file.
        format: "sgt", "src_rec" or "table", which is CSV. By default the suffix tells: `.sgt`, `.dat` or `.csv`.
        drop_unplaced: Only CSV holds picks with an end of unknown position. Leave them out, with a warning.
        overwrite: Whether to replace a file that exists.
    """
    if format is not None and format.lower() not in _WRITERS:
        raise InputError(f"format must be one of {', '.join(_WRITERS)}, not {format!r}.")
    kind = (format or _SUFFIXES.get(Path(path).suffix.lower(), "")).lower()
    if kind not in _WRITERS:
        raise InputError(f"Cannot tell how to write {path}. End it in .sgt, .dat (src_rec) or .csv, or give a format.")
    if kind != "table" and (lost := unplaced(picks, "source") | unplaced(picks, "receiver")).any():
        count = f"{lost.sum():,} of the {len(picks):,} picks have an end of unknown position"
        if not drop_unplaced:
            raise InputError(f"{count}, which {kind} cannot hold. Write CSV, or pass --drop-unplaced.")
        warnings.warn(f"{count}, and are not written.", stacklevel=2)
        picks = dataclasses.replace(picks, table=picks.table[~lost])
    picks = picks if kind == "table" else _placed_ends(picks)
    with whole_file(path, overwrite=overwrite) as draft:
        _WRITERS[kind](picks, draft)


def _placed_ends(picks: Picks) -> Picks:
    """Without the sources and receivers of unknown position, which no pick names any longer."""
    table, frames = picks.table.copy(), {}
    for end, frame in (("source", picks.sources), ("receiver", picks.receivers)):
        known = ~has_no_position(picks, end)
        frames[f"{end}s"], number = frame[known], np.append(np.cumsum(known) - 1, -1)
        for column in (end, f"other_{end}"):
            table[column] = number[table[column]]
    return dataclasses.replace(picks, sources=frames["sources"], receivers=frames["receivers"], table=table)
