"""NonLinLoc's grids of a model and of its travel times. They are in km, with x east, y north and z down."""

import dataclasses
import glob
import math
import shutil
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from ..._exceptions import InputError
from ..._memory import host_memory, require_memory
from .._events._prepare import distinct_labels, warn_of_new_names
from .._names import KILOMETRES
from .._picks import GEOGRAPHIC
from .._picks._places import read_stations
from .._picks._read import Columns, new_reading
from .._results import HasModel
from .._text import FilePath, some
from .._whole_file import whole_files
from ._lambert import Lambert
from ._sample import in_kilometres, sampled
from ._write import as_dataset

_USUAL_NODES = 1_000_000  # At most, unless a spacing is given. Each station has a file of them for each wave.
_BYTES_PER_NODE = 300  # While it is solved.
_SOURCES_AT_ONCE = 4


@dataclasses.dataclass(frozen=True)
class _Box:
    """Nodes at the corners of cubes."""

    shape: tuple[int, ...]
    origin: np.ndarray
    spacing: float
    projection: Lambert | None

    @property
    def description(self) -> str:
        return " ".join([*map(str, self.shape), *(f"{x:.9f}" for x in (*self.origin, *[self.spacing] * 3))])

    def points(self, shift: float) -> dict[str, np.ndarray]:
        """In the model's coordinates: the nodes, moved by this share of a cell along each axis."""
        x, y, z = np.ix_(*(start + self.spacing * (np.arange(n) + shift) for start, n in zip(self.origin, self.shape)))
        if self.projection is None:
            return {"x": x, "y": y, "z": -z}
        return dict(zip(GEOGRAPHIC, (z, *self.projection.back(x, y))))


