"""Picks as CSV, which holds everything about them."""

import numpy as np
import pandas as pd

from .._phases import are_residuals
from .._spreadsheet import write_csv
from .._text import FilePath
from ._picks import GEOGRAPHIC, Picks


def write_pick_table(picks: Picks, path: FilePath) -> None:
    table, parts = picks.table, []
    units = {axis: "" if axis in GEOGRAPHIC[1:] else f"/{picks.length_unit}" for axis in picks.axes}
    details = {"origin_time": "origin_time", "magnitude": "magnitude", "weight": "source_weight"}
    kind = "source" if picks.has_events == (picks.axes == GEOGRAPHIC) else "event" if picks.has_events else "shot"

    def columns_of(end: str, frame: pd.DataFrame, numbers: np.ndarray) -> pd.DataFrame:
        called = kind if end == "source" else end
        labels = {"name": called, **{axis: f"{called}_{axis}{unit}" for axis, unit in units.items()}}
        labels |= {name: label for name, label in details.items() if name in frame and end == "source"}
        return frame[list(labels)].rename(columns=labels).reindex(numbers).reset_index(drop=True)

    values = table[["phase", "time", "error", "weight", "fault"]].rename(columns={"time": f"time/{picks.time_unit}"})
    if (is_residual := are_residuals(table)).any():
        values[f"residual/{picks.time_unit}"] = table["time"].where(is_residual)
        values[f"time/{picks.time_unit}"] = table["time"].mask(is_residual)
    if "period" in table:
        values = values.assign(**{"period/s": table["period"]}, kind=table["kind"], mode=table["mode"].astype("Int64"))
    ends = {"source": picks.sources, "receiver": picks.receivers}
    unused = []
    for end, frame in ends.items():
        parts.append(columns_of(end, frame, table[end].to_numpy()))
        unused.append(columns_of(end, frame, np.setdiff1d(frame.index, table[end])))
    if (table["other_source"] >= 0).any():
        parts += [columns_of(f"other_{end}", frame, table[f"other_{end}"].to_numpy()) for end, frame in ends.items()]
    rows = pd.concat([*parts[:2], values, *parts[2:]], axis=1)
    rows = pd.concat([rows, *filter(len, unused)], ignore_index=True)
    write_csv(rows, path)
