"""What the readers of surface waves share: which wave a file holds, and stations that are both ends of paths."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ..._earth import epicentral_distance
from ..._exceptions import InputError
from .._names import words_in
from .._text import FilePath, Reading, Rows, entries
from ._catalogue import distinct
from ._columns import PARTS
from ._picks import GEOGRAPHIC, Picks

WAVES, KINDS = ("Rayleigh", "Love"), ("phase", "group")

PerFile = float | str | Sequence[float] | Sequence[str]  # One value for all files, or one for each.
Stated = dict[str, str | float]  # A file's "wave", "kind" and "period", as far as the user gives them.

_WILDEST = 1e12  # In any unit.
_IN_A_TITLE = {
    "Rayleigh": r"\brayleigh\b",
    "Love": r"\blove\b",
    **{kind: rf"\b{kind} (vel|speed|t?time|travel|delay|disp)|(rayleigh|love)( waves?)? {kind}\b" for kind in KINDS},
}
# SurfATT's files end in _ph and _gr.
_IN_A_NAME = {"Rayleigh": "rayleigh", "Love": r"\blove", "phase": r"\bph(ase)?\b", "group": r"\bgr(oup)?\b"}


def for_each_file(count: int, *, wave: PerFile = (), kind: PerFile = (), period: PerFile = ()) -> list[Stated]:
    """What the user says of each file's surface waves. A "-" says nothing of that file."""
    said: list[Stated] = [{} for _ in range(count)]
    for what, given in {"wave": wave, "kind": kind, "period": period}.items():
        words = entries(given if isinstance(given, str) else [str(x) for x in np.ravel(() if given is None else given)])
        if len(words) not in (0, 1, count):
            raise InputError(f"--{what} takes one value, or one for each of the {count} files, not {len(words)}.")
        for of_file, word in zip(said, words * count if len(words) == 1 else words):
            of_file |= {} if word == "-" else {what: _understood(what, word)}
    return said


def _understood(what: str, word: str) -> str | float:
    if what == "period":
        if not 0 < (period := float(pd.to_numeric(word, errors="coerce"))) < np.inf:
            raise InputError(f"--period must be a positive number of seconds, not {word!r}.")
        return period
    choices = {choice.lower(): choice for choice in (WAVES if what == "wave" else KINDS)}
    if word.lower() not in choices:
        raise InputError(f"--{what} must be {' or '.join(choices.values())}, not {word!r}.")
    return choices[word.lower()]


def refuse_contradicted(picks: Picks, said: list[Stated]) -> None:
    """What a file says of itself holds, so a flag that no pick has taken would be ignored without a word."""
    for what, value in dict.fromkeys(pair for of_file in said for pair in of_file.items()):
        if "period" not in picks.table:
            raise InputError(f"--{what} is for surface waves, and these picks have no periods.")
        if not (picks.table["phase" if what == "wave" else what] == value).any():
            raise InputError(
                f"--{what} is {value}, but the picks' files say otherwise. It is for those that do not say."
            )


def stated(reading: Reading, path: FilePath, what: str, title: str = "") -> str:
    """The "wave" or the "kind" of a file that has no column for it: by its title, the user's flag, or its name."""
    choices = WAVES if what == "wave" else KINDS
    name = " ".join(words_in(Path(path).stem))
    by_title = [choice for choice in choices if re.search(_IN_A_TITLE[choice], " ".join(words_in(title)))]
    by_name = [choice for choice in choices if re.search(_IN_A_NAME[choice], name)]
    noun = "waves" if what == "wave" else "times"
    if len(by_title) == 1:
        reading.notes.append(f"{path} is read as {by_title[0]} {noun}, as its title says.")
        return by_title[0]
    if what in reading.surface:
        return str(reading.surface[what])
    choice = by_name[0] if len(by_name) == 1 else choices[0]
    if what == "wave" or choice != choices[0]:
        reason = "as its name suggests" if len(by_name) == 1 else "since it does not say"
        reading.notes.append(f"{path} is read as {choice} {noun}, {reason}. To change that, pass --{what}.")
    return choice


def path_lengths(sources: pd.DataFrame, receivers: pd.DataFrame, table: pd.DataFrame, axes: tuple) -> np.ndarray:
    """On the map: along a great circle in km, or along a level line."""
    start, end = (frame[list(axes)].fillna({"depth": 0.0}).to_numpy(float) for frame in (sources, receivers))
    start, end = start[table["source"]], end[table["receiver"]]
    with np.errstate(over="ignore", invalid="ignore"):  # A wild position is infinitely far, which `check` shows.
        return epicentral_distance(start, end) if axes == GEOGRAPHIC else np.linalg.norm((start - end)[:, :-1], axis=1)


def speeds_in(rows: Rows, index: int, values: np.ndarray) -> np.ndarray:
    """A column's `values` as velocities. People write 0 for one that was not measured, which becomes NaN."""
    possible = (values > 1 / _WILDEST) & (values < _WILDEST)
    rows.refuse(~possible & (np.abs(values) > 0), "the velocity is {}, which no wave has.", index=index)
    return np.where(possible, values, np.nan)


def names_of_places(places: pd.DataFrame) -> list[str]:
    """Such as 46.928N_11.412E. Unlike a running number, it is the same in every file of a survey."""
    pairs = zip(places["latitude"], places["longitude"])
    return [f"{abs(north):.10g}{'NS'[north < 0]}_{abs(east):.10g}{'EW'[east < 0]}" for north, east in pairs]


def stations_at(places: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The distinct latitudes and longitudes as stations at sea level, and each row's number among them."""
    stations, number = distinct(places, GEOGRAPHIC[1:])
    return stations.assign(name=names_of_places(stations), depth=0.0), number


def as_a_map(
    ends: dict[str, pd.DataFrame], stations: pd.DataFrame | None, events: pd.DataFrame | None
) -> tuple[dict[str, pd.DataFrame], pd.DataFrame | None, pd.DataFrame | None]:
    """With surface waves alone, y is north and not height, and a source that is only named is one of the stations."""
    stations, events = (None if listed is None else _level(listed) for listed in (stations, events))
    if stations is not None and events is None and not set(PARTS) & set(ends["source"]):
        events = stations.drop(columns=["code", "since", "until"], errors="ignore").drop_duplicates("name")
    return {end: _level(frame) for end, frame in ends.items()}, stations, events


def _level(places: pd.DataFrame) -> pd.DataFrame:
    return places.assign(z=0.0) if "y" in places and "z" not in places else places


def have_picks(sources: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
    return sources.index.isin(table[["source", "other_source"]].to_numpy().ravel())


def with_stations_as_shots(picks: Picks) -> Picks:
    """A source of surface waves alone has a known place and time."""
    if "period" not in picks.table:
        return picks
    body_waves = picks.table[picks.table["period"].isna() & picks.table["time"].notna()]
    are_events = have_picks(picks.sources, body_waves) & picks.has_events
    return dataclasses.replace(picks, sources=picks.sources.assign(kind=np.where(are_events, "event", "shot")))


def on_the_ground(sources: pd.DataFrame, receivers: pd.DataFrame, chosen: np.ndarray) -> pd.DataFrame:
    """The sources, of which the `chosen` take the height of a receiver in their place, or else sea level."""
    place = list(GEOGRAPHIC[1:])
    theirs = sources[place].merge(receivers.drop_duplicates(place), "left", on=place)["depth"].to_numpy()
    depth = np.where(np.isnan(theirs), sources["depth"].fillna(0.0), theirs)
    return sources.assign(depth=sources["depth"].mask(chosen & sources["latitude"].notna(), depth))
