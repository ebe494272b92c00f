"""Dates and times of day, in UTC, to the microsecond."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ._numbers import BLANKS
from ._rows import Rows

_SECONDS = re.compile(r":\d\d:|T\d{6}")
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?![\d/.-])")


def from_fields(rows: Rows, indices: Sequence[int]) -> np.ndarray:
    """From six fields: year, month, day, hour, minute and second."""
    limits = {"year": (0, 9998), "month": (1, 12), "day": (1, 31), "hour": (0, 24), "minute": (0, 60)}
    year, month, day, hour, minute = (rows.whole(k, name, *limits[name]) for k, name in zip(indices, limits))
    return from_parts(rows, year * 10**4 + month * 100 + day, hour * 100 + minute, seconds(rows, indices[5]))


def seconds(rows: Rows, index: int) -> np.ndarray:
    return np.nan_to_num(rows.numbers(index, "second", -86_400, 86_400))


def from_parts(rows: Rows, yyyymmdd: np.ndarray, hhmm: np.ndarray, second: np.ndarray) -> np.ndarray:
    year, month, day = _full_year(yyyymmdd // 10**4), yyyymmdd // 100 % 100, yyyymmdd % 100
    first = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    date = first.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    rows.refuse((date.astype(first.dtype) != first) | (month < 1) | (month > 12), "{} is no date.", yyyymmdd)
    rows.refuse((hhmm // 100 > 24) | (hhmm % 100 > 60), "{} is no hour and minute.", hhmm)
    return date + np.rint(1e6 * (hhmm // 100 * 3600 + hhmm % 100 * 60 + second)).astype("timedelta64[us]")


def _full_year(year: np.ndarray) -> np.ndarray:
    return year + np.select([year < 50, year < 100], [2000, 1900], 0)


def from_words(rows: Rows, words: np.ndarray, name: str, *, exact: bool = True) -> np.ndarray:
    """From any usual spelling. A blank becomes NaT. An `exact` time must give its seconds."""
    codes, distinct = pd.factorize(words)
    text = pd.Series(distinct, dtype=object)
    dates = _parsed(text, "ISO8601").copy()  # pandas 2 warns of writing to what `.dt` returns.
    if (left := dates.isna() & ~text.str.lower().isin(BLANKS)).any():
        text = _year_first(rows, words, text[left].str.replace(r"(?<=:\d\d),", ".", regex=True))
        dates[left] = _parsed(text, "ISO8601")
        # The lenient parser would fill in whatever is absent from today's date, and is a hundred times as slow.
        spelt = text[dates[left].isna() & text.str.contains(r"\d{4}[ ,/-]|[A-Za-z]{3}[ -]\d\d ")]
        dates[spelt.index] = _parsed(spelt, "mixed")
        rows.refuse((dates.isna() & left).to_numpy()[codes], f"the {name} is '{{}}', which is no date.", words)
    untimed = dates.notna().to_numpy() & [exact and not _SECONDS.search(word) for word in distinct]
    rows.refuse(untimed[codes], f"the {name} '{{}}' has no seconds.", words)
    return dates.to_numpy()[codes]


def _parsed(text: pd.Series, spelling: str) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(text, format=spelling, utc=True, errors="coerce").dt.tz_localize(None).dt.as_unit("us")


def _year_first(rows: Rows, words: np.ndarray, text: pd.Series) -> pd.Series:
    """Rewrite dates such as 31/12/1999. One order holds for the whole column, so any day past the 12th settles it."""
    found = [match for match in map(_YEAR_LAST.match, text) if match]
    day_first = rows.reading.day_first
    if day_first is None:
        day_first = any(int(match[1]) > 12 or match[2] == "." for match in found)
        unsure = [match.string for match in found if int(match[1]) != int(match[3])]
        if unsure and not day_first and not any(int(match[3]) > 12 for match in found):
            line = rows.line[[word.startswith(unsure[0][:8]) for word in words]][:1]
            message = f"'{unsure[0]}' could start with the day or the month. Pass --day-first or --month-first."
            rows.reading.doubt(rows.path, line, message)

    def rewritten(match: re.Match[str]) -> str:
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        return f"{_full_year(np.array(int(match[4])))}-{month:0>2}-{day:0>2}"

    return text.map(lambda word: rewritten(match) + word[match.end() :] if (match := _YEAR_LAST.match(word)) else word)
