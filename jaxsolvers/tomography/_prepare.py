"""What is done to picks before inverting. A pick that is not selected keeps its row, with the reason."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from .._earth import azimuth
from .._exceptions import InputError
from ..formats import Picks
from ..formats.internal import ABSOLUTE, COMMON_SOURCE, GEOGRAPHIC, MOST_PICKS, awaiting_location, faults, kinds, waves
from ._frame import Frame

Range = tuple[float, float]
Ramp = tuple[float, float, float, float]


def select(
    picks: Picks,
    *,
    latitudes: Range | None = None,
    longitudes: Range | None = None,
    depths: Range | None = None,
    distances: Range | None = None,
    phases: Sequence[str] | None = None,
    periods: Range | None = None,
    min_picks: int | None = None,
    max_gap: float | None = None,
) -> Picks:
    """Mark the picks that fail a test as not to be used. Ranges include their ends.

    Args:
        picks: To select from.
        latitudes: (south, north), of both event and station.
        longitudes: (west, east), likewise.
        depths: Of the source, below sea level or below z = 0.
        distances: Epicentral on a map, and otherwise in a straight line.
        phases: Those to keep, in any letter case.
        periods: Of surface waves, in s.
        min_picks: Per source, of the picks that pass the tests above.
        max_gap: The widest gap in azimuth between those picks' stations, in degrees.

    Returns:
        The same rows, where each that failed has the reason as its `fault`.

    Raises:
        InputError: If a range is upside down, or a test needs a map, hypocentres or periods that the picks lack.
    """
    if latitudes is not None or longitudes is not None:
        _need_map(picks, "Selection by box")
    for name, span in {"latitudes": latitudes, "depths": depths, "distances": distances, "periods": periods}.items():
        if span is not None and not span[0] <= span[1]:
            raise InputError(f"{name} must be a range with its lower end first, not {span}.")
    table, (start, end) = picks.table, _ends(picks)
    if any(test is not None for test in (latitudes, longitudes, depths, distances, max_gap)):
        _need_hypocentres(picks)
    fault = faults(picks, unlocated="", surface_waves=True, later_phases=True)

    def reject(failed: np.ndarray, reason: str) -> None:
        fault[failed & (fault == "")] = reason

    def outside(values: np.ndarray, span: Range) -> np.ndarray:
        return np.asarray(((values < span[0]) | (values > span[1])).any(0))

    both = np.concatenate([start, end])
    if latitudes is not None:
        reject(outside(both[..., 1], latitudes), "outside the box")
    if longitudes is not None:
        west, east = longitudes
        reject(outside((both[..., 2] - west) % 360, (0, east - west + 360 * (east < west))), "outside the box")
    if depths is not None:
        reject(outside(Frame.of(picks.axes).depth(start), depths), "depth not selected")
    if distances is not None:
        reject(outside(_distance(picks, start, end), distances), "distance not selected")
    if phases is not None:
        wanted = [phase.upper() for phase in ([phases] if isinstance(phases, str) else phases)]
        reject(~table["phase"].str.upper().isin(wanted).to_numpy(), "phase not selected")
    if periods is not None:
        if "period" not in table:
            raise InputError("periods selects among surface waves, but the picks have none.")
        reject(outside(table["period"].to_numpy(float)[None], periods), "period not selected")

    live, source = fault == "", table["source"].to_numpy()
    events = np.stack([source, np.where(table["other_source"] >= 0, table["other_source"], source)])
    if min_picks is not None:
        counts = np.bincount(
            np.append(source[live], events[1, live & (events[1] != source)]), minlength=len(picks.sources)
        )
        reject((counts[events] < min_picks).any(0), "too few picks")
    if max_gap is not None:
        ends = (x[:, live].reshape(-1, len(picks.axes)) for x in (start, end))
        gaps = azimuthal_gaps(picks, events[:, live].ravel(), *ends)
        reject((gaps[events] > max_gap).any(0), "azimuthal gap too wide")
    return dataclasses.replace(picks, table=table.assign(fault=fault))


def add_differences(
    picks: Picks, *, event_separation: float | None = None, station_separation: float | None = None, neighbours: int = 5
) -> Picks:
    """Add differential times made from the usable absolute ones.

    Args:
        picks: With hypocentres.
        event_separation: Pair events that lie within this distance, at every station and for every wave that they
            share. It is in the picks' unit of length, which on a map is km.
        station_separation: Pair stations likewise, for every event.
        neighbours: How many of its nearest each is paired with.

    Returns:
        The picks, with a further row for each difference.

    Raises:
        InputError: If an event has no hypocentre, a number is not positive, or there would be too many pairs.
    """
    _need_hypocentres(picks)
    _need_positive(event_separation=event_separation, station_separation=station_separation, neighbours=neighbours)
    usable = picks.table.assign(wave=waves(picks.table))[(faults(picks) == "") & (picks.table["other_source"] < 0)]
    usable = usable.drop_duplicates(["source", "receiver", "wave"])
    added = [picks.table]
    for end, common, reach in (("source", "receiver", event_separation), ("receiver", "source", station_separation)):
        if reach is None or usable.empty:
            continue
        numbers = usable[end].unique()
        points = Frame.of(picks.axes).in_space(getattr(picks, f"{end}s")[list(picks.axes)].to_numpy(float)[numbers])
        near = KDTree(points).query(points, list(range(1, neighbours + 2)), distance_upper_bound=reach)[1]
        one, rank = np.nonzero(near < len(points))
        links = np.unique(np.sort(numbers[np.column_stack([one, near[one, rank]])]), axis=0)
        links = pd.DataFrame(links[links[:, 0] != links[:, 1]], columns=[end, "partner"])
        if (size := usable[end].value_counts()[links[end]].sum()) > MOST_PICKS:
            raise InputError(
                f"That would make up to {size:,} pairs, and the limit is {MOST_PICKS:,}. Use fewer neighbours."
            )
        partners = usable[[end, common, "wave", "time", "weight", "error"]].rename(columns={end: "partner"})
        pairs = usable.merge(links, on=end).merge(partners, on=["partner", common, "wave"], suffixes=("", "_other"))
        combined = {
            "time": pairs["time"] - pairs["time_other"],
            "weight": (pairs["weight"] + pairs["weight_other"]) / 2,
            "error": np.hypot(pairs["error"], pairs["error_other"]),
            f"other_{end}": pairs["partner"],
            f"other_{common}": pairs[common],
        }
        added.append(pairs.assign(**combined)[picks.table.columns])
    return dataclasses.replace(picks, table=pd.concat(added, ignore_index=True))


def weigh(
    picks: Picks,
    *,
    cluster_size: float | None = None,
    distance_ramp: Ramp | None = None,
    azimuth_ramp: Ramp | None = None,
    balance: bool = False,
    type_weights: tuple[float, float, float] = (1.0, 1.0, 1.0),
) -> Picks:
    """Multiply the picks' weights. A ramp (x1, x2, w1, w2) is w1 below x1, w2 above x2, and linear between.

    Args:
        picks: With hypocentres.
        cluster_size: Divide by the number of sources in about this distance, counted with a Gaussian.
        distance_ramp: For absolute times, in the distance from source to receiver.
        azimuth_ramp: For differential times, in the angle between their two paths, in degrees.
        balance: Give absolute, common-source and common-receiver times the same total weight.
        type_weights: Then multiply those three types by these.

    Returns:
        The picks, with new weights.

    Raises:
        InputError: If an event has no hypocentre, `cluster_size` is not positive, or `azimuth_ramp` has no map.
    """
    _need_positive(cluster_size=cluster_size)
    _need_hypocentres(picks)
    table, (start, end), live = picks.table, _ends(picks), faults(picks, surface_waves=True, later_phases=True) == ""
    kind = kinds(table)
    weight = table["weight"].to_numpy(float).copy()
    if cluster_size is not None:
        numbers, index = np.unique(table["source"][live], return_inverse=True)
        points = picks.sources[list(picks.axes)].to_numpy(float)[numbers]
        weight[live] /= _crowding(Frame.of(picks.axes).in_space(points), cluster_size)[index]
    if distance_ramp is not None:
        weight[live & (kind == ABSOLUTE)] *= _ramp(_distance(picks, start, end)[0], distance_ramp)[
            live & (kind == ABSOLUTE)
        ]
    if azimuth_ramp is not None:
        _need_map(picks, "A ramp in azimuth")
        # The angle is at the end that the two paths share.
        turn = np.diff(np.where(kind == COMMON_SOURCE, azimuth(start, end), azimuth(end, start)), axis=0)[0]
        weight[live & (kind != ABSOLUTE)] *= _ramp(np.abs((turn + 180) % 360 - 180), azimuth_ramp)[
            live & (kind != ABSOLUTE)
        ]
    if balance:
        totals = np.bincount(kind[live], weight[live], 3)
        weight *= (totals.sum() / np.where(totals > 0, totals, np.inf))[kind]
    return dataclasses.replace(picks, table=table.assign(weight=weight * np.array(type_weights)[kind]))


def _crowding(points: np.ndarray, size: float) -> np.ndarray:
    """Each point's sum of exp(-(distance / size)²) over all points. They are pooled in small cells, to stay quick."""
    _, cell, counts = np.unique(np.round(points / (size / 4)), axis=0, return_inverse=True, return_counts=True)
    centres = np.column_stack([np.bincount(cell, x) for x in points.T]) / counts[:, None]
    tree, crowding = KDTree(centres), []
    for chunk in np.array_split(centres, len(centres) // 1000 + 1):
        near = KDTree(chunk).sparse_distance_matrix(tree, 3 * size, output_type="ndarray")
        crowding.append(np.bincount(near["i"], counts[near["j"]] * np.exp(-((near["v"] / size) ** 2)), len(chunk)))
    return np.concatenate(crowding)[cell]


def _ends(picks: Picks) -> tuple[np.ndarray, np.ndarray]:
    """Sources' and receivers' coordinates, with shape (2, picks, axes). An absolute time has its one path twice."""

    def of(end: str) -> np.ndarray:
        own, other = picks.table[end].to_numpy(), picks.table[f"other_{end}"].to_numpy()
        return getattr(picks, f"{end}s")[list(picks.axes)].to_numpy(float)[[own, np.where(other >= 0, other, own)]]

    return of("source"), of("receiver")


def _distance(picks: Picks, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    frame = Frame.of(picks.axes)
    return frame.epicentral_distance(start, end) if picks.axes == GEOGRAPHIC else frame.distance(start, end)


def _azimuth(picks: Picks, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    if picks.axes == GEOGRAPHIC:
        return azimuth(start, end)
    _, north, east = np.moveaxis((end - start) @ Frame.of(picks.axes).compass.T, -1, 0)
    return np.degrees(np.arctan2(east, north)) % 360


def azimuthal_gaps(picks: Picks, event: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """In degrees, for each of the picks' sources, from the events and the ends of some arrivals."""
    angles = pd.Series(_azimuth(picks, start, end), event).sort_values().groupby(level=0)
    round_the_back, between = 360 - (angles.max() - angles.min()), angles.diff().groupby(level=0).max()
    return np.fmax(round_the_back, between).reindex(range(len(picks.sources)), fill_value=360).to_numpy()


def _ramp(x: np.ndarray, ramp: Ramp) -> np.ndarray:
    if len(ramp) != 4 or not ramp[0] <= ramp[1] or min(ramp[2:]) < 0:
        raise InputError(f"A ramp is (x1, x2, w1, w2) with x1 <= x2 and no negative weight, not {ramp}.")
    return np.interp(x, ramp[:2], ramp[2:])


def _need_map(picks: Picks, what: str) -> None:
    if picks.axes != GEOGRAPHIC:
        raise InputError(f"{what} needs picks in latitude and longitude.")


def _need_hypocentres(picks: Picks) -> None:
    if awaiting_location(picks).any():
        raise InputError("Some events have no hypocentre yet. Call tomography.locate first.")


def _need_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"{name} must be positive, not {value}.")
