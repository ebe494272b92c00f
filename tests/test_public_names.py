"""The promise of docs/api.md: what `public_names.txt` lists stays as it is, though more may be added.

To promise what has been added, run `python -m tests.test_public_names`, which writes that file again.
"""

import dataclasses
import importlib
import inspect
import typing
from pathlib import Path

import pytest
import typer

import jaxsolvers
from jaxsolvers import cli, plot

PROMISED = Path(__file__).with_name("public_names.txt")
PACKAGES = "boundaries cli darcy dispersion eikonal formats hydro indexing inverse plot spiral tomoatt tomography"
# Only the package makes these, so their constructors are not promised.
RETURNED = "Contour Finding Fit Flow FluidStep Frozen Problem Progress Report Result Rotation Solution SweepSolution"
RETURNED += " Curve Profile State Status Tips"


def spelt(name, default):
    if default is inspect.Parameter.empty:
        return name
    is_plain = isinstance(default, bool | int | float | str | tuple | None)
    return f"{name}={repr(default).replace(', ', ',') if is_plain else '...'}"


def parameters(function):
    """As they are written, with a `*` after the last that may be given by position."""
    by_position, by_name = [], []
    for p in inspect.signature(function).parameters.values():
        if p.kind is p.VAR_KEYWORD:
            listed = typing.get_origin(p.annotation) is typing.Unpack
            names = typing.get_args(p.annotation)[0].__annotations__ if listed else [f"**{p.name}"]
            by_name += [f"{name}=..." for name in names]
        elif p.name != "self":
            name = "*" * (p.kind is p.VAR_POSITIONAL) + p.name
            (by_name if p.kind is p.KEYWORD_ONLY else by_position).append(spelt(name, p.default))
    return [*by_position, "*", *by_name] if by_name else by_position


def members(kind):
    """Each public attribute, and its parameters if it is a method."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("jaxsolvers")]
    fields = {name for base in ours for name in inspect.get_annotations(base)}
    for name in fields | {name for base in ours for name in vars(base)}:
        if not name.startswith("_") or name in ("__call__", "__len__", "__and__"):
            is_method = name not in fields and callable(getattr(kind, name))
            yield name, parameters(getattr(kind, name)) if is_method else None


def commands():
    for name, command in typer.main.get_command(cli._app).commands.items():
        arguments = [p.name for p in command.params if p.param_type_name == "argument"]
        options = [p for p in command.params if p.param_type_name == "option"]
        flags = [flag if p.required else spelt(flag, p.default) for p in options for flag in p.opts + p.secondary_opts]
        yield f"$ jaxsolvers {name}", [*arguments, "*", *flags]


def surface():
    """From each public name to its parameters, or to None if it is not called."""
    found = dict(commands())
    for solver in plot._RESULTS:
        draw = importlib.import_module(f"jaxsolvers.plot._{solver}").draw
        found[f"jaxsolvers.plot.show for {solver}"] = parameters(draw)[1:]
    for module in [jaxsolvers, *(importlib.import_module(f"jaxsolvers.{name}") for name in PACKAGES.split())]:
        for name in module.__all__:
            thing, full = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(thing):
                found |= {f"{full}.{member}": listed for member, listed in members(thing)}
            if name in RETURNED.split() or (inspect.isclass(thing) and issubclass(thing, Exception)):
                found[full] = None
            else:
                # Equinox hides a module's own `__init__` behind that of its metaclass.
                found[full] = parameters(
                    thing.__init__ if inspect.isclass(thing) and dataclasses.is_dataclass(thing) else thing
                )
    return found


def still_works(old, new):
    """Whether every call that suited the old parameters means the same with the new."""
    if old is None or new is None:
        return old is None and new is None
    by_position = old[: old.index("*")] if "*" in old else old
    added = set(new) - {*old, "*"}
    return new[: len(by_position)] == by_position and set(old) - {"*"} <= set(new) and all("=" in p for p in added)


def test_the_promised_names_and_parameters_are_kept():
    now, broken = surface(), []
    for line in PROMISED.read_text("utf-8").splitlines():
        name, is_called, listed = line.partition("(")
        promised = [p for p in listed[:-1].split(", ") if p] if is_called else None
        if name not in now or not still_works(promised, now[name]):
            broken.append(f"{line} is now {now.get(name, 'gone')}")
    assert broken == []


@pytest.mark.parametrize(
    ("new", "works"),
    [
        ("a b=1 * c=2 d=3", True),
        ("a b=1 d=3 * c=2", True),
        ("a b=1 * c=2 d", False),
        ("a d=3 b=1 * c=2", False),
        ("a * b=1 c=2", False),
        ("a b=1 * c=3", False),
        ("a b=1", False),
    ],
)
def test_only_additions_keep_the_promise(new, works):
    assert still_works(["a", "b=1", "*", "c=2"], new.split()) == works


if __name__ == "__main__":
    lines = [name if listed is None else f"{name}({', '.join(listed)})" for name, listed in sorted(surface().items())]
    PROMISED.write_text("\n".join(lines) + "\n", "utf-8")
