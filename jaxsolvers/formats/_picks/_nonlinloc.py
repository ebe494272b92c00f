"""NonLinLoc's observations, which have no hypocentres; its locations, with or without them; and its stations."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._text import Rows, from_fields, from_parts, seconds
from ._catalogue import DEPTHS, INVALID, assemble, since_origins, weight_of_class, without_hypocentres
from ._join import Arrivals, by_id_or_picks, with_listed
from ._picks import GEOGRAPHIC, Picks
from ._sensors import find_sensors

_LONGEST_RECORD = 3600  # s
_STATEMENT = re.compile(
    "NLLOC|PUBLIC_ID|SIGNATURE|COMMENT|GRID|SEARCH|HYPOCENTER|MAXIMUM_LIKELIHOOD|GEOGRAPHIC|QUALITY|VPVSRATIO|STATISTICS"
    r"|STAT_GEOG|TRANSFORM|QML_\w+|FOCALMECH|PHASE|!?END_\w+",
    re.IGNORECASE,
)
_FIELDS = "station", "", "", "", "phase", "", "date", "hour and minute", "second", "kind of error", "error, in s"


def are_observations(rows: Rows) -> np.ndarray:
    return (rows.width >= 11) & rows.each(9, lambda word: word.upper() in ("GAU", "BOX", "FIX", "QUAL"))


def are_locations(lines: Sequence[str]) -> bool:
    return any(re.match(r'"?NLLOC[\s,;]+"', line, re.IGNORECASE) for line in lines[:1000])


def are_sources(rows: Rows) -> np.ndarray:
    return _start_with(rows, "GTSRCE", "LOCSRCE")


def _start_with(rows: Rows, *keywords: str) -> np.ndarray:
    return rows.each(0, lambda word: word.upper() in keywords)


def read_observations(
    everything: Rows, lines: Sequence[str], stations: pd.DataFrame, listed: pd.DataFrame | None
) -> Picks:
    """Of an .obs file, or of a .hyp file, which gives its own hypocentres."""
    rows, located = everything.data(), are_locations(lines)
    statements = rows.each(0, lambda word: _STATEMENT.fullmatch(word) is not None)
    body = rows[are_observations(rows) | (~statements & ((rows.width >= 9) | (not located)))]
    body = body.after_title(are_observations(body) | (body.width >= 9) & body.are_numbers(6))
    body.refuse(~are_observations(body), "expected a station, four labels, a first motion, a time, GAU and an error.")
    body.reading.explain_fields(body.path, "column", _FIELDS)
    date, clock = body.whole(6, "date as yyyymmdd", 0, 99_981_231), body.whole(7, "time as hhmm", 0, 2460)
    arrivals = from_parts(body, date, clock, seconds(body, 8))
    phase = body.words(4)
    stations, receiver = find_sensors(body.reading, stations, body.names(0), arrivals)
    if located:
        events = read_locations(everything, lines)
        source = np.searchsorted(events["line"], body.line) - 1
        body.refuse(source < 0, "this pick comes before the first NLLOC line.")
        source = np.maximum(source, 0)
    else:
        events, source = _events(rows, body, lines)
    if listed is not None:
        row = by_id_or_picks(listed, events, source, Arrivals(arrivals, phase, stations, receiver))
        events = with_listed(events, row, listed)
    events, time = since_origins(events, source, arrivals)
    if not body.reading.findings and not located:
        problem = "this pick is over an hour from its event. Is a date wrong, or a blank line between events missing?"
        body.refuse(np.abs(time) > _LONGEST_RECORD, problem)
        if source.max(initial=0) + 1 == len(body) > 3:
            raise body.error(
                1, "a blank line starts a new event, which leaves one pick in each. Remove those within one."
            )
    placed = events["latitude"].notna().to_numpy()[source] & located
    table = {"source": source, "receiver": receiver, "time": time, "phase": phase, "line": body.line}
    return assemble(body.reading, body.path, events, stations, pd.DataFrame(table | _weights(body, placed)))


def _events(rows: Rows, body: Rows, lines: Sequence[str]) -> tuple[pd.DataFrame, np.ndarray]:
    """The events, and each pick's. One ends at a blank line, at `!END_EVENT`, or at the id of the next."""
    ids = rows[_start_with(rows, "PUBLIC_ID")]
    breaks = np.array([not line.strip(" \t,;") for line in lines])
    breaks[rows.line[_start_with(rows, "PUBLIC_ID", "!END_EVENT", "!END_FILE", "END_PHASE")] - 1] = True
    block = np.cumsum(breaks)
    source, blocks = pd.factorize(block[body.line - 1])
    given = dict(zip(block[ids.line - 1], _ids(ids)))
    events = pd.DataFrame({"name": np.array([given.get(k, "") for k in blocks], object)})
    return events.assign(**dict.fromkeys(GEOGRAPHIC, np.nan), line=body.line[np.unique(source, True)[1]]), source


