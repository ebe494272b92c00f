"""Numbers as people write them: with either decimal mark, and with marks between the thousands."""

import re

import numpy as np

BLANKS = ("", "na", "n/a", "nan", "null", "none", "-", "?", "#n/a")

_GAP = re.compile(r"(?<=\d)[ '’\u00a0\u202f](?=\d{3}\b)")
_STYLES = {
    mark: rf"[+-]?(?=[{mark}]?\d)(?:\d*|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)(?:{fraction})?(?:[eEdD][+-]?\d+)?"
    for mark, group, fraction in ((".", ",", r"\.\d*"), (",", ".", r",\d+"))
}
_WRITTEN_WITH = {
    mark: re.compile(rf"{style}|(?i:[+-]?(nan|inf|infinity))", re.ASCII) for mark, style in _STYLES.items()
}
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def _bare(word: str) -> str:
    return _GAP.sub("", word.replace("−", "-").removeprefix("'"))


def is_number(word: str) -> bool:
    return bool(_WRITTEN_WITH["."].fullmatch(word)) or any(s.fullmatch(_bare(word)) for s in _WRITTEN_WITH.values())


def is_mostly_numbers(line: str) -> bool:
    """Whether a line is a row of data and no title, whatever its separator."""
    fractions = re.findall(r"(?<![\w.])\d+[.,]\d+(?!\d|[.:/-]\d)", line)
    return len(fractions) > 1 and len(re.findall(r"[^\W\d_]{2,}", line)) < 3 and not re.search(r"[:=(\[]", line)


def decimal_mark(words: np.ndarray) -> str | None:
    """The mark that most of a file's numbers show to be its own: "" if it has no such comma, None if none shows."""
    text = "\n".join(words)
    if not re.search(r",(?<=\d,)\d", text):
        return ""
    votes = {
        mark: len(re.findall(rf"^(?!{_STYLES[other]}$){_STYLES[mark]}$", _bare(text), re.MULTILINE))
        for mark, other in (".,", ",.")
    }
    return None if votes["."] == votes[","] else max(votes, key=votes.__getitem__)


def as_floats(words: np.ndarray, mark: str | None) -> tuple[np.ndarray, np.ndarray]:
    """A column's values, which are NaN for what is no number; and which could be near one or near a thousand."""
    unsure = np.zeros(len(words), bool)
    if mark == "":
        try:
            return words.astype(float), unsure
        except ValueError:
            pass
    own, other = ",." if mark == "," else ".,"
    bare = [_bare(word) for word in words]
    values = np.full(len(words), np.nan)
    for k, word in enumerate(bare):
        if _WRITTEN_WITH[own].fullmatch(word):
            values[k] = _as_float(word.replace(other, ""))
            unsure[k] = other in word and bool(_EITHER_WAY.fullmatch(word))
        elif _WRITTEN_WITH[other].fullmatch(word):
            values[k] = _as_float(word.replace(own, ""))
    # Among whole numbers, or beside a 1,234.5, the other mark parts the thousands. Among fractions it may be a slip.
    fractions = [word for word in bare if own in word]
    if mark is not None and (not fractions or any(other in word for word in fractions)):
        unsure[:] = False
    return values, unsure


def _as_float(word: str) -> float:
    return float(word.lower().replace(",", ".").replace("d", "e"))
