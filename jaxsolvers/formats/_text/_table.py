"""The rows under a header, and their columns by name. No column is ever taken for what its place suggests."""

import dataclasses
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..._exceptions import InputError
from .._names import is_unit, meaning, plain, unit_in, units_of, words_in
from ._files import FilePath, line_error, some
from ._header import Header, is_comment
from ._reading import Reading
from ._rows import Rows
from ._split import split

# These names yield to a more telling one for the same thing.
_VAGUE = {"id", "idx", "name", "label", "no", "number", "site", "timestamp", "datetime", "peaktime", "z"}


class Column(NamedTuple):
    index: int  # type: ignore[assignment]
    unit: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    rows: Rows
    columns: dict[str, Column]
    labels: Sequence[str] = ()  # As the file has them.
    flag: str = "--columns"  # With which the user can say what they are.
    settled: Collection[int] = ()  # The columns that the user has named or skipped, or that yield to another.
    read_as: dict[int, str] = dataclasses.field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def is_given(self, name: str) -> bool:
        """Whether the user has said which column this is."""
        return self.columns[name].index in self.settled

    def index(self, name: str, unit: str = "") -> int:
        """Of a column that is being read, in this unit. `explain` will say so."""
        index = self.columns[name].index
        if unit or index not in self.read_as:
            self.read_as[index] = re.sub(r"\bz$", "height", name.replace("_", " ")) + f", in {unit}" * bool(unit)
        return index

    def unit(self, name: str, default: str) -> str:
        return self.columns[name].unit or default

    def words(self, name: str) -> np.ndarray:
        return self.rows.words(self.index(name))

    def names(self, name: str) -> np.ndarray:
        """Without the apostrophe that keeps a name text in a spreadsheet."""
        return self.rows.names(self.index(name), lambda word: word.removeprefix("'"))

    def numbers(
        self, name: str, low: float = -np.inf, high: float = np.inf, blank: float | None = None, unit: str = ""
    ) -> np.ndarray:
        """`unit` is the one that the caller takes if the label gives none."""
        index = self.index(name, self.unit(name, unit))
        title = self.read_as[index].replace(", in", " in") if high < np.inf else name.replace("_", " ")
        return self.rows.numbers(index, title, low, high, blank=blank)

    def factor(self, name: str, default: str, units: Mapping[str, float]) -> float:
        """The size of the column's unit."""
        if (unit := self.unit(name, default)) not in units:
            raise self.rows.error(0, f"the unit of {name} above is '{unit}', but must be one of {', '.join(units)}.")
        return units[unit]

    def renamed(self, names: Mapping[str, str]) -> "Table":
        """A column that is given no name is not read."""
        columns = {names.get(name, name): column for name, column in self.columns.items() if names.get(name, name)}
        return dataclasses.replace(self, columns=columns)

    def unknown(self) -> list[int]:
        """The columns whose labels were not understood."""
        known = {*self.settled, *(column.index for column in self.columns.values())}
        return [index for index, label in enumerate(self.labels) if label and index not in known]

    def doubt_unread(self, pattern: str, name: str, unit: str = "") -> None:
        """Refuse to go without a quantity, if a label that was not understood has this pattern in it."""
        for index in self.unknown():
            if re.search(pattern, " ".join(words_in(self.labels[index]))):
                self.doubt(index, name, unit)

    def doubt(self, index: int, name: str, unit: str = "") -> None:
        """This column may be that quantity, whose usual unit is given."""
        label = self.labels[index]
        own = unit_in(label, name)
        example = "/".join(filter(None, [name, own if is_unit(own) else unit]))
        advice = f"Say what it is, as in {self.flag} '{example}={label}', or skip it with {self.flag}='-={label}'."
        self.rows.reading.doubt(self.rows.path, [], f"the column '{label}' is not understood. {advice}")

    def explain(self, prefix: str = "") -> None:
        """Record how each column has been read. The prefix tells the sections of one file apart."""
        reading, layout = self.rows.reading, {}
        for index, label in enumerate(self.labels):
            title = prefix + (label if label.strip("-") and prefix + label not in layout else f"column {index + 1}")
            layout[title] = self.read_as.get(index, "not read")
        reading.explain(self.rows.path, layout)
        if unread := [x for k, x in enumerate(self.labels) if x.strip("-") and k not in {*self.read_as, *self.settled}]:
            reading.notes.append(f"These columns of {self.rows.path} are not read: {some(unread)}.")


def read_table(reading: Reading, path: FilePath, lines: Sequence[str], header: Header) -> Rows:
    """The rows under a header, all as wide as it is."""
    body, wanted = list(lines[header.line :]), len(header.labels)
    comments = [k for k, line in enumerate(body) if "#" in line and is_comment(line)]
    if skipped := [header.line + k + 1 for k in comments if body[k].count(header.separator) == wanted - 1 > 1]:
        reading.notes.append(f"These lines of {path} start with '#', and are not read: {some(skipped)}.")
    for k in comments:
        body[k] = ""
    _join_quoted(path, body, header)
    _doubt_feet(reading, path, lines[: header.line], header.labels)
    rows = split(reading, path, body, header.separator, header.line + 1)
    filled = rows.trimmed().width
    rows = dataclasses.replace(rows, width=np.clip(wanted, filled, rows.width))[filled > 0]
    # Files that were joined repeat their header.
    rows = rows[~(rows.each(0, header.labels[0].__eq__) & rows.each(wanted - 1, header.labels[-1].__eq__))]
    if len(rows) and next(filter(None, rows.fields(-1))).lower().rstrip(":") in ("total", "sum", "mean", "average"):
        reading.notes.append(f"Line {rows.line[-1]} of {path} sums up the others, and is not read.")
        rows = rows[:-1]
    if not len(rows):
        raise line_error(path, header.line, "no rows follow this header.")
    hint = " Do its numbers have decimal commas?" * bool(header.separator == "," and rows.width.min() > wanted)
    rows.refuse(rows.width != wanted, f"expected {wanted} values, but found {{}}.{hint}", rows.width)
    return rows


