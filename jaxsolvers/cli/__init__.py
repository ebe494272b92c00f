"""The `jaxsolvers` command. Each subcommand imports JAX only when it runs, so that `--help` is quick."""

import sys

import typer

from .._exceptions import ConvergenceError, InputError
from ._files import check, convert
from ._hydro import hydro
from ._invert import demo, invert
from ._relocate import relocate
from ._tomoatt import tomoatt

__all__ = ["main"]

_app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_app.command()(demo)
_app.command()(invert)
_app.command()(relocate)
_app.command()(check)
_app.command()(convert)
_app.command()(tomoatt)
_app.command()(hydro)


@_app.callback()
def _overview() -> None:
    """Differentiable solvers in JAX."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command line.

    Args:
        arguments: The words after `jaxsolvers`. By default they are those of `sys.argv`.

    Raises:
        SystemExit: Always. Its status is 0 after success, and 2 after a refusal, which prints one message.
    """
    try:
        _app(arguments, prog_name="jaxsolvers")
    except (InputError, ConvergenceError, OSError) as error:
        print(f"jaxsolvers: {error}", file=sys.stderr)
        sys.exit(2)
    except (MemoryError, RuntimeError) as error:
        # Sizes are checked beforehand, but only by estimates. JAX's errors share one class, and differ in their code.
        if not isinstance(error, MemoryError) and getattr(error, "error_code_string", "") != "RESOURCE_EXHAUSTED":
            raise
        print("jaxsolvers: Out of memory. Use a smaller input or a coarser grid.", file=sys.stderr)
        sys.exit(2)
