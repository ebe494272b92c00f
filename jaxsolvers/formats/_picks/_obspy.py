"""Catalogues and inventories that ObsPy parses: QuakeML, Nordic, StationXML, dataless SEED and its others."""

import io
import re
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..._exceptions import InputError
from .._text import FilePath, Reading, some
from ._catalogue import DELETED, ELEVATIONS, INVALID, REJECTED, assemble, since_origins, without_hypocentres
from ._picks import GEOGRAPHIC, Picks
from ._sensors import find_sensors

if TYPE_CHECKING:
    from obspy import Catalog, Inventory, UTCDateTime
    from obspy.core.event import Event, Origin, Pick, QuantityError
    from obspy.core.inventory import Station

_MOST_BYTES = 500_000_000  # ObsPy needs about 20 bytes of memory for each.
# How their files start: the format's title, and ObsPy's name for it where that is certain.
_SIGNS = {
    rb"(?s)\s*<.{0,2000}?quakeml[\s>]": ("QuakeML", "QUAKEML"),
    rb"(?s)\s*<.{0,2000}?FDSNStationXML": ("StationXML", "STATIONXML"),
    rb"\s*<[?\w!]": ("XML", None),
    rb" \d{4} [ \d]\d[ \d]\d[ F][ \d]{4} [ \d.]{4}.[LRD ].{57}1 *\r?\n": ("Nordic", "NORDIC"),
    rb"(?is).{0,1000}?^DATA_TYPE +(BULLETIN|EVENT)": ("a bulletin", None),
    rb"\d{6}V 010": ("SEED", "SEED"),
}
_NORDIC_WEIGHTS = {"1": 0.75, "2": 0.5, "3": 0.25}
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def _sign(content: bytes) -> tuple[str, str | None] | None:
    start = content[:4000].removeprefix(_BYTE_ORDER_MARK)
    return next((kind for sign, kind in _SIGNS.items() if re.match(sign, start, re.MULTILINE)), None)


def is_theirs(content: bytes) -> bool:
    """Whether a file is plainly in one of ObsPy's formats. It may still read others."""
    return _sign(content) is not None


def _parse(reading: Reading, path: FilePath, content: bytes, what: str, unknown: str) -> "Catalog | Inventory":
    """The "events" or the "inventory". `unknown` is the refusal of a file in no format that ObsPy knows."""
    otherwise = "" if is_theirs(content) else unknown
    title, kind = _sign(content) or ("a format of ObsPy's", None)
    try:
        with warnings.catch_warnings(action="ignore"):
            import obspy
    except ImportError:
        raise InputError(
            otherwise or f"{path} is {title}, which needs ObsPy: pip install 'jaxsolvers[obspy]'."
        ) from None
    if kind and (kind in ("STATIONXML", "SEED")) != (what == "inventory"):
        raise InputError(f"{path} is {title}, which lists no {'stations' if what == 'inventory' else 'events'}.")
    if len(content) > _MOST_BYTES:
        size = f"{path} would need about {len(content) * 2e-8:.0f} GB of memory. ObsPy's formats are limited to 500 MB."
        raise InputError(otherwise or size)
    if b"<!ENTITY" in content or b"\0" in content[:4000]:
        raise InputError(otherwise or f"{path} defines XML entities or is in UTF-16. Save it again as plain UTF-8.")
    content = content.removeprefix(_BYTE_ORDER_MARK)
    if kind == "QUAKEML":
        # ObsPy drops a whole event whose type is one of SeisComP's own.
        content = re.sub(rb"<type>\s*duplicate\s*<", b"<type>not existing<", content)
        content = re.sub(rb"<type>\s*(not locatable|outside of network interest)\s*<", b"<type>other event<", content)
    try:
        with warnings.catch_warnings(action="ignore"):
            # Given a name, ObsPy would expand wildcards in it, unpack archives and follow URLs.
            file = io.BytesIO(content.lstrip() if content.lstrip()[:1] == b"<" else content)
            parsed = getattr(obspy, f"read_{what}")(file, format=kind)
    except Exception as error:  # ObsPy raises plain Exceptions, among many others.
        cause = " ".join(str(error.__context__ or error).split())[:300]
        if kind is None and isinstance(error, TypeError):  # As when none of its readers claims a file.
            raise InputError(unknown) from None
        raise InputError(otherwise or f"Cannot read {path} as {title}, for its {what}: {cause}") from None
    if kind == "QUAKEML" and (skipped := _skipped_events(content, parsed)):
        problem = f"ObsPy skips these events and their picks, since QuakeML has no such type: {some(skipped)}."
        reading.complain(path, [], problem)
    if otherwise and not len(parsed):
        raise InputError(unknown)
    reading.explain(path, {"all": f"by ObsPy, as {title}"})
    return parsed


