"""Lines of a text file split into fields, which are read and checked a whole column at a time."""

import dataclasses
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from ._files import FilePath, line_error, read_lines
from ._reading import Reading

BLANKS = ("", "na", "n/a", "nan", "null", "none", "-", "?", "#n/a")
BATCH = 20_000  # lines

_END = "\x01"  # Stands for the end of a line among the words.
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
    spellings: np.ndarray  # Names and positions repeat, so fields are numbers in this list.
    cells: np.ndarray  # All the file's fields, end to end, and then an empty one.
    line: np.ndarray
    start: np.ndarray
    width: np.ndarray
    remark: np.ndarray  # How many more fields follow a `#`, or -1 if there is none.

    def __len__(self) -> int:
        return len(self.line)

    def __getitem__(self, chosen: Any) -> "Rows":
        parts = (np.atleast_1d(x[chosen]) for x in (self.line, self.start, self.width, self.remark))
        return Rows(self.reading, self.path, self.spellings, self.cells, *parts)

    def data(self) -> "Rows":
        """Without the lines that are only comments."""
        return self[self.width > 0]

    def remarks(self) -> "Rows":
        """With what follows `#` as their fields."""
        return dataclasses.replace(self, start=self.start + self.width + 1, width=np.maximum(self.remark, 0))

    def after_title(self, numeric: int) -> "Rows":
        """From the first line that has a number in this field."""
        rows = self.data()
        return rows[np.maximum.accumulate(rows.are_numbers(numeric))]

    def fields(self, row: int) -> list[str]:
        return list(self.spellings[self.cells[self.start[row] : self.start[row] + self.width[row]]])

    def words(self, index: Any) -> np.ndarray:
        """A column, which is empty where a row is too short."""
        return self.spellings[self.codes(index)]

    def codes(self, index: Any) -> np.ndarray:
        return self.cells[np.where(index < self.width, self.start + index, -1)]

    def each(self, index: Any, function: Callable[[str], Any], dtype: Any = bool) -> np.ndarray:
        """The function of each word of a column."""
        codes, distinct = pd.factorize(self.codes(index))
        return np.array([function(word) for word in self.spellings[distinct]], dtype)[codes]

    def error(self, row: int, problem: str) -> InputError:
        return line_error(self.path, self.line[row], problem)

    def refuse(self, bad: np.ndarray, problem: str, values: Any = None, *, index: Any = None) -> None:
        """Complain of the `bad` rows. `{}` in the problem stands for the first's value, or its field `index`."""
        if bad.any():
            values = values if index is None else self.words(index)
            value = "" if values is None else str(values[bad.argmax()])[:40]
            self.reading.complain(self.path, self.line[bad], problem.replace("{}", value))

    def are_numbers(self, index: Any) -> np.ndarray:
        return self.each(index, is_number)

    def names(self, index: Any, cleaned: Callable[[str], str] = str) -> np.ndarray:
        garbled = self.each(index, lambda word: "\ufffd" in word)
        self.refuse(garbled, "the name '{}' is not in UTF-8. Save the file again as UTF-8.", index=index)
        return self.each(index, lambda word: cleaned(unicodedata.normalize("NFC", word)), object)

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
        self.refuse(~good & ~missing, f"the {name} is {{}}, but must be {allowed}.", index=index)
        return np.where(good, values, np.nan if blank is None else blank)

    def whole(self, index: Any, name: str, low: int = 0, high: int = 2**53) -> np.ndarray:
        """In a tolerant reading, a bad one becomes `low`."""
        values = np.nan_to_num(self.numbers(index, name, low, high), nan=low)
        self.refuse(values % 1 != 0, f"the {name} is {{}}, but must be a whole number.", index=index)
        return values.astype(int)

    def _parsed(self, index: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
        codes, distinct = pd.factorize(self.codes(index))
        words = self.spellings[distinct]
        try:
            return words.astype(float)[codes], np.zeros(len(self), bool)
        except ValueError:
            values = np.array([word.lower().replace("d", "e") if is_number(word) else "nan" for word in words], float)
        unreadable = (np.isnan(values) & [word.lower() not in BLANKS for word in words])[codes]
        self.refuse(unreadable, f"the {name} is '{{}}', which is not a number.", index=index)
        return values[codes], unreadable


def numbered(batches: Iterable[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """The `spellings` and `cells` of words that come in batches, so that they are never all in memory."""
    spellings, cells, count = [], [], 0
    for batch in itertools.chain(batches, [[""]]):
        codes, distinct = pd.factorize(np.array(batch, object))
        cells.append((codes + count).astype(np.int32))
        spellings.append(distinct)
        count += len(distinct)
    return np.concatenate(spellings), np.concatenate(cells)


def per_distinct(words: np.ndarray, function: Any) -> np.ndarray:
    """The function of each word, which is called only once for each that differs."""
    codes, distinct = pd.factorize(words)
    return np.array([function(word) for word in distinct], object)[codes]


def is_number(word: str) -> bool:
    return _NUMBER.fullmatch(word) is not None


def read_rows(path: FilePath, reading: Reading | None = None, lines: Sequence[str] | None = None) -> Rows:
    """The lines that are not blank, whichever separator and decimal mark they were saved with."""
    lines = read_lines(path) if lines is None else lines
    decimal_commas = _has_decimal_commas(lines[:2000])

    def words_of(text: str) -> list[str]:
        if "," in text or ";" in text or '"' in text:
            text = _DECIMAL_COMMA.sub(".", text) if decimal_commas else text
            text = _EMPTY_FIELD.sub(";(empty)", _LAST_FIELDS_EMPTY.sub("", text.replace('"', "")))
            text = _SEPARATOR.sub(" ", text)
        text = text.replace("−", "-").replace(_END, "\ufffd").replace("#", " # ")
        return f"{text}\n".replace("\n", f" {_END} ").split()

    spellings, cells = numbered(words_of("\n".join(lines[k : k + BATCH])) for k in range(0, len(lines), BATCH))
    end, marks = (np.flatnonzero((spellings == word)[cells]) for word in (_END, "#"))
    start = np.append(0, end + 1)[:-1]
    mark = np.minimum(np.append(marks, len(cells))[np.searchsorted(marks, start)], end)
    rows = Rows(
        reading or Reading(), path, spellings, cells, np.arange(1, len(end) + 1), start, mark - start, end - mark - 1
    )
    return rows[end > start]


def _has_decimal_commas(lines: Sequence[str]) -> bool:
    """A comma between digits is a decimal mark if something else separates the numbers, and points are rare."""
    commas = sum(bool(_DECIMAL_COMMA.search(line) and re.search(r'\d"?[;\s]+"?-?\d', line)) for line in lines)
    return commas > sum(bool(re.search(r"\d\.\d", line)) for line in lines)
