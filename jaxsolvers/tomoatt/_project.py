"""A project's inputs, read and checked against each other."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import numpy as np

from .._earth import near_longitude
from .._exceptions import InputError
from ..eikonal import Solution, SweepSolution
from ..formats import Picks, read_picks
from ..formats.internal import GEOGRAPHIC, Settings, line_error, read_station_corrections, read_volumes, some, waves
from ..grid import SphericalGrid
from ..tomography.internal import Survey

FORWARD, TOMOGRAPHY, RELOCATION, JOINT, LAYERED = range(5)

Printer = Callable[[str], None]
Devices = tuple[jax.Device, ...] | None
# The local events' solution and the teleseisms' volumes of times, if they are kept.
Fields = tuple[Solution | SweepSolution | None, jax.Array | None]


@dataclasses.dataclass(frozen=True, eq=False)
class State:
    """All that a run may change."""

    model: np.ndarray  # Slowness, ξ and η, stacked. For a 1-D inversion each is a single column.
    hypocentres: np.ndarray
    origin_shifts: np.ndarray
    corrections: np.ndarray  # Per station.


@dataclasses.dataclass(frozen=True, eq=False)
class Project:
    settings: Settings
    grid: SphericalGrid
    picks: Picks
    survey: Survey  # Of every row.
    distant: np.ndarray  # Per event: whether it is teleseismic.
    start: State
    warn: Printer

    @property
    def mode(self) -> int:
        return self.settings["run_mode"]

    @functools.cached_property
    def observed(self) -> np.ndarray:
        return self.picks.table["time"].to_numpy(float)

    def delays(self, state: State) -> np.ndarray:
        """Per arrival, what is added to its travel time."""
        _, event, station = self.survey.arrivals.T
        return state.origin_shifts[event] + self.distant[event] * state.corrections[station]


def box_of(grid: SphericalGrid) -> np.ndarray:
    """Its lowest coordinates, then its highest."""
    return np.array([grid.depth, grid.latitude, grid.longitude]).T


def load_project(settings: Settings, warn: Printer) -> Project:
    mode = settings["run_mode"]
    if mode in (RELOCATION, JOINT) and not settings["source.swap_src_rec"]:
        raise settings.error("source.swap_src_rec", "must be true to relocate events.")
    box = settings["domain.n_rtp"], *(settings[f"domain.min_max_{axis}"] for axis in ("dep", "lat", "lon"))
    try:
        grid = SphericalGrid(*box)
    except InputError as error:
        raise settings.error("domain", f"is no valid box: {error}") from None
    picks = _read_picks(settings, warn)
    survey = _survey(picks, grid)
    distant = _find_distant(settings, picks, survey, grid)
    corrections = _corrections(settings, picks, warn)
    start = State(_read_model(settings, grid), survey.sources, np.zeros(len(distant)), corrections)
    return Project(settings, grid, picks, survey, distant, start, warn)


def _read_model(settings: Settings, grid: SphericalGrid) -> np.ndarray:
    path = settings.file("model.init_model_path")
    velocity, xi, eta = read_volumes(path, grid.shape, as_text=settings["output_setting.output_file_format"] == 1)
    ratio = velocity[:-1] / velocity[1:]
    jumps = np.argwhere((ratio < 0.8) | (ratio > 1.2))
    if not settings["ignore_velocity_discontinuity"] and len(jumps):
        raise InputError(
            f"{path}: vel changes by over 20 % just below {grid.axes[0][jumps[0, 0]]:g} km. Smooth the model, "
            "or set ignore_velocity_discontinuity: true."
        )
    if settings["run_mode"] != LAYERED:
        return np.stack([1 / velocity, xi, eta])
    north, east = (n // 2 + 1 for n in grid.shape[1:])
    return np.multiply.outer([1, 0, 0], 1 / velocity[:, north, east, None, None])


def _read_picks(settings: Settings, warn: Printer) -> Picks:
    path = settings.file("source.src_rec_file")
    picks = read_picks(path, format="src_rec")
    table, names = picks.table, picks.receivers["name"]
    unknown = table["line"][~np.isfinite(table["time"])]
    if settings["run_mode"] != FORWARD and len(unknown):
        raise line_error(path, unknown.iloc[0], "the time is not a finite number.")
    if names.duplicated().any():
        moved = some(names[names.duplicated()].unique().tolist())
        warn(f"{path}: stations with several positions take the first: {moved}.")
    for note in picks.notes:
        if "several positions" not in note:
            warn(f"{path}: {note}")
    if len(repeated := picks.sources["name"][picks.sources["name"].duplicated()]):
        warn(f"{path}: events that share a name are kept apart: {some(repeated.unique().tolist())}.")
    if waves(table).nunique() > 1:
        warn(f"{path} mixes P and S, but every row is predicted as the first arrival in the one model.")
    number = np.append(names.factorize()[0], -1)
    table = table.assign(receiver=number[table["receiver"]], other_receiver=number[table["other_receiver"]])
    return dataclasses.replace(picks, table=table, receivers=picks.receivers[~names.duplicated()])


def _survey(picks: Picks, grid: SphericalGrid) -> Survey:
    # TomoATT predicts every row, whatever its phase, time or offset, so hide all that a survey would reject.
    plain = dataclasses.replace(picks, table=picks.table.assign(phase="P", time=1.0))
    survey = Survey.of(dataclasses.replace(plain, sources=picks.sources.assign(depth=-1000.0)))
    sources, receivers = (np.array(frame[list(GEOGRAPHIC)], float) for frame in (picks.sources, picks.receivers))
    for points in (sources, receivers):
        points[:, 2] = near_longitude(points[:, 2], sum(grid.longitude) / 2)
    return dataclasses.replace(survey, picks=plain, sources=sources, receivers=receivers)


def _find_distant(settings: Settings, picks: Picks, survey: Survey, grid: SphericalGrid) -> np.ndarray:
    low, high = box_of(grid)
    table = picks.table
    distant, lost = (((x < low - 1e-9) | (x > high + 1e-9)).any(1) for x in (survey.sources, survey.receivers))

    def refuse(flagged: np.ndarray, end: str, problem: str) -> None:
        ends = table[[end, f"other_{end}"]].to_numpy()
        for row, member in np.argwhere(flagged[ends] & (ends >= 0))[:1]:
            name = getattr(picks, f"{end}s")["name"][ends[row, member]]
            raise line_error(table["file"][row], table["line"][row], problem.format(name))

    refuse(lost, "receiver", "station {} lies outside the domain. Its top must be above the highest station.")
    if not settings["have_tele_data"]:
        refuse(distant, "source", "event {} lies outside the domain. If it is teleseismic, set have_tele_data: true.")
    if settings["run_mode"] == LAYERED:
        refuse(distant, "source", "event {} lies outside the domain, and run_mode 4 takes no teleseismic events.")
    mixed = (table["other_source"] >= 0) & (distant[table["source"]] != distant[table["other_source"]])
    for row in np.flatnonzero(mixed)[:1]:
        raise line_error(table["file"][row], table["line"][row], "this row pairs a local and a teleseismic event.")
    return distant & np.isin(np.arange(len(distant)), survey.arrivals[:, 1])


def _corrections(settings: Settings, picks: Picks, warn: Printer) -> np.ndarray:
    key, names = "model_update.initial_sta_correction_file", picks.receivers["name"]
    if not (settings["model_update.use_sta_correction"] and settings[key]):
        return np.zeros(len(names))
    known = read_station_corrections(settings.file(key))
    if missing := [name for name in names if name not in known]:
        warn(f"{settings.file(key)} has no correction for {some(missing)}, so they start from zero.")
    return np.array([known.get(name, 0.0) for name in names])
