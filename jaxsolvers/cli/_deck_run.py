"""A CloverLeaf deck's run, and the files that it writes."""

import json
import time
from pathlib import Path
from typing import Any

import jax
from matplotlib import pyplot as plt

from .. import formats, hydro, plot
from .._backend import device_name
from .._exceptions import ConvergenceError, InputError
from .._status import Status
from ..formats.internal import KNOWN_KINETIC_ENERGY

_SUMMARY, CHECKPOINT, _PICTURE, _INDEX = OUTPUTS = "summary.json", "checkpoint.npz", "fields.png", "clover.visit"
FIELDS = "clover.*.vtk"
_COLUMNS = "time", "volume", "mass", "density", "pressure", "internal_energy", "kinetic_energy", "total_energy"
_MAY_CHANGE = "end_time", "end_step", "summary_frequency", "visit_frequency", "test_problem"
TOLERANCE = 1e-5
_STEPS_BETWEEN_UPDATES = 50
_MOST_CELLS_AS_TEXT = 250_000


class DeckRun:
    """A deck's run so far, and what has been reported of it."""

    def __init__(self, deck: formats.Deck, options: dict[str, Any], checkpoint: Path | None) -> None:
        self.deck, self.options, self.failure = deck, options, ""
        # CloverLeaf always takes one step, and stops once the time plus 1e-16 is past the end.
        self.end_step, self.end_time = max(deck.end_step, 1), max(deck.end_time, 1e-16)
        self.setup = {key: repr(value) for key, value in vars(deck).items() if key not in _MAY_CHANGE}
        notes: Any
        if checkpoint is None:
            state = deck.initial_state()
            notes = {"setup": self.setup, "summaries": [], "files": [], "seconds": 0.0}
        else:
            state, notes = formats.read_checkpoint(checkpoint)
            if not isinstance(notes, dict) or "setup" not in notes:
                raise InputError(f"{checkpoint} was not written by this command.")
            if changed := [key for key, value in self.setup.items() if notes["setup"].get(key) != value]:
                raise InputError(f"{checkpoint} is from a deck with other {' and '.join(changed)}, so cannot resume.")
        self.summaries, self.files, self.seconds = notes["summaries"], notes["files"], notes["seconds"]
        self._arrive(hydro.Result(state, None, deck.scheme, Status()))
        print(f"{'step':>7}", *(f"{name.replace('_', ' '):>15}" for name in _COLUMNS))

    @property
    def over(self) -> bool:
        return bool(self.failure) or self.step >= self.end_step or self.time + 1e-16 > self.end_time

    @property
    def fraction(self) -> float:
        return max(self.step / self.end_step, self.time / self.end_time)

    def advance(self, folder: Path) -> None:
        """Take steps until there is something to report, and report it."""
        periods = _STEPS_BETWEEN_UPDATES, self.deck.summary_frequency, self.deck.visit_frequency
        steps = min(self.end_step - self.step, *(period - self.step % period for period in periods if period))
        start = time.perf_counter()
        result = self._run(steps)
        try:
            result.status.raise_if_failed()
        except ConvergenceError as error:
            self.failure = str(error)
            # A failed result is NaN, so the steps that went well are taken again. The last may have spoilt the gas.
            taken = int(result.state.step) - self.step
            shorter = (self._run(count) for count in range(taken, 0, -1))
            result = next((sound for sound in shorter if sound.status.ok), self.result)
        self._arrive(result)
        self.seconds += time.perf_counter() - start
        self.report(folder)

    def verdict(self) -> dict[str, Any] | None:
        """The outcome of the deck's built-in check, if it has one and has reached its end."""
        if self.deck.test_problem not in KNOWN_KINETIC_ENERGY or self.failure or not self.over:
            return None
        expected = KNOWN_KINETIC_ENERGY[self.deck.test_problem]
        error = abs(self._summary()["kinetic_energy"] / expected - 1)
        return {"expected": expected, "relative_error": error, "passed": error < TOLERANCE}

    def save(self, folder: Path) -> None:
        notes = {"setup": self.setup, "summaries": self.summaries, "files": self.files, "seconds": self.seconds}
        formats.write_checkpoint(self.result.state, folder / CHECKPOINT, notes=notes)
        report = {
            "format_version": 1,
            "device": device_name(self.options["devices"]),
            "backend": self.options["backend"],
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
        plot.show(self.result).savefig(folder / _PICTURE, dpi=120)
        plt.close()

    def _run(self, steps: int) -> hydro.Result:
        state, scheme = self.result.state, self.deck.scheme
        return hydro.run(state, scheme, steps=steps, end_time=self.end_time, throw=False, **self.options)

    def _arrive(self, result: hydro.Result) -> None:
        self.result, self.step, self.time = result, int(result.state.step), float(result.state.time)

    def _summary(self) -> dict[str, Any]:
        summary = jax.device_get(hydro.summarize(self.result.state, self.deck.scheme))
        return {name: value.item() for name, value in summary._asdict().items()}

    def report(self, folder: Path) -> None:
        """Print the summary and write the fields, if they are due."""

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
        state, scheme = self.result.state, self.deck.scheme
        cells = {"density": state.density, "energy": state.energy}
        cells |= {"pressure": scheme.eos(state.density, state.energy), "viscosity": hydro.viscosity(state, scheme)}
        points = {"x_vel": state.x_velocity, "y_vel": state.y_velocity}
        formats.write_vtk(
            state.grid.edges, path, points=points, cells=cells, binary=state.grid.size > _MOST_CELLS_AS_TEXT
        )
