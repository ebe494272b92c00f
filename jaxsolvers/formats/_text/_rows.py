"""Lines of a text file split into fields, which are read and checked a whole column at a time."""

import dataclasses
import math
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from ..._exceptions import InputError
from ._files import FilePath, line_error
from ._numbers import BLANKS, as_floats, is_mostly_numbers, is_number
from ._reading import Reading

Index = int | np.ndarray  # Of a field, from 0: the same for all rows, or one for each.


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """Some lines of a file, with an entry for each in `line`, `start`, `width` and `remark`."""

    reading: Reading
    path: FilePath
    decimal_mark: str | None
    spellings: np.ndarray  # Names and positions repeat, so fields are numbers in this list.
    cells: np.ndarray  # An empty field, and then all the file's.
    line: np.ndarray
    start: np.ndarray
    width: np.ndarray
    remark: np.ndarray  # How many more fields follow a `#`, or -1 if there is none.

    def __len__(self) -> int:
        return len(self.line)

    def __getitem__(self, chosen: int | np.integer | slice | np.ndarray) -> "Rows":
        parts = (np.atleast_1d(x[chosen]) for x in (self.line, self.start, self.width, self.remark))
        return Rows(self.reading, self.path, self.decimal_mark, self.spellings, self.cells, *parts)

    def data(self) -> "Rows":
        """Without the lines that are only comments."""
        return self[self.width > 0]

    def remarks(self) -> "Rows":
        """With what follows `#` as their fields."""
        return dataclasses.replace(self, start=self.start + self.width + 1, width=np.maximum(self.remark, 0))

    def trimmed(self) -> "Rows":
        """Without the empty fields at their ends, which a spreadsheet adds."""
        filled = np.arange(len(self.cells), dtype=np.int32) * (self.spellings != "")[self.cells]
        last = np.maximum.accumulate(filled)[self.start + self.width - 1]
        return dataclasses.replace(self, width=np.clip(last + 1 - self.start, 0, self.width))

    def flattened(self) -> tuple["Rows", np.ndarray]:
        """A row for each field, and that field's index. It is for lists that run on from line to line."""
        row = np.repeat(np.arange(len(self)), self.width)
        return self[row], np.arange(len(row)) - (np.cumsum(self.width) - self.width)[row]

    def after_title(self, is_row: np.ndarray) -> "Rows":
        """From the first of these rows on. One that is damaged must not be lost with the title above it."""
        begun = np.maximum.accumulate(is_row)
        title = self[~begun][-20:] if begun.any() else self[:0]
        damaged = np.array([is_mostly_numbers(" ".join(title.fields(k))) for k in range(len(title))], bool)
        title.refuse(damaged, "this line is laid out unlike those below it. If it is a title, start it with '#'.")
        return self[begun]

    def fields(self, row: int) -> list[str]:
        return list(self.spellings[self.cells[self.start[row] : self.start[row] + self.width[row]]])

    def codes(self, index: Index) -> np.ndarray:
        """A column, as numbers in `spellings`."""
        return self.cells[np.where(index < self.width, self.start + index, 0)]

    def words(self, index: Index) -> np.ndarray:
        """A column, which is empty where a row is too short."""
        return self.spellings[self.codes(index)]

    def each(self, index: Index, function: Callable[[str], object], dtype: DTypeLike = bool) -> np.ndarray:
        """The function of each word of a column."""
        return per_distinct(self.codes(index), lambda code: function(self.spellings[code]), dtype)

    def error(self, row: int, problem: str) -> InputError:
        return line_error(self.path, self.line[row], problem)

    def refuse(
        self, bad: np.ndarray, problem: str, values: np.ndarray | None = None, *, index: Index | None = None
    ) -> None:
        """Complain of the `bad` rows. `{}` in the problem stands for the first's value, or its field `index`."""
        if bad.any():
            values = values if index is None else self.words(index)
            value = "" if values is None else str(values[bad.argmax()])[:40]
            self.reading.complain(self.path, self.line[bad], problem.replace("{}", value))

    def are_numbers(self, index: Index) -> np.ndarray:
        return self.each(index, is_number)

    def names(self, index: Index, cleaned: Callable[[str], str] = str) -> np.ndarray:
        garbled = self.each(index, lambda word: "\ufffd" in word)
        self.refuse(garbled, "the name '{}' is not in UTF-8. Save the file again as UTF-8.", index=index)
        return self.each(index, lambda word: cleaned(unicodedata.normalize("NFC", word)), object)

    def glimpse(self, index: Index) -> np.ndarray:
        """A column of numbers, with NaN and no complaint for anything else."""
        return as_floats(self.words(index), self.decimal_mark)[0]

    def readings(self, index: Index, name: str) -> np.ndarray:
        """A column of numbers, with NaN where one is left blank."""
        return self._parsed(index, name)[0]

    def numbers(
        self, index: Index, name: str, low: float = -math.inf, high: float = math.inf, *, blank: float | None = None
    ) -> np.ndarray:
        """A column of finite numbers in this range. They may be left out only if there is a value for `blank`."""
        values, unreadable = self._parsed(index, name)
        allowed = "finite" if math.isinf(low) else f"at least {low:g}" if math.isinf(high) else f"{low:g} to {high:g}"
        good = np.isfinite(values) & (values >= low) & (values <= high)
        missing = np.isnan(values)
        self.refuse(missing & ~unreadable & (blank is None), f"the {name} is empty.")
        self.refuse(~good & ~missing, f"the {name} is {{}}, but must be {allowed}.", index=index)
        return np.where(good, values, np.nan if blank is None else blank)

    def whole(self, index: Index, name: str, low: int = 0, high: int = 2**53) -> np.ndarray:
        """In a tolerant reading, a bad one becomes `low`."""
        values = np.nan_to_num(self.numbers(index, name, low, high), nan=low)
        self.refuse(values != np.floor(values), f"the {name} is {{}}, but must be a whole number.", index=index)
        return values.astype(int)

    def _parsed(self, index: Index, name: str) -> tuple[np.ndarray, np.ndarray]:
        codes, distinct = pd.factorize(self.codes(index))
        words = self.spellings[distinct]
        values, unsure = as_floats(words, self.decimal_mark)
        unreadable = np.isnan(values)
        unreadable[unreadable] = [word.lower() not in BLANKS for word in words[unreadable]]
        self.refuse(unreadable[codes], f"the {name} is '{{}}', which is not a number.", index=index)
        problem = f"'{{}}' could be near one or a thousand. Write the {name} with a decimal point, and no other mark."
        self.refuse(unsure[codes], problem, index=index)
        return np.where(unsure, np.nan, values)[codes], (unreadable | unsure)[codes]


def per_distinct(words: np.ndarray, function: Callable[..., object], dtype: DTypeLike = object) -> np.ndarray:
    """The function of each word, which is called only once for each that differs."""
    codes, distinct = pd.factorize(words)
    return np.array([function(word) for word in distinct], dtype)[codes]
