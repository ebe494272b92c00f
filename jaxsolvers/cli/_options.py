"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_INPUT = "Input"


def option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, metavar=metavar, show_default=False)


PicksFiles = Annotated[list[Path], Argument(help="A file of picks, or several that make one survey.")]
Stations = Annotated[Path | None, option(_INPUT, "Their positions: a table, a list, GTSRCE lines or an inventory.")]
Events = Annotated[Path | None, option(_INPUT, "Their hypocentres: a table, event.dat, .reloc, .hyp or a catalogue.")]
Differential = Annotated[list[Path] | None, option(_INPUT, "dt.cc or dt.ct. Repeat for more.")]
Format = Annotated[
    str | None,
    option(
        _INPUT,
        "table, geo-eas, sgt, seisimager, rayinvr, src_rec, hypodd, velest, nonlinloc, dsurftomo, fmst, "
        "quakeml or obspy.",
    ),
]
Columns = Annotated[
    str | None, option(_INPUT, "What the columns hold, as in sx,sz,rx,rz,-,time/ms or time/ms=Pick.", metavar="NAMES")
]
StationColumns = Annotated[
    str | None, option(_INPUT, "The same for --stations, as in elevation/ft=Alt.", metavar="NAMES")
]
EventColumns = Annotated[str | None, option(_INPUT, "The same for --events, as in depth/m=Z.", metavar="NAMES")]
ModelColumns = Annotated[str | None, option(_INPUT, "The same for a model, as in top/km,vp,vs.", metavar="NAMES")]
DayFirst = Annotated[bool | None, option(_INPUT, "How to read a date such as 01/02/2024.", "--day-first/--month-first")]
PhaseCodes = Annotated[str | None, option(_INPUT, "Those of rayinvr's tx.in, as in 1=Pg,3=PmP,5=Pn.", metavar="NAMES")]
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
    station_columns: str | None,
    event_columns: str | None,
    day_first: bool | None,
    phase_codes: str | None = None,
) -> dict[str, Any]:
    """The keywords of `formats.read_picks`."""
    lists = {"differential": differential or (), "columns": columns or ()}
    lists |= {"station_columns": station_columns or (), "event_columns": event_columns or ()}
    return {"events": events, "format": format, "day_first": day_first, "phase_codes": phase_codes or (), **lists}
