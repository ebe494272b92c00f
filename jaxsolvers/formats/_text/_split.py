"""Splitting lines into fields. A file has one separator, and pandas splits it."""

import dataclasses
import io
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ._files import FilePath, line_error, read_lines
from ._numbers import decimal_mark
from ._reading import Reading
from ._rows import Rows

_SEPARATORS = ";| ,"  # In the order that settles a tie, since a comma may also be a decimal mark.

_END = "\x01"  # A last field, which tells a short row from one that ends in empty fields.
_BATCH = 200_000  # fields
_QUOTES = re.compile(r'((?<![^,])"[-+−]?\d[-+\d.,eE]*"(?![^,]))|"')  # Those round a number, or any other.
_FIGURE = re.compile(r'\s*"?[-+−]?\.?\d(?:[\d.:/TZ+eE-]|,\d|(?<=-\d\d) (?=\d))*"?\s*')


def is_figure(field: str) -> bool:
    """Whether it looks like a number or a date."""
    return _FIGURE.fullmatch(field) is not None


def separator_of(lines: Sequence[str]) -> str:
    """The one that sets most numbers apart in the first lines. A space stands for any run of spaces and tabs."""
    sample = [line.lstrip("# ").partition("#")[0] for line in lines[:300] if not re.match(r"\s*#.*[A-Za-z]{3}", line)]

    def figures(separator: str) -> int:
        rows = (line.split(separator.strip() or None, 30) for line in sample)
        return sum(sum(map(is_figure, row)) for row in rows if len(row) > 1)

    present = [separator for separator in _SEPARATORS if separator == " " or any(separator in x for x in sample)]
    return max(present, key=figures)


def read_rows(path: FilePath, reading: Reading | None = None, lines: Sequence[str] | None = None) -> Rows:
    """The lines that are not blank, of a program's own format. What follows a `#` is kept apart, as a remark."""
    lines = read_lines(path) if lines is None else lines
    separator = separator_of(lines)

    def marked(line: str) -> str:
        if separator == " ":
            return line.replace('"', "").replace("#", " # ", 1)
        # Only a decimal comma needs its quotes, and a remark may be typed with spaces whatever the separator.
        data, mark, remark = _QUOTES.sub(r"\1" * (separator == ","), line).partition("#")
        remark = re.sub(rf"\s*[{separator}]\s*|\s+", separator, remark.strip(f"\t {separator}"))
        return separator.join(filter(None, [data.rstrip(f"\t {separator}"), mark, remark]))

    lines = [marked(line) if "#" in line or '"' in line else line for line in lines]
    rows = split(reading or Reading(), path, lines, separator)
    rows = rows if separator == " " else rows.trimmed()
    marks = np.append(np.flatnonzero((rows.spellings == "#")[rows.cells]), len(rows.cells))
    width = np.minimum(marks[np.searchsorted(marks, rows.start)] - rows.start, rows.width)
    return dataclasses.replace(rows, width=width, remark=rows.width - width - 1)[rows.width > 0]


def split(reading: Reading, path: FilePath, lines: Sequence[str], separator: str, first: int = 1) -> Rows:
    """A row for each line. `first` is the number of the first."""
    start, width = np.zeros((2, len(lines)), int)
    spellings, cells = [np.array([""], object)], [np.zeros(1, np.int32)]
    word_count, cell_count = 1, 1
    for batch, most in _batches(lines, separator):
        fields = _fields([lines[k] for k in batch.tolist()], separator, most)
        if fields is None:
            quoted = next((k for k in batch if '"' in lines[k]), batch[0])
            raise line_error(path, first + quoted, "from here on, the quote marks do not pair up.")
        codes, distinct = pd.factorize(fields.T.ravel())
        codes = codes.reshape(fields.T.shape).T
        width[batch] = counts = (distinct == _END)[codes].argmax(1)
        start[batch] = cell_count + np.cumsum(counts) - counts
        codes = codes[np.arange(most + 1) < counts[:, None]]
        spellings.append(distinct if separator == " " else np.array(list(map(str.strip, distinct)), object))
        cells.append((codes + word_count).astype(np.int32))
        word_count, cell_count = word_count + len(distinct), cell_count + len(codes)
    words, line = np.concatenate(spellings), first + np.arange(len(lines))
    return Rows(reading, path, decimal_mark(words), words, np.concatenate(cells), line, start, width, 0 * line - 1)


def _batches(lines: Sequence[str], separator: str) -> Iterator[tuple[np.ndarray, int]]:
    """The indices of lines of a like width, to which pandas pads them all, and the most fields that any may have."""
    most = np.concatenate([_most_fields(lines[k : k + 10_000], separator) for k in range(0, len(lines) or 1, 10_000)])
    size = np.searchsorted([4, 16, 64, 256, 1024], most) * (most.max(initial=0) * len(lines) > _BATCH)
    for alike in (np.flatnonzero(size == k) for k in np.unique(size)):
        for batch in np.array_split(alike, 1 + len(alike) * most[alike].max() // _BATCH):
            yield batch, int(most[batch].max())


def _most_fields(lines: Sequence[str], separator: str) -> np.ndarray:
    """For each line. Quote marks may make them fewer."""
    text = np.frombuffer("\n".join([*lines, ""]).replace("\u00a0", " ").encode(), np.uint8)
    is_line_end = text == ord("\n")
    is_end = is_line_end | (text == ord(separator))
    if separator == " ":
        is_end |= text == ord("\t")
        is_end[1:] &= ~is_end[:-1]
    return np.diff(np.flatnonzero(is_end).searchsorted(np.flatnonzero(is_line_end), "right"), prepend=0)


def _fields(lines: list[str], separator: str, most: int) -> np.ndarray | None:
    """A row for each line, which is padded after its `_END`. None if a quoted field runs over a line's end."""
    # pandas reserves room by the text's length, and overflows it if it has to add more fields than that.
    lines = [line.ljust(most) for line in lines]
    text = "\n".join([*lines, ""]).replace(_END, "\ufffd").replace("\n", f"{separator}{_END}\n").replace("\u00a0", " ")
    options = {"sep": separator.strip(" ") or r"\s+", "skipinitialspace": separator != " ", "names": range(most + 1)}
    try:
        table = pd.read_csv(io.BytesIO(text.encode()), dtype=object, na_filter=False, low_memory=False, **options)
    except pd.errors.ParserError:
        return None
    return table.to_numpy() if len(table) == len(lines) else None
