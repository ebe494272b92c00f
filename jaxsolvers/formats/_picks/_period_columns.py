"""The header of a table that has a column for each period."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .._names import SECONDS, meaning, plain
from .._text import Header, is_number, labels_between_spaces, separator_of, with_units
from ._columns import MEASURES, SURFACE_COLUMNS

_LINES_SEARCHED = 60
_MOST_OTHER_COLUMNS = 20
_NUMBER = r"\d+(?:[.,]\d+)?"
_LIST = re.compile(r"[#%\s\",;]*(periods?|frequenc(?:y|ies))\b\D{0,20}(\d[\d\s.,;\"]*)(?:s|hz)?\W*", re.IGNORECASE)
_LABEL = re.compile(rf"(\D*?)({_NUMBER})[\s_]*(s|sec|ms|hz)?[)\]]?[\s_]*(?:[(\[/](\D+?)[)\]]?)?", re.IGNORECASE)


class Measure(NamedTuple):
    """A column of times or of velocities. What is empty or None is told by something else."""

    index: int  # type: ignore[assignment]
    quantity: str = ""
    unit: str = ""
    kind: str = ""
    period: float | None = None


def as_measure(index: int, name: str, unit: str, period: float | None = None) -> Measure:
    """From our name for a column, such as `group_velocity`."""
    kind, _, quantity = name.rpartition("_")
    return Measure(index, quantity, unit, kind, period)


def period_columns(labels: Sequence[str]) -> list[Measure]:
    """Those labelled as `10`, `10 s`, `0.1 Hz`, `tt_10s` or `c10 (km/s)`, if the table has no other times."""
    names = [meaning(label, SURFACE_COLUMNS)[0] for label in labels]
    measures = [measure for index, label in enumerate(labels) if (measure := _of_label(index, label))]
    others = {name for index, name in enumerate(names) if index not in {measure.index for measure in measures}}
    # Columns such as t1 and t2 only count something.
    are_counted = all(x.period == count and labels[x.index][-1].isdigit() for count, x in enumerate(measures, 1))
    return (
        []
        if len(measures) < 2 or are_counted or others & {"time", "period", *MEASURES}
        else sorted(measures, key=lambda x: x.period or 0)
    )


def _of_label(index: int, label: str) -> Measure | None:
    if not (found := _LABEL.fullmatch(label)):
        return None
    prefix, number, scale, unit = found.groups("")
    prefix = re.sub(r"(\bat|[@=(\[])\s*$", "", prefix).strip()
    value = float(number.replace(",", "."))
    if plain(prefix) in ("", "t", "period", "f"):  # T is a period as often as a time.
        prefix = "velocity" if "/" in unit else "time" if unit else ""
    name, unit = meaning(f"{prefix} ({unit})", SURFACE_COLUMNS)
    if value == 0 or (prefix and name not in ("time", *MEASURES)):
        return None
    return as_measure(index, name, unit, 1 / value if scale.lower() == "hz" else value * SECONDS.get(scale.lower(), 1))


def find_period_header(lines: Sequence[str]) -> Header | None:
    """The periods are in the labels, or are listed on a line above them. Then each label is given its own."""
    listed: list[str] = []
    above = 0  # How many labels the line above has, if any is known.
    for number, line in enumerate(lines[:_LINES_SEARCHED], 1):
        if found := _LIST.fullmatch(line):
            scale = "Hz" if found[1].lower().startswith("f") else "s"
            mark = "[.,]" if "." not in found[2] and re.search(r"\d[\s;]+\d", found[2]) else r"\."
            listed = [f"{value} {scale}" for value in re.findall(rf"\d+(?:{mark}\d+)?", found[2])]
            continue
        labels = _labels(line)
        is_comment = line.lstrip().startswith(("#", "%"))
        if not is_comment and labels and (is_number(labels[0]) or len(labels) == above > 2):
            return None  # The rows have begun, whose stations may be called STA1 and STA2.
        above = 0 if is_comment or not _names(labels) - {""} else len(labels)
        if not {"source", "receiver"} <= {name.removeprefix("other_").partition("_")[0] for name in _names(labels)}:
            continue
        if len(listed) > 1 and "period" not in _names(labels) and not period_columns(labels):
            first = next((k for k, x in enumerate(labels) if _names([x]) & {"time", *MEASURES}), len(labels))
            labels = labels[:first] + [f"{''.join(labels[first : first + 1])} {period}".strip() for period in listed]
        if period_columns(labels):
            below = "".join(lines[number : number + 1])
            has_tabs = below.count("\t") == len(labels) - 1  # A cell may then be empty.
            return with_units(Header(number, "\t" if has_tabs else separator_of(lines[number:]), labels), below)
        if not is_comment:
            break
    return None


def _names(labels: Sequence[str]) -> set[str]:
    return {meaning(label, SURFACE_COLUMNS)[0] for label in labels[:_MOST_OTHER_COLUMNS]}


def _labels(line: str) -> list[str]:
    if not re.search("[A-Za-z]", line):
        return []
    text = re.sub(r'^\s*"?[#%]+[\s,;]*', "", line).strip(" ").replace('"', "")
    marks = [mark for mark in "\t;|," if mark in re.sub(r"(?<= \d),(?=\d)|(?<= \d\d),(?=\d)", "", text)]
    labels = text.rstrip(f" {marks[0]}").split(marks[0]) if marks else labels_between_spaces(text)
    return [label.strip() for label in labels if label.strip() not in ("...", "…")]