def write_nonlinloc(
    model: xr.Dataset | HasModel,
    root: FilePath,
    *,
    stations: FilePath | pd.DataFrame | None = None,
    station_columns: Columns = (),
    spacing: float | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a 3-D model as NonLinLoc's grids. The files appear all together or not at all.

    Args:
        model: A dataset, or an inversion's result.
        root: The start of the files' names, as in `ROOT.P.mod.hdr` and `ROOT.S.STATION.time.buf`. `ROOT.grids.in` gets
            the statements that a control file needs.
        stations: Those to solve a grid of times for: a file that `read_picks` takes, or a table such as
            `picks.receivers`. Any outside the model are left out, with a warning.
        station_columns: What the columns of that file hold, as for `read_picks`.
        spacing: Of the nodes, in the model's unit of length. By default it is the model's finest, or as near to that
            as a million nodes allow.
        overwrite: Whether to replace files that exist.

    Returns:
        The files: `ROOT.grids.in`, and then each grid's header and buffer.

    Raises:
        InputError: If the model is no volume, or its grids would not fit the memory; or if a file exists and
            `overwrite` is false, or cannot be written.
    """
    given, root = as_dataset(model), Path(root)
    model = in_kilometres(given)
    if set(model["velocity"].dims) not in ({*GEOGRAPHIC}, {*"xyz"}) or min(model["velocity"].shape) < 2:
        raise InputError("NonLinLoc's grids need a volume, in depth, latitude and longitude or in x, y and z.")
    if spacing is not None and not 0 < spacing < math.inf:
        raise InputError(f"spacing must be positive, not {spacing}.")
    if any(np.abs(model[name]).max() > 0 for name in ("xi", "eta") if name in model):
        warnings.warn("NonLinLoc's grids are isotropic, so xi and eta are left out.", stacklevel=2)
    unit = KILOMETRES[given["x"].attrs.get("units", "m")] if "x" in model.dims else 1.0
    projection = None if "x" in model.dims else Lambert.over(model["latitude"].values, model["longitude"].values)
    low, high, finest = _extent(model, projection)
    labels, places = _stations(stations, station_columns, projection, unit, low, high)
    low[2] = places[:, 2].min(initial=low[2])
    box = _box(low, high, _usual_spacing(high - low, finest) if spacing is None else spacing * unit, projection)

    waves = {"S" if given.attrs.get("wave") == "S" else "P": "velocity"} | (
        {"S": "velocity_s"} if "velocity_s" in model else {}
    )
    stems = [f"{root.name}.{wave}.{kind}" for wave in waves for kind in ("mod", *(f"{x}.time" for x in labels))]
    names = [f"{root.name}.grids.in", *(f"{stem}.{suffix}" for stem in stems for suffix in ("hdr", "buf"))]
    with whole_files(root.parent, names, overwrite=overwrite) as drafts:
        if (size := 4 * math.prod(box.shape) * len(stems)) > shutil.disk_usage(drafts).free:
            raise InputError(f"The grids would take {size / 1e9:,.1f} GB, which the disk lacks. Give a wider spacing.")
        (drafts / names[0]).write_text(_statements(box, labels, places), encoding="ascii")
        for wave, name in waves.items():
            if not (model[name].fillna(1) > 0).all():
                raise InputError(f"model has a {name} of {float(model[name].min()):g}. It must be positive.")
            # Grid2Time takes a node's value for that of the whole cell beyond it.
            _write_grid(drafts, f"{root.name}.{wave}.mod", box, box.spacing / sampled(model[name], box.points(0.5)))
            for label, place, times in zip(labels, places, _times(model[name], box, places)):
                _write_grid(drafts, f"{root.name}.{wave}.{label}.time", box, times, f"{label} {_spelt(place)}")
    if others := sorted({path.name for path in files_of(root)} - set(names)):
        warnings.warn(f"These grids are from an earlier run, and were left alone: {some(others, 2)}.", stacklevel=2)
    return [root.parent / name for name in names]


def files_of(root: Path) -> list[Path]:
    """Those that exist, and that `write_nonlinloc` could have written."""
    patterns = ("grids.in", "[PS].*.hdr", "[PS].*.buf")
    return [path for pattern in patterns for path in root.parent.glob(f"{glob.escape(root.name)}.{pattern}")]


def _extent(model: xr.Dataset, projection: Lambert | None) -> tuple[np.ndarray, np.ndarray, float]:
    """The corners of the box round the model, and its finest spacing."""
    if projection is None:
        x, y = np.meshgrid(model["x"], model["y"])
        z = -model["z"].to_numpy()
    else:
        x, y = projection.forward(*np.ix_(model["latitude"].to_numpy(), model["longitude"].to_numpy()))
        z = model["depth"].to_numpy()
    finest = min(np.abs(steps).min() for steps in (np.diff(x, axis=1), np.diff(y, axis=0), np.diff(z)))
    return np.array([x.min(), y.min(), z.min()]), np.array([x.max(), y.max(), z.max()]), float(finest)


def _usual_spacing(sides: np.ndarray, finest: float) -> float:
    spacing = max(finest, (sides.prod() / _USUAL_NODES) ** (1 / 3))
    while (sides / spacing + 2).prod() > _USUAL_NODES:
        spacing *= 1.05
    return float(f"{spacing:.2g}")


def _box(low: np.ndarray, high: np.ndarray, spacing: float, projection: Lambert | None) -> _Box:
    first, last = np.floor(low / spacing + 1e-9), np.ceil(high / spacing - 1e-9)
    counts = np.maximum(last - first + 1, 3)
    advice = "Give a wider spacing."
    require_memory(counts.prod() * _BYTES_PER_NODE, host_memory(), f"A grid of {counts.prod():,.0f} nodes", advice)
    return _Box(tuple(map(int, counts)), spacing * first, spacing, projection)


def _stations(
    given: FilePath | pd.DataFrame | None,
    columns: Columns,
    projection: Lambert | None,
    unit: float,
    low: np.ndarray,
    high: np.ndarray,
) -> tuple[list[str], np.ndarray]:
    """The labels and places of those in the box or above it. `unit` is the model's, in km."""
    if given is None:
        return [], np.zeros((0, 3))
    table, title = given, "stations"
    if not isinstance(table, pd.DataFrame):
        table = read_stations(new_reading(station_columns=columns), table, projected=not projection)
        title = str(given)
        unit = KILOMETRES.get(table.attrs.get("length_unit", ""), unit)
    needed = ["name", *(GEOGRAPHIC if projection else "xyz")]
    if not set(needed) <= set(table):
        raise InputError(f"{title} must give each station's {', '.join(needed)}, as the model has them.")
    table = table.drop_duplicates(needed)
    places = table[needed[1:]].to_numpy(float)
    if projection is None:
        places = places * unit * (1, 1, -1)
    else:
        places = np.column_stack([*projection.forward(places[:, 1], places[:, 2]), places[:, 0]])
    inside = (places[:, :2] >= low[:2]).all(1) & (places <= high).all(1)
    if not inside.any():
        raise InputError(f"{title} has no station inside the model.")
    if not inside.all():
        outside = some(table["name"][~inside].tolist(), 4)
        warnings.warn(f"These stations are not inside the model, and have no times: {outside}.", stacklevel=3)
    labels = distinct_labels(table["name"][inside], r"[^A-Za-z0-9._-]", 60)
    warn_of_new_names("stations", table["name"][inside], labels)
    return labels, places[inside]


def _times(velocity: xr.DataArray, box: _Box, places: np.ndarray) -> Iterator[np.ndarray]:
    """From each place to every node."""
    if not len(places):
        return
    from ... import eikonal  # Reading and writing anything else needs no JAX.
    from ...grid import Grid

    grid = Grid(box.shape, box.spacing)
    slowness = (1 / sampled(velocity, box.points(0))).astype(np.float32)
    sources = np.clip(places - box.origin, 0, [x[-1] for x in grid.axes])
    size = min(_SOURCES_AT_ONCE, len(sources))
    for start in range(0, len(sources), size):
        batch = sources[start : start + size]
        # A short last batch is filled up, since another shape would be compiled afresh.
        yield from np.asarray(eikonal.solve(grid, slowness, np.resize(batch, (size, 3))).times)[: len(batch)]


def _write_grid(folder: Path, stem: str, box: _Box, values: np.ndarray, source: str = "") -> None:
    """Of times from a `source`, or without one of slowness × spacing."""
    transform = "NONE"
    if map_ := box.projection:
        transform = (
            f"LAMBERT RefEllipsoid WGS-84  LatOrig {map_.latitude:f}  LongOrig {map_.longitude:f}  "
            f"FirstStdParal {map_.parallels[0]:f}  SecondStdParal {map_.parallels[1]:f}  RotCW 0.000000"
        )
    lines = [f"{box.description} {'TIME' if source else 'SLOW_LEN'} FLOAT", source, f"TRANSFORM  {transform}"]
    (folder / f"{stem}.hdr").write_text("\n".join(filter(None, lines)) + "\n", encoding="ascii")
    (folder / f"{stem}.buf").write_bytes(values.astype("<f4").tobytes())


def _statements(box: _Box, labels: list[str], places: np.ndarray) -> str:
    transform = "NONE"
    if map_ := box.projection:
        transform = f"LAMBERT WGS-84 {_spelt([map_.latitude, map_.longitude, *map_.parallels])} 0.0"
    # NLLoc refuses to search a grid that is not inside those of the times, if only by rounding.
    search = dataclasses.replace(box, shape=tuple(n - 1 for n in box.shape), origin=box.origin + box.spacing / 2)
    lines = [f"TRANS {transform}", f"LOCGRID {search.description} PROB_DENSITY SAVE"]
    lines += [f"GTSRCE {label} XYZ {_spelt(place)} 0.0" for label, place in zip(labels, places)]
    return "\n".join(lines) + "\n"


def _spelt(numbers: Iterable[float]) -> str:
    return " ".join(f"{x:.6f}" for x in numbers)