def _skipped_events(quakeml: bytes, catalogue: "Catalog") -> list[str]:
    """The id and type of each event that is in the file but not in the catalogue."""
    from lxml import etree

    events = etree.fromstring(quakeml.lstrip()).findall("{*}eventParameters/{*}event")
    if len(events) <= len(catalogue):
        return []
    kept = {str(event.resource_id) for event in catalogue}
    return [f"{x.get('publicID')} ({x.findtext('{*}type')})" for x in events if x.get("publicID") not in kept]


def _date(time: "UTCDateTime | None") -> np.datetime64:
    return np.datetime64("NaT", "us") if time is None else np.datetime64(time.datetime, "us")


def read_inventory(reading: Reading, path: FilePath, content: bytes, unknown: str) -> pd.DataFrame:
    """A row for each sensor and epoch. A station whose locations differ in position has the location in its name."""
    inventory = _parse(reading, path, content, "inventory", unknown)
    rows = [row for network in inventory for station in network for row in _sensors(network.code, station)]
    if not rows:
        raise InputError(f"{path} lists no stations.")
    sensors = pd.DataFrame(rows, columns=["name", "location", "code", *GEOGRAPHIC, "since", "until"])
    if sensors["depth"].min() < -ELEVATIONS[1] / 1000:  # ObsPy's placeholder, as in a file of responses.
        raise InputError(f"{path} does not give the position of {sensors['name'][sensors['depth'].idxmin()]}.")
    spots = sensors.groupby(list(GEOGRAPHIC), dropna=False).ngroup()
    of_station, of_location = (spots.groupby([sensors[k] for k in keys]) for keys in (["name"], ["name", "location"]))
    apart = (of_location.transform("nunique") < of_station.transform("nunique")) & (sensors["location"] != "")
    return sensors.assign(name=sensors["name"].mask(apart, sensors["name"] + "." + sensors.pop("location")))


def _sensors(network: str, station: "Station") -> Iterator[tuple]:
    name = f"{network}.{station.code}"
    for channel in station.channels:
        # A channel's elevation is the sensor's own. Some networks repeat the ground's, and give the depth apart.
        height = float(channel.elevation) - float(channel.depth or 0) * (channel.elevation == station.elevation)
        place = 0.0 - height / 1000, float(channel.latitude), float(channel.longitude)
        epoch = _date(channel.start_date or station.start_date), _date(channel.end_date or station.end_date)
        yield name, channel.location_code, f"{name}.{channel.location_code}.{channel.code}", *place, *epoch
    if not station.channels:
        place = 0.0 - station.elevation / 1000, float(station.latitude), float(station.longitude)
        yield name, "", name, *place, _date(station.start_date), _date(station.end_date)


def read_origins(reading: Reading, path: FilePath, content: bytes, unknown: str) -> pd.DataFrame:
    return _origins(reading, path, content, _parse(reading, path, content, "events", unknown)).assign(line=0)


def _origin(event: "Event") -> "Origin | None":
    preferred = [origin for origin in event.origins if origin.resource_id == event.preferred_origin_id]
    standing = [origin for origin in event.origins if origin.evaluation_status != "rejected"]
    return next(iter([*preferred, *standing, *event.origins]), None)


def _origins(reading: Reading, path: FilePath, content: bytes, catalogue: "Catalog") -> pd.DataFrame:
    rows, rejected = [], []
    for event, name in zip(catalogue, _names(catalogue, content)):
        origin = _origin(event)
        magnitude = event.preferred_magnitude() or next(iter(event.magnitudes), None)
        place = [origin[axis] if origin and origin.time else None for axis in GEOGRAPHIC]
        fault = DELETED if event.event_type == "not existing" else ""
        rows.append((name, *place, _date(origin.time if origin else None), magnitude.mag if magnitude else None, fault))
        rejected.append(origin is not None and origin.evaluation_status == "rejected")
    events = pd.DataFrame(rows, columns=["name", *GEOGRAPHIC, "origin_time", "magnitude", "fault"])
    events = events.astype(dict.fromkeys([*GEOGRAPHIC, "magnitude"], float))
    return without_hypocentres(reading, path, events.assign(depth=events["depth"] / 1000), np.array(rejected, bool))


