"""The domain of a survey of surface waves alone: the rock under its paths, or a map for each period."""

import dataclasses
import math

import numpy as np
from scipy.spatial import KDTree

from ..._exceptions import InputError
from ...grid import Grid
from .._data._survey import Survey, unique_rows
from .._frame import AnyGrid
from .._options import Options
from .._surface_waves._columns import MAPS
from .._surface_waves._profile import MeanSpeeds, ShearProfile
from ._defaults import USUAL_VP_VS, Defaults, defaults_for_shear
from ._domain import Domain, Levels, ground_of
from ._given import check_speeds, given_velocities, in_units
from ._grid import check_size
from ._profile import Profile
from ._refusals import check_grid, check_positions, check_units
from ._surface import Surface

_MARGIN = 2  # cells
_FEWEST_CELLS = {1: 60, 2: 28}  # Along the survey's longest side, by its horizontal axes.
_MOST_COLUMNS = 12_000
_MOST_ROWS_IN_RELIEF = 40


def checked_defaults(survey: Survey, means: MeanSpeeds, options: Options) -> Defaults:
    """Refuse units and positions that cannot be right."""
    speed = float(np.median(means.speeds))
    defaults = defaults_for_shear(survey)
    check_units(survey, speed, defaults, options)
    check_positions(survey, speed, False)
    return defaults


def domain_under_paths(survey: Survey, profile: ShearProfile, defaults: Defaults, options: Options) -> Domain:
    frame, means, surface = survey.frame, profile.means, Surface.under_stations(survey)
    if options.grid is None:
        axes = _horizontal_axes(survey, options)
        axes[frame.vertical] = np.sort(frame.down * _rows(survey, surface, profile, options))
        grid = frame.grid([axes[axis] for axis in sorted(axes)])
    else:
        grid = options.grid
        check_grid(grid, survey)
    check_size(grid.shape)
    depth, ground = ground_of(survey, surface, grid)
    start = profile.velocity(depth)
    if options.model is not None:
        picks = survey.picks
        given = given_velocities(
            in_units(options.model, picks.length_unit, picks.time_unit), picks.axes, grid.axes, depth
        )
        check_speeds("model", given.get("S", given["P"]), float(np.median(start)), picks)
        start = given.get("S", given["P"])
    places = np.log1p(profile.depths / means.top_scale)
    levels = Levels(places, np.interp(depth, profile.depths, np.arange(len(places))), np.ones(len(places)))
    summary = Profile(profile.depths, profile.speeds, USUAL_VP_VS)
    return _domain(survey, means, defaults, surface, grid, depth, ground, summary, {"S": start}, levels)


def domain_of_maps(survey: Survey, means: MeanSpeeds, defaults: Defaults, options: Options) -> Domain:
    """Its grid has a row for each wave, where others have one for each depth."""
    frame, count = survey.frame, len(survey.surface_waves)
    axes = [x for _, x in sorted((_horizontal_axes(survey, options) | {frame.vertical: np.arange(count)}).items())]
    grid = Grid(
        [len(x) for x in axes], [np.ptp(x) / (len(x) - 1) if len(x) > 1 else 1 for x in axes], [x[0] for x in axes]
    )
    check_size(grid.shape)
    row = np.indices(grid.shape)[frame.vertical]
    levels = Levels(np.log(means.wavelengths), None, means.scatter / np.median(means.scatter))
    summary = Profile(np.arange(count), means.speeds, USUAL_VP_VS)
    surface = dataclasses.replace(Surface.under_stations(survey), has_air=False)
    start = {MAPS: means.speeds[row]}
    return _domain(survey, means, defaults, surface, grid, 0.0 * row, row >= 0, summary, start, levels)


def _domain(
    survey: Survey,
    means: MeanSpeeds,
    defaults: Defaults,
    surface: Surface,
    grid: AnyGrid,
    depth: np.ndarray,
    ground: np.ndarray,
    profile: Profile,
    start: dict[str, np.ndarray],
    levels: Levels,
) -> Domain:
    times = np.zeros(len(survey.sources)), means.typical_time, means.misfit
    return Domain(survey.frame, defaults, surface, grid, 1, depth, ground, profile, start, *times, levels)


def _horizontal_axes(survey: Survey, options: Options) -> dict[int, np.ndarray]:
    """Even nodes round all the paths, by the number of the axis."""
    frame, horizontal = survey.frame, survey.frame.horizontal
    pairs = unique_rows(survey.arrivals[:, 1:])[0]
    start, end = survey.sources[pairs[:, 0]], survey.receivers[pairs[:, 1]]
    points = np.vstack([start, end, frame.halfway(start, end)])
    low, high = points.min(0), points.max(0)
    frame.check_extent(low, high)
    scales = frame.scales((low + high) / 2)
    spans = ((high - low) * scales)[horizontal]
    if not spans.max() > 0:
        raise InputError("The surface waves' paths have no horizontal length.")
    if options.spacing is not None:
        width = float(np.ravel(options.spacing)[0])
    else:
        # Half the stations' spacing resolves all that they see, if there are paths enough to tell the cells apart.
        stations = unique_rows((np.vstack(survey.places) * scales)[:, horizontal])[0]
        gap = np.median(KDTree(stations).query(stations, k=2)[0][:, 1])
        room = np.prod(np.maximum(spans, spans.max() / 10))
        affordable = (room / min(_MOST_COLUMNS, 2 * len(pairs))) ** (1 / len(spans))
        width = float(f"{min(max(gap / 2, affordable), spans.max() / _FEWEST_CELLS[len(spans)]):.2g}")
    counts = [math.ceil(span / width - 1e-9) + 2 * _MARGIN + 1 for span in spans]
    check_size(tuple(counts))
    return {
        axis: (low + high)[axis] / 2 + (np.arange(count) - (count - 1) / 2) * width / scales[axis]
        for axis, count in zip(horizontal, counts)
    }


def _rows(survey: Survey, surface: Surface, profile: ShearProfile, options: Options) -> np.ndarray:
    """Depths in the survey's frame: even through the relief, and then those of the layers under its lowest point."""
    levels = surface.level(np.vstack(survey.places))
    top, relief, below = levels.min(), np.ptp(levels), profile.depths
    if options.spacing is not None and np.size(options.spacing) == 2:
        height = np.ravel(options.spacing)[1]
        check_size((count := math.ceil((relief + below[-1]) / height) + 1,))
        return top + height * np.arange(count)
    if relief < 1e-3 * below[1]:
        return top + below
    steps = min(math.ceil(relief / below[1]), _MOST_ROWS_IN_RELIEF)
    height = max(relief / steps, below[1])
    return top + np.append(height * np.arange(steps), height * steps + below)
