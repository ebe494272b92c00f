"""hypoDD's phases, stations and relocations, by its manual (Waldhauser, 2001, USGS Open-File Report 01-113)."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from ..._earth import central_longitude, km_per_unit, near_longitude
from .._names import SECONDS
from .._picks import GEOGRAPHIC, Picks
from .._text import FilePath
from .._usable import has_no_position, waves
from ._prepare import distinct_labels, on_a_map, warn_of_new_names

_LONGEST_LABEL = 7
_NO_RMS = -9.0


def station_list_for(path: FilePath) -> Path:
    """Where the stations of a phase file go."""
    return Path(path).with_suffix(".station.dat")


def write_phases(picks: Picks, path: Path) -> None:
    """Events with no hypocentre must have no picks."""
    events = on_a_map(picks.sources, "hypoDD")
    table = picks.table
    wave = waves(picks.table)
    usable = (table["fault"] == "") & wave.notna() & np.isfinite(table["time"]) & (table["other_source"] < 0)
    if not usable.all():
        what = "invalid, or differences, or no first P or S"
        warnings.warn(f"{(~usable).sum():,} of the {len(table):,} picks are {what}, and are not written.", stacklevel=3)
    table, labels = table[usable], _station_labels(picks)
    warn_of_new_names(
        "stations", *(np.asarray(x)[table["receiver"].unique()] for x in (picks.receivers["name"], labels))
    )
    # hypoDD's weight multiplies the residual, and is at most 1. Ours multiplies its square.
    weight = np.sqrt(table["weight"] / max(table["weight"].max(), 1))
    seconds = table["time"] * SECONDS.get(picks.time_unit, 1)
    rows = [
        f"{labels[receiver]:7} {time:10.4f} {share:.5f} {phase}\n"
        for receiver, time, share, phase in zip(table["receiver"], seconds, weight, wave[usable])
    ]

    # The manual has 0 for what is not known.
    events = events.assign(id=_ids(events), across=np.hypot(events["error_north"], events["error_east"]))
    events = events[events.index.isin(table["source"])].fillna(0)
    heads = [
        f"# {_clock(x.origin_time, 4)} {x.latitude:.6f} {x.longitude:.6f} {x.depth:.4f} {x.magnitude:.2f} "
        f"{x.across:.4f} {x.error_down:.4f} {x.rms:.4f} {x.id}\n"
        for x in events.itertuples()
    ]
    order = np.argsort(np.append(events.index, table["source"]), kind="stable")
    path.write_text("".join(np.array(heads + rows, object)[order]), encoding="ascii")


def write_stations(picks: Picks, path: Path) -> None:
    stations = picks.receivers.assign(name=_station_labels(picks))[~has_no_position(picks, "receiver")]
    lines = [
        f"{x.name:7} {x.latitude:.6f} {near_longitude(x.longitude, 0):.6f} {0.0 - 1000 * x.depth:.1f}\n"
        for x in stations.itertuples()
    ]
    path.write_text("".join(lines), encoding="ascii")


def write_relocations(catalogue: pd.DataFrame, path: Path) -> None:
    """As in hypoDD's own file, an event that was not relocated is absent."""
    events = on_a_map(catalogue, "hypoDD")
    events = events.assign(id=_ids(events))[events["placed"] & catalogue.get("relocated", True)]
    if absent := len(catalogue) - len(events):
        warnings.warn(
            f"{absent:,} of the {len(catalogue):,} events were not relocated, and are not written.", stacklevel=3
        )
    places = events[list(GEOGRAPHIC)].to_numpy(copy=True)
    if len(places):
        places[:, 2] = near_longitude(places[:, 2], central_longitude(places[:, 2]))
        places = 1000 * (places - places.mean(0)) * km_per_unit(places.mean(0))
    for way in ("east", "north", "down"):  # hypoDD's errors are those within a cluster.
        events[f"error_{way}"] = events[f"relative_error_{way}"].fillna(events[f"error_{way}"])
    events = events.assign(z=places[:, 0], y=places[:, 1], x=places[:, 2]).fillna({"rms": _NO_RMS}).fillna(0)
    lines = [
        f"{x.id:9} {x.latitude:10.6f} {x.longitude:11.6f} {x.depth:9.4f} {x.x:10.1f} {x.y:10.1f} {x.z:10.1f} "
        f"{1000 * x.error_east:8.1f} {1000 * x.error_north:8.1f} {1000 * x.error_down:8.1f} {_clock(x.origin_time, 3)} "
        f"{x.magnitude:5.2f} {0:5} {0:5} {x.arrivals_p:5.0f} {x.arrivals_s:5.0f} {_NO_RMS:6.3f} {x.rms:6.3f} {1:3}\n"
        for x in events.itertuples()
    ]
    path.write_text("".join(lines), encoding="ascii")


def _station_labels(picks: Picks) -> list[str]:
    """Fortran's free format would take a comma, a slash or a star for more than a letter."""
    names = [
        name if len(name) <= _LONGEST_LABEL else name.replace(".", "") for name in map(str, picks.receivers["name"])
    ]
    return distinct_labels(names, r"[^A-Za-z0-9._-]", _LONGEST_LABEL)


def _ids(events: pd.DataFrame) -> np.ndarray:
    """The names, if they are distinct numbers of up to nine digits. Otherwise, the rows' numbers from 1."""
    if all(re.fullmatch(r"0*[0-9]{1,9}", name) for name in events["name"]):
        ids = np.array([int(name) for name in events["name"]], int)
        if len(set(ids)) == len(ids):
            return ids
    warnings.warn("hypoDD's ids are distinct whole numbers, so the events are numbered in order from 1.", stacklevel=4)
    return np.arange(1, len(events) + 1)


def _clock(time: pd.Timestamp, decimals: int) -> str:
    """Rounded first, so that no minute has 60 seconds."""
    t = time.round(f"{10 ** (6 - decimals)}us")
    seconds = t.second + t.microsecond / 1e6
    return f"{t.year:4} {t.month:2} {t.day:2} {t.hour:2} {t.minute:2} {seconds:{decimals + 3}.{decimals}f}"
