"""`jaxsolvers check` and `jaxsolvers convert`."""

import json
import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .._exceptions import InputError
from ._options import (
    Columns,
    DayFirst,
    Differential,
    Domain,
    Events,
    Format,
    Overwrite,
    PicksFile,
    Stations,
    given_files,
    option,
    reading,
)
from ._output import refuse_input


def check(
    picks: PicksFile,
    stations: Stations = None,
    events: Events = None,
    differential: Differential = None,
    format: Format = None,
    columns: Columns = None,
    day_first: DayFirst = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every line of each problem.")] = False,
) -> None:
    """Say what a file of picks holds, and which of its lines are wrong."""
    from .. import formats

    report = formats.check(picks, stations, **reading(events, differential, format, columns, day_first))
    print(json.dumps(report.to_dict()) if as_json else report)


def convert(
    file: Annotated[Path, Argument(help="Picks, or a model.")],
    out: Annotated[Path, Argument(help="For picks: .sgt, .dat (src_rec) or .csv. For a model: .nc, .vtk or .csv.")],
    is_model: Annotated[bool, Option("--is-model", help="FILE is a model, though its suffix does not say so.")] = False,
    drop_unplaced: Annotated[bool, Option("--drop-unplaced", help="Leave out picks with no known position.")] = False,
    overwrite: Overwrite = False,
    stations: Stations = None,
    events: Events = None,
    differential: Differential = None,
    format: Format = None,
    columns: Columns = None,
    day_first: DayFirst = None,
    domain: Domain = None,
    spacing: Annotated[float | None, option("Input", "Of a .npy section, whose rows go down from z = 0.")] = None,
) -> None:
    """Write picks or a model in another format."""
    from .. import formats

    refuse_input(out, given_files(file, stations, events, domain, *(differential or ())), "Choose another name.")
    if is_model or {file.suffix.lower(), out.suffix.lower()} & {".nc", ".nc4", ".h5", ".tvel", ".npy", ".vtk"}:
        if stations or events or differential or format or columns:
            raise InputError("A model takes none of the options that describe picks.")
        formats.write_model(formats.read_model(file, domain=domain, spacing=spacing), out, overwrite=overwrite)
    else:
        picks = formats.read_picks(file, stations, **reading(events, differential, format, columns, day_first))
        with warnings.catch_warnings(record=True) as cautions:
            formats.write_picks(picks, out, drop_unplaced=drop_unplaced, overwrite=overwrite)
        for line in (*picks.notes, *(caution.message for caution in cautions)):
            print(line)
    print(f"Wrote {out}")
