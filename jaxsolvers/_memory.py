"""How much of the host's memory this process can have. It needs no JAX, so readers of files can ask too."""

import psutil

from ._exceptions import InputError


def host_memory() -> int:
    """In bytes: all of the machine's, or what is left under `ulimit -v` or `ulimit -d`."""
    process, room = psutil.Process(), psutil.virtual_memory().total
    if psutil.LINUX:  # Other systems do not hold a process to these limits.
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room = min(room, max(limit - taken, 0))
    return room


def require_memory(needed: float, room: int, what: str, advice: str = "") -> None:
    """Refuse a job of this many bytes that would not fit, before the system kills the program for it."""
    if needed > room:
        message = f"{what} would need about {_gigabytes(needed)} GB, and there are {_gigabytes(room)}. {advice}"
        raise InputError(message.strip())


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.0f}" if size >= 1e10 else f"{size / 1e9:.1f}"
