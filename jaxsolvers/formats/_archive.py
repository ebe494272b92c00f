"""Named arrays in a NumPy `.npz` file, and the version that each of our own formats carries."""

import numbers
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from .._exceptions import InputError
from ._text import FilePath


def check_version(path: FilePath, found: object, newest: int) -> None:
    if not isinstance(found, numbers.Integral) or int(found) > newest:
        raise InputError(f"{path} has format version {found}, but this jaxsolvers reads up to {newest}. Upgrade it.")


def write_archive(file: BinaryIO, version: int, arrays: Mapping[str, Any]) -> None:
    np.savez(file, format_version=version, **arrays)


def read_archive(file: BinaryIO, path: FilePath, newest: int, damaged: str) -> dict[str, np.ndarray]:
    """The arrays in the order of writing. `damaged` is the message for a file that is no such archive."""
    try:
        with np.lib.npyio.NpzFile(file) as archive:
            check_version(path, archive["format_version"].item(), newest)
            return {name: archive[name] for name in archive if name != "format_version"}
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile):
        raise InputError(damaged) from None
