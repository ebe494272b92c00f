"""Tables with a header: CSV, TSV or aligned text, with any title, comments and number style."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._names import Column, is_unit, labels_between_spaces, meaning
from ._files import FilePath, line_error, some
from ._reading import Reading
from ._rows import BATCH, Rows, is_number, numbered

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
        return self.rows.names(self.columns[name].index, lambda word: word.removeprefix("'"))

    def numbers(self, name: str, low: float = -np.inf, high: float = np.inf, blank: float | None = None) -> np.ndarray:
        return self.rows.numbers(self.columns[name].index, name.replace("_", " "), low, high, blank=blank)

    def factor(self, name: str, default: str, units: Mapping[str, float]) -> float:
        """The size of the column's unit."""
        if (unit := self.unit(name, default)) not in units:
            raise self.rows.error(0, f"the unit of {name} above is '{unit}', but must be one of {', '.join(units)}.")
        return units[unit]


def find_header(lines: Sequence[str], words: Mapping[str, str]) -> Header | None:
    """The line above the first row of data that has most known names, or else the layout of that row."""
    filled = [(k, line) for k, line in enumerate(lines[:_LINES_SEARCHED], 1) if line.strip(_SEPARATORS)]
    best, most = None, (0, False, 0)
    for (number, line), (_, below) in itertools.pairwise([*filled, (0, "")]):
        if best is not None and most[0] > 1 and (both := _with_units(best, number, line)):
            return both
        commented = _is_comment(line) or line.lstrip().startswith(("%", "//"))
        text = line.lstrip("#%/ ") if commented else line
        ways = [Header(number, separator, _split(text, separator), commented) for separator in _SEPARATORS]
        row = max(ways, key=lambda way: sum(_figures(way.labels)) * (1 + (way.separator in "\t;")))
        if not commented and _is_data(row, below, best):
            if best is None:
                width = min(max(len(_trimmed(x)) for x in (row.labels, _split(below, row.separator))), len(row.labels))
                return row._replace(line=number - 1, labels=[""] * width)
            # A lone "#" may head a column of row numbers, or only mark the line.
            marked = best.commented and not best.labels[0] and len(_trimmed(row.labels)) < len(best.labels)
            return best._replace(labels=best.labels[marked:])
        for way in ways:
            known, count = len(way.names(words)), sum(map(bool, way.labels))
            # Of lines with no known names, the header is the last that has no number.
            is_better = (known, not commented, count) > most or known == most[0] < 2 < count
            if is_better and count > 1 and (known > 1 or not (commented or any(_figures(row.labels)))):
                best, most = way._replace(labels=_trimmed(way.labels)), (known, not commented, count)
    return best if most[0] > 1 else None


def _is_comment(line: str) -> bool:
    """A spreadsheet's errors, such as #DIV/0!, are values."""
    return re.match(r"\s*#(?![A-Z/0]+[!?]|N/A)", line) is not None


def _with_units(header: Header, number: int, line: str) -> Header | None:
    """The header with a row of units under it, if the line is one."""
    units = [unit.strip("()[] ") for unit in _trimmed(_split(line, header.separator))]
    if number != header.line + 1 or not any(map(is_unit, units)) or any(map(is_number, units)):
        return None
    if len(units) > len(header.labels) or (header.separator == " " and len(units) < len(header.labels)):
        return None
    pairs = itertools.zip_longest(header.labels, units, fillvalue="")
    labels = [f"{label} ({unit})" if is_unit(unit) and f"({unit})" not in label else label for label, unit in pairs]
    return header._replace(line=number, labels=labels)


def _trimmed(fields: list[str]) -> list[str]:
    return fields[: max((k + 1 for k, field in enumerate(fields) if field), default=0)]


def _is_data(row: Header, below: str, header: Header | None) -> bool:
    """Whether a line is a row of the table. A title may hold numbers too, but is not like the line below it."""
    figures, next_figures = (_figures(_trimmed(fields)) for fields in (row.labels, _split(below, row.separator)))
    if not any(figures):
        return False
    if header is not None and len(_split(row.separator.join(row.labels), header.separator)) >= len(header.labels) > 2:
        return header.separator != " " or 3 * sum(figures) >= len(figures)
    if row.separator != " " and len(row.labels) == len(below.split(row.separator)) > 3 and any(next_figures):
        return True
    is_last, mostly = not below or _is_comment(below), 2 * sum(figures) >= len(figures)
    return len(figures) > 1 and (figures == next_figures or (mostly and (is_last or sum(next_figures) > 1)))


def _figures(fields: list[str]) -> list[bool]:
    """Which are numbers or dates."""
    return [is_number(x.replace(",", ".", 1).replace("−", "-")) or bool(_CLOCK.search(x)) for x in fields]


