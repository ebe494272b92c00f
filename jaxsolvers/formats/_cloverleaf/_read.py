"""CloverLeaf's input decks."""

import math
import re
import warnings
from collections.abc import Iterator
from typing import Any

from ..._exceptions import InputError
from .._text import FilePath, line_error, read_lines
from ._deck import KNOWN_KINETIC_ENERGY, Deck, Region

_MOST_CELLS = 2**29
_LARGEST_INTEGER = 2**30
_REAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([ed][+-]?[0-9]+)?")
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")

_POSITIVE = "initial_timestep", "max_timestep", "timestep_rise"
_REALS = "xmin", "ymin", "xmax", "ymax", "end_time", *_POSITIVE
_LEAST = {"x_cells": 1, "y_cells": 1, "end_step": 0, "summary_frequency": 0, "visit_frequency": 0, "test_problem": 0}
_IGNORED_COUNTS = "tiles_per_chunk", "tiles_per_problem"
_IGNORED_FLAGS = "profiler_on", "use_fortran_kernels", "use_c_kernels", "use_oa_kernels"
_STATE_REALS = "density", "energy", "xvel", "yvel", "xmin", "xmax", "ymin", "ymax", "radius"
_GEOMETRIES = {
    "rectangle": ("xmin", "xmax", "ymin", "ymax"),
    "circle": ("xmin", "ymin", "radius"),
    "point": ("xmin", "ymin"),
}


def read_deck(path: FilePath, *, max_cells: int = _MOST_CELLS) -> Deck:
    """Read a deck as CloverLeaf does, but warn of unknown words and refuse impossible values by their line.

    Args:
        path: The deck, such as `clover.in`.
        max_cells: The most cells that its mesh may have.

    Returns:
        The problem, whose `initial_state()` and `scheme` are for `hydro.run`.

    Raises:
        InputError: If the file is unreadable, has no background state or an impossible value, or has too many cells.
    """
    words = _Words(path)
    settings: dict[str, Any] = {}
    lines: dict[str, int] = {}
    states: dict[int, tuple[Region, int]] = {}
    for word in words:
        line = words.line
        if word == "state":
            number = words.integer(word, least=1)
            if number in states:
                raise words.error(f"state {number} is already given on line {states[number][1]}.")
            states[number] = _read_state(words, number), line
        elif word in _LEAST or word in _REALS:
            settings[word] = words.integer(word, _LEAST[word]) if word in _LEAST else words.real(word)
            lines[word] = line
            if word in _POSITIVE and settings[word] <= 0:
                raise words.error(f"{word} must be positive, not {settings[word]:g}.")
        elif word in _IGNORED_COUNTS:
            words.integer(word, least=0)
        elif word not in _IGNORED_FLAGS:
            words.skip(word)
    if 1 not in states:
        line = min((line for _, line in states.values()), default=words.first_line)
        raise line_error(path, line, "there is no background state. Add a line like 'state 1 density=1 energy=1'.")
    deck = Deck(tuple(states[number][0] for number in sorted(states)), **settings)
    _check_box(deck, path, lines, words.first_line, min(max_cells, _MOST_CELLS))
    if deck.test_problem and deck.test_problem not in KNOWN_KINETIC_ENERGY:
        words.warn(f"there is no test_problem {deck.test_problem}, so nothing is checked.", lines["test_problem"])
    return deck


def _read_state(words: "_Words", number: int) -> Region:
    line, keys = words.line, dict[str, Any]()
    for word in words.rest_of_line():
        if word in _STATE_REALS:
            keys[word] = words.real(word)
        elif word == "geometry":
            keys[word] = words.value(word)
        else:
            words.skip(word, f" in state {number}")
    if number == 1:
        keys["geometry"] = None
    region = Region(**keys)
    missing = [key for key in _GEOMETRIES.get(region.geometry or "", ()) if key not in keys]
    if region.density <= 0:
        problem = f"needs a positive density, but has {keys.get('density', 'none')}."
    elif region.energy < 0:
        problem = f"has a negative energy, {region.energy:g}."
    elif number > 1 and region.geometry not in _GEOMETRIES:
        problem = f"needs geometry=rectangle, circle or point, but has {_quoted(region.geometry or 'none')}."
    elif missing:
        problem = f"is a {region.geometry}, so it needs {' and '.join(missing)}."
    elif region.geometry == "circle" and region.radius < 0:
        problem = f"has a negative radius, {region.radius:g}."
    elif region.geometry == "rectangle" and (region.xmax < region.xmin or region.ymax < region.ymin):
        problem = "has xmax below xmin, or ymax below ymin."
    else:
        return region
    raise line_error(words.path, line, f"state {number} {problem}")


