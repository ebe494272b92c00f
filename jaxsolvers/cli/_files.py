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
from ._output import refuse_input

_MODEL_SUFFIXES = {".nc", ".nc4", ".h5", ".tvel", ".nd", ".npy", ".vtk"}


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
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every line of each problem.")] = False,
) -> None:
    """Say what a file of picks holds, and which of its lines are wrong."""
    from .. import formats

    said = reading(events, differential, format, columns, station_columns, event_columns, day_first)
    report = formats.check(picks, stations, **said)
    print(json.dumps(report.to_dict()) if as_json else report)


def convert(
    file: Annotated[list[Path], Argument(help="Picks, in one file or several; or a model.")],
    out: Annotated[Path, Argument(help="For picks: .sgt, .dat (src_rec) or .csv. For a model: .nc, .vtk or .csv.")],
    is_model: Annotated[bool, Option("--is-model", help="FILE is a model, though its suffix does not say so.")] = False,
    drop_unplaced: Annotated[bool, Option("--drop-unplaced", help="Leave out picks with no known position.")] = False,
    overwrite: Overwrite = False,
    stations: Stations = None,
    events: Events = None,
    differential: Differential = None,
    format: Format = None,
    columns: Columns = None,
    station_columns: StationColumns = None,
    event_columns: EventColumns = None,
    day_first: DayFirst = None,
    model_columns: ModelColumns = None,
    domain: Domain = None,
    spacing: Annotated[float | None, option("Input", "Of a .npy section, whose rows go down from z = 0.")] = None,
    even: Annotated[bool, Option("--even", help="Resample a model on evenly spaced nodes, as GMT needs.")] = False,
) -> None:
    """Write picks or a model in another format."""
    from .. import formats
    from ..formats._models._resample import evenly_spaced
    from ..formats._text import suffix_of

    refuse_input(out, given_files(*file, stations, events, domain, *(differential or ())), "Choose another name.")
    if (
        is_model
        or even
        or model_columns
        or file[0].name == "MOD"
        or {suffix_of(file[0]), suffix_of(out)} & _MODEL_SUFFIXES
    ):
        if len(file) > 1 or stations or events or differential or format or station_columns or event_columns:
            raise InputError("A model is one file, and takes none of the options that describe picks.")
        model = formats.read_model(file[0], domain=domain, spacing=spacing, columns=model_columns or columns or ())
        formats.write_model(evenly_spaced(model) if even else model, out, overwrite=overwrite)
    else:
        said = reading(events, differential, format, columns, station_columns, event_columns, day_first)
        picks = formats.read_picks(file, stations, **said)
        with warnings.catch_warnings(record=True, action="always") as cautions:
            formats.write_picks(picks, out, drop_unplaced=drop_unplaced, overwrite=overwrite)
        for line in (*picks.notes, *(caution.message for caution in cautions or ())):
            print(line)
    print(f"Wrote {out}")
