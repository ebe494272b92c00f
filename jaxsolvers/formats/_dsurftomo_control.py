"""The control file of DSurfTomo or DAzimSurfTomo, which gives its data their periods and its model its nodes."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ._text import FilePath, Reading, Rows, line_error, read_lines, read_rows

# In the order of the file's lists. A source's line has the wave's number and the kind's.
CLASSES = {(2, 0): ("Rayleigh", "phase"), (2, 1): ("Rayleigh", "group"), (1, 0): ("Love", "phase")}
CLASSES[1, 1] = "Love", "group"

_BANNER = re.compile(r'\s*"?(#|c{3}|c(\s|$))', re.IGNORECASE)
_REMARK = re.compile(r'(^|[\s,;"])(c:|!|#).*', re.IGNORECASE)
_COUNTS = re.compile(r"[\s,;]*\d+[\s,;]+\d+[\s,;]+\d+[\s,;]*")
_FIRST_LIST = 10  # DSurfTomo's item that counts the Rayleigh phase periods, for a file that has lost its remarks.
_LARGEST = 100_000  # bytes


class Control(NamedTuple):
    path: Path
    data: Path
    counts: tuple[int, ...]  # Of nodes in latitude, longitude and depth.
    corner: tuple[float, ...]  # Latitude and longitude of the north-west node inside the rim.
    steps: tuple[float, ...]
    periods: tuple[tuple[float, ...], ...]  # For each of the `CLASSES`.


def _items(lines: Sequence[str]) -> list[str]:
    """Each line without its remark. A banner becomes empty, so that the others keep their numbers."""
    return ["" if _BANNER.match(line) else _REMARK.sub("", line).strip(" \t,;") for line in lines]


def is_control(lines: Sequence[str]) -> bool:
    items = list(filter(None, _items(lines[:20])))
    has_banner = any(re.match(r'\s*"?c{3}', line, re.IGNORECASE) for line in lines[:10])
    return has_banner and any(map(_COUNTS.fullmatch, items[1:3]))


def read_control(path: FilePath, lines: Sequence[str]) -> Control:
    items = _items(lines)
    grid = next((k for k, item in enumerate(items) if _COUNTS.fullmatch(item) and any(items[:k])), None)
    if grid is None:
        raise line_error(path, 1, "DSurfTomo's control file starts with the data file's name and 3 counts of nodes.")
    name = list(filter(None, items[:grid]))[-1].strip("\"'")
    rows = read_rows(path, Reading(), [""] * grid + items[grid:]).data()
    if len(rows) < 5:
        raise rows.error(-1, "the control file ends before its periods.")
    counts = tuple(int(rows[0].whole(k, "count of nodes", 1, 10**6)[0]) for k in range(3))
    corner = rows[1].numbers(0, "latitude", -90, 90)[0], rows[1].numbers(1, "longitude", -360, 360)[0]
    steps = tuple(rows[2].numbers(k, "step in degrees", 1e-9, 180)[0] for k in range(2))
    labelled = [row for row, line in enumerate(rows.line) if "kmaxrc" in lines[line - 1].lower()]
    first = labelled[0] if labelled else min(_FIRST_LIST, len(rows)) - 1
    return Control(Path(path), Path(path).parent / name, counts, corner, steps, _periods(rows[first:]))


def _periods(rows: Rows) -> tuple[tuple[float, ...], ...]:
    """Each list follows its count, on as many lines as it takes. DAzimSurfTomo has only the first."""
    lists: list[tuple[float, ...]] = []
    while len(rows) and len(lists) < len(CLASSES):
        count, rest = int(rows[0].whole(0, "number of periods")[0]), rows[1:]
        taken = int(np.searchsorted(np.append(0, np.cumsum(rest.width)), count))
        if (found := rest.width[:taken].sum()) != count:
            raise rows.error(0, f"it counts {count} periods, but {rest.width[:1].sum() or found} follow.")
        fields, index = rest[:taken].flattened()
        lists.append(tuple(fields.numbers(index, "period", 1e-9)))
        rows = rest[taken:]
    return (*lists, *[()] * (len(CLASSES) - len(lists)))


def controls_beside(path: FilePath) -> list[Control]:
    """Those in the same folder, whose names end in `.in`."""
    files = [file for file in sorted(Path(path).parent.glob("*.[iI][nN]")) if file.is_file()]
    small = [file for file in files if file.stat().st_size < _LARGEST and b"ccc" in file.read_bytes().lower()[:1000]]
    return [read_control(file, lines) for file in small if is_control(lines := read_lines(file))]
