"""Telling the formats of picks apart by what they hold, since their file names follow no rule."""

import itertools
from collections.abc import Sequence

from .._exceptions import InputError
from ._hypodd import heading, read_hypodd
from ._picks import Picks
from ._rows import is_number, read_rows
from ._sgt import read_sgt
from ._src_rec import read_src_rec
from ._text import FilePath


def read_picks(
    path: FilePath,
    stations: FilePath | None = None,
    *,
    events: FilePath | None = None,
    differential: Sequence[FilePath] = (),
) -> Picks:
    """Read a file of picks: .sgt, TomoATT's src_rec, or hypoDD's and tomoDD's.

    The last two need a file of `stations`. They may add files of `differential` times (dt.ct, dt.cc), and a list of
    `events` (event.dat) if no phase file gives the hypocentres.
    """
    kind = _kind(path)
    if kind == "hypoDD":
        return read_hypodd(path, stations, events, differential)
    if stations or events or differential:
        raise InputError(f"{path} is in the {kind} format, which takes no stations, events or differential file.")
    return read_sgt(path) if kind == ".sgt" else read_src_rec(path)


def _kind(path: FilePath) -> str:
    after_heading = False
    for row in itertools.islice(read_rows(path), 1000):
        if not row.fields:
            after_heading |= heading(row) is not None
        elif after_heading and len(row.fields) in range(4, 13) and not all(map(is_number, row.fields)):
            return "hypoDD"
        elif len(row.fields) == 1 and row.fields[0].isdecimal():
            return ".sgt"
        elif len(row.fields) >= 8 and sum(map(is_number, row.fields)) >= 7:
            return "src_rec"
    raise InputError(f"{path} holds no picks in a format that can be read: .sgt, src_rec, hypoDD or tomoDD.")
