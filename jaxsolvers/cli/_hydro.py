"""`jaxsolvers hydro`: run a CloverLeaf deck."""

import contextlib
import json
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._exceptions import ConvergenceError, InputError
from ._output import staged_folder
from ._runtime import configure_jax

if TYPE_CHECKING:
    from ..formats import Deck

_SUMMARY, _CHECKPOINT, _PICTURE, _INDEX = _OUTPUTS = "summary.json", "checkpoint.npz", "fields.png", "clover.visit"
_COLUMNS = "time", "volume", "mass", "density", "pressure", "internal_energy", "kinetic_energy", "total_energy"
_MAY_CHANGE = "end_time", "end_step", "summary_frequency", "visit_frequency", "test_problem"
_TOLERANCE = 1e-5
_STEPS_BETWEEN_UPDATES = 50
_MOST_CELLS_AS_TEXT = 250_000
_BYTES_PER_CELL = {"cpu": 500, "gpu": 200}
_BYTES_PER_WHOLE_CELL = 100  # Between runs of steps, one device may hold the last state and the next.


def hydro(
    deck: Annotated[Path, typer.Argument(help="A CloverLeaf input deck, such as clover.in.")],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint in that folder.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result in that folder.")] = False,
    save_every: Annotated[float, typer.Option(min=0, help="Seconds between checkpoints.")] = 300,
    backend: Annotated[str, typer.Option(help="auto, xla or pallas.")] = "auto",
    devices: Annotated[int, typer.Option(min=1, help="Split the mesh between this many of the machine's GPUs.")] = 1,
) -> None:
    """Run a CloverLeaf deck: compressible flow in a box."""
    configure_jax(cores_as_devices=devices > 1)
    import jax
    from rich.console import Console
    from rich.progress import Progress

    from ..formats import read_deck

    jax.config.update("jax_enable_x64", True)
    if resume and overwrite:
        raise InputError("--resume goes on with a run, and --overwrite starts it again. Choose one.")
    if devices > jax.local_device_count():
        raise InputError(f"--devices asks for {devices}, but JAX finds {jax.local_device_count()} on this machine.")
    options = {"backend": backend, "devices": jax.local_devices()[:devices] if devices > 1 else None}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            problem = read_deck(deck, max_cells=_room_for_cells(devices))
        finally:
            for warning in caught:
                print(f"jaxsolvers: warning: {warning.message}", file=sys.stderr)

    run = None
    display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty())
    with _stop_requests() as stop, display:
        bar = display.add_task("Running", total=1)
        while run is None or not (run.over or stop):
            # Each round of this loop leaves a whole set of results, from which a killed run can be resumed.
            with staged_folder(out, _OUTPUTS, overwrite=overwrite or resume or run is not None) as folder:
                run = run or _Run(problem, options, folder, out / _CHECKPOINT if resume else None)
                deadline = time.monotonic() + save_every
                while not run.over:
                    run.advance(folder)
                    display.update(bar, completed=run.fraction, description=f"Step {run.step}")
                    if stop or time.monotonic() >= deadline:
                        break
                run.save(folder)
    if run.failure:
        raise ConvergenceError(f"{run.failure} The state before that step is in {out}.")
    if not run.over:
        print(f"Stopped after step {run.step}. To go on, run the same deck with --resume.", file=sys.stderr)
        raise typer.Exit(128 + stop[0])
    print(f"Took {run.step} steps, to time {run.time:.7g}, in {run.seconds:.1f} s. The results are in {out}.")
    if verdict := run.verdict():
        print(
            f"Test problem {problem.test_problem} {'PASSED' if verdict['passed'] else 'FAILED'}: the kinetic energy "
            f"differs from {verdict['expected']} by {verdict['relative_error']:.1e} of it, and may by {_TOLERANCE:g}."
        )
        if problem.test_problem == 3 and not verdict["passed"]:
            print("This flow is chaotic: noise the size of rounding moves its result by up to 3e-4.")
        raise typer.Exit(0 if verdict["passed"] else 1)


