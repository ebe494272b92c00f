"""Lines of a text file split into fields, whichever separator and decimal mark it was saved with."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._exceptions import InputError
from ._picks import MOST_PICKS
from ._text import FilePath, line_error, read_lines

LONGEST_LINE = 10_000

_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_EMPTY_FIELD = re.compile(r"(?<=[,;])\s*(?=[,;])")
_SEPARATOR = re.compile(r";|,(?!c[sr]\b)", re.IGNORECASE)  # src_rec's phases "P,cs" and "P,cr" stay whole.
_PUNCTUATION = re.compile(r"[,;\"]")


class Row(NamedTuple):
    """A line that is not blank: its fields before any `#`, and those after it, or None if it has none."""

    path: FilePath
    line: int
    fields: list[str]
    comment: list[str] | None

    def error(self, problem: str) -> InputError:
        return line_error(self.path, self.line, problem)

    def number(self, index: int, name: str, low: float = -math.inf, high: float = math.inf) -> float:
        """A field that must be a finite number in this range."""
        value = self.reading(index, name)
        if not (math.isfinite(value) and low <= value <= high):
            allowed = (
                "finite" if math.isinf(low) else f"at least {low:g}" if math.isinf(high) else f"{low:g} to {high:g}"
            )
            raise self.error(f"the {name} is {self.fields[index]}, but must be {allowed}.")
        return value

    def reading(self, index: int, name: str) -> float:
        """A field that must be a number, or NaN."""
        try:
            return float(self.fields[index])
        except ValueError:
            raise self.error(f"the {name} is {self.fields[index][:40]!r}, which is not a number.") from None

    def whole(self, index: int, name: str, low: float = 0, high: float = math.inf) -> int:
        value = self.number(index, name, low, high)
        if value != int(value):
            raise self.error(f"the {name} is {self.fields[index]}, but must be a whole number.")
        return int(value)

    def place(self, index: int) -> tuple[float, float]:
        """A latitude and the longitude after it."""
        return self.number(index, "latitude", -90, 90), self.number(index + 1, "longitude", -360, 360)


def is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def read_rows(path: FilePath) -> Iterator[Row]:
    lines = read_lines(path)
    if len(lines) > 2 * MOST_PICKS:
        raise InputError(f"{path} has {len(lines):,} lines, and files are limited to {2 * MOST_PICKS:,}.")
    if "\0" in "".join(lines[:3]):
        raise InputError(f"{path} is not UTF-8 text. If it is text, save it again as UTF-8.")
    decimal_commas = _has_decimal_commas(lines[:2000])
    for number, line in enumerate(lines, 1):
        if len(line) > LONGEST_LINE:
            raise line_error(
                path, number, f"it has {len(line):,} characters, and lines are limited to {LONGEST_LINE:,}."
            )
        if _PUNCTUATION.search(line):
            line = _DECIMAL_COMMA.sub(".", line) if decimal_commas else line
            line = _SEPARATOR.sub(" ", _EMPTY_FIELD.sub("(empty)", line.replace('"', "").strip().rstrip(",; \t")))
        data, mark, comment = line.replace("−", "-").partition("#")
        fields = data.split()
        if fields or mark:
            yield Row(path, number, fields, comment.split() if mark else None)


def _has_decimal_commas(lines: Sequence[str]) -> bool:
    """A comma between digits is a decimal mark if something else separates the numbers, and points are rare."""
    commas = sum(bool(_DECIMAL_COMMA.search(line) and re.search(r'\d"?[;\s]+"?-?\d', line)) for line in lines)
    return commas > sum(bool(re.search(r"\d\.\d", line)) for line in lines)
