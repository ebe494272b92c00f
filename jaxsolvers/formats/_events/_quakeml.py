"""Events and their picks as QuakeML 1.2. It is written an event at a time, and needs no ObsPy."""

import re
import warnings
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from ..._earth import km_per_unit
from .._names import SECONDS
from .._picks import GEOGRAPHIC, Picks
from .._picks._sensors import Code
from . import _ellipsoids
from ._prepare import distinct_labels, on_a_map, warn_of_new_names

_OPENING = """<?xml version="1.0" encoding="utf-8"?>
<q:quakeml xmlns:q="http://quakeml.org/xmlns/quakeml/1.2" xmlns="http://quakeml.org/xmlns/bed/1.2">
<eventParameters publicID="smi:local/catalogue">
"""
_CLOSING = "</eventParameters>\n</q:quakeml>\n"
_ELLIPSE_PER_OUTLINE = np.sqrt(_ellipsoids.CHI_SQUARED_68[2] / _ellipsoids.CHI_SQUARED_68[3])
_LONGEST_CODE = 8
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def write_quakeml(catalogue: pd.DataFrame, path: Path, picks: Picks | None = None) -> None:
    """The catalogue of `picks` is their sources."""
    events = _with_uncertainties(on_a_map(catalogue, "QuakeML"))
    events["id"] = distinct_labels(events["name"], r"[^A-Za-z0-9._~-]")
    warn_of_new_names("events", events["name"], events["id"])
    arrivals = {} if picks is None else _arrivals(picks, events)
    with path.open("w", encoding="utf-8") as file:
        file.write(_OPENING)
        for event in events.itertuples():
            element = _event(event, arrivals.get(event.Index, []))
            ElementTree.indent(element, " ")
            file.write(ElementTree.tostring(element, "unicode") + "\n")
        file.write(_CLOSING)


def _with_uncertainties(events: pd.DataFrame) -> pd.DataFrame:
    _, north, east = km_per_unit(events[list(GEOGRAPHIC)].to_numpy()).T
    longer, shorter, azimuth = _ellipsoids.outlines(_ellipsoids.half_axes(events)[..., :2])
    # The third Tait-Bryan angle turns a level line about the major axis, until it lies along the minor.
    major, _, minor = np.moveaxis(_ellipsoids.directions(events), 1, 0)
    heading = np.radians(events["major_azimuth"].to_numpy())
    level = np.stack([-np.sin(heading), np.cos(heading), np.zeros_like(heading)], -1)
    rotation = np.arctan2(np.vecdot(minor, np.cross(major, level)), np.vecdot(minor, level))
    return events.assign(
        error_latitude=events["error_north"] / north,
        error_longitude=events["error_east"] / east,
        longer=_ELLIPSE_PER_OUTLINE * longer,
        shorter=_ELLIPSE_PER_OUTLINE * shorter,
        longer_azimuth=azimuth,
        rotation=np.degrees(rotation) % 180,
    )


def _arrivals(picks: Picks, events: pd.DataFrame) -> dict[int, list[Any]]:
    """By the row of their event."""
    table, unit = picks.table, SECONDS.get(picks.time_unit, 1)
    timed = (table["other_source"] < 0) & (table["time"].abs() * unit < 1e8)
    if not timed.all():
        what = "are differences or have no time"
        warnings.warn(f"{(~timed).sum():,} of the {len(table):,} picks {what}, and are not written.", stacklevel=4)
    table = table[timed]
    streams = [_stream(str(name)) for name in picks.receivers["name"]]
    if long := [streams[k]["stationCode"] for k in table["receiver"].unique() if _is_too_long(streams[k])]:
        warnings.warn(
            f"QuakeML's schema allows codes of {_LONGEST_CODE} letters, which {long[0]} is not.", stacklevel=4
        )
    travel = np.rint(1e6 * unit * table["time"].to_numpy()).astype("timedelta64[us]")
    times = np.datetime_as_string(events["origin_time"].to_numpy("datetime64[us]")[table["source"]] + travel)
    table = table.assign(time=times, error=unit * table["error"], stream=[streams[k] for k in table["receiver"]])
    by_event: dict[int, list[Any]] = {}
    for pick in table.itertuples():
        by_event.setdefault(pick.source, []).append(pick)
    return by_event


