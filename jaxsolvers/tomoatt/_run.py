"""The five modes of a run."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import jax

from .._exceptions import InputError
from ..formats.internal import Settings, read_settings
from ._descent import Descent
from ._lbfgs import QuasiNewton
from ._misfit import Misfit
from ._project import FORWARD, JOINT, LAYERED, RELOCATION, TOMOGRAPHY, Printer, load_project
from ._relocation import Relocation
from ._results import Results
from ._times import Solver

_PARTLY_HONOURED = {
    "debug.debug_mode": "has no effect: nothing is compared with an exact field.",
    "output_setting.verbose_output_level": "has no effect: no internal fields are written.",
    "output_setting.output_file_format": "is 1, so the model is read as text, but volumes are written as HDF5.",
}


def run(
    parameters: str | Path,
    out: str | Path | None = None,
    *,
    warn: Printer = warnings.warn,
    report: Printer = lambda line: None,
    devices: Sequence[jax.Device] | None = None,
) -> Path:
    """Run a TomoATT project, in any of its modes 0 to 4, and write TomoATT's output files.

    Args:
        parameters: TomoATT's YAML file. The files that it names are sought in the working directory, then beside it.
        out: A new or empty folder for the results. The default is the YAML's `output_dir`.
        warn: Called with each warning, such as the keys that had no effect.
        report: Called with a line of text for each iteration. Pass `print` to follow the run.
        devices: Spread the sources over these devices.

    Returns:
        The folder of the results.

    Raises:
        InputError: If a file or a key is wrong, or `out` already holds files.
        ConvergenceError: If a solve fails.
    """
    settings = read_settings(parameters)
    folder = Path(settings["output_setting.output_dir"] if out is None else out)
    # Some results are appended to, so an earlier run's would be mixed with this one's.
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} must be a new or an empty folder. Give another as out.")
    folder.mkdir(parents=True, exist_ok=True)
    run_settings(settings, folder, warn=warn, report=report, devices=devices)
    return folder


def run_settings(
    settings: Settings, folder: Path, *, warn: Printer, report: Printer, devices: Sequence[jax.Device] | None
) -> None:
    """Run a project and write its results to an empty folder. Each key that plays no part is named in a warning."""
    for note in settings.notes:
        warn(note)
    for key, problem in _PARTLY_HONOURED.items():
        if settings[key]:
            warn(f"{key} {problem}")
    mode = settings["run_mode"]
    if mode in (TOMOGRAPHY, JOINT) and settings["output_setting.output_source_field"]:
        warn("output_setting.output_source_field writes the time fields, but no adjoint fields.")
    with jax.enable_x64(True):
        solver = Solver(load_project(settings, warn), None if devices is None else tuple(devices))
        modes = {FORWARD: _forward, TOMOGRAPHY: _invert, RELOCATION: _relocate, JOINT: _joint, LAYERED: _invert}
        modes[mode](solver, Results(solver, folder, report))
    if unused := settings.unused():
        warn(f"These keys had no effect in this run: {', '.join(unused)}.")


def _forward(solver: Solver, results: Results) -> None:
    state = solver.project.start
    solved = solver.solve(state)
    results.predictions("forward", state, solved.times)
    results.model_volumes(0, state)
    results.time_fields(0, solved)


def _descent(solver: Solver, results: Results, total: int) -> Descent:
    project = solver.project
    quasi_newton = project.mode != LAYERED and project.settings["model_update.optim_method"] == 2
    return (QuasiNewton if quasi_newton else Descent)(solver, Misfit(project, "model_update"), results, total)


def _invert(solver: Solver, results: Results) -> None:
    steps = solver.project.settings["model_update.max_iterations"]
    descent = _descent(solver, results, steps)
    state = descent.advance(solver.project.start, None, steps)
    results.final_model(descent.done, state)


def _relocate(solver: Solver, results: Results) -> None:
    project = solver.project
    relocation = Relocation(solver, Misfit(project, "relocation"), results)
    last = project.settings["relocation.max_iterations"]
    solved = solver.solve(project.start)
    state = relocation.advance(project.start, solved, last + 1)
    results.predictions(f"reloc_{last:04d}", state, solver.reread(solved, state)[0], with_observed=True)
    results.time_fields(0, solved)


def _joint(solver: Solver, results: Results) -> None:
    project, settings = solver.project, solver.project.settings
    strategy = settings["inversion_strategy.inv_mode"]
    section, alternating = f"inversion_strategy.inv_mode_{strategy}", strategy == 0
    rounds = settings[f"{section}.max_loop"]
    steps, moves = (
        settings[f"{section}.{name}_N_iter"] if alternating else 1 for name in ("model_update", "relocation")
    )
    relocation = Relocation(solver, Misfit(project, "relocation"), results)
    descent, state = _descent(solver, results, rounds * steps), project.start
    for turn in range(rounds):
        solved = solver.solve(state)
        state = descent.advance(state, solved, steps)
        if alternating:
            solved = solver.solve(state)
        state = relocation.advance(state, solved, moves)
        if results.is_due("output_in_process_data", turn, rounds):
            # The last file must describe the final model, which a simultaneous round has not solved for.
            solved = solver.solve(state) if turn == rounds - 1 else solved
            name = f"inv_{descent.done:04d}_reloc_{relocation.done:04d}"
            results.predictions(name, state, solver.reread(solved, state)[0], with_observed=True)
    results.final_model(descent.done, state)
