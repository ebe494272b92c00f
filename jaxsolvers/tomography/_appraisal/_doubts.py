"""Reasons to doubt a result, in words."""

from pathlib import Path

import numpy as np
import pandas as pd

from ... import formats
from .._data._branches import NEEDS_OBSPY
from .._data._survey import FEWEST_TO_SPLIT
from .._earth import Earth
from .._setup import Setup
from .._unknowns._velocity import bounds_for

_POOR_FIT = 0.05  # Of the typical time.
_HARDLY = 0.7  # Of the starting misfit.


def of_picks(picks: formats.Picks) -> list[str]:
    """All that `check` finds."""
    found = []
    for problem in formats.check(picks).problems:
        place = f" ({Path(problem.file).name}, line {problem.lines[0]}" if problem.file and problem.lines else ""
        place += f" and {len(problem.lines) - 1:,} more" * (len(problem.lines) > 1) + ")" if place else ""
        found.append(f"{problem.title}{place}: {problem.message}")
    return found


def of_fit(
    setup: Setup, earth: Earth, coverage: np.ndarray, table: pd.DataFrame, first_residual: np.ndarray, on_floor: float
) -> list[str]:
    """`first_residual` is the start's, with the origin times that suit it."""
    found, picks, used = [], setup.survey.picks, table[table["left_out"] == ""]
    unit = f"{picks.length_unit}/{picks.time_unit}"
    if on_floor > 0.005 and not setup.domain.surface.is_surrounded:
        found.append(
            f"{on_floor:.0%} of the rays touch the floor of the grid, which distorts the model. Set a greater depth."
        )
    before, after = (float(np.quantile(np.abs(x), 0.75)) for x in (first_residual, used["residual"]))
    if after > _POOR_FIT * setup.domain.typical_time and (after > _HARDLY * before or _slows_down(setup, used)):
        found.append(
            f"The fit is poor and has hardly improved: a quarter of the picks were off by over {before:.3g} "
            f"{picks.time_unit}, and now by over {after:.3g}. First arrivals cannot explain them: look for a slow "
            "layer under a fast one, later phases, or wrong positions."
        )
    if not setup.fixed_rock:
        # The bounds are on the smooth rock, without its jumps or its water.
        slowness = earth.smooth_slowness[next(iter(setup.domain.velocities))]
        found += _of_speeds(setup, 1 / np.asarray(slowness)[(coverage > 0) & setup.domain.ground], unit)
        spare = len(used) - setup.survey.has_events * len(setup.survey.places[0])
        if spare < FEWEST_TO_SPLIT:
            found.append(
                f"Too few picks: {len(used)} cannot determine a model, which mostly shows the start and the prior."
            )
    if count := np.count_nonzero(setup.survey.fault == NEEDS_OBSPY):
        found.append(f"{count:,} teleseismic picks are no direct P or S, and are left out. Install the obspy extra.")
    if table["outlier"].any():
        worst = table.loc[table["residual"].abs().where(table["outlier"]).idxmax()]
        where = f"on line {worst['line']}" if worst["line"] else f"row {worst.name}"
        found.append(
            f"Outliers, which had little say in the model: {table['outlier'].sum():,}. The worst is {where}: "
            f"{worst['observed']:.4g} {picks.time_unit}, against a predicted {worst['predicted']:.4g}."
        )
    return found


def _slows_down(setup: Setup, used: pd.DataFrame) -> bool:
    """Whether residuals follow the distance, which noise does not."""
    return bool(len(used) > 2 and abs(used["residual"].rank().corr(used["distance"].rank())) > 0.4)


def _of_speeds(setup: Setup, covered: np.ndarray, unit: str) -> list[str]:
    found, (low, high), defaults = [], bounds_for(setup.domain, setup.options), setup.domain.defaults
    if np.count_nonzero((covered < 1.02 * low) | (covered > high / 1.02)) > 0.01 * len(covered):
        found.append(f"The model presses against its bounds of {low:.4g} and {high:.4g} {unit}.")
    if len(covered) and covered.max() > max(defaults.possible[1], defaults.fastest):
        found.append(
            f"The model reaches {covered.max():.4g} {unit}, which is an impossible speed. Are the units right?"
        )
    return found
