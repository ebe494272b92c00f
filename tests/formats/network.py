"""Three made-up earthquakes at five stations, from which the tests write the files of many programs."""

import numpy as np
import pandas as pd

from jaxsolvers._earth import in_space

STATIONS = pd.DataFrame(
    {
        "name": ["ST1", "ST2", "ST3", "ST4", "ST5"],
        "latitude": [46.15, 46.075, 45.925, 45.85, 46.0],
        "longitude": [8.0, 8.173, 8.17, 7.99, 7.83],
        "elevation": [200.0, 350.0, 1250.0, 0.0, 40.0],
    }
)
EVENTS = pd.DataFrame(
    {
        "time": pd.to_datetime(["2024-03-05 10:00:00.5", "2024-03-05 10:00:35.0", "2024-03-05 10:02:10.25"]),
        "latitude": [46.02, 45.97, 46.05],
        "longitude": [8.03, 7.95, 7.98],
        "depth": [6.0, 9.0, 4.0],
    }
)
PLACE = ["depth", "latitude", "longitude"]


def _picks():
    picks = pd.DataFrame([(e, s) for e in EVENTS.index for s in STATIONS.index], columns=["event", "station"])
    start = in_space(EVENTS[PLACE].to_numpy())[picks["event"]]
    end = in_space(STATIONS.assign(depth=-STATIONS["elevation"] / 1000)[PLACE].to_numpy())[picks["station"]]
    picks["time"] = np.round(np.linalg.norm(start - end, axis=1) / 6, 2)
    picks["arrival"] = EVENTS["time"].to_numpy()[picks["event"]] + pd.to_timedelta(picks["time"], "s").dt.round("ms")
    return picks.assign(name=STATIONS["name"].to_numpy()[picks["station"]])


PICKS = _picks()
LIST = STATIONS.to_csv(sep=" ", header=False, index=False)


def phases(ids=(1, 2, 3), change=lambda pick: pick.time):
    """In hypoDD's format. An event whose id is None is left out."""
    lines = []
    for k, event in enumerate(EVENTS.itertuples()):
        if ids[k] is not None:
            place = f"{event.latitude} {event.longitude} {event.depth}"
            lines.append(f"# {event.time:%Y %m %d %H %M %S.%f} {place} 2 0 0 0 {ids[k]}")
            lines += [f"{pick.name} {change(pick)} 1 P" for pick in PICKS[PICKS["event"] == k].itertuples()]
    return "\n".join(lines) + "\n"


def observations(event, error="GAU 0.05"):
    picks = PICKS[PICKS["event"] == event].itertuples()
    return "".join(f"{p.name} ? ? ? P ? {p.arrival:%Y%m%d %H%M %S.%f} {error} -1 -1 -1\n" for p in picks)


def location(event, status="LOCATED", more=""):
    at = EVENTS.iloc[event]
    place = f"OT {at.time:%Y %m %d %H %M %S.%f} Lat {at.latitude} Long {at.longitude} Depth {at.depth}"
    return f'NLLOC "./a b.grid0" "{status}" "Done."\nGEOGRAPHIC {place}\n{more}END_NLLOC\n\n'


def paths(picks):
    """For each pick, its hypocentre, its station's position and its time."""
    table = picks.table
    ends = picks.sources[PLACE].iloc[table["source"]], picks.receivers[PLACE].iloc[table["receiver"]]
    return np.column_stack([*ends, table["time"]])


def true_paths():
    stations = STATIONS.assign(depth=-STATIONS["elevation"] / 1000)
    return np.column_stack([EVENTS[PLACE].iloc[PICKS["event"]], stations[PLACE].iloc[PICKS["station"]], PICKS["time"]])


def assert_true_paths(picks):
    np.testing.assert_allclose(paths(picks)[: len(PICKS)], true_paths(), atol=2e-6)
