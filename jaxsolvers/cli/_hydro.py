"""`jaxsolvers hydro`: run a CloverLeaf deck."""

import contextlib
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from .._exceptions import ConvergenceError, InputError
from ._options import Backend, Overwrite
from ._output import Output, warn
from ._runtime import configure_jax

_BYTES_PER_CELL = {"cpu": 500, "gpu": 200}
_BYTES_PER_WHOLE_CELL = 100  # Between runs of steps, one device may hold the last state and the next.


def hydro(
    deck: Annotated[Path, typer.Argument(help="A CloverLeaf input deck, such as clover.in.")],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint in that folder.")] = False,
    overwrite: Overwrite = False,
    save_every: Annotated[float, typer.Option(min=0, help="Seconds between checkpoints.")] = 300,
    backend: Backend = "auto",
    devices: Annotated[int, typer.Option(min=1, help="Split the mesh between this many of the machine's GPUs.")] = 1,
) -> None:
    """Run a CloverLeaf deck: compressible flow in a box."""
    configure_jax(backend, cores_as_devices=devices > 1)
    import jax
    from rich.console import Console
    from rich.progress import Progress

    from .._backend import choose_engine
    from ..formats import read_deck
    from ._deck_run import CHECKPOINT, FIELDS, OUTPUTS, TOLERANCE, DeckRun
    from ._hardware import announce

    jax.config.update("jax_enable_x64", True)
    if resume and overwrite:
        raise InputError("--resume goes on with a run, and --overwrite starts it again. Choose one.")
    if devices > jax.local_device_count():
        raise InputError(f"--devices asks for {devices}, but JAX finds {jax.local_device_count()} on this machine.")
    chosen = jax.local_devices()[:devices] if devices > 1 else None
    engine = choose_engine(cast(Any, backend), chosen, on_cpu="native")
    options = {"backend": engine, "devices": chosen}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            problem = read_deck(deck, max_cells=_room_for_cells(devices))
        finally:
            for warning in caught:
                warn(warning.message)

    announce(engine, chosen)
    output = Output(out, "hydro", [*OUTPUTS, FIELDS], [deck], overwrite)
    run = None
    if resume:
        output.recover()
        run = DeckRun(problem, options, out / CHECKPOINT)
        output.resume([*OUTPUTS, *run.files])
    display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty())
    with _stop_requests() as stop, display:
        bar = display.add_task("Running", total=1)
        while True:
            # Each round of this loop leaves a whole set of results, from which a killed run can be resumed.
            with output.staged() as folder:
                if run is None:
                    run = DeckRun(problem, options, None)
                    run.report(folder)
                deadline = time.monotonic() + save_every
                while not run.over:
                    run.advance(folder)
                    display.update(bar, completed=run.fraction, description=f"Step {run.step}")
                    if stop or time.monotonic() >= deadline:
                        break
                run.save(folder)
            if run.over or stop:
                break
    if run.failure:
        raise ConvergenceError(f"{run.failure} The last sound state is in {out}.")
    if not run.over:
        print(f"Stopped after step {run.step}. To go on, run the same deck with --resume.", file=sys.stderr)
        raise typer.Exit(128 + stop[0])
    print(f"Took {run.step} steps, to time {run.time:.7g}, in {run.seconds:.1f} s. The results are in {out}.")
    if verdict := run.verdict():
        print(
            f"Test problem {problem.test_problem} {'PASSED' if verdict['passed'] else 'FAILED'}: the kinetic energy "
            f"differs from {verdict['expected']} by {verdict['relative_error']:.1e} of it, and may by {TOLERANCE:g}."
        )
        if problem.test_problem == 3 and not verdict["passed"]:
            print("This flow is chaotic: noise the size of rounding moves its result by up to 3e-4.")
        raise typer.Exit(0 if verdict["passed"] else 1)


def _room_for_cells(devices: int) -> int:
    """How many cells fit in the devices' memory."""
    import jax

    from .._backend import device_memory

    if jax.default_backend() == "cpu":
        return device_memory() // _BYTES_PER_CELL["cpu"]
    return device_memory() // max(_BYTES_PER_CELL["gpu"] // devices, _BYTES_PER_WHOLE_CELL)


@contextlib.contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """A list that gains an entry on Ctrl-C, or when a batch system asks the job to end. A second request is obeyed."""
    requests: list[int] = []

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        requests.append(number)
        restore()

    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield requests
    finally:
        restore()
