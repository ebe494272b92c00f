"""TomoATT's file of parameters, and a record of which of its keys a run has used."""

import dataclasses
import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped, unused-ignore]

from .._exceptions import InputError
from ._text import FilePath, line_error, read_lines
from ._tomoatt_keys import KEYS

MOST_BYTES = 1_000_000
DEEPEST_NESTING = 16
_FILE_KEYS = "source.src_rec_file", "model.init_model_path", "model_update.initial_sta_correction_file"
_SECTIONS = {key.rsplit(".", level)[0] for key in KEYS for level in range(1, key.count(".") + 1)}


@dataclasses.dataclass(frozen=True)
class Settings:
    """Values by dotted key. It remembers which were asked for, so that the others can be reported."""

    path: FilePath
    notes: tuple[str, ...]
    _given: dict[str, tuple[int, Any]]  # A line, and the text there.
    _used: set[str] = dataclasses.field(default_factory=lambda: {"version"})

    def __getitem__(self, key: str) -> Any:
        self._used.add(key)
        default, read = KEYS[key]
        if key not in self._given:
            if default is None:
                raise self.error(key, "is missing, and this run needs it.")
            return default
        text = self._given[key][1]
        try:
            return read(text)
        except ValueError as error:
            raise self.error(key, f"must be {error}, not {str(text)[:80]}.") from None

    def file(self, key: str) -> Path:
        """An input file: relative to the working directory, or failing that to the YAML's folder."""
        for path in self._places(self[key]):
            if path.is_file():
                return path
        raise self.error(key, f"names {self[key]}, which is no file in the working directory or beside the YAML.")

    def input_files(self) -> list[Path]:
        """The YAML, and every file that it may mean as an input, whether or not this run reads it."""
        names = [str(self._given[key][1]) for key in _FILE_KEYS if key in self._given]
        return [Path(self.path), *(path for name in names for path in self._places(name) if path.is_file())]

    def _places(self, name: str) -> tuple[Path, Path]:
        return Path(name), Path(self.path).parent / name

    def error(self, key: str, problem: str) -> InputError:
        if key in self._given:
            return line_error(self.path, self._given[key][0], f"{key} {problem}")
        return InputError(f"{self.path}: {key} {problem}")

    def unused(self) -> list[str]:
        return [key for key in self._given if key not in self._used]


def read_settings(path: FilePath) -> Settings:
    """Only the document's strings are read, so no tag can construct an object and no alias is expanded."""
    if Path(path).exists() and (not Path(path).is_file() or Path(path).stat().st_size > MOST_BYTES):
        raise InputError(f"{path} must be a file of at most {MOST_BYTES:,} bytes.")
    text, depth = "\n".join(read_lines(path)).replace("\u00a0", " "), 0
    try:
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > DEEPEST_NESTING:
                raise line_error(path, event.start_mark.line + 1, f"nesting is limited to {DEEPEST_NESTING} levels.")
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise line_error(path, line, f"this is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not a YAML file: it holds characters that are not text.") from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} holds no keys. It should have domain, source and model at least.")
    given: dict[str, tuple[int, Any]] = {}
    notes = []
    for key, line, node in _entries(path, root, ""):
        if key not in KEYS:
            hint = "".join(f" Is it {near}?" for near in difflib.get_close_matches(key, KEYS, 1, 0.9))
            notes.append(f"{path}, line {line}: {key} is not a known key, and has no effect.{hint}")
        elif key in given:
            raise line_error(path, line, f"{key} was already given on line {given[key][0]}.")
        else:
            given[key] = line, list(map(_text, node.value)) if isinstance(node, yaml.SequenceNode) else _text(node)
    # Some of these are first needed when a run ends, which is too late to refuse it.
    trial = Settings(path, (), given)
    for key in given:
        if key.startswith("output_setting."):
            _ = trial[key]
    return Settings(path, tuple(notes), given)


def _entries(path: FilePath, section: Any, prefix: str) -> Iterator[tuple[str, int, Any]]:
    for name, node in section.value:
        key, line = prefix + str(_text(name))[:80], name.start_mark.line + 1
        if name.tag.endswith(":merge"):
            raise line_error(path, line, "merging with << is not supported. Write the keys out.")
        if node.tag.endswith(":null") and (key in KEYS or key in _SECTIONS):
            continue
        if key not in _SECTIONS:
            yield key, line, node
        elif isinstance(node, yaml.MappingNode):
            yield from _entries(path, node, f"{key}.")
        else:
            raise line_error(path, line, f"{key} must hold keys, not a value.")


def _text(node: Any) -> Any:
    return node.value if isinstance(node, yaml.ScalarNode) else ["..."]
