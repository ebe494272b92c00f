"""The grid that suits a survey, and which of its nodes are ground."""

import dataclasses
import itertools
import math

import numpy as np
from scipy.spatial import KDTree

from .._backend import check_memory
from .._earth import KM_PER_DEGREE, km_per_unit, near_longitude
from .._exceptions import InputError
from ..grid import Grid, SphericalGrid
from ._options import Options
from ._start import Gradient, fit_gradient
from ._survey import Survey
from ._topography import surface_through

# Nodes times solves. A gradient of that much takes a few seconds on a laptop.
_DEFAULT_WORK = 8e6
_MOST_NODES = 2**26
_WIDEST_DEGREES = 40
_MARGIN = 2  # cells


@dataclasses.dataclass(frozen=True, eq=False)
class Domain:
    grid: Grid | SphericalGrid
    depth: np.ndarray  # Of each node, below the surface; for earthquakes, below sea level.
    ground: np.ndarray
    gradient: Gradient  # The one that best fits the picks.
    gradient_times: np.ndarray  # Its prediction of each used pick.
    between_boreholes: bool

    @property
    def vertical(self) -> int:
        return 0 if isinstance(self.grid, SphericalGrid) else self.grid.ndim - 1

    @property
    def unit_lengths(self) -> np.ndarray:
        """The length of a unit step in each coordinate, at the middle of the grid."""
        middle = np.array([0, *(axis.mean() for axis in self.grid.axes[1:])])
        return km_per_unit(middle) if isinstance(self.grid, SphericalGrid) else np.ones(self.grid.ndim)

    @property
    def cell(self) -> tuple[float, float]:
        """Horizontal and vertical size."""
        sizes = self.unit_lengths * self.grid.spacing
        return float(np.delete(sizes, self.vertical).max()), float(sizes[self.vertical])

    def per_axis(self, horizontal: float, vertical: float) -> tuple[float, ...]:
        """Lengths, in the grid's coordinates."""
        return tuple(np.where(np.arange(self.grid.ndim) == self.vertical, vertical, horizontal) / self.unit_lengths)


def choose_domain(survey: Survey, options: Options, fitted: np.ndarray, solves: int) -> Domain:
    if options.grid is not None:
        _check_holds(options.grid, survey)
    return (_on_sphere if survey.geographic else _under_surface)(survey, options, fitted, solves)


def _under_surface(survey: Survey, options: Options, fitted: np.ndarray, solves: int) -> Domain:
    sensors, used = np.vstack([survey.sources, survey.receivers]), np.vstack(survey.places)
    surface, has_surface = surface_through(sensors[np.isfinite(sensors).all(1)])
    start, end = (
        np.maximum(surface(p[:, :-1]) - p[:, -1], 0) for p in map(np.nan_to_num, (survey.sources, survey.receivers))
    )
    depths = start[survey.arrivals[:, 1]], end[survey.arrivals[:, 2]]
    gradient = fit_gradient(survey, depths, fitted)

    low, high, lowest_surface = used.min(0), used.max(0), surface(used[:, :-1]).min()
    reach = max(1.1 * gradient.ray_depths(survey, depths).max(), survey.distance.max() / 3 * has_surface)
    low[-1] = min(low[-1], lowest_surface - (options.depth or reach))
    grid = options.grid
    if grid is None:
        # Half the sensors' spacing resolves all that they see. A sparse survey still needs cells for good times.
        cell = min(_typical_gap(max(survey.places, key=len)) / 2, (high - low).max() / (80 if len(low) == 2 else 30))
        horizontal, vertical = _spacings(options, high - low, np.full(len(low), cell), len(low) - 1, solves)
        spacing = np.append(np.full(len(low) - 1, horizontal), vertical)
        grid = Grid(_shape(high - low, spacing), spacing, low - _MARGIN * spacing)

    nodes = np.stack(np.meshgrid(*grid.axes[:-1], indexing="ij"), -1)
    height = surface(nodes)
    depth = height[..., None] - grid.axes[-1]
    # Keeping a cell of ground above the surface, and above every sensor, leaves each sensor in its true place.
    column = np.floor((used[:, :-1] - grid.origin[:-1]) / grid.spacing[:-1]).astype(int)
    for corner in itertools.product((0, 1), repeat=height.ndim):
        np.maximum.at(height, tuple(np.clip(column + corner, 0, np.array(height.shape) - 1).T), used[:, -1])
    ground = (grid.axes[-1] < height[..., None] + 0.999 * grid.spacing[-1]) | (not has_surface)
    return Domain(grid, depth, ground, gradient, survey.combine(gradient.times(survey, depths)), not has_surface)


