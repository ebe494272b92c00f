"""Running an inversion for a command: its progress bar, its checkpoints and its files."""

import functools
import json
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import xarray as xr
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from .. import formats, tomography
from .._backend import choose_engine
from ..formats.internal import write_csv
from ..tomography.internal import discard, leads, stages_in
from ._hardware import announce
from ._output import Output
from ._report import report
from ._runtime import devices_for_sources

_FILES = "model.nc", "residuals.csv", "report.html", "summary.json"
_TABLES = "catalogue", "station_delays", "layers"


def output_for(command: str, out: Path, inputs: Sequence[Path], overwrite: bool, **tables: bool) -> Output:
    """The flags say which of the optional files the run may write."""
    optional = {name: f"{name}.csv" for name in _TABLES} | {"maps": "maps.nc"}
    unwritten = [file for name, file in optional.items() if not tables.get(name)]
    return Output(out, command, [*_FILES, *optional.values()], inputs, overwrite, unwritten)


def run(
    survey: Callable[[], tuple[formats.Picks, xr.DataArray | None]],
    title: str,
    output: Output,
    options: dict[str, Any],
) -> None:
    """`survey` gives the picks, and the true model if it is known."""
    matplotlib.use("agg")
    console = Console(markup=False, highlight=False, soft_wrap=True)
    out, checkpoint = output.folder, _checkpoint_for(output.folder)
    devices = devices_for_sources()
    resumes = output.command == "invert"
    fit = functools.partial(tomography.invert, checkpoint=checkpoint) if resumes else tomography.relocate
    if not leads(devices):
        with warnings.catch_warnings(action="ignore"):
            fit(survey()[0], devices=devices, **options)
        return
    if resumes and stages_in(checkpoint):
        console.print(f"Carrying on from {checkpoint}.")
    with output.staged() as folder:
        announce(choose_engine(options.get("backend", "auto"), devices, on_cpu="native"), devices)
        picks, truth = survey()
        columns = TextColumn("{task.description:20}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        with Progress(*columns, console=console) as bar, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="jaxsolvers")  # The summary repeats them.
            progress = _shown_on(bar)
            result = fit(picks, progress=progress, devices=devices, **options)
            _finish_stage(bar)
        _write(result, folder, title, truth)
    if resumes:
        discard(checkpoint)

    summary, unit = result.summary, picks.time_unit
    for name in ("start", "final", "held_back"):
        if (misfit := summary[name])["picks"]:
            label = name.replace("_", " ").capitalize() + ":"
            console.print(f"{label:11}RMS {misfit['rms']:.3g} {unit}, median size {misfit['median_abs']:.3g} {unit}")
    for warning in summary["warnings"]:
        console.print(f"Warning: {warning}", style="yellow")
    console.print(f"Open {out / 'report.html'}")


def print_problems(found: formats.Report) -> None:
    for problem in found.problems:
        first = f"line {problem.lines[0]}" if problem.lines else "throughout"
        more = f" and {len(problem.lines) - 1:,} more" * (len(problem.lines) > 1)
        advice = f" {problem.message[0].upper()}{problem.message[1:]}" * problem.kind.startswith("likely")
        print(f"{problem.title}: {Path(problem.file).name}, {first}{more}.{advice}")
    if found.problems:
        print("`jaxsolvers check` tells more.")


def _checkpoint_for(out: Path) -> Path:
    """A new folder must not appear until the result is whole, so its checkpoint goes beside it, and stays there."""
    beside = out.parent / f"{out.name}.checkpoint"
    return out / ".checkpoint" if out.is_dir() and not stages_in(beside) else beside


def _finish_stage(bar: Progress) -> None:
    """A stage that converges early fills its bar."""
    for task in bar.tasks[-1:]:
        bar.update(task.id, total=max(task.completed, 1), completed=max(task.completed, 1))


def _shown_on(bar: Progress) -> Callable[[tomography.Progress], None]:
    def show(event: tomography.Progress) -> None:
        if event.message:
            bar.console.print(event.message)
            return
        if not bar.tasks or bar.tasks[-1].description != event.stage:
            _finish_stage(bar)
            bar.add_task(event.stage, total=event.steps or 1)
        bar.update(bar.tasks[-1].id, completed=event.step, total=event.steps or 1)

    return show


def _write(result: tomography.Result, folder: Path, title: str, truth: xr.DataArray | None) -> None:
    model = result.to_xarray()
    if truth is not None:
        model["true_velocity"] = truth.interp_like(model)
    formats.write_model(model, folder / "model.nc")
    if result.maps is not None:
        formats.write_model(result.maps, folder / "maps.nc")
    for name in ("residuals", *_TABLES):
        if (table := getattr(result, name)) is not None:
            write_csv(table, folder / f"{name}.csv", digits=9)
    (folder / "summary.json").write_text(json.dumps(result.summary, indent=2) + "\n")
    (folder / "report.html").write_text(report(result, title, truth), encoding="utf-8")
