"""TomoATT's text results: src_rec, the objective, station corrections and inversion grids."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ._picks import GEOGRAPHIC, Picks
from ._picks._src_rec import are_events, rows_of
from ._text import FilePath, Reading, read_lines, read_rows

_KINDS = ("", "_abs", "_cs_dif", "_cr_dif", "_tele")


class SrcRecWriter:
    """Writes the picks of a src_rec file again with other times and hypocentres, echoing that file's ids."""

    def __init__(self, picks: Picks, original: FilePath) -> None:
        rows = rows_of(original, Reading(), read_lines(original)).data()
        listed = rows[np.isin(rows.line, picks.table["line"])]
        self._picks, self._event_ids = picks, rows[are_events(rows)].words(0)
        self._station_ids = list(zip(listed.words(1), listed.words(6)))

    def write(self, path: FilePath, times: np.ndarray, hypocentres: np.ndarray, origin_shifts: np.ndarray) -> None:
        events, table = self._picks.sources, self._picks.table
        stations = [_station(*row) for row in self._picks.receivers[["name", *GEOGRAPHIC]].to_numpy()]
        places = [f"{north:9.4f} {east:9.4f} {depth:9.4f}" for depth, north, east in hypocentres]
        names = list(events["name"])
        blocks: list[list[str]] = [[] for _ in self._event_ids]
        columns = (table[name] for name in ("source", "receiver", "other_source", "other_receiver", "phase", "weight"))
        for event, station, other_event, other_station, phase, weight, time, ids in zip(
            *columns, times, self._station_ids
        ):
            if other_event < 0:
                middle = phase
            elif other_event == event:
                middle = f"{ids[1]:>5} {stations[other_station]} {phase},cs"
            else:
                middle = f"{ids[1]:>5} {names[other_event]} {places[other_event]} {phase},cr"
            start = f"{self._event_ids[event]:>7} {ids[0]:>5} {stations[station]}"
            blocks[event].append(f"{start} {middle} {time:9.4f} {weight:6.4f}\n")
        origins = pd.to_datetime(events["origin_time"]) + pd.to_timedelta(origin_shifts, "s").as_unit("us")
        with open(path, "w", encoding="utf-8") as file:
            # Rounding comes first, so that 59.999 s carries into the minute.
            for k, (at, magnitude, block) in enumerate(zip(origins.dt.round("10ms"), events["magnitude"], blocks)):
                date = f"{at.year} {at.month} {at.day} {at.hour} {at.minute} {at.second + at.microsecond / 1e6:5.2f}"
                file.write(f"{self._event_ids[k]:>7} {date} {places[k]} {magnitude:5.2f} {len(block):5d} {names[k]}")
                file.writelines([" 1.0000\n", *block])


def _station(name: str, depth: float, latitude: float, longitude: float) -> str:
    return f"{name} {latitude:9.4f} {longitude:9.4f} {0.0 - 1000 * depth:9.4f}"


def objective_header(counts: Sequence[int]) -> str:
    """`counts` holds the rows in all, then those that are absolute, common-source, common-receiver and teleseismic."""
    sums = [f"obj{kind}({count})".rjust(19) for kind, count in zip(_KINDS, counts)]
    spreads = [f"res{kind}(mean/std)".rjust(24) for kind in _KINDS]
    return ",".join([" # iter", "type".rjust(12), *sums, *spreads, "step_length".rjust(19), "\n"])


def objective_line(
    iteration: int, stage: str, objectives: Sequence[float], residuals: Sequence[np.ndarray], step: float | None
) -> str:
    spreads = [(f"{r.mean():.6f}/{r.std():.6f}" if r.size else "0.0/0.0").rjust(24) for r in residuals]
    fields = [f"{iteration:7d}", stage.rjust(13), *(f"{x:19.6g}" for x in objectives), *spreads]
    return ",".join(fields if step is None else [*fields, f"{step:19.6g}", ""]) + "\n"


def read_station_corrections(path: FilePath) -> dict[str, float]:
    rows = read_rows(path).data()
    rows = rows.after_title(rows.are_numbers(1))
    rows.refuse(rows.width != 5, "expected a station's name, latitude, longitude, elevation and correction.")
    return dict(zip(rows.names(0), rows.numbers(4, "correction")))


def write_station_corrections(path: FilePath, stations: pd.DataFrame, corrections: np.ndarray) -> None:
    rows = zip(stations[["name", *GEOGRAPHIC]].to_numpy(), corrections)
    Path(path).write_text("".join(f"{_station(*row)} {time:10.6f}\n" for row, time in rows), encoding="utf-8")


def write_inversion_grids(path: FilePath, families: Sequence[Sequence[Sequence[np.ndarray]]]) -> None:
    """Each family lists grids, and each grid has its depths, then for each depth its latitudes, then its longitudes."""
    with open(path, "w", encoding="utf-8") as file:
        for grids in families:
            for number, (depths, latitudes, longitudes) in enumerate(grids):
                file.write(f"{number} {len(depths)} {latitudes.shape[1]} {longitudes.shape[1]}\n")
                for level in zip(depths[:, None], latitudes, longitudes):
                    file.writelines("".join(f"{x:9.4f} " for x in nodes) + "\n" for nodes in level)