def _on_sphere(survey: Survey, options: Options, fitted: np.ndarray, solves: int) -> Domain:
    depths = survey.ends[0][:, 0], survey.ends[1][:, 0]
    gradient, used = fit_gradient(survey, depths, fitted), np.vstack(survey.places)
    ray_depths = gradient.ray_depths(survey, depths)
    low, high, grid = used.min(0), used.max(0), options.grid
    if grid is None:
        if (high - low)[1:].max() > _WIDEST_DEGREES or np.abs(used[:, 1]).max() > 85:
            raise InputError(
                f"The events and stations span latitudes {low[1]:g} to {high[1]:g} and longitudes {low[2]:g} to "
                f"{high[2]:g}. One grid is limited to {_WIDEST_DEGREES}° and must avoid the poles: select the picks."
            )
        # The Earth's gradient flattens with depth, so long rays turn higher than a fitted line suggests.
        turning = min(ray_depths.max(), 25 + 0.1 * survey.distance.max())
        high[0] = max(high[0], options.depth or max(1.15 * high[0], 1.1 * turning, 0.1 * survey.distance.max()))
        lengths = km_per_unit((low + high) / 2 * (0, 1, 1))
        extent = (high - low) * lengths
        cell = min(_typical_gap(survey.in_space(survey.places[1])) / 3, max(extent[1:].max(), extent[0]) / 30)
        horizontal, vertical = _spacings(
            options, extent, np.array([min(cell / 3, extent[0] / 20), cell, cell]), 0, solves
        )
        spacing = np.array([vertical, horizontal / KM_PER_DEGREE, horizontal / lengths[2]])
        shape = _shape(high - low, spacing)
        first = low - spacing * (1, _MARGIN, _MARGIN)
        grid = SphericalGrid(shape, *zip(first, first + spacing * (np.array(shape) - 1)))
    depth = np.broadcast_to(grid.axes[0][:, None, None], grid.shape)
    times = survey.combine(gradient.times(survey, depths))
    # Short rays set the gradient, and it would reach impossible speeds if it went on far below them.
    gradient = dataclasses.replace(gradient, knee=max(float(np.quantile(ray_depths, 0.8)), 0))
    return Domain(grid, depth, np.ones(grid.shape, bool), gradient, times, False)


def _typical_gap(points: np.ndarray) -> float:
    return float(np.median(KDTree(points).query(points, k=2)[0][:, 1]))


def _spacings(
    options: Options, extent: np.ndarray, ideal: np.ndarray, vertical: int, solves: int
) -> tuple[float, float]:
    """Horizontal and vertical spacing: the user's, or the ideal coarsened until the work is affordable."""
    level = (vertical + 1) % len(ideal)
    if options.spacing is not None:
        given = np.ravel(options.spacing).tolist()
        return given[0], given[1] if len(given) == 2 else given[0] * ideal[vertical] / ideal[level]
    # Cells grow horizontally first, since the Earth changes fastest with depth.
    while np.prod(extent / ideal + 2 * _MARGIN + 1) > min(max(_DEFAULT_WORK / solves, 10_000), 2e6):
        ideal = ideal * np.where(
            np.arange(len(ideal)) == vertical, 1.02 if extent[vertical] > 16 * ideal[vertical] else 1, 1.03
        )
    return _rounded(ideal[level]), _rounded(ideal[vertical])


def _rounded(length: float) -> float:
    return float(f"{length:.2g}")


def _shape(extent: np.ndarray, spacing: np.ndarray) -> tuple[int, ...]:
    shape = tuple(math.ceil(cells - 1e-9) + 2 * _MARGIN + 1 for cells in extent / spacing)
    _check_size(shape)
    return shape


def _check_size(shape: tuple[int, ...]) -> None:
    if (size := math.prod(shape)) > _MOST_NODES:
        raise InputError(
            f"The grid would have {' x '.join(map(str, shape))} nodes and need about {size * 300e-9:,.0f} GB. "
            f"An inversion is limited to {_MOST_NODES:,} nodes: choose a larger spacing."
        )
    # The prior filters each axis with a dense matrix, which outweighs all else on a grid that is long and thin.
    needed = size * 300 + 24 * max(shape) ** 2
    check_memory(
        needed, f"A grid of {' x '.join(map(str, shape))} nodes", "Choose a larger spacing or a smaller depth."
    )


def _check_holds(grid: Grid | SphericalGrid, survey: Survey) -> None:
    if isinstance(grid, SphericalGrid) != survey.geographic or grid.ndim != len(survey.picks.axes):
        kind = "SphericalGrid" if survey.geographic else "Grid"
        raise InputError(f"grid must be a {kind} with the picks' axes, {', '.join(survey.picks.axes)}.")
    _check_size(grid.shape)
    low, high = np.array([(axis[0], axis[-1]) for axis in grid.axes]).T
    for column, kind, points in [(1, "source", survey.ends[0].copy()), (2, "receiver", survey.ends[1].copy())]:
        if survey.geographic:
            points[:, 2] = near_longitude(points[:, 2], (low[2] + high[2]) / 2)
        slack = 1e-9 * (high - low)
        for arrival in np.flatnonzero(((points < low - slack) | (points > high + slack)).any(1))[:1]:
            name = getattr(survey.picks, f"{kind}s")["name"][survey.arrivals[arrival, column]]
            bounds = ", ".join(f"{a:g} to {b:g}" for a, b in zip(low, high))
            raise InputError(
                f"The {kind} {name} at {points[arrival].tolist()} lies outside the grid, which spans {bounds}."
            )
