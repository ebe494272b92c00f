"""CSV in which names stay text when a spreadsheet opens it."""

import re

import pandas as pd

from ._text import FilePath, per_distinct

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# Formulas; numbers that would be shown otherwise; dates and times; and truth values.
_NOT_KEPT = re.compile(
    rf"\s*[=+\-@'#].*|[\t\r].*|0\d+|\d{{12,}}|[\d.,]+e[+-]?\d+|\d*[.,]\d*0|\d+([-/:]\d+)+|\d+%"
    rf"|{_MONTH}[a-z]?[- ]?\d+|\d+[- ]?{_MONTH}|true|false",
    re.IGNORECASE | re.DOTALL,
)


def write_csv(table: pd.DataFrame, path: FilePath, *, digits: int | None = None) -> None:
    """A word that a spreadsheet would run or reformat gets a leading apostrophe."""

    def kept(word: str) -> str:
        return f"'{word}" if _NOT_KEPT.fullmatch(word) else word

    words = table.select_dtypes(["object", "string"]).fillna("").astype(str)
    table = table.assign(**{name: per_distinct(words[name].to_numpy(object), kept) for name in words})
    # Without a byte-order mark, Excel garbles accents.
    plain = all("".join(words[name].unique()).isascii() for name in words)
    # By default, pandas leaves out the time of day if it is midnight throughout.
    styles = {"float_format": digits and f"%.{digits}g", "date_format": "%Y-%m-%d %H:%M:%S.%f"}
    table.to_csv(path, index=False, encoding="utf-8" if plain else "utf-8-sig", **styles)
