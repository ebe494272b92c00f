"""What the columns of picks, stations and events are called, by people and by the programs that write them."""

import itertools

from .._names import vocabulary

PARTS = ("x", "y", "z", "depth", "latitude", "longitude")
CLOCK = ("year", "month", "day", "hour", "minute", "second")

_ENDS = {
    "source": "source src sou shot s event ev evt eq tx transmitter hypocentre hypocenter",
    "receiver": "receiver rec rcv recv r geophone geo g station sta stn st rx sensor",
}
_ENDS |= {f"other_{end}": f"other{end} {end}2 {second}2" for end, second in zip(_ENDS, ("event", "station"))}
_PLACE = {
    "name": "name id code label no number",
    "x": "x easting",
    "y": "y northing",
    "z": "z height elevation elev elv ele el altitude alt",
    "depth": "depth dep dp",
    "latitude": "latitude lat la",
    "longitude": "longitude long lon lng lo",
}
_CODES = {
    "receiver": "traceid seedid",
    "network": "network net networkcode",
    "location": "location loc locationcode",
    "channel": "channel cha chan channelcode",
}
_EVENT = {
    "source": "eventindex eventidx evid",
    "origin_time": "origintime origin ot t0 eventtime sourcetime shottime",
    "magnitude": "magnitude mag ml mw",
    "date": "date",
    "status": "status evaluationstatus",
    "valid": "valid isvalid use used active accepted enabled keep include included timeused",
    "rejected": "rejected reject excluded exclude invalid bad",
    "deleted": "deleted isdeleted",
    "source_weight": "sourceweight eventweight",
}
_TIME = {
    "time": "time t tt traveltime ttime tobs pick picktime timepick phasetime arrival arrivaltime firstbreak "
    "firstarrival peaktime timestamp datetime"
}
_PICK = {
    "error": "error err sigma std stdev uncertainty timeerror pickerror timeuncertainty pickuncertainty",
    "residual": "residual residuals resid timeresidual",
    "weight": "weight wt w timeweight",
    "phase": "phase phasetype phasehint phasename wave wavetype",
    "type": "type",
    "period": "period",
    "fault": "fault",
}
_CLOCK = dict(zip(CLOCK, ("year yr", "month mo mon", "day dy", "hour hr", "minute min mi mn", "second sec sc")))


def _of_ends() -> dict[str, str]:
    words = {}
    for (a, end), (b, part) in itertools.product(vocabulary(_ENDS).items(), vocabulary(_PLACE).items()):
        words[a + b] = end if part == "name" else f"{end}_{part}"
        if part != "name" and (len(a) > 1 or len(b) == 1):
            words[b + a] = f"{end}_{part}"
    return words


PICK_COLUMNS = vocabulary(_ENDS, _TIME, _PICK, _PLACE, _CODES, _EVENT) | {"rx": "receiver_x"}
PICK_COLUMNS |= {word: name for word, name in _of_ends().items() if word not in PICK_COLUMNS}
del PICK_COLUMNS["tx"]  # It would suggest that "rx" is a name too.

_MEASURES = {
    "velocity": "velocity vel v speed",
    "phase_velocity": "phasevelocity phasevel phasespeed phvel phv vphase vph c",
    "group_velocity": "groupvelocity groupvel groupspeed grvel grv vgroup vgr vg u",
    "group_time": "grouptime grouptraveltime groupdelay",
}
_DISPERSION = {
    "time": "phasetraveltime",
    "period": "per periods",
    "frequency": "frequency freq f",
    "kind": "kind velocitytype veltype",
    "mode": "mode modenumber overtone",
    "distance": "distance dist",
    "velocity_error": "velocityerror velerr velocitystd velstd",
}
# Either station of a pair may be taken for the source, since a wave takes the same time both ways.
_PAIRS = {
    word: end if part == "name" else f"{end}_{part}"
    for end, marks in (("source", "1a"), ("receiver", "2b"))
    for stem, part in (vocabulary(_PLACE) | dict.fromkeys(("station", "sta", "stn", "st"), "name")).items()
    for mark in marks
    for word in (stem + mark, f"sta{mark}{stem}", f"station{mark}{stem}", f"st{stem}{mark}")
}
MEASURES = tuple(_MEASURES)
SURFACE_COLUMNS = _PAIRS | PICK_COLUMNS | vocabulary(_MEASURES, _DISPERSION)


def _of_a_list(end: str, shared: dict[str, str], more: dict[str, str]) -> dict[str, str]:
    """In a list, a bare name or coordinate is that of its own stations or events."""
    own = {"name": end, end: end} | {name: f"{end}_{part}" for part in PARTS for name in (part, f"{end}_{part}")}
    own |= shared
    return {word: own[name] for word, name in PICK_COLUMNS.items() if name in own} | vocabulary(more)


STATION_COLUMNS = _of_a_list(
    "receiver",
    {name: name for name in _CODES},
    {"receiver": "site", "since": "since starttime begintime startdate", "until": "until endtime enddate"},
)
EVENT_COLUMNS = _of_a_list(
    "source",
    {name: name for name in _EVENT} | {"time": "origin_time"},
    {"source": "idx", "event_type": "type eventtype", **_CLOCK},
)
