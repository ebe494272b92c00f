"""The rock that teleseisms come up through: as a domain of its own, or added to that of local data."""

import dataclasses
import math

import numpy as np
from scipy.spatial import KDTree

from ..._exceptions import InputError
from .._data._survey import medians_by, robust_deviation
from .._frame import AnyGrid
from .._options import Options
from .._teleseisms._incidence import speeds_at
from .._teleseisms._upgoing import Upgoing
from ._defaults import CRUST, USUAL_VP_VS
from ._domain import Domain, ground_of, start_velocities
from ._grid import check_size
from ._profile import Profile
from ._refusals import check_grid
from ._surface import Surface

_REACH = 0.8  # Of the array's width. Below that, rays to its two sides no longer cross.
_DEPTHS = 60, 700  # km. The limits to that reach.
_MOST_CELLS = 70  # Along a side.
_GROWTH = 0.15  # From one cell to the next.
_MANTLE = 40  # km. From here down, the reference Earths have no crust.
_STEP_IN_START = 20  # km, over which a local start gives way to the reference.


def domain_under_stations(upgoing: Upgoing, options: Options) -> Domain:
    """For teleseisms alone, which start from the reference Earth."""
    survey, grid = upgoing.survey, options.grid
    if grid is None:
        grid = grid_for_teleseisms(upgoing, None, options)
    check_grid(grid, survey)
    check_size(grid.shape)
    surface, rows = Surface(lambda points: np.zeros(points.shape[:-1]), False, False), grid.axes[0]
    depth, ground = ground_of(survey, surface, grid)
    by_wave = {wave: speeds_at(upgoing.reference, wave, depth) for wave in survey.waves}
    profile = Profile(rows, speeds_at(upgoing.reference, survey.waves[0], rows), USUAL_VP_VS)
    if options.model is not None:
        by_wave = start_velocities(survey, options, grid, depth, profile, False)

    group = survey.gathers[survey.first]
    residual = survey.observed - survey.combine(upgoing.times)
    residual -= medians_by(group, residual, group.max() + 1)[group] * (survey.second < 0)
    typical_time = float(np.trapezoid(1 / profile.speeds, rows))
    misfit = max(robust_deviation(residual), 1e-3 * typical_time)
    defaults = dataclasses.replace(CRUST, fastest=1.2 * float(profile.speeds.max()))
    origins = np.zeros(len(survey.sources))
    return Domain(
        survey.frame, defaults, surface, grid, 1, depth, ground, profile, by_wave, origins, typical_time, misfit
    )


def deepened(domain: Domain, upgoing: Upgoing, ray_depth: float, options: Options) -> Domain:
    """Below the local rays, the start becomes the reference Earth; or under interfaces, rises as that does."""
    if options.model is not None:
        return domain
    velocities, depth = {}, domain.depth
    for wave, local in domain.velocities.items():
        if domain.layering is not None and domain.layering.interfaces:
            top = max(ray_depth, _MANTLE)
            rise = speeds_at(upgoing.reference, wave, np.maximum(depth, top)) / speeds_at(upgoing.reference, wave, top)  # type: ignore[arg-type]
            velocities[wave] = local * rise
        else:
            share = np.clip((depth - ray_depth) / _STEP_IN_START, 0, 1)
            velocities[wave] = local + share * (speeds_at(upgoing.reference, wave, depth) - local)
    fastest = max(domain.defaults.fastest, 1.2 * float(speeds_at(upgoing.reference, "P", depth.max())))
    return dataclasses.replace(
        domain, velocities=velocities, defaults=dataclasses.replace(domain.defaults, fastest=fastest)
    )


def grid_for_teleseisms(upgoing: Upgoing, local: AnyGrid | None, options: Options) -> AnyGrid:
    """Cells are nowhere wider than the stations' spacing calls for, nor than the `local` grid's."""
    frame, stations = upgoing.survey.frame, upgoing.survey.places[1]
    if len(stations) < 3:
        raise InputError(
            f"Teleseisms tell only how stations differ, and they reach {len(stations)}. At least 3 are needed."
        )
    frame.check_extent(stations.min(0), stations.max(0))
    scales, in_space = frame.scales(stations.mean(0)), frame.in_space(stations)
    floor = options.depth or float(np.clip(_REACH * (np.ptp(stations, axis=0) * scales).max(), *_DEPTHS))
    points = upgoing.traced(np.linspace(stations[:, 0].min(), floor, 30))[0].reshape(-1, 3)
    low, high = points.min(0), points.max(0)
    gap = np.median(KDTree(in_space).query(in_space, k=2)[0][:, 1])
    width = max(0.7 * gap, ((high - low) * scales).max() / _MOST_CELLS)
    height, top_cell = 1.5 * width, min(width / 3, 5)
    if options.spacing is not None:
        width = float(np.ravel(options.spacing)[0])
        height = top_cell = float(np.ravel(options.spacing)[-1])
    check_size(tuple(math.ceil(x) for x in (high - low) * scales / [height, width, width]))
    low[1:], high[1:] = low[1:] - width / scales[1:], high[1:] + width / scales[1:]
    first_cells = [low[0] + np.array([0, top_cell]), *(low[k] + np.array([0, width / scales[k]]) for k in (1, 2))]
    known = first_cells if local is None else local.axes
    widest = np.array([height, width, width]) / scales
    return frame.grid([_extended(*per_axis) for per_axis in zip(known, low, high, widest)])


def _extended(nodes: np.ndarray, low: float, high: float, widest: float) -> np.ndarray:
    """Reaching from `low` to `high` at least, with cells that grow from those of the `nodes` up to the `widest`."""
    x = np.linspace(min(low, nodes[0]), max(high, nodes[-1]), 4096)
    beyond = np.maximum(np.maximum(nodes[0] - x, x - nodes[-1]), 0)
    spacing = np.interp(x, (nodes[1:] + nodes[:-1]) / 2, np.diff(nodes)) + _GROWTH * beyond
    spacing = np.minimum(spacing, widest + _GROWTH * np.maximum(np.maximum(low - x, x - high), 0))
    cells = np.append(0, np.cumsum(np.diff(x) / spacing[1:]))
    return np.interp(np.linspace(0, cells[-1], max(math.ceil(cells[-1] - 1e-6), 4) + 1), cells, x)
