"""The one table of picks that every format is read into."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..._exceptions import InputError

GEOGRAPHIC = ("depth", "latitude", "longitude")
MOST_PICKS = 20_000_000

_DEFAULTS = {
    "phase": "P",
    "error": np.nan,
    "weight": 1.0,
    "other_source": -1,
    "other_receiver": -1,
    "fault": "",
    "file": "",
    "line": 0,
}


@dataclasses.dataclass(frozen=True, eq=False)
class Picks:
    """Observed travel times, with where they start and end.

    Attributes:
        sources: A row per shot or event: `name` and the `axes`. Events may also have `origin_time` and `magnitude`.
            `kind` is "shot" or "event". Without it, sources on a map are events, and others are shots.
        receivers: A row per geophone or station: `name` and the `axes`, which are NaN if they are not known.
        table: A row per time in the file. `source` and `receiver` are row numbers of those two tables, and `time`
            counts from the origin. These columns are filled in if absent: `phase`; `error`, the standard error or
            NaN; `weight`; `other_source` and `other_receiver`, which are -1, or for a differential time give the
            arrival that is subtracted; `fault`, empty or why the pick must not be used; `file` and `line`.
            Surface waves have the `phase` "Rayleigh" (their default) or "Love", and a `period` in s, which is NaN for
            other picks. Beside it are filled in `kind`, "phase" or "group"; and `mode`, 0 for the fundamental.
            A teleseism may have a `residual` against a reference Earth in place of its time. That is moved to `time`,
            and marked in `is_residual`.
        axes: ("x", "z") or ("x", "y", "z") with z up, or ("depth", "latitude", "longitude") in km and degrees.
        length_unit: Of the positions. On a map it is km, whatever is given.
        time_unit: Of `time` and `error`, such as "s" or "ms".
        notes: What the reader had to decide.

    Raises:
        InputError: If a table lacks a column, or a pick names a row that is not there.

    Examples:
        >>> import pandas as pd
        >>> from jaxsolvers import formats
        >>> places = pd.DataFrame({"x": [0.0, 5.0, 10.0], "z": 0.0})
        >>> times = pd.DataFrame({"source": 0, "receiver": [1, 2], "time": [0.01, 0.02]})
        >>> formats.Picks(places, places, times, axes=("x", "z"))
        <Picks: 2 times, 1 sources, 2 receivers, in x, z>
    """

    sources: pd.DataFrame
    receivers: pd.DataFrame
    table: pd.DataFrame
    axes: tuple[str, ...]
    length_unit: str = "m"
    time_unit: str = "s"
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.axes not in (("x", "z"), ("x", "y", "z"), GEOGRAPHIC):
            raise InputError(f"axes must be ('x', 'z'), ('x', 'y', 'z') or {GEOGRAPHIC}, not {self.axes}.")
        if self.axes == GEOGRAPHIC:
            object.__setattr__(self, "length_unit", "km")
        for name in ("sources", "receivers"):
            frame = _completed(name, getattr(self, name), self.axes, {})
            object.__setattr__(self, name, with_names(frame))
        if "kind" in self.sources and not self.sources["kind"].dropna().isin(["shot", "event"]).all():
            raise InputError("sources.kind must be 'shot' or 'event'.")
        table = pd.DataFrame(self.table)
        table = _with_residuals(table) if "residual" in table else table
        table = _with_classes(table) if "period" in table else table
        table = _completed("table", table, ("source", "receiver", "time"), _DEFAULTS)
        for end, count in (("source", len(self.sources)), ("receiver", len(self.receivers))):
            for column, least in ((end, 0), (f"other_{end}", -1)):
                if len(table) and (
                    table[column].dtype.kind != "i" or not table[column].between(least, count - 1).all()
                ):
                    raise InputError(f"table.{column} must hold row numbers of the {count} {end}s, from 0.")
        object.__setattr__(self, "table", table)

    @property
    def has_events(self) -> bool:
        """Whether the sources' places and origin times are uncertain, as an earthquake's are and a shot's are not."""
        kinds = self.sources["kind"].dropna() if "kind" in self.sources else ()
        return "event" in set(kinds) if len(kinds) else self.axes == GEOGRAPHIC

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        sources, receivers = self.table["source"].nunique(), self.table["receiver"].nunique()
        return f"<Picks: {len(self):,} times, {sources:,} sources, {receivers:,} receivers, in {', '.join(self.axes)}>"


def with_names(places: pd.DataFrame) -> pd.DataFrame:
    """Sources or receivers that have no names are numbered from 1."""
    return places if "name" in places else places.assign(name=(places.index + 1).astype(str))


def with_kind(picks: Picks, kind: str | None) -> Picks:
    """With sources that are all of this kind, if one is given."""
    if kind is None or picks.has_events == (kind == "event"):
        return picks
    return dataclasses.replace(picks, sources=picks.sources.assign(kind=kind))


def _with_residuals(table: pd.DataFrame) -> pd.DataFrame:
    time = table.reindex(columns=["time"])["time"]
    if not (is_residual := time.isna() & table["residual"].notna()).any():
        return table.assign(time=time)
    return table.assign(time=time.fillna(table["residual"]), is_residual=is_residual).drop(columns="residual")


def _with_classes(table: pd.DataFrame) -> pd.DataFrame:
    """With every surface wave's phase, kind and mode. Other picks have an empty kind."""
    has_period = table["period"].notna()
    given = table.reindex(columns=["kind", "mode"])
    kind = given["kind"].astype(object).where(given["kind"].notna() & (given["kind"] != ""), "phase")
    if not kind[has_period].isin(["phase", "group"]).all():
        raise InputError("table.kind must be 'phase' or 'group'.")
    mode = pd.to_numeric(given["mode"].fillna(0), errors="coerce")
    if not ((mode >= 0) & (mode % 1 == 0)).all():
        raise InputError("table.mode must be a whole number, from 0 for the fundamental mode.")
    phase = table["phase"] if "phase" in table else np.where(has_period, "Rayleigh", "P")
    return table.assign(phase=phase, kind=kind.where(has_period, ""), mode=mode.astype(int))


def _completed(name: str, given: pd.DataFrame, needed: Sequence[str], defaults: Mapping[str, object]) -> pd.DataFrame:
    frame = pd.DataFrame(given).reset_index(drop=True)
    if missing := [column for column in needed if column not in frame]:
        raise InputError(f"{name} has no column {missing[0]!r}. It needs {', '.join(needed)}.")
    return frame.assign(**{column: value for column, value in defaults.items() if column not in frame})
