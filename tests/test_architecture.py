"""The rules of docs/architecture.md."""

import ast
import dataclasses
import graphlib
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jaxsolvers
from jaxsolvers.tomography import Options

PACKAGE = Path(jaxsolvers.__file__).parent
LAYERS = [
    "boundaries indexing",
    "eikonal dispersion darcy hydro spiral inverse",
    "formats",
    "tomography",
    "tomoatt plot",
    "cli __main__",
]
LAYER = {name: number for number, names in enumerate(LAYERS, 1) for name in names.split()}


def imports(file):
    """The dotted name of everything that a file imports, inside its functions too."""
    parents = file.relative_to(PACKAGE.parent).parts[:-1]
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            start = parents[: len(parents) - node.level + 1] if node.level else ()
            yield from (".".join(filter(None, [*start, node.module, alias.name])) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for file in PACKAGE.rglob("*.py"):
        own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in imports(file):
            top, other, *_ = *name.split("."), ""
            within = other == own or other not in LAYER or own == "__main__"
            if top == "jaxsolvers" and not within and LAYER[other] >= LAYER.get(own, 0):
                wrong.append(f"{file.relative_to(PACKAGE)} imports {name}")
            if name.startswith("jax._src") or ("pallas" in name and file.name != "_mosaic.py"):
                wrong.append(f"{file.relative_to(PACKAGE)} imports {name}")
    assert wrong == []


def module_name(file):
    return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def test_no_package_uses_what_is_private_to_another():
    wrong = []
    for file in PACKAGE.rglob("*.py"):
        own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in imports(file):
            top, other, *inside = *name.split("."), ""
            if top == "jaxsolvers" and other != own and any(part.startswith("_") for part in inside):
                wrong.append(f"{file.relative_to(PACKAGE)} imports {name}")
    assert wrong == []


def test_no_files_import_each_other():
    """Neither directly nor through others, and not even for type checking."""
    files = {module_name(file): file for file in PACKAGE.rglob("*.py")}
    needs = {
        module: {name if name in files else name.rpartition(".")[0] for name in imports(file)} & files.keys()
        for module, file in files.items()
    }
    assert "jaxsolvers.eikonal._solve" in needs["jaxsolvers.eikonal"]
    graphlib.TopologicalSorter(needs).prepare()  # It raises an error that lists the files of a cycle.


@pytest.mark.parametrize("name", [name for name in LAYER if name != "__main__"])
def test_public_names_are_listed_and_documented(name):
    module = importlib.import_module(f"jaxsolvers.{name}")
    # A dataclass or a named tuple with no docstring is given its signature for one.
    docs = {public: getattr(module, public).__doc__ or "" for public in module.__all__}
    assert [public for public, doc in docs.items() if not doc or doc.startswith(f"{public}(")] == []


def callables(module):
    """Each public function, class and method: its name, its docstring, and what has its parameters."""
    for name in module.__all__:
        thing = getattr(module, name)
        if not inspect.isclass(thing):
            shares = re.search(r"not listed here are those of `(\w+)`", thing.__doc__ or "")
            yield name, (thing.__doc__ or "") + (getattr(module, shares[1]).__doc__ if shares else ""), thing
            continue
        if not issubclass(thing, Exception):
            # Equinox hides a module's own `__init__` behind that of its metaclass.
            yield name, thing.__doc__, thing.__init__ if dataclasses.is_dataclass(thing) else thing
        for member, method in inspect.getmembers(thing, inspect.isroutine):
            if not member.startswith("_") and (getattr(method, "__module__", None) or "").startswith("jaxsolvers"):
                yield f"{name}.{member}", method.__doc__, method


@pytest.mark.parametrize("name", ["", *sorted(LAYER.keys() - {"__main__"})])
def test_docstrings_name_every_parameter(name):
    """In a list of arguments, or in backticks. `Options` has tomography's keywords; users make no `Problem`."""
    elsewhere = {"setup", "tuned", *Options.__dataclass_fields__} if name == "tomography" else set()
    missing = [
        f"{public}: {parameter}"
        for public, doc, function in callables(importlib.import_module(f"jaxsolvers.{name}".rstrip(".")))
        for parameter in inspect.signature(function).parameters
        if parameter != "self"
        and (parameter not in elsewhere or public not in ("invert", "relocate", "problem", "Problem"))
        and not parameter.startswith("_")
        and not re.search(rf"`{parameter}\b|^ *\**{parameter}:", doc or "", re.MULTILINE)
    ]
    assert missing == []


def test_help_and_reading_files_need_no_jax():
    program = "import sys, jaxsolvers.cli, jaxsolvers.formats.internal; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
