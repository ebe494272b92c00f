"""Tables with a header: CSV, TSV or aligned text, with any title, comments and number style."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ._names import Column, labels_between_spaces, meaning
from ._reading import Reading
from ._rows import Rows, is_number, per_distinct
from ._text import FilePath, line_error, some

_SEPARATORS = "\t;,| "
_LINES_SEARCHED = 200
_GROUPING = re.compile(r"(?<=\d)[ '’\u00a0\u202f](?=\d{3}\b)")
_CLOCK = re.compile(r"\d:\d\d:\d")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_STYLES = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, group in (".,", ",.")
}


class Header(NamedTuple):
    line: int  # From 1. The rows follow it.
    separator: str
    labels: list[str]
    commented: bool = False

    def names(self, words: Mapping[str, str]) -> set[str]:
        return {meaning(label, words)[0] for label in self.labels} - {""}


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    rows: Rows
    columns: dict[str, Column]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def unit(self, name: str, default: str) -> str:
        return self.columns[name].unit or default

    def words(self, name: str) -> np.ndarray:
        return self.rows.words(self.columns[name].index)

    def names(self, name: str) -> np.ndarray:
        """Without the apostrophe that keeps a name text in a spreadsheet."""
        return per_distinct(self.rows.names(self.columns[name].index), lambda word: word.removeprefix("'"))

    def numbers(self, name: str, low: float = -np.inf, high: float = np.inf, blank: float | None = None) -> np.ndarray:
        return self.rows.numbers(self.columns[name].index, name.replace("_", " "), low, high, blank=blank)

    def factor(self, name: str, default: str, units: Mapping[str, float]) -> float:
        """The size of the column's unit."""
        if (unit := self.unit(name, default)) not in units:
            raise self.rows.error(0, f"the unit of {name} above is '{unit}', but must be one of {', '.join(units)}.")
        return units[unit]


def find_header(lines: Sequence[str], words: Mapping[str, str]) -> Header | None:
    """The line above the first numbers that has most known names, or else the layout of those numbers."""
    best, most = None, (0, False, 0)
    for number, line in enumerate(lines[:_LINES_SEARCHED], 1):
        commented = line.lstrip(' \t"').startswith(("#", "%", "//"))
        text = line.lstrip("#%/ ") if commented else line
        ways = [Header(number, separator, _split(text, separator), commented) for separator in _SEPARATORS]
        row = max(ways, key=lambda way: _figures(way) * (1 + (way.separator in "\t;")))
        if not commented and _figures(row) >= (1 if most[0] > 1 else 2) and _is_data(row, best):
            if best is None:
                return row._replace(line=number - 1, labels=[""] * len(_trimmed(row.labels)))
            # A lone "#" may head a column of row numbers, or only mark the line.
            marked = best.commented and not best.labels[0] and len(_trimmed(row.labels)) < len(best.labels)
            return best._replace(labels=best.labels[marked:])
        for way in ways:
            known, filled = len(way.names(words)), sum(map(bool, way.labels))
            # Of lines with no known names, the header is the last.
            is_better = (known, not commented, filled) > most or known == most[0] < 2 < filled
            if is_better and filled > 1 and (known > 1 or not commented):
                best, most = way._replace(labels=_trimmed(way.labels)), (known, not commented, filled)
    return best if most[0] > 1 else None


def _trimmed(fields: list[str]) -> list[str]:
    return fields[: max((k + 1 for k, field in enumerate(fields) if field), default=0)]


def _is_data(row: Header, header: Header | None) -> bool:
    """Whether a line with numbers is a row of the table, and not part of a title."""
    filled = sum(map(bool, row.labels))
    if header is not None and len(_split(row.separator.join(row.labels), header.separator)) >= len(header.labels) > 2:
        return header.separator != " " or 3 * _figures(row) >= filled
    return 2 * _figures(row) >= filled


def _figures(row: Header) -> int:
    """How many of the fields are numbers or dates."""
    return sum(is_number(x.replace(",", ".", 1).replace("−", "-")) or bool(_CLOCK.search(x)) for x in row.labels)