def _check_box(deck: Deck, path: FilePath, lines: dict[str, int], first_line: int, max_cells: int) -> None:
    def refuse(problem: str, *keywords: str) -> InputError:
        return line_error(path, max(lines.get(keyword, first_line) for keyword in keywords), problem)

    if deck.x_cells * deck.y_cells > max_cells:
        problem = f"{deck.x_cells} by {deck.y_cells} cells is too many: there is room for {max_cells:,} in all."
        raise refuse(problem, "x_cells" if deck.x_cells > deck.y_cells else "y_cells")
    for axis, low, high, cells in (
        ("x", deck.xmin, deck.xmax, deck.x_cells),
        ("y", deck.ymin, deck.ymax, deck.y_cells),
    ):
        if not high > low:
            raise refuse(f"{axis}max ({high:g}) must be above {axis}min ({low:g}).", f"{axis}min", f"{axis}max")
        if not max(1e-100, 1e-15 * abs(low)) < (high - low) / cells < 1e100:
            problem = f"cells {(high - low) / cells:g} wide, from {axis}min={low:g}, are beyond double precision."
            raise refuse(problem, f"{axis}min", f"{axis}max")


def _quoted(word: str) -> str:
    return repr(word if len(word) <= 40 else word[:40] + "...")


class _Words:
    """The words between `*clover` and `*endclover`, and the line of the last one read."""

    def __init__(self, path: FilePath) -> None:
        self.path = path
        self.first_line = self.line = 0
        self._pending: list[tuple[str, int, int]] = []  # Each word, its line, and the line that this one continues.
        inside, joined, statement = False, False, 0
        for line, text in enumerate(read_lines(path), 1):
            statement = statement if joined else line
            words = re.findall(r"[^\s=,]+", re.split("[!;]", text.lower(), maxsplit=1)[0])
            joined = "\\" in words
            for word in words:
                if word in ("*clover", "*endclover"):
                    inside = word == "*clover"
                    self.first_line = self.first_line or line * inside
                elif inside and word != "\\":
                    self._pending.append((word, line, statement))
        if not self.first_line:
            raise InputError(f"{path} is not a CloverLeaf deck in UTF-8 text: it has no line '*clover'.")
        if inside:
            raise line_error(path, self.first_line, "'*clover' has no '*endclover'. Was the file cut short?")
        self._pending.reverse()
        self._statement = 0

    def __iter__(self) -> Iterator[str]:
        while self._pending:
            yield self._next()

    def rest_of_line(self) -> Iterator[str]:
        while self._pending and self._pending[-1][2] == self._statement:
            yield self._next()

    def value(self, keyword: str) -> str:
        if not self._pending:
            raise self.error(f"{keyword} has no value.")
        return self._next()

    def real(self, keyword: str) -> float:
        line, word = self.line, self.value(keyword)
        if not _REAL.fullmatch(word) or not math.isfinite(number := float(word.replace("d", "e"))):
            raise line_error(self.path, line, f"{keyword} must be a number, not {_quoted(word)}.")
        return number

    def integer(self, keyword: str, least: int) -> int:
        line, word = self.line, self.value(keyword)
        if not _INTEGER.fullmatch(word) or not least <= int(word) <= _LARGEST_INTEGER:
            problem = f"{keyword} must be a whole number from {least} to {_LARGEST_INTEGER:,}, not {_quoted(word)}."
            raise line_error(self.path, line, problem)
        return int(word)

    def skip(self, word: str, where: str = "") -> None:
        """Note an unknown word, and pass over its value."""
        if _REAL.fullmatch(word):
            # Skipping it, as CloverLeaf does, would read density=1,5 as 1.
            raise self.error(
                f"{_quoted(word)} belongs to no keyword. Write numbers like 1234.5, with no comma or space."
            )
        self.warn(f"ignored the unknown word {_quoted(word)}{where}.", self.line)
        while self._pending and _REAL.fullmatch(self._pending[-1][0]):
            self._next()

    def warn(self, problem: str, line: int) -> None:
        warnings.warn(f"{self.path}, line {line}: {problem}", stacklevel=2)

    def error(self, problem: str) -> InputError:
        return line_error(self.path, self.line, problem)

    def _next(self) -> str:
        word, self.line, self._statement = self._pending.pop()
        return word
