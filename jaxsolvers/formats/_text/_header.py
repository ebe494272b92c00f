"""Finding a table's header among its titles and comments."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .._names import is_unit, meaning
from ._files import LONGEST_LINE
from ._numbers import is_mostly_numbers
from ._split import is_figure, separator_of

_LINES_SEARCHED = 300
# A line with these words is a title, unless its names are all that a table needs.
_TITLE = re.compile(r"\b(model|list|survey|catalog(ue)?|picks|stations|events)\b", re.IGNORECASE)
_PROSE = re.compile(r" (and|against|versus|for|from|with|the) |velocit\w+[ -](vs\.? depth|depth model)", re.IGNORECASE)
_LABEL = re.compile(r"\blat\w*.*\blon|\blon\w*.*\blat|[(\[]k?m(/s)?[)\]]", re.IGNORECASE)  # In any language.


class Header(NamedTuple):
    line: int  # From 1. The rows follow it.
    separator: str  # Of the rows.
    labels: list[str]  # They are empty if the rows have no header.
    commented: bool = False

    def names(self, words: Mapping[str, str]) -> set[str]:
        return {meaning(label, words)[0] for label in self.labels} - {""}


def is_comment(line: str) -> bool:
    """A spreadsheet's errors, such as #DIV/0!, are values."""
    return re.match(r'\s*"?#(?![A-Z/0]+[!?]|N/A)', line) is not None


def labels_between_spaces(line: str) -> list[str]:
    """A unit in brackets stays with the name before it."""
    return re.findall(r"[^\s(\[]+(?:\s*[(\[][^)\]]{0,80}[)\]])?", line)


def find_header(lines: Sequence[str], words: Mapping[str, str], suffices: Callable[[set[str]], bool]) -> Header | None:
    """The line that names the columns, even if its names do not suffice; else the layout of the rows, if any."""
    start = max(next((k for k, line in enumerate(lines) if line.strip() and not is_comment(line)), 0) - 20, 0)
    filled = [(k, x) for k, x in enumerate(lines[start : start + _LINES_SEARCHED], start + 1) if x.strip("\t ;,|")]
    separator = separator_of([line for _, line in filled])
    rows_alone = best = _without_header(filled, separator)
    highest: tuple = ()
    for place, line in enumerate(_first([line for _, line in filled[:100]])):
        number = filled[place][0]
        below = _first([text for _, text in filled[place + 1 :] if not is_comment(text)][:20])
        for header in _ways_to_split(number, line, separator, tabs="\t" in "".join(below[-1:])):
            gap, row = _first_row(below, header.separator)
            if header.commented and not header.labels[0] and len(_trimmed(row)) < len(header.labels):
                header = header._replace(labels=header.labels[1:])  # The "#" heads no column of row numbers.
            names = header.names(words)
            fits = len(_trimmed(row)) <= len(header.labels) <= len(row)
            mostly_known = 2 * len(names) > len(header.labels) and not _PROSE.search(line)
            by_names = len(names) > 1 and (fits or mostly_known)
            # With few known names, or none, it must stand right above the first row, and not be a mere comment.
            is_next = gap == 0 and (rows_alone is None or number <= rows_alone.line)
            by_place = fits and is_next and (names or not header.commented or _LABEL.search(line))
            rank = suffices(names), fits, len(names), -gap, not header.commented
            if (by_names or by_place) and rank > highest and (suffices(names) or not _TITLE.search(line)):
                best, highest = with_units(header, "".join(lines[number : number + 1])), rank
        if highest[:2] == (True, True) and any(map(is_figure, _split(line, separator))):
            break
    return best


def _first_row(lines: list[str], separator: str) -> tuple[int, list[str]]:
    """How many lines come before one that has a number or a date, and its fields."""
    rows = enumerate(_split(line, separator) for line in lines)
    return next(((gap, row) for gap, row in rows if any(map(is_figure, row))), (0, []))


def _first(lines: list[str]) -> list[str]:
    """As many as are quick to search, however long they are."""
    return [line for line, total in zip(lines, itertools.accumulate(map(len, lines))) if total <= 2 * LONGEST_LINE]


def _ways_to_split(number: int, line: str, separator: str, *, tabs: bool) -> Iterator[Header]:
    """A comment may be typed with another separator than the rows have."""
    commented = is_comment(line) or line.lstrip().startswith(("%", "//"))
    text = line.lstrip("#%/ ") if commented else line
    ways = [(own, _split(text, own)) for own in "\t;|," if own in re.sub(r"\([^()]*\)", "", text)]
    if commented or all(own == "\t" for own, _ in ways):
        ways += [] if _PROSE.search(text) else [(" ", _split(text, " "))]
        ways += [(" ", re.split(r"\s\s+", text.strip()))]
    for own, labels in ways:
        if sum(map(bool, labels)) > 1 and not any(map(is_figure, labels)):
            of_rows = own if not commented else "\t" if tabs and own == "\t" else separator
            yield Header(number, of_rows, _trimmed(labels), commented)


def _without_header(filled: Sequence[tuple[int, str]], separator: str) -> Header | None:
    """The rows start at the first line that is like the last few. A title may hold numbers too."""
    rows = {k: _split(line, separator) for k, line in filled if not is_comment(line)}
    rows = {k: row for k, row in rows.items() if any(map(is_figure, row)) or is_mostly_numbers(" ".join(row))}
    if not rows:
        return None
    last = list(rows.values())[-9:]
    usual = sorted(last, key=len)[len(last) // 2]
    enough = sum(map(is_figure, usual)) - 1  # One bad value does not make a row a title.
    first = next(k for k, row in rows.items() if _is_a_row(row, len(usual), enough) or is_mostly_numbers(" ".join(row)))
    return Header(first - 1, separator, [""] * max(len(_trimmed(row)) for row in last if len(row) <= len(usual)))


def _is_a_row(fields: list[str], width: int, figures: int) -> bool:
    are_figures = list(map(is_figure, _trimmed(fields)))
    return (len(fields) == width and sum(are_figures) >= figures) or (len(are_figures) > 1 and all(are_figures))


def with_units(header: Header, line: str) -> Header:
    """The header with the row of units under it, if that line is one; or past its underline."""
    if re.fullmatch(r"[\s,;|:+]*[-=][-=\s,;|:+]*", line):
        return header._replace(line=header.line + 1)
    cells = line.lstrip("# ").split() if header.separator == " " else _split(line.lstrip("# "), header.separator)
    units = [unit.strip("()[] ") for unit in _trimmed(cells)]
    if not any(map(is_unit, units)) or any(map(is_figure, units)) or len(units) > len(header.labels):
        return header
    if header.separator == " " and len(units) < len(header.labels):
        return header
    pairs = itertools.zip_longest(header.labels, units, fillvalue="")
    labels = [
        f"{label} ({unit})" if unit.strip("-") and not re.search(r"[(\[]", label) else label for label, unit in pairs
    ]
    return header._replace(line=header.line + 1, labels=labels)


def _trimmed(fields: list[str]) -> list[str]:
    return fields[: max((k + 1 for k, field in enumerate(fields) if field), default=0)]


def _split(line: str, separator: str) -> list[str]:
    if separator == " " and '"' not in line:
        return labels_between_spaces(line) or [""]
    line = line.strip() if separator == " " else line
    return [field.strip() for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [""])]