def _doubt_feet(reading: Reading, path: FilePath, title: Sequence[str], labels: Sequence[str]) -> None:
    """A title is not read, but must not contradict the unit that is taken for a column with none."""
    said = [k for k, line in enumerate(title, 1) if re.search(r"\bin (feet|ft)\b", line, re.IGNORECASE)]
    names = [*labels, *itertools.chain(*reading.columns.values())]
    if said and not any(word in units_of("x") for name in names for word in words_in(name)[1:]):
        problem = "this speaks of feet, but no column's name has a unit of length. Add it, as in 'elevation (ft)'."
        reading.doubt(path, said[:1], problem)


def _join_quoted(path: FilePath, body: list[str], header: Header) -> None:
    """Move a row that has a line break in a quoted cell on to its first line, so that all keep their numbers."""
    opening, inside = rf'(?:^|(?<=[{header.separator}])) *"', r'(?:[^"]|"")*+'
    odd = iter([k for k, line in enumerate(body) if '"' in line and line.count('"') % 2])
    for first in odd:
        if re.search(opening, re.sub(f'{opening}{inside}"', "_", body[first])):
            last = next(odd, first)
            if last == first or not re.match(rf'{inside}" *($|[{header.separator}])', body[last]):
                raise line_error(path, header.line + first + 1, "its quote marks do not pair up.")
            body[first : last + 1] = [" ".join(body[first : last + 1])] + [""] * (last - first)


def relabelled(
    reading: Reading, path: FilePath, labels: Sequence[str], words: Mapping[str, str], flag: str
) -> list[str]:
    """The labels as the user's `flag` replaces them: all in order, or some as `ours=theirs`. "-" skips one."""
    given, new = reading.columns.get(flag, []), list(labels)
    for ours in (entry.partition("=")[0] for entry in given):
        if ours != "-" and not meaning(ours, words)[0]:
            raise InputError(
                f"{flag} names '{ours}'. Use '-', or names such as {some(list(dict.fromkeys(words.values())))}."
            )
    if given and not any("=" in entry for entry in given):
        if len(given) != len(labels):
            raise InputError(f"{flag} names {len(given)} columns, but {path} has {len(labels)}.")
        given = [f"{ours}={number}" for number, ours in enumerate(given, 1)]
    found = {label.casefold(): k for k, label in enumerate(labels)} | {str(k + 1): k for k in range(len(labels))}
    chosen = {}
    for ours, _, theirs in (entry.partition("=") for entry in given):
        if (index := found.get(theirs.strip().casefold())) is None:
            raise InputError(f"{flag} refers to '{theirs}', but the columns of {path} are {some(labels, 30)}.")
        name, unit = meaning(ours, words)
        new = ["-" if name and meaning(label, words)[0] == name else label for label in new]
        unit = unit or unit_in(labels[index], name)
        chosen[index] = f"{name}/{unit}" if name and unit else name or "-"
    return [chosen.get(index, label) for index, label in enumerate(new)]


def named(rows: Rows, labels: Sequence[str], words: Mapping[str, str], flag: str, *, any_unit: bool = False) -> Table:
    """Find the columns by their labels, and by what the user's `flag` says of them."""
    new = relabelled(rows.reading, rows.path, labels, words, flag)
    rivals: dict[str, list[Column]] = {}
    for index, (name, unit) in enumerate(meaning(label, words) for label in new):
        rivals.setdefault(name, []).append(Column(index, unit))
    rivals.pop("", None)

    def rank(name: str, column: Column) -> tuple[bool, bool]:
        # A full id such as NC.AAA..HH says more than the station's code beside it.
        full_id = name == "receiver" and re.match(r"\w*\.[A-Za-z0-9]+\.", rows[:1].words(column.index)[0]) is not None
        return full_id, plain(re.split(r"[(\[/]|_k?m$", new[column.index])[0]) not in _VAGUE

    columns = {}
    for name, found in rivals.items():
        first, *others = sorted(found, key=lambda column: rank(name, column), reverse=True)
        columns[name] = first
        label = labels[first.index] or str(first.index + 1)
        if others and rank(name, others[0]) == rank(name, first):
            both = f"'{label}' and '{labels[others[0].index]}' could both be the {name}"
            rows.reading.doubt(rows.path, [], f"{both}. Say which, as in {flag} '{name}={label}'.")
        if (known := units_of(name).values()) and first.unit and first.unit not in known and not any_unit:
            usual = next((word for word in words_in(first.unit) if word in known), next(iter(known))) or "deg"
            advice = (
                f"Convert the values; or if their unit is a known one, name it, as in {flag} '{name}/{usual}={label}'."
            )
            raise InputError(f"{rows.path}: '{first.unit}' in the column '{label}' is no unit that is known. {advice}")
    settled = {index for index, label in enumerate(new) if label != labels[index]}
    settled |= {column.index for name, found in rivals.items() for column in found if column != columns[name]}
    return Table(rows, columns, labels, flag, settled)
