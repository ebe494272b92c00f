"""What pickers and associators write that is not a plain row for each pick."""

import dataclasses
import json
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._names import meaning, plain, vocabulary
from .._text import BLANKS, FilePath, Reading, Rows, read_bytes, suffix_of

_ASSOCIATORS = {"eventindex": "GaMMA", "eventidx": "PyOcto"}
_MERGED = {("time", "time_pick"), ("time_x", "time_y")}  # The origin's and the pick's, in PyOcto's two tables joined.
_MOST_KEYS = 100
WAVE_TIMES = vocabulary(
    {
        f"{wave}_time": f"t{wave} {wave}time {wave}traveltime {wave}pick {wave}arrival {wave}arrivaltime time{wave}"
        for wave in "ps"
    }
)


def note_associator(reading: Reading, labels: list[str]) -> None:
    """Its station and event tables have conventions of their own."""
    reading.associator = next((_ASSOCIATORS[plain(x)] for x in labels if plain(x) in _ASSOCIATORS), reading.associator)


def with_origin_apart(labels: list[str]) -> list[str]:
    names = next((dict(zip(pair, ("origin time", "time_pick"))) for pair in _MERGED if set(pair) <= set(labels)), {})
    return [names.get(label, label) for label in labels]


def read_as_table(path: FilePath) -> bytes:
    """What a file holds, with JSON as CSV: a list of picks, or an object with a member for each station's id."""
    content = read_bytes(path)
    if suffix_of(path) != ".json":
        return content
    try:
        records = json.loads(content)
        if isinstance(records, dict):
            records = [station | {"station_id": name} for name, station in records.items()]
        keys = list(dict.fromkeys(key for record in records for key in record.keys()))[:_MOST_KEYS]  # noqa: SIM118
        return pd.DataFrame(records, columns=keys, dtype=object).to_csv(index=False).encode()
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not JSON with an object for each pick or station: {error}.") from None


def refuse_sample_numbers(path: FilePath, lines: Sequence[str]) -> None:
    if lines and re.search(r"\b(itp\W+tp_prob|p_idx\W+p_prob)\b", lines[0]):
        raise InputError(
            f"{path} is PhaseNet's older output, which counts samples at a rate that it does not give. "
            "Use its picks.json, or the picks.csv of a newer version, which has phase_time."
        )


def row_for_each_wave(rows: Rows, labels: list[str]) -> tuple[Rows, list[str]]:
    """A row with a P time and an S time, as EQTransformer writes, becomes a row for each that is filled in."""
    found = [(k, *meaning(label, WAVE_TIMES)) for k, label in enumerate(labels)]
    found = sorted((column for column in found if column[1]), key=lambda column: column[1])
    if len(found) != len({name for _, name, _ in found}) or len({unit for *_, unit in found}) != 1:
        raise InputError(f"{rows.path} needs one column of P times and at most one of S times, in the same unit.")
    for index, name, _ in found:
        rows.reading.explain(rows.path, {labels[index]: f"time of {name[0].upper()}"})
    others = [k for k in range(len(labels)) if k not in {index for index, *_ in found}]
    filled = np.column_stack([rows.each(index, lambda word: word.lower() not in BLANKS) for index, *_ in found])
    filled[:, 0] |= ~filled.any(1)  # So that it is counted as a missing time.
    row, which = np.nonzero(filled)
    rows, time = rows[row], np.array([index for index, *_ in found])[which]
    cells = np.column_stack([*map(rows.codes, others), rows.codes(time), len(rows.spellings) + which])
    spellings = np.append(rows.spellings, [name[0].upper() for _, name, _ in found])
    start = 1 + cells.shape[1] * np.arange(len(row))
    width = np.full(len(row), cells.shape[1])
    rows = dataclasses.replace(rows, spellings=spellings, cells=np.append(0, cells), start=start, width=width)
    return rows, [*(labels[k] for k in others), "/".join(filter(None, ["time", found[0][2]])), "phase"]
