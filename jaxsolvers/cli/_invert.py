"""`jaxsolvers invert` and `jaxsolvers demo`."""

import itertools
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from .._exceptions import InputError
from ._cluster import joined
from ._options import (
    Backend,
    Columns,
    DayFirst,
    Differential,
    Domain,
    EventColumns,
    Events,
    Format,
    ModelColumns,
    Overwrite,
    PicksFiles,
    StationColumns,
    Stations,
    given_files,
    option,
    reading,
)
from ._runtime import configure_jax

_GRID, _FIT, _QUAKES, _SELECT, _TESTS = "Grid and start", "Fit", "Earthquakes", "Selection", "Resolution"
_MANY = "Several processes"

Pair = tuple[float, float] | None


def invert(
    picks: PicksFiles,
    out: Annotated[Path, Option(help="The folder for model.nc, residuals.csv, report.html and summary.json.")],
    overwrite: Overwrite = False,
    stations: Stations = None,
    events: Events = None,
    differential: Differential = None,
    format: Format = None,
    columns: Columns = None,
    station_columns: StationColumns = None,
    event_columns: EventColumns = None,
    day_first: DayFirst = None,
    model: Annotated[Path | None, option(_GRID, "The start: a table, .tvel, .nd, MOD, NetCDF or HDF5.")] = None,
    model_columns: ModelColumns = None,
    domain: Domain = None,
    spacing: Annotated[float | None, option(_GRID, "Of an even grid, in the picks' unit of length.")] = None,
    vertical_spacing: Annotated[float | None, option(_GRID, "Needs --spacing.")] = None,
    depth: Annotated[float | None, option(_GRID, "Of the grid's floor.")] = None,
    bounds: Annotated[Pair, option(_GRID, "On the velocity.", metavar="LOW HIGH")] = None,
    order: Annotated[int | None, option(_GRID, "Of the travel times: 1 or 2.")] = None,
    smoothing: Annotated[float | None, option(_FIT, "The weight of the prior. Larger is smoother.")] = None,
    error: Annotated[float | None, option(_FIT, "The standard error of picks that have none.")] = None,
    class_error: Annotated[
        list[str] | None, option(_FIT, "That of a class, as in S=0.1 or 'P lags=0.002'. Repeat for more.")
    ] = None,
    width: Annotated[list[float] | None, option(_FIT, "A size of the model's features. Repeat for more.")] = None,
    inversion_grid: Annotated[Pair, option(_FIT, "Use staggered grids of this spacing.", metavar="WIDE TALL")] = None,
    layered: Annotated[bool, option(_FIT, "Invert for a 1-D model.", "--layered")] = False,
    depth_taper: Annotated[Pair, option(_FIT, "Hold the shallow model fixed.", metavar="FIXED FREE")] = None,
    anisotropy: Annotated[bool, option(_FIT, "Invert for azimuthal anisotropy too.", "--anisotropy")] = False,
    station_delays: Annotated[bool | None, option(_FIT, "Invert for each receiver's delay, as by default.")] = None,
    optimizer: Annotated[str, option(_FIT, "gauss-newton (default) or lbfgs.")] = "gauss-newton",
    steps: Annotated[int | None, option(_FIT, "The most gradients in each round.")] = None,
    seed: Annotated[int, option(_FIT, "For the split of the picks.")] = 0,
    backend: Backend = "auto",
    sources: Annotated[str | None, option(_QUAKES, "shots or events, if the file does not say.")] = None,
    relocate: Annotated[bool | None, option(_QUAKES, "By default, events move as far as the picks call for.")] = None,
    fix_origin_times: Annotated[bool, option(_QUAKES, "Take them as exact.", "--fix-origin-times")] = False,
    joint: Annotated[str, option(_QUAKES, "simultaneous (default) or alternating.")] = "simultaneous",
    event_separation: Annotated[
        float | None, option(_QUAKES, "Add differences for events this near.", metavar="KM")
    ] = None,
    station_separation: Annotated[float | None, option(_QUAKES, "Likewise for stations.", metavar="KM")] = None,
    cluster_size: Annotated[float | None, option(_QUAKES, "Weight down clusters of this size.", metavar="KM")] = None,
    balance: Annotated[bool, option(_QUAKES, "Give each type of time the same total weight.", "--balance")] = False,
    latitudes: Annotated[Pair, option(_SELECT, "Of events and stations.", metavar="SOUTH NORTH")] = None,
    longitudes: Annotated[Pair, option(_SELECT, "Of events and stations.", metavar="WEST EAST")] = None,
    depths: Annotated[Pair, option(_SELECT, "Of events.", metavar="TOP BOTTOM")] = None,
    distances: Annotated[Pair, option(_SELECT, "From source to receiver.", metavar="LEAST MOST")] = None,
    phase: Annotated[list[str] | None, option(_SELECT, "A phase to keep. Repeat for more.")] = None,
    min_picks: Annotated[int | None, option(_SELECT, "Per source.")] = None,
    max_gap: Annotated[float | None, option(_SELECT, "In azimuth round an event, in degrees.")] = None,
    checkerboard: Annotated[bool, option(_TESTS, "Test the recovery of a checkerboard.", "--checkerboard")] = False,
    spread: Annotated[int, option(_TESTS, "Map the posterior's spread from this many samples.")] = 0,
    distributed: Annotated[bool, option(_MANY, "Join the others that Slurm or MPI started.", "--distributed")] = False,
    coordinator: Annotated[str | None, option(_MANY, "Where process 0 listens.", metavar="HOST:PORT")] = None,
    processes: Annotated[int | None, option(_MANY, "How many there are.")] = None,
    process: Annotated[int | None, option(_MANY, "This one's number, from 0.")] = None,
) -> None:
    """Turn a file of picks into a velocity model. Whatever is not set is chosen from the picks.

    If a long run is stopped, the same command carries on from its last finished stage.
    """
    if vertical_spacing is not None and spacing is None:
        raise InputError("--vertical-spacing needs --spacing.")
    if model_columns is not None and model is None:
        raise InputError("--model-columns needs --model.")
    if sources not in (None, "shots", "events"):
        raise InputError(f"--sources must be shots or events, not {sources!r}.")
    errors = _class_errors(class_error) if class_error else None
    configure_jax(backend)
    with joined(distributed, coordinator, processes, process):
        from .. import formats, tomography
        from ..formats._picks._picks import with_kind
        from ._inversion import output_for, print_problems, run

        said = reading(events, differential, format, columns, station_columns, event_columns, day_first)
        table = formats.read_picks(picks, stations, **said)
        table = with_kind(table, sources and sources.removesuffix("s"))
        start = None if model is None else formats.read_model(model, domain=domain, columns=model_columns or ())
        print_problems(formats.check(table))
        table = tomography.locate(table, model=start, hold_back=True, seed=seed)
        tests: dict[str, Any] = {"latitudes": latitudes, "longitudes": longitudes, "depths": depths}
        tests |= {"distances": distances, "phases": phase, "min_picks": min_picks, "max_gap": max_gap}
        if any(test is not None for test in tests.values()):
            table = tomography.select(table, **tests)
        if event_separation is not None or station_separation is not None:
            table = tomography.add_differences(
                table, event_separation=event_separation, station_separation=station_separation
            )
        if cluster_size is not None or balance:
            table = tomography.weigh(table, cluster_size=cluster_size, balance=balance)
        options = {
            "model": start,
            "spacing": spacing if vertical_spacing is None else (spacing, vertical_spacing),
            "depth": depth,
            "bounds": bounds,
            "order": order,
            "smoothing": smoothing,
            "error": error,
            "errors": errors,
            "widths": width,
            "inversion_grid": inversion_grid,
            "layered": layered,
            "depth_taper": depth_taper,
            "anisotropy": anisotropy,
            "station_delays": station_delays,
            "optimizer": optimizer,
            "steps": steps,
            "seed": seed,
            "backend": backend,
            "relocate": relocate,
            "fix_origin_times": fix_origin_times,
            "joint": joint,
            "checkerboard": checkerboard,
            "spread": spread,
        }
        inputs = given_files(*picks, stations, events, model, domain, *(differential or ()))
        may_relocate = table.has_events if relocate is None else relocate
        output = output_for(out, inputs, overwrite, catalogue=may_relocate, station_delays=station_delays is not False)
        run(
            lambda: (table, None),
            ", ".join(file.name for file in picks[:3]) + ", …" * (len(picks) > 3),
            output,
            options,
        )


def _class_errors(settings: list[str]) -> dict[str, float]:
    try:
        return {name.strip(): float(size) for name, size in (setting.split("=") for setting in settings)}
    except ValueError:
        raise InputError(f"--class-error takes a class and its error, as in S=0.1, not {settings}.") from None


def demo(
    out: Annotated[Path | None, Option(help="By default a new folder, named jaxsolvers-demo.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Make up a refraction survey over a known model, invert it, and show both."""
    configure_jax()
    from ..tomography._synthetic import demo_survey
    from ._inversion import output_for, run

    names = itertools.chain(["jaxsolvers-demo"], (f"jaxsolvers-demo-{k}" for k in itertools.count(2)))
    out = out or next(Path(name) for name in names if overwrite or not Path(name).exists())

    def survey() -> Any:
        print("Making up the picks. A first run compiles the solver for this, and again for the inversion.")
        return demo_survey()

    run(survey, "Demo: a buried channel and a fast block", output_for(out, [], overwrite, station_delays=True), {})
