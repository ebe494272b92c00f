"""What every reader of a text file needs."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from ..._exceptions import InputError
from ..._memory import host_memory, require_memory

FilePath = str | PathLike[str]

MOST_BYTES = 4 * 10**9
MOST_LINES = 40_000_000
LONGEST_LINE = 10_000


def read_text(path: FilePath) -> str:
    """A UTF-8 file. Bytes that are not UTF-8 become U+FFFD, so a stray accent in a comment is harmless."""
    try:
        size = Path(path).stat().st_size
        if size > MOST_BYTES:
            raise InputError(
                f"{path} holds {size / 1e9:,.1f} GB and would need about {size * 8e-9:,.0f} GB of memory. "
                f"Files are limited to {MOST_BYTES / 1e9:g} GB."
            )
        require_memory(8 * size, host_memory(), f"Reading {path}")
        if Path(path).is_char_device():
            raise InputError(f"{path} is a device, not a file.")
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. If it is UTF-16 or a workbook, save it again as UTF-8 text.")
    return text


def split_lines(path: FilePath, text: str) -> list[str]:
    if (count := text.count("\n")) > MOST_LINES:
        raise InputError(
            f"{path} has {count:,} lines and would need about {count * 5e-7:,.0f} GB of memory. "
            f"Files are limited to {MOST_LINES:,} lines."
        )
    lines = text.split("\n")
    if (longest := max(map(len, lines))) > LONGEST_LINE:
        number = list(map(len, lines)).index(longest) + 1
        raise line_error(path, number, f"it has {longest:,} characters, and lines are limited to {LONGEST_LINE:,}.")
    return lines


def read_lines(path: FilePath) -> list[str]:
    return split_lines(path, read_text(path))


def line_error(path: FilePath, line: int, problem: str) -> InputError:
    """The error for a problem on a line, which counts from 1."""
    return InputError(f"{path}, line {line}: {problem}")


def some(names: Sequence[Any], most: int = 8) -> str:
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
