"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_INPUT = "Input"


def option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, metavar=metavar, show_default=False)


PicksFile = Annotated[Path, Argument(help="A .sgt, src_rec, hypoDD, CSV, GEO-EAS, NonLinLoc or QuakeML file.")]
Stations = Annotated[Path | None, option(_INPUT, "Their positions: a list, a table, GTSRCE lines or StationXML.")]
Events = Annotated[Path | None, option(_INPUT, "Their hypocentres: event.dat, .reloc, .hyp or a table.")]
Differential = Annotated[list[Path] | None, option(_INPUT, "dt.cc or dt.ct. Repeat for more.")]
Format = Annotated[
    str | None, option(_INPUT, "sgt, src_rec, hypodd, table, geo-eas, nonlinloc or quakeml, if in doubt.")
]
Columns = Annotated[
    str | None, option(_INPUT, "What the columns hold, as in sx,sz,rx,rz,-,time/ms or time/ms=Pick.", metavar="NAMES")
]
DayFirst = Annotated[bool | None, option(_INPUT, "How to read a date such as 01/02/2024.", "--day-first/--month-first")]
Domain = Annotated[Path | None, option(_INPUT, "The YAML that gives the coordinates of a TomoATT model.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result. Inputs and other files are kept.")]
Backend = Annotated[str, Option(help="auto, xla, pallas (a GPU's kernels) or native (a CPU's).")]


def given_files(*paths: Path | None) -> list[Path]:
    return [path for path in paths if path is not None]


def reading(
    events: Path | None,
    differential: list[Path] | None,
    format: str | None,
    columns: str | None,
    day_first: bool | None,
) -> dict[str, Any]:
    """The keywords of `formats.read_picks`."""
    lists = {"differential": differential or (), "columns": columns or ()}
    return {"events": events, "format": format, "day_first": day_first, **lists}