def _ids(rows: Rows) -> np.ndarray:
    return rows.names(1, lambda name: "" if name.upper() == "NONE" else name)


def _weights(body: Rows, located: np.ndarray) -> dict[str, np.ndarray]:
    """`located` is whether each pick stands under a location that was accepted."""
    error = body.numbers(10, "error")
    weight = np.ones(len(body))
    has_prior = body.are_numbers(14)
    weight[has_prior] = body[has_prior].numbers(14, "prior weight", 0)
    graded = body.each(9, lambda word: word.upper() == "QUAL")
    if graded.any():
        weight[graded] *= weight_of_class(np.maximum(error[graded], 0))
        body.reading.explain(body.path, {"column 11": "error, in s; after QUAL, a class that sets the weight"})
    fault = np.where(weight == 0, INVALID, "").astype(object)
    if located.any():
        # The third value after ">" is the location's weight. It was made from the error, which must not count twice.
        unused = (body.words(14 + has_prior) == ">") & (body.glimpse(17 + has_prior) == 0)
        fault[located & unused & (fault == "")] = "not used in its location"
    return {"error": np.where((error > 0) & ~graded, error, np.nan), "weight": weight, "fault": fault}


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
    rows.reading.explain(rows.path, {"GTSRCE": "station, latitude and longitude in degrees, depth and elevation in km"})
    return pd.DataFrame({"name": rows.names(1), "depth": below, **place, "line": rows.line})


def read_locations(everything: Rows, lines: Sequence[str]) -> pd.DataFrame:
    """An event for each NLLOC line of a .hyp file. One that was rejected or aborted has no hypocentre."""
    heads = everything[_start_with(everything, "NLLOC")]
    if not len(heads):
        raise InputError(f"{everything.path} has no line that starts with NLLOC.")
    everything = everything[everything.line >= heads.line[0]]

    def statements(keyword: str) -> tuple[Rows, np.ndarray]:
        rows = everything[_start_with(everything, keyword)]
        return rows, np.searchsorted(heads.line, rows.line) - 1

    frames = statements("TRANSFORM")[0]
    if (local := frames.each(1, lambda word: word.upper() == "NONE")).any():
        problem = (
            "with TRANSFORM NONE, the hypocentres are in km and not on a map. Give them in a table, as x, y and depth."
        )
        raise frames.error(int(local.argmax()), problem)
    rejected = np.array([not re.search(r'"LOCATED"', lines[k - 1], re.IGNORECASE) for k in heads.line])
    names = np.full(len(heads), "", object)
    ids, named = statements("PUBLIC_ID")
    names[named] = _ids(ids)
    rows, event = statements("GEOGRAPHIC")
    rows.refuse(pd.Series(event).duplicated().to_numpy(), "this location has no NLLOC line of its own.")
    kept = ~rejected[event] & ~pd.Series(event).duplicated().to_numpy()
    rows, event = rows[kept], event[kept]
    columns = {
        "depth": rows.numbers(13, "depth in km", *DEPTHS),
        "latitude": rows.numbers(9, "latitude", -90, 90),
        "longitude": rows.numbers(11, "longitude", -360, 360),
        "origin_time": from_fields(rows, range(2, 8)),
    }
    rows.reading.explain(rows.path, {"GEOGRAPHIC": "origin time, latitude and longitude in degrees, and depth in km"})
    events = pd.DataFrame(columns, event).reindex(range(len(heads)))
    events.insert(0, "name", names)
    return without_hypocentres(rows.reading, rows.path, events.assign(line=heads.line), rejected)
