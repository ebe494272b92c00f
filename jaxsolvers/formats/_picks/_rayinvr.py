"""rayinvr's tx.in: for each shot and direction a line with its x, and then the picks with their phases' codes."""

import re

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._text import Rows, some
from ._catalogue import assemble
from ._picks import Picks

_SHOT, _END = 0, -1  # In place of a phase's code.
_ADVICE = "Name them as in --phase-codes 1=Pg,2=P1P,3=PmP,5=Pn. In r.in, `ivray` gives the code of each `ray`."


def _are_shots(rows: Rows) -> np.ndarray:
    return (rows.width == 4) & (np.abs(rows.glimpse(1)) == 1) & (rows.glimpse(2) == 0) & (rows.glimpse(3) == _SHOT)


def is_tx(data: Rows) -> bool:
    rows = data[data.are_numbers(0) & data.are_numbers(1)][:5]
    return len(rows) > 1 and bool(_are_shots(rows)[0] and (rows.width == 4).all() and (rows.glimpse(3) % 1 == 0).all())


def phases_by_code(given: list[str]) -> dict[int, str]:
    pairs = [re.fullmatch(r"(\d{1,9})\s*=\s*(\w+)", entry) for entry in given]
    if not all(pairs):
        raise InputError(f"--phase-codes takes numbers and their phases, as in 1=Pg,3=PmP, not {','.join(given)!r}.")
    return {int(pair[1]): pair[2] for pair in pairs if pair}


def read_tx(everything: Rows) -> Picks:
    rows, reading, path = everything.data(), everything.reading, everything.path
    rows = rows.after_title(_are_shots(rows))
    if not len(rows):
        raise InputError(f"{path} has no line that starts a shot, with its x, 1 or -1, 0 and 0.")
    rows.refuse(rows.width != 4, "expected 4 values: x, a time, its error and a code. This has {}.", rows.width)
    code = rows.whole(3, "phase's code", _END)
    has_ended = np.maximum.accumulate(code == _END)
    rows.refuse(has_ended & (code != _END), "a code of -1 ends the file above this line, so rayinvr would not read it.")
    shots, body, code = rows[code == _SHOT], rows[code > _SHOT], code[code > _SHOT]
    shots.refuse(~_are_shots(shots), "a code of 0 starts a shot, and must follow its x, 1 or -1, and 0.")

    names, codes = reading.phase_codes, np.unique(code).tolist()
    if not names and len(codes) == 1:
        names = {codes[0]: "P"}
        reading.notes.append(f"{path} has one code of phase, which is read as the first P. --phase-codes names it.")
    elif not names and codes:
        reading.doubt(path, [], f"its phases have the codes {some(codes)}. {_ADVICE}")
    x, number = np.unique(np.append(shots.numbers(0, "shot's x"), body.numbers(0, "x")), return_inverse=True)
    places = pd.DataFrame({"name": np.arange(1, len(x) + 1).astype(str), "x": x, "z": 0.0})
    error = body.numbers(2, "error", 0)
    table = {
        "source": number[np.searchsorted(shots.line, body.line) - 1],
        "receiver": number[len(shots) :],
        "time": body.readings(1, "time"),
        "error": np.where(error > 0, error, np.nan),
        "phase": pd.Series(code).map({k: names.get(k, f"code {k}") for k in codes}),
        "line": body.line,
    }
    reading.explain_fields(path, "a shot's column", ["source x, in km"])
    reading.explain_fields(path, "column", ["receiver x, in km", "time, in s", "error, in s", "phase's code"])
    return assemble(reading, path, places, places, pd.DataFrame(table), ("x", "z"), ("km", "s"))
