"""Lines of a text file split into fields, which are read and checked a whole column at a time."""

import dataclasses
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._exceptions import InputError
from ._reading import Reading
from ._text import FilePath, line_error, read_lines

BLANKS = ("", "na", "n/a", "nan", "null", "none", "-", "?", "#n/a")

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)([ed][+-]?\d+)?|nan|inf(inity)?)", re.IGNORECASE | re.ASCII)
_DECIMAL_COMMA = re.compile(r",(?<=\d,)(?=\d)")
_LAST_FIELDS_EMPTY = re.compile(r"[,;][,; \t]*$", re.MULTILINE)
_EMPTY_FIELD = re.compile(r"[,;][ \t]*(?=[,;])")
_SEPARATOR = re.compile(r";|,(?![cC][srSR]\b)")  # src_rec's phases "P,cs" and "P,cr" stay whole.


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """Some lines of a file. A field's `index` counts from 0, and may differ from row to row."""

    reading: Reading
    path: FilePath
    cells: np.ndarray  # All the file's fields, end to end, and then an empty one.
    line: np.ndarray
    start: np.ndarray
    width: np.ndarray
    remark: np.ndarray  # How many more fields follow a `#`, or -1 if there is none.

    @staticmethod
    def of(reading: Reading, path: FilePath, records: Iterable[tuple[int, list[str], list[str] | None]]) -> "Rows":
        """From each line's number, fields, and fields after any `#`."""
        cells: list[str] = []
        counts: list[int] = []
        shared: dict[str, str] = {}  # Names and positions repeat, and one copy of each takes a fifth of the memory.
        for line, fields, remark in records:
            counts += line, len(cells), len(fields), -1 if remark is None else len(remark)
            cells += map(shared.setdefault, fields, fields)
            cells += remark or ()
            if len(shared) > 50_000:
                shared.clear()
        return Rows(reading, path, np.array([*cells, ""], object), *np.array(counts, int).reshape(-1, 4).T)

    def __len__(self) -> int:
        return len(self.line)

    def __getitem__(self, chosen: Any) -> "Rows":
        parts = (np.atleast_1d(x[chosen]) for x in (self.line, self.start, self.width, self.remark))
        return Rows(self.reading, self.path, self.cells, *parts)

    def data(self) -> "Rows":
        """Without the lines that are only comments."""
        return self[self.width > 0]

    def remarks(self) -> "Rows":
        """With what follows `#` as their fields."""
        return dataclasses.replace(self, start=self.start + self.width, width=np.maximum(self.remark, 0))

    def after_title(self, numeric: int) -> "Rows":
        """From the first line that has a number in this field."""
        rows = self.data()
        first = next((i for i, word in enumerate(rows.words(numeric)) if is_number(word)), len(rows))
        return rows[first:]

    def fields(self, row: int) -> list[str]:
        return list(self.cells[self.start[row] : self.start[row] + self.width[row]])

    def words(self, index: Any) -> np.ndarray:
        """A column, which is empty where a row is too short."""
        return self.cells[np.where(index < self.width, self.start + index, -1)]

    def error(self, row: int, problem: str) -> InputError:
        return line_error(self.path, self.line[row], problem)

    def refuse(self, bad: np.ndarray, problem: str, values: Any = None) -> None:
        """Complain of the `bad` rows. `{}` in the problem stands for the first of their `values`."""
        if bad.any():
            value = "" if values is None else str(values[bad.argmax()])[:40]
            self.reading.complain(self.path, self.line[bad], problem.replace("{}", value))

    def are_numbers(self, index: Any) -> np.ndarray:
        return per_distinct(self.words(index), is_number).astype(bool)

    def names(self, index: Any) -> np.ndarray:
        words = self.words(index)
        garbled = per_distinct(words, lambda word: "\ufffd" in word).astype(bool)
        self.refuse(garbled, "the name '{}' is not in UTF-8. Save the file again as UTF-8.", words)
        return words

    def readings(self, index: Any, name: str) -> np.ndarray:
        """A column of numbers, with NaN where one is left blank."""
        return self._parsed(index, name)[0]

    def numbers(
        self, index: Any, name: str, low: float = -math.inf, high: float = math.inf, *, blank: float | None = None
    ) -> np.ndarray:
        """A column of finite numbers in this range. They may be left out only if there is a value for `blank`."""
        values, unreadable = self._parsed(index, name)
        allowed = "finite" if math.isinf(low) else f"at least {low:g}" if math.isinf(high) else f"{low:g} to {high:g}"
        good, missing = np.isfinite(values) & (values >= low) & (values <= high), np.isnan(values)
        self.refuse(missing & ~unreadable & (blank is None), f"the {name} is empty.")
        self.refuse(~good & ~missing, f"the {name} is {{}}, but must be {allowed}.", self.words(index))
        return np.where(good, values, np.nan if blank is None else blank)

    def whole(self, index: Any, name: str, low: int = 0, high: int = 2**53) -> np.ndarray:
        """In a tolerant reading, a bad one becomes `low`."""
        values = np.nan_to_num(self.numbers(index, name, low, high), nan=low)
        self.refuse(values % 1 != 0, f"the {name} is {{}}, but must be a whole number.", self.words(index))
        return values.astype(int)

    def _parsed(self, index: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
        words = self.words(index)
        try:
            return words.astype(float), np.zeros(len(words), bool)
        except ValueError:
            values = per_distinct(words, lambda word: word.lower().replace("d", "e") if is_number(word) else "nan")
        values = values.astype(float)
        unreadable = np.isnan(values)
        unreadable[unreadable] = ~per_distinct(words[unreadable], lambda word: word.lower() in BLANKS).astype(bool)
        self.refuse(unreadable, f"the {name} is '{{}}', which is not a number.", words)
        return values, unreadable


def per_distinct(words: np.ndarray, function: Any) -> np.ndarray:
    """The function of each word, which is called only once for each that differs."""
    codes, distinct = pd.factorize(words)
    return np.array([function(word) for word in distinct], object)[codes]


def is_number(word: str) -> bool:
    return _NUMBER.fullmatch(word) is not None


def read_rows(path: FilePath, reading: Reading | None = None, lines: Sequence[str] | None = None) -> Rows:
    """The lines that are not blank, whichever separator and decimal mark they were saved with."""
    lines = read_lines(path) if lines is None else lines
    text = "\n".join(lines).replace("−", "-")
    if _SEPARATOR.search(text) or '"' in text:
        text = _DECIMAL_COMMA.sub(".", text) if _has_decimal_commas(lines[:2000]) else text
        text = _EMPTY_FIELD.sub(";(empty)", _LAST_FIELDS_EMPTY.sub("", text.replace('"', "")))
        text = _SEPARATOR.sub(" ", text)

    def records() -> Iterable[tuple[int, list[str], list[str] | None]]:
        for number, line in enumerate(text.split("\n"), 1):
            data, mark, remark = line.partition("#")
            if (fields := data.split()) or mark:
                yield number, fields, remark.split() if mark else None

    return Rows.of(reading or Reading(), path, records())


def _has_decimal_commas(lines: Sequence[str]) -> bool:
    """A comma between digits is a decimal mark if something else separates the numbers, and points are rare."""
    commas = sum(bool(_DECIMAL_COMMA.search(line) and re.search(r'\d"?[;\s]+"?-?\d', line)) for line in lines)
    return commas > sum(bool(re.search(r"\d\.\d", line)) for line in lines)
