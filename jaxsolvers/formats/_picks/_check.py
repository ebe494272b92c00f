"""What a file of picks holds, and what is wrong with it."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..._earth import central_longitude, near_longitude
from .._phases import are_residuals, are_teleseisms, reflections
from .._text import FilePath, Finding, findings_at, some
from .._usable import (
    NO_POSITION,
    NOT_LOCATED,
    are_placeholders,
    are_surface_waves,
    count_faults,
    faults,
    has_no_position,
    unplaced,
    waves,
)
from ._catalogue import NO_EVENT, UNLISTED, UNREADABLE
from ._clocks import clock_errors
from ._picks import Picks
from ._plausible import implausible
from ._read import Files, new_reading, read_with
from ._surface_checks import doubtful_surface_waves

_RECIPROCAL_SHARE = 0.1  # Of the pair's time, or of the median time if that is longer.
_SAID_OF_FILES = "columns", "station_columns", "event_columns", "day_first", "phase_codes"
_FAULTS = {
    "time is not a number": ("missing time", "the time is missing."),
    "not a first P or S": (
        "other phase",
        "the phase is no first P or S, nor a reflection such as PmP, so the pick is left out.",
    ),
    "zero offset": ("zero offset", "source and receiver are in one place, so the pick is left out."),
}


@dataclasses.dataclass(frozen=True)
class Report:
    """What `check` found. Print it, or take `to_dict()` for JSON.

    Attributes:
        sources: How many shots or events the picks name.
        receivers: How many geophones or stations they name.
        picks: Every time in the file, differential and unusable ones too.
        differential: How many of them are differences.
        usable: How many an inversion can use.
        left_out: Why it cannot use the others, and how many each reason holds for.
        phases: How many picks each has.
        extent: The least and greatest of each coordinate, of the absolute times, and of any periods.
        length_unit: Of `extent`, except for degrees.
        time_unit: Of `extent`.
        columns: For each file, what each of its columns was read as, with the unit.
        notes: What the reader had to decide.
        problems: Each with a `kind`, a `message`, a `file` and its `lines`.
    """

    sources: int
    receivers: int
    picks: int
    differential: int
    usable: int
    left_out: dict[str, int]
    phases: dict[str, int]
    extent: dict[str, tuple[float, float]]
    length_unit: str
    time_unit: str
    columns: dict[str, dict[str, str]]
    notes: tuple[str, ...]
    problems: tuple[Finding, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return what `jaxsolvers check --json` prints: the attributes, and a `format_version`."""
        problems = [{**vars(problem), "count": len(problem.lines)} for problem in self.problems]
        return {"format_version": 1, **vars(self), "problems": problems}

    def __str__(self) -> str:
        units = {"latitude": "degrees", "longitude": "degrees", "time": self.time_unit, "period": "s"}
        phases = some([f"{count:,} {name}" for name, count in self.phases.items()])
        differential = f"; {self.differential:,} differential" * bool(self.differential)
        lines = [f"{self.picks:,} picks ({phases}{differential})"]
        lines[0] += f" from {self.sources:,} sources at {self.receivers:,} receivers."
        lines += [
            f"  {name:10}{low:.8g} to {high:.8g} {units.get(name, self.length_unit)}"
            for name, (low, high) in self.extent.items()
        ]
        left_out = ", ".join(f"{count:,} ({reason})" for reason, count in self.left_out.items())
        lines += [f"{self.usable:,} can be used." + f" Left out: {left_out}." * bool(left_out), *self.notes, ""]
        for file, layout in self.columns.items():
            width = min(max(map(len, layout)), 30)
            lines += [f"{file} is read as:", *(f"  {label:{width}}  {meant}" for label, meant in layout.items()), ""]
        lines.append(f"{len(self.problems) or 'No'} problem{'s' * (len(self.problems) != 1)} found.")
        return "\n".join([*lines, *(f"- {problem.title}. {problem}" for problem in self.problems)])

    __repr__ = __str__