def _stream(name: str) -> dict[str, str]:
    code = Code.of(_NOT_XML.sub("_", name))
    optional = {"locationCode": code.location, "channelCode": code.channel}
    return {"networkCode": code.network or "", "stationCode": code.station} | {k: x for k, x in optional.items() if x}


def _is_too_long(stream: dict[str, str]) -> bool:
    return max(map(len, stream.values())) > _LONGEST_CODE


def _event(event: Any, picks: list[Any]) -> ElementTree.Element:
    element = ElementTree.Element("event", publicID=f"smi:local/event/{event.id}")
    if event.id != event.name:
        _add(element, "description", {"text": event.name, "type": "earthquake name"})
    pick_ids = [f"smi:local/pick/{event.id}/{k}" for k in range(1, len(picks) + 1)]
    if event.placed:
        origin = _add(element, "origin", _origin(event), publicID=f"smi:local/origin/{event.id}")
        for pick, pick_id in zip(picks, pick_ids):
            arrival = {"pickID": pick_id, "phase": pick.phase, "timeWeight": 0 if pick.fault else pick.weight}
            _add(origin, "arrival", arrival, publicID=f"{pick_id}/arrival")
        _add(element, "preferredOriginID", origin.get("publicID"))
    if np.isfinite(event.magnitude):
        size = _add(
            element, "magnitude", {"mag": {"value": event.magnitude}}, publicID=f"smi:local/magnitude/{event.id}"
        )
        _add(element, "preferredMagnitudeID", size.get("publicID"))
    for pick, pick_id in zip(picks, pick_ids):
        details = {
            "time": {"value": f"{pick.time}Z", "uncertainty": pick.error},
            "phaseHint": pick.phase,
            "evaluationStatus": "rejected" if pick.fault else None,
        }
        ElementTree.SubElement(_add(element, "pick", details, publicID=pick_id), "waveformID", pick.stream)
    return element


def _origin(event: Any) -> dict[str, Any]:
    """QuakeML's lengths are in m."""
    time = event.origin_time.isoformat(timespec="microseconds")
    origin = {
        "time": {"value": f"{time}Z", "uncertainty": event.error_time},
        "latitude": {"value": event.latitude, "uncertainty": event.error_latitude},
        "longitude": {"value": event.longitude, "uncertainty": event.error_longitude},
        "depth": {"value": 1000 * event.depth, "uncertainty": 1000 * event.error_down},
        "quality": {"usedPhaseCount": event.arrivals, "standardError": event.rms, "azimuthalGap": event.gap},
    }
    if np.isfinite(event.longer):
        origin["originUncertainty"] = {
            "minHorizontalUncertainty": 1000 * event.shorter,
            "maxHorizontalUncertainty": 1000 * event.longer,
            "azimuthMaxHorizontalUncertainty": event.longer_azimuth,
            "confidenceEllipsoid": {
                "semiMajorAxisLength": 1000 * event.major_axis,
                "semiMinorAxisLength": 1000 * event.minor_axis,
                "semiIntermediateAxisLength": 1000 * event.middle_axis,
                "majorAxisPlunge": event.major_plunge,
                "majorAxisAzimuth": event.major_azimuth,
                "majorAxisRotation": event.rotation,
            },
            "preferredDescription": "confidence ellipsoid",
            "confidenceLevel": 68,
        }
    return origin


def _add(parent: ElementTree.Element, tag: str, content: Any, **attributes: str) -> ElementTree.Element:
    """An element of text, of a number or of a dictionary of others. It is left out if nothing in it is known."""
    element = ElementTree.Element(tag, attributes)
    if isinstance(content, dict):
        for name, value in content.items():
            _add(element, name, value)
    elif isinstance(content, str):
        element.text = _NOT_XML.sub("_", content)
    elif content is not None and np.isfinite(content):
        element.text = f"{content:.12g}"
    if len(element) or element.text is not None:
        parent.append(element)
    return element
