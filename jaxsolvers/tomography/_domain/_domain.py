"""A survey's grid, its ground and its starting velocities."""

import dataclasses
import functools
import itertools

import numpy as np

from .._data._survey import Survey, medians_by, robust_deviation
from .._frame import AnyGrid, Chart, Frame
from .._options import Options
from ._defaults import Defaults, defaults_for, typical_speed
from ._given import check_speeds, given_velocities, in_units
from ._grid import check_size, choose_grid
from ._profile import Profile, deepest_of, fit_profile
from ._refusals import check_grid, check_positions, check_units
from ._surface import Surface


@dataclasses.dataclass(frozen=True, eq=False)
class Domain:
    frame: Frame
    defaults: Defaults
    surface: Surface
    grid: AnyGrid
    order: int
    depth: np.ndarray  # Of each node, below the surface.
    ground: np.ndarray
    profile: Profile  # The one that best fits the picks.
    velocities: dict[str, np.ndarray]  # At the start, by wave.
    origins: np.ndarray  # Per source, how much later than stated the profile puts its origin. 0 if that is known.
    typical_time: float
    misfit: float  # Of the profile.

    @functools.cached_property
    def chart(self) -> Chart:
        return self.frame.chart(self.grid)

    @functools.cached_property
    def scales(self) -> np.ndarray:
        """The length of a unit step in each coordinate, at the middle of the grid."""
        return self.frame.scales(np.array([(x[0] + x[-1]) / 2 for x in self.grid.axes]))

    @functools.cached_property
    def steps(self) -> list[np.ndarray]:
        """Per axis, the lengths between its nodes."""
        return [np.diff(x) * scale for x, scale in zip(self.grid.axes, self.scales)]

    @property
    def heterogeneity(self) -> float:
        """A first guess at the deviation of ln(velocity). Paths average over features, so times vary far less."""
        return float(np.clip(3 * self.misfit / self.typical_time, 0.03, 0.6))

    @property
    def cell(self) -> tuple[float, float]:
        """The width and the height of the finest."""
        width = max(self.steps[axis].min() for axis in self.frame.horizontal)
        return float(width), float(self.steps[self.frame.vertical].min())


def choose_domain(survey: Survey, options: Options, fitted: np.ndarray, solves: float, free_origins: bool) -> Domain:
    """Only the `fitted` picks' times have a say."""
    frame = survey.frame
    speed = typical_speed(survey, fitted, free_origins)
    defaults = defaults_for(survey, speed)
    check_units(survey, speed, defaults, options)
    check_positions(survey, speed, free_origins)

    surface = Surface.of(survey)
    start, end = (_depth_below(surface, frame, np.nan_to_num(x)) for x in (survey.sources, survey.receivers))
    depths = start[survey.arrivals[:, 1]], end[survey.arrivals[:, 2]]
    profile = fit_profile(survey, depths, fitted, speed, defaults, free_origins)
    times, ray_depths = profile.trace_all(survey, depths)

    order, grid = options.order or (2 if len(frame.axes) == 2 else defaults.order), options.grid
    if grid is None:
        grid = choose_grid(survey.layout, surface, deepest_of(ray_depths), options, solves)
    else:
        check_grid(grid, survey)
    check_size(grid.shape)
    depth, ground = _ground(survey, surface, grid)

    residual, absolute = survey.observed - survey.combine(times), fitted & (survey.second < 0)
    origins = np.zeros(len(survey.sources))
    if free_origins:
        origins = medians_by(survey.arrivals[survey.first[absolute], 1], residual[absolute], len(origins))
    residual -= survey.combine(origins[survey.arrivals[:, 1]])
    typical_time = float(np.median(times))
    misfit = max(robust_deviation(residual[absolute if absolute.any() else fitted]), 1e-3 * typical_time)
    velocities = _velocities(survey, options, grid, depth, profile)
    return Domain(
        frame, defaults, surface, grid, order, depth, ground, profile, velocities, origins, typical_time, misfit
    )


def _depth_below(surface: Surface, frame: Frame, points: np.ndarray) -> np.ndarray:
    depth = frame.depth(points) - surface.level(points)
    return np.maximum(depth, 0) if surface.has_air else depth


def _ground(survey: Survey, surface: Surface, grid: AnyGrid) -> tuple[np.ndarray, np.ndarray]:
    """Each node's depth below the surface, and whether it is ground."""
    frame = survey.frame
    columns = [x[:1] if axis == frame.vertical else x for axis, x in enumerate(grid.axes)]
    level = surface.level(np.stack(np.meshgrid(*columns, indexing="ij"), -1))
    along = [-1 if axis == frame.vertical else 1 for axis in range(grid.ndim)]
    rows = frame.down * grid.axes[frame.vertical]
    depth = rows.reshape(along) - level
    if not surface.has_air:
        return depth, np.ones(grid.shape, bool)
    # Keeping a cell of ground above the surface, and above every sensor, leaves each sensor in its true place.
    used = frame.near(np.vstack(survey.places), np.array([x.mean() for x in grid.axes]))
    cell = np.column_stack([np.searchsorted(x, used[:, axis], "right") - 1 for axis, x in enumerate(columns)])
    for corner in itertools.product((0, 1), repeat=grid.ndim):
        np.minimum.at(level, tuple(np.clip(cell + corner, 0, np.array(level.shape) - 1).T), frame.depth(used))
    ordered = np.sort(rows)
    to_next = np.interp(rows, ordered[:-1], np.diff(ordered))
    return depth, (rows + 0.999 * to_next).reshape(along) > level


def _velocities(
    survey: Survey, options: Options, grid: AnyGrid, depth: np.ndarray, profile: Profile
) -> dict[str, np.ndarray]:
    picks, given = survey.picks, {survey.waves[0]: profile.velocity(depth)}
    if options.model is not None:
        expected = float(np.median(given[survey.waves[0]]))
        model = in_units(options.model, picks.length_unit, picks.time_unit)
        given = given_velocities(model, picks.axes, grid.axes, depth)
        check_speeds("model", given["P"], expected, picks)
    return {wave: given[wave] if wave in given else given["P"] / profile.vp_vs for wave in survey.waves}