def check(picks: Picks | Files, stations: FilePath | None = None, **options: Any) -> Report:
    """Count a file's picks and list its problems, each with its lines. It reads on past bad values and doubts.

    Args:
        picks: A file of picks, or several that make one survey; or picks that are read already.
        stations: As for `read_picks`.
        **options: The other keywords of `read_picks`.

    Returns:
        The counts, the extent, how each column was read, and the problems.

    Raises:
        InputError: Only if it cannot count the picks, as when it does not know the format or which column is which.

    Examples:
        >>> from pathlib import Path
        >>> from jaxsolvers import formats
        >>> _ = Path("line.csv").write_text("shot x,geophone x,time (ms)\\n0,5,9.5\\n0,10,l8.5\\n")
        >>> [(problem.kind, problem.lines) for problem in formats.check("line.csv").problems]
        [('bad value', (3,))]
    """
    said = {name: options.pop(name) for name in _SAID_OF_FILES if name in options}
    reading = dataclasses.replace(new_reading(**said), tolerant=True)
    if not isinstance(picks, Picks):
        picks = read_with(reading, picks, stations, **options)
    table = picks.table
    fault = faults(picks, surface_waves=True, later_phases=True)
    usable = (fault == "") | (fault == NOT_LOCATED)
    of_events = table[~table["fault"].isin([NO_EVENT, UNLISTED])]
    used = {end: _named(rows, end) for end, rows in (("source", of_events), ("receiver", table))}
    problems = [*reading.findings, *_unusable(picks, fault), *_repeats(picks), *_reciprocals(picks, fault == "")]
    return Report(
        sources=len(used["source"]),
        receivers=len(used["receiver"]),
        picks=len(table),
        differential=int((table["other_source"] >= 0).sum()),
        usable=int(usable.sum()),
        left_out=count_faults(fault[~usable]),
        phases={str(name) or "unnamed": int(count) for name, count in table["phase"].value_counts().items()},
        extent=_extent(picks, of_events, [picks.sources.iloc[used["source"]], picks.receivers.iloc[used["receiver"]]]),
        length_unit=picks.length_unit,
        time_unit=picks.time_unit,
        columns=reading.layouts,
        notes=picks.notes,
        problems=(*problems, *_likely_mistakes(picks, fault)),
    )


def _named(table: pd.DataFrame, end: str) -> np.ndarray:
    return np.setdiff1d(pd.unique(table[[end, f"other_{end}"]].to_numpy().ravel()), -1)


def _likely_mistakes(picks: Picks, fault: np.ndarray) -> list[Finding]:
    """Times that a clock explains are not held against the units too."""
    # Neither a reflection nor a teleseism travels at anything like its distance over its time.
    if (indirect := (reflections(picks.table) != "") | are_teleseisms(picks)).any():
        direct = dataclasses.replace(picks, table=picks.table[~indirect])
        return _likely_mistakes(direct, fault[~indirect]) if len(direct) else []
    if (surface := are_surface_waves(picks.table)).any():
        others = dataclasses.replace(picks, table=picks.table[~surface])
        found = _likely_mistakes(others, fault[~surface]) if len(others) else []
        with np.errstate(over="ignore"):
            return [*found, *doubtful_surface_waves(picks, picks.table[surface & (fault == "")])]
    found, explained = clock_errors(picks, fault)
    rest = dataclasses.replace(picks, table=picks.table[~explained]) if explained.any() else picks
    with np.errstate(over="ignore"):  # A speed of infinity is impossible too.
        return [*found, *implausible(rest, (fault == "")[~explained])]


def _extent(picks: Picks, table: pd.DataFrame, ends: Sequence[pd.DataFrame]) -> dict[str, tuple[float, float]]:
    columns = {axis: np.concatenate([frame[axis].to_numpy(float) for frame in ends]) for axis in picks.axes}
    columns["time"] = table["time"][table["other_source"] < 0].to_numpy(float)
    columns |= {"period": table["period"].to_numpy(float)} if "period" in table else {}
    columns = {name: values[np.isfinite(values)] for name, values in columns.items()}
    if len(columns.get("longitude", ())):
        columns["longitude"] = near_longitude(columns["longitude"], central_longitude(columns["longitude"]))
    return {name: (float(values.min()), float(values.max())) for name, values in columns.items() if len(values)}


def _unusable(picks: Picks, fault: np.ndarray) -> Iterator[Finding]:
    table = picks.table
    for end, frame, kind in (("receiver", picks.receivers, "station"), ("source", picks.sources, "source")):
        unknown = np.append(has_no_position(picks, end), False)
        reason = NOT_LOCATED if end == "source" and picks.has_events else NO_POSITION
        chosen = (fault == reason) & unplaced(picks, end)
        numbers = np.unique(table[[end, f"other_{end}"]][chosen])
        names = frame["name"].iloc[numbers[unknown[numbers]]].tolist()
        if reason == NOT_LOCATED:
            message = f"{len(names):,} events have no hypocentre, and will be located first: {some(names)}."
            yield from findings_at(table[chosen], "no hypocentre", message)
        else:
            option = "--stations" if end == "receiver" or are_surface_waves(table).all() else "--events"
            message = f"{chosen.sum():,} picks name {len(names):,} {kind}s with no position: {some(names)}. "
            yield from findings_at(table[chosen], f"missing {kind}", f"{message}List them in the file of {option}.")
    message = f"{(fault == UNLISTED).sum():,} times are of events that are in no phase file or list, and are left out."
    yield from findings_at(table[fault == UNLISTED], "missing source", message)
    for reason, (kind, message) in _FAULTS.items():
        yield from findings_at(table[fault == reason], kind, message)
    absolute = (table["other_source"] < 0) & ~table["fault"].isin([UNREADABLE, NO_EVENT])
    yield from findings_at(table[absolute & are_placeholders(picks)], "zero time", "the time is 0, so it is left out.")
    negative = absolute & (table["time"] < 0) & ~are_residuals(table)
    is_out = (fault == "time is negative") | (not picks.has_events)
    for chosen, outcome in ((is_out, "It is left out."), (~is_out, "Is the origin time late?")):
        yield from findings_at(table[negative & chosen], "negative time", f"the time is negative. {outcome}")


