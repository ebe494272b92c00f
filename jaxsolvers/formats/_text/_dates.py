"""Dates and times of day, in UTC, to the microsecond."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ._numbers import BLANKS
from ._rows import Rows

_SECONDS = re.compile(r":\d\d:|T\d{6}")
_HAS_A_YEAR = re.compile(r"\d{4}[ ,/-]|[A-Za-z]{3}[ -]\d\d ")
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
    day_first = _is_day_first(rows, words, distinct)
    text = pd.Series([_year_first(word, day_first) for word in distinct], dtype=object)
    dates = _parsed(text, "ISO8601").copy()  # pandas 2 warns of writing to what `.dt` returns.
    # The lenient parser would fill in whatever is absent from today's date, and is a hundred times as slow.
    spelt = [k for k in np.flatnonzero(dates.isna()) if _HAS_A_YEAR.search(text[k])]
    dates[spelt] = _parsed(text[spelt], "mixed")
    unreadable = [is_absent and word.lower() not in BLANKS for word, is_absent in zip(distinct, dates.isna())]
    rows.refuse(np.array(unreadable, bool)[codes], f"the {name} is '{{}}', which is no date.", words)
    untimed = dates.notna().to_numpy() & [exact and not _SECONDS.search(word) for word in distinct]
    rows.refuse(untimed[codes], f"the {name} '{{}}' has no seconds.", words)
    return dates.to_numpy()[codes]


def _parsed(text: pd.Series, spelling: str) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(text, format=spelling, utc=True, errors="coerce").dt.tz_localize(None).dt.as_unit("us")


def _is_day_first(rows: Rows, words: np.ndarray, distinct: np.ndarray) -> bool:
    """In dates such as 31/12/1999. One order holds for the whole column, so any day past the 12th settles it."""
    if rows.reading.day_first is not None:
        return rows.reading.day_first
    found = [match for match in map(_YEAR_LAST.match, distinct) if match]
    if any(int(match[1]) > 12 or match[2] == "." for match in found):
        return True
    unsure = [match.string for match in found if int(match[1]) != int(match[3])]
    if unsure and not any(int(match[3]) > 12 for match in found):
        message = f"'{unsure[0]}' could start with the day or the month. Pass --day-first or --month-first."
        rows.reading.doubt(rows.path, rows.line[words == unsure[0]][:1], message)
    return False


def _year_first(word: str, day_first: bool) -> str:
    """With a decimal point in its seconds."""
    if match := _YEAR_LAST.match(word):
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        word = f"{_full_year(np.array(int(match[4])))}-{month:0>2}-{day:0>2}{word[match.end() :]}"
    return re.sub(r"(?<=:\d\d),", ".", word) if "," in word else word
