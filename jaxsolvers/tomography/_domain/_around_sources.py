"""The domain of shots or local events, and of any surface waves and teleseisms beside them."""

import dataclasses

import numpy as np

from ..._exceptions import InputError
from .._data._survey import Survey, medians_by, robust_deviation
from .._options import Options
from .._strata._flat_layers import FlatLayers, fit_flat_layers
from .._strata._layering import Layering, interface_names, interfaces_on, water_slowness, within_model
from .._surface_waves._profile import ShearProfile
from .._teleseisms._upgoing import Upgoing
from ._defaults import USUAL_VP_VS, Defaults, defaults_for, typical_speed
from ._domain import Domain, ground_of, start_velocities, surface_on
from ._grid import check_size, choose_grid
from ._profile import Depths, Profile, deepest_of, fit_profile
from ._refusals import check_grid, check_positions, check_units
from ._surface import Surface
from ._under_stations import deepened, grid_for_teleseisms

_STEEPNESS = 0.95  # The cosine of a typical ray's angle from the vertical, in water over rock.
_WITHIN_LAYERS = 0.01, 0.02  # `Defaults.contrast`. Larger features could pass for the relief of an interface.


def choose_domain(
    whole: Survey,
    options: Options,
    fitted: np.ndarray,
    solves: float,
    free_origins: bool,
    shear: ShearProfile | None = None,
    upgoing: Upgoing | None = None,
) -> Domain:
    """`shear` is the surface waves' start. Only `fitted` picks have a say."""
    frame, fitted, surface = whole.frame, fitted[whole.is_local[whole.first]], Surface.of(whole.body)
    in_water = water_slowness(whole, options)
    survey = whole.body if in_water is None else _on_the_seafloor(whole.body, surface, in_water)
    profile, defaults, ray_depth = _smooth_start(survey, surface, fitted, free_origins, options)
    ends, flat, sharp = _depths_of_ends(survey, surface), None, 0.0
    if names := interface_names(survey, options):
        given = None if options.interface is None else np.ravel(options.interface)
        flat = fit_flat_layers(survey, ends, fitted, profile, names, given, free_origins)
        parts = np.array_split(np.arange(len(survey.arrivals)), len(survey.arrivals) // 20_000 + 1)
        times = np.concatenate([flat.times(survey, ends, part) for part in parts])
        profile, interface_depth = flat.profile, flat.deepest * (1 if surface.has_air else 1.5)
        if survey.is_later.any():
            ray_depth = interface_depth
        else:
            ray_depth = max(ray_depth, interface_depth)  # First arrivals may dive far under the last interface.
            sharp = flat.depths[-1]
            defaults = dataclasses.replace(defaults, contrast=tuple(np.minimum(defaults.contrast, _WITHIN_LAYERS)))
    else:
        times = profile.trace_all(survey, ends)[0]

    order, grid = options.order or (2 if len(frame.axes) == 2 else defaults.order), options.grid
    if grid is None:
        # The grid reaches well below the rays, which it need not do for surface waves.
        felt = 0 if shear is None else shear.depths[-1] / (1.8 if surface.has_air else 1.15)
        layout = whole.layout.part(~whole.layout.is_teleseism)
        grid = choose_grid(layout, surface, max(ray_depth, felt), options, solves, sharp)
        grid = grid if upgoing is None else grid_for_teleseisms(upgoing, grid, options)
    else:
        check_grid(grid, whole)
    check_size(grid.shape)
    depth, ground = ground_of(whole, surface, grid, in_water is not None)

    origins, typical_time, misfit = _fit_of_start(survey, times, fitted, free_origins)
    velocities = start_velocities(whole, options, grid, depth, profile, shear is not None)
    if shear is not None:
        velocities = _with_shear(velocities, shear, depth, ray_depth, options)
    domain = Domain(
        frame, defaults, surface, grid, order, depth, ground, profile, velocities, origins, typical_time, misfit
    )
    if flat is not None or in_water is not None:
        domain = _layered(domain, flat, in_water, options)
    return domain if upgoing is None else deepened(domain, upgoing, ray_depth, options)


def _depths_of_ends(survey: Survey, surface: Surface) -> Depths:
    """Per arrival, below the surface."""
    places = (np.nan_to_num(x) for x in (survey.sources, survey.receivers))
    start, end = (survey.frame.depth(x) - surface.level(x) for x in places)
    least = 0 if surface.has_air else -np.inf
    return np.maximum(start[survey.arrivals[:, 1]], least), np.maximum(end[survey.arrivals[:, 2]], least)


def _on_the_seafloor(survey: Survey, surface: Surface, in_water: float) -> Survey:
    """Roughly the picks that sensors would give if they lay under the water in which they float."""
    frame, places, water = survey.frame, [], []
    for column, points in enumerate((survey.sources, survey.receivers), 1):
        floor = surface.level(np.nan_to_num(points))
        height = np.clip(floor - frame.depth(points), 0, np.maximum(floor, 0))
        places.append(points + frame.down * height[:, None] * (np.arange(points.shape[1]) == frame.vertical))
        water.append(height[survey.arrivals[:, column]])
    stripped = survey.with_times(survey.observed - _STEEPNESS * in_water * survey.combine(water[0] + water[1]))
    return dataclasses.replace(stripped, sources=places[0], receivers=places[1])


def _smooth_start(
    survey: Survey, surface: Surface, fitted: np.ndarray, free_origins: bool, options: Options
) -> tuple[Profile, Defaults, float]:
    """The profile that fits the direct waves, what suits such rock, and the depth of the deepest rays."""
    is_direct = survey.are("", "turning")
    if not is_direct.any():
        # The squares of a reflection's time and offset lie on a line.
        slope = np.polyfit(survey.distance[survey.first[fitted]] ** 2, survey.observed[fitted] ** 2, 1)[0]
        if not slope > 0:
            raise InputError("The picks have no direct wave, and their times do not rise with the offset.")
        speed, reach = float(slope**-0.5), float(survey.distance.max())
        defaults = defaults_for(survey, speed)
        check_units(survey, speed, defaults, options)
        return Profile(np.array([0, reach]), np.full(2, speed), USUAL_VP_VS), defaults, reach / 4
    direct, fitted = survey.part(is_direct), fitted[is_direct[survey.first]]
    typical = typical_speed(direct, fitted, free_origins)
    defaults, ends = defaults_for(direct, typical), _depths_of_ends(direct, surface)
    check_units(direct, typical, defaults, options)
    check_positions(direct, typical, free_origins)
    profile = fit_profile(direct, ends, fitted, typical, defaults, free_origins)
    return profile, defaults, deepest_of(profile.trace_all(direct, ends)[1])


def _fit_of_start(
    survey: Survey, times: np.ndarray, fitted: np.ndarray, free_origins: bool
) -> tuple[np.ndarray, float, float]:
    """The origin times that suit the start's `times`, their typical size, and their misfit."""
    residual, absolute = survey.observed - survey.combine(times), fitted & (survey.second < 0)
    origins = np.zeros(len(survey.sources))
    if free_origins:
        origins = medians_by(survey.arrivals[survey.first[absolute], 1], residual[absolute], len(origins))
    residual -= survey.combine(origins[survey.arrivals[:, 1]])
    typical_time = float(np.median(times))
    return (
        origins,
        typical_time,
        max(robust_deviation(residual[absolute if absolute.any() else fitted]), 1e-3 * typical_time),
    )


def _layered(domain: Domain, flat: FlatLayers | None, in_water: float | None, options: Options) -> Domain:
    frame, velocities, interfaces = domain.frame, domain.velocities, []
    surface = surface_on(frame, domain.surface, domain.grid)
    for interface in () if flat is None else interfaces_on(domain.grid, frame, surface, flat):
        if options.model is not None and flat is not None:
            is_given = options.interface is not None
            interface, velocities = within_model(interface, flat, velocities, domain.depth, frame, is_given)
        deepest, floor = (
            (interface.datum + interface.depth).max(),
            np.max(frame.down * domain.grid.axes[frame.vertical]),
        )
        if deepest > floor - 0.05 * interface.depth.max():
            raise InputError(
                f"An interface starts {deepest:.4g} deep, but the grid ends at {floor:.4g}. Set a greater depth."
            )
        interfaces.append(interface)
    return dataclasses.replace(domain, velocities=velocities, layering=Layering(tuple(interfaces), surface, in_water))


def _with_shear(
    velocities: dict[str, np.ndarray], shear: ShearProfile, depth: np.ndarray, ray_depth: float, options: Options
) -> dict[str, np.ndarray]:
    """Below their rays the body waves' profile is level, so there it rises as the surface waves' does."""
    if options.model is not None:
        return velocities
    rise = shear.velocity(np.maximum(depth, ray_depth)) / shear.velocity(np.array(ray_depth))
    found = {wave: speed * rise for wave, speed in velocities.items()}
    return found | {"S": found.get("S", shear.velocity(depth))}
