"""Splitting lines into fields. A file has one separator, and `csv.reader` splits it."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ._files import FilePath, line_error, read_lines
from ._numbers import decimal_mark
from ._reading import Reading
from ._rows import Rows

_SEPARATORS = ";| ,"  # In the order that settles a tie, since a comma may also be a decimal mark.
_BATCH = 20_000  # Rows whose fields are in memory as strings at one time.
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
    """A row for each line, or for several if a quoted field runs on. `first` is the number of the first line."""
    if separator == " ":
        tidied = (line.replace("\t", " ").replace("\u00a0", " ").strip() for line in lines)
    else:
        padding = re.compile(f'" +(?=[{separator}]|$)')  # A strict reader allows nothing after a closing quote.
        tidied = (padding.sub('"', line) + "\n" if '"' in line else line for line in lines)
    reader = csv.reader(tidied, delimiter=separator, skipinitialspace=True, strict=True)
    spellings, cells = [np.array([""], object)], [np.zeros(1, np.int32)]
    widths, line_numbers = [], [first]
    for _ in range(0, len(lines), _BATCH):
        fields: list[str] = []
        try:
            for record in itertools.islice(reader, _BATCH):
                fields += record
                widths.append(len(record))
                line_numbers.append(first + reader.line_num)
        except csv.Error:
            raise line_error(path, line_numbers[-1], "its quote marks do not pair up.") from None
        codes, distinct = pd.factorize(np.array(fields, object))
        cells.append(codes.astype(np.int32) + sum(map(len, spellings)))
        spellings.append(np.array([word.strip().replace("\n", " ") for word in distinct], object))
    words, width = np.concatenate(spellings), np.array(widths, int)
    line = np.array(line_numbers)[:-1]
    start = 1 + np.cumsum(width) - width
    return Rows(reading, path, decimal_mark(words), words, np.concatenate(cells), line, start, width, 0 * line - 1)
