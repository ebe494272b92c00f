"""The commands' cache of compiled programs. JAX neither repairs it nor, without a lock on every access, bounds it."""

import contextlib
import os
import warnings
from pathlib import Path
from typing import TextIO

MOST_BYTES = 10**9


def use_cache() -> None:
    """Keep compiled programs in our own folder, unless the user has named another."""
    import jax

    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxsolvers"
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
    if (chosen := jax.config.values["jax_compilation_cache_dir"]) is None:
        return
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if Path(chosen) == folder:  # Another folder may be shared with other programs.
        trim(folder, MOST_BYTES)
        _empty_on_trouble(folder)


def trim(folder: Path, most_bytes: int) -> None:
    """Delete the entries that have gone unused for longest, until the rest fit."""
    entries = []
    for path in folder.glob("*-cache"):
        with contextlib.suppress(OSError):  # Another command may be trimming too.
            status = path.stat()
            entries.append((max(status.st_atime, status.st_mtime), status.st_size, path))
    room = most_bytes
    for _, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            _delete(path)


def _empty_on_trouble(folder: Path) -> None:
    """JAX's compiler warns of an entry that it cannot read or write, and never replaces one that is there."""
    show = warnings.showwarning

    def empty_or_show(
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: TextIO | None = None,
        line: str | None = None,
    ) -> None:
        if Path(filename).match("jax/*/compiler.py"):
            for path in folder.glob("*-cache"):
                _delete(path)
        else:
            show(message, category, filename, lineno, file, line)

    warnings.filterwarnings("always", module=r"jax\.\w+\.compiler$")
    warnings.showwarning = empty_or_show


def _delete(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
