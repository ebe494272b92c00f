"""Units and positions that cannot be right. They are refused before any solve."""

import numpy as np

from ..._exceptions import InputError
from .._data._survey import Survey, medians_by
from .._frame import AnyGrid
from .._options import Options
from ._defaults import Defaults

_FAR = 5  # Times the distance from the survey's middle within which most sensors lie.
_TOO_SOON = 0.2  # Of the time that a sensor's extra distance should add.


def check_units(survey: Survey, speed: float | None, defaults: Defaults, options: Options) -> None:
    """Bounds that hold the picks' speed are the user's word that it is right."""
    if speed is None:
        return
    unit = f"{survey.picks.length_unit}/{survey.picks.time_unit}"
    if options.bounds is not None:
        low, high = options.bounds
        if not low / 2 < speed < 2 * high:
            raise InputError(
                f"bounds are {low:g} to {high:g}, but the picks' typical speed is {speed:.3g} {unit}. "
                f"Give the bounds in {unit}."
            )
    elif not defaults.possible[0] <= speed <= defaults.possible[1]:
        low, high = defaults.possible
        raise InputError(
            f"The picks' typical speed is {speed:.3g} {unit}, and only {low:.3g} to {high:.3g} are possible. Put the "
            "units in the columns' names, as in 't/ms' or 'x/km', or in the length_unit and time_unit of Picks. "
            "If the speed is right, give bounds that hold it."
        )


def check_positions(survey: Survey, speed: float | None, free_origins: bool) -> None:
    """Refuse a sensor that lies far from all others, though its times are no later than theirs."""
    absolute = survey.second < 0
    if speed is None or not absolute.any():
        return
    arrival, time = survey.first[absolute], survey.observed[absolute]
    distance, source = survey.distance[arrival], survey.arrivals[arrival, 1]
    if free_origins:
        distance, time = (x - medians_by(source, x, len(survey.sources))[source] for x in (distance, time))
    sensors = survey.frame.in_space(np.vstack(survey.places))
    middle = np.median(sensors, axis=0)
    reach = _FAR * np.quantile(np.linalg.norm(sensors - middle, axis=1), 0.75)
    too_soon = (distance > reach / 2) & (time < _TOO_SOON * distance / speed)
    for column, kind, points in [(2, "receiver", survey.receivers), (1, "source", survey.sources)]:
        away = np.linalg.norm(survey.frame.in_space(points) - middle, axis=1)
        number = survey.arrivals[arrival, column]
        for lost in np.flatnonzero((away > reach) & (medians_by(number, 1.0 * too_soon, len(points)) == 1))[:1]:
            pick = survey.table[absolute][number == lost].iloc[0]
            place = f"{pick['file']}, line {pick['line']}: the" if pick["line"] else "The"
            raise InputError(
                f"{place} {kind} {getattr(survey.picks, f'{kind}s')['name'][lost]} at {points[lost].tolist()} is "
                f"{away[lost]:.4g} {survey.picks.length_unit} from the middle of the survey, much too far for its "
                "times. Correct its position, or leave out its picks."
            )


def check_grid(grid: AnyGrid, survey: Survey) -> None:
    """Refuse a user's grid that does not hold the survey."""
    frame = survey.frame
    if not isinstance(grid, frame.grid_type) or grid.ndim != len(frame.axes):
        raise InputError(f"grid must be a {frame.grid_type.__name__} with the picks' axes, {', '.join(frame.axes)}.")
    low, high = np.array([(axis[0], axis[-1]) for axis in grid.axes]).T
    slack = 1e-9 * (high - low)
    starts = np.where(survey.is_teleseism[:, None], (low + high) / 2, survey.ends[0])
    for column, kind, ends in [(1, "source", starts), (2, "receiver", survey.ends[1])]:
        points = frame.near(ends, (low + high) / 2)
        for arrival in np.flatnonzero(((points < low - slack) | (points > high + slack)).any(1))[:1]:
            name = getattr(survey.picks, f"{kind}s")["name"][survey.arrivals[arrival, column]]
            bounds = ", ".join(f"{a:g} to {b:g}" for a, b in zip(low, high))
            raise InputError(
                f"The {kind} {name} at {points[arrival].tolist()} lies outside the grid, which spans {bounds}."
            )
