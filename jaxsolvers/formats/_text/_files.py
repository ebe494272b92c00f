"""From a file's name to its lines. Gzip and workbooks are told by their suffix."""

import gzip
import io
import re
import zlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from ..._exceptions import InputError
from ..._memory import host_memory, require_memory
from ._workbook import sheet_as_csv

FilePath = str | PathLike[str]

MOST_BYTES = 4 * 10**9
MOST_UNPACKED_BYTES = 2 * 10**9
MOST_LINES = 40_000_000
LONGEST_LINE = 10_000
NOT_TEXT = "It is not UTF-8 text. If it is UTF-16, save it again as UTF-8; if a workbook, as .xlsx."


def suffix_of(path: FilePath) -> str:
    """In lower case, and without any `.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def read_bytes(path: FilePath) -> bytes:
    """What a file holds. A workbook, or one sheet of it as in `book.xlsx#Picks`, comes as CSV."""
    try:
        if book := re.fullmatch(r"(.*\.xls[xm])(?:#([^/]+))?", str(path), re.IGNORECASE):
            return sheet_as_csv(*book.groups()).encode()
        if Path(path).is_char_device():
            raise InputError(f"{path} is a device, not a file.")
        if Path(path).suffix.lower() != ".gz":
            _check_size(path, Path(path).stat().st_size)
            return Path(path).read_bytes()
        with gzip.open(path) as file:
            # A seek unpacks without keeping anything, and stops at the end.
            if (size := file.seek(MOST_UNPACKED_BYTES + 1)) > MOST_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to over {MOST_UNPACKED_BYTES / 1e9:g} GB, which is the limit.")
            _check_size(path, size)
            file.rewind()
            return file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _check_size(path: FilePath, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path} holds {size / 1e9:,.1f} GB and would need about {size * 8e-9:,.0f} GB of memory. "
            f"Files are limited to {MOST_BYTES / 1e9:g} GB."
        )
    require_memory(8 * size, host_memory(), f"Reading {path}")


def split_lines(path: FilePath, content: bytes) -> list[str]:
    """Of UTF-8. Bytes that are not UTF-8 become U+FFFD, so a stray accent in a comment is harmless."""
    if b"\0" in content:
        raise InputError(f"Cannot read {path}. {NOT_TEXT}")
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="replace").read()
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
    return split_lines(path, read_bytes(path))


def line_error(path: FilePath, line: int, problem: str) -> InputError:
    """The error for a problem on a line, which counts from 1."""
    return InputError(f"{path}, line {line}: {problem}")


def some(names: Sequence[object], most: int = 8) -> str:
    """The first few, for a message."""
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