def _split(line: str, separator: str) -> list[str]:
    if separator == " " and '"' not in line:
        return labels_between_spaces(line)
    line = line.strip() if separator == " " else line
    return [field.strip() for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def read_table(reading: Reading, path: FilePath, lines: Sequence[str], header: Header) -> Rows:
    """The rows under a header, all as wide as it is."""
    labels = header.labels
    rows = Rows.of(reading, path, _records(path, lines, header, len(labels)))
    if not len(rows):
        raise line_error(path, header.line, "no rows follow this header.")
    hint = " Do its numbers have decimal commas?" * bool(header.separator == "," and rows.width.min() > len(labels))
    rows.refuse(rows.width != len(labels), f"expected {len(labels)} values, but found {{}}.{hint}", rows.width)
    return rows


def _records(path: FilePath, lines: Sequence[str], header: Header, width: int) -> Iterator[tuple[int, list[str], None]]:
    body = (line + "\n" for line in itertools.islice(lines, header.line, None))
    # A quote mark in a comment must not open a field.
    body = ("" if line.lstrip().startswith("#") else line for line in body)
    if header.separator == " ":
        body = (" ".join(line.split()) for line in body)
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    number = header.line + 1
    try:
        for record in reader:
            fields = list(map(str.strip, record))
            if any(fields) and fields[:width] != header.labels:  # Files that were joined repeat their header.
                yield number, fields if any(fields[width:]) else fields[:width], None
            number = header.line + reader.line_num + 1
    except csv.Error as error:
        raise line_error(path, number, f"its quote marks do not pair up: {error}.") from None


def named(rows: Rows, labels: Sequence[str], words: Mapping[str, str], texts: Sequence[str] = ()) -> Table:
    """Find the columns by their labels. Those that are not `texts` hold numbers."""
    columns: dict[str, Column] = {}
    for index, label in enumerate(labels):
        name, unit = meaning(label, words)
        if name in columns:
            both = f"'{labels[columns[name].index]}' and '{label}'"
            rows.reading.doubt(rows.path, [], f"{both} could both be the {name}. Name the columns with --columns.")
        elif name:
            columns[name] = Column(index, unit)
    if ignored := [label for label in labels if label.strip("-") and not meaning(label, words)[0]]:
        rows.reading.notes.append(f"These columns are not read: {some(ignored)}.")
    return Table(_with_decimal_points(rows, [c.index for name, c in columns.items() if name not in texts]), columns)


def _with_decimal_points(rows: Rows, indices: Sequence[int]) -> Rows:
    """Rewrite numbers as Python reads them. One decimal mark holds for the whole table."""
    places = np.array([np.where(i < rows.width, rows.start + i, -1) for i in indices], int).reshape(-1, len(rows))
    if not re.search(r"[,'’−\u00a0\u202f]|\d \d{3}\b", "\n".join(rows.cells[places].ravel())):
        return rows
    codes, distinct = pd.factorize(rows.cells[places].ravel())
    words = [_GROUPING.sub("", word.replace("−", "-").removeprefix("'")) for word in distinct]
    fits = {mark: np.array([bool(style.fullmatch(word)) for word in words]) for mark, style in _STYLES.items()}
    only_points, only_commas = (fits["."] & ~fits[","]).any(), (fits[","] & ~fits["."]).any()
    unsure = np.array([bool(_EITHER_WAY.fullmatch(word)) for word in words])
    if only_points == only_commas and any("," in word for word in itertools.compress(words, unsure)):
        first = np.flatnonzero(unsure[codes])[0]
        message = f"'{words[codes[first]]}' could be near one or a thousand. Save the file with decimal points."
        rows.reading.doubt(rows.path, [rows.line[first % len(rows)]], message)
    commas = fits[","] & (~fits["."] | (only_commas and not only_points))
    for k, word in enumerate(words):
        if commas[k] or fits["."][k]:
            words[k] = word.replace(".", "").replace(",", ".") if commas[k] else word.replace(",", "")
    cells = rows.cells.copy()
    cells[places.ravel()] = np.array(words, object)[codes]
    return dataclasses.replace(rows, cells=cells)
