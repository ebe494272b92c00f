"""What every reader of a text file needs."""

from os import PathLike
from pathlib import Path

from .._exceptions import InputError

FilePath = str | PathLike[str]


def read_lines(path: FilePath) -> list[str]:
    """The lines of a UTF-8 file. Bytes that are not UTF-8 become U+FFFD, so a stray accent in a comment is harmless."""
    try:
        return Path(path).read_text(encoding="utf-8-sig", errors="replace").split("\n")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def line_error(path: FilePath, line: int, problem: str) -> InputError:
    """The error for a problem on a line, which counts from 1."""
    return InputError(f"{path}, line {line}: {problem}")
