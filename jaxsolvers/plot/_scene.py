"""What a figure of tomography shows: a model, its events and its stations, from a result or from its files."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, cast

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import binary_closing, binary_dilation, map_coordinates

from .. import formats
from .._arguments import one_of
from .._earth import central_longitude, km_per_unit, near_longitude
from .._exceptions import InputError
from ..formats.internal import Reading, are_surface_waves, are_teleseisms, is_relocated_catalogue, read_stations

if TYPE_CHECKING:
    from ..tomography import Result

Drawable: TypeAlias = "Result | xr.Dataset | pd.DataFrame | str | os.PathLike[str]"
Places: TypeAlias = "pd.DataFrame | str | os.PathLike[str] | Literal[False]"  # Events or stations; False is none.

_UNRESOLVED, _RESOLVED = 0.05, 0.3
_LAYOUTS = (("depth", "latitude", "longitude"), ("z", "y", "x"), ("z", "x"))
# These say how well the others are known, or were never fitted, so they are not faded.
_NOT_FADED = ("coverage", "resolution", "spread", "checkerboard", "recovery", "start_", "true_")


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
    """Points are rows of (vertical, north, east) in the model's coordinates. In a 2-D model, north is 0.

    Attributes:
        dims: The names of the axes: vertical, north unless it is 2-D, and east.
        model: With its fields on those axes, which rise. It is empty if there is only a catalogue.
        events: The sources, where they ended up.
        stations: The receivers.
        are_shots: Whether the sources are.
        surfaces: Its variables on the horizontal axes alone: interfaces, their spreads, and the terrain.
    """

    dims: tuple[str, ...]
    model: xr.Dataset
    events: pd.DataFrame
    stations: pd.DataFrame
    are_shots: bool = False
    surfaces: xr.Dataset = dataclasses.field(default_factory=xr.Dataset)

    @classmethod
    def of(cls, result: Drawable, events: "Places | None" = None, stations: "Places | None" = None) -> "Scene":
        """`events` and `stations` are tables or files that replace the result's own, or False for none."""
        model, own_events, own_stations, are_shots = _parts(result)
        given = own_events if events is None else events, own_stations if stations is None else stations
        tables = [_table(name, table) for name, table in zip(("events", "stations"), given)]
        names = set(model.dims if model.data_vars else tables[0].columns)
        dims = next((dims for dims in _LAYOUTS if set(dims) <= names), None)
        if dims is None or (model.data_vars and not set(dims) <= set(model.coords)):
            wanted = "depth, latitude and longitude; x, y and z; or x and z"
            raise InputError(
                f"A figure needs the coordinates {wanted}. This has {', '.join(map(str, names)) or 'none'}."
            )
        for name, table in zip(("events", "stations"), tables):
            if len(table) and not set(dims) <= set(table):
                raise InputError(f"{name} needs the columns {', '.join(dims)}, as the model has them.")
        surfaces = model[[name for name, field in model.items() if set(field.dims) == set(dims[1:])]]
        surfaces = surfaces.transpose(*dims[1:]).sortby(list(dims[1:])) if surfaces.data_vars else xr.Dataset()
        if model.data_vars:
            model = model[[name for name, field in model.items() if set(field.dims) == set(dims)]]
            if not model.data_vars or min(model.sizes.values()) < 2:
                raise InputError(f"A figure needs a field with two nodes or more along each of {', '.join(dims)}.")
            model = model.transpose(*dims).sortby(list(dims))
        placed = (table.reindex(columns=table.columns.union(dims)).dropna(subset=list(dims)) for table in tables)
        return cls(dims, model, next(placed), next(placed), are_shots and events is None, surfaces)

    @property
    def is_geographic(self) -> bool:
        return self.dims[0] == "depth"

    @property
    def down(self) -> int:
        """1 if the vertical coordinate is a depth, and -1 if it is a height."""
        return 1 if self.is_geographic else -1

    @property
    def unit(self) -> str:
        """Of length, or "" if it is not known."""
        return "km" if self.is_geographic else str(self.model["x"].attrs.get("units", "") if "x" in self.model else "")

    @functools.cached_property
    def axes(self) -> list[np.ndarray]:
        """The nodes along each coordinate of a point."""
        nodes = [self.model[name].to_numpy().astype(float) for name in self.dims]
        return nodes if len(nodes) == 3 else [nodes[0], np.zeros(1), nodes[1]]

    @functools.cached_property
    def meridian(self) -> float:
        """Longitudes are shown within half a turn of it."""
        if self.model.data_vars:
            return float(self.axes[2][[0, -1]].mean())
        return central_longitude(self.events["longitude"].to_numpy(float))

    def points(self, table: pd.DataFrame) -> np.ndarray:
        """Of events or stations."""
        points = table[list(self.dims)].to_numpy(float, copy=True)
        if self.is_geographic:
            points[:, 2] = near_longitude(points[:, 2], self.meridian)
        return points if len(self.dims) == 3 else np.insert(points, 1, 0, axis=1)

    def scales(self, points: np.ndarray) -> np.ndarray:
        """The length down, north and east of a unit step in each coordinate."""
        return km_per_unit(points) if self.is_geographic else np.broadcast_to([-1.0, 1.0, 1.0], points.shape)

    def before(self) -> np.ndarray:
        """Where the events were before they were relocated."""
        after = self.points(self.events)
        shifts = self.events.reindex(columns=["shift_down", "shift_north", "shift_east"]).to_numpy(float)
        return after - np.nan_to_num(shifts) / self.scales(after)

    def named(self, field: str) -> str:
        """The variable that is meant. Surface waves alone give only the S speed."""
        return f"{field}_s" if field not in self.model and f"{field}_s" in self.model else field

    def values(self, field: str, relative: bool = False) -> np.ndarray:
        """On `axes`. If `relative`, in % from each level's mean."""
        one_of("field", field, list(self.model.data_vars))
        values = self.model[field].to_numpy().astype(float).reshape([len(x) for x in self.axes])
        return 100 * (values / self.level_means(field)[:, None, None] - 1) if relative else values

    @property
    def boundaries(self) -> list[str]:
        """Those of the `surfaces` that a section shows as lines."""
        return [str(name) for name in self.surfaces if str(name).startswith(("interface", "seafloor"))]

    def surface_at(self, name: str, points: np.ndarray) -> np.ndarray:
        """One of the `surfaces`, over or under these points. It is NaN beyond the model."""
        index = [np.interp(points[..., k], self.axes[k], np.arange(len(self.axes[k])), -1, -1) for k in (1, 2)]
        values = self.surfaces[name].to_numpy().astype(float).reshape([len(x) for x in self.axes[1:]])
        return np.where(np.min(index, 0) < 0, np.nan, map_coordinates(values, index, order=1, mode="nearest"))

    def level_means(self, field: str) -> np.ndarray:
        """By area, over the part of each level that is resolved; or over all of it, if none is."""
        values = self.values(field)
        if (values <= 0).any():
            raise InputError(f"relative needs a field that is positive throughout, which {field} is not.")
        north, east = (np.gradient(x) if len(x) > 1 else np.ones(1) for x in self.axes[1:])
        weights = (self.visibility(field) + 1e-9) * np.outer(north, east) * np.isfinite(values)
        with np.errstate(invalid="ignore"):  # A level may be all air.
            return np.nansum(weights * values, (1, 2)) / weights.sum((1, 2))

    def faded_by(self, field: str) -> str | None:
        """The field that says where this one is known."""
        if field.startswith(_NOT_FADED):
            return None
        own = f"resolution_{field.removeprefix('velocity_').removesuffix('_anisotropy')}"
        return next((name for name in (own, "resolution", "coverage") if name in self.model), None)

    def visibility(self, field: str) -> np.ndarray:
        """On `axes`: from 0 where the field is not resolved, smoothly up to 1."""
        by = self.faded_by(field)
        if by is None:
            return np.ones([len(x) for x in self.axes])
        if by == "coverage":
            return self.covered
        share = np.clip((np.nan_to_num(self.values(by)) - _UNRESOLVED) / (_RESOLVED - _UNRESOLVED), 0, 1)
        return share**2 * (3 - 2 * share)

    @functools.cached_property
    def covered(self) -> np.ndarray:
        """A ray is sensitive to the nodes beside it, and the gaps between close rays are not really blind."""
        seen = binary_dilation(self.model["coverage"].to_numpy() > 0)
        return (seen | binary_closing(seen, iterations=2)).reshape([len(x) for x in self.axes]).astype(float)


