"""`jaxsolvers tomoatt`."""

from pathlib import Path
from typing import Annotated

import typer

from ._options import Overwrite
from ._output import Output, warn
from ._runtime import configure_jax, devices_for_sources


def tomoatt(
    parameters: Annotated[Path, typer.Argument(help="TomoATT's file of parameters.", metavar="INPUT.yaml")],
    out: Annotated[Path | None, typer.Option(help="Write here, and not to the file's output_dir.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Run a TomoATT project, in any of its modes 0 to 4, and write TomoATT's output files."""
    configure_jax()
    from .._backend import choose_engine
    from ..formats.internal import read_settings
    from ..tomoatt.internal import RESULT_PATTERNS, run_settings
    from ._hardware import announce

    settings = read_settings(parameters)
    out = out or Path(settings["output_setting.output_dir"])
    unwritten = [pattern for pattern, modes in RESULT_PATTERNS.items() if settings["run_mode"] not in modes]
    with Output(out, "tomoatt", list(RESULT_PATTERNS), settings.input_files(), overwrite, unwritten).staged() as folder:
        devices = devices_for_sources()
        announce(choose_engine("auto", devices, on_cpu="native"), devices)
        run_settings(settings, folder, warn=warn, report=typer.echo, devices=devices)
    typer.echo(f"Wrote {out}")