class _Run:
    """A deck's run so far, and what has been reported of it."""

    def __init__(self, deck: "Deck", options: dict[str, Any], folder: Path, checkpoint: Path | None) -> None:
        from .._status import Status
        from ..formats import read_checkpoint
        from ..hydro import Result

        self.deck, self.options, self.failure = deck, options, ""
        # CloverLeaf always takes one step, and stops once the time plus 1e-16 is past the end.
        self.end_step, self.end_time = max(deck.end_step, 1), max(deck.end_time, 1e-16)
        self.setup = {key: repr(value) for key, value in vars(deck).items() if key not in _MAY_CHANGE}
        notes: Any
        if checkpoint is None:
            state, notes = deck.initial_state(), {"setup": self.setup, "summaries": [], "files": [], "seconds": 0.0}
        else:
            state, notes = read_checkpoint(checkpoint)
            if not isinstance(notes, dict) or "setup" not in notes:
                raise InputError(f"{checkpoint} was not written by this command.")
            if changed := [key for key, value in self.setup.items() if notes["setup"].get(key) != value]:
                raise InputError(f"{checkpoint} is from a deck with other {' and '.join(changed)}, so cannot resume.")
        self.summaries, self.files, self.seconds = notes["summaries"], notes["files"], notes["seconds"]
        self._arrive(Result(state, None, deck.scheme, Status()))
        print(f"{'step':>7}", *(f"{name.replace('_', ' '):>15}" for name in _COLUMNS))
        if checkpoint is None:
            self._report(folder)

    @property
    def over(self) -> bool:
        return bool(self.failure) or self.step >= self.end_step or self.time + 1e-16 > self.end_time

    @property
    def fraction(self) -> float:
        return max(self.step / self.end_step, self.time / self.end_time)

    def advance(self, folder: Path) -> None:
        """Take steps until there is something to report, and report it."""
        from ..hydro import run

        periods = _STEPS_BETWEEN_UPDATES, self.deck.summary_frequency, self.deck.visit_frequency
        steps = min(self.end_step - self.step, *(period - self.step % period for period in periods if period))
        start = time.perf_counter()
        self._arrive(
            run(self.result.state, self.deck.scheme, steps=steps, end_time=self.end_time, throw=False, **self.options)
        )
        self.seconds += time.perf_counter() - start
        try:
            self.result.status.raise_if_failed()
        except ConvergenceError as error:
            self.failure = str(error)
        self._report(folder)

    def verdict(self) -> dict[str, Any] | None:
        """The outcome of the deck's built-in check, if it has one and has reached its end."""
        from ..formats._cloverleaf import KNOWN_KINETIC_ENERGY

        if self.deck.test_problem not in KNOWN_KINETIC_ENERGY or self.failure or not self.over:
            return None
        expected = KNOWN_KINETIC_ENERGY[self.deck.test_problem]
        error = abs(self._summary()["kinetic_energy"] / expected - 1)
        return {"expected": expected, "relative_error": error, "passed": error < _TOLERANCE}

    def save(self, folder: Path) -> None:
        from matplotlib import pyplot as plt

        from ..formats import write_checkpoint
        from ..plot import show

        notes = {"setup": self.setup, "summaries": self.summaries, "files": self.files, "seconds": self.seconds}
        write_checkpoint(folder / _CHECKPOINT, self.result.state, notes)
        report = {
            "format_version": 1,
            "steps": self.step,
            "finished": self.over and not self.failure,
            "failure": self.failure or None,
            "seconds": self.seconds,
            "check": self.verdict(),
            "final": self._summary(),
            "summaries": self.summaries,
        }
        (folder / _SUMMARY).write_text(json.dumps(report, indent=1) + "\n")
        (folder / _INDEX).write_text("".join(f"{line}\n" for line in ("!NBLOCKS 1", *self.files)))
        plt.switch_backend("agg")
        show(self.result).savefig(folder / _PICTURE, dpi=120)
        plt.close()

    def _arrive(self, result: Any) -> None:
        self.result, self.step, self.time = result, int(result.state.step), float(result.state.time)

    def _summary(self) -> dict[str, Any]:
        import jax

        from ..hydro import summarize

        return {name: value.item() for name, value in jax.device_get(summarize(self.result.state))._asdict().items()}

    def _report(self, folder: Path) -> None:
        def due(period: int) -> bool:
            return self.over or (period > 0 and self.step % period == 0)

        if not self.summaries or (due(self.deck.summary_frequency) and self.summaries[-1]["step"] != self.step):
            self.summaries.append(summary := self._summary())
            print(f"{self.step:7d}", *(f"{summary[name]:15.8e}" for name in _COLUMNS), flush=True)
        name = f"clover.00000.00001.{self.step:05d}.vtk"
        if due(self.deck.visit_frequency) and name not in self.files:
            self._write_fields(folder / name)
            self.files.append(name)

    def _write_fields(self, path: Path) -> None:
        from ..formats import write_vtk
        from ..hydro import viscosity

        state, scheme = self.result.state, self.deck.scheme
        cells = {"density": state.density, "energy": state.energy}
        cells |= {"pressure": scheme.eos(state.density, state.energy), "viscosity": viscosity(state, scheme)}
        points = {"x_vel": state.x_velocity, "y_vel": state.y_velocity}
        write_vtk(path, state.grid.edges, points=points, cells=cells, binary=state.grid.size > _MOST_CELLS_AS_TEXT)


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

    def note(number: int, _: Any) -> None:
        requests.append(number)
        restore()

    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield requests
    finally:
        restore()
