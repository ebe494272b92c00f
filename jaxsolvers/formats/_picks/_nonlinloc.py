"""NonLinLoc's observations, which have a blank line between events and no hypocentres; its stations and locations."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._text import Rows, from_fields, from_parts, seconds
from ._catalogue import DEPTHS, assemble, look_up, since_origins
from ._picks import GEOGRAPHIC, Picks

_LONGEST_RECORD = 3600  # s


def are_observations(rows: Rows) -> np.ndarray:
    return (rows.width >= 11) & rows.each(9, lambda word: word.upper() in ("GAU", "BOX"))


def read_observations(
    everything: Rows, lines: Sequence[str], stations: pd.DataFrame, listed: pd.DataFrame | None
) -> Picks:
    rows = everything.data()
    labels = rows.each(0, lambda word: word.upper() == "PUBLIC_ID")
    body = rows[~labels & np.maximum.accumulate(are_observations(rows) | (rows.width >= 9) & rows.are_numbers(6))]
    body.refuse(~are_observations(body), "expected a station, four labels, a first motion, a time, GAU and an error.")
    blank = np.array([not line.strip(" \t,;") for line in lines])
    source = pd.factorize(np.cumsum(blank)[body.line - 1])[0]
    date, clock = body.whole(6, "date as yyyymmdd", 0, 99_981_231), body.whole(7, "time as hhmm", 0, 2460)
    arrivals = from_parts(body, date, clock, seconds(body, 8))

    first = body.line[np.unique(source, return_index=True)[1]]
    events = pd.DataFrame({"name": np.arange(1, len(first) + 1).astype(str), **dict.fromkeys(GEOGRAPHIC, np.nan)})
    given = dict(zip(np.cumsum(blank)[rows.line[labels] - 1], rows[labels].names(1)))
    events["name"] = [given.get(block, name) for block, name in zip(np.cumsum(blank)[first - 1], events["name"])]
    events["line"] = first
    if listed is not None:
        events, number = look_up(listed, events["name"].to_numpy(object))
        source = number[source]
    events, time = since_origins(events, source, arrivals)
    if not body.reading.findings:
        problem = "this pick is over an hour from its event. A blank line must part each event from the next."
        body.refuse(np.abs(time) > _LONGEST_RECORD, problem)
        if len(first) == len(body) > 3:
            raise body.error(
                1, "a blank line starts a new event, which leaves one pick in each. Remove those within one."
            )

    stations, receiver = look_up(stations, body.names(0), arrivals)
    error, weight = body.numbers(10, "error"), np.ones(len(body))
    weight[body.are_numbers(14)] = body[body.are_numbers(14)].numbers(14, "prior weight", 0)
    table = {"source": source, "receiver": receiver, "time": time, "phase": body.words(4), "weight": weight}
    table |= {"error": np.where(error > 0, error, np.nan), "line": body.line}
    return assemble(body.reading, body.path, events, stations, pd.DataFrame(table))


def read_sources(rows: Rows) -> pd.DataFrame:
    """The stations of `GTSRCE` or `LOCSRCE` statements, which may stand among those of a control file."""
    kind = rows.each(2, str.upper, object)
    parts = np.select([kind == "LATLON", kind == "LATLONDM", kind == "LATLONDS"], [0, 2, 3], -1)
    if (parts < 0).any():
        raise rows.error(
            int((parts < 0).argmax()), "a station's position must be given as LATLON, LATLONDM or LATLONDS."
        )

    def angle(first: np.ndarray, name: str, most: float) -> np.ndarray:
        degrees = rows.numbers(first, name, -most, most)
        for k, part in ((1, "minutes"), (2, "seconds")):
            degrees[parts > k] += rows[parts > k].numbers(first[parts > k] + k, part, 0, 60) / 60**k
        negative = rows.each(first + parts, lambda word: word.upper() in ("S", "W")) & (parts > 0)
        return np.where(negative, -degrees, degrees)

    below = rows.numbers(5 + 2 * parts, "depth in km", -10, 20) - rows.numbers(
        6 + 2 * parts, "elevation in km", -20, 10
    )
    place = {"latitude": angle(3 + 0 * parts, "latitude", 90), "longitude": angle(4 + parts, "longitude", 360)}
    return pd.DataFrame({"name": rows.names(1), "depth": below, **place, "line": rows.line})


def are_locations(lines: Sequence[str]) -> bool:
    return any(re.match(r'NLLOC\s+"', line) for line in lines[:1000])


def read_locations(rows: Rows) -> pd.DataFrame:
    """The hypocentres of a .hyp file, numbered from 1 as the events of its observations are."""
    rows = rows[rows.words(0) == "GEOGRAPHIC"]
    place = {"latitude": rows.numbers(9, "latitude", -90, 90), "longitude": rows.numbers(11, "longitude", -360, 360)}
    events = {"name": np.arange(1, len(rows) + 1).astype(str), "depth": rows.numbers(13, "depth in km", *DEPTHS)}
    return pd.DataFrame(events | place | {"origin_time": from_fields(rows, 2), "line": rows.line})


def are_sources(rows: Rows) -> np.ndarray:
    return rows.each(0, lambda word: word.upper() in ("GTSRCE", "LOCSRCE"))
