"""QuakeML, StationXML and NonLinLoc's .hyp, which ObsPy parses."""

import io
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._text import FilePath, Reading
from ._catalogue import assemble, look_up, since_origins
from ._picks import GEOGRAPHIC, Picks

_MOST_CHARACTERS = 500_000_000  # ObsPy needs about 20 bytes of memory for each.
_TITLES = {"QUAKEML": "QuakeML", "STATIONXML": "StationXML", "NLLOC_HYP": "NonLinLoc's .hyp"}


def is_xml(text: str) -> bool:
    return re.match(r"\s*<[?\w!]", text) is not None


def _parse(path: FilePath, text: str, kind: str) -> Any:
    title = _TITLES[kind]
    try:
        with warnings.catch_warnings(action="ignore"):
            import obspy
    except ImportError:
        raise InputError(f"{path} is {title}, which needs ObsPy: pip install 'jaxsolvers[obspy]'.") from None
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"{path} would need about {len(text) * 2e-8:.0f} GB of memory. {title} is limited to 500 MB.")
    if "<!ENTITY" in text:
        raise InputError(f"{path} defines XML entities, which {title} has no use for.")
    if "\ufffd" in text:
        raise InputError(f"{path} is not in UTF-8. Save it again as UTF-8.")
    # Given a name, ObsPy would expand wildcards in it, unpack archives and follow URLs.
    content = io.BytesIO(re.sub(r"\A\s*<\?xml[^>]*>", lambda match: "\n" * match[0].count("\n"), text).encode())
    try:
        with warnings.catch_warnings(action="ignore"):
            return (obspy.read_inventory if kind == "STATIONXML" else obspy.read_events)(content, format=kind)
    except Exception as error:  # ObsPy raises plain Exceptions, among many others.
        raise InputError(f"Cannot read {path} as {title}: {str(error.__context__ or error)[:300]}") from None


def _date(time: Any) -> np.datetime64:
    return np.datetime64("NaT", "us") if time is None else np.datetime64(time.datetime, "us")


def read_inventory(path: FilePath, text: str) -> pd.DataFrame:
    """A station that has moved has a row for each position, with the date `since` which it stood there."""
    rows = [
        (f"{network.code}.{s.code}", 0.0 - s.elevation / 1000, s.latitude, s.longitude, _date(s.start_date))
        for network in _parse(path, text, "STATIONXML")
        for s in network
    ]
    stations = pd.DataFrame(rows, columns=["name", *GEOGRAPHIC, "since"]).astype(dict.fromkeys(GEOGRAPHIC, float))
    stations = stations.sort_values(["name", "since"], na_position="first")
    place = stations[["name", *GEOGRAPHIC]]
    return stations[(place != place.shift()).any(axis=1)].reset_index(drop=True)


def read_events(reading: Reading, path: FilePath, text: str, stations: pd.DataFrame) -> Picks:
    """Each event's picks, with the phases and weights of its preferred origin, if it has one."""
    xml = is_xml(text)
    catalogue = _parse(path, text, "QUAKEML" if xml else "NLLOC_HYP")
    events: list[tuple[Any, ...]] = []
    picks = []
    for event in catalogue:
        origin = event.preferred_origin() or next(iter(event.origins), None)
        magnitude = event.preferred_magnitude() or next(iter(event.magnitudes), None)
        arrivals = {arrival.pick_id: arrival for arrival in (origin.arrivals if origin else ())}
        for pick in event.picks:
            arrival, stream = arrivals.get(pick.resource_id), pick.waveform_id
            station = ".".join(filter(None, [stream.network_code, stream.station_code])) if stream else ""
            fault = "rejected" if pick.evaluation_status == "rejected" else ""
            fault = fault or ("not of the preferred origin" if arrivals and arrival is None else "")
            phase = (arrival and arrival.phase) or pick.phase_hint or ""
            weight = 1.0 if arrival is None or arrival.time_weight is None else abs(arrival.time_weight)
            picks.append((len(events), station, _date(pick.time), phase, _error(pick.time_errors), weight, fault))
        name = re.split("[/=]", str(event.resource_id))[-1] if xml else str(len(events) + 1)
        place = [origin and origin[axis] for axis in GEOGRAPHIC]
        events.append((name, *place, _date(origin and origin.time), magnitude and magnitude.mag))

    table = pd.DataFrame(picks, columns=["source", "station", "arrival", "phase", "error", "weight", "fault"])
    sources = pd.DataFrame(events, columns=["name", *GEOGRAPHIC, "origin_time", "magnitude"])
    sources = sources.astype(dict.fromkeys([*GEOGRAPHIC, "magnitude"], float))
    sources["depth"] /= 1000
    sources.loc[sources["origin_time"].isna(), list(GEOGRAPHIC)] = np.nan
    times = table.pop("arrival").to_numpy("datetime64[us]")
    sources, table["time"] = since_origins(sources, table["source"].to_numpy(int), times)
    stations, table["receiver"] = look_up(stations, table.pop("station").to_numpy(object), times)
    lines = _lines_of(r"<(\w+:)?pick[\s>]" if xml else r"\s(GAU|BOX)\s", text)
    return assemble(reading, path, sources, stations, table.assign(line=lines if len(lines) == len(table) else 0))


def _error(errors: Any) -> float:
    sides = [side for side in (errors.lower_uncertainty, errors.upper_uncertainty) if side] if errors else []
    error = (errors and errors.uncertainty) or (np.mean(sides) if sides else 0)
    return float(error) if error > 0 else np.nan


def _lines_of(pattern: str, text: str) -> np.ndarray:
    """ObsPy keeps no line numbers."""
    ends = [match.start() for match in re.finditer("\n", text)]
    return np.searchsorted(ends, [match.end() - 1 for match in re.finditer(pattern, text)]) + 1
