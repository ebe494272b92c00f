"""What a result says of interfaces, terrain and teleseisms."""

from typing import Any

import jax
import numpy as np
from scipy.ndimage import gaussian_filter

from .._data._survey import MOHO
from .._domain._domain import surface_on
from .._earth import Earth
from .._setup import Setup
from .._strata._layering import Layering
from ._posterior import Posterior
from ._resolution import NUDGE

_OF_GRID = {1: 0.01, 2: 0.003}  # By order: the solver's own error, as a share of the depth. Picks cannot show it.


def describe(setup: Setup) -> list[str]:
    survey, layering, unit = setup.survey, setup.domain.layering, setup.survey.picks.length_unit
    lines = [_interface(setup, layering, k) for k in range(len(layering.interfaces))] if layering else []
    if layering and layering.in_water is not None:
        lines.append(f"Water: {1 / layering.in_water:.4g} {unit}/{survey.picks.time_unit}.")
    if setup.upgoing is not None:
        events = len(np.unique(setup.upgoing.survey.arrivals[:, 1]))
        lines.append(f"Teleseisms: {events:,} events, along their rays in {setup.upgoing.reference}.")
    return lines


def _interface(setup: Setup, layering: Layering, number: int) -> str:
    interface = layering.interfaces[number]
    title = "Moho" if interface.name == MOHO else f"Interface {interface.name}"
    phases = ", ".join(branch.phase for branch in setup.survey.branches if branch.interface == interface.name)
    return (
        f"{title}, for {phases or 'first arrivals'}: from a depth of {np.median(interface.depth):.3g} "
        f"{setup.survey.picks.length_unit}, where the speed jumps by {np.expm1(np.median(interface.jump)):.0%}. "
        f"The model calls it `{layering.variable(number)}`."
    )


def surfaces(setup: Setup, earth: Earth, posterior: Posterior | None) -> dict[str, Any]:
    """Variables on the horizontal axes, in the terms of the vertical one: the interfaces, and any given terrain."""
    domain, picks, layering = setup.domain, setup.survey.picks, setup.domain.layering
    frame, maps = domain.frame, {}
    if setup.survey.terrain is not None and domain.has_depth:
        name = "surface" if setup.options.seafloor is None else "seafloor"
        maps[name] = frame.down * surface_on(frame, domain.surface, domain.grid)
    if layering is not None and earth.strata is not None:
        spreads = [] if posterior is None else _spreads(posterior)
        for number, depth in enumerate(earth.strata.depths):
            maps[layering.variable(number)] = frame.down * np.asarray(depth)
            if spreads:
                of_grid = _OF_GRID[domain.order] * (np.asarray(depth) - layering.surface)
                maps[f"spread_{layering.variable(number)}"] = np.hypot(spreads[number], of_grid)
    across = [picks.axes[axis] for axis in frame.horizontal]
    return {name: (across, x.squeeze(frame.vertical), {"units": picks.length_unit}) for name, x in maps.items()}


def _spreads(posterior: Posterior) -> Any:
    """The standard deviation of each interface's depth."""
    point = posterior.problem.point

    def depths(change: np.ndarray | float) -> np.ndarray:
        strata = point.objective.earth(point.parameters + change).strata
        return np.array(jax.device_get(strata.depths if strata else ()), float)

    best = depths(0.0)
    variances = np.mean([((depths(NUDGE * error) - best) / NUDGE) ** 2 for error in posterior.errors], 0)
    return [np.sqrt(gaussian_filter(variance, 1, mode="nearest")) for variance in variances]
