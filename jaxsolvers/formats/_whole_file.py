"""A file that appears whole or not at all."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .._exceptions import InputError
from ._text import FilePath


@contextlib.contextmanager
def whole_file(path: FilePath, *, overwrite: bool) -> Iterator[Path]:
    """Yield a draft to write, which becomes `path` if the block ends without an error."""
    path = Path(path)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Choose another name, or pass --overwrite (overwrite=True).")
    try:
        with tempfile.TemporaryDirectory(prefix=".jaxsolvers-", dir=path.parent) as scratch:
            yield Path(scratch, path.name)
            Path(scratch, path.name).replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
