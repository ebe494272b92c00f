"""What a format has no column for, kept in a comment such as `#: error=0.05` above its row. Other programs skip it."""

from collections.abc import Sequence
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd

from .._text import Rows

_MARK = ":"


def tag_lines(wanted: pd.DataFrame, written: pd.DataFrame) -> np.ndarray:
    """Per row, the line that restores the `wanted` values of the columns of `written`, or "" if they are the same."""
    lines = np.full(len(written), "", object)
    for name in written.columns.intersection(wanted.columns):
        values, plain = wanted[name].to_numpy(), written[name].to_numpy()
        differs = (values != plain) & ~(pd.isna(values) & pd.isna(plain))
        lines[differs] += np.array([f" {name}={quote(str(value))}" for value in values[differs]], object)
    return np.where(lines != "", f"#{_MARK}" + lines + "\n", "")


def _tags(rows: Rows) -> Rows:
    tags = rows[np.flatnonzero((rows.width == 0) & (rows.remark > 1))].remarks()
    return tags[tags.words(0) == _MARK]


def settings_line(**settings: str) -> str:
    """For what holds throughout a file."""
    return f"#{_MARK} {' '.join(f'{name}={quote(value)}' for name, value in settings.items())}\n" * bool(settings)


def settings_in(rows: Rows) -> dict[str, str]:
    """The tags of these rows, whichever they stand above."""
    tags = _tags(rows)
    pairs = (field.partition("=") for row in range(len(tags)) for field in tags.fields(row)[1:])
    return {name: unquote(value) for name, _, value in pairs}


def with_tags(frame: pd.DataFrame, lines: np.ndarray, rows: Rows, names: Sequence[str]) -> pd.DataFrame:
    """Apply the file's tags to these columns of a frame, whose rows came from `lines`."""
    if not len(tags := _tags(rows)):
        return frame
    data = rows.line[rows.width > 0]
    row = pd.Index(lines).get_indexer(np.append(data, 0)[np.searchsorted(data, tags.line)])
    tags, row = tags[row >= 0], row[row >= 0]
    for index in range(1, tags.width.max(initial=0)):
        parts = pd.Series(tags.words(index), dtype=object).str.partition("=")
        for name in names:
            chosen = (parts[0] == name).to_numpy()
            if chosen.any():
                values = frame.reindex(columns=[name])[name].to_numpy(copy=True)
                values[row[chosen]] = _as(values.dtype, parts[2][chosen].map(unquote))
                frame = frame.assign(**{name: values})
    return frame


def _as(dtype: np.dtype, words: pd.Series) -> np.ndarray:
    if dtype.kind == "M":
        return pd.to_datetime(words, format="ISO8601", errors="coerce").to_numpy(dtype)
    return words.to_numpy(object) if dtype.kind == "O" else np.array([_as_float(word) for word in words])


def _as_float(word: str) -> float:
    try:
        return float(word.replace(",", "."))
    except ValueError:
        return np.nan
