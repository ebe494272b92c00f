"""`jaxsolvers tomoatt`."""

from pathlib import Path
from typing import Annotated

import typer

from ._options import Overwrite
from ._output import staged_folder, warn
from ._runtime import configure_jax, devices_for_sources


def tomoatt(
    parameters: Annotated[Path, typer.Argument(help="TomoATT's file of parameters.", metavar="INPUT.yaml")],
    out: Annotated[Path | None, typer.Option(help="Write here, and not to the file's output_dir.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Run a TomoATT project, in any of its modes 0 to 4, and write TomoATT's output files."""
    configure_jax()
    from ..formats._tomoatt_yaml import read_settings
    from ..tomography._tomoatt._results import RESULT_PATTERNS
    from ..tomography._tomoatt._run import run

    settings = read_settings(parameters)
    out = out or Path(settings["output_setting.output_dir"])
    earlier = [path.name for pattern in RESULT_PATTERNS for path in sorted(out.glob(pattern))]
    with staged_folder(out, earlier, overwrite=overwrite) as folder:
        run(settings, folder, warn=warn, report=typer.echo, devices=devices_for_sources())
        stale = [name for name in earlier if not (folder / name).exists()]
    if stale:
        warn(f"{out} still holds {len(stale)} files of an earlier run, such as {stale[0]}.")
    typer.echo(f"Wrote {out}")
