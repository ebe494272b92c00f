"""One reading of a user's files: what the user has said about them, and what turns out to be wrong."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from ._files import FilePath, some


@dataclasses.dataclass(frozen=True)
class Finding:
    """Something that is wrong with a file, or likely to be.

    Attributes:
        kind: A few words that stay the same for every problem of its kind.
        message: What is wrong, and how to mend it.
        file: Where.
        lines: All that it concerns, from 1. It is empty if the problem is with the whole file.
    """

    kind: str
    message: str
    file: str = ""
    lines: tuple[int, ...] = dataclasses.field(default=(), repr=False)

    @property
    def title(self) -> str:
        """The kind, to start a sentence."""
        return self.kind[0].upper() + self.kind[1:]

    def __str__(self) -> str:
        lines = f"line{'s' * (len(self.lines) > 1)} {some(self.lines)}" if self.lines else ""
        place = ", ".join(filter(None, [self.file, lines]))
        return f"{place}: {self.message}" if place else self.message


@dataclasses.dataclass
class Reading:
    """A `tolerant` one notes each bad value or doubt and carries on, so that one pass can list them all."""

    day_first: bool | None = None
    tolerant: bool = False
    columns: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # By the flag that gave them.
    surface: dict[str, str | float] = dataclasses.field(default_factory=dict)  # This file's wave, kind and period.
    phase_codes: dict[int, str] = dataclasses.field(default_factory=dict)  # For rayinvr's.
    associator: str = ""  # GaMMA or PyOcto, if the picks are theirs.
    unnamed_events: int = 0  # How many have been given a number, in all the files so far.
    layouts: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)  # By file and label: how it was read.
    notes: list[str] = dataclasses.field(default_factory=list)
    findings: list[Finding] = dataclasses.field(default_factory=list)

    def explain(self, path: FilePath, layout: Mapping[str, str]) -> None:
        self.layouts.setdefault(str(path), {}).update(layout)

    def explain_fields(self, path: FilePath, kind: str, meanings: Iterable[str]) -> None:
        """For a format whose fields have their places. An empty meaning is that of a field that is not read."""
        self.explain(path, {f"{kind} {k}": meaning for k, meaning in enumerate(meanings, 1) if meaning})

    def complain(self, path: FilePath, lines: Iterable[int], message: str, kind: str = "bad value") -> None:
        finding = Finding(kind, message, str(path), tuple(map(int, lines)))
        if not self.tolerant:
            others = f" The same goes for {len(finding.lines) - 1:,} more." * (len(finding.lines) > 1)
            raise InputError(f"{dataclasses.replace(finding, lines=finding.lines[:1])}{others}")
        self.findings.append(finding)

    def doubt(self, path: FilePath, lines: Iterable[int], message: str) -> None:
        """The file could mean two things. The message names the option that settles it."""
        self.complain(path, lines, message, "ambiguous layout")


def entries(columns: str | Sequence[str]) -> list[str]:
    """What a flag such as `--columns` says, one column at a time."""
    return [entry.strip() for entry in (columns.split(",") if isinstance(columns, str) and columns else columns)]


def findings_at(rows: pd.DataFrame, kind: str, message: str, picks: pd.DataFrame | None = None) -> Iterator[Finding]:
    """One for each file that these rows come from. Rows that name no file are from that of the `picks`."""
    rows = rows.reindex(columns=["file", "line"]).fillna({"line": 0})
    files = rows["file"].astype(object).fillna("" if picks is None else picks["file"].iloc[0])
    for file, lines in rows["line"].groupby(files, sort=False):
        yield Finding(kind, message, str(file), tuple(np.unique(lines[lines > 0]).astype(int).tolist()))
