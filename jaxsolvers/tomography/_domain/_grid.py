"""The grid that suits a survey: fine where rays cross and near the surface, and coarse far away."""

import dataclasses
import math

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from ..._backend import check_memory
from ..._exceptions import InputError
from .._data._survey import Survey
from .._frame import AnyGrid
from .._options import Options
from ._surface import Surface

_WORK = 5e6  # Nodes times solves. A gradient of that much takes a core half a second.
_NODES = 16_000, 200_000  # The limits of what that work may buy.
_MOST_NODES = 2**26
_MARGIN = 2  # cells
_ROWS_TO_INTERFACE = 30
_SAMPLES = 2048  # Along an axis, on which its spacing is worked out.
_GROWTH = 0.3  # The most by which a cell is wider than its neighbour.
_DEEPENING = 0.1  # And by which it is taller than the one above.


@dataclasses.dataclass(frozen=True)
class _Box:
    """What the grid must hold, and the cells that would resolve all that the sensors see."""

    low: np.ndarray
    high: np.ndarray
    scales: np.ndarray  # The length of a unit of each coordinate.
    top: float  # These four are depths in the survey's frame.
    lowest_surface: float
    lowest_sensor: float  # Of most.
    floor: float
    width: float
    height: float  # At the surface.


def choose_grid(
    survey: Survey, surface: Surface, ray_depth: float, options: Options, solves: float, sharp: float = 0
) -> AnyGrid:
    """`ray_depth` is that of the deepest rays below the surface, and `solves` the cost of a node.

    Cells stay thin down to `sharp`, the depth of any interface that first arrivals must feel.
    """
    box = _box(survey, surface, ray_depth, options.depth)
    if sharp:
        lowest = max(box.lowest_sensor, box.lowest_surface + 1.5 * sharp)
        box = dataclasses.replace(
            box, height=min(box.height, _rounded(sharp / _ROWS_TO_INTERFACE)), lowest_sensor=lowest
        )
    if options.spacing is not None:
        given = np.ravel(options.spacing).tolist()
        return _even(survey, box, given[0], given[1] if len(given) == 2 else given[0] * box.height / box.width)
    budget = np.clip(_WORK / solves, *_NODES)
    densities = [_ray_density(survey, box, axis) for axis in survey.frame.horizontal]
    coarseness = 1.0
    while True:
        # Cells grow faster in width than in height, since the Earth changes fastest with depth.
        axes = {survey.frame.vertical: _vertical_axis(survey, surface, box, coarseness**0.5)}
        for axis, density in zip(survey.frame.horizontal, densities):
            axes[axis] = _horizontal_axis(survey, box, axis, density, coarseness)
        if math.prod(map(len, axes.values())) <= budget or coarseness > 1e3:
            return survey.frame.grid([axes[axis] for axis in sorted(axes)])
        coarseness *= 1.05


