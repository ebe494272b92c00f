"""Surface waves in a table: their periods, waves, kinds and modes, and their times from whichever columns give them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._names import KILOMETRES, KM_PER_SECOND, SECONDS, meaning, plain, vocabulary
from .._text import BLANKS, Reading, Table
from ._columns import MEASURES, PICK_COLUMNS, SURFACE_COLUMNS
from ._period_columns import Measure, as_measure
from ._picks import GEOGRAPHIC
from ._surface_waves import have_picks, names_of_places, on_the_ground, path_lengths, speeds_in, stated

_WAVES = vocabulary({"Rayleigh": "rayleigh rayleighwave ray r r0 lr zz rr", "Love": "love lovewave l l0 lq tt"})
_KINDS = vocabulary({"phase": "phase phasevelocity ph c", "group": "group groupvelocity gr grp g u"})
_HERTZ = {"Hz": 1.0, "mHz": 1e-3}
_LENGTHS_AGREE = 0.05


def words_for(reading: Reading, labels: Sequence[str], has_period_columns: bool) -> dict[str, str]:
    """Names such as `velocity`, `mode` and `lat1` are read only in a table that has periods."""
    said = [entry.partition("=")[0] for entry in reading.columns.get("--columns", ())]
    names = {meaning(label, SURFACE_COLUMNS)[0] for label in [*labels, *said]}
    # Beside a bare time, a frequency may be that of a source or an antenna.
    has_frequencies = "frequency" in names and (bool(names & {*MEASURES}) or "wave" in reading.surface)
    has_frequencies |= "frequency" in {meaning(label, SURFACE_COLUMNS)[0] for label in said}
    has_periods = "period" in names or "period" in reading.surface or has_period_columns
    return SURFACE_COLUMNS if has_periods or has_frequencies else PICK_COLUMNS


def with_classes_named(table: Table) -> Table:
    """People head both the wave and the kind `type`, or either `kind` or `mode`. Their values tell which is meant."""
    names = {}
    for name in filter(table.__contains__, ("type", "kind", "mode", "phase")):
        values = set(map(plain, pd.unique(table.rows.words(table.columns[name].index))))
        if values <= set(_WAVES) or values <= set(_KINDS):
            names[name] = "phase" if values <= set(_WAVES) else "kind"
    names = {name: meant for name, meant in names.items() if meant not in table or meant in names}
    table = table.renamed(names)
    for meant, known in (("phase", _WAVES), ("kind", _KINDS)):  # Or Love waves would pass for Rayleigh waves.
        for index in table.unknown() if meant not in table else ():
            if np.mean([len(word) > 1 and plain(word) in known for word in table.rows[:1000].words(index)]) > 0.5:
                table.doubt(index, meant)
    return table


def with_surface_waves(
    table: Table,
    title: str,
    periods: Sequence[Measure],
    picks: pd.DataFrame,
    ends: dict[str, pd.DataFrame],
    axes: tuple[str, ...],
    units: tuple[str, str],
) -> tuple[pd.DataFrame, str]:
    """The picks and their unit of time. The `ends` that surface waves leave from are put on the ground."""
    classes = _classes_in(table, title, picks["phase"].to_numpy(object), periods)
    if not classes["is_surface"].any():
        return picks, units[1]
    picks = picks.assign(**{name: values.to_numpy() for name, values in classes.items()})
    if "time" in table:
        picks[["time", "error"]] *= 1.0 if units[1] == "s" else table.factor("time", "s", SECONDS)
    if axes == GEOGRAPHIC:
        are_stations = ~have_picks(ends["source"], picks[~picks["is_surface"] & picks["time"].notna()])
        ends["source"] = on_the_ground(ends["source"], ends["receiver"], are_stations)
        if picks["is_surface"].all():
            ends |= {end: x.assign(name=names_of_places(x)) for end, x in ends.items() if "name" not in x}
    length = path_lengths(ends["source"], ends["receiver"], picks, axes)
    return _with_times(table, title, picks, periods, length, units[0]), "s"


def _classes_in(table: Table, title: str, phase: np.ndarray, periods: Sequence[Measure]) -> pd.DataFrame:
    """Each row's `phase`, `period`, `kind` and `mode`. A body wave has no period, whatever its amplitude's was."""
    rows, reading = table.rows, table.rows.reading
    if "period" in table:
        period = table.numbers("period", blank=np.nan, unit="s") * table.factor("period", "s", SECONDS)
    elif "frequency" in table:
        period = 1 / (
            table.numbers("frequency", 1e-9, blank=np.nan, unit="Hz") * table.factor("frequency", "Hz", _HERTZ)
        )
    else:
        period = np.full(len(rows), reading.surface.get("period", np.nan))
    if "phase" in table:
        wave = rows.each(table.index("phase"), lambda word: _WAVES.get(plain(word), ""), object)
        is_surface = wave != ""
    else:
        is_surface = np.full(len(rows), True)
        wave = np.full(len(rows), stated(reading, rows.path, "wave", title), object)
    rows.refuse(is_surface & ~(period > 0) & (not periods), "a surface wave needs a period that is positive.")
    kind, mode = np.full(len(rows), "", object), np.zeros(len(rows), int)
    if "kind" in table:
        spelt = _KINDS | dict.fromkeys(map(plain, BLANKS), "phase")
        kind[is_surface] = rows[is_surface].each(table.index("kind"), lambda word: spelt.get(plain(word), ""), object)
        rows.refuse(is_surface & (kind == ""), "the kind is '{}', not phase or group.", index=table.index("kind"))
    if "mode" in table:
        is_first = rows.each(table.index("mode"), lambda word: word.lower() in (*BLANKS, "fundamental"))
        mode[is_surface & ~is_first] = rows[is_surface & ~is_first].whole(table.index("mode"), "mode", 0, 1000)
    period = np.where(is_surface & (period > 0), period, np.nan)
    classes = {"phase": np.where(is_surface, wave, phase), "period": period, "kind": kind, "mode": mode}
    return pd.DataFrame(classes).assign(is_surface=is_surface)


def _with_times(
    table: Table, title: str, picks: pd.DataFrame, periods: Sequence[Measure], length: np.ndarray, unit: str
) -> pd.DataFrame:
    """A row for each value of each column of times or velocities, in s. `length` is each path's, in this `unit`.

    The `picks` have a row for each of the table's, with its `time` and `error` in s if there is a column `time`.
    """
    named = [as_measure(column.index, name, column.unit) for name, column in table.columns.items() if name in MEASURES]
    is_surface, parts = picks.pop("is_surface").to_numpy(), []
    if "time" in table and len(named) < 2:  # A velocity beside the time only repeats it, or stands in for it.
        parts.append(picks[picks["time"].notna() | ~is_surface | (not named)])
        if named and named[0].kind:
            parts[0] = parts[0].assign(kind=parts[0]["kind"].replace("", named[0].kind))
        is_surface = is_surface & picks["time"].isna().to_numpy()
        named = named if is_surface.any() else []
    else:
        parts.append(picks[~is_surface])
    measures = _with_quantities(table, title, periods, length) if periods else named
    if any(measure.quantity == "velocity" for measure in measures):
        length = _own_lengths(table, length, unit)
    for measure in measures:
        with np.errstate(over="ignore", invalid="ignore"):  # A wild value becomes infinite, which `check` shows.
            time, error = _measured(table, measure, length, unit)
        part = picks.assign(time=time, error=error, period=measure.period or picks["period"])
        # Among several columns, an empty cell is no measurement. In the only one, it is a missing time.
        has_value = ~np.isnan(table.rows.glimpse(measure.index)) if len(measures) > 1 else True
        parts.append((part.assign(kind=measure.kind) if measure.kind else part)[is_surface & has_value])
    picks = pd.concat(parts).sort_values("line", kind="stable", ignore_index=True)
    if (unsaid := picks["period"].notna() & (picks["kind"] == "")).any():
        picks.loc[unsaid, "kind"] = stated(table.rows.reading, table.rows.path, "kind", title)
    return picks


def _with_quantities(table: Table, title: str, periods: Sequence[Measure], length: np.ndarray) -> list[Measure]:
    """Columns labelled only with their periods hold what the title says, or what their values leave no doubt of."""
    if all(measure.quantity for measure in periods):
        return list(periods)
    reading, path = table.rows.reading, table.rows.path
    said = [
        name for name, word in (("time", "times?"), ("velocity", "velocit|speed")) if re.search(word, title.lower())
    ]
    with np.errstate(all="ignore"):
        values = pd.DataFrame(np.log([table.rows.glimpse(measure.index) for measure in periods]).T)
        as_speeds, as_times = (
            x.where(np.isfinite(x)).std().dropna().median() for x in (values, values.sub(np.log(length), axis=0))
        )
    shown = ["time"] if as_times < as_speeds / 2 else ["velocity"] if as_speeds < as_times / 2 else []
    quantity, *others = (said if len(said) == 1 else shown) or ["time", "velocity"]
    if others:
        advice = "Label them as in 'time 10 s' or 'velocity 10 s', or say which in a title."
        reading.doubt(path, [], f"the columns for its periods could hold times or velocities. {advice}")
    elif len(said) != 1:
        reason = "grow with distance, so they are read as times" if quantity == "time" else "are read as velocities"
        reading.notes.append(f"The values of {path} {reason}.")
    return [measure._replace(quantity=measure.quantity or quantity) for measure in periods]


def _own_lengths(table: Table, length: np.ndarray, unit: str) -> np.ndarray:
    """A velocity was found with the file's own distance, which may be on an ellipsoid."""
    if "distance" not in table:
        return length
    own = table.numbers("distance", 0, blank=np.nan, unit=unit)
    if table.unit("distance", unit) != unit:
        own = own * table.factor("distance", unit, KILOMETRES) / KILOMETRES.get(unit, np.nan)
    if np.mean(np.abs(own - length) > _LENGTHS_AGREE * length) > 0.5:
        label = table.labels[table.index("distance")]
        advice = f"Give its unit, as in {table.flag} 'distance/m={label}', or skip it with {table.flag}='-={label}'."
        table.rows.reading.doubt(table.rows.path, [], f"'{label}' is not the paths' length in {unit}. {advice}")
    return np.where(np.isnan(own), length, own)