def _names(catalogue: "Catalog", content: bytes) -> list[str]:
    """The part of each id that its agency calls the event by, or all of it if that part does not tell them apart."""
    ids = [str(event.resource_id) for event in catalogue]
    short = [(re.findall(r"(?i)ev(?:ent)?_?id=([^&#]+)", x) or re.split("[/=]", x.rstrip("/")))[-1] for x in ids]
    names = short if len(set(short)) == len(set(ids)) else ids
    # Where a format has no ids, ObsPy makes up random ones.
    written = set(re.findall(rb"smi:local/[-0-9a-f]{36}", content))
    made_up = [re.fullmatch(r"smi:local/[-0-9a-f]{36}", x) and x.encode() not in written for x in ids]
    nordic = [_extra(event, "nordic_event_id") for event in catalogue]
    nordic = nordic if len(set(nordic)) == len(nordic) else [""] * len(nordic)  # They are times, to the second.
    return [own if is_made_up else name for name, is_made_up, own in zip(names, made_up, nordic)]


def _extra(record: "Event | Pick", name: str) -> str:
    return str(vars(record).get("extra", {}).get(name, {}).get("value", ""))


def read_picks(reading: Reading, path: FilePath, content: bytes, stations: pd.DataFrame, unknown: str) -> Picks:
    """Each event's picks, with the phases and weights of its preferred origin, if it has one."""
    catalogue = _parse(reading, path, content, "events", unknown)
    rows = [(k, *row) for k, event in enumerate(catalogue) for row in _picks(event)]
    if not rows and not is_theirs(content):  # Ten columns of any numbers pass for ZMAP's events.
        raise InputError(unknown)
    table = pd.DataFrame(rows, columns=["source", "station", "code", "arrival", "phase", "error", "weight", "fault"])
    times = table.pop("arrival").to_numpy("datetime64[us]")
    events = _origins(reading, path, content, catalogue)
    events, table["time"] = since_origins(events, table["source"].to_numpy(int), times)
    names, codes = (table.pop(column).to_numpy(object) for column in ("station", "code"))
    stations, table["receiver"] = find_sensors(reading, stations, names, times, codes)
    lines = _lines_of_picks(content)
    return assemble(reading, path, events, stations, table.assign(line=lines if len(lines) == len(table) else 0))


def _picks(event: "Event") -> Iterator[tuple]:
    origin = _origin(event)
    arrivals = {arrival.pick_id: arrival for arrival in (origin.arrivals if origin else ())}
    # NonLinLoc makes its weights from the picks' errors, which must not count twice.
    program = "" if origin is None else f"{origin.method_id} {getattr(origin.creation_info, 'version', '')}"
    weighs_by_errors = re.search("(?i)n(on)?l(in)?loc", program) is not None
    for pick in event.picks:
        # To test one of ObsPy's records for truth would look at all its fields, which is slow.
        arrival, graded = arrivals.get(pick.resource_id), _extra(pick, "nordic_pick_weight")
        codes = [
            getattr(pick.waveform_id, f"{part}_code", None) or ""
            for part in ("network", "station", "location", "channel")
        ]
        faults = {
            REJECTED: pick.evaluation_status == "rejected",
            INVALID: graded in ("4", "9"),  # No weight; and only for differences.
            "not of the preferred origin": bool(arrivals) and arrival is None,
        }
        phase = getattr(arrival, "phase", None) or pick.phase_hint or ""
        weight = _NORDIC_WEIGHTS.get(graded, 1.0)
        if arrival is not None and arrival.time_weight is not None:
            weight = float(arrival.time_weight != 0) if weighs_by_errors else abs(arrival.time_weight)
        fault = next((reason for reason, holds in faults.items() if holds), "")
        name = ".".join(filter(None, codes[:2]))
        yield name, ".".join(codes), _date(pick.time), str(phase), _error(pick.time_errors), weight, fault


def _error(errors: "QuantityError | None") -> float:
    if errors is None:
        return np.nan
    sides = [side for side in (errors.lower_uncertainty, errors.upper_uncertainty) if side]
    error = errors.uncertainty or (np.mean(sides) if sides else 0)
    return float(error) if error > 0 else np.nan


def _lines_of_picks(content: bytes) -> np.ndarray:
    """ObsPy keeps no line numbers, so they are those of QuakeML's picks or of Nordic's phase lines."""
    is_nordic = _sign(content) == ("Nordic", "NORDIC")
    pattern = rb"(?m)^ \S.{16}[ \d]{4}[ \d.]{6}.{51}[ 4]\r?$" if is_nordic else rb"<(\w+:)?pick[\s>]"
    ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))
    return np.searchsorted(ends, [match.start() for match in re.finditer(pattern, content)]) + 1