def _box(survey: Survey, surface: Surface, ray_depth: float, given_depth: float | None) -> _Box:
    frame, used = survey.frame, np.vstack(survey.places)
    low, high = used.min(0), used.max(0)
    frame.check_extent(low, high)
    scales = frame.scales((low + high) / 2)
    depths, levels, longest = frame.depth(used), surface.level(used), survey.distance.max()
    if survey.terrain is not None:  # It may have hills and valleys between the sensors.
        start, end = (points[:: len(points) // _SAMPLES + 1] for points in survey.ends)
        levels = np.append(levels, surface.level(start + np.linspace(0, 1, 9)[:, None, None] * (end - start)))
    top = min(depths.min(), levels.min()) if surface.has_air else depths.min()
    lowest_surface = levels.max() if surface.has_air else top
    if given_depth is not None:
        floor = max(levels.max() + given_depth, depths.max())
    else:
        # The model's rays may dive well below the start's.
        room = 0 if surface.is_surrounded else 0.15 * longest if surface.has_air else 0.08 * longest
        deepest = levels.max() + ray_depth - lowest_surface
        reach = max((1.8 if surface.has_air else 1.15) * deepest, 1.1 * (depths.max() - lowest_surface), room)
        # In steps, so that small changes in the times leave the grid as it is.
        floor = lowest_surface + 2 ** (math.ceil(4 * math.log2(max(reach, longest / 100))) / 4)

    extent = max(((high - low) * scales).max(), floor - top)
    if survey.has_events:
        # Rays fan out from an event, so they resolve a fraction of the way to its nearest station.
        nearest = np.full(len(survey.sources), np.inf)
        np.minimum.at(nearest, survey.arrivals[:, 1], survey.distance)
        width = min(np.median(nearest[np.isfinite(nearest)]) / 4, extent / 24)
    else:
        # Half the sensors' spacing resolves all that they see. A sparse survey still needs cells for good times.
        gap = _typical_gap(frame.in_space(max(survey.places, key=len)))
        width = min(gap / 2, extent / (80 if len(low) == 2 else 30))
    width = _rounded(width)
    height = width if surface.is_surrounded else width / 2
    return _Box(low, high, scales, top, lowest_surface, np.quantile(depths, 0.95), floor, width, height)


def _even(survey: Survey, box: _Box, width: float, height: float) -> AnyGrid:
    frame = survey.frame
    low, high, spacing = box.low.copy(), box.high.copy(), width / box.scales
    low[frame.vertical], high[frame.vertical] = sorted([frame.down * box.top, frame.down * box.floor])
    spacing[frame.vertical] = height
    shape = [math.ceil(cells - 1e-9) + 2 * _MARGIN + 1 for cells in (high - low) / spacing]
    check_size(tuple(shape))
    first = low - _MARGIN * spacing
    # A row of nodes lies on the top of the survey.
    rows = frame.down * (box.top + height * (np.arange(shape[frame.vertical]) - _MARGIN))
    first[frame.vertical] = rows.min()
    return frame.grid([start + step * np.arange(n) for start, step, n in zip(first, spacing, shape)])


def _ray_density(survey: Survey, box: _Box, axis: int) -> np.ndarray:
    """Along one axis: where straight rays spend their time, as a share of the most."""
    start, end = (points[:, axis] for points in survey.ends)
    span = box.low[axis], max(box.high[axis], box.low[axis] + box.width / box.scales[axis])
    counts = sum(np.histogram(start + f * (end - start), _SAMPLES, span)[0] for f in np.linspace(0, 1, 17))
    density = gaussian_filter1d(1.0 * counts, 2 * box.width / box.scales[axis] / np.ptp(span) * _SAMPLES, truncate=3)
    return np.maximum(density / density.max(), 1e-6)


def _horizontal_axis(survey: Survey, box: _Box, axis: int, density: np.ndarray, coarseness: float) -> np.ndarray:
    scale = box.scales[axis]
    x = np.linspace(0, (box.high[axis] - box.low[axis]) * scale, _SAMPLES)
    # Cells stay fine until rays are a tenth as dense as at their densest. A smaller budget narrows that core first.
    spacing = box.width * np.maximum(coarseness * np.sqrt(0.1 / density), coarseness**0.7)
    # However far the receivers, the sources get a few cells.
    first, last = (np.quantile(survey.ends[0][:, axis], [0.05, 0.95]) - box.low[axis]) * scale
    from_sources = np.maximum(np.maximum(first - x, x - last), 0)
    if last - first < x[-1] / 8:
        spacing = np.minimum(spacing, max(box.width, (last - first) / 8) + _GROWTH * from_sources)
    spacing = np.minimum.accumulate(spacing - _GROWTH * x) + _GROWTH * x
    spacing = np.minimum.accumulate((spacing + _GROWTH * x)[::-1])[::-1] - _GROWTH * x
    cells = np.append(0, np.cumsum(np.diff(x) * (1 / spacing[1:] + 1 / spacing[:-1]) / 2))
    if x[-1] / spacing.min() <= 1.15 * cells[-1] + 1:  # Grading would save too little.
        step = _rounded(spacing.min())
        nodes = step * np.arange(-_MARGIN, math.ceil(x[-1] / step - 1e-9) + _MARGIN + 1)
    else:
        nodes = np.interp(np.linspace(0, cells[-1], math.ceil(cells[-1]) + 1), cells, x)
        nodes = np.concatenate([[-nodes[1]], nodes, [2 * nodes[-1] - nodes[-2]]])
    return box.low[axis] + nodes / scale


def _vertical_axis(survey: Survey, surface: Surface, box: _Box, coarseness: float) -> np.ndarray:
    if surface.is_surrounded:
        step = _rounded(box.height * coarseness**1.4)
        depths = box.top + step * np.arange(-_MARGIN, math.ceil((box.floor - box.top) / step) + _MARGIN)
        return np.sort(survey.frame.down * depths)
    finest = box.height * coarseness
    check_size((math.ceil((box.lowest_surface - box.top) / finest),))
    rows = [box.top]
    while rows[-1] < box.floor or len(rows) < 6:
        # Among buried sensors or events, cells are at most twice as tall as at the top.
        among = min(max(rows[-1] - box.lowest_surface, 0) * _DEEPENING, finest)
        below = max(rows[-1] - max(box.lowest_sensor, box.lowest_surface + finest / _DEEPENING), 0)
        rows.append(rows[-1] + finest + among + _DEEPENING * below * (1 if surface.has_air else 2))
    if rows[-1] - box.top > 1e4 * survey.distance.max():
        raise InputError(f"No ray comes near a depth of {box.floor:g}. Choose a smaller depth.")
    return np.sort(survey.frame.down * np.array(rows))


def _typical_gap(points: np.ndarray) -> float:
    return float(np.median(KDTree(points).query(points, k=2)[0][:, 1]))


def _rounded(length: float) -> float:
    return float(f"{length:.2g}")


def check_size(shape: tuple[int, ...]) -> None:
    nodes = " x ".join(map(str, shape))
    if (size := math.prod(shape)) > _MOST_NODES:
        raise InputError(
            f"The grid would have {nodes} nodes and need about {size * 300e-9:,.0f} GB. "
            f"An inversion is limited to {_MOST_NODES:,} nodes: choose a larger spacing or a smaller depth."
        )
    # The prior filters each axis with a dense matrix, which outweighs all else on a grid that is long and thin.
    needed = size * 300 + 24 * max(shape) ** 2
    check_memory(needed, f"A grid of {nodes} nodes", "Choose a larger spacing or a smaller depth.")
