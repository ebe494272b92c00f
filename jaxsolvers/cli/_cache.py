"""The commands' cache of compiled programs. JAX neither repairs it nor, without a lock on every access, bounds it."""

import contextlib
import glob
import os
import re
import warnings
from pathlib import Path
from typing import Any

MOST_BYTES = 10**9
_UNREADABLE = "Error reading persistent compilation cache entry for '(.+?)'"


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
    _repair_on_reading(Path(chosen))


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


def _repair_on_reading(folder: Path) -> None:
    """JAX warns of a damaged entry and compiles the program afresh, but stores it only if the entry is gone."""
    show = warnings.showwarning

    def repair_or_show(message: Warning | str, *details: Any, **named: Any) -> None:
        if damaged := re.match(_UNREADABLE, str(message)):
            # The warning names the function, and not which of its compilations it was.
            for path in folder.glob(f"{glob.escape(damaged[1])}-*-cache"):
                _delete(path)
        else:
            show(message, *details, **named)

    warnings.filterwarnings("always", _UNREADABLE)
    warnings.showwarning = repair_or_show


def _delete(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
