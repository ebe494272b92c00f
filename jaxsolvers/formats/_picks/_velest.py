"""VELEST's .cnv, which has a line for each event and then its picks, six to a line; and its list of stations.

Their fields have fixed widths and may touch, so they are set apart by pattern before they are read as rows.
"""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._text import FilePath, Reading, Rows, from_fields, read_rows
from ._catalogue import INVALID, assemble, events_in, origin_times, stations_in, weight_of_class
from ._picks import Picks
from ._sensors import find_sensors

_PLACE = r"(\d{0,2}\.\d+) ?([NS]) *(\d{0,3}\.\d+) ?([EW])"
_EVENT = re.compile(
    rf"([ \d]\d)([ \d]\d)([ \d]\d) {{1,2}}(\d?\d)([ \d]\d) *(-?\d*\.\d+) +{_PLACE} *(-?\d*\.\d\d?) *(-?\d*\.\d+)?",
    re.IGNORECASE,
)
_PICK = re.compile(r" ?([^\s.]{1,8}?) ?([PSM-])(\d) ?(-?\d{0,5}\.\d\d)", re.IGNORECASE)
_STATION = re.compile(rf" *+([^\s.]{{1,8}}?) *{_PLACE} *(-?\d+)", re.IGNORECASE)
_PHASES = {"M": "PmP", "-": "S-P"}


def is_cnv(lines: Sequence[str]) -> bool:
    return any(map(_EVENT.match, lines[:20]))


def are_stations(lines: Sequence[str]) -> bool:
    """The first line is the Fortran format of the others."""
    return any(re.match(r"\s*\(a\d,\s*f\d", line, re.IGNORECASE) for line in lines[:5])


def read_cnv(reading: Reading, path: FilePath, lines: Sequence[str], stations: pd.DataFrame) -> Picks:
    heads: list[tuple[int, str]] = []
    picks: list[tuple[int, str]] = []
    bad, is_open = [], False
    for number, line in enumerate((line.expandtabs(1).rstrip() for line in lines), 1):
        if match := _EVENT.match(line):
            fields = match.groups("nan")
            heads.append((number, " ".join([*fields[:6], *_signed(*fields[6:10]), *fields[10:]])))
            is_open = True
        elif heads and line and line.strip() != "9999" and not line.startswith("#"):
            parts = _PICK.split(" ".join(line.split()))
            # After a line that cannot be read, which may be an event's, picks must not go to the event before.
            is_open = is_open and not any(parts[::5])
            if is_open:
                picks += [(number, " ".join(parts[k : k + 4])) for k in range(1, len(parts), 5)]
            else:
                bad.append(number)
    if bad:
        reading.complain(
            path, bad, "expected an event, or picks as station, P or S, class and time, as in 'ABCDP0  3.25'."
        )
    first, body = _rows(reading, path, heads), _rows(reading, path, picks)
    events = events_in(
        first, None, 6, origin_time=from_fields(first, range(6)), magnitude=first.readings(9, "magnitude")
    )
    source = np.searchsorted(first.line, body.line) - 1
    stations, receiver = find_sensors(reading, stations, body.names(0), origin_times(events)[source])
    weight = weight_of_class(body.numbers(2, "class"))
    table = {
        "source": source,
        "receiver": receiver,
        "time": body.readings(3, "time"),
        "phase": body.each(1, lambda letter: _PHASES.get(letter.upper(), letter.upper()), object),
        "weight": weight,
        "fault": np.where(weight == 0, INVALID, "").astype(object),
        "line": body.line,
    }
    event = "origin time, latitude and longitude in degrees, depth in km, and magnitude"
    reading.explain(path, {"an event": event, "a pick": "station, phase, class of weight, and time in s"})
    return assemble(reading, path, events, stations, pd.DataFrame(table))


def read_stations(reading: Reading, path: FilePath, lines: Sequence[str]) -> pd.DataFrame:
    start = next(k for k in range(5) if are_stations(lines[: k + 1])) + 1
    found = {k: _STATION.match(line) for k, line in enumerate(lines[start:], start + 1) if line.strip()}
    if bad := [number for number, match in found.items() if match is None]:
        reading.complain(path, bad, "expected a station, its latitude with N or S, its longitude, and its elevation.")
    texts = [(k, " ".join([x[1], *_signed(*x.groups()[1:5]), x[6]])) for k, x in found.items() if x]
    reading.explain(path, {"a line": "station, latitude and longitude in degrees, and elevation in m"})
    return stations_in(_rows(reading, path, texts), 0)


def _signed(latitude: str, north: str, longitude: str, east: str) -> list[str]:
    return ["-" * (north in "Ss") + latitude, "-" * (east in "Ww") + longitude]


def _rows(reading: Reading, path: FilePath, texts: list[tuple[int, str]]) -> Rows:
    """A row for each text, with the number of the line that it came from."""
    rows = read_rows(path, reading, [text for _, text in texts])
    return dataclasses.replace(rows, line=np.array([number for number, _ in texts], int)[rows.line - 1])