def _measured(table: Table, measure: Measure, length: np.ndarray, unit: str) -> tuple[np.ndarray, np.ndarray]:
    """A column's times and their errors, in s."""
    rows, is_speed = table.rows, measure.quantity == "velocity"
    usual, sizes = (f"{unit}/s", KM_PER_SECOND) if is_speed else ("s", SECONDS)
    own = measure.unit or usual
    values = rows.readings(measure.index, measure.quantity)
    if own != usual and not {own, usual} <= set(sizes):
        raise rows.error(0, f"'{table.labels[measure.index]}' above is in {own}, which does not compare with {usual}.")
    at = f" at {measure.period:g} s" if measure.period else ""
    table.read_as[measure.index] = f"{measure.kind} {measure.quantity}{at}, in {own}".strip()
    if is_speed:
        values = speeds_in(rows, measure.index, values)
    scaled = values * (1.0 if own == usual else sizes[own] / sizes[usual])
    time = length / scaled if is_speed else scaled
    name = "velocity_error" if is_speed and "velocity_error" in table else "error"
    if name not in table:
        return time, np.full(len(rows), np.nan)
    # With no unit of its own, an error is in that of the value beside it.
    given = "m/s" if "m/s" in table.labels[table.index(name)] and table.unit(name, "") == "ms" else ""
    given = given or table.unit(name, own)
    errors = rows.numbers(table.index(name, given), "error", 0, blank=np.nan)
    if given in SECONDS:
        errors = errors * SECONDS[given]
    elif given == "%" or given == own or {given, own} <= set(sizes):
        share = 0.01 if given == "%" else 1 / values if given == own else sizes[given] / sizes[own] / values
        errors = errors * share * time
    else:
        raise rows.error(0, f"the errors are in {given} and the values in {own}, which do not compare.")
    return time, np.where(errors > 0, errors, np.nan)
