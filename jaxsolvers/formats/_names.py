"""The names that people give to columns, and the units that they write beside them."""

import itertools
import re
import unicodedata
from collections.abc import Mapping

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
KILOMETRES = {"km": 1.0, "m": 1e-3, "cm": 1e-5, "mm": 1e-6, "ft": 3.048e-4}
KM_PER_SECOND = {f"{x}/{t}": KILOMETRES[x] / SECONDS[t] for x in KILOMETRES for t in SECONDS}


def vocabulary(*tables: Mapping[str, str]) -> dict[str, str]:
    """From each spelling, in lower case with no spaces or punctuation, to our name."""
    return {word: name for table in tables for name, spellings in table.items() for word in spellings.split()}


def _metric(unit: str, prefixes: Mapping[str, str], stems: str) -> dict[str, str]:
    spelt = {short + unit: " ".join(long + stem for stem in stems.split()) for short, long in prefixes.items()}
    return vocabulary(spelt) | {name: name for name in spelt}


_TIMES = _metric("s", {"": "", "m": "milli", "u": "micro", "n": "nano"}, "sec secs second seconds")
_TIMES |= vocabulary({"ms": "msec", "us": "μs usec", "ns": "nsec"})
_LENGTHS = _metric("m", {"": "", "k": "kilo", "c": "centi", "m": "milli"}, "meter meters metre metres")
_LENGTHS |= vocabulary({"ft": "ft foot feet"})
_SPEEDS = {
    spelling.format(x, t): f"{_LENGTHS[x]}/{_TIMES[t]}"
    for x, t, spelling in itertools.product(_LENGTHS, _TIMES, ("{}{}", "{}{}1", "{}per{}", "{}p{}"))
} | {"fps": "ft/s", "mms": "m/ms"}
_ABOVE_SEA = {x + level: _LENGTHS[x] for x in _LENGTHS for level in ("asl", "amsl", "abovesealevel")}
_BELOW_SEA = {x + level: _LENGTHS[x] for x in _LENGTHS for level in ("bsl", "bmsl", "belowsealevel")}
_DEGREES = "deg", "degree", "degrees", "decimaldegrees", "dd", "wgs84", ""
# By a word of the quantity's name.
_UNITS = {
    "velocity": _SPEEDS,
    "frequency": {"hz": "Hz", "hertz": "Hz", "mhz": "mHz"},
    "z": _LENGTHS | _ABOVE_SEA,
    **dict.fromkeys(("depth", "top"), _LENGTHS | _BELOW_SEA),
    **dict.fromkeys(("x", "y", "thickness", "distance"), _LENGTHS),
    **dict.fromkeys(("time", "period", "residual"), _TIMES | vocabulary({"": "utc gmt"})),
    "error": _SPEEDS | _TIMES | vocabulary({"%": "% percent pct"}),
    "latitude": {degrees + way: "" for degrees in _DEGREES for way in ("", "n", "north")},
    "longitude": {degrees + way: "" for degrees in _DEGREES for way in ("", "e", "east")},
}


def words_in(label: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFKC", label))
    return re.findall(r"[^\W_]+|%", spaced.lower())


def plain(label: str) -> str:
    """As a vocabulary spells it."""
    return "".join(words_in(label))


def units_of(name: str) -> Mapping[str, str]:
    """From each spelling of a unit of this quantity to ours. It is empty if the quantity has no unit to check."""
    return next((_UNITS[word] for word in name.split("_") if word in _UNITS), {})


def meaning(label: str, words: Mapping[str, str]) -> tuple[str, str]:
    """Our name for a column, or "", and its unit, as in "Travel time (ms)", "t/ms", "time_ms" or "t in ms".

    What stands in brackets or after a slash is returned as it is, if it is no unit of that quantity.
    """
    parts = words_in(label)[:12]
    for count in range(len(parts), 0, -1):
        name = words.get("".join(parts[:count]), "")
        rest = "".join(parts[count + (parts[count:-1][:1] == ["in"]) :])
        if name and (not rest or rest in units_of(name)):
            return name, units_of(name).get(rest, "")
    head, *rest_of_label = re.split(r"[(\[/]", unicodedata.normalize("NFKC", label), maxsplit=1)
    name = words.get(plain(head), "")
    return name, "".join(rest_of_label).strip(")] ") if name else ""


def unit_in(label: str, name: str) -> str:
    """The unit at the end of a label, which the user has said to be of this quantity."""
    parts = words_in(label)
    heads = {"".join(parts[:count]): name for count in range(1, len(parts))}
    return meaning(label, heads)[1]


def is_unit(word: str) -> bool:
    return bool(plain(word)) and any(plain(word) in units for units in _UNITS.values())
