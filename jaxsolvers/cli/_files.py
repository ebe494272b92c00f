"""`jaxsolvers check` and `jaxsolvers convert`."""

import contextlib
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .._exceptions import InputError
from ._options import (
    Columns,
    DayFirst,
    Differential,
    EventColumns,
    Events,
    Format,
    ModelColumns,
    Overwrite,
    PhaseCodes,
    PicksFiles,
    StationColumns,
    Stations,
    given_files,
    option,
    reading,
)
from ._output import refuse_input
from ._runtime import configure_jax
from ._survey import Kind, Period, Wave, surface_waves

if TYPE_CHECKING:
    import xarray as xr

_MODEL_SUFFIXES = {".nc", ".nc4", ".h5", ".tvel", ".nd", ".npy", ".vtk", ".hdr"}
_OUT = (
    "For picks: .sgt, .dat (src_rec), .pha (hypoDD), .xml (QuakeML) or .csv. For a catalogue: .xml, .reloc or .csv. "
    "For a model: .nc, .vtk, .csv, .h5 (TomoATT), or ROOT.hdr (NonLinLoc's grids; with --stations, of times too)."
)


def check(
    picks: PicksFiles,
    stations: Stations = None,
    events: Events = None,
    differential: Differential = None,
    format: Format = None,
    columns: Columns = None,
    station_columns: StationColumns = None,
    event_columns: EventColumns = None,
    day_first: DayFirst = None,
    phase_codes: PhaseCodes = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every line of each problem.")] = False,
    wave: Wave = None,
    kind: Kind = None,
    period: Period = None,
) -> None:
    """Say what a file of picks holds, and which of its lines are wrong."""
    from .. import formats

    said = reading(events, differential, format, columns, station_columns, event_columns, day_first, phase_codes)
    report = formats.check(picks, stations, **said, **surface_waves(wave, kind, period))
    print(json.dumps(report.to_dict()) if as_json else report)


def convert(
    file: Annotated[list[Path], Argument(help="Picks, in one file or several; or a model; or a catalogue of events.")],
    out: Annotated[Path, Argument(help=_OUT)],
    is_model: Annotated[bool, Option("--is-model", help="FILE is a model, though its suffix does not say so.")] = False,
    is_catalogue: Annotated[bool, Option("--is-catalogue", help="FILE is a list of events, as for --events.")] = False,
    drop_unplaced: Annotated[bool, Option("--drop-unplaced", help="Leave out picks with no known position.")] = False,
    overwrite: Overwrite = False,
    stations: Stations = None,
    events: Events = None,
    catalogue: Annotated[
        Path | None, option("Input", "An inversion's catalogue.csv, whose hypocentres and errors the picks take.")
    ] = None,
    differential: Differential = None,
    format: Format = None,
    columns: Columns = None,
    station_columns: StationColumns = None,
    event_columns: EventColumns = None,
    day_first: DayFirst = None,
    phase_codes: PhaseCodes = None,
    model_columns: ModelColumns = None,
    domain: Annotated[Path | None, option("Input", "What gives the nodes: TomoATT's YAML, or DSurfTomo.in.")] = None,
    spacing: Annotated[
        float | None, option("Input", "Of a .npy section, whose rows go down from z = 0; or of NonLinLoc's grids.")
    ] = None,
    even: Annotated[bool, Option("--even", help="Resample a model on evenly spaced nodes, as GMT needs.")] = False,
    wave: Wave = None,
    kind: Kind = None,
    period: Period = None,
) -> None:
    """Write picks, a catalogue or a model in another format."""
    from .. import formats
    from ..formats.internal import evenly_spaced, is_relocated_catalogue, suffix_of

    inputs = given_files(*file, stations, events, catalogue, domain, *(differential or ()))
    for path in (out, *_written_beside(out)):
        refuse_input(path, inputs, "Choose another name.")
    suffixes = {suffix_of(file[0]), suffix_of(out)}
    for_picks = len(file) > 1 or events or catalogue or differential or format or phase_codes or wave or kind or period
    with _printing_warnings():
        if is_model or even or model_columns or file[0].name == "MOD" or suffixes & _MODEL_SUFFIXES:
            has_idle_stations = (stations or station_columns) and suffix_of(out) != ".hdr"
            if for_picks or is_catalogue or event_columns or has_idle_stations:
                raise InputError("A model is one file, and takes none of the options that describe picks.")
            model = formats.read_model(file[0], domain=domain, spacing=spacing, columns=model_columns or columns or ())
            model = evenly_spaced(model) if even else model
            if suffix_of(out) == ".hdr":
                written = _write_grids(model, out.with_suffix(""), stations, station_columns, spacing, overwrite)
            else:
                written = _write_model(model, out, domain, overwrite)
        elif is_catalogue or ".reloc" in suffixes or (file[0].is_file() and is_relocated_catalogue(file[0])):
            if for_picks or stations or station_columns:
                raise InputError("A catalogue is one file, and takes none of the options that describe picks.")
            listed = formats.read_catalogue(file[0], columns=event_columns or columns or (), day_first=day_first)
            formats.write_catalogue(listed, out, overwrite=overwrite)
            written = str(out)
        else:
            said = reading(
                events, differential, format, columns, station_columns, event_columns, day_first, phase_codes
            )
            picks = formats.read_picks(file, stations, **said, **surface_waves(wave, kind, period))
            relocated = None if catalogue is None else formats.read_catalogue(catalogue)
            formats.write_picks(picks, out, catalogue=relocated, drop_unplaced=drop_unplaced, overwrite=overwrite)
            for note in picks.notes:
                print(note)
            has_positions = picks.receivers[list(picks.axes)].notna().all(axis=1).any()
            written = " and ".join(map(str, [out, *_written_beside(out) * int(has_positions)]))
    print(f"Wrote {written}")


@contextlib.contextmanager
def _printing_warnings() -> Iterator[None]:
    """As plain lines, after the block."""
    with warnings.catch_warnings(record=True) as cautions:
        warnings.simplefilter("always", UserWarning)
        yield
    for caution in cautions:
        print(caution.message)


def _written_beside(out: Path) -> list[Path]:
    """The other files that writing `out` could replace."""
    from ..formats.internal import files_of, station_list_for

    if out.suffix.lower() == ".pha":
        return [station_list_for(out)]
    return files_of(out.with_suffix("")) if out.suffix.lower() == ".hdr" else []


def _write_model(model: "xr.Dataset", out: Path, domain: Path | None, overwrite: bool) -> str:
    """Returns what it wrote, in words."""
    from .. import formats
    from ..formats.internal import stored_domain

    for_tomoatt = out.suffix.lower() == ".h5"
    formats.write_model(model, out, domain=domain if for_tomoatt else None, overwrite=overwrite)
    if for_tomoatt and domain is None and (box := stored_domain(out)):
        return "\n".join([f"{out}, for a project with", "domain:", *(f"  {key}: {x}" for key, x in box.items())])
    return str(out)


def _write_grids(
    model: "xr.Dataset", root: Path, stations: Path | None, columns: str | None, spacing: float | None, overwrite: bool
) -> str:
    """Returns what it wrote, in words."""
    from .. import formats

    if stations:
        configure_jax()
    statements, *grids = formats.write_nonlinloc(
        model, root, stations=stations, station_columns=columns or (), spacing=spacing, overwrite=overwrite
    )
    return f"{len(grids) // 2:,} grids as {root}.*.hdr and .buf. INCLUDE {statements} in the control file."