def _classes(table: pd.DataFrame) -> list[str]:
    """The columns that tell apart the surface waves of one path."""
    return ["period", "kind", "mode"] if "period" in table else []


def _branches(table: pd.DataFrame) -> pd.Series:
    """Names that are alike for picks of one arrival. Pn and Sn may be picked beside another branch."""
    phase = table["phase"]
    return waves(table).mask(phase.isin(["Pn", "Sn", "PN", "SN"])).fillna(phase)


def _repeats(picks: Picks) -> Iterator[Finding]:
    table = picks.table.assign(wave=_branches(picks.table))
    # The lags of a catalogue and of cross-correlation are in separate files, and are not repeats of each other.
    table = table.assign(set=table["file"].where(table["other_source"] >= 0, ""))
    table = table[np.isfinite(table["time"].astype(float)) & (table["fault"] == "")]
    keys = ["source", "receiver", "other_source", "other_receiver", *_classes(table), "wave", "set"]
    repeats = table[table.duplicated(keys, keep=False)]
    if len(repeats):
        times = repeats.groupby(keys, dropna=False)["time"]
        spread = times.max() - times.min()
        source, receiver, *_, wave, _ = spread.idxmax()
        message = (
            f"{len(repeats):,} picks share their path and phase with another, and all are used. The times differ "
            f"by up to {spread.max():.4g} {picks.time_unit}, for {wave} from {picks.sources['name'][source]} "
            f"at {picks.receivers['name'][receiver]}."
        )
        yield from findings_at(repeats, "repeated picks", message)
    events = picks.sources
    if picks.has_events and len(twice := events[events["name"].duplicated(keep=False)]):
        message = f"these events share a name, and are kept apart: {some(twice['name'].unique().tolist())}."
        yield from findings_at(twice, "repeated event", message, picks.table)


def _reciprocals(picks: Picks, usable: np.ndarray) -> Iterator[Finding]:
    """A wave takes the same time in both directions, so no model can fit a pair better than they agree."""
    if picks.has_events:
        return
    both = pd.concat([picks.sources, picks.receivers])
    place = both.groupby(list(picks.axes), dropna=False).ngroup().to_numpy()
    table = picks.table[usable & (picks.table["other_source"] < 0)]
    table = table.assign(
        a=place[table["source"]], b=place[len(picks.sources) + table["receiver"]], wave=_branches(table)
    )
    if "period" in table:
        table["wave"] = table.groupby(["wave", *_classes(table)], dropna=False).ngroup()
    paths = table.groupby(["a", "b", "wave"], as_index=False)[["time", "error"]].median()
    pairs = paths[paths["a"] < paths["b"]].merge(paths, left_on=["a", "b", "wave"], right_on=["b", "a", "wave"])
    gap = (pairs["time_x"] - pairs["time_y"]).abs()
    allowed = _RECIPROCAL_SHARE * np.maximum((pairs["time_x"] + pairs["time_y"]) / 2, table["time"].median())
    bad = pairs[gap > (3 * np.hypot(pairs["error_x"], pairs["error_y"])).fillna(allowed)]
    if len(bad):
        keys = pd.MultiIndex.from_arrays([table[["a", "b"]].min(axis=1), table[["a", "b"]].max(axis=1), table["wave"]])
        message = (
            f"{len(bad):,} of {len(pairs):,} reciprocal pairs disagree, by up to {gap.max():.3g} {picks.time_unit}. "
            f"Over all pairs the RMS difference is {np.sqrt(np.mean(gap**2)):.3g} {picks.time_unit}."
        )
        chosen = keys.isin(pd.MultiIndex.from_frame(bad[["a_x", "b_x", "wave"]]))
        yield from findings_at(table[chosen], "reciprocal times", message)
