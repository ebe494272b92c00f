"""A survey's grid, its ground and its starting velocities."""

import dataclasses
import functools
import itertools

import numpy as np
from scipy.ndimage import minimum_filter

from .._data._survey import Survey
from .._frame import AnyGrid, Chart, Frame
from .._options import Options
from .._strata._layering import Layering
from ._defaults import Defaults
from ._given import check_speeds, given_velocities, in_units
from ._profile import Profile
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
    layering: Layering | None = None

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


def surface_on(frame: Frame, surface: Surface, grid: AnyGrid) -> np.ndarray:
    """Its depth in the frame, with the grid's axes and one node along the vertical."""
    return surface.level(frame.columns(grid))


def ground_of(survey: Survey, surface: Surface, grid: AnyGrid, has_sea: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each node's depth below the surface, and whether it is ground or water."""
    frame = survey.frame
    level = surface_on(frame, surface, grid)
    along = [-1 if axis == frame.vertical else 1 for axis in range(grid.ndim)]
    rows = frame.down * grid.axes[frame.vertical]
    depth = rows.reshape(along) - level
    if not surface.has_air:
        return depth, np.ones(grid.shape, bool)
    level = np.minimum(level, 0) if has_sea else level
    # Every cell that the surface passes through is ground. A wave along a slope would be held up by steps of air.
    level = minimum_filter(level, 3, mode="nearest") if survey.waves else level
    # So is every sensor's cell, which leaves the sensor in its true place.
    used = np.vstack(survey.places)
    cell = frame.in_columns(grid, used).T.astype(int)
    for corner in itertools.product((0, 1), repeat=grid.ndim):
        np.minimum.at(level, tuple(np.clip(cell + corner, 0, np.array(level.shape) - 1).T), frame.depth(used))
    ordered = np.sort(rows)
    to_next = np.interp(rows, ordered[:-1], np.diff(ordered))
    return depth, (rows + 0.999 * to_next).reshape(along) > level


def start_velocities(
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