def _split(line: str, separator: str) -> list[str]:
    if separator == " " and '"' not in line:
        return labels_between_spaces(line)
    line = line.strip() if separator == " " else line
    return [field.strip() for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def read_table(reading: Reading, path: FilePath, lines: Sequence[str], header: Header) -> Rows:
    """The rows under a header, all as wide as it is."""
    counts: list[int] = []
    spellings, cells = numbered(_batches(path, lines, header, counts))
    spellings = np.array(list(map(str.strip, spellings)), object)
    last_line, width = np.array(counts, int).reshape(-1, 2).T
    line, start = np.append(header.line, last_line)[:-1] + 1, np.cumsum(width) - width
    filled = np.cumsum(np.append(0, (spellings != "")[cells]), dtype=np.int32)
    wanted = len(header.labels)
    within, beyond = filled[start + np.minimum(width, wanted)], filled[start + width]
    width = np.asarray(np.where(beyond > within, width, np.minimum(width, wanted)))
    rows = Rows(reading, path, spellings, cells, line, start, width, np.full(len(line), -1))[beyond > filled[start]]
    # Files that were joined repeat their header.
    rows = rows[~(rows.each(0, header.labels[0].__eq__) & rows.each(wanted - 1, header.labels[-1].__eq__))]
    if len(rows) and next(filter(None, rows.fields(-1))).lower().rstrip(":") in ("total", "sum", "mean", "average"):
        reading.notes.append(f"Line {rows.line[-1]} of {path} sums up the others, and is not read.")
        rows = rows[:-1]
    if skipped := [k for k in line[width == 0] if lines[k - 1].count(header.separator) == wanted - 1 > 1]:
        reading.notes.append(f"These lines of {path} start with '#', and are not read: {some(skipped)}.")
    if not len(rows):
        raise line_error(path, header.line, "no rows follow this header.")
    hint = " Do its numbers have decimal commas?" * bool(header.separator == "," and rows.width.min() > wanted)
    rows.refuse(rows.width != wanted, f"expected {wanted} values, but found {{}}.{hint}", rows.width)
    return rows


def _batches(path: FilePath, lines: Sequence[str], header: Header, counts: list[int]) -> Iterator[list[str]]:
    """The fields. Each row adds the number of its last line and its width to `counts`."""
    # A quote mark in a comment must not open a field.
    body = ("" if "#" in line and _is_comment(line) else line + "\n" for line in lines[header.line :])
    if header.separator == " ":
        body = (" ".join(line.split()) for line in body)
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    try:
        for _ in range(0, len(lines), BATCH):
            fields: list[str] = []
            for record in itertools.islice(reader, BATCH):
                fields += record
                counts += header.line + reader.line_num, len(record)
            yield fields
    except csv.Error as error:
        line = (counts[-2] if counts else header.line) + 1
        raise line_error(path, line, f"its quote marks do not pair up: {error}.") from None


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
    used = np.zeros(len(rows.spellings), bool)
    for index in indices:
        used[rows.codes(index)] = True
    distinct, text = rows.spellings[used], "\n".join(rows.spellings[used])
    if not any(mark in text for mark in ",'’−\u00a0\u202f") and (" " not in text or not _GROUPING.search(text)):
        return rows
    words = [_GROUPING.sub("", word.replace("−", "-").removeprefix("'")) for word in distinct]
    fits = {mark: np.array([bool(style.fullmatch(word)) for word in words]) for mark, style in _STYLES.items()}
    only_points, only_commas = (fits["."] & ~fits[","]).any(), (fits[","] & ~fits["."]).any()
    unsure = np.array([bool(_EITHER_WAY.fullmatch(word)) for word in words])
    if only_points == only_commas and any("," in word for word in itertools.compress(words, unsure)):
        example = next(word for word in distinct[unsure] if "," in word)
        lines = rows.line[np.any([rows.each(index, example.__eq__) for index in indices], 0)]
        message = f"'{example}' could be near one or a thousand. Save the file with decimal points."
        rows.reading.doubt(rows.path, lines[:1], message)
    commas = fits[","] & (~fits["."] | (only_commas and not only_points))
    for k, word in enumerate(words):
        if commas[k] or fits["."][k]:
            words[k] = word.replace(".", "").replace(",", ".") if commas[k] else word.replace(",", "")
    # A name may be spelt like one of these numbers, so they get new places in the list.
    cells, renumbered = rows.cells.copy(), np.cumsum(used) - 1 + len(used)
    for index in indices:
        cells[(rows.start + index)[index < rows.width]] = renumbered[rows.codes(index)[index < rows.width]]
    return dataclasses.replace(rows, spellings=np.append(rows.spellings, np.array(words, object)), cells=cells)
