"""`jaxsolvers check` and `jaxsolvers convert`, and the options with which every command reads its files."""

import json
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._exceptions import InputError


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, rich_help_panel="Input", metavar=metavar, show_default=False)


PicksFile = Annotated[Path, Argument(help="A .sgt, src_rec, hypoDD, CSV, GEO-EAS, NonLinLoc or QuakeML file.")]
Stations = Annotated[Path | None, _option("Their positions: a list, a table, GTSRCE lines or StationXML.")]
Events = Annotated[Path | None, _option("Their hypocentres: event.dat, .reloc, .hyp or a table.")]
Differential = Annotated[list[Path] | None, _option("dt.cc or dt.ct. Repeat for more.")]
Format = Annotated[str | None, _option("sgt, src_rec, hypodd, table, geo-eas, nonlinloc or quakeml, if in doubt.")]
Columns = Annotated[
    str | None, _option("What the columns hold, as in sx,sz,rx,rz,-,time/ms or time/ms=Pick.", metavar="NAMES")
]
DayFirst = Annotated[bool | None, _option("How to read a date such as 01/02/2024.", "--day-first/--month-first")]
Domain = Annotated[Path | None, _option("The YAML that gives the coordinates of a TomoATT model.")]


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

    layout = {"format": format, "columns": columns or (), "day_first": day_first}
    report = formats.check(picks, stations, events=events, differential=differential or (), **layout)
    print(json.dumps(report.to_dict()) if as_json else report)


def convert(
    file: Annotated[Path, Argument(help="Picks, or a model.")],
    out: Annotated[Path, Argument(help="For picks: .sgt, .dat (src_rec) or .csv. For a model: .nc, .vtk or .csv.")],
    model: Annotated[bool, Option("--model", help="The file is a model, though its suffix does not say so.")] = False,
    drop_unplaced: Annotated[bool, Option("--drop-unplaced", help="Leave out picks with no known position.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace OUT.")] = False,
    stations: Stations = None,
    events: Events = None,
    differential: Differential = None,
    format: Format = None,
    columns: Columns = None,
    day_first: DayFirst = None,
    domain: Domain = None,
    spacing: Annotated[float | None, _option("Of a .npy section, whose rows go down from z = 0.")] = None,
) -> None:
    """Write picks or a model in another format."""
    from .. import formats

    if model or {file.suffix.lower(), out.suffix.lower()} & {".nc", ".nc4", ".h5", ".tvel", ".npy", ".vtk"}:
        if stations or events or differential or format or columns:
            raise InputError("A model takes none of the options that describe picks.")
        formats.write_model(formats.read_model(file, domain=domain, spacing=spacing), out, overwrite=overwrite)
    else:
        layout: dict[str, Any] = {"format": format, "columns": columns or (), "day_first": day_first}
        picks = formats.read_picks(file, stations, events=events, differential=differential or (), **layout)
        with warnings.catch_warnings(record=True) as cautions:
            formats.write_picks(picks, out, drop_unplaced=drop_unplaced, overwrite=overwrite)
        for line in (*picks.notes, *(caution.message for caution in cautions)):
            print(line)
    print(f"Wrote {out}")
