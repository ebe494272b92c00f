"""The flags that `invert` and `relocate` share, and what they do to the picks."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from .._exceptions import InputError
from ._options import option

if TYPE_CHECKING:
    from ..formats import Picks

GRID, FIT, QUAKES, _SELECT = "Grid and start", "Fit", "Earthquakes", "Selection"

Pair = tuple[float, float] | None

Wave = Annotated[str | None, option("Input", "Rayleigh or Love, if a file does not say. A list has one for each file.")]
Kind = Annotated[str | None, option("Input", "phase or group, for surface waves whose file does not say.")]
Period = Annotated[str | None, option("Input", "That of surface waves whose file does not say.", metavar="SECONDS")]
Spacing = Annotated[float | None, option(GRID, "Of an even grid, in the picks' unit of length.")]
VerticalSpacing = Annotated[float | None, option(GRID, "Needs --spacing.")]
Floor = Annotated[float | None, option(GRID, "Of the grid's floor.")]
Order = Annotated[int | None, option(GRID, "Of the travel times: 1 or 2.")]
Error = Annotated[float | None, option(FIT, "The standard error of picks that have none.")]
ClassErrors = Annotated[
    list[str] | None, option(FIT, "That of a class, as in S=0.1 or 'P lags=0.002'. Repeat for more.")
]
StationDelays = Annotated[bool | None, option(FIT, "Invert for each receiver's delay, as by default.")]
FixOriginTimes = Annotated[bool, option(QUAKES, "Take them as exact.", "--fix-origin-times")]
ReferenceStation = Annotated[str | None, option(QUAKES, "Measure delays from this one's.", metavar="NAME")]
EventSeparation = Annotated[float | None, option(QUAKES, "Add differences for events this near.", metavar="KM")]
StationSeparation = Annotated[float | None, option(QUAKES, "Add differences for stations this near.", metavar="KM")]
ClusterSize = Annotated[float | None, option(QUAKES, "Weight down clusters of this size.", metavar="KM")]
Balance = Annotated[bool, option(QUAKES, "Give each type of time the same total weight.", "--balance")]
Latitudes = Annotated[Pair, option(_SELECT, "Of events and stations.", metavar="SOUTH NORTH")]
Longitudes = Annotated[Pair, option(_SELECT, "Of events and stations.", metavar="WEST EAST")]
Depths = Annotated[Pair, option(_SELECT, "Of events.", metavar="TOP BOTTOM")]
Distances = Annotated[Pair, option(_SELECT, "From source to receiver.", metavar="LEAST MOST")]
Phases = Annotated[list[str] | None, option(_SELECT, "A phase to keep. Repeat for more.")]
MinPicks = Annotated[int | None, option(_SELECT, "Per source.")]
MaxGap = Annotated[float | None, option(_SELECT, "In azimuth round an event, in degrees.")]


def surface_waves(wave: str | None, kind: str | None, period: str | None) -> dict[str, Any]:
    """More keywords of `formats.read_picks`."""
    return {"wave": wave or (), "kind": kind or (), "period": period or ()}


def spacings(spacing: float | None, vertical: float | None) -> float | Pair:
    if vertical is None:
        return spacing
    if spacing is None:
        raise InputError("--vertical-spacing needs --spacing.")
    return spacing, vertical


def class_errors(settings: list[str] | None) -> dict[str, float] | None:
    try:
        return {name.strip(): float(size) for name, size in (setting.split("=") for setting in settings or ())} or None
    except ValueError:
        raise InputError(f"--class-error takes a class and its error, as in S=0.1, not {settings}.") from None


def selected(
    picks: "Picks",
    latitudes: Pair,
    longitudes: Pair,
    depths: Pair,
    distances: Pair,
    phases: list[str] | None,
    min_picks: int | None,
    max_gap: float | None,
) -> "Picks":
    from .. import tomography

    tests: dict[str, Any] = {"latitudes": latitudes, "longitudes": longitudes, "depths": depths}
    tests |= {"distances": distances, "phases": phases, "min_picks": min_picks, "max_gap": max_gap}
    return tomography.select(picks, **tests) if any(test is not None for test in tests.values()) else picks


def paired_and_weighed(
    picks: "Picks", events: float | None, stations: float | None, cluster_size: float | None, balance: bool
) -> "Picks":
    """`events` and `stations` are the separations within which differences are added."""
    from .. import tomography

    if events is not None or stations is not None:
        picks = tomography.add_differences(picks, event_separation=events, station_separation=stations)
    if cluster_size is not None or balance:
        picks = tomography.weigh(picks, cluster_size=cluster_size, balance=balance)
    return picks


def title(files: list[Path]) -> str:
    return ", ".join(file.name for file in files[:3]) + ", …" * (len(files) > 3)
