"""A command's folder of results. It holds one whole run, and nothing else in it is ever lost.

Each run records its files there, with their digests. A later run removes only those, and only if they are unchanged.
"""

import contextlib
import dataclasses
import fnmatch
import hashlib
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .._exceptions import InputError

_RECORD_VERSION = 1

Record = dict[str, str]  # From a file's name to its digest.


@dataclasses.dataclass
class Output:
    """Where a run's results go.

    Attributes:
        folder: It need not exist.
        command: Runs of other commands in the same folder are left alone.
        patterns: The names of the files that the command can write, with wildcards.
        inputs: The files that the run reads. They are neither replaced nor removed.
        overwrite: Whether an earlier run may be replaced.
        unwritten: Those of `patterns` that this run is known not to write.
    """

    folder: Path
    command: str
    patterns: Sequence[str]
    inputs: Sequence[Path]
    overwrite: bool
    unwritten: Sequence[str] = ()
    _own: Record | None = None  # What this run has in the folder, once it has any.

    def resume(self, names: Iterable[str]) -> None:
        """Take the run in the folder for this one. `names` are its files, in case it kept no record."""
        present = set(names).intersection(self._matching(self.patterns))
        self._own = self._recorded() or {name: _digest(self.folder / name) for name in present}

    def recover(self) -> None:
        """Clear up after runs that were killed, which may have left their results half moved."""
        from ..formats.internal import clear_litter

        for folder in (self.folder.absolute().parent, self.folder):
            clear_litter(folder)

    @contextlib.contextmanager
    def staged(self) -> Iterator[Path]:
        """Yield a scratch folder, whose files move into the results if the block ends without an error.

        Enter it before the long work, so that a refusal comes at once. Enter it again to add to the same run.
        """
        from ..formats.internal import drafts_in, publish

        self.recover()
        self._refuse_to_replace(self._matching([name for name in self.patterns if name not in self.unwritten]))
        if self._own is None and not self.overwrite:
            self._refuse_to_mix(self._matching(self.patterns))
        # The nearest folder that exists is on the same disk, which makes the final moves atomic.
        anchor = next(filter(os.path.lexists, (self.folder.absolute(), *self.folder.absolute().parents)))
        if not anchor.is_dir():
            raise InputError(f"Cannot write to {self.folder}: {anchor} is not a folder.")
        with drafts_in(anchor) as drafts:
            yield drafts
            written = {path.name: _digest(path) for path in sorted(drafts.iterdir())}
            leaving, record = self._leaving(written), (self._own or {}) | written
            content = {"format_version": _RECORD_VERSION, "files": record}
            (drafts / self._record.name).write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
            # The record leaves last and arrives first, so that it covers whichever files are there.
            leaving += [self._record.name] * os.path.lexists(self._record)
            publish(drafts, self.folder, arriving=[self._record.name, *written], leaving=leaving)
        is_first, self._own = self._own is None, record
        if is_first and (others := self._not_inputs(self._matching(self.patterns) - record.keys())):
            more = f" and {len(others) - 1:,} more" * (len(others) > 1)
            warn(f"{self.folder} also holds {others[0]}{more}, which this run did not write and has left alone.")

    @property
    def _record(self) -> Path:
        return self.folder / f".jaxsolvers.{self.command}.json"

    def _recorded(self) -> Record:
        """A record that is missing or damaged claims nothing."""
        try:
            return dict(json.loads(self._record.read_bytes())["files"])
        except (OSError, ValueError, KeyError, TypeError):
            return {}

    def _leaving(self, written: Record) -> list[str]:
        """The files that make way for these. The folder is checked again, since a run takes time."""
        present, recorded = self._matching(["*"]), self._recorded()
        replaced = present & written.keys()
        self._refuse_to_replace(replaced)
        if self._own is not None and recorded and recorded != self._own:
            raise InputError(f"Another run has written to {self.folder} since this one did. Choose another --out.")
        if not self.overwrite:
            self._refuse_to_mix(replaced - (self._own or {}).keys())
        if self._own is not None or not self.overwrite:
            return sorted(replaced)
        stale = self._not_inputs((self._matching(self.patterns) & recorded.keys()) - replaced)
        return sorted(replaced) + [name for name in stale if _digest(self.folder / name) == recorded[name]]

    def _matching(self, patterns: Sequence[str]) -> set[str]:
        names = os.listdir(self.folder) if self.folder.is_dir() else []
        return {name for pattern in patterns for name in fnmatch.filter(names, pattern)}

    def _not_inputs(self, names: Iterable[str]) -> list[str]:
        return sorted(name for name in names if _same_file(self.folder / name, self.inputs) is None)

    def _refuse_to_replace(self, names: Iterable[str]) -> None:
        for name in sorted(names):
            refuse_input(self.folder / name, self.inputs, "Choose another --out.")
            if (self.folder / name).is_dir():
                raise InputError(f"{self.folder / name} is a folder, and this run writes a file of that name.")

    def _refuse_to_mix(self, names: Iterable[str]) -> None:
        if taken := self._not_inputs(names):
            begun = self._own is not None
            advice = "Move it away, and resume this run." if begun else "Choose another --out, or pass --overwrite."
            raise InputError(f"{self.folder} already holds {taken[0]}. {advice}")


def refuse_input(path: Path, inputs: Sequence[Path], advice: str) -> None:
    """Refuse to write to `path` if it is one of the inputs, by any name."""
    if (source := _same_file(path, inputs)) is not None:
        raise InputError(f"Writing {path} would replace {source}, which is an input. {advice}")


def warn(message: object) -> None:
    print(f"jaxsolvers: warning: {message}", file=sys.stderr)


def _same_file(path: Path, others: Sequence[Path]) -> Path | None:
    return next((other for other in others if path.exists() and other.exists() and path.samefile(other)), None)


def _digest(path: Path) -> str:
    """Empty for anything but a plain file."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