def _parts(result: Drawable) -> tuple[xr.Dataset, Places, Places, bool]:
    """The model, its events, its stations, and whether those events are shots."""
    if hasattr(result, "picks") and hasattr(result, "catalogue"):
        return _parts_of_inversion(cast("Result", result))
    if isinstance(result, xr.Dataset):
        return result, False, False, False
    if isinstance(result, pd.DataFrame):
        return xr.Dataset(), result, False, False
    if not isinstance(result, str | os.PathLike):
        wanted = "an inversion's result or folder, a model, or a catalogue"
        raise InputError(f"result must be {wanted}, not a {type(result).__name__}.")
    path = Path(result)
    if not path.is_dir():
        if is_relocated_catalogue(path):
            return xr.Dataset(), path, False, False
        return formats.read_model(path), False, False, False
    model, events, stations = (path / name for name in ("model.nc", "catalogue.csv", "station_delays.csv"))
    if not (model.exists() or events.exists()):
        raise InputError(f"{path} holds neither model.nc nor catalogue.csv.")
    stored = formats.read_model(model) if model.exists() else xr.Dataset()
    return stored, events.exists() and events, stations.exists() and _with_delays(stations), False


def _parts_of_inversion(result: "Result") -> tuple[xr.Dataset, Places, Places, bool]:
    picks = result.picks
    are_local = ~are_surface_waves(picks.table) & ~are_teleseisms(picks)
    used = picks.table[(result.residuals["left_out"] == "") & are_local]
    events = _in_use(picks.sources if result.catalogue is None else result.catalogue, used, "source")
    return result.to_xarray(), events, stations_of(result), _are_shots(picks, events)


