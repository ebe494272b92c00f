"""What a format has no column for, kept in a comment such as `#: error=0.05` above its row. Other programs skip it."""

from collections.abc import Sequence
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd

from .._text import Rows, is_number

_MARK = ":"


def tag_lines(wanted: pd.DataFrame, written: pd.DataFrame) -> np.ndarray:
    """Per row, the line that restores the `wanted` values of the columns of `written`, or "" if they are the same."""
    lines = np.full(len(written), "", object)
    for name in written.columns.intersection(wanted.columns):
        values, plain = wanted[name].to_numpy(), written[name].to_numpy()
        differs = (values != plain) & ~(pd.isna(values) & pd.isna(plain))
        lines[differs] += np.array([f" {name}={quote(str(value))}" for value in values[differs]], object)
    return np.where(lines != "", f"#{_MARK}" + lines + "\n", "")


def with_tags(frame: pd.DataFrame, lines: np.ndarray, rows: Rows, names: Sequence[str]) -> pd.DataFrame:
    """Apply the file's tags to these columns of a frame, whose rows came from `lines`."""
    tags = rows[np.flatnonzero((rows.width == 0) & (rows.remark > 1))].remarks()
    tags = tags[tags.words(0) == _MARK]
    if not len(tags):
        return frame
    above = np.searchsorted(rows.data().line, tags.line)
    row = pd.Index(lines).get_indexer(np.append(rows.data().line, 0)[above])
    for index in range(1, tags.width.max(initial=0)):
        parts = pd.Series(tags.words(index), dtype=object).str.partition("=")
        for name in names:
            chosen = (parts[0] == name).to_numpy() & (row >= 0)
            if chosen.any():
                values = frame[name].to_numpy(copy=True)
                values[row[chosen]] = _as(values.dtype, parts[2][chosen].map(unquote))
                frame = frame.assign(**{name: values})
    return frame


def _as(dtype: np.dtype, words: pd.Series) -> np.ndarray:
    if dtype.kind == "M":
        return pd.to_datetime(words, format="ISO8601", errors="coerce").to_numpy(dtype)
    return words.to_numpy(object) if dtype.kind == "O" else words.where(words.map(is_number), "nan").to_numpy(float)
