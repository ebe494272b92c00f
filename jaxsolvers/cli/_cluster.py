"""Running a command as several processes, of which only the first prints and writes."""

import contextlib
import os
import sys
from collections.abc import Iterator

from .._exceptions import ConvergenceError, InputError

_HEARTBEAT = 60  # Seconds of silence after which a process counts as lost.


@contextlib.contextmanager
def joined(distributed: bool, coordinator: str | None, processes: int | None, process: int | None) -> Iterator[None]:
    """Join the other processes, if there are any. Call it before JAX first runs anything."""
    given = [value is not None for value in (coordinator, processes, process)]
    if not distributed and not any(given):
        yield
        return
    if any(given) and not all(given):
        raise InputError(
            "--coordinator, --processes and --process go together. Under Slurm or MPI, pass --distributed."
        )
    if processes is not None and process is not None and not 0 <= process < processes:
        raise InputError(f"--process must be 0 to {processes - 1}, not {process}.")
    host, _, port = (coordinator or "host:1").rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"--coordinator must be HOST:PORT, not {coordinator!r}.")
    import jax

    # By default the coordinator listens on every interface, which a run on one machine has no need of.
    bound = coordinator if host in ("localhost", "127.0.0.1", "[::1]") else None
    try:
        jax.distributed.initialize(
            coordinator, processes, process, coordinator_bind_address=bound, heartbeat_timeout_seconds=_HEARTBEAT
        )
    except (ValueError, RuntimeError) as error:
        raise InputError(f"Cannot join the other processes: {str(error).splitlines()[0]}") from None
    me = jax.process_index()
    try:
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere if me else sys.stdout):
            yield
    except (InputError, ConvergenceError, OSError) as error:
        _leave(str(error))
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        # A lost connection has no class or code of its own, so JAX's words are passed on.
        cause = str(error).partition("\n")[0]
        advice = "If it has lost touch with another, start them all again to carry on from the checkpoint."
        _leave(f"process {me} has stopped. {advice} JAX says: {cause}")


def _leave(message: str) -> None:
    print(f"jaxsolvers: {message}", file=sys.stderr, flush=True)
    sys.stdout.flush()
    os._exit(2)  # A normal exit would wait five minutes for the others.