def _are_shots(picks: formats.Picks, local: pd.DataFrame) -> bool:
    return not picks.has_events or ("kind" in local and bool((local["kind"] == "shot").all()))


def stations_of(result: "Result") -> pd.DataFrame:
    """The receivers that were used, and the stations from which surface waves start."""
    picks = result.picks
    used = picks.table[result.residuals["left_out"] == ""]
    on_surface = are_surface_waves(used)
    receivers = _in_use(picks.receivers, used, "receiver")
    if not on_surface.any():
        return receivers
    sources = _in_use(picks.sources.drop(used["source"][~on_surface].unique()), used, "source")
    return pd.concat([receivers, sources], ignore_index=True).drop_duplicates(list(picks.axes))


def _in_use(places: pd.DataFrame, picks: pd.DataFrame, end: str) -> pd.DataFrame:
    return places[places.index.isin(picks[end]) | places.index.isin(picks[f"other_{end}"])]


def _with_delays(path: Path) -> pd.DataFrame:
    """The stations of `station_delays.csv` that were used."""
    stations = _table("stations", path)
    delays = pd.read_csv(path, sep=None, engine="python").filter(like="delay_")
    return stations[delays.notna().any(axis=1).to_numpy()] if len(delays) == len(stations) else stations


def _table(name: str, given: Places) -> pd.DataFrame:
    if given is False:
        return pd.DataFrame()
    if isinstance(given, pd.DataFrame):
        return given
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{name} must be a data frame, a file or False, not {given!r:.60}.")
    return formats.read_catalogue(given) if name == "events" else read_stations(Reading(), given)
