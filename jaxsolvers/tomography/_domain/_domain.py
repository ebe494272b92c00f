"""A survey's grid, its ground and its starting velocities."""

import dataclasses
import functools
import itertools

import numpy as np

from .._data._survey import Survey, medians_by, robust_deviation
from .._frame import AnyGrid, Chart, Frame
from .._options import Options
from .._surface_waves._profile import ShearProfile
from ._defaults import Defaults, defaults_for, typical_speed
from ._given import check_speeds, given_velocities, in_units
from ._grid import check_size, choose_grid
from ._profile import Profile, deepest_of, fit_profile
from ._refusals import check_grid, check_positions, check_units
from ._surface import Surface


@dataclasses.dataclass(frozen=True, eq=False)
class Levels:
    """Those at which surface waves alone see the model: depths below the surface, or else their own maps."""

    places: np.ndarray  # About ln(depth).
    rows: np.ndarray | None  # Each node's fractional level; or None if the grid has a row for each map.
    strengths: np.ndarray  # How much each is expected to vary, against the others.

    @property
    def are_maps(self) -> bool:
        return self.rows is None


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
    levels: Levels | None = None

    @property
    def has_depth(self) -> bool:
        """Else its rows are maps, which have nothing to do with each other."""
        return self.levels is None or not self.levels.are_maps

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
        return float(width), float(self.steps[self.frame.vertical].min(initial=np.inf))


def choose_domain(
    whole: Survey,
    options: Options,
    fitted: np.ndarray,
    solves: float,
    free_origins: bool,
    shear: ShearProfile | None = None,
) -> Domain:
    """For body waves, and any surface waves beside them, whose start is `shear`. Only `fitted` picks have a say."""
    frame, survey, fitted = whole.frame, whole.body, fitted[~whole.on_surface[whole.first]]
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
        # The grid reaches well below the rays, which it need not do for surface waves.
        felt = 0 if shear is None else shear.depths[-1] / (1.8 if surface.has_air else 1.15)
        grid = choose_grid(whole.layout, surface, max(deepest_of(ray_depths), felt), options, solves)
    else:
        check_grid(grid, whole)
    check_size(grid.shape)
    depth, ground = ground_of(whole, surface, grid)

    residual, absolute = survey.observed - survey.combine(times), fitted & (survey.second < 0)
    origins = np.zeros(len(survey.sources))
    if free_origins:
        origins = medians_by(survey.arrivals[survey.first[absolute], 1], residual[absolute], len(origins))
    residual -= survey.combine(origins[survey.arrivals[:, 1]])
    typical_time = float(np.median(times))
    misfit = max(robust_deviation(residual[absolute if absolute.any() else fitted]), 1e-3 * typical_time)
    velocities = _velocities(survey, options, grid, depth, profile, shear is not None)
    if shear is not None:
        velocities = _with_shear(velocities, shear, depth, deepest_of(ray_depths), options)
    return Domain(
        frame, defaults, surface, grid, order, depth, ground, profile, velocities, origins, typical_time, misfit
    )


def _depth_below(surface: Surface, frame: Frame, points: np.ndarray) -> np.ndarray:
    depth = frame.depth(points) - surface.level(points)
    return np.maximum(depth, 0) if surface.has_air else depth


def ground_of(survey: Survey, surface: Surface, grid: AnyGrid) -> tuple[np.ndarray, np.ndarray]:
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
    survey: Survey, options: Options, grid: AnyGrid, depth: np.ndarray, profile: Profile, has_shear: bool
) -> dict[str, np.ndarray]:
    picks, given = survey.picks, {survey.waves[0]: profile.velocity(depth)}
    if options.model is not None:
        expected = float(np.median(given[survey.waves[0]]))
        model = in_units(options.model, picks.length_unit, picks.time_unit)
        given = given_velocities(model, picks.axes, grid.axes, depth)
        check_speeds("model", given["P"], expected, picks)
    waves = sorted({*survey.waves, *["S"] * (has_shear and options.model is not None)})
    return {wave: given[wave] if wave in given else given["P"] / profile.vp_vs for wave in waves}


def _with_shear(
    velocities: dict[str, np.ndarray], shear: ShearProfile, depth: np.ndarray, ray_depth: float, options: Options
) -> dict[str, np.ndarray]:
    """Below their rays the body waves' profile is level, so there it rises as the surface waves' does."""
    if options.model is not None:
        return velocities
    rise = shear.velocity(np.maximum(depth, ray_depth)) / shear.velocity(np.array(ray_depth))
    found = {wave: speed * rise for wave, speed in velocities.items()}
    return found | {"S": found.get("S", shear.velocity(depth))}
