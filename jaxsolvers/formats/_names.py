"""The names that people give to columns, and the units that they write beside them."""

import itertools
import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
KILOMETRES = {"km": 1.0, "m": 1e-3, "cm": 1e-5, "mm": 1e-6, "ft": 3.048e-4}

_UNIT_SPELLINGS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec millisecond milliseconds",
    "us": "us μs usec microsecond microseconds",
    "ns": "ns nsec nanosecond nanoseconds",
    "km": "km kilometers kilometres",
    "m": "m meter meters metre metres masl",
    "cm": "cm",
    "mm": "mm",
    "ft": "ft feet",
    "%": "% percent pct",
    "": "deg degrees utc",
}
_UNITS = {spelling: unit for unit, spellings in _UNIT_SPELLINGS.items() for spelling in spellings.split()}

_ENDS = {
    "source": "source src sou shot s event ev evt eq tx transmitter hypocentre hypocenter",
    "receiver": "receiver rec rcv recv r geophone geo g station sta stn st rx sensor",
}
_ENDS |= {f"other_{end}": f"other{end} {end}2 {second}2" for end, second in zip(_ENDS, ("event", "station"))}
_PLACE = {
    "name": "name id code label no number",
    "x": "x easting",
    "y": "y northing",
    "z": "z height elevation elev ele el altitude alt",
    "depth": "depth dep dp",
    "latitude": "latitude lat la",
    "longitude": "longitude long lon lo",
}
_EVENT = {
    "origin_time": "origintime origin ot t0 eventtime sourcetime shottime",
    "magnitude": "magnitude mag ml mw",
    "date": "date",
}
_PICK = {
    "time": "time t tt traveltime ttime tobs pick picktime phasetime arrival arrivaltime firstbreak firstarrival",
    "error": "error err sigma std stdev uncertainty timeerror pickerror",
    "weight": "weight wt w",
    "phase": "phase phasetype phasehint wave",
    "valid": "valid",
    "fault": "fault",
    "network": "network net",
    "source_weight": "sourceweight eventweight",
}


def vocabulary(*tables: Mapping[str, str]) -> dict[str, str]:
    """From each spelling, in lower case with no spaces or punctuation, to our name."""
    return {word: name for table in tables for name, spellings in table.items() for word in spellings.split()}


def _of_ends() -> dict[str, str]:
    words = {}
    for (a, end), (b, part) in itertools.product(vocabulary(_ENDS).items(), vocabulary(_PLACE).items()):
        words[a + b] = end if part == "name" else f"{end}_{part}"
        if part != "name" and (len(a) > 1 or len(b) == 1):
            words[b + a] = f"{end}_{part}"
    return words


PICK_COLUMNS = _of_ends() | vocabulary(_ENDS, _PLACE, _EVENT, _PICK) | {"rx": "receiver_x"}
del PICK_COLUMNS["tx"]  # It would suggest that "rx" is a name too.


class Column(NamedTuple):
    index: int  # type: ignore[assignment]
    unit: str


def meaning(label: str, words: Mapping[str, str]) -> tuple[str, str]:
    """Our name for a column, or "", and its unit, as in "Travel time (ms)", "t/ms" or "time_ms"."""
    label = unicodedata.normalize("NFKC", label).lower()
    parts = re.findall(r"[^\W_]+|%", label)
    if (whole := words.get("".join(parts))) and not re.search(r"[/(\[]", label.replace("vp/vs", "")):
        return whole, ""
    if len(parts) > 2 and parts[-1] == "s" and parts[-2] in KILOMETRES:
        return words.get("".join(parts[:-2]), ""), f"{parts[-2]}/s"
    if len(parts) > 1 and (parts[-1] in _UNITS or re.search(r"[/(\[]", label)):
        return words.get("".join(parts[:-1]), ""), _UNITS.get(parts[-1], parts[-1])
    return "", ""


def is_unit(word: str) -> bool:
    return all(part in _UNITS for part in unicodedata.normalize("NFKC", word).lower().split("/"))


def labels_between_spaces(line: str) -> list[str]:
    """A unit in brackets stays with the name before it."""
    return re.findall(r"[^\s(\[]+(?:\s*[(\[][^)\]]*[)\]])?", line)
